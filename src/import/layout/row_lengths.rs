//! Finds the rows of a text file whose cells may have slid under the wrong headings.

use std::collections::BTreeMap;

use super::Layout;
use crate::{
    import::{
        error::{CellPos, ReadError, Result, counted},
        grid::{CellGrid, GridRow},
        text::number::{is_missing_word, is_number, starts_as_number},
    },
    model::quoted,
};

/// What the rows of a table usually look like.
pub(crate) struct RowLengths {
    /// The most common number of cells, blank ones included.
    usual: usize,
    /// The columns up to the last heading.
    headed: usize,
    /// Its writer leaves blank cells within a row, and drops those at the end.
    drops_last_blanks: bool,
}

impl RowLengths {
    /// `None` if there is nothing to check.
    pub(crate) fn survey(grid: &CellGrid, layout: &Layout<'_>) -> Option<Self> {
        let rows = grid.rows(layout.header.first_data..grid.height());
        let data = rows.filter(|row| starts_as_number(row.text(layout.header.anchor)));
        if !grid.has_uneven_rows() {
            return None;
        }
        let (mut counts, mut has_gap, mut ends_blank) = (BTreeMap::new(), false, false);
        for row in data {
            let (fields, end) = (row.fields()?, row.cells().last()?.column + 1);
            *counts.entry(fields).or_insert(0) += 1;
            has_gap |= row.cells().len() < end;
            ends_blank |= end < fields;
        }
        let usual = *counts.iter().max_by_key(|it| it.1)?.0;
        let are_many_short = counts.range(..usual).map(|it| it.1).sum::<usize>() > 2;
        let headed = layout.columns.all().iter().rposition(|it| !it.heading.is_empty());
        let headed = headed.map_or(usual, |last| last + 1);
        Some(Self { usual, headed, drops_last_blanks: has_gap && !ends_blank && are_many_short })
    }

    /// Where and why the row cannot be trusted.
    pub(crate) fn fault(&self, row: GridRow<'_>, layout: &Layout<'_>) -> Option<(CellPos, String)> {
        let fields = row.fields().filter(|&fields| fields != self.usual)?;
        row.cells().find(|cell| layout.is_channel(cell.column))?;
        let has_numbers = |column: usize| {
            let column = layout.columns.get(column);
            column.numbers > column.texts
        };
        let misfit = row.cells().filter(|cell| cell.column < self.headed).find(|cell| {
            let column = layout.columns.get(cell.column);
            match is_number(cell.text) {
                true => {
                    column.texts > 2 * column.numbers
                        || (column.numbers == 1
                            && fields > self.usual.max(self.headed)
                            && !layout.is_channel(cell.column))
                }
                false => {
                    has_numbers(cell.column)
                        && !starts_as_number(cell.text)
                        && !is_missing_word(cell.text)
                        && !layout.is_channel(cell.column)
                }
            }
        });
        let width = self.usual.min(self.headed).min(layout.columns.all().len());
        let has_gap = row.cells().len() < fields;
        let lacks_number = !self.drops_last_blanks && !has_gap && (fields..width).any(has_numbers);
        let beyond = self.usual.max(self.headed);
        let has_extra_number = is_number(row.text(beyond)) && has_numbers(width - 1);
        let column = match misfit {
            Some(cell) if fields != self.headed => cell.column,
            _ if lacks_number => fields - 1,
            _ if has_extra_number => beyond,
            _ => return None,
        };
        let message = format!(
            "the row has {} where most have {}, so its values may be under the wrong headings; give \
             it a cell for each column",
            counted(fields, "cell"),
            self.usual
        );
        Some((row.place(column), message))
    }
}

impl Layout<'_> {
    /// An unquoted `12,5` between commas is two cells, and pushes the rest of its row to the right.
    pub(super) fn check_cut_numbers(&self, grid: &CellGrid) -> Result<()> {
        let last = self.header.names.and_then(|names| grid.row(names).cells().last());
        let Some(beyond) = last.map(|cell| cell.column + 1) else { return Ok(()) };
        if !matches!(grid.separator, Some(b',' | b' '))
            || beyond == grid.width()
            || self.is_read(beyond)
        {
            return Ok(());
        }
        let is_whole = |text: &str| text.parse::<i64>().is_ok();
        let is_cut = |row: &GridRow<'_>| {
            let mut readings = row.cells().filter(|cell| self.is_channel(cell.column));
            readings.any(|cell| match grid.separator {
                Some(b' ') => starts_as_number(cell.text),
                _ => is_whole(cell.text) && is_whole(row.text(cell.column + 1)),
            })
        };
        let rows = grid.rows(self.header.first_data..grid.height());
        match rows.filter(|row| row.cell(beyond).is_some()).find(is_cut) {
            None => Ok(()),
            Some(row) => {
                let message = format!(
                    "{} stands past the last heading; if a number was cut at its decimal comma, \
                     save the file with semicolons or quotes, or else give the column a heading",
                    quoted(row.text(beyond))
                );
                Err(ReadError::at(row.place(beyond), message))
            }
        }
    }
}
