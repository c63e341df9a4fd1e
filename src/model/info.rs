//! What callers are told about a stored series.

use super::{Metadata, Reading, SeriesName, Time};

/// What is known of a stored series without reading it.
#[derive(Clone, Debug)]
pub(crate) struct SeriesInfo {
    pub(crate) name: SeriesName,
    pub(crate) id: String,
    pub(crate) len: usize,
    pub(crate) present: usize,
    /// `Some` exactly when the series is timed.
    pub(crate) metadata: Option<Metadata>,
    pub(crate) first_time: Option<Time>,
    pub(crate) last_time: Option<Time>,
}

/// Consecutive readings of a series.
pub(crate) struct SeriesSlice {
    pub(crate) first_position: u64,
    pub(crate) readings: Vec<Reading>,
    /// Empty on an untimed series.
    pub(crate) times: Vec<Time>,
}
