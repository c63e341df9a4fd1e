//! Times, steps and ranges of time.

use num_integer::Integer;
use prost_types::{Duration, Timestamp};

use super::{invalid, proto};
use crate::model::{Error, NANOS_PER_UNIT, Reason, Result, Time, TimeRange};

const NANOS_PER_SECOND: i128 = NANOS_PER_UNIT as i128;

#[inline]
pub(crate) fn parse_time(time: Timestamp) -> Result<Time> {
    Time::from_nanos(timestamp_nanos(time)?)
}

#[inline]
fn timestamp_nanos(time: Timestamp) -> Result<i128> {
    if !(0..NANOS_PER_SECOND).contains(&time.nanos.into()) {
        let message = format!("a timestamp's nanos must be 0 to 999999999, found {}", time.nanos);
        return Err(Error::new(Reason::InvalidTime, message));
    }
    Ok(i128::from(time.seconds) * NANOS_PER_SECOND + i128::from(time.nanos))
}

pub(crate) fn encode_time(time: Time) -> Timestamp {
    let (seconds, nanos) = i128::from(time.nanos()).div_mod_floor(&NANOS_PER_SECOND);
    Timestamp { seconds: seconds as i64, nanos: nanos as i32 }
}

pub(super) fn duration_nanos(duration: Duration) -> i128 {
    i128::from(duration.seconds) * NANOS_PER_SECOND + i128::from(duration.nanos)
}

/// `nanos` is not negative.
pub(super) fn encode_duration(nanos: i128) -> Duration {
    Duration {
        seconds: (nanos / NANOS_PER_SECOND) as i64,
        nanos: (nanos % NANOS_PER_SECOND) as i32,
    }
}

pub(crate) fn parse_time_range(range: proto::TimeRange) -> Result<TimeRange> {
    let (start, end) =
        (range.start.map(parse_time).transpose()?, range.end.map(parse_time).transpose()?);
    if let Some((start, end)) = start.zip(end).filter(|(start, end)| end < start) {
        let message = format!("the range {start} to {end} ends before it starts");
        return Err(Error::new(Reason::InvalidRange, message));
    }
    Ok(TimeRange { start, end })
}

pub(crate) fn encode_time_range(range: TimeRange) -> proto::TimeRange {
    proto::TimeRange { start: range.start.map(encode_time), end: range.end.map(encode_time) }
}

/// The times of `count` readings.
pub(crate) fn parse_times(times: &proto::Times, count: usize) -> Result<Vec<Time>> {
    let mut all = Vec::with_capacity(count);
    for (at, time) in each_time(times, count)?.enumerate() {
        all.push(time.map_err(|error| if at == 0 { error } else { error.at("values", at) })?);
    }
    Ok(all)
}

/// As [`parse_times`], but a time that is out of range spoils no other.
pub(super) fn each_time(
    times: &proto::Times,
    count: usize,
) -> Result<impl Iterator<Item = Result<Time>>> {
    let gap_count = count.saturating_sub(1);
    if !times.gaps.is_empty() && times.gaps.len() != gap_count {
        let found = times.gaps.len();
        return Err(invalid(format!(
            "{count} values need {gap_count} gaps or none, found {found}"
        )));
    }
    let first = times.first.or((count == 0).then(Timestamp::default));
    let mut nanos = timestamp_nanos(first.ok_or_else(|| invalid("times need a first"))?)?;
    let unit = times.unit.map_or(0, duration_nanos);
    if gap_count > 0 && unit <= 0 {
        return Err(Error::new(Reason::InvalidTime, "times need a unit above zero"));
    }
    Ok((0..count).map(move |at| {
        let gap = at.checked_sub(1).map_or(0, |at| times.gaps.get(at).map_or(1, |&gap| gap.into()));
        nanos = nanos.saturating_add(unit.saturating_mul(gap));
        Time::from_nanos(nanos)
    }))
}

/// No two neighbours may be 292 years or more apart; [`encodable_times`] says how many are not.
pub(crate) fn encode_times(times: &[Time]) -> proto::Times {
    let mut gaps: Vec<i64> = times.windows(2).map(|t| t[1].nanos() - t[0].nanos()).collect();
    let unit = gaps
        .iter()
        .fold(0, |unit, gap| if *gap == unit { unit.abs() } else { gap.gcd(&unit) })
        .max(1);
    if gaps.iter().all(|&gap| gap == unit) {
        gaps = Vec::new();
    }
    gaps.iter_mut().for_each(|gap| *gap /= unit);
    let unit = (times.len() > 1).then(|| encode_duration(unit.into()));
    proto::Times { first: times.first().copied().map(encode_time), unit, gaps }
}

/// How many of `times`, from the first, [`encode_times`] can take.
pub(crate) fn encodable_times(times: &[Time]) -> usize {
    let too_far = |pair: &[Time]| pair[1].nanos().abs_diff(pair[0].nanos()) > i64::MAX as u64;
    times.windows(2).position(too_far).map_or(times.len(), |last| last + 1)
}
