//! The averaging of `docs/method.md` in plain rational arithmetic. It shares no code with the crate,
//! and finds periods another way: by reading the clock every quarter of an hour.

use std::collections::BTreeMap;

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use num_rational::BigRational;

pub type Exact = BigRational;

pub const HOUR: i64 = 3_600;
pub const DAY: i64 = 24 * HOUR;
const QUARTER: i64 = HOUR / 4;

pub fn ratio(above: i64, below: i64) -> Exact {
    Exact::new(above.into(), below.into())
}

/// Plain decimal text.
pub fn exact(text: &str) -> Exact {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    ratio(format!("{whole}{fraction}").parse().unwrap(), 10_i64.pow(fraction.len() as u32))
}

pub fn rounded(value: &Exact, step: &Exact) -> Exact {
    (value / step).round() * step
}

pub fn mean(values: &[Exact]) -> Option<Exact> {
    (!values.is_empty()).then(|| values.iter().sum::<Exact>() / ratio(values.len() as i64, 1))
}

pub fn enough(present: usize, expected: usize, percent: usize) -> bool {
    present > 0 && 100 * present >= percent * expected
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Period {
    Quarter,
    Hour,
    EightHours,
    Day,
    DayMaxHour,
    DayMax8h,
    Month,
    Year,
}

/// One period. Instants are whole seconds.
#[derive(Clone, Debug)]
pub struct Span {
    pub start: i64,
    pub end: i64,
    pub date: Date,
    pub value: Option<Exact>,
}

pub fn valid(spans: &[Span]) -> Vec<Exact> {
    spans.iter().filter_map(|span| span.value.clone()).collect()
}

#[derive(Clone, Debug)]
pub struct Station {
    pub zone: TimeZone,
    pub step: Option<i64>,
    pub stamps_end: bool,
    /// By stamp. `None` is a missing or withdrawn reading.
    pub readings: BTreeMap<i64, Option<Exact>>,
}

impl Station {
    /// The second in which a reading with this stamp lies.
    pub fn second(&self, stamp: i64) -> i64 {
        stamp - i64::from(self.stamps_end)
    }

    pub fn date(&self, second: i64) -> Date {
        self.zone.to_datetime(Timestamp::from_second(second).unwrap()).date()
    }

    pub fn can_give(&self, period: Period) -> bool {
        let longest = match period {
            Period::Quarter => QUARTER,
            Period::Hour | Period::EightHours | Period::DayMaxHour | Period::DayMax8h => HOUR,
            Period::Day => DAY,
            Period::Month | Period::Year => i64::MAX,
        };
        self.step.unwrap_or(0) <= longest
    }

    /// Whether nothing more is expected for a period that needs the readings up to `end`. The
    /// clock has closed the years before 2025, and none after 2099.
    pub fn has_closed(&self, span: &Span, end: i64, period: Period) -> bool {
        let last = self.second(*self.readings.keys().next_back().unwrap());
        let first_mean = if period == Period::Quarter { QUARTER } else { HOUR };
        span.date.year() < 2025
            || match self.step {
                Some(DAY) => self.date(last) >= self.date(end - 1),
                step => last >= end - step.unwrap_or(first_mean / 4),
            }
    }

    /// The quarters of an hour of `year`, with no values.
    fn quarters(&self, year: i16) -> Vec<Span> {
        let near = format!("{}-12-30T00:00Z", year - 1).parse::<Timestamp>().unwrap().as_second();
        let starts = (near..near + 370 * DAY).step_by(QUARTER as usize);
        let all = starts.map(|start| Span {
            start,
            end: start + QUARTER,
            date: self.date(start),
            value: None,
        });
        all.filter(|quarter| quarter.date.year() == year).collect()
    }

    /// The mean of the readings from `start` to `end`, if they fill enough slots.
    fn direct(&self, start: i64, end: i64, capture: usize) -> Option<Exact> {
        let slot = self.step.unwrap_or((end - start) / 4);
        let shift = i64::from(self.stamps_end);
        let (mut slots, mut values) = (Vec::new(), Vec::new());
        for (&stamp, value) in self.readings.range(start + shift..end + shift) {
            if let Some(value) = value {
                slots.push((self.second(stamp) - start) / slot);
                values.push(value.clone());
            }
        }
        slots.dedup();
        let expected = ((end - start) / slot).max(1) as usize;
        mean(&values).filter(|_| enough(slots.len(), expected, capture))
    }

    pub fn hour(&self, start: i64, capture: usize) -> Option<Exact> {
        self.direct(start, start + HOUR, capture)
    }

    /// The valid ones of the 8 hours from `start`.
    pub fn eight_hours(&self, start: i64, capture: usize) -> Vec<Exact> {
        (0..8).filter_map(|hour| self.hour(start + hour * HOUR, capture)).collect()
    }

    fn window(&self, last_hour: i64, capture: usize) -> Option<Exact> {
        let hours = self.eight_hours(last_hour - 7 * HOUR, capture);
        mean(&hours).filter(|_| enough(hours.len(), 8, capture))
    }

    fn day(&self, period: Period, start: i64, end: i64, capture: usize) -> Option<Exact> {
        if !self.can_give(Period::Hour) {
            return self.direct(start, end, capture);
        }
        let starts = (start..end).step_by(HOUR as usize);
        let mut parts: Vec<Exact> =
            starts.clone().filter_map(|hour| self.hour(hour, capture)).collect();
        if period == Period::DayMax8h && !parts.is_empty() {
            parts = starts.clone().filter_map(|hour| self.window(hour, capture)).collect();
        }
        let value = if period == Period::Day { mean(&parts) } else { parts.iter().max().cloned() };
        value.filter(|_| enough(parts.len(), starts.count(), capture))
    }

    /// The periods of `year`. For [`Period::Year`], the hours or days that make up its mean.
    pub fn spans(&self, period: Period, year: i16, capture: usize) -> Vec<Span> {
        if period == Period::Month {
            let month = |parts: &[Span]| {
                let is_valid = enough(valid(parts).len(), parts.len(), capture);
                let whole = joined(parts);
                Span { value: whole.value.filter(|_| is_valid), ..whole }
            };
            let parts = self.spans(Period::Year, year, capture);
            return parts.chunk_by(|a, b| a.date.month() == b.date.month()).map(month).collect();
        }
        let period = match period {
            Period::Year if self.can_give(Period::Hour) => Period::Hour,
            Period::Year => Period::Day,
            other => other,
        };
        let quarters = self.quarters(year);
        let groups: Vec<&[Span]> = match period {
            Period::Quarter => quarters.chunks(1).collect(),
            Period::Hour | Period::EightHours => quarters.chunks(4).collect(),
            _ => quarters.chunk_by(|a, b| a.date == b.date).collect(),
        };
        let span = |group: &[Span]| {
            let (start, end) = (group[0].start, group[group.len() - 1].end);
            let value = match period {
                Period::Quarter | Period::Hour => self.direct(start, end, capture),
                Period::EightHours => self.window(start + 7 * HOUR, capture),
                _ => self.day(period, start, end, capture),
            };
            Span { start, end, date: group[0].date, value }
        };
        groups.into_iter().map(span).collect()
    }
}

/// The month or year that `parts` make up, as one period.
pub fn joined(parts: &[Span]) -> Span {
    Span { end: parts[parts.len() - 1].end, value: mean(&valid(parts)), ..parts[0].clone() }
}
