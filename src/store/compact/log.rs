//! Moves old batches from the log into chunks, each of one series.
//!
//! A round reads the oldest batches, writes each series' share of them, and only then drops them.
//! Every chunk names the last batch that it holds, so after a crash nothing is applied twice.

use std::collections::BTreeMap;

use rusqlite::Connection;

use super::{
    Compactor, ROUND_COST, ROUND_STEP_BYTES,
    chunks::{CHUNK_READINGS, ChunkTransaction, ROW_OVERHEAD_BYTES},
};
use crate::{
    model::{Result, SeriesId},
    store::{
        coalesce::cost,
        format::{blob::LogBatch, record},
    },
};

#[derive(Default)]
pub(super) struct Round {
    /// What was read and is not yet written.
    pub(super) pending: BTreeMap<SeriesId, EncodedRecords>,
    batches: u64,
    cost: usize,
    is_read: bool,
}

/// Records stay encoded until they are written, since decoded they are several times as large.
#[derive(Default)]
pub(super) struct EncodedRecords {
    bytes: Vec<u8>,
    readings: usize,
}

impl Compactor {
    pub(super) fn compact_log(&mut self, db: &mut Connection) -> Result<usize> {
        if !self.round.is_read {
            self.read_batches(db).map(|()| 0)
        } else if !self.round.pending.is_empty() {
            self.write_chunks(db)
        } else {
            self.drop_batches(db).map(|()| ROW_OVERHEAD_BYTES)
        }
    }

    fn read_batches(&mut self, db: &Connection) -> Result<()> {
        let mut select = db.prepare_cached("SELECT blob FROM log WHERE sequence = ?")?;
        let step_end = self.round.cost + ROUND_COST / 32;
        let round_end = if self.is_space_low { self.step_bytes() } else { ROUND_COST };
        while !self.round.is_read && self.round.cost < step_end {
            let sequence = self.manifest.compacted + self.round.batches + 1;
            let blob: Vec<u8> = select.query_row([sequence as i64], |row| row.get(0))?;
            for record in record::split(LogBatch::records(&blob, sequence)?) {
                let record = record?;
                self.round.cost += cost(record.readings);
                if !self.is_chunked(record.series, sequence) {
                    let pending = self.round.pending.entry(record.series).or_default();
                    pending.bytes.extend_from_slice(record.bytes);
                    pending.readings += record.readings;
                    // One series is written in one step, which must stay short.
                    self.round.is_read |= pending.readings >= CHUNK_READINGS;
                }
            }
            self.round.batches += 1;
            self.round.cost += blob.len();
            self.round.is_read |= self.round.cost >= round_end || sequence == self.last_sequence;
        }
        Ok(())
    }

    fn write_chunks(&mut self, db: &mut Connection) -> Result<usize> {
        let through = self.manifest.compacted + self.round.batches;
        let limit = self.step_bytes().min(ROUND_STEP_BYTES);
        let (mut chunks, mut written) = (ChunkTransaction::begin(db, self.manifest)?, Vec::new());
        for (&series, pending) in &self.round.pending {
            let records = record::decode(&pending.bytes).inspect(|record| {
                record.iter().for_each(|record| self.dedup.observe(series, &record.event));
            });
            chunks.append(series, through, records)?;
            written.push(series);
            if chunks.bytes >= limit {
                break;
            }
        }
        let bytes = chunks.commit(&mut self.manifest)?;
        for series in written {
            self.round.pending.remove(&series);
            self.chunked_through.insert(series, through);
        }
        Ok(bytes)
    }

    fn drop_batches(&mut self, db: &mut Connection) -> Result<()> {
        let through = self.manifest.compacted + self.round.batches;
        let has_trim = (self.manifest.compacted + 1..=through).contains(&self.last_trim);
        let mut chunks = ChunkTransaction::begin(db, self.manifest)?;
        chunks.db.execute("DELETE FROM log WHERE sequence <= ?", [through as i64])?;
        chunks.manifest.compacted = through;
        chunks.commit(&mut self.manifest)?;

        self.log_cost -= std::mem::take(&mut self.round).cost;
        self.chunked_through.retain(|_, &mut last| last > through);
        self.should_vacuum |= has_trim || (self.is_space_low && !self.tombstones.is_empty());
        let expired = self.tombstones.extract_if(.., |it| !self.chunked_through.contains_key(it));
        self.purgeable.extend(expired);
        self.is_space_low &= self.is_log_due();
        Ok(())
    }
}
