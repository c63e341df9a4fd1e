//! Records to disk and back. `docs/storage.md` describes the format.

mod coalesce;
mod compact;
mod copy;
mod folder;
mod format;
mod replay;
mod sqlite;
#[cfg(test)]
mod tests;

pub(crate) use copy::NewFolder;
pub(crate) use folder::Folder;
pub(crate) use format::{
    FIRST_FORMAT_VERSION, FORMAT_VERSION,
    record::{decode, encode},
    version_of,
};

use crate::model::{Record, Result};

/// Where records become durable. Every method may block.
///
/// After an error with the reason `DiskFull` the store is as it was and can be used again. After
/// any other, what is on disk is unknown, and the store must be dropped without being closed.
pub(crate) trait Store: Send {
    /// Stores all of `records` or none, and returns once they would survive a power cut. A commit
    /// of deletions alone may succeed on a disk that is too full for any other.
    fn commit(&mut self, records: &[Record]) -> Result<()>;

    /// Does a short step of compaction, and tells whether there is more.
    fn compact_step(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// Keeps nothing: series live in memory and end with the process.
pub(crate) struct Volatile;

impl Store for Volatile {
    fn commit(&mut self, _: &[Record]) -> Result<()> {
        Ok(())
    }
}
