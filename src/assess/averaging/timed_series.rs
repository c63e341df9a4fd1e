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

/// A snapshot of a timed series that has at least one position.
pub(crate) struct TimedSeries {
    series: Arc<Series>,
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
        let zone = metadata.zone.clone().unwrap_or_else(Zone::utc);
        let lag = i64::from(metadata.stamps == Some(Stamps::End));
        let daily = metadata.pollutant.as_ref().filter(|_| metadata.step == Some(Step::DAY));
        let maximum = daily.and_then(quantity::daily_maximum);
        Ok(Self { series: series.clone(), metadata, zone, lag, maximum })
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
        let last = self.instant(self.series.len() - 1);
        if self.metadata.step != Some(Step::DAY) {
            return last + self.slot(period);
        }
        let next = calendar::date_of(last, self.rules()).tomorrow().expect("a Time leaves room");
        calendar::instant_of(next.into(), self.rules())
    }

    pub(crate) fn rules(&self) -> &TimeZone {
        self.zone.rules()
    }

    pub(crate) fn instant(&self, index: usize) -> i64 {
        self.series.times(index..index + 1)[0].nanos() - self.lag
    }

    /// From the first position up to just past the last.
    pub(crate) fn extent(&self) -> Range<i64> {
        self.instant(0)..self.instant(self.series.len() - 1) + 1
    }

    /// The indexes of the positions that belong to `instants`.
    pub(crate) fn span(&self, instants: Range<i64>) -> Range<usize> {
        let start = self.count_before(instants.start);
        start..self.count_before(instants.end).max(start)
    }

    fn count_before(&self, instant: i64) -> usize {
        match Time::from_nanos(instant.into()) {
            Ok(end) => {
                let before = TimeRange { start: None, end: Some(end) };
                self.series.span(before).expect("the series is timed").end
            }
            Err(_) if instant < 0 => 0,
            Err(_) => self.series.len(),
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
        while next < self.series.len() {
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
