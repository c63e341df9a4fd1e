//! What can be asked of a series, and what comes back.

use std::{ops::Range, sync::Arc};

use super::{
    Author, Decimal, Error, Metadata, Reading, Reason, Result, SeriesId, SeriesName, Time,
    TimeRange, Upkeep,
};

/// A place in a series, counted from 1 as callers do. Here it meets indexes, which count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position(usize);

impl Position {
    #[inline]
    pub(crate) fn new(position: i64) -> Result<Self> {
        match usize::try_from(position) {
            Ok(position @ 1..) => Ok(Self(position - 1)),
            _ => Err(refusal(Reason::InvalidRange, move || {
                format!("positions start at 1, found {position}")
            })),
        }
    }

    /// How many positions come before this one.
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0
    }

    /// The indexes of the positions `first` to `last`, both included.
    #[inline]
    pub(crate) fn range(first: i64, last: i64) -> Result<Range<usize>> {
        let range = Self::new(first)?.index()..Self::new(last)?.index() + 1;
        if range.is_empty() {
            let message = move || format!("the range {first} to {last} ends before it starts");
            return Err(refusal(Reason::InvalidRange, message));
        }
        Ok(range)
    }
}

/// Refuses an `end` that lies past the `len` positions that there are.
#[inline]
pub(crate) fn check_end(end: usize, len: usize) -> Result<()> {
    if end <= len {
        return Ok(());
    }
    Err(refusal(Reason::PastEnd, move || format!("position {end} is past the last one, {len}")))
}

/// Keeps the making of a message out of the checks, so that they are inlined in a loop over queries.
#[cold]
#[inline(never)]
fn refusal(reason: Reason, message: impl FnOnce() -> String) -> Error {
    Error::new(reason, message())
}

/// A stretch of a series.
#[derive(Clone, Debug)]
pub(crate) enum Extent {
    Indexes(Range<usize>),
    Times(TimeRange),
}

/// How many readings in `extent` are above `threshold`?
#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub(crate) extent: Extent,
    pub(crate) threshold: Decimal,
}

/// The answers to a batch of queries, one entry for each in both lists.
#[derive(Debug, Default)]
pub(crate) struct Counts {
    pub(crate) above: Vec<usize>,
    pub(crate) present: Vec<usize>,
}

/// A day of several points: the sum of their readings and how many they are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DayTotal {
    pub(crate) sum: Reading,
    pub(crate) points: u32,
}

/// Where readings go. `T` is one time, or a time for each reading.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Place<T> {
    #[default]
    End,
    From(Position),
    At(T),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum WindowEnd {
    Latest,
    /// After this many positions.
    After(usize),
    Through(Time),
}

/// Readings and window queries that are applied whole or not at all.
#[derive(Clone, Debug, Default)]
pub(crate) struct Burst {
    pub(crate) readings: Vec<Reading>,
    /// With queries, times ascend.
    pub(crate) place: Place<Vec<Time>>,
    pub(crate) queries: Vec<BurstQuery>,
    /// It is not a resend, so no reading may have one of its positions yet.
    pub(crate) must_be_new: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BurstQuery {
    pub(crate) k: u64,
    /// At most the number of the burst's readings.
    pub(crate) readings_before: usize,
}

/// One step of a stream.
#[derive(Debug)]
pub(crate) enum Request {
    Open(Box<Open>),
    /// Asks for the series' length and id. It is answered like an `Open`.
    Length,
    /// Stores the metadata without waiting for a reading.
    Describe,
    Measurement(Reading, Place<Time>),
    Query(u64, WindowEnd),
    Burst(Box<Burst>),
    /// Never on a stream. It is answered with [`Reply::Changed`].
    Upkeep(Box<Upkeep>),
}

impl Request {
    /// How many readings and queries it holds.
    pub(crate) fn item_count(&self) -> usize {
        match self {
            Self::Burst(burst) => 1 + burst.readings.len() + burst.queries.len(),
            _ => 1,
        }
    }

    pub(crate) fn reading_count(&self) -> usize {
        match self {
            Self::Measurement(..) => 1,
            Self::Burst(burst) => burst.readings.len(),
            Self::Open(_) | Self::Length | Self::Describe | Self::Query(..) | Self::Upkeep(_) => 0,
        }
    }
}

/// The stored series that a stream is about, and how it is written.
#[derive(Clone, Debug)]
pub(crate) struct Open {
    pub(crate) series: SeriesName,
    pub(crate) options: SessionOptions,
    /// The r of the first query.
    pub(crate) previous_count: u64,
}

/// What holds for all the requests of one stream, or of one append.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SessionOptions {
    pub(crate) metadata: Option<Arc<Metadata>>,
    pub(crate) on_conflict: OnConflict,
    pub(crate) author: Author,
}

/// What becomes of a reading that differs from the one stored at its time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum OnConflict {
    /// Its whole request is refused.
    #[default]
    Refuse,
    /// It is reported, and the other readings are stored.
    Skip,
    Replace,
}

impl SessionOptions {
    /// Whether they make sense only on a timed series.
    #[inline]
    pub(crate) fn needs_times(&self) -> bool {
        self.on_conflict == OnConflict::Replace || self.metadata.is_some()
    }
}

/// One event of a stream.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    Opened { len: usize, id: Option<SeriesId> },
    Ack { reading_count: u64, last_position: usize, id: SeriesId },
    Answer { count: usize, present: usize, sum_nanos: i128, last_position: usize },
    Answers(Vec<i64>),
    Changed { reading_count: usize },
}
