//! Counts the periods above a plain threshold, in one series or in the mean across several.

use std::{
    collections::BTreeMap,
    fmt::Display,
    ops::{Range, RangeInclusive},
    sync::Arc,
};

use jiff::{civil::DateTime, tz::TimeZone};

use super::{
    Finding, ListedPeriod, Listing, Percent, Period, PeriodCount, Ratio, Steps,
    averaging::{
        averager::{Averager, Averaging},
        calendar::{self, Calendar},
        means::Mean,
        timed_series::{TimedSeries, count_readings},
    },
    limits,
    verdict::conversion::unit_of,
};
use crate::{
    model::{Decimal, Error, Metadata, Reason, Result, Time, quoted},
    series::{Series, Stored},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bound {
    Instant(Time),
    /// On the clock of each series. Made by [`Bound::local`].
    Local(DateTime),
}

impl Bound {
    /// `None` unless `local` lies in the years of a time, or is the midnight that ends them.
    pub(crate) fn local(local: DateTime) -> Option<Self> {
        let ends_the_last = local == jiff::civil::date(limits::YEARS.end() + 1, 1, 1).into();
        (limits::YEARS.contains(&local.year()) || ends_the_last).then_some(Self::Local(local))
    }

    /// Whether it comes before `other` in every zone.
    pub(crate) fn is_before(self, other: Self) -> bool {
        match (self, other) {
            (Self::Instant(this), Self::Instant(other)) => this < other,
            (Self::Local(this), Self::Local(other)) => this < other,
            _ => false,
        }
    }

    /// The instant that it stands for in a series with this metadata.
    pub(crate) fn time_for(self, metadata: &Metadata) -> Time {
        let instant = self.instant(metadata.zone.as_ref().map_or(&TimeZone::UTC, |it| it.rules()));
        Time::from_nanos(instant.into()).unwrap_or(if instant < 0 { Time::MIN } else { Time::MAX })
    }

    pub(crate) fn instant(self, zone: &TimeZone) -> i64 {
        match self {
            Self::Instant(time) => time.nanos(),
            Self::Local(local) => calendar::instant_of(local, zone),
        }
    }
}

/// How many periods that lie wholly in `start..end` have an unrounded mean above `threshold`?
#[derive(Clone, Copy, Debug)]
pub(crate) struct Question {
    pub(crate) period: Period,
    pub(crate) threshold: Decimal,
    pub(crate) capture: Percent,
    /// An absent bound is the period of the first, or last, reading.
    pub(crate) start: Option<Bound>,
    pub(crate) end: Option<Bound>,
    pub(crate) listing: Listing,
}

impl Question {
    /// Whether the index answers it for one series, with no reading looked at.
    pub(crate) fn is_by_index(&self) -> bool {
        self.period == Period::Reading && self.listing == Listing::None
    }
}

/// Answers `question` for one series.
pub(crate) fn count(series: &Arc<Series>, question: &Question) -> Steps<PeriodCount> {
    let only = |finding| -> Steps<PeriodCount> { Box::new(std::iter::once(vec![finding])) };
    let from_index = |span| {
        let (above, valid) = count_readings(series, span, question.threshold);
        let metadata = series.metadata().cloned();
        only(Finding::Result(Box::new(PeriodCount { metadata, above, valid, expected: None })))
    };
    if question.is_by_index() && question.start.is_none() && question.end.is_none() {
        return from_index(0..series.len());
    }
    match checked(series, question) {
        Ok(series) => {
            let counter = Counter::new(series.metadata.clone(), vec![series], question, false);
            if question.is_by_index() {
                return from_index(counter.members[0].span(counter.instants.clone()));
            }
            counter.steps()
        }
        Err(reason) => only(Finding::Skipped(reason)),
    }
}

/// Answers `question` for the mean, in each period, of those of `all` that are valid in it.
pub(crate) fn count_across(all: &[Stored], question: &Question) -> Result<Steps<PeriodCount>> {
    let refusal = |message: String| Error::new(Reason::InvalidRequest, message);
    let mut members: Vec<Arc<TimedSeries>> = Vec::with_capacity(all.len());
    for Stored { name, series, .. } in all {
        let name = || quoted(name.as_str());
        let member = checked(series, question)
            .map_err(|reason| refusal(format!("{} cannot be in the mean: {reason}", name())))?;
        if let Some(first) = members.first()
            && let Some(difference) = difference(first, &member, question.period)
        {
            let first = quoted(all[0].name.as_str());
            return Err(refusal(format!("no mean across {first} and {}: {difference}", name())));
        }
        members.push(member);
    }
    let Some(first) = members.first() else { return Ok(Box::new(std::iter::empty())) };
    let shared = Metadata {
        pollutant: first.metadata.pollutant.clone(),
        unit: unit_of(&first.metadata),
        zone: Some(first.zone.clone()),
        ..Metadata::default()
    };
    Ok(Counter::new(shared, members, question, true).steps())
}

fn checked(series: &Arc<Series>, question: &Question) -> Result<Arc<TimedSeries>, String> {
    let series = TimedSeries::new(series)?;
    match series.refusal(question.period) {
        Some(reason) => Err(format!("a count per {} {reason}", question.period)),
        None => Ok(Arc::new(series)),
    }
}

/// What would make a mean of these two meaningless, if anything.
fn difference(a: &TimedSeries, b: &TimedSeries, period: Period) -> Option<String> {
    fn compare<T: PartialEq + Display>(what: &str, a: Option<T>, b: Option<T>) -> Option<String> {
        let shown = |value: &Option<T>| value.as_ref().map_or("none".to_owned(), T::to_string);
        (a != b).then(|| format!("their {what} differ ({} and {})", shown(&a), shown(&b)))
    }
    let (of_a, of_b) = (&a.metadata, &b.metadata);
    let intervals = || {
        let stamps = |metadata: &Metadata| Some(metadata.stamps.unwrap_or_default());
        compare("steps", of_a.step, of_b.step).or(compare("stamps", stamps(of_a), stamps(of_b)))
    };
    compare("pollutants", of_a.pollutant.as_ref(), of_b.pollutant.as_ref())
        .or_else(|| compare("units", unit_of(of_a), unit_of(of_b)))
        .or_else(|| compare("zones", Some(&a.zone), Some(&b.zone)))
        .or_else(|| if period == Period::Reading { intervals() } else { None })
}

/// One or more series in one zone, and the count so far.
struct Counter {
    members: Vec<Arc<TimedSeries>>,
    is_across: bool,
    question: Question,
    /// The bounds, or where the data begins and ends.
    instants: Range<i64>,
    /// Taken when it is final.
    count: Option<PeriodCount>,
}

/// The values that members have for one period.
#[derive(Clone)]
struct Sum(Ratio, u64);

impl Sum {
    const NONE: Self = Self(Ratio::ZERO, 0);

    fn add(&mut self, value: &Ratio) {
        self.0.add(value);
        self.1 += 1;
    }

    fn mean(&self, members: usize) -> Mean {
        Mean::new(self.1, members as u64, Percent::whole(0), || self.0.divided_by(self.1))
    }
}

impl Counter {
    fn new(
        metadata: Metadata,
        members: Vec<Arc<TimedSeries>>,
        question: &Question,
        is_across: bool,
    ) -> Self {
        let extents = || members.iter().map(|member| member.extent());
        let bound = |bound: Option<Bound>| bound.map(|bound| bound.instant(members[0].rules()));
        let start = bound(question.start).or_else(|| extents().map(|it| it.start).min());
        let end = bound(question.end).or_else(|| extents().map(|it| it.end).max());
        let instants = start.unwrap_or(0)..end.unwrap_or(0);
        let expected = (question.period != Period::Reading).then_some(0);
        let count =
            Some(PeriodCount { metadata: Some(metadata), expected, ..PeriodCount::default() });
        Self { members, is_across, question: *question, instants, count }
    }

    fn zone(&self) -> &TimeZone {
        self.members[0].rules()
    }

    fn steps(self) -> Steps<PeriodCount> {
        if self.question.period == Period::Reading {
            let window = self.instants.clone();
            return Box::new(ByReading { counter: self, window, member: 0, sums: BTreeMap::new() });
        }
        let Range { start, end } = self.instants;
        let years = calendar::year_of(start, self.zone())..=calendar::year_of(end - 1, self.zone());
        Box::new(ByYear { counter: self, years, current: None })
    }

    /// Counts periods, given by their starts, and lists those that are asked for.
    fn take(&mut self, periods: impl Iterator<Item = (i64, Mean)>) -> Vec<Finding<PeriodCount>> {
        let Question { period, threshold, listing, .. } = self.question;
        let (count, zone) = (self.count.as_mut().expect("not final"), self.members[0].rules());
        let (threshold, mut listed) = (Some(Ratio::from(threshold)), Vec::new());
        for (start, mean) in periods {
            let above = mean.value > threshold;
            count.above += u64::from(above);
            count.valid += u64::from(mean.value.is_some());
            if listing.takes(&mean, above) {
                listed.push(ListedPeriod::new(period, start, zone, mean, above));
            }
        }
        vec![Finding::Periods(listed)]
    }

    /// Adds to the periods that there are, with data or without.
    fn expect(&mut self, periods: u64) {
        *self.count.as_mut().and_then(|count| count.expected.as_mut()).expect("not final") +=
            periods;
    }

    fn finish(&mut self) -> Option<Vec<Finding<PeriodCount>>> {
        self.count.take().map(|count| vec![Finding::Result(Box::new(count))])
    }
}

/// A step averages one member over one year, or passes over the years that have no reading.
struct ByYear {
    counter: Counter,
    years: RangeInclusive<i16>,
    current: Option<OpenYear>,
}

struct OpenYear {
    calendar: Arc<Calendar>,
    /// The members that have readings in it, and are not in `sums` yet.
    waiting: Vec<Arc<TimedSeries>>,
    sums: Vec<Sum>,
}

impl ByYear {
    /// `means` are those periods that may have data, with their indexes.
    fn take(
        &mut self,
        calendar: &Calendar,
        means: impl Iterator<Item = (usize, Mean)>,
    ) -> Vec<Finding<PeriodCount>> {
        let Question { period, start, end, .. } = self.counter.question;
        let (bounds, edges) = (self.counter.instants.clone(), calendar.edges(period));
        let (starts, ends) = (&edges[..edges.len() - 1], &edges[1..]);
        let first = match start {
            Some(_) => starts.partition_point(|&start| start < bounds.start),
            None => ends.partition_point(|&end| end <= bounds.start),
        };
        let past = match end {
            Some(_) => ends.partition_point(|&end| end <= bounds.end),
            None => starts.partition_point(|&start| start < bounds.end),
        };
        self.counter.expect((first..past).len() as u64);
        let inside = means.filter(|(index, _)| (first..past).contains(index));
        self.counter.take(inside.map(|(index, mean)| (starts[index], mean)))
    }

    /// Passes over the next years, as long as they lie wholly within the bounds and are empty.
    fn skip_empty_years(&mut self) {
        let (counter, year) = (&self.counter, *self.years.start());
        let (start, bounds) = (calendar::year_start(year, counter.zone()), &counter.instants);
        if self.years.is_empty() || start < bounds.start {
            return;
        }
        let next_reading = |member: &Arc<TimedSeries>| {
            member.span(start..bounds.end).next().map(|index| member.instant(index))
        };
        let until = counter.members.iter().filter_map(next_reading).min().unwrap_or(bounds.end);
        let empty = year..calendar::year_of(until, counter.zone());
        let periods =
            calendar::period_count(counter.question.period, empty.clone(), counter.zone());
        self.counter.expect(periods);
        self.years = empty.end.max(year)..=*self.years.end();
    }
}

impl Iterator for ByYear {
    type Item = Vec<Finding<PeriodCount>>;

    fn next(&mut self) -> Option<Self::Item> {
        let Question { period, capture, .. } = self.counter.question;
        let Some(OpenYear { calendar, mut waiting, mut sums }) = self.current.take() else {
            self.skip_empty_years();
            let Some(year) = self.years.next() else { return self.counter.finish() };
            let calendar = Calendar::shared(year, &self.counter.members[0].zone);
            let mut waiting = self.counter.members.clone();
            waiting.retain(|member| !member.span(calendar.start()..calendar.end()).is_empty());
            self.current = Some(OpenYear { calendar, waiting, sums: Vec::new() });
            return Some(Vec::new());
        };
        let Some(member) = waiting.pop() else {
            let members = self.counter.members.len();
            return Some(self.take(&calendar, sums.iter().map(|it| it.mean(members)).enumerate()));
        };
        let means =
            Averager::new(member, calendar.clone(), None).means(&Averaging::plain(period, capture));
        // Only a year's mean comes without its capture checked.
        let checked = means.iter().map(|(index, mean)| {
            let value = mean.value.clone().filter(|_| capture.is_met(mean.present, mean.expected));
            (index, Mean { value, ..*mean })
        });
        if !self.counter.is_across {
            return Some(self.take(&calendar, checked));
        }
        sums.resize(means.len(), Sum::NONE);
        for (index, mean) in checked {
            mean.value.inspect(|value| sums[index].add(value));
        }
        self.current = Some(OpenYear { calendar, waiting, sums });
        Some(Vec::new())
    }
}

/// A step adds one member's readings to a window of instants. The window shrinks as need be to
/// hold no more than one fetch of distinct instants, however the members' times interleave.
struct ByReading {
    counter: Counter,
    window: Range<i64>,
    member: usize,
    sums: BTreeMap<i64, Sum>,
}

impl Iterator for ByReading {
    type Item = Vec<Finding<PeriodCount>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.window.is_empty() {
            return self.counter.finish();
        }
        let Some(member) = self.counter.members.get(self.member) else {
            (self.window, self.member) = (self.window.end..self.counter.instants.end, 0);
            let (members, lag) = (self.counter.members.len(), self.counter.members[0].lag);
            let sums = std::mem::take(&mut self.sums).into_iter();
            return Some(self.counter.take(sums.map(|(at, sum)| (at + lag, sum.mean(members)))));
        };
        let mut span = member.span(self.window.clone());
        if span.len() > limits::READINGS_PER_FETCH {
            span.end = span.start + limits::READINGS_PER_FETCH;
            self.window.end = member.instant(span.end);
            self.sums.split_off(&self.window.end);
        }
        member.scan(span, |at, value| self.sums.entry(at).or_insert(Sum::NONE).add(&value.into()));
        while self.sums.len() > limits::READINGS_PER_FETCH {
            self.window.end = self.sums.pop_last().expect("not empty").0;
        }
        self.member += 1;
        Some(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        assess::fixtures::{Fixture, MINUTE},
        model::SeriesId,
    };

    fn question(period: Period, threshold: &str) -> Question {
        let (threshold, capture) = (threshold.parse().unwrap(), Percent::USUAL_CAPTURE);
        Question { period, threshold, capture, start: None, end: None, listing: Listing::None }
    }

    fn totals(steps: Steps<PeriodCount>) -> (u64, u64, Option<u64>) {
        match steps.flatten().last() {
            Some(Finding::Result(count)) => (count.above, count.valid, count.expected),
            other => panic!("{other:?}"),
        }
    }

    fn across(fixtures: &[Fixture], question: &Question) -> Result<Steps<PeriodCount>> {
        let stored = |fixture: &Fixture| Stored {
            name: "a".parse().unwrap(),
            id: SeriesId(1),
            series: fixture.series(),
        };
        count_across(&fixtures.iter().map(stored).collect::<Vec<_>>(), question)
    }

    #[test]
    fn a_threshold_is_never_rounded() {
        let days = Fixture::daily("PM10").run("2024-01-01T00:00Z", &["50", "", "50.000000001"]);
        assert_eq!(totals(count(&days.series(), &question(Period::Day, "50"))), (1, 2, Some(3)));
        assert_eq!(totals(count(&days.series(), &question(Period::Reading, "50"))), (1, 2, None));
        assert_eq!(totals(count(&days.series(), &question(Period::Year, "1"))), (0, 0, Some(1)));
    }

    #[test]
    fn local_bounds_follow_the_zone_and_take_whole_periods() {
        let hours = Fixture::hourly("PM10")
            .in_zone("America/Los_Angeles")
            .run("2024-11-01T00:00Z", &["60"; 120]);
        let within = |period, start: &str, end: &str| {
            let [start, end] = [start, end].map(|text| Some(Bound::Local(text.parse().unwrap())));
            totals(count(&hours.series(), &Question { start, end, ..question(period, "50") }))
        };
        assert_eq!(within(Period::Reading, "2024-11-03", "2024-11-04"), (25, 25, None));
        assert_eq!(within(Period::Day, "2024-11-02T00:01", "2024-11-04T23:00"), (1, 1, Some(1)));
        assert_eq!(within(Period::Day, "2023-01-01", "2024-01-01"), (0, 0, Some(365)));
    }

    #[test]
    fn years_without_readings_are_still_expected() {
        let days = Fixture::daily("PM10")
            .run("1800-01-01T00:00Z", &["9"])
            .run("2199-12-31T00:00Z", &["9"]);
        let four_centuries = Some(400 * 365 + 97);
        assert_eq!(
            totals(count(&days.series(), &question(Period::Day, "1"))),
            (2, 2, four_centuries)
        );
    }

    #[test]
    fn the_mean_across_series_weighs_each_valid_one_the_same() {
        let fixtures = [
            Fixture::hourly("PM10").run("2024-01-01T00:00Z", &["90"; 24 + 17]),
            Fixture::daily("PM10").run("2024-01-01T00:00Z", &["10", "49"]),
        ];
        for (threshold, above) in [("50", 0), ("49.999999999", 1), ("48", 2)] {
            let steps = across(&fixtures, &question(Period::Day, threshold)).unwrap();
            assert_eq!(totals(steps), (above, 2, Some(2)));
        }
    }

    #[test]
    fn readings_across_series_meet_by_time_over_many_windows() {
        let minutes =
            |first, value| Fixture::every(MINUTE, "PM10").run(first, &vec![value; 40_000]);
        let fixtures = [
            minutes("2024-01-01T00:00:30Z", "1"),
            minutes("2024-01-01T00:10:00Z", "4"),
            minutes("2024-01-01T00:00:00Z", "8"),
        ];
        let above =
            |threshold| totals(across(&fixtures, &question(Period::Reading, threshold)).unwrap());
        assert_eq!(above("6"), (10, 80_010, None));
        assert_eq!(above("5.9"), (40_000, 80_010, None));
    }

    #[test]
    fn unlike_series_have_no_mean() {
        let day = |fixture: Fixture| fixture.run("2024-01-01T00:00Z", &["1"]);
        for (other, period, ending) in [
            (Fixture::hourly("O3"), Period::Day, "their pollutants differ (NO2 and O3)"),
            (Fixture::hourly("NO2").in_unit("ppb"), Period::Day, "units differ (µg/m³ and ppb)"),
            (Fixture::hourly("NO2").in_zone("+01"), Period::Day, "zones differ (UTC and +01:00)"),
            (Fixture::daily("NO2"), Period::Reading, "their steps differ (1 h and 1 d)"),
            (Fixture::daily("NO2"), Period::Hour, "1 h or less, and these are of 1 d"),
        ] {
            let refused =
                across(&[day(Fixture::hourly("NO2")), day(other)], &question(period, "1"));
            let message = refused.err().unwrap().to_string();
            assert!(message.ends_with(ending), "{message}");
        }
    }
}
