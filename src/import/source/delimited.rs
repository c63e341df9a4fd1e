//! Splits CSV and its kin into cells.
//!
//! The `csv` crate never fails: an unclosed quote silently takes the rest of the file with it. It
//! also counts no lines in a file with old Mac line ends, and misses a quote that follows a space.

use std::borrow::Cow;

use memchr::{memchr, memchr3};

use crate::import::{
    error::{CellPos, ReadError, Result},
    grid::{CellGrid, CellType},
    limits,
    text::number,
    time::stamp,
};

/// On a tie the earlier wins. A comma is last because it also stands inside numbers.
pub(crate) const SEPARATORS: [u8; 4] = [b';', b'\t', b'|', b','];

/// The first half of the text is freed once it is split, which lowers the peak of memory.
pub(crate) fn split(mut text: String) -> Result<CellGrid> {
    let separator = separator(&text);
    let count = |byte| memchr::memchr_iter(byte, text.as_bytes()).count();
    let lines = count(b'\n') + 1;
    let mut grid = CellGrid::with_capacity(text.len(), lines, lines + count(separator));
    grid.separator = Some(separator);
    let (mut next, mut breaks_in_row) = (CellPos { line: 1, column: 0 }, 0);
    for bytes_left in [text.len() / 2, 0] {
        let mut fields = Fields { rest: &text, separator, place: next, breaks_in_row };
        while fields.rest.len() > bytes_left
            && let Some(field) = fields.next()
        {
            let (place, text) = field?;
            grid.push(place, CellType::Text, &text)?;
            if fields.place.column == 0 {
                let is_padding = separator == b' ' && text.is_empty();
                grid.end_line(place.line, place.column + usize::from(!is_padding));
            }
        }
        (next, breaks_in_row) = (fields.place, fields.breaks_in_row);
        text = fields.rest.to_owned();
    }
    grid.end_line(next.line, next.column + usize::from(separator != b' '));
    Ok(grid)
}

/// The trimmed cells of one line, blank ones included.
pub(crate) fn split_line(line: &str, separator: u8) -> Result<Vec<String>> {
    Fields::new(&format!("{line}\n"), separator).map(|it| Ok(it?.1.trim().to_owned())).collect()
}

/// A spreadsheet that expects another separator puts each line in one cell, and saves it so.
pub(crate) fn split_single_column(grid: CellGrid) -> Result<CellGrid> {
    if grid.width() != 1 {
        return Ok(grid);
    }
    let (mut text, mut line) = (String::new(), 1);
    for row in grid.rows(0..grid.height()) {
        text.extend((line..row.line).map(|_| '\n'));
        text.push_str(row.text(0));
        line = row.line;
    }
    split(text)
}

/// The separator that leaves the most whole numbers and dates near the top of the file.
pub(crate) fn separator(text: &str) -> u8 {
    const SAMPLE_BYTES: usize = 1 << 20;
    let sample = &text[..text.floor_char_boundary(SAMPLE_BYTES)];
    let score = |separator| {
        let fields = Fields::new(sample, separator).map_while(Result::ok);
        let head = fields.take_while(|(place, _)| place.line as usize <= 2 * limits::HEADER_ROWS);
        head.map(|(_, text)| worth(text.trim())).sum::<usize>()
    };
    let present = SEPARATORS.into_iter().rev().filter(|it| sample.as_bytes().contains(it));
    match present.map(|it| (score(it), it)).max_by_key(|it| it.0) {
        Some((points, separator)) if points > 0 || score(b' ') == 0 => separator,
        _ => b' ',
    }
}

/// A date counts for more, since a wrong separator cuts decimal commas into good numbers.
fn worth(field: &str) -> usize {
    let is_date = || !field.ends_with(',') && stamp::parse(field).is_some();
    if number::is_number(field) { 1 } else { 3 * usize::from(is_date()) }
}

struct Fields<'a> {
    rest: &'a str,
    separator: u8,
    /// Its line is the one on which the row began.
    place: CellPos,
    breaks_in_row: u32,
}

impl<'a> Fields<'a> {
    fn new(text: &'a str, separator: u8) -> Self {
        Self { rest: text, separator, place: CellPos { line: 1, column: 0 }, breaks_in_row: 0 }
    }

    fn take_plain(&mut self) -> &'a str {
        let end = memchr3(self.separator, b'\n', b'\r', self.rest.as_bytes());
        let (field, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        field
    }

    /// `inside` follows an opening quote.
    fn take_quoted(&mut self, inside: &'a str) -> Result<Cow<'a, str>> {
        let place = self.place;
        let unclosed = || ReadError::at(place, "a quote opens here and is not closed");
        let mut end = 0;
        loop {
            end += memchr(b'"', &inside.as_bytes()[end..]).ok_or_else(unclosed)?;
            if inside.as_bytes().get(end + 1) != Some(&b'"') {
                break;
            }
            end += 2;
        }
        let field = &inside[..end];
        self.breaks_in_row += field.bytes().filter(|&byte| byte == b'\n').count() as u32;
        self.rest = &inside[end + 1..];
        let tail = self.take_plain().trim();
        if !tail.is_empty() && field.contains(['\n', '\r']) {
            return Err(unclosed());
        }
        let is_bare = tail.is_empty() && !field.contains('"');
        Ok(if is_bare { field.into() } else { (field.replace("\"\"", "\"") + tail).into() })
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<(CellPos, Cow<'a, str>)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.rest = self.rest.trim_start_matches(' ');
        if self.rest.is_empty() {
            return None;
        }
        let place = self.place;
        // `="0042"` is how exports keep a spreadsheet from dropping the zeros.
        let field = match self.rest.strip_prefix('"').or_else(|| self.rest.strip_prefix("=\"")) {
            None => Ok(self.take_plain().into()),
            Some(inside) => self.take_quoted(inside),
        };
        if self.rest.as_bytes().first() == Some(&self.separator) {
            self.place.column += 1;
        } else {
            let line = place.line + 1 + std::mem::take(&mut self.breaks_in_row);
            self.place = CellPos { line, column: 0 };
        }
        let mut after = self
            .rest
            .strip_prefix('\r')
            .filter(|it| it.starts_with('\n'))
            .unwrap_or(self.rest)
            .chars();
        after.next();
        self.rest = after.as_str();
        Some(field.map(|field| (place, field)))
    }
}
