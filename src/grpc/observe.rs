//! The handler of `Observe`.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tonic::Streaming;

use crate::{
    api::{Api, Caller},
    model::{Error, Reading, Reply, Request, Result, limits},
    wire::{
        self,
        proto::{self, observe_request, observe_response},
    },
};

/// Values that were taken as missing, in order, until they are acknowledged and reported.
type InvalidReadings = Arc<Mutex<VecDeque<proto::InvalidReading>>>;

pub(super) fn start(
    api: &Api,
    caller: Caller,
    messages: Streaming<proto::ObserveRequest>,
) -> impl Stream<Item = Result<proto::ObserveResponse>> + use<> {
    let mut parser = RequestParser::default();
    let invalid = parser.invalid.clone();
    let requests = messages.map(move |message| parser.parse(message.map_err(Error::from_status)?));
    let replies = api.observe(caller, requests).map_ok(move |reply| {
        let mut reports = Vec::new();
        if let Reply::Ack { reading_count, .. } = reply {
            let mut invalid = invalid.lock().expect("no holder panics");
            let acked = invalid.partition_point(|it| it.reading_number as u64 <= reading_count);
            reports.extend(invalid.drain(..acked).map(observe_response::Kind::InvalidReading));
        }
        let reports = reports.into_iter().map(|kind| proto::ObserveResponse { kind: Some(kind) });
        stream::iter(reports.chain([wire::encode_reply(reply)]).map(Ok))
    });
    replies.try_flatten()
}

#[derive(Default)]
struct RequestParser {
    invalid_as_missing: bool,
    invalid: InvalidReadings,
    reading_count: usize,
}

impl RequestParser {
    #[inline]
    fn parse(&mut self, message: proto::ObserveRequest) -> Result<Request> {
        if let Some(observe_request::Kind::Open(open)) = &message.kind {
            self.invalid_as_missing = open.invalid_as_missing;
        }
        let mut invalid_count = 0;
        let request = wire::parse_request(message, |at, error| {
            if !self.invalid_as_missing {
                return Err(at.into_iter().fold(error, |error, at| error.at("values", at)));
            }
            invalid_count += 1;
            limits::check(invalid_count, limits::INVALID_READINGS, "invalid values at once")?;
            let reading_number = (self.reading_count + at.unwrap_or(0) + 1) as i64;
            let report = proto::InvalidReading { reading_number, message: error.to_string() };
            self.invalid.lock().expect("no holder panics").push_back(report);
            Ok(Reading::MISSING)
        })?;
        self.reading_count += request.reading_count();
        Ok(request)
    }
}
