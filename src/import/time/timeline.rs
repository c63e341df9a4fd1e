//! Turns the stamps of one group of rows into instants, given their step and their clock.

use std::collections::HashSet;

use jiff::tz::{AmbiguousOffset, Offset};

use super::{
    stamp::{self, DAY, HOUR, LocalStamp, RowTime, SECOND},
    step,
    zone::FileClock,
};
use crate::model::{Stamps, Step, Time, Zone};

/// What is known about the stamps besides what they show.
pub(crate) struct TimeConventions<'a> {
    /// The clock that the file or its publisher names for stamps without an offset.
    pub(crate) own_zone: Option<&'a Zone>,
    /// Whether `own_zone` was named as the station's, and so also holds for stamps with an offset.
    pub(crate) is_station_zone: bool,
    /// `--zone`.
    pub(crate) declared_zone: Option<&'a Zone>,
    /// `--stamps`, or what the file or its publisher says.
    pub(crate) stamps: Option<Stamps>,
    /// `--stamps end`, which alone makes a daily 00:00 close the day before.
    pub(crate) days_end: bool,
}

pub(crate) struct ResolvedTimes {
    /// For each row; `None` if its clock skips that time.
    pub(crate) instants: Vec<Option<Time>>,
    pub(crate) clock: FileClock,
    pub(crate) stamps: Option<Stamps>,
}

/// The step that rows show by their ends, or else by their gaps.
pub(crate) fn infer_step(times: &[RowTime]) -> Option<Step> {
    let mut durations: Vec<i64> = times.iter().filter_map(|time| time.duration).collect();
    if !durations.is_empty() {
        let middle = durations.len() / 2;
        return step::from_duration(*durations.select_nth_unstable(middle).1);
    }
    let mut locals: Vec<i64> = times.iter().map(|time| time.stamp.local()).collect();
    locals.sort_unstable();
    locals.dedup();
    step::infer(&locals)
}

impl ResolvedTimes {
    pub(crate) fn new(times: &[RowTime], step: Option<Step>, known: &TimeConventions<'_>) -> Self {
        if step >= Some(Step::DAY) { of_days(times, known) } else { of_instants(times, known) }
    }
}

fn shifted(local: i64, offset: Offset) -> Option<Time> {
    Time::from_nanos(i128::from(local) - i128::from(offset.seconds()) * i128::from(SECOND)).ok()
}

fn instant_of(stamp: LocalStamp) -> Option<Time> {
    shifted(stamp.local(), Offset::from_seconds(stamp.offset()?).ok()?)
}

/// A daily reading stands for its date, and is stored at the start of that date in the series'
/// zone.
fn of_days(times: &[RowTime], known: &TimeConventions<'_>) -> ResolvedTimes {
    let zone = known.declared_zone.or(known.own_zone);
    let rules = zone.cloned().unwrap_or_else(Zone::utc);
    let start_of_day = |time: &RowTime| {
        // An instant that is midnight in the zone names that day, whichever clock it was written
        // in.
        let there = instant_of(time.stamp).map(|it| rules.rules().to_datetime(it.timestamp()));
        let there = there.filter(|it| zone.is_some() && it.time() == jiff::civil::Time::MIN);
        let middle = time.duration.map_or(0, |nanos| nanos.min(DAY) / 2);
        let written =
            if time.stamp.is_24_00() { time.stamp.midnight } else { time.stamp.local() + middle };
        let date = there.unwrap_or_else(|| stamp::civil(written)).date();
        let is_midnight = there.is_some() || time.stamp.clock.is_some_and(|clock| clock.nanos == 0);
        let date = if known.days_end && is_midnight { date.yesterday().ok()? } else { date };
        rules.rules().to_timestamp(date.into()).ok()?.try_into().ok()
    };
    ResolvedTimes {
        instants: times.iter().map(start_of_day).collect(),
        clock: zone.cloned().map_or(FileClock::Unknown, FileClock::Named),
        stamps: Some(Stamps::Start),
    }
}

fn of_instants(times: &[RowTime], known: &TimeConventions<'_>) -> ResolvedTimes {
    let utc = Zone::utc();
    let has_offsets = times.iter().any(|time| time.stamp.offset().is_some());
    let mut wall = WallClock {
        zone: known.own_zone.or(known.declared_zone).unwrap_or(&utc),
        runs_backwards: times.first().map(|it| it.stamp.local())
            > times.last().map(|it| it.stamp.local()),
        marks_ends: known.stamps == Some(Stamps::End),
        repeated: HashSet::new(),
    };
    // A workbook leaves out the clock of a midnight, and with it the offset that its neighbours
    // have.
    let mut last_offset = times.iter().find_map(|time| time.stamp.offset());
    let mut instant = |stamp: LocalStamp| {
        last_offset = stamp.offset().or(last_offset);
        match last_offset {
            Some(offset) => shifted(stamp.local(), Offset::from_seconds(offset).ok()?),
            None => wall.instant(stamp.local()),
        }
    };
    let instants: Vec<_> = times.iter().map(|time| instant(time.stamp)).collect();
    let named =
        known.declared_zone.or(known.own_zone.filter(|_| known.is_station_zone || !has_offsets));
    let offsets =
        || instants.iter().zip(times).filter_map(|(at, time)| Some(((*at)?, time.stamp.offset()?)));
    let clock = match named {
        Some(zone) => FileClock::Named(zone.clone()),
        None if has_offsets => FileClock::from_offsets(offsets().collect()),
        None => FileClock::Unknown,
    };
    ResolvedTimes { instants, clock, stamps: known.stamps }
}

/// Reads a clock that may have summer time, in the order of the file.
struct WallClock<'a> {
    zone: &'a Zone,
    runs_backwards: bool,
    marks_ends: bool,
    /// The times of the repeated hour that have come once.
    repeated: HashSet<i64>,
}

impl WallClock<'_> {
    fn offset(&self, local: i64) -> AmbiguousOffset {
        self.zone.rules().to_ambiguous_timestamp(stamp::civil(local)).offset()
    }

    fn instant(&mut self, local: i64) -> Option<Time> {
        let offset = match self.offset(local) {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Fold { before, after } => {
                if self.repeated.insert(local) != self.runs_backwards { before } else { after }
            }
            // The hour before the clock jumps may be said to end at 02:00, which it never shows.
            AmbiguousOffset::Gap { before, .. } => {
                let opens_the_gap = !matches!(self.offset(local - 1), AmbiguousOffset::Gap { .. });
                Some(before).filter(|_| self.marks_ends && opens_the_gap)?
            }
        };
        shifted(local, offset)
    }
}

/// Hours that run from 01:00 to a later 00:00 very likely close their hours.
pub(crate) fn looks_hour_ending(first: i64, last: i64) -> bool {
    first.rem_euclid(DAY) == HOUR && last.rem_euclid(DAY) == 0
}

/// The first row of about a day on which the readings come too seldom for `step`, and their gap.
///
/// With a step, only even gaps count, since a sensor that often fails has uneven ones.
pub(crate) fn sparse_stretch(times: &[RowTime], step: Option<Step>) -> Option<(u32, i64)> {
    const STRETCH: i64 = 20 * HOUR;
    // Without a step an hour needs a reading in three of its quarters.
    let longest = step.map_or(20 * stamp::MINUTE, |step| step.nanos() / 3 * 4);
    let (mut start, mut last_gap, mut span, mut gaps, mut even) = (0, 0, 0, 0, 0);
    for (at, pair) in times.windows(2).enumerate() {
        let gap = pair[1].stamp.local().saturating_sub(pair[0].stamp.local()).saturating_abs();
        let is_even = gap.abs_diff(last_gap) <= gap as u64 / 8;
        if gap == 0 {
            continue;
        } else if gap <= longest || gap > DAY + HOUR {
            (start, span, gaps, even) = (at + 1, 0, 0, 0);
        } else if step.is_some() && !is_even {
            (start, span, gaps, even) = (at, gap, 1, 1);
        } else {
            (span, gaps, even) = (span + gap, gaps + 1, if is_even { even + 1 } else { 1 });
        }
        last_gap = gap;
        if span >= STRETCH && (even >= 3 || gaps >= 12) {
            return Some((times[start].row, span / gaps));
        }
    }
    None
}
