//! The verdict on a year, from what is known of it and of the years that its rule looks back at.
//! `docs/method.md` has the table that this follows.

use super::{
    capture::YearCapture,
    measure::{Measurement, measure},
    periods::RulePeriods,
};
use crate::{
    assess::{
        Ratio, Rule, Sourcing, Statistic, Verdict, averaging::averager::Averager, cutoff::Cutoff,
    },
    model::Decimal,
};

/// One year under one rule. The default is a closed year without data.
#[derive(Clone, Default)]
pub(super) struct YearSummary {
    pub(super) year: i16,
    pub(super) measurement: Measurement,
    pub(super) capture: YearCapture,
    pub(super) is_running: bool,
    pub(super) needs_primary: bool,
}

impl YearSummary {
    /// Also gives the periods that were counted. `averager` is that of the series behind `periods`.
    pub(super) fn new(
        rule: &Rule,
        periods: &RulePeriods,
        averager: &mut Averager,
    ) -> (Self, Vec<usize>) {
        let (measurement, counted) = measure(rule, periods, &periods.conversion);
        let (year, capture) = (periods.calendar.year, YearCapture::new(rule, periods, averager));
        let (is_running, needs_primary) = (periods.is_running(), periods.needs_primary);
        (Self { year, measurement, capture, is_running, needs_primary }, counted)
    }

    pub(super) fn has_data(&self) -> bool {
        self.capture.year.valid > 0
    }

    /// Closed, and with enough data.
    fn is_valid(&self) -> bool {
        self.has_data() && !self.is_running && self.capture.shortfall.is_none()
    }

    /// What the rule limits: the count if it has an allowance, else the statistic.
    fn figure(&self, rule: &Rule) -> Option<Ratio> {
        let Measurement { exceedances, estimated, value } = &self.measurement;
        match rule.allowed {
            Some(_) => estimated.clone().or(Some(Ratio::whole(*exceedances))),
            None => value.clone(),
        }
    }

    /// The count that no further data could lower. An estimate from part of a year is not one.
    fn certain_count(&self) -> Ratio {
        let estimated = self.measurement.estimated.clone().filter(|_| self.is_valid());
        estimated.unwrap_or(Ratio::whole(self.measurement.exceedances))
    }
}

/// Tells the counts or statistics that break `rule`.
pub(super) fn design_cutoff(rule: &Rule) -> Cutoff {
    let allowed =
        rule.allowed.map(|it| Decimal::from_scaled(it.into(), 0).expect("a million at most"));
    Cutoff::new(allowed.unwrap_or(rule.limit), &[rule.design_rounding()])
}

/// The years that a rule looks at, ending with the one to judge.
#[derive(Clone, Copy)]
pub(super) struct YearSpan<'a> {
    pub(super) rule: &'a Rule,
    pub(super) years: &'a [YearSummary],
}

impl<'a> YearSpan<'a> {
    pub(super) fn own(self) -> &'a YearSummary {
        self.years.last().expect("a rule looks at one year at least")
    }

    /// Those that enter the mean.
    fn counted(self) -> impl Iterator<Item = &'a YearSummary> + Clone {
        let rule = self.rule;
        self.years.iter().filter(move |year| {
            let counts_anyway =
                |allowed: u32| year.is_running || year.measurement.exceedances > allowed.into();
            !rule.skips_invalid_years()
                || year.is_valid()
                || rule.allowed.is_some_and(counts_anyway)
        })
    }

    /// The mean over years of what the rule limits. `None` if it has too few of them.
    pub(super) fn mean(self) -> Option<Ratio> {
        let with_data = self.counted().filter(|year| year.has_data()).count();
        if with_data < self.rule.options.min_years.unwrap_or(self.rule.years).into() {
            return None;
        }
        Ratio::mean(self.counted().map(|year| year.figure(self.rule)).collect::<Option<Vec<_>>>()?)
    }

    /// Whether the rule is broken whatever data may still come: more could only add to a count, or
    /// raise an nth highest.
    fn is_certainly_broken(self) -> bool {
        let figure = match (self.rule.allowed, self.rule.statistic) {
            (Some(_), _) if self.rule.skips_invalid_years() && self.mean().is_none() => None,
            (Some(_), _) => Ratio::mean(self.counted().map(YearSummary::certain_count)),
            (None, Statistic::NthHighest(_)) if !self.rule.skips_invalid_years() => self.mean(),
            (None, _) => None,
        };
        design_cutoff(self.rule).is_exceeded_by(figure.as_ref())
    }

    /// How many exceedances the year may have. Where the mean is of valid years, it is the largest
    /// count that keeps that mean within the rule, and `None` if even 0 does not.
    pub(super) fn allowance(self) -> Option<u64> {
        let allowed = self.rule.allowed?;
        if self.rule.options.min_years.is_none() {
            return Some(allowed.into());
        }
        let others = self.counted().filter(|year| !std::ptr::eq(*year, self.own()));
        let room = design_cutoff(self.rule).map(|bound| {
            let mut room = bound.scaled(others.clone().count() as i128 + 1, 1);
            others.for_each(|year| room.subtract(&year.certain_count()));
            room
        });
        room.largest_multiple_within(&Ratio::whole(1))?.try_into().ok()
    }

    /// The allowance less the exceedances, and at least 0. `None` if the rule has no allowance.
    pub(super) fn allowance_left(self) -> Option<u64> {
        let used = self.own().measurement.exceedances;
        self.rule.allowed.map(|_| self.allowance().unwrap_or(0).saturating_sub(used))
    }

    /// For a one-year mean, what the periods that are not closed must average under.
    pub(super) fn needed_mean(self) -> Option<Ratio> {
        let YearSummary { measurement, capture, .. } = self.own();
        let (closed, open) = (capture.year.valid, capture.year.open);
        (self.rule.statistic == Statistic::Mean && self.rule.years == 1 && open > 0).then(|| {
            let mut room = design_cutoff(self.rule).bound.scaled((closed + open).into(), 1);
            measurement.value.iter().for_each(|mean| room.subtract(&mean.scaled(closed.into(), 1)));
            room.divided_by(open)
        })
    }

    /// Whether the rule would be broken if the year's count or statistic came to `figure`. Earlier
    /// years that have none are left out.
    pub(super) fn would_break(self, figure: Ratio) -> bool {
        let others = self.counted().filter(|it| it.has_data() && !std::ptr::eq(*it, self.own()));
        let mean = Ratio::mean(others.filter_map(|year| year.figure(self.rule)).chain([figure]));
        design_cutoff(self.rule).is_exceeded_by(mean.as_ref())
    }

    /// The verdict and, unless that is a pass or a fail, its reason.
    pub(super) fn verdict(self, is_excluded: bool) -> (Verdict, String) {
        let stands_on_earlier_years = self.rule.skips_invalid_years() && self.mean().is_some();
        if !self.own().has_data() && !stands_on_earlier_years {
            return (Verdict::Incomplete, "no period of the year has enough data".to_owned());
        }
        match self.reservation(is_excluded) {
            Some(reason) => (Verdict::Indicative, reason),
            None => self.verdict_by_figures(),
        }
    }

    /// As [`Self::verdict`] for a year with data, but never indicative.
    pub(super) fn verdict_by_figures(self) -> (Verdict, String) {
        if self.is_certainly_broken() {
            return (Verdict::Fail, String::new());
        }
        if self.own().is_running {
            return (Verdict::Incomplete, "the year is still running".to_owned());
        }
        if let Some(shortfall) = self.shortfall() {
            return (Verdict::Incomplete, shortfall);
        }
        match self.mean() {
            None => {
                (Verdict::Incomplete, format!("too few periods for the {}", self.rule.statistic))
            }
            Some(mean) if design_cutoff(self.rule).is_exceeded_by(Some(&mean)) => {
                (Verdict::Fail, String::new())
            }
            Some(_) => (Verdict::Pass, String::new()),
        }
    }

    /// Why the figures decide nothing, if they do not.
    pub(super) fn reservation(self, is_excluded: bool) -> Option<String> {
        let rule = self.rule;
        let reason = if rule.indicative {
            "the law has further rules that are not applied"
        } else if rule.sourcing == Some(Sourcing::C) {
            "the rule is not checked against its source"
        } else if is_excluded {
            "the series is excluded, so it does not count under this rule"
        } else if self.years.iter().any(|year| year.needs_primary) {
            "the site's instruments differ, and no single one is named as its primary"
        } else {
            return self.missing_years().filter(|_| rule.options.min_years.is_none());
        };
        Some(reason.to_owned())
    }

    fn missing_years(self) -> Option<String> {
        let (found, all) =
            (self.years.iter().filter(|year| year.has_data()).count(), self.years.len());
        (found < all).then(|| format!("the rule takes {all} years, and there is data for {found}"))
    }

    /// The completeness rule that is not met, if any.
    fn shortfall(self) -> Option<String> {
        let options = &self.rule.options;
        let of_year = |year: &YearSummary| {
            let shortfall = year.capture.shortfall.clone()?;
            Some(if self.years.len() > 1 {
                format!("in {}, {shortfall}", year.year)
            } else {
                shortfall
            })
        };
        let shortfall = if self.rule.skips_invalid_years() {
            let (found, needed) = (self.counted().count(), options.min_years?);
            let all = self.years.len();
            let years =
                format!("the rule needs {needed} of the last {all} years valid, and has {found}");
            let own = of_year(self.own()).map_or(String::new(), |own| format!("; {own}"));
            (found < needed.into()).then_some(years + &own)?
        } else if let Some(missing) = self.missing_years() {
            return Some(missing);
        } else {
            self.years.iter().rev().find_map(of_year).or_else(|| self.mean_capture_shortfall())?
        };
        let separator = if options.capture_note.is_empty() { "" } else { "; " };
        Some(format!("{shortfall}{separator}{}", options.capture_note))
    }

    fn mean_capture_shortfall(self) -> Option<String> {
        let needed = self.rule.options.mean_capture?;
        let seasons = self.years.iter().map(|year| year.capture.season);
        let mean = Ratio::mean(
            seasons.map(|it| Ratio::whole(100 * it.valid).divided_by(it.expected.max(1))),
        )?;
        let part = if self.rule.options.season.is_some() { "season" } else { "year" };
        (mean < needed.to_ratio())
            .then(|| format!("on average, less than {needed}% of the {part} has data"))
    }
}
