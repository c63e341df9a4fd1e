//! The stored series in three layers: on disk, being committed, and gathering for the next commit.
//!
//! Writes build on the newest layer. Reads see only the catalog, so they never wait and never see
//! what a crash could take back. A commit that finds the disk full is undone by dropping layers.

use std::{collections::HashMap, sync::Arc};

use super::{
    Catalog,
    command::{Replier, Response, StreamId},
    writer::Writer,
};
use crate::{
    metrics::Metrics,
    model::{Error, Event, Record, Result, SeriesName},
    series::{Series, Stored},
};

/// What a series takes besides its readings: its name, and its entries in maps.
const SERIES_BYTES: usize = 512;

pub(super) struct Ledger {
    catalog: Catalog,
    committing: Option<Layer>,
    gathering: Layer,
    /// The memory of the newest versions.
    bytes: usize,
    rollbacks: u64,
    disk_full: bool,
    writer: Option<Writer>,
    metrics: Arc<Metrics>,
}

#[derive(Default)]
struct Layer {
    /// `None` is a deletion.
    versions: HashMap<SeriesName, Option<Stored>>,
    records: Vec<Record>,
    parked: Vec<Parked>,
    reading_count: u64,
    growth: isize,
}

/// A response that depends on a layer that is not on disk yet.
pub(super) struct Parked {
    pub(super) stream: Option<StreamId>,
    pub(super) replier: Replier,
    pub(super) response: Response,
}

/// What a series counts for in the memory budget.
pub(super) fn bytes_of(series: &Series) -> usize {
    if series.len() == 0 { 0 } else { SERIES_BYTES + series.heap_bytes() }
}

impl Ledger {
    pub(super) fn new(catalog: Catalog, writer: Writer, metrics: Arc<Metrics>) -> Self {
        let bytes = catalog.values().map(|stored| bytes_of(&stored.series)).sum();
        metrics.series.set(catalog.len() as i64);
        Self {
            catalog,
            committing: None,
            gathering: Layer::default(),
            bytes,
            rollbacks: 0,
            disk_full: false,
            writer: Some(writer),
            metrics,
        }
    }

    pub(super) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn rollbacks(&self) -> u64 {
        self.rollbacks
    }

    pub(super) fn newest(&self, name: &SeriesName) -> Option<&Stored> {
        self.unsynced(name).map_or_else(|| self.catalog.get(name), Option::as_ref)
    }

    pub(super) fn is_on_disk(&self, name: &SeriesName) -> bool {
        self.unsynced(name).is_none()
    }

    fn unsynced(&self, name: &SeriesName) -> Option<&Option<Stored>> {
        self.gathering.versions.get(name).or_else(|| self.committing.as_ref()?.versions.get(name))
    }

    /// Makes `version` the newest. It takes the place of one that counted for `bytes_before`.
    pub(super) fn write(
        &mut self,
        name: SeriesName,
        version: Option<Stored>,
        bytes_before: usize,
        records: impl IntoIterator<Item = Record>,
    ) {
        let bytes = version.as_ref().map_or(0, |stored| bytes_of(&stored.series));
        self.bytes = self.bytes + bytes - bytes_before;
        self.gathering.growth += bytes as isize - bytes_before as isize;
        self.gathering.versions.insert(name, version);
        for record in records {
            if let Event::Changed(change) = &record.event {
                self.gathering.reading_count += change.readings().len() as u64;
            }
            self.gathering.records.push(record);
        }
    }

    /// Sends a response once the newest version of the series is on disk, which may be now.
    pub(super) fn respond_when_durable(&mut self, name: &SeriesName, parked: Parked) {
        let mut layers = std::iter::once(&mut self.gathering).chain(&mut self.committing);
        match layers.find(|layer| layer.versions.contains_key(name)) {
            Some(layer) => layer.parked.push(parked),
            None => parked.replier.send(parked.response),
        }
    }

    /// Hands all that has gathered to the writer, unless it is busy.
    pub(super) fn commit(&mut self) {
        let due = self.committing.is_none() && !self.gathering.records.is_empty();
        if let Some(writer) = self.writer.as_ref().filter(|_| due) {
            let mut layer = std::mem::take(&mut self.gathering);
            writer.commit(std::mem::take(&mut layer.records));
            self.committing = Some(layer);
        }
    }

    /// Lets the writer end, if nothing is left to commit.
    pub(super) fn close_if_idle(&mut self) {
        if self.committing.is_none() {
            self.writer = None;
        }
    }

    /// Settles the commit under way. Returns the streams that a failure ended, and the series that
    /// a success deleted.
    pub(super) fn committed(&mut self, result: Result<()>) -> (Vec<StreamId>, Vec<Stored>) {
        let layer = self.committing.take().expect("the writer answers only when it is asked");
        match (result.is_err(), std::mem::replace(&mut self.disk_full, result.is_err())) {
            (true, false) => {
                tracing::error!("the disk is full: writes are refused until there is space")
            }
            (false, true) => tracing::info!("there is space on the disk again"),
            _ => {}
        }
        match result {
            Ok(()) => (Vec::new(), self.promote(layer)),
            Err(error) => (self.roll_back(layer, &error), Vec::new()),
        }
    }

    fn promote(&mut self, layer: Layer) -> Vec<Stored> {
        // The writer starts on the next commit while the replies to this one go out.
        self.commit();
        let mut deleted = Vec::new();
        for (name, version) in layer.versions {
            match version {
                Some(stored) => drop(self.catalog.insert(name, stored)),
                None => deleted.extend(self.catalog.remove(&name)),
            }
        }
        self.metrics.series.set(self.catalog.len() as i64);
        self.metrics.readings.inc_by(layer.reading_count);
        layer.parked.into_iter().for_each(|parked| parked.replier.send(parked.response));
        deleted
    }

    fn roll_back(&mut self, failed: Layer, error: &Error) -> Vec<StreamId> {
        self.rollbacks += 1;
        let built_on_it = std::mem::take(&mut self.gathering);
        self.bytes = self.bytes.saturating_add_signed(-(failed.growth + built_on_it.growth));
        let refuse = |parked: Parked| {
            parked.replier.send(error.clone().into());
            parked.stream
        };
        failed.parked.into_iter().chain(built_on_it.parked).filter_map(refuse).collect()
    }
}
