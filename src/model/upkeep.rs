//! Looking after a timed series: what an operator can ask for, and what its history says of it.

use std::{ops::Range, sync::Arc};

use super::{Error, Metadata, Reason, Result, Time, TimeRange, limits, quoted};

/// Who writes, for the history.
#[derive(Clone, Debug)]
pub(crate) struct Author {
    /// The name of the token.
    pub(crate) token: Arc<str>,
    /// Whether the token may add to the series, but not change what is stored.
    pub(crate) is_append_only: bool,
    /// Called only when there is something to record, so that a plain append does not pay for it.
    pub(crate) clock: fn() -> Time,
}

impl PartialEq for Author {
    fn eq(&self, other: &Self) -> bool {
        (&self.token, self.is_append_only) == (&other.token, other.is_append_only)
    }
}

impl Default for Author {
    fn default() -> Self {
        Self { token: Arc::default(), is_append_only: false, clock: || Time::MIN }
    }
}

/// Stamps whose readings are in no count, whenever they arrive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Invalidation {
    /// In nanoseconds. Unlike a [`TimeRange`], it holds the same readings whichever end of their
    /// intervals the stamps mark. An open end is the least or the greatest `i64`.
    pub(crate) stamps: Range<i64>,
    pub(crate) reason: Arc<str>,
}

/// An operator's request about one timed series.
#[derive(Clone, Debug)]
pub(crate) struct Upkeep {
    pub(crate) operation: Operation,
    /// Passed through [`Upkeep::check_reason`]. It may be empty.
    pub(crate) reason: Arc<str>,
    /// Only count the readings that it would change.
    pub(crate) dry_run: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Operation {
    Invalidate(TimeRange),
    Undo(TimeRange),
    /// Takes these fields from the metadata, whether it declares them or not.
    Set(Metadata, Vec<MetadataField>),
    /// Deletes the readings that belong before this time.
    Trim(Time),
}

impl Upkeep {
    pub(crate) fn check_reason(text: &str) -> Result<Arc<str>> {
        limits::check(text.len(), limits::REASON_BYTES, "bytes in the reason")?;
        if text.contains(char::is_control) {
            let message =
                format!("a reason must have no control characters, found {}", quoted(text));
            return Err(Error::new(Reason::InvalidRequest, message));
        }
        Ok(text.trim().into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MetadataField {
    Station,
    Pollutant,
    Unit,
    Step,
    Zone,
    Stamps,
}

impl MetadataField {
    pub(crate) const ALL: [Self; 6] =
        [Self::Station, Self::Pollutant, Self::Unit, Self::Step, Self::Zone, Self::Stamps];

    pub(crate) fn as_str(self) -> &'static str {
        ["station", "pollutant", "unit", "step", "zone", "stamps"][self as usize]
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|field| field.as_str() == name)
    }

    /// `None` if `metadata` does not declare it.
    pub(crate) fn text(self, metadata: &Metadata) -> Option<String> {
        match self {
            Self::Station => metadata.station.clone(),
            Self::Pollutant => metadata.pollutant.as_ref().map(ToString::to_string),
            Self::Unit => metadata.unit.as_ref().map(ToString::to_string),
            Self::Step => metadata.step.as_ref().map(ToString::to_string),
            Self::Zone => metadata.zone.as_ref().map(ToString::to_string),
            Self::Stamps => metadata.stamps.as_ref().map(ToString::to_string),
        }
    }

    pub(crate) fn copy(self, from: &Metadata, to: &mut Metadata) {
        match self {
            Self::Station => to.station.clone_from(&from.station),
            Self::Pollutant => to.pollutant.clone_from(&from.pollutant),
            Self::Unit => to.unit.clone_from(&from.unit),
            Self::Step => to.step = from.step,
            Self::Zone => to.zone.clone_from(&from.zone),
            Self::Stamps => to.stamps = from.stamps,
        }
    }
}

/// What an entry of the history records. The numbers are those of the API and of stored data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Invalidate = 1,
    Undo = 2,
    Set = 3,
    Trim = 4,
    /// A write replaced or withdrew stored readings.
    Correct = 5,
    /// A write filled in metadata that the series lacked.
    Declare = 6,
}

impl Action {
    pub(crate) fn from_number(number: i32) -> Option<Self> {
        let all =
            [Self::Invalidate, Self::Undo, Self::Set, Self::Trim, Self::Correct, Self::Declare];
        all.into_iter().find(|&action| action as i32 == number)
    }

    pub(crate) fn as_str(self) -> &'static str {
        ["invalidate", "undo", "set", "trim", "correct", "declare"][self as usize - 1]
    }

    /// Whether it is a side effect of a write, and not an [`Operation`]. The history limits the two
    /// kinds apart, so that no device can push out what an operator did.
    pub(crate) fn is_automatic(self) -> bool {
        matches!(self, Self::Correct | Self::Declare)
    }

    /// How many entries of its kind a history keeps.
    pub(crate) fn entries_kept(self) -> usize {
        if self.is_automatic() { limits::HISTORY_WRITES } else { limits::HISTORY_OPERATIONS }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HistoryEntry {
    /// From 1 in each series. An entry replaces an earlier one with its number.
    pub(crate) number: u64,
    pub(crate) action: Action,
    pub(crate) time: Time,
    /// Later than `time` if the entry stands for several corrections.
    pub(crate) last_time: Time,
    pub(crate) token: Arc<str>,
    /// As it was asked for. Of corrections, the first stamp and the last, both included.
    pub(crate) range: TimeRange,
    pub(crate) reading_count: u64,
    pub(crate) reason: Arc<str>,
    /// Before and after, if the metadata changed.
    pub(crate) metadata: Option<Box<[Metadata; 2]>>,
}
