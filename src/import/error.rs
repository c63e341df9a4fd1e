//! Why a file is refused, where, and what the user is told about a file that is not.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use crate::model::quoted;

pub(crate) type Result<T, E = ReadError> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) enum ReadError {
    /// There is no table of readings here. Another sheet may have one.
    NoTable(String),
    /// There is a table, but nothing in it that the options ask for. Another file may have it.
    NotSelected(String),
    Refused {
        place: Option<CellPos>,
        message: String,
    },
}

impl ReadError {
    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Self::Refused { place: None, message: message.into() }
    }

    pub(crate) fn at(place: CellPos, message: impl Into<String>) -> Self {
        Self::Refused { place: Some(place), message: message.into() }
    }

    pub(crate) fn past_limit(limit: usize, what: &str) -> Self {
        Self::refused(format!("it has more than {limit} {what}, which is the limit; split it"))
    }

    /// Adds something that may explain it.
    pub(crate) fn noting(mut self, note: &str) -> Self {
        let (Self::Refused { message, .. } | Self::NoTable(message) | Self::NotSelected(message)) =
            &mut self;
        *message += &format!(" (note: {note})");
        self
    }

    pub(crate) fn describe(&self, source: &TableId) -> String {
        match self {
            Self::Refused { place: Some(place), message } => {
                format!("{source}, {}: {message}", source.spell(*place))
            }
            Self::Refused { message, .. } | Self::NoTable(message) | Self::NotSelected(message) => {
                format!("{source}: {message}")
            }
        }
    }
}

/// A cell: its line from 1 and its column from 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CellPos {
    pub(crate) line: u32,
    pub(crate) column: usize,
}

/// A file, or one sheet of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TableId {
    pub(crate) file: String,
    pub(crate) sheet: Option<String>,
}

impl TableId {
    pub(crate) fn spell(&self, CellPos { line, column }: CellPos) -> String {
        match self.sheet {
            Some(_) => format!("row {line}, cell {}{line}", column_letters(column)),
            None => format!("line {line}, column {}", column + 1),
        }
    }
}

impl fmt::Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.sheet.as_ref().map_or(Ok(()), |sheet| write!(f, ", sheet {}", quoted(sheet)))
    }
}

/// A column as a spreadsheet names it: A, B, ... AA.
pub(crate) fn column_letters(column: usize) -> String {
    let mut letters = if column < 26 { String::new() } else { column_letters(column / 26 - 1) };
    letters.push(char::from(b'A' + (column % 26) as u8));
    letters
}

/// The first few distinct `texts`, quoted, for a message.
pub(crate) fn listed<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 12;
    let mut seen = HashSet::new();
    let mut distinct = texts.into_iter().filter(|text| seen.insert(*text));
    let shown = distinct.by_ref().take(SHOWN).map(quoted).collect::<Vec<_>>().join(", ");
    match distinct.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Gathers the warnings about one table, and decides the fate of its invalid cells.
pub(crate) struct Diagnostics<'a> {
    source: &'a TableId,
    skip_invalid: bool,
    warnings: Vec<String>,
    skipped: usize,
    first_skipped: Option<String>,
}

impl<'a> Diagnostics<'a> {
    pub(crate) fn new(source: &'a TableId, skip_invalid: bool) -> Self {
        Self { source, skip_invalid, warnings: Vec::new(), skipped: 0, first_skipped: None }
    }

    pub(crate) fn warn(&mut self, message: impl fmt::Display) {
        let warning = format!("{}: {message}", self.source);
        if self.warnings.last() != Some(&warning) {
            self.warnings.push(warning);
        }
    }

    pub(crate) fn warn_at(&mut self, place: CellPos, message: impl fmt::Display) {
        self.warnings.push(format!("{}, {}: {message}", self.source, self.source.spell(place)));
    }

    /// Refuses the table, or with `--skip-invalid` counts the cell and lets the caller go on.
    pub(crate) fn invalid(&mut self, place: CellPos, why: impl FnOnce() -> String) -> Result<()> {
        if !self.skip_invalid {
            let message = format!("{}; --skip-invalid leaves out such cells", why());
            return Err(ReadError::at(place, message));
        }
        self.skipped += 1;
        self.first_skipped
            .get_or_insert_with(|| format!("{}: {}", self.source.spell(place), why()));
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Vec<String> {
        if let Some(first) = self.first_skipped.take() {
            let cells = counted(self.skipped, "invalid cell");
            self.warn(format_args!("skipped {cells}, the first at {first}"));
        }
        self.warnings
    }
}

/// A year of daily files draws the same warning 365 times. Each begins with its place and a colon.
pub(crate) fn without_repeats(warnings: Vec<String>) -> Vec<String> {
    let gist = |warning: &str| warning.split_once(": ").map_or(warning, |it| it.1).to_owned();
    let mut counts = HashMap::new();
    warnings.iter().for_each(|warning| *counts.entry(gist(warning)).or_insert(0) += 1);
    let once = |warning: String| match counts.remove(&gist(&warning))? {
        1 => Some(warning),
        count => Some(format!("{warning} (and likewise in {})", counted(count - 1, "other place"))),
    };
    warnings.into_iter().filter_map(once).collect()
}

/// "1 row", "2 rows".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
