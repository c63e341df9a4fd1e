//! Assessments as rows, worst first.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    io::{self, Write},
};

use super::{Cell, Format, Table, harmless, wording};
use crate::wire::proto::{self, Verdict};

/// The verdicts from worst to best.
pub(super) const VERDICTS: [Verdict; 5] = [
    Verdict::Fail,
    Verdict::Indicative,
    Verdict::Incomplete,
    Verdict::Pass,
    Verdict::NotAssessable,
];

/// What a result is about. Both the full rows and the listed periods start with these.
pub(super) const SUBJECT: [&str; 8] =
    ["series", "station", "pollutant", "year", "norm", "period", "limit", "unit"];
const FIGURES: [&str; 16] = [
    "exceedances",
    "allowed",
    "valid",
    "expected",
    "value",
    "verdict",
    "statistic",
    "label",
    "allowance_left",
    "ran_out_on",
    "years",
    "three_year_mean",
    "round_to",
    "conversion",
    "sourcing",
    "reason",
];

/// One assessment, with its rule known to be there.
pub(crate) struct Outcome {
    pub(super) rule: proto::Rule,
    pub(super) result: proto::Assessment,
}

impl From<proto::Assessment> for Outcome {
    fn from(mut result: proto::Assessment) -> Self {
        Self { rule: result.rule.take().unwrap_or_default(), result }
    }
}

impl Outcome {
    /// Whether a unit, had the series one, would have let the rule be applied.
    pub(crate) fn lacks_unit(&self) -> bool {
        self.result.verdict() == Verdict::NotAssessable
            && self.result.metadata.as_ref().is_none_or(|metadata| metadata.unit.is_empty())
    }

    /// Whether exceedances may have gone unseen.
    pub(crate) fn lacks_data(&self) -> bool {
        matches!(self.result.verdict(), Verdict::Incomplete | Verdict::NotAssessable)
    }

    pub(super) fn station(&self) -> &str {
        self.result.metadata.as_ref().map_or("", |metadata| &metadata.station)
    }

    pub(super) fn subject(&self) -> [Cell; SUBJECT.len()] {
        let Self { rule, result } = self;
        [
            Cell::text(&result.series),
            Cell::text(self.station()),
            Cell::text(&rule.pollutant),
            result.year.into(),
            Cell::text(&result.norm),
            Cell::text(wording::period(rule)),
            Cell::number(&rule.limit),
            Cell::text(&rule.unit),
        ]
    }

    fn figures(&self) -> [Cell; FIGURES.len()] {
        let Self { rule, result } = self;
        [
            result.exceedance_count.into(),
            rule.allowed_count.into(),
            result.valid_count.into(),
            result.expected_count.into(),
            Cell::number(&result.value),
            Cell::text(wording::verdict(result.verdict())),
            Cell::text(&rule.statistic),
            Cell::text(&rule.label),
            result.allowance_left.into(),
            Cell::text(&result.ran_out_on),
            rule.year_count.into(),
            Cell::number(&result.three_year_mean),
            Cell::number(&rule.round_to),
            Cell::text(&result.conversion),
            Cell::text(wording::sourcing(rule)),
            Cell::text(&result.reason),
        ]
    }

    /// Smaller is worse: by verdict, then by how far the count or the statistic went.
    fn rank(&self) -> impl Ord + Copy + use<> {
        const SCALE: i128 = 1 << 60;
        let Self { rule, result } = self;
        let value = wording::nanos(&result.value).unwrap_or(0);
        let of_limit = value * SCALE / wording::nanos(&rule.limit).unwrap_or(0).max(1);
        // One is added to both so that an allowance of 0 has shares too.
        let of_allowance = rule.allowed_count.map(|allowed| {
            (i128::from(result.exceedance_count()) + 1) * SCALE / (i128::from(allowed.max(0)) + 1)
        });
        let verdict = VERDICTS.iter().position(|&verdict| verdict == result.verdict());
        (verdict, Reverse(of_allowance.unwrap_or(of_limit)), Reverse(of_limit))
    }
}

fn has_several_norms(outcomes: &[Outcome]) -> bool {
    outcomes.iter().any(|outcome| outcome.result.norm != outcomes[0].result.norm)
}

/// With several norms the rows of one series and year stay together, to be read side by side.
pub(crate) fn sort_worst_first(outcomes: &mut [Outcome]) {
    outcomes.sort_by_cached_key(Outcome::rank);
    if has_several_norms(outcomes) {
        let subject = |outcome: &Outcome| (outcome.result.series.clone(), outcome.result.year);
        let mut first_seen = HashMap::new();
        for (index, outcome) in outcomes.iter().enumerate() {
            first_seen.entry(subject(outcome)).or_insert(index);
        }
        outcomes.sort_by_cached_key(|outcome| first_seen[&subject(outcome)]);
    }
}

pub(super) fn worst_first<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> Vec<&'a Outcome> {
    let mut outcomes: Vec<&Outcome> = outcomes.collect();
    outcomes.sort_by_cached_key(|outcome| outcome.rank());
    outcomes
}

pub(crate) fn write_verdicts(
    mut out: impl Write,
    format: Format,
    outcomes: &[Outcome],
) -> io::Result<()> {
    if format == Format::Table {
        write_readable(&mut out, outcomes)?;
        return write_notes(out, outcomes);
    }
    let mut table = Table::new(out, format, &[&SUBJECT[..], &FIGURES].concat());
    for outcome in outcomes {
        table.row(outcome.subject().into_iter().chain(outcome.figures()))?;
    }
    table.finish()
}

/// The columns that fit a terminal, less those that would say nothing.
fn write_readable(out: impl Write, outcomes: &[Outcome]) -> io::Result<()> {
    type Column = (&'static str, fn(&proto::Assessment, &proto::Rule) -> Cell);
    let mut columns: Vec<Column> = vec![
        ("series", |result, _| Cell::text(&result.series)),
        ("year", |result, _| result.year.into()),
        ("norm", |result, _| Cell::text(&result.norm)),
        ("rule", |_, rule| wording::rule_name(rule).into()),
        ("verdict", |result, _| wording::verdict(result.verdict()).into()),
        ("over", |result, rule| {
            result.exceedance_count.filter(|_| rule.period() != proto::Period::Year).into()
        }),
        ("allowed", |_, rule| rule.allowed_count.into()),
        ("valid", |result, _| {
            result.valid_count.map(|valid| format!("{valid}/{}", result.expected_count())).into()
        }),
        ("value", |result, _| Cell::number(wording::shortened(&result.value, 6))),
        ("3-year mean", |result, _| Cell::number(wording::shortened(&result.three_year_mean, 6))),
        ("ran out on", |result, _| Cell::text(&result.ran_out_on)),
    ];
    columns.retain(|&(name, cell)| match name {
        "norm" => has_several_norms(outcomes),
        _ => outcomes.iter().any(|outcome| cell(&outcome.result, &outcome.rule) != Cell::EMPTY),
    });
    let names: Vec<&str> = columns.iter().map(|column| column.0).collect();
    let mut table = Table::new(out, Format::Table, &names);
    for Outcome { rule, result } in outcomes {
        table.row(columns.iter().map(|(_, cell)| cell(result, rule)))?;
    }
    table.finish()
}

/// Says once for each rule how it was applied, and why it gave no verdict where it gave none.
fn write_notes(mut out: impl Write, outcomes: &[Outcome]) -> io::Result<()> {
    for group in by_rule(outcomes) {
        let Outcome { rule, result } = group[0];
        let heading = format!("{}, {}: {}", result.norm, wording::rule_name(rule), tally(&group));
        writeln!(out, "\n{}", harmless(&heading))?;
        let was_applied = group.iter().any(|it| it.result.verdict() != Verdict::NotAssessable);
        let method = wording::method(rule).into_iter().filter(|_| was_applied);
        for line in method.chain(remarks(&group)) {
            writeln!(out, "  {}", harmless(&line))?;
        }
    }
    out.flush()
}

/// The outcomes of each rule, in the order in which the rules first come.
pub(super) fn by_rule(outcomes: &[Outcome]) -> Vec<Vec<&Outcome>> {
    let mut groups: Vec<Vec<&Outcome>> = Vec::new();
    for outcome in outcomes {
        let same = |other: &Outcome| {
            other.result.norm == outcome.result.norm && other.rule == outcome.rule
        };
        match groups.iter_mut().find(|group| same(group[0])) {
            Some(group) => group.push(outcome),
            None => groups.push(vec![outcome]),
        }
    }
    groups
}

/// How many of `outcomes` have each verdict that occurs.
pub(super) fn verdict_counts(outcomes: &[&Outcome]) -> Vec<(Verdict, usize)> {
    let count =
        |verdict| outcomes.iter().filter(|outcome| outcome.result.verdict() == verdict).count();
    VERDICTS.into_iter().map(|verdict| (verdict, count(verdict))).filter(|(_, n)| *n > 0).collect()
}

fn tally(outcomes: &[&Outcome]) -> String {
    let counts = verdict_counts(outcomes).into_iter();
    let parts: Vec<String> =
        counts.map(|(verdict, n)| format!("{n} {}", wording::verdict(verdict))).collect();
    parts.join(", ")
}

/// The distinct conversions and reasons among `outcomes`, as sentences.
pub(super) fn remarks(outcomes: &[&Outcome]) -> BTreeSet<String> {
    let mut remarks = BTreeSet::new();
    for Outcome { result, .. } in outcomes {
        if !result.conversion.is_empty() {
            remarks.insert(format!("Unit: {}.", result.conversion));
        }
        if !result.reason.is_empty() {
            remarks.insert(format!(
                "Where {}: {}.",
                wording::verdict(result.verdict()),
                result.reason
            ));
        }
    }
    remarks
}
