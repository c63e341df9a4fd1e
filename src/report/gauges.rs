//! Status rows as gauges, in the OpenMetrics text format.

use std::{collections::BTreeSet, fmt::Write, sync::Arc};

use crate::assess::{Norm, RuleKind, RuleState, StatusRow, limits};

/// A gauge's name, its help, and its value for a row that has one.
type RuleGauge = (&'static str, &'static str, fn(&StatusRow) -> Option<u64>);

const RULE_GAUGES: [RuleGauge; 4] = [
    ("alert", "Whether an alert threshold is exceeded now", |row| {
        let is_threshold = row.status.rule.options.kind == RuleKind::Alert;
        is_threshold.then_some((row.status.state == RuleState::Alert).into())
    }),
    ("allowance_used", "Exceedances so far this year", |row| row.status.left.and(row.status.used)),
    ("latest_period_valid", "Whether the latest closed period has enough data", |row| {
        row.status.is_latest_valid.map(u64::from)
    }),
    ("allowance_left", "Exceedances that this year still allows", |row| row.status.left),
];

/// `rows` are worst first, so those past the limit are the least urgent. `is_current` says that
/// they cover every series and every acknowledged reading.
pub(crate) fn status_gauges(norms: &[Arc<Norm>], rows: &[StatusRow], is_current: bool) -> String {
    let (rows, omitted) = rows.split_at(rows.len().min(limits::EXPORTED_ROWS));
    let mut page = String::new();
    let lone = |value: i64| std::iter::once((String::new(), value));
    gauge(&mut page, "status_current", "Whether the status is up to date", lone(is_current.into()));
    gauge(
        &mut page,
        "status_rows_omitted",
        "Rows past the limit on gauges",
        lone(omitted.len() as i64),
    );

    let labelled = Vec::from_iter(rows.iter().map(|row| (row, rule_labels(norms, row))));
    let states =
        labelled.iter().map(|(row, it)| (format!("{{{it},state=\"{}\"}}", row.status.state), 1));
    gauge(&mut page, "rule_state", "The state of a series under a rule", states);
    for (name, help, value) in RULE_GAUGES {
        let samples =
            labelled.iter().filter_map(|(row, it)| Some((format!("{{{it}}}"), value(row)? as i64)));
        gauge(&mut page, name, help, samples);
    }

    let mut seen = BTreeSet::new();
    let series = rows.iter().filter(|row| seen.insert(&row.series));
    let series = Vec::from_iter(
        series.map(|row| (row, format!("{{series=\"{}\"}}", escaped(row.series.as_str())))),
    );
    let times = series
        .iter()
        .filter_map(|(row, it)| Some((it.clone(), row.last_time?.timestamp().as_second())));
    gauge(&mut page, "last_reading_timestamp_seconds", "The stamp of the last reading", times);
    let silent = series.iter().map(|(row, it)| (it.clone(), row.silent.into()));
    gauge(&mut page, "silent", "Whether the last reading is too long ago", silent);
    page
}

/// Each sample has its labels, in their braces, and its value.
fn gauge(
    page: &mut String,
    name: &str,
    help: &str,
    mut samples: impl Iterator<Item = (String, i64)>,
) {
    writeln!(page, "# HELP exceed_{name} {help}.\n# TYPE exceed_{name} gauge")
        .and_then(|()| {
            samples.try_for_each(|(labels, value)| writeln!(page, "exceed_{name}{labels} {value}"))
        })
        .expect("a string takes any text");
}

/// `rule` is the rule's number in its norm, since two rules may agree in all the others.
fn rule_labels(norms: &[Arc<Norm>], row: &StatusRow) -> String {
    let (rule, norm) = (&row.status.rule, norms.iter().find(|norm| *norm.name == *row.norm));
    let at = norm.and_then(|norm| norm.rules.iter().position(|it| Arc::ptr_eq(it, rule)));
    format!(
        r#"series="{}",norm="{}",rule="{}",period="{}",limit="{}",label="{}""#,
        escaped(row.series.as_str()),
        escaped(&row.norm),
        at.expect("a row has one of the rules that it was made for") + 1,
        rule.period,
        rule.limit_text,
        escaped(&rule.label)
    )
}

fn escaped(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}
