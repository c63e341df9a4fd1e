//! Assessments as one HTML page that needs no other file and runs no script.

use std::{collections::HashSet, sync::Arc};

use askama::Template;

use super::{
    harmless,
    heat_map::{HeatMap, SHADES},
    verdicts::{ReportRow, by_rule, remarks, verdict_counts},
    wording,
};
use crate::assess::{Norm, Period, Rule};

#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage<'a> {
    subject: &'a str,
    norms: Vec<&'a str>,
    series_count: usize,
    sections: Vec<Section<'a>>,
}

/// Every series under one rule in one year, worst first. Never empty.
struct Section<'a> {
    norm: &'a Norm,
    rule: &'a Rule,
    year: i16,
    rows: Vec<&'a ReportRow>,
    /// Whether every series has a station's code of its own to go by.
    by_station: bool,
    /// For each row, its calendar if it has one.
    calendars: Vec<Option<HeatMap>>,
}

/// A column's title, and how to fill it.
type RankingColumn = (String, fn(&ReportRow) -> Option<String>);

/// `subject` says where the data came from.
pub(crate) fn render_page(subject: &str, norms: &[Arc<Norm>], rows: &[ReportRow]) -> String {
    let page = ReportPage {
        subject,
        norms: norms.iter().map(|norm| &*norm.name).collect(),
        series_count: rows.iter().map(|row| &row.series).collect::<HashSet<_>>().len(),
        sections: sections(norms, rows),
    };
    // The templates escape markup. This escapes the characters that reorder a line.
    page.to_string().lines().map(|line| harmless(line).into_owned() + "\n").collect()
}

/// By norm, then the latest year first, then in the order of the norm's rules.
fn sections<'a>(norms: &'a [Arc<Norm>], all: &'a [ReportRow]) -> Vec<Section<'a>> {
    // A yearly rule's calendar would only repeat that of a shorter rule.
    let subject = |row: &'a ReportRow| (&row.series, &row.result.norm, row.result.year);
    let is_yearly = |row: &ReportRow| row.result.rule.period == Period::Year;
    let drawn = all.iter().filter(|row| !is_yearly(row) && !row.result.days.is_empty());
    let drawn: HashSet<_> = drawn.map(subject).collect();
    let calendar = |&row: &&'a ReportRow| {
        let repeats = is_yearly(row) && drawn.contains(&subject(row));
        (!repeats && !row.result.days.is_empty()).then(|| HeatMap::new(&row.result))
    };
    let mut sections = Vec::new();
    for mut group in by_rule(all) {
        let Some(norm) = norms.iter().find(|it| it.name == group[0].result.norm) else { continue };
        group.sort_by_cached_key(|row| (row.result.year, row.rank()));
        for rows in group.chunk_by(|a, b| a.result.year == b.result.year) {
            let mut stations = HashSet::from([""]);
            let by_station = rows.iter().all(|row| stations.insert(row.station()));
            let (rule, year) = (&*rows[0].result.rule, rows[0].result.year);
            let calendars = rows.iter().map(calendar).collect();
            sections.push(Section { norm, rule, year, rows: rows.to_vec(), by_station, calendars });
        }
    }
    sections.sort_by_key(|section| {
        let norm = norms.iter().position(|norm| norm.name == section.norm.name);
        (norm, -section.year, section.norm.rules.iter().position(|rule| **rule == *section.rule))
    });
    sections
}

impl Section<'_> {
    fn name<'a>(&self, row: &'a ReportRow) -> &'a str {
        if self.by_station { row.station() } else { &row.series }
    }

    /// The place of the allowance or the limit, and the length of each row's bar, as percentages.
    fn bars(&self) -> (String, Vec<String>) {
        let mark = self.rows[0].amount_and_bound().1;
        let amounts = self.rows.iter().map(|row| row.amount_and_bound().0);
        let full = amounts.clone().fold((mark + mark / 4).max(1), i128::max);
        let percent = |amount: i128| {
            let tenths = amount.max(0) * 1_000 / full;
            format!("{}.{}%", tenths / 10, tenths % 10)
        };
        (percent(mark), amounts.map(percent).collect())
    }

    /// The figures of the ranking, less those that no row has.
    fn columns(&self) -> Vec<RankingColumn> {
        let statistic = format!("{}, {}", self.rule.statistic, self.rule.unit);
        let mut columns: Vec<RankingColumn> = vec![
            ("Over".into(), |row| Some(row.periods_over()?.to_string())),
            ("Ran out on".into(), |row| Some(row.figures()?.ran_out_on?.to_string())),
            (statistic, |row| Some(wording::fixed(Some(row.value()?)))),
            (format!("Over {} years", self.rule.years), ReportRow::over_years),
            ("Must fall".into(), |row| {
                Some(row.figure(|it| &it.reduction_percent)?.to_text() + "%")
            }),
            ("Margin".into(), |row| Some(row.figure(|it| &it.margin_percent)?.to_text() + "%")),
            ("Valid".into(), |row| {
                row.figures().map(|it| format!("{} of {}", it.valid, it.expected))
            }),
        ];
        columns.retain(|(_, cell)| self.rows.iter().any(|row| cell(row).is_some()));
        columns
    }
}
