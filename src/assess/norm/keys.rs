//! The keys of one table of a norm file, as text with line numbers.
//!
//! Numbers are taken from the file's text, so they never pass through a float and keep the decimals
//! that they were written with. Inheritance is a union of such tables.

use std::{collections::BTreeMap, fmt::Display, ops::RangeInclusive, str::FromStr};

use crate::model::{Decimal, Error, Reason, Result, quoted};

#[derive(Clone, Default)]
pub(super) struct NormKeys {
    /// Where the table begins.
    pub(super) line: usize,
    /// The text and the line of each key.
    pub(super) entries: BTreeMap<String, (String, usize)>,
}

pub(super) fn fault(line: usize, message: impl Display) -> Error {
    // A message of the TOML parser may quote a key of the file as it stands.
    let message = message.to_string().replace(char::is_control, " ");
    Error::new(Reason::InvalidNorm, format!("line {line}: {message}"))
}

impl NormKeys {
    pub(super) fn has(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    pub(super) fn text(&self, key: &str) -> String {
        self.entries.get(key).map(|(text, _)| text.clone()).unwrap_or_default()
    }

    /// At the line of `key`, or else at that of the table.
    pub(super) fn fault(&self, key: &str, message: impl Display) -> Error {
        fault(self.entries.get(key).map_or(self.line, |&(_, line)| line), message)
    }

    pub(super) fn get<T, E: Display>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        let parsed = self.entries.get(key).map(|(text, _)| parse(text));
        parsed.transpose().map_err(|error| self.fault(key, error))
    }

    pub(super) fn require<T, E: Display>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<T> {
        self.get(key, parse)?.ok_or_else(|| self.fault(key, format!("missing field `{key}`")))
    }

    /// Whether `key` has the second of two values. The first is its default.
    pub(super) fn is_second(&self, key: &str, [first, second]: [&str; 2]) -> Result<bool> {
        let parse = |text: &str| {
            let known = (text == first || text == second).then_some(text == second);
            known.ok_or_else(|| expected(&format!("{first} or {second}"), text))
        };
        Ok(self.get(key, parse)?.unwrap_or(false))
    }

    pub(super) fn flag(&self, key: &str) -> Result<bool> {
        self.is_second(key, ["false", "true"])
    }

    pub(super) fn whole<T>(&self, key: &str, range: RangeInclusive<T>) -> Result<Option<T>>
    where
        T: FromStr + PartialOrd + Display,
    {
        self.get(key, |text| {
            let what = format!("a whole number from {} to {}", range.start(), range.end());
            text.parse().ok().filter(|it| range.contains(it)).ok_or_else(|| expected(&what, text))
        })
    }

    /// Refuses the first key that is in none of the `known` lists.
    pub(super) fn check_known(&self, known: &[&[&str]]) -> Result<()> {
        let known = known.concat();
        let unknown = self.entries.iter().filter(|(key, _)| !known.contains(&key.as_str()));
        let Some((key, _)) = unknown.min_by_key(|(_, (_, line))| line) else { return Ok(()) };
        Err(self.fault(key, format!("unknown field `{key}`, expected one of {}", known.join(", "))))
    }

    /// Takes each of `other`'s keys that `wanted` picks and that this table lacks.
    pub(super) fn inherit(&mut self, other: &Self, wanted: impl Fn(&str) -> bool) {
        for (key, entry) in other.entries.iter().filter(|(key, _)| wanted(key)) {
            self.entries.entry(key.clone()).or_insert_with(|| entry.clone());
        }
    }

    /// The same keys, as if all stood on `line`.
    pub(super) fn moved_to(mut self, line: usize) -> Self {
        self.entries.values_mut().for_each(|entry| entry.1 = line);
        Self { line, ..self }
    }
}

pub(super) fn expected(what: &str, found: &str) -> String {
    format!("expected {what}, found {}", quoted(found))
}

pub(super) fn positive(text: &str) -> Result<Decimal, String> {
    let number = text.parse().ok().filter(|&number| number > Decimal::default());
    number.ok_or_else(|| expected("a number above 0", text))
}
