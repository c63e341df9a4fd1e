//! Makes a rule of its keys, and refuses those that do not go together.

use jiff::civil::Date;

use super::{
    Rule, RuleKind, RuleOptions, Sourcing, Statistic,
    keys::{NormKeys, expected, positive},
};
use crate::{
    assess::{Percent, Period, limits},
    model::{Decimal, Result, quoted},
};

const USUAL_YEAR_CAPTURE: Percent = Percent::whole(90);

/// The keys that only a rule has, beside its options.
pub(super) const OWN_KEYS: [&str; 11] = [
    "pollutant",
    "period",
    "limit",
    "unit",
    "allowed",
    "statistic",
    "years",
    "indicative",
    "label",
    "note",
    "override",
];
/// These may also stand at the top of a file, for all of its rules.
pub(super) const SHARED_KEYS: [&str; 6] =
    ["applies_from", "sourcing", "rounding", "capture", "year_capture", "kind"];

/// Checks the top of a file, also where every rule has its own value.
pub(super) fn check_shared(keys: &NormKeys) -> Result<()> {
    keys.get("applies_from", date)?;
    keys.get("sourcing", sourcing)?;
    keys.get("rounding", |text| rounding(text, Decimal::default()))?;
    keys.get("capture", str::parse::<Percent>)?;
    keys.get("year_capture", str::parse::<Percent>)?;
    RuleOptions::read(keys).map(drop)
}

pub(super) fn read(keys: &NormKeys) -> Result<Rule> {
    let period = keys.require("period", period)?;
    let (limit, limit_text, precision) = keys.require("limit", limit)?;
    let (allowed, statistic) = criterion(keys, period)?;
    let rule = Rule {
        pollutant: keys.require("pollutant", str::parse)?,
        period,
        limit,
        limit_text,
        unit: keys.require("unit", str::parse)?,
        allowed,
        statistic,
        round_to: keys
            .get("rounding", |text| rounding(text, precision))?
            .unwrap_or(Some(precision)),
        capture: keys.get("capture", str::parse)?.unwrap_or(Percent::USUAL_CAPTURE),
        year_capture: keys.get("year_capture", str::parse)?.unwrap_or(USUAL_YEAR_CAPTURE),
        years: keys.whole("years", 1..=limits::YEARS_PER_RULE)?.unwrap_or(1),
        indicative: keys.flag("indicative")?,
        sourcing: keys.get("sourcing", sourcing)?,
        applies_from: keys.get("applies_from", date)?,
        label: keys.text("label"),
        note: keys.text("note"),
        options: RuleOptions::read(keys)?,
    };
    check_options(&rule, keys).map(|()| rule)
}

fn criterion(keys: &NormKeys, period: Period) -> Result<(Option<u32>, Statistic)> {
    let one_a_year = "a year has one mean, so its rule takes no allowance or rank";
    let is_yearly = period == Period::Year;
    let refusal = |key, message: &str| Err(keys.fault(key, message));
    match (keys.whole("allowed", 0..=1_000_000)?, keys.get("statistic", str::parse)?) {
        (Some(_), Some(_)) => {
            refusal("statistic", "a rule has either `allowed` or a `statistic`, not both")
        }
        (Some(_), None) if is_yearly => refusal("allowed", one_a_year),
        (None, Some(Statistic::NthHighest(_) | Statistic::Percentile(_))) if is_yearly => {
            refusal("statistic", one_a_year)
        }
        (None, Some(Statistic::MeanOfQuarters | Statistic::Aot40)) if !is_yearly => {
            refusal("statistic", r#"this statistic needs the period "year""#)
        }
        (None, Some(statistic)) => Ok((None, statistic)),
        (None, None) if is_yearly => Ok((None, Statistic::Mean)),
        (allowed, None) => {
            let allowed = allowed.unwrap_or(0);
            Ok((Some(allowed), Statistic::NthHighest(allowed + 1)))
        }
    }
}

/// An option that would have no effect is refused, so that no one relies on it.
fn check_options(rule: &Rule, keys: &NormKeys) -> Result<()> {
    let Rule { period, statistic, allowed, years, options, .. } = rule;
    let has_all = |wanted: &[&str]| wanted.iter().all(|key| keys.has(key));
    let has_any = |wanted: &[&str]| wanted.iter().any(|key| keys.has(key));
    let is_percentile = matches!(statistic, Statistic::Percentile(_));
    let is_aot = *statistic == Statistic::Aot40;
    let is_once = *allowed == Some(0) && *years == 1;
    let runs = period.is_daily() || matches!(period, Period::QuarterHour | Period::Hour);
    let is_of_days = *period == Period::Day || *statistic == Statistic::MeanOfQuarters;
    let is_maximum = matches!(period, Period::DayMaxHour | Period::DayMax8h);
    let seasonal = ["season_capture", "off_season_capture", "mean_capture", "valid_months"];
    let not_aot = "a statistic other than AOT40, whose hours `year_capture` counts";
    let needs = [
        (
            "kind",
            options.kind == RuleKind::Limit || is_once,
            "a period below a year, and no allowance, statistic or `years`, to be an alert",
        ),
        (
            "consecutive",
            is_once && runs,
            "a period up to a day, and no allowance, statistic or `years`",
        ),
        ("window_start", *period == Period::DayMax8h, r#"the period "day-max-8h""#),
        ("valid_if_above", is_maximum, "a period that is a day's maximum"),
        ("truncate_to", !is_aot, "a statistic other than AOT40"),
        ("rounding_mode", rule.round_to.is_some(), r#"a `rounding` other than "none""#),
        ("rank", is_percentile, "a percentile"),
        (
            "rank_all_days",
            is_percentile && period.is_daily() && !options.site,
            "a percentile of one instrument's days",
        ),
        ("estimate", allowed.is_some() && period.is_daily(), "an allowance of days"),
        ("threshold", is_aot, "the statistic AOT40"),
        (
            "statistic",
            !is_aot || has_all(&["threshold", "season", "hours"]),
            "`threshold`, `season` and `hours` for AOT40",
        ),
        (
            "site",
            is_of_days && !has_any(&["consecutive", "valid_months"]),
            "daily means or a mean of quarters, and no `consecutive` or `valid_months`",
        ),
        ("min_years", options.min_years <= Some(*years), "at least as many `years`"),
        ("count_rounding", allowed.is_some(), "an allowance"),
        ("season", is_aot || has_any(&seasonal), "AOT40, or a capture that refers to the season"),
        ("hours", is_aot || keys.has("month_capture"), "AOT40 or `month_capture`"),
        ("season_capture", !is_aot, not_aot),
        ("quarter_capture", !is_aot, not_aot),
        ("valid_months", !is_aot, not_aot),
        ("off_season_capture", !is_aot && keys.has("season"), "a `season`, and no AOT40"),
        (
            "mean_capture",
            !is_aot && !rule.skips_invalid_years(),
            "a rule that needs all of its years, and no AOT40",
        ),
        (
            "valid_months",
            keys.has("season") && has_any(&["month_days", "month_capture"]),
            "a `season`, and `month_days` or `month_capture`",
        ),
        ("month_days", keys.has("valid_months"), "`valid_months`"),
        ("month_capture", has_all(&["valid_months", "hours"]), "`valid_months` and `hours`"),
    ];
    let is_on = |key: &str| keys.has(key) && keys.text(key) != "false";
    match needs.into_iter().find(|&(key, is_met, _)| !is_met && is_on(key)) {
        Some((key, _, need)) => Err(keys.fault(key, format!("`{key}` needs {need}"))),
        None => Ok(()),
    }
}

pub(super) fn period(text: &str) -> Result<Period, String> {
    // The command line spells periods with hyphens for spaces, and either will do here.
    let named = |period: &Period| period.as_str().replace(' ', "-") == text.replace(' ', "-");
    Period::AVERAGED.into_iter().find(named).ok_or_else(|| {
        let names = Period::AVERAGED.map(|period| quoted(period.as_str())).join(", ");
        expected(&format!("one of {names}"), text)
    })
}

/// The limit, its text, and the value of its last written place.
fn limit(text: &str) -> Result<(Decimal, String, Decimal), String> {
    let refusal = || expected("a limit in plain digits, such as 50 or 0.070", text);
    if !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return Err(refusal());
    }
    let limit: Decimal = text.parse().map_err(|_| refusal())?;
    let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let precision = Decimal::from_scaled(1, places as u32).map_err(|_| refusal())?;
    let shortest = limit.to_string();
    let (whole, fraction) = shortest.split_once('.').unwrap_or((&shortest, ""));
    let text = if places == 0 { whole.to_owned() } else { format!("{whole}.{fraction:0<places$}") };
    Ok((limit, text, precision))
}

fn rounding(text: &str, precision: Decimal) -> Result<Option<Decimal>, String> {
    match text {
        "half-up" => Ok(Some(precision)),
        "none" => Ok(None),
        _ => positive(text)
            .map(Some)
            .map_err(|_| expected(r#""half-up", "none" or a step such as 10"#, text)),
    }
}

fn sourcing(text: &str) -> Result<Sourcing, String> {
    match text {
        "A" => Ok(Sourcing::A),
        "B" => Ok(Sourcing::B),
        "C" => Ok(Sourcing::C),
        _ => Err(expected(r#""A", "B" or "C""#, text)),
    }
}

fn date(text: &str) -> Result<Date, String> {
    text.parse().map_err(|_| expected("a date such as 2030-01-01", text))
}
