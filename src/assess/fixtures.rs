//! Small series for the unit tests of this module.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use crate::{
    model::{Change, Decimal, Metadata, Reading, Step, Time, Unit},
    series::Series,
};

pub(super) const MINUTE: i64 = 60_000_000_000;

pub(super) struct Fixture {
    pub(super) metadata: Metadata,
    step: i64,
    readings: BTreeMap<Time, Reading>,
}

impl Fixture {
    /// In µg/m³, with days in UTC and stamps at the start.
    pub(super) fn every(step: i64, pollutant: &str) -> Self {
        let metadata = Metadata {
            pollutant: pollutant.parse().ok(),
            unit: Some(Unit::MicrogramsPerM3),
            step: Step::from_nanos(step.into()).ok(),
            ..Metadata::default()
        };
        Self { metadata, step, readings: BTreeMap::new() }
    }

    pub(super) fn hourly(pollutant: &str) -> Self {
        Self::every(Step::HOUR.nanos(), pollutant)
    }

    pub(super) fn daily(pollutant: &str) -> Self {
        Self::every(Step::DAY.nanos(), pollutant)
    }

    pub(super) fn in_zone(mut self, zone: &str) -> Self {
        self.metadata.zone = Some(zone.parse().unwrap());
        self
    }

    pub(super) fn in_unit(mut self, unit: &str) -> Self {
        self.metadata.unit = unit.parse().ok();
        self
    }

    /// Sets `values` one step apart, over whatever was there. An empty one is missing.
    pub(super) fn run(mut self, first: &str, values: &[&str]) -> Self {
        let first = first.parse::<Timestamp>().unwrap().as_nanosecond();
        for (index, value) in values.iter().enumerate() {
            let time = Time::from_nanos(first + index as i128 * i128::from(self.step)).unwrap();
            self.readings.insert(time, value.parse::<Decimal>().ok().into());
        }
        self
    }

    pub(super) fn series(&self) -> Arc<Series> {
        let (times, readings) = self.readings.iter().unzip();
        let mut series = Series::default();
        series.apply(&Change::Describe(Box::new(self.metadata.clone()))).unwrap();
        series.apply(&Change::Put { times, readings }).unwrap();
        Arc::new(series)
    }
}
