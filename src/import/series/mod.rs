//! Turns the cells of tables into series: flags, units, names and merging.

pub(super) mod cells;
pub(super) mod exported;
pub(super) mod filter;
pub(super) mod fragment;
pub(super) mod merge;
pub(super) mod name;
pub(super) mod sentinel;
pub(super) mod units;

use std::{collections::BTreeMap, sync::Arc};

use super::{error::TableId, time::zone::FileClock};
use crate::model::{Metadata, Reading, SeriesName, Step, Time, Zone};

/// One station's readings of one quantity at one step, from every file that has them.
#[derive(Debug)]
pub(crate) struct FileSeries {
    pub(crate) name: SeriesName,
    /// Its zone and its stamps are always set, unless it is from an export.
    pub(crate) metadata: Metadata,
    /// Ascending, distinct and never empty.
    pub(crate) times: Vec<Time>,
    /// One for each time. Only an export has missing ones.
    pub(crate) readings: Vec<Reading>,
    /// Of the missing readings, those that are invalidated: each one's raw value and reason.
    pub(crate) invalidated: BTreeMap<Time, (Reading, Arc<str>)>,
    /// The first table that holds it.
    pub(crate) source: Arc<TableId>,
    /// Lists of the times of its rows, which have at least those without a reading.
    covered: Vec<Arc<[Time]>>,
    clock: FileClock,
    are_stamps_assumed: bool,
    is_unit_assumed: bool,
}

impl FileSeries {
    /// The ascending times for which the files have a row but no valid reading.
    pub(crate) fn blanks(&self) -> Vec<Time> {
        let covered = self.covered.iter().flat_map(|times| times.iter().copied());
        let mut blanks: Vec<Time> =
            covered.filter(|it| self.times.binary_search(it).is_err()).collect();
        blanks.sort_unstable();
        blanks.dedup();
        blanks
    }

    /// Takes from a stored series whatever the files did not state themselves, so that January's
    /// file and July's agree. Returns whether the stored zone fits the files.
    pub(crate) fn defer_to(&mut self, stored: &Metadata) -> bool {
        if self.are_stamps_assumed && stored.stamps.is_some() {
            self.metadata.stamps = stored.stamps;
        }
        if self.is_unit_assumed && stored.unit.is_some() {
            self.metadata.unit.clone_from(&stored.unit);
        }
        let (FileClock::Offsets(_) | FileClock::Assumed(_), Some(zone)) =
            (&self.clock, &stored.zone)
        else {
            return true;
        };
        self.metadata.zone = Some(zone.clone());
        self.clock.agrees_with(zone)
    }

    /// One of its times as its own clock shows it.
    pub(crate) fn spell(&self, time: Time) -> String {
        local_text(time, self.metadata.zone.as_ref().unwrap_or(&Zone::utc()), self.metadata.step)
    }
}

fn local_text(time: Time, zone: &Zone, step: Option<Step>) -> String {
    let local = zone.rules().to_datetime(time.timestamp());
    let format = match (local.second(), local.subsec_nanosecond()) {
        _ if step >= Some(Step::DAY) => "%Y-%m-%d",
        (0, 0) => "%Y-%m-%d %H:%M",
        _ => "%Y-%m-%d %H:%M:%S%.f",
    };
    local.strftime(format).to_string()
}
