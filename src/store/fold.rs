//! Moves old batches from the log into compact chunks, each of one series.
//!
//! A fold is many short transactions, so commits go on in between. It reads the oldest batches,
//! writes each series' part of them, and only then drops them. Every chunk says how far it goes,
//! so after a crash nothing is applied twice.

use std::collections::HashMap;

use rusqlite::{Connection, OptionalExtension};

use super::{
    blob::{Batch, Chunk, Manifest},
    gather::{Gathered, Joined},
    record,
    replay::History,
    sqlite::ROW_OVERHEAD_BYTES,
};
use crate::model::{Event, Record, Result, SeriesId};

/// A fold starts when the log weighs this much, and takes up to about this much of it.
const FOLD_WEIGHT: usize = if cfg!(test) { 1 << 14 } else { 1 << 22 };
/// A fold also stops reading once one series has this many readings, which it writes in one step.
const SERIES_READINGS: usize = FOLD_WEIGHT / 64;
const READ_STEP_WEIGHT: usize = FOLD_WEIGHT / 16;
const WRITE_STEP_BYTES: usize = FOLD_WEIGHT / 4;
/// A series' last chunk is rewritten with the new records while it is smaller than this. Just
/// over a page, because a row of a little under a page leaves the rest of its page empty.
const SMALL_CHUNK_BYTES: usize = 4_608;

/// What a record weighs besides its bytes: readings may pack small, but take time and memory.
pub(super) fn weight(record: &Record) -> usize {
    match &record.event {
        Event::Changed(change) => 4 * change.readings().len(),
        Event::Created(_) | Event::Deleted => 0,
    }
}

pub(super) struct Folding {
    manifest: Manifest,
    log_weight: usize,
    ahead: HashMap<SeriesId, u64>,
    /// What the fold under way has read and not yet written.
    gathered: Gathered,
    deleted: Vec<SeriesId>,
    read_through: u64,
    read_weight: usize,
    is_read: bool,
}

impl Folding {
    pub(super) fn new(history: History) -> Self {
        Self {
            manifest: history.manifest,
            log_weight: history.log_weight,
            ahead: history.ahead,
            gathered: Gathered::default(),
            deleted: Vec::new(),
            read_through: history.manifest.folded,
            read_weight: 0,
            is_read: false,
        }
    }

    pub(super) fn logged(&mut self, weight: usize) {
        self.log_weight += weight;
    }

    pub(super) fn is_due(&self) -> bool {
        self.log_weight >= FOLD_WEIGHT
    }

    pub(super) fn is_far_behind(&self) -> bool {
        self.log_weight >= 8 * FOLD_WEIGHT
    }

    /// Returns about how many bytes it wrote. If the disk is full it can be tried again.
    pub(super) fn step(&mut self, db: &mut Connection) -> Result<usize> {
        if !self.is_read {
            self.read(db).map(|()| 0)
        } else if !self.gathered.series.is_empty() {
            self.write(db)
        } else {
            self.finish(db).map(|()| ROW_OVERHEAD_BYTES)
        }
    }

    fn read(&mut self, db: &Connection) -> Result<()> {
        let mut select = db.prepare_cached("SELECT blob FROM log WHERE sequence = ?")?;
        let goal = self.read_weight + READ_STEP_WEIGHT;
        while !self.is_read && self.read_weight < goal {
            let sequence = self.read_through + 1;
            let blob: Vec<u8> = select.query_row([sequence as i64], |row| row.get(0))?;
            self.read_weight += blob.len();
            for record in record::decode(Batch::records(&blob, sequence)?) {
                let record = record?;
                self.read_weight += weight(&record);
                if self.ahead.get(&record.series).is_none_or(|&done| done < sequence) {
                    self.is_read |= self.gathered.add(record) >= SERIES_READINGS;
                }
            }
            self.read_through = sequence;
            self.is_read |= self.read_weight >= FOLD_WEIGHT;
        }
        Ok(())
    }

    fn write(&mut self, db: &mut Connection) -> Result<usize> {
        let transaction = db.transaction()?;
        let (mut manifest, mut bytes, mut done) = (self.manifest, 0, 0);
        for (&series, joined) in &self.gathered.series {
            if !joined.deleted {
                bytes += add_chunk(&transaction, &mut manifest, series, self.read_through, joined)?;
            }
            done += 1;
            if bytes >= WRITE_STEP_BYTES {
                break;
            }
        }
        transaction.execute("UPDATE manifest SET blob = ?", [manifest.seal()])?;
        transaction.commit()?;
        self.manifest = manifest;
        let written = std::iter::from_fn(|| self.gathered.series.pop_first()).take(done);
        self.deleted.extend(written.filter(|(_, joined)| joined.deleted).map(|(series, _)| series));
        Ok(bytes)
    }

    /// A deleted series keeps its chunks until now, because the log's records build on them.
    fn finish(&mut self, db: &mut Connection) -> Result<()> {
        let transaction = db.transaction()?;
        let mut manifest = Manifest { folded: self.read_through, ..self.manifest };
        for series in &self.deleted {
            let delete = "DELETE FROM chunks WHERE series = ? RETURNING substr(blob, -4)";
            let mut delete = transaction.prepare_cached(delete)?;
            for end in delete.query_map([series.0 as i64], |row| row.get::<_, Vec<u8>>(0))? {
                manifest.remove(&end?);
            }
        }
        transaction.execute("DELETE FROM log WHERE sequence <= ?", [manifest.folded as i64])?;
        transaction.execute("UPDATE manifest SET blob = ?", [manifest.seal()])?;
        transaction.commit()?;
        self.manifest = manifest;
        self.log_weight -= std::mem::take(&mut self.read_weight);
        self.ahead.retain(|_, &mut done| done > manifest.folded);
        self.deleted.clear();
        self.is_read = false;
        Ok(())
    }
}

/// Adds `joined` to the chunks of `series`, and returns about how many bytes that wrote.
fn add_chunk(
    db: &Connection,
    manifest: &mut Manifest,
    series: SeriesId,
    through: u64,
    joined: &Joined,
) -> Result<usize> {
    let select = "SELECT part, CASE WHEN length(blob) < ? THEN blob END FROM chunks
        WHERE series = ? ORDER BY part DESC LIMIT 1";
    let key = (SMALL_CHUNK_BYTES as i64, series.0 as i64);
    let last: Option<(i64, Option<Vec<u8>>)> =
        db.prepare_cached(select)?.query_row(key, |row| row.try_into()).optional()?;
    let (part, joined) = match last {
        Some((part, Some(small))) => {
            manifest.remove(&small);
            let mut both = Joined::default();
            for record in record::decode(Chunk::unseal(&small)?.1) {
                both.add(record?.event);
            }
            joined.clone().into_events().for_each(|event| both.add(event));
            (part, both)
        }
        Some((part, None)) => (part + 1, joined.clone()),
        None => (0, joined.clone()),
    };
    let blob = Chunk { series, part: part as u64, through }.seal(|out| {
        joined.into_events().for_each(|event| record::encode(&Record { series, event }, out));
    });
    manifest.add(&blob);
    let upsert = "INSERT INTO chunks (series, part, blob) VALUES (?, ?, ?)
        ON CONFLICT (series, part) DO UPDATE SET blob = excluded.blob";
    db.prepare_cached(upsert)?.execute((series.0 as i64, part, &blob))?;
    Ok(blob.len() + ROW_OVERHEAD_BYTES)
}
