//! From the readings of a series to the means of its hours, days and years.

pub(super) mod averager;
pub(super) mod calendar;
pub(super) mod means;
pub(super) mod quantity;
pub(super) mod season;
pub(super) mod timed_series;
