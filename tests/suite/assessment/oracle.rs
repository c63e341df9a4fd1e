//! The method of `docs/method.md` in plain rational arithmetic. It shares no code with the crate,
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
    Day,
    DayMaxHour,
    DayMax8h,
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
            Period::Hour | Period::DayMaxHour | Period::DayMax8h => HOUR,
            Period::Day => DAY,
            Period::Year => i64::MAX,
        };
        self.step.unwrap_or(0) <= longest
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

    fn hour(&self, start: i64, capture: usize) -> Option<Exact> {
        self.direct(start, start + HOUR, capture)
    }

    fn window(&self, last_hour: i64, capture: usize) -> Option<Exact> {
        let hours: Vec<Exact> =
            (0..8).filter_map(|back| self.hour(last_hour - back * HOUR, capture)).collect();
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
        let period = match period {
            Period::Year if self.can_give(Period::Hour) => Period::Hour,
            Period::Year => Period::Day,
            other => other,
        };
        let quarters = self.quarters(year);
        let groups: Vec<&[Span]> = match period {
            Period::Quarter => quarters.chunks(1).collect(),
            Period::Hour => quarters.chunks(4).collect(),
            _ => quarters.chunk_by(|a, b| a.date == b.date).collect(),
        };
        let span = |group: &[Span]| {
            let (start, end) = (group[0].start, group[group.len() - 1].end);
            let value = match period {
                Period::Quarter | Period::Hour => self.direct(start, end, capture),
                _ => self.day(period, start, end, capture),
            };
            Span { start, end, date: group[0].date, value }
        };
        groups.into_iter().map(span).collect()
    }
}

/// The year that `parts` make up, as one period.
pub fn whole_year(parts: &[Span]) -> Span {
    Span { end: parts[parts.len() - 1].end, value: mean(&valid(parts)), ..parts[0].clone() }
}

#[derive(Clone, Copy, Debug)]
pub enum Demand {
    Allowed(usize),
    Mean,
    Highest(usize),
    /// In tenths of a percent.
    Percentile(i64),
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub period: Period,
    pub limit: Exact,
    pub round_to: Option<Exact>,
    /// From the station's unit to the rule's.
    pub factor: Exact,
    pub demand: Demand,
    pub capture: usize,
    pub year_capture: usize,
    pub years: i16,
}

#[derive(Debug)]
pub struct Figures {
    pub above: Vec<Span>,
    pub valid: usize,
    pub expected: usize,
    pub value: Option<Exact>,
}

impl Rule {
    fn is_exceeded_by(&self, value: &Exact) -> bool {
        self.round_to.as_ref().map_or(value.clone(), |step| rounded(value, step)) > self.limit
    }

    pub fn figures(&self, station: &Station, year: i16) -> Figures {
        let mut spans = station.spans(self.period, year, self.capture);
        for value in spans.iter_mut().filter_map(|span| span.value.as_mut()) {
            *value *= &self.factor;
        }
        let (valid_count, expected) = (valid(&spans).len(), spans.len());
        if self.period == Period::Year {
            spans = vec![whole_year(&spans)];
        }
        let mut values = valid(&spans);
        values.sort();
        let value = match self.demand {
            Demand::Mean => mean(&values),
            Demand::Allowed(allowed) => values.iter().rev().nth(allowed).cloned(),
            Demand::Highest(rank) => values.iter().rev().nth(rank - 1).cloned(),
            Demand::Percentile(tenths) => {
                let rank = ratio(tenths * values.len() as i64, 1_000).round().to_integer();
                values.get(usize::try_from(rank).unwrap().max(1) - 1).cloned()
            }
        };
        spans.retain(|span| span.value.as_ref().is_some_and(|value| self.is_exceeded_by(value)));
        Figures { above: spans, valid: valid_count, expected, value }
    }

    /// `years` are those that the rule looks at, ending with the one to judge.
    pub fn verdict(&self, years: &[Figures]) -> &'static str {
        if years[years.len() - 1].valid == 0 {
            return "VERDICT_INCOMPLETE";
        }
        if years.iter().any(|year| year.valid == 0) {
            return "VERDICT_INDICATIVE";
        }
        let broken = match self.demand {
            Demand::Allowed(allowed) => Some(
                years.iter().map(|year| year.above.len()).sum::<usize>() > allowed * years.len(),
            ),
            _ => {
                let values: Option<Vec<Exact>> =
                    years.iter().map(|year| year.value.clone()).collect();
                values.and_then(|values| mean(&values)).map(|value| self.is_exceeded_by(&value))
            }
        };
        let full = years.iter().all(|year| enough(year.valid, year.expected, self.year_capture));
        match broken {
            Some(true) => "VERDICT_FAIL",
            Some(false) if full => "VERDICT_PASS",
            _ => "VERDICT_INCOMPLETE",
        }
    }
}
