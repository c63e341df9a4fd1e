//! Applies a stream's requests against its series, and remembers what chains them together.

use std::sync::Arc;

use super::{Replies, Series, replies::ReplyEntry};
use crate::model::{
    Burst, Change, Error, Operation, Place, Reading, Reason, Reply, Request, Result, SeriesId,
    SessionOptions, Time, Upkeep, WindowEnd, check_end, limits,
};

/// More readings than this take too long to apply while other streams wait.
pub(super) const QUICK_READINGS: usize = 4_096;
/// A write of more readings is undone if it outgrows its headroom. A smaller one may overshoot.
const SMALL_WRITE: usize = 1_024;
/// About the most that a snapshot keeps alive after a late reading: one leaf of the index.
const SNAPSHOT_BYTES: usize = 1 << 20;

pub(super) const PLANNED: &str = "the change was planned on this series";

/// The state of one stream.
pub(crate) struct Session {
    /// Its `metadata` is dropped once it is stored.
    options: SessionOptions,
    request_count: u64,
    reading_count: u64,
    last_position: usize,
}

/// How much memory the server's budget lets the series hold.
#[derive(Clone, Copy, Default)]
pub(crate) struct Headroom {
    pub(crate) series_bytes: usize,
}

/// What came of some requests. If one was refused, this holds all that came of the earlier ones.
#[derive(Default)]
pub(crate) struct Applied {
    pub(crate) replies: Replies,
    /// What must be on disk before the replies are sent. Empty for a private series.
    pub(crate) changes: Vec<Change>,
    /// The conflicting readings that were skipped, each with its index in its burst.
    pub(crate) skipped: Vec<(usize, Error)>,
    /// The memory of the earlier versions that `replies` keeps alive.
    pub(crate) snapshot_bytes: usize,
    /// About how much of the earlier version's memory the new one does not share.
    pub(crate) replaced_bytes: usize,
    pub(crate) error: Option<Error>,
}

impl Session {
    pub(crate) fn new(options: SessionOptions) -> Self {
        Self { options, request_count: 0, reading_count: 0, last_position: 0 }
    }

    /// Whether `requests` may take more than about a millisecond on `series`.
    pub(super) fn is_slow(series: &Series, requests: &[Request]) -> bool {
        let is_slow = |request: &Request| match request {
            Request::Measurement(_, Place::At(time)) => Self::is_slow_put(series, &[*time]),
            Request::Burst(burst) => {
                matches!(&burst.place, Place::At(at) if Self::is_slow_put(series, at))
            }
            Request::Upkeep(_) => true,
            _ => false,
        };
        requests.iter().map(Request::reading_count).sum::<usize>() > QUICK_READINGS
            || (series.timing.is_some() && requests.iter().any(is_slow))
    }

    /// The same for readings at `times`. One that is late enough rebuilds a leaf of the index.
    pub(super) fn is_slow_put(series: &Series, times: &[Time]) -> bool {
        let Some(earliest) = times.iter().min() else { return false };
        let rebuilds = |it: &Series| it.count_before(earliest.nanos()) < it.index.sealed();
        times.len() > QUICK_READINGS
            || rebuilds(series)
            || series.annotations().is_some_and(|it| rebuilds(&it.raw))
    }

    /// Whether `requests` are all queries, and none of them names a position past `series`.
    pub(crate) fn only_asks(series: &Series, requests: &[Request]) -> bool {
        requests.iter().all(|request| match request {
            Request::Query(_, WindowEnd::After(end)) => *end <= series.len(),
            Request::Query(..) => true,
            Request::Burst(burst) if burst.readings.is_empty() => {
                !matches!(burst.place, Place::From(first) if first.index() > series.len())
            }
            _ => false,
        })
    }

    /// `id` is that of a stored series, or the one it gets if these requests create it.
    /// `series` is copied only if it is both shared and changed.
    pub(crate) fn apply(
        &mut self,
        series: &mut Arc<Series>,
        id: Option<SeriesId>,
        headroom: Headroom,
        requests: Vec<Request>,
    ) -> Applied {
        self.apply_to_suffix(series, 0, id, headroom, requests)
    }

    /// `series` lacks its first `omitted` readings, and no request depends on those.
    pub(super) fn apply_to_suffix(
        &mut self,
        series: &mut Arc<Series>,
        omitted: usize,
        id: Option<SeriesId>,
        headroom: Headroom,
        mut requests: Vec<Request>,
    ) -> Applied {
        let readings_before = self.reading_count;
        let mut transaction = Transaction {
            session: self,
            series,
            omitted,
            id,
            headroom,
            applied: Applied::default(),
        };
        let error = transaction.all(&mut requests).err();
        let mut applied = Applied { error, ..transaction.applied };
        applied.replies.bind(series);
        if let Some(id) = id.filter(|_| self.reading_count > readings_before) {
            let Self { reading_count, last_position, .. } = *self;
            applied.replies.push(ReplyEntry::Ready(Reply::Ack {
                reading_count,
                last_position,
                id,
            }));
        }
        applied
    }
}

struct Transaction<'a> {
    session: &'a mut Session,
    series: &'a mut Arc<Series>,
    /// How many readings come before the first one in `series`.
    omitted: usize,
    id: Option<SeriesId>,
    headroom: Headroom,
    applied: Applied,
}

impl Transaction<'_> {
    #[inline]
    fn len(&self) -> usize {
        self.omitted + self.series.len()
    }

    fn all(&mut self, requests: &mut [Request]) -> Result<()> {
        let timed = |request: &Request| matches!(request, Request::Measurement(_, Place::At(_)));
        for group in requests.chunk_by_mut(|a, b| timed(a) && timed(b)) {
            // Late readings rebuild a leaf once between them if they go in together. If that is
            // refused, going one by one finds the reading at fault and keeps those before it.
            if group.len() > 1 && self.put_together(group).is_ok() {
                self.session.request_count += group.len() as u64;
                continue;
            }
            for request in group {
                self.one(request).map_err(|error| error.in_request(self.session.request_count))?;
                self.session.request_count += 1;
            }
        }
        Ok(())
    }

    fn put_together(&mut self, group: &[Request]) -> Result<()> {
        let timed = group.iter().filter_map(|request| match request {
            Request::Measurement(reading, Place::At(time)) => Some((*time, *reading)),
            _ => None,
        });
        let (times, readings): (Vec<_>, Vec<_>) = timed.unzip();
        self.put(&times, &readings)
    }

    #[inline]
    fn one(&mut self, request: &mut Request) -> Result<()> {
        match *request {
            Request::Open(ref open) => {
                self.applied.replies.push(ReplyEntry::PreviousCount(open.previous_count));
                self.open()
            }
            Request::Length => self.open(),
            Request::Describe => self.describe(),
            Request::Measurement(reading, place) => match place {
                Place::End => self.append(self.len(), &[reading]),
                Place::From(position) => self.append(position.index(), &[reading]),
                Place::At(time) => self.put(&[time], &[reading]),
            }
            .map_err(Error::without_item),
            Request::Query(k, end) => {
                let end = self.window_end(end)?;
                self.applied.replies.push_queries(ReplyEntry::Query { k, end }, 1, end);
                Ok(())
            }
            Request::Burst(ref mut burst) => self.burst(std::mem::take(burst)),
            Request::Upkeep(ref upkeep) => self.upkeep(upkeep),
        }
    }

    fn open(&mut self) -> Result<()> {
        if self.session.options.needs_times() {
            self.series.plan_describe(&self.session.options)?;
        }
        let len = self.len();
        let opened = Reply::Opened { len, id: self.id.filter(|_| len > 0) };
        self.applied.replies.push(ReplyEntry::Ready(opened));
        Ok(())
    }

    fn describe(&mut self) -> Result<()> {
        if self.series.len() == 0 {
            let message = "there is no such series yet, and metadata alone makes none: send a reading with it";
            return Err(Error::new(Reason::InvalidRequest, message));
        }
        if let Some(metadata) = self.series.plan_describe(&self.session.options)? {
            let change = Change::Describe(metadata.into());
            let history =
                self.series.plan_history(Some(&change), &[], &self.session.options.author);
            for change in std::iter::once(change).chain(history.into_iter().flatten()) {
                Arc::make_mut(self.series).apply(&change).expect(PLANNED);
                self.applied.changes.push(change);
            }
        }
        Ok(())
    }

    fn upkeep(&mut self, upkeep: &Upkeep) -> Result<()> {
        let (reading_count, changes) =
            self.series.plan_upkeep(upkeep, &self.session.options.author)?;
        if !upkeep.dry_run && !changes.is_empty() {
            let mut changed = Series::clone(self.series);
            changes.iter().for_each(|change| changed.apply(change).expect(PLANNED));
            // The others add no more than an entry, and trimming is a way out of a full memory.
            if matches!(upkeep.operation, Operation::Invalidate(_)) {
                self.headroom.check(false, changed.heap_bytes())?;
            }
            self.applied.replies.bind(self.series);
            self.applied.replaced_bytes += self.series.heap_bytes();
            *self.series = Arc::new(changed);
            self.applied.changes.extend(changes);
        }
        self.applied.replies.push(ReplyEntry::Ready(Reply::Changed { reading_count }));
        Ok(())
    }

    /// The readings go in first. No query can then fail, and none looks past its own end.
    fn burst(&mut self, burst: Burst) -> Result<()> {
        let Burst { readings, place, queries, must_be_new } = burst;
        let (first, times) = match place {
            Place::From(position) => (Some(position.index()), Vec::new()),
            Place::At(times) => (None, times),
            Place::End => (None, Vec::new()),
        };
        let must_fit = first.is_some() || !readings.is_empty();
        let first = first.unwrap_or(self.len());
        if !times.is_empty() {
            self.put(&times, &readings)?;
        } else if must_fit {
            if must_be_new {
                self.series.check_new(self.omitted, first, &readings)?;
            }
            self.append(first, &readings)?;
        }
        if !queries.is_empty() {
            let end =
                if times.is_empty() { first + readings.len() } else { self.session.last_position };
            let count = queries.len();
            self.applied.replies.push_queries(
                ReplyEntry::Burst { queries, first, times },
                count,
                end,
            );
        }
        Ok(())
    }

    #[inline]
    fn window_end(&self, end: WindowEnd) -> Result<usize> {
        match end {
            WindowEnd::Latest => Ok(self.series.len()),
            WindowEnd::After(end) => check_end(end, self.series.len()).map(|()| end),
            WindowEnd::Through(_) if self.series.len() == 0 => Ok(0),
            WindowEnd::Through(time) => {
                Ok(self.series.timing("last_time")?.timeline.count_before(time.nanos() + 1))
            }
        }
    }

    #[inline]
    fn append(&mut self, first: usize, readings: &[Reading]) -> Result<()> {
        if self.session.options.needs_times() {
            let message = "with metadata or replace, each reading needs a time";
            return Err(Error::new(Reason::WrongSeriesKind, message));
        }
        let new = self.series.plan_append(self.omitted, first, readings)?;
        if !new.is_empty() {
            let after = self.len();
            self.grow(new.len(), |series| series.append(new))?;
            match self.applied.changes.last_mut() {
                Some(Change::Append { readings, .. }) => readings.extend_from_slice(new),
                _ if self.id.is_none() => {}
                _ => self.applied.changes.push(Change::Append { after, readings: new.to_vec() }),
            }
        }
        if !readings.is_empty() {
            self.session.reading_count += readings.len() as u64;
            self.session.last_position = first + readings.len();
        }
        Ok(())
    }

    /// There is at least one reading.
    fn put(&mut self, times: &[Time], readings: &[Reading]) -> Result<()> {
        let (options, skipped) = (&self.session.options, &mut self.applied.skipped);
        let changes = self.series.plan_put(options, times, readings, skipped)?;
        let mut added = 0;
        if let [_, Some(Change::Put { times: new, .. }), ..] = &changes {
            let first = self.series.count_before(new[0].nanos());
            added = new.len();
            if self.applied.replies.depend_on(first) {
                self.applied.replies.bind(self.series);
                self.applied.snapshot_bytes += self.series.heap_bytes().min(SNAPSHOT_BYTES);
            }
            if first < self.series.index.sealed() {
                self.applied.replaced_bytes += self.series.heap_bytes().min(added * SNAPSHOT_BYTES);
            }
        }
        if changes.iter().any(Option::is_some) {
            self.grow(added, |series| {
                for change in changes.iter().flatten() {
                    series.apply(change).expect(PLANNED);
                }
            })?;
        }
        if self.id.is_some() {
            self.applied.changes.extend(changes.into_iter().flatten());
        }
        self.session.options.metadata = None;
        self.session.reading_count += readings.len() as u64;
        self.session.last_position =
            self.omitted + self.series.count_before(times[times.len() - 1].nanos()) + 1;
        Ok(())
    }

    /// Makes a change that adds up to `added` readings, if there is headroom for it.
    #[inline]
    fn grow(&mut self, added: usize, change: impl FnOnce(&mut Series)) -> Result<()> {
        limits::check(self.len() + added, limits::SERIES_READINGS, "readings in a series")?;
        self.headroom.check(
            self.id.is_none(),
            self.series.heap_bytes() + self.applied.snapshot_bytes + size_of::<Reading>() * added,
        )?;
        if added <= SMALL_WRITE {
            change(Arc::make_mut(self.series));
        } else {
            let mut grown = Series::clone(self.series);
            change(&mut grown);
            self.headroom.check(self.id.is_none(), grown.heap_bytes())?;
            *self.series = Arc::new(grown);
        }
        Ok(())
    }
}

impl Headroom {
    #[inline]
    pub(super) fn check(self, is_private: bool, bytes: usize) -> Result<()> {
        if is_private {
            limits::check(bytes, limits::PRIVATE_SERIES_BYTES, "bytes in a private series")?;
        }
        if bytes > self.series_bytes {
            let message = "the server has reached its memory budget and takes no new readings";
            return Err(Error::new(Reason::MemoryFull, message));
        }
        Ok(())
    }
}
