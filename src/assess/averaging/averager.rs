//! Averages one series over the periods of one year. `docs/method.md` gives the rules.

use std::{ops::Range, sync::Arc};

use jiff::civil::Date;

use super::{
    calendar::Calendar,
    means::{
        Maximum, Mean, PeriodMeans, Placement, WINDOW_HOURS, for_each_window, open_after, values,
    },
    season::{DailyHours, Season},
    timed_series::TimedSeries,
};
use crate::{
    assess::{Percent, Period, Ratio, cutoff::Cutoff, limits, period::HOUR_NANOS},
    model::{Step, Time},
};

/// Windows reach this many hours into the year before or after.
const MARGIN_HOURS: usize = WINDOW_HOURS - 1;
pub(crate) const MARGIN_NANOS: i64 = MARGIN_HOURS as i64 * HOUR_NANOS;

/// How a year's means are made.
#[derive(Clone, PartialEq)]
pub(crate) struct Averaging {
    pub(crate) period: Period,
    /// Holds at every stage below a day.
    pub(crate) capture: Percent,
    /// Holds for a day that is made of hours, and for a month.
    pub(crate) day_capture: Percent,
    /// A day's 8-hour windows are those that start in it from this hour on, and not those that end
    /// in it.
    pub(crate) window_start: Option<u8>,
    /// A maximum or a window with too little data is still valid above this, in the series' unit.
    pub(crate) keep_above: Option<Cutoff>,
    /// Of all hours, only these.
    pub(crate) selection: Option<(Season, DailyHours)>,
}

impl Averaging {
    pub(crate) fn plain(period: Period, capture: Percent) -> Self {
        let day_capture = capture;
        Self { period, capture, day_capture, window_start: None, keep_above: None, selection: None }
    }

    /// The same, but a day with any hour has a value.
    pub(crate) fn with_all_days(&self) -> Self {
        Self { day_capture: Percent::whole(0), ..self.clone() }
    }

    /// Whether its windows reach past the end of their period, with readings of this step.
    pub(crate) fn looks_ahead(&self, step: Option<Step>) -> bool {
        self.period == Period::EightHours
            || (self.window_start.is_some() && Period::Hour.refusal(step).is_none())
    }

    /// How many periods it has in `calendar`.
    pub(crate) fn period_count(&self, calendar: &Calendar) -> usize {
        match &self.selection {
            Some((season, hours)) => {
                selected_hours(calendar, *season, hours).map(|(_, span)| span.len()).sum()
            }
            None => calendar.offsets(self.period)[calendar.dates.len()],
        }
    }
}

/// What a month or a year of such readings is the mean of, unless it is that of the readings.
pub(crate) fn parts_of_year(step: Option<Step>) -> Option<Period> {
    [Period::Hour, Period::Day].into_iter().find(|period| period.refusal(step).is_none())
}

/// Averages one series-year, and keeps what it has worked out for the next rule that needs it.
pub(crate) struct Averager {
    pub(crate) series: Arc<TimedSeries>,
    pub(crate) calendar: Arc<Calendar>,
    /// The days from the first to the last that a reading counts in, and how many come before
    /// them. No other day is averaged.
    measured: Arc<Calendar>,
    first_measured: usize,
    /// Without it, open periods are taken as they stand.
    now: Option<Time>,
    kept: Vec<(Averaging, Arc<PeriodMeans>)>,
    /// The latest result of [`Averager::hours_by_month`].
    monthly: Option<(Averaging, [(u64, u64); 12])>,
}

impl Averager {
    pub(crate) fn new(
        series: Arc<TimedSeries>,
        calendar: Arc<Calendar>,
        now: Option<Time>,
    ) -> Self {
        const REACH: i64 = MARGIN_NANOS + HOUR_NANOS;
        let (span, all) =
            (series.span(calendar.start() - REACH..calendar.end() + REACH), calendar.dates.len());
        let days = match span.clone().last() {
            Some(last) => calendar
                .days_in(series.instant(span.start) - REACH..series.instant(last) + REACH + 1),
            None => 0..all.min(1),
        };
        let first_measured = days.start;
        let measured =
            if days.len() == all { calendar.clone() } else { calendar.part(days).into() };
        Self { series, calendar, measured, first_measured, now, kept: Vec::new(), monthly: None }
    }

    /// The same series at the same time, in other days.
    pub(crate) fn over(&self, calendar: Calendar) -> Self {
        Self::new(self.series.clone(), Arc::new(calendar), self.now)
    }

    /// An averager for only these of its days. `known` keeps it for whoever asks next.
    pub(crate) fn part<'a>(&self, days: Range<usize>, known: &'a mut Vec<Self>) -> &'a mut Self {
        let dates = &self.calendar.dates[days.clone()];
        let at = known.iter().position(|it| it.calendar.dates == dates).unwrap_or_else(|| {
            known.push(self.over(self.calendar.part(days)));
            known.len() - 1
        });
        &mut known[at]
    }

    /// The year's own mean is given whenever it has any data.
    ///
    /// The series' step must be fine enough: see [`TimedSeries::refusal`].
    pub(crate) fn means(&mut self, averaging: &Averaging) -> Arc<PeriodMeans> {
        if let Some((_, means)) = self.kept.iter().find(|kept| kept.0 == *averaging) {
            return means.clone();
        }
        let means = Arc::new(match &averaging.selection {
            Some((season, hours)) => self.select(averaging.capture, *season, hours),
            None => {
                let held = self.average(averaging);
                self.placed(held, averaging)
            }
        });
        if self.kept.len() == limits::KEPT_AVERAGINGS {
            self.kept.remove(0);
        }
        self.kept.push((averaging.clone(), means.clone()));
        means
    }

    /// The values of the last `count` periods of the year before, or none if they hold no reading.
    /// They are days at the longest.
    pub(crate) fn preceding(&self, averaging: &Averaging, count: usize) -> Vec<Option<Ratio>> {
        let days = if averaging.period.is_daily() { count as i16 } else { 2 };
        let calendar = Calendar::last_days(self.calendar.year - 1, days, self.series.rules());
        if self.series.span(calendar.start()..calendar.end() + MARGIN_NANOS).is_empty() {
            return Vec::new();
        }
        let means = self.over(calendar).means(averaging);
        (means.len().saturating_sub(count)..means.len())
            .map(|at| means.value(at).cloned())
            .collect()
    }

    /// For each month, the valid ones and all of the hours that `averaging` selects.
    pub(crate) fn hours_by_month(&mut self, averaging: Averaging) -> [(u64, u64); 12] {
        if let Some((_, months)) = self.monthly.as_ref().filter(|known| known.0 == averaging) {
            return *months;
        }
        let (all, mut months) =
            (self.means(&Averaging::plain(Period::Hour, averaging.capture)), [(0, 0); 12]);
        if let Some((season, hours)) = &averaging.selection {
            for (date, span) in selected_hours(&self.calendar, *season, hours) {
                let month = &mut months[date.month() as usize - 1];
                *month = (month.0 + all.valid_in(span.clone()) as u64, month.1 + span.len() as u64);
            }
        }
        self.monthly.insert((averaging, months)).1
    }

    /// Frees the averagings that are too large to hold while later years are worked on.
    pub(crate) fn shrink(&mut self) {
        self.kept.retain(|(_, means)| means.held().len() <= limits::PERIODS_KEPT_ACROSS_YEARS);
    }

    /// The periods that end by this instant are closed: the series holds their last slot or a
    /// later one, or the clock is a day past their end.
    pub(crate) fn closed_until(&self, averaging: &Averaging) -> i64 {
        let Some(now) = self.now else { return i64::MAX };
        let looks_ahead = averaging.looks_ahead(self.series.metadata.step);
        let overhang = if looks_ahead { MARGIN_NANOS } else { 0 };
        (self.series.filled_until(averaging.period) - overhang).max(now.nanos() - Step::DAY.nanos())
    }

    /// Puts the means of [`Self::edges`] in their year. A year's mean so far is kept.
    fn placed(&self, mut held: Vec<Mean>, averaging: &Averaging) -> PeriodMeans {
        let (period, until) = (averaging.period, self.closed_until(averaging));
        let offsets = self.calendar.offsets(period);
        let len = offsets[self.calendar.dates.len()];
        let first = if period.is_longer_than_day() { 0 } else { offsets[self.first_measured] };
        let mut closed = len;
        if period != Period::Year && until < self.calendar.end() + MARGIN_NANOS {
            open_after(&mut held, self.edges(period)[1..].partition_point(|&end| end <= until));
            closed = self.calendar.ended_by(period, until);
        }
        let margin = if period == Period::Hour { MARGIN_HOURS } else { 0 };
        PeriodMeans::new(held, margin, Placement { first, len, closed })
    }

    /// Those of the measured days, and for hours the margins. Months are those of the whole year.
    fn edges(&self, period: Period) -> Vec<i64> {
        let calendar = if period.is_longer_than_day() { &self.calendar } else { &self.measured };
        let mut edges = calendar.edges(period);
        if period == Period::Hour {
            let margin = || (1..=MARGIN_HOURS as i64).map(|hours| hours * HOUR_NANOS);
            let start = calendar.hour_before + HOUR_NANOS;
            edges.splice(..0, margin().rev().map(|back| start - back));
            edges.extend(margin().map(|on| calendar.end() + on));
        }
        edges
    }

    fn average(&mut self, averaging: &Averaging) -> Vec<Mean> {
        let &Averaging { period, capture, day_capture, .. } = averaging;
        let whole_capture = if period == Period::Year { Percent::whole(0) } else { day_capture };
        match (period, parts_of_year(self.series.metadata.step)) {
            (Period::Reading, _) => unreachable!("readings are not averaged"),
            (Period::Month | Period::Year, Some(parts)) => {
                let means = self.means(&Averaging::plain(parts, capture));
                if period == Period::Year {
                    return vec![means.mean_in(0..means.len(), whole_capture)];
                }
                let offsets = self.calendar.offsets(parts);
                let month = |days: Range<usize>| offsets[days.start]..offsets[days.end];
                self.calendar
                    .months()
                    .map(|days| means.mean_in(month(days), whole_capture))
                    .collect()
            }
            (Period::Month | Period::Year, None) => self.gather(period, whole_capture),
            (Period::EightHours, _) => {
                let hours = self.means(&Averaging::plain(Period::Hour, capture));
                let (mut all, expected) =
                    (Vec::with_capacity(hours.held().len()), WINDOW_HOURS as u64);
                let push = |value, present| all.push(Mean { value, present, expected });
                for_each_window(&hours.with_margins()[MARGIN_HOURS..], capture, None, push);
                all
            }
            (_, Some(Period::Hour)) if period.is_daily() => {
                let hours = self.means(&Averaging::plain(Period::Hour, capture));
                self.measured.hours_of_days().map(|day| day_of(&hours, day, averaging)).collect()
            }
            _ => self.gather(period, capture),
        }
    }

    fn select(&mut self, capture: Percent, season: Season, hours: &DailyHours) -> PeriodMeans {
        let all = self.means(&Averaging::plain(Period::Hour, capture));
        let (mut selected, mut placement) = (Vec::new(), Placement { first: 0, len: 0, closed: 0 });
        for (_, span) in selected_hours(&self.calendar, season, hours) {
            let before = |index: usize| (span.start..span.end.min(index)).len();
            placement.first += before(all.first());
            placement.closed += before(all.closed());
            placement.len += span.len();
            selected.extend_from_slice(all.within(span));
        }
        PeriodMeans::new(selected, 0, placement)
    }

    /// The plain mean of the readings in each period. Capture counts the slots that hold one.
    fn gather(&self, period: Period, capture: Percent) -> Vec<Mean> {
        let (edges, slot) = (self.edges(period), self.series.slot(period));
        let finish = |index: usize, PeriodSum { sum, readings, slots }| {
            let expected = whole_times(edges[index + 1] - edges[index], slot).max(1) as u64;
            Mean::new(slots.min(expected), expected, capture, || Ratio::new(sum, readings))
        };
        let count = edges.len() - 1;
        let (mut means, mut period) = (Vec::with_capacity(count), PeriodSum::default());
        // Where the period in hand ends, and where its latest slot that holds a reading does.
        let (mut end, mut slot_end) = (edges[1], edges[0]);
        self.series.scan(self.series.span(edges[0]..edges[count]), |instant, value| {
            while instant >= end {
                means.push(finish(means.len(), std::mem::take(&mut period)));
                (slot_end, end) = (end, edges[means.len() + 1]);
            }
            period.sum += i128::from(value.nanos());
            period.readings += 1;
            if instant >= slot_end {
                period.slots += 1;
                slot_end += (whole_times(instant - slot_end, slot) + 1) * slot;
            }
        });
        while means.len() < count {
            means.push(finish(means.len(), std::mem::take(&mut period)));
        }
        means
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

/// Each day of `season`, with those of the year's hours that `hours` picks on it.
fn selected_hours(
    calendar: &Calendar,
    season: Season,
    hours: &DailyHours,
) -> impl Iterator<Item = (Date, Range<usize>)> {
    let dates = calendar.dates_around();
    let picked = season.days(&dates).into_iter().flatten().map(move |day| dates[day]);
    picked.map(|date| (date, calendar.hours_in(hours.on(date))))
}

/// The day that consists of the hours `day`, which count from the first that `hours` holds.
fn day_of(hours: &PeriodMeans, day: Range<usize>, averaging: &Averaging) -> Mean {
    let &Averaging { period, capture, day_capture, window_start, .. } = averaging;
    let (own, keep_above) = (&hours.held()[day.clone()], averaging.keep_above.as_ref());
    let mut maximum = Maximum::default();
    // In `with_margins`, the window that ends with an hour starts at that hour's own index.
    let spanned = match (period, window_start) {
        (Period::Day, _) => {
            return hours.mean_in(hours.first() + day.start..hours.first() + day.end, day_capture);
        }
        (Period::DayMaxHour, _) => {
            values(own).for_each(|value| maximum.add(value));
            return maximum.finish(own.len(), day_capture, keep_above);
        }
        // Under a low capture the evening before could otherwise make a day out of no data.
        (_, None) if values(own).next().is_none() => {
            return Mean { value: None, present: 0, expected: own.len() as u64 };
        }
        (_, None) => day.start..day.end + MARGIN_HOURS,
        (_, Some(hour)) => {
            (day.start + usize::from(hour)).min(day.end) + MARGIN_HOURS..day.end + 2 * MARGIN_HOURS
        }
    };
    let expected = spanned.len() - MARGIN_HOURS;
    for_each_window(&hours.with_margins()[spanned], capture, keep_above, |mean, _| {
        if let Some(mean) = &mean {
            maximum.add(mean);
        }
    });
    maximum.finish(expected, day_capture, keep_above)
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
        let means = Averager::new(series, calendar, None)
            .means(&Averaging::plain(period, Percent::USUAL_CAPTURE));
        let shown = means.iter().filter(|(_, mean)| mean.present > 0);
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
    fn a_month_is_the_mean_of_its_hours_or_days_and_needs_three_quarters_of_them() {
        let hours = Fixture::hourly("PM10").run("2024-01-31T00:00Z", &["3"; 24 + 522]);
        assert_eq!(averaged(&hours, Period::Month), ["0: - 24/744", "1: 3 522/696"]);
        let days = Fixture::daily("PM10").run("2024-02-09T00:00Z", &["3"; 21 + 24]);
        assert_eq!(averaged(&days, Period::Month), ["1: - 21/29", "2: 3 24/31"]);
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
