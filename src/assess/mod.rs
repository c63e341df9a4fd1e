//! Averaging periods and verdicts against a norm. No I/O, and the time is an input.
//!
//! Readings become means a year at a time, in [`averaging`]. [`assess()`] compares those with the
//! rules of a [`Norm`], and [`count`] with a plain threshold. Both give iterators of short steps,
//! so that the caller decides how long to work before it yields a thread or sends what it has.

mod averaging;
mod counter;
mod cutoff;
mod finding;
#[cfg(test)]
mod fixtures;
pub(crate) mod limits;
mod norm;
mod period;
mod ratio;
mod verdict;

pub(crate) use counter::{Bound, Question, count, count_across};
pub(crate) use cutoff::Rounding;
pub use finding::Verdict;
pub(crate) use finding::{
    Assessment, DayValue, Figures, Finding, ListedPeriod, Listing, PeriodCount, SeriesResult, Steps,
};
pub(crate) use norm::{
    Norm, NormChoice, Rule, RuleKind, RuleOptions, Sourcing, Statistic, catalogue, find_norm,
};
pub(crate) use period::Percent;
pub use period::Period;
pub(crate) use ratio::Ratio;
pub use verdict::status::RuleState;
pub(crate) use verdict::{
    Plan, assess, site_prefix,
    status::{
        Moment, RuleStanding, RunningYear, SeriesStatus, StatusChanges, StatusPlan, StatusRow,
        sort_worst_first,
    },
};
