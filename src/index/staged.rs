//! Counts in stages, for a sequence too long for the processor's caches.
//!
//! A count is a few chains of memory reads, each read waiting for the one before. Here all chains
//! take one step, and ask for the memory of the next, before any takes that. So their waits overlap.

use std::ops::Range;

use super::{
    histogram::{DictionaryProbe, Histogram},
    kernel::Kernel,
    leaf::{Descent, Leaf},
    spine::LeafRange,
};

pub(super) struct StagedQueries<'a> {
    ends: Vec<RangeEnd<'a>>,
    wholes: Vec<Lookup<'a>>,
}

/// The search for a query's threshold in one histogram.
struct Lookup<'a> {
    query: usize,
    histogram: &'a Histogram,
    bucket: DictionaryProbe,
    code: usize,
}

/// A part of a leaf at one end of a query's range.
struct RangeEnd<'a> {
    lookup: Lookup<'a>,
    leaf: &'a Leaf,
    range: Range<usize>,
    descent: Descent,
}

impl<'a> StagedQueries<'a> {
    /// How many queries to add before counting them.
    pub(super) const QUERIES: usize = 32;

    pub(super) fn for_queries(count: usize) -> Self {
        let count = count.min(Self::QUERIES);
        Self { ends: Vec::with_capacity(2 * count), wholes: Vec::with_capacity(16 * count) }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, query: usize, cover: LeafRange<'a>, threshold: i64) {
        let lookup = |histogram: &'a Histogram| Lookup {
            query,
            histogram,
            bucket: histogram.bucket(threshold),
            code: 0,
        };
        for (leaf, range) in [Some(cover.head()), cover.foot()].into_iter().flatten() {
            self.ends.push(RangeEnd {
                lookup: lookup(leaf.histogram()),
                leaf,
                range,
                descent: Descent::default(),
            });
        }
        for histogram in cover.between() {
            self.wholes.push(lookup(histogram));
        }
    }

    /// Adds each query's count to its entry, and forgets the queries.
    #[inline(always)]
    pub(super) fn count_into(&mut self, kernel: impl Kernel, counts: &mut [usize]) {
        for RangeEnd { lookup, leaf, range, .. } in &mut self.ends {
            lookup.code = lookup.histogram.search(lookup.bucket);
            leaf.prefetch_descent(kernel, range.clone(), lookup.code + 1);
        }
        for lookup in &mut self.wholes {
            lookup.code = lookup.histogram.search(lookup.bucket);
            lookup.histogram.prefetch(kernel, lookup.code);
        }
        for end in &mut self.ends {
            end.descent = end.leaf.descend(kernel, end.range.clone(), end.lookup.code + 1);
            end.leaf.prefetch_finish(kernel, end.descent);
        }
        for lookup in self.wholes.drain(..) {
            counts[lookup.query] += lookup.histogram.count_codes_above(lookup.code);
        }
        for end in self.ends.drain(..) {
            counts[end.lookup.query] += end.leaf.finish(kernel, end.descent);
        }
    }
}
