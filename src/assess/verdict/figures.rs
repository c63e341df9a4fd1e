//! What a result shows beside its verdict: its figures, its listed periods and its calendar.
//! `counted` is always the indexes of the periods that were counted as exceedances.

use std::collections::BTreeSet;

use super::{
    decision::{YearSpan, YearSummary},
    periods::{RulePeriods, RuleView, rule_value},
};
use crate::assess::{
    DayValue, Figures, ListedPeriod, Listing, Period, Ratio, Rule, Statistic,
    averaging::{
        averager::{Averager, Averaging},
        means::{Mean, values},
    },
};

pub(super) fn figures(
    view: RuleView<'_>,
    span: YearSpan<'_>,
    periods: &RulePeriods,
    counted: &[usize],
) -> Figures {
    let (rule, YearSummary { measurement, capture, is_running, .. }) = (view.rule, span.own());
    let (mean, allowance) = (span.mean(), span.allowance());
    let ran_out_on =
        allowance.and_then(|allowance| counted.get(allowance as usize)).map(|&index| {
            let offsets = periods.calendar.offsets(periods.period);
            periods.calendar.dates[offsets.partition_point(|&before| before <= index) - 1]
        });
    let is_plain_count = rule.allowed.is_some() && rule.years == 1 && !rule.options.estimate;
    let conversions: BTreeSet<&str> = view.conversions.iter().map(|it| &*it.description).collect();
    Figures {
        exceedances: measurement.exceedances,
        valid: capture.year.valid,
        expected: capture.year.expected,
        value: measurement.value.clone(),
        allowance_left: span.allowance_left(),
        ran_out_on,
        design_value: mean
            .clone()
            .filter(|_| !is_plain_count)
            .map(|it| rule.design_rounding().apply(it)),
        mean_of_years: mean.filter(|_| rule.years > 1),
        estimated_exceedances: measurement.estimated.clone(),
        reduction_percent: None,
        margin_percent: None,
        needed_mean: span.needed_mean(),
        spare_periods: is_running.then_some(capture.spare),
        conversion: Vec::from_iter(conversions.into_iter().filter(|it| !it.is_empty())).join("; "),
    }
}

pub(super) fn list(
    span: YearSpan<'_>,
    periods: &RulePeriods,
    counted: &[usize],
    listing: Listing,
    zone: &jiff::tz::TimeZone,
) -> Vec<ListedPeriod> {
    let rule = span.rule;
    let listed = |start, mean: Mean, above, open| ListedPeriod {
        rounded: rule.round_to.and(mean.value.clone()).map(|it| rule.rounding().apply(it)),
        open,
        ..ListedPeriod::new(rule.period, start, zone, mean, above)
    };
    if rule.period == Period::Year {
        let YearSummary { measurement, capture, is_running, .. } = span.own();
        let (present, expected) = (capture.year.valid, capture.year.expected);
        let (mean, above) =
            (Mean { value: measurement.value.clone(), present, expected }, !counted.is_empty());
        let is_taken = listing.takes(&mean, above);
        return Vec::from_iter(
            is_taken.then(|| listed(periods.calendar.start(), mean, above, *is_running)),
        );
    }
    let (closed, starts) = (periods.means.closed(), periods.calendar.edges(rule.period));
    let taken = periods.means.iter().filter_map(|(index, mean)| {
        let above = counted.binary_search(&index).is_ok();
        listing.takes(mean, above).then(|| {
            let value = mean.value.as_ref().map(|it| rule_value(rule, &periods.conversion, it));
            listed(starts[index], Mean { value, ..*mean }, above, index >= closed)
        })
    });
    taken.collect()
}

/// For a calendar: each day's highest period or, under a longer rule, its mean.
pub(super) fn days(
    rule: &Rule,
    periods: &RulePeriods,
    counted: &[usize],
    averager: &mut Averager,
) -> Vec<DayValue> {
    let is_longer = rule.period.is_longer_than_day();
    let (period, means) = if !is_longer || periods.period == Period::Day {
        (periods.period, periods.means.clone())
    } else if rule.statistic != Statistic::Aot40 && averager.series.refusal(Period::Day).is_none() {
        (Period::Day, averager.means(&Averaging::plain(Period::Day, rule.capture)))
    } else {
        return Vec::new();
    };
    let before =
        |index: usize| if is_longer { 0 } else { counted.partition_point(|&it| it < index) };
    let offsets = periods.calendar.offsets(period);
    let day = |(&date, span): (_, &[usize])| {
        let highest: &Ratio = values(means.within(span[0]..span[1])).max()?;
        let exceedances = (before(span[1]) - before(span[0])) as u32;
        Some(DayValue { date, value: rule_value(rule, &periods.conversion, highest), exceedances })
    };
    periods.calendar.dates.iter().zip(offsets.windows(2)).filter_map(day).collect()
}
