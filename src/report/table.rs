//! Rows of typed cells, written as an aligned table, as CSV or as JSON.

use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, BufWriter, Write},
};

use unicode_width::UnicodeWidthStr;

use crate::{assess::Ratio, model::Decimal};

/// How a command prints its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// Aligned columns, for people
    #[default]
    Table,
    /// Comma-separated values under a header row
    Csv,
    /// An array with one object a row
    Json,
}

/// One value of a row. Its kind decides alignment, quoting and escaping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cell(CellValue);

#[derive(Clone, Debug, PartialEq, Eq)]
enum CellValue {
    Empty,
    Text(String),
    /// Always a valid JSON number with no exponent.
    Number(String),
}

impl Cell {
    pub(crate) const EMPTY: Self = Self(CellValue::Empty);

    /// Text, whatever it looks like. Empty text is an empty cell.
    pub(crate) fn text(text: impl Display) -> Self {
        let text = text.to_string();
        if text.is_empty() { Self::EMPTY } else { Self(CellValue::Text(text)) }
    }

    /// Decimal text of any size, with its trailing zeros. Anything else stays text.
    pub(crate) fn number(text: impl Display) -> Self {
        let text = text.to_string();
        if is_number(&text) { Self(CellValue::Number(text)) } else { Self::text(text) }
    }
}

macro_rules! cells_from {
    ($make:ident: $($source:ty),*) => {
        $(impl From<$source> for Cell {
            fn from(value: $source) -> Self {
                Self::$make(value)
            }
        })*
    };
}

cells_from!(text: &str, &String, String, jiff::civil::Date);
cells_from!(number: Decimal, i16, i32, i64, u32, u64, usize);

impl From<&Ratio> for Cell {
    fn from(value: &Ratio) -> Self {
        Self::number(value.to_text())
    }
}

impl<T: Into<Self>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::EMPTY, Into::into)
    }
}

fn is_number(text: &str) -> bool {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    digits(whole) && digits(fraction) && (whole == "0" || !whole.starts_with('0'))
}

/// Writes rows under named columns. CSV and JSON go out as they come; an aligned table is held
/// until [`Table::finish`], since it needs every width.
pub(crate) struct Table<W: Write> {
    out: BufWriter<W>,
    format: Format,
    columns: Vec<&'static str>,
    held: Vec<Vec<Cell>>,
    started: bool,
    has_end: bool,
}

impl<W: Write> Table<W> {
    /// Writes nothing yet, so that a command which fails before its first row prints no header.
    pub(crate) fn new(out: W, format: Format, columns: &[&'static str]) -> Self {
        let (out, columns) = (BufWriter::new(out), columns.to_vec());
        Self { out, format, columns, held: Vec::new(), started: false, has_end: true }
    }

    /// For rows that go on for ever. JSON is then one object a line, with no array around them.
    pub(crate) fn without_end(self) -> Self {
        Self { has_end: false, ..self }
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    /// Takes one cell a column.
    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = Cell>) -> io::Result<()> {
        let cells: Vec<Cell> = cells.into_iter().collect();
        assert_eq!(cells.len(), self.columns.len(), "a row has one cell a column");
        match self.format {
            Format::Table => self.held.push(cells),
            Format::Csv => self.write_csv(&cells)?,
            Format::Json => self.write_json(&cells)?,
        }
        self.started = true;
        Ok(())
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        match (self.format, self.started) {
            (Format::Table, _) => self.write_aligned()?,
            (Format::Csv, false) => writeln!(self.out, "{}", self.columns.join(","))?,
            (Format::Csv, true) => {}
            (Format::Json, false) => writeln!(self.out, "[]")?,
            (Format::Json, true) => writeln!(self.out, "\n]")?,
        }
        self.out.flush()
    }

    fn write_csv(&mut self, cells: &[Cell]) -> io::Result<()> {
        if !self.started {
            writeln!(self.out, "{}", self.columns.join(","))?;
        }
        for (index, cell) in cells.iter().enumerate() {
            self.out.write_all(if index == 0 { b"" } else { b"," })?;
            match &cell.0 {
                CellValue::Empty => {}
                CellValue::Text(text) => self.out.write_all(csv_text(text).as_bytes())?,
                CellValue::Number(text) => self.out.write_all(text.as_bytes())?,
            }
        }
        writeln!(self.out)
    }

    fn write_json(&mut self, cells: &[Cell]) -> io::Result<()> {
        self.out.write_all(match (self.has_end, self.started) {
            (false, _) => b"{",
            (true, false) => b"[\n  {",
            (true, true) => b",\n  {",
        })?;
        for (index, (column, cell)) in self.columns.iter().zip(cells).enumerate() {
            write!(self.out, "{}\"{column}\": ", if index == 0 { "" } else { ", " })?;
            match &cell.0 {
                CellValue::Empty => self.out.write_all(b"null")?,
                CellValue::Text(text) => self.out.write_all(json_text(text).as_bytes())?,
                CellValue::Number(text) => self.out.write_all(text.as_bytes())?,
            }
        }
        self.out.write_all(if self.has_end { b"}" } else { b"}\n" })
    }

    fn write_aligned(&mut self) -> io::Result<()> {
        let columns = self.columns.iter().enumerate();
        let columns: Vec<Vec<String>> = columns
            .map(|(index, name)| aligned(name, self.held.iter().map(|row| &row[index].0)))
            .collect();
        for line in 0..=self.held.len() {
            let cells: Vec<&str> = columns.iter().map(|column| &*column[line]).collect();
            writeln!(self.out, "{}", cells.join("  ").trim_end())?;
        }
        Ok(())
    }
}

/// A column's name and cells, all of one width: text to the left, numbers by their points.
fn aligned<'a>(name: &str, cells: impl Iterator<Item = &'a CellValue> + Clone) -> Vec<String> {
    let tail = |number: &str| number.find('.').map_or(0, |point| number.len() - point);
    let tails = cells.clone().filter_map(|cell| match cell {
        CellValue::Number(number) => Some(tail(number)),
        _ => None,
    });
    let longest_tail = tails.max();
    let shown = cells.map(|cell| match cell {
        CellValue::Empty => String::new(),
        CellValue::Text(text) => harmless(text).into_owned(),
        CellValue::Number(text) => {
            text.clone() + &" ".repeat(longest_tail.unwrap_or(0) - tail(text))
        }
    });
    let mut column: Vec<String> = std::iter::once(name.to_owned()).chain(shown).collect();
    let width = column.iter().map(|text| text.width()).max().unwrap_or(0);
    for text in &mut column {
        let at = if longest_tail.is_some() { 0 } else { text.len() };
        text.insert_str(at, &" ".repeat(width - text.width()));
    }
    column
}

/// `text` with whatever could steer a terminal, or reorder the line around it, as an escape.
pub(crate) fn harmless(text: &str) -> Cow<'_, str> {
    escaped(text, steers_display, |c| c.escape_default().to_string())
}

fn steers_display(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(text: &str, picks: fn(char) -> bool, escape: fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(picks) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|c| if picks(c) { escape(c) } else { c.to_string() }).collect()
}

/// Direction marks stay, since names in CSV are read back by programs.
fn csv_text(text: &str) -> String {
    let text = escaped(text, char::is_control, |c| c.escape_default().to_string());
    let mut field = String::with_capacity(text.len());
    // A spreadsheet in a decimal-comma locale starts a new cell after every semicolon.
    for part in text.split_inclusive(';') {
        if part.trim_start().starts_with(['=', '+', '-', '@']) && !is_number(part) {
            field.push('\'');
        }
        field.push_str(part);
    }
    if field.contains([',', '"']) { format!("\"{}\"", field.replace('"', "\"\"")) } else { field }
}

fn json_text(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    escaped(&quoted, steers_display, |c| format!("\\u{:04x}", u32::from(c))).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(format: Format, rows: &[[Cell; 2]]) -> String {
        let mut out = Vec::new();
        let mut table = Table::new(&mut out, format, &["name", "value"]);
        rows.iter().for_each(|row| table.row(row.clone()).unwrap());
        table.finish().unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn columns_align_by_display_width_and_numbers_by_their_points() {
        let rows = [["北京市".into(), 7.into()], ["Żary".into(), Cell::number("-12.250")]];
        assert_eq!(
            written(Format::Table, &rows),
            "name      value\n北京市    7\nŻary    -12.250\n"
        );
    }

    #[test]
    fn control_and_direction_characters_never_reach_a_terminal() {
        let name = "a\u{1b}[2J\u{202e}\u{9b}\n";
        let rows = [[name.into(), Cell::EMPTY]];
        assert!(written(Format::Table, &rows).ends_with("a\\u{1b}[2J\\u{202e}\\u{9b}\\n\n"));
        assert!(!written(Format::Csv, &rows).contains(['\u{1b}', '\u{9b}']));
        let json = written(Format::Json, &rows);
        assert!(json.is_ascii());
        assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap()[0]["name"], name);
    }

    #[test]
    fn csv_text_is_never_a_formula_and_negative_numbers_stay_numbers() {
        for (text, field) in [
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("-2+3", "'-2+3"),
            ("a;=1", "a;'=1"),
            ("\t=1", "\\t=1"),
            ("a, \"b\"", "\"a, \"\"b\"\"\""),
        ] {
            let csv = written(Format::Csv, &[[text.into(), Cell::number("-0.5")]]);
            assert_eq!(csv, format!("name,value\n{field},-0.5\n"));
        }
    }

    #[test]
    fn json_numbers_keep_every_digit_and_nothing_else_poses_as_one() {
        let rows = [
            [Cell::EMPTY, Cell::number("999999999.999999999")],
            ["007".into(), Cell::number("1}, {")],
        ];
        let expected = r#"[
  {"name": null, "value": 999999999.999999999},
  {"name": "007", "value": "1}, {"}
]
"#;
        assert_eq!(written(Format::Json, &rows), expected);
    }

    #[test]
    fn no_rows_still_give_a_valid_document() {
        assert_eq!(written(Format::Csv, &[]), "name,value\n");
        assert_eq!(written(Format::Json, &[]), "[]\n");
    }
}
