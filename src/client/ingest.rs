//! Drives an `Ingest` stream: gathers readings into requests, and sends them again after a failure.
//!
//! A reading is kept until it is acknowledged. A series' index holds for one call only, so each call
//! makes its requests afresh, and declares a series when it first meets it.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::Duration,
};

use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use super::{Client, DeclaredSeries, RefusedReading, backoff::Backoff};
use crate::{
    model::{Error, Metadata, Reading, Reason, Result, SeriesName, Time, limits},
    wire::{self, proto},
};

/// While this many requests are unacknowledged, readings collect for the next. The server's work
/// is for each series in a request, so the busier it is, the cheaper a reading becomes.
const REQUESTS_IN_FLIGHT: usize = 4;
/// With the longest names and metadata, these still fit a message.
const DECLARATIONS_PER_REQUEST: usize = 2_000;
/// Requests are halved for a server that is short of memory, down to this.
const FEWEST_READINGS_PER_REQUEST: usize = 1_000;

pub(super) struct QueuedReading {
    pub(super) series: DeclaredSeries,
    pub(super) time: Time,
    pub(super) reading: Reading,
}

#[derive(Clone, Debug, Default)]
pub(super) struct IngestProgress {
    /// Over all calls.
    pub(super) reading_count: u64,
    pub(super) ending: Option<Result<()>>,
}

pub(super) struct IngestDriver {
    client: Client,
    backoff: Backoff,
    input: mpsc::Receiver<QueuedReading>,
    refusals: mpsc::Sender<RefusedReading>,
    progress: watch::Sender<IngestProgress>,
    unacknowledged: VecDeque<QueuedReading>,
    readings_per_request: usize,
}

/// One call of `Ingest`. Its counts are of readings, from the first that it sent.
struct IngestCall {
    requests: mpsc::UnboundedSender<proto::IngestRequest>,
    responses: Streaming<proto::IngestResponse>,
    indexes: HashMap<DeclaredSeries, i32>,
    /// The series whose assumed metadata has been dealt with.
    looked_up: HashSet<SeriesName>,
    sent: usize,
    acknowledged: usize,
    /// Where each unacknowledged request ends.
    in_flight: VecDeque<usize>,
}

enum CallEnd {
    /// The input has ended, and all of it is acknowledged.
    Finished,
    /// It has declared as many series as a call may.
    Full,
}

impl IngestDriver {
    pub(super) fn new(
        client: Client,
        give_up_after: Option<Duration>,
        input: mpsc::Receiver<QueuedReading>,
        refusals: mpsc::Sender<RefusedReading>,
        progress: &watch::Sender<IngestProgress>,
    ) -> Self {
        Self {
            client,
            backoff: Backoff::new(give_up_after),
            input,
            refusals,
            progress: progress.clone(),
            unacknowledged: VecDeque::new(),
            readings_per_request: limits::READINGS_PER_INGEST,
        }
    }

    /// Returns once the input has ended and all of it is acknowledged.
    pub(super) async fn run(&mut self) -> Result<()> {
        loop {
            match self.exchange().await {
                Ok(CallEnd::Finished) => return Ok(()),
                Ok(CallEnd::Full) => {}
                Err(error) => {
                    if matches!(error.reason(), Reason::MemoryFull | Reason::Busy) {
                        self.readings_per_request =
                            FEWEST_READINGS_PER_REQUEST.max(self.readings_per_request / 2);
                    }
                    // The user sent neither these requests nor their lists.
                    self.backoff.pause(error.without_request().without_item()).await?;
                }
            }
        }
    }

    async fn exchange(&mut self) -> Result<CallEnd> {
        let mut call = IngestCall::open(&self.client).await?;
        self.backoff.connected(!self.unacknowledged.is_empty());
        let (mut input_open, mut ready) = (true, Vec::new());
        loop {
            while call.has_room() && self.send_request(&mut call).await? {}
            let is_all_sent = self.unacknowledged.len() == call.sent - call.acknowledged;
            if call.in_flight.is_empty() && !(is_all_sent && input_open) {
                return Ok(if is_all_sent { CallEnd::Finished } else { CallEnd::Full });
            }
            let wants_more = input_open && is_all_sent && call.has_room();
            tokio::select! {
                biased;
                response = call.next() => self.confirm(&mut call, response?).await?,
                count = self.input.recv_many(&mut ready, self.readings_per_request), if wants_more => {
                    input_open = count > 0;
                    self.unacknowledged.extend(ready.drain(..));
                }
            }
        }
    }

    /// Returns whether there was a reading that this call could take.
    async fn send_request(&self, call: &mut IngestCall) -> Result<bool> {
        let unsent = self.unacknowledged.range(call.sent - call.acknowledged..);
        let unsent = unsent.take(self.readings_per_request);
        let mut times: Vec<Time> = unsent.clone().map(|it| it.time).collect();
        let (mut series, mut series_indexes, mut readings) = (Vec::new(), Vec::new(), Vec::new());
        for queued in unsent.take(wire::encodable_times(&times)) {
            let count = call.indexes.len();
            series_indexes.push(match call.indexes.get(&queued.series) {
                Some(&index) => index,
                None if count == limits::SERIES_PER_INGEST => break,
                None => {
                    series.push(call.declare(&queued.series, &self.client).await?);
                    count as i32
                }
            });
            readings.push(queued.reading);
        }
        if readings.is_empty() {
            return Ok(false);
        }
        times.truncate(readings.len());
        // A failure to send shows in the responses.
        for some in series.chunks(DECLARATIONS_PER_REQUEST) {
            let request = proto::IngestRequest { series: some.to_vec(), ..Default::default() };
            call.requests.send(request).ok();
        }
        let (values, times) = (wire::encode_values(&readings), wire::encode_times(&times));
        let (values, times) = (Some(values), Some(times));
        let request = proto::IngestRequest { series: Vec::new(), values, series_indexes, times };
        call.requests.send(request).ok();
        call.sent += readings.len();
        call.in_flight.push_back(call.sent);
        Ok(true)
    }

    async fn confirm(&mut self, call: &mut IngestCall, ack: proto::IngestResponse) -> Result<()> {
        let unexpected =
            || Error::new(Reason::Internal, "the server acknowledged a reading that was not sent");
        let through = usize::try_from(ack.reading_count).ok();
        let through = through
            .filter(|it| (call.acknowledged..=call.sent).contains(it))
            .ok_or_else(unexpected)?;
        let (settled, before) = (through - call.acknowledged, self.progress.borrow().reading_count);
        for refused in ack.refused {
            let at = (refused.reading_number as usize).checked_sub(call.acknowledged + 1);
            let at = at.filter(|&at| at < settled).ok_or_else(unexpected)?;
            let QueuedReading { series, time, reading } = &self.unacknowledged[at];
            let refused = RefusedReading {
                number: before + at as u64 + 1,
                series: series.name().to_owned(),
                time: time.timestamp().try_into().expect("a system time spans centuries"),
                value: reading.value(),
                error: Error::new(wire::parse_reason(&refused.reason), refused.message),
            };
            self.refusals.send(refused).await.ok();
        }
        self.unacknowledged.drain(..settled);
        call.acknowledged = through;
        call.in_flight.retain(|&end| end > through);
        self.progress.send_modify(|it| it.reading_count += settled as u64);
        self.backoff.succeeded();
        Ok(())
    }
}

impl IngestCall {
    async fn open(client: &Client) -> Result<Self> {
        let (requests, outbound) = mpsc::unbounded_channel();
        let response = client.stub().ingest(UnboundedReceiverStream::new(outbound)).await;
        Ok(Self {
            requests,
            responses: response.map_err(Error::from_status)?.into_inner(),
            indexes: HashMap::new(),
            looked_up: HashSet::new(),
            sent: 0,
            acknowledged: 0,
            in_flight: VecDeque::new(),
        })
    }

    fn has_room(&self) -> bool {
        self.in_flight.len() < REQUESTS_IN_FLIGHT
    }

    async fn next(&mut self) -> Result<proto::IngestResponse> {
        let response = self.responses.message().await.map_err(Error::from_status)?;
        response.ok_or_else(|| Error::new(Reason::Unavailable, "the server ended the stream"))
    }

    /// Gives the series the next index.
    async fn declare(
        &mut self,
        series: &DeclaredSeries,
        client: &Client,
    ) -> Result<proto::DeclaredSeries> {
        let (name, assumed) = (&series.0.name, &series.0.assumed);
        let mut metadata = series.0.metadata.clone();
        if *assumed != Metadata::default() && self.looked_up.insert(name.clone()) {
            let stored = match client.get_series(name).await {
                Err(error) if error.reason().is_transient() => return Err(error),
                // Any other fault refuses the readings too, and is reported with them.
                found => found.ok().and_then(|it| it.metadata).unwrap_or_default(),
            };
            metadata = metadata.or(&Metadata {
                unit: assumed.unit.clone().filter(|_| stored.unit.is_none()),
                zone: assumed.zone.clone().filter(|_| stored.zone.is_none()),
                ..Metadata::default()
            });
        }
        self.indexes.insert(series.clone(), self.indexes.len() as i32);
        let metadata = Some(wire::encode_metadata(&metadata));
        Ok(proto::DeclaredSeries { name: name.to_string(), metadata, replace: series.0.replace })
    }
}
