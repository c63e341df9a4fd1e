//! Timed readings of many series, from a gateway's stream or from line protocol.
//!
//! Readings are sorted into their series here, so that the actor makes one new version of each
//! series for a whole batch. A bad reading is refused by itself, and stops no other.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{
    FutureExt, Stream, StreamExt,
    future::BoxFuture,
    stream::{self, FuturesOrdered},
};
use jiff::{SignedDuration, Timestamp};

use super::{Api, Caller};
use crate::{
    actor::{BatchResult, OnCreate, SingleWrite},
    budget::{MemoryClass, Reservation},
    metrics::GaugeGuard,
    model::{
        Burst, Declaration, Error, IngestAck, IngestBatch, Metadata, OnConflict, Place, Reading,
        Reason, Rejection, Request, Result, SeriesName, SessionOptions, Time, limits, quoted,
    },
};

/// A stream is not read while it has this many readings that the actor has not been given.
const BUFFERED_READINGS: usize = 1 << 17;
/// Batches of one stream that wait for the actor or the disk. Readings collect meanwhile.
const BATCHES_IN_FLIGHT: usize = 2;
/// What a declared series counts for in the memory budget.
const DECLARED_BYTES: usize = 512;

/// Collects one caller's readings, and stores them in batches.
pub(crate) struct Ingester {
    api: Api,
    caller: Caller,
    series: Vec<SeriesBuffer>,
    /// The indexes of the series that have readings.
    touched: Vec<usize>,
    refused: Vec<Rejection>,
    /// The latest stamp that is taken.
    horizon: Timestamp,
    memory: Reservation,
}

struct SeriesBuffer {
    /// With an error, the name as it is shown.
    target: Result<(SeriesName, SessionOptions), (Arc<str>, Error)>,
    on_create: Option<OnCreate>,
    numbers: Vec<u64>,
    times: Vec<Time>,
    readings: Vec<Reading>,
}

impl Ingester {
    pub(crate) fn new(api: &Api, caller: &Caller) -> Self {
        Self {
            api: api.clone(),
            caller: caller.clone(),
            series: Vec::new(),
            touched: Vec::new(),
            refused: Vec::new(),
            horizon: horizon(),
            memory: caller.account().empty(MemoryClass::Retained),
        }
    }

    /// Returns the series' index for [`Self::add`].
    pub(crate) fn declare(&mut self, declaration: Declaration) -> Result<usize> {
        let index = self.series.len();
        limits::check(index + 1, limits::SERIES_PER_INGEST, "series in one call")?;
        self.memory.try_grow_to((index + 1).next_multiple_of(8) * DECLARED_BYTES)?;
        let Declaration { name, metadata, replace } = declaration;
        let target = name.parse().and_then(|name| {
            let metadata = Some(metadata?).filter(|it| *it != Metadata::default()).map(Arc::new);
            let on_conflict = if replace { OnConflict::Replace } else { OnConflict::Skip };
            let options = SessionOptions { metadata, on_conflict, author: self.caller.author() };
            self.caller.check_write(&name, &options).map(|()| (name, options))
        });
        let target = target.map_err(|error| (shortened(&name), error));
        let (numbers, times, readings) = Default::default();
        self.series.push(SeriesBuffer { target, on_create: None, numbers, times, readings });
        Ok(index)
    }

    /// As [`Self::declare`], for a sender that names its series but does not choose how they are
    /// written. They are corrected if the caller may, and only so many of them may be new. A new
    /// one takes from `defaults` what `metadata` leaves out.
    pub(crate) fn declare_implied(
        &mut self,
        name: String,
        metadata: Result<Metadata>,
        defaults: impl Fn() -> Metadata + Send + Sync + 'static,
    ) -> Result<usize> {
        let replace = self.caller.may_correct(&name);
        let index = self.declare(Declaration { name, metadata, replace })?;
        let caller = self.caller.clone();
        self.series[index].on_create = Some(Arc::new(move |declared: Option<&Metadata>| {
            caller.count_new_series()?;
            Ok(declared.cloned().unwrap_or_default().or(&defaults()))
        }));
        Ok(index)
    }

    /// `number` comes back if the reading is refused. `time` is `None` if it was out of range.
    #[inline]
    pub(crate) fn add(
        &mut self,
        number: u64,
        index: usize,
        time: Option<Time>,
        reading: Result<Reading>,
    ) {
        let buffer = &mut self.series[index];
        let checked = match (&buffer.target, time, reading) {
            (Err((_, error)), ..) => Err(error.clone()),
            (_, _, Err(error)) => Err(error),
            (_, None, _) => Err(Time::out_of_range()),
            (_, Some(time), Ok(reading)) => {
                check_not_ahead(time, &mut self.horizon).map(|()| (time, reading))
            }
        };
        match checked {
            Ok((time, reading)) => {
                if buffer.times.is_empty() {
                    self.touched.push(index);
                }
                buffer.numbers.push(number);
                buffer.times.push(time);
                buffer.readings.push(reading.unless_sentinel());
            }
            Err(error) => {
                let series = match &buffer.target {
                    Ok((name, _)) => name.clone().into(),
                    Err((name, _)) => name.clone(),
                };
                self.refused.push(Rejection { number, series, time, error });
            }
        }
    }

    /// Starts to store the readings so far. The future gives those that were refused, in order, once
    /// the others are on disk. After its error, which may pass, any of them may be stored or not.
    pub(crate) fn flush(&mut self) -> impl Future<Output = Result<Vec<Rejection>>> + use<> {
        let (mut writes, mut sent) = (Vec::new(), Vec::new());
        for index in self.touched.drain(..) {
            let buffer = &mut self.series[index];
            let Ok((name, options)) = buffer.target.clone() else { continue };
            let (times, readings) =
                (take_alike(&mut buffer.times), take_alike(&mut buffer.readings));
            sent.push((name.clone(), take_alike(&mut buffer.numbers), times.clone()));
            let burst = Burst { readings, place: Place::At(times), ..Burst::default() };
            let (requests, on_create) =
                (vec![Request::Burst(burst.into())], buffer.on_create.clone());
            writes.push(SingleWrite { name, options, requests, on_create });
        }
        let results = self.api.actor.write(writes, self.caller.take_request_memory());
        let (api, caller, mut refused) =
            (self.api.clone(), self.caller.clone(), std::mem::take(&mut self.refused));
        async move {
            for (result, (name, numbers, times)) in results.into_iter().zip(sent) {
                let reject = |at: usize, error: Error| Rejection {
                    number: numbers[at],
                    series: name.clone().into(),
                    time: Some(times[at]),
                    error,
                };
                match BatchResult::receive(result).await {
                    BatchResult { error: Some(error), .. } if error.reason().is_transient() => {
                        return Err(error.without_request());
                    }
                    BatchResult { error: Some(error), .. } => {
                        let error = error.without_item().without_request();
                        refused.extend((0..times.len()).map(|at| reject(at, error.clone())));
                    }
                    BatchResult { skipped, .. } => {
                        refused.extend(skipped.into_iter().map(|(at, error)| reject(at, error)));
                    }
                }
            }
            refused.sort_by_key(|rejection| rejection.number);
            if let Some(Rejection { series, error, .. }) = refused.first() {
                let message = format!(
                    "{} of its readings, the first in {}: {error}",
                    refused.len(),
                    quoted(series)
                );
                api.refused(caller.name(), error.reason(), &message);
            }
            Ok(refused)
        }
    }
}

/// Leaves room for as many items again, since a series' next batch is likely to be as long.
fn take_alike<T>(items: &mut Vec<T>) -> Vec<T> {
    std::mem::replace(items, Vec::with_capacity(items.len().min(8)))
}

fn shortened(name: &str) -> Arc<str> {
    name[..name.floor_char_boundary(limits::NAME_BYTES)].into()
}

fn horizon() -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(24)
}

/// One reading from a wrong clock would stay the series' last for decades. The server's clock is
/// read again only for a stamp that seems too late.
#[inline]
fn check_not_ahead(time: Time, horizon: &mut Timestamp) -> Result<()> {
    if i128::from(time.nanos()) > horizon.as_nanosecond() {
        *horizon = self::horizon();
        if time.timestamp() > *horizon {
            let message = format!("{time} is more than a day ahead of the server's clock");
            return Err(Error::new(Reason::InvalidTime, message));
        }
    }
    Ok(())
}

impl Api {
    /// A gateway's stream. An error among `batches` comes after the acks of those before it.
    pub(crate) fn ingest<S: Stream<Item = Result<IngestBatch>> + Send + 'static>(
        &self,
        caller: Caller,
        batches: S,
    ) -> impl Stream<Item = Result<IngestAck>> + use<S> {
        let mut gateway = GatewayStream {
            ingester: Ingester::new(self, &caller),
            batches: Box::pin(batches),
            ending: None,
            request_count: 0,
            reading_count: 0,
            flushed_count: 0,
            in_flight: FuturesOrdered::new(),
            _open: GaugeGuard::new(&self.metrics.streams, 1),
        };
        caller.until_cancelled(stream::poll_fn(move |context| gateway.poll_ack(context)))
    }
}

struct GatewayStream<S> {
    ingester: Ingester,
    batches: Pin<Box<S>>,
    /// Set once no more is read.
    ending: Option<Result<()>>,
    request_count: u64,
    reading_count: u64,
    flushed_count: u64,
    in_flight: FuturesOrdered<BoxFuture<'static, Result<IngestAck>>>,
    _open: GaugeGuard,
}

impl<S: Stream<Item = Result<IngestBatch>>> GatewayStream<S> {
    fn poll_ack(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<IngestAck>>> {
        loop {
            while self.ending.is_none()
                && self.reading_count - self.flushed_count < BUFFERED_READINGS as u64
                && let Poll::Ready(batch) = self.batches.poll_next_unpin(context)
            {
                self.ending = match batch.map(|batch| self.take(batch?)) {
                    Some(Ok(())) => None,
                    Some(Err(error)) => Some(Err(error.in_request(self.request_count))),
                    None => Some(Ok(())),
                };
                self.request_count += 1;
            }
            if self.reading_count == self.flushed_count || self.in_flight.len() == BATCHES_IN_FLIGHT
            {
                break;
            }
            let reading_count = self.reading_count;
            let ack = self
                .ingester
                .flush()
                .map(move |refused| Ok(IngestAck { reading_count, refused: refused? }));
            self.in_flight.push_back(ack.boxed());
            self.flushed_count = reading_count;
        }
        match (self.in_flight.poll_next_unpin(context), &mut self.ending) {
            (Poll::Ready(None), None) => Poll::Pending,
            (Poll::Ready(None), Some(ending)) => {
                Poll::Ready(std::mem::replace(ending, Ok(())).err().map(Err))
            }
            (ack, _) => ack,
        }
    }

    fn take(&mut self, batch: IngestBatch) -> Result<()> {
        for declaration in batch.declarations {
            self.ingester.declare(declaration)?;
        }
        let declared = self.ingester.series.len();
        if let Some(at) = batch.series.iter().position(|&index| index >= declared) {
            let message = format!("the stream has declared only {declared} series");
            return Err(Error::new(Reason::InvalidRequest, message).at("series_indexes", at));
        }
        if batch.series.is_empty() && self.reading_count == self.flushed_count {
            // Nothing will be flushed that could take the request's memory along.
            drop(self.ingester.caller.take_request_memory());
        }
        let mut unreadable = batch.unreadable.into_iter().peekable();
        for (at, &index) in batch.series.iter().enumerate() {
            let fault = unreadable.next_if(|(bad, _)| *bad == at);
            let reading = fault.map_or(Ok(batch.readings[at]), |(_, error)| Err(error));
            self.reading_count += 1;
            self.ingester.add(self.reading_count, index, batch.times[at], reading);
        }
        Ok(())
    }
}
