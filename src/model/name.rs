//! How series are named and picked.

use std::{borrow::Borrow, fmt, str::FromStr, sync::Arc};

use super::{Error, Reason, Result, limits, quoted};

/// Refuses a text, described by `what`, that is empty, too long or has a control character.
pub(super) fn check_text(text: &str, what: &str) -> Result<()> {
    let fault = if text.is_empty() {
        "must not be empty".to_owned()
    } else if text.len() > limits::NAME_BYTES {
        format!("must have at most {} bytes, found {}", limits::NAME_BYTES, text.len())
    } else if text.chars().any(char::is_control) {
        format!("must have no control characters, found {}", quoted(text))
    } else {
        return Ok(());
    };
    Err(Error::new(Reason::InvalidName, format!("{what} {fault}")))
}

/// The name of a stored series. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SeriesName(Arc<str>);

impl SeriesName {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn not_found(&self) -> Error {
        Error::new(Reason::SeriesNotFound, format!("no series is named {}", quoted(&self.0)))
    }
}

impl FromStr for SeriesName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        check_text(text, "a series name")?;
        Ok(Self(text.into()))
    }
}

impl From<SeriesName> for Arc<str> {
    fn from(name: SeriesName) -> Self {
        name.0
    }
}

impl Borrow<str> for SeriesName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for SeriesName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Tells a series from an earlier one of the same name. Drawn at random when it is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SeriesId(pub(crate) u64);

impl fmt::Display for SeriesId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Matches whole names: `*` is any text, `?` is one character, `\` makes the next one plain.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pattern(Vec<PatternItem>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum PatternItem {
    Plain(char),
    AnyChar,
    AnyText,
}

impl Pattern {
    pub(crate) fn everything() -> Self {
        Self(vec![PatternItem::AnyText])
    }

    /// What every matching name starts with.
    pub(crate) fn prefix(&self) -> String {
        let plain =
            |item: &PatternItem| if let PatternItem::Plain(c) = item { Some(*c) } else { None };
        self.0.iter().map_while(plain).collect()
    }

    /// Takes time proportional to the product of the two lengths at worst: only the latest `*`
    /// is ever tried again.
    pub(crate) fn matches(&self, name: &str) -> bool {
        let (mut items, mut rest) = (&self.0[..], name.chars());
        let mut retry = None;
        loop {
            let before = rest.clone();
            match (items.split_first(), rest.next()) {
                (None, None) | (Some((PatternItem::AnyText, [])), _) => return true,
                (Some((PatternItem::AnyText, later)), _) => {
                    (items, rest) = (later, before);
                    retry = Some((items, rest.clone()));
                }
                (Some((PatternItem::AnyChar, later)), Some(_)) => items = later,
                (Some((PatternItem::Plain(wanted), later)), Some(c)) if *wanted == c => {
                    items = later
                }
                _ => {
                    let Some((later, from)) = &mut retry else { return false };
                    if from.next().is_none() {
                        return false;
                    }
                    (items, rest) = (later, from.clone());
                }
            }
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| match piece {
            PatternItem::Plain(c @ ('*' | '?' | '\\')) => write!(f, "\\{c}"),
            PatternItem::Plain(c) => write!(f, "{c}"),
            PatternItem::AnyChar => f.write_str("?"),
            PatternItem::AnyText => f.write_str("*"),
        })
    }
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        check_text(text, "a pattern")?;
        let dangling = || Error::new(Reason::InvalidName, r"a pattern must not end in a lone \");
        let mut chars = text.chars();
        let mut items = Vec::new();
        while let Some(c) = chars.next() {
            items.push(match c {
                '*' => PatternItem::AnyText,
                '?' => PatternItem::AnyChar,
                '\\' => PatternItem::Plain(chars.next().ok_or_else(dangling)?),
                _ => PatternItem::Plain(c),
            });
        }
        Ok(Self(items))
    }
}

/// The stored series that a call is about.
#[derive(Debug)]
pub(crate) enum Selection {
    /// Ascending and distinct.
    Names(Vec<SeriesName>),
    Pattern(Pattern),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_names() {
        for (pattern, name, expected) in [
            ("pl/*", "pl/Żary/PM10", true),
            ("*/PM10", "pl/Żary/PM10", true),
            ("pl/?ary/*", "pl/Żary/PM10", true),
            ("*a*b", "aabab", true),
            ("*a*b", "aaba", false),
            ("pl", "pl/a", false),
            ("a**", "a", true),
            (r"a\*", "ab", false),
            (r"a\*", "a*", true),
            ("a?", "a", false),
        ] {
            let parsed: Pattern = pattern.parse().unwrap();
            assert_eq!(parsed.matches(name), expected, "{pattern} on {name}");
        }
        assert_eq!(r"pl\?/*x".parse::<Pattern>().unwrap().prefix(), "pl?/");
    }

    #[test]
    fn empty_long_and_control_names_are_refused() {
        for name in ["", "a\nb", "\u{9b}", &"x".repeat(201)] {
            assert_eq!(name.parse::<SeriesName>().unwrap_err().reason(), Reason::InvalidName);
        }
        assert!("x".repeat(200).parse::<SeriesName>().is_ok());
    }
}
