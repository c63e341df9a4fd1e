//! Every limit on files. `docs/files.md` lists them for users.

/// A file on disk, what it unpacks to, and the text of a table's cells.
pub(super) const FILE_BYTES: usize = 1 << 30;
/// Cells of one table that are not empty.
pub(super) const CELLS: usize = 100_000_000;
/// Columns of a table: as many as a spreadsheet has.
pub(super) const COLUMNS: usize = 16_384;
/// Sheets of a workbook.
pub(super) const SHEETS: usize = 1_000;
/// Series that one table could hold: its value columns times its stations and pollutants.
pub(super) const SERIES: usize = 1_000_000;
/// Rows, not counting empty ones, that are searched for the header.
pub(super) const HEADER_ROWS: usize = 200;
/// What is kept of one cell. No name, time or number is as long.
pub(super) const CELL_BYTES: usize = 1_000;
/// Different units in the rows of one station and pollutant.
pub(super) const UNITS: usize = 16;
