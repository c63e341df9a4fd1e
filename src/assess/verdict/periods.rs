//! The periods that one rule sees in one year of a series or a site.

use std::sync::Arc;

use super::conversion::Conversion;
use crate::{
    assess::{
        Period, Ratio, Rule, Statistic,
        averaging::{
            averager::{Averager, Averaging, parts_of_year},
            calendar::Calendar,
            means::{Mean, PeriodMeans, Placement, open_after},
        },
        cutoff::Cutoff,
    },
    model::Step,
};

/// A rule, ready for one subject.
#[derive(Clone, Copy)]
pub(super) struct RuleView<'a> {
    pub(super) rule: &'a Rule,
    /// One for each of the subject's series.
    pub(super) conversions: &'a [Conversion],
    pub(super) primary: Option<usize>,
}

pub(super) struct RulePeriods {
    pub(super) calendar: Arc<Calendar>,
    /// The rule's period or, under a yearly rule, what its year is made of.
    pub(super) period: Period,
    pub(super) means: Arc<PeriodMeans>,
    /// From the unit of `means` to the rule's.
    pub(super) conversion: Conversion,
    /// The values of the last periods of the year before, where a run may have begun.
    pub(super) preceding: Vec<Option<Ratio>>,
    /// The days once more, with those that have too few hours, if the rule ranks these too.
    pub(super) all_days: Option<Arc<PeriodMeans>>,
    /// Periods that end after this are open.
    pub(super) closed_until: i64,
    /// Instruments disagree on some day, and none was named as the primary.
    pub(super) needs_primary: bool,
}

impl RulePeriods {
    pub(super) fn is_running(&self) -> bool {
        self.closed_until < self.calendar.end()
    }
}

/// Tells the periods that exceed `rule`, in the unit that `conversion` starts from.
pub(super) fn period_cutoff(rule: &Rule, conversion: &Conversion) -> Cutoff {
    let cutoff = Cutoff::new(rule.limit, &[rule.truncation(), rule.rounding()]);
    cutoff.map(|bound| conversion.to_series(bound))
}

/// A period's mean as the rule takes it: in its unit, and truncated if it says so.
pub(super) fn rule_value(rule: &Rule, conversion: &Conversion, mean: &Ratio) -> Ratio {
    rule.truncation().apply(conversion.to_rule(mean))
}

impl RuleView<'_> {
    /// `members` has the year of each of the subject's series.
    pub(super) fn periods(self, members: &mut [Averager]) -> RulePeriods {
        let [averager] = members else { return self.site_days(members) };
        let (options, conversion) = (&self.rule.options, &self.conversions[0]);
        let averaging = self.averaging(averager.series.metadata.step);
        let means = averager.means(&averaging);
        let is_short = |day: &Mean| day.value.is_none() && day.present > 0;
        let all_days = (options.rank_all_days && means.held().iter().any(is_short))
            .then(|| averager.means(&averaging.with_all_days()));
        let preceding =
            options.consecutive.map(|count| averager.preceding(&averaging, count.into()));
        RulePeriods {
            calendar: averager.calendar.clone(),
            period: averaging.period,
            means,
            conversion: conversion.clone(),
            preceding: preceding.unwrap_or_default(),
            all_days,
            closed_until: averager.closed_until(&averaging),
            needs_primary: false,
        }
    }

    pub(super) fn averaging(self, step: Option<Step>) -> Averaging {
        let Rule { period, statistic, capture, options, .. } = self.rule;
        let period = match (period, statistic) {
            (_, Statistic::MeanOfQuarters) => Period::Day,
            (Period::Year, _) => parts_of_year(step).unwrap_or(Period::Year),
            _ => *period,
        };
        let is_aot = *statistic == Statistic::Aot40;
        Averaging {
            window_start: options.window_start,
            keep_above: options
                .valid_if_above
                .then(|| period_cutoff(self.rule, &self.conversions[0])),
            selection: is_aot.then(|| options.season.zip(options.hours.clone())).flatten(),
            ..Averaging::plain(period, *capture)
        }
    }

    /// A day takes the primary instrument's value, or else the mean of the others.
    fn site_days(self, members: &mut [Averager]) -> RulePeriods {
        let averaging = Averaging::plain(Period::Day, self.rule.capture);
        let calendar = members[self.primary.unwrap_or(0)].calendar.clone();
        let mut by_day = vec![Vec::new(); calendar.dates.len()];
        let (mut open, mut closed_until) = (0, i64::MAX);
        for (index, (member, conversion)) in members.iter_mut().zip(self.conversions).enumerate() {
            let days = member.means(&averaging);
            member.shrink();
            for (date, day) in member.calendar.dates[days.first()..].iter().zip(days.held()) {
                if let (Some(mean), Ok(at)) = (&day.value, calendar.dates.binary_search(date)) {
                    by_day[at].push((index, rule_value(self.rule, conversion, mean)));
                }
            }
            // Members may keep different zones, so what is left of the year is compared.
            let left = member.calendar.end().saturating_sub(member.closed_until(&averaging)).max(0);
            (open, closed_until) =
                (open.max(days.open), closed_until.min(calendar.end().saturating_sub(left)));
        }
        let combined = |values: &Vec<(usize, Ratio)>| {
            let primary = values.iter().find(|(index, _)| Some(*index) == self.primary);
            let others = || Ratio::mean(values.iter().map(|(_, value)| value));
            let value = primary.map(|(_, value)| value.clone()).or_else(others);
            Mean { value, present: values.len() as u64, expected: members.len() as u64 }
        };
        let (len, closed) = (by_day.len(), by_day.len().saturating_sub(open));
        let mut days: Vec<_> = by_day.iter().map(combined).collect();
        open_after(&mut days, closed);
        let disagree = |values: &Vec<(usize, Ratio)>| values.iter().any(|it| it.1 != values[0].1);
        RulePeriods {
            calendar,
            period: Period::Day,
            means: Arc::new(PeriodMeans::new(days, 0, Placement { first: 0, len, closed })),
            conversion: Conversion::NONE,
            preceding: Vec::new(),
            all_days: None,
            closed_until,
            needs_primary: self.primary.is_none() && by_day[..closed].iter().any(disagree),
        }
    }
}
