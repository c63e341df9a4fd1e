//! Which node answers for a series, and what is asked of the other nodes.

use std::sync::Arc;

use futures_util::{future::BoxFuture, stream::BoxStream};
use tokio::{sync::watch, time::timeout};

use super::{Api, Caller};
use crate::assess::{StatusChanges, StatusPlan, StatusRow};
use crate::model::{
    Error, ForwardedBatch, NodeId, Owner, Pattern, Peer, Reason, Rejection, Result, SeriesInfo,
    SeriesName, ShardMap, ShardSet, limits,
};

/// Calls to other nodes. Each is made with the caller's token, and is answered from the shards of
/// its [`Hop`] alone.
pub(crate) trait Peers: Send + Sync {
    /// Gives the refused readings, numbered from 1, once the others are on disk.
    fn put(&self, hop: Hop, batch: ForwardedBatch) -> BoxFuture<'static, Result<Vec<Rejection>>>;

    /// Up to `size` of the series after `after`, and whether there are more.
    fn list(
        &self,
        hop: Hop,
        pattern: &Pattern,
        after: Option<&SeriesName>,
        size: usize,
    ) -> BoxFuture<'static, Result<(Vec<SeriesInfo>, bool)>>;

    fn status(&self, hop: Hop, plan: &StatusPlan) -> BoxFuture<'static, Result<Vec<StatusRow>>>;

    /// The first item has all the rows.
    fn watch(&self, hop: Hop, plan: &StatusPlan) -> BoxStream<'static, Result<StatusChanges>>;
}

/// This node's view of its cluster. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Cluster {
    routes: watch::Receiver<ShardMap>,
    peers: Arc<dyn Peers>,
}

/// The part of a call that goes to one other node.
#[derive(Clone)]
pub(crate) struct Hop {
    pub(crate) peer: Peer,
    pub(crate) shards: ShardSet,
    pub(crate) caller: Caller,
    cluster: Cluster,
}

/// Who answers for each of some shards.
pub(crate) struct Route {
    pub(crate) local: ShardSet,
    pub(crate) hops: Vec<Hop>,
}

impl Api {
    /// As [`Cluster::route`], also on a server that owns every series.
    pub(super) async fn route(&self, caller: &Caller, shards: ShardSet) -> Result<Route> {
        match &self.cluster {
            Some(cluster) => cluster.route(caller, shards).await,
            None => Ok(Route { local: shards, hops: Vec::new() }),
        }
    }
}

impl Cluster {
    pub(crate) fn new(routes: watch::Receiver<ShardMap>, peers: Arc<dyn Peers>) -> Self {
        Self { routes, peers }
    }

    /// Waits a while for those of `shards` that have no owner. A call that came from another node
    /// never makes a second hop: its other shards are left out.
    pub(crate) async fn route(&self, caller: &Caller, shards: ShardSet) -> Result<Route> {
        if let Some(local) = caller.shards() {
            return Ok(Route { local: local & shards, hops: Vec::new() });
        }
        let map = self.once_owned(shards).await?;
        let mut hops: Vec<Hop> = Vec::new();
        for shard in shards.iter() {
            let Owner::Peer(peer) = &map[shard] else { continue };
            let at = hops.iter().position(|hop| hop.peer == *peer).unwrap_or_else(|| {
                let (caller, cluster) = (caller.clone(), self.clone());
                hops.push(Hop { peer: peer.clone(), shards: ShardSet::EMPTY, caller, cluster });
                hops.len() - 1
            });
            hops[at].shards.insert(shard);
        }
        Ok(Route { local: map.local() & shards, hops })
    }

    /// Checks a call that another node has addressed to `node`. A node has a new id each time that
    /// it joins, so a write that was held up since before a takeover is never applied.
    pub(crate) async fn admit(&self, node: NodeId, shards: ShardSet) -> Result<()> {
        let map = self.once_owned(shards).await?;
        if map.node == Some(node) && (shards - map.local()).is_empty() {
            Ok(())
        } else {
            Err(Error::moved())
        }
    }

    pub(super) fn own_shards(&self) -> ShardSet {
        self.routes.borrow().local()
    }

    /// Completes once this node has lost one of `shards`.
    pub(super) fn lost(&self, shards: ShardSet) -> impl Future<Output = Error> + use<> {
        owner_changed(self.routes.clone(), Owner::Local, shards)
    }

    async fn once_owned(&self, shards: ShardSet) -> Result<ShardMap> {
        let mut routes = self.routes.clone();
        let owned = routes.wait_for(|map| shards.iter().all(|shard| map[shard] != Owner::Nobody));
        let message =
            "no node serves the series for now: one is taking over, or the database is away";
        match timeout(limits::TAKEOVER_WAIT, owned).await {
            Ok(Ok(map)) => Ok(map.clone()),
            Ok(Err(_)) => Err(Error::stopping()),
            Err(_) => Err(Error::new(Reason::Unavailable, message)),
        }
    }
}

impl Hop {
    pub(super) fn peers(&self) -> Arc<dyn Peers> {
        self.cluster.peers.clone()
    }

    /// Completes when the call must end. A paused owner would otherwise hold it for ever.
    pub(crate) async fn cancelled(self) -> Error {
        tokio::select! {
            error = owner_changed(self.cluster.routes, Owner::Peer(self.peer), self.shards) => error,
            error = self.caller.cancelled() => error,
        }
    }

    /// What `call` gives, unless the hop is [cancelled](Self::cancelled) first.
    pub(crate) async fn run<T>(self, call: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            result = call => result,
            error = self.cancelled() => Err(error),
        }
    }
}

async fn owner_changed(
    mut routes: watch::Receiver<ShardMap>,
    owner: Owner,
    shards: ShardSet,
) -> Error {
    let changed = routes.wait_for(|map| shards.iter().any(|shard| map[shard] != owner)).await;
    if changed.is_ok() { Error::moved() } else { Error::stopping() }
}
