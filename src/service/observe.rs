//! The bidirectional stream.
//!
//! A task reads all the requests that are ready and hands them to the actor in one go. The
//! response stream awaits the actor's replies in the same order. Between the two lies a short
//! queue, so a client that does not read its replies soon stops being read.

use std::{
    any::Any,
    collections::VecDeque,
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
    actor::{self, Pending, Ticket},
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
    Replies(Pending),
    Error(Error),
}

/// Values that were taken as missing, in order, until they are acknowledged and reported.
#[derive(Clone, Default)]
struct Reports(Arc<Mutex<VecDeque<proto::InvalidReading>>>);

impl Reports {
    fn add(&self, report: proto::InvalidReading) {
        self.0.lock().expect("no holder panics").push_back(report);
    }

    /// The next one, if it is among the first `reading_count` readings.
    fn take_within(&self, reading_count: u64) -> Option<proto::InvalidReading> {
        let mut reports = self.0.lock().expect("no holder panics");
        reports.pop_front_if(|report| report.reading_number as u64 <= reading_count)
    }
}

pub(super) fn start(
    service: &Service,
    call: tonic::Request<Streaming<proto::ObserveRequest>>,
) -> Result<Replies> {
    let busy = |_| Error::new(Reason::Busy, "the server has as many streams open as it takes");
    let place = service.streams.clone().try_acquire_owned().map_err(busy)?;
    // One more, which is kept for the error that may end the stream.
    let (owed, receiver) = mpsc::channel(limits::HANDOVERS_PER_STREAM + 1);
    let last_word = owed.clone().try_reserve_owned().expect("the channel is new");
    let reports = Reports::default();
    let mut reader = Reader {
        reports: reports.clone(),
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
        drop((place, counted));
        if let Err(error) = ending {
            last_word.send(Owed::Error(error));
        }
    });
    let metrics = service.metrics.clone();
    Ok(Replies {
        owed: receiver,
        pending: None,
        replies: Vec::new().into_iter(),
        error: None,
        reports,
        metrics,
    })
}

struct Reader {
    inbound: Streaming<proto::ObserveRequest>,
    service: Service,
    rights: Rights,
    turn: Turn,
    reports: Reports,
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
    invalid_count: usize,
    weight: usize,
    /// How the stream ends after these requests, if it does.
    ending: Option<Result<()>>,
}

impl Reader {
    async fn run(&mut self, owed: &mpsc::Sender<Owed>) -> Result<()> {
        while let Ok(slot) = owed.reserve().await {
            // The response stream waits for the reply from now on, so a request wakes only the actor.
            let (ticket, pending) = Ticket::new();
            slot.send(Owed::Replies(pending));
            let mut handover = Handover::default();
            poll_fn(|context| self.gather(context, &mut handover)).await;
            match self.stream.as_ref().filter(|_| !handover.requests.is_empty()) {
                Some(stream) => stream.hand_over(handover.requests, ticket).await,
                None => ticket.cancel(),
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
            match request.and_then(|message| self.parse(message, &mut handover.invalid_count)) {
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
        invalid_count: &mut usize,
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
            *invalid_count += 1;
            limits::check(*invalid_count, limits::INVALID_READINGS, "invalid values at once")?;
            self.reports.add(proto::InvalidReading { reading_number, message: error.to_string() });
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
    pending: Option<Pending>,
    /// What is left of the last response.
    replies: vec::IntoIter<Reply>,
    error: Option<Error>,
    reports: Reports,
    metrics: Arc<Metrics>,
}

impl Replies {
    fn next_ready(&mut self) -> Option<Result<proto::ObserveResponse>> {
        if let [Reply::Ack { reading_count, .. }, ..] = *self.replies.as_slice()
            && let Some(report) = self.reports.take_within(reading_count)
        {
            let kind = Some(observe_response::Kind::InvalidReading(report));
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
            if let Some(item) = this.next_ready() {
                let counted = item.inspect_err(|error| this.metrics.refused(error.reason()));
                return Poll::Ready(Some(counted.map_err(Error::into_status)));
            }
            if let Some(pending) = &mut this.pending {
                let response = ready!(Pin::new(pending).poll(context));
                (this.replies, this.error) = (response.replies.into_iter(), response.error);
                this.pending = None;
                continue;
            }
            match ready!(this.owed.poll_recv(context)) {
                Some(Owed::Replies(pending)) => this.pending = Some(pending),
                Some(Owed::Error(error)) => this.error = Some(error),
                None => return Poll::Ready(None),
            }
        }
    }
}
