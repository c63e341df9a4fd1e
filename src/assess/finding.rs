//! What assessing and counting give back.

use std::sync::Arc;

use jiff::{Timestamp, civil::Date, tz::TimeZone};

use super::{
    Period, Ratio, Rule,
    averaging::{calendar, means::Mean},
};
use crate::model::Metadata;

/// Work in short steps. Each item is what one step found, which is often nothing.
pub(crate) type Steps<T> = Box<dyn Iterator<Item = Vec<Finding<T>>> + Send>;

#[derive(Debug)]
pub(crate) enum Finding<T> {
    /// Some of the periods of the next result.
    Periods(Vec<ListedPeriod>),
    Result(Box<T>),
    /// The series gives no result, for this reason.
    Skipped(String),
}

/// A result, with the series that it is about.
#[derive(Debug)]
pub(crate) struct SeriesResult<T> {
    /// Empty for a mean across series.
    pub(crate) series: String,
    /// `None` for an untimed series.
    pub(crate) metadata: Option<Metadata>,
    pub(crate) result: T,
}

impl<T> SeriesResult<T> {
    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> SeriesResult<U> {
        SeriesResult { series: self.series, metadata: self.metadata, result: change(self.result) }
    }
}

/// Which periods to list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Listing {
    #[default]
    None,
    Above,
    /// Every period that has any data, valid or not.
    All,
}

impl Listing {
    pub(super) fn takes(self, mean: &Mean, above: bool) -> bool {
        match self {
            Self::None => false,
            Self::Above => above,
            Self::All => mean.present > 0,
        }
    }
}

/// One period, so that a count can be audited.
#[derive(Debug)]
pub(crate) struct ListedPeriod {
    pub(crate) start: Timestamp,
    /// The start on the series' own clock, as precise as the period needs.
    pub(crate) label: String,
    /// `None` when too little of the period is there.
    pub(crate) mean: Option<Ratio>,
    pub(crate) rounded: Option<Ratio>,
    pub(crate) above: bool,
    /// An open period has no mean yet.
    pub(crate) open: bool,
    pub(crate) present: u64,
    pub(crate) expected: u64,
}

impl ListedPeriod {
    pub(super) fn new(
        period: Period,
        start: i64,
        zone: &TimeZone,
        mean: Mean,
        above: bool,
    ) -> Self {
        let start = calendar::timestamp(start);
        let label = match period {
            Period::Year => zone.to_datetime(start).year().to_string(),
            Period::Month => zone.to_datetime(start).strftime("%Y-%m").to_string(),
            Period::Day | Period::DayMaxHour | Period::DayMax8h => {
                zone.to_datetime(start).date().to_string()
            }
            Period::Reading | Period::QuarterHour | Period::Hour | Period::EightHours => {
                start.display_with_offset(zone.to_offset(start)).to_string()
            }
        };
        let Mean { value, present, expected } = mean;
        Self { start, label, mean: value, rounded: None, above, open: false, present, expected }
    }
}

/// How many periods were above a threshold.
#[derive(Debug, Default)]
pub(crate) struct PeriodCount {
    /// For a mean across series, what they all share. `None` for an untimed series.
    pub(crate) metadata: Option<Metadata>,
    pub(crate) above: u64,
    pub(crate) valid: u64,
    /// `None` per reading.
    pub(crate) expected: Option<u64>,
}

/// What a rule says of a year. Ordered from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// The limit was broken.
    Fail,
    /// The figures stand, but decide nothing.
    Indicative,
    /// The year is running, or has too little data.
    Incomplete,
    /// The limit was kept, and enough data shows it.
    Pass,
    /// The rule is finer than the data, or the unit is unknown or does not convert.
    NotAssessable,
}

/// One series in one year under one rule. Values are in the rule's unit.
#[derive(Debug)]
pub(crate) struct Assessment {
    /// The name of the rule's norm.
    pub(crate) norm: String,
    pub(crate) rule: Arc<Rule>,
    pub(crate) year: i16,
    pub(crate) verdict: Verdict,
    /// For people: why the verdict is neither pass nor fail.
    pub(crate) reason: String,
    /// `None` when the rule is not assessable.
    pub(crate) figures: Option<Figures>,
    pub(crate) days: Vec<DayValue>,
    /// For a site, the series that were combined.
    pub(crate) instruments: Vec<String>,
}

/// One day as a rule sees it, for a calendar.
#[derive(Debug)]
pub(crate) struct DayValue {
    pub(crate) date: Date,
    /// The highest of the rule's periods in the day; under a yearly rule, the day's mean.
    pub(crate) value: Ratio,
    pub(crate) exceedances: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Figures {
    pub(crate) exceedances: u64,
    /// For a yearly mean, these two count the hours or days that it is made of.
    pub(crate) valid: u64,
    pub(crate) expected: u64,
    /// The rule's statistic, unrounded.
    pub(crate) value: Option<Ratio>,
    pub(crate) allowance_left: Option<u64>,
    /// The day of the first exceedance that the allowance did not cover.
    pub(crate) ran_out_on: Option<Date>,
    /// For a rule over several years, the mean of their counts or statistics, unrounded.
    pub(crate) mean_of_years: Option<Ratio>,
    /// The statistic or the mean count that decides, as the rule rounds it.
    pub(crate) design_value: Option<Ratio>,
    /// The exceedances, scaled up for the days without a sample.
    pub(crate) estimated_exceedances: Option<Ratio>,
    /// After a fail, the percentage by which all concentrations must fall.
    pub(crate) reduction_percent: Option<Ratio>,
    /// After a pass, the percentage by which they could all rise.
    pub(crate) margin_percent: Option<Ratio>,
    /// In a running year, what the periods that are not closed must average under.
    pub(crate) needed_mean: Option<Ratio>,
    /// Set exactly in a running year: how many more periods it may lose and still be valid.
    pub(crate) spare_periods: Option<i64>,
    pub(crate) conversion: String,
}
