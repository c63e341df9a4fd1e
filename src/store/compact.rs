//! Keeps the database compact, in short steps between commits.
//!
//! Every step is at most one transaction and leaves the stored series as they are, so a crash at
//! any point loses only progress. Replay tells the [`Compactor`] what is left to do.

mod chunks;
mod dedup;
mod log;
mod purge;

use std::collections::{BTreeMap, HashMap};

use chunks::SqliteChunks;
pub(super) use chunks::{ROW_OVERHEAD_BYTES, SMALL_CHUNK_BYTES, pack_chunks};
pub(super) use dedup::{ChunkTable, Dedup, Overlap};
use log::Round;
use rusqlite::Connection;

use super::{
    coalesce::{cost, reading_count},
    format::blob::{ChunkHeader, Manifest},
};
use crate::model::{Change, Event, Record, Result, SeriesId};

/// A round starts when the log costs this much, and takes up to about this much of it.
const ROUND_COST: usize = if cfg!(test) { 1 << 14 } else { 1 << 22 };
/// A step of a round writes about this much. That takes under a millisecond, and so fits between the
/// commits of a client that waits for each.
const ROUND_STEP_BYTES: usize = 48 << 10;
const PAGE_BYTES: usize = 4_096;

/// The kinds of work. Those that are due take turns.
#[derive(Clone, Copy)]
pub(super) enum CompactionTask {
    /// Removes the chunks of deleted series.
    Purge,
    /// Returns free pages to the file system.
    Vacuum,
    /// Moves old batches from the log into chunks.
    Log,
    /// Removes readings that were corrected or trimmed.
    Dedup,
}

#[derive(Default)]
pub(super) struct Compactor {
    pub(super) manifest: Manifest,
    pub(super) last_sequence: u64,
    /// For each series whose chunks reach into the log, the last batch that they hold.
    pub(super) chunked_through: HashMap<SeriesId, u64>,
    pub(super) should_vacuum: bool,
    /// The bytes of the log, plus the [`cost`] of its records.
    log_cost: usize,
    round: Round,
    /// Deleted series that have no tombstone yet, each with the batch that deleted it.
    deleted: BTreeMap<SeriesId, u64>,
    /// Series with a tombstone and perhaps other chunks.
    purgeable: Vec<SeriesId>,
    /// Series whose tombstone has to stay while the log has records of theirs.
    tombstones: Vec<SeriesId>,
    /// The last batch that trimmed a series.
    last_trim: u64,
    dedup: Dedup,
    /// A write has met a full disk, so steps are smaller for now.
    is_space_low: bool,
    next_task: usize,
}

impl Compactor {
    /// Notes a batch of `bytes` that the log has, whether new or replayed.
    pub(super) fn note_batch(&mut self, sequence: u64, bytes: usize) {
        self.last_sequence = sequence;
        self.log_cost += bytes;
    }

    /// Notes a record of the last batch.
    pub(super) fn note_logged(&mut self, record: &Record) {
        self.log_cost += cost(reading_count(&record.event));
        if record.event == Event::Deleted && !self.is_chunked(record.series, self.last_sequence) {
            self.deleted.insert(record.series, self.last_sequence);
        }
        if matches!(record.event, Event::Changed(Change::Trim(_))) {
            self.last_trim = self.last_sequence;
        }
    }

    /// Notes a chunk that replay found.
    pub(super) fn note_chunk(&mut self, header: ChunkHeader) {
        if header.through > self.manifest.compacted {
            self.chunked_through.insert(header.series, header.through);
        }
    }

    /// Notes a record of such a chunk.
    pub(super) fn note_chunked(&mut self, Record { series, event }: &Record) {
        self.dedup.observe(*series, event);
        if *event == Event::Deleted {
            self.purgeable.push(*series);
        }
    }

    /// Whether the chunks of `series` already have its records from the batch `sequence`.
    pub(super) fn is_chunked(&self, series: SeriesId, sequence: u64) -> bool {
        self.chunked_through.get(&series).is_some_and(|&through| sequence <= through)
    }

    pub(super) fn is_far_behind(&self) -> bool {
        self.log_cost >= 8 * ROUND_COST
    }

    /// Whether work is under way that ends in a smaller file.
    pub(super) fn is_reclaiming(&self) -> bool {
        let is_deleting =
            !(self.deleted.is_empty() && self.purgeable.is_empty() && self.tombstones.is_empty());
        is_deleting || self.should_vacuum
    }

    /// The tasks that have work, starting with the one whose turn it is.
    pub(super) fn due_tasks(&self) -> Vec<CompactionTask> {
        let mut tasks = [
            (CompactionTask::Purge, !self.purgeable.is_empty()),
            (CompactionTask::Vacuum, self.should_vacuum && self.purgeable.is_empty()),
            (CompactionTask::Log, self.is_log_due()),
            (CompactionTask::Dedup, self.dedup.is_due()),
        ];
        // When space is low, the tasks that free some always go first.
        tasks.rotate_left(if self.is_space_low { 0 } else { self.next_task });
        tasks.into_iter().filter_map(|(task, is_due)| is_due.then_some(task)).collect()
    }

    /// Returns about how many bytes it wrote. If the disk is full it can be tried again.
    pub(super) fn step(&mut self, task: CompactionTask, db: &mut Connection) -> Result<usize> {
        self.next_task = task as usize + 1;
        match task {
            CompactionTask::Log if !self.deleted.is_empty() => self.write_tombstones(db),
            CompactionTask::Log => self.compact_log(db),
            CompactionTask::Purge => self.purge(db),
            CompactionTask::Dedup => {
                self.dedup.step(&mut SqliteChunks(db, &mut self.manifest)).inspect(|_| {
                    self.should_vacuum |= !self.dedup.is_due() && self.dedup.take_has_freed();
                })
            }
            CompactionTask::Vacuum => vacuum(db, self.step_bytes()).inspect(|&bytes| {
                self.should_vacuum = bytes > 0;
            }),
        }
    }

    /// Makes steps smaller. A round frees nothing until it ends, so it starts again as a small one.
    pub(super) fn note_full_disk(&mut self) {
        if !std::mem::replace(&mut self.is_space_low, true) {
            self.round = Round::default();
        }
    }

    /// A deletion or a trim drains the log, which may hold the readings that were deleted.
    fn is_log_due(&self) -> bool {
        self.log_cost >= ROUND_COST
            || !self.deleted.is_empty()
            || !self.tombstones.is_empty()
            || self.last_trim > self.manifest.compacted
    }

    fn step_bytes(&self) -> usize {
        ROUND_COST / if self.is_space_low { 64 } else { 4 }
    }
}

pub(super) fn free_pages(db: &Connection) -> Result<usize> {
    Ok(db.query_row("PRAGMA freelist_count", [], |row| row.get::<_, u32>(0))? as usize)
}

/// Shrinks the database by up to about `bytes`, and returns by how much.
pub(super) fn vacuum(db: &Connection, bytes: usize) -> Result<usize> {
    let before = free_pages(db)?;
    if before > 0 {
        db.pragma(None, "incremental_vacuum", bytes.div_ceil(PAGE_BYTES) as i64, |_| Ok(()))?;
    }
    Ok(before.saturating_sub(free_pages(db)?) * PAGE_BYTES)
}
