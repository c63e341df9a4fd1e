//! The byte layout of stored data. `docs/storage.md` describes it.

pub(super) mod blob;
mod bytes;
pub(super) mod mark;
pub(super) mod record;

/// Raised whenever an older version could no longer read what this one writes.
pub(crate) const FORMAT_VERSION: u32 = 1;
