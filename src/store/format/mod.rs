//! The byte layout of stored data. `docs/storage.md` describes it.

pub(super) mod blob;
pub(super) mod bytes;
pub(super) mod mark;
pub(super) mod record;

use crate::model::{Change, Event, Record};

/// Raised whenever an older version could no longer read what this one writes.
pub(crate) const FORMAT_VERSION: u32 = 2;
pub(crate) const FIRST_FORMAT_VERSION: u32 = 1;

/// The oldest format that has this kind of record.
pub(crate) fn version_of(record: &Record) -> u32 {
    match record.event {
        Event::Changed(
            Change::Invalidate(_) | Change::Restore(_) | Change::Trim(_) | Change::History(_),
        ) => 2,
        _ => FIRST_FORMAT_VERSION,
    }
}
