//! Timed readings of many series, from a gateway's stream or from line protocol.
//!
//! Readings are sorted into their series here, so that the actor looks at each series
//! once for a whole batch. A bad reading is refused by itself, and stops no other.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use foldhash::HashMap;
use futures_util::{
    FutureExt, Stream, StreamExt,
    future::BoxFuture,
    stream::{self, FuturesOrdered},
};
use jiff::{SignedDuration, Timestamp};

use super::{Api, Caller, forward::SplitBatch};
use crate::{
    actor::{OnCreate, PutBatch, PutTarget},
    allocator::Reuse,
    budget::{MemoryClass, Reservation},
    metrics::GaugeGuard,
    model::{
        Declaration, Error, IngestAck, IngestBatch, Metadata, OnConflict, Reading, Reason,
        Rejection, Result, SeriesName, SessionOptions, Time, limits, quoted,
    },
};

/// A stream is not read while it has this many readings that the actor has not been given.
const BUFFERED_READINGS: u64 = 1 << 18;
/// A batch of more series than this frees enough memory to be worth keeping for the next one.
const MANY_SERIES: usize = 256;
/// What a declared series counts for in the memory budget.
const DECLARED_BYTES: usize = 512;

/// Collects one caller's readings, and stores them in batches.
pub(crate) struct Ingester {
    api: Api,
    caller: Caller,
    series: Vec<IngestSeries>,
    implied: HashMap<SeriesName, usize>,
    /// The indexes of the series that have buffered readings.
    touched: Vec<usize>,
    buffer: Vec<BufferedReading>,
    refused: Vec<Rejection>,
    /// The latest stamp that is taken.
    horizon: Timestamp,
    memory: Reservation,
}

struct IngestSeries {
    /// With an error, the name as it is shown.
    target: Result<Arc<PutTarget>, (Arc<str>, Error)>,
    /// Those of its [`Defaults`].
    defaults: Option<Arc<Metadata>>,
    buffered: usize,
}

/// How to create a series whose sender did not ask for one.
pub(crate) struct Defaults(OnCreate, Arc<Metadata>);

struct BufferedReading {
    number: u64,
    series: usize,
    time: Time,
    reading: Reading,
}

impl Ingester {
    pub(crate) fn new(api: &Api, caller: &Caller) -> Self {
        Self {
            api: api.clone(),
            caller: caller.clone(),
            series: Vec::new(),
            implied: HashMap::default(),
            touched: Vec::new(),
            buffer: Vec::new(),
            refused: Vec::new(),
            horizon: horizon(),
            memory: caller.account().empty(MemoryClass::Retained),
        }
    }

    /// Goes on for another call, with the series that are declared. `None` if the call has other
    /// rights, or might not have room for `more` series.
    pub(crate) fn resume(mut self, caller: &Caller, more: usize) -> Option<Self> {
        let has_room = self.series.len() + more <= limits::SERIES_PER_INGEST;
        (has_room && self.caller.is_same_client(caller)).then(|| {
            self.caller = caller.clone();
            self
        })
    }

    /// Makes room for about this many readings, so that the list need not grow step by step.
    pub(crate) fn reserve(&mut self, readings: usize) {
        self.buffer.reserve(readings);
    }

    /// Returns the series' index for [`Self::add`].
    pub(crate) fn declare(&mut self, declaration: Declaration) -> Result<usize> {
        let index = self.series.len();
        limits::check(index + 1, limits::SERIES_PER_INGEST, "series in one call")?;
        self.memory.try_grow_to((index + 1).next_multiple_of(16) * DECLARED_BYTES)?;
        let Declaration { name, metadata, replace } = declaration;
        let target = name.parse().and_then(|name| {
            let metadata = Some(metadata?).filter(|it| *it != Metadata::default()).map(Arc::new);
            let on_conflict = if replace { OnConflict::Replace } else { OnConflict::Skip };
            let options =
                SessionOptions { metadata, on_conflict, author: self.caller.author(&name) };
            self.caller.check_write(&name, &options)?;
            Ok(Arc::new(PutTarget { name, options, on_create: None }))
        });
        let target = target.map_err(|error| (shortened(&name), error));
        self.series.push(IngestSeries { target, defaults: None, buffered: 0 });
        Ok(index)
    }

    /// As [`Self::declare`], for a sender that names its series but does not choose how they are
    /// written. They are corrected if the caller may.
    pub(crate) fn declare_implied(
        &mut self,
        name: String,
        metadata: Result<Metadata>,
        defaults: &Defaults,
    ) -> Result<usize> {
        let replace = self.caller.may_correct(&name);
        let index = self.declare(Declaration { name, metadata, replace })?;
        self.series[index].defaults = Some(defaults.1.clone());
        let Ok(target) = &mut self.series[index].target else { return Ok(index) };
        let target = Arc::make_mut(target);
        // The metadata is the operator's, whatever the sender's rights are.
        target.options.author.is_append_only = false;
        target.on_create = Some(defaults.0.clone());
        // Two spellings of one series share an index, so that its readings keep their order.
        let (name, options) = (target.name.clone(), target.options.clone());
        let first = *self.implied.entry(name).or_insert(index);
        if first != index
            && self.series[first].target.as_ref().is_ok_and(|it| it.options == options)
        {
            self.series.pop();
            return Ok(first);
        }
        Ok(index)
    }

    /// A new series then takes from `metadata` what its declaration leaves out, and counts among
    /// those that the caller may create.
    pub(crate) fn defaults(&self, metadata: Arc<Metadata>) -> Defaults {
        let (quota, defaults) = (self.caller.new_series(), metadata.clone());
        let on_create = move |declared: Option<&Metadata>| {
            quota.take()?;
            Ok(declared.cloned().unwrap_or_default().or(&defaults))
        };
        Defaults(Arc::new(on_create), metadata)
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
        let declared = &mut self.series[index];
        let checked = match (&declared.target, time, reading) {
            (Err((_, error)), ..) => Err(error.clone()),
            (_, _, Err(error)) => Err(error),
            (_, None, _) => Err(Time::out_of_range()),
            (_, Some(time), Ok(reading)) => {
                check_not_ahead(time, &mut self.horizon).map(|()| (time, reading))
            }
        };
        match checked {
            Ok((time, reading)) => {
                if declared.buffered == 0 {
                    self.touched.push(index);
                }
                declared.buffered += 1;
                self.buffer.push(BufferedReading {
                    number,
                    series: index,
                    time,
                    reading: reading.unless_sentinel(),
                });
            }
            Err(error) => {
                let series = match &declared.target {
                    Ok(target) => target.name.clone().into(),
                    Err((name, _)) => name.clone(),
                };
                self.refused.push(Rejection { number, series, time, error });
            }
        }
    }

    /// Starts to store the readings so far. The future gives those that were refused, in order, once
    /// the others are on disk. After its error, which may pass, any of them may be stored or not.
    pub(crate) fn flush(&mut self) -> impl Future<Output = Result<Vec<Rejection>>> + use<> {
        let is_split = self.api.cluster.is_some() && self.caller.shards().is_none();
        let defaults = |&index: &usize| self.series[index].defaults.clone();
        let defaults = is_split.then(|| self.touched.iter().map(defaults).collect());
        let (batch, numbers) = self.take_batch();
        if batch.targets.len() > MANY_SERIES {
            Reuse::for_a_moment();
        }
        let (api, caller, mut refused) =
            (self.api.clone(), self.caller.clone(), std::mem::take(&mut self.refused));
        let memory = caller.take_request_memory();
        let skipped = match defaults {
            None => api.actor.put(&batch, memory).left_future(),
            Some(defaults) => SplitBatch::new(batch.clone(), defaults)
                .store(api.clone(), caller.clone(), memory)
                .right_future(),
        };
        async move {
            refused.extend(skipped.await?.into_iter().map(|(at, error)| {
                let (target, _) =
                    &batch.targets[batch.targets.partition_point(|it| it.1.end <= at)];
                Rejection {
                    number: numbers[at],
                    series: target.name.clone().into(),
                    time: Some(batch.times[at]),
                    error,
                }
            }));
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

    /// The buffered readings by series, each series' in their order, and their numbers.
    fn take_batch(&mut self) -> (Arc<PutBatch>, Vec<u64>) {
        let (mut targets, mut end) = (Vec::with_capacity(self.touched.len()), 0);
        // A counting sort, in which `buffered` becomes the place of the series' next reading.
        for &index in &self.touched {
            let declared = &mut self.series[index];
            let range = end..end + declared.buffered;
            (declared.buffered, end) = (range.start, range.end);
            targets.extend(declared.target.iter().map(|target| (target.clone(), range.clone())));
        }
        let (mut times, mut readings, mut numbers) =
            (vec![Time::MIN; end], vec![Reading::MISSING; end], vec![0; end]);
        for it in std::mem::take(&mut self.buffer) {
            let at = &mut self.series[it.series].buffered;
            (times[*at], readings[*at], numbers[*at]) = (it.time, it.reading, it.number);
            *at += 1;
        }
        self.touched.drain(..).for_each(|index| self.series[index].buffered = 0);
        (Arc::new(PutBatch { targets, times, readings }), numbers)
    }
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
        caller.until_cancelled(0, stream::poll_fn(move |context| gateway.poll_ack(context)))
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
                && self.reading_count - self.flushed_count < BUFFERED_READINGS
                && let Poll::Ready(batch) = self.batches.poll_next_unpin(context)
            {
                self.ending = match batch.map(|batch| self.take(batch?)) {
                    Some(Ok(())) => None,
                    Some(Err(error)) => Some(Err(error.in_request(self.request_count))),
                    None => Some(Ok(())),
                };
                self.request_count += 1;
            }
            // While one batch is under way the next grows, since a larger one costs less a reading.
            // In a cluster it also has to wait, or it could reach another node first.
            let least = match self.in_flight.len() {
                0 => 1,
                1 if self.ingester.api.cluster.is_none() => BUFFERED_READINGS,
                _ => u64::MAX,
            };
            if self.reading_count - self.flushed_count < least {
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
