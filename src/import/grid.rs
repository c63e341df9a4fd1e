//! A table's cells, whatever kind of file they came from.

use std::ops::Range;

use super::{
    error::{CellPos, ReadError, Result},
    limits,
};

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
/// its extent. All text is in one buffer: a cell costs eight bytes more and no allocation.
#[derive(Default)]
pub(crate) struct CellGrid {
    text: String,
    slots: Vec<CellEntry>,
    rows: Vec<RowStart>,
    width: usize,
    /// Where the last cell went, unless the next one starts a row whatever its line.
    last: Option<(u32, u16)>,
    /// What parted the cells of a text file.
    pub(crate) separator: Option<u8>,
}

struct CellEntry {
    text_end: u32,
    column: u16,
    kind: CellType,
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
    first_slot: usize,
    end_slot: usize,
    pub(crate) line: u32,
}

impl CellGrid {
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
        self.text.push_str(text);
        self.slots.push(CellEntry { text_end: self.text.len() as u32, column, kind });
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
        GridRow { grid: self, first_slot: first_slot as usize, end_slot, line }
    }

    /// The rows of `range` that exist.
    pub(crate) fn rows(&self, range: Range<usize>) -> impl Iterator<Item = GridRow<'_>> + Clone {
        (range.start..range.end.min(self.height())).map(|index| self.row(index))
    }

    fn cell(&self, index: usize) -> GridCell<'_> {
        let start = index.checked_sub(1).map_or(0, |before| self.slots[before].text_end);
        let CellEntry { text_end, column, kind } = self.slots[index];
        GridCell {
            text: &self.text[start as usize..text_end as usize],
            kind,
            column: column.into(),
        }
    }
}

impl<'a> GridRow<'a> {
    pub(crate) fn cells(self) -> impl ExactSizeIterator<Item = GridCell<'a>> + Clone {
        (self.first_slot..self.end_slot).map(|index| self.grid.cell(index))
    }

    pub(crate) fn cell(self, column: usize) -> Option<GridCell<'a>> {
        let slots = &self.grid.slots[self.first_slot..self.end_slot];
        let found = slots.binary_search_by_key(&column, |slot| slot.column.into()).ok()?;
        Some(self.grid.cell(self.first_slot + found))
    }

    /// Empty if the cell is.
    pub(crate) fn text(self, column: usize) -> &'a str {
        self.cell(column).map_or("", |cell| cell.text)
    }

    pub(crate) fn place(self, column: usize) -> CellPos {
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
