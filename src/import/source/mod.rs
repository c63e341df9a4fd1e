//! Turns a file into a grid of cells: archives, text, CSV, workbooks and Parquet.

pub(super) mod bytes;
pub(super) mod delimited;
pub(super) mod lines;
pub(super) mod parquet;
pub(super) mod restate;
pub(super) mod unpivot;
pub(super) mod workbook;
