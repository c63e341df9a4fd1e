//! What a validity flag says of a reading.

use super::heading::known_unit;
use crate::import::{
    layout_file::LayoutFile,
    options::ReadOptions,
    text::{
        number::{is_missing_word, plain_characters},
        words::{self, Words, fold},
    },
};

const VALID: Words = Words(
    "valid validated v verified ratified r provisional p ok good pass passed approved final
     preliminary raw normal unverified notverified wazny wazna poprawny zweryfikowany none na sampling measuring",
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
    /// Valid, unless its column has marks for that.
    Blank,
    Unknown,
}

/// Parts UK-AIR's "V ugm-3 (FIDAS)" into the flag and the unit.
pub(crate) fn split(text: &str) -> (&str, Option<&str>) {
    match text.split_once(' ') {
        Some((flag, unit)) if flag.len() <= 2 || known_unit(unit).is_some() => (flag, Some(unit)),
        _ => (text, None),
    }
}

pub(crate) fn is_valid_word(text: &str) -> bool {
    VALID.has(&fold(text))
}

/// "Zero calibration" does, but not "bad" or "I", which could be anything.
pub(crate) fn tells_of_a_fault(text: &str) -> bool {
    words::split(text).any(|word| word.len() > 4 && INVALID.has(&word))
}

/// The flags come first, then the layout, and then what such words usually mean.
pub(crate) fn judge(
    text: &str,
    question: FlagKind,
    file: &LayoutFile,
    options: &ReadOptions,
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
    let names = |name: &String| {
        name.eq_ignore_ascii_case(flag)
            || name.eq_ignore_ascii_case(text)
            || flag.strip_suffix(".0") == Some(name)
    };
    let declared = [
        (&options.invalid_flags, Validity::Invalid),
        (&options.valid_flags, Validity::Valid),
        (&file.invalid_flags, Validity::Invalid),
        (&file.valid_flags, Validity::Valid),
    ];
    if let Some((_, validity)) = declared.iter().find(|(list, _)| list.iter().any(names)) {
        return *validity;
    }
    match (question, answer) {
        (FlagKind::IsValid, Some(true)) | (FlagKind::IsInvalid, Some(false)) => Validity::Valid,
        (FlagKind::IsValid, Some(false)) | (FlagKind::IsInvalid, Some(true)) => Validity::Invalid,
        _ if INVALID.has(&folded) => Validity::Invalid,
        (FlagKind::IsValid, _) if text.is_empty() || is_missing_word(text) => Validity::Blank,
        _ if text.is_empty() || VALID.has(&folded) || text.eq_ignore_ascii_case("nan") => {
            Validity::Valid
        }
        // "Not verified", in a UK-AIR file that has lost its title.
        _ if folded == "n" && unit.is_some() => Validity::Valid,
        _ => Validity::Unknown,
    }
}
