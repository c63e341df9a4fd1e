//! Drives a stream: gathers steps into bursts, and sends them again after a failure.
//!
//! On a stored series every burst names its first position. That fixes both where its readings go
//! and where its windows end, so with the last answer as `previous_count` a resend has the same
//! effect and the same answers as the first sending. Only the first sending is marked as new, which
//! lets the server tell a resend from an equal reading of another writer.

use std::collections::VecDeque;

use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio_stream::{StreamExt, wrappers::UnboundedReceiverStream};
use tonic::Streaming;

use super::{Client, StreamOptions, backoff::Backoff};
use crate::{
    model::{Burst, BurstQuery, Error, Position, Reason, Result, SeriesName, quoted},
    wire::{
        self,
        proto::{self, observe_request, observe_response::Kind},
    },
};

/// Steps that are ready join a burst until it has this many.
const MERGED_STEPS: usize = 8_192;

pub(super) struct StreamDriver {
    client: Client,
    /// `None` for a private series, which cannot be resumed.
    series: Option<SeriesName>,
    input: mpsc::UnboundedReceiver<(Burst, OwnedSemaphorePermit)>,
    output: mpsc::UnboundedSender<Result<Vec<i64>>>,
    unconfirmed: VecDeque<SentBurst>,
    /// The positions before the next reading, once that is known.
    taken: Option<i64>,
    /// Whether the user named the first position, and so may be sending stored readings again.
    is_replay: bool,
    previous_count: i64,
    /// The id and length that the series is known to have had on disk.
    seen: Option<(String, i64)>,
    backoff: Backoff,
}

struct SentBurst {
    /// Kept only where it may have to be sent again.
    burst: Option<proto::Burst>,
    last_position: i64,
    has_queries: bool,
    _permit: OwnedSemaphorePermit,
}

/// One call of `Observe`.
pub(super) struct ObserveCall {
    /// A request may bring a permit to give back once it is on its way.
    requests: mpsc::UnboundedSender<(observe_request::Kind, Option<OwnedSemaphorePermit>)>,
    responses: Streaming<proto::ObserveResponse>,
}

impl ObserveCall {
    /// A failure shows in the responses.
    fn send(&self, burst: proto::Burst, permit: Option<OwnedSemaphorePermit>) {
        self.requests.send((observe_request::Kind::Burst(burst.into()), permit)).ok();
    }

    async fn next(&mut self) -> Result<Option<Kind>> {
        match self.responses.message().await {
            Ok(Some(response)) => Ok(response.kind),
            Ok(None) => Err(Error::new(Reason::Unavailable, "the server ended the stream")),
            // The user sent neither these requests nor their lists.
            Err(status) => Err(Error::from_status(status).without_request().without_item()),
        }
    }
}

impl StreamDriver {
    pub(super) fn new(
        client: Client,
        series: Option<SeriesName>,
        first: Option<Position>,
        options: StreamOptions,
        input: mpsc::UnboundedReceiver<(Burst, OwnedSemaphorePermit)>,
        output: mpsc::UnboundedSender<Result<Vec<i64>>>,
    ) -> Self {
        Self {
            client,
            series,
            input,
            output,
            unconfirmed: VecDeque::new(),
            taken: first.map(|first| first.index() as i64),
            is_replay: first.is_some(),
            previous_count: 0,
            seen: None,
            backoff: Backoff::new(options.give_up_after),
        }
    }

    /// Returns once the input has ended and all of it is confirmed.
    pub(super) async fn run(&mut self, mut call: ObserveCall) -> Result<()> {
        loop {
            match self.exchange(&mut call).await {
                Ok(()) => return Ok(()),
                Err(error) => self.pause(error).await?,
            }
            call = self.connect().await?;
        }
    }

    pub(super) async fn connect(&mut self) -> Result<ObserveCall> {
        loop {
            match self.open().await {
                Ok(call) => return Ok(call),
                Err(error) => self.pause(error).await?,
            }
        }
    }

    async fn pause(&mut self, error: Error) -> Result<()> {
        if self.series.is_some() { self.backoff.pause(error).await } else { Err(error) }
    }

    async fn open(&mut self) -> Result<ObserveCall> {
        let (requests, outbound) = mpsc::unbounded_channel();
        if let Some(series) = &self.series {
            let (series, previous_count) = (series.to_string(), self.previous_count);
            let open = proto::Open { series, previous_count, ..proto::Open::default() };
            requests.send((observe_request::Kind::Open(open.into()), None)).ok();
        }
        let outbound = UnboundedReceiverStream::new(outbound);
        let outbound = outbound.map(|(kind, _permit)| proto::ObserveRequest { kind: Some(kind) });
        let response = self.client.stub().observe(outbound).await;
        let mut call =
            ObserveCall { requests, responses: response.map_err(Error::from_status)?.into_inner() };
        if self.series.is_some() {
            let Some(Kind::Opened(opened)) = call.next().await? else {
                return Err(unexpected_response());
            };
            self.check_unchanged(&opened)?;
            self.taken.get_or_insert(opened.series_length);
            self.seen = Some((opened.series_id, opened.series_length));
            self.unconfirmed
                .iter()
                .filter_map(|sent| sent.burst.clone())
                .for_each(|it| call.send(it, None));
        }
        self.backoff.connected(!self.unconfirmed.is_empty());
        Ok(call)
    }

    fn check_unchanged(&self, now: &proto::Opened) -> Result<()> {
        let what = match &self.seen {
            Some((id, _)) if !id.is_empty() && *id != now.series_id => {
                "was deleted, or restored to a state before it existed".to_owned()
            }
            Some((_, len)) if now.series_length < *len => {
                format!(
                    "was restored to an earlier state: it had {len} readings, and now has {}",
                    now.series_length
                )
            }
            _ => return Ok(()),
        };
        let name = quoted(self.series.as_ref().map_or("", SeriesName::as_str));
        Err(Error::new(Reason::SeriesChanged, format!("the series {name} {what}")))
    }

    async fn exchange(&mut self, call: &mut ObserveCall) -> Result<()> {
        let mut input_open = true;
        while input_open || !self.unconfirmed.is_empty() {
            tokio::select! {
                biased;
                response = call.next() => self.confirm(response?)?,
                next = self.input.recv(), if input_open => match next {
                    Some((burst, permit)) => self.send(call, burst, permit),
                    None => input_open = false,
                },
            }
        }
        Ok(())
    }

    fn send(&mut self, call: &ObserveCall, mut burst: Burst, mut permit: OwnedSemaphorePermit) {
        while permit.num_permits() < MERGED_STEPS
            && let Ok((more, its_permit)) = self.input.try_recv()
        {
            let earlier = burst.readings.len();
            let shift = |query: &BurstQuery| BurstQuery {
                readings_before: earlier + query.readings_before,
                ..*query
            };
            burst.queries.extend(more.queries.iter().map(shift));
            burst.readings.extend(more.readings);
            permit.merge(its_permit);
        }
        let mut encoded = wire::encode_burst(&burst);
        let has_queries = !burst.queries.is_empty();
        // A private series has no acks, so a burst without queries is never heard of again.
        if !has_queries && self.series.is_none() {
            return call.send(encoded, Some(permit));
        }
        let mut sent = SentBurst { burst: None, last_position: 0, has_queries, _permit: permit };
        if let Some(taken) = &mut self.taken {
            encoded.first_position = *taken + 1;
            *taken = taken.saturating_add(burst.readings.len() as i64);
            (sent.burst, sent.last_position) = (Some(encoded.clone()), *taken);
            encoded.must_be_new = !self.is_replay;
        }
        self.unconfirmed.push_back(sent);
        call.send(encoded, None);
    }

    /// Answers come only once the readings before them are on disk, so they confirm those too.
    fn confirm(&mut self, response: Option<Kind>) -> Result<()> {
        let stored_through = match response {
            Some(Kind::Answers(answers)) => {
                let asked = self.unconfirmed.iter().position(|sent| sent.has_queries);
                let sent =
                    self.unconfirmed.drain(..=asked.ok_or_else(unexpected_response)?).next_back();
                self.previous_count = *answers.counts.last().ok_or_else(unexpected_response)?;
                self.output.send(Ok(answers.counts)).ok();
                sent.map_or(0, |sent| sent.last_position)
            }
            Some(Kind::Ack(ack)) => {
                let covered = |sent: &mut SentBurst| {
                    !sent.has_queries && sent.last_position <= ack.last_position
                };
                while self.unconfirmed.pop_front_if(covered).is_some() {}
                self.seen.get_or_insert_default().0 = ack.series_id;
                ack.last_position
            }
            _ => return Err(unexpected_response()),
        };
        if let Some((_, len)) = &mut self.seen {
            *len = stored_through.max(*len);
        }
        self.backoff.succeeded();
        Ok(())
    }
}

fn unexpected_response() -> Error {
    Error::new(Reason::Internal, "the server sent a response that nothing asked for")
}
