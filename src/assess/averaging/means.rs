//! The means of a year's periods, and the ways in which shorter ones make longer ones.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Range, sync::OnceLock};

use crate::assess::{Percent, Ratio, cutoff::Cutoff};

pub(crate) const WINDOW_HOURS: usize = 8;
/// How many of the highest periods are found at once. It covers the allowances of the catalogue.
pub(crate) const USUAL_RANKS: usize = 36;

/// One period: its value, and how many of the parts that it is made of are there.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mean {
    /// `None` when too few parts are there.
    pub(crate) value: Option<Ratio>,
    pub(crate) present: u64,
    pub(crate) expected: u64,
}

impl Mean {
    #[inline]
    pub(crate) fn new(
        present: u64,
        expected: u64,
        capture: Percent,
        value: impl FnOnce() -> Ratio,
    ) -> Self {
        Self { value: capture.is_met(present, expected).then(value), present, expected }
    }
}

/// The periods of a year. It holds a [`Mean`] only for the stretch of them that has data, and
/// remembers the statistics that were taken of it, since several rules ask for the same ones.
#[derive(Default)]
pub(crate) struct PeriodMeans {
    /// The stretch, with `margin` more at each end.
    held: Vec<Mean>,
    margin: usize,
    /// The index of the stretch's first period in the year.
    first: usize,
    len: usize,
    /// How many of the year's last periods are open. These have no value.
    pub(crate) open: usize,
    /// For each period of the stretch and then for its end, how many before it are valid.
    valid_before: OnceLock<Vec<u32>>,
    mean: OnceLock<Mean>,
    highest: OnceLock<Vec<usize>>,
    sustained: OnceLock<(usize, Option<Ratio>)>,
}

/// Where a stretch lies in its year.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    /// The index of its first period, after the margin.
    pub(crate) first: usize,
    /// How many periods the year has, and how many of them are closed.
    pub(crate) len: usize,
    pub(crate) closed: usize,
}

impl PeriodMeans {
    /// The open periods of `held` have no value.
    pub(crate) fn new(held: Vec<Mean>, margin: usize, placement: Placement) -> Self {
        let Placement { first, len, closed } = placement;
        Self { held, margin, first, len, open: len - closed, ..Self::default() }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn closed(&self) -> usize {
        self.len - self.open
    }

    /// The index of the first of [`Self::held`].
    pub(crate) fn first(&self) -> usize {
        self.first
    }

    /// Consecutive periods, outside of which there is no data.
    pub(crate) fn held(&self) -> &[Mean] {
        &self.held[self.margin..self.held.len() - self.margin]
    }

    pub(crate) fn with_margins(&self) -> &[Mean] {
        &self.held
    }

    /// Those of [`Self::held`], with their indexes in the year.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &Mean)> {
        (self.first..).zip(self.held())
    }

    /// Those of [`Self::held`] that lie in `span`.
    pub(crate) fn within(&self, span: Range<usize>) -> &[Mean] {
        &self.held()[self.clipped(span)]
    }

    fn clipped(&self, span: Range<usize>) -> Range<usize> {
        let clip = |index: usize| index.saturating_sub(self.first).min(self.held().len());
        clip(span.start)..clip(span.end)
    }

    /// `None` unless that period is valid.
    pub(crate) fn value(&self, index: usize) -> Option<&Ratio> {
        self.held().get(index.checked_sub(self.first)?)?.value.as_ref()
    }

    pub(crate) fn valid(&self) -> usize {
        self.mean.get().map_or_else(|| self.valid_in(0..self.len), |mean| mean.present as usize)
    }

    pub(crate) fn valid_in(&self, span: Range<usize>) -> usize {
        let before = self.valid_before.get_or_init(|| {
            let (mut before, mut count) = (vec![0; self.held().len() + 1], 0);
            for (after, mean) in before[1..].iter_mut().zip(self.held()) {
                count += u32::from(mean.value.is_some());
                *after = count;
            }
            before
        });
        let span = self.clipped(span);
        (before[span.end] - before[span.start]) as usize
    }

    pub(crate) fn mean(&self) -> Option<&Ratio> {
        self.mean.get_or_init(|| self.mean_in(0..self.len, Percent::whole(0))).value.as_ref()
    }

    /// The longer period that is made of those in `span`.
    pub(crate) fn mean_in(&self, span: Range<usize>, capture: Percent) -> Mean {
        let (mut sum, mut present) = (Ratio::ZERO, 0);
        for value in values(self.within(span.clone())) {
            sum.add(value);
            present += 1;
        }
        Mean::new(present, span.len() as u64, capture, || sum.divided_by(present))
    }

    /// The indexes of up to `count` valid periods, from the highest down.
    pub(crate) fn highest(&self, count: usize) -> Vec<usize> {
        if count > USUAL_RANKS {
            return highest(self, count);
        }
        let usual = self.highest.get_or_init(|| highest(self, USUAL_RANKS));
        usual[..count.min(usual.len())].to_vec()
    }

    /// `rank` counts from 1.
    pub(crate) fn nth_highest(&self, rank: usize) -> Option<&Ratio> {
        self.value(*self.highest(rank).get(rank - 1)?)
    }

    /// See [`sustained`].
    pub(crate) fn sustained(&self, length: usize) -> Option<Ratio> {
        let level = || sustained(self.held(), |mean| mean.value.as_ref(), length);
        match self.sustained.get_or_init(|| (length, level())) {
            (known, level) if *known == length => level.clone(),
            _ => level(),
        }
    }
}

/// The values of the periods that are valid.
pub(crate) fn values(means: &[Mean]) -> impl Iterator<Item = &Ratio> + Clone {
    means.iter().filter_map(|mean| mean.value.as_ref())
}

/// Ranks in norms are near the top, so most values cost one comparison with the lowest kept.
/// `count` is not zero.
fn highest(means: &PeriodMeans, count: usize) -> Vec<usize> {
    let (mut kept, mut lowest) = (BinaryHeap::new(), None);
    for (index, mean) in means.iter() {
        let Some(value) = &mean.value else { continue };
        match lowest {
            Some(lowest) if value <= lowest => continue,
            Some(_) => *kept.peek_mut().expect("it is full") = Reverse((value, index)),
            None => kept.push(Reverse((value, index))),
        }
        lowest = kept.peek().filter(|_| kept.len() == count).map(|it| it.0.0);
    }
    kept.into_sorted_vec().into_iter().map(|Reverse((_, index))| index).collect()
}

/// The highest level that `length` valid periods in a row all reach.
pub(crate) fn sustained<T>(
    periods: &[T],
    value: impl Fn(&T) -> Option<&Ratio>,
    length: usize,
) -> Option<Ratio> {
    let (mut best, mut start) = (None::<&Ratio>, 0);
    while let Some(run) = periods.get(start..start + length) {
        // No run that holds a period at or below the best can beat it.
        match run.iter().rposition(|period| value(period) <= best) {
            Some(low) => start += low + 1,
            None => (best, start) = (run.iter().filter_map(&value).min(), start + 1),
        }
    }
    best.cloned()
}

/// Takes the values out of all but the first `closed` of `means`.
pub(crate) fn open_after(means: &mut [Mean], closed: usize) {
    means.iter_mut().skip(closed).for_each(|mean| mean.value = None);
}

/// Finds the highest of a day's hours or windows.
#[derive(Default)]
pub(crate) struct Maximum {
    highest: Option<Ratio>,
    present: u64,
}

impl Maximum {
    #[inline]
    pub(crate) fn add(&mut self, value: &Ratio) {
        self.present += 1;
        if self.highest.as_ref().is_none_or(|highest| value > highest) {
            self.highest = Some(value.clone());
        }
    }

    /// With too few of the `expected` parts it stands only if it is above `keep_above`.
    pub(crate) fn finish(
        self,
        expected: usize,
        capture: Percent,
        keep_above: Option<&Cutoff>,
    ) -> Mean {
        let (Self { highest, present }, expected) = (self, expected as u64);
        let stands = capture.is_met(present, expected)
            || keep_above.is_some_and(|cutoff| cutoff.is_exceeded_by(highest.as_ref()));
        Mean { value: highest.filter(|_| stands), present, expected }
    }
}

/// Gives `visit` the mean of every 8 of `hours` in a row, and how many of them are valid. A window
/// with too few has a mean only if that is above `keep_above` with zero for the missing hours.
#[inline]
pub(crate) fn for_each_window(
    hours: &[Mean],
    capture: Percent,
    keep_above: Option<&Cutoff>,
    mut visit: impl FnMut(Option<Ratio>, u64),
) {
    let (first, rest) = hours.split_at(WINDOW_HOURS - 1);
    let (mut sum, mut count, least) = (Ratio::ZERO, 0, capture.least_of(WINDOW_HOURS as u64));
    for value in values(first) {
        sum.add(value);
        count += 1;
    }
    for (entering, leaving) in rest.iter().zip(hours) {
        if let Some(value) = &entering.value {
            sum.add(value);
            count += 1;
        }
        if count >= least {
            visit(Some(sum.divided_by(count)), count);
        } else {
            let padded = keep_above.map(|cutoff| (cutoff, sum.divided_by(WINDOW_HOURS as u64)));
            visit(padded.filter(|it| it.0.is_exceeded_by(Some(&it.1))).map(|it| it.1), count);
        }
        if let Some(value) = &leaving.value {
            sum.subtract(value);
            count -= 1;
        }
    }
}
