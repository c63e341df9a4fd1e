//! Removes the chunks of deleted series.
//!
//! A deleted series first gets a tombstone: a last chunk that holds the deletion. Replay then skips
//! the series' records in the log, so its other chunks can go at once. That needs almost no free
//! space, which matters because deleting is the way out of a full disk.

use rusqlite::Connection;

use super::{
    Compactor,
    chunks::{ChunkTransaction, END, chunk_before},
};
use crate::{
    model::{Event, Record, Result},
    store::format::blob::ChunkHeader,
};

impl Compactor {
    /// This runs before any other step on the log, so a round never meets a deletion.
    pub(super) fn write_tombstones(&mut self, db: &mut Connection) -> Result<usize> {
        let (mut chunks, mut written) = (ChunkTransaction::begin(db, self.manifest)?, Vec::new());
        for (&series, &sequence) in &self.deleted {
            let tombstone = Record { series, event: Event::Deleted };
            chunks.append(series, sequence, std::iter::once(Ok(tombstone)))?;
            written.push((series, sequence));
            if chunks.bytes >= self.step_bytes() {
                break;
            }
        }
        let bytes = chunks.commit(&mut self.manifest)?;
        for (series, sequence) in written {
            self.deleted.remove(&series);
            self.round.pending.remove(&series);
            self.dedup.observe(series, &Event::Deleted);
            self.chunked_through.insert(series, sequence);
            self.purgeable.push(series);
        }
        Ok(bytes)
    }

    /// Chunks go newest first, so that what remains is always a valid start of the series.
    pub(super) fn purge(&mut self, db: &mut Connection) -> Result<usize> {
        let mut chunks = ChunkTransaction::begin(db, self.manifest)?;
        let mut remaining = self.purgeable.len();
        while remaining > 0 && chunks.bytes < self.step_bytes() {
            let series = self.purgeable[remaining - 1];
            let tombstone = chunk_before(&chunks.db, series, END)?.unwrap_or_default();
            let end = ChunkHeader::unseal(&tombstone)?.0.part;
            if let Some(chunk) = chunk_before(&chunks.db, series, end)? {
                chunks.replace(&chunk, &[])?;
            } else {
                if !self.chunked_through.contains_key(&series) {
                    chunks.replace(&tombstone, &[])?;
                }
                remaining -= 1;
            }
        }
        let bytes = chunks.commit(&mut self.manifest)?;
        let emptied = self.purgeable.drain(remaining..);
        self.tombstones.extend(emptied.filter(|it| self.chunked_through.contains_key(it)));
        self.should_vacuum = true;
        Ok(bytes)
    }
}
