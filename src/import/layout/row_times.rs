//! Reads the time of each row of data, and tells footers from rows with a bad time.

use foldhash::HashMap;

use super::{
    Layout,
    sections::Interruption,
    time_columns::{DateColumns, DateTimeColumns},
};
use crate::{
    import::{
        error::{CellPos, Diagnostics, Result},
        grid::{CellGrid, CellType, GridRow},
        options::{DateOrder, ReadOptions},
        text::{
            number::{is_number, starts_as_number, whole_number},
            words::{self, fold},
        },
        time::{
            date_order::{self, DetectedOrder},
            stamp::{self, DAY, HOUR, LocalStamp, MINUTE, RowTime, SECOND, TimeOfDay},
        },
    },
    model::quoted,
};

/// How a column of bare numbers tells the time of day.
#[derive(Clone, Copy, PartialEq)]
enum TimeOfDayScale {
    Hours,
    /// 100 is one o'clock.
    Hundreds,
    /// A spreadsheet's time without its format.
    Days,
}

struct DateTimeReader {
    moment: DateTimeColumns,
    order: DetectedOrder,
    scale: TimeOfDayScale,
    /// Its cells are such as `2024-03-01 07:00-08:00`.
    has_spans: bool,
    /// Only the cells that `--time-format` has made dates are dates.
    has_format: bool,
    epoch_days: i64,
}

/// Reads the times of one table. A [scan](Self::scan) keeps none of them, since they would take more
/// memory than the file. Those of each series are [read](Self::read) again in their turn.
pub(crate) struct TimeReader<'a> {
    grid: &'a CellGrid,
    layout: &'a Layout<'a>,
    stamp: DateTimeReader,
    universal: Option<DateTimeReader>,
    end: Option<DateTimeReader>,
    /// The rows that have their date from a row above.
    carried: HashMap<u32, LocalStamp>,
    pub(crate) survey: TimeSurvey,
}

/// What all the stamps of a table show.
#[derive(Default)]
pub(crate) struct TimeSurvey {
    pub(crate) rows: usize,
    /// The earliest and the latest local time.
    pub(crate) extent: Option<(i64, i64)>,
    pub(crate) has_24_00: bool,
    is_off_the_hour: bool,
    /// The first rows, whose step stands for that of a series with too few.
    pub(crate) first: Vec<RowTime>,
}

impl TimeSurvey {
    fn add(&mut self, time: RowTime) {
        const FIRST_ROWS: usize = 50_000;
        let local = time.stamp.local();
        self.rows += 1;
        self.extent =
            Some(self.extent.map_or((local, local), |it| (it.0.min(local), it.1.max(local))));
        self.has_24_00 |= time.stamp.is_24_00();
        self.is_off_the_hour |= drift(&time).abs() >= MINUTE;
        self.first.extend((self.rows <= FIRST_ROWS).then_some(time));
    }
}

impl<'a> TimeReader<'a> {
    pub(crate) fn new(
        grid: &'a CellGrid,
        layout: &'a Layout<'a>,
        options: &ReadOptions,
    ) -> Result<Self> {
        let (rows, usual) =
            (grid.rows(layout.header.first_data..grid.height()), layout.file.date_order);
        let reader = |moment: DateTimeColumns, declared| {
            let order = date_order::decide(rows.clone(), moment.date_column(), declared, usual)?;
            let scale =
                moment.clock.map_or(TimeOfDayScale::Hours, |column| scale(rows.clone(), column));
            let sample = layout.columns.get(moment.date_column()).sample.iter();
            let spans = sample.clone().filter_map(|text| stamp::parse_dated_span(text)?.clock);
            // One offset looks like the end of a span for an hour a day.
            let has_spans = spans.clone().count() * 2 > sample.len()
                && spans
                    .clone()
                    .any(|it| spans.clone().any(|other| other.nanos / HOUR != it.nanos / HOUR));
            let (has_format, epoch_days) = (options.time_format.is_some(), grid.epoch_days);
            Ok(DateTimeReader { moment, order, scale, has_spans, has_format, epoch_days })
        };
        let (columns, declared) = (&layout.time, options.date_order);
        let stamp = reader(columns.stamp, declared)?;
        let same = stamp.order.matters.then_some(stamp.order.of_text).or(declared);
        let universal = columns.universal.map(|moment| reader(moment, same)).transpose()?;
        let end = columns.end.map(|moment| reader(moment, same)).transpose()?;
        let (carried, survey) = Default::default();
        Ok(Self { grid, layout, stamp, universal, end, carried, survey })
    }

    pub(crate) fn date_order(&self) -> Option<DateOrder> {
        self.stamp.order.matters.then_some(self.stamp.order.of_text)
    }

    /// Gives `sink` each row that has a time, and judges the others.
    pub(crate) fn scan(
        &mut self,
        remarks: &mut Diagnostics<'_>,
        mut sink: impl FnMut(GridRow<'a>, RowTime, &mut Diagnostics<'_>) -> Result<()>,
    ) -> Result<()> {
        let (grid, layout) = (self.grid, self.layout);
        let (mut last, mut untimed, mut interruptions) = (None::<RowTime>, Vec::new(), Vec::new());
        for index in layout.header.first_data..grid.height() {
            let row = grid.row(index);
            let time = match self.stamp.read(row, last.map(|last| last.stamp)) {
                Ok(stamp) => {
                    if self.stamp.moment.clock.is_some()
                        && row.cell(self.stamp.moment.date_column()).is_none()
                    {
                        self.carried.insert(index as u32, stamp);
                    }
                    self.complete(index, stamp)
                }
                Err(column) => {
                    untimed.push((index, column));
                    continue;
                }
            };
            if let Some(last) = last.filter(|last| last.row as usize + 1 < index) {
                let (first, before) = (self.survey.first[0].stamp.local(), last.stamp.local());
                let is_restart =
                    time.stamp.local().cmp(&before) != before.cmp(&first) && before != first;
                interruptions.push(Interruption { rows: last.row as usize + 1..index, is_restart });
            }
            self.survey.add(time);
            sink(row, time, remarks)?;
            last = Some(time);
        }
        let end = last.map_or(grid.height(), |last| last.row as usize + 1);
        let has_reading = |row: GridRow<'_>| {
            row.cells().any(|it| layout.is_channel(it.column) && is_number(it.text))
        };
        untimed.iter().try_for_each(|it| layout.check_is_same_header(grid, grid.row(it.0)))?;
        interruptions.retain(|it| {
            !grid
                .rows(it.rows.clone())
                .any(|row| has_reading(row) && starts_as_number(row.text(layout.header.anchor)))
        });
        layout.check_titles(grid, end, &interruptions)?;
        for (index, column) in untimed.into_iter().filter(|it| has_reading(grid.row(it.0))) {
            judge_untimed(grid.row(index), column, index >= end, remarks)?;
        }
        if !self.survey.is_off_the_hour {
            mend_drift(&mut self.survey.first);
        }
        Ok(())
    }

    /// The times of rows that the scan gave.
    pub(crate) fn read(&self, rows: &[u32], remarks: &mut Diagnostics<'_>) -> Vec<RowTime> {
        let time = |row: &u32| match self.carried.get(row) {
            Some(&stamp) => self.complete(*row as usize, stamp),
            None => self.read_row(*row as usize).expect("the scan has read it"),
        };
        let mut times = Vec::from_iter(rows.iter().map(time));
        if !self.survey.is_off_the_hour {
            mend_drift(&mut times);
        }
        if mend_wrapped_midnights(&mut times) {
            remarks.warn("each 00:00 follows 23:00 of the same date, so it is read as 24:00");
        }
        times
    }

    /// One row by itself. The error is the column at fault.
    pub(crate) fn read_row(&self, index: usize) -> Result<RowTime, usize> {
        self.stamp.read(self.grid.row(index), None).map(|stamp| self.complete(index, stamp))
    }

    fn complete(&self, index: usize, mut stamp: LocalStamp) -> RowTime {
        let row = self.grid.row(index);
        let other = |reader: &Option<DateTimeReader>| reader.as_ref()?.read(row, None).ok();
        let duration =
            other(&self.end).map(|end| end.universal().saturating_sub(stamp.universal()));
        let ahead = other(&self.universal).map(|utc| stamp.local().saturating_sub(utc.local()));
        if let Some(ahead) =
            ahead.filter(|ahead| (-DAY..DAY).contains(ahead) && ahead % (15 * MINUTE) == 0)
        {
            stamp.set_offset((ahead / SECOND) as i32);
        }
        self.layout.keys.offset(row, self.layout.file).inspect(|&offset| stamp.set_offset(offset));
        RowTime { row: index as u32, stamp, duration: duration.filter(|&nanos| nanos > 0) }
    }
}

/// A row with numbers and no time is a summary, a footer, or a reading that would be lost.
fn judge_untimed(
    row: GridRow<'_>,
    column: usize,
    is_below: bool,
    remarks: &mut Diagnostics<'_>,
) -> Result<()> {
    let (text, place): (&str, CellPos) = (row.text(column), row.place(column));
    // Beside something like a time, "mean" is rather a row's statistic.
    let others = row
        .cells()
        .map(|cell| cell.text)
        .filter(|_| !starts_as_number(text) || whole_number(text).is_some());
    let mut labels = text.split(' ').chain(others);
    if labels.any(|label| words::SUMMARY.has(&fold(label))) {
        return Ok(());
    }
    if starts_as_number(text) || !is_below {
        remarks.invalid(place, || match text {
            "" => "the row has a reading but no time".to_owned(),
            _ => format!("expected a date or time, found {}", quoted(text)),
        })?;
    } else {
        remarks.warn_at(place, "the row has numbers but no time, and is taken for a footer");
    }
    Ok(())
}

fn scale<'a>(rows: impl Iterator<Item = GridRow<'a>> + Clone, column: usize) -> TimeOfDayScale {
    let mut numbers = rows.filter_map(|row| bare_number(row.text(column)));
    let is_part_of_day =
        |number: f64| number.fract() != 0.0 && (number * 100.0).fract().abs() > 1e-6;
    if numbers.clone().all(|number| number <= 1.0) && numbers.clone().any(is_part_of_day) {
        TimeOfDayScale::Days
    } else if numbers.clone().filter(|&number| number >= 100.0).count() * 2
        > numbers.by_ref().count()
    {
        TimeOfDayScale::Hundreds
    } else {
        TimeOfDayScale::Hours
    }
}

fn bare_number(text: &str) -> Option<f64> {
    text.replace(',', ".").parse().ok().filter(|number: &f64| *number >= 0.0)
}

impl DateTimeReader {
    /// The error is the column at fault.
    fn read(&self, row: GridRow<'_>, previous: Option<LocalStamp>) -> Result<LocalStamp, usize> {
        let Some(column) = self.moment.clock else { return self.date(row) };
        let clock = self.clock(row, column);
        // A date in a merged cell stands only beside the first hour of its day.
        let is_later =
            |it: &LocalStamp| clock.is_ok_and(|clock| it.local() < it.midnight + clock.nanos);
        let carried =
            previous.filter(|it| row.cell(self.moment.date_column()).is_none() && is_later(it));
        let date = carried.map_or_else(|| self.date(row), Ok)?;
        let mut stamp = LocalStamp { midnight: date.midnight, clock: Some(clock?) };
        date.offset().inspect(|&offset| stamp.set_offset(offset));
        Ok(stamp)
    }

    fn date(&self, row: GridRow<'_>) -> Result<LocalStamp, usize> {
        match self.moment.date {
            DateColumns::One(column) => self.written_date(row, column).ok_or(column),
            DateColumns::Parts { year, month, day } => {
                let part = |column| whole_number(row.text(column)).ok_or(column);
                let month =
                    part(month).or_else(|_| stamp::parse_month(row.text(month)).ok_or(month));
                let midnight = stamp::midnight(part(year)?, month?, part(day)?).ok_or(day)?;
                Ok(LocalStamp { midnight, clock: None })
            }
        }
    }

    fn written_date(&self, row: GridRow<'_>, column: usize) -> Option<LocalStamp> {
        let cell = row.cell(column)?;
        let cell = Some(cell).filter(|cell| !self.has_format || cell.kind == CellType::Date)?;
        let spelled = if self.has_spans { stamp::parse_dated_span } else { stamp::parse };
        let written = spelled(cell.text).or_else(|| stamp::parse_numeric(cell.text))?;
        let mut midnight = written.date.midnight(self.order.of_text)?;
        if self.epoch_days != 0
            && cell.text.split(['.', ',']).next()?.len() == 5
            && is_number(cell.text)
        {
            midnight += self.epoch_days * DAY;
        }
        if self.order.typed_are_swapped && cell.kind == CellType::Date {
            midnight = date_order::swapped(midnight)?;
        }
        Some(LocalStamp { midnight, clock: written.clock })
    }

    fn clock(&self, row: GridRow<'_>, column: usize) -> Result<TimeOfDay, usize> {
        let text = row.text(column);
        let nanos = match self.scale {
            TimeOfDayScale::Days => bare_number(text).map(stamp::day_fraction),
            TimeOfDayScale::Hundreds => whole_number(text)
                .filter(|&n| n <= 2_400 && n % 100 < 60)
                .map(|n| n / 100 * HOUR + n % 100 * MINUTE),
            TimeOfDayScale::Hours => {
                whole_number(text).filter(|&hours| hours <= 24).map(|hours| hours * HOUR)
            }
        };
        let clock = nanos.map(|nanos| TimeOfDay { nanos, offset: None });
        let mut clock = clock.or_else(|| written_clock(text)).ok_or(column)?;
        for (part, unit) in [(self.moment.minute, MINUTE), (self.moment.second, SECOND)] {
            let Some(part) = part else { continue };
            clock.nanos += unit * whole_number(row.text(part)).filter(|&n| n < 60).ok_or(part)?;
        }
        if clock.nanos <= DAY { Ok(clock) } else { Err(column) }
    }
}

fn written_clock(text: &str) -> Option<TimeOfDay> {
    // A spreadsheet may show 24:00 as the first day of its calendar.
    let is_day_one = ["1900-01-01", "01/01/1900", "1/1/1900", "01.01.1900"]
        .iter()
        .any(|it| text.starts_with(it));
    let shown =
        || stamp::parse(text).filter(|it| is_day_one && it.clock.is_none_or(|it| it.nanos == 0));
    let clock = stamp::parse_span(text).or_else(|| stamp::parse_clock(text));
    clock.or_else(|| shown().map(|_| TimeOfDay { nanos: DAY, offset: None }))
}

/// From the nearest whole hour.
fn drift(time: &RowTime) -> i64 {
    (time.stamp.local() + HOUR / 2).rem_euclid(HOUR) - HOUR / 2
}

/// Filling a spreadsheet's column down adds some milliseconds to each hour, and most of a minute to
/// a year of them. Stamps that all lie so near to whole hours mean those hours.
pub(crate) fn mend_drift(times: &mut [RowTime]) {
    let hour = |time: &RowTime| time.stamp.local() - drift(time);
    // Where every stamp is hh:59:59, each closes its hour on purpose.
    let is_drift = times.iter().all(|time| drift(time).abs() < MINUTE)
        && times.iter().any(|time| drift(time) > -SECOND)
        && times
            .windows(2)
            .all(|it| hour(&it[0]) != hour(&it[1]) || drift(&it[0]) == drift(&it[1]));
    if !is_drift {
        return;
    }
    for time in times {
        let (local, was_24_00) = (hour(time), time.stamp.is_24_00());
        if let Some(clock) = time.stamp.clock.as_mut().filter(|_| !was_24_00) {
            clock.nanos = local.rem_euclid(DAY);
            time.stamp.midnight = local - clock.nanos;
        }
    }
}

/// A spreadsheet saves 24:00 as 00:00 and leaves the date. That is certain when the rows are out of
/// order as they stand, and in order once it is undone.
fn mend_wrapped_midnights(times: &mut [RowTime]) -> bool {
    let is_wrapped = |time: &RowTime| time.stamp.clock.is_some_and(|clock| clock.nanos == 0);
    let mended = |time: &RowTime| time.stamp.local() + if is_wrapped(time) { DAY } else { 0 };
    let closes_a_day =
        |it: &[RowTime]| is_wrapped(&it[1]) && it[0].stamp.local() == mended(&it[1]) - HOUR;
    let holds = times.windows(2).any(closes_a_day) && times.is_sorted_by_key(mended);
    for time in times.iter_mut().filter(|time| holds && is_wrapped(time)) {
        time.stamp.clock.iter_mut().for_each(|clock| clock.nanos = DAY);
    }
    holds
}
