//! Reads what a heading or a title says about time.

use super::stamp;
use crate::{
    import::text::words::{Words, fold},
    model::Stamps,
};

const TIME: Words = Words(
    "timestamp datetime date time datum data czas dzien godzina godz day hour hr uhrzeit zeitpunkt
     zeit fecha hora heure ora epoch unix period when dt ts",
);
const START: Words = Words("beginning begin starting start from poczatek od von debut");
const END: Words = Words("ending end until to koniec do bis fin");
const UNIVERSAL: Words = Words("utc gmt");
const LOCAL: Words = Words("local lokalny lst lt");
const BESIDE_TIME: Words = Words(
    "measurement measured reading sampling sample observation observed recorded interval pomiaru
     stamp seconds millis iso cest cet and of at ms de i s",
);

/// What the heading of a time column says about it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct TimeHeading {
    pub(crate) edge: Option<Stamps>,
    pub(crate) is_local: bool,
    /// Seconds ahead of UTC.
    pub(crate) offset: Option<i32>,
}

impl TimeHeading {
    /// Takes a heading that is made of words about time alone, so not "Date of last change".
    pub(crate) fn parse(heading: &str) -> Option<Self> {
        let (name, aside) = heading.split_once(['(', '[']).unwrap_or((heading, ""));
        let mut found = Self { offset: offset_in(heading), ..Self::default() };
        let name = fold(name.split('+').next()?);
        let (mut rest, mut is_time) = (name.as_str(), false);
        while !rest.is_empty() {
            let lists = [TIME, START, END, UNIVERSAL, LOCAL, BESIDE_TIME];
            let words = lists.into_iter().flat_map(Words::iter);
            let word = words.filter(|word| rest.starts_with(word)).max_by_key(|word| word.len())?;
            is_time |= !BESIDE_TIME.has(word);
            found.note(word);
            rest = &rest[word.len()..];
        }
        aside.split(|c: char| !c.is_alphanumeric()).for_each(|word| found.note(&fold(word)));
        is_time.then_some(found)
    }

    fn note(&mut self, word: &str) {
        self.is_local |= LOCAL.has(word);
        if START.has(word) {
            self.edge = Some(Stamps::Start);
        } else if END.has(word) {
            self.edge = Some(Stamps::End);
        } else if UNIVERSAL.has(word) {
            self.offset.get_or_insert(0);
        }
    }
}

/// The offset that a text such as "Time (UTC+1)" or "All data GMT" names. "CET" does not count,
/// since people also write it for a clock with summer time.
pub(crate) fn offset_in(text: &str) -> Option<i32> {
    let standard = [("Eastern", -5), ("Central", -6), ("Mountain", -7), ("Pacific", -8)];
    if let Some((_, hours)) = standard.iter().find(|it| text == format!("{} Standard Time", it.0)) {
        return Some(hours * 3_600);
    }
    let text = text.replace(" +", "+").replace("+ ", "+").replace("C -", "C-");
    let mut words = text.split([' ', '(', ')', '[', ']', ',', ';', '_']);
    stamp::parse_offset(words.find(|word| word.starts_with("UTC") || word.starts_with("GMT"))?)
}
