//! A stream of measurements and window queries.
//!
//! A task reads all the requests that are ready, and sends them to the actor as one batch. The
//! reply stream awaits the actor's results in the same order, and answers their queries. The queue
//! between the two is short, so a client that does not read its replies soon stops being read.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{FutureExt, Stream, StreamExt, TryFutureExt, future::ready, stream};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{Api, Caller, tokens::Right};
use crate::{
    actor::{BatchResult, Handle, StreamHandle},
    metrics::GaugeGuard,
    model::{Error, Reason, Reply, Request, Result, SessionOptions, limits},
};

/// A batch ends once it holds this many readings and queries.
const BATCH_ITEMS: usize = 1_024;
/// A stream that is not read for this long is taken to have a backlog in the transport's buffers.
const BACKLOG_DELAY: Duration = Duration::from_secs(1);

type ResultQueue = mpsc::Sender<oneshot::Receiver<BatchResult>>;

impl Api {
    /// An error, whether among `requests` or caused by one of them, comes after the replies to all
    /// earlier requests, and ends the stream.
    pub(crate) fn observe<S: Stream<Item = Result<Request>> + Send + 'static>(
        &self,
        caller: Caller,
        requests: S,
    ) -> impl Stream<Item = Result<Reply>> + use<S> {
        let (queue, results) = mpsc::channel(limits::BATCHES_PER_STREAM);
        let batcher = Batcher {
            actor: self.actor.clone(),
            caller,
            stream: None,
            next_result: None,
            write_check: Ok(()),
            request_count: 0,
        };
        let open = GaugeGuard::new(&self.metrics.streams, 1);
        let ending = tokio::spawn(batcher.run_until_cancelled(requests, queue, open));
        let ending =
            ending.unwrap_or_else(|_| Err(Error::new(Reason::Internal, "the call failed")));
        let replies = stream::unfold((results, self.actor.clone(), 0), answer_next).flatten();
        replies.chain(ending.into_stream().filter_map(|ending| ready(ending.err().map(Err))))
    }
}

/// The results to come, the actor that may have to answer their queries, and the stream's r.
type ReplyState = (mpsc::Receiver<oneshot::Receiver<BatchResult>>, Handle, u64);

/// The replies to the next batch, and any error after them.
async fn answer_next(
    (mut results, actor, mut r): ReplyState,
) -> Option<(impl Stream<Item = Result<Reply>>, ReplyState)> {
    let BatchResult { replies, error, memory, .. } =
        BatchResult::receive(results.recv().await?).await;
    let (count, answer) = (replies.query_count(), move || (replies.answer(&mut r), r, error));
    let (replies, r, error) = match Handle::is_quick(count) {
        true => answer(),
        false => Box::pin(actor.compute(count, answer))
            .await
            .unwrap_or_else(|error| (Vec::new(), 0, Some(error))),
    };
    let replies = replies.into_iter().map(Ok).chain(error.map(Err)).inspect(move |_| {
        let _until_all_are_encoded = &memory;
    });
    Some((stream::iter(replies), (results, actor, r)))
}

/// Checks a stream's requests, and sends them to the actor in batches.
struct Batcher {
    actor: Handle,
    caller: Caller,
    /// Attached by the first request.
    stream: Option<StreamHandle>,
    /// The reply stream already waits for this result, so a request wakes only the actor.
    next_result: Option<oneshot::Sender<BatchResult>>,
    /// An error if the caller may only ask about the series.
    write_check: Result<()>,
    request_count: u64,
}

impl Batcher {
    async fn run_until_cancelled(
        mut self,
        requests: impl Stream<Item = Result<Request>>,
        queue: ResultQueue,
        _open: GaugeGuard,
    ) -> Result<()> {
        // Cancellation is looked at first, or a client that never pauses would never see it.
        let ending = tokio::select! {
            biased;
            error = self.caller.clone().cancelled() => Err(error),
            ending = self.run(requests, &queue) => ending,
            () = queue.closed() => Ok(()),
        };
        if let Some(unused) = self.next_result {
            unused.send(BatchResult::default()).ok();
        }
        ending
    }

    async fn run(
        &mut self,
        requests: impl Stream<Item = Result<Request>>,
        queue: &ResultQueue,
    ) -> Result<()> {
        let mut requests = pin!(requests);
        loop {
            let (sender, receiver) = oneshot::channel();
            if let Err(full) = queue.try_send(receiver) {
                Box::pin(self.wait_for_room(queue.send(full.into_inner()))).await?;
            }
            self.next_result = Some(sender);
            let mut batch = Vec::new();
            let is_open =
                poll_fn(|context| self.fill(&mut batch, requests.as_mut(), context)).await;
            if let Some(stream) = &self.stream
                && let Some(sender) = self.next_result.take_if(|_| !batch.is_empty())
            {
                stream.send(batch, self.caller.take_request_memory(), sender);
            }
            if !is_open? {
                return Ok(());
            }
        }
    }

    async fn wait_for_room(&mut self, queued: impl Future) -> Result<()> {
        let mut queued = pin!(queued);
        if timeout(BACKLOG_DELAY, &mut queued).await.is_err() {
            let _backlog = self.caller.account().retain(limits::BACKLOG_BYTES)?;
            queued.await;
        }
        Ok(())
    }

    /// Waits for one request, and takes along those that are ready after it. Tells whether more
    /// may come.
    fn fill(
        &mut self,
        batch: &mut Vec<Request>,
        mut requests: Pin<&mut impl Stream<Item = Result<Request>>>,
        context: &mut Context<'_>,
    ) -> Poll<Result<bool>> {
        let mut items = 0;
        while items < BATCH_ITEMS {
            let request = match requests.as_mut().poll_next(context) {
                Poll::Pending if batch.is_empty() => return Poll::Pending,
                Poll::Pending => break,
                Poll::Ready(None) => return Poll::Ready(Ok(false)),
                Poll::Ready(Some(request)) => request.and_then(|request| self.check(request)),
            };
            let request = request.map_err(|error| error.in_request(self.request_count))?;
            self.request_count += 1;
            items += request.item_count();
            batch.push(request);
        }
        Poll::Ready(Ok(true))
    }

    #[inline]
    fn check(&mut self, request: Request) -> Result<Request> {
        match (&request, &self.stream) {
            (Request::Open(open), None) => {
                self.caller.check(Right::Read, &open.series)?;
                self.write_check = self.caller.check_write(&open.series, &open.options);
                let series = Some(open.series.clone());
                let options = SessionOptions {
                    author: self.caller.author(&open.series),
                    ..open.options.clone()
                };
                self.stream = Some(self.actor.attach(series, options, self.caller.account()));
            }
            (Request::Open(_), Some(_)) => {
                let message = "only the first request of a stream may be an Open";
                return Err(Error::new(Reason::InvalidRequest, message));
            }
            (_, None) => {
                self.stream =
                    Some(self.actor.attach(None, SessionOptions::default(), self.caller.account()))
            }
            (_, Some(_)) if request.reading_count() > 0 => self.write_check.clone()?,
            (_, Some(_)) => {}
        }
        Ok(request)
    }
}
