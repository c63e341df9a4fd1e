//! Finds where a table's data begins, and which row above it names the columns.

use super::topic::{self, RowTopic};
use crate::{
    import::{
        error::{ReadError, Result, listed},
        grid::{CellGrid, GridRow},
        layout_file::{ColumnName, LayoutFile},
        limits::HEADER_ROWS,
        options::ReadOptions,
        text::{
            number::{is_number, starts_as_number, whole_number},
            words::{self, fold},
        },
        time::{heading::TimeHeading, stamp},
    },
    model::quoted,
};

/// How far below a heading its column must show a time.
const LOOK_AHEAD: usize = 20;

/// Rows are counted as in the [`CellGrid`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    /// A column that holds the time, or part of it. The labels of header rows stand in it too.
    pub(crate) anchor: usize,
    pub(crate) names: Option<usize>,
    pub(crate) first_data: usize,
}

impl Header {
    /// Where a layout says, or else where it is found.
    pub(crate) fn locate(
        grid: &CellGrid,
        file: &LayoutFile,
        options: &ReadOptions,
    ) -> Result<Self> {
        let given = Vec::from_iter(options.time_columns.iter().cloned().map(ColumnName::Heading));
        let time = if given.is_empty() { &file.columns.time } else { &given };
        let found = Self::find(grid, time);
        let row_at = |line: u32, key: &str| {
            let at = grid.rows(0..grid.height()).position(|row| row.line >= line);
            at.ok_or_else(|| {
                ReadError::NoTable(format!("it ends before the layout's {key} {line}"))
            })
        };
        let first_data = file.first_line.map(|line| row_at(line, "first_line")).transpose()?;
        let names = match file.header_line {
            None => {
                return found
                    .map(|it| Self { first_data: first_data.unwrap_or(it.first_data), ..it })
                    .and_then(Self::checked);
            }
            Some(0) => None,
            Some(line) => Some(row_at(line, "header_line")?),
        };
        let anchor = match (time.first(), names) {
            (Some(ColumnName::Number(number)), _) => number.checked_sub(1),
            (Some(ColumnName::Heading(name)), Some(names)) => {
                grid.row(names).cells().find(|it| it.text == name).map(|it| it.column)
            }
            _ => None,
        };
        let below = names.map_or(0, |names| names + 1);
        let first_data =
            first_data.unwrap_or(found.as_ref().map_or(below, |it| it.first_data.max(below)));
        if first_data >= grid.height() {
            return Err(ReadError::NoTable("it has no rows of data below its header".to_owned()));
        }
        Self { anchor: anchor.map_or_else(|| found.map(|it| it.anchor), Ok)?, names, first_data }
            .checked()
    }

    fn checked(self) -> Result<Self> {
        if self.names.is_some_and(|names| names >= self.first_data) {
            return Err(ReadError::refused("the layout's first_line must be below the header"));
        }
        Ok(self)
    }

    /// `time` are the columns that are named as the time's.
    pub(crate) fn find(grid: &CellGrid, time: &[ColumnName]) -> Result<Self> {
        let named = match time.first() {
            Some(ColumnName::Heading(name)) => Some(fold(name)),
            _ => None,
        };
        let search = HeaderSearch { grid, named, names_parts: time.len() >= 3 };
        let found = search.by_heading().or_else(|| search.by_content());
        let (anchor, first_valued) = found.ok_or_else(|| no_times(&search))?;
        let is_names = |&index: &usize| {
            let row = grid.row(index);
            let is_units = topic::topic(row, anchor) == Some(RowTopic::Unit);
            row.cells().len() > 1 && search.is_time_heading(row.text(anchor)) && !is_units
        };
        let names = (0..first_valued).rfind(is_names);
        let is_data = |index: usize| {
            let row = grid.row(index);
            let has_lost_its_time = names.is_some_and(|names| index > names)
                && row.cells().any(|cell| is_number(cell.text))
                && topic::label(row.text(anchor)).is_none();
            starts_as_number(row.text(anchor)) || is_time(row.text(anchor)) || has_lost_its_time
        };
        let first_data = match names {
            Some(names) => (names + 1..first_valued).find(|&index| is_data(index)),
            None => (0..first_valued).rev().take_while(|&index| is_data(index)).last(),
        };
        let first_data = first_data.unwrap_or(first_valued);
        let names = names.or_else(|| names_without_time(grid, anchor, first_data));
        Ok(Self { anchor, names, first_data })
    }
}

fn is_time(text: &str) -> bool {
    stamp::parse(text).or_else(|| stamp::parse_numeric(text)).is_some()
}

/// Its searches give the anchor and the first row that has both a time and a number.
struct HeaderSearch<'a> {
    grid: &'a CellGrid,
    /// The first `--time-column`, which is the year's if three or more are named.
    named: Option<String>,
    names_parts: bool,
}

impl HeaderSearch<'_> {
    fn is_time_heading(&self, text: &str) -> bool {
        let folded = fold(text);
        let is_named = self.named.as_ref() == Some(&folded);
        is_named || words::YEAR.has(&folded) || TimeHeading::parse(text).is_some()
    }

    fn by_heading(&self) -> Option<(usize, usize)> {
        let is_year =
            |text: &str| whole_number(text).is_some_and(|it| stamp::midnight(it, 1, 1).is_some());
        self.grid.rows(0..HEADER_ROWS).enumerate().find_map(|(index, row)| {
            let texts = row.cells().filter(|cell| !starts_as_number(cell.text));
            texts.filter(|cell| self.is_time_heading(cell.text)).find_map(|heading| {
                let holds_years = self.names_parts || words::YEAR.has(&fold(heading.text));
                let fits = |text: &str| if holds_years { is_year(text) } else { is_time(text) };
                let mut below = self.grid.rows(index + 1..index + 1 + LOOK_AHEAD);
                let first = index + 1 + below.position(|row| fits(row.text(heading.column)))?;
                Some((heading.column, self.first_valued(first, heading.column, fits)))
            })
        })
    }

    fn by_content(&self) -> Option<(usize, usize)> {
        let anchor = self.most_dates().or_else(|| self.numeric_times())?;
        let first = self.grid.rows(0..2 * HEADER_ROWS).position(|row| is_time(row.text(anchor)))?;
        Some((anchor, self.first_valued(first, anchor, is_time)))
    }

    /// A title may have a date in the same column, but then it has no number beside it.
    fn first_valued(&self, first: usize, anchor: usize, fits: impl Fn(&str) -> bool) -> usize {
        let is_valued = |row: GridRow<'_>| {
            fits(row.text(anchor))
                && row.cells().any(|it| it.column != anchor && is_number(it.text))
        };
        first + self.grid.rows(first..first + HEADER_ROWS).position(is_valued).unwrap_or(0)
    }

    /// A row that is all dates is no evidence: it heads a table that lies on its side.
    fn most_dates(&self) -> Option<usize> {
        let mut counts = vec![0; self.grid.width()];
        for row in self.grid.rows(0..2 * HEADER_ROWS) {
            if row.cells().any(|cell| is_number(cell.text)) {
                let dates = row.cells().filter(|cell| stamp::parse(cell.text).is_some());
                dates.for_each(|cell| counts[cell.column] += 1);
            }
        }
        (0..counts.len()).rev().filter(|&column| counts[column] > 0).max_by_key(|&it| counts[it])
    }

    /// Serials or Unix times under a blank or a row's label. Under another heading they could as
    /// well be identifiers.
    fn numeric_times(&self) -> Option<usize> {
        (0..self.grid.width()).find(|&column| {
            let mut texts = self.grid.rows(0..HEADER_ROWS).map(|row| row.text(column)).peekable();
            let mut above = "";
            while let Some(text) = texts.next_if(|text| !starts_as_number(text)) {
                above = text;
            }
            let times: Vec<&str> = texts.take_while(|text| is_time(text)).collect();
            let is_steady = times.is_sorted() || times.iter().rev().is_sorted();
            let varies = times.first() != times.last();
            varies && is_steady && (above.is_empty() || topic::label(above).is_some())
        })
    }
}

/// The row labelled as the stations', or else the lowest that could hold names.
fn names_without_time(grid: &CellGrid, anchor: usize, first_data: usize) -> Option<usize> {
    let candidates =
        (0..first_data).filter(|&index| grid.row(index).cells().any(|cell| cell.column != anchor));
    let label = |index: usize| topic::label(grid.row(index).text(anchor));
    let could_name = |&index: &usize| {
        !matches!(
            topic::topic(grid.row(index), anchor),
            Some(RowTopic::Unit | RowTopic::Step | RowTopic::Other)
        )
    };
    (candidates.clone().rfind(|&index| label(index) == Some(RowTopic::Station)))
        .or_else(|| candidates.clone().rfind(could_name))
        .or_else(|| candidates.clone().next_back())
}

fn no_times(search: &HeaderSearch<'_>) -> ReadError {
    let grid = search.grid;
    let widest = grid.rows(0..LOOK_AHEAD).collect::<Vec<_>>();
    let Some(row) = widest.into_iter().rev().max_by_key(|row| row.cells().len()) else {
        return ReadError::NoTable("it is empty".to_owned());
    };
    let headings = listed(row.cells().map(|cell| cell.text));
    let named = row.cells().find(|cell| search.named.as_ref() == Some(&fold(cell.text)));
    let timed = named.or_else(|| row.cells().find(|cell| TimeHeading::parse(cell.text).is_some()));
    let or_else = match named {
        Some(_) => "",
        None => ", or if the time is in another column, name it with --time-column",
    };
    let below = grid.rows(0..2 * LOOK_AHEAD).find(|it| it.line > row.line);
    ReadError::NoTable(match (timed, below) {
        (Some(_), None) => format!("it has no rows of data below the headings {headings}"),
        (Some(heading), Some(below)) => format!(
            "expected dates such as 2024-03-01 under {}, found {} on line {}; give their format \
             with --time-format{or_else}",
            quoted(heading.text),
            quoted(below.text(heading.column)),
            below.line
        ),
        (None, _) if search.named.is_some() => {
            format!("the column of the time that was named is not among {headings}")
        }
        (None, _) => format!(
            "found no column of dates with readings beside it among {headings}; \
             name it with --time-column, or give the format of its dates with --time-format"
        ),
    })
}
