//! What a write does to a series, once it is checked. The store keeps these and replays them.

use std::{ops::Range, sync::Arc};

use super::{HistoryEntry, Invalidation, Metadata, Reading, SeriesId, SeriesName, Time};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Change {
    /// Makes an empty series timed, or gives a timed one all of its metadata.
    Describe(Box<Metadata>),
    /// Adds to an untimed series that holds `after` readings.
    Append {
        after: usize,
        readings: Vec<Reading>,
    },
    /// Adds to a timed series, or replaces the readings at those times. Times strictly ascend.
    /// The readings are raw, so this has the same effect before an invalidation as after it.
    Put {
        times: Vec<Time>,
        readings: Vec<Reading>,
    },
    Invalidate(Invalidation),
    /// Makes these stamps valid again.
    Restore(Range<i64>),
    /// Deletes the readings that are stamped before this, in nanoseconds.
    Trim(i64),
    History(Arc<HistoryEntry>),
}

impl Change {
    pub(crate) fn readings(&self) -> &[Reading] {
        match self {
            Self::Append { readings, .. } | Self::Put { readings, .. } => readings,
            _ => &[],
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
