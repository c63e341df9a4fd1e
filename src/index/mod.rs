//! Range counts and sums over a sequence of integers that grows, and now and then is edited.
//!
//! The newest values lie in a short tail that is scanned. The rest lie in immutable
//! [leaves](leaf), and a tree of [summaries](summary) adds up whole leaves. Clones
//! share everything but the tail, so a snapshot is cheap. `docs/design.md` has the reasons.
//!
//! A value is [`MISSING`] or has a magnitude below 2⁶¹. Positions start at 0, and one outside the
//! sequence is a bug in the caller.

mod band;
mod dictionary;
mod grid;
mod histogram;
mod kernel;
mod leaf;
mod packed;
mod scan;
mod spine;
mod staged;
mod summary;
mod table;
#[cfg(test)]
mod tests;
mod windows;

use std::{ops::Range, sync::Arc};

pub(crate) use grid::Quantizer;
pub(crate) use kernel::vectorized;
use kernel::{Kernel, KernelTask};
use spine::{LeafRange, Spine};
use staged::StagedQueries;
pub(crate) use windows::Window;

/// Takes a position, is above nothing and is in no sum.
pub(crate) const MISSING: i64 = i64::MIN;

/// The tail becomes a leaf when it reaches this length.
const TAIL_VALUES: usize = 256;

#[derive(Default)]
pub(crate) struct Index {
    /// Absent while all fits the tail, which keeps a short series small.
    spine: Option<Arc<Spine>>,
    tail: Vec<i64>,
}

impl Clone for Index {
    fn clone(&self) -> Self {
        Self { spine: self.spine.clone(), tail: copy_tail(&self.tail) }
    }
}

/// A copy is made to be added to. With a little room it need not be copied again at once.
pub(crate) fn copy_tail(tail: &[i64]) -> Vec<i64> {
    let mut copy = Vec::with_capacity(tail.len() + tail.len().min(32));
    copy.extend_from_slice(tail);
    copy
}

/// The values in a range that are not missing: how many, and their sum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    pub(crate) present: usize,
    pub(crate) sum: i128,
}

/// A change at a position, as positions were before any edit of the same call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edit {
    pub(crate) position: usize,
    pub(crate) value: i64,
    /// Whether the value goes in front of the one there, rather than in its place.
    pub(crate) inserts: bool,
}

impl Index {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.sealed() + self.tail.len()
    }

    /// How many values lie before the tail. Editing one of them rebuilds its leaf.
    #[inline]
    pub(crate) fn sealed(&self) -> usize {
        self.spine.as_ref().map_or(0, |spine| spine.len())
    }

    /// Includes an upper bound for the summaries, whether or not they are built yet.
    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        self.spine.as_ref().map_or(0, |spine| spine.heap_bytes()) + 8 * self.tail.capacity()
    }

    #[inline]
    pub(crate) fn extend(&mut self, values: &[i64]) {
        if self.tail.len() + values.len() < TAIL_VALUES {
            self.tail.extend_from_slice(values);
        } else {
            let tail = std::mem::take(&mut self.tail);
            Arc::make_mut(self.spine.get_or_insert_default()).extend(&tail, values);
        }
    }

    /// Applies edits that are sorted by position, with insertions before a replacement.
    pub(crate) fn edit(&mut self, edits: &[Edit]) {
        let sealed = self.sealed();
        let (in_leaves, in_tail) = edits.split_at(edits.partition_point(|e| e.position < sealed));
        if let Some(spine) = self.spine.as_mut().filter(|_| !in_leaves.is_empty()) {
            Arc::make_mut(spine).edit(in_leaves);
        }
        let tail = edited(&std::mem::take(&mut self.tail), sealed, in_tail);
        self.extend(&tail);
    }

    pub(crate) fn get(&self, position: usize) -> i64 {
        match &self.spine {
            Some(spine) if position < spine.len() => spine.get(position),
            _ => self.tail[position - self.sealed()],
        }
    }

    pub(crate) fn read(&self, range: Range<usize>) -> Vec<i64> {
        let mut values = Vec::with_capacity(range.len());
        self.read_into(range, &mut values);
        values
    }

    fn read_into(&self, range: Range<usize>, values: &mut Vec<i64>) {
        if let Some(spine) = &self.spine {
            spine.read(range.start..range.end.min(spine.len()), values);
        }
        values.extend_from_slice(self.in_tail(&range));
    }

    /// How many values in `range` are strictly above `threshold`.
    pub(crate) fn count_above(&self, range: Range<usize>, threshold: i64) -> usize {
        struct CountAbove<'a>(&'a Index, Range<usize>, i64);
        impl KernelTask for CountAbove<'_> {
            type Output = usize;
            #[inline(always)]
            fn run(self, kernel: impl Kernel) -> usize {
                let (Self(index, range, threshold), mut count) = (self, [0]);
                if !index.is_long() {
                    return index.split(range).count_above(kernel, threshold);
                }
                index.count_staged(kernel, &[(range, threshold)], &mut count);
                count[0]
            }
        }
        kernel::dispatch(CountAbove(self, range, threshold))
    }

    /// [`Self::count_above`] for each range and threshold.
    pub(crate) fn count_each_above(&self, queries: &[(Range<usize>, i64)]) -> Vec<usize> {
        struct CountEachAbove<'a>(&'a Index, &'a [(Range<usize>, i64)]);
        impl KernelTask for CountEachAbove<'_> {
            type Output = Vec<usize>;
            #[inline(always)]
            fn run(self, kernel: impl Kernel) -> Vec<usize> {
                let Self(index, queries) = self;
                let mut counts = vec![0; queries.len()];
                if index.is_long() {
                    index.count_staged(kernel, queries, &mut counts);
                } else {
                    for (count, (range, threshold)) in counts.iter_mut().zip(queries) {
                        *count = index.split(range.clone()).count_above(kernel, *threshold);
                    }
                }
                counts
            }
        }
        kernel::dispatch(CountEachAbove(self, queries))
    }

    /// How many values in `range` are not missing.
    #[inline]
    pub(crate) fn present(&self, range: Range<usize>) -> usize {
        if self.spine.as_ref().is_none_or(|spine| spine.is_complete()) {
            return range.len() - self.in_tail(&range).iter().filter(|&&it| it == MISSING).count();
        }
        self.count_above(range, MISSING)
    }

    /// How many values in `range` are above their own mean, and the totals behind that mean.
    #[inline(never)]
    pub(crate) fn count_above_mean(&self, range: Range<usize>) -> (usize, Totals) {
        struct AboveMean<'a>(&'a Index, Range<usize>);
        impl KernelTask for AboveMean<'_> {
            type Output = (usize, Totals);
            #[inline(always)]
            fn run(self, kernel: impl Kernel) -> Self::Output {
                let parts = self.0.split(self.1);
                let totals = parts.totals(kernel);
                (parts.count_above(kernel, totals.floor_mean()), totals)
            }
        }
        kernel::dispatch(AboveMean(self, range))
    }

    /// Whether [`Self::summarize`] has work to do.
    pub(crate) fn lacks_summaries(&self) -> bool {
        self.spine.as_ref().is_some_and(|spine| spine.lacks_summaries())
    }

    /// Builds the histograms that let a query skip over groups of leaves. Answers are the same
    /// without them, and every clone that shares those leaves gains them, so this can run on a
    /// snapshot in the background.
    pub(crate) fn summarize(&self) {
        if let Some(spine) = &self.spine {
            spine.summarize();
        }
    }

    /// A grid that holds all the values in `range`.
    fn grid(&self, range: Range<usize>) -> Quantizer {
        let SplitRange { sealed, tail } = self.split(range);
        sealed.map_or(Quantizer::empty(), LeafRange::grid).union(Quantizer::of(tail))
    }

    #[inline(always)]
    fn is_long(&self) -> bool {
        self.spine.as_ref().is_some_and(|spine| spine.is_long())
    }

    #[inline(always)]
    fn count_staged(
        &self,
        kernel: impl Kernel,
        queries: &[(Range<usize>, i64)],
        counts: &mut [usize],
    ) {
        let mut staged = StagedQueries::for_queries(queries.len());
        for (queries, counts) in
            queries.chunks(StagedQueries::QUERIES).zip(counts.chunks_mut(StagedQueries::QUERIES))
        {
            for (at, (range, threshold)) in queries.iter().enumerate() {
                let parts = self.split(range.clone());
                counts[at] = parts.count_in_tail(*threshold);
                if let Some(cover) = parts.sealed {
                    counts[at] = counts[at].wrapping_add(staged.add(kernel, at, cover, *threshold));
                }
            }
            staged.count_into(kernel, counts);
        }
    }

    #[inline(always)]
    fn split(&self, range: Range<usize>) -> SplitRange<'_> {
        let sealed = match &self.spine {
            Some(spine) if range.start < range.end.min(spine.len()) => {
                Some(spine.cover(range.start..range.end.min(spine.len())))
            }
            _ => None,
        };
        SplitRange { sealed, tail: self.in_tail(&range) }
    }

    #[inline(always)]
    fn in_tail(&self, range: &Range<usize>) -> &[i64] {
        let sealed = self.sealed();
        &self.tail[range.start.saturating_sub(sealed)..range.end.saturating_sub(sealed)]
    }
}

/// The part of a range that lies in leaves, unless it is empty, and the part in the tail.
struct SplitRange<'a> {
    sealed: Option<LeafRange<'a>>,
    tail: &'a [i64],
}

impl SplitRange<'_> {
    #[inline(always)]
    fn totals(&self, kernel: impl Kernel) -> Totals {
        match self.sealed {
            Some(cover) => Totals::of(self.tail).plus(cover.totals(kernel)),
            None => Totals::of(self.tail),
        }
    }

    #[inline(always)]
    fn count_in_tail(&self, threshold: i64) -> usize {
        let mut count = 0;
        for &value in self.tail {
            count += usize::from(value > threshold);
        }
        count
    }

    #[inline(always)]
    fn count_above(&self, kernel: impl Kernel, threshold: i64) -> usize {
        match self.sealed {
            Some(cover) => self.count_in_tail(threshold) + cover.count_above(kernel, threshold),
            None => self.count_in_tail(threshold),
        }
    }
}

impl Totals {
    /// Adds the halves of the values apart, which cannot overflow and lets the loop vectorise.
    #[inline(always)]
    fn of(tail: &[i64]) -> Self {
        if tail.is_empty() {
            return Self::default();
        }
        let (mut present, mut high, mut low) = (0, 0_i64, 0_i64);
        for &value in tail {
            present += usize::from(value != MISSING);
            let value = if value == MISSING { 0 } else { value };
            high += value >> 32;
            low += value & 0xffff_ffff;
        }
        Self { present, sum: (i128::from(high) << 32) + i128::from(low) }
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self { present: self.present + other.present, sum: self.sum + other.sum }
    }

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        Self { present: self.present - other.present, sum: self.sum - other.sum }
    }

    /// An integer is above the mean exactly when it is above this. 0 when nothing is present.
    #[inline(always)]
    fn floor_mean(self) -> i64 {
        let present = self.present.max(1);
        match i64::try_from(self.sum) {
            Ok(sum) => sum.div_euclid(present as i64),
            Err(_) => self.sum.div_euclid(present as i128) as i64,
        }
    }
}

/// `values`, the first of which is at position `start`, with `edits` applied.
pub(crate) fn edited(values: &[i64], start: usize, edits: &[Edit]) -> Vec<i64> {
    let mut result = Vec::with_capacity(values.len() + edits.len());
    let mut copied = 0;
    for edit in edits {
        let at = edit.position - start;
        result.extend_from_slice(&values[copied..at]);
        result.push(edit.value);
        copied = at + usize::from(!edit.inserts);
    }
    result.extend_from_slice(&values[copied..]);
    result
}
