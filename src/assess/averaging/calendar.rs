//! Where the periods of a year begin and end. Instants are nanoseconds since 1970 UTC.
//!
//! The time zone is asked only here, around its transitions, so that loops over readings compare plain integers.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, LazyLock, Mutex},
};

use jiff::{
    Timestamp,
    civil::{Date, DateTime},
    tz::TimeZone,
};

use crate::{
    assess::{
        Period,
        period::{HOUR_NANOS, QUARTER_NANOS},
    },
    model::{Step, Zone},
};

static DAY_OFFSETS: LazyLock<Vec<usize>> = LazyLock::new(|| (0..=366).collect());

/// The days of one year, or of a part of it, in one zone.
#[derive(Clone, Debug)]
pub(crate) struct Calendar {
    pub(crate) year: i16,
    /// A day that the zone skipped is left out.
    pub(crate) dates: Vec<Date>,
    /// The start of each day, then the end of the last.
    midnights: Vec<i64>,
    /// How many hours come before each of those.
    hour_offsets: Vec<usize>,
    /// The start of the hour before the first. That one is short where clocks moved by half an hour.
    pub(crate) hour_before: i64,
}

impl Calendar {
    pub(crate) fn new(year: i16, zone: &TimeZone) -> Self {
        Self::last_days(year, new_year(year).days_in_year(), zone)
    }

    /// One copy for all who ask for this year in this zone.
    pub(crate) fn shared(year: i16, zone: &Zone) -> Arc<Self> {
        /// Past this many, those that nobody holds are dropped.
        const KEPT: usize = 64;
        static KNOWN: Mutex<BTreeMap<(i16, String), Arc<Calendar>>> = Mutex::new(BTreeMap::new());
        let key = (year, zone.to_string());
        let mut known = KNOWN.lock().expect("no holder panics");
        if let Some(calendar) = known.get(&key) {
            return calendar.clone();
        }
        if known.len() >= KEPT {
            known.retain(|_, calendar| Arc::strong_count(calendar) > 1);
        }
        known.entry(key).or_insert(Arc::new(Self::new(year, zone.rules()))).clone()
    }

    /// Only these of its days.
    pub(crate) fn part(&self, days: Range<usize>) -> Self {
        let (edges, start) = (days.start..days.end + 1, self.midnights[days.start]);
        let hours = &self.hour_offsets[edges.clone()];
        Self {
            year: self.year,
            dates: self.dates[days].to_vec(),
            midnights: self.midnights[edges].to_vec(),
            hour_offsets: hours.iter().map(|before| before - hours[0]).collect(),
            hour_before: self.period_around(Period::Hour, start - 1).start,
        }
    }

    /// Only the last `count` days of `year`.
    pub(crate) fn last_days(year: i16, count: i16, zone: &TimeZone) -> Self {
        let first = new_year(year + 1) - jiff::Span::new().days(count);
        let (mut end, mut hours) = (instant_of(first.into(), zone), 0);
        let capacity = count as usize + 1;
        let mut calendar = Self {
            year,
            dates: Vec::with_capacity(capacity),
            midnights: Vec::with_capacity(capacity),
            hour_offsets: Vec::with_capacity(capacity),
            hour_before: end - HOUR_NANOS,
        };
        for DayRun { mut date, count, length } in DayRun::all(first, new_year(year + 1), zone) {
            for _ in 0..count {
                calendar.dates.push(date);
                calendar.midnights.push(end);
                calendar.hour_offsets.push(hours);
                (end, hours) = (end + length, hours + parts(&[0, length], HOUR_NANOS));
                date = date.tomorrow().expect("years are checked on entry");
            }
        }
        calendar.midnights.push(end);
        calendar.hour_offsets.push(hours);
        calendar
    }

    pub(crate) fn start(&self) -> i64 {
        self.midnights[0]
    }

    pub(crate) fn end(&self) -> i64 {
        self.midnights[self.midnights.len() - 1]
    }

    /// The start of a day, or the end of the last.
    pub(crate) fn midnight(&self, day: usize) -> i64 {
        self.midnights[day]
    }

    /// The days that hold any of `instants`.
    pub(crate) fn days_in(&self, instants: Range<i64>) -> Range<usize> {
        let start = self.midnights[1..].partition_point(|&end| end <= instants.start);
        let end = self.midnights[..self.dates.len()].partition_point(|&start| start < instants.end);
        start..end.max(start)
    }

    /// Its dates, and up to two more of the same year on each side. A stretch of those on another
    /// zone's clock may reach into it.
    pub(crate) fn dates_around(&self) -> Vec<Date> {
        let (first, last) = (self.dates[0], self.dates[self.dates.len() - 1]);
        let days = |count: i8| jiff::Span::new().days(count);
        let before = [2, 1].map(|count| first - days(count));
        let after = [1, 2].map(|count| last + days(count));
        let all = before.iter().chain(&self.dates).chain(&after);
        all.filter(|date| date.year() == self.year).copied().collect()
    }

    /// The period that holds `instant`. Outside the calendar, days stand for longer periods.
    pub(crate) fn period_around(&self, period: Period, instant: i64) -> Range<i64> {
        let length = part_of_day(period).unwrap_or(Step::DAY.nanos());
        let counted_from = |origin: i64| {
            let past = (i128::from(instant) - i128::from(origin)).rem_euclid(length.into());
            instant - past as i64..instant - past as i64 + length
        };
        if !(self.start()..self.end()).contains(&instant) {
            return counted_from(instant.clamp(self.start(), self.end()));
        }
        let edges = match period {
            Period::Month | Period::Year => Cow::Owned(self.edges(period)),
            _ => Cow::Borrowed(&self.midnights),
        };
        let next = edges.partition_point(|&edge| edge <= instant);
        if length == Step::DAY.nanos() {
            return edges[next - 1]..edges[next];
        }
        let part = counted_from(edges[next - 1]);
        part.start..part.end.min(edges[next])
    }

    /// The start of each period, then the end of the last. Hours count from local midnight, and
    /// so do the starts of 8-hour windows.
    pub(crate) fn edges(&self, period: Period) -> Vec<i64> {
        let length = match period {
            Period::QuarterHour => QUARTER_NANOS,
            Period::Hour | Period::EightHours => HOUR_NANOS,
            Period::Day | Period::DayMaxHour | Period::DayMax8h => return self.midnights.clone(),
            Period::Month => {
                let starts = self.months().map(|days| self.midnights[days.start]);
                return starts.chain([self.end()]).collect();
            }
            Period::Year => return vec![self.start(), self.end()],
            Period::Reading => unreachable!("readings have their own times"),
        };
        let mut edges = Vec::with_capacity(((self.end() - self.start()) / length) as usize + 16);
        for day in self.midnights.windows(2) {
            edges.extend((0..parts(day, length) as i64).map(|part| day[0] + part * length));
        }
        edges.push(self.end());
        edges
    }

    /// The days of each month of a whole year.
    pub(crate) fn months(&self) -> impl Iterator<Item = Range<usize>> {
        let before = |month| self.dates.partition_point(|date| date.month() < month);
        (1..=12).map(move |month| before(month)..before(month + 1))
    }

    /// For each day and then for the end, how many periods start before it.
    pub(crate) fn offsets(&self, period: Period) -> Cow<'_, [usize]> {
        match period {
            Period::Hour | Period::EightHours => Cow::Borrowed(&self.hour_offsets),
            _ if period.is_daily() => Cow::Borrowed(&DAY_OFFSETS[..self.midnights.len()]),
            Period::QuarterHour => {
                let days = self.midnights.windows(2).map(|day| parts(day, QUARTER_NANOS));
                let totals = days.scan(0, |total, quarters| {
                    *total += quarters;
                    Some(*total)
                });
                [0].into_iter().chain(totals).collect()
            }
            _ => {
                let edges = self.edges(period);
                self.midnights.iter().map(|&at| edges.partition_point(|&edge| edge < at)).collect()
            }
        }
    }

    /// How many periods end by `instant`.
    pub(crate) fn ended_by(&self, period: Period, instant: i64) -> usize {
        let Some(length) = part_of_day(period) else {
            return self.edges(period)[1..].partition_point(|&end| end <= instant);
        };
        let instant = instant.clamp(self.start(), self.end());
        let day = self.midnights.partition_point(|&midnight| midnight <= instant) - 1;
        self.offsets(period)[day] + ((instant - self.midnights[day]) / length) as usize
    }

    /// The hours that start within `instants`.
    pub(crate) fn hours_in(&self, instants: Range<i64>) -> Range<usize> {
        let before = |instant: i64| {
            let instant = instant.clamp(self.start(), self.end());
            let day = self.midnights.partition_point(|&midnight| midnight <= instant) - 1;
            self.hour_offsets[day] + parts(&[self.midnights[day], instant], HOUR_NANOS)
        };
        before(instants.start)..before(instants.end)
    }

    /// The hours of each day. Where clocks move by half an hour, that half counts as one.
    pub(crate) fn hours_of_days(&self) -> impl Iterator<Item = Range<usize>> {
        self.hour_offsets.windows(2).map(|pair| pair[0]..pair[1])
    }
}

/// Consecutive days of one length.
struct DayRun {
    date: Date,
    count: i64,
    length: i64,
}

impl DayRun {
    /// The days from `date` to before `end`, less any that the zone skipped.
    fn all(mut date: Date, end: Date, zone: &TimeZone) -> impl Iterator<Item = Self> {
        const DAY: i64 = Step::DAY.nanos();
        let mut start = instant_of(date.into(), zone);
        let runs = std::iter::from_fn(move || {
            let left = (date < end).then(|| end.duration_since(date).as_hours() / 24)?;
            // A transition can move the midnights of the day before it and of the day after.
            let transition = zone.following(timestamp(start - 2 * DAY)).next();
            let until = transition.map(|it| it.timestamp().duration_since(timestamp(start)));
            let steady = until.map_or(left, |until| left.min(until.as_hours() / 24 - 2));
            let next = date + jiff::Span::new().days(steady.max(1));
            let next_start = instant_of(next.into(), zone);
            let length = if steady > 0 { DAY } else { next_start - start };
            let run = Self { date, count: steady.max(1), length };
            (date, start) = (next, next_start);
            Some(run)
        });
        runs.filter(|run| run.length > 0)
    }
}

/// How many periods the calendars of `years` have between them.
pub(crate) fn period_count(period: Period, years: Range<i16>, zone: &TimeZone) -> u64 {
    let per_day = |length| part_of_day(period).map_or(1, |part| parts(&[0, length], part) as u64);
    match period {
        Period::Year => years.len() as u64,
        Period::Month => 12 * years.len() as u64,
        _ => DayRun::all(new_year(years.start), new_year(years.end), zone)
            .map(|run| run.count as u64 * per_day(run.length))
            .sum(),
    }
}

/// How far apart such periods start, if a day has several.
fn part_of_day(period: Period) -> Option<i64> {
    match period {
        Period::QuarterHour => Some(QUARTER_NANOS),
        Period::Hour | Period::EightHours => Some(HOUR_NANOS),
        _ => None,
    }
}

fn parts(day: &[i64], length: i64) -> usize {
    ((day[1] - day[0] + length - 1) / length) as usize
}

fn new_year(year: i16) -> Date {
    Date::new(year, 1, 1).expect("years are checked on entry")
}

pub(crate) fn year_start(year: i16, zone: &TimeZone) -> i64 {
    instant_of(new_year(year).into(), zone)
}

/// The year whose [`Calendar`] holds `instant`.
pub(crate) fn year_of(instant: i64, zone: &TimeZone) -> i16 {
    // Clocks that go back across midnight show the old year again after the new one began.
    let year = date_of(instant, zone).year();
    if instant >= year_start(year + 1, zone) { year + 1 } else { year }
}

/// A time that the clock shows twice is the earlier; one that it skips lies after the jump.
/// The year of `local` is within a few of the years of a `Time`.
pub(crate) fn instant_of(local: DateTime, zone: &TimeZone) -> i64 {
    let timestamp = zone.to_timestamp(local).expect("jiff covers a wider range of years");
    i64::try_from(timestamp.as_nanosecond()).expect("a Time leaves room for years more")
}

pub(crate) fn date_of(instant: i64, zone: &TimeZone) -> Date {
    zone.to_datetime(timestamp(instant)).date()
}

pub(crate) fn timestamp(instant: i64) -> Timestamp {
    Timestamp::from_nanosecond(instant.into()).expect("jiff covers a wider range of years")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Zone;

    fn hours(year: i16, zone: &str) -> Vec<usize> {
        let calendar = Calendar::new(year, zone.parse::<Zone>().unwrap().rules());
        let hours: Vec<usize> = calendar.hours_of_days().map(|day| day.len()).collect();
        assert_eq!(calendar.edges(Period::Hour).len(), hours.iter().sum::<usize>() + 1);
        hours
    }

    #[test]
    fn days_follow_the_zone() {
        let warsaw = hours(2024, "Europe/Warsaw");
        assert_eq!((warsaw.len(), warsaw[90], warsaw[300]), (366, 23, 25));
        assert_eq!(hours(2023, "+05:45"), [24; 365]);
        assert_eq!(hours(2023, "Australia/Lord_Howe").iter().sum::<usize>(), 365 * 24 + 1);
    }

    #[test]
    fn every_midnight_is_that_of_its_zone_and_years_add_up() {
        let zones =
            ["UTC", "Europe/Warsaw", "America/Sao_Paulo", "America/St_Johns", "Asia/Manila"];
        let more = ["Australia/Lord_Howe", "Pacific/Apia", "Pacific/Kwajalein", "America/Juneau"];
        for zone in zones.into_iter().chain(more).map(|zone| zone.parse::<Zone>().unwrap()) {
            let (zone, years) = (zone.rules(), [1844, 1867, 1915, 1969, 1993, 2010, 2011, 2150]);
            for year in years {
                let dates = new_year(year).series(jiff::Span::new().days(1));
                let dates = dates.take_while(|&date| date <= new_year(year + 1));
                let mut midnights: Vec<_> = dates.map(|it| instant_of(it.into(), zone)).collect();
                midnights.dedup();
                assert_eq!(Calendar::new(year, zone).midnights, midnights, "{year} in {zone:?}");
                for period in [Period::QuarterHour, Period::Hour, Period::Day, Period::Month] {
                    let count = |year| Calendar::new(year, zone).edges(period).len() as u64 - 1;
                    let both = count(year) + count(year + 1);
                    assert_eq!(period_count(period, year..year + 2, zone), both);
                }
            }
        }
    }

    #[test]
    fn a_day_that_never_happened_is_not_expected() {
        assert_eq!(hours(2011, "Pacific/Apia").len(), 364);
    }
}
