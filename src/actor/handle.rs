//! Typed calls to the actor.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use futures_util::future::try_join_all;
use tokio::sync::{mpsc, oneshot};

use super::{
    Touched, cache,
    command::{
        ActorCommand, BatchResult, Mailbox, Need, PutBatch, PutTarget, Responder, SeriesKey,
        StreamId, Write,
    },
    ownership::Release,
    put::QueuedPut,
    scheduler::{BRIEF_ITEMS, INLINE_ITEMS},
    task::ActorTask,
    write::StreamState,
};
use crate::{
    budget::{Account, MemoryClass, Reservation},
    metrics::{GaugeGuard, Metrics},
    model::{
        Error, Pattern, Reason, Request, Result, SeriesName, SessionOptions, Shard, ShardSet,
        Summary, Time,
    },
    series::{Excerpt, Stored, Version},
    store::{Lease, Listed, Loader, ShardOwner},
};

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Handle {
    mailbox: Mailbox,
    metrics: Arc<Metrics>,
}

/// A stream's link to the actor. Dropping it ends the stream there.
pub(crate) struct StreamHandle {
    id: StreamId,
    actor: Handle,
}

impl Handle {
    pub(super) fn new(mailbox: Mailbox, metrics: Arc<Metrics>) -> Self {
        Self { mailbox, metrics }
    }

    /// If the actor is gone the command is dropped, and with it the sender of its result.
    fn send(&self, command: ActorCommand) {
        self.mailbox.send(command).ok();
    }

    /// Makes the actor commit what it has, close the store and end.
    pub(crate) fn stop(&self) {
        self.send(ActorCommand::Stop);
    }

    /// Starts a stream on a stored series, or without a name, on a private one.
    pub(crate) fn attach(
        &self,
        series: Option<SeriesName>,
        options: SessionOptions,
        account: &Account,
    ) -> StreamHandle {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = StreamId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        let key = series.map_or(SeriesKey::Private(id), SeriesKey::Stored);
        let stream = StreamState::new(key, options, account.empty(MemoryClass::Retained));
        self.send(ActorCommand::Attach(id, stream.into()));
        StreamHandle { id, actor: self.clone() }
    }

    /// Returns once what the requests changed is on disk.
    pub(crate) async fn write(
        &self,
        name: SeriesName,
        options: SessionOptions,
        requests: Vec<Request>,
        memory: Reservation,
    ) -> BatchResult {
        let (sender, receiver) = oneshot::channel();
        let target = Arc::new(PutTarget { name, options, on_create: None });
        self.send(ActorCommand::Write(Write::Single(
            target,
            requests,
            self.responder(memory, sender),
        )));
        BatchResult::receive(receiver).await
    }

    /// Starts to store a batch. The future gives the readings that were refused, each with its
    /// index, once the others are on disk.
    pub(crate) fn put(
        &self,
        batch: &Arc<PutBatch>,
        mut memory: Reservation,
    ) -> impl Future<Output = Result<Vec<(usize, Error)>>> + use<> {
        // Other clients' writes can come between two of these.
        const SERIES_PER_COMMAND: usize = 512;
        let count = batch.targets.len();
        let receivers = (0..count).step_by(SERIES_PER_COMMAND).map(|start| {
            let (sender, receiver) = oneshot::channel();
            let end = count.min(start + SERIES_PER_COMMAND);
            let memory = memory.split(if end == count { memory.bytes() } else { 0 });
            self.send(ActorCommand::Put(QueuedPut {
                batch: batch.clone(),
                targets: start..end,
                responder: self.responder(memory, sender),
            }));
            receiver
        });
        let receivers = Vec::from_iter(receivers);
        async move {
            let mut skipped = Vec::new();
            for receiver in receivers {
                let mut result = BatchResult::receive(receiver).await;
                for (range, receiver) in std::mem::take(&mut result.parts) {
                    let part = BatchResult::receive(receiver).await;
                    result.merge(range, part.skipped, part.error);
                }
                result.error.map_or(Ok(()), Err)?;
                skipped.extend(result.skipped);
            }
            Ok(skipped)
        }
    }

    /// Returns once the deletion is on disk.
    pub(crate) async fn delete(&self, series: SeriesName, memory: Reservation) -> Result<()> {
        let (sender, receiver) = oneshot::channel();
        self.send(ActorCommand::Write(Write::Delete(series, self.responder(memory, sender))));
        BatchResult::receive(receiver).await.error.map_or(Ok(()), Err)
    }

    /// The committed version of a series.
    pub(crate) async fn snapshot(&self, name: SeriesName) -> Result<Stored> {
        Ok(self.fetch(name, Need::Whole).await?.whole().expect("it was asked for"))
    }

    /// The same, but perhaps only from `from` on, which may spare a load.
    pub(crate) async fn snapshot_since(&self, name: SeriesName, from: Time) -> Result<Excerpt> {
        Ok(self.fetch(name, Need::Since(from)).await?.excerpt())
    }

    /// As [`Self::snapshot_since`] for each, with `None` where that would take a load. Without a
    /// time, it is the whole series.
    pub(crate) async fn in_memory(
        &self,
        wanted: Vec<(SeriesName, Option<Time>)>,
    ) -> Result<Vec<Option<Result<Excerpt>>>> {
        self.run(|task| {
            let each = wanted.into_iter().map(|(name, from)| {
                let version = task.committed(&name, from.map_or(Need::Whole, Need::Since))?;
                Some(version.map(Version::excerpt))
            });
            each.collect()
        })
        .await
    }

    /// It takes a load only if the series was written to just before its node was lost.
    pub(crate) async fn summary(&self, name: SeriesName) -> Result<Summary> {
        let known = self.run({
            let name = name.clone();
            move |task| {
                task.ownership.check(&name).ok().and(task.catalog.get(&name)?.summary(&name))
            }
        });
        if let Some(summary) = known.await? {
            return Ok(summary);
        }
        let Version { name, id, held } = self.fetch(name, Need::Anything).await?;
        Ok(held.summary(&name, id))
    }

    async fn fetch(&self, name: SeriesName, need: Need) -> Result<Version> {
        let (sender, receiver) = oneshot::channel();
        self.send(ActorCommand::Write(Write::Fetch(name, need, sender)));
        receiver.await.map_err(|_| Error::stopping())?
    }

    /// Reads a series of another node's shard from the store. It has every acknowledged reading.
    pub(crate) async fn load_foreign(&self, name: SeriesName) -> Result<Stored> {
        let loader = self.loader().await?;
        self.metrics.loads.inc();
        let load = tokio::task::spawn_blocking(move || cache::load(&*loader, &name, None));
        load.await.map_err(|_| Error::new(Reason::Internal, "the load failed"))?
    }

    /// For a store from which series can be missing in memory.
    pub(crate) async fn loader(&self) -> Result<Arc<dyn Loader>> {
        self.run(|task| task.loads.loader.clone().expect("the store can be read")).await
    }

    /// The committed version of every series, as of one moment. `None` if they are not all in
    /// memory, or take so much of it that some may soon be evicted.
    pub(crate) async fn everything(&self) -> Result<Option<Vec<Stored>>> {
        self.run(|task| {
            let is_tight = task.catalog.bytes() > task.budget.cache_limit() / 4 * 3;
            if task.ownership.is_shared() || (is_tight && task.loads.loader.is_some()) {
                return None;
            }
            task.catalog.iter().map(|(name, entry)| entry.version(name)?.whole()).collect()
        })
        .await
    }

    /// Up to `size` of the series after `after` that match and are `allowed`, and the name to go on
    /// after if there may be more. It fails unless the actor answers for all of `shards`.
    pub(crate) async fn page(
        &self,
        shards: ShardSet,
        pattern: Pattern,
        allowed: impl Fn(&SeriesName) -> bool + Send + 'static,
        after: Option<SeriesName>,
        size: usize,
    ) -> Result<(Vec<Summary>, Option<SeriesName>)> {
        let page = self.run(move |task| {
            task.ownership.check_all(shards)?;
            let allowed = |name: &SeriesName| shards.has_series(name) && allowed(name);
            let (names, next) = task.catalog.page(&pattern, allowed, after.as_ref(), size);
            let summary =
                |name| task.catalog.get(&name).and_then(|it| it.summary(&name)).ok_or(name);
            Ok::<_, Error>((Vec::from_iter(names.into_iter().map(summary)), next))
        });
        let (known, next) = page.await??;
        let summaries = known.into_iter().map(async |known| match known {
            Ok(summary) => Ok(Some(summary)),
            Err(name) => Error::unless_not_found(self.summary(name).await),
        });
        Ok((try_join_all(summaries).await?.into_iter().flatten().collect(), next))
    }

    /// Fails unless the actor answers for all of `shards`. Once it returns, every listener has been
    /// sent what was acknowledged before it was called.
    pub(crate) async fn check_shards(&self, shards: ShardSet) -> Result<()> {
        self.run(move |task| task.ownership.check_all(shards)).await?
    }

    /// First names every series, and then those that each commit touches.
    pub(crate) fn listen(&self) -> mpsc::UnboundedReceiver<Touched> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.send(ActorCommand::Run(Box::new(|task| {
            let all = task.catalog.iter().map(|(name, _)| (name.clone(), super::ALL_STAMPS));
            sender.send(all.collect()).ok();
            task.listeners.add(sender);
        })));
        receiver
    }

    pub(super) fn evict_to(&self, most_bytes: usize) -> impl Future<Output = ()> + use<> {
        let actor = self.clone();
        let evict = move |task: &mut ActorTask| {
            task.evict_to(most_bytes);
            task.update_budget();
        };
        async move { actor.run(evict).await.unwrap_or(()) }
    }

    /// Whether [`Self::compute`] would do a job of this size at once.
    pub(crate) fn is_quick(items: usize) -> bool {
        items <= INLINE_ITEMS
    }

    /// Starts a computation on about `items` readings and queries. A long one runs on the pool,
    /// unless the returned future is dropped first.
    pub(crate) fn compute<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        items: usize,
        job: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let (sender, receiver) = oneshot::channel();
        let job = move || {
            if !sender.is_closed() {
                sender.send(job()).ok();
            }
        };
        if Self::is_quick(items) {
            job()
        } else {
            self.send(ActorCommand::Compute(Box::new(job)))
        }
        let mailbox = self.mailbox.clone();
        async move {
            receiver.await.map_err(|_| match mailbox.is_closed() {
                true => Error::stopping(),
                false => {
                    Error::new(Reason::Internal, "the computation failed; see the server's log")
                }
            })
        }
    }

    /// [`Self::compute`] for data that the calling task has just decoded. A brief job waits for its
    /// turn like any other, and then runs on that task, whose processor has the data in its cache.
    pub(crate) async fn compute_on_own_data<T: Send + 'static>(
        &self,
        items: usize,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        if Self::is_quick(items) || items > BRIEF_ITEMS {
            return self.compute(items, job).await;
        }
        let threads = self.run(|task| task.scheduler.query_threads()).await?;
        let _turn = threads.acquire().await;
        Ok(job())
    }

    async fn run<T: Send + 'static>(
        &self,
        run: impl FnOnce(&mut ActorTask) -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        self.send(ActorCommand::Run(Box::new(move |task| drop(sender.send(run(task))))));
        receiver.await.map_err(|_| Error::stopping())
    }

    fn responder(&self, memory: Reservation, sender: oneshot::Sender<BatchResult>) -> Responder {
        let _queued = Some(GaugeGuard::new(&self.metrics.queue_bytes, memory.bytes()));
        Responder { sender, memory, _queued, in_flight: None, waits: 0 }
    }
}

impl ShardOwner for Handle {
    fn gain(&self, shard: Shard, series: Result<Vec<Listed>>, lease: Arc<Lease>) {
        self.send(ActorCommand::Run(Box::new(move |task| task.gain(shard, series, lease))));
    }

    fn release(&self, shards: ShardSet) {
        let (sender, receiver) = oneshot::channel();
        self.send(ActorCommand::Run(Box::new(move |task| task.release(Release(shards, sender)))));
        receiver.blocking_recv().ok();
    }
}

impl StreamHandle {
    /// `memory` is what was reserved for the requests. It comes back with the result.
    pub(crate) fn send(
        &self,
        requests: Vec<Request>,
        memory: Reservation,
        sender: oneshot::Sender<BatchResult>,
    ) {
        let responder = self.actor.responder(memory, sender);
        self.actor.send(ActorCommand::Write(Write::Batch(self.id, requests, responder)));
    }
}

impl Drop for StreamHandle {
    fn drop(&mut self) {
        self.actor.send(ActorCommand::Write(Write::Detach(self.id)));
    }
}

impl BatchResult {
    /// The actor drops a sender unused only when it stops.
    pub(crate) async fn receive(receiver: oneshot::Receiver<Self>) -> Self {
        receiver.await.unwrap_or_else(|_| Error::stopping().into())
    }
}
