//! How far a verdict is from changing: the factor by which all concentrations may be multiplied
//! before the rule fails. It is found in whole hundredths of a percent, and is exact at that step.

use super::{
    decision::{YearSpan, YearSummary},
    measure::measure,
    periods::{RulePeriods, RuleView},
};
use crate::{
    assess::{Ratio, Rule, Statistic, Verdict, averaging::averager::Averager, cutoff::Cutoff},
    model::NANOS_PER_UNIT,
};

/// The factor 1, in hundredths of a percent.
const UNCHANGED: i64 = 10_000;
/// A rule that holds with concentrations ten thousand times as high has no margin to speak of.
const LARGEST: i64 = UNCHANGED * 10_000;

/// The percentage by which concentrations must fall after a fail, or may rise after a pass.
/// `averagers` has the subject's series for each year of `span`, unless that year has no data.
pub(super) fn distance_percent<'a>(
    view: RuleView<'_>,
    span: YearSpan<'_>,
    verdict: Verdict,
    averagers: impl Iterator<Item = &'a mut Vec<Averager>>,
) -> Option<Ratio> {
    let factor = if is_proportional(span) {
        let value = span.own().measurement.value.as_ref().filter(|value| **value > Ratio::ZERO)?;
        let cutoff = Cutoff::new(span.rule.limit, &[span.rule.rounding()]);
        cutoff.largest_multiple_within(&value.divided_by(UNCHANGED as u64))?
    } else {
        let periods = |(year, members): (&YearSummary, &mut Vec<Averager>)| {
            year.has_data().then(|| view.periods(members))
        };
        search(span, &span.years.iter().zip(averagers).map(periods).collect::<Vec<_>>(), verdict)?
    };
    let hundredths = if verdict == Verdict::Fail { UNCHANGED - factor } else { factor - UNCHANGED };
    // An episode that was raised last year holds a level above the limit without failing this one.
    (hundredths >= 0 && factor < LARGEST)
        .then(|| Ratio::new(i128::from(hundredths) * i128::from(NANOS_PER_UNIT), 100))
}

/// Whether the year's statistic alone decides, and grows in proportion to the concentrations.
fn is_proportional(span: YearSpan<'_>) -> bool {
    let Rule { statistic, options, years, .. } = span.rule;
    let earlier = &span.years[..span.years.len() - 1];
    let stands_alone = span.rule.skips_invalid_years()
        && earlier.iter().all(|year| !year.has_data() && !year.is_running);
    (*years == 1 || stands_alone)
        && *statistic != Statistic::Aot40
        && options.truncate_to.is_none()
        && options.count_rounding.is_none_or(|step| step.nanos() <= NANOS_PER_UNIT)
        && !options.estimate
}

/// The largest factor at which the rule does not fail, by bisection. The same periods stay valid.
fn search(span: YearSpan<'_>, periods: &[Option<RulePeriods>], verdict: Verdict) -> Option<i64> {
    let mut years = span.years.to_vec();
    let mut fails = |factor: i64| {
        for (year, periods) in years.iter_mut().zip(periods) {
            if let Some(periods) = periods {
                let conversion = periods.conversion.scaled(factor, UNCHANGED);
                year.measurement = measure(span.rule, periods, &conversion).0;
            }
        }
        YearSpan { years: &years, ..span }.verdict(false).0 == Verdict::Fail
    };
    let (mut holds, mut breaks) = (0, UNCHANGED);
    if verdict != Verdict::Fail {
        (holds, breaks) = (UNCHANGED, 2 * UNCHANGED);
        while !fails(breaks) {
            (holds, breaks) = (breaks, (breaks < LARGEST).then_some(4 * breaks)?);
        }
    }
    while breaks - holds > 1 {
        let middle = i64::midpoint(holds, breaks);
        *if fails(middle) { &mut breaks } else { &mut holds } = middle;
    }
    Some(holds)
}
