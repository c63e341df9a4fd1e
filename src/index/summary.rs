//! A tree of merged histograms over the leaves, with which a count skips whole groups of them.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::{
    MISSING,
    histogram::{Entries, Histogram, Shape},
    kernel::Portable,
    leaf::Leaf,
};

/// This many leaves make a group, and this many groups make one of the next tier.
const FANOUT: usize = 8;
/// A summary notes this many changes before it is built anew.
const MAX_CHANGES: usize = 128;

/// A value, and 1 if it was added or -1 if it was taken away.
pub(super) type Change = (i64, i64);

#[derive(Clone, Default)]
pub(super) struct Summaries {
    /// Entry `i` of tier `t` covers the `8^(t+1)` leaves from `i × 8^(t+1)`.
    tiers: Vec<Vec<Summary>>,
    /// Set once every summary in `tiers` is built.
    complete: Arc<OnceLock<()>>,
    heap_bytes: usize,
}

#[derive(Clone, Default)]
struct Summary {
    merged: Arc<OnceLock<Histogram<u32>>>,
    /// What edits did to its leaves after `merged` was built.
    changes: Vec<Change>,
}

/// Takes the histograms that a count adds up. A `sign` is 1, or -1 in wrapping arithmetic.
pub(super) trait Terms<'a> {
    fn add_leaf(&mut self, histogram: &'a Histogram<u16>, sign: usize);
    fn add_summary(&mut self, histogram: &'a Histogram<u32>, sign: usize);
}

impl Summaries {
    /// Includes an upper bound for the summaries that are not built yet.
    pub(super) fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    /// Gives every full group of `leaves` a summary. One with a `changed` leaf is left to be built,
    /// unless `changes` tells all that happened to that leaf, and is short.
    pub(super) fn regroup(
        &mut self,
        leaves: &[Arc<Leaf>],
        changed: Range<usize>,
        changes: Option<&[Change]>,
    ) {
        self.tiers.resize_with(leaves.len().max(1).ilog(FANOUT) as usize, Vec::new);
        let mut shapes: Vec<Shape> = leaves.iter().map(|leaf| leaf.histogram().shape()).collect();
        let (mut span, mut bytes) = (FANOUT, 0);
        for tier in &mut self.tiers {
            tier.resize_with(leaves.len() / span, Summary::default);
            let stale = tier.iter_mut().take(changed.end.div_ceil(span)).skip(changed.start / span);
            stale.for_each(|summary| summary.note(changes));
            shapes = shapes.chunks_exact(FANOUT).map(|it| union(it.iter().copied())).collect();
            bytes += tier.iter().zip(&shapes).map(|(it, &shape)| it.bytes(shape)).sum::<usize>();
            span *= FANOUT;
        }
        self.heap_bytes = bytes;
        self.complete = Arc::default();
        if self.tiers.iter().flatten().all(|summary| summary.merged.get().is_some()) {
            self.complete.get_or_init(|| ());
        }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.tiers.is_empty() || self.complete.get().is_some()
    }

    pub(super) fn build(&self, leaves: &[Arc<Leaf>]) {
        let Some(lowest) = self.tiers.first() else { return };
        for (summary, group) in lowest.iter().zip(leaves.chunks(FANOUT)) {
            let parts = || group.iter().map(|leaf| leaf.histogram());
            summary.merged.get_or_init(|| {
                let shape = union(parts().map(Histogram::shape));
                Histogram::merged(shape, parts().map(Histogram::entries).collect())
            });
        }
        for (below, tier) in self.tiers.iter().zip(&self.tiers[1..]) {
            for (summary, group) in tier.iter().zip(below.chunks(FANOUT)) {
                summary.merged.get_or_init(|| merged(group));
            }
        }
        self.complete.get_or_init(|| ());
    }

    /// Gives `terms` all that counts the leaves of `span`. Each end is rounded to the nearest end
    /// of a group, and what lies between is added or taken away. That halves the terms.
    ///
    /// A group with no exact histogram is counted here, and the result is the sum of those counts.
    #[inline(always)]
    pub(super) fn add_terms<'a>(
        &'a self,
        leaves: &'a [Arc<Leaf>],
        mut span: Range<usize>,
        threshold: i64,
        terms: &mut impl Terms<'a>,
    ) -> usize {
        let (ends, mut next) = round(&span, self.tiers.first());
        for (run, sign) in ends {
            for leaf in &leaves[run] {
                terms.add_leaf(leaf.histogram(), sign);
            }
        }
        let (mut tier, mut counted) = (0, 0_usize);
        while !next.is_empty() {
            span = next;
            let ends;
            (ends, next) = round(&span, self.tiers.get(tier + 1));
            for (run, sign) in ends {
                for at in run {
                    let summary = &self.tiers[tier][at];
                    match summary.merged.get() {
                        Some(merged) if summary.changes.is_empty() => {
                            terms.add_summary(merged, sign)
                        }
                        _ => {
                            let count = self.count_above(leaves, tier, at, threshold);
                            counted = counted.wrapping_add(count.wrapping_mul(sign));
                        }
                    }
                }
            }
            tier += 1;
        }
        counted
    }

    /// Counts one group, whether or not its summary is built or has changes.
    #[inline(never)]
    fn count_above(&self, leaves: &[Arc<Leaf>], tier: usize, at: usize, threshold: i64) -> usize {
        let (summary, parts) = (&self.tiers[tier][at], at * FANOUT..(at + 1) * FANOUT);
        let Some(merged) = summary.merged.get() else {
            let count = |part: usize| match tier.checked_sub(1) {
                Some(below) => self.count_above(leaves, below, part, threshold),
                None => leaves[part].histogram().count_above(Portable, threshold),
            };
            return parts.map(count).sum();
        };
        let changes = summary.changes.iter().map(|&(value, by)| i64::from(value > threshold) * by);
        merged.count_above(Portable, threshold).wrapping_add(changes.sum::<i64>() as usize)
    }
}

/// Splits `span` into the signed runs at its two ends and a span of `groups`, which is empty if
/// those would save nothing.
#[inline(always)]
fn round(
    span: &Range<usize>,
    groups: Option<&Vec<Summary>>,
) -> ([(Range<usize>, usize); 2], Range<usize>) {
    let nearest = |at: usize| ((at + FANOUT / 2) / FANOUT).min(groups.map_or(0, Vec::len));
    let run = |from: usize, to: usize| {
        (from.min(to)..from.max(to), if from <= to { 1 } else { usize::MAX })
    };
    let (first, last) = (nearest(span.start), nearest(span.end));
    let ends = [run(span.start, first * FANOUT), run(last * FANOUT, span.end)];
    if ends[0].0.len() + ends[1].0.len() + (last - first) < span.len() {
        (ends, first..last)
    } else {
        ([(span.clone(), 1), (0..0, 1)], 0..0)
    }
}

impl Summary {
    fn note(&mut self, changes: Option<&[Change]>) {
        let fits = |changes: &&[Change]| self.changes.len() + changes.len() <= MAX_CHANGES;
        match changes.filter(fits).filter(|_| self.merged.get().is_some()) {
            Some(changes) => self.changes.extend(changes.iter().filter(|it| it.0 != MISSING)),
            None => *self = Self::default(),
        }
    }

    fn bytes(&self, shape: Shape) -> usize {
        let merged = self.merged.get().map_or_else(|| shape.merged_bytes(), Histogram::heap_bytes);
        size_of::<Self>() + size_of::<Histogram<u32>>() + size_of_val(&*self.changes) + merged
    }
}

fn union(shapes: impl Iterator<Item = Shape>) -> Shape {
    shapes.fold(Shape::empty(), Shape::union)
}

/// The histogram of a `group` of summaries, which are built.
fn merged(group: &[Summary]) -> Histogram<u32> {
    let parts = || group.iter().map(|it| it.merged.get().expect("lower tiers are built first"));
    let mut changes: Vec<Change> = group.iter().flat_map(|it| &it.changes).copied().collect();
    changes.sort_unstable();
    let changed = Shape::of(&changes.iter().map(|change| change.0).collect::<Vec<_>>());
    let mut entries: Vec<Entries> = parts().map(Histogram::entries).collect();
    entries.push(Box::new(changes.into_iter()));
    Histogram::merged(union(parts().map(Histogram::shape)).union(changed), entries)
}
