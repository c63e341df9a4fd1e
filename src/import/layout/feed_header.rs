//! The header of a feed, which makes a table of two rows out of each line.

use jiff::Timestamp;

use super::{
    columns::Columns, companions::Companions, header::Header, heading::Heading, labels::Labels,
};
use crate::{
    import::{
        error::{CellPos, ReadError, Result, counted, listed},
        grid::{CellGrid, CellType, GridRow},
        layout_file::LayoutFile,
        options::ReadOptions,
        source::delimited::{self, SEPARATORS},
        text::{
            number::{is_missing_word, is_number, starts_as_number},
            words::{self, fold},
        },
        time::{heading::TimeHeading, stamp},
    },
    model::quoted,
};

/// Stands in for a reading that the first line lacks. No role but a reading's has such a value.
const PLACEHOLDER: &str = "0.5";

pub(crate) struct FeedHeader {
    /// Up to the last that is not blank.
    headings: Vec<String>,
    separator: u8,
    /// If not, the time of arrival is added as a last column.
    pub(crate) has_time: bool,
}

impl FeedHeader {
    pub(crate) fn is_blank(line: &str) -> bool {
        let is_filler = |c| matches!(c, '\0' | '\u{1a}' | '\u{feff}' | ',' | ';' | '|' | '"');
        line.chars().all(|c| c.is_whitespace() || is_filler(c))
    }

    /// Refuses a first line that holds readings.
    pub(crate) fn check(line: &str) -> Result<()> {
        let cells = delimited::split_line(line, delimited::separator(line))?;
        let numbers = cells.iter().filter(|it| starts_as_number(it) || is_missing_word(it)).count();
        if 2 * numbers >= cells.len() && !cells.iter().any(|it| is_time_heading(it)) {
            return Err(ReadError::refused(format!(
                "expected headings such as time,PM10, found {}; if the input has no header, give \
                 it with --columns",
                quoted(line)
            )));
        }
        Ok(())
    }

    /// Whether `line` is plainly a header, so that a line above it was a title or a device's greeting.
    pub(crate) fn is_evident(line: &str) -> bool {
        let separator = delimited::separator(line);
        let cells = delimited::split_line(line, separator).unwrap_or_default();
        separator != b' '
            && !cells.iter().any(|it| starts_as_number(it))
            && cells.iter().any(|it| is_time_heading(it) || Heading::parse(it).is_plain())
    }

    /// The header is the input's own `first` line, or else `given`. `line` is a line of data.
    pub(crate) fn new(
        first: Option<&str>,
        given: &[String],
        line: &str,
        options: &ReadOptions,
    ) -> Result<Self> {
        // In a single column, neither a decimal comma nor a space in the heading parts cells.
        let is_single = first.map_or(given.len() == 1, |first| {
            is_number(line.trim()) && !first.bytes().any(|it| SEPARATORS.contains(&it))
        });
        let both = format!("{}\n{line}", first.unwrap_or_default());
        let separator = if is_single { b'\t' } else { delimited::separator(&both) };
        let mut headings = match first {
            Some(first) => delimited::split_line(first, separator)?,
            None => given.iter().map(|it| it.trim().to_owned()).collect(),
        };
        while headings.pop_if(|it| it.is_empty()).is_some() {}
        // Unix times of this century have at least ten digits, which no reading has.
        let is_unix_time = |it: &str| {
            it.bytes().take_while(u8::is_ascii_digit).count() >= 10
                && stamp::parse_numeric(it).is_some()
        };
        let cells = delimited::split_line(line, separator)?;
        let has_time = !options.time_columns.is_empty()
            || headings.iter().any(|it| is_time_heading(it))
            || cells.iter().any(|it| stamp::parse(it).is_some() || is_unix_time(it));
        Ok(Self { headings, separator, has_time })
    }

    /// The header and `line`, or `None` if the line only repeats the header.
    pub(crate) fn table(
        &self,
        line: &str,
        arrival: impl FnOnce() -> Timestamp,
    ) -> Result<Option<CellGrid>> {
        let (mut cells, width) =
            (delimited::split_line(line, self.separator)?, self.headings.len());
        while cells.len() > width && cells.pop_if(|it| it.is_empty()).is_some() {}
        if cells.len() != width {
            // A file may leave out blank cells at the end, but here the line was more likely cut.
            return Err(ReadError::refused(format!(
                "expected {} for the headings {}, found {} in {}",
                counted(width, "cell"),
                listed(self.headings.iter().map(String::as_str)),
                cells.len(),
                quoted(line)
            )));
        } else if cells.iter().zip(&self.headings).all(|(a, b)| a.eq_ignore_ascii_case(b)) {
            return Ok(None);
        }
        if !self.has_time {
            if let Some(column) = cells.iter().position(|it| stamp::parse(it).is_some()) {
                let message = "this is a time, but the first line had none; name its column with \
                               --time-column";
                return Err(ReadError::at(CellPos { line: 2, column }, message));
            }
            cells.push(arrival().to_string());
        }
        self.grid(cells.iter().map(String::as_str)).map(Some)
    }

    /// As [`Self::table`], for finding the layout. A column that is blank in this line is not taken
    /// for an empty one.
    pub(crate) fn sample(&self, line: &str, options: &ReadOptions) -> Result<Option<CellGrid>> {
        let Some(grid) = self.table(line, Timestamp::now)? else { return Ok(None) };
        let file = LayoutFile::default();
        let header =
            Header::locate(&grid, &file, options).map_err(|_| self.no_time(grid.row(1)))?;
        let companions = Companions::find(
            &Columns::survey(&grid, header),
            &Labels::read(&grid, header, &file),
            &[],
        );
        let filled = (0..grid.width()).map(|column| {
            let (heading, text) = (grid.row(0).text(column), grid.row(1).text(column));
            let is_missing = text.is_empty()
                || is_missing_word(text)
                || options.missing.iter().any(|it| it.eq_ignore_ascii_case(text));
            let has_role = companions.holds(column) || is_time_heading(heading);
            if is_missing && !has_role && !heading.is_empty() { PLACEHOLDER } else { text }
        });
        self.grid(filled).map(Some)
    }

    fn no_time(&self, row: GridRow<'_>) -> ReadError {
        match self.headings.iter().position(|it| is_time_heading(it)) {
            Some(column) => ReadError::at(
                row.place(column),
                format!("expected a date or time, found {}", quoted(row.text(column))),
            ),
            None => ReadError::refused(format!(
                "found no time and reading under {}; name the time's column with --time-column",
                listed(self.headings.iter().map(String::as_str))
            )),
        }
    }

    /// After a header with other columns, every reading would go to the wrong series.
    pub(crate) fn check_is_no_other_header(&self, line: &str) -> Result<()> {
        let cells = delimited::split_line(line, self.separator).unwrap_or_default();
        if cells.iter().any(|it| starts_as_number(it)) {
            return Ok(());
        }
        let mut pairs = cells.iter().zip(&self.headings);
        match pairs.find(|(new, old)| {
            let new = Heading::parse(new);
            let old = Heading::parse(old);
            new.is_plain() && (new.pollutant, new.unit) != (old.pollutant, old.unit)
        }) {
            None => Ok(()),
            Some((new, old)) => Err(ReadError::refused(format!(
                "another table begins here, with {} in place of {}; send it in a run of its own",
                quoted(new),
                quoted(old)
            ))),
        }
    }

    fn grid<'a>(&self, cells: impl Iterator<Item = &'a str>) -> Result<CellGrid> {
        let mut grid = CellGrid::default();
        grid.separator = Some(self.separator);
        let headings = self.headings.iter().map(String::as_str);
        for (column, text) in headings.chain((!self.has_time).then_some("time")).enumerate() {
            grid.push(CellPos { line: 1, column }, CellType::Text, text)?;
        }
        for (column, text) in cells.enumerate() {
            grid.push(CellPos { line: 2, column }, CellType::Text, text)?;
        }
        if grid.height() < 2 {
            return Err(ReadError::refused("the line or its header has only blank cells"));
        }
        Ok(grid)
    }
}

fn is_time_heading(text: &str) -> bool {
    TimeHeading::parse(text).is_some() || words::YEAR.has(&fold(text))
}
