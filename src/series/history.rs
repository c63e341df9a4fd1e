//! Who changed a series, when and why.

use std::{collections::VecDeque, sync::Arc};

use crate::model::{Action, Author, HistoryEntry, Step, Time, TimeRange};

/// A token's corrections within this time of the first share an entry.
const MERGED_NANOS: u64 = Step::DAY.nanos() as u64;

/// Cheap to clone.
#[derive(Clone, Default)]
pub(super) struct History {
    /// The latest operations, and the latest automatic entries, each in the order of their numbers.
    lists: [Arc<VecDeque<Arc<HistoryEntry>>>; 2],
    heap_bytes: usize,
}

impl History {
    pub(super) fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    pub(super) fn has_operations(&self) -> bool {
        !self.lists[0].is_empty()
    }

    /// Oldest first.
    pub(super) fn entries(&self) -> Vec<Arc<HistoryEntry>> {
        let mut all: Vec<_> = self.lists.iter().flat_map(|list| list.iter().cloned()).collect();
        all.sort_by_key(|entry| entry.number);
        all
    }

    /// Only the entries that the next ones depend on: the last of each kind, and the corrections
    /// that may still be continued.
    pub(super) fn latest(&self) -> Self {
        let [operations, automatic] = &self.lists;
        let last = automatic.back().map_or(0, |it| it.time.nanos());
        let is_open = |it: &&Arc<HistoryEntry>| last.abs_diff(it.time.nanos()) < MERGED_NANOS;
        let mut latest = Self::default();
        for entry in operations.back().into_iter().chain(automatic.iter().rev().take_while(is_open))
        {
            latest.insert(entry.clone());
        }
        latest
    }

    /// The result does not depend on the order in which different numbers come.
    pub(super) fn insert(&mut self, entry: Arc<HistoryEntry>) {
        let kept = entry.action.entries_kept();
        let list = Arc::make_mut(&mut self.lists[usize::from(entry.action.is_automatic())]);
        self.heap_bytes += bytes(&entry);
        let dropped = match list.binary_search_by_key(&entry.number, |it| it.number) {
            Ok(at) => Some(std::mem::replace(&mut list[at], entry)),
            Err(at) => {
                list.insert(at, entry);
                (list.len() > kept).then(|| list.pop_front()).flatten()
            }
        };
        self.heap_bytes -= dropped.as_deref().map_or(0, bytes);
    }

    /// An entry with the next number, and no details yet.
    pub(super) fn next_entry(&self, action: Action, author: &Author) -> HistoryEntry {
        let last = self.lists.iter().filter_map(|list| list.back()).map(|it| it.number).max();
        let time = (author.clock)();
        HistoryEntry {
            number: last.unwrap_or(0) + 1,
            action,
            time,
            last_time: time,
            token: author.token.clone(),
            range: TimeRange::default(),
            reading_count: 0,
            reason: Arc::default(),
            metadata: None,
        }
    }

    /// The entry for corrections at the ascending `stamps`. It continues the author's last one,
    /// unless that is a day old or something other than a correction has happened since.
    pub(super) fn correction(&self, author: &Author, stamps: &[Time]) -> HistoryEntry {
        let range = TimeRange { start: stamps.first().copied(), end: stamps.last().copied() };
        let new = self.next_entry(Action::Correct, author);
        let new = HistoryEntry { range, reading_count: stamps.len() as u64, ..new };
        let last_operation = self.lists[0].back().map_or(0, |it| it.number);
        let is_open = |it: &&Arc<HistoryEntry>| {
            it.action == Action::Correct
                && it.number > last_operation
                && new.time.nanos().abs_diff(it.time.nanos()) < MERGED_NANOS
        };
        match self.lists[1].iter().rev().take_while(is_open).find(|it| it.token == new.token) {
            None => new,
            Some(open) => HistoryEntry {
                last_time: new.time.max(open.last_time),
                range: TimeRange {
                    start: range.start.min(open.range.start),
                    end: range.end.max(open.range.end),
                },
                reading_count: open.reading_count + new.reading_count,
                ..HistoryEntry::clone(open)
            },
        }
    }
}

fn bytes(entry: &HistoryEntry) -> usize {
    const OVERHEAD_BYTES: usize = 64;
    let metadata = entry.metadata.as_ref().map_or(0, |_| 2 * super::METADATA_BYTES);
    size_of::<HistoryEntry>() + OVERHEAD_BYTES + entry.token.len() + entry.reason.len() + metadata
}
