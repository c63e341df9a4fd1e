//! Typed calls to the actor.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use tokio::sync::oneshot;

use super::{
    Catalog,
    command::{
        ActorCommand, BatchResult, Mailbox, PutBatch, PutTarget, Responder, StreamId, Write,
    },
    put::QueuedPut,
    scheduler::INLINE_ITEMS,
};
use crate::{
    budget::{Account, MemoryClass, Reservation},
    metrics::{GaugeGuard, Metrics},
    model::{Error, Pattern, Reason, Request, Result, SeriesName, SessionOptions},
    series::Stored,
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
        self.send(ActorCommand::Attach(id, series, options, account.empty(MemoryClass::Retained)));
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
        let target = PutTarget { name, options, on_create: None };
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
                for (range, receiver) in std::mem::take(&mut result.deferred) {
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
        self.read(move |catalog| catalog.snapshot(&name)).await?
    }

    /// The committed versions of several series, as of one moment.
    pub(crate) async fn snapshots(&self, names: Vec<SeriesName>) -> Result<Vec<Stored>> {
        self.read(move |catalog| names.iter().map(|name| catalog.snapshot(name)).collect()).await?
    }

    /// The committed version of every series, as of one moment.
    pub(crate) async fn everything(&self) -> Result<Vec<Stored>> {
        self.read(|catalog| catalog.iter().cloned().collect()).await
    }

    /// As [`Catalog::page`].
    pub(crate) async fn page(
        &self,
        pattern: Pattern,
        allowed: impl Fn(&SeriesName) -> bool + Send + 'static,
        after: Option<SeriesName>,
        size: usize,
    ) -> Result<(Vec<Stored>, Option<SeriesName>)> {
        self.read(move |catalog| catalog.page(&pattern, allowed, after.as_ref(), size)).await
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

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Catalog) -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        self.send(ActorCommand::Read(Box::new(move |catalog| drop(sender.send(read(catalog))))));
        receiver.await.map_err(|_| Error::stopping())
    }

    fn responder(&self, memory: Reservation, sender: oneshot::Sender<BatchResult>) -> Responder {
        let _queued = Some(GaugeGuard::new(&self.metrics.queue_bytes, memory.bytes()));
        Responder { sender, memory, _queued, in_flight: None }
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
