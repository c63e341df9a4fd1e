//! One series: apply a change, answer a query. No I/O and no clock.

mod held;
mod history;
mod invalid;
mod means;
mod plan;
mod recovery;
mod replies;
mod session;
#[cfg(test)]
mod tests;
mod time_block;
mod timeline;
mod upkeep;

use std::{ops::Range, sync::Arc};

pub(crate) use held::{Excerpt, Held, Keep, Version};
use history::History;
use invalid::Invalidations;
pub(crate) use means::count_means_above;
pub(crate) use recovery::{Recovery, SerialRecovery};
pub(crate) use replies::Replies;
pub(crate) use session::{Applied, Headroom, Session};
use timeline::TimeColumn;

use crate::{
    index::{Edit, Index},
    model::{
        Change, Counts, Error, Extent, Metadata, Query, Reading, Reason, Result, SeriesId,
        SeriesName, SeriesSlice, Stamps, Summary, Time, TimeRange, check_end,
    },
};

const METADATA_BYTES: usize = 512;
/// What a stored series takes besides its readings: its name, and its entries in maps.
pub(crate) const ENTRY_BYTES: usize = 512;
/// A change to a long range decodes this many readings at a time.
const COPIED_READINGS: usize = if cfg!(test) { 300 } else { 1 << 18 };

/// Readings in order. A clone is a snapshot: it shares nearly everything and never changes.
///
/// An empty series is neither timed nor untimed yet.
#[derive(Clone, Default)]
pub(crate) struct Series {
    index: Index,
    timing: Option<Box<Timing>>,
}

#[derive(Clone, Default)]
struct Timing {
    metadata: Arc<Metadata>,
    timeline: TimeColumn,
    /// Absent on most series, which then pay nothing for it.
    annotations: Option<Arc<Annotations>>,
}

#[derive(Clone, Default)]
struct Annotations {
    invalidations: Invalidations,
    /// The raw values of the invalidated readings.
    raw: Series,
    history: History,
}

impl Timing {
    /// The stamps, in nanoseconds, of the readings that belong in `range`. One stamped at the end
    /// of its interval belongs just before its stamp.
    fn stamps(&self, range: TimeRange) -> Range<i64> {
        let stamp =
            |time: Time| time.nanos() + i64::from(self.metadata.stamps == Some(Stamps::End));
        range.start.map_or(i64::MIN, stamp)..range.end.map_or(i64::MAX, stamp)
    }
}

impl Annotations {
    fn heap_bytes(&self) -> usize {
        let parts = self.invalidations.heap_bytes() + self.history.heap_bytes();
        2 * size_of::<Self>() + parts + self.raw.heap_bytes()
    }
}

/// `range` in consecutive parts of at most `longest`.
fn pieces(range: Range<usize>, longest: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(longest).map(move |start| start..range.end.min(start + longest))
}

/// A snapshot of a stored series.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) name: SeriesName,
    pub(crate) id: SeriesId,
    pub(crate) series: Arc<Series>,
}

impl Stored {
    pub(crate) fn bytes(&self) -> usize {
        ENTRY_BYTES + self.series.heap_bytes()
    }

    pub(crate) fn summary(&self) -> Summary {
        self.series.summary(&self.name, self.id)
    }
}

impl Series {
    pub(crate) fn untimed(readings: &[Reading]) -> Self {
        let mut series = Self::default();
        series.index.extend(bytemuck::cast_slice(readings));
        series
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.index.len()
    }

    fn summary(&self, name: &SeriesName, id: SeriesId) -> Summary {
        let timing = self.timing.as_ref().filter(|_| self.len() > 0);
        let time_at = |at: usize| timing.map(|timing| bytemuck::cast(timing.timeline.get(at)));
        Summary {
            name: name.clone(),
            id,
            len: self.len(),
            present: self.present(),
            invalidated: self.invalidated_count(&(i64::MIN..i64::MAX)),
            metadata: timing.map(|timing| timing.metadata.clone()),
            first_time: time_at(0),
            last_time: time_at(self.len().saturating_sub(1)),
            bytes: ENTRY_BYTES + self.heap_bytes(),
        }
    }

    /// How many readings are not missing.
    pub(crate) fn present(&self) -> usize {
        self.index.present(0..self.len())
    }

    /// `Some` exactly when the series is timed.
    pub(crate) fn metadata(&self) -> Option<&Metadata> {
        self.timing.as_ref().map(|timing| &*timing.metadata)
    }

    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        let timing = self.timing.as_ref().map_or(0, |t| METADATA_BYTES + t.timeline.heap_bytes());
        self.index.heap_bytes() + timing + self.annotations().map_or(0, Annotations::heap_bytes)
    }

    /// An invalidated reading is missing here.
    pub(crate) fn readings(&self, range: Range<usize>) -> Vec<Reading> {
        self.index.read(range).into_iter().map(bytemuck::cast).collect()
    }

    /// Ascending and distinct. Empty on an untimed series.
    pub(crate) fn times(&self, range: Range<usize>) -> Vec<Time> {
        let nanos = self.timing.as_ref().map(|timing| timing.timeline.read(range));
        nanos.unwrap_or_default().into_iter().map(bytemuck::cast).collect()
    }

    /// With `raw`, invalidated readings have their raw values, and the slice says which they are.
    pub(crate) fn slice(&self, range: Range<usize>, raw: bool) -> SeriesSlice {
        let (first_position, times) = (range.start as u64 + 1, self.times(range.clone()));
        let (readings, invalidated) = match raw {
            true => (self.raw_readings(range), self.invalidated_runs(&times)),
            false => (self.readings(range), Vec::new()),
        };
        SeriesSlice { first_position, readings, times, invalidated }
    }

    /// The indexes of the readings that belong in `range`.
    pub(crate) fn span(&self, range: TimeRange) -> Result<Range<usize>> {
        Ok(self.stamped(&self.timing("a time range")?.stamps(range)))
    }

    /// The indexes of the readings at `stamps`.
    fn stamped(&self, stamps: &Range<i64>) -> Range<usize> {
        let start = self.count_before(stamps.start);
        start..self.count_before(stamps.end).max(start)
    }

    #[inline]
    pub(crate) fn indexes(&self, extent: &Extent) -> Result<Range<usize>> {
        match extent {
            Extent::Indexes(range) => check_end(range.end, self.len()).map(|()| range.clone()),
            Extent::Times(range) => self.span(*range),
        }
    }

    pub(crate) fn count_above(&self, queries: &[Query]) -> Result<Counts> {
        let mut resolved = Vec::with_capacity(queries.len());
        for (at, query) in queries.iter().enumerate() {
            let range = self.indexes(&query.extent).map_err(|error| error.at("queries", at))?;
            resolved.push((range, query.threshold.nanos()));
        }
        Ok(Counts {
            above: self.index.count_each_above(&resolved),
            present: resolved.into_iter().map(|(range, _)| self.index.present(range)).collect(),
        })
    }

    pub(crate) fn lacks_summaries(&self) -> bool {
        self.index.lacks_summaries()
    }

    /// Speeds up long ranges for every snapshot that shares this one's readings.
    pub(crate) fn summarize(&self) {
        self.index.summarize();
    }

    /// Makes a change that was checked when it was first asked for. It fails only if the change
    /// belongs to another state of the series, as it may after damage to the store.
    pub(crate) fn apply(&mut self, change: &Change) -> Result<()> {
        match change {
            Change::Describe(metadata) if self.timing.is_some() || self.len() == 0 => {
                self.timing.get_or_insert_default().metadata = Arc::new((**metadata).clone());
            }
            Change::Append { after, readings } if self.timing.is_none() && *after == self.len() => {
                self.append(readings);
            }
            Change::Put { times, readings } if self.timing.is_some() => self.put(times, readings),
            Change::Invalidate(invalidation) if self.timing.is_some() => {
                self.invalidate(invalidation);
            }
            Change::Restore(stamps) if self.timing.is_some() => self.restore(stamps),
            Change::Trim(before) if self.timing.is_some() => self.remove(&(i64::MIN..*before)),
            Change::History(entry) if self.timing.is_some() => {
                self.annotations_mut().history.insert(entry.clone());
            }
            _ => {
                let message = format!("a change does not follow from {} readings", self.len());
                return Err(Error::new(Reason::Storage, message));
            }
        }
        Ok(())
    }

    #[inline]
    fn append(&mut self, readings: &[Reading]) {
        self.index.extend(bytemuck::cast_slice(readings));
    }

    /// Adds to the index, or replaces what is there, whether or not the times are invalidated.
    fn put_indexed(&mut self, times: &[Time], readings: &[Reading]) {
        let timeline = &mut self.timing.get_or_insert_default().timeline;
        let times: &[i64] = bytemuck::cast_slice(times);
        let values: &[i64] = bytemuck::cast_slice(readings);
        let last = self.index.len().checked_sub(1).map(|last| timeline.get(last));
        let late = times.partition_point(|&time| Some(time) <= last);
        if late > 0 {
            let (mut edits, mut insertions) = (Vec::with_capacity(late), Vec::new());
            for (&time, &value) in times[..late].iter().zip(values) {
                let position = timeline.count_before(time);
                let inserts = timeline.get(position) != time;
                edits.push(Edit { position, value, inserts });
                insertions.extend(inserts.then_some(Edit { position, value: time, inserts }));
            }
            timeline.insert(&insertions);
            self.index.edit(&edits);
        }
        timeline.extend(&times[late..]);
        self.index.extend(&values[late..]);
    }

    /// Deletes the readings at `stamps`, with their raw values. It copies all the others.
    fn remove(&mut self, stamps: &Range<i64>) {
        let (span, mut kept) = (self.stamped(stamps), Self::default());
        if span.is_empty() {
            return;
        }
        for part in [0..span.start, span.end..self.len()] {
            for piece in pieces(part, COPIED_READINGS) {
                kept.put_indexed(&self.times(piece.clone()), &self.readings(piece));
            }
        }
        self.index = kept.index;
        self.timing.get_or_insert_default().timeline = kept.timing.unwrap_or_default().timeline;
        if self.annotations().is_some() {
            self.annotations_mut().raw.remove(stamps);
        }
    }

    /// The whole series as changes that rebuild it, each of at most `longest` readings.
    fn changes(self: Arc<Self>, longest: usize) -> impl Iterator<Item = Change> {
        let describe = self.metadata().map(|metadata| Change::Describe(metadata.clone().into()));
        let invalidations = self.invalidations().to_vec().into_iter().map(Change::Invalidate);
        let history = self.history().into_iter().map(Change::History);
        let readings = pieces(0..self.len(), longest).map(move |range| {
            let (after, readings) = (range.start, self.raw_readings(range.clone()));
            match self.timing {
                Some(_) => Change::Put { times: self.times(range), readings },
                None => Change::Append { after, readings },
            }
        });
        describe.into_iter().chain(invalidations).chain(history).chain(readings)
    }

    #[inline]
    fn annotations(&self) -> Option<&Annotations> {
        self.timing.as_ref()?.annotations.as_deref()
    }

    fn annotations_mut(&mut self) -> &mut Annotations {
        Arc::make_mut(self.timing.get_or_insert_default().annotations.get_or_insert_default())
    }

    /// `what` is the thing that needs a timed series.
    fn timing(&self, what: &str) -> Result<&Timing> {
        self.timing.as_deref().ok_or_else(|| {
            let message = format!("{what} needs a timed series, and this one is untimed");
            Error::new(Reason::WrongSeriesKind, message)
        })
    }

    /// How many readings are stamped before `nanos`. None are on an empty series.
    fn count_before(&self, nanos: i64) -> usize {
        self.timing.as_ref().map_or(0, |timing| timing.timeline.count_before(nanos))
    }
}
