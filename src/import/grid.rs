//! A table's cells, whatever kind of file they came from.

use std::ops::Range;

use super::{
    fault::{Fault, Place, Result},
    limits,
};

/// What a workbook says that a cell is. Every cell of a text file is text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    /// Spelled with a decimal point and no grouping.
    Number,
    /// Spelled as in ISO 8601.
    Date,
}

/// Holds only the cells and rows that are not empty, so its size follows a sheet's content and not
/// its extent. All text is in one buffer: a cell costs eight bytes more and no allocation.
#[derive(Default)]
pub(super) struct Grid {
    text: String,
    slots: Vec<Slot>,
    rows: Vec<RowStart>,
    width: usize,
    /// Where the last cell went, unless the next one starts a row whatever its line.
    last: Option<(u32, u16)>,
    /// What parted the cells of a text file.
    pub(super) separator: Option<u8>,
}

struct Slot {
    text_end: u32,
    column: u16,
    kind: Kind,
}

struct RowStart {
    line: u32,
    first_slot: u32,
}

/// Never empty, and trimmed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cell<'a> {
    pub(super) text: &'a str,
    pub(super) kind: Kind,
    pub(super) column: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    grid: &'a Grid,
    first_slot: usize,
    end_slot: usize,
    pub(super) line: u32,
}

impl Grid {
    /// Cells come row by row, from left to right.
    pub(super) fn push(&mut self, place: Place, kind: Kind, text: &str) -> Result<()> {
        let text = trim(&text[..text.floor_char_boundary(limits::CELL_BYTES)]);
        if text.is_empty() {
            return Ok(());
        }
        if place.column >= limits::COLUMNS {
            return Err(Fault::past_limit(limits::COLUMNS, "columns"));
        } else if self.slots.len() == limits::CELLS {
            return Err(Fault::past_limit(limits::CELLS, "cells"));
        } else if self.text.len() > limits::FILE_BYTES {
            return Err(Fault::past_limit(limits::FILE_BYTES, "bytes of text"));
        }
        let column = place.column as u16;
        let last = self.last.replace((place.line, column));
        if last.is_some_and(|last| last >= (place.line, column)) {
            return Err(Fault::at(place, "the cell is stored out of order; save the file again"));
        }
        if last.is_none_or(|(line, _)| line != place.line) {
            self.rows.push(RowStart { line: place.line, first_slot: self.slots.len() as u32 });
        }
        self.text.push_str(text);
        self.slots.push(Slot { text_end: self.text.len() as u32, column, kind });
        self.width = self.width.max(place.column + 1);
        Ok(())
    }

    /// Lets the next row have the same line as the last.
    pub(super) fn start_row(&mut self) {
        self.last = None;
    }

    pub(super) fn height(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn width(&self) -> usize {
        self.width
    }

    pub(super) fn row(&self, index: usize) -> Row<'_> {
        let RowStart { line, first_slot } = self.rows[index];
        let next = self.rows.get(index + 1);
        let end_slot = next.map_or(self.slots.len(), |next| next.first_slot as usize);
        Row { grid: self, first_slot: first_slot as usize, end_slot, line }
    }

    /// The rows of `range` that exist.
    pub(super) fn rows(&self, range: Range<usize>) -> impl Iterator<Item = Row<'_>> + Clone {
        (range.start..range.end.min(self.height())).map(|index| self.row(index))
    }

    fn cell(&self, index: usize) -> Cell<'_> {
        let start = index.checked_sub(1).map_or(0, |before| self.slots[before].text_end);
        let Slot { text_end, column, kind } = self.slots[index];
        Cell { text: &self.text[start as usize..text_end as usize], kind, column: column.into() }
    }
}

impl<'a> Row<'a> {
    pub(super) fn cells(self) -> impl ExactSizeIterator<Item = Cell<'a>> + Clone {
        (self.first_slot..self.end_slot).map(|index| self.grid.cell(index))
    }

    pub(super) fn cell(self, column: usize) -> Option<Cell<'a>> {
        let slots = &self.grid.slots[self.first_slot..self.end_slot];
        let found = slots.binary_search_by_key(&column, |slot| slot.column.into()).ok()?;
        Some(self.grid.cell(self.first_slot + found))
    }

    /// Empty if the cell is.
    pub(super) fn text(self, column: usize) -> &'a str {
        self.cell(column).map_or("", |cell| cell.text)
    }

    pub(super) fn place(self, column: usize) -> Place {
        Place { line: self.line, column }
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
