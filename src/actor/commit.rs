//! Group commit: the versions that are not on disk yet, and the responses that wait for them.
//!
//! At most one group is being committed, and writes gather in the next meanwhile. Each write builds
//! on the latest version. A commit that finds the disk full is undone by dropping both groups.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    Catalog,
    command::{BatchResult, Responder, StreamId},
    writer::Writer,
};
use crate::{
    metrics::Metrics,
    model::{Error, Event, Record, Result, SeriesName},
    series::Stored,
};

pub(super) struct CommitQueue {
    committing: Option<CommitGroup>,
    next: CommitGroup,
    rollbacks: u64,
    disk_full: bool,
    writer: Option<Writer>,
    metrics: Arc<Metrics>,
}

#[derive(Default)]
struct CommitGroup {
    /// `None` is a deletion.
    versions: HashMap<SeriesName, Option<Stored>>,
    records: Vec<Record>,
    waiters: Vec<Waiter>,
    /// Whether it holds more than deletions.
    has_changes: bool,
    reading_count: u64,
    growth_bytes: isize,
}

/// A response that is held back until a commit.
pub(super) struct Waiter {
    pub(super) origin: Origin,
    pub(super) responder: Responder,
    pub(super) result: BatchResult,
}

pub(super) enum Origin {
    /// Of this stream, or of none.
    Batch(Option<StreamId>),
    Delete(SeriesName),
}

/// What a finished commit leaves for the actor to do.
pub(super) enum CommitOutcome {
    /// These series were deleted, and their memory is to be freed.
    Committed(Vec<Stored>),
    /// These streams are to end, and these deletions are to be tried again.
    NotStored(Vec<StreamId>, Vec<(SeriesName, Responder)>),
}

impl CommitQueue {
    pub(super) fn new(writer: Writer, metrics: Arc<Metrics>) -> Self {
        let (committing, next) = Default::default();
        Self { committing, next, rollbacks: 0, disk_full: false, writer: Some(writer), metrics }
    }

    /// How much more memory the latest versions take than the committed ones.
    pub(super) fn growth_bytes(&self) -> isize {
        self.next.growth_bytes + self.committing.as_ref().map_or(0, |group| group.growth_bytes)
    }

    pub(super) fn rollbacks(&self) -> u64 {
        self.rollbacks
    }

    /// The version that the next write builds on. `None` means that the series does not exist.
    pub(super) fn latest<'a>(
        &'a self,
        catalog: &'a Catalog,
        name: &SeriesName,
    ) -> Option<&'a Stored> {
        self.uncommitted(name).map_or_else(|| catalog.get(name), Option::as_ref)
    }

    pub(super) fn is_committed(&self, name: &SeriesName) -> bool {
        self.uncommitted(name).is_none()
    }

    fn uncommitted(&self, name: &SeriesName) -> Option<&Option<Stored>> {
        self.next.versions.get(name).or_else(|| self.committing.as_ref()?.versions.get(name))
    }

    pub(super) fn is_idle(&self) -> bool {
        self.committing.is_none()
    }

    /// Makes `version` the latest, in place of one that took `replaced_bytes`.
    pub(super) fn push(
        &mut self,
        name: SeriesName,
        version: Option<Stored>,
        replaced_bytes: usize,
        records: impl IntoIterator<Item = Record>,
    ) {
        let group = &mut self.next;
        group.growth_bytes +=
            version.as_ref().map_or(0, Stored::bytes) as isize - replaced_bytes as isize;
        group.versions.insert(name, version);
        for record in records {
            if let Event::Changed(change) = &record.event {
                group.has_changes = true;
                group.reading_count += change.readings().len() as u64;
            }
            group.records.push(record);
        }
    }

    /// Responds once the latest version of the series is on disk, which may be now.
    pub(super) fn respond_when_committed(&mut self, name: &SeriesName, waiter: Waiter) {
        let mut groups = std::iter::once(&mut self.next).chain(&mut self.committing);
        match groups.find(|group| group.versions.contains_key(name)) {
            Some(group) => group.waiters.push(waiter),
            None => waiter.responder.send(waiter.result),
        }
    }

    /// Responds once all the writes so far are on disk, which may be now.
    pub(super) fn respond_when_all_committed(&mut self, waiter: Waiter) {
        match Some(&mut self.next)
            .filter(|next| !next.records.is_empty())
            .or(self.committing.as_mut())
        {
            Some(group) => group.waiters.push(waiter),
            None => waiter.responder.send(waiter.result),
        }
    }

    /// Hands the next group to the writer, unless that is busy.
    pub(super) fn start_commit(&mut self) {
        let due = self.committing.is_none() && !self.next.records.is_empty();
        if let Some(writer) = self.writer.as_ref().filter(|_| due) {
            let mut group = std::mem::take(&mut self.next);
            writer.commit(std::mem::take(&mut group.records));
            self.committing = Some(group);
        }
    }

    /// Lets the writer end, if nothing is left to commit.
    pub(super) fn close_if_idle(&mut self) {
        if self.committing.is_none() {
            self.writer = None;
        }
    }

    pub(super) fn finish_commit(
        &mut self,
        result: Result<()>,
        catalog: &mut Catalog,
    ) -> CommitOutcome {
        let group = self.committing.take().expect("the writer answers only when it is asked");
        match (result.is_err(), std::mem::replace(&mut self.disk_full, result.is_err())) {
            (true, false) => {
                tracing::error!("the disk is full: writes are refused until there is space")
            }
            (false, true) => tracing::info!("there is space on the disk again"),
            _ => {}
        }
        match result {
            Ok(()) => self.publish(group, catalog),
            Err(error) => self.roll_back(group, &error),
        }
    }

    fn publish(&mut self, group: CommitGroup, catalog: &mut Catalog) -> CommitOutcome {
        // The writer starts on the next commit while the responses to this one go out.
        self.start_commit();
        let mut deleted = Vec::new();
        for (name, version) in group.versions {
            let is_deleted = version.is_none();
            deleted.extend(catalog.install(name, version).filter(|_| is_deleted));
        }
        self.metrics.series.set(catalog.len() as i64);
        self.metrics.readings.inc_by(group.reading_count);
        group.waiters.into_iter().for_each(|waiter| waiter.responder.send(waiter.result));
        CommitOutcome::Committed(deleted)
    }

    /// The store has room for deletions even on a full disk, so one fails only in a commit of
    /// nothing else.
    fn roll_back(&mut self, failed: CommitGroup, error: &Error) -> CommitOutcome {
        self.rollbacks += 1;
        let (mut streams, mut retries) = (Vec::new(), Vec::new());
        for (may_retry, group) in
            [(failed.has_changes, failed), (true, std::mem::take(&mut self.next))]
        {
            for Waiter { origin, responder, .. } in group.waiters {
                match origin {
                    Origin::Delete(name) if may_retry => retries.push((name, responder)),
                    Origin::Delete(_) => responder.send(error.clone().into()),
                    Origin::Batch(stream) => {
                        streams.extend(stream);
                        responder.send(error.clone().into());
                    }
                }
            }
        }
        CommitOutcome::NotStored(streams, retries)
    }
}
