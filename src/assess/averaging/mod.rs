//! From the readings of a series to the means of its hours, days and years.

pub(super) mod calendar;
pub(super) mod means;
pub(super) mod timed_series;
