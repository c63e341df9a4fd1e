//! Turns a file into a grid of cells: archives, text, CSV, workbooks and Parquet.

pub(super) mod bytes;
pub(super) mod delimited;
pub(super) mod lines;
pub(super) mod parquet;
pub(super) mod restate;
pub(super) mod unpivot;
pub(super) mod workbook;

use std::panic::{self, AssertUnwindSafe};

use super::error::{ReadError, Result};

/// The crates that read binary formats panic on some damage, and on types that they do not know.
fn refusing_panics<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    let unread =
        || ReadError::refused("the file is damaged, or has a type of cell that is not read");
    panic::catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(unread()))
}
