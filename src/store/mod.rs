//! Records to disk and back. `docs/storage.md` describes the format.

mod blob;
mod bytes;
mod copy;
mod fold;
mod folder;
mod gather;
mod mark;
mod record;
mod replay;
mod sqlite;
#[cfg(test)]
mod tests;

pub(crate) use copy::NewFolder;
pub(crate) use folder::Folder;
pub(crate) use record::{decode, encode};

use crate::model::{Record, Result};

/// Raised whenever an older version could no longer read what this one writes.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// Where records become durable. Every method may block.
///
/// After an error with the reason `DiskFull` the store is as it was and can be used again. After
/// any other, what is on disk is unknown, and the store must be dropped without being closed.
pub(crate) trait Store: Send {
    /// Stores all of `records` or none, and returns once they would survive a power cut.
    fn commit(&mut self, records: &[Record]) -> Result<()>;

    /// Does a short step of upkeep, and tells whether there is more.
    fn tidy(&mut self) -> Result<bool> {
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
