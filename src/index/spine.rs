//! The leaves in order, with running totals and the summaries over them.

use std::{ops::Range, sync::Arc};

use super::{
    Edit, Quantizer, Totals, edited,
    histogram::Histogram,
    kernel::{Kernel, Portable},
    leaf::{self, Leaf},
    packed::Item,
    summary::{Change, Summaries, Terms},
};

/// Appending builds leaves no longer than this, which leaves room for insertions.
const BUILT_VALUES: usize = 61_440;
/// A leaf this long is settled: appending never merges it again.
const SETTLED_VALUES: usize = BUILT_VALUES / 2;
/// The unsettled leaves at the end are all merged once they hold this much.
const SETTLE_AT_VALUES: usize = BUILT_VALUES * 3 / 4;
/// Four unsettled leaves of like length make one.
const FANOUT: usize = 4;
/// With this many leaves, most of a sequence is out of the processor's caches.
const LONG_LEAVES: usize = 16;
/// The directory has an entry for every so many positions. A settled leaf has more.
const DIRECTORY_STEP: usize = 16_384;

#[derive(Clone)]
pub(super) struct Spine {
    leaves: Vec<Arc<Leaf>>,
    /// The position of each leaf, and then the length.
    starts: Vec<usize>,
    /// The leaf that holds each multiple of [`DIRECTORY_STEP`].
    directory: Vec<u32>,
    /// The totals before each leaf, and then those of all.
    totals: Vec<Totals>,
    /// They cover only settled leaves.
    summaries: Summaries,
    leaf_bytes: usize,
}

impl Default for Spine {
    fn default() -> Self {
        Self {
            leaves: Vec::new(),
            starts: vec![0],
            directory: Vec::new(),
            totals: vec![Totals::default()],
            summaries: Summaries::default(),
            leaf_bytes: 0,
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
        size_of::<Self>() + self.leaf_bytes + self.summaries.heap_bytes()
    }

    /// Appends `first` and then `second`, which are not both empty.
    pub(super) fn extend(&mut self, first: &[i64], second: &[i64]) {
        let from = self.merge_from(first.len() + second.len());
        let replaced = from..self.leaves.len();
        if replaced.is_empty() && first.is_empty() {
            return self.replace(replaced, second, BUILT_VALUES, None);
        }
        let merged = self.starts[from]..self.len();
        let mut values = Vec::with_capacity(merged.len() + first.len() + second.len());
        self.read(merged, &mut values);
        values.extend_from_slice(first);
        values.extend_from_slice(second);
        self.replace(replaced, &values, BUILT_VALUES, None);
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
            let replaced = here.iter().filter(|edit| !edit.inserts);
            let removed = replaced.map(|edit| (values[edit.position - start], -1));
            let changes: Vec<_> = here.iter().map(|edit| (edit.value, 1)).chain(removed).collect();
            let values = edited(&values, start, here);
            self.replace(at..at + 1, &values, leaf::MAX_VALUES, Some(&changes));
            edits = earlier;
        }
    }

    /// Puts `values`, in even leaves of at most `longest`, in place of the `old` leaves.
    /// `changes` is how they differ from the old values, if that is known.
    fn replace(
        &mut self,
        old: Range<usize>,
        values: &[i64],
        longest: usize,
        changes: Option<&[Change]>,
    ) {
        let each = values.len().div_ceil(values.len().div_ceil(longest));
        let new: Vec<_> = values.chunks(each).map(|values| Arc::new(Leaf::new(values))).collect();
        let (moved_end, changes) =
            if new.len() == old.len() { (old.end, changes) } else { (usize::MAX, None) };
        let settled_before = self.settled();

        self.leaf_bytes += new.iter().map(|leaf| leaf.heap_bytes()).sum::<usize>();
        let removed = self.leaves.splice(old.clone(), new);
        self.leaf_bytes -= removed.map(|leaf| leaf.heap_bytes()).sum::<usize>();

        self.starts.truncate(old.start + 1);
        self.totals.truncate(old.start + 1);
        self.directory.truncate(self.starts[old.start].div_ceil(DIRECTORY_STEP));
        for (at, leaf) in self.leaves.iter().enumerate().skip(old.start) {
            self.starts.push(self.starts[at] + leaf.len());
            self.directory.resize(self.starts[at + 1].div_ceil(DIRECTORY_STEP), at as u32);
            self.totals.push(self.totals[at].plus(leaf.totals_before(Portable, leaf.len())));
        }
        if old.start < settled_before.max(self.settled()) {
            let settled = &self.leaves[..self.settled()];
            self.summaries.regroup(settled, old.start..moved_end, changes);
        }
    }

    pub(super) fn lacks_summaries(&self) -> bool {
        !self.summaries.is_complete()
    }

    pub(super) fn summarize(&self) {
        self.summaries.build(&self.leaves);
    }

    /// The leaf that holds `position`. Among settled leaves the step with no branch is enough.
    #[inline(always)]
    fn leaf_at(&self, position: usize) -> usize {
        let mut at = self.directory[position / DIRECTORY_STEP] as usize;
        at += usize::from(self.starts[at + 1] <= position);
        while self.starts[at + 1] <= position {
            at += 1;
        }
        at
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

    #[inline(always)]
    pub(super) fn is_long(&self) -> bool {
        self.leaves.len() >= LONG_LEAVES
    }

    /// `range` is not empty.
    #[inline(always)]
    pub(super) fn cover(&self, range: Range<usize>) -> LeafRange<'_> {
        let (first, last) = (self.leaf_at(range.start), self.leaf_at(range.end - 1));
        let (start, end) = (range.start - self.starts[first], range.end - self.starts[last]);
        LeafRange { spine: self, first, start, last, end }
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
    /// The first leaf, and how many of its values come before the range.
    #[inline(always)]
    pub(super) fn head(self) -> (&'a Leaf, usize) {
        (&self.spine.leaves[self.first], self.start)
    }

    /// The last leaf, and how many of its values come before the end of the range.
    #[inline(always)]
    pub(super) fn foot(self) -> (&'a Leaf, usize) {
        (&self.spine.leaves[self.last], self.end)
    }

    /// A grid that holds all of its values.
    pub(super) fn grid(self) -> Quantizer {
        let grids =
            self.spine.leaves[self.first..=self.last].iter().map(|it| it.histogram().grid());
        grids.fold(Quantizer::empty(), Quantizer::union)
    }

    /// Whether the range goes on past its first leaf.
    #[inline(always)]
    pub(super) fn leaves_head(self) -> bool {
        self.first < self.last
    }

    /// [`Summaries::add_terms`] for all the leaves in between.
    #[inline(always)]
    pub(super) fn add_between(self, threshold: i64, terms: &mut impl Terms<'a>) -> usize {
        let (Spine { leaves, summaries, .. }, between) = (self.spine, self.first + 1..self.last);
        if between.is_empty() { 0 } else { summaries.add_terms(leaves, between, threshold, terms) }
    }

    #[inline(always)]
    pub(super) fn totals(self, kernel: impl Kernel) -> Totals {
        let Spine { leaves, totals, .. } = self.spine;
        let before = totals[self.first].plus(leaves[self.first].totals_before(kernel, self.start));
        totals[self.last].plus(leaves[self.last].totals_before(kernel, self.end)).minus(before)
    }

    #[inline(always)]
    pub(super) fn count_above(self, kernel: impl Kernel, threshold: i64) -> usize {
        let ((head, start), (foot, end)) = (self.head(), self.foot());
        let (head_cut, foot_cut) = (head.cut(kernel, threshold), foot.cut(kernel, threshold));
        let count = usize::from(self.leaves_head()) * head_cut.above
            + foot.count_before(kernel, end, foot_cut)
            - head.count_before(kernel, start, head_cut);
        let mut sum = Sum { kernel, threshold, count };
        self.add_between(threshold, &mut sum).wrapping_add(sum.count)
    }
}

/// Counts each term as it comes.
struct Sum<K> {
    kernel: K,
    threshold: i64,
    count: usize,
}

impl<K: Kernel> Sum<K> {
    #[inline(always)]
    fn add<C: Item>(&mut self, histogram: &Histogram<C>, sign: usize) {
        let count = histogram.count_above(self.kernel, self.threshold);
        self.count = self.count.wrapping_add(count.wrapping_mul(sign));
    }
}

impl<K: Kernel> Terms<'_> for Sum<K> {
    #[inline(always)]
    fn add_leaf(&mut self, histogram: &Histogram<u16>, sign: usize) {
        self.add(histogram, sign);
    }

    #[inline(always)]
    fn add_summary(&mut self, histogram: &Histogram<u32>, sign: usize) {
        self.add(histogram, sign);
    }
}
