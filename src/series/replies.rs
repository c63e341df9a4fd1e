//! The replies to a batch, with its queries left to be answered later.
//!
//! Applying a batch only notes where each window ends, and keeps a snapshot to count in. The
//! counting happens outside the actor, so no write waits for it.

use std::sync::Arc;

use super::Series;
use crate::{
    index::{Totals, Window},
    model::{BurstQuery, Reply, Time},
};

#[derive(Default)]
pub(crate) struct Replies {
    entries: Vec<ReplyEntry>,
    query_count: usize,
    /// Of the queries that have no snapshot yet: the first entry, and the furthest end of a window.
    unbound: Option<(usize, usize)>,
}

pub(super) enum ReplyEntry {
    Ready(Reply),
    /// Sets r.
    PreviousCount(u64),
    /// The version that the following queries count in.
    Snapshot(Arc<Series>),
    Query {
        k: u64,
        end: usize,
    },
    /// The burst's readings are at `times` or, without those, start at index `first`.
    Burst {
        queries: Vec<BurstQuery>,
        first: usize,
        times: Vec<Time>,
    },
}

impl Replies {
    pub(super) fn push(&mut self, entry: ReplyEntry) {
        self.entries.push(entry);
    }

    /// Adds an entry of `count` queries, whose windows end at `end` or before.
    #[inline]
    pub(super) fn push_queries(&mut self, entry: ReplyEntry, count: usize, end: usize) {
        let (_, furthest) = self.unbound.get_or_insert((self.entries.len(), end));
        *furthest = end.max(*furthest);
        self.query_count += count;
        self.entries.push(entry);
    }

    /// Whether a change at `index` would alter the answer to a query that has no snapshot yet.
    pub(super) fn depend_on(&self, index: usize) -> bool {
        self.unbound.is_some_and(|(_, furthest)| index < furthest)
    }

    /// Has the queries so far answered from `series`.
    pub(super) fn bind(&mut self, series: &Arc<Series>) {
        if let Some((first, _)) = self.unbound.take() {
            self.entries.insert(first, ReplyEntry::Snapshot(series.clone()));
        }
    }

    pub(crate) fn query_count(&self) -> usize {
        self.query_count
    }

    /// `r` is the stream's previous count, and becomes its last one.
    pub(crate) fn answer(self, r: &mut u64) -> Vec<Reply> {
        let (mut replies, mut snapshot) = (Vec::with_capacity(self.entries.len()), None);
        for entry in self.entries {
            match (entry, snapshot.as_deref()) {
                (ReplyEntry::Ready(reply), _) => replies.push(reply),
                (ReplyEntry::PreviousCount(count), _) => *r = count,
                (ReplyEntry::Snapshot(series), _) => snapshot = Some(series),
                (ReplyEntry::Query { k, end }, Some(series)) => {
                    let (count, Totals { present, sum }) =
                        series.index.count_above_mean(Window { k, end }.range(*r));
                    *r = count as u64;
                    replies.push(Reply::Answer {
                        count,
                        present,
                        sum_nanos: sum,
                        last_position: end,
                    });
                }
                (ReplyEntry::Burst { queries, first, times }, Some(series)) => {
                    let window = |at: usize| {
                        let end = match (&times[..], queries[at].readings_before) {
                            ([], before) => first + before,
                            (_, 0) => series.count_before(times[0].nanos()),
                            (_, before) => series.count_before(times[before - 1].nanos() + 1),
                        };
                        Window { k: queries[at].k, end }
                    };
                    let counts = series.index.count_chain(queries.len(), window, *r);
                    *r = counts.last().map_or(*r, |&last| last as u64);
                    replies.push(Reply::Answers(counts));
                }
                (_, None) => unreachable!("a snapshot comes before every query"),
            }
        }
        replies
    }
}
