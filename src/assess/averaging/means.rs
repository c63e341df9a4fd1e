//! The means of a year's periods, and the ways in which shorter ones make longer ones.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    ops::{Deref, Range},
    sync::OnceLock,
};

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

/// One [`Mean`] for each period of a year, in order. It remembers the statistics that were taken
/// of it, since the rules of several norms ask for the same ones.
#[derive(Default)]
pub(crate) struct PeriodMeans {
    /// With `margin` more at each end, from the years before and after.
    all: Vec<Mean>,
    margin: usize,
    /// How many of the year's last periods are open. These have no value.
    pub(crate) open: usize,
    /// For each period and then for the end, how many before it are valid.
    valid_before: OnceLock<Vec<u32>>,
    mean: OnceLock<Mean>,
    highest: OnceLock<Vec<usize>>,
    sustained: OnceLock<(usize, Option<Ratio>)>,
}

impl Deref for PeriodMeans {
    type Target = [Mean];

    fn deref(&self) -> &[Mean] {
        &self.all[self.margin..self.all.len() - self.margin]
    }
}

impl PeriodMeans {
    /// Takes the values out of all but the first `closed` of `all`.
    pub(crate) fn new(mut all: Vec<Mean>, margin: usize, closed: usize) -> Self {
        all.iter_mut().skip(closed).for_each(|mean| mean.value = None);
        let open = (all.len() - margin).saturating_sub(closed.max(margin));
        Self { all, margin, open, ..Self::default() }
    }

    pub(crate) fn with_margins(&self) -> &[Mean] {
        &self.all
    }

    pub(crate) fn closed(&self) -> usize {
        self.len() - self.open
    }

    pub(crate) fn valid(&self) -> usize {
        self.mean.get().map_or_else(|| self.valid_in(0..self.len()), |mean| mean.present as usize)
    }

    pub(crate) fn valid_in(&self, span: Range<usize>) -> usize {
        let before = self.valid_before.get_or_init(|| {
            let (mut before, mut count) = (vec![0; self.len() + 1], 0);
            for (after, mean) in before[1..].iter_mut().zip(self.iter()) {
                count += u32::from(mean.value.is_some());
                *after = count;
            }
            before
        });
        (before[span.end] - before[span.start]) as usize
    }

    pub(crate) fn mean(&self) -> Option<&Ratio> {
        self.mean.get_or_init(|| mean_of(self, Percent::whole(0))).value.as_ref()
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
        self[*self.highest(rank).get(rank - 1)?].value.as_ref()
    }

    /// See [`sustained`].
    pub(crate) fn sustained(&self, length: usize) -> Option<Ratio> {
        match self.sustained.get_or_init(|| (length, sustained(self, length))) {
            (known, level) if *known == length => level.clone(),
            _ => sustained(self, length),
        }
    }
}

/// The values of the periods that are valid.
pub(crate) fn values(means: &[Mean]) -> impl Iterator<Item = &Ratio> + Clone {
    means.iter().filter_map(|mean| mean.value.as_ref())
}

/// Ranks in norms are near the top, so most values cost one comparison with the lowest kept.
/// `count` is not zero.
fn highest(means: &[Mean], count: usize) -> Vec<usize> {
    let (mut kept, mut lowest) = (BinaryHeap::new(), None);
    for (index, mean) in means.iter().enumerate() {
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
pub(crate) fn sustained(means: &[Mean], length: usize) -> Option<Ratio> {
    let (mut best, mut start) = (None::<&Ratio>, 0);
    while let Some(run) = means.get(start..start + length) {
        // No run that holds a period at or below the best can beat it.
        match run.iter().rposition(|mean| mean.value.as_ref() <= best) {
            Some(low) => start += low + 1,
            None => (best, start) = (values(run).min(), start + 1),
        }
    }
    best.cloned()
}

pub(crate) fn mean_of(parts: &[Mean], capture: Percent) -> Mean {
    let (mut sum, mut present) = (Ratio::ZERO, 0);
    for value in values(parts) {
        sum.add(value);
        present += 1;
    }
    Mean::new(present, parts.len() as u64, capture, || sum.divided_by(present))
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
