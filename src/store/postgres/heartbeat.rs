//! Beats, which renew the lease and show who else is alive. No wall clock takes part.

use std::{sync::mpsc::Sender, thread, time::Duration};

use tokio::sync::watch;

use super::{
    connection::{Connection, away},
    membership::{self, Member},
    session::Session,
};
use crate::{
    model::{Owner, Peer, Result, ShardMap, ShardSet},
    store::Lease,
};

/// The pause between two beats.
pub(super) const BEAT: Duration = Duration::from_millis(250);
/// A node may answer from memory for this long after it sent its last good beat.
pub(super) const LEASE: Duration = Duration::from_millis(2_500);
/// A node is dead once its counter has stood still through this many beats of another. Those take
/// longer than its lease, with room for clocks that run at different rates.
const DEAD_AFTER_BEATS: u32 = 12;
const _: () = assert!(BEAT.as_millis() * DEAD_AFTER_BEATS as u128 >= LEASE.as_millis() * 6 / 5);

/// A node, as this one has seen it so far.
#[derive(Clone)]
pub(super) struct Observed {
    pub(super) member: Member,
    /// Whether its counter has been seen to move.
    pub(super) has_beaten: bool,
    silent_beats: u32,
}

impl Observed {
    pub(super) fn is_dead(&self) -> bool {
        self.silent_beats >= DEAD_AFTER_BEATS
    }

    fn after(earlier: &[Self], member: Member) -> Self {
        let (has_beaten, silent_beats) =
            match earlier.iter().find(|it| it.member.peer.id == member.peer.id) {
                Some(it) if it.member.beat == member.beat => (it.has_beaten, it.silent_beats + 1),
                earlier => (earlier.is_some(), 0),
            };
        Self { member, has_beaten, silent_beats }
    }
}

/// Beats until the session is over, and sends on what each beat shows. It waits for nothing else,
/// so that neither a long takeover nor a busy actor can cost the lease.
pub(super) fn run(
    mut db: Connection,
    session: &Session,
    me: &Peer,
    routes: &watch::Sender<ShardMap>,
    views: &Sender<Vec<Observed>>,
) -> Result<()> {
    let mut view = Vec::new();
    loop {
        session.check()?;
        let (sent, held_before) = (Lease::now(), routes.borrow().local());
        let members = membership::beat(&mut db, me.id)?;
        let held = held_before & routes.borrow().local();
        match members.iter().find(|it| it.peer.id == me.id) {
            Some(own) if (held - own.shards).is_empty() => session.lease.renew(sent + LEASE),
            _ => return Err(away("this node was taken for dead, and has lost its shards")),
        }
        routes.send_if_modified(|routes| route_to_peers(routes, me, &members));
        view = members.into_iter().map(|member| Observed::after(&view, member)).collect();
        views.send(view.clone()).ok();
        thread::sleep(BEAT);
    }
}

/// Returns whether a route has changed. A node with this one's address is a dead forerunner.
fn route_to_peers(routes: &mut ShardMap, me: &Peer, members: &[Member]) -> bool {
    let before = routes.clone();
    for shard in (ShardSet::ALL - routes.local()).iter() {
        let owns = |it: &&Member| it.shards.contains(shard) && it.peer.address != me.address;
        let owner = members.iter().find(owns);
        routes[shard] = owner.map_or(Owner::Nobody, |it| Owner::Peer(it.peer.clone()));
    }
    *routes != before
}
