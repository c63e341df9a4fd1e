//! A norm and its rules.

use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc};

use jiff::civil::Date;

use crate::{
    assess::{Percent, Period},
    model::{Decimal, Pollutant, Unit, quoted},
};

#[derive(Clone, Debug)]
pub(crate) struct Norm {
    pub(crate) name: String,
    pub(crate) title: String,
    pub(crate) source: String,
    pub(crate) note: String,
    /// For each gas, the µg/m³ in one ppb under this norm's reference conditions. Positive.
    pub(crate) factors: BTreeMap<Pollutant, Decimal>,
    /// At least one, and no two that a reader could not tell apart.
    pub(crate) rules: Vec<Arc<Rule>>,
    /// The file that it was read from.
    pub(crate) text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rule {
    pub(crate) pollutant: Pollutant,
    /// Never [`Period::Reading`].
    pub(crate) period: Period,
    /// Not negative.
    pub(crate) limit: Decimal,
    /// The limit with the decimals it was written with.
    pub(crate) limit_text: String,
    pub(crate) unit: Unit,
    /// With an allowance the count decides the verdict; without one the statistic does.
    pub(crate) allowed: Option<u32>,
    /// With an allowance, the highest value that the allowance does not cover.
    pub(crate) statistic: Statistic,
    /// A mean is rounded half-up to a multiple of this before it is compared. Positive.
    pub(crate) round_to: Option<Decimal>,
    pub(crate) capture: Percent,
    pub(crate) year_capture: Percent,
    /// 1, or 3 for a mean over the year and the two before it.
    pub(crate) years: u8,
    /// The law has rules of its own that are not applied, so no verdict is given.
    pub(crate) indicative: bool,
    pub(crate) sourcing: Option<Sourcing>,
    /// Information only: a rule may be tried on any year.
    pub(crate) applies_from: Option<Date>,
    pub(crate) label: String,
    pub(crate) note: String,
}

/// How well a rule is sourced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub(crate) enum Sourcing {
    /// An act or an agency's page.
    A,
    /// A secondary source.
    B,
    /// Not checked, so its results are indicative.
    C,
}

/// One number for a year of valid periods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Statistic {
    Mean,
    /// From 1.
    NthHighest(u32),
    Percentile(Percent),
}

impl FromStr for Statistic {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |word: &'_ str| {
            let bare = ["st", "nd", "rd", "th"].iter().find_map(|end| word.strip_suffix(end));
            bare.unwrap_or(word).to_owned()
        };
        let statistic = match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["mean"] => Some(Self::Mean),
            ["highest"] => Some(Self::NthHighest(1)),
            [rank, "highest"] => number(rank).parse().ok().filter(|&n| n > 0).map(Self::NthHighest),
            [share, "percentile"] => number(share).parse().ok().map(Self::Percentile),
            _ => None,
        };
        statistic.ok_or_else(|| {
            let forms = r#""mean", "highest", "36th highest" or "90.4 percentile""#;
            format!("expected a statistic such as {forms}, found {}", quoted(text))
        })
    }
}

impl fmt::Display for Statistic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mean => f.write_str("mean"),
            Self::NthHighest(1) => f.write_str("highest"),
            Self::NthHighest(rank) => write!(f, "{} highest", ordinal(*rank)),
            Self::Percentile(share) => match share.to_string().parse() {
                Ok(whole) => write!(f, "{} percentile", ordinal(whole)),
                Err(_) => write!(f, "{share} percentile"),
            },
        }
    }
}

fn ordinal(number: u32) -> String {
    let suffix = match (number % 10, number % 100) {
        (_, 11..=13) => "th",
        (1, _) => "st",
        (2, _) => "nd",
        (3, _) => "rd",
        _ => "th",
    };
    format!("{number}{suffix}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statistic_is_shown_as_it_is_written() {
        let texts = ["mean", "highest", "2nd highest", "11th highest", "36th highest"];
        for text in texts.into_iter().chain(["90.4 percentile", "98th percentile"]) {
            assert_eq!(text.parse::<Statistic>().unwrap().to_string(), text);
        }
        for text in ["", "0th highest", "-1 highest", "101 percentile", "median"] {
            assert!(text.parse::<Statistic>().is_err(), "{text}");
        }
    }
}
