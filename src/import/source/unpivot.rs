//! Turns a table whose hours or dates run across into one with a row for each time.

use std::ops::Range;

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
    /// How far from each time's column its companions are, such as the flags of H01, V01, H02, V02.
    beside: Range<isize>,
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
    let (mut long, mut origins) = (grid.empty_copy(), vec![0; across.row]);
    long.separator = None;
    grid.rows(0..across.row).try_for_each(|row| long.push_row(row, |_| None))?;
    // The new columns come after the old, whose own places stay empty.
    let mut push_row = |line, origin: usize, kept: &[GridCell<'_>], new: &[(CellType, &str)]| {
        long.start_row();
        origins.push(origin as u16);
        let new = new.iter().zip(grid.width()..).map(|(&(kind, text), column)| GridCell {
            text,
            kind,
            column,
        });
        let mut cells = kept.iter().copied().chain(new);
        cells.try_for_each(|it| long.push(CellPos { line, column: it.column }, it.kind, it.text))
    };
    let (names, first) = (grid.row(across.row), across.times[0].0);
    let beside = across.companions(first).map(|column| match names.text(column) {
        "" => "flag",
        spanish if fold(spanish).trim_end_matches(char::is_numeric) == "v" => "valid",
        heading => heading,
    });
    let headings =
        [across.heading, "value"].into_iter().chain(beside).map(|it| (CellType::Text, it));
    push_row(names.line, first, &across.kept(names), &Vec::from_iter(headings))?;
    for row in grid.rows(across.row + 1..grid.height()) {
        let kept = across.kept(row);
        // A title between two tables must stay, for them to be told apart.
        if !row.cells().any(|cell| across.time(cell.column).is_some())
            && !kept.is_empty()
            && !is_dated(row)
        {
            push_row(row.line, first, &kept, &[])?;
        }
        for (cell, time) in row.cells().filter_map(|it| Some((it, across.time(it.column)?))) {
            let beside = across.companions(cell.column).map(|it| (CellType::Text, row.text(it)));
            let new = [(CellType::Text, time), (cell.kind, cell.text)].into_iter().chain(beside);
            push_row(row.line, cell.column, &kept, &Vec::from_iter(new))?;
        }
    }
    long.origins = Some((grid.width(), origins));
    long.forget_lengths();
    Ok(long)
}

impl TimeHeaderRow {
    fn time(&self, column: usize) -> Option<&str> {
        let found = self.times.binary_search_by_key(&column, |it| it.0).ok()?;
        Some(&self.times[found].1)
    }

    fn companions(&self, column: usize) -> impl Iterator<Item = usize> {
        self.beside.clone().filter_map(move |distance| column.checked_add_signed(distance))
    }

    /// The cells that each new row repeats.
    fn kept<'a>(&self, row: GridRow<'a>) -> Vec<GridCell<'a>> {
        let is_time = |column: Option<usize>| column.is_some_and(|it| self.time(it).is_some());
        let is_new = |column: usize| {
            self.beside
                .clone()
                .chain([0])
                .any(|distance| is_time(column.checked_add_signed(-distance)))
        };
        row.cells().filter(|it| !is_new(it.column)).collect()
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
        beside: beside(row, &found),
        times: found
            .iter()
            .zip(first..)
            .map(|(it, hour)| (it.0, format!("{hour:02}:00")))
            .collect(),
    })
}

/// The columns between two hours belong to the earlier, unless only the first hour has one before it.
fn beside(row: GridRow<'_>, hours: &[(usize, i64)]) -> Range<isize> {
    let (first, stride) = (hours[0].0, hours[1].0 - hours[0].0);
    let stem = |column: usize| fold(row.text(column)).replace(char::is_numeric, "");
    let leads = first > 0
        && stem(first - 1) == stem(first + stride - 1)
        && stem(hours[23].0 + 1) != stem(first + 1);
    match stride as isize {
        stride if !hours.windows(2).all(|it| it[1].0 - it[0].0 == stride as usize) => 0..0,
        stride if leads => 1 - stride..0,
        stride => 1..stride,
    }
}

/// A row that is mostly different dates.
fn dates(index: usize, row: GridRow<'_>) -> Option<TimeHeaderRow> {
    let dates = row.cells().filter(|cell| stamp::parse(cell.text).is_some());
    let times: Vec<_> = dates.map(|cell| (cell.column, cell.text.to_owned())).collect();
    let differ = times.windows(2).all(|it| it[0].1 != it[1].1 && it[0].0 + 1 == it[1].0);
    let is_across = times.len() > 3 && times.len() * 2 > row.cells().len() && differ;
    is_across.then_some(TimeHeaderRow { row: index, heading: "date", times, beside: 0..0 })
}
