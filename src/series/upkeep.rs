//! Checks an operator's request against a series, and works out its changes.

use std::sync::Arc;

use super::{History, Series};
use crate::model::{
    Action, Author, Change, Error, HistoryEntry, Invalidation, Metadata, Operation, Reason, Result,
    Time, TimeRange, Upkeep, limits,
};

impl Series {
    /// How many readings `upkeep` changes, and its changes. A repeat has none, so it is safe.
    pub(super) fn plan_upkeep(
        &self,
        upkeep: &Upkeep,
        author: &Author,
    ) -> Result<(usize, Vec<Change>)> {
        if self.len() == 0 {
            return Err(Error::new(Reason::SeriesNotFound, "there is no such series"));
        }
        let (action, range, what) = match upkeep.operation {
            Operation::Invalidate(range) => (Action::Invalidate, range, "an invalidation"),
            Operation::Undo(range) => (Action::Undo, range, "an invalidation"),
            Operation::Set(..) => (Action::Set, TimeRange::default(), "metadata"),
            Operation::Trim(end) => {
                (Action::Trim, TimeRange { start: None, end: Some(end) }, "trimming")
            }
        };
        let timing = self.timing(what)?;
        let (stamps, reason) = (timing.stamps(range), upkeep.reason.clone());
        if stamps.is_empty() {
            return Err(Error::new(Reason::InvalidRange, "the range ends where it starts"));
        }
        let (span, touched) = (self.stamped(&stamps), self.invalidations_in(&stamps));
        let (count, change) = match &upkeep.operation {
            Operation::Invalidate(_) => {
                let is_repeat = matches!(touched, [only] if only.reason == reason
                    && only.stamps.start <= stamps.start && stamps.end <= only.stamps.end);
                let new = Invalidation { stamps, reason: reason.clone() };
                (self.index.present(span), (!is_repeat).then_some(Change::Invalidate(new)))
            }
            Operation::Undo(_) => {
                let count = self.invalidated_count(&stamps);
                (count, (!touched.is_empty()).then_some(Change::Restore(stamps)))
            }
            Operation::Set(given, fields) => {
                let mut new = Metadata::clone(&timing.metadata);
                fields.iter().for_each(|field| field.copy(given, &mut new));
                (0, (new != *timing.metadata).then(|| Change::Describe(new.into())))
            }
            Operation::Trim(_) if span.len() == self.len() => {
                let message = "that would leave no reading; delete the series instead";
                return Err(Error::new(Reason::InvalidRange, message));
            }
            Operation::Trim(_) => {
                (span.len(), (!span.is_empty()).then_some(Change::Trim(stamps.end)))
            }
        };
        let Some(change) = change else { return Ok((count, Vec::new())) };
        self.check_invalidation_limit(&change)?;
        let entry = HistoryEntry {
            range,
            reading_count: count as u64,
            reason,
            ..self.entry_for(&change, action, author)
        };
        Ok((count, vec![change, Change::History(entry.into())]))
    }

    /// An undo in the middle of a range makes two, so it can pass the limit as well.
    fn check_invalidation_limit(&self, change: &Change) -> Result<()> {
        let (stamps, added) = match change {
            Change::Invalidate(new) => (&new.stamps, 1),
            Change::Restore(stamps) => (stamps, 0),
            _ => return Ok(()),
        };
        let touched = self.invalidations_in(stamps);
        let ends = usize::from(touched.first().is_some_and(|it| it.stamps.start < stamps.start))
            + usize::from(touched.last().is_some_and(|it| it.stamps.end > stamps.end));
        let count = self.invalidations().len() - touched.len() + ends + added;
        limits::check(count, limits::INVALIDATIONS, "invalidated ranges in a series")
    }

    /// The next entry of the history, with the metadata before and after `change` if that has any.
    pub(super) fn entry_for(&self, change: &Change, action: Action, by: &Author) -> HistoryEntry {
        let metadata = match (change, self.metadata()) {
            (Change::Describe(new), Some(old)) => Some([old.clone(), (**new).clone()].into()),
            _ => None,
        };
        HistoryEntry { metadata, ..self.history_or_empty().next_entry(action, by) }
    }

    /// The entries for a write that makes the change `describe`, and corrects the readings at the
    /// ascending `corrected`. The metadata that a series starts with is no change.
    #[inline]
    pub(super) fn plan_history(
        &self,
        describe: Option<&Change>,
        corrected: &[Time],
        author: &Author,
    ) -> [Option<Change>; 2] {
        let describe = describe.filter(|_| self.len() > 0);
        if describe.is_none() && corrected.is_empty() {
            return [None, None];
        }
        let declared = describe.map(|it| Arc::new(self.entry_for(it, Action::Declare, author)));
        let mut history = self.history_or_empty();
        declared.iter().for_each(|entry| history.insert(entry.clone()));
        let correction = (!corrected.is_empty()).then(|| history.correction(author, corrected));
        [declared, correction.map(Arc::new)].map(|entry| entry.map(Change::History))
    }

    /// Oldest first.
    pub(crate) fn history(&self) -> Vec<Arc<HistoryEntry>> {
        self.annotations().map(|it| it.history.entries()).unwrap_or_default()
    }

    pub(crate) fn has_history(&self) -> bool {
        self.annotations().is_some()
    }

    /// Whether an operator has invalidated, trimmed or set anything.
    pub(crate) fn has_operations(&self) -> bool {
        let annotations = self.annotations();
        !self.invalidations().is_empty()
            || annotations.is_some_and(|it| it.history.has_operations())
    }

    fn history_or_empty(&self) -> History {
        self.annotations().map(|it| it.history.clone()).unwrap_or_default()
    }
}
