//! Reads the time of each row of data, and tells footers from rows with a bad time.

use super::{
    header::Header,
    time_columns::{DateColumns, DateTimeColumns, TimeColumns},
};
use crate::{
    import::{
        error::{CellPos, Diagnostics, ReadError, Result},
        grid::{CellGrid, CellType, GridRow},
        options::DateOrder,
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
}

/// Reads the times of one table.
pub(crate) struct TimeReader<'a> {
    grid: &'a CellGrid,
    header: Header,
    stamp: DateTimeReader,
    universal: Option<DateTimeReader>,
    end: Option<DateTimeReader>,
}

impl<'a> TimeReader<'a> {
    pub(crate) fn new(
        grid: &'a CellGrid,
        header: Header,
        columns: &TimeColumns,
        declared: Option<DateOrder>,
        usual: Option<DateOrder>,
    ) -> Result<Self> {
        let rows = grid.rows(header.first_data..grid.height());
        let reader = |moment: DateTimeColumns, declared| {
            let order = date_order::decide(rows.clone(), moment.date_column(), declared, usual)?;
            let scale =
                moment.clock.map_or(TimeOfDayScale::Hours, |column| scale(rows.clone(), column));
            Ok(DateTimeReader { moment, order, scale })
        };
        let stamp = reader(columns.stamp, declared)?;
        let same = stamp.order.matters.then_some(stamp.order.of_text).or(declared);
        let universal = columns.universal.map(|moment| reader(moment, same)).transpose()?;
        let end = columns.end.map(|moment| reader(moment, same)).transpose()?;
        Ok(Self { grid, header, stamp, universal, end })
    }

    pub(crate) fn date_order(&self) -> Option<DateOrder> {
        self.stamp.order.matters.then_some(self.stamp.order.of_text)
    }

    /// `is_value` tells the columns of readings.
    pub(crate) fn read(
        &self,
        is_value: impl Fn(usize) -> bool,
        remarks: &mut Diagnostics<'_>,
    ) -> Result<Vec<RowTime>> {
        let mut times: Vec<RowTime> = Vec::new();
        let mut untimed = Vec::new();
        for index in self.header.first_data..self.grid.height() {
            let row = self.grid.row(index);
            match self.stamp.read(row, times.last().map(|last| last.stamp)) {
                Ok(stamp) => times.push(self.complete(index, stamp)),
                Err(column) => untimed.push((index, column)),
            }
        }
        for (index, column) in untimed {
            let row = self.grid.row(index);
            let is_below = times.last().is_some_and(|last| (last.row as usize) < index);
            self.check_is_no_other_table(row)?;
            if row.cells().any(|cell| is_value(cell.column) && is_number(cell.text)) {
                judge_untimed(row, column, is_below, remarks)?;
            }
        }
        mend_drift(&mut times);
        if mend_wrapped_midnights(&mut times) {
            remarks.warn("each 00:00 follows 23:00 of the same date, so it is read as 24:00");
        }
        Ok(times)
    }

    /// One row by itself. The error is the column at fault.
    pub(crate) fn read_row(&self, index: usize) -> Result<RowTime, usize> {
        self.stamp.read(self.grid.row(index), None).map(|stamp| self.complete(index, stamp))
    }

    fn complete(&self, index: usize, mut stamp: LocalStamp) -> RowTime {
        let other = |reader: &Option<DateTimeReader>| {
            reader.as_ref()?.read(self.grid.row(index), None).ok()
        };
        let duration =
            other(&self.end).map(|end| end.universal().saturating_sub(stamp.universal()));
        let ahead = other(&self.universal).map(|utc| stamp.local().saturating_sub(utc.local()));
        if let Some(ahead) =
            ahead.filter(|ahead| (-DAY..DAY).contains(ahead) && ahead % (15 * MINUTE) == 0)
        {
            stamp.set_offset((ahead / SECOND) as i32);
        }
        RowTime { row: index as u32, stamp, duration: duration.filter(|&nanos| nanos > 0) }
    }

    /// Files that were joined end to end repeat their header, which is fine while it stays the
    /// same.
    fn check_is_no_other_table(&self, row: GridRow<'_>) -> Result<()> {
        let anchor = self.header.anchor;
        let Some(names) = self.header.names.map(|index| self.grid.row(index)) else {
            return Ok(());
        };
        let is_header = row.cells().len() > 1
            && row.cell(anchor).is_some_and(|it| it.text.eq_ignore_ascii_case(names.text(anchor)));
        let differs = row.cells().find(|it| !it.text.eq_ignore_ascii_case(names.text(it.column)));
        match differs.filter(|_| is_header) {
            None => Ok(()),
            Some(cell) => {
                let (new, old) = (quoted(cell.text), quoted(names.text(cell.column)));
                let message = format!(
                    "another table begins here, with {new} in place of {old}; \
                     give each its own file"
                );
                Err(ReadError::at(row.place(cell.column), message))
            }
        }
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
    let mut labels = text.split(' ').chain(row.cells().map(|cell| cell.text));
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
        let written = stamp::parse(cell.text).or_else(|| stamp::parse_numeric(cell.text))?;
        let mut midnight = written.date.midnight(self.order.of_text)?;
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

/// Filling a spreadsheet's column down adds some milliseconds to each hour, and most of a minute to
/// a year of them. Stamps that all lie so near to whole hours mean those hours.
pub(crate) fn mend_drift(times: &mut [RowTime]) {
    let drift = |time: &RowTime| (time.stamp.local() + HOUR / 2).rem_euclid(HOUR) - HOUR / 2;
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
