//! Turns a file into a grid of cells: archives, text, CSV and workbooks.

pub(super) mod bytes;
pub(super) mod delimited;
pub(super) mod lines;
pub(super) mod unpivot;
pub(super) mod workbook;
