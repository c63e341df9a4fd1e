//! Assessments as one HTML page that needs no other file and runs no script.

mod calendar;

use std::{
    collections::HashSet,
    fmt::{self, Display},
    io::{self, Write},
};

use super::{
    Outcome, harmless,
    verdicts::{by_rule, remarks, verdict_counts, worst_first},
    wording,
};
use crate::wire::proto::{self, Verdict};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;

/// Text that stays text in an element or a quoted attribute. Whatever came from a file or a server
/// goes through it.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        harmless(&self.0.replace('\n', " ")).chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            _ => write!(f, "{c}"),
        })
    }
}

/// Every series under one rule in one year, worst first. Never empty.
struct Section<'a> {
    norm: &'a proto::Norm,
    rule: &'a proto::Rule,
    year: i32,
    outcomes: Vec<&'a Outcome>,
    /// Whether every series has a station's code of its own to go by.
    by_station: bool,
}

/// By norm, then the latest year first, then in the order of the norm's rules.
fn sections<'a>(norms: &'a [proto::Norm], outcomes: &'a [Outcome]) -> Vec<Section<'a>> {
    let mut sections = Vec::new();
    for mut group in by_rule(outcomes) {
        let Some(norm) = norms.iter().find(|norm| norm.name == group[0].result.norm) else {
            continue;
        };
        group.sort_by_key(|outcome| outcome.result.year);
        for year in group.chunk_by(|a, b| a.result.year == b.result.year) {
            let outcomes = worst_first(year.iter().copied());
            let mut stations = HashSet::from([""]);
            let by_station = year.iter().all(|outcome| stations.insert(outcome.station()));
            let (rule, year) = (&year[0].rule, year[0].result.year);
            sections.push(Section { norm, rule, year, outcomes, by_station });
        }
    }
    sections.sort_by_key(|section| {
        let norm = norms.iter().position(|norm| norm.name == section.norm.name);
        (norm, -section.year, section.norm.rules.iter().position(|rule| rule == section.rule))
    });
    sections
}

/// `subject` says where the data came from.
pub(crate) fn write_page(
    out: &mut impl Write,
    subject: &str,
    norms: &[proto::Norm],
    outcomes: &[Outcome],
) -> io::Result<()> {
    let sections = sections(norms, outcomes);
    let names = norms.iter().map(|norm| &*norm.name).collect::<Vec<_>>().join(", ");
    let series: HashSet<&str> = outcomes.iter().map(|outcome| &*outcome.result.series).collect();
    let (subject, names, series) = (Text(subject), Text(&names), series.len());
    writeln!(out, "{HEAD}\n<title>{subject} under {names}</title>")?;
    writeln!(out, "<style>\n{}</style>", include_str!("style.css"))?;
    writeln!(
        out,
        "<header><h1>Exceedances under {names}</h1><p>{series} series from {subject}</p></header>"
    )?;
    write_contents(out, &sections)?;
    // A yearly rule's calendar would only repeat that of a shorter rule.
    let drawn = outcomes.iter().filter(|outcome| {
        outcome.rule.period() != proto::Period::Year && !outcome.result.days.is_empty()
    });
    let drawn: HashSet<_> = drawn.map(subject_of).collect();
    for (id, section) in sections.iter().enumerate() {
        section.write(out, id, |outcome| {
            let repeats = section.rule.period() == proto::Period::Year
                && drawn.contains(&subject_of(outcome));
            !repeats && !outcome.result.days.is_empty()
        })?;
    }
    let version = env!("CARGO_PKG_VERSION");
    writeln!(out, "<footer>{} Made by exceed {version}.</footer>\n</html>", wording::SOURCING_KEY)
}

fn subject_of(outcome: &Outcome) -> (&str, &str, i32) {
    (&outcome.result.series, &outcome.result.norm, outcome.result.year)
}

fn write_contents(out: &mut impl Write, sections: &[Section]) -> io::Result<()> {
    writeln!(out, "<nav>")?;
    for (id, section) in sections.iter().enumerate() {
        let (name, norm) = (wording::rule_name(section.rule), Text(&section.norm.name));
        write!(
            out,
            r##"<a href="#s{id}"><b>{}</b><small>{norm}, {}</small><span>"##,
            Text(&name),
            section.year
        )?;
        for (verdict, count) in verdict_counts(&section.outcomes) {
            write!(out, r#"<i class="verdict {0}">{count} {0}</i> "#, wording::verdict(verdict))?;
        }
        writeln!(out, "</span></a>")?;
    }
    writeln!(out, "</nav>")
}

impl Section<'_> {
    fn write(
        &self,
        out: &mut impl Write,
        id: usize,
        has_calendar: impl Fn(&Outcome) -> bool,
    ) -> io::Result<()> {
        let (name, norm) = (wording::rule_name(self.rule), Text(&self.norm.name));
        writeln!(
            out,
            r#"<section id="s{id}"><h2>{} <small>{norm}, {}</small></h2>"#,
            Text(&name),
            self.year
        )?;
        self.write_rule(out)?;
        let card =
            |index: usize| has_calendar(self.outcomes[index]).then(|| format!("s{id}-{index}"));
        self.write_ranking(out, card)?;
        let cards = self
            .outcomes
            .iter()
            .enumerate()
            .filter_map(|(index, outcome)| Some((card(index)?, outcome)));
        let cards: Vec<_> = cards.collect();
        if !cards.is_empty() {
            calendar::write_key(out, self.rule)?;
            writeln!(out, r#"<div class="calendars">"#)?;
            for (id, outcome) in cards {
                let (name, verdict) = (Text(self.name(outcome)), Badge(outcome.result.verdict()));
                write!(
                    out,
                    r#"<figure id="{id}"><figcaption><b>{name}</b> {verdict}</figcaption>"#
                )?;
                calendar::write(out, outcome)?;
                writeln!(out, "</figure>")?;
            }
            writeln!(out, "</div>")?;
        }
        writeln!(out, "</section>")
    }

    fn write_rule(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { norm, rule, .. } = self;
        let mut method = wording::method(rule).to_vec();
        method.extend(remarks(&self.outcomes));
        let sentence = |before: &str, text: &str| {
            if text.is_empty() { String::new() } else { format!("{before}{text}. ") }
        };
        let origin = [
            sentence("", &norm.source),
            sentence("Applies from ", &rule.applies_from),
            sentence("Sourcing ", wording::sourcing(rule)),
            format!("{} {}", norm.note, rule.note),
        ];
        let (method, origin) = (method.join(" "), origin.concat());
        writeln!(out, r#"<p>{}</p><p class="origin">{}</p>"#, Text(&method), Text(&origin))
    }

    fn name<'a>(&self, outcome: &'a Outcome) -> &'a str {
        if self.by_station { outcome.station() } else { &outcome.result.series }
    }

    /// What the bars measure: exceedances against the allowance, or the value against the limit.
    fn amount(&self, outcome: &Outcome) -> i128 {
        match self.rule.allowed_count {
            Some(_) => outcome.result.exceedance_count().into(),
            None => wording::nanos(&outcome.result.value).unwrap_or(0),
        }
    }

    fn write_ranking(
        &self,
        out: &mut impl Write,
        card: impl Fn(usize) -> Option<String>,
    ) -> io::Result<()> {
        let rule = self.rule;
        let (mark, against) = match rule.allowed_count {
            Some(allowed) => (allowed.into(), format!("Against the allowance of {allowed}")),
            None => (
                wording::nanos(&rule.limit).unwrap_or(0),
                format!("Against the limit of {}", rule.limit),
            ),
        };
        let largest = self.outcomes.iter().map(|outcome| self.amount(outcome)).max();
        let full = largest.unwrap_or(0).max(mark + mark / 4).max(1);
        let percent = |amount: i128| {
            let tenths = amount.max(0) * 1_000 / full;
            format!("{}.{}%", tenths / 10, tenths % 10)
        };
        let columns = self.columns();
        write!(
            out,
            r#"<div class="ranking"><table style="--mark:{}"><tr><th>Station<th>Verdict"#,
            percent(mark)
        )?;
        write!(out, r#"<th class="wide">{}"#, Text(&against))?;
        columns
            .iter()
            .try_for_each(|(title, _)| write!(out, r#"<th class="number">{}"#, Text(title)))?;
        for (index, outcome) in self.outcomes.iter().enumerate() {
            let (name, verdict) = (Text(self.name(outcome)), outcome.result.verdict());
            match card(index) {
                Some(id) => write!(out, "\n<tr><td><a href=\"#{id}\">{name}</a>")?,
                None => write!(out, "\n<tr><td>{name}")?,
            }
            let (class, width) = (wording::verdict(verdict), percent(self.amount(outcome)));
            write!(
                out,
                r#"<td>{}<td><div class="bar"><i class="{class}" style="width:{width}"></i></div>"#,
                Badge(verdict)
            )?;
            for (_, cell) in &columns {
                write!(out, r#"<td class="number">{}"#, Text(&cell(&outcome.result)))?;
            }
        }
        writeln!(out, "\n</table></div>")
    }

    /// The figures of the ranking, less those that no row has.
    fn columns(&self) -> Vec<(String, Figure)> {
        let yearly = self.rule.period() == proto::Period::Year;
        let over: Figure =
            |result| result.exceedance_count.map(|n| n.to_string()).unwrap_or_default();
        let mut columns: Vec<(String, Figure)> = vec![
            ("Over".into(), if yearly { |_| String::new() } else { over }),
            ("Ran out on".into(), |result| result.ran_out_on.clone()),
            (format!("{}, {}", self.rule.statistic, self.rule.unit), |result| shown(&result.value)),
            ("3-year mean".into(), |result| shown(&result.three_year_mean)),
            ("Valid".into(), |result| {
                let valid =
                    result.valid_count.map(|n| format!("{n} of {}", result.expected_count()));
                valid.unwrap_or_default()
            }),
        ];
        columns.retain(|(_, cell)| {
            self.outcomes.iter().any(|outcome| !cell(&outcome.result).is_empty())
        });
        columns
    }
}

type Figure = fn(&proto::Assessment) -> String;

/// Decimal text with the places that a reader can take in: two, or four below 1.
fn shown(value: &str) -> String {
    let places = if value.trim_start_matches('-').starts_with("0.") { 4 } else { 2 };
    let short = wording::shortened(value, places as u32);
    match short.split_once('.').unwrap_or((&short, "")) {
        ("", _) => String::new(),
        (whole, fraction) => format!("{whole}.{fraction:0<places$}"),
    }
}

struct Badge(Verdict);

impl Display for Badge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r#"<i class="verdict {0}">{0}</i>"#, wording::verdict(self.0))
    }
}
