//! What is known of a stored series without its readings.

use std::sync::Arc;

use super::{Metadata, SeriesId, SeriesInfo, SeriesName, Time};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Summary {
    pub(crate) name: SeriesName,
    pub(crate) id: SeriesId,
    pub(crate) len: usize,
    pub(crate) present: usize,
    /// Invalidated readings that have a raw value. They are not among those `present`.
    pub(crate) invalidated: usize,
    /// `Some` exactly when the series is timed, as are the two times.
    pub(crate) metadata: Option<Arc<Metadata>>,
    pub(crate) first_time: Option<Time>,
    pub(crate) last_time: Option<Time>,
    /// About how much memory the whole series takes.
    pub(crate) bytes: usize,
}

impl Summary {
    pub(crate) fn info(&self) -> SeriesInfo {
        SeriesInfo {
            name: self.name.clone(),
            id: self.id.to_string(),
            len: self.len,
            present: self.present,
            metadata: self.metadata.as_deref().cloned(),
            first_time: self.first_time,
            last_time: self.last_time,
            invalidated: self.invalidated,
        }
    }
}
