//! Typed calls to the actor.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use tokio::sync::{Semaphore, oneshot};

use super::{
    Catalog,
    command::{BatchResult, Command, Mailbox, Responder, StreamId, Write},
    scheduler::INLINE_ITEMS,
};
use crate::{
    metrics::{GaugeGuard, Metrics},
    model::{Error, Pattern, Reason, Request, Result, SeriesName, SessionOptions},
    series::Stored,
};

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Handle {
    mailbox: Mailbox,
    queue: Arc<Semaphore>,
    queue_bytes: usize,
    metrics: Arc<Metrics>,
}

/// A stream's link to the actor. Dropping it ends the stream there.
pub(crate) struct StreamHandle {
    id: StreamId,
    actor: Handle,
}

impl Handle {
    pub(super) fn new(mailbox: Mailbox, queue_bytes: usize, metrics: Arc<Metrics>) -> Self {
        Self { mailbox, queue: Arc::new(Semaphore::new(queue_bytes)), queue_bytes, metrics }
    }

    /// If the actor is gone the command is dropped, and with it the sender of its result.
    fn send(&self, command: Command) {
        self.mailbox.send(command).ok();
    }

    /// Makes the actor commit what it has, close the store and end.
    pub(crate) fn stop(&self) {
        self.send(Command::Stop);
    }

    /// Starts a stream on a stored series, or without a name, on a private one.
    pub(crate) fn attach(
        &self,
        series: Option<SeriesName>,
        options: SessionOptions,
    ) -> StreamHandle {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = StreamId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        self.send(Command::Attach(id, series, options));
        StreamHandle { id, actor: self.clone() }
    }

    /// Returns once the deletion is on disk.
    pub(crate) async fn delete(&self, series: SeriesName) -> Result<()> {
        let (sender, receiver) = oneshot::channel();
        self.send(Command::Write(Write::Delete(series, self.responder(0, sender).await)));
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
        if items <= INLINE_ITEMS {
            job()
        } else {
            self.send(Command::Compute(Box::new(job)))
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
        self.send(Command::Read(Box::new(move |catalog| drop(sender.send(read(catalog))))));
        receiver.await.map_err(|_| Error::stopping())
    }

    /// Waits until the queue has room for `bytes` more. What is larger than it goes in alone.
    async fn responder(&self, bytes: usize, sender: oneshot::Sender<BatchResult>) -> Responder {
        const COMMAND_BYTES: usize = 512;
        let bytes = (COMMAND_BYTES + bytes).min(self.queue_bytes);
        let _permit =
            self.queue.clone().acquire_many_owned(bytes as u32).await.expect("never closed");
        let _queued = GaugeGuard::new(&self.metrics.queue_bytes, bytes);
        Responder { sender, _permit, _queued, in_flight: None }
    }
}

impl StreamHandle {
    /// Hands requests to the actor, after waiting for room in its queue.
    pub(crate) async fn send(&self, requests: Vec<Request>, sender: oneshot::Sender<BatchResult>) {
        let responder =
            self.actor.responder(requests.iter().map(Request::bytes).sum(), sender).await;
        self.actor.send(Command::Write(Write::Batch(self.id, requests, responder)));
    }
}

impl Drop for StreamHandle {
    fn drop(&mut self) {
        self.actor.send(Command::Write(Write::Detach(self.id)));
    }
}

impl BatchResult {
    /// The actor drops a sender unused only when it stops.
    pub(crate) async fn receive(receiver: oneshot::Receiver<Self>) -> Self {
        receiver.await.unwrap_or_else(|_| Error::stopping().into())
    }
}
