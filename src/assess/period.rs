//! What is averaged, and how much of it must be there.

use std::{fmt, str::FromStr};

use super::Ratio;
use crate::model::{Decimal, NANOS_PER_UNIT, Step, quoted};

pub(super) const HOUR_NANOS: i64 = 3_600 * NANOS_PER_UNIT;
pub(super) const QUARTER_NANOS: i64 = HOUR_NANOS / 4;

/// An averaging period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Period {
    /// Each reading as it is
    Reading,
    /// The mean of a quarter of an hour
    #[value(name = "15-minutes")]
    QuarterHour,
    /// The mean of an hour
    Hour,
    /// The mean of 8 hours, one starting with each hour. Only rules take it.
    #[value(skip)]
    EightHours,
    /// The mean of a calendar day
    Day,
    /// A day's highest hourly mean
    #[value(name = "daily-maximum-hour")]
    DayMaxHour,
    /// A day's highest 8-hour mean
    #[value(name = "day-max-8h")]
    DayMax8h,
    /// The mean of a calendar month
    Month,
    /// The mean of a calendar year
    Year,
}

impl Period {
    pub(super) const AVERAGED: [Self; 8] = [
        Self::QuarterHour,
        Self::Hour,
        Self::EightHours,
        Self::Day,
        Self::DayMaxHour,
        Self::DayMax8h,
        Self::Month,
        Self::Year,
    ];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Reading => "reading",
            Self::QuarterHour => "15 minutes",
            Self::Hour => "hour",
            Self::EightHours => "8 hours",
            Self::Day => "day",
            Self::DayMaxHour => "daily maximum hour",
            Self::DayMax8h => "day-max-8h",
            Self::Month => "month",
            Self::Year => "year",
        }
    }

    /// Whether each day has one.
    pub(super) fn is_daily(self) -> bool {
        matches!(self, Self::Day | Self::DayMaxHour | Self::DayMax8h)
    }

    pub(super) fn is_longer_than_day(self) -> bool {
        matches!(self, Self::Month | Self::Year)
    }

    /// Why readings of this step cannot give this period, if they cannot.
    pub(super) fn refusal(self, step: Option<Step>) -> Option<String> {
        let (longest, needed) = match self {
            Self::Reading | Self::Year => return None,
            Self::QuarterHour => (QUARTER_NANOS, "15 min"),
            Self::Hour | Self::EightHours | Self::DayMaxHour | Self::DayMax8h => {
                (HOUR_NANOS, "1 h")
            }
            Self::Day => (Step::DAY.nanos(), "1 d"),
            Self::Month => (31 * Step::DAY.nanos(), "31 d"),
        };
        let step = step.filter(|step| step.nanos() > longest)?;
        Some(format!("needs readings of {needed} or less, and these are of {step}"))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A share from 0 to 100.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Percent(i64);

impl Percent {
    const WHOLE: i128 = 100 * NANOS_PER_UNIT as i128;
    /// The capture that a mean needs unless something else is asked for.
    pub(crate) const USUAL_CAPTURE: Self = Self::whole(75);

    pub(super) const fn whole(percent: u8) -> Self {
        Self(percent as i64 * NANOS_PER_UNIT)
    }

    /// Whether `present` of `expected` reaches this share. Nothing at all never does.
    #[inline]
    pub(super) fn is_met(self, present: u64, expected: u64) -> bool {
        let share =
            || i128::from(present) * Self::WHOLE >= i128::from(expected) * i128::from(self.0);
        present > 0 && (present == expected || share())
    }

    /// The fewest of `expected` that reach this share.
    pub(super) fn least_of(self, expected: u64) -> u64 {
        (u128::from(expected) * self.0 as u128).div_ceil(Self::WHOLE as u128).max(1) as u64
    }

    /// What is left of 100.
    pub(super) fn complement(self) -> Self {
        Self(Self::WHOLE as i64 - self.0)
    }

    /// The number of percent.
    pub(super) fn to_ratio(self) -> Ratio {
        Ratio::new(self.0.into(), 1)
    }

    /// This share of `count`, rounded half-up.
    pub(super) fn of(self, count: usize) -> usize {
        ((count as i128 * i128::from(self.0) + Self::WHOLE / 2) / Self::WHOLE) as usize
    }
}

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let nanos = text.parse().map(Decimal::nanos).ok();
        nanos
            .filter(|&nanos| (0..=Self::WHOLE).contains(&nanos.into()))
            .map(Self)
            .ok_or_else(|| format!("expected a percentage from 0 to 100, found {}", quoted(text)))
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&crate::model::format_nanos(self.0.into()))
    }
}
