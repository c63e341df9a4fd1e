//! Counts of periods and verdicts, in the library's own types.

use std::time::SystemTime;

use tokio_stream::{Stream, StreamExt};

use super::{Client, assessment::findings};
use crate::{
    assess::{Assessment, Finding, NormChoice, Period, PeriodCount, Ratio, SeriesResult, Verdict},
    model::{Decimal, Result},
    wire::{
        assessment as wire,
        proto::{
            self,
            count_periods_above_request::{End, Start},
        },
    },
};

/// Asks how many periods had a mean strictly above a threshold. Only periods that lie wholly
/// between its start and its end are counted. By default those are the first and last readings'.
#[derive(Clone, Debug)]
#[must_use]
pub struct PeriodQuery(proto::CountPeriodsAboveRequest);

impl PeriodQuery {
    /// The threshold is in the unit of each series.
    pub fn new(period: Period, threshold: Decimal) -> Self {
        let (period, threshold) = (wire::encode_period(period), threshold.to_string());
        Self(proto::CountPeriodsAboveRequest { period, threshold, ..Default::default() })
    }

    /// Starts at this instant.
    pub fn start(mut self, time: SystemTime) -> Self {
        self.0.start = Some(Start::StartTime(time.into()));
        self
    }

    /// Ends before this instant.
    pub fn end(mut self, time: SystemTime) -> Self {
        self.0.end = Some(End::EndTime(time.into()));
        self
    }

    /// Starts at a time on each series' own clock: `2024-03-01T06:00`, or a date for its midnight.
    pub fn local_start(mut self, time: &str) -> Self {
        self.0.start = Some(Start::LocalStart(time.to_owned()));
        self
    }

    /// Ends before a time on each series' own clock, written as for [`Self::local_start`].
    pub fn local_end(mut self, time: &str) -> Self {
        self.0.end = Some(End::LocalEnd(time.to_owned()));
        self
    }

    /// Sets how much of a period must be there for it to be valid. The default is 75.
    pub fn capture_percent(mut self, percent: Decimal) -> Self {
        self.0.capture_percent = percent.to_string();
        self
    }

    /// Gives one count, of the mean of the series that are valid in each period.
    pub fn mean_across_series(mut self) -> Self {
        self.0.across = proto::Across::Mean.into();
        self
    }
}

/// Asks for the verdicts of one norm.
#[derive(Clone, Debug)]
#[must_use]
pub struct NormQuery(proto::AssessRequest);

impl NormQuery {
    /// A norm that the server has, such as `eu-2008`. `exceed norms` lists them.
    pub fn named(name: &str) -> Self {
        Self::of(NormChoice::Name(name.to_owned()))
    }

    /// A norm of your own, as the text of a norm file.
    pub fn from_toml(text: &str) -> Self {
        Self::of(NormChoice::Toml(text.to_owned()))
    }

    fn of(norm: NormChoice) -> Self {
        Self(proto::AssessRequest { norms: wire::encode_choices(&[norm]), ..Default::default() })
    }

    /// Adds a year to assess. With none, every year that has a reading is assessed.
    pub fn year(mut self, year: i32) -> Self {
        self.0.years.push(year);
        self
    }

    /// Adds a pattern that names a site's primary instrument, as `exceed report --primary` does.
    pub fn primary(mut self, pattern: &str) -> Self {
        self.0.primary_patterns.push(pattern.to_owned());
        self
    }

    /// Adds a pattern of series that are left out of their sites.
    pub fn exclude_instrument(mut self, pattern: &str) -> Self {
        self.0.excluded_patterns.push(pattern.to_owned());
        self
    }
}

/// What the series that match a pattern gave, in the order of their names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Results<T> {
    /// Empty if no series matches, or all are skipped.
    pub found: Vec<T>,
    /// The matching series that gave no result.
    pub skipped: Vec<SkippedSeries>,
}

/// A series that gives no result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SkippedSeries {
    /// Its name.
    pub series: String,
    /// Why, for people: it is untimed, say, or no rule is for its pollutant.
    pub reason: String,
}

/// The answer to a [`PeriodQuery`] for one series.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeriodsAbove {
    /// The series' name. It is empty for a mean across series.
    pub series: String,
    /// Valid periods above the threshold.
    pub above: u64,
    /// Periods with enough data. When this is 0, `above` says nothing about the air.
    pub valid: u64,
    /// Periods between the start and the end. `None` when readings are counted.
    pub expected: Option<u64>,
}

/// One series in one year under one rule of a norm.
///
/// The counts are `None` only with [`Verdict::NotAssessable`]. Means are exact fractions that may
/// not fit a [`Decimal`], so they are given as decimal text of up to nine places, for showing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuleVerdict {
    /// The series' name. A site has the path that its instruments' names share.
    pub series: String,
    /// In the series' zone.
    pub year: i32,
    /// The rule's pollutant.
    pub pollutant: String,
    /// The rule's averaging period.
    pub period: Period,
    /// The rule's limit.
    pub limit: Decimal,
    /// The unit of the limit and of the values.
    pub unit: String,
    /// The exceedances that the rule allows in a year. Without any, its statistic decides.
    pub allowed: Option<u64>,
    /// The rule's statistic, such as `mean` or `36th highest`.
    pub statistic: String,
    /// The rule's label, such as `alert` or `target`. It may be empty.
    pub label: String,
    /// What the rule says of the year.
    pub verdict: Verdict,
    /// For people: why the verdict is neither pass nor fail.
    pub reason: String,
    /// Valid periods above the limit, after the rule's rounding.
    pub exceedances: Option<u64>,
    /// Periods with enough data. For a yearly mean, the hours or days in it.
    pub valid: Option<u64>,
    /// As `valid`, if nothing were missing.
    pub expected: Option<u64>,
    /// The allowance less the exceedances, and never below 0.
    pub allowance_left: Option<u64>,
    /// The statistic in this year, unless too few periods are valid to give it.
    pub value: Option<String>,
    /// What is compared with the limit or the allowance, as the rule rounds it, where that is not
    /// the count of exceedances.
    pub design_value: Option<String>,
}

impl Client {
    /// Counts the hours, days or other periods whose mean is above a threshold, in each series that
    /// matches `pattern`. There `*` stands for any text. Nothing is rounded.
    ///
    /// ```
    /// use std::time::{Duration, UNIX_EPOCH};
    ///
    /// use exceed::{Client, Decimal, DeclaredSeries, IngestOptions, Period, PeriodQuery};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), exceed::Error> {
    /// let client = Client::in_process();
    /// let (gateway, mut acks) = client.ingest(IngestOptions::default());
    /// let series = DeclaredSeries::new("roof/PM10/1h")?.step(Duration::from_hours(1))?;
    /// for hour in 0..48 {
    ///     let value = Decimal::from_scaled(hour as i64 + 30, 0)?;
    ///     gateway.send(&series, UNIX_EPOCH + Duration::from_hours(hour), value).await?;
    /// }
    /// drop(gateway);
    /// while acks.next().await?.is_some() {}
    ///
    /// let query = PeriodQuery::new(Period::Day, "50".parse()?);
    /// let days = &client.count_periods_above("roof/*", &query).await?.found[0];
    /// assert_eq!((days.above, days.valid), (1, 2));
    /// # Ok(()) }
    /// ```
    pub async fn count_periods_above(
        &self,
        pattern: &str,
        query: &PeriodQuery,
    ) -> Result<Results<PeriodsAbove>> {
        let request =
            proto::CountPeriodsAboveRequest { series: selection(pattern), ..query.0.clone() };
        let response = self.assessment().count_periods_above(request).await;
        let convert = |series, PeriodCount { above, valid, expected, .. }| PeriodsAbove {
            series,
            above,
            valid,
            expected,
        };
        collect(findings(response, wire::parse_counted)?, convert).await
    }

    /// Gives a verdict for each series that matches `pattern`, each year and each rule of a norm.
    ///
    /// ```
    /// use std::time::{Duration, UNIX_EPOCH};
    ///
    /// use exceed::{Client, Decimal, DeclaredSeries, IngestOptions, NormQuery, Period, Verdict};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), exceed::Error> {
    /// let client = Client::in_process();
    /// let (gateway, mut acks) = client.ingest(IngestOptions::default());
    /// let day = Duration::from_hours(24);
    /// let series = DeclaredSeries::new("roof/PM10/1d")?.pollutant("PM10")?.unit("ug/m3")?;
    /// let series = series.step(day)?;
    /// for number in 0..36 {
    ///     gateway.send(&series, UNIX_EPOCH + number * day, "51".parse::<Decimal>()?).await?;
    /// }
    /// drop(gateway);
    /// while acks.next().await?.is_some() {}
    ///
    /// let verdicts = client.assess("roof/*", &NormQuery::named("eu-2008")).await?.found;
    /// let daily = verdicts.iter().find(|it| it.period == Period::Day).unwrap();
    /// assert_eq!((daily.verdict, daily.exceedances), (Verdict::Fail, Some(36)));
    /// # Ok(()) }
    /// ```
    pub async fn assess(&self, pattern: &str, query: &NormQuery) -> Result<Results<RuleVerdict>> {
        let request = proto::AssessRequest { series: selection(pattern), ..query.0.clone() };
        let response = self.assessment().assess(request).await;
        collect(findings(response, wire::parse_assessed)?, rule_verdict).await
    }
}

fn selection(pattern: &str) -> Option<proto::Selection> {
    Some(proto::Selection { pattern: pattern.to_owned(), names: Vec::new() })
}

async fn collect<T, U>(
    mut findings: impl Stream<Item = Result<SeriesResult<Finding<T>>>> + Unpin,
    convert: impl Fn(String, T) -> U,
) -> Result<Results<U>> {
    let (mut found, mut skipped) = (Vec::new(), Vec::new());
    while let Some(SeriesResult { series, result, .. }) = findings.try_next().await? {
        match result {
            Finding::Result(result) => found.push(convert(series, *result)),
            Finding::Skipped(reason) => skipped.push(SkippedSeries { series, reason }),
            Finding::Periods(_) => {}
        }
    }
    Ok(Results { found, skipped })
}

fn rule_verdict(series: String, assessment: Assessment) -> RuleVerdict {
    let (rule, figures) = (&assessment.rule, assessment.figures.as_ref());
    RuleVerdict {
        series,
        year: assessment.year.into(),
        pollutant: rule.pollutant.to_string(),
        period: rule.period,
        limit: rule.limit,
        unit: rule.unit.to_string(),
        allowed: rule.allowed.map(u64::from),
        statistic: rule.statistic.to_string(),
        label: rule.label.clone(),
        verdict: assessment.verdict,
        reason: assessment.reason,
        exceedances: figures.map(|it| it.exceedances),
        valid: figures.map(|it| it.valid),
        expected: figures.map(|it| it.expected),
        allowance_left: figures.and_then(|it| it.allowance_left),
        value: figures.and_then(|it| it.value.as_ref()).map(Ratio::to_text),
        design_value: figures.and_then(|it| it.design_value.as_ref()).map(Ratio::to_text),
    }
}
