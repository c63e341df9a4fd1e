//! A stream of measurements and window queries.
//!
//! A task reads all the requests that are ready, and sends them to the actor as one batch. The
//! reply stream awaits the actor's results in the same order, and answers their queries. The queue
//! between the two is short, so a client that does not read its replies soon stops being read.

use std::{
    any::Any,
    future::poll_fn,
    pin::{Pin, pin},
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use futures_util::{Stream, StreamExt, stream};
use tokio::sync::{mpsc, oneshot};

use super::{Api, Caller, caller::Right};
use crate::{
    actor::{BatchResult, Handle, StreamHandle},
    metrics::GaugeGuard,
    model::{Error, Reason, Reply, Request, Result, SessionOptions, limits},
};

/// A batch ends once it holds this many readings and queries.
const BATCH_ITEMS: usize = 1_024;

/// A call's permit to decode a large message, if it has one.
#[derive(Clone, Default)]
pub(crate) struct Permit(Arc<Mutex<Option<Box<dyn Any + Send>>>>);

impl Permit {
    pub(crate) fn hold(&self, permit: impl Any + Send) {
        *self.0.lock().expect("no holder panics") = Some(Box::new(permit));
    }

    pub(crate) fn release(&self) {
        self.0.lock().expect("no holder panics").take();
    }
}

impl Api {
    /// An error, whether among `requests` or caused by one of them, comes after the replies to all
    /// earlier requests, and ends the stream.
    pub(crate) fn observe<S: Stream<Item = Result<Request>> + Send + 'static>(
        &self,
        caller: Caller,
        permit: Permit,
        requests: S,
    ) -> Result<impl Stream<Item = Result<Reply>> + use<S>> {
        let busy = |_| Error::new(Reason::Busy, "the server has as many streams open as it takes");
        let place = self.streams.clone().try_acquire_owned().map_err(busy)?;
        let counted = GaugeGuard::new(&self.metrics.streams, 1);
        // One more slot is kept for the error that may end the stream.
        let (queue, results) = mpsc::channel(limits::BATCHES_PER_STREAM + 1);
        let last_slot = queue.clone().try_reserve_owned().expect("the channel is new");
        let mut batcher = Batcher {
            actor: self.actor.clone(),
            caller: caller.clone(),
            permit,
            stream: None,
            write_check: Ok(()),
            request_count: 0,
        };
        tokio::spawn(async move {
            let ending = tokio::select! {
                biased;
                ending = batcher.run(requests, &queue) => ending,
                error = caller.cancelled() => Err(error),
                () = queue.closed() => Ok(()),
            };
            batcher.permit.release();
            drop((place, counted));
            if let Err(error) = ending {
                let (sender, receiver) = oneshot::channel();
                sender.send(error.into()).ok();
                last_slot.send(receiver);
            }
        });
        let answered = stream::try_unfold((results, self.actor.clone(), 0), answer_next);
        Ok(answered.flat_map(|answered| {
            let (replies, error) = answered.unwrap_or_else(|error| (Vec::new(), Some(error)));
            stream::iter(replies.into_iter().map(Ok).chain(error.map(Err)))
        }))
    }
}

/// The results to come, the actor that may have to answer their queries, and the stream's r.
type ReplyState = (mpsc::Receiver<oneshot::Receiver<BatchResult>>, Handle, u64);

/// The replies to the next batch, and the error after them.
async fn answer_next(
    (mut results, actor, mut r): ReplyState,
) -> Result<Option<((Vec<Reply>, Option<Error>), ReplyState)>> {
    let Some(receiver) = results.recv().await else { return Ok(None) };
    let BatchResult { replies, error } = BatchResult::receive(receiver).await;
    let (replies, r) =
        actor.compute(replies.query_count(), move || (replies.answer(&mut r), r)).await?;
    Ok(Some(((replies, error), (results, actor, r))))
}

/// Checks a stream's requests, and sends them to the actor in batches.
struct Batcher {
    actor: Handle,
    caller: Caller,
    permit: Permit,
    /// Attached by the first request.
    stream: Option<StreamHandle>,
    /// An error if the caller may only ask about the series.
    write_check: Result<()>,
    request_count: u64,
}

impl Batcher {
    async fn run(
        &mut self,
        requests: impl Stream<Item = Result<Request>>,
        queue: &mpsc::Sender<oneshot::Receiver<BatchResult>>,
    ) -> Result<()> {
        let mut requests = pin!(requests);
        while let Ok(slot) = queue.reserve().await {
            // The reply stream waits for the response from now on, so a request wakes only the actor.
            let (sender, receiver) = oneshot::channel();
            slot.send(receiver);
            let mut batch = Vec::new();
            let is_open =
                poll_fn(|context| self.fill(&mut batch, requests.as_mut(), context)).await;
            match self.stream.as_ref().filter(|_| !batch.is_empty()) {
                Some(stream) => stream.send(batch, sender).await,
                None => drop(sender.send(BatchResult::default())),
            }
            self.permit.release();
            if !is_open? {
                break;
            }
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
                self.write_check = self.caller.check(Right::Write, &open.series);
                let series = Some(open.series.clone());
                self.stream = Some(self.actor.attach(series, open.options.clone()));
            }
            (Request::Open(_), Some(_)) => {
                let message = "only the first request of a stream may be an Open";
                return Err(Error::new(Reason::InvalidRequest, message));
            }
            (_, None) => self.stream = Some(self.actor.attach(None, SessionOptions::default())),
            (_, Some(_)) if request.reading_count() > 0 => self.write_check.clone()?,
            (_, Some(_)) => {}
        }
        Ok(request)
    }
}
