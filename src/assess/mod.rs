//! Averaging periods and verdicts against a norm. No I/O and no clock.
//!
//! Readings become [`means`] a year at a time. An [`Assessor`] holds those against the rules of a
//! [`Norm`], and [`count`] against a plain threshold. Both are iterators of short steps, so that
//! the caller decides how long to work before it yields a thread or sends what it has.

mod assessor;
mod calendar;
mod catalogue;
mod conversion;
mod counter;
mod finding;
#[cfg(test)]
mod fixtures;
pub(crate) mod limits;
mod means;
mod norm;
mod norm_file;
mod period;
mod ratio;
mod tally;
mod timeline;

pub(crate) use assessor::{Assessor, Plan};
pub(crate) use catalogue::{catalogue, find_norm};
pub(crate) use counter::{Bound, Question, count, count_across};
pub(crate) use finding::{Assessment, Count, Day, Finding, Listed, Listing, Steps, Verdict};
pub(crate) use norm::{Norm, Rule, Sourcing};
pub(crate) use period::{Percent, Period};
pub(crate) use ratio::Ratio;
