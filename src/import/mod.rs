//! Reads agencies' files into timed series. Nothing here knows of the service.
//!
//! One general reader works in stages, and `publisher` adds what a known source leaves unsaid.
//!
//! | Stage | Modules |
//! |---|---|
//! | A file to grids of cells | `file`, `bytes`, `delimited`, `workbook`, `unpivot`, `grid` |
//! | A grid to its layout | `layout`, `header`, `labels`, `columns`, `time_columns`, `keys` |
//! | Columns to channels of readings | `candidate`, `choice`, `channels`, `companions` |
//! | Rows to times | `row_times`, `date_order`, `timeline`, `step`, `zone` |
//! | Cells to readings | `table`, `selection`, `cells` |
//! | Parts of all tables to series | `part`, `units`, `name`, `merge`, `sentinel` |
//!
//! `stamp`, `number`, `heading`, `flag` and `words` read the text of a single cell.

mod bytes;
mod candidate;
mod cells;
mod channels;
mod choice;
mod columns;
mod companions;
mod date_order;
mod delimited;
mod fault;
mod file;
mod flag;
mod grid;
mod header;
mod heading;
mod keys;
mod labels;
mod layout;
mod limits;
mod merge;
mod name;
mod number;
mod options;
mod part;
mod publisher;
mod row_times;
mod selection;
mod sentinel;
mod stamp;
mod step;
mod table;
#[cfg(test)]
mod tests;
mod time_columns;
mod timeline;
mod units;
mod unpivot;
mod words;
mod workbook;
mod zone;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use fault::counted;
use fault::{Fault, Source};
pub(crate) use options::{DateOrder, DecimalMark, DeclaredUnit, Options};
pub(crate) use step::parse as parse_step;
pub(crate) use table::Detected;
use zone::Clock;

use crate::model::{Error, Metadata, Reading, Reason, Result, SeriesName, Step, Time, Zone};

/// All that a set of files holds.
#[derive(Debug)]
pub(crate) struct Files {
    /// By name. Never empty.
    pub(crate) series: Vec<Series>,
    pub(crate) tables: Vec<Detected>,
    pub(crate) warnings: Vec<String>,
}

/// One station's readings of one quantity at one step, from every file that has them.
#[derive(Debug)]
pub(crate) struct Series {
    pub(crate) name: SeriesName,
    /// Its zone and its stamps are always set.
    pub(crate) metadata: Metadata,
    /// Ascending, distinct and never empty.
    pub(crate) times: Vec<Time>,
    /// One for each time. None is missing.
    pub(crate) readings: Vec<Reading>,
    /// The first table that holds it.
    pub(crate) source: Arc<Source>,
    /// For each table, the ascending times of its rows, with a reading or without.
    covered: Vec<Arc<[Time]>>,
    clock: Clock,
    are_stamps_assumed: bool,
    is_unit_assumed: bool,
}

impl Series {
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
    /// file and July's agree. Returns whether the stored zone has the files' offsets.
    pub(crate) fn defer_to(&mut self, stored: &Metadata) -> bool {
        if self.are_stamps_assumed && stored.stamps.is_some() {
            self.metadata.stamps = stored.stamps;
        }
        if self.is_unit_assumed && stored.unit.is_some() {
            self.metadata.unit.clone_from(&stored.unit);
        }
        let (Clock::Offsets(_), Some(zone)) = (&self.clock, &stored.zone) else { return true };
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

/// Reads all of `paths` or refuses them all. `starting` is told of each before it is opened.
pub(crate) fn read(
    paths: &[PathBuf],
    options: &Options,
    mut starting: impl FnMut(&Path),
) -> Result<Files> {
    let refusal = |message: String| Error::new(Reason::InvalidRequest, message);
    let (mut parts, mut tables, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    for path in paths {
        starting(path);
        match file::read(path, options) {
            Ok(found) => found.into_iter().for_each(|table| {
                parts.extend(table.parts);
                tables.push(table.detected);
                warnings.extend(table.warnings);
            }),
            Err((source, fault @ Fault::NotSelected(_))) => warnings.push(fault.describe(&source)),
            Err((source, fault)) => return Err(refusal(fault.describe(&source))),
        }
    }
    units::settle(&mut parts, &options.units, &mut warnings);
    name::set_origins(&mut parts, options.sheet.is_some());
    let series = merge::series(parts, options, &mut warnings).map_err(refusal)?;
    if series.is_empty() {
        return Err(refusal(warnings.pop().unwrap_or_else(|| "no file was named".to_owned())));
    }
    Ok(Files { series, tables, warnings: fault::without_repeats(warnings) })
}
