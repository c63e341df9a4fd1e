//! The statements by which nodes join, beat, remove each other and take shards.

use super::connection::{Connection, column};
use crate::model::{NodeId, Peer, Result, Shard, ShardSet};

/// A row of `nodes`, as a beat found it.
#[derive(Clone)]
pub(super) struct Member {
    pub(super) peer: Peer,
    pub(super) beat: i64,
    pub(super) shards: ShardSet,
}

/// All of a node's connections have this name, so that another node can end them.
pub(super) fn application_name(node: NodeId) -> String {
    format!("exceed {node}")
}

pub(super) fn join(db: &mut Connection, node: &Peer) -> Result<()> {
    db.execute("INSERT INTO nodes VALUES ($1, $2)", &[&node.id.0, &&*node.address]).map(drop)
}

/// Returns every node, by rising id, or none if this one was removed.
///
/// It waits for the standby like any write. An old primary, whose standby was promoted, would
/// otherwise go on renewing the lease.
pub(super) fn beat(db: &mut Connection, node: NodeId) -> Result<Vec<Member>> {
    let beat = "
        WITH me AS (UPDATE nodes SET beat = beat + 1 WHERE id = $1 RETURNING id)
        SELECT id, address, beat, array(SELECT shard FROM shards WHERE owner = n.id)
        FROM nodes n WHERE EXISTS (SELECT FROM me) ORDER BY id";
    let member = |row| {
        let peer = Peer { id: NodeId(column(row, 0)?), address: column::<&str>(row, 1)?.into() };
        let shards = column::<Vec<i32>>(row, 3)?.into_iter().filter_map(shard_at).collect();
        Ok(Member { peer, beat: column(row, 2)?, shards })
    };
    db.query(beat, &[&node.0])?.iter().map(member).collect()
}

/// Frees the shards of a node, unless its counter has passed `last_beat`. Once it has, no append of
/// that node can be stored any more. Returns whether the node was there to be removed.
pub(super) fn remove(db: &mut Connection, node: NodeId, last_beat: i64) -> Result<bool> {
    // A node that was paused in the middle of a statement keeps its locks until it is disconnected.
    let disconnect = "
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE application_name = $1 AND usename = current_user AND pid <> pg_backend_pid()";
    // The server warns if a process ends just before it is signalled.
    db.despite_warnings(|db| db.execute(disconnect, &[&application_name(node)]))?;
    Ok(db.execute("DELETE FROM nodes WHERE id = $1 AND beat <= $2", &[&node.0, &last_beat])? > 0)
}

/// Takes up to `count` free shards, and returns each with its new epoch.
///
/// This is a real write, so it waits for the standby. Whatever is read of those shards afterwards
/// thus survives a failover, even a commit whose own wait was cut short.
pub(super) fn take(db: &mut Connection, node: NodeId, count: usize) -> Result<Vec<(Shard, i64)>> {
    let take = "
        WITH free AS (SELECT shard FROM shards WHERE owner IS NULL LIMIT $2 FOR UPDATE SKIP LOCKED)
        UPDATE shards s SET owner = $1, epoch = epoch + 1 FROM free WHERE s.shard = free.shard
        RETURNING s.shard, epoch";
    let mut taken = Vec::new();
    for row in db.query(take, &[&node.0, &(count as i64)])? {
        taken.extend(shard_at(column(&row, 0)?).zip(Some(column(&row, 1)?)));
    }
    Ok(taken)
}

pub(super) fn release(db: &mut Connection, node: NodeId, shards: ShardSet) -> Result<()> {
    let release = "UPDATE shards SET owner = NULL WHERE owner = $1 AND shard = ANY($2)";
    db.execute(release, &[&node.0, &Vec::from_iter(shards.iter().map(key))]).map(drop)
}

/// How many shards `node` is to own. The shares differ by one at most, and add up to all shards.
pub(super) fn share(node: NodeId, nodes: &[NodeId]) -> usize {
    let rank = nodes.iter().filter(|&&other| other < node).count();
    Shard::COUNT / nodes.len() + usize::from(rank < Shard::COUNT % nodes.len())
}

/// What the tables have in their column `shard`.
pub(super) fn key(shard: Shard) -> i32 {
    shard.index() as i32
}

fn shard_at(key: i32) -> Option<Shard> {
    Shard::at(key.try_into().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_nodes_share_all_shards_evenly() {
        for count in 1..100 {
            let nodes = Vec::from_iter((0..count).map(NodeId));
            let shares = Vec::from_iter(nodes.iter().map(|&node| share(node, &nodes)));
            assert_eq!(shares.iter().sum::<usize>(), Shard::COUNT);
            assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1);
        }
    }
}
