//! Coalesces many small records into a few large ones with the same effect.

use std::{collections::BTreeMap, sync::Arc};

use super::RecordSink;
use crate::model::{
    Change, Event, HistoryEntry, Metadata, Reading, Record, Result, SeriesId, SeriesName, Time,
};

/// Records are coalesced until they hold about this many readings. That bounds the memory that it
/// takes to read a series, and spares the index many small changes.
const COALESCED_READINGS: usize = 60_000;

/// How many readings `event` holds.
pub(super) fn reading_count(event: &Event) -> usize {
    match event {
        Event::Changed(change) => change.readings().len(),
        Event::Created(_) | Event::Deleted => 0,
    }
}

/// What `readings` add to the cost of a batch, besides their bytes. They may pack into few bits,
/// but each takes time and memory to decode.
pub(super) fn cost(readings: usize) -> usize {
    4 * readings
}

/// Gives `sink` the records that `read` gives, with neighbours of one series coalesced. After an
/// error of `read`, it has been given all that came before.
pub(crate) fn coalesced<T>(
    sink: RecordSink<'_>,
    read: impl FnOnce(RecordSink<'_>) -> Result<T>,
) -> Result<T> {
    let mut flush = |pending: Option<(SeriesId, SeriesDelta)>| {
        let Some((series, delta)) = pending else { return Ok(()) };
        delta.into_events().try_for_each(|event| sink(Record { series, event }))
    };
    let mut pending = None::<(SeriesId, SeriesDelta)>;
    let result = read(&mut |Record { series, event }| {
        let flushed = flush(
            pending.take_if(|(id, delta)| *id != series || delta.readings() >= COALESCED_READINGS),
        );
        pending.get_or_insert_with(|| (series, SeriesDelta::default())).1.add(event);
        flushed
    });
    let flushed = flush(pending);
    result.and_then(|result| flushed.map(|()| result))
}

/// What some records did to one series.
#[derive(Default)]
pub(super) struct SeriesDelta {
    deleted: bool,
    created: Option<SeriesName>,
    metadata: Option<Box<Metadata>>,
    /// Runs of readings, each with the length before it. More than one means that data is lost.
    appends: Vec<(usize, Vec<Reading>)>,
    /// What is stamped before this is deleted, unless it is in `times`.
    trim: Option<i64>,
    /// What was put, in that order.
    times: Vec<Time>,
    readings: Vec<Reading>,
    /// Invalidations and undos, in order. Their order among the other changes does not matter.
    validity: Vec<Change>,
    history: BTreeMap<u64, Arc<HistoryEntry>>,
}

impl SeriesDelta {
    /// Anything else that it holds many of counts as a reading too.
    pub(super) fn readings(&self) -> usize {
        let appended = self.appends.iter().map(|(_, run)| run.len()).sum::<usize>();
        self.times.len() + appended + self.validity.len() + self.history.len()
    }

    pub(super) fn add(&mut self, event: Event) {
        match event {
            Event::Created(name) => self.created = Some(name),
            Event::Changed(Change::Describe(metadata)) => self.metadata = Some(metadata),
            Event::Changed(Change::Append { after, readings }) => match self.appends.last_mut() {
                Some((start, run)) if *start + run.len() == after => run.extend(readings),
                _ => self.appends.push((after, readings)),
            },
            Event::Changed(Change::Put { times, readings }) => {
                self.times.extend(times);
                self.readings.extend(readings);
            }
            Event::Changed(Change::Trim(before)) => {
                let kept = self.take_puts().filter(|(time, _)| time.nanos() >= before);
                (self.times, self.readings) = kept.unzip();
                self.trim = self.trim.max(Some(before));
            }
            Event::Changed(change @ (Change::Invalidate(_) | Change::Restore(_))) => {
                self.validity.push(change);
            }
            Event::Changed(Change::History(entry)) => {
                drop(self.history.insert(entry.number, entry))
            }
            Event::Deleted => *self = Self { deleted: true, ..Self::default() },
        }
    }

    fn take_puts(&mut self) -> impl Iterator<Item = (Time, Reading)> + use<> {
        std::mem::take(&mut self.times).into_iter().zip(std::mem::take(&mut self.readings))
    }

    pub(super) fn into_events(mut self) -> impl Iterator<Item = Event> {
        if !self.times.is_sorted_by(|a, b| a < b) {
            // The sort is stable, so the last of a time's readings is the latest correction.
            let mut puts = Vec::from_iter(self.take_puts());
            puts.sort_by_key(|&(time, _)| time);
            let latest = puts.chunk_by(|a, b| a.0 == b.0).map(|same| same[same.len() - 1]);
            (self.times, self.readings) = latest.unzip();
        }
        let (times, readings) = (self.times, self.readings);
        let put = (!times.is_empty()).then_some(Change::Put { times, readings });
        let appends =
            self.appends.into_iter().map(|(after, readings)| Change::Append { after, readings });
        let changes = self
            .metadata
            .map(Change::Describe)
            .into_iter()
            .chain(self.trim.map(Change::Trim))
            .chain(self.validity)
            .chain(appends)
            .chain(put)
            .chain(self.history.into_values().map(Change::History));
        let created = self.created.map(Event::Created).into_iter();
        created.chain(changes.map(Event::Changed)).chain(self.deleted.then_some(Event::Deleted))
    }
}
