//! Settles where a series' days begin, from what its files say of their clocks.

use jiff::tz::{Offset, TimeZoneDatabase};

use crate::model::{Time, Zone};

/// Tried before all others, so that the zone that is found has a name that people know.
const FAMILIAR: [&str; 7] = [
    "CET",
    "EET",
    "Europe/London",
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
];

/// Hours ahead of UTC in winter, for the countries that report to the EEA, by their mainland.
const STANDARD_TIMES: [(i8, &str); 5] = [
    (0, "GB IE IS PT UK"),
    (
        1,
        "AD AL AT BA BE CH CZ DE DK ES FR GI HR HU IT LI LU MC ME MK MT NL NO PL RS SE SI SK SM XK",
    ),
    (2, "BG CY EE EL FI GR LT LV MD RO UA"),
    (3, "TR"),
    (4, "GE"),
];

/// The standard time of the country whose two letters `code` starts with.
pub(crate) fn standard_time(code: &str) -> Option<(&'static str, Zone)> {
    STANDARD_TIMES.iter().find_map(|&(hours, countries)| {
        let country = countries.split(' ').find(|country| code.starts_with(country))?;
        Some((country, Zone::fixed(Offset::constant(hours))))
    })
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum FileClock {
    /// The stamps are kept as if in UTC, so days follow them.
    Unknown,
    Named(Zone),
    /// Nothing names the zone, and this one is likely. The instants do not depend on it.
    Assumed(Zone),
    /// The first and the last instant of each stretch with one offset, in seconds.
    Offsets(Vec<(Time, i32)>),
}

impl FileClock {
    pub(crate) fn from_offsets(mut seen: Vec<(Time, i32)>) -> Self {
        seen.sort_unstable();
        let stretches = seen.chunk_by(|a, b| a.1 == b.1);
        Self::Offsets(stretches.flat_map(|it| [it[0], it[it.len() - 1]]).collect())
    }

    /// One clock for two files of a series, unless they contradict each other.
    pub(crate) fn merged(self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Offsets(mut seen), Self::Offsets(more)) => {
                seen.extend(more);
                Some(Self::Offsets(seen))
            }
            (Self::Offsets(_) | Self::Assumed(_), named @ Self::Named(_)) => Some(named.clone()),
            (named @ Self::Named(_), Self::Offsets(_) | Self::Assumed(_)) => Some(named),
            (one, other) => (one == *other).then_some(one),
        }
    }

    /// Whether `zone` has the offsets that the stamps had.
    pub(crate) fn agrees_with(&self, zone: &Zone) -> bool {
        let Self::Offsets(seen) = self else { return self.zone() == *zone };
        seen.iter().all(|(at, offset)| zone.rules().to_offset(at.timestamp()).seconds() == *offset)
    }

    /// For offsets that change, a zone that changes with them or, failing that, their winter time.
    pub(crate) fn zone(&self) -> Zone {
        let seen = match self {
            Self::Unknown => return Zone::utc(),
            Self::Named(zone) | Self::Assumed(zone) => return zone.clone(),
            Self::Offsets(seen) => seen,
        };
        let least = seen.iter().filter_map(|&(_, it)| Offset::from_seconds(it).ok()).min();
        let fixed = Zone::fixed(least.unwrap_or(Offset::UTC));
        if self.agrees_with(&fixed) {
            return fixed;
        }
        let database = TimeZoneDatabase::bundled();
        let all = database.available().map(|name| name.as_str().to_owned());
        let mut zones =
            FAMILIAR.map(String::from).into_iter().chain(all).filter_map(|it| it.parse().ok());
        zones.find(|zone| self.agrees_with(zone)).unwrap_or(fixed)
    }
}
