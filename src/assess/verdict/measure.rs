//! The count and the statistic of one year under one rule.

use std::ops::Range;

use super::{
    conversion::Conversion,
    periods::{RulePeriods, period_cutoff, rule_value},
};
use crate::{
    assess::{
        Percent, Period, Ratio, Rule, Statistic,
        averaging::{
            calendar::Calendar,
            means::{Mean, PeriodMeans, USUAL_RANKS, WINDOW_HOURS, sustained, values},
        },
        cutoff::Cutoff,
    },
    model::Decimal,
};

#[derive(Clone, Default)]
pub(super) struct Measurement {
    pub(super) exceedances: u64,
    pub(super) estimated: Option<Ratio>,
    /// The rule's statistic in its unit, before the last rounding.
    pub(super) value: Option<Ratio>,
}

/// Also gives the indexes of the periods that were counted, ascending. A yearly rule counts its
/// year, as index 0. `conversion` stands in for that of `periods`, so that it can scale them.
pub(super) fn measure(
    rule: &Rule,
    periods: &RulePeriods,
    conversion: &Conversion,
) -> (Measurement, Vec<usize>) {
    let value = statistic(rule, periods, conversion);
    let counted = if rule.period == Period::Year {
        let is_over = Cutoff::new(rule.limit, &[rule.rounding()]).is_exceeded_by(value.as_ref());
        Vec::from_iter(is_over.then_some(0))
    } else {
        exceedances(rule, periods, &period_cutoff(rule, conversion))
    };
    let (closed, valid_in) = (periods.means.closed(), |days| periods.means.valid_in(days));
    let estimated =
        rule.options.estimate.then(|| estimate(&periods.calendar, closed, valid_in, &counted));
    (Measurement { exceedances: counted.len() as u64, estimated, value }, counted)
}

fn exceedances(rule: &Rule, periods: &RulePeriods, cutoff: &Cutoff) -> Vec<usize> {
    let means = &periods.means;
    let is_over = |index: &usize| cutoff.is_exceeded_by(means.value(*index));
    // Most years have few exceedances, and these are then among the highest periods.
    let mut over = means.highest(USUAL_RANKS);
    over.truncate(over.partition_point(is_over));
    if over.len() == USUAL_RANKS {
        let all = means.iter().filter(|(_, mean)| cutoff.is_exceeded_by(mean.value.as_ref()));
        over = all.map(|(index, _)| index).collect();
    }
    over.sort_unstable();
    let preceding = periods.preceding.iter().rev();
    counted(rule, over, preceding.take_while(|it| cutoff.is_exceeded_by(it.as_ref())).count())
}

/// The periods that count, of the ascending ones that are `over` the limit. The year before ended
/// with `carried` such periods in a row.
pub(super) fn counted(rule: &Rule, over: Vec<usize>, carried: usize) -> Vec<usize> {
    if let Some(length) = rule.options.consecutive.map(usize::from) {
        // An episode is counted at the period that makes it one.
        let raised = |run: &[usize]| {
            let before = if run[0] == 0 { carried } else { 0 };
            run.get((length - 1).checked_sub(before)?).copied()
        };
        return over.chunk_by(|a, b| a + 1 == *b).filter_map(raised).collect();
    }
    if rule.period == Period::EightHours { without_overlaps(over) } else { over }
}

/// Of ascending 8-hour windows, the first and each that starts after the last one kept has ended.
fn without_overlaps(mut windows: Vec<usize>) -> Vec<usize> {
    windows.dedup_by(|next, kept| *next < *kept + WINDOW_HOURS);
    windows
}

/// The days of each calendar quarter.
pub(super) fn quarters(calendar: &Calendar) -> [Range<usize>; 4] {
    let before = |month| calendar.dates.partition_point(|date| date.month() < month);
    [1, 4, 7, 10].map(|month| before(month)..before(month + 3))
}

/// Each quarter's count times its days over its sampled days, to 0.01, and their sum to 0.1.
/// `valid_in` counts the valid days of a quarter.
pub(super) fn estimate(
    calendar: &Calendar,
    closed: usize,
    valid_in: impl Fn(Range<usize>) -> usize,
    counted: &[usize],
) -> Ratio {
    let step = |places| Decimal::from_scaled(1, places).expect("at most nine places");
    let mut sum = Ratio::ZERO;
    for quarter in quarters(calendar) {
        let days = quarter.start.min(closed)..quarter.end.min(closed);
        let count = counted.iter().filter(|index| days.contains(index)).count();
        let sampled = valid_in(quarter).max(1);
        let scaled = Ratio::whole((count * days.len()) as u64).divided_by(sampled as u64);
        sum.add(&scaled.rounded_to(step(2)));
    }
    sum.rounded_to(step(1))
}

fn statistic(rule: &Rule, periods: &RulePeriods, conversion: &Conversion) -> Option<Ratio> {
    let means = &periods.means;
    let convert = |mean: &Ratio| rule_value(rule, conversion, mean);
    let mean_of = |means: &[Mean]| match rule.options.truncate_to {
        Some(_) => Ratio::mean(values(means).map(convert)),
        None => Ratio::mean(values(means)).as_ref().map(convert),
    };
    match rule.statistic {
        Statistic::Mean if rule.options.truncate_to.is_none() => means.mean().map(convert),
        Statistic::Mean => mean_of(means.held()),
        Statistic::MeanOfQuarters => {
            let quarters = quarters(&periods.calendar).into_iter();
            Ratio::mean(quarters.filter_map(|days| mean_of(means.within(days))))
        }
        Statistic::Aot40 => {
            let excess = excess(rule, conversion, means.held());
            accumulated(&excess, means.closed(), means.valid()).as_ref().map(convert)
        }
        Statistic::NthHighest(rank) => match rule.options.consecutive.map(usize::from) {
            Some(length) => highest_run(periods, length).as_ref().map(convert),
            None if rule.period == Period::EightHours => {
                nth_highest_apart(means, rank as usize).map(convert)
            }
            None => means.nth_highest(rank as usize).map(convert),
        },
        Statistic::Percentile(share) => {
            let of = |means| percentile(means, share, rule.options.ranks_from_top);
            of(means).max(periods.all_days.as_deref().and_then(of)).map(convert)
        }
    }
}

fn percentile(means: &PeriodMeans, share: Percent, from_top: bool) -> Option<&Ratio> {
    means.nth_highest(percentile_rank(means.valid(), share, from_top))
}

/// Where a percentile of `count` values stands, from the highest and from 1. It never falls as
/// `count` grows.
pub(super) fn percentile_rank(count: usize, share: Percent, from_top: bool) -> usize {
    if from_top {
        share.complement().least_of(count as u64) as usize
    } else {
        count - share.of(count).max(1).min(count) + 1
    }
}

/// The sum of what the valid hours lie above the rule's threshold, in the unit of the hours.
pub(super) fn excess(rule: &Rule, conversion: &Conversion, hours: &[Mean]) -> Ratio {
    let threshold = &conversion.to_series(&rule.options.threshold.unwrap_or_default().into());
    let (mut sum, mut count) = (Ratio::ZERO, 0);
    for value in values(hours).filter(|&value| value > threshold) {
        sum.add(value);
        count += 1;
    }
    sum.subtract(&threshold.scaled(count, 1));
    sum
}

/// An AOT40: the [`excess`], times the closed hours over the valid ones.
pub(super) fn accumulated(excess: &Ratio, closed: usize, valid: usize) -> Option<Ratio> {
    (valid > 0).then(|| excess.scaled(closed as i128, valid as i128))
}

/// The highest level held for `length` periods in a row that end in this year.
fn highest_run(periods: &RulePeriods, length: usize) -> Option<Ratio> {
    let RulePeriods { preceding, means, .. } = periods;
    let before = preceding[preceding.len().saturating_sub(length - 1)..].iter().map(Option::as_ref);
    let around: Vec<_> = before.chain((0..length - 1).map(|index| means.value(index))).collect();
    means.sustained(length).max(sustained(&around, |value| *value, length))
}

/// The highest level that `rank` windows reach which do not overlap.
fn nth_highest_apart(windows: &PeriodMeans, rank: usize) -> Option<&Ratio> {
    // One window hides at most seven later ones, so this many always suffice.
    let highest = windows.highest((rank - 1).saturating_mul(WINDOW_HOURS).saturating_add(1));
    let are_too_few = |&last: &usize| {
        let mut taken = highest[..=last].to_vec();
        taken.sort_unstable();
        without_overlaps(taken).len() < rank
    };
    let needed = Vec::from_iter(0..highest.len()).partition_point(are_too_few);
    windows.value(*highest.get(needed)?)
}
