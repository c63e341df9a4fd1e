//! A timed series as averaging sees it: values at the instants to which they belong.

use std::{ops::Range, sync::Arc};

use jiff::tz::TimeZone;

use super::{calendar, quantity};
use crate::{
    assess::{
        Period, limits,
        period::{HOUR_NANOS, QUARTER_NANOS},
    },
    model::{Decimal, Extent, Metadata, Pollutant, Query, Stamps, Step, Time, TimeRange, Zone},
    series::Series,
};

/// A snapshot of a timed series.
pub(crate) struct TimedSeries {
    series: Arc<Series>,
    /// Positions from this index on are ignored.
    len: usize,
    /// The instant of the series' last position. A snapshot of a part of the series may lack it.
    pub(crate) last: Option<i64>,
    pub(crate) metadata: Metadata,
    pub(crate) zone: Zone,
    /// A reading stamped at the end of its interval belongs one nanosecond before its stamp.
    pub(crate) lag: i64,
    /// Set if each reading is a day's maximum: of which pollutant, and over which period.
    pub(crate) maximum: Option<(Pollutant, Period)>,
}

impl TimedSeries {
    /// The error says, for people, why the series cannot be averaged.
    pub(crate) fn new(series: &Arc<Series>) -> Result<Self, String> {
        let metadata = series.metadata().ok_or("its readings have no times")?.clone();
        if series.len() == 0 {
            return Err("it has no readings".to_owned());
        }
        Ok(Self::part(series.clone(), metadata))
    }

    /// `series` has some of the readings, or none, of a series with this metadata.
    pub(crate) fn part(series: Arc<Series>, metadata: Metadata) -> Self {
        let zone = metadata.zone.clone().unwrap_or_else(Zone::utc);
        let lag = i64::from(metadata.stamps == Some(Stamps::End));
        let daily = metadata.pollutant.as_ref().filter(|_| metadata.step == Some(Step::DAY));
        let maximum = daily.and_then(quantity::daily_maximum);
        let len = series.len();
        let mut timed = Self { series, len, last: None, metadata, zone, lag, maximum };
        timed.last = len.checked_sub(1).map(|last| timed.instant(last));
        timed
    }

    /// Ignores the positions from the first one whose instant `is_late`, and returns that instant.
    pub(crate) fn truncate(&mut self, is_late: impl Fn(&Self, i64) -> bool) -> Option<i64> {
        self.last.filter(|&last| is_late(self, last))?;
        let (mut kept, mut late) = (0, self.len - 1);
        while kept < late {
            let middle = kept.midpoint(late);
            if is_late(self, self.instant(middle)) { late = middle } else { kept = middle + 1 }
        }
        (self.len, self.last) = (kept, kept.checked_sub(1).map(|last| self.instant(last)));
        Some(self.instant(kept))
    }

    /// Why its readings cannot give `period`, if they cannot.
    pub(crate) fn refusal(&self, period: Period) -> Option<String> {
        let is_given = self.maximum.as_ref().is_some_and(|(_, own)| *own == period);
        period.refusal(self.metadata.step).filter(|_| !is_given)
    }

    /// The time that one reading stands for. With no regular step, a quarter of what it is
    /// averaged to first.
    pub(crate) fn slot(&self, period: Period) -> i64 {
        let first = if period == Period::QuarterHour { QUARTER_NANOS } else { HOUR_NANOS };
        self.metadata.step.map_or(first / 4, Step::nanos)
    }

    /// The series holds the last slot of each period that ends by this instant, or a later slot.
    pub(crate) fn filled_until(&self, period: Period) -> i64 {
        match self.last {
            Some(last) if self.metadata.step == Some(Step::DAY) => self.midnight_after(last),
            Some(last) => last + self.slot(period),
            None => Time::MIN.nanos(),
        }
    }

    /// When the interval of the reading at `instant` ends. With no step, that is its stamp.
    pub(crate) fn interval_end(&self, instant: i64) -> i64 {
        match self.metadata.step.filter(|_| self.lag == 0) {
            Some(Step::DAY) => self.midnight_after(instant),
            Some(step) => instant + step.nanos(),
            None => instant + self.lag,
        }
    }

    fn midnight_after(&self, instant: i64) -> i64 {
        let next = calendar::date_of(instant, self.rules()).tomorrow().expect("a Time leaves room");
        calendar::instant_of(next.into(), self.rules())
    }

    pub(crate) fn rules(&self) -> &TimeZone {
        self.zone.rules()
    }

    pub(crate) fn instant(&self, index: usize) -> i64 {
        self.series.times(index..index + 1)[0].nanos() - self.lag
    }

    /// From the first position up to just past the last. It has at least one.
    pub(crate) fn extent(&self) -> Range<i64> {
        self.instant(0)..self.instant(self.len - 1) + 1
    }

    /// The indexes of the positions that belong to `instants`.
    pub(crate) fn span(&self, instants: Range<i64>) -> Range<usize> {
        let start = self.count_before(instants.start);
        start..self.count_before(instants.end).max(start)
    }

    fn count_before(&self, instant: i64) -> usize {
        match Time::from_nanos(instant.into()) {
            _ if self.len == 0 => 0,
            Ok(end) => {
                let before = TimeRange { start: None, end: Some(end) };
                self.series.span(before).expect("the series is timed").end.min(self.len)
            }
            Err(_) if instant < 0 => 0,
            Err(_) => self.len,
        }
    }

    /// Visits the readings of `span` that are not missing, in order, a bounded piece at a time.
    #[inline]
    pub(crate) fn scan(&self, span: Range<usize>, mut visit: impl FnMut(i64, Decimal)) {
        for start in span.clone().step_by(limits::READINGS_PER_FETCH) {
            let piece = start..span.end.min(start + limits::READINGS_PER_FETCH);
            let (times, readings) = (self.series.times(piece.clone()), self.series.readings(piece));
            for (time, reading) in times.into_iter().zip(readings) {
                if let Some(value) = reading.value() {
                    visit(time.nanos() - self.lag, value);
                }
            }
        }
    }

    /// The years that have a reading, ascending. Years between them cost nothing.
    pub(crate) fn years(&self) -> Vec<i16> {
        let (mut years, mut next) = (Vec::new(), 0);
        while next < self.len {
            let year = calendar::year_of(self.instant(next), self.rules());
            let end = self.count_before(calendar::year_start(year + 1, self.rules()));
            if count_readings(&self.series, next..end, Decimal::default()).1 > 0 {
                years.push(year);
            }
            next = end;
        }
        years
    }
}

/// The readings of `span` above `threshold`, and those present, from the index.
pub(crate) fn count_readings(
    series: &Series,
    span: Range<usize>,
    threshold: Decimal,
) -> (u64, u64) {
    let query = Query { extent: Extent::Indexes(span), threshold };
    let counts = series.count_above(&[query]).expect("the span lies in the series");
    (counts.above[0] as u64, counts.present[0] as u64)
}
