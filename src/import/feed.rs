//! Reads a table whose lines arrive one by one, and may never end.
//!
//! The header and the first readable line settle the layout, as they would in a file. From then on
//! each line is read by itself, in [`table::row`](super::table::row), and a bad one costs no other.

use std::{collections::HashSet, io::Read};

use jiff::Timestamp;

use super::{
    error::{Diagnostics, ReadError, Result, TableId},
    grid::CellGrid,
    layout::{Layout, feed_header::FeedHeader},
    limits,
    options::ReadOptions,
    source::lines::{TextLine, TextLines},
    table::{
        publisher,
        row::{FeedReading, RowReader},
    },
};

/// Different warnings that are given. A feed may run for years.
const WARNINGS: usize = 100;

/// One line that has readings.
pub(crate) struct FeedLine {
    pub(crate) number: u64,
    pub(crate) readings: Vec<FeedReading>,
    /// It has no time of its own, so the lines behind it cannot be left waiting.
    pub(crate) is_stamped_on_arrival: bool,
}

/// Takes what a feed gives.
pub(crate) trait FeedSink {
    /// Takes the lines that came together, before more input is waited for. An error ends the feed.
    fn store(&mut self, lines: Vec<FeedLine>) -> Result<(), String>;
    /// A line is unreadable. The message begins with its number.
    fn skip(&mut self, message: String);
    fn warn(&mut self, message: String);
}

/// Reads `input` to its end. The first line that is not blank is the header, unless `headings` has
/// any. The error is a whole message, and means that no later line could be read either.
pub(crate) fn read_feed(
    input: impl Read,
    name: &str,
    headings: &[String],
    options: &ReadOptions,
    sink: &mut dyn FeedSink,
) -> Result<(), String> {
    let mut feed = Feed {
        lines: TextLines::new(input, options.encoding),
        source: TableId { file: name.to_owned(), sheet: None },
        sink,
        batch: Vec::new(),
        warned: HashSet::new(),
        last_stamp: i64::MIN,
    };
    let ending = feed.read(headings, options);
    feed.flush().and(ending)
}

struct Feed<'a, R> {
    lines: TextLines<R>,
    source: TableId,
    sink: &'a mut dyn FeedSink,
    batch: Vec<FeedLine>,
    warned: HashSet<String>,
    /// In microseconds.
    last_stamp: i64,
}

impl<R: Read> Feed<'_, R> {
    fn read(&mut self, headings: &[String], options: &ReadOptions) -> Result<(), String> {
        let mut first = None;
        if headings.is_empty() {
            let Some((number, text)) = self.next()? else { return Ok(()) };
            FeedHeader::check(&text).map_err(|error| describe(number, &error))?;
            first = Some(text);
        }
        while let Some((number, text)) = self.next()? {
            if first.as_ref().is_some_and(|it| *it != text) && FeedHeader::is_evident(&text) {
                self.warn(format!("line {number} is the header, and what is above it is not read"));
                first = Some(text);
                continue;
            }
            let tried = FeedHeader::new(first.as_deref(), headings, &text, options)
                .and_then(|header| Ok(header.sample(&text, options)?.map(|it| (header, it))));
            let (header, sample) = match tried {
                Ok(Some(found)) => found,
                Ok(None) => continue,
                Err(error) => {
                    self.sink.skip(describe(number, &error));
                    continue;
                }
            };
            let source = self.source.clone();
            let mut remarks = Diagnostics::new(&source, false);
            let settled =
                Layout::settle(&sample, publisher(&sample, options), "", options, &mut remarks);
            match settled.and_then(|it| RowReader::new(it, &sample, &source, options)) {
                Ok(rows) => {
                    remarks.finish().into_iter().for_each(|warning| self.warn(warning));
                    return self.follow(&header, rows, (number, text));
                }
                // A serial port is often opened in the middle of a line.
                Err(error @ ReadError::NoTable(_)) => self.sink.skip(describe(number, &error)),
                Err(error) => return Err(describe(number, &error)),
            }
        }
        Ok(())
    }

    fn follow(
        &mut self,
        header: &FeedHeader,
        mut rows: RowReader<'_>,
        first: (u64, String),
    ) -> Result<(), String> {
        let mut line = Some(first);
        while let Some((number, text)) = line {
            if rows.is_wide() {
                header.check_is_no_other_header(&text).map_err(|it| describe(number, &it))?;
            }
            let mut warnings = Vec::new();
            let is_stamped_on_arrival = !header.has_time;
            let read = |grid: CellGrid| rows.read(&grid, is_stamped_on_arrival, &mut warnings);
            match header.table(&text, || self.stamp()).and_then(|it| it.map(read).transpose()) {
                Ok(Some(readings)) if !readings.is_empty() => {
                    self.batch.push(FeedLine { number, readings, is_stamped_on_arrival });
                }
                Ok(_) => {}
                Err(error) => self.sink.skip(describe(number, &error)),
            }
            warnings.into_iter().for_each(|warning| self.warn(warning));
            line = self.next()?;
        }
        Ok(())
    }

    /// The next line that is not blank, with its number.
    fn next(&mut self) -> Result<Option<(u64, String)>, String> {
        loop {
            if !self.lines.is_ready() {
                self.flush()?;
            }
            let line = self.lines.next();
            match line.map_err(|error| format!("{}: cannot be read: {error}", self.source))? {
                None => return Ok(None),
                Some(TextLine { number, text: None }) => self.sink.skip(format!(
                    "line {number}: it has more than {} bytes, which is the limit",
                    limits::LINE_BYTES
                )),
                Some(TextLine { text: Some(text), .. }) if FeedHeader::is_blank(&text) => {}
                Some(TextLine { number, text: Some(text) }) => {
                    if text.contains(char::REPLACEMENT_CHARACTER) {
                        let advice = "some bytes are not valid; name the encoding with --encoding";
                        self.warn(format!("{}: {advice}", self.source));
                    }
                    return Ok(Some((number, text)));
                }
            }
        }
    }

    fn flush(&mut self) -> Result<(), String> {
        let lines = std::mem::take(&mut self.batch);
        if lines.is_empty() { Ok(()) } else { self.sink.store(lines) }
    }

    /// Stamps rise strictly, also if lines come together or the clock is set back.
    fn stamp(&mut self) -> Timestamp {
        self.last_stamp = Timestamp::now().as_microsecond().max(self.last_stamp + 1);
        Timestamp::from_microsecond(self.last_stamp).unwrap_or(Timestamp::MAX)
    }

    fn warn(&mut self, warning: String) {
        if self.warned.len() < WARNINGS && self.warned.insert(warning.clone()) {
            self.sink.warn(warning);
        }
    }
}

fn describe(line: u64, error: &ReadError) -> String {
    match error {
        ReadError::Refused { place: Some(place), message } => {
            // A feed always goes on after a bad line, and has no such flag.
            let cause = message.split("; --skip-invalid").next().unwrap_or(message);
            format!("line {line}, column {}: {cause}", place.column + 1)
        }
        ReadError::Refused { message, .. }
        | ReadError::NoTable(message)
        | ReadError::NotSelected(message) => format!("line {line}: {message}"),
    }
}
