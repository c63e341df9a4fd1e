//! The figures of one series in one year under one rule, and the verdict that they lead to.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::conversion::Conversion;
use crate::{
    assess::{
        DayValue, Figures, ListedPeriod, Listing, Percent, Period, Ratio, Rule, Sourcing, Verdict,
        averaging::{
            calendar,
            means::{Averager, Mean, mean_of, values},
        },
        norm::Statistic,
    },
    model::{NANOS_PER_UNIT, Zone},
};

/// Tells the means that exceed a limit. Rounding and conversion are folded into one bound, so
/// that each of a year's means costs one comparison.
struct Cutoff {
    bound: Ratio,
    inclusive: bool,
}

impl Cutoff {
    /// In the rule's unit.
    fn new(rule: &Rule) -> Self {
        let Some(step) = rule.round_to else {
            return Self { bound: rule.limit.into(), inclusive: false };
        };
        // Half a step above the last multiple that is within the limit, a mean rounds past it.
        let within = i128::from(rule.limit.nanos() / step.nanos() * step.nanos());
        Self { bound: Ratio::new(2 * within + i128::from(step.nanos()), 2), inclusive: true }
    }

    fn for_series(self, conversion: &Conversion) -> Self {
        Self { bound: conversion.to_series(&self.bound), ..self }
    }

    #[inline]
    fn is_exceeded_by(&self, value: Option<&Ratio>) -> bool {
        value.is_some_and(|value| {
            let order = value.cmp(&self.bound);
            order.is_gt() || (self.inclusive && order.is_eq())
        })
    }
}

/// A rule, ready for one series.
pub(super) struct Tally<'a> {
    pub(super) rule: &'a Rule,
    pub(super) conversion: &'a Conversion,
    pub(super) zone: &'a Zone,
}

impl Tally<'_> {
    pub(super) fn figures(&self, year: &mut Averager) -> Figures {
        let Self { rule, conversion, zone } = self;
        let means = year.means(rule.period, rule.capture);
        let cutoff = Cutoff::new(rule).for_series(conversion);
        let (mut valid, mut exceedances, mut ran_out_at) = (0, 0, None);
        for (index, mean) in means.iter().enumerate() {
            valid += u64::from(mean.value.is_some());
            if cutoff.is_exceeded_by(mean.value.as_ref()) {
                if rule.allowed.map(u64::from) == Some(exceedances) {
                    ran_out_at = Some(year.calendar.edges(rule.period)[index]);
                }
                exceedances += 1;
            }
        }
        let (valid, expected) = match rule.period {
            Period::Year => (means[0].present, means[0].expected),
            _ => (valid, means.len() as u64),
        };
        Figures {
            exceedances,
            valid,
            expected,
            value: statistic(rule.statistic, &means).map(|value| conversion.to_rule(&value)),
            allowance_left: rule.allowed.map(|most| u64::from(most).saturating_sub(exceedances)),
            ran_out_on: ran_out_at.map(|start| calendar::date_of(start, zone.rules())),
            three_year_mean: None,
            conversion: conversion.description.clone(),
        }
    }

    pub(super) fn list(&self, year: &mut Averager, listing: Listing) -> Vec<ListedPeriod> {
        let Self { rule, conversion, zone } = self;
        let means = year.means(rule.period, rule.capture);
        let cutoff = Cutoff::new(rule).for_series(conversion);
        let listed = |(mean, start): (&Mean, i64)| {
            let above = cutoff.is_exceeded_by(mean.value.as_ref());
            listing.takes(mean, above).then(|| {
                let value = mean.value.as_ref().map(|value| conversion.to_rule(value));
                let rounded = value.as_ref().zip(rule.round_to).map(|(v, to)| v.rounded_to(to));
                let mean = Mean { value, ..*mean };
                ListedPeriod {
                    rounded,
                    ..ListedPeriod::new(rule.period, start, zone.rules(), mean, above)
                }
            })
        };
        means.iter().zip(year.calendar.edges(rule.period)).filter_map(listed).collect()
    }

    pub(super) fn days(&self, year: &mut Averager) -> Vec<DayValue> {
        let Self { rule, conversion, zone } = self;
        let period = if rule.period == Period::Year { Period::Day } else { rule.period };
        let means = year.means(period, rule.capture);
        let cutoff = Cutoff::new(rule).for_series(conversion);
        let exceeds = |value: &&Ratio| period == rule.period && cutoff.is_exceeded_by(Some(value));
        let edges = year.calendar.edges(period);
        let day = |day: &[i64]| {
            let [first, end] = [day[0], day[1]].map(|at| edges.partition_point(|&edge| edge < at));
            let values = values(&means[first..end]);
            Some(DayValue {
                value: conversion.to_rule(values.clone().max()?),
                exceedances: values.filter(exceeds).count() as u32,
                date: calendar::date_of(day[0], zone.rules()),
            })
        };
        year.calendar.edges(Period::Day).windows(2).filter_map(day).collect()
    }
}

fn statistic(statistic: Statistic, means: &[Mean]) -> Option<Ratio> {
    match statistic {
        Statistic::Mean => mean_of(means, Percent::whole(0)).value,
        Statistic::NthHighest(rank) => nth_highest(means, rank as usize),
        Statistic::Percentile(share) => {
            let count = values(means).count();
            nth_highest(means, count - share.of(count).max(1).min(count) + 1)
        }
    }
}

/// Ranks in norms are near the top, so most values cost one comparison with the lowest kept.
fn nth_highest(means: &[Mean], rank: usize) -> Option<Ratio> {
    let mut values = values(means).map(Reverse);
    let mut kept: BinaryHeap<_> = values.by_ref().take(rank).collect();
    let mut lowest = kept.peek().filter(|_| kept.len() == rank)?.0;
    for value in values {
        if value.0 > lowest {
            *kept.peek_mut()? = value;
            lowest = kept.peek()?.0;
        }
    }
    Some(lowest.clone())
}

/// The mean over `years` of what `rule` limits: the count if it has an allowance, else the
/// statistic. `None` if a year lacks it.
pub(super) fn limited_mean(rule: &Rule, years: &[&Figures]) -> Option<Ratio> {
    let mut sum = Ratio::ZERO;
    for figures in years {
        match rule.allowed {
            Some(_) => sum.add(&whole(figures.exceedances)),
            None => sum.add(figures.value.as_ref()?),
        }
    }
    Some(sum.divided_by(years.len() as u64))
}

fn whole(count: u64) -> Ratio {
    Ratio::new(i128::from(count) * i128::from(NANOS_PER_UNIT), 1)
}

/// The verdict on the last of `years`, which are the ones that `rule` looks at, and its reason.
pub(super) fn verdict(rule: &Rule, years: &[&Figures]) -> (Verdict, String) {
    let with_data = years.iter().filter(|figures| figures.valid > 0).count();
    if years.last().is_none_or(|figures| figures.valid == 0) {
        return (Verdict::Incomplete, "no period of the year has enough data".to_owned());
    }
    if rule.indicative {
        return (Verdict::Indicative, "the law has further rules that are not applied".to_owned());
    }
    if rule.sourcing == Some(Sourcing::C) {
        return (Verdict::Indicative, "the rule is not checked against its source".to_owned());
    }
    if with_data < years.len() {
        return (Verdict::Indicative, format!("only {with_data} of the rule's 3 years are there"));
    }
    let limited = limited_mean(rule, years);
    let broken = match rule.allowed {
        Some(allowed) => limited > Some(whole(allowed.into())),
        None => Cutoff::new(rule).is_exceeded_by(limited.as_ref()),
    };
    let thin = |figures: &&Figures| !rule.year_capture.is_met(figures.valid, figures.expected);
    if broken {
        (Verdict::Fail, String::new())
    } else if years.iter().any(thin) {
        (Verdict::Incomplete, "too little of the year has data".to_owned())
    } else if limited.is_none() {
        (Verdict::Incomplete, format!("too few periods for the {}", rule.statistic))
    } else {
        (Verdict::Pass, String::new())
    }
}
