//! Finds the pollutant, the unit and the rest in a text such as "Kraków - PM10 [µg/m³]".

use std::ops::Range;

use crate::{
    import::{
        text::{
            number::{is_missing_word, plain_characters},
            words::{Words, fold, normalize, shortened},
        },
        time::step,
    },
    model::{Pollutant, Unit},
};

/// These say nothing that the pollutant's name does not.
const FILLER: Words = Words(
    "daily hourly hour hr mean average avg measured measurement concentration concentrations conc
     value values level levels particulate particulates matter particles fine mass total local
     conditions stp lc gt principal air aerosol in of pyl zawieszony stezenie srednia wartosc",
);
/// With one of these the column is something about the pollutant or in it, and not the pollutant.
const DERIVED: Words = Words(
    "volatile nonvolatile aqi index indeks caqi category max maximum min minimum std stdev sd
     count number ratio percent capture coverage uncertainty error limit rolling running nowcast 8h
     8hr lead pb arsenic as cadmium cd nickel ni bap pyrene piren olow arsen kadm nikiel",
);
/// The longest name of a pollutant or a unit has this many words.
const LONGEST_NAME: usize = 5;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Heading {
    /// Only a known one.
    pub(crate) pollutant: Option<Pollutant>,
    /// The text has a pollutant's name in it but stands for something else, such as its index.
    pub(crate) is_derived: bool,
    /// The pollutant of "Daily Max 8-hour Ozone", which no rule may take for a daily mean.
    pub(crate) maximum_of: Option<Pollutant>,
    pub(crate) unit: Option<Unit>,

    /// What stands before and after the pollutant, if it says anything: a station or an instrument.
    pub(crate) before: Option<String>,
    pub(crate) after: Option<String>,
    /// The text without its unit.
    pub(crate) name: String,
}

impl Heading {
    pub(crate) fn parse(text: &str) -> Self {
        let text = normalize(&without_tags(&plain_characters(text)));
        let (name, unit) = split_unit(&text);
        let mut heading = Self { unit, name: name.to_owned(), ..Self::default() };
        let words = word_ranges(name);
        // A unit leaves no doubt that "Old Town CO" is the gas.
        let mut shouted = words.iter().filter(|at| ["CO", "NO"].contains(&&name[at.start..at.end]));
        let gas = shouted.next_back().filter(|_| heading.unit.is_some());
        let gas = gas.and_then(|at| Some((Pollutant::known(&name[at.clone()])?, at.clone())));
        let Some((pollutant, found)) = find_pollutant(name, &words).or(gas) else { return heading };
        let (before, after) = (&name[..found.start], &name[found.end..]);
        let after = without_synonym(after, &pollutant);
        if is_derived(before, after) {
            heading.is_derived = true;
            heading.maximum_of = fold(name).contains("max").then_some(pollutant);
            return heading;
        }
        (heading.before, heading.after) = (meaningful(before), meaningful(after));
        heading.pollutant = Some(pollutant);
        heading
    }

    /// A known pollutant and nothing else.
    pub(crate) fn is_plain(&self) -> bool {
        self.pollutant.is_some() && self.before.is_none() && self.after.is_none()
    }

    /// The known pollutant, or else whatever the text calls the quantity.
    pub(crate) fn quantity(&self) -> Option<Pollutant> {
        self.pollutant.clone().or_else(|| shortened(&self.name).parse().ok())
    }
}

/// UK-AIR writes `PM<sub>10</sub>`.
fn without_tags(text: &str) -> String {
    ["<sub>", "</sub>", "<sup>", "</sup>"]
        .iter()
        .fold(text.to_owned(), |it, tag| it.replace(tag, ""))
}

fn word_ranges(text: &str) -> Vec<Range<usize>> {
    let start_of = |word: &str| word.as_ptr().addr() - text.as_ptr().addr();
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| start_of(word)..start_of(word) + word.len()).collect()
}

/// Parts a unit of concentration from the end of a text.
fn split_unit(text: &str) -> (&str, Option<Unit>) {
    let words = word_ranges(text);
    let starts = words.iter().rev().take(LONGEST_NAME + 3).rev().map(|word| word.start);
    let found = starts.filter_map(|start| Some((start, known_unit(&text[start..])?))).next();
    let Some((start, unit)) = found else { return (text, None) };
    let name =
        text[..start].trim_end_matches([' ', '(', '[', '_', ',', '/', '-', '.', '?', '\u{fffd}']);
    (name.strip_suffix(" in").unwrap_or(name), Some(unit))
}

/// A unit of concentration, which may be followed by conditions: "ug/m3 LC", "ug m-3 as NO2".
pub(crate) fn known_unit(text: &str) -> Option<Unit> {
    let text = text.trim_start_matches(['(', '[']);
    let ends = text.match_indices([' ', '(', ')', ']']).map(|(at, _)| at).take(LONGEST_NAME);
    ends.chain([text.len()]).find_map(|end| Unit::known(&text[..end]))
}

/// What a cell that is known to hold a unit says.
pub(crate) fn unit(text: &str) -> Option<Unit> {
    let text = normalize(&without_tags(text));
    let bare = text.trim_matches(['(', ')', '[', ']']);
    let other = || shortened(bare).parse().ok().filter(|_| !is_missing_word(bare));
    known_unit(&text).or_else(other)
}

/// The first and longest run of words that names a pollutant.
fn find_pollutant(text: &str, words: &[Range<usize>]) -> Option<(Pollutant, Range<usize>)> {
    words.iter().enumerate().find_map(|(index, first)| {
        words[index..].iter().take(LONGEST_NAME).rev().find_map(|last| {
            let (name, before) = (&text[first.start..last.end], &text[..first.start]);
            let pollutant = Pollutant::known(name)?;
            // "Site no 4" and "Denver CO" name no gas.
            let is_also_a_word = name.len() == 2 && name.chars().all(char::is_alphabetic);
            let is_set_apart = before.trim_end().ends_with(['-', '_', '(', ':']);
            let is_numbered = name == "No" && last.end < text.len();
            let stands_out = !is_numbered && (is_set_apart || !has_other_words(before));
            (!is_also_a_word || stands_out).then_some((pollutant, first.start..last.end))
        })
    })
}

fn has_other_words(text: &str) -> bool {
    let is_known = |word: &str| FILLER.has(word) || DERIVED.has(word) || word.parse::<u8>().is_ok();
    word_ranges(text).into_iter().any(|at| !is_known(&fold(&text[at])))
}

/// Drops the second name of "Nitrogen dioxide (NO2)" and of "NOx as NO2".
fn without_synonym<'a>(after: &'a str, pollutant: &Pollutant) -> &'a str {
    match find_pollutant(after, &word_ranges(after)) {
        Some((second, at)) if second == *pollutant || fold(&after[..at.start]) == "as" => {
            &after[at.end..]
        }
        _ => after,
    }
}

fn is_derived(before: &str, after: &str) -> bool {
    let has_derived_word = |text: &str| {
        let words: Vec<String> = word_ranges(text).into_iter().map(|at| fold(&text[at])).collect();
        // The "min" of "15 min" is no minimum.
        let is_duration =
            |at: usize| at > 0 && words[at] == "min" && words[at - 1].parse::<u8>().is_ok();
        (0..words.len()).any(|at| DERIVED.has(&words[at]) && !is_duration(at))
    };
    // "Pb(PM10)" and "calcium in PM10" are what the dust holds, "PT08.S1(CO)" is a sensor's signal.
    let is_attached = before.strip_suffix('(').is_some_and(|it| it.ends_with(|c| c != ' '));
    let is_within =
        [" in ", " w ", " w pyle ", " w pyle zawieszonym "].iter().any(|it| before.ends_with(it));
    let names_another = find_pollutant(after, &word_ranges(after)).is_some();
    is_attached || is_within || names_another || has_derived_word(before) || has_derived_word(after)
}

/// `text` without the filler at its ends, unless that is all of it.
pub(crate) fn meaningful(text: &str) -> Option<String> {
    let text = text.replace("0-10um", "");
    let says_something = |at: &Range<usize>| {
        let word = &text[at.clone()];
        !FILLER.has(&fold(word)) && step::parse(word).is_none()
    };
    let words = word_ranges(&text);
    let first = words.iter().find(|at| says_something(at))?;
    let last = words.iter().rfind(|at| says_something(at))?;
    let kept = &text[first.start..last.end];
    let is_open = kept.matches('(').count() > kept.matches(')').count();
    Some(if is_open { format!("{kept})") } else { kept.to_owned() })
}
