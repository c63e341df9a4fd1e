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
            _ => Some(c),
        };
        let folded: String = text.chars().flat_map(char::to_lowercase).filter_map(plain).collect();
        Some(match folded.as_str() {
            "ngm3" => Self::NanogramsPerM3,
            "ugm3"
            | "microgm3"
            | "microgramspercubicmeter"
            | "microgramspercubicmetre"
            | "microgramscubicmeter" => Self::MicrogramsPerM3,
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
        for text in ["ug/m3", "µg/m³", "μg.m-3", "ug m-3", "UGM-3", "µg m⁻³"] {
            assert_eq!(text.parse::<Unit>().unwrap(), Unit::MicrogramsPerM3, "{text}");
        }
        assert_eq!("°C".parse::<Unit>().unwrap().as_str(), "°C");
    }
}
