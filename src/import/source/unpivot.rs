//! Turns a table whose hours or dates run across into one with a row for each time.

use crate::import::{
    error::{CellPos, Result},
    grid::{CellGrid, CellType, GridCell, GridRow},
    limits::HEADER_ROWS,
    text::{number::is_number, words::fold},
    time::stamp,
};

/// The headings that are times, and their row.
struct TimeHeaderRow {
    row: usize,
    heading: &'static str,
    /// By column, ascending.
    times: Vec<(usize, String)>,
    /// The columns after each time that hold its flag, as Spain's H01, V01, H02, V02 do.
    has_flags: bool,
}

/// Each new row keeps the line of the old one.
pub(crate) fn unpivot(grid: CellGrid) -> Result<CellGrid> {
    let head = grid.rows(0..HEADER_ROWS).enumerate().take_while(|(_, row)| !is_dated_data(*row));
    // GIOŚ numbers its stations in a row of their own, but below that come names and not readings.
    let heads_readings = |across: &TimeHeaderRow| {
        let mut below = grid.rows(across.row + 1..across.row + 2);
        below.any(|row| across.times.iter().any(|it| is_number(row.text(it.0))) || is_dated(row))
    };
    let found = head
        .filter_map(|(index, row)| hours(index, row).or_else(|| dates(index, row)))
        .find(heads_readings);
    let Some(across) = found else { return Ok(grid) };
    let mut long = CellGrid::default();
    for row in grid.rows(0..across.row) {
        row.cells().try_for_each(|cell| long.push(row.place(cell.column), cell.kind, cell.text))?;
    }
    // The three new columns come after the old, whose own places stay empty.
    let mut push_row = |line, kept: &[GridCell<'_>], new: [(CellType, &str); 3]| {
        long.start_row();
        let new = new.into_iter().zip(grid.width()..).map(|((kind, text), column)| GridCell {
            text,
            kind,
            column,
        });
        let mut cells = kept.iter().copied().chain(new);
        cells.try_for_each(|it| long.push(CellPos { line, column: it.column }, it.kind, it.text))
    };
    let names = grid.row(across.row);
    let headings = [across.heading, "value", if across.has_flags { "valid" } else { "" }];
    push_row(names.line, &across.kept(names), headings.map(|text| (CellType::Text, text)))?;
    for row in grid.rows(across.row + 1..grid.height()) {
        let kept = across.kept(row);
        for (cell, time) in row.cells().filter_map(|it| Some((it, across.time(it.column)?))) {
            let flag = if across.has_flags { row.text(cell.column + 1) } else { "" };
            push_row(
                row.line,
                &kept,
                [(CellType::Text, time), (cell.kind, cell.text), (CellType::Text, flag)],
            )?;
        }
    }
    Ok(long)
}

impl TimeHeaderRow {
    fn time(&self, column: usize) -> Option<&str> {
        let found = self.times.binary_search_by_key(&column, |it| it.0).ok()?;
        Some(&self.times[found].1)
    }

    /// The cells that each new row repeats.
    fn kept<'a>(&self, row: GridRow<'a>) -> Vec<GridCell<'a>> {
        let is_flag =
            |column: usize| self.has_flags && column > 0 && self.time(column - 1).is_some();
        row.cells().filter(|it| self.time(it.column).is_none() && !is_flag(it.column)).collect()
    }
}

/// Ends the search, so that a row of readings is never taken for a header.
fn is_dated_data(row: GridRow<'_>) -> bool {
    row.cells().any(|cell| is_number(cell.text)) && is_dated(row)
}

fn is_dated(row: GridRow<'_>) -> bool {
    row.cells().any(|cell| stamp::parse(cell.text).is_some())
}

/// Exactly 24 headings that count the hours from 0 or from 1: `01:00`, `H01`, `1`.
fn hours(index: usize, row: GridRow<'_>) -> Option<TimeHeaderRow> {
    let hour = |text: &str| {
        let digits =
            ["hour", "hr", "h"].iter().find_map(|it| fold(text).strip_prefix(it)?.parse().ok());
        let clock = || stamp::parse_clock(text).filter(|it| it.nanos % stamp::HOUR == 0);
        digits.or_else(|| Some(clock()?.nanos / stamp::HOUR))
    };
    let found: Vec<(usize, i64)> =
        row.cells().filter_map(|it| Some((it.column, hour(it.text)?))).collect();
    let first = found.first()?.1;
    let counts = found.iter().zip(first..).all(|(it, expected)| it.1 % 24 == expected % 24);
    let is_numbering = row.cells().any(|cell| cell.text == "25");
    (found.len() == 24 && first <= 1 && counts && !is_numbering).then(|| TimeHeaderRow {
        row: index,
        heading: "hour",
        has_flags: fold(row.text(found[0].0 + 1)).starts_with('v'),
        times: found
            .iter()
            .zip(first..)
            .map(|(it, hour)| (it.0, format!("{hour:02}:00")))
            .collect(),
    })
}

/// A row that is mostly different dates.
fn dates(index: usize, row: GridRow<'_>) -> Option<TimeHeaderRow> {
    let dates = row.cells().filter(|cell| stamp::parse(cell.text).is_some());
    let times: Vec<_> = dates.map(|cell| (cell.column, cell.text.to_owned())).collect();
    let differ = times.windows(2).all(|it| it[0].1 != it[1].1 && it[0].0 + 1 == it[1].0);
    let is_across = times.len() > 3 && times.len() * 2 > row.cells().len() && differ;
    is_across.then_some(TimeHeaderRow { row: index, heading: "date", times, has_flags: false })
}
