//! What a reading is measured in.

use std::{fmt, str::FromStr};

use super::{Error, Result, name::check_text};

/// A unit of concentration, or any other text, which converts to nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Unit {
    NanogramsPerM3,
    MicrogramsPerM3,
    MilligramsPerM3,
    Ppb,
    Ppm,
    Other(Box<str>),
}

impl Unit {
    /// The unit of concentration that the whole of `text` names.
    pub(crate) fn known(text: &str) -> Option<Self> {
        let plain = |c: char| match c {
            ' ' | '\u{a0}' | '/' | '.' | '·' | '^' | '_' | '-' | '−' | '⁻' => None,
            'µ' | 'μ' => Some('u'),
            '³' => Some('3'),
            '²' => Some('2'),
            _ => Some(c),
        };
        // µg N/m³ is the mass of the nitrogen alone, but µg/Nm³ is per normal cubic metre.
        let is_normal = text.to_lowercase().contains("nm") && !text.contains("gN");
        let folded: String = text.chars().flat_map(char::to_lowercase).filter_map(plain).collect();
        Some(match repaired(&folded).as_str() {
            "ngm3" => Self::NanogramsPerM3,
            "ugm3"
            | "microgm3"
            | "mcgm3"
            | "microgramspercubicmeter"
            | "microgramspercubicmetre"
            | "microgramscubicmeter" => Self::MicrogramsPerM3,
            "ugnm3" if is_normal => Self::MicrogramsPerM3,
            "mgnm3" if is_normal => Self::MilligramsPerM3,
            "mgm3" | "milligramspercubicmeter" | "milligramspercubicmetre" => Self::MilligramsPerM3,
            "ppb" | "ppbv" | "partsperbillion" => Self::Ppb,
            "ppm" | "ppmv" | "partspermillion" => Self::Ppm,
            _ => return None,
        })
    }

    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::NanogramsPerM3 => "ng/m³",
            Self::MicrogramsPerM3 => "µg/m³",
            Self::MilligramsPerM3 => "mg/m³",
            Self::Ppb => "ppb",
            Self::Ppm => "ppm",
            Self::Other(text) => text,
        }
    }
}

/// Undoes what a wrong or narrow code page makes of `µ` and `³`: `Âµg/mÂ³`, `?g/m?`, `µg/mł`.
fn repaired(folded: &str) -> String {
    let is_damage = |c: char| c == '?' || !c.is_ascii();
    let Some((prefix, power)) = folded.split_once("gm") else { return folded.to_owned() };
    let is_lost = |text: &str, meant| {
        text.chars().count() <= 3
            && text.contains(is_damage)
            && text.chars().all(|c| is_damage(c) || c == meant)
    };
    let prefix = if is_lost(prefix, 'u') { "u" } else { prefix };
    format!("{prefix}gm{}", if is_lost(power, '3') { "3" } else { power })
}

impl FromStr for Unit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        check_text(text, "a unit")?;
        Ok(Self::known(text).unwrap_or_else(|| Self::Other(text.into())))
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_have_one_form() {
        for text in ["ug/m3", "µg/m³", "μg.m-3", "ug m-3", "UGM-3", "µg m⁻³", "Âµg/mÂ³", "?g/m?"]
        {
            assert_eq!(text.parse::<Unit>().unwrap(), Unit::MicrogramsPerM3, "{text}");
        }
        assert_eq!("°C".parse::<Unit>().unwrap().as_str(), "°C");
    }
}
