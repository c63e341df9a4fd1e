//! Group commit: the writes that are not on disk yet, and the responses that wait for them.
//!
//! At most one group is being committed, and writes gather in the next meanwhile. Each write builds
//! on the latest version. A commit that is not stored is undone by dropping both groups.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    Catalog,
    command::{BatchResult, Responder, StreamId},
    writer::Writer,
};
use crate::{
    metrics::Metrics,
    model::{Change, Error, Event, Reason, Record, SeriesId, SeriesName, Shard, ShardSet, Summary},
    series::{Held, Version},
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
    versions: HashMap<SeriesName, Option<Version>>,
    records: Vec<Record>,
    /// One for each record.
    subjects: Vec<Subject>,
    waiters: Vec<Waiter>,
    /// Whether it holds more than deletions.
    has_changes: bool,
    has_puts: bool,
    reading_count: u64,
    growth_bytes: isize,
}

/// The series of a record.
pub(super) struct Subject {
    pub(super) name: SeriesName,
    /// No version has the record's change yet.
    pub(super) is_deferred: bool,
}

/// The version that the next write builds on.
#[derive(Clone, Copy)]
pub(super) struct Latest<'a> {
    pub(super) id: SeriesId,
    /// `None` if nothing of it is in memory.
    pub(super) held: Option<&'a Held>,
    bytes: usize,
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

/// What a commit that was stored leaves for the actor to do.
pub(super) struct Published {
    pub(super) subjects: Vec<Subject>,
    /// Their memory is to be freed.
    pub(super) deleted: Vec<Held>,
}

/// The same for one that was not.
#[derive(Default)]
pub(super) struct RolledBack {
    /// These are to end.
    pub(super) streams: Vec<StreamId>,
    /// These are to be tried again.
    pub(super) deletions: Vec<(SeriesName, Responder)>,
}

impl CommitQueue {
    pub(super) fn new(writer: Writer, metrics: Arc<Metrics>) -> Self {
        let (committing, next) = Default::default();
        Self { committing, next, rollbacks: 0, disk_full: false, writer: Some(writer), metrics }
    }

    fn groups(&self) -> impl Iterator<Item = &CommitGroup> {
        std::iter::once(&self.next).chain(&self.committing)
    }

    /// How much more memory the series take once all is committed.
    pub(super) fn growth_bytes(&self) -> isize {
        self.groups().map(|group| group.growth_bytes).sum()
    }

    pub(super) fn rollbacks(&self) -> u64 {
        self.rollbacks
    }

    /// `None` means that the series does not exist. It must have no deferred change.
    pub(super) fn latest<'a>(
        &'a self,
        catalog: &'a Catalog,
        name: &SeriesName,
    ) -> Option<Latest<'a>> {
        match self.uncommitted(name) {
            Some(version) => version.as_ref().map(|it| Latest {
                id: it.id,
                held: Some(&it.held),
                bytes: it.bytes(),
            }),
            None => {
                catalog.get(name).map(|it| Latest { id: it.id, held: it.held(), bytes: it.bytes() })
            }
        }
    }

    /// Whether the catalog has the latest version, deferred changes aside.
    pub(super) fn is_committed(&self, name: &SeriesName) -> bool {
        self.uncommitted(name).is_none()
    }

    fn uncommitted(&self, name: &SeriesName) -> Option<&Option<Version>> {
        self.groups().find_map(|group| group.versions.get(name))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.groups().all(|group| group.subjects.is_empty())
    }

    pub(super) fn is_idle(&self) -> bool {
        self.committing.is_none()
    }

    pub(super) fn has_puts(&self) -> bool {
        self.groups().any(|group| group.has_puts)
    }

    pub(super) fn has_writes_to(&self, shards: ShardSet) -> bool {
        let mut subjects = self.groups().flat_map(|group| &group.subjects);
        subjects.any(|subject| shards.contains(Shard::of(&subject.name)))
    }

    /// Makes `version` the latest or, with `None`, deletes the series.
    pub(super) fn push(
        &mut self,
        catalog: &Catalog,
        name: SeriesName,
        version: Option<Version>,
        records: impl IntoIterator<Item = Record>,
    ) {
        let replaced_bytes = self.latest(catalog, &name).map_or(0, |latest| latest.bytes);
        self.next.growth_bytes +=
            version.as_ref().map_or(0, Version::bytes) as isize - replaced_bytes as isize;
        records.into_iter().for_each(|record| self.next.log(&name, record, false));
        self.next.versions.insert(name, version);
    }

    /// Logs a change that is made only once it is on disk.
    pub(super) fn defer(&mut self, name: &SeriesName, series: SeriesId, change: Change) {
        self.next.growth_bytes += Held::growth_bytes(change.readings().len()) as isize;
        self.next.log(name, Record { series, event: Event::Changed(change) }, true);
    }

    /// Responds once the latest version of the series is on disk, which may be now.
    pub(super) fn respond_when_committed(&mut self, name: &SeriesName, waiter: Waiter) {
        let mut groups = std::iter::once(&mut self.next).chain(&mut self.committing);
        match groups.find(|group| group.versions.contains_key(name)) {
            Some(group) => group.waiters.push(waiter),
            None => waiter.responder.send(waiter.result),
        }
    }

    /// Responds to puts once the next group is on disk, or now if that is empty.
    pub(super) fn respond_to_puts(&mut self, waiters: Vec<Waiter>) {
        if self.next.records.is_empty() {
            return waiters.into_iter().for_each(|waiter| waiter.responder.send(waiter.result));
        }
        self.next.has_puts = true;
        self.next.waiters.extend(waiters);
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

    /// A shared store must be told after each commit, and before the next.
    pub(super) fn note_summaries(&self, summaries: Vec<Summary>) {
        if let Some(writer) = &self.writer {
            writer.note_summaries(summaries);
        }
    }

    /// Lets the writer end, if nothing is left to commit.
    pub(super) fn close_if_idle(&mut self) {
        if self.committing.is_none() {
            self.writer = None;
        }
    }

    fn finish(&mut self, is_disk_full: bool) -> CommitGroup {
        match (is_disk_full, std::mem::replace(&mut self.disk_full, is_disk_full)) {
            (true, false) => {
                tracing::error!("the disk is full: writes are refused until there is space")
            }
            (false, true) => tracing::info!("there is space on the disk again"),
            _ => {}
        }
        self.committing.take().expect("the writer answers only when it is asked")
    }

    /// With `goes_on`, the writer starts on the next commit while the responses to this one go out.
    pub(super) fn publish(&mut self, catalog: &mut Catalog, goes_on: bool) -> Published {
        let group = self.finish(false);
        if goes_on {
            self.start_commit();
        }
        let mut deleted = Vec::new();
        for (name, version) in group.versions {
            match version {
                Some(version) => drop(catalog.install(version)),
                None => deleted.extend(catalog.remove(&name)),
            }
        }
        self.metrics.series.set(catalog.len() as i64);
        self.metrics.readings.inc_by(group.reading_count);
        group.waiters.into_iter().for_each(|waiter| waiter.responder.send(waiter.result));
        Published { subjects: group.subjects, deleted }
    }

    /// The store has room for deletions even on a full disk, so one fails only in a commit of
    /// nothing else.
    pub(super) fn roll_back(&mut self, catalog: &mut Catalog, error: &Error) -> RolledBack {
        let is_disk_full = error.reason() == Reason::DiskFull;
        let (failed, mut left) = (self.finish(is_disk_full), RolledBack::default());
        self.rollbacks += 1;
        for (may_retry, group) in
            [(failed.has_changes, failed), (true, std::mem::take(&mut self.next))]
        {
            for subject in group.subjects {
                catalog.get_mut(&subject.name).into_iter().for_each(|it| it.has_deferred = false);
            }
            for Waiter { origin, responder, .. } in group.waiters {
                match origin {
                    Origin::Delete(name) if may_retry && is_disk_full => {
                        left.deletions.push((name, responder));
                    }
                    Origin::Delete(_) => responder.send(error.clone().into()),
                    Origin::Batch(stream) => {
                        left.streams.extend(stream);
                        responder.send(error.clone().into());
                    }
                }
            }
        }
        left
    }
}

impl CommitGroup {
    fn log(&mut self, name: &SeriesName, record: Record, is_deferred: bool) {
        if let Event::Changed(change) = &record.event {
            self.has_changes = true;
            self.reading_count += change.readings().len() as u64;
        }
        self.records.push(record);
        self.subjects.push(Subject { name: name.clone(), is_deferred });
    }
}
