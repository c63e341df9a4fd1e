//! Which shards the actor answers for, on a store that several nodes share.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::{changes::ALL_STAMPS, task::ActorTask};
use crate::{
    model::{Error, Reason, Result, SeriesName, Shard, ShardSet},
    store::{Lease, Listed},
};

/// Empty on a store that is not shared, where the actor answers for every series.
pub(super) struct Ownership(Vec<ShardState>);

#[derive(Clone, Default)]
struct ShardState {
    /// With an error, the shard is damaged.
    lease: Option<Result<Arc<Lease>>>,
    /// Rises each time that the shard is lost, which voids the work on it that is under way.
    epoch: u64,
}

/// Shards that are forgotten once their writes are committed, and who waits for that.
pub(super) struct Release(pub(super) ShardSet, pub(super) oneshot::Sender<()>);

impl Ownership {
    pub(super) fn new(is_shared: bool) -> Self {
        Self(vec![ShardState::default(); if is_shared { Shard::COUNT } else { 0 }])
    }

    pub(super) fn is_shared(&self) -> bool {
        !self.0.is_empty()
    }

    /// Once this has passed, the actor's memory was the truth at some moment during the command.
    #[inline]
    pub(super) fn check(&self, name: &SeriesName) -> Result<()> {
        if self.is_shared() { self.check_shard(Shard::of(name)) } else { Ok(()) }
    }

    pub(super) fn check_all(&self, shards: ShardSet) -> Result<()> {
        shards.iter().filter(|_| self.is_shared()).try_for_each(|shard| self.check_shard(shard))
    }

    fn check_shard(&self, shard: Shard) -> Result<()> {
        match &self.0[shard.index()].lease {
            Some(Ok(lease)) if lease.holds() => Ok(()),
            Some(Ok(_)) => Err(Error::new(
                Reason::Unavailable,
                "this node has lost touch with PostgreSQL, and cannot tell if the series is still its own",
            )),
            Some(Err(damage)) => Err(damage.clone()),
            None => Err(Error::moved()),
        }
    }

    pub(super) fn epoch(&self, name: &SeriesName) -> u64 {
        if self.is_shared() { self.0[Shard::of(name).index()].epoch } else { 0 }
    }

    pub(super) fn disown(&mut self, shards: ShardSet) {
        for shard in shards.iter() {
            if let Some(state) = self.0.get_mut(shard.index()) {
                *state = ShardState { lease: None, epoch: state.epoch + 1 };
            }
        }
    }
}

impl ActorTask {
    pub(super) fn gain(&mut self, shard: Shard, series: Result<Vec<Listed>>, lease: Arc<Lease>) {
        self.ownership.0[shard.index()].lease = Some(series.map(|series| {
            self.listeners.tell(series.iter().map(|it| (it.name.clone(), ALL_STAMPS)));
            series.into_iter().for_each(|listed| self.catalog.install_listed(listed));
            lease
        }));
        self.metrics.series.set(self.catalog.len() as i64);
    }

    pub(super) fn release(&mut self, release: Release) {
        self.ownership.disown(release.0);
        self.releases.push(release);
    }

    pub(super) fn finish_releases(&mut self) {
        let done = self.releases.extract_if(.., |it| !self.commits.has_writes_to(it.0));
        for Release(shards, sender) in Vec::from_iter(done) {
            let names = self.catalog.names_in(shards);
            for held in names.iter().filter_map(|name| self.catalog.remove(name)) {
                self.scheduler.free(held);
            }
            self.listeners.tell(names.into_iter().map(|name| (name, ALL_STAMPS)));
            self.metrics.series.set(self.catalog.len() as i64);
            sender.send(()).ok();
        }
    }
}
