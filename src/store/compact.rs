//! Moves old batches from the log into compact chunks, each of one series.
//!
//! A round of compaction is many short transactions, so commits go on in between. It reads the oldest batches,
//! writes each series' part of them, and only then drops them. Every chunk says how far it goes,
//! so after a crash nothing is applied twice.

use std::collections::HashMap;

use rusqlite::{Connection, OptionalExtension};

use super::{
    coalesce::{Coalescer, SeriesDelta, cost},
    format::{
        blob::{ChunkHeader, LogBatch, Manifest},
        record,
    },
    replay::ReplayState,
};
use crate::model::{Record, Result, SeriesId};

/// A round starts when the log costs this much, and takes up to about this much of it.
const ROUND_COST: usize = if cfg!(test) { 1 << 14 } else { 1 << 22 };
/// A round also stops reading once one series has this many readings, which it writes in one step.
const SERIES_READINGS: usize = ROUND_COST / 64;
const READ_STEP_COST: usize = ROUND_COST / 16;
const WRITE_STEP_BYTES: usize = ROUND_COST / 4;
/// A series' last chunk is rewritten with the new records while it is smaller than this. Just
/// over a page, because a row of a little under a page leaves the rest of its page empty.
const SMALL_CHUNK_BYTES: usize = 4_608;
/// About what a write of one row adds to the write-ahead log besides the row.
pub(super) const ROW_OVERHEAD_BYTES: usize = 8_192;

pub(super) struct Compactor {
    manifest: Manifest,
    log_cost: usize,
    chunked_through: HashMap<SeriesId, u64>,
    /// What the round under way has read and not yet written.
    pending: Coalescer,
    deleted: Vec<SeriesId>,
    read_through: u64,
    read_cost: usize,
    is_read: bool,
}

impl Compactor {
    pub(super) fn new(state: ReplayState) -> Self {
        Self {
            manifest: state.manifest,
            log_cost: state.log_cost,
            chunked_through: state.chunked_through,
            pending: Coalescer::default(),
            deleted: Vec::new(),
            read_through: state.manifest.compacted,
            read_cost: 0,
            is_read: false,
        }
    }

    pub(super) fn logged(&mut self, cost: usize) {
        self.log_cost += cost;
    }

    pub(super) fn is_due(&self) -> bool {
        self.log_cost >= ROUND_COST
    }

    pub(super) fn is_far_behind(&self) -> bool {
        self.log_cost >= 8 * ROUND_COST
    }

    /// Returns about how many bytes it wrote. If the disk is full it can be tried again.
    pub(super) fn step(&mut self, db: &mut Connection) -> Result<usize> {
        if !self.is_read {
            self.read(db).map(|()| 0)
        } else if !self.pending.series.is_empty() {
            self.write(db)
        } else {
            self.finish(db).map(|()| ROW_OVERHEAD_BYTES)
        }
    }

    fn read(&mut self, db: &Connection) -> Result<()> {
        let mut select = db.prepare_cached("SELECT blob FROM log WHERE sequence = ?")?;
        let goal = self.read_cost + READ_STEP_COST;
        while !self.is_read && self.read_cost < goal {
            let sequence = self.read_through + 1;
            let blob: Vec<u8> = select.query_row([sequence as i64], |row| row.get(0))?;
            self.read_cost += blob.len();
            for record in record::decode(LogBatch::records(&blob, sequence)?) {
                let record = record?;
                self.read_cost += cost(&record);
                if self.chunked_through.get(&record.series).is_none_or(|&done| done < sequence) {
                    self.is_read |= self.pending.add(record) >= SERIES_READINGS;
                }
            }
            self.read_through = sequence;
            self.is_read |= self.read_cost >= ROUND_COST;
        }
        Ok(())
    }

    fn write(&mut self, db: &mut Connection) -> Result<usize> {
        let transaction = db.transaction()?;
        let (mut manifest, mut bytes, mut done) = (self.manifest, 0, 0);
        for (&series, delta) in &self.pending.series {
            if !delta.deleted {
                bytes += add_chunk(&transaction, &mut manifest, series, self.read_through, delta)?;
            }
            done += 1;
            if bytes >= WRITE_STEP_BYTES {
                break;
            }
        }
        transaction.execute("UPDATE manifest SET blob = ?", [manifest.seal()])?;
        transaction.commit()?;
        self.manifest = manifest;
        let written = std::iter::from_fn(|| self.pending.series.pop_first()).take(done);
        self.deleted.extend(written.filter(|(_, delta)| delta.deleted).map(|(series, _)| series));
        Ok(bytes)
    }

    /// A deleted series keeps its chunks until now, because the log's records build on them.
    fn finish(&mut self, db: &mut Connection) -> Result<()> {
        let transaction = db.transaction()?;
        let mut manifest = Manifest { compacted: self.read_through, ..self.manifest };
        for series in &self.deleted {
            let delete = "DELETE FROM chunks WHERE series = ? RETURNING substr(blob, -4)";
            let mut delete = transaction.prepare_cached(delete)?;
            for end in delete.query_map([series.0 as i64], |row| row.get::<_, Vec<u8>>(0))? {
                manifest.remove(&end?);
            }
        }
        transaction.execute("DELETE FROM log WHERE sequence <= ?", [manifest.compacted as i64])?;
        transaction.execute("UPDATE manifest SET blob = ?", [manifest.seal()])?;
        transaction.commit()?;
        self.manifest = manifest;
        self.log_cost -= std::mem::take(&mut self.read_cost);
        self.chunked_through.retain(|_, &mut done| done > manifest.compacted);
        self.deleted.clear();
        self.is_read = false;
        Ok(())
    }
}

/// Adds `delta` to the chunks of `series`, and returns about how many bytes that wrote.
fn add_chunk(
    db: &Connection,
    manifest: &mut Manifest,
    series: SeriesId,
    through: u64,
    delta: &SeriesDelta,
) -> Result<usize> {
    let select = "SELECT part, CASE WHEN length(blob) < ? THEN blob END FROM chunks
        WHERE series = ? ORDER BY part DESC LIMIT 1";
    let key = (SMALL_CHUNK_BYTES as i64, series.0 as i64);
    let last: Option<(i64, Option<Vec<u8>>)> =
        db.prepare_cached(select)?.query_row(key, |row| row.try_into()).optional()?;
    let (part, delta) = match last {
        Some((part, Some(small))) => {
            manifest.remove(&small);
            let mut both = SeriesDelta::default();
            for record in record::decode(ChunkHeader::unseal(&small)?.1) {
                both.add(record?.event);
            }
            delta.clone().into_events().for_each(|event| both.add(event));
            (part, both)
        }
        Some((part, None)) => (part + 1, delta.clone()),
        None => (0, delta.clone()),
    };
    let blob = ChunkHeader { series, part: part as u64, through }.seal(|out| {
        delta.into_events().for_each(|event| record::encode(&Record { series, event }, out));
    });
    manifest.add(&blob);
    let upsert = "INSERT INTO chunks (series, part, blob) VALUES (?, ?, ?)
        ON CONFLICT (series, part) DO UPDATE SET blob = excluded.blob";
    db.prepare_cached(upsert)?.execute((series.0 as i64, part, &blob))?;
    Ok(blob.len() + ROW_OVERHEAD_BYTES)
}
