//! What a series holds when the name of its pollutant says more than the pollutant.
//!
//! A daily maximum is stored under its full heading, so that nothing takes it for a mean. Metals
//! are stored as their files spell them. Rules find both through this module.

use crate::{assess::Period, model::Pollutant};

/// What is measured in dust, with its spellings as [`words`] leaves them, joined. The numbers
/// are the EEA's codes.
const IN_DUST: [(&str, &[&str]); 5] = [
    ("Pb", &["pb", "lead", "ołów", "5012"]),
    ("As", &["as", "arsenic", "arsen", "5018"]),
    ("Cd", &["cd", "cadmium", "kadm", "5014"]),
    ("Ni", &["ni", "nickel", "nikiel", "5015"]),
    ("BaP", &["bap", "benzoapyrene", "benzoapiren", "5029"]),
];
const DUST_WORDS: [&str; 6] = ["in", "w", "pyle", "zawieszonym", "pm10", "aerosol"];
const MAXIMUM_WORDS: [&str; 6] = ["daily", "max", "maximum", "concentration", "mean", "average"];

fn words(name: &Pollutant) -> Vec<String> {
    let words = name.as_str().split(|c: char| !c.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn joined_without(words: &[String], filler: &[&str]) -> String {
    words.iter().map(String::as_str).filter(|word| !filler.contains(word)).collect()
}

/// The usual symbol for a name such as "Pb(PM10)" or "Benzo(a)pyrene in PM10".
pub(crate) fn in_dust(name: &Pollutant) -> Option<Pollutant> {
    let bare = joined_without(&words(name), &DUST_WORDS);
    IN_DUST.iter().find(|(_, spellings)| spellings.contains(&&*bare))?.0.parse().ok()
}

/// The pollutant and the period of a name such as "Daily Max 8-hour Ozone Concentration".
pub(crate) fn daily_maximum(name: &Pollutant) -> Option<(Pollutant, Period)> {
    let words = words(name);
    words.iter().find(|word| ["max", "maximum"].contains(&word.as_str()))?;
    let bare = joined_without(&words, &MAXIMUM_WORDS);
    let lengths = [("8", Period::DayMax8h), ("1", Period::DayMaxHour)];
    lengths.into_iter().find_map(|(length, period)| {
        let pollutant = ["hour", "hr", "h"].iter().find_map(|unit| {
            let length = format!("{length}{unit}");
            Pollutant::known(bare.strip_prefix(&length).or(bare.strip_suffix(&length))?)
        });
        Some((pollutant?, period))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_maximum_is_known_only_with_its_length_and_nothing_else() {
        let read = |text: &str| {
            daily_maximum(&text.parse().unwrap()).map(|(gas, period)| format!("{gas} {period}"))
        };
        assert_eq!(read("Daily Max 8-hour Ozone Concentration").unwrap(), "O3 day-max-8h");
        assert_eq!(read("NO2 max 1h").unwrap(), "NO2 daily maximum hour");
        for text in ["Daily Max Ozone", "8-hour Ozone", "Max 8-hour Ozone AQI", "Max 18h O3", "O3"]
        {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn metals_are_known_alone_or_in_pm10_but_not_in_another_fraction() {
        let read = |text: &str| in_dust(&text.parse().unwrap()).map(|it| it.to_string());
        for (text, symbol) in
            [("BaP(PM10)", "BaP"), ("Lead in PM10 (aerosol)", "Pb"), ("5015", "Ni")]
        {
            assert_eq!(read(text).unwrap(), symbol);
        }
        assert_eq!([read("Pb(PM2.5)"), read("PM10"), read("BbF(PM10)")], [None, None, None]);
    }
}
