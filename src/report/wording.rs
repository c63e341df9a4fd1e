//! The service's answers in words, the same in every table and on the page.

use crate::{
    assess::{Period, Ratio, Rule, Sourcing, Verdict},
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
    if rule.allowed.is_none() && rule.period != Period::Year {
        name += &format!(", {}", rule.statistic);
    }
    if !rule.label.is_empty() {
        name += &format!(" ({})", rule.label);
    }
    name
}

/// What a rule demands, and how its means are made.
pub(super) fn method(rule: &Rule) -> [String; 2] {
    let span = if rule.years > 1 { ", as a mean over three years" } else { "" };
    let (limit, statistic) = (format!("{} {}", rule.limit_text, rule.unit), &rule.statistic);
    let demand = match rule.allowed {
        Some(0) => format!("{limit} may not be exceeded{span}; the value is the {statistic}."),
        Some(allowed) => {
            let times = if allowed == 1 { "once".to_owned() } else { format!("{allowed} times") };
            format!("{limit} may be exceeded {times} a year{span}; the value is the {statistic}.")
        }
        None => format!("The year's {statistic} may not exceed {limit}{span}."),
    };
    let rounding = match rule.round_to.map(|step| step.to_string()).as_deref() {
        None => "Nothing is rounded.".to_owned(),
        Some("1") => "Means are rounded half-up to whole numbers.".to_owned(),
        Some(step) => format!("Means are rounded half-up to multiples of {step}."),
    };
    let (part, year) = (rule.capture, rule.year_capture);
    [demand, format!("{rounding} A mean needs {part}% of its data, and a year {year}% to pass.")]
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
