//! Typed calls to the actor.

use std::{
    ops::Bound,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::{Context, Poll},
};

use tokio::sync::{Semaphore, oneshot};

use super::{
    Catalog,
    command::{Command, Mailbox, QueuePlace, Replier, Response, StreamId, Write},
};
use crate::{
    metrics::Metrics,
    model::{Burst, Error, Pattern, Reason, Reply, Request, Result, SeriesName, SessionOptions},
    series::Stored,
};

/// A batch of more values and queries than this runs on the pool.
const LIGHT_ITEMS: usize = 1_024;
/// A page ends after this many names were looked at, however few of them matched.
const NAMES_PER_LOOK: usize = 4_096;

#[derive(Clone)]
pub(crate) struct Handle(Arc<Shared>);

struct Shared {
    mailbox: Mailbox,
    queue: Arc<Semaphore>,
    queue_bytes: usize,
    next_stream: AtomicU64,
    metrics: Arc<Metrics>,
}

/// A stream's link to the actor. Dropping it ends the stream there.
pub(crate) struct Stream {
    id: StreamId,
    handle: Handle,
}

/// A response that is on its way.
pub(crate) struct Pending(oneshot::Receiver<Response>);

/// Where a response will go. Dropped unused, it gives the error of a stopping server.
pub(crate) struct Ticket(oneshot::Sender<Response>);

impl Ticket {
    pub(crate) fn new() -> (Self, Pending) {
        let (sender, receiver) = oneshot::channel();
        (Self(sender), Pending(receiver))
    }

    /// Gives an empty response.
    pub(crate) fn cancel(self) {
        self.0.send(Response::default()).ok();
    }
}

impl Pending {
    pub(crate) fn failed(error: Error) -> Self {
        let (ticket, pending) = Ticket::new();
        ticket.0.send(error.into()).ok();
        pending
    }
}

impl Handle {
    pub(super) fn new(mailbox: Mailbox, queue_bytes: usize, metrics: Arc<Metrics>) -> Self {
        let queue = Arc::new(Semaphore::new(queue_bytes));
        Self(Arc::new(Shared { mailbox, queue, queue_bytes, next_stream: 0.into(), metrics }))
    }

    pub(super) fn into_mailbox(self) -> Mailbox {
        self.0.mailbox.clone()
    }

    /// If the actor is gone the command is dropped, and with it the sender of its reply.
    fn send(&self, command: Command) {
        self.0.mailbox.send(command).ok();
    }

    /// Makes the actor commit what it has, close the store and end.
    pub(crate) fn stop(&self) {
        self.send(Command::Stop);
    }

    /// Starts a stream on a stored series, or without a name, on a private one.
    pub(crate) fn attach(&self, series: Option<SeriesName>, options: SessionOptions) -> Stream {
        let id = StreamId(self.0.next_stream.fetch_add(1, Ordering::Relaxed));
        self.send(Command::Attach(id, series, options));
        Stream { id, handle: self.clone() }
    }

    /// Returns the series' length once the burst is on disk.
    pub(crate) async fn append(
        &self,
        series: SeriesName,
        options: SessionOptions,
        burst: Burst,
    ) -> Result<usize> {
        let stream = self.attach(Some(series), options);
        let response = stream.send(vec![Request::Burst(burst.into()), Request::Length]).await.await;
        match (response.error, response.replies.first()) {
            (None, Some(&Reply::Opened { len, .. })) => Ok(len),
            (Some(error), _) => Err(error.without_request()),
            (None, _) => unreachable!("an Open is answered with Opened, before any Ack"),
        }
    }

    /// Returns once the deletion is on disk.
    pub(crate) async fn delete(&self, series: SeriesName) -> Result<()> {
        let (ticket, pending) = Ticket::new();
        self.send(Command::Write(Write::Delete(series, self.enqueue(0, ticket).await)));
        pending.await.error.map_or(Ok(()), Err)
    }

    /// A series as it is on disk.
    pub(crate) async fn snapshot(&self, name: SeriesName) -> Result<Stored> {
        self.look(move |catalog| find(catalog, &name)).await?
    }

    /// Several series as they are on disk at one moment.
    pub(crate) async fn snapshots(&self, names: Vec<SeriesName>) -> Result<Vec<Stored>> {
        self.look(move |catalog| names.iter().map(|name| find(catalog, name)).collect()).await?
    }

    /// Every series as it is on disk at one moment.
    pub(crate) async fn everything(&self) -> Result<Vec<Stored>> {
        self.look(|catalog| catalog.values().cloned().collect()).await
    }

    /// Up to `size` of the series after the name `after` that match and are `allowed`, and the name
    /// to go on after if there may be more.
    pub(crate) async fn page(
        &self,
        pattern: Pattern,
        allowed: impl Fn(&SeriesName) -> bool + Send + 'static,
        after: Option<SeriesName>,
        size: usize,
    ) -> Result<(Vec<Stored>, Option<SeriesName>)> {
        self.look(move |catalog| {
            let prefix = pattern.prefix();
            let after = after.as_ref().map(SeriesName::as_str).filter(|&after| after >= &*prefix);
            let from = after.map_or(Bound::Included(&*prefix), Bound::Excluded);
            let candidates = catalog.range::<str, _>((from, Bound::Unbounded));
            let candidates = candidates.take_while(|(name, _)| name.as_str().starts_with(&prefix));
            let (mut page, mut last) = (Vec::new(), None::<&SeriesName>);
            for (looked, (name, stored)) in candidates.enumerate() {
                if page.len() == size || looked == NAMES_PER_LOOK {
                    return (page, last.cloned());
                }
                if pattern.matches(name.as_str()) && allowed(name) {
                    page.push(stored.clone());
                }
                last = Some(name);
            }
            (page, None)
        })
        .await
    }

    /// Starts a computation on about `items` readings and queries. A long one runs on the pool,
    /// unless the returned future is dropped first.
    pub(crate) fn compute<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        items: usize,
        job: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let (sender, receiver) = oneshot::channel();
        let job = Box::new(move || {
            if !sender.is_closed() {
                sender.send(job()).ok();
            }
        });
        self.send(Command::Work { heavy: items > LIGHT_ITEMS, job });
        let mailbox = self.0.mailbox.clone();
        async move {
            receiver.await.map_err(|_| match mailbox.is_closed() {
                true => Error::stopping(),
                false => {
                    Error::new(Reason::Internal, "the computation failed; see the server's log")
                }
            })
        }
    }

    async fn look<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Catalog) -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        self.send(Command::Look(Box::new(move |catalog| drop(sender.send(look(catalog))))));
        receiver.await.map_err(|_| Error::stopping())
    }

    /// Waits until the queue has room for `bytes` more. What is larger than it goes in alone.
    async fn enqueue(&self, bytes: usize, ticket: Ticket) -> Replier {
        const COMMAND_BYTES: usize = 512;
        let bytes = (COMMAND_BYTES + bytes).min(self.0.queue_bytes) as u32;
        let permit = self.0.queue.clone().acquire_many_owned(bytes).await.expect("never closed");
        let place = QueuePlace::new(permit, self.0.metrics.queue_bytes.clone());
        Replier { sender: ticket.0, _place: place, debt: None }
    }
}

fn find(catalog: &Catalog, name: &SeriesName) -> Result<Stored> {
    catalog.get(name).cloned().ok_or_else(|| name.not_found())
}

impl Stream {
    /// Hands requests to the actor, after waiting for room in its queue.
    pub(crate) async fn hand_over(&self, requests: Vec<Request>, ticket: Ticket) {
        let replier = self.handle.enqueue(requests.iter().map(Request::bytes).sum(), ticket).await;
        self.handle.send(Command::Write(Write::Requests(self.id, requests, replier)));
    }

    /// [`Self::hand_over`] with a new ticket.
    pub(super) async fn send(&self, requests: Vec<Request>) -> Pending {
        let (ticket, pending) = Ticket::new();
        self.hand_over(requests, ticket).await;
        pending
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.handle.send(Command::Write(Write::Detach(self.id)));
    }
}

impl Future for Pending {
    type Output = Response;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Response> {
        Pin::new(&mut self.0)
            .poll(context)
            .map(|sent| sent.unwrap_or_else(|_| Error::stopping().into()))
    }
}
