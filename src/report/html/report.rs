//! Assessments as one page that needs no other file and runs no script.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use askama::Template;

use super::{
    STYLE,
    bar::{Bar, Scale, Share},
    finish,
    heat_map::HeatMap,
    styles_only,
};
use crate::{
    assess::{Norm, Period, Rule},
    report::{
        verdicts::{ReportRow, by_rule, remarks, verdict_counts},
        wording,
    },
};

/// Of a long list, this many are shown and the rest are folded away.
const SHOWN_ROWS: usize = 10;
const SHOWN_CALENDARS: usize = 4;

#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage<'a> {
    policy: String,
    subject: &'a str,
    norms: String,
    series_count: usize,
    sections: Vec<Section<'a>>,
}

/// Every series and year under one rule. Its bars share one scale, and its rankings their columns.
struct Section<'a> {
    norm: &'a Norm,
    rule: &'a Rule,
    remarks: Vec<String>,
    /// Those that occur in any year.
    verdicts: Vec<&'static str>,
    mark: Share,
    headings: Vec<String>,
    /// The latest first. Never empty.
    years: Vec<Ranking<'a>>,
}

/// One rule in one year, worst first.
struct Ranking<'a> {
    year: i16,
    /// How many have each verdict.
    tally: Vec<(&'static str, usize)>,
    entries: Vec<Entry<'a>>,
}

struct Entry<'a> {
    /// Unique in the page.
    id: String,
    name: &'a str,
    verdict: &'static str,
    /// What the bar shows.
    figure: String,
    bar: Bar,
    /// One for each of the section's headings.
    cells: Vec<String>,
    calendar: Option<HeatMap>,
}

/// A row of the station-by-year table: a name, and its entry in each year from the earliest.
type StationYears<'a> = (&'a str, Vec<Option<&'a Entry<'a>>>);

/// A column's title, and how to fill it.
type RankingColumn = (String, fn(&ReportRow) -> Option<String>);

/// `subject` says where the data came from.
pub(crate) fn render_report(subject: &str, norms: &[Arc<Norm>], rows: &[ReportRow]) -> String {
    // A yearly rule's calendar would only repeat that of a shorter rule.
    let is_yearly = |row: &ReportRow| row.result.rule.period == Period::Year;
    let key = |row: &ReportRow| (row.series.clone(), row.result.norm.clone(), row.result.year);
    let drawn = rows.iter().filter(|row| !is_yearly(row) && !row.result.days.is_empty());
    let drawn: HashSet<_> = drawn.map(key).collect();
    let calendar = |row: &ReportRow| {
        let repeats = is_yearly(row) && drawn.contains(&key(row));
        (!repeats && !row.result.days.is_empty()).then(|| HeatMap::new(&row.result))
    };

    let (mut groups, mut sections) = (by_rule(rows), Vec::new());
    for (norm, rule) in norms.iter().flat_map(|norm| norm.rules.iter().map(move |it| (norm, it))) {
        let is_of_rule = |row: &ReportRow| row.result.norm == norm.name && row.result.rule == *rule;
        if let Some(at) = groups.iter().position(|group| is_of_rule(group[0])) {
            let id = sections.len();
            sections.push(Section::new(id, norm, rule, groups.swap_remove(at), calendar));
        }
    }
    finish(ReportPage {
        policy: styles_only(&[STYLE]),
        subject,
        norms: Vec::from_iter(norms.iter().map(|norm| &*norm.name)).join(", "),
        series_count: rows.iter().map(|row| &row.series).collect::<HashSet<_>>().len(),
        sections,
    })
}

impl ReportPage<'_> {
    fn has_profiles(&self) -> bool {
        self.sections.iter().any(|section| section.years[0].is_long())
    }
}

impl<'a> Section<'a> {
    /// `rows` is not empty.
    fn new(
        id: usize,
        norm: &'a Norm,
        rule: &'a Rule,
        mut rows: Vec<&'a ReportRow>,
        calendar: impl Fn(&ReportRow) -> Option<HeatMap>,
    ) -> Self {
        rows.sort_by_cached_key(|row| (Reverse(row.result.year), row.rank()));
        let amounts = rows.iter().map(|row| row.amount_and_bound().0);
        let scale = Scale::new(rows[0].amount_and_bound().1, amounts);
        let mut columns = columns(rule);
        columns.retain(|(_, cell)| rows.iter().any(|row| cell(row).is_some()));
        // A station's code is the name only if every series has one of its own.
        let mut owners = HashMap::from([("", None)]);
        let by_station = rows.iter().all(|row| {
            *owners.entry(row.station()).or_insert(Some(&row.series)) == Some(&row.series)
        });

        let entry = |(place, &row): (usize, &&'a ReportRow)| {
            let verdict = wording::verdict(row.result.verdict);
            Entry {
                id: format!("s{id}-{}-{place}", row.result.year),
                name: if by_station { row.station() } else { &row.series },
                verdict,
                figure: deciding_figure(row),
                bar: scale.bar(row.amount_and_bound().0, verdict),
                cells: columns.iter().map(|(_, cell)| cell(row).unwrap_or_default()).collect(),
                calendar: calendar(row),
            }
        };
        let ranking = |rows: &[&'a ReportRow]| Ranking {
            year: rows[0].result.year,
            tally: (verdict_counts(rows).into_iter())
                .map(|(verdict, count)| (wording::verdict(verdict), count))
                .collect(),
            entries: rows.iter().enumerate().map(entry).collect(),
        };
        Self {
            norm,
            rule,
            remarks: remarks(&rows).into_iter().collect(),
            verdicts: verdict_counts(&rows).into_keys().map(wording::verdict).collect(),
            mark: scale.mark(),
            years: rows.chunk_by(|a, b| a.result.year == b.result.year).map(ranking).collect(),
            headings: columns.into_iter().map(|(title, _)| title).collect(),
        }
    }

    /// What a bar, and a cell of the station-by-year table, stand for.
    fn measure(&self) -> String {
        let Rule { allowed, statistic, limit_text, unit, years, .. } = self.rule;
        let span =
            (*years > 1).then(|| format!(", as a mean over {years} years where there is one"));
        let span = span.unwrap_or_default();
        match allowed {
            Some(allowed) => format!("Exceedances{span}, against the allowance of {allowed}"),
            None => {
                format!("The year's {statistic}{span}, against the limit of {limit_text} {unit}")
            }
        }
    }

    /// In the order of the latest year's ranking. Those that it lacks follow, by their last year.
    fn station_years(&self) -> Vec<Vec<StationYears<'_>>> {
        let (mut table, mut places) = (Vec::new(), BTreeMap::new());
        for (column, ranking) in self.years.iter().rev().enumerate().rev() {
            for entry in &ranking.entries {
                let place = *places.entry(entry.name).or_insert_with(|| {
                    table.push((entry.name, vec![None; self.years.len()]));
                    table.len() - 1
                });
                table[place].1[column] = Some(entry);
            }
        }
        fold(table, SHOWN_ROWS)
    }
}

impl Ranking<'_> {
    fn rows(&self) -> Vec<Vec<&Entry<'_>>> {
        fold(self.entries.iter().collect(), SHOWN_ROWS)
    }

    fn calendars(&self) -> Vec<Vec<(&Entry<'_>, &HeatMap)>> {
        let drawn = self.entries.iter().filter_map(|it| Some((it, it.calendar.as_ref()?)));
        fold(drawn.collect(), SHOWN_CALENDARS)
    }

    /// Whether its ranking hides some, so that the overview should draw them all.
    fn is_long(&self) -> bool {
        self.rows().len() > 1
    }

    /// For the overview's picture, the longest bar first.
    fn columns(&self) -> Vec<&Entry<'_>> {
        let mut entries = Vec::from_iter(&self.entries);
        entries.sort_by_key(|entry| Reverse(entry.bar.length));
        entries
    }

    fn failures(&self) -> usize {
        self.entries.iter().filter(|entry| entry.verdict == "fail").count()
    }
}

/// The items to show and, if that saves much, a second part to fold away. Nothing for no items.
fn fold<T>(mut items: Vec<T>, shown: usize) -> Vec<Vec<T>> {
    let folded = if items.len() > shown + shown / 2 { items.split_off(shown) } else { Vec::new() };
    [items, folded].into_iter().filter(|part| !part.is_empty()).collect()
}

fn deciding_figure(row: &ReportRow) -> String {
    let own = || match row.result.rule.allowed {
        Some(_) => row.periods_over().map(|count| count.to_string()).unwrap_or_default(),
        None => wording::fixed(row.value()),
    };
    row.over_years().unwrap_or_else(own)
}

fn columns(rule: &Rule) -> Vec<RankingColumn> {
    vec![
        ("Over".into(), |row| Some(row.periods_over()?.to_string())),
        ("Ran out on".into(), |row| Some(row.figures()?.ran_out_on?.to_string())),
        (format!("{}, {}", rule.statistic, rule.unit), |row| {
            Some(wording::fixed(Some(row.value()?)))
        }),
        (format!("Over {} years", rule.years), ReportRow::over_years),
        ("Must fall".into(), |row| Some(row.figure(|it| &it.reduction_percent)?.to_text() + "%")),
        ("Margin".into(), |row| Some(row.figure(|it| &it.margin_percent)?.to_text() + "%")),
        ("Valid".into(), |row| row.figures().map(|it| format!("{}/{}", it.valid, it.expected))),
    ]
}
