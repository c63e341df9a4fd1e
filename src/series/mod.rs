//! One series: apply a change, answer a query. No I/O and no clock.

mod means;
mod plan;
mod recovery;
mod replies;
mod session;
#[cfg(test)]
mod tests;
mod timeline;

use std::{ops::Range, sync::Arc};

pub(crate) use means::count_means_above;
pub(crate) use recovery::Recovery;
pub(crate) use replies::Replies;
pub(crate) use session::{Applied, Headroom, Session};
use timeline::TimeColumn;

use crate::{
    index::{Edit, Index},
    model::{
        Change, Counts, Error, Extent, Metadata, Query, Reading, Reason, Result, SeriesId,
        SeriesInfo, SeriesName, Stamps, Time, TimeRange, check_end,
    },
};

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
}

/// A snapshot of a stored series.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) name: SeriesName,
    pub(crate) id: SeriesId,
    pub(crate) series: Arc<Series>,
}

impl Stored {
    /// Its memory, with its name and its entries in maps.
    pub(crate) fn bytes(&self) -> usize {
        512 + self.series.heap_bytes()
    }

    pub(crate) fn info(&self) -> SeriesInfo {
        let series = &self.series;
        let time_at = |at: usize| series.times(at..at + 1).first().copied();
        SeriesInfo {
            name: self.name.clone(),
            id: self.id.to_string(),
            len: series.len(),
            present: series.present(),
            metadata: series.metadata().cloned(),
            first_time: time_at(0),
            last_time: time_at(series.len() - 1),
        }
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
        const METADATA_BYTES: usize = 512;
        let timing = self.timing.as_ref().map_or(0, |t| METADATA_BYTES + t.timeline.heap_bytes());
        self.index.heap_bytes() + timing
    }

    pub(crate) fn readings(&self, range: Range<usize>) -> Vec<Reading> {
        self.index.read(range).into_iter().map(bytemuck::cast).collect()
    }

    /// Ascending and distinct. Empty on an untimed series.
    pub(crate) fn times(&self, range: Range<usize>) -> Vec<Time> {
        let nanos = self.timing.as_ref().map(|timing| timing.timeline.read(range));
        nanos.unwrap_or_default().into_iter().map(bytemuck::cast).collect()
    }

    /// The indexes of the readings that belong in `range`. One stamped at the end of its interval
    /// belongs just before its stamp.
    pub(crate) fn span(&self, range: TimeRange) -> Result<Range<usize>> {
        let timing = self.timing("a time range")?;
        let shift = i64::from(timing.metadata.stamps == Some(Stamps::End));
        let before = |time: Time| timing.timeline.count_before(time.nanos() + shift);
        let start = range.start.map_or(0, before);
        Ok(start..range.end.map_or(self.len(), before).max(start))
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

    fn put(&mut self, times: &[Time], readings: &[Reading]) {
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

    /// The whole series as changes that rebuild it, each of at most `longest` readings.
    fn changes(self: Arc<Self>, longest: usize) -> impl Iterator<Item = Change> {
        let describe = self.metadata().map(|metadata| Change::Describe(metadata.clone().into()));
        describe.into_iter().chain((0..self.len()).step_by(longest).map(move |after| {
            let range = after..self.len().min(after + longest);
            let readings = self.readings(range.clone());
            match self.timing {
                Some(_) => Change::Put { times: self.times(range), readings },
                None => Change::Append { after, readings },
            }
        }))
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
