//! Instants, steps and zones.

use std::{fmt, str::FromStr};

use jiff::{
    Timestamp,
    tz::{Offset, TimeZone},
};

use super::{Error, Reason, Result, quoted};

const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// An instant in the years 1700 to 2199, as nanoseconds since 1970 UTC.
///
/// The bounds leave room to add or take away years without overflow, but the distance between
/// two times may not fit an `i64`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Time(i64);

impl Time {
    pub(crate) const MIN: Self = Self(-8_520_336_000 * NANOS_PER_SECOND);
    pub(crate) const MAX: Self = Self(7_258_118_400 * NANOS_PER_SECOND - 1);

    #[inline]
    pub(crate) fn from_nanos(nanos: i128) -> Result<Self> {
        if (i128::from(Self::MIN.0)..=i128::from(Self::MAX.0)).contains(&nanos) {
            return Ok(Self(nanos as i64));
        }
        Err(Self::out_of_range())
    }

    /// On the system's clock.
    pub(crate) fn now() -> Self {
        Self::try_from(Timestamp::now()).unwrap_or(Self::MAX)
    }

    pub(crate) fn out_of_range() -> Error {
        Error::new(Reason::InvalidTime, "a time must lie in the years 1700 to 2199")
    }

    #[inline]
    pub(crate) fn nanos(self) -> i64 {
        self.0
    }

    pub(crate) fn timestamp(self) -> Timestamp {
        Timestamp::from_nanosecond(self.0.into()).expect("jiff covers a wider range of years")
    }
}

impl TryFrom<Timestamp> for Time {
    type Error = Error;

    fn try_from(timestamp: Timestamp) -> Result<Self> {
        Self::from_nanos(timestamp.as_nanosecond())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(f)
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// From `start` up to, but not including, `end`. An absent bound is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TimeRange {
    pub(crate) start: Option<Time>,
    pub(crate) end: Option<Time>,
}

/// The time that one reading stands for: above zero and at most 366 days.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Step(i64);

impl Step {
    pub(crate) const HOUR: Self = Self(3_600 * NANOS_PER_SECOND);
    /// One calendar day in the series' zone, also when that has 23 or 25 hours.
    pub(crate) const DAY: Self = Self(24 * Self::HOUR.0);

    pub(crate) fn from_nanos(nanos: i128) -> Result<Self> {
        if (1..=366 * i128::from(Self::DAY.0)).contains(&nanos) {
            return Ok(Self(nanos as i64));
        }
        Err(Error::new(Reason::InvalidTime, "a step must be above zero and at most 366 days"))
    }

    pub(crate) const fn nanos(self) -> i64 {
        self.0
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(Self::DAY.0, "d"), (Self::HOUR.0, "h"), (60 * NANOS_PER_SECOND, "min")];
        match units.into_iter().find(|(nanos, _)| self.0 % nanos == 0) {
            Some((nanos, unit)) => write!(f, "{} {unit}", self.0 / nanos),
            None => write!(f, "{} s", super::format_nanos(self.0.into())),
        }
    }
}

/// Where a series' days begin: `UTC`, a fixed offset such as `+01:00`, or an IANA name.
#[derive(Clone, Debug)]
pub(crate) struct Zone {
    name: Box<str>,
    rules: TimeZone,
}

impl Zone {
    pub(crate) fn utc() -> Self {
        Self { name: "UTC".into(), rules: TimeZone::UTC }
    }

    /// Seconds of the offset past a whole minute are dropped.
    pub(crate) fn fixed(offset: Offset) -> Self {
        let minutes = offset.seconds() / 60;
        if minutes == 0 {
            return Self::utc();
        }
        let sign = if minutes < 0 { '-' } else { '+' };
        let name = format!("{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60);
        let offset = Offset::from_seconds(minutes * 60).expect("no larger than a valid offset");
        Self { name: name.into(), rules: TimeZone::fixed(offset) }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.name
    }

    pub(crate) fn rules(&self) -> &TimeZone {
        &self.rules
    }
}

/// `+01:00`, `+0100`, `+01` or `+1`, with or without `UTC` or `GMT` in front.
fn parse_offset(text: &str) -> Option<Offset> {
    let text = text.strip_prefix("UTC").or_else(|| text.strip_prefix("GMT")).unwrap_or(text);
    let (sign, digits) = match text.split_at_checked(1)? {
        ("+", digits) => (1, digits),
        ("-", digits) => (-1, digits),
        _ => return None,
    };
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() == 4 => digits.split_at_checked(2)?,
        None => (digits, "0"),
    };
    let (hours, minutes): (u8, u8) = (hours.parse().ok()?, minutes.parse().ok()?);
    let seconds = sign * (i32::from(hours) * 3_600 + i32::from(minutes) * 60);
    Offset::from_seconds(seconds).ok().filter(|_| hours < 24 && minutes < 60)
}

impl FromStr for Zone {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if ["UTC", "GMT", "Z", "Etc/UTC"].iter().any(|name| name.eq_ignore_ascii_case(text)) {
            return Ok(Self::utc());
        }
        if let Some(offset) = parse_offset(text) {
            return Ok(Self::fixed(offset));
        }
        // Only bundled names are taken, so that a stored zone opens on any machine.
        let found = jiff::tz::TimeZoneDatabase::bundled().get(text).ok();
        found.and_then(|rules| Some(Self { name: rules.iana_name()?.into(), rules })).ok_or_else(
            || {
                let message = format!(
                    "expected a zone such as +01:00 or Europe/Warsaw, found {}",
                    quoted(text)
                );
                Error::new(Reason::InvalidTime, message)
            },
        )
    }
}

impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Zone {}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bounds_are_whole_centuries() {
        assert_eq!(Time::MIN.to_string(), "1700-01-01T00:00:00Z");
        assert_eq!(Time::MAX.to_string(), "2199-12-31T23:59:59.999999999Z");
    }

    #[test]
    fn a_zone_has_one_spelling() {
        for (text, name) in [
            ("+1", "+01:00"),
            ("UTC+01:00", "+01:00"),
            ("-0330", "-03:30"),
            ("+00:00", "UTC"),
            ("gmt", "UTC"),
            ("europe/warsaw", "Europe/Warsaw"),
        ] {
            assert_eq!(text.parse::<Zone>().unwrap().as_str(), name);
        }
        for text in ["", "+", "+24:00", "+01:60", "Mars/Olympus", "../../etc/passwd"] {
            assert!(text.parse::<Zone>().is_err(), "{text}");
        }
    }
}
