//! Where the running year of each series stands: once, or as it changes.
//!
//! A [tracker] keeps a [board] of statuses up to date. The norms that the server was started with
//! have one for all callers. A call about any other norm, or about another time, gets its own.

mod board;
mod tracker;
mod watcher;

use std::sync::Arc;

pub(super) use board::Board;
use futures_util::{
    FutureExt, Stream, StreamExt, TryFutureExt, TryStreamExt,
    future::{OptionFuture, ready, try_join, try_join_all},
    stream::{self, BoxStream},
};
use tracker::{Payer, Tracker};
use watcher::Watcher;

use super::{Api, Caller, tokens::Right};
use crate::{
    assess::{Norm, SeriesStatus, StatusChanges, StatusPlan, StatusRow, sort_worst_first},
    budget::Budget,
    model::{Error, Reason, Result, SeriesName, ShardSet, Time},
};

/// The memory that it takes to sort and to encode a row.
const ROW_BYTES: usize = 256;

/// What one call sees of a board.
#[derive(Clone)]
struct View {
    caller: Caller,
    plan: Arc<StatusPlan>,
    shards: ShardSet,
}

impl View {
    fn selects(&self, name: &SeriesName) -> bool {
        self.plan.pattern.matches(name.as_str())
            && self.caller.may(Right::Read, name.as_str())
            && self.shards.has_series(name)
    }

    fn shows(&self, status: &SeriesStatus) -> bool {
        self.plan.norms.iter().any(|norm| *norm.name == *status.norm)
    }
}

impl Api {
    /// Keeps the status under these norms from now on, in the series' part of `budget`.
    pub(crate) fn serve_norms(&mut self, norms: Vec<Arc<Norm>>, budget: Arc<Budget>) {
        let (actor, payer) = (self.actor.clone(), Payer::Server(budget));
        self.served = (!norms.is_empty()).then(|| Tracker::start(actor, norms, None, payer));
    }

    pub(crate) fn served_norms(&self) -> &[Arc<Norm>] {
        self.served.as_ref().map_or(&[], |board| board.norms())
    }

    /// The rows of this node's series under the served norms, worst first, as far as they are known.
    pub(crate) fn served_status(&self) -> Vec<StatusRow> {
        let (statuses, now) = (self.served.iter().flat_map(|it| it.known()), Time::now());
        let mut rows = Vec::new();
        statuses.for_each(|status| rows.extend(status.rows(now, None)));
        sort_worst_first(&mut rows);
        rows
    }

    /// Completes once [`Self::served_status`] has every series, with every acknowledged reading.
    pub(crate) async fn check_served_status(&self) -> Result<()> {
        let Some(board) = &self.served else { return Ok(()) };
        let shards = self.cluster.as_ref().map_or(ShardSet::ALL, |cluster| cluster.own_shards());
        self.actor.check_shards(shards).await?;
        board.catch_up().await?;
        board.read(|_| true).map(drop)
    }

    /// Worst first. It has every reading that was acknowledged before the call.
    pub(crate) async fn status(&self, caller: &Caller, plan: StatusPlan) -> Result<Vec<StatusRow>> {
        let (route, plan) = (self.route(caller, ShardSet::ALL).await?, Arc::new(plan));
        let view = View { caller: caller.clone(), plan: plan.clone(), shards: route.local };
        let own = async {
            let board = self.board(&view);
            self.catch_up(&board, &view).await?;
            let (statuses, now) = (board.read(|name| view.selects(name))?, Time::now());
            // A shard that was lost meanwhile has left the board.
            self.actor.check_shards(view.shards).await?;
            let rows = statuses.iter().filter(|status| view.shows(status)).flat_map(|status| {
                status.rows(
                    plan.at.map_or(now, |at| at.time_for(&status.metadata)),
                    plan.silent_after,
                )
            });
            Ok(Vec::from_iter(rows))
        };
        let others = route.hops.into_iter().map(|hop| hop.peers().status(hop, &plan));
        let (mut rows, others) = try_join(own, try_join_all(others)).await?;
        rows.extend(others.into_iter().flatten());
        caller.reserve_for_request(rows.len() * ROW_BYTES).await?;
        let sort = |mut rows: Vec<StatusRow>| {
            sort_worst_first(&mut rows);
            rows
        };
        self.actor.compute(rows.len(), move || sort(rows)).await
    }

    /// The rows as they stand, and then those that change. It ends only with an error.
    pub(crate) async fn watch(
        &self,
        caller: Caller,
        plan: StatusPlan,
    ) -> Result<impl Stream<Item = Result<StatusChanges>> + use<>> {
        let (route, plan) = (self.route(&caller, ShardSet::ALL).await?, Arc::new(plan));
        let view = View { caller: caller.clone(), plan: plan.clone(), shards: route.local };
        let lost = OptionFuture::from(self.cluster.as_ref().map(|it| it.lost(view.shards)));
        let lost = lost.into_stream().filter_map(|error| ready(error.map(Err)));
        let (api, board) = (self.clone(), self.board(&view));
        let own = async move {
            api.catch_up(&board, &view).await?;
            Ok(Watcher::new(board, view).into_stream())
        };
        // Shards leave the board only after they have left the routes.
        let left_first = |(): &mut ()| stream::PollNext::Left;
        let own = stream::select_with_strategy(lost, own.try_flatten_stream(), left_first);
        let others = route.hops.into_iter().map(|hop| hop.peers().watch(hop, &plan));
        let parts = Vec::from_iter(others.chain([own.boxed()]));
        Ok(caller.until_cancelled(0, merged(parts).try_flatten_stream()))
    }

    fn board(&self, view: &View) -> Arc<Board> {
        let StatusPlan { norms, at, .. } = &*view.plan;
        let is_served =
            |norm: &Arc<Norm>| self.served_norms().iter().any(|it| it.text == norm.text);
        match &self.served {
            Some(board) if at.is_none() && norms.iter().all(is_served) => board.clone(),
            _ => Tracker::start(self.actor.clone(), norms.clone(), *at, Payer::Call(view.clone())),
        }
    }

    async fn catch_up(&self, board: &Board, view: &View) -> Result<()> {
        self.actor.check_shards(view.shards).await?;
        board.catch_up().await
    }
}

/// The first item of each part has all its rows.
async fn merged(
    mut parts: Vec<BoxStream<'static, Result<StatusChanges>>>,
) -> Result<impl Stream<Item = Result<StatusChanges>>> {
    let firsts = try_join_all(parts.iter_mut().map(TryStreamExt::try_next)).await?;
    let mut rows = Vec::from_iter(firsts.into_iter().flatten().flat_map(|first| first.rows));
    sort_worst_first(&mut rows);
    let first = StatusChanges { rows, removed: Vec::new(), caught_up: true };
    let ended = || ready(Err(Error::new(Reason::Unavailable, "a node has ended the watch")));
    let parts = parts.into_iter().map(move |part| part.chain(stream::once(ended())));
    Ok(stream::once(ready(Ok(first))).chain(stream::select_all(parts)))
}
