//! What a write does to a series, once it is checked. The store keeps these and replays them.

use super::{Metadata, Reading, SeriesId, SeriesName, Time};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Change {
    /// Makes an empty series timed, or gives a timed one all of its metadata.
    Describe(Box<Metadata>),
    /// Adds to an untimed series that holds `after` readings.
    Append { after: usize, readings: Vec<Reading> },
    /// Adds to a timed series, or replaces the readings at those times. Times strictly ascend.
    Put { times: Vec<Time>, readings: Vec<Reading> },
}

impl Change {
    pub(crate) fn readings(&self) -> &[Reading] {
        match self {
            Self::Describe(_) => &[],
            Self::Append { readings, .. } | Self::Put { readings, .. } => readings,
        }
    }
}

/// One entry of the store's log.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record {
    pub(crate) series: SeriesId,
    pub(crate) event: Event,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Event {
    Created(SeriesName),
    Changed(Change),
    Deleted,
}
