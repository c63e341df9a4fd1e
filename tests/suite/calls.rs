//! Short ways to write requests and read responses.

use std::collections::HashMap;

use prost_types::{Duration, Timestamp};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming};
use tonic_types::StatusExt;

use crate::{
    harness::{
        Stub,
        proto::{observe_request::Kind, *},
    },
    oracle::{Reading, Step, spelled},
};

pub type Event = observe_response::Kind;

pub fn texts(values: &[&str]) -> Values {
    let missing_indexes =
        (0..).zip(values).filter(|(_, text)| text.is_empty()).map(|(at, _)| at).collect();
    Values {
        text: values.iter().map(|&text| text.into()).collect(),
        missing_indexes,
        ..Values::default()
    }
}

pub fn scaled(readings: &[Reading]) -> Values {
    Values {
        text: Vec::new(),
        scaled: readings.iter().map(|reading| reading.unwrap_or(0)).collect(),
        scale: Some(9),
        missing_indexes: (0..)
            .zip(readings)
            .filter(|(_, it)| it.is_none())
            .map(|(at, _)| at)
            .collect(),
    }
}

pub fn at(seconds: i64) -> Option<Timestamp> {
    Some(Timestamp { seconds, nanos: 0 })
}

pub fn times(seconds: &[i64]) -> Option<Times> {
    let gaps = seconds.windows(2).map(|pair| pair[1] - pair[0]).collect();
    Some(Times { first: at(seconds[0]), unit: Some(Duration { seconds: 1, nanos: 0 }), gaps })
}

pub fn range(first_position: i64, last_position: i64, threshold: &str) -> RangeQuery {
    RangeQuery { first_position, last_position, threshold: threshold.into(), time_range: None }
}

pub fn on_series(series: &str, queries: Vec<RangeQuery>) -> CountAboveRequest {
    CountAboveRequest {
        source: Some(count_above_request::Source::Series(series.into())),
        queries,
        packed_queries: None,
    }
}

pub fn on_values(values: Values, queries: Vec<RangeQuery>) -> CountAboveRequest {
    CountAboveRequest {
        source: Some(count_above_request::Source::Values(values)),
        queries,
        packed_queries: None,
    }
}

pub fn append(series: &str, first_position: i64, values: Values) -> AppendRequest {
    AppendRequest {
        series: series.into(),
        values: Some(values),
        first_position,
        ..Default::default()
    }
}

pub fn with_token<T>(token: &str, message: T) -> tonic::Request<T> {
    let mut call = tonic::Request::new(message);
    call.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    call
}

pub fn request(kind: Kind) -> ObserveRequest {
    ObserveRequest { kind: Some(kind) }
}

pub fn open(series: &str) -> ObserveRequest {
    request(Kind::Open(Open { series: series.into(), ..Open::default() }))
}

pub fn placed(value: &str, place: Option<measurement::Place>) -> ObserveRequest {
    let reading = match value {
        "" => measurement::Reading::Missing(true),
        _ => measurement::Reading::Value(value.into()),
    };
    request(Kind::Measurement(Measurement { reading: Some(reading), place }))
}

pub fn measure(value: &str) -> ObserveRequest {
    placed(value, None)
}

pub fn query(k: i64) -> ObserveRequest {
    request(Kind::Query(WindowQuery { k, end: None }))
}

pub fn query_through(k: i64, last_position: i64) -> ObserveRequest {
    request(Kind::Query(WindowQuery {
        k,
        end: Some(window_query::End::LastPosition(last_position)),
    }))
}

pub fn single(step: &Step) -> ObserveRequest {
    match *step {
        Step::Reading(reading) => measure(&reading.map(spelled).unwrap_or_default()),
        Step::Query(k) => query(k),
    }
}

pub fn burst(steps: &[Step], first_position: i64) -> ObserveRequest {
    let (mut readings, mut burst) = (Vec::new(), Burst { first_position, ..Burst::default() });
    for step in steps {
        match *step {
            Step::Reading(reading) => readings.push(reading),
            Step::Query(k) => {
                burst.k.push(k);
                burst.values_before.push(readings.len() as i32);
            }
        }
    }
    request(Kind::Burst(Burst { values: Some(scaled(&readings)), ..burst }))
}

/// An `Observe` call that stays open.
pub struct Call {
    requests: mpsc::UnboundedSender<ObserveRequest>,
    responses: Streaming<ObserveResponse>,
}

impl Call {
    pub async fn start(
        stub: &Stub,
        first: impl IntoIterator<Item = ObserveRequest>,
    ) -> Result<Self, Status> {
        let (requests, outbound) = mpsc::unbounded_channel();
        first.into_iter().for_each(|request| drop(requests.send(request)));
        let responses =
            stub.clone().observe(UnboundedReceiverStream::new(outbound)).await?.into_inner();
        Ok(Self { requests, responses })
    }

    pub fn send(&self, request: ObserveRequest) {
        self.requests.send(request).ok();
    }

    pub async fn next(&mut self) -> Result<Event, Status> {
        Ok(self.responses.message().await?.ok_or_else(|| Status::ok("ended"))?.kind.unwrap())
    }

    /// Ends the requests, and returns the remaining events and the error if there is one.
    pub async fn finish(self) -> (Vec<Event>, Option<Status>) {
        let (mut responses, mut events) = (self.responses, Vec::new());
        drop(self.requests);
        loop {
            match responses.message().await {
                Ok(Some(response)) => events.push(response.kind.unwrap()),
                ending => return (events, ending.err()),
            }
        }
    }
}

pub async fn observe(
    stub: &Stub,
    requests: impl IntoIterator<Item = ObserveRequest>,
) -> (Vec<Event>, Option<Status>) {
    match Call::start(stub, requests).await {
        Ok(call) => call.finish().await,
        Err(status) => (Vec::new(), Some(status)),
    }
}

pub fn counts_in(events: &[Event]) -> Vec<i64> {
    let counts = |event: &Event| match event {
        Event::Answer(answer) => vec![answer.count.unwrap()],
        Event::Answers(answers) => answers.counts.clone(),
        _ => Vec::new(),
    };
    events.iter().flat_map(counts).collect()
}

/// The reading count of the last ack.
pub fn acked_in(events: &[Event]) -> i64 {
    let count =
        |event: &Event| if let Event::Ack(ack) = event { Some(ack.reading_count) } else { None };
    events.iter().rev().find_map(count).unwrap_or(0)
}

/// Every reading of a stored series. One that does not exist has none.
pub async fn stored(stub: &Stub, series: &str) -> Vec<Reading> {
    let mut pieces = match stub
        .clone()
        .read_series(ReadSeriesRequest { series: series.into(), ..Default::default() })
        .await
    {
        Err(status) if status.code() == tonic::Code::NotFound => return Vec::new(),
        other => other.unwrap().into_inner(),
    };
    let mut all = Vec::new();
    while let Some(piece) = pieces.message().await.unwrap() {
        let (start, values) = (all.len(), piece.values.unwrap());
        assert_eq!(piece.first_position, start as i64 + 1);
        let unit = 10_i64.pow(9 - values.scale.unwrap() as u32);
        all.extend(values.scaled.iter().map(|value| Some(value * unit)));
        values.missing_indexes.iter().for_each(|&at| all[start + at as usize] = None);
    }
    all
}

/// The metadata of a refusal's `ErrorInfo`, as sorted `key=value` pairs.
pub fn place_of(status: &Status) -> String {
    let metadata: HashMap<_, _> = status.get_details_error_info().unwrap().metadata;
    let mut pairs: Vec<_> = metadata.iter().map(|(key, value)| format!("{key}={value}")).collect();
    pairs.sort();
    pairs.join(" ")
}
