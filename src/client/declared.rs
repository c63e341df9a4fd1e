//! A timed series as its sender describes it.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
    time::{Duration, SystemTime},
};

use jiff::Timestamp;

use crate::model::{Metadata, Result, SeriesName, Stamps, Step, Time};

/// The name and the metadata of a timed series, which its first reading creates. Clones are cheap.
///
/// What is not set declares nothing. What is set fills in what the stored series lacks, and must
/// otherwise agree with it, or the readings are refused with
/// [`Reason::MetadataConflict`](crate::Reason::MetadataConflict). A verdict needs the pollutant and
/// the unit. Each method that returns a `Result` refuses a malformed value.
///
/// ```
/// use std::time::Duration;
///
/// let series = exceed::DeclaredSeries::new("roof/PM10/1h")?
///     .station("roof")?
///     .pollutant("PM10")?
///     .unit("ug/m3")?
///     .step(Duration::from_secs(3_600))?
///     .zone("Europe/Warsaw")?
///     .stamps(exceed::Stamps::End);
/// assert_eq!(series.name(), "roof/PM10/1h");
/// # Ok::<(), exceed::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct DeclaredSeries(pub(crate) Arc<DeclaredFields>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeclaredFields {
    pub(crate) name: SeriesName,
    pub(crate) metadata: Metadata,
    /// A unit and a zone that nobody stated. They are declared only where the series has none.
    pub(crate) assumed: Metadata,
    pub(crate) replace: bool,
}

impl DeclaredSeries {
    /// A series with no metadata. To meet what `exceed import` and `exceed send` store, name it
    /// `STATION/POLLUTANT/STEP`.
    pub fn new(name: &str) -> Result<Self> {
        Ok(Self::assuming(name.parse()?, Metadata::default(), Metadata::default()))
    }

    pub(crate) fn assuming(name: SeriesName, metadata: Metadata, assumed: Metadata) -> Self {
        Self(Arc::new(DeclaredFields { name, metadata, assumed, replace: false }))
    }

    /// The series' name.
    pub fn name(&self) -> &str {
        self.0.name.as_str()
    }

    /// Sets the station's code.
    pub fn station(mut self, code: &str) -> Result<Self> {
        self.metadata().station = Some(Metadata::check_station(code)?);
        Ok(self)
    }

    /// Sets what is measured, such as `PM10` or `NO2`.
    pub fn pollutant(mut self, name: &str) -> Result<Self> {
        self.metadata().pollutant = Some(name.parse()?);
        Ok(self)
    }

    /// Sets the unit, such as `ug/m3` or `ppb`.
    pub fn unit(mut self, unit: &str) -> Result<Self> {
        self.metadata().unit = Some(unit.parse()?);
        Ok(self)
    }

    /// Sets the time that one reading stands for, where 24 hours is a calendar day. Without a step,
    /// an hour is valid if three of its quarters have a reading.
    pub fn step(mut self, step: Duration) -> Result<Self> {
        self.metadata().step = Some(Step::from_nanos(step.as_nanos() as i128)?);
        Ok(self)
    }

    /// Sets where days begin: `+01:00` or `Europe/Warsaw`. Without a zone they begin in UTC.
    pub fn zone(mut self, zone: &str) -> Result<Self> {
        self.metadata().zone = Some(zone.parse()?);
        Ok(self)
    }

    /// Sets which end of its interval a reading's time marks. Without it, that is the start.
    pub fn stamps(mut self, stamps: Stamps) -> Self {
        self.metadata().stamps = Some(stamps);
        self
    }

    /// Lets another value for a stored time correct the stored one, instead of being refused. That
    /// needs the right `write`.
    pub fn replace(mut self, replace: bool) -> Self {
        Arc::make_mut(&mut self.0).replace = replace;
        self
    }

    fn metadata(&mut self) -> &mut Metadata {
        &mut Arc::make_mut(&mut self.0).metadata
    }
}

impl Hash for DeclaredSeries {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

pub(super) fn checked_time(time: SystemTime) -> Result<Time> {
    Timestamp::try_from(time).map_err(|_| Time::out_of_range())?.try_into()
}
