//! What is measured.

use std::{fmt, str::FromStr};

use super::{Error, Result, name::check_text};

/// Each stored form with its spellings, as [`fold`] leaves them.
const KNOWN: &[(&str, &[&str])] = &[
    ("PM10", &["pm10", "pylzawieszonypm10"]),
    ("PM2.5", &["pm25", "pm2p5", "pylzawieszonypm25"]),
    ("PM1", &["pm1", "pm01", "pylzawieszonypm1"]),
    ("PM4", &["pm4"]),
    ("NO2", &["no2", "nitrogendioxide", "dwutlenekazotu", "ditlenekazotu"]),
    ("NO", &["no", "nitricoxide", "nitrogenmonoxide", "tlenekazotu"]),
    ("NOx", &["nox", "nitrogenoxides", "oxidesofnitrogen", "tlenkiazotu"]),
    ("SO2", &["so2", "sulphurdioxide", "sulfurdioxide", "dwutleneksiarki", "ditleneksiarki"]),
    ("O3", &["o3", "ozone", "ozon"]),
    ("CO", &["co", "carbonmonoxide", "tlenekwegla"]),
    ("C6H6", &["c6h6", "benzene", "benzen"]),
    ("NH3", &["nh3", "ammonia", "amoniak"]),
    ("H2S", &["h2s", "hydrogensulphide", "hydrogensulfide", "siarkowodor"]),
    ("CO2", &["co2", "carbondioxide", "dwutlenekwegla", "ditlenekwegla"]),
];

/// A pollutant's name. The usual ones have one form however they were spelled; others are kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Pollutant(Box<str>);

impl Pollutant {
    /// The usual pollutant that the whole of `text` names, in English or Polish.
    pub(crate) fn known(text: &str) -> Option<Self> {
        // Without its point "PM1.0" would be PM10.
        let whole = [".0", ",0", "_0"].iter().find_map(|zero| text.strip_suffix(zero));
        let folded = fold(whole.unwrap_or(text));
        let found = KNOWN.iter().find(|(_, spellings)| spellings.contains(&folded.as_str()));
        found.map(|&(name, _)| Self(name.into()))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn is_particulate(&self) -> bool {
        matches!(self.as_str(), "PM10" | "PM2.5" | "PM4" | "PM1")
    }
}

/// Lower case, plain letters and digits, and no spaces or separators.
fn fold(text: &str) -> String {
    let plain = |c: char| match c {
        ' ' | '\u{a0}' | '.' | ',' | '_' | '-' => None,
        '₀'..='₉' => char::from_digit(c as u32 - '₀' as u32, 10),
        'ł' => Some('l'),
        'ę' => Some('e'),
        'ó' => Some('o'),
        _ => Some(c),
    };
    text.chars().flat_map(char::to_lowercase).filter_map(plain).collect()
}

impl FromStr for Pollutant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        check_text(text, "a pollutant")?;
        Ok(Self::known(text).unwrap_or_else(|| Self(text.into())))
    }
}

impl fmt::Display for Pollutant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_have_one_form_and_others_are_kept() {
        for (text, name) in [
            ("pm2_5", "PM2.5"),
            ("Pył zawieszony PM2,5", "PM2.5"),
            ("PM1.0", "PM1"),
            ("pm10.0", "PM10"),
            ("NO₂", "NO2"),
            ("Tlenek węgla", "CO"),
            ("Radon", "Radon"),
        ] {
            assert_eq!(text.parse::<Pollutant>().unwrap().as_str(), name);
        }
    }
}
