//! Holds one series against norms, a year and a rule at a time.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use super::{
    conversion::Conversion,
    tally::{self, Tally},
};
use crate::{
    assess::{
        Assessment, Figures, Finding, Listing, Norm, Period, Rule, Steps, Verdict,
        averaging::{calendar::Calendar, means::Averager, timed_series::TimedSeries},
    },
    series::Series,
};

/// What to do with each series of a call.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) norms: Vec<Arc<Norm>>,
    /// From 1700 to 2199. Empty means each year in which the series has a reading.
    pub(crate) years: BTreeSet<i16>,
    pub(crate) listing: Listing,
    pub(crate) include_days: bool,
}

/// A rule for the series' pollutant.
struct RuleState {
    norm: Arc<Norm>,
    rule: Arc<Rule>,
    /// Or why the rule cannot be applied.
    conversion: Result<Conversion, String>,
    /// The latest years worked out, as many as the rule looks at.
    recent: VecDeque<Figures>,
}

/// Gives a series' results by year, then in the order of the norms and their rules.
pub(crate) struct Assessor {
    series: Arc<TimedSeries>,
    checks: Vec<RuleState>,
    listing: Listing,
    include_days: bool,
    wanted: BTreeSet<i16>,
    /// The years that have a reading.
    measured: BTreeSet<i16>,
    /// The years that are wanted, or that a three-year rule looks back at, and not yet begun.
    years: BTreeSet<i16>,
    /// The year in hand, and the next check to do in it.
    current: Option<(Averager, usize)>,
}

impl Assessor {
    pub(crate) fn steps(series: &Arc<Series>, plan: &Plan) -> Steps<Assessment> {
        match Self::new(series, plan) {
            Ok(assessor) => Box::new(assessor),
            Err(reason) => Box::new(std::iter::once(vec![Finding::Skipped(reason)])),
        }
    }

    fn new(series: &Arc<Series>, plan: &Plan) -> Result<Self, String> {
        let series = TimedSeries::new(series)?;
        let checks = checks(&series, &plan.norms)?;
        let measured = BTreeSet::from_iter(series.years());
        let wanted = if plan.years.is_empty() { &measured } else { &plan.years }.clone();
        if wanted.is_empty() {
            return Err("all of its readings are missing".to_owned());
        }
        let reach = checks.iter().map(RuleState::reach).max().unwrap_or(0);
        let years = wanted.iter().flat_map(|&year| year - reach..=year).collect();
        let series = Arc::new(series);
        let &Plan { listing, include_days, .. } = plan;
        Ok(Self { series, checks, listing, include_days, wanted, measured, years, current: None })
    }

    fn findings(&self, check: &RuleState, year: &mut Averager) -> Vec<Finding<Assessment>> {
        let mut assessment = Box::new(Assessment {
            norm: check.norm.name.clone(),
            rule: check.rule.clone(),
            year: year.calendar.year,
            verdict: Verdict::NotAssessable,
            reason: check.conversion.as_ref().err().cloned().unwrap_or_default(),
            figures: None,
            days: Vec::new(),
        });
        let Some(tally) = check.tally(&self.series) else {
            return vec![Finding::Result(assessment)];
        };
        let years: Vec<&Figures> = check.recent.iter().collect();
        let has_three = years.len() > 1 && years.iter().all(|figures| figures.valid > 0);
        let three_year_mean = has_three.then(|| tally::limited_mean(tally.rule, &years)).flatten();
        assessment.figures =
            check.recent.back().cloned().map(|own| Figures { three_year_mean, ..own });
        (assessment.verdict, assessment.reason) = tally::verdict(tally.rule, &years);
        if self.series.metadata.step.is_none() && years.last().is_some_and(|own| own.valid == 0) {
            assessment.reason += " (with no step declared, an hour needs readings in 3 quarters)";
        }
        if self.include_days && Period::Day.refusal(self.series.metadata.step).is_none() {
            assessment.days = tally.days(year);
        }
        let listed = (self.listing != Listing::None).then(|| tally.list(year, self.listing));
        listed.map(Finding::Periods).into_iter().chain([Finding::Result(assessment)]).collect()
    }
}

fn checks(series: &TimedSeries, norms: &[Arc<Norm>]) -> Result<Vec<RuleState>, String> {
    let metadata = &series.metadata;
    let pollutant = metadata.pollutant.as_ref().ok_or("its pollutant is not known")?;
    let mut checks = Vec::new();
    for norm in norms {
        for rule in &norm.rules {
            if rule.pollutant == *pollutant {
                let conversion = match rule.period.refusal(metadata.step) {
                    Some(reason) => Err(reason),
                    None => Conversion::new(metadata, rule, norm),
                };
                let recent = VecDeque::new();
                checks.push(RuleState {
                    norm: norm.clone(),
                    rule: rule.clone(),
                    conversion,
                    recent,
                });
            }
        }
    }
    if checks.is_empty() { Err(format!("no rule is for {pollutant}")) } else { Ok(checks) }
}

impl RuleState {
    /// How many years before a wanted one it needs.
    fn reach(&self) -> i16 {
        if self.conversion.is_ok() { i16::from(self.rule.years) - 1 } else { 0 }
    }

    fn tally<'a>(&'a self, series: &'a TimedSeries) -> Option<Tally<'a>> {
        let conversion = self.conversion.as_ref().ok()?;
        Some(Tally { rule: &self.rule, conversion, zone: &series.zone })
    }

    /// Takes in the next year. Every year within reach of a wanted one comes through here in
    /// order, so `recent` holds consecutive years whenever a result is drawn from it.
    fn advance(&mut self, series: &TimedSeries, year: &mut Averager) {
        if let Some(figures) = self.tally(series).map(|tally| tally.figures(year)) {
            self.remember(figures);
        }
    }

    fn remember(&mut self, figures: Figures) {
        if self.recent.len() > self.reach() as usize {
            self.recent.pop_front();
        }
        self.recent.push_back(figures);
    }
}

impl Iterator for Assessor {
    type Item = Vec<Finding<Assessment>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (mut year, index) = match self.current.take() {
            Some(current) => current,
            None => {
                let year = self.years.pop_first()?;
                // Of an empty year that is only looked back at, it matters only that it is empty.
                if !self.wanted.contains(&year) && !self.measured.contains(&year) {
                    self.checks.iter_mut().for_each(|check| check.remember(Figures::default()));
                    return Some(Vec::new());
                }
                let calendar = Calendar::new(year, self.series.rules());
                (Averager::new(self.series.clone(), Arc::new(calendar)), 0)
            }
        };
        let check = &mut self.checks[index];
        let is_wanted = self.wanted.contains(&year.calendar.year);
        if is_wanted || check.reach() > 0 {
            check.advance(&self.series, &mut year);
        }
        let findings = is_wanted.then(|| self.findings(&self.checks[index], &mut year));
        self.current = (index + 1 < self.checks.len()).then_some((year, index + 1));
        Some(findings.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::assess::{Ratio, find_norm, fixtures::Fixture};

    fn findings(fixture: &Fixture, norm: Arc<Norm>, years: &[i16]) -> Vec<Finding<Assessment>> {
        let years = years.iter().copied().collect();
        let plan = Plan { norms: vec![norm], years, include_days: true, ..Plan::default() };
        Assessor::steps(&fixture.series(), &plan).flatten().collect()
    }

    /// The result of the latest year under the first rule for `period`.
    fn assess(fixture: &Fixture, norm: &str, period: Period) -> Assessment {
        let norm = find_norm(norm).unwrap_or_else(|_| Arc::new(norm.parse().unwrap()));
        let results = findings(fixture, norm, &[]).into_iter().filter_map(|found| match found {
            Finding::Result(result) if result.rule.period == period => Some(*result),
            _ => None,
        });
        results.min_by_key(|result| -result.year).unwrap()
    }

    fn outcome(result: &Assessment) -> (u64, Verdict) {
        (result.figures.as_ref().unwrap().exceedances, result.verdict)
    }

    fn value(result: &Assessment) -> String {
        result.figures.as_ref().unwrap().value.as_ref().unwrap().to_text()
    }

    fn year_of_days(first_days: &[&str]) -> Fixture {
        let first = "2023-01-01T00:00Z";
        Fixture::daily("PM10").run(first, &["10"; 365]).run(first, first_days)
    }

    #[test]
    fn a_mean_is_rounded_half_up_once_and_then_compared_strictly() {
        let days = year_of_days(&["50", "50.499999999", "50.499", "50.5"]);
        assert_eq!(outcome(&assess(&days, "eu-2008", Period::Day)), (1, Verdict::Pass));
        let days = year_of_days(&["154.999", "155"]);
        assert_eq!(outcome(&assess(&days, "us-2024", Period::Day)), (1, Verdict::Indicative));
        let days = year_of_days(&["45", "45.000000001"]);
        assert_eq!(outcome(&assess(&days, "who-2021", Period::Day)), (1, Verdict::Pass));
    }

    #[test]
    fn the_36th_day_breaks_an_allowance_of_35() {
        let within = assess(&year_of_days(&["51"; 35]), "eu-2008", Period::Day);
        assert_eq!((outcome(&within), &*value(&within)), ((35, Verdict::Pass), "10"));
        let figures = within.figures.unwrap();
        assert_eq!((figures.allowance_left, figures.ran_out_on), (Some(0), None));

        let over = assess(&year_of_days(&["51"; 36]), "eu-2008", Period::Day);
        assert_eq!((outcome(&over), &*value(&over)), ((36, Verdict::Fail), "51"));
        assert_eq!(over.figures.unwrap().ran_out_on, Some(jiff::civil::date(2023, 2, 5)));
    }

    #[test]
    fn thin_data_can_fail_but_cannot_pass() {
        let days = |values: &[&str]| Fixture::daily("PM10").run("2023-01-01T00:00Z", values);
        let verdict = |values: &[&str], period| assess(&days(values), "eu-2008", period).verdict;
        assert_eq!(verdict(&["51"; 36], Period::Day), Verdict::Fail);
        assert_eq!(verdict(&["40.5"], Period::Year), Verdict::Fail);
        for period in [Period::Day, Period::Year] {
            assert_eq!(verdict(&["40.4"; 328], period), Verdict::Incomplete);
            assert_eq!(verdict(&["40.4"; 329], period), Verdict::Pass);
        }
    }

    #[test]
    fn a_three_year_rule_needs_all_three_for_a_verdict() {
        let ozone = |high_days: &[(i16, usize)]| {
            high_days.iter().fold(Fixture::hourly("O3"), |fixture, &(year, days)| {
                fixture
                    .run(&format!("{year}-01-01T00:00Z"), &["0"; 8760])
                    .run(&format!("{year}-06-01T08:00Z"), &vec!["121"; days * 24 - 12])
            })
        };
        let result = |high_days| assess(&ozone(high_days), "eu-2008", Period::DayMax8h);
        assert_eq!(outcome(&result(&[(2021, 5), (2023, 90)])), (90, Verdict::Indicative));
        assert_eq!(outcome(&result(&[(2021, 5), (2022, 5), (2023, 65)])), (65, Verdict::Pass));
        let over = result(&[(2021, 70), (2022, 5), (2023, 1)]);
        assert_eq!(outcome(&over), (1, Verdict::Fail));
        let mean = over.figures.unwrap().three_year_mean;
        assert_eq!(mean.as_ref().map(Ratio::to_text).unwrap(), "25.333333333");
    }

    #[test]
    fn units_convert_by_the_factor_of_the_norm() {
        let hours = |pollutant, unit, values: &[&str]| {
            Fixture::hourly(pollutant).in_unit(unit).run("2023-01-01T00:00Z", values)
        };
        // 200.5 µg/m³ is 104.8366... ppb.
        let result = assess(&hours("NO2", "ppb", &["104.836", "104.837"]), "eu-2008", Period::Hour);
        assert_eq!(outcome(&result).0, 1);
        assert_eq!(result.figures.unwrap().conversion, "ppb to µg/m³, with 1 ppb = 1.9125 µg/m³");
        let result = assess(&hours("NO2", "ug/m3", &["188.05"]), "us-2024", Period::Year);
        assert_eq!(value(&result), "100");
        let result = assess(&hours("CO", "ug/m3", &["10500"; 24]), "eu-2008", Period::DayMax8h);
        assert_eq!((outcome(&result), &*value(&result)), ((1, Verdict::Fail), "10.5"));
        let result = assess(&hours("PM10", "", &["1"]), "eu-2008", Period::Year);
        assert_eq!(result.figures.unwrap().conversion, "assumed µg/m³");
    }

    #[test]
    fn a_calendar_has_the_highest_period_of_each_day_or_its_mean() {
        let hours = Fixture::hourly("NO2")
            .run("2023-03-01T00:00Z", &["0"; 25])
            .run("2023-03-01T22:00Z", &["220", "260", "7"]);
        let days = |period| -> Vec<String> {
            let days = assess(&hours, "eu-2008", period).days.into_iter();
            days.map(|day| format!("{} {} {}", day.date, day.value.to_text(), day.exceedances))
                .collect()
        };
        assert_eq!(days(Period::Hour), ["2023-03-01 260 2", "2023-03-02 7 0"]);
        assert_eq!(days(Period::Year), ["2023-03-01 20 0"]);
    }

    #[test]
    fn a_rule_that_cannot_be_applied_says_why() {
        for (unit, norm, period, reason) in [
            (
                "ug/m3",
                "eu-2008",
                Period::Hour,
                "needs readings of 1 h or less, and these are of 1 d",
            ),
            ("", "eu-2008", Period::Year, "the unit is not known"),
            ("°C", "eu-2008", Period::Year, "°C cannot be converted to µg/m³"),
            ("ppb", "who-2021", Period::Day, "who-2021 gives no factor between ppb and µg/m³"),
        ] {
            let days = Fixture::daily("NO2").in_unit(unit).run("2023-01-01T00:00Z", &["999"]);
            let result = assess(&days, norm, period);
            assert_eq!((result.verdict, &*result.reason), (Verdict::NotAssessable, reason));
            assert!(result.figures.is_none());
        }
    }

    #[test]
    fn sparse_readings_with_no_step_are_not_taken_for_hours_or_quarters() {
        let mut fixture = Fixture::hourly("SO2").run("2023-01-01T00:00Z", &["999"; 100]);
        fixture.metadata.step = None;
        for period in [Period::QuarterHour, Period::Hour, Period::Day] {
            let result = assess(&fixture, "uk", period);
            assert_eq!(outcome(&result), (0, Verdict::Incomplete));
            assert!(result.reason.contains("no step declared"));
        }
    }

    #[test]
    fn ranks_are_taken_from_unrounded_means_without_interpolation() {
        let texts: Vec<String> = (1..=125).map(|day| format!("{day}.25")).collect();
        let values: Vec<&str> = texts.iter().map(String::as_str).collect();
        let days = Fixture::daily("PM10").run("2023-01-01T00:00Z", &values);
        for (statistic, expected) in [
            ("36th highest", "90.25"),
            ("90.4 percentile", "113.25"),
            ("50th percentile", "63.25"),
            ("0 percentile", "1.25"),
            ("mean", "63.25"),
        ] {
            let norm = format!(
                "name = 'n'\n[[rule]]\npollutant = 'PM10'\nperiod = 'day'\nlimit = 50\n\
                 unit = 'ug/m3'\nstatistic = '{statistic}'"
            );
            assert_eq!(value(&assess(&days, &norm, Period::Day)), expected, "{statistic}");
        }
    }

    #[test]
    fn only_years_with_readings_are_assessed_unless_others_are_asked_for() {
        let fixture = Fixture::daily("PM2.5")
            .in_zone("-12:00")
            .run("1700-01-01T00:00Z", &["1"])
            .run("2000-06-01T00:00Z", &[""])
            .run("2199-12-31T23:00Z", &["1"]);
        let years = |asked| -> Vec<(i16, u64)> {
            let found = findings(&fixture, find_norm("eu-2008").unwrap(), asked).into_iter();
            found
                .map(|finding| match finding {
                    Finding::Result(result) => (result.year, result.figures.unwrap().valid),
                    other => panic!("{other:?}"),
                })
                .collect()
        };
        assert_eq!(years(&[]), [(1699, 1), (2199, 1)]);
        assert_eq!(years(&[2000]), [(2000, 0)]);
    }
}
