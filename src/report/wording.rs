//! The service's answers in words, the same in every table and on the page.

use crate::{
    assess::Period,
    model::{Decimal, format_nanos},
    wire::{
        assessment::parse_period,
        proto::{self, Sourcing, Verdict},
    },
};

pub(super) fn period(rule: &proto::Rule) -> &'static str {
    parse_period(rule.period).map_or("unknown", Period::as_str)
}

pub(super) fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "pass",
        Verdict::Fail => "fail",
        Verdict::Incomplete => "incomplete",
        Verdict::Indicative => "indicative",
        Verdict::NotAssessable => "not-assessable",
        Verdict::Unspecified => "unknown",
    }
}

pub(super) fn sourcing(rule: &proto::Rule) -> &'static str {
    match rule.sourcing() {
        Sourcing::A => "A",
        Sourcing::B => "B",
        Sourcing::C => "C",
        Sourcing::Unspecified => "",
    }
}

pub(super) const SOURCING_KEY: &str =
    "Sourcing: A, an act or an agency's page; B, a secondary source; C, not checked.";

/// Tells a rule from the others of its norm, but for its allowance: "PM10 day 150 µg/m³ (alert)".
pub(super) fn rule_name(rule: &proto::Rule) -> String {
    let mut name = format!("{} {} {} {}", rule.pollutant, period(rule), rule.limit, rule.unit);
    if rule.allowed_count.is_none() && rule.period() != proto::Period::Year {
        name += &format!(", {}", rule.statistic);
    }
    if !rule.label.is_empty() {
        name += &format!(" ({})", rule.label);
    }
    name
}

/// What a rule demands, and how its means are made.
pub(super) fn method(rule: &proto::Rule) -> [String; 2] {
    let span = if rule.year_count > 1 { ", as a mean over three years" } else { "" };
    let (limit, statistic) = (format!("{} {}", rule.limit, rule.unit), &rule.statistic);
    let demand = match rule.allowed_count {
        Some(0) => format!("{limit} may not be exceeded{span}; the value is the {statistic}."),
        Some(allowed) => {
            let times = if allowed == 1 { "once".to_owned() } else { format!("{allowed} times") };
            format!("{limit} may be exceeded {times} a year{span}; the value is the {statistic}.")
        }
        None => format!("The year's {statistic} may not exceed {limit}{span}."),
    };
    let rounding = match &*rule.round_to {
        "" => "Nothing is rounded.".to_owned(),
        "1" => "Means are rounded half-up to whole numbers.".to_owned(),
        step => format!("Means are rounded half-up to multiples of {step}."),
    };
    let (part, year) = (&rule.capture_percent, &rule.year_capture_percent);
    [demand, format!("{rounding} A mean needs {part}% of its data, and a year {year}% to pass.")]
}

/// `count` and the noun that goes with it.
pub(super) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// Decimal text in nanos, for ranking and drawing. Conversion can carry a value past the range of
/// a decimal, and then it is as large as any.
pub(super) fn nanos(text: &str) -> Option<i128> {
    let beyond = if text.starts_with('-') { i64::MIN } else { i64::MAX };
    (!text.is_empty()).then(|| text.parse().map_or(beyond, Decimal::nanos).into())
}

/// Decimal text rounded half-up to at most `places`, for people. Anything else stays as it is.
pub(super) fn shortened(text: &str, places: u32) -> String {
    let Ok(nanos) = text.parse().map(Decimal::nanos) else { return text.to_owned() };
    let step = 10_i64.pow(9 - places);
    format_nanos((nanos.signum() * ((nanos.abs() + step / 2) / step * step)).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortened_values_are_rounded_and_not_cut() {
        let texts = ["21.379", "-0.005", "-0.004", "9.999", "", "2663299999.999999997"];
        assert_eq!(
            texts.map(|text| shortened(text, 2)),
            ["21.38", "-0.01", "0", "10", "", texts[5]]
        );
    }
}
