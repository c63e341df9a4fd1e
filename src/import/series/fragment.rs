//! What one table holds of one series.

use std::sync::Arc;

use crate::{
    import::{error::TableId, time::zone::FileClock},
    model::{Decimal, Pollutant, Stamps, Step, Time, Unit},
};

pub(crate) struct Fragment {
    pub(crate) source: Arc<TableId>,
    /// `None` if its times ran across the table.
    pub(crate) column: Option<usize>,
    pub(crate) station: Option<String>,
    /// Stands in for a station that the file does not name.
    pub(crate) origin: String,
    pub(crate) instrument: Option<String>,
    pub(crate) pollutant: Option<Pollutant>,
    pub(crate) unit: Option<Unit>,
    /// The publisher's, for when neither the file nor the user gives one.
    pub(crate) usual_unit: Option<Unit>,
    pub(crate) step: Option<Step>,
    pub(crate) clock: FileClock,
    pub(crate) stamps: Option<Stamps>,
    /// In the file's order. Never empty.
    pub(crate) points: Vec<SourcedReading>,
    /// Ascending times of its rows: at least the first, the last, and those without a reading.
    /// Columns share them.
    pub(crate) covered: Arc<[Time]>,
}

/// Packed, since every reading of every file is held as one.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
pub(crate) struct SourcedReading {
    pub(crate) time: Time,
    pub(crate) value: Decimal,
    pub(crate) line: u32,
}
