//! What callers are told about a stored series.

use std::{ops::Range, sync::Arc};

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
    /// Invalidated readings that have a raw value. They are not among those `present`.
    pub(crate) invalidated: usize,
}

impl SeriesInfo {
    /// Whether it is timed, and no rule can be for it until it is told what it measures.
    pub(crate) fn lacks_pollutant(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| metadata.pollutant.is_none())
    }
}

/// Consecutive readings of a series.
pub(crate) struct SeriesSlice {
    pub(crate) first_position: u64,
    pub(crate) readings: Vec<Reading>,
    /// Empty on an untimed series.
    pub(crate) times: Vec<Time>,
    /// Only among raw readings: the ascending indexes of those that are invalidated, and why.
    pub(crate) invalidated: Vec<(Range<usize>, Arc<str>)>,
}

impl SeriesSlice {
    /// Why the reading at the index `at` is invalidated, if it is.
    pub(crate) fn invalidation(&self, at: usize) -> Option<&Arc<str>> {
        let next = self.invalidated.partition_point(|(run, _)| run.end <= at);
        self.invalidated.get(next).filter(|(run, _)| run.contains(&at)).map(|(_, reason)| reason)
    }
}
