//! The leaves in order, with running totals and a tree of summaries over them.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::{
    Edit, Totals, edited,
    histogram::Histogram,
    kernel::Kernel,
    leaf::{self, Leaf},
};

/// Appending builds leaves no longer than this, which leaves room for insertions.
const BUILT_VALUES: usize = 61_440;
/// A leaf this long is settled: appending never merges it again.
const SETTLED_VALUES: usize = BUILT_VALUES / 2;
/// The unsettled leaves at the end are all merged once they hold this much.
const SETTLE_AT_VALUES: usize = BUILT_VALUES * 3 / 4;
/// Four unsettled leaves of like length make one, and four summaries make the next.
const FANOUT: usize = 4;
const FANOUT_BITS: u32 = FANOUT.ilog2();

/// The merged histogram of a group of leaves, once it is built.
type Summary = Arc<OnceLock<Histogram>>;

#[derive(Clone)]
pub(super) struct Spine {
    leaves: Vec<Arc<Leaf>>,
    /// The position of each leaf, and then the length.
    starts: Vec<usize>,
    /// The totals before each leaf, and then those of all.
    totals: Vec<Totals>,
    /// Entry `i` of tier `t` covers the `4^(t+1)` leaves from `i × 4^(t+1)`, all of them settled.
    tiers: Vec<Vec<Summary>>,
    /// Set once every summary in `tiers` is built.
    summarized: Arc<OnceLock<()>>,
    leaf_bytes: usize,
    summary_bytes: usize,
}

impl Default for Spine {
    fn default() -> Self {
        Self {
            leaves: Vec::new(),
            starts: vec![0],
            totals: vec![Totals::default()],
            tiers: Vec::new(),
            summarized: Arc::default(),
            leaf_bytes: 0,
            summary_bytes: 0,
        }
    }
}

impl Spine {
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.starts[self.leaves.len()]
    }

    /// Whether no value is missing.
    pub(super) fn is_complete(&self) -> bool {
        self.totals[self.leaves.len()].present == self.len()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.leaf_bytes + self.summary_bytes
    }

    /// Appends `first` and then `second`, which are not both empty.
    pub(super) fn extend(&mut self, first: &[i64], second: &[i64]) {
        let from = self.merge_from(first.len() + second.len());
        let replaced = from..self.leaves.len();
        if replaced.is_empty() && first.is_empty() {
            return self.replace(replaced, second, BUILT_VALUES);
        }
        let merged = self.starts[from]..self.len();
        let mut values = Vec::with_capacity(merged.len() + first.len() + second.len());
        self.read(merged, &mut values);
        values.extend_from_slice(first);
        values.extend_from_slice(second);
        self.replace(replaced, &values, BUILT_VALUES);
    }

    /// The first leaf to merge with `added` new values. A value is rebuilt only into a leaf four
    /// times as long or a settled one, so it is rebuilt five times at most.
    fn merge_from(&self, added: usize) -> usize {
        let unsettled = self.settled()..self.leaves.len();
        let values_from = |leaf: usize| self.len() - self.starts[leaf] + added;
        if values_from(unsettled.start) >= SETTLE_AT_VALUES {
            return unsettled.start;
        }
        let outgrown = |&leaf: &usize| values_from(leaf) >= FANOUT * self.leaves[leaf].len();
        unsettled.clone().find(outgrown).unwrap_or(unsettled.end)
    }

    /// How many leaves come before the run of unsettled ones at the end.
    fn settled(&self) -> usize {
        self.leaves.iter().rposition(|leaf| leaf.len() >= SETTLED_VALUES).map_or(0, |last| last + 1)
    }

    /// Rebuilds each leaf that `edits` touch, last first, so that earlier positions stay put.
    pub(super) fn edit(&mut self, mut edits: &[Edit]) {
        while let Some(last) = edits.last() {
            let at = self.leaf_at(last.position);
            let (leaf, start) = (&self.leaves[at], self.starts[at]);
            let (earlier, here) = edits.split_at(edits.partition_point(|e| e.position < start));
            let mut values = Vec::with_capacity(leaf.len());
            leaf.read(0..leaf.len(), &mut values);
            self.replace(at..at + 1, &edited(&values, start, here), leaf::MAX_VALUES);
            edits = earlier;
        }
    }

    /// Puts `values`, in even leaves of at most `longest`, in place of the `old` leaves.
    fn replace(&mut self, old: Range<usize>, values: &[i64], longest: usize) {
        let each = values.len().div_ceil(values.len().div_ceil(longest));
        let new: Vec<_> = values.chunks(each).map(|values| Arc::new(Leaf::new(values))).collect();
        let moved_end = if new.len() == old.len() { old.end } else { usize::MAX };
        let settled_before = self.settled();

        self.leaf_bytes += new.iter().map(|leaf| leaf.heap_bytes()).sum::<usize>();
        let removed = self.leaves.splice(old.clone(), new);
        self.leaf_bytes -= removed.map(|leaf| leaf.heap_bytes()).sum::<usize>();

        self.starts.truncate(old.start + 1);
        self.totals.truncate(old.start + 1);
        for (at, leaf) in self.leaves.iter().enumerate().skip(old.start) {
            self.starts.push(self.starts[at] + leaf.len());
            self.totals.push(self.totals[at].plus(leaf.totals()));
        }
        if old.start < settled_before.max(self.settled()) {
            self.regroup(old.start..moved_end);
        }
    }

    /// Gives every full group of settled leaves a summary: a blank one if it has a `changed` leaf.
    fn regroup(&mut self, changed: Range<usize>) {
        let settled = &self.leaves[..self.settled()];
        let depth = (settled.len().max(1).ilog2() / FANOUT_BITS) as usize;
        self.tiers.resize_with(depth, Vec::new);
        self.summary_bytes = 0;
        let mut span = FANOUT;
        for tier in &mut self.tiers {
            tier.resize_with(settled.len() / span, Summary::default);
            let stale = tier.iter_mut().take(changed.end.div_ceil(span)).skip(changed.start / span);
            stale.for_each(|summary| *summary = Summary::default());
            let covered = settled[..tier.len() * span].iter().map(|leaf| leaf.histogram());
            self.summary_bytes += Histogram::merged_bytes(covered, tier.len());
            span *= FANOUT;
        }
        self.summarized = Arc::default();
    }

    pub(super) fn lacks_summaries(&self) -> bool {
        !self.tiers.is_empty() && self.summarized.get().is_none()
    }

    pub(super) fn summarize(&self) {
        let mut below: Vec<&Histogram> = self.leaves.iter().map(|leaf| leaf.histogram()).collect();
        for tier in &self.tiers {
            let groups = tier.iter().zip(below.chunks(FANOUT));
            below = groups.map(|(it, parts)| it.get_or_init(|| Histogram::merged(parts))).collect();
        }
        self.summarized.get_or_init(|| ());
    }

    /// The leaf that holds `position`. Written out, since the library's search is not inlined.
    #[inline(always)]
    fn leaf_at(&self, position: usize) -> usize {
        let (mut first, mut len) = (0, self.leaves.len());
        while len > 1 {
            let middle = first + len / 2;
            first = std::hint::select_unpredictable(self.starts[middle] <= position, middle, first);
            len -= len / 2;
        }
        first
    }

    pub(super) fn get(&self, position: usize) -> i64 {
        let at = self.leaf_at(position);
        self.leaves[at].get(position - self.starts[at])
    }

    pub(super) fn read(&self, range: Range<usize>, values: &mut Vec<i64>) {
        let mut position = range.start;
        while position < range.end {
            let at = self.leaf_at(position);
            let (start, end) = (self.starts[at], self.starts[at + 1].min(range.end));
            self.leaves[at].read(position - start..end - start, values);
            position = end;
        }
    }

    /// Whether it has so many leaves that most of it is out of the processor's caches.
    #[inline(always)]
    pub(super) fn is_long(&self) -> bool {
        self.tiers.len() > 1
    }

    /// `range` is not empty.
    #[inline(always)]
    pub(super) fn cover(&self, range: Range<usize>) -> LeafRange<'_> {
        let (first, last) = (self.leaf_at(range.start), self.leaf_at(range.end - 1));
        let (start, end) = (range.start - self.starts[first], range.end - self.starts[last]);
        LeafRange { spine: self, first, start, last, end }
    }

    /// The histogram that covers the most of `leaves` from the first on, and how many that is.
    #[inline(always)]
    fn widest_histogram(&self, leaves: Range<usize>) -> (&Histogram, usize) {
        let mut bits = leaves.start.trailing_zeros().min(leaves.len().ilog2());
        bits -= bits % FANOUT_BITS;
        while bits > 0 {
            let tier = self.tiers.get((bits / FANOUT_BITS) as usize - 1);
            if let Some(built) = tier.and_then(|tier| tier.get(leaves.start >> bits)?.get()) {
                return (built, 1 << bits);
            }
            bits -= FANOUT_BITS;
        }
        (self.leaves[leaves.start].histogram(), 1)
    }
}

/// A range as the leaves hold it: from `start` in the `first` to `end` in the `last`.
#[derive(Clone, Copy)]
pub(super) struct LeafRange<'a> {
    spine: &'a Spine,
    first: usize,
    start: usize,
    last: usize,
    end: usize,
}

impl<'a> LeafRange<'a> {
    /// The part in the first leaf.
    #[inline(always)]
    pub(super) fn head(self) -> (&'a Leaf, Range<usize>) {
        let leaf = &self.spine.leaves[self.first];
        (leaf, self.start..if self.first == self.last { self.end } else { leaf.len() })
    }

    /// The part in the last leaf, unless that is the first.
    #[inline(always)]
    pub(super) fn foot(self) -> Option<(&'a Leaf, Range<usize>)> {
        (self.first < self.last).then(|| (&*self.spine.leaves[self.last], 0..self.end))
    }

    /// The fewest histograms that count all the leaves in between.
    #[inline(always)]
    pub(super) fn between(self) -> impl Iterator<Item = &'a Histogram> {
        let mut left = self.first + 1..self.last;
        std::iter::from_fn(move || {
            if left.is_empty() {
                return None;
            }
            let (histogram, leaves) = self.spine.widest_histogram(left.clone());
            left.start += leaves;
            Some(histogram)
        })
    }

    #[inline(always)]
    pub(super) fn totals(self, kernel: impl Kernel) -> Totals {
        let Spine { leaves, totals, .. } = self.spine;
        let before = totals[self.first].plus(leaves[self.first].totals_before(kernel, self.start));
        totals[self.last].plus(leaves[self.last].totals_before(kernel, self.end)).minus(before)
    }

    #[inline(always)]
    pub(super) fn count_above(self, kernel: impl Kernel, threshold: i64) -> usize {
        let (leaf, range) = self.head();
        let mut count = leaf.count_above(kernel, range, threshold);
        if let Some((leaf, range)) = self.foot() {
            count += leaf.count_above(kernel, range, threshold);
            for histogram in self.between() {
                count += histogram.count_above(threshold);
            }
        }
        count
    }
}
