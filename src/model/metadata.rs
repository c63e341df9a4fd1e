//! What a timed series measures, and how its times are to be read.

use std::fmt;

use super::{Error, Pollutant, Reason, Result, Step, Unit, Zone, name::check_text, quoted};

/// Which end of a reading's interval its time marks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stamps {
    /// A reading stamped 00:00 opens the day.
    #[default]
    Start,
    /// A reading stamped 00:00 closes the day before.
    End,
}

impl fmt::Display for Stamps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Start => "start",
            Self::End => "end",
        })
    }
}

/// `None` means not declared: no regular step, days in UTC, stamps at the start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Metadata {
    /// Passed through [`Metadata::check_station`].
    pub(crate) station: Option<String>,
    pub(crate) pollutant: Option<Pollutant>,
    pub(crate) unit: Option<Unit>,
    pub(crate) step: Option<Step>,
    pub(crate) zone: Option<Zone>,
    pub(crate) stamps: Option<Stamps>,
}

impl Metadata {
    pub(crate) fn check_station(text: &str) -> Result<String> {
        check_text(text, "a station").map(|()| text.to_owned())
    }

    /// Whether readings that were stored under `earlier` would be counted differently under this.
    /// What is not declared counts as its default, and a gas is not assessed without its unit.
    pub(crate) fn reinterprets(&self, earlier: &Self) -> bool {
        let usual_unit =
            earlier.pollutant.as_ref().filter(|it| it.is_particulate()).map(|_| "µg/m³");
        let unit = earlier.unit.as_ref().map(Unit::as_str).or(usual_unit);
        let zone = |it: &Self| it.zone.clone().unwrap_or_else(Zone::utc);
        unit.zip(self.unit.as_ref()).is_some_and(|(old, new)| old != new.as_str())
            || self.step != earlier.step
            || zone(self) != zone(earlier)
            || self.stamps.unwrap_or_default() != earlier.stamps.unwrap_or_default()
    }

    /// This with its gaps filled from `other`.
    pub(crate) fn or(&self, other: &Self) -> Self {
        let (this, other) = (self.clone(), other.clone());
        Self {
            station: this.station.or(other.station),
            pollutant: this.pollutant.or(other.pollutant),
            unit: this.unit.or(other.unit),
            step: this.step.or(other.step),
            zone: this.zone.or(other.zone),
            stamps: this.stamps.or(other.stamps),
        }
    }

    /// This with its gaps filled from `declared`, unless the two contradict each other.
    pub(crate) fn merged(&self, declared: &Self) -> Result<Self> {
        Ok(Self {
            station: merge("station", &self.station, &declared.station)?,
            pollutant: merge("pollutant", &self.pollutant, &declared.pollutant)?,
            unit: merge("unit", &self.unit, &declared.unit)?,
            step: merge("step", &self.step, &declared.step)?,
            zone: merge("zone", &self.zone, &declared.zone)?,
            stamps: merge("stamps", &self.stamps, &declared.stamps)?,
        })
    }
}

fn merge<T>(field: &str, stored: &Option<T>, declared: &Option<T>) -> Result<Option<T>>
where
    T: Clone + PartialEq + fmt::Display,
{
    match (stored, declared) {
        (Some(stored), Some(declared)) if stored != declared => {
            let (stored, declared) = (quoted(&stored.to_string()), quoted(&declared.to_string()));
            let message = format!("the series has {field} {stored}, but {declared} was declared");
            Err(Error::new(Reason::MetadataConflict, message))
        }
        _ => Ok(stored.as_ref().or(declared.as_ref()).cloned()),
    }
}
