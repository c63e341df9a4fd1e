//! Keeps this node in the cluster: joins, removes the dead, takes and releases shards, and joins
//! again after any doubt.

use std::{
    sync::{
        Arc,
        atomic::Ordering::SeqCst,
        mpsc::{self, Receiver},
    },
    thread,
    time::{Duration, Instant},
};

use ring::rand::{SystemRandom, generate};

use super::{
    Cluster,
    connection::{Connection, away},
    heartbeat::{self, BEAT, Observed},
    membership,
    read::ShardContents,
    schema,
    session::{Session, lock},
};
use crate::{
    model::{NodeId, Owner, Peer, Reason, Result, Shard, ShardMap, ShardSet},
    store::{Listed, ShardOwner},
};

/// How long shards that nobody answers for may be kept, in order to fold their logs.
const HANDOVER: Duration = Duration::from_millis(300);
/// A fault that lasts is logged again after this long.
const LOG_AGAIN: Duration = Duration::from_secs(30);

/// Runs until the node has left.
pub(super) fn run(cluster: &Cluster, address: &Arc<str>, actor: &dyn ShardOwner) {
    // Ids of this process that may still have a row or a statement under way.
    let mut earlier = Vec::new();
    let mut last_logged: Option<(String, Instant)> = None;
    while !cluster.is_leaving() {
        let random = generate(&SystemRandom::new()).expect("the system has randomness");
        let id = NodeId((u64::from_le_bytes(random.expose()) >> 1) as i64);
        let me = Peer { id, address: address.clone() };
        let Err(error) = live(cluster, &me, actor, &mut earlier) else { return };
        let message = error.to_string();
        if last_logged.as_ref().is_none_or(|it| it.0 != message || it.1.elapsed() >= LOG_AGAIN) {
            tracing::error!(%error, "out of the cluster; trying to join again");
            last_logged = Some((message, Instant::now()));
        }
        thread::sleep(BEAT);
    }
}

/// One session. It returns without an error only once the node has left.
fn live(
    cluster: &Cluster,
    me: &Peer,
    actor: &dyn ShardOwner,
    earlier: &mut Vec<NodeId>,
) -> Result<()> {
    let session = Arc::new(Session::open(&cluster.url, me.id, &cluster.closed)?);
    let (mut db, beats) = (session.connect()?, session.connect()?);
    schema::check(&mut db)?;
    let forerunners = earlier.clone();
    earlier.push(me.id);
    for node in forerunners {
        membership::remove(&mut db, node, i64::MAX)?;
        earlier.retain(|&it| it != node);
    }
    membership::join(&mut db, me)?;
    tracing::info!(advertised = &*me.address, "joined the cluster");
    *lock(&cluster.session) = Some(session.clone());
    cluster.routes.send_modify(|routes| routes.node = Some(me.id));

    let (sender, views) = mpsc::channel();
    let result = thread::scope(|scope| {
        // Also after a panic, or the beats would keep shards that nobody looks after.
        let _end = EndOnDrop(&session);
        let beat = || {
            let ended = heartbeat::run(beats, &session, me, &cluster.routes, &sender);
            ended.map_err(|error| session.give_up(error))
        };
        let beating = thread::Builder::new().name("heartbeat".into()).spawn_scoped(scope, beat);
        beating.map_err(|error| away(&format!("no thread for the beats: {error}")))?;
        let held = ShardSet::EMPTY;
        let mut node = Node { cluster, session: &session, me, actor, db, held };
        node.serve(&views).map_err(|error| session.give_up(error))
    });

    *lock(&cluster.session) = None;
    cluster.has_settled.store(false, SeqCst);
    cluster.routes.send_replace(ShardMap::default());
    cluster.metrics.shards.set(0);
    cluster.metrics.nodes.set(0);
    if result.is_err() {
        cluster.metrics.rejoins.inc();
        actor.release(ShardSet::ALL);
    }
    result
}

struct EndOnDrop<'a>(&'a Session);

impl Drop for EndOnDrop<'_> {
    fn drop(&mut self) {
        self.0.give_up(away("this node has left the cluster"));
    }
}

struct Node<'a> {
    cluster: &'a Cluster,
    session: &'a Session,
    me: &'a Peer,
    actor: &'a dyn ShardOwner,
    db: Connection,
    held: ShardSet,
}

impl Node<'_> {
    fn serve(&mut self, views: &Receiver<Vec<Observed>>) -> Result<()> {
        let mut has_warned = false;
        while !self.cluster.is_leaving() {
            let view = views.recv_timeout(BEAT).into_iter().chain(views.try_iter()).last();
            self.session.check()?;
            let Some(view) = view else { continue };
            self.balance(&view)?;
            self.refuse_damaged();

            let alive = view.iter().filter(|it| it.has_beaten && it.member.peer.id != self.me.id);
            let served = alive.clone().fold(self.held, |served, it| served | it.member.shards);
            self.cluster.has_settled.fetch_or(served == ShardSet::ALL, SeqCst);
            if !has_warned && alive.clone().any(|it| it.member.peer.address == self.me.address) {
                tracing::error!("another node advertises the same URL; give each node its own");
                has_warned = true;
            }
        }
        self.release(self.held)?;
        membership::remove(&mut self.db, self.me.id, i64::MAX)?;
        tracing::info!("left the cluster");
        Ok(())
    }

    fn balance(&mut self, view: &[Observed]) -> Result<()> {
        let mut nodes = Vec::new();
        for observed @ Observed { member, .. } in view {
            if !observed.is_dead() || member.peer.id == self.me.id {
                nodes.push(member.peer.id);
            } else if membership::remove(&mut self.db, member.peer.id, member.beat)? {
                let advertised = &*member.peer.address;
                tracing::warn!(advertised, "removed a node that has stopped beating");
            }
        }
        self.cluster.metrics.nodes.set(nodes.len() as i64);
        let share = membership::share(self.me.id, &nodes);
        match share.checked_sub(self.held.len()) {
            Some(0) => Ok(()),
            Some(wanted) => self.take(wanted),
            None => self.release(self.held.iter().skip(share).collect()),
        }
    }

    fn take(&mut self, count: usize) -> Result<()> {
        let taken = membership::take(&mut self.db, self.me.id, count)?;
        for &(shard, epoch) in &taken {
            let series = match ShardContents::read(&mut self.db, shard) {
                Ok(contents) => {
                    self.session.writer().adopt(shard, epoch, &contents);
                    Ok(contents.listed())
                }
                Err(error) if error.reason() == Reason::Storage => Err(error),
                Err(error) => return Err(error),
            };
            self.gain(shard, series);
            self.held.insert(shard);
            self.route(ShardSet::from_iter([shard]), &Owner::Local);
            self.cluster.metrics.takeovers.inc_by((epoch > 1).into());
        }
        if !taken.is_empty() {
            tracing::info!(count = taken.len(), owned = self.held.len(), "took shards");
        }
        Ok(())
    }

    /// A damaged shard is kept, since every other node would find the same.
    fn gain(&self, shard: Shard, series: Result<Vec<Listed>>) {
        if let Err(error) = &series {
            tracing::error!(%error, "the series of a shard are refused");
        }
        self.actor.gain(shard, series, self.session.lease.clone());
    }

    fn release(&mut self, shards: ShardSet) -> Result<()> {
        self.held = self.held - shards;
        self.route(shards, &Owner::Nobody);
        self.actor.release(shards);
        self.session.write(|writer| writer.hand_over(shards, Instant::now() + HANDOVER))?;
        membership::release(&mut self.db, self.me.id, shards)?;
        tracing::info!(count = shards.len(), owned = self.held.len(), "released shards");
        Ok(())
    }

    /// Nothing more is acknowledged for a shard whose log could not be read back.
    fn refuse_damaged(&self) {
        let damage = std::mem::take(&mut self.session.writer().damage);
        for (shard, error) in damage {
            self.actor.release(ShardSet::from_iter([shard]));
            self.gain(shard, Err(error));
        }
    }

    fn route(&self, shards: ShardSet, owner: &Owner) {
        let set = |routes: &mut ShardMap| shards.iter().for_each(|it| routes[it] = owner.clone());
        self.cluster.routes.send_modify(set);
        self.cluster.metrics.shards.set(self.held.len() as i64);
    }
}
