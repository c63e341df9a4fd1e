//! Compaction of a shard that this node owns: folding its log into chunks, and deduplicating those.
//!
//! Each step reads what it needs, and then makes its changes in one fenced statement. Nobody else
//! writes to the shard in between, or else the statement does nothing.

use std::collections::HashMap;

use super::{
    connection::{Connection, away, column},
    head::SeriesHead,
    log::{Logged, ShardLog},
    membership::key,
    read::{ShardContents, fault, unseal_head},
};
use crate::{
    model::{Error, Event, NodeId, Reason, Result, SeriesId, Shard, Summary},
    store::{
        compact::{ChunkTable, Dedup, SMALL_CHUNK_BYTES, pack_chunks},
        format::{
            blob::{ChunkHeader, Manifest},
            record,
        },
    },
};

/// A log is folded once it costs this much. Every load reads the log of its shard.
pub(super) const FOLD_COST: usize = if cfg!(test) { 1 << 13 } else { 1 << 18 };

const LOG: &str = "SELECT sequence, blob FROM log WHERE shard = $1 AND sequence > $2 ORDER BY 1";

/// The head of each series, the part of its last chunk, and that chunk if it is small.
const ENDS: &str = "
    SELECT id, s.blob, part, c.blob FROM series s LEFT JOIN LATERAL (
        SELECT part, CASE WHEN length(blob) < $2 THEN blob END AS blob FROM chunks
        WHERE series = s.id ORDER BY part DESC LIMIT 1) c ON true
    WHERE id = ANY($1)";

/// No row means that the shard has another owner or epoch.
const CHANGE: &str = "
    WITH mine AS (
        UPDATE shards SET manifest = $4 WHERE owner = $1 AND shard = $2 AND epoch = $3 RETURNING shard),
    put_series AS (
        INSERT INTO series SELECT id, shard, name, blob
        FROM mine, unnest($5::int8[], $6::bytea[], $7::bytea[]) u (id, name, blob)
        ON CONFLICT (id) DO UPDATE SET blob = excluded.blob),
    put_chunks AS (
        INSERT INTO chunks SELECT u.* FROM mine, unnest($8::int8[], $9::int8[], $10::bytea[]) u
        ON CONFLICT (series, part) DO UPDATE SET blob = excluded.blob),
    drop_chunk AS (DELETE FROM chunks USING mine WHERE series = $11 AND part = $12),
    drop_series AS (DELETE FROM series USING mine WHERE id = ANY($13)),
    drop_log AS (
        DELETE FROM log USING mine WHERE log.shard = $2 AND sequence > $14 AND sequence <= $15)
    SELECT FROM mine";

pub(super) struct OwnedShard {
    pub(super) rows: ShardRows,
    /// The last batch, in the log or folded.
    pub(super) last: u64,
    /// As [`ShardLog::cost`].
    pub(super) log_cost: usize,
    /// As [`ShardLog::frees_space`].
    pub(super) frees_space: bool,
    /// Of series in the log or whose heads lack one, each as of its last batch.
    pub(super) summaries: HashMap<SeriesId, Summary>,
    /// A step has met damage, so no more are tried.
    pub(super) is_damaged: bool,
    dedup: Dedup,
}

/// The right to change the rows of a shard.
pub(super) struct ShardRows {
    node: NodeId,
    shard: Shard,
    pub(super) epoch: i64,
    manifest: Manifest,
}

/// What one step does to a shard. Lists are in columns, as the statement takes them.
#[derive(Default)]
struct Changes {
    manifest: Manifest,
    put_series: (Vec<i64>, Vec<Vec<u8>>, Vec<Vec<u8>>),
    put_chunks: (Vec<i64>, Vec<i64>, Vec<Vec<u8>>),
    drop_chunk: Option<(i64, i64)>,
    drop_series: Vec<i64>,
}

/// Where the next records of a series go.
struct SeriesEnd {
    head: SeriesHead,
    part: u64,
    /// The chunk that is at that part already, if it is small enough to take more.
    reopened: Option<Vec<u8>>,
}

pub(super) fn fenced() -> Error {
    away("another node has taken over a shard of this one")
}

impl OwnedShard {
    pub(super) fn new(node: NodeId, shard: Shard, epoch: i64, contents: &ShardContents) -> Self {
        let mut dedup = Dedup::default();
        contents.heads.values().for_each(|head| dedup.resume(head.id, head.overlap));
        Self {
            rows: ShardRows { node, shard, epoch, manifest: contents.manifest },
            last: contents.log.last,
            log_cost: contents.log.cost,
            frees_space: contents.log.frees_space,
            summaries: HashMap::new(),
            is_damaged: false,
            dedup,
        }
    }

    pub(super) fn has_anything_to_fold(&self) -> bool {
        self.last > self.rows.manifest.compacted || !self.summaries.is_empty()
    }

    pub(super) fn is_fold_due(&self) -> bool {
        !self.is_damaged && (self.frees_space || self.log_cost >= FOLD_COST)
    }

    pub(super) fn is_dedup_due(&self) -> bool {
        !self.is_damaged && self.dedup.is_due()
    }

    /// Moves the whole log into chunks.
    pub(super) fn fold(&mut self, db: &mut Connection) -> Result<()> {
        let folded = self.rows.manifest.compacted;
        let mut log = ShardLog::after(folded);
        for row in db.query(LOG, &[&key(self.rows.shard), &(folded as i64)])? {
            log.add_batch(column::<i64>(&row, 0)? as u64, column(&row, 1)?)?;
        }
        if log.last != self.last {
            // Only the fence tells lost batches from those that a new owner has folded.
            self.rows.change(db, self.rows.no_changes())?;
            let (last, committed) = (log.last, self.last);
            return Err(fault(format!("it ends at batch {last}, but {committed} were committed")));
        }
        self.write_chunks(db, log)
    }

    /// Adds the records of `log` to the chunks, and deletes the batches up to its last.
    pub(super) fn write_chunks(&mut self, db: &mut Connection, log: ShardLog) -> Result<()> {
        let mut changes = self.rows.no_changes();
        changes.manifest.compacted = log.last;
        let only_summarized = self.summaries.keys().filter(|id| !log.series.contains_key(id));
        let mut ends =
            changes.open_series(db, log.series.keys().chain(only_summarized).copied())?;
        for (id, logged) in log.series {
            if logged.is_deleted {
                ends.remove(&id);
                self.dedup.observe(id, &Event::Deleted);
                changes.drop_series.push(id.0 as i64);
                continue;
            }
            let created = logged.created.clone().map(|name| SeriesHead::new(id, name));
            let end = ends
                .remove(&id)
                .or(created.map(|head| SeriesEnd { head, part: 0, reopened: None }))
                .ok_or_else(|| fault(format!("the series with the id {id} has lost its start")))?;
            self.extend(&mut changes, end, &logged)?;
        }
        for (id, SeriesEnd { head, .. }) in ends {
            changes.put_head(&SeriesHead { summary: self.summaries.get(&id).cloned(), ..head });
        }
        self.rows.change(db, changes)?;
        (self.log_cost, self.frees_space) = (0, false);
        self.summaries.clear();
        Ok(())
    }

    fn extend(&mut self, changes: &mut Changes, end: SeriesEnd, logged: &Logged) -> Result<()> {
        let SeriesEnd { mut head, part, reopened } = end;
        let earlier = match &reopened {
            Some(blob) => {
                head.chunks.remove(blob);
                ChunkHeader::unseal(blob)?.1
            }
            None => &[],
        };
        let id = head.id;
        let later = record::decode(&logged.records).inspect(|record| {
            record.iter().for_each(|record| self.dedup.observe(id, &record.event));
        });
        let first = ChunkHeader { series: id, part, through: changes.manifest.compacted };
        pack_chunks(first, record::decode(earlier).chain(later), |header, blob| {
            changes.put_chunk(&mut head, header.part, blob);
            Ok(())
        })?;
        head.format = head.format.max(logged.format);
        head.overlap = self.dedup.saved(id);
        head.summary = self.summaries.get(&id).cloned();
        changes.put_head(&head);
        Ok(())
    }

    pub(super) fn dedup_step(&mut self, db: &mut Connection) -> Result<()> {
        let Some(series) = self.dedup.series_in_pass() else {
            return self.dedup.step(&mut Chunks { db, rows: &mut self.rows }).map(drop);
        };
        match self.dedup.step(&mut Chunks { db, rows: &mut self.rows }) {
            // A damaged chunk harms one series, whose loads tell of it.
            Err(error) if error.reason() == Reason::Storage => {
                tracing::error!(%series, %error, "a series is damaged, and is not deduplicated");
                self.dedup.observe(series, &Event::Deleted);
                Ok(())
            }
            Ok(_) if self.dedup.series_in_pass().is_none() => {
                let overlap = self.dedup.saved(series);
                self.rows.change_series(db, series, |head, _| head.overlap = overlap)
            }
            result => result.map(drop),
        }
    }
}

impl ShardRows {
    fn no_changes(&self) -> Changes {
        Changes { manifest: self.manifest, ..Changes::default() }
    }

    fn change(&mut self, db: &mut Connection, changes: Changes) -> Result<()> {
        let Changes { manifest, put_series, put_chunks, drop_chunk, drop_series } = changes;
        let drop_chunk = drop_chunk.unzip();
        let batches = (self.manifest.compacted as i64, manifest.compacted as i64);
        #[rustfmt::skip]
        let changed = db.execute(CHANGE, &[
            &self.node.0, &key(self.shard), &self.epoch, &manifest.seal(),
            &put_series.0, &put_series.1, &put_series.2,
            &put_chunks.0, &put_chunks.1, &put_chunks.2,
            &drop_chunk.0, &drop_chunk.1, &drop_series, &batches.0, &batches.1,
        ])?;
        if changed == 0 {
            return Err(fenced());
        }
        self.manifest = manifest;
        Ok(())
    }

    fn change_series(
        &mut self,
        db: &mut Connection,
        series: SeriesId,
        change: impl FnOnce(&mut SeriesHead, &mut Changes),
    ) -> Result<()> {
        let mut changes = self.no_changes();
        let end = changes.open_series(db, [series].into_iter())?.remove(&series);
        let mut end =
            end.ok_or_else(|| fault(format!("the series with the id {series} is gone")))?;
        change(&mut end.head, &mut changes);
        changes.put_head(&end.head);
        self.change(db, changes)
    }
}

impl Changes {
    /// Reads those of the series that have a row, and takes their heads out of the manifest. Each
    /// must then be put back or dropped.
    fn open_series(
        &mut self,
        db: &mut Connection,
        ids: impl Iterator<Item = SeriesId>,
    ) -> Result<HashMap<SeriesId, SeriesEnd>> {
        let (ids, mut ends) = (Vec::from_iter(ids.map(|id| id.0 as i64)), HashMap::new());
        for row in db.query(ENDS, &[&ids, &(SMALL_CHUNK_BYTES as i32)])? {
            let (id, blob) = (SeriesId(column::<i64>(&row, 0)? as u64), column(&row, 1)?);
            let head = unseal_head(id, blob)?;
            self.manifest.remove(blob);
            // A damaged chunk is left as it is.
            let reopened = column::<Option<Vec<u8>>>(&row, 3)?
                .filter(|small| ChunkHeader::unseal(small).is_ok());
            let last_part = column::<Option<i64>>(&row, 2)?;
            let part = last_part.map_or(0, |last| last as u64 + u64::from(reopened.is_none()));
            ends.insert(id, SeriesEnd { head, part, reopened });
        }
        Ok(ends)
    }

    fn put_head(&mut self, head: &SeriesHead) {
        let blob = head.seal();
        self.manifest.add(&blob);
        self.put_series.extend([(head.id.0 as i64, head.name.as_str().into(), blob)]);
    }

    fn put_chunk(&mut self, head: &mut SeriesHead, part: u64, blob: Vec<u8>) {
        head.chunks.add(&blob);
        self.put_chunks.extend([(head.id.0 as i64, part as i64, blob)]);
    }
}

struct Chunks<'a> {
    db: &'a mut Connection,
    rows: &'a mut ShardRows,
}

impl ChunkTable for Chunks<'_> {
    fn chunk_before(&mut self, series: SeriesId, end: u64) -> Result<Option<Vec<u8>>> {
        let select =
            "SELECT blob FROM chunks WHERE series = $1 AND part < $2 ORDER BY part DESC LIMIT 1";
        let rows = self.db.query(select, &[&(series.0 as i64), &(end as i64)])?;
        rows.first().map(|row| column(row, 0)).transpose()
    }

    fn replace(&mut self, old: &[u8], records: &[u8]) -> Result<usize> {
        let (header, _) = ChunkHeader::unseal(old)?;
        self.rows.change_series(self.db, header.series, |head, changes| {
            head.chunks.remove(old);
            if records.is_empty() {
                changes.drop_chunk = Some((header.series.0 as i64, header.part as i64));
            } else {
                let blob = header.seal(|out| out.extend_from_slice(records));
                changes.put_chunk(head, header.part, blob);
            }
        })?;
        Ok(records.len())
    }
}
