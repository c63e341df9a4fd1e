//! Counts in stages, for a sequence too long for the processor's caches.
//!
//! A count is a few chains of memory reads, each read waiting for the one before. Here all chains
//! take one step, and ask for the memory of the next, before any takes that. So their waits overlap.

use super::{
    dictionary::{Dictionary, Probe},
    histogram::Histogram,
    kernel::Kernel,
    leaf::{Cut, Leaf},
    packed::Item,
    spine::LeafRange,
    summary::Terms,
};

pub(super) struct StagedQueries<'a> {
    ends: Vec<Ends<'a>>,
    leaves: Wholes<'a, u16>,
    summaries: Wholes<'a, u32>,
}

/// The histograms that queries add or take away.
struct Wholes<'a, C> {
    searched: Vec<Whole<'a, C>>,
    /// A histogram on a grid needs no search. Each is a query, a sign and the count to read.
    found: Vec<(usize, usize, &'a C)>,
}

/// The search for a query's threshold in one histogram.
struct Search<'a> {
    dictionary: Option<&'a Dictionary>,
    probe: Probe,
    code: usize,
}

struct Whole<'a, C> {
    query: usize,
    sign: usize,
    histogram: &'a Histogram<C>,
    search: Search<'a>,
}

/// The first `len` values of a leaf at one end of a query's range.
struct RangeEnd<'a> {
    leaf: &'a Leaf,
    len: usize,
    search: Search<'a>,
    cut: Cut,
}

/// A query's count is that before its end, less that before its start, and all of the leaves from
/// the first to before the last.
struct Ends<'a> {
    query: usize,
    head: RangeEnd<'a>,
    foot: RangeEnd<'a>,
    leaves_head: bool,
}

/// Takes the terms of one query.
struct QueryTerms<'s, 'a, K> {
    staged: &'s mut StagedQueries<'a>,
    kernel: K,
    query: usize,
    threshold: i64,
}

impl<'a> StagedQueries<'a> {
    /// How many queries to add before counting them.
    pub(super) const QUERIES: usize = 32;

    pub(super) fn for_queries(count: usize) -> Self {
        let count = count.min(Self::QUERIES);
        Self {
            ends: Vec::with_capacity(count),
            leaves: Wholes::new(8 * count),
            summaries: Wholes::new(8 * count),
        }
    }

    /// Gives the part of the count that is known at once, in wrapping arithmetic.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        kernel: impl Kernel,
        query: usize,
        cover: LeafRange<'a>,
        threshold: i64,
    ) -> usize {
        let head = RangeEnd::begin(kernel, cover.head(), threshold);
        let foot = RangeEnd::begin(kernel, cover.foot(), threshold);
        self.ends.push(Ends { query, head, foot, leaves_head: cover.leaves_head() });
        cover.add_between(threshold, &mut QueryTerms { staged: self, kernel, query, threshold })
    }

    /// Adds the rest of each query's count to its entry, and forgets the queries.
    #[inline(always)]
    pub(super) fn count_into(&mut self, kernel: impl Kernel, counts: &mut [usize]) {
        let Self { ends, leaves, summaries } = self;
        for Ends { head, foot, .. } in ends.iter_mut() {
            head.search.probe(kernel);
            foot.search.probe(kernel);
        }
        leaves.probe(kernel);
        summaries.probe(kernel);
        for Ends { head, foot, .. } in ends.iter_mut() {
            head.search.rank(kernel, head.leaf.histogram());
            foot.search.rank(kernel, foot.leaf.histogram());
        }
        for Ends { head, foot, .. } in ends.iter_mut() {
            head.cut(kernel);
            foot.cut(kernel);
        }
        leaves.count_into(kernel, counts);
        summaries.count_into(kernel, counts);
        for Ends { query, head, foot, leaves_head } in ends.iter() {
            let count = usize::from(*leaves_head) * head.cut.above + foot.count(kernel)
                - head.count(kernel);
            counts[*query] = counts[*query].wrapping_add(count);
        }
        ends.clear();
    }
}

impl<'a> RangeEnd<'a> {
    #[inline(always)]
    fn begin(kernel: impl Kernel, (leaf, len): (&'a Leaf, usize), threshold: i64) -> Self {
        let search = Search::begin(kernel, leaf.histogram(), threshold);
        leaf.prefetch_codes(kernel, len);
        Self { leaf, len, search, cut: Cut::default() }
    }

    #[inline(always)]
    fn cut(&mut self, kernel: impl Kernel) {
        self.cut = self.leaf.cut_at(self.search.code);
        self.leaf.prefetch_table(kernel, self.len, self.cut);
    }

    #[inline(always)]
    fn count(&self, kernel: impl Kernel) -> usize {
        self.leaf.count_before(kernel, self.len, self.cut)
    }
}

impl<'a> Search<'a> {
    #[inline(always)]
    fn begin<C: Item>(kernel: impl Kernel, histogram: &'a Histogram<C>, threshold: i64) -> Self {
        let (dictionary, mut probe) = (histogram.dictionary(), Probe::default());
        probe.offset = histogram.grid().floor_offset(threshold);
        match dictionary {
            Some(dictionary) => dictionary.prefetch_probe(kernel, probe.offset),
            None => histogram.prefetch(kernel, probe.offset as usize),
        }
        Self { dictionary, probe, code: probe.offset as usize }
    }

    #[inline(always)]
    fn probe(&mut self, kernel: impl Kernel) {
        if let Some(dictionary) = self.dictionary {
            self.probe = dictionary.probe(self.probe.offset);
            dictionary.prefetch_rank(kernel, self.probe);
        }
    }

    #[inline(always)]
    fn rank<C: Item>(&mut self, kernel: impl Kernel, histogram: &Histogram<C>) {
        if let Some(dictionary) = self.dictionary {
            self.code = dictionary.rank(kernel, self.probe);
            histogram.prefetch(kernel, self.code);
        }
    }
}

impl<'a, C: Item> Wholes<'a, C> {
    fn new(capacity: usize) -> Self {
        Self { searched: Vec::new(), found: Vec::with_capacity(capacity) }
    }

    #[inline(always)]
    fn add(
        &mut self,
        kernel: impl Kernel,
        (query, threshold): (usize, i64),
        histogram: &'a Histogram<C>,
        sign: usize,
    ) {
        let search = Search::begin(kernel, histogram, threshold);
        match search.dictionary {
            Some(_) => self.searched.push(Whole { query, sign, histogram, search }),
            None => self.found.push((query, sign, histogram.entry(search.code))),
        }
    }

    #[inline(always)]
    fn probe(&mut self, kernel: impl Kernel) {
        for whole in &mut self.searched {
            whole.search.probe(kernel);
        }
    }

    #[inline(always)]
    fn count_into(&mut self, kernel: impl Kernel, counts: &mut [usize]) {
        for whole in &mut self.searched {
            whole.search.rank(kernel, whole.histogram);
        }
        for &(query, sign, count) in &self.found {
            counts[query] =
                counts[query].wrapping_add((count.widened() as usize).wrapping_mul(sign));
        }
        for Whole { query, sign, histogram, search } in &self.searched {
            let count = histogram.count_codes_above(search.code).wrapping_mul(*sign);
            counts[*query] = counts[*query].wrapping_add(count);
        }
        self.searched.clear();
        self.found.clear();
    }
}

impl<'a, K: Kernel> Terms<'a> for QueryTerms<'_, 'a, K> {
    #[inline(always)]
    fn add_leaf(&mut self, histogram: &'a Histogram<u16>, sign: usize) {
        self.staged.leaves.add(self.kernel, (self.query, self.threshold), histogram, sign);
    }

    #[inline(always)]
    fn add_summary(&mut self, histogram: &'a Histogram<u32>, sign: usize) {
        self.staged.summaries.add(self.kernel, (self.query, self.threshold), histogram, sign);
    }
}
