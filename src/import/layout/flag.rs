//! What a validity flag says of a reading.

use super::heading::known_unit;
use crate::import::{
    publisher::Publisher,
    text::{
        number::plain_characters,
        words::{self, Words, fold},
    },
};

const VALID: Words = Words(
    "valid validated v verified ratified r provisional p ok good pass passed approved final
     preliminary raw normal unverified notverified wazny wazna poprawny zweryfikowany none na",
);
const INVALID: Words = Words(
    "invalid inv i notvalid missing nodata bad rejected reject error err fault faulty fail failed
     void calibration calib cal maintenance offline niewazny niewazna niepoprawny blad brak",
);
const YES: Words = Words("true t yes y tak prawda wahr vrai");
const NO: Words = Words("false f no n nie falsz falsch faux");

/// What a column of flags answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FlagKind {
    IsValid,
    IsInvalid,
    /// Its heading does not say what 0, 1 or "N" mean.
    Status,
}

impl FlagKind {
    pub(crate) fn of(folded_heading: &str) -> Option<Self> {
        let lists = [
            (words::VALIDITY, Self::IsValid),
            (words::INVALIDITY, Self::IsInvalid),
            (words::FLAG, Self::Status),
        ];
        lists.into_iter().find(|(words, _)| words.has(folded_heading)).map(|(_, question)| question)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Validity {
    Valid,
    Invalid,
    Unknown,
}

/// Parts UK-AIR's "V ugm-3 (FIDAS)" into the flag and the unit.
pub(crate) fn split(text: &str) -> (&str, Option<&str>) {
    match text.split_once(' ') {
        Some((flag, unit)) if flag.len() <= 2 || known_unit(unit).is_some() => (flag, Some(unit)),
        _ => (text, None),
    }
}

pub(crate) fn judge(
    text: &str,
    question: FlagKind,
    publisher: &Publisher,
    invalid: &[String],
) -> Validity {
    let whole = fold(text);
    let (flag, unit) = if INVALID.has(&whole) { (text, None) } else { split(text) };
    let folded = fold(flag);
    let number = plain_characters(flag).replace(',', ".").parse::<f64>().ok();
    let number = number.filter(|number| number.is_finite());
    let answer = number
        .map(|number| number > 0.0)
        .or(YES.has(&folded).then_some(true))
        .or(NO.has(&folded).then_some(false));
    if invalid.iter().any(|it| it.eq_ignore_ascii_case(flag) || it.eq_ignore_ascii_case(text)) {
        return Validity::Invalid;
    }
    match (question, answer) {
        (FlagKind::IsValid, Some(true)) | (FlagKind::IsInvalid, Some(false)) => Validity::Valid,
        (FlagKind::IsValid, Some(false)) | (FlagKind::IsInvalid, Some(true)) => Validity::Invalid,
        _ if INVALID.has(&folded) => Validity::Invalid,
        _ if text.is_empty() || VALID.has(&folded) || publisher.valid_flags.has(&folded) => {
            Validity::Valid
        }
        // "Not verified", in a UK-AIR file that has lost its title.
        _ if folded == "n" && unit.is_some() => Validity::Valid,
        _ => Validity::Unknown,
    }
}
