//! Assessments as rows, worst first.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    io::{self, Write},
};

use super::{Cell, Format, Table, harmless, wording};
use crate::{
    assess::{Assessment, Figures, Period, Ratio, SeriesResult, Verdict},
    model::NANOS_PER_UNIT,
};

/// What a result is about. Both the full rows and the listed periods start with these.
pub(super) const SUBJECT: [&str; 8] =
    ["series", "station", "pollutant", "year", "norm", "period", "limit", "unit"];

/// A column's name, and how to fill it.
type ReportColumn = (&'static str, fn(&ReportRow) -> Cell);

/// The columns of CSV and JSON after [`SUBJECT`].
const FIGURES: &[ReportColumn] = &[
    ("exceedances", |row| row.figures().map(|it| it.exceedances).into()),
    ("allowed", |row| row.result.rule.allowed.into()),
    ("valid", |row| row.figures().map(|it| it.valid).into()),
    ("expected", |row| row.figures().map(|it| it.expected).into()),
    ("value", |row| row.value().into()),
    ("verdict", |row| wording::verdict(row.result.verdict).into()),
    ("statistic", |row| Cell::text(row.result.rule.statistic)),
    ("label", |row| Cell::text(&row.result.rule.label)),
    ("allowance_left", |row| row.figures().and_then(|it| it.allowance_left).into()),
    ("ran_out_on", |row| row.figures().and_then(|it| it.ran_out_on).into()),
    ("years", |row| u32::from(row.result.rule.years).into()),
    ("three_year_mean", |row| row.mean_of_years().into()),
    ("round_to", |row| row.result.rule.round_to.into()),
    ("conversion", |row| row.figures().map(|it| &it.conversion).into()),
    ("sourcing", |row| wording::sourcing(&row.result.rule).into()),
    ("reason", |row| Cell::text(&row.result.reason)),
    ("design_value", |row| row.design_value().map(Cell::number).into()),
    ("estimated_exceedances", |row| row.figure(|it| &it.estimated_exceedances).into()),
    ("reduction_percent", |row| row.figure(|it| &it.reduction_percent).into()),
    ("margin_percent", |row| row.figure(|it| &it.margin_percent).into()),
    ("needed_mean", |row| row.figure(|it| &it.needed_mean).into()),
    ("spare_periods", |row| row.figures().and_then(|it| it.spare_periods).into()),
    ("kind", |row| wording::kind(&row.result.rule).into()),
    ("instruments", |row| row.instruments().into()),
];

/// The columns that fit a terminal.
const READABLE: &[ReportColumn] = &[
    ("series", |row| Cell::text(&row.series)),
    ("year", |row| row.result.year.into()),
    ("norm", |row| Cell::text(&row.result.norm)),
    ("rule", |row| wording::rule_name(&row.result.rule).into()),
    ("verdict", |row| wording::verdict(row.result.verdict).into()),
    ("over", |row| row.periods_over().into()),
    ("allowed", |row| row.result.rule.allowed.into()),
    ("valid", |row| row.figures().map(|it| format!("{}/{}", it.valid, it.expected)).into()),
    ("value", |row| Cell::number(wording::shortened(row.value(), 6))),
    ("estimated", |row| row.figure(|it| &it.estimated_exceedances).into()),
    ("over years", |row| row.over_years().map(Cell::number).into()),
    ("must fall %", |row| row.figure(|it| &it.reduction_percent).into()),
    ("margin %", |row| row.figure(|it| &it.margin_percent).into()),
    ("rest under", |row| Cell::number(wording::shortened(row.figure(|it| &it.needed_mean), 6))),
    ("ran out on", |row| row.figures().and_then(|it| it.ran_out_on).into()),
];

/// One series in one year under one rule.
pub(crate) type ReportRow = SeriesResult<Assessment>;

impl ReportRow {
    /// Whether a unit, had the series one, would have let the rule be applied.
    pub(crate) fn lacks_unit(&self) -> bool {
        self.result.verdict == Verdict::NotAssessable
            && self.metadata.as_ref().is_none_or(|metadata| metadata.unit.is_none())
    }

    /// Whether exceedances may have gone unseen.
    pub(crate) fn lacks_data(&self) -> bool {
        matches!(self.result.verdict, Verdict::Incomplete | Verdict::NotAssessable)
    }

    pub(super) fn station(&self) -> &str {
        self.metadata.as_ref().and_then(|metadata| metadata.station.as_deref()).unwrap_or("")
    }

    pub(super) fn figures(&self) -> Option<&Figures> {
        self.result.figures.as_ref()
    }

    pub(super) fn value(&self) -> Option<&Ratio> {
        self.figures()?.value.as_ref()
    }

    fn mean_of_years(&self) -> Option<&Ratio> {
        self.figures()?.mean_of_years.as_ref()
    }

    pub(super) fn figure(&self, pick: fn(&Figures) -> &Option<Ratio>) -> Option<&Ratio> {
        pick(self.figures()?).as_ref()
    }

    /// With the places that the rule rounds it to.
    fn design_value(&self) -> Option<String> {
        let step = self.result.rule.design_rounding().step();
        Some(self.figure(|it| &it.design_value)?.to_text_like(step))
    }

    /// The design value of a rule over several years, for people.
    pub(super) fn over_years(&self) -> Option<String> {
        let mean = self.mean_of_years()?;
        let rounded = self.result.rule.design_rounding().step().and_then(|_| self.design_value());
        rounded.or_else(|| Some(wording::shortened(Some(mean), 6)))
    }

    /// A site's instruments, less the name that they share.
    fn instruments(&self) -> String {
        let own = |name: &'_ String| {
            name.strip_prefix(&self.series).unwrap_or(name).trim_start_matches('/').to_owned()
        };
        self.result.instruments.iter().map(own).collect::<Vec<_>>().join(" + ")
    }

    /// The exceedances, unless the period is the year itself.
    pub(super) fn periods_over(&self) -> Option<u64> {
        self.figures().filter(|_| self.result.rule.period != Period::Year).map(|it| it.exceedances)
    }

    pub(super) fn subject(&self) -> [Cell; SUBJECT.len()] {
        let Assessment { norm, rule, year, .. } = &self.result;
        [
            Cell::text(&self.series),
            Cell::text(self.station()),
            Cell::text(&rule.pollutant),
            (*year).into(),
            Cell::text(norm),
            Cell::text(rule.period),
            Cell::number(&rule.limit_text),
            Cell::text(&rule.unit),
        ]
    }

    /// In nanos, the count or the statistic that decides, and its allowance or limit. Where there
    /// is a mean over years, that decides.
    pub(super) fn amount_and_bound(&self) -> (i128, i128) {
        let (rule, whole) = (&self.result.rule, i128::from(NANOS_PER_UNIT));
        let (own, bound) = match rule.allowed {
            Some(allowed) => {
                (self.periods_over().map(|it| i128::from(it) * whole), i128::from(allowed) * whole)
            }
            None => (self.value().map(Ratio::saturating_nanos), rule.limit.nanos().into()),
        };
        (self.mean_of_years().map(Ratio::saturating_nanos).or(own).unwrap_or(0), bound)
    }

    /// Smaller is worse: by verdict, then by how far the count or the statistic went.
    pub(super) fn rank(&self) -> impl Ord + Copy + use<> {
        let Assessment { rule, verdict, .. } = &self.result;
        let share = |part: i128, whole: i128| Reverse((part << 60) / whole.max(1));
        let value = self.value().map_or(0, Ratio::saturating_nanos);
        let (amount, bound) = self.amount_and_bound();
        // One is added to both so that an allowance of 0 has shares too.
        let one = rule.allowed.map_or(0, |_| i128::from(NANOS_PER_UNIT));
        (*verdict, share(amount + one, bound + one), share(value, rule.limit.nanos().into()))
    }
}

fn has_several_norms(rows: &[ReportRow]) -> bool {
    rows.iter().any(|row| row.result.norm != rows[0].result.norm)
}

/// With several norms the rows of one series and year stay together, to be read side by side.
pub(crate) fn sort_worst_first(rows: &mut [ReportRow]) {
    rows.sort_by_cached_key(ReportRow::rank);
    if has_several_norms(rows) {
        let subject = |row: &ReportRow| (row.series.clone(), row.result.year);
        let mut first_seen = HashMap::new();
        for (index, row) in rows.iter().enumerate() {
            first_seen.entry(subject(row)).or_insert(index);
        }
        rows.sort_by_cached_key(|row| first_seen[&subject(row)]);
    }
}

pub(crate) fn write_verdicts(
    mut out: impl Write,
    format: Format,
    rows: &[ReportRow],
) -> io::Result<()> {
    if format == Format::Table {
        write_readable(&mut out, rows)?;
        return write_notes(out, rows);
    }
    let names: Vec<&str> = SUBJECT.into_iter().chain(FIGURES.iter().map(|it| it.0)).collect();
    let mut table = Table::new(out, format, &names);
    for row in rows {
        table.row(row.subject().into_iter().chain(FIGURES.iter().map(|(_, cell)| cell(row))))?;
    }
    table.finish()
}

/// Leaves out the columns that would say nothing.
fn write_readable(out: impl Write, rows: &[ReportRow]) -> io::Result<()> {
    let mut columns = READABLE.to_vec();
    columns.retain(|&(name, cell)| match name {
        "norm" => has_several_norms(rows),
        _ => rows.iter().any(|row| cell(row) != Cell::EMPTY),
    });
    let names: Vec<&str> = columns.iter().map(|column| column.0).collect();
    let mut table = Table::new(out, Format::Table, &names);
    for row in rows {
        table.row(columns.iter().map(|(_, cell)| cell(row)))?;
    }
    table.finish()
}

/// Says once for each rule how it was applied, and why it gave no verdict where it gave none.
fn write_notes(mut out: impl Write, rows: &[ReportRow]) -> io::Result<()> {
    for group in by_rule(rows) {
        let Assessment { norm, rule, .. } = &group[0].result;
        let heading = format!("{}, {}: {}", norm, wording::rule_name(rule), tally(&group));
        writeln!(out, "\n{}", harmless(&heading))?;
        let was_applied = group.iter().any(|it| it.result.verdict != Verdict::NotAssessable);
        let method = wording::method(rule).into_iter().filter(|_| was_applied);
        for line in method.chain(remarks(&group)) {
            wording::write_paragraph(&mut out, "  ", &line)?;
        }
    }
    out.flush()
}

/// The rows of each rule, in the order in which the rules first come.
pub(super) fn by_rule(rows: &[ReportRow]) -> Vec<Vec<&ReportRow>> {
    let mut groups: Vec<Vec<&ReportRow>> = Vec::new();
    for row in rows {
        let same = |other: &ReportRow| {
            other.result.norm == row.result.norm && other.result.rule == row.result.rule
        };
        match groups.iter_mut().find(|group| same(group[0])) {
            Some(group) => group.push(row),
            None => groups.push(vec![row]),
        }
    }
    groups
}

/// How many of `rows` have each verdict that occurs.
pub(super) fn verdict_counts(rows: &[&ReportRow]) -> BTreeMap<Verdict, usize> {
    let mut counts = BTreeMap::new();
    rows.iter().for_each(|row| *counts.entry(row.result.verdict).or_default() += 1);
    counts
}

fn tally(rows: &[&ReportRow]) -> String {
    let counts = verdict_counts(rows).into_iter();
    let parts: Vec<String> =
        counts.map(|(verdict, n)| format!("{n} {}", wording::verdict(verdict))).collect();
    parts.join(", ")
}

/// The distinct conversions and reasons among `rows`, as sentences.
pub(super) fn remarks(rows: &[&ReportRow]) -> BTreeSet<String> {
    let mut remarks = BTreeSet::new();
    for ReportRow { result, .. } in rows {
        if let Some(figures) = result.figures.as_ref().filter(|it| !it.conversion.is_empty()) {
            remarks.insert(format!("Unit: {}.", figures.conversion));
        }
        if !result.reason.is_empty() {
            remarks.insert(format!(
                "Where {}: {}.",
                wording::verdict(result.verdict),
                result.reason
            ));
        }
    }
    remarks
}
