//! The bidirectional stream.
//!
//! A task reads all the requests that are ready and hands them to the actor in one go. The
//! response stream awaits the actor's replies in the same order. Between the two lies a short
//! queue, so a client that does not read its replies soon stops being read.

use std::{
    any::Any,
    future::poll_fn,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
    vec,
};

use tokio::sync::mpsc;
use tokio_stream::Stream;
use tonic::{Status, Streaming};

use super::{Right, Rights, Service};
use crate::{
    actor::{self, Pending},
    metrics::{Counted, Metrics},
    model::{Error, Reading, Reason, Reply, Request, Result, Terms, limits},
    wire::{
        self,
        proto::{self, observe_request, observe_response},
    },
};

/// A hand-over ends once it holds this many readings and queries. That is quick enough to run in
/// the actor itself.
const HANDOVER_WEIGHT: usize = 1_024;

/// The turn that the server gave a call for decoding a large message, if it has one.
#[derive(Clone, Default)]
pub(crate) struct Turn(Arc<Mutex<Option<Box<dyn Any + Send>>>>);

impl Turn {
    pub(crate) fn hold(&self, turn: impl Any + Send) {
        *self.0.lock().expect("no holder panics") = Some(Box::new(turn));
    }

    pub(crate) fn release(&self) {
        self.0.lock().expect("no holder panics").take();
    }
}

/// What the client is owed, in order.
enum Owed {
    Replies(Pending, Vec<proto::InvalidReading>),
    Error(Error),
}

pub(super) fn start(
    service: &Service,
    call: tonic::Request<Streaming<proto::ObserveRequest>>,
) -> Result<Replies> {
    let place = service.streams.clone().try_acquire_owned().map_err(|_| {
        Error::new(Reason::Busy, format!("the server has its {} streams open", limits::STREAMS))
    })?;
    // One more, which is kept for the error that may end the stream.
    let (owed, receiver) = mpsc::channel(limits::HANDOVERS_PER_STREAM + 1);
    let last_word = owed.clone().try_reserve_owned().expect("the channel is new");
    let mut reader = Reader {
        rights: Rights::of(&call),
        turn: call.extensions().get::<Turn>().cloned().unwrap_or_default(),
        inbound: call.into_inner(),
        service: service.clone(),
        stream: None,
        refusal_of_writes: None,
        invalid_as_missing: false,
        request_count: 0,
        reading_count: 0,
    };
    let (stopping, counted) = (service.stopping.clone(), Counted::new(&service.metrics.streams));
    tokio::spawn(async move {
        let ending = tokio::select! {
            biased;
            ending = reader.run(&owed) => ending,
            () = stopping.cancelled() => Err(Error::stopping()),
            () = owed.closed() => Ok(()),
        };
        reader.turn.release();
        if let Err(error) = ending {
            last_word.send(Owed::Error(error));
        }
        drop((place, counted));
    });
    let metrics = service.metrics.clone();
    Ok(Replies { owed: receiver, pending: None, sending: Sending::default(), metrics })
}

struct Reader {
    inbound: Streaming<proto::ObserveRequest>,
    service: Service,
    rights: Rights,
    turn: Turn,
    /// Attached by the first request.
    stream: Option<actor::Stream>,
    /// Set if the caller may only ask about the series.
    refusal_of_writes: Option<Error>,
    invalid_as_missing: bool,
    request_count: u64,
    reading_count: usize,
}

#[derive(Default)]
struct Handover {
    requests: Vec<Request>,
    invalid: Vec<proto::InvalidReading>,
    weight: usize,
    /// How the stream ends after these requests, if it does.
    ending: Option<Result<()>>,
}

impl Reader {
    async fn run(&mut self, owed: &mpsc::Sender<Owed>) -> Result<()> {
        while let Ok(slot) = owed.reserve().await {
            let mut handover = Handover::default();
            poll_fn(|context| self.gather(context, &mut handover)).await;
            if let Some(stream) = self.stream.as_ref().filter(|_| !handover.requests.is_empty()) {
                slot.send(Owed::Replies(stream.send(handover.requests).await, handover.invalid));
            }
            self.turn.release();
            if let Some(ending) = handover.ending {
                return ending;
            }
        }
        Ok(())
    }

    /// Waits for one request, and takes along all that are ready after it.
    fn gather(&mut self, context: &mut Context<'_>, handover: &mut Handover) -> Poll<()> {
        while handover.ending.is_none() && handover.weight < HANDOVER_WEIGHT {
            let request = match Pin::new(&mut self.inbound).poll_next(context) {
                Poll::Pending if handover.requests.is_empty() => return Poll::Pending,
                Poll::Pending => break,
                Poll::Ready(None) => {
                    handover.ending = Some(Ok(()));
                    break;
                }
                Poll::Ready(Some(message)) => message.map_err(Error::from_status),
            };
            match request.and_then(|message| self.parse(message, &mut handover.invalid)) {
                Ok(request) => {
                    handover.weight += request.weight();
                    handover.requests.push(request);
                }
                Err(error) => handover.ending = Some(Err(error.in_request(self.request_count))),
            }
            self.request_count += 1;
        }
        Poll::Ready(())
    }

    fn parse(
        &mut self,
        message: proto::ObserveRequest,
        invalid: &mut Vec<proto::InvalidReading>,
    ) -> Result<Request> {
        if self.stream.is_none() {
            if let Some(observe_request::Kind::Open(open)) = &message.kind {
                let (name, terms) = wire::parse_open(open)?;
                self.rights.check(Right::Read, &name)?;
                self.refusal_of_writes = self.rights.check(Right::Write, &name).err();
                self.invalid_as_missing = open.invalid_as_missing;
                self.stream = Some(self.service.actor.attach(Some(name), terms));
                return Ok(Request::Open);
            }
            self.stream = Some(self.service.actor.attach(None, Terms::default()));
        }
        let request = wire::parse_request(message, |at, error| {
            if !self.invalid_as_missing {
                return Err(at.into_iter().fold(error, |error, at| error.at("values", at)));
            }
            let reading_number = (self.reading_count + at.unwrap_or(0) + 1) as i64;
            invalid.push(proto::InvalidReading { reading_number, message: error.to_string() });
            limits::check(invalid.len(), limits::INVALID_READINGS, "invalid values at once")?;
            Ok(Reading::MISSING)
        })?;
        self.reading_count += request.reading_count();
        match &self.refusal_of_writes {
            Some(refusal) if request.reading_count() > 0 => Err(refusal.clone()),
            _ => Ok(request),
        }
    }
}

/// The response stream.
pub(crate) struct Replies {
    owed: mpsc::Receiver<Owed>,
    pending: Option<(Pending, Vec<proto::InvalidReading>)>,
    sending: Sending,
    metrics: Arc<Metrics>,
}

#[derive(Default)]
struct Sending {
    replies: vec::IntoIter<Reply>,
    invalid: vec::IntoIter<proto::InvalidReading>,
    error: Option<Error>,
}

impl Sending {
    fn new(response: actor::Response, mut invalid: Vec<proto::InvalidReading>) -> Self {
        // Only readings that were stored are reported.
        let stored = match response.replies.last() {
            Some(&Reply::Ack { reading_count, .. }) => reading_count as i64,
            _ => 0,
        };
        invalid.retain(|reading| reading.reading_number <= stored);
        Self {
            replies: response.replies.into_iter(),
            invalid: invalid.into_iter(),
            error: response.error,
        }
    }

    /// The ack is the last reply, and the reports go just before it.
    fn next(&mut self) -> Option<Result<proto::ObserveResponse>> {
        if self.replies.len() == 1
            && let Some(reading) = self.invalid.next()
        {
            let kind = Some(observe_response::Kind::InvalidReading(reading));
            return Some(Ok(proto::ObserveResponse { kind }));
        }
        let reply = self.replies.next().map(|reply| Ok(wire::encode_reply(reply)));
        reply.or_else(|| self.error.take().map(Err))
    }
}

impl Stream for Replies {
    type Item = Result<proto::ObserveResponse, Status>;

    /// tonic ends the call at the first error, and drops this.
    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        loop {
            if let Some(item) = this.sending.next() {
                let counted = item.inspect_err(|error| this.metrics.refused(error.reason()));
                return Poll::Ready(Some(counted.map_err(Error::into_status)));
            }
            if let Some((pending, invalid)) = &mut this.pending {
                let response = ready!(Pin::new(pending).poll(context));
                this.sending = Sending::new(response, std::mem::take(invalid));
                this.pending = None;
                continue;
            }
            match ready!(this.owed.poll_recv(context)) {
                Some(Owed::Replies(pending, invalid)) => this.pending = Some((pending, invalid)),
                Some(Owed::Error(error)) => this.sending.error = Some(error),
                None => return Poll::Ready(None),
            }
        }
    }
}
