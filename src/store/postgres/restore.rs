//! Fills an empty database, in one transaction.

use std::{collections::BTreeMap, thread, time::Instant};

use tokio_util::sync::CancellationToken;

use super::{
    connection::{Connection, column},
    first_connection,
    fold::{FOLD_COST, OwnedShard},
    heartbeat::LEASE,
    log::ShardLog,
    membership,
    read::{ShardContents, fault},
    refusal, schema,
    url::StoreUrl,
};
use crate::{
    model::{NodeId, Peer, Record, Result, Shard, Summary},
    store::format::record,
};

/// It owns every shard within the transaction, and is gone by its end.
const RESTORER: NodeId = NodeId(-1);

/// Dropped before it is finished, it leaves the database as it was.
pub(crate) struct Restore {
    url: StoreUrl,
    db: Connection,
    /// Each with the records that are still to be written.
    shards: BTreeMap<Shard, (OwnedShard, ShardLog)>,
    /// When the lease of every node that was running has run out.
    leases_end: Instant,
}

impl Restore {
    /// Nodes may be running. Their beats wait for the transaction, and they join again after it.
    pub(crate) fn begin(url: StoreUrl) -> Result<Self> {
        let db = first_connection(&url, &CancellationToken::new())?;
        let mut restore = Self { url, db, shards: BTreeMap::new(), leases_end: Instant::now() };
        restore.take_all().map_err(refusal(&restore.url))?;
        Ok(restore)
    }

    fn take_all(&mut self) -> Result<()> {
        let db = &mut self.db;
        db.run_script("BEGIN")?;
        schema::create_or_check(db)?;
        // First without the lock, which would hold up a cluster that is in use.
        check_empty(db)?;
        db.run_script("LOCK nodes, shards IN EXCLUSIVE MODE")?;
        check_empty(db)?;
        if db.execute("DELETE FROM nodes", &[])? > 0 {
            self.leases_end = Instant::now() + LEASE * 6 / 5;
        }
        membership::join(db, &Peer { id: RESTORER, address: "".into() })?;
        for (shard, epoch) in membership::take(db, RESTORER, Shard::COUNT)? {
            let contents = ShardContents::read(db, shard)?;
            let owned = OwnedShard::new(RESTORER, shard, epoch, &contents);
            self.shards.insert(shard, (owned, contents.log));
        }
        Ok(())
    }

    /// Adds a whole series, under its own id.
    pub(crate) fn add(
        &mut self,
        summary: Summary,
        records: impl Iterator<Item = Record>,
    ) -> Result<()> {
        let (owned, log) = self.shards.get_mut(&Shard::of(&summary.name)).expect("it has them all");
        let mut bytes = Vec::new();
        for record in records {
            if log.cost >= FOLD_COST {
                let full = std::mem::replace(log, ShardLog::after(owned.last));
                owned.write_chunks(&mut self.db, full).map_err(refusal(&self.url))?;
            }
            bytes.clear();
            record::encode(&record, &mut bytes);
            log.add_records(&bytes)?;
        }
        owned.summaries.insert(summary.id, summary);
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<()> {
        let Self { url, mut db, shards, leases_end } = self;
        let finish = || {
            for (mut owned, log) in shards.into_values() {
                owned.write_chunks(&mut db, log)?;
            }
            membership::remove(&mut db, RESTORER, i64::MAX)?;
            // Until then a node may still answer that there are no series.
            thread::sleep(leases_end.saturating_duration_since(Instant::now()));
            db.run_script("COMMIT")
        };
        finish().map_err(refusal(&url))
    }
}

fn check_empty(db: &mut Connection) -> Result<()> {
    let has_data = "SELECT EXISTS (SELECT FROM series) OR EXISTS (SELECT FROM log)";
    match column(&db.query(has_data, &[])?[0], 0)? {
        true => Err(fault("this database has series already; restore into an empty one")),
        false => Ok(()),
    }
}
