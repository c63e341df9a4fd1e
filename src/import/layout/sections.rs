//! Tells files that were joined end to end from different tables that stand one below another.

use std::collections::HashSet;

use super::{
    Layout,
    topic::{self, RowTopic},
};
use crate::{
    import::{
        error::{ReadError, Result},
        grid::{CellGrid, GridRow},
        limits::HEADER_ROWS,
        text::words::{self, fold, split},
        time::stamp,
    },
    model::quoted,
};

/// Rows without a time that lie between two rows with one.
pub(crate) struct Interruption {
    pub(crate) rows: std::ops::Range<usize>,
    /// The times start again after it.
    pub(crate) is_restart: bool,
}

impl Layout<'_> {
    /// A repeated header is fine while it stays the same.
    pub(crate) fn check_is_same_header(&self, grid: &CellGrid, row: GridRow<'_>) -> Result<()> {
        let Some(names) = self.repeated_names(grid, row) else { return Ok(()) };
        match row.cells().find(|it| !it.text.eq_ignore_ascii_case(names.text(it.column))) {
            None => Ok(()),
            Some(cell) => {
                let (new, old) = (quoted(cell.text), quoted(names.text(cell.column)));
                Err(another_table(row, cell.column, &format!("{new} in place of {old}")))
            }
        }
    }

    fn repeated_names<'g>(&self, grid: &'g CellGrid, row: GridRow<'_>) -> Option<GridRow<'g>> {
        let (anchor, names) = (self.header.anchor, grid.row(self.header.names?));
        let is_same = row.cell(anchor)?.text.eq_ignore_ascii_case(names.text(anchor));
        (is_same && row.cells().len() > 1).then_some(names)
    }

    /// So are repeated titles and footers, which may differ in their dates. `end` is the first row
    /// below the data.
    pub(crate) fn check_titles(
        &self,
        grid: &CellGrid,
        end: usize,
        interruptions: &[Interruption],
    ) -> Result<()> {
        let around = grid.rows(0..self.header.first_data).chain(grid.rows(end..end + HEADER_ROWS));
        let known: HashSet<_> = around.map(|row| self.gist(row)).collect();
        let has_title = self.header.names.is_some_and(|names| names > 0);
        for Interruption { rows, is_restart } in interruptions {
            let rows = grid.rows(rows.clone());
            let has_header = rows.clone().any(|row| self.repeated_names(grid, row).is_some());
            let opens_table = !self.keys.is_long() && (*is_restart || (has_header && has_title));
            let is_new_title = |row: &GridRow<'_>| {
                let gist = self.gist(*row);
                (opens_table || self.names_subject(*row))
                    && self.repeated_names(grid, *row).is_none()
                    && !gist.is_empty()
                    && !gist.iter().any(|word| words::SUMMARY.has(word))
                    && !known.contains(&gist)
            };
            if let Some(row) = rows.clone().find(is_new_title) {
                let first = row.cells().next().expect("no row is empty");
                let title = Vec::from_iter(row.cells().map(|cell| cell.text)).join(" ");
                return Err(another_table(
                    row,
                    first.column,
                    &format!("the title {}", quoted(&title)),
                ));
            }
        }
        Ok(())
    }

    /// "Station: Harbour", unless a column says that in each row.
    fn names_subject(&self, row: GridRow<'_>) -> bool {
        let first = row.cells().next().map_or("", |cell| cell.text);
        let first_word = first.split([':', ' ']).next().unwrap_or_default();
        match topic::label(first).or_else(|| topic::label(first_word)) {
            Some(RowTopic::Station) => !self.keys.has_station(),
            Some(RowTopic::Pollutant) => self.keys.pollutant.is_none(),
            Some(RowTopic::Unit) => !self.keys.is_long(),
            _ => false,
        }
    }

    /// Its words, less those that could be parts of a date.
    fn gist(&self, row: GridRow<'_>) -> Vec<String> {
        let is_exact = self.names_subject(row);
        let words = row.cells().flat_map(|cell| split(cell.text));
        let is_year = |word: &str| matches!(word.get(..4).map(str::parse), Some(Ok(1_900..2_100)));
        let has_date =
            words.clone().any(|word| is_year(&word) || stamp::is_month(&word) || word == "page");
        let is_dated =
            |word: &str| has_date && (word.starts_with(char::is_numeric) || stamp::is_month(word));
        words.filter(|word| is_exact || !is_dated(word)).map(|word| fold(&word)).collect()
    }
}

fn another_table(row: GridRow<'_>, column: usize, with: &str) -> ReadError {
    let message = format!("another table begins here, with {with}; give each its own file");
    ReadError::at(row.place(column), message)
}
