//! Coalesces many small records into a few large ones with the same effect.

use crate::model::{Change, Event, Metadata, Reading, SeriesName, Time};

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

/// What some records did to one series.
#[derive(Default)]
pub(super) struct SeriesDelta {
    deleted: bool,
    created: Option<SeriesName>,
    metadata: Option<Box<Metadata>>,
    /// Runs of readings, each with the length before it. More than one means that data is lost.
    appends: Vec<(usize, Vec<Reading>)>,
    puts: Vec<(Time, Reading)>,
}

impl SeriesDelta {
    pub(super) fn readings(&self) -> usize {
        self.puts.len() + self.appends.iter().map(|(_, run)| run.len()).sum::<usize>()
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
                self.puts.extend(times.into_iter().zip(readings));
            }
            Event::Deleted => *self = Self { deleted: true, ..Self::default() },
        }
    }

    pub(super) fn into_events(mut self) -> impl Iterator<Item = Event> {
        // The sort is stable, so the last of a time's readings is the latest correction.
        self.puts.sort_by_key(|&(time, _)| time);
        let latest = self.puts.chunk_by(|a, b| a.0 == b.0).map(|same| same[same.len() - 1]);
        let (times, readings): (Vec<_>, Vec<_>) = latest.unzip();
        let put = (!times.is_empty()).then_some(Change::Put { times, readings });
        let appends =
            self.appends.into_iter().map(|(after, readings)| Change::Append { after, readings });
        let changes = self.metadata.map(Change::Describe).into_iter().chain(appends).chain(put);
        let created = self.created.map(Event::Created).into_iter();
        created.chain(changes.map(Event::Changed)).chain(self.deleted.then_some(Event::Deleted))
    }
}
