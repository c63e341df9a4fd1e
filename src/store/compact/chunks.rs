//! Reads and changes the rows of the `chunks` table, and keeps the manifest in step with them.

use rusqlite::{Connection, OptionalExtension, Transaction};

use super::{ChunkTable, ROUND_COST};
use crate::{
    model::{Record, Result, SeriesId},
    store::{
        coalesce::SeriesDelta,
        format::{
            blob::{ChunkHeader, Manifest},
            record,
        },
    },
};

/// About what a write of one row adds to the write-ahead log besides the row.
pub(crate) const ROW_OVERHEAD_BYTES: usize = 8_192;
/// A chunk ends once it has this many readings, which bounds how many are decoded at a time.
pub(super) const CHUNK_READINGS: usize = ROUND_COST / 64;
/// A series' last chunk is rewritten with the new records while it is smaller than this. Just
/// over a page, because a row of a little under a page leaves the rest of its page empty.
pub(crate) const SMALL_CHUNK_BYTES: usize = 4_608;

/// A part number after all others.
pub(super) const END: u64 = i64::MAX as u64;

/// The blob of the last chunk of `series` before the part `end`.
pub(super) fn chunk_before(db: &Connection, series: SeriesId, end: u64) -> Result<Option<Vec<u8>>> {
    let select = "SELECT blob FROM chunks WHERE series = ? AND part < ? ORDER BY part DESC LIMIT 1";
    let key = (series.0 as i64, end as i64);
    Ok(db.prepare_cached(select)?.query_row(key, |row| row.get(0)).optional()?)
}

/// Coalesces the records of a series into chunks from the part `header` on, and gives each to `put`.
pub(crate) fn pack_chunks(
    mut header: ChunkHeader,
    records: impl Iterator<Item = Result<Record>>,
    mut put: impl FnMut(ChunkHeader, Vec<u8>) -> Result<()>,
) -> Result<()> {
    let (series, mut delta) = (header.series, SeriesDelta::default());
    let mut put = |header: ChunkHeader, delta: SeriesDelta| {
        let records = delta.into_events().map(|event| Record { series, event });
        put(header, header.seal(|out| records.for_each(|record| record::encode(&record, out))))
    };
    for record in records {
        if delta.readings() >= CHUNK_READINGS {
            put(header, std::mem::take(&mut delta))?;
            header.part += 1;
        }
        delta.add(record?.event);
    }
    put(header, delta)
}

pub(super) struct SqliteChunks<'a>(pub(super) &'a mut Connection, pub(super) &'a mut Manifest);

impl ChunkTable for SqliteChunks<'_> {
    fn chunk_before(&mut self, series: SeriesId, end: u64) -> Result<Option<Vec<u8>>> {
        chunk_before(self.0, series, end)
    }

    fn replace(&mut self, old: &[u8], records: &[u8]) -> Result<usize> {
        let mut chunks = ChunkTransaction::begin(self.0, *self.1)?;
        chunks.replace(old, records)?;
        chunks.commit(self.1)
    }
}

pub(super) struct ChunkTransaction<'a> {
    pub(super) db: Transaction<'a>,
    pub(super) manifest: Manifest,
    /// About how much it has written or deleted.
    pub(super) bytes: usize,
}

impl<'a> ChunkTransaction<'a> {
    pub(super) fn begin(db: &'a mut Connection, manifest: Manifest) -> Result<Self> {
        Ok(Self { db: db.transaction()?, manifest, bytes: 0 })
    }

    /// Updates `manifest` only on success, and returns [`Self::bytes`].
    pub(super) fn commit(self, manifest: &mut Manifest) -> Result<usize> {
        self.db.execute("UPDATE manifest SET blob = ?", [self.manifest.seal()])?;
        self.db.commit()?;
        *manifest = self.manifest;
        Ok(self.bytes)
    }

    /// Adds `records` after the chunks of `series`, which then reach `through` that batch.
    pub(super) fn append(
        &mut self,
        series: SeriesId,
        through: u64,
        records: impl Iterator<Item = Result<Record>>,
    ) -> Result<()> {
        let select = "SELECT part, CASE WHEN length(blob) < ? THEN blob END FROM chunks
            WHERE series = ? ORDER BY part DESC LIMIT 1";
        let key = (SMALL_CHUNK_BYTES as i64, series.0 as i64);
        let last: Option<(i64, Option<Vec<u8>>)> =
            self.db.prepare_cached(select)?.query_row(key, |row| row.try_into()).optional()?;
        let (part, reopened) = match &last {
            Some((part, Some(small))) => {
                self.manifest.remove(small);
                (*part as u64, ChunkHeader::unseal(small)?.1)
            }
            Some((part, None)) => (*part as u64 + 1, &[][..]),
            None => (0, &[][..]),
        };
        let (first, records) =
            (ChunkHeader { series, part, through }, record::decode(reopened).chain(records));
        pack_chunks(first, records, |header, blob| self.upsert(header, &blob))
    }

    /// Replaces the chunk whose blob is `old`, or deletes it if `records` is empty.
    pub(super) fn replace(&mut self, old: &[u8], records: &[u8]) -> Result<()> {
        let (header, _) = ChunkHeader::unseal(old)?;
        self.manifest.remove(old);
        if !records.is_empty() {
            return self.upsert(header, &header.seal(|out| out.extend_from_slice(records)));
        }
        let delete = "DELETE FROM chunks WHERE series = ? AND part = ?";
        self.db.prepare_cached(delete)?.execute((header.series.0 as i64, header.part as i64))?;
        self.bytes += old.len() + ROW_OVERHEAD_BYTES;
        Ok(())
    }

    /// A row that exists keeps its id, and so its place in the order of replay.
    fn upsert(&mut self, header: ChunkHeader, blob: &[u8]) -> Result<()> {
        let upsert = "INSERT INTO chunks (series, part, blob) VALUES (?, ?, ?)
            ON CONFLICT (series, part) DO UPDATE SET blob = excluded.blob";
        self.db.prepare_cached(upsert)?.execute((
            header.series.0 as i64,
            header.part as i64,
            blob,
        ))?;
        self.manifest.add(blob);
        self.bytes += blob.len() + ROW_OVERHEAD_BYTES;
        Ok(())
    }
}
