//! Records to disk and back. `docs/storage.md` describes the format.

mod coalesce;
mod compact;
mod copy;
mod folder;
mod format;
mod log_index;
mod ownership;
mod postgres;
mod replay;
mod sqlite;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use coalesce::coalesced;
pub(crate) use copy::NewFolder;
pub(crate) use folder::Folder;
pub(crate) use format::{
    FIRST_FORMAT_VERSION, FORMAT_VERSION,
    record::{decode, encode},
    version_of,
};
pub(crate) use ownership::{Lease, Listed, ShardOwner};
pub(crate) use postgres::{Cluster, Restore, StoreUrl};

use crate::model::{Record, Result, SeriesId, SeriesName, Summary};

/// Takes the records of a series in order, and refuses one that does not follow from those before.
pub(crate) type RecordSink<'a> = &'a mut dyn FnMut(Record) -> Result<()>;

/// Where records become durable. Every method may block.
pub(crate) trait Store: Send {
    /// Stores all of `records` or none, and returns once they would survive a power cut. A commit
    /// of deletions alone may succeed on a disk that is too full for any other.
    ///
    /// | Error | The records | What follows |
    /// |---|---|---|
    /// | `DiskFull` | Are not stored | The store can be used again. |
    /// | `Unavailable` | Were fenced, or may yet be stored | The actor gives up every shard. Only a shared store does this. |
    /// | Any other | May be stored | The store must be dropped without being closed. |
    fn commit(&mut self, records: &[Record]) -> Result<()>;

    /// Whether other nodes use it too. The actor then starts with no shard, and is given them as
    /// a [`ShardOwner`]. Otherwise it owns them all for ever.
    fn is_shared(&self) -> bool {
        false
    }

    /// Tells a shared store what the last commit made of the series that it changed and kept. Any
    /// other series of its shards may come too, as that commit left it.
    fn note_summaries(&mut self, _: Vec<Summary>) {}

    /// Without one nothing can be read back, so nothing is evicted.
    fn loader(&self) -> Option<Arc<dyn Loader>> {
        None
    }

    /// Does a short step of compaction, and tells whether there is more.
    fn compact_step(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// Reads series back while the store commits. Every method may block, and several threads call
/// them at once. An error fails only the calls that need that series.
pub(crate) trait Loader: Send + Sync {
    /// Gives `sink` the records of the series, from every commit that has returned, or none if
    /// there is no such series. The actor knows the `id` unless another node owns the series, and
    /// then commits nothing to it meanwhile. Without an id, earlier series of that name may come
    /// too, each up to its deletion.
    fn load(&self, name: &SeriesName, id: Option<SeriesId>, sink: RecordSink<'_>) -> Result<()>;

    /// Every series of every shard, as of now.
    fn snapshot(&self) -> Result<Box<dyn Snapshot>>;
}

/// All that a store held at one moment. Every method may block.
pub(crate) trait Snapshot: Send {
    /// A format that holds all of its records.
    fn format(&self) -> u32;

    /// Gives `sink` the records of the next series, which may end in its deletion. Returns `false`
    /// once there is none.
    fn next_series(&mut self, sink: RecordSink<'_>) -> Result<bool>;
}

/// Keeps nothing: series live in memory and end with the process.
pub(crate) struct Volatile;

impl Store for Volatile {
    fn commit(&mut self, _: &[Record]) -> Result<()> {
        Ok(())
    }
}
