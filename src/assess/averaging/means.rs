//! The means of one series over the periods of one year. `docs/method.md` gives the rules.

use std::sync::Arc;

use super::{calendar::Calendar, timed_series::TimedSeries};
use crate::{
    assess::{
        Percent, Period, Ratio, limits,
        period::{HOUR_NANOS, QUARTER_NANOS},
    },
    model::Step,
};

const WINDOW_HOURS: usize = 8;
/// The first windows of a year reach this far into the year before.
const LEAD_HOURS: usize = WINDOW_HOURS - 1;

/// One period: its value, and how many of the parts that it is made of are there.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mean {
    /// `None` when too few parts are there.
    pub(crate) value: Option<Ratio>,
    pub(crate) present: u64,
    pub(crate) expected: u64,
}

impl Mean {
    #[inline]
    pub(crate) fn new(
        present: u64,
        expected: u64,
        capture: Percent,
        value: impl FnOnce() -> Ratio,
    ) -> Self {
        Self { value: capture.is_met(present, expected).then(value), present, expected }
    }
}

/// Averages one series-year, and keeps what it has worked out for the next rule that needs it.
pub(crate) struct Averager {
    series: Arc<TimedSeries>,
    pub(crate) calendar: Arc<Calendar>,
    kept: Vec<(Period, Percent, Arc<PeriodMeans>)>,
}

/// One [`Mean`] for each period of the year, in order.
pub(crate) struct PeriodMeans {
    all: Vec<Mean>,
    /// Hours come with some from the year before.
    lead: usize,
}

impl std::ops::Deref for PeriodMeans {
    type Target = [Mean];

    fn deref(&self) -> &[Mean] {
        &self.all[self.lead..]
    }
}

impl Averager {
    pub(crate) fn new(series: Arc<TimedSeries>, calendar: Arc<Calendar>) -> Self {
        Self { series, calendar, kept: Vec::new() }
    }

    /// `capture` holds at every stage below a year. The year's own mean is given whenever it has
    /// any data, since a thin year can still break a limit.
    ///
    /// The series' step must be fine enough: see [`Period::refusal`].
    pub(crate) fn means(&mut self, period: Period, capture: Percent) -> Arc<PeriodMeans> {
        let kept = self.kept.iter().find(|kept| (kept.0, kept.1) == (period, capture));
        if let Some((_, _, means)) = kept {
            return means.clone();
        }
        let lead = if period == Period::Hour { LEAD_HOURS } else { 0 };
        let means = Arc::new(PeriodMeans { all: self.average(period, capture), lead });
        if self.kept.len() == limits::KEPT_AVERAGINGS {
            self.kept.remove(0);
        }
        self.kept.push((period, capture, means.clone()));
        means
    }

    fn average(&mut self, period: Period, capture: Percent) -> Vec<Mean> {
        let step = self.series.metadata.step;
        let has_hours = step.is_none_or(|step| step <= Step::HOUR);
        let has_days = step.is_none_or(|step| step <= Step::DAY);
        let anything = Percent::whole(0);
        match period {
            Period::QuarterHour => self.gather(period, QUARTER_NANOS / 4, capture),
            Period::Hour => self.gather(period, HOUR_NANOS / 4, capture),
            Period::Day if has_hours => self.by_day(capture, |hours, _| mean_of(hours, capture)),
            Period::Day => self.gather(period, 0, capture),
            Period::DayMaxHour => self.by_day(capture, |hours, _| highest_of(hours, capture)),
            Period::DayMax8h => {
                self.by_day(capture, |hours, before| highest_window(before, hours, capture))
            }
            Period::Year if has_days => {
                let parts = if has_hours { Period::Hour } else { Period::Day };
                vec![mean_of(&self.means(parts, capture), anything)]
            }
            Period::Year => self.gather(period, 0, anything),
            Period::Reading => unreachable!("readings are not averaged"),
        }
    }

    /// Gives `combine` the hours of each day, and the [`LEAD_HOURS`] before them.
    fn by_day(
        &mut self,
        capture: Percent,
        combine: impl Fn(&[Mean], &[Mean]) -> Mean,
    ) -> Vec<Mean> {
        let hours = self.means(Period::Hour, capture);
        let mut rest = &hours.all[..];
        let day = |length| {
            let (before, own) = rest[..LEAD_HOURS + length].split_at(LEAD_HOURS);
            rest = &rest[length..];
            combine(own, before)
        };
        self.calendar.hours_of_days().map(day).collect()
    }

    /// The plain mean of the readings in each period. Capture counts the slots that hold one: a
    /// slot is the series' step or, when it has none, `irregular_slot`.
    fn gather(&self, period: Period, irregular_slot: i64, capture: Percent) -> Vec<Mean> {
        let mut edges = self.calendar.edges(period);
        if period == Period::Hour {
            let lead = (1..=LEAD_HOURS as i64).rev().map(|back| edges[0] - back * HOUR_NANOS);
            edges.splice(..0, lead.collect::<Vec<_>>());
        }
        let slot = self.series.metadata.step.map_or(irregular_slot, Step::nanos);
        let mut sums = vec![PeriodSum::default(); edges.len() - 1];
        // The period in hand, and where its latest slot that holds a reading ends.
        let (mut index, mut slot_end) = (0, edges[0]);
        self.series.scan(self.series.span(edges[0]..edges[sums.len()]), |instant, value| {
            while instant >= edges[index + 1] {
                index += 1;
                slot_end = edges[index];
            }
            let period = &mut sums[index];
            period.sum += i128::from(value.nanos());
            period.readings += 1;
            if instant >= slot_end {
                period.slots += 1;
                slot_end += (whole_times(instant - slot_end, slot) + 1) * slot;
            }
        });
        let mean = |(period, edges): (&PeriodSum, &[i64])| {
            let expected = whole_times(edges[1] - edges[0], slot).max(1) as u64;
            let value = || Ratio::new(period.sum, period.readings);
            Mean::new(period.slots.min(expected), expected, capture, value)
        };
        sums.iter().zip(edges.windows(2)).map(mean).collect()
    }
}

/// The readings of one period.
#[derive(Clone, Copy, Default)]
struct PeriodSum {
    sum: i128,
    readings: u64,
    slots: u64,
}

/// `length / slot`, with no division for the two answers that regular data gives.
#[inline]
fn whole_times(length: i64, slot: i64) -> i64 {
    if length <= slot { i64::from(length == slot) } else { length / slot }
}

/// The values of the periods that are valid.
pub(crate) fn values(means: &[Mean]) -> impl Iterator<Item = &Ratio> + Clone {
    means.iter().filter_map(|mean| mean.value.as_ref())
}

pub(crate) fn mean_of(parts: &[Mean], capture: Percent) -> Mean {
    let (mut sum, mut present) = (Ratio::ZERO, 0);
    for value in values(parts) {
        sum.add(value);
        present += 1;
    }
    Mean::new(present, parts.len() as u64, capture, || sum.divided_by(present))
}

fn highest_of(parts: &[Mean], capture: Percent) -> Mean {
    let highest = || values(parts).max().expect("capture is never met by nothing").clone();
    Mean::new(values(parts).count() as u64, parts.len() as u64, capture, highest)
}

/// The highest mean of the 8-hour windows that end with each of `hours`.
fn highest_window(before: &[Mean], hours: &[Mean], capture: Percent) -> Mean {
    let expected = hours.len() as u64;
    // Under a low capture the evening before could otherwise make a day out of no data.
    if values(hours).next().is_none() {
        return Mean { value: None, present: 0, expected };
    }
    let (mut sum, mut count) = (Ratio::ZERO, values(before).count() as u64);
    values(before).for_each(|value| sum.add(value));
    let (mut highest, mut windows) = (None::<Ratio>, 0);
    for (entering, leaving) in hours.iter().zip(before.iter().chain(hours)) {
        if let Some(value) = &entering.value {
            sum.add(value);
            count += 1;
        }
        if capture.is_met(count, WINDOW_HOURS as u64) {
            let mean = sum.divided_by(count);
            if highest.as_ref().is_none_or(|highest| mean > *highest) {
                highest = Some(mean);
            }
            windows += 1;
        }
        if let Some(value) = &leaving.value {
            sum.subtract(value);
            count -= 1;
        }
    }
    Mean::new(windows, expected, capture, || highest.expect("capture is never met by nothing"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        assess::fixtures::{Fixture, MINUTE},
        model::Stamps,
    };

    /// The periods of 2024 that have any data, as "index: value present/expected".
    fn averaged(fixture: &Fixture, period: Period) -> Vec<String> {
        let series = Arc::new(TimedSeries::new(&fixture.series()).unwrap());
        let calendar = Arc::new(Calendar::new(2024, series.rules()));
        let means = Averager::new(series, calendar).means(period, Percent::USUAL_CAPTURE);
        let shown = means.iter().enumerate().filter(|(_, mean)| mean.present > 0);
        shown
            .map(|(index, Mean { value, present, expected })| {
                let value = value.as_ref().map_or("-".to_owned(), Ratio::to_text);
                format!("{index}: {value} {present}/{expected}")
            })
            .collect()
    }

    #[test]
    fn a_day_needs_18_of_its_24_hours() {
        let fixture = Fixture::hourly("PM10")
            .run("2024-01-01T00:00Z", &["60"; 17])
            .run("2024-01-02T00:00Z", &["60"; 18]);
        assert_eq!(averaged(&fixture, Period::Day), ["0: - 17/24", "1: 60 18/24"]);
    }

    #[test]
    fn a_midnight_stamp_at_the_end_of_its_hour_closes_the_day_before() {
        let mut fixture = Fixture::hourly("PM10")
            .run("2024-01-01T01:00Z", &["0"; 23])
            .run("2024-01-02T00:00Z", &["24"]);
        assert_eq!(averaged(&fixture, Period::Day), ["0: 0 23/24", "1: - 1/24"]);
        fixture.metadata.stamps = Some(Stamps::End);
        assert_eq!(averaged(&fixture, Period::Day), ["0: 1 24/24"]);
    }

    #[test]
    fn capture_is_counted_against_the_hours_that_the_day_has() {
        let fixture = Fixture::hourly("PM10")
            .in_zone("Europe/Warsaw")
            .run("2024-03-31T00:00+01", &["1"; 18])
            .run("2024-10-27T00:00+02", &["1"; 18]);
        assert_eq!(averaged(&fixture, Period::Day), ["90: 1 18/23", "300: - 18/25"]);
    }

    #[test]
    fn a_daily_reading_fills_its_day_however_long_that_is() {
        let fixture = Fixture::daily("PM10")
            .in_zone("Europe/Warsaw")
            .run("2024-03-31T00:00+01", &["1"])
            .run("2024-10-27T00:00+02", &["2"]);
        assert_eq!(averaged(&fixture, Period::Day), ["90: 1 1/1", "300: 2 1/1"]);
        assert_eq!(averaged(&fixture, Period::Year), ["0: 1.5 2/366"]);
    }

    #[test]
    fn a_day_is_the_mean_of_its_hours_and_not_of_its_readings() {
        let fixture = Fixture::every(15 * MINUTE, "PM10")
            .run("2024-01-01T00:00Z", &["0"; 4 * 17])
            .run("2024-01-01T17:00Z", &["18"; 3])
            .run("2024-01-01T18:00Z", &["999"; 2]);
        assert_eq!(averaged(&fixture, Period::Day), ["0: 1 18/24"]);
    }

    #[test]
    fn readings_that_share_a_slot_fill_it_once() {
        let mut fixture = Fixture::every(MINUTE, "PM10")
            .run("2024-01-01T00:01Z", &["1"; 20])
            .run("2024-01-01T01:14Z", &["1"; 17]);
        fixture.metadata.step = None;
        assert_eq!(averaged(&fixture, Period::Hour), ["0: - 2/4", "1: 1 3/4"]);
        fixture.metadata.step = Step::from_nanos((10 * MINUTE).into()).ok();
        assert_eq!(averaged(&fixture, Period::Hour), ["0: - 3/6", "1: - 3/6"]);
    }

    #[test]
    fn a_window_belongs_to_the_day_in_which_it_ends_even_across_new_year() {
        let fixture = Fixture::hourly("O3")
            .run("2023-12-31T16:00Z", &["999", "80", "80", "80", "80", "80", "80", "80"])
            .run("2024-01-01T00:00Z", &["0"; 24]);
        assert_eq!(averaged(&fixture, Period::DayMax8h), ["0: 70 24/24"]);
    }

    #[test]
    fn a_day_needs_18_windows_of_6_hours() {
        let hours = |count| Fixture::hourly("O3").run("2024-01-01T00:00Z", &vec!["5"; count]);
        assert_eq!(averaged(&hours(20), Period::DayMax8h), ["0: - 17/24"]);
        assert_eq!(averaged(&hours(21), Period::DayMax8h), ["0: 5 18/24"]);
    }
}
