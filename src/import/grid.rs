//! A table's cells, whatever kind of file they came from.

use std::ops::Range;

use super::{
    error::{CellPos, ReadError, Result},
    limits,
};

/// The text of a cell whose formula has no result.
pub(crate) const UNCALCULATED: &str = "=(not calculated)";

/// What a workbook says that a cell is. Every cell of a text file is text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CellType {
    Text,
    /// Spelled with a decimal point and no grouping.
    Number,
    /// Spelled as in ISO 8601.
    Date,
}

/// Holds only the cells and rows that are not empty, so its size follows a sheet's content and not
/// its extent. All text is in one buffer: a cell costs four bytes more and no allocation.
#[derive(Default)]
pub(crate) struct CellGrid {
    text: String,
    slots: Vec<CellEntry>,
    /// Where the text of each block of slots begins.
    blocks: Vec<u32>,
    rows: Vec<RowStart>,
    /// Of a text file: from which row on the rows have how many cells, blank ones included.
    lengths: Vec<(u32, u32)>,
    /// Of an unpivoted table: the first of its new columns, and where each row's value stood.
    pub(crate) origins: Option<(usize, Vec<u16>)>,
    /// How many days later than usual its spreadsheet begins to count them.
    pub(crate) epoch_days: i64,
    width: usize,
    /// Where the last cell went, unless the next one starts a row whatever its line.
    last: Option<(u32, u16)>,
    /// What parted the cells of a text file.
    pub(crate) separator: Option<u8>,
}

/// The text of so many cells is short enough for the ends to fit 16 bits.
const BLOCK_SLOTS: usize = u16::MAX as usize / limits::CELL_BYTES - 1;

struct CellEntry {
    /// From the start of its block.
    text_end: u16,
    /// The column, and in the two lowest bits the [`CellType`].
    column_and_kind: u16,
}

impl CellEntry {
    fn column(&self) -> usize {
        usize::from(self.column_and_kind >> 2)
    }
}

struct RowStart {
    line: u32,
    first_slot: u32,
}

/// Never empty, and trimmed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GridCell<'a> {
    pub(crate) text: &'a str,
    pub(crate) kind: CellType,
    pub(crate) column: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct GridRow<'a> {
    grid: &'a CellGrid,
    index: usize,
    first_slot: usize,
    end_slot: usize,
    pub(crate) line: u32,
}

impl CellGrid {
    /// Takes its room at once, since growing would hold it twice for a moment.
    pub(crate) fn with_capacity(text_bytes: usize, rows: usize, cells: usize) -> Self {
        Self {
            text: String::with_capacity(text_bytes),
            slots: Vec::with_capacity(cells.min(limits::CELLS)),
            rows: Vec::with_capacity(rows.min(limits::CELLS)),
            ..Self::default()
        }
    }

    /// For a table that is made from this one.
    pub(crate) fn empty_copy(&self) -> Self {
        Self { separator: self.separator, epoch_days: self.epoch_days, ..Self::default() }
    }

    /// Copies a row. A cell for which `as_date` gives a text becomes that date.
    pub(crate) fn push_row(
        &mut self,
        row: GridRow<'_>,
        as_date: impl Fn(GridCell<'_>) -> Option<String>,
    ) -> Result<()> {
        for cell in row.cells() {
            match as_date(cell) {
                Some(date) => self.push(row.place(cell.column), CellType::Date, &date)?,
                None => self.push(row.place(cell.column), cell.kind, cell.text)?,
            }
        }
        row.fields().inspect(|&fields| self.end_line(row.line, fields));
        Ok(())
    }

    /// Notes how many cells a line of text had. A line of dashes that underlines a header is dropped.
    pub(crate) fn end_line(&mut self, line: u32, fields: usize) {
        let last = self.height().checked_sub(1).map(|index| self.row(index));
        let Some(row) = last.filter(|row| row.line == line) else { return };
        let GridRow { index, first_slot, .. } = row;
        if row.cells().all(|cell| cell.text.len() > 2 && cell.text.bytes().all(|it| it == b'-')) {
            self.text.truncate(self.text_start(first_slot));
            self.slots.truncate(first_slot);
            self.blocks.truncate(first_slot.div_ceil(BLOCK_SLOTS));
            self.rows.pop();
        } else if self.lengths.last().is_none_or(|last| last.1 as usize != fields) {
            self.lengths.push((index as u32, fields as u32));
        }
    }

    pub(crate) fn forget_lengths(&mut self) {
        self.lengths.clear();
    }

    pub(crate) fn has_uneven_rows(&self) -> bool {
        self.lengths.len() > 1
    }

    /// Cells come row by row, from left to right.
    pub(crate) fn push(&mut self, place: CellPos, kind: CellType, text: &str) -> Result<()> {
        let text = trim(&text[..text.floor_char_boundary(limits::CELL_BYTES)]);
        if text.is_empty() {
            return Ok(());
        }
        if place.column >= limits::COLUMNS {
            return Err(ReadError::past_limit(limits::COLUMNS, "columns"));
        } else if self.slots.len() == limits::CELLS {
            return Err(ReadError::past_limit(limits::CELLS, "cells"));
        } else if self.text.len() > limits::FILE_BYTES {
            return Err(ReadError::past_limit(limits::FILE_BYTES, "bytes of text"));
        }
        let column = place.column as u16;
        let last = self.last.replace((place.line, column));
        if last.is_some_and(|last| last >= (place.line, column)) {
            return Err(ReadError::at(
                place,
                "the cell is stored out of order; save the file again",
            ));
        }
        if last.is_none_or(|(line, _)| line != place.line) {
            self.rows.push(RowStart { line: place.line, first_slot: self.slots.len() as u32 });
        }
        if self.slots.len().is_multiple_of(BLOCK_SLOTS) {
            self.blocks.push(self.text.len() as u32);
        }
        self.text.push_str(text);
        let text_end = (self.text.len() - self.blocks[self.blocks.len() - 1] as usize) as u16;
        self.slots.push(CellEntry { text_end, column_and_kind: column << 2 | kind as u16 });
        self.width = self.width.max(place.column + 1);
        Ok(())
    }

    /// Lets the next row have the same line as the last.
    pub(crate) fn start_row(&mut self) {
        self.last = None;
    }

    pub(crate) fn height(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn width(&self) -> usize {
        self.width
    }

    pub(crate) fn row(&self, index: usize) -> GridRow<'_> {
        let RowStart { line, first_slot } = self.rows[index];
        let next = self.rows.get(index + 1);
        let end_slot = next.map_or(self.slots.len(), |next| next.first_slot as usize);
        GridRow { grid: self, index, first_slot: first_slot as usize, end_slot, line }
    }

    /// The rows of `range` that exist.
    pub(crate) fn rows(&self, range: Range<usize>) -> impl Iterator<Item = GridRow<'_>> + Clone {
        (range.start..range.end.min(self.height())).map(|index| self.row(index))
    }

    fn text_start(&self, slot: usize) -> usize {
        let within =
            if slot.is_multiple_of(BLOCK_SLOTS) { 0 } else { self.slots[slot - 1].text_end };
        self.blocks[slot / BLOCK_SLOTS] as usize + usize::from(within)
    }

    fn cell(&self, slot: usize) -> GridCell<'_> {
        let entry = &self.slots[slot];
        let end = self.blocks[slot / BLOCK_SLOTS] as usize + usize::from(entry.text_end);
        let kinds = [CellType::Text, CellType::Number, CellType::Date];
        GridCell {
            text: &self.text[self.text_start(slot)..end],
            kind: kinds[usize::from(entry.column_and_kind & 3)],
            column: entry.column(),
        }
    }
}

impl<'a> GridRow<'a> {
    pub(crate) fn cells(self) -> impl ExactSizeIterator<Item = GridCell<'a>> + Clone {
        (self.first_slot..self.end_slot).map(|index| self.grid.cell(index))
    }

    pub(crate) fn cell(self, column: usize) -> Option<GridCell<'a>> {
        let slots = &self.grid.slots[self.first_slot..self.end_slot];
        let found = slots.binary_search_by_key(&column, CellEntry::column).ok()?;
        Some(self.grid.cell(self.first_slot + found))
    }

    /// Empty if the cell is.
    pub(crate) fn text(self, column: usize) -> &'a str {
        self.cell(column).map_or("", |cell| cell.text)
    }

    /// How many cells its line has, blank ones included. Only a text file tells.
    pub(crate) fn fields(self) -> Option<usize> {
        let after = self.grid.lengths.partition_point(|it| it.0 as usize <= self.index);
        Some(self.grid.lengths[after.checked_sub(1)?].1 as usize)
    }

    /// Where the cell is in the file.
    pub(crate) fn place(self, column: usize) -> CellPos {
        let column = match &self.grid.origins {
            // The new columns are the time, the value and what stood beside the value.
            Some((new, origins)) if column >= *new => {
                usize::from(origins[self.index]) + (column - new).saturating_sub(1)
            }
            _ => column,
        };
        CellPos { line: self.line, column }
    }
}

/// Besides white space, drops what editors and exports leave unseen around a value, and the
/// apostrophes that keep a spreadsheet from converting one.
fn trim(text: &str) -> &str {
    let text = text.trim_matches(|c: char| {
        c.is_whitespace() || matches!(c, '\0' | '\u{1a}' | '\u{feff}' | '\u{200b}'..='\u{200f}')
    });
    let guarded = text
        .strip_prefix('\'')
        .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit() || c == '-'));
    guarded.map_or(text, |rest| rest.strip_suffix('\'').unwrap_or(rest))
}
