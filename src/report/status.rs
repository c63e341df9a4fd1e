//! Status rows, as a table and as a feed.

use std::io::{self, Write};

use jiff::Timestamp;

use super::{Cell, Format, Table, harmless, wording};
use crate::assess::StatusRow;

/// A column's name, and how to fill it.
type StatusColumn = (&'static str, fn(&StatusRow) -> Cell);

/// The columns of CSV and JSON.
const COLUMNS: &[StatusColumn] = &[
    ("series", |row| Cell::text(&row.series)),
    ("station", |row| row.metadata.station.as_deref().map(Cell::text).into()),
    ("pollutant", |row| Cell::text(&row.status.rule.pollutant)),
    ("year", |row| row.year.into()),
    ("norm", |row| Cell::text(&row.norm)),
    ("period", |row| Cell::text(row.status.rule.period)),
    ("limit", |row| Cell::number(&row.status.rule.limit_text)),
    ("unit", |row| Cell::text(&row.status.rule.unit)),
    ("statistic", |row| Cell::text(row.status.rule.statistic)),
    ("label", |row| Cell::text(&row.status.rule.label)),
    ("kind", |row| wording::kind(&row.status.rule).into()),
    ("state", |row| row.status.state.as_str().into()),
    ("reason", |row| Cell::text(&row.status.reason)),
    ("used", |row| row.status.used.into()),
    ("left", |row| row.status.left.into()),
    ("value", |row| row.status.value.as_ref().into()),
    ("needed_mean", |row| row.status.needed_mean.as_ref().into()),
    ("spare_periods", |row| row.status.spare_periods.into()),
    ("last_time", |row| row.last_time.map(Cell::text).into()),
    ("silent", |row| u32::from(row.silent).into()),
];

/// The columns that fit a terminal.
const READABLE: &[StatusColumn] = &[
    ("series", |row| Cell::text(&row.series)),
    ("norm", |row| Cell::text(&row.norm)),
    ("rule", |row| wording::rule_name(&row.status.rule).into()),
    ("state", |row| row.status.state.as_str().into()),
    ("used", |row| row.status.used.into()),
    ("left", |row| row.status.left.into()),
    ("value", |row| Cell::number(wording::fixed(row.status.value.as_ref()))),
    ("rest under", |row| Cell::number(wording::fixed(row.status.needed_mean.as_ref()))),
    ("spare", |row| row.status.spare_periods.into()),
    ("last reading", |row| row.last_time.map(|it| to_the_second(it.timestamp())).into()),
    ("silent", |row| if row.silent { "silent" } else { "" }.into()),
    ("reason", |row| Cell::text(&row.status.reason)),
];

/// The state that a feed gives a row which no longer exists.
const REMOVED: &str = "removed";

fn to_the_second(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// The aligned table leaves out the columns that are empty.
pub(crate) fn write_status(out: impl Write, format: Format, rows: &[StatusRow]) -> io::Result<()> {
    let is_used = |(_, cell): &&StatusColumn| rows.iter().any(|row| cell(row) != Cell::EMPTY);
    let columns: Vec<_> = match format {
        Format::Table if rows.is_empty() => return Ok(()),
        Format::Table => READABLE.iter().filter(is_used).collect(),
        _ => COLUMNS.iter().collect(),
    };
    let mut table = Table::new(out, format, &Vec::from_iter(columns.iter().map(|it| it.0)));
    rows.iter().try_for_each(|row| table.row(columns.iter().map(|(_, cell)| cell(row))))?;
    table.finish()
}

/// Rows as they change, one a line, each with the time at which it was written.
pub(crate) enum StatusFeed<W: Write> {
    Readable(W),
    Columns(Table<W>),
}

impl<W: Write> StatusFeed<W> {
    pub(crate) fn new(out: W, format: Format) -> Self {
        let names = Vec::from_iter(["time"].into_iter().chain(COLUMNS.iter().map(|it| it.0)));
        match format {
            Format::Table => Self::Readable(out),
            _ => Self::Columns(Table::new(out, format, &names).without_end()),
        }
    }

    /// It flushes.
    pub(crate) fn write(&mut self, removed: &[StatusRow], changed: &[StatusRow]) -> io::Result<()> {
        let time = to_the_second(Timestamp::now());
        let removed = removed.iter().map(|row| (row, REMOVED));
        for (row, state) in
            removed.chain(changed.iter().map(|row| (row, row.status.state.as_str())))
        {
            match self {
                Self::Readable(out) => {
                    writeln!(out, "{time}  {state:7}  {}", harmless(&sentence(row)))?
                }
                Self::Columns(table) => {
                    let cell = |(name, cell): &StatusColumn| {
                        if *name == "state" { state.into() } else { cell(row) }
                    };
                    table.row([Cell::text(&time)].into_iter().chain(COLUMNS.iter().map(cell)))?;
                }
            }
        }
        match self {
            Self::Readable(out) => out.flush(),
            Self::Columns(table) => table.flush(),
        }
    }
}

fn sentence(row: &StatusRow) -> String {
    let status = &row.status;
    let details = [
        status.used.zip(status.left).map(|(used, left)| format!("{used} used, {left} left")),
        status
            .value
            .as_ref()
            .map(|it| format!("{} {}", wording::fixed(Some(it)), status.rule.unit)),
        row.silent.then(|| "silent".to_owned()),
        Some(status.reason.clone()).filter(|reason| !reason.is_empty()),
    ];
    let details = Vec::from_iter(details.into_iter().flatten()).join("; ");
    let line =
        format!("{}  {}  {}  {details}", row.series, row.norm, wording::rule_name(&status.rule));
    line.trim_end().to_owned()
}
