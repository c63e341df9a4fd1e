//! The service's answers in words, the same in every table and on the page.

use std::io::{self, Write};

use super::table::harmless;
use crate::{
    assess::{Percent, Period, Ratio, Rounding, Rule, RuleKind, Sourcing, Statistic, Verdict},
    model::Decimal,
};

pub(super) fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "pass",
        Verdict::Fail => "fail",
        Verdict::Incomplete => "incomplete",
        Verdict::Indicative => "indicative",
        Verdict::NotAssessable => "not-assessable",
    }
}

pub(super) fn kind(rule: &Rule) -> &'static str {
    match rule.options.kind {
        RuleKind::Limit => "limit",
        RuleKind::Alert => "alert",
    }
}

pub(super) fn sourcing(rule: &Rule) -> &'static str {
    match rule.sourcing {
        Some(Sourcing::A) => "A",
        Some(Sourcing::B) => "B",
        Some(Sourcing::C) => "C",
        None => "",
    }
}

pub(super) const SOURCING_KEY: &str =
    "Sourcing: A, an act or an agency's page; B, a secondary source; C, not checked.";

/// Tells a rule from the others of its norm, but for its allowance: "PM10 day 150 µg/m³ (alert)".
pub(super) fn rule_name(rule: &Rule) -> String {
    let mut name = format!("{} {} {} {}", rule.pollutant, rule.period, rule.limit_text, rule.unit);
    if rule.allowed.is_none() && (rule.period, rule.statistic) != (Period::Year, Statistic::Mean) {
        name += &format!(", {}", rule.statistic);
    }
    if !rule.label.is_empty() {
        name += &format!(" ({})", rule.label);
    }
    name
}

/// What a rule demands, how its means are made and how much data it needs, as three short texts.
pub(super) fn method(rule: &Rule) -> Vec<String> {
    vec![demand(rule), averaging(rule), completeness(rule)]
}

fn demand(rule: &Rule) -> String {
    let (options, statistic) = (&rule.options, rule.statistic);
    let limit = format!("{} {}", rule.limit_text, rule.unit);
    let span = match options.min_years {
        _ if rule.years == 1 => String::new(),
        Some(least) if least < rule.years => format!(
            ", as a mean over the valid years among the last {}, of which it needs {least}",
            rule.years
        ),
        _ => format!(", as a mean over {} years", rule.years),
    };
    match (rule.allowed, options.consecutive) {
        (_, Some(length)) => format!(
            "An episode is {length} or more periods in a row above {limit}, and counts once; the value is the highest level held that long."
        ),
        (Some(0), _) if options.kind == RuleKind::Alert => {
            format!("Each period above {limit} calls for a warning; the value is the highest.")
        }
        (Some(0), _) => format!("{limit} may not be exceeded{span}; the value is the {statistic}."),
        (Some(allowed), _) => {
            let times = if allowed == 1 { "once".to_owned() } else { format!("{allowed} times") };
            format!("{limit} may be exceeded {times} a year{span}; the value is the {statistic}.")
        }
        (None, _) => format!("The year's {statistic} may not exceed {limit}{span}."),
    }
}

fn averaging(rule: &Rule) -> String {
    let options = &rule.options;
    let multiples = |step: Decimal| match &*step.to_string() {
        "1" => "whole numbers".to_owned(),
        step => format!("multiples of {step}"),
    };
    let when = |applies: bool, text: &str| applies.then(|| text.to_owned());
    let summed = options.threshold.zip(options.season).zip(options.hours.as_ref());
    let sentences = [
        summed.map(|((threshold, season), hours)| {
            format!("It sums what the hours from {hours}, {season}, lie above {threshold}, scaled up for missing hours.")
        }),
        options.window_start.map(|hour| format!("A day's windows start from {hour:02}:00 to 23:00.")),
        when(rule.period == Period::EightHours, "Windows that overlap count once."),
        when(options.site, "A site's day takes its primary instrument, or else the mean of the others."),
        options.truncate_to.map(|step| format!("Each period is first truncated to {}.", multiples(step))),
        when(options.ranks_from_top, "The rank is counted from the top."),
        when(options.rank_all_days, "If the days with too few hours raise it, they are included."),
        when(options.estimate, "Each quarter's count is scaled up for its days without a sample."),
        Some(match rule.rounding() {
            Rounding::None => "Nothing is rounded for comparing.".to_owned(),
            Rounding::HalfUp(step) => format!("Means are rounded half-up to {}.", multiples(step)),
            Rounding::Truncate(step) => format!("Means are truncated to {}.", multiples(step)),
        }),
        options.count_rounding.map(|step| format!("Mean counts are rounded half-up to {}.", multiples(step))),
    ];
    Vec::from_iter(sentences.into_iter().flatten()).join(" ")
}

fn completeness(rule: &Rule) -> String {
    let options = &rule.options;
    let of = |share: Option<Percent>, part: &str| share.map(|share| format!("{share}% of {part}"));
    let season = options.season.map_or("the year".to_owned(), |season| season.to_string());
    let whole = if rule.statistic == Statistic::Aot40 { "the summed hours" } else { "its periods" };
    let months = options.valid_months.filter(|&months| months > 0).map(|months| {
        let days = options.month_days.map(|days| format!("{days} valid days"));
        let hours = options
            .hours
            .as_ref()
            .and_then(|it| of(options.month_capture, &format!("the hours from {it}")));
        let each = Vec::from_iter(days.into_iter().chain(hours)).join(" and ");
        format!("{months} months of the season with {each}")
    });
    let needs = [
        of(Some(rule.year_capture).filter(|it| it.to_string() != "0"), whole),
        of(options.season_capture, &season),
        of(options.off_season_capture, "the rest"),
        of(options.quarter_capture, "each quarter"),
        options.mean_capture.map(|share| format!("{share}% on average over the years")),
        months,
    ];
    let needs = Vec::from_iter(needs.into_iter().flatten());
    let needs = match needs.split_last() {
        None => "any data".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{}, and {last}", others.join(", ")),
    };
    let unless = if options.valid_if_above { ", unless it is above the limit anyway" } else { "" };
    format!("A mean needs {}% of its data{unless}. A valid year needs {needs}.", rule.capture)
}

/// Writes `text` in indented lines that fit a terminal, or nothing if it is empty.
pub(super) fn write_paragraph(out: &mut impl Write, indent: &str, text: &str) -> io::Result<()> {
    const WIDTH: usize = 100;
    let mut line = String::new();
    for word in text.split_whitespace() {
        if !line.is_empty() && indent.len() + line.chars().count() + word.chars().count() > WIDTH {
            writeln!(out, "{indent}{}", std::mem::take(&mut line).trim_end())?;
        }
        line.extend([&*harmless(word), " "]);
    }
    if line.is_empty() { Ok(()) } else { writeln!(out, "{indent}{}", line.trim_end()) }
}

/// Rounded half-up to at most `places`, for people. Empty for no value.
pub(super) fn shortened(value: Option<&Ratio>, places: u32) -> String {
    let step = Decimal::from_scaled(1, places).expect("at most nine places");
    value.map(|value| value.rounded_to(step).to_text()).unwrap_or_default()
}

/// With the places that a reader of a page can take in: two, or four below 1.
pub(super) fn fixed(value: Option<&Ratio>) -> String {
    let places = if shortened(value, 9).trim_start_matches('-').starts_with("0.") { 4 } else { 2 };
    let short = shortened(value, places as u32);
    match short.split_once('.').unwrap_or((&short, "")) {
        ("", _) => String::new(),
        (whole, fraction) => format!("{whole}.{fraction:0<places$}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortened_values_are_rounded_and_not_cut() {
        let texts = ["21.379", "-0.005", "-0.004", "9.999", "2663299999.999999997"];
        assert_eq!(
            texts.map(|text| shortened(text.parse().ok().as_ref(), 2)),
            ["21.38", "-0.01", "0", "10", "2663300000"]
        );
    }
}
