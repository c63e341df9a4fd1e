//! Norms and their rules as rows.

use std::{
    io::{self, Write},
    sync::Arc,
};

use super::{Cell, Format, Table, wording};
use crate::assess::{Norm, Rule};

const COLUMNS: [&str; 19] = [
    "norm",
    "pollutant",
    "period",
    "limit",
    "unit",
    "allowed",
    "statistic",
    "label",
    "years",
    "round_to",
    "capture",
    "year_capture",
    "indicative",
    "sourcing",
    "applies_from",
    "source",
    "note",
    "kind",
    "options",
];

/// One row a rule. For people, each norm has a table of its own and an explanation.
pub(crate) fn write_norms(
    mut out: impl Write,
    format: Format,
    norms: &[Arc<Norm>],
) -> io::Result<()> {
    if format == Format::Table {
        norms.iter().try_for_each(|norm| explain(&mut out, norm))?;
        return writeln!(out, "{}", wording::SOURCING_KEY);
    }
    let mut table = Table::new(out, format, &COLUMNS);
    for norm in norms {
        for rule in &norm.rules {
            table.row([
                Cell::text(&norm.name),
                Cell::text(&rule.pollutant),
                Cell::text(rule.period),
                Cell::number(&rule.limit_text),
                Cell::text(&rule.unit),
                rule.allowed.into(),
                Cell::text(rule.statistic),
                Cell::text(&rule.label),
                u32::from(rule.years).into(),
                rule.round_to.into(),
                Cell::number(rule.capture),
                Cell::number(rule.year_capture),
                u32::from(rule.indicative).into(),
                Cell::text(wording::sourcing(rule)),
                rule.applies_from.into(),
                Cell::text(&norm.source),
                Cell::text(&rule.note),
                Cell::text(wording::kind(rule)),
                options(rule).into(),
            ])?;
        }
    }
    table.finish()
}

fn explain(out: &mut impl Write, norm: &Norm) -> io::Result<()> {
    let title = if norm.title.is_empty() { String::new() } else { format!(": {}", norm.title) };
    paragraph(out, &format!("{}{title}", norm.name))?;
    paragraph(out, &norm.source)?;
    paragraph(out, &norm.note)?;
    writeln!(out)?;
    let columns = [
        "pollutant",
        "period",
        "limit",
        "unit",
        "demand",
        "round to",
        "capture",
        "from",
        "sourcing",
    ];
    let mut table = Table::new(&mut *out, Format::Table, &columns);
    for rule in &norm.rules {
        table.row([
            Cell::text(&rule.pollutant),
            Cell::text(rule.period),
            Cell::number(&rule.limit_text),
            Cell::text(&rule.unit),
            demand(rule).into(),
            rule.round_to.into(),
            capture(rule).into(),
            rule.applies_from.into(),
            Cell::text(wording::sourcing(rule)),
        ])?;
    }
    table.finish()?;
    let factors: Vec<String> =
        norm.factors.iter().map(|(gas, factor)| format!("{gas} {factor}")).collect();
    if !factors.is_empty() {
        paragraph(out, &format!("µg/m³ in 1 ppb: {}.", factors.join(", ")))?;
    }
    for rule in &norm.rules {
        let has_options = rule.options.written.keys().any(|key| key != "kind");
        let mut sentences = if has_options { wording::method(rule) } else { Vec::new() };
        sentences.extend((!rule.note.is_empty()).then(|| rule.note.clone()));
        if !sentences.is_empty() {
            paragraph(out, &format!("{}:", wording::rule_name(rule)))?;
            wording::write_paragraph(out, "  ", &sentences.join(" "))?;
        }
    }
    writeln!(out)
}

fn demand(rule: &Rule) -> String {
    let what = rule.allowed.map_or(rule.statistic.to_string(), |most| format!("{most} allowed"));
    let what = rule.options.consecutive.map_or(what, |length| format!("never {length} in a row"));
    let years = if rule.years > 1 { format!("over {} years", rule.years) } else { String::new() };
    let parts = [&*what, &years, &rule.label, if rule.indicative { "indicative" } else { "" }];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
}

fn capture(rule: &Rule) -> String {
    match rule.options.season_capture {
        Some(season) => format!("{}%, season {season}%", rule.capture),
        None => format!("{}%, year {}%", rule.capture, rule.year_capture),
    }
}

fn options(rule: &Rule) -> String {
    let written = rule.options.written.iter().filter(|(key, _)| *key != "kind");
    written.map(|(key, text)| format!("{key}={text}")).collect::<Vec<_>>().join("; ")
}

fn paragraph(out: &mut impl Write, text: &str) -> io::Result<()> {
    wording::write_paragraph(out, "", text)
}
