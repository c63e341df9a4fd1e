//! Finds the pollutant, the unit and the rest in a text such as "Kraków - PM10 [µg/m³]".

use std::ops::Range;

use crate::{
    import::{
        text::{
            number::{is_missing_word, plain_characters},
            words::{self, Words, fold, normalize, shortened, split},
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
     8hr lead pb arsenic as cadmium cd nickel ni bap pyrene piren olow arsen kadm nikiel stddev
     stdv stderr deviation sigma variance iqr unc percentile p05 p25 p75 p90 p95 p98 p99 pct counts
     cnt num nb cm3 m2 dl coarse noy noz eth ethyl daqi eaqi aqhi subindex forecast predicted
     moving gleitend err iqa aqius aqicn kg mv ica lqi exceedances
     precision lod samples emissions tagesmax",
);
/// Words that could also be in a station's name, and so mean something else only by themselves.
const OTHER_QUANTITIES: Words = Words(
    "median peak highest lowest high low range sulfate sulphate so4 nitrate no3 ammonium nh4 organic
     elemental black carbon bc ebc oc ec soot chloride sodium potassium calcium magnesium iron zinc
     mercury toluene xylene formaldehyde hcho methane ch4 nmhc thc voc vocs tvoc tsp ufp pnc radon
     pollen noise temperature humidity pressure copper manganese chromium vanadium zn fe cu mn cr hg
     benzoapyrene pmcoarse pmc levoglucosan days flow nc",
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
        if is_derived(before, after) || is_size_range(&pollutant, after) {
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

    /// Whether it surely names something that is no known pollutant.
    pub(crate) fn is_other_quantity(&self) -> bool {
        self.is_derived
            || is_other_quantity(&self.name)
            || words::WEATHER.has(&fold(&self.name))
            || self.in_other_language().is_some()
    }

    /// The gas that its whole name is, in a language in which no series is named for it.
    pub(crate) fn in_other_language(&self) -> Option<Pollutant> {
        let names = [
            (
                "NO2",
                Words(
                    "stickstoffdioxid dioxydedazote dioxidodenitrogeno biossidodiazoto stikstofdioxide",
                ),
            ),
            (
                "SO2",
                Words(
                    "schwefeldioxid dioxydedesoufre dioxidodeazufre biossidodizolfo zwaveldioxide",
                ),
            ),
            ("CO", Words("kohlenmonoxid monoxydedecarbone monoxidodecarbono monossidodicarbonio")),
            ("O3", Words("ozono")),
        ];
        Pollutant::known(names.iter().find(|it| it.1.has(&fold(&self.name)))?.0)
    }

    /// Whether a word before a size of dust makes it something in that dust, as in "Copper PM10".
    pub(crate) fn is_constituent(&self) -> bool {
        let dust =
            Words("dust staub feinstaub partikel particules particulas polveri fijnstof suspended");
        let is_dust = self.pollutant.as_ref().is_some_and(Pollutant::is_particulate);
        let is_other = |before: &String| {
            self.name.starts_with(&format!("{before} "))
                && !split(before).any(|it| dust.has(&it) || words::METHOD.has(&it))
        };
        is_dust && self.before.as_ref().is_some_and(is_other)
    }

    /// Whether something beside its pollutant could make it another quantity. A method or a running
    /// number does not.
    pub(crate) fn is_qualified(&self) -> bool {
        let is_number = |word: &str| word.parse::<u8>().is_ok() && !self.name.contains('-');
        let is_harmless =
            |text: &String| split(text).all(|it| words::METHOD.has(&it) || is_number(&it));
        self.pollutant.is_some() && !self.before.iter().chain(&self.after).all(is_harmless)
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
    if is_of_an_element(text) {
        return None;
    }
    let ends = text.match_indices([' ', '(', ')', ']']).map(|(at, _)| at).take(LONGEST_NAME);
    ends.chain([text.len()]).find_map(|end| Unit::known(&text[..end]))
}

/// "µg N/m³" and "ug/m3 as S" weigh one element of a compound.
fn is_of_an_element(unit: &str) -> bool {
    let is_element =
        |word: &str| ["N", "S", "µgN", "μgN", "ugN", "mgN", "µgS", "ugS"].contains(&word);
    unit.contains('g') && unit.split(|c: char| !c.is_alphanumeric()).any(is_element)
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
    let has_other_unit =
        ["#/", "(#", "%", ">", "±", "/L", "/l)"].iter().any(|sign| after.contains(sign))
            || after.split_once(['(', '[']).is_some_and(|it| is_of_an_element(it.1));
    let is_other = |text: &str| has_derived_word(text) || is_other_quantity(text);
    is_attached
        || is_within
        || names_another
        || has_other_unit
        || is_other(before)
        || is_other(after)
}

/// A statistic such as "Max", or a substance such as "Black carbon", and nothing else.
pub(crate) fn is_other_quantity(text: &str) -> bool {
    let mut words = split(text).filter(|word| !FILLER.has(word)).peekable();
    OTHER_QUANTITIES.has(&fold(text))
        || (words.peek().is_some()
            && words.all(|word| DERIVED.has(&word) || OTHER_QUANTITIES.has(&word)))
}

/// "PM10-2.5" is the dust between two sizes.
fn is_size_range(pollutant: &Pollutant, after: &str) -> bool {
    let rest = after.trim_start_matches([' ', '-', '_']).trim_start_matches("to").trim_start();
    let is_fine = ["2.5", "2,5", "2_5", "2p5"].iter().any(|size| rest.starts_with(size));
    let is_coarse = pollutant.as_str() == "PM2.5"
        && !after.starts_with('_')
        && split(rest).next().is_some_and(|it| it == "10")
        && after.contains(['-', 't'])
        && !rest.contains("min");
    pollutant.is_particulate() && (is_fine || is_coarse)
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
