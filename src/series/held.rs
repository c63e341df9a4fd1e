//! What memory holds of a series: all of it or, once it is evicted, a suffix.
//!
//! A suffix is a [`Series`] of the latest readings, so writes to it run the same code as any others.
//! That series never leaves this file, except as an [`Excerpt`]. So nothing can take it for the whole.

use std::sync::{Arc, Weak};

use super::{
    Annotations, Applied, ENTRY_BYTES, Headroom, Series, Session, Stored, Timing, session::PLANNED,
};
use crate::model::{
    Change, Error, Place, Reading, Request, Result, SeriesId, SeriesName, SessionOptions, Step,
    Summary, Time, limits,
};

/// An evicted series keeps the readings this close to its last one,
const RECENT_NANOS: i64 = 3 * Step::DAY.nanos();
/// but no fewer and no more than these.
const FEWEST_RECENT: usize = if cfg!(test) { 8 } else { 64 };
const MOST_RECENT: usize = if cfg!(test) { 300 } else { 8_192 };
/// What it keeps when even that is too much. With more than one, a reading that a wrong clock has
/// stamped far ahead does not make every later write a late one.
const LAST_READINGS: usize = 4;
/// About the most memory that a reading takes, with its time.
const READING_BYTES: usize = 24;

/// How much of a series an eviction leaves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keep {
    Recent,
    Last,
}

/// A version of a stored series, as far as memory holds it.
#[derive(Clone)]
pub(crate) struct Version {
    pub(crate) name: SeriesName,
    pub(crate) id: SeriesId,
    pub(crate) held: Held,
}

/// A whole series or a suffix of one, which is never empty. Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Held {
    series: Arc<Series>,
    omitted: Option<Arc<Omitted>>,
}

/// The readings before a suffix.
#[derive(Clone)]
struct Omitted {
    len: usize,
    present: usize,
    invalidated: usize,
    first_time: Option<Time>,
    last_time: Option<Time>,
    /// The memory and the length of the series when it was last whole.
    whole: (usize, usize),
    /// The suffix is shortened again once it is this long.
    longest: usize,
}

/// The readings of a series from some time on, and perhaps no earlier ones.
pub(crate) struct Excerpt {
    stored: Stored,
    omitted: Option<Arc<Omitted>>,
}

impl Excerpt {
    /// As a series of their own, with the same metadata, last reading and invalidations. Its
    /// length, positions, first time and history say nothing about the real one.
    pub(crate) fn as_shorter_series(&self) -> &Stored {
        &self.stored
    }

    pub(crate) fn whole(&self) -> Option<&Stored> {
        self.omitted.is_none().then_some(&self.stored)
    }

    /// As [`Held::holds_since`].
    pub(crate) fn holds_since(&self, from: Time) -> bool {
        self.omitted.as_ref().is_none_or(|omitted| omitted.ends_before(from))
    }
}

impl Omitted {
    /// An untimed series has no reading at any time.
    #[inline]
    fn ends_before(&self, time: Time) -> bool {
        self.last_time < Some(time)
    }
}

impl From<Stored> for Version {
    fn from(Stored { name, id, series }: Stored) -> Self {
        Self { name, id, held: Held { series, omitted: None } }
    }
}

impl Version {
    /// Its memory, with its name and its entries in maps.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        ENTRY_BYTES + self.held.heap_bytes()
    }

    pub(crate) fn whole(&self) -> Option<Stored> {
        let series = self.held.whole()?.clone();
        Some(Stored { name: self.name.clone(), id: self.id, series })
    }

    pub(crate) fn excerpt(self) -> Excerpt {
        let Self { name, id, held: Held { series, omitted } } = self;
        Excerpt { stored: Stored { name, id, series }, omitted }
    }
}

impl Held {
    /// About how much memory so many readings add.
    #[inline]
    pub(crate) fn growth_bytes(readings: usize) -> usize {
        READING_BYTES * readings
    }

    /// The same at worst: in a new series, with values that are all distinct.
    pub(crate) fn most_growth_bytes(readings: usize) -> usize {
        4 * ENTRY_BYTES + 3 * READING_BYTES * readings
    }

    /// Of the whole series.
    pub(crate) fn summary(&self, name: &SeriesName, id: SeriesId) -> Summary {
        let own = self.series.summary(name, id);
        let Some(omitted) = &self.omitted else { return own };
        Summary {
            len: omitted.len + own.len,
            present: omitted.present + own.present,
            invalidated: omitted.invalidated + own.invalidated,
            first_time: omitted.first_time,
            bytes: self.whole_bytes(),
            ..own
        }
    }

    #[inline]
    pub(crate) fn whole(&self) -> Option<&Arc<Series>> {
        self.omitted.is_none().then_some(&self.series)
    }

    /// Of the whole series.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.omitted_len() + self.series.len()
    }

    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        self.series.heap_bytes() + self.omitted.as_ref().map_or(0, |_| 2 * size_of::<Omitted>())
    }

    /// About how much memory the whole series takes.
    #[inline]
    fn whole_bytes(&self) -> usize {
        let Some(omitted) = &self.omitted else { return ENTRY_BYTES + self.heap_bytes() };
        omitted.whole.0 + READING_BYTES * (self.len() - omitted.whole.1)
    }

    /// Whether a snapshot of it is in use, so that evicting it would free nothing.
    #[inline]
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.series) > 1
    }

    /// Tells for how long its readings stay in memory.
    pub(crate) fn downgrade(&self) -> Weak<Series> {
        Arc::downgrade(&self.series)
    }

    #[inline]
    pub(crate) fn lacks_summaries(&self) -> bool {
        self.omitted.is_none() && self.series.lacks_summaries()
    }

    /// Whether it has every reading that is stamped at `from` or later.
    #[inline]
    pub(crate) fn holds_since(&self, from: Time) -> bool {
        self.omitted.as_ref().is_none_or(|omitted| omitted.ends_before(from))
    }

    /// Whether `requests` depend on no omitted reading, and leave the whole series within
    /// `most_bytes`. If not, the series has to be loaded first.
    #[inline]
    pub(crate) fn admits(&self, requests: &[Request], most_bytes: usize) -> bool {
        let Some(omitted) = &self.omitted else { return true };
        let holds = |request: &Request| match request {
            Request::Open(_) | Request::Length | Request::Describe => true,
            Request::Query(..) | Request::Upkeep(_) => false,
            Request::Measurement(_, place) => match place {
                Place::End => true,
                Place::From(first) => first.index() >= omitted.len,
                Place::At(time) => self.holds_since(*time),
            },
            Request::Burst(burst) if !burst.queries.is_empty() => false,
            Request::Burst(burst) => match &burst.place {
                Place::End => true,
                Place::From(first) => first.index() >= omitted.len,
                Place::At(times) => times.iter().all(|&time| self.holds_since(time)),
            },
        };
        requests.iter().all(holds)
            && self.has_room(requests.iter().map(Request::reading_count).sum(), most_bytes)
    }

    /// Whether it admits readings at `times`, and can take them without a long computation.
    #[inline]
    pub(crate) fn takes_quickly(&self, times: &[Time], most_bytes: usize) -> bool {
        let is_admitted = self.omitted.is_none()
            || (times.iter().all(|&time| self.holds_since(time))
                && self.has_room(times.len(), most_bytes));
        is_admitted
            && self.len() + times.len() <= limits::SERIES_READINGS
            && !Session::is_slow_put(&self.series, times)
    }

    fn has_room(&self, readings: usize, most_bytes: usize) -> bool {
        readings == 0 || self.whole_bytes() + READING_BYTES * readings <= most_bytes
    }

    pub(crate) fn is_slow(&self, requests: &[Request]) -> bool {
        Session::is_slow(&self.series, requests)
    }

    /// As [`Session::apply`], for requests that it [admits](Self::admits).
    pub(crate) fn apply(
        &mut self,
        session: &mut Session,
        id: Option<SeriesId>,
        headroom: Headroom,
        requests: Vec<Request>,
    ) -> Applied {
        assert!(self.admits(&requests, usize::MAX), "the requests need the whole series");
        let omitted = self.omitted_len();
        let applied = session.apply_to_suffix(&mut self.series, omitted, id, headroom, requests);
        self.stay_short();
        applied
    }

    /// The changes for readings that it [takes quickly](Self::takes_quickly). Conflicts that are
    /// skipped go to `skipped`, each with its index.
    #[inline]
    pub(crate) fn plan_put(
        &self,
        options: &SessionOptions,
        times: &[Time],
        readings: &[Reading],
        skipped: &mut Vec<(usize, Error)>,
    ) -> Result<[Option<Change>; 4]> {
        self.series.plan_put(options, times, readings, skipped)
    }

    /// Makes the next of those changes, in place unless a snapshot is in use.
    #[inline]
    pub(crate) fn apply_planned(&mut self, change: &Change) {
        Arc::make_mut(&mut self.series).apply(change).expect(PLANNED);
        self.stay_short();
    }

    /// What its next eviction leaves, unless it is too short for one.
    #[inline]
    pub(crate) fn next_eviction(&self) -> Option<Keep> {
        match self.series.len() {
            len if len > FEWEST_RECENT && self.omitted.is_none() => Some(Keep::Recent),
            len => (len > LAST_READINGS).then_some(Keep::Last),
        }
    }

    /// The suffix that the [next eviction](Self::next_eviction) leaves.
    pub(crate) fn evicted(&self, keep: Keep) -> Self {
        self.last(self.kept(keep).min(self.series.len() - 1))
    }

    fn kept(&self, keep: Keep) -> usize {
        let series = &*self.series;
        let last_time = series.times(series.len() - 1..series.len()).pop();
        let recent = last_time.map_or(0, |last| {
            series.len() - series.count_before(last.nanos().saturating_sub(RECENT_NANOS))
        });
        match keep {
            Keep::Recent => recent.clamp(FEWEST_RECENT, MOST_RECENT),
            Keep::Last => LAST_READINGS,
        }
    }

    /// `kept` is fewer readings than it has.
    fn last(&self, kept: usize) -> Self {
        let (series, start) = (&*self.series, self.series.len() - kept);
        let last_time = series.times(start - 1..start).pop();
        let since = last_time.map_or(i64::MIN, |time| time.nanos() + 1);
        let before = self.omitted.as_deref();
        let omitted = Omitted {
            len: self.omitted_len() + start,
            present: before.map_or(0, |it| it.present) + series.index.present(0..start),
            invalidated: before.map_or(0, |it| it.invalidated)
                + series.invalidated_count(&(i64::MIN..since)),
            first_time: before.map_or_else(|| series.times(0..1).pop(), |it| it.first_time),
            last_time,
            whole: before.map_or((self.whole_bytes(), self.len()), |it| it.whole),
            longest: longest(kept),
        };
        Self { series: Arc::new(series.suffix(start, since)), omitted: Some(omitted.into()) }
    }

    #[inline]
    fn omitted_len(&self) -> usize {
        self.omitted.as_ref().map_or(0, |omitted| omitted.len)
    }

    /// Drops the readings of a suffix that are no longer recent, once enough have been added.
    #[inline]
    fn stay_short(&mut self) {
        let len = self.series.len();
        let Some(omitted) = self.omitted.as_ref().filter(|it| len >= it.longest) else { return };
        match self.kept(Keep::Recent) {
            kept if kept < len => *self = self.last(kept),
            _ => {
                let omitted = Omitted { longest: longest(len), ..Omitted::clone(omitted) };
                self.omitted = Some(omitted.into());
            }
        }
    }
}

fn longest(kept: usize) -> usize {
    kept + (kept / 4).max(FEWEST_RECENT / 2)
}

impl Series {
    /// A copy of the readings from the index `start` on. Of the invalidations and the history, it
    /// has what writes at the stamp `since` or later depend on.
    fn suffix(&self, start: usize, since: i64) -> Self {
        let range = start..self.len();
        let Some(timing) = &self.timing else { return Self::untimed(&self.readings(range)) };
        let annotations = timing.annotations.as_ref().map(|it| {
            let mut kept = Annotations { history: it.history.latest(), ..Annotations::default() };
            for invalidation in self.invalidations_in(&(since..i64::MAX)) {
                kept.invalidations.set(&invalidation.stamps, Some(&invalidation.reason));
            }
            Arc::new(kept)
        });
        let timing = Timing { metadata: timing.metadata.clone(), annotations, ..Timing::default() };
        let mut suffix = Self { timing: Some(timing.into()), ..Self::default() };
        suffix.put(&self.times(range.clone()), &self.raw_readings(range));
        suffix
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::model::{Burst, Decimal, OnConflict, Operation, Position, TimeRange, Upkeep};

    const ID: SeriesId = SeriesId(1);

    fn hour(number: i64) -> Time {
        Time::from_nanos((number * Step::HOUR.nanos()).into()).unwrap()
    }

    /// Mostly new readings after the first `len`, but also resends, corrections and invalidations.
    fn request(seed: u64, is_timed: bool, len: i64) -> Vec<Request> {
        let mut rng = Rng::with_seed(seed);
        let start = (len - rng.choice([0, 0, 0, 0, 2, 50, 200]).unwrap()).max(0);
        let indexes = start..start + rng.choice([1, 1, 3, 40]).unwrap();
        if is_timed && len > 0 && rng.u8(..12) == 0 {
            let range = TimeRange { start: Some(hour(start)), end: Some(hour(indexes.end + 9)) };
            let operation = Operation::Invalidate(range);
            return vec![Request::Upkeep(
                Upkeep { operation, reason: "wet".into(), dry_run: false }.into(),
            )];
        }
        let shift = i64::from(rng.u8(..9) == 0);
        let value =
            |at: i64| Decimal::from_scaled(at + shift, 0).ok().filter(|_| at % 7 > 0).into();
        let place = match is_timed {
            true => Place::At(indexes.clone().map(hour).collect()),
            false => Place::From(Position::new(start + 1).unwrap()),
        };
        let burst = Burst { readings: indexes.map(value).collect(), place, ..Burst::default() };
        vec![Request::Burst(burst.into()), Request::Length]
    }

    #[test]
    fn a_write_that_a_suffix_admits_does_what_it_would_to_the_whole_series() {
        let (name, room) = ("s".parse().unwrap(), Headroom { series_bytes: usize::MAX });
        let (mut rng, mut on_suffix) = (Rng::with_seed(1), 0);
        for on_conflict in [OnConflict::Refuse, OnConflict::Skip, OnConflict::Replace] {
            let (mut whole, mut held) = (Held::default(), Held::default());
            for _ in 0..400 {
                let (seed, len) = (rng.u64(..), whole.len() as i64);
                let requests = || request(seed, on_conflict != OnConflict::Refuse, len);
                if let Some(keep) = held.next_eviction().filter(|_| rng.u8(..3) == 0) {
                    held = held.evicted(keep);
                }
                if !held.admits(&requests(), usize::MAX) {
                    held = whole.clone();
                }
                on_suffix += usize::from(held.whole().is_none());
                let [expected, found] = [&mut whole, &mut held].map(|it| {
                    let mut session =
                        Session::new(SessionOptions { on_conflict, ..Default::default() });
                    let Applied { replies, changes, skipped, error, .. } =
                        it.apply(&mut session, Some(ID), room, requests());
                    let summary = Summary { bytes: 0, ..it.summary(&name, ID) };
                    (replies.answer(&mut 0), changes, format!("{skipped:?} {error:?}"), summary)
                });
                assert_eq!(found, expected);
            }
        }
        assert!(on_suffix > 300, "{on_suffix}");
    }
}
