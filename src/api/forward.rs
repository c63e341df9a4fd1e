//! A batch of many series in a cluster: each series' readings go to the node that owns it.

use std::sync::Arc;

use futures_util::future::{try_join, try_join_all};

use super::{Api, Caller, Hop, Ingester};
use crate::{
    actor::PutBatch,
    budget::Reservation,
    model::{
        Declaration, Error, ForwardedBatch, ForwardedSeries, IngestAck, Metadata, OnConflict,
        Result, Shard, ShardSet,
    },
};

/// With the longest names and metadata, a message of these many stays under the limit on its size.
const SERIES_PER_MESSAGE: usize = 1_000;
const READINGS_PER_MESSAGE: usize = 1 << 16;
/// What a reading takes while it is forwarded: in its batch, and in a message with its index.
const READING_BYTES: usize = 48;

/// Readings that were refused, each with its index in its batch.
pub(super) type Refusals = Vec<(usize, Error)>;

/// A batch on its way to the owners of its series.
pub(super) struct SplitBatch {
    batch: Arc<PutBatch>,
    /// For each target, what it is created with if it came by line protocol.
    defaults: Vec<Option<Arc<Metadata>>>,
    shards: Vec<Shard>,
}

impl SplitBatch {
    pub(super) fn new(batch: Arc<PutBatch>, defaults: Vec<Option<Arc<Metadata>>>) -> Self {
        let shards = batch.targets.iter().map(|(target, _)| Shard::of(&target.name)).collect();
        Self { batch, defaults, shards }
    }

    /// Returns once every owner has its share on disk.
    pub(super) async fn store(
        self,
        api: Api,
        caller: Caller,
        memory: Reservation,
    ) -> Result<Refusals> {
        let route = api.route(&caller, self.shards.iter().copied().collect()).await?;
        if route.hops.is_empty() {
            return api.actor.put(&self.batch, memory).await;
        }
        // Calls wait for a request's memory, so that goes with the local commit. Otherwise two nodes
        // could wait for each other's.
        let _copies = caller.account().retain(self.batch.times.len() * READING_BYTES)?;
        let (own, origins) = self.part(route.local);
        let stored = api.actor.put(&own.into(), memory);
        let forwarded = route.hops.into_iter().map(|hop| self.forward(hop));
        let (own, others) = try_join(stored, try_join_all(forwarded)).await?;
        let own = own.into_iter().map(|(at, error)| (origins[at], error));
        Ok(own.chain(others.into_iter().flatten()).collect())
    }

    /// The indexes of the targets in `shards`.
    fn targets(&self, shards: ShardSet) -> impl Iterator<Item = usize> {
        (0..self.shards.len()).filter(move |&at| shards.contains(self.shards[at]))
    }

    /// The share of `shards`, and for each of its readings the index in the whole batch.
    fn part(&self, shards: ShardSet) -> (PutBatch, Vec<usize>) {
        let (mut targets, mut origins) = (Vec::new(), Vec::new());
        for (target, range) in self.targets(shards).map(|at| &self.batch.targets[at]) {
            targets.push((target.clone(), origins.len()..origins.len() + range.len()));
            origins.extend(range.clone());
        }
        let (times, readings) =
            origins.iter().map(|&at| (self.batch.times[at], self.batch.readings[at])).unzip();
        (PutBatch { targets, times, readings }, origins)
    }

    /// One message follows another, which keeps the order of a long series' readings.
    async fn forward(&self, hop: Hop) -> Result<Refusals> {
        let mut refused = Vec::new();
        for (message, origins) in self.messages(hop.shards) {
            let rejections = hop.peers().put(hop.clone(), message).await?;
            let placed =
                rejections.into_iter().map(|it| (origins[it.number as usize - 1], it.error));
            refused.extend(placed);
        }
        Ok(refused)
    }

    /// As [`Self::part`], in messages.
    fn messages(&self, shards: ShardSet) -> Vec<(ForwardedBatch, Vec<usize>)> {
        let mut messages: Vec<(ForwardedBatch, Vec<usize>)> = Vec::new();
        for at in self.targets(shards) {
            let (target, mut range) = (&self.batch.targets[at].0, self.batch.targets[at].1.clone());
            while !range.is_empty() {
                if messages.last().is_none_or(|(last, _)| {
                    last.series.len() == SERIES_PER_MESSAGE
                        || last.times.len() == READINGS_PER_MESSAGE
                }) {
                    messages.push(Default::default());
                }
                let (message, origins) = messages.last_mut().expect("there is one with room");
                let reading_count = range.len().min(READINGS_PER_MESSAGE - origins.len());
                let taken = range.start..range.start + reading_count;
                message.series.push(ForwardedSeries {
                    name: target.name.to_string(),
                    metadata: target.options.metadata.clone(),
                    replace: target.options.on_conflict == OnConflict::Replace,
                    defaults: self.defaults[at].clone(),
                    reading_count,
                });
                message.times.extend_from_slice(&self.batch.times[taken.clone()]);
                message.readings.extend_from_slice(&self.batch.readings[taken.clone()]);
                range.start = taken.end;
                origins.extend(taken);
            }
        }
        messages
    }
}

impl Api {
    /// Stores this node's share of a batch that another node was sent. The caller's rights are
    /// checked again here.
    pub(crate) async fn put_forwarded(
        &self,
        caller: &Caller,
        batch: ForwardedBatch,
    ) -> Result<IngestAck> {
        let mut ingester = Ingester::new(self, caller);
        let mut readings = (1..).zip(batch.times.iter().zip(&batch.readings));
        for ForwardedSeries { name, metadata, replace, defaults, reading_count } in batch.series {
            let metadata = Ok(metadata.map(Arc::unwrap_or_clone).unwrap_or_default());
            let index = match defaults {
                Some(defaults) => {
                    ingester.declare_implied(name, metadata, &ingester.defaults(defaults))?
                }
                None => ingester.declare(Declaration { name, metadata, replace })?,
            };
            for (number, (&time, &reading)) in readings.by_ref().take(reading_count) {
                ingester.add(number, index, Some(time), Ok(reading));
            }
        }
        Ok(IngestAck { reading_count: batch.times.len() as u64, refused: ingester.flush().await? })
    }
}
