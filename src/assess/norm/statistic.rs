//! The statistics that a rule may limit, as a norm file writes them.

use std::{fmt, str::FromStr};

use crate::{assess::Percent, model::quoted};

/// One number for a year of valid periods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Statistic {
    Mean,
    /// The mean of the four quarters' means of days.
    MeanOfQuarters,
    /// The sum of what some hours lie above a threshold, scaled up for those that are missing.
    Aot40,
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
            ["mean", "of", "quarters"] => Some(Self::MeanOfQuarters),
            ["AOT40"] => Some(Self::Aot40),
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
            Self::MeanOfQuarters => f.write_str("mean of quarters"),
            Self::Aot40 => f.write_str("AOT40"),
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
        for text in texts.into_iter().chain([
            "90.4 percentile",
            "98th percentile",
            "mean of quarters",
            "AOT40",
        ]) {
            assert_eq!(text.parse::<Statistic>().unwrap().to_string(), text);
        }
        for text in ["", "0th highest", "-1 highest", "101 percentile", "median"] {
            assert!(text.parse::<Statistic>().is_err(), "{text}");
        }
    }
}
