//! Chooses the columns that make up a row's time.

use super::{
    columns::{Column, Columns},
    heading::Heading,
};
use crate::{
    import::{
        error::{ReadError, Result, listed},
        layout_file::{ColumnName, LayoutFile},
        options::ReadOptions,
        text::{
            number::{is_number, whole_number},
            words::{self, Words},
        },
        time::{
            heading::TimeHeading,
            stamp::{self, ParsedStamp},
        },
    },
    model::Stamps,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DateColumns {
    /// It may hold the time of day too.
    One(usize),
    Parts {
        year: usize,
        month: usize,
        day: usize,
    },
}

/// The columns of one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DateTimeColumns {
    pub(crate) date: DateColumns,
    /// A time of day, or an hour.
    pub(crate) clock: Option<usize>,
    pub(crate) minute: Option<usize>,
    pub(crate) second: Option<usize>,
    pub(crate) heading: TimeHeading,
}

impl DateTimeColumns {
    /// The column that a message about the date points at.
    pub(crate) fn date_column(&self) -> usize {
        let (DateColumns::One(column) | DateColumns::Parts { day: column, .. }) = self.date;
        column
    }

    pub(crate) fn columns(&self) -> Vec<usize> {
        let date = match self.date {
            DateColumns::One(column) => vec![column],
            DateColumns::Parts { year, month, day } => vec![year, month, day],
        };
        date.into_iter()
            .chain([self.clock, self.minute, self.second].into_iter().flatten())
            .collect()
    }
}

pub(crate) struct TimeColumns {
    pub(crate) stamp: DateTimeColumns,
    /// The same moment in UTC, which gives a local stamp its offset.
    pub(crate) universal: Option<DateTimeColumns>,
    /// Where the reading ends, if `stamp` is where it starts.
    pub(crate) end: Option<DateTimeColumns>,
}

impl TimeColumns {
    /// Takes every column about time, used or not, so that none passes for readings.
    pub(crate) fn take(
        columns: &mut Columns<'_>,
        anchor: usize,
        file: &LayoutFile,
        options: &ReadOptions,
    ) -> Result<Self> {
        let named =
            columns.assigned("--time-column", &options.time_columns, &file.columns.time, file)?;
        let listed = |names: &[ColumnName]| {
            let named = columns.assigned("", &[], names, file)?;
            let mut all = moments(columns, &named, anchor).into_iter();
            match all.find(|it| named.contains(&it.date_column())) {
                None if !named.is_empty() => Err(no_moment(columns, &named)),
                found => Ok(found.filter(|_| options.time_columns.is_empty())),
            }
        };
        let (end, universal) = (listed(&file.columns.end)?, listed(&file.columns.utc)?);
        let mut moments = moments(columns, &named, anchor);
        moments.sort_by_key(|moment| rank(moment, columns, &named));
        let is_named =
            |it: &&DateTimeColumns| named.is_empty() || named.contains(&it.date_column());
        let stamp = *moments.first().filter(is_named).ok_or_else(|| no_moment(columns, &named))?;
        let others = moments[1..].iter().filter(|_| named.is_empty());
        let is_start = stamp.heading.edge == Some(Stamps::Start);
        let is_its_end = |it: &&DateTimeColumns| {
            is_start && it.heading == TimeHeading { edge: Some(Stamps::End), ..stamp.heading }
        };
        let is_its_twin = |it: &&DateTimeColumns| {
            stamp.heading.offset.is_none()
                && it.heading.offset == Some(0)
                && it.heading.edge == stamp.heading.edge
        };
        let found = Self {
            stamp,
            universal: universal.or(others.clone().find(is_its_twin).copied()),
            end: end.or(others.clone().find(is_its_end).copied()),
        };
        let parts =
            [words::YEAR, words::MONTH, words::DAY, words::HOUR, words::MINUTE, words::SECOND];
        let is_about_time = |column: &&Column<'_>| {
            let is_part = column.folded.len() > 2 && parts.iter().any(|it| it.has(&column.folded));
            is_part
                || column.mostly(|text| text.contains(':') && stamp::parse_clock(text).is_some())
        };
        let spare: Vec<usize> = columns.free().filter(is_about_time).map(|it| it.index).collect();
        for column in moments.iter().flat_map(DateTimeColumns::columns).chain(spare).chain(named) {
            columns.take(column);
        }
        Ok(found)
    }
}

fn no_moment(columns: &Columns<'_>, named: &[usize]) -> ReadError {
    let shown = columns.free().filter(|it| named.is_empty() || named.contains(&it.index));
    let headings = listed(shown.map(|column| column.heading));
    let advice = match named {
        [] => "name their column with --time-column",
        _ => "give their format with --time-format, or name the columns of year, month and day",
    };
    ReadError::NoTable(format!("found no whole dates under {headings}; {advice}"))
}

/// Lower is better. A local clock is preferred, since days follow it.
fn rank(moment: &DateTimeColumns, columns: &Columns<'_>, named: &[usize]) -> impl Ord + use<> {
    let column = columns.get(moment.date_column());
    let is_headed = moment.date != DateColumns::One(column.index)
        || TimeHeading::parse(column.heading).is_some();
    let TimeHeading { edge, is_local, offset } = moment.heading;
    let is_timed = has_clock(column) || is_local || edge == Some(Stamps::Start);
    let is_date_only = moment.clock.is_none() && !is_timed;
    let is_named = named.contains(&column.index);
    (
        !is_named,
        !is_headed,
        is_date_only,
        edge == Some(Stamps::End),
        edge.is_none(),
        !is_local,
        offset.is_some(),
    )
}

fn written(text: &str) -> Option<ParsedStamp> {
    stamp::parse(text).or_else(|| stamp::parse_numeric(text))
}

fn has_clock(column: &Column<'_>) -> bool {
    let clocks = column.sample.iter().filter_map(|text| written(text)?.clock);
    clocks.into_iter().any(|clock| clock.nanos != 0)
}

/// A spreadsheet in the wrong locale makes the 21st of June of 21.6. Such a column must be refused
/// as readings, not set aside as times.
fn holds_mangled_readings(column: &Column<'_>) -> bool {
    let heading = Heading::parse(column.heading);
    let is_headed_so =
        heading.pollutant.is_some() || heading.is_derived || words::VALUE.has(&column.folded);
    is_headed_so || column.sample.iter().any(|text| is_number(text))
}

fn moments(columns: &Columns<'_>, named: &[usize], anchor: usize) -> Vec<DateTimeColumns> {
    let is_date = |column: &&Column<'_>| {
        let is_expected = column.index == anchor
            || named.contains(&column.index)
            || TimeHeading::parse(column.heading).is_some();
        // 10.11.12 could be either, and a column of clocks has others that no date can be.
        let is_clock = column.index != anchor
            && column.sample.iter().all(|it| stamp::parse_clock(it).is_some());
        let is_numeric = is_expected && column.mostly(|text| stamp::parse_numeric(text).is_some());
        let dates = column.sample.iter().filter(|text| stamp::parse(text).is_some()).count();
        let has_enough = dates * 2 > column.sample.len() || (dates > 0 && column.index == anchor);
        is_numeric || (has_enough && !is_clock && (is_expected || !holds_mangled_readings(column)))
    };
    let whole = |column: &Column<'_>| column.mostly(|text| whole_number(text).is_some());
    let parts = || {
        if let [year, month, day, ..] = *named
            && whole(columns.get(year))
        {
            return Some(DateColumns::Parts { year, month, day });
        }
        let is_month =
            |it: &Column<'_>| whole(it) || it.mostly(|it| stamp::parse_month(it).is_some());
        let (year, day) = (columns.find(words::YEAR, whole)?, columns.find(words::DAY, whole)?);
        Some(DateColumns::Parts { year, month: columns.find(words::MONTH, is_month)?, day })
    };
    let dates: Vec<usize> = columns.free().filter(is_date).map(|column| column.index).collect();
    let all = dates.iter().take(8).copied().map(DateColumns::One).chain(parts());
    all.map(|date| with_clock(date, columns, named, &dates)).collect()
}

fn with_clock(
    date: DateColumns,
    columns: &Columns<'_>,
    named: &[usize],
    dates: &[usize],
) -> DateTimeColumns {
    let mut moment = DateTimeColumns {
        date,
        clock: None,
        minute: None,
        second: None,
        heading: TimeHeading::default(),
    };
    let date_column = columns.get(moment.date_column());
    let heading = TimeHeading::parse(date_column.heading).unwrap_or_default();
    moment.heading = heading;
    if has_clock(date_column) {
        return moment;
    }
    let used = moment.columns();
    let candidates =
        columns.free().filter(|it| !used.contains(&it.index) && !dates.contains(&it.index));
    let clocks =
        candidates.filter_map(|column| Some((column, clock_heading(column, named, date)?)));
    let best = clocks.min_by_key(|(column, it)| {
        let is_end = it.unwrap_or_default().edge == Some(Stamps::End);
        let is_other_clock = it.unwrap_or_default().offset != heading.offset;
        let is_other_edge = is_end != (heading.edge == Some(Stamps::End));
        (!named.contains(&column.index), it.is_none(), is_other_edge, is_other_clock)
    });
    let Some((clock, clock_heading)) = best else { return moment };
    let clock_heading = clock_heading.unwrap_or_default();
    moment.clock = Some(clock.index);
    moment.heading = TimeHeading {
        edge: heading.edge.or(clock_heading.edge),
        is_local: heading.is_local || clock_heading.is_local,
        offset: heading.offset.or(clock_heading.offset),
    };
    let sixtieths = |words: Words| {
        let fits = |it: &Column<'_>| {
            !used.contains(&it.index)
                && it.sample.iter().all(|text| whole_number(text).is_some_and(|n| n < 60))
        };
        columns
            .find(words, fits)
            .filter(|_| clock.mostly(|text| whole_number(text).is_some_and(|n| n <= 24)))
    };
    moment.minute = sixtieths(words::MINUTE);
    moment.second = moment.minute.and(sixtieths(words::SECOND));
    moment
}

/// `Some` if the column holds times of day, with what its heading says if that is about time.
fn clock_heading(
    column: &Column<'_>,
    named: &[usize],
    date: DateColumns,
) -> Option<Option<TimeHeading>> {
    let is_hour = words::HOUR.has(&column.folded) || named.contains(&column.index);
    let heading = TimeHeading::parse(column.heading).or(is_hour.then(TimeHeading::default));
    let is_clock =
        |text: &str| stamp::parse_span(text).or_else(|| stamp::parse_clock(text)).is_some();
    let has_colons = column.mostly(|text| text.contains(':') && is_clock(text));
    let fits = match heading {
        // "Day" beside a whole date is the day of the month or of the week.
        Some(_) if words::DAY.has(&column.folded) => false,
        // "Hours" beside a daily mean are those that went into it.
        Some(_) if column.folded.contains("hours") && !named.contains(&column.index) => has_colons,
        // Beside a whole date, "H" and "TO" are more likely stations.
        Some(_)
            if column.folded.len() < 3
                && column.folded != "hr"
                && !named.contains(&column.index) =>
        {
            is_hour && matches!(date, DateColumns::Parts { .. }) || has_colons
        }
        Some(_) => column.is_numeric() && column.folded != "data",
        None => has_colons,
    };
    fits.then_some(heading)
}
