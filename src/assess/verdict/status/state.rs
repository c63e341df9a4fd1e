//! From the figures of a running year to its state. `docs/status.md` has the table that this follows.

use std::sync::Arc;

use super::{
    super::{
        capture::Coverage,
        conversion::UNKNOWN_UNIT,
        decision::{YearSpan, YearSummary},
    },
    RuleStanding, RuleState,
};
use crate::{
    assess::{Period, Ratio, Rule, RuleKind, Statistic, Verdict, averaging::averager::Averager},
    model::Step,
};

pub(super) struct Standing<'a> {
    /// The years that the rule looks at, ending with the running one.
    pub(super) years: Vec<YearSummary>,
    /// How many periods in a row are over the limit, up to the last closed one.
    pub(super) run: usize,
    /// The value of that period.
    pub(super) latest: Option<Ratio>,
    /// As [`RuleStanding::is_latest_valid`].
    pub(super) is_latest_valid: Option<bool>,
    /// Whether readings are left out because they are ahead of the clock.
    pub(super) runs_ahead: bool,
    pub(super) nth_highest: &'a dyn Fn(usize) -> Option<Ratio>,
}

/// For a rule that cannot be applied.
pub(super) fn unknown(rule: &Arc<Rule>, cause: &str) -> RuleStanding {
    let remedy =
        if cause == UNKNOWN_UNIT { "; give it with `exceed series set --unit`" } else { "" };
    RuleStanding {
        rule: rule.clone(),
        state: RuleState::Unknown,
        reason: format!("{cause}{remedy}"),
        used: None,
        left: None,
        value: None,
        needed_mean: None,
        spare_periods: None,
        is_latest_valid: Some(false),
    }
}

pub(super) fn status(rule: &Arc<Rule>, standing: Standing<'_>, year: &Averager) -> RuleStanding {
    let span = YearSpan { rule, years: &standing.years };
    let (own, is_alert) = (span.own(), rule.options.kind == RuleKind::Alert);
    // An alert comes first, since the period that raises it may be the last of the year before.
    let state = if is_alert && standing.run >= rule.options.consecutive.unwrap_or(1).into() {
        RuleState::Alert
    } else if !own.has_data() {
        RuleState::Unknown
    } else if is_alert {
        RuleState::Ok
    } else {
        match span.verdict_by_figures().0 {
            Verdict::Fail => RuleState::Failed,
            Verdict::Pass => RuleState::Ok,
            _ if projected(rule, &standing).is_some_and(|it| span.would_break(it)) => {
                RuleState::AtRisk
            }
            _ => RuleState::Ok,
        }
    };
    let lack = match state {
        RuleState::Unknown => Some(why_nothing_is_valid(own.capture.year, year)),
        _ => (standing.is_latest_valid == Some(false))
            .then(|| too_little("the latest closed period has too little data", year)),
    };
    let ahead = "readings that are stamped ahead of the server's clock are left out";
    let reservation = span.reservation(false).filter(|_| own.has_data());
    let reasons = [
        lack,
        standing.runs_ahead.then(|| ahead.to_owned()),
        reservation.map(|reservation| format!("only indicative: {reservation}")),
    ];
    let reason = Vec::from_iter(reasons.into_iter().flatten()).join("; ");
    RuleStanding {
        rule: rule.clone(),
        state,
        reason,
        used: (rule.period != Period::Year).then_some(own.measurement.exceedances),
        left: span.allowance_left().filter(|_| !is_alert),
        value: match is_alert {
            true => standing.latest.clone(),
            false => own.measurement.value.clone().filter(|_| rule.allowed.is_none()),
        },
        needed_mean: span.needed_mean(),
        spare_periods: own.is_running.then_some(own.capture.spare),
        is_latest_valid: standing.is_latest_valid,
    }
}

/// The count or the statistic of the whole year, if its open periods are like its valid ones.
fn projected(rule: &Rule, standing: &Standing<'_>) -> Option<Ratio> {
    let YearSummary { measurement, capture, .. } = standing.years.last()?;
    let Coverage { valid, open, expected } = capture.year;
    // These two figures are scaled up to all the closed periods already.
    let to_year = |figure: &Ratio| figure.scaled(expected.into(), (expected - open).into());
    match (rule.statistic, &measurement.estimated) {
        (_, Some(estimated)) => Some(to_year(estimated)),
        (Statistic::Aot40, _) => measurement.value.as_ref().map(to_year),
        _ if rule.allowed.is_some() => {
            Some(Ratio::whole(measurement.exceedances * (valid + open)).divided_by(valid))
        }
        (Statistic::NthHighest(rank), _) if rule.period != Period::EightHours => {
            (standing.nth_highest)((u64::from(rank) * valid).div_ceil(valid + open) as usize)
        }
        _ => measurement.value.clone(),
    }
}

fn why_nothing_is_valid(periods: Coverage, year: &Averager) -> String {
    if year.series.last.is_none_or(|last| last < year.calendar.start()) {
        "it has no reading in this year".to_owned()
    } else if periods.open == periods.expected {
        "none of the rule's periods in this year has ended yet".to_owned()
    } else {
        too_little("no period of the year has enough data", year)
    }
}

/// Adds the remedy, if the step may be to blame.
fn too_little(lack: &str, year: &Averager) -> String {
    let step = match year.series.metadata.step {
        Some(step) if step >= Step::DAY => return lack.to_owned(),
        Some(step) => step.to_string(),
        None => "15 min".to_owned(),
    };
    format!(
        "{lack}; if the sensor reports less often than every {step}, give its step with `exceed series set --step`"
    )
}
