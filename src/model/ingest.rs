//! Timed readings of many series, each of which is stored or refused by itself.

use std::sync::Arc;

use super::{Error, Metadata, Reading, Result, Time};

/// A series as its sender declares it.
pub(crate) struct Declaration {
    /// As it was sent, which may not be a valid name.
    pub(crate) name: String,
    /// It must agree with the stored metadata. With an error, all the series' readings are refused.
    pub(crate) metadata: Result<Metadata>,
    /// Whether a different reading at a stored time corrects the stored one.
    pub(crate) replace: bool,
}

/// One request of a gateway's stream. Its lists of readings have one length.
pub(crate) struct IngestBatch {
    pub(crate) declarations: Vec<Declaration>,
    /// For each reading, its series among all those that the stream has declared.
    pub(crate) series: Vec<usize>,
    pub(crate) times: Vec<Option<Time>>,
    pub(crate) readings: Vec<Reading>,
    /// The indexes of the readings whose value is no decimal, ascending, each with its fault.
    pub(crate) unreadable: Vec<(usize, Error)>,
}

/// One node's share of a batch that another node was sent.
#[derive(Default)]
pub(crate) struct ForwardedBatch {
    /// Their readings follow one another in the two lists below.
    pub(crate) series: Vec<ForwardedSeries>,
    pub(crate) times: Vec<Time>,
    pub(crate) readings: Vec<Reading>,
}

pub(crate) struct ForwardedSeries {
    pub(crate) name: String,
    pub(crate) metadata: Option<Arc<Metadata>>,
    pub(crate) replace: bool,
    /// For line protocol, what the series is created with where `metadata` is silent.
    pub(crate) defaults: Option<Arc<Metadata>>,
    pub(crate) reading_count: usize,
}

/// Says that the first `reading_count` readings of a stream are on disk, unless they were refused.
pub(crate) struct IngestAck {
    pub(crate) reading_count: u64,
    /// Those refused since the last ack, in order.
    pub(crate) refused: Vec<Rejection>,
}

/// A reading that was not stored.
pub(crate) struct Rejection {
    /// What its sender knows it by: its number in the stream, or its line.
    pub(crate) number: u64,
    pub(crate) series: Arc<str>,
    /// `None` if the time is what was wrong, and lies outside the years that a time can have.
    pub(crate) time: Option<Time>,
    pub(crate) error: Error,
}
