//! Appends to the logs of the shards that this node owns, and keeps those logs short.

use std::{collections::BTreeMap, time::Instant};

use foldhash::HashMap;

use super::{
    connection::Connection,
    fold::{FOLD_COST, OwnedShard, fenced},
    log::{ROW_COST, frees_space},
    membership::key,
    read::{ShardContents, damage_to_shard},
};
use crate::{
    model::{Error, Event, NodeId, Reason, Record, Result, SeriesId, Shard, ShardSet, Summary},
    store::{
        coalesce::{cost, reading_count},
        format::{blob::LogBatch, record},
    },
};

/// One batch for each shard. Fewer rows than batches means that a shard has another owner or epoch.
///
/// `FOR SHARE` makes a takeover wait for this commit. Without it the batch could land after the
/// new owner has read the log, and be acknowledged all the same.
const APPEND: &str = "
    INSERT INTO log SELECT shard, sequence, blob
    FROM unnest($2::int[], $3::int8[], $4::int8[], $5::bytea[]) b (shard, epoch, sequence, blob)
    JOIN shards s USING (shard, epoch) WHERE s.owner = $1 FOR SHARE OF s";

/// After an error other than `DiskFull`, what it knows of its shards may be wrong.
pub(super) struct ShardWriter {
    db: Connection,
    node: NodeId,
    shards: BTreeMap<Shard, OwnedShard>,
    /// A record names its series only by its id.
    shard_of: HashMap<SeriesId, Shard>,
    /// Damage that compaction has found, and that nobody has been told of yet.
    pub(super) damage: Vec<(Shard, Error)>,
    /// Folds and deduplication take turns, so that neither starves the other.
    has_just_folded: bool,
}

/// One shard's part of a commit.
#[derive(Default)]
struct Batch {
    records: Vec<u8>,
    readings: usize,
    frees_space: bool,
}

impl ShardWriter {
    pub(super) fn new(db: Connection, node: NodeId) -> Self {
        let (shards, shard_of, damage) = Default::default();
        Self { db, node, shards, shard_of, damage, has_just_folded: false }
    }

    pub(super) fn adopt(&mut self, shard: Shard, epoch: i64, contents: &ShardContents) {
        let ids = contents.heads.keys().chain(contents.log.series.keys());
        self.shard_of.extend(ids.map(|&id| (id, shard)));
        self.shards.insert(shard, OwnedShard::new(self.node, shard, epoch, contents));
    }

    /// Folds as many of them as it can by `deadline`, so that their next owner finds summaries.
    pub(super) fn hand_over(&mut self, shards: ShardSet, deadline: Instant) -> Result<()> {
        for shard in shards.iter() {
            let owned = self.shards.get(&shard).filter(|it| !it.is_damaged);
            if owned.is_some_and(OwnedShard::has_anything_to_fold) && Instant::now() < deadline {
                self.compact(shard, OwnedShard::fold)?;
            }
            self.shards.remove(&shard);
        }
        self.shard_of.retain(|_, shard| !shards.contains(*shard));
        self.damage.retain(|(shard, _)| !shards.contains(*shard));
        Ok(())
    }

    pub(super) fn commit(&mut self, records: &[Record]) -> Result<()> {
        // Writers wait here if they outrun compaction.
        while let Some(shard) =
            self.longest_log().filter(|it| self.shards[it].log_cost >= 8 * FOLD_COST)
            && self.compact(shard, OwnedShard::fold)?
        {}

        let batches = self.batches(records)?;
        let mut columns: (Vec<i32>, Vec<i64>, Vec<i64>, Vec<Vec<u8>>) = Default::default();
        for (&shard, batch) in &batches {
            let owned = &self.shards[&shard];
            let blob = LogBatch::seal(owned.last + 1, |out| out.extend_from_slice(&batch.records));
            columns.extend([(key(shard), owned.rows.epoch, owned.last as i64 + 1, blob)]);
        }
        let (shards, epochs, sequences, blobs) = &columns;
        let stored = self.db.execute(APPEND, &[&self.node.0, shards, epochs, sequences, blobs])?;
        if stored != batches.len() as u64 {
            return Err(fenced());
        }

        for (shard, batch) in batches {
            let owned = self.shards.get_mut(&shard).expect("only owned shards have batches");
            owned.last += 1;
            owned.log_cost += ROW_COST + batch.records.len() + cost(batch.readings);
            owned.frees_space |= batch.frees_space;
        }
        for deletion in records.iter().filter(|record| record.event == Event::Deleted) {
            self.shard_of.remove(&deletion.series);
        }
        Ok(())
    }

    fn batches(&mut self, records: &[Record]) -> Result<BTreeMap<Shard, Batch>> {
        let mut batches = BTreeMap::<Shard, Batch>::new();
        for record in records {
            if let Event::Created(name) = &record.event {
                self.shard_of.insert(record.series, Shard::of(name));
            }
            let shard = *self.shard_of.get(&record.series).ok_or_else(fenced)?;
            self.shards.get_mut(&shard).ok_or_else(fenced)?.summaries.remove(&record.series);
            let batch = batches.entry(shard).or_default();
            record::encode(record, &mut batch.records);
            batch.readings += reading_count(&record.event);
            batch.frees_space |= frees_space(&record.event);
        }
        Ok(batches)
    }

    pub(super) fn note_summaries(&mut self, summaries: Vec<Summary>) {
        for summary in summaries {
            if let Some(owned) =
                self.shard_of.get(&summary.id).and_then(|it| self.shards.get_mut(it))
            {
                owned.summaries.insert(summary.id, summary);
            }
        }
    }

    /// Tells whether there may be more to do.
    pub(super) fn compact_step(&mut self) -> Result<bool> {
        let dedup = self.shards.iter().find(|(_, it)| it.is_dedup_due()).map(|(&shard, _)| shard);
        let fold = self.longest_log().filter(|_| dedup.is_none() || !self.has_just_folded);
        self.has_just_folded = fold.is_some();
        match (fold, dedup) {
            (Some(shard), _) => self.compact(shard, OwnedShard::fold),
            (None, Some(shard)) => self.compact(shard, OwnedShard::dedup_step),
            (None, None) => Ok(false),
        }
    }

    /// Of those that are due to be folded.
    fn longest_log(&self) -> Option<Shard> {
        let due = self.shards.iter().filter(|(_, owned)| owned.is_fold_due());
        due.max_by_key(|(_, owned)| owned.log_cost).map(|(&shard, _)| shard)
    }

    /// Returns `false` if the step has to wait for space.
    fn compact(
        &mut self,
        shard: Shard,
        step: fn(&mut OwnedShard, &mut Connection) -> Result<()>,
    ) -> Result<bool> {
        let owned = self.shards.get_mut(&shard).expect("only owned shards are compacted");
        match step(owned, &mut self.db) {
            Err(error) if error.reason() == Reason::DiskFull => Ok(false),
            Err(error) if error.reason() == Reason::Storage => {
                owned.is_damaged = true;
                self.damage.push((shard, damage_to_shard(shard)(error)));
                Ok(true)
            }
            result => result.map(|()| true),
        }
    }
}
