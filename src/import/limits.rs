//! Every limit on files. `docs/files.md` lists them for users.

/// A file on disk, what it unpacks to, and the text of a table's cells.
pub(crate) const FILE_BYTES: usize = 1 << 30;
/// Cells of one table that are not empty.
pub(crate) const CELLS: usize = 100_000_000;
/// Columns of a table: as many as a spreadsheet has.
pub(crate) const COLUMNS: usize = 16_384;
/// Sheets of a workbook.
pub(crate) const SHEETS: usize = 1_000;
/// Series that one table could hold: its value columns times its stations and pollutants.
pub(crate) const SERIES: usize = 1_000_000;
/// Rows, not counting empty ones, that are searched for the header.
pub(crate) const HEADER_ROWS: usize = 200;
/// What is kept of one cell. No name, time or number is as long.
pub(crate) const CELL_BYTES: usize = 1_000;
/// Different units in the rows of one station and pollutant.
pub(crate) const UNITS: usize = 16;
/// One line of a feed.
pub(crate) const LINE_BYTES: usize = 1 << 20;
/// Series of a feed whose last time is remembered.
pub(crate) const FEED_SERIES: usize = 100_000;
/// A layout file. One that lists every column of the widest table fits.
pub(crate) const LAYOUT_BYTES: usize = 4 << 20;
