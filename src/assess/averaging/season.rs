//! Parts of a year and of a day that a rule picks out.

use std::{fmt, ops::Range, str::FromStr};

use jiff::civil::{Date, Time};

use super::calendar;
use crate::model::{Zone, quoted};

/// The days from one month and day to another, both included. It may run across New Year, and
/// then holds both ends of each calendar year.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Season {
    first: (i8, i8),
    last: (i8, i8),
}

impl Season {
    /// Its days among `dates`, which are those of one year. The second range is empty unless it
    /// runs across New Year.
    pub(crate) fn days(self, dates: &[Date]) -> [Range<usize>; 2] {
        let start = dates.partition_point(|date| (date.month(), date.day()) < self.first);
        let end = dates.partition_point(|date| (date.month(), date.day()) <= self.last);
        if self.first <= self.last { [start..end, 0..0] } else { [0..end, start..dates.len()] }
    }
}

impl FromStr for Season {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let day = |text: &str| {
            let date: Date = format!("2000-{text}").parse().ok().filter(|_| text.len() == 5)?;
            Some((date.month(), date.day()))
        };
        let season = match text.split_whitespace().collect::<Vec<_>>()[..] {
            [first, "to", last] => day(first).zip(day(last)),
            _ => None,
        };
        season.map(|(first, last)| Self { first, last }).ok_or_else(|| {
            format!(r#"expected months and days such as "04-01 to 09-30", found {}"#, quoted(text))
        })
    }
}

impl fmt::Display for Season {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [first, last] = [self.first, self.last]
            .map(|(month, day)| jiff::civil::date(2000, month, day).strftime("%-d %B"));
        write!(f, "{first} to {last}")
    }
}

/// A stretch of each day, on a clock of its own.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DailyHours {
    times: Range<Time>,
    zone: Zone,
}

impl DailyHours {
    pub(crate) fn on(&self, date: Date) -> Range<i64> {
        let instant = |time| calendar::instant_of(date.to_datetime(time), self.zone.rules());
        instant(self.times.start)..instant(self.times.end)
    }
}

impl FromStr for DailyHours {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = || match text.split_whitespace().collect::<Vec<_>>()[..] {
            [start, "to", end, zone] => {
                Some(Self { times: whole_hour(start)?..whole_hour(end)?, zone: zone.parse().ok()? })
            }
            _ => None,
        };
        parsed().filter(|hours| !hours.times.is_empty()).ok_or_else(|| {
            let form = r#"hours and a zone such as "08:00 to 20:00 +01:00""#;
            format!("expected {form}, found {}", quoted(text))
        })
    }
}

/// Reads `07:00`.
pub(crate) fn whole_hour(text: &str) -> Option<Time> {
    Time::new(text.strip_suffix(":00")?.parse().ok()?, 0, 0, 0).ok()
}

impl fmt::Display for DailyHours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (start, end) = (self.times.start.hour(), self.times.end.hour());
        write!(f, "{start:02}:00 to {end:02}:00 at {}", self.zone)
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn a_season_includes_both_ends_and_may_cross_new_year() {
        let days = [date(2023, 3, 31), date(2023, 4, 1), date(2023, 9, 30), date(2023, 10, 1)];
        let within = |text: &str| text.parse::<Season>().unwrap().days(&days);
        assert_eq!(within("04-01 to 09-30"), [1..3, 0..0]);
        assert_eq!(within("10-01 to 03-31"), [0..1, 3..4]);
    }
}
