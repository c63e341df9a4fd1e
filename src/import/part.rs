//! What one table holds of one series.

use std::sync::Arc;

use super::{fault::Source, zone::Clock};
use crate::model::{Decimal, Pollutant, Stamps, Step, Time, Unit};

pub(super) struct Part {
    pub(super) source: Arc<Source>,
    pub(super) column: usize,
    pub(super) station: Option<String>,
    /// Stands in for a station that the file does not name.
    pub(super) origin: String,
    pub(super) instrument: Option<String>,
    pub(super) pollutant: Option<Pollutant>,
    pub(super) unit: Option<Unit>,
    /// The publisher's, for when neither the file nor the user gives one.
    pub(super) usual_unit: Option<Unit>,
    pub(super) step: Option<Step>,
    pub(super) clock: Clock,
    pub(super) stamps: Option<Stamps>,
    /// In the file's order. Never empty.
    pub(super) points: Vec<Point>,
    /// The times of its rows, with a reading or without, ascending. Columns share them.
    pub(super) covered: Arc<[Time]>,
}

#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) time: Time,
    pub(super) value: Decimal,
    pub(super) line: u32,
}
