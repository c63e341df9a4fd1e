//! Refuses a table in which a column without a role could change the answer.
//!
//! Such a column marks rows as bad, parts them into sensors, or names what was measured. To do
//! either of the first two it must vary among the readings of one series, or name a fault.

use std::collections::BTreeSet;

use super::{Layout, columns::Column, flag, heading::Heading, keys::RowGroup};
use crate::{
    import::{
        error::{ReadError, Result, listed},
        grid::{CellGrid, GridRow},
        options::ReadOptions,
        text::{
            number::{is_missing_word, is_number, whole_number},
            words::{self, Words, fold, split},
        },
        time::stamp,
    },
    model::{Pollutant, quoted},
};

/// With more different texts than this, a column is neither flags nor sensors.
const MOST_TEXTS: usize = 4_096;
/// Without headings, so many columns are more likely the hours of a day than instruments.
const MOST_UNHEADED: usize = 23;

const MARK_STEMS: Words = Words(
    "flag valid status qualit exclu reject discard error fault calib outlier suspect maint alarm
     gultig",
);
const MARK_WORDS: Words = Words("qc qa ok bad mode mark use used drop keep ignore");
const KEY_WORDS: Words = Words(
    "id entity tag tags sensor device box node host serial station site location city town channel
     probe monitor instrument topic room mac sn logger kit chip dev",
);
const CATEGORY_STEMS: Words = Words("aqi index indeks indice categor kategor airquality band");
const HARMLESS_WORDS: Words = Words(
    "weather wind direction dir sky condition conditions cloud clouds snow pogoda wiatr kierunek
     wetter holiday weekend workday daylight night day month method operator observer description
     dominant main primary level colour color grade file firmware version summary exceeded exceedance
     dst battery rssi signal voltage samples hours n interval uptime flow speed",
);
const HARMLESS_TEXTS: Words = Words(
    "n nne ne ene e ese se sse s ssw sw wsw w wnw nw nnw calm mon tue wed thu fri sat sun monday
     tuesday wednesday thursday friday saturday sunday spring summer autumn winter",
);
/// In exports of databases, such a column may hold `sensor.garden_temperature`.
const NAMES_OF_SIGNALS: Words = Words("entityid entity topic measurement metric name key");
const COORDINATES: Words = Words("lat latitude lon lng long longitude easting northing");
/// Under an unknown heading, so few different numbers are more likely codes than measurements.
const MOST_CODES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Suspicion {
    Mark,
    Key,
    Unknown,
    Harmless,
}

fn is_coordinate(column: &Column<'_>) -> bool {
    COORDINATES.has(&column.folded)
}

fn names_category(column: &Column<'_>) -> bool {
    CATEGORY_STEMS.iter().any(|stem| column.folded.contains(stem))
}

fn by_heading(column: &Column<'_>) -> Suspicion {
    let has_word = |list: Words| split(column.heading).any(|word| list.has(&word));
    let has_stem = |list: Words| list.iter().any(|stem| column.folded.contains(stem));
    let is_grade = names_category(column) && !has_stem(Words("flag status valid"));
    if has_stem(MARK_STEMS) && !is_grade || has_word(MARK_WORDS) {
        Suspicion::Mark
    } else if has_word(words::WEATHER) || has_word(HARMLESS_WORDS) || names_category(column) {
        Suspicion::Harmless
    } else if has_word(KEY_WORDS) || column.folded.ends_with("id") || is_coordinate(column) {
        Suspicion::Key
    } else if has_word(words::DESCRIPTIVE) || words::DESCRIPTIVE.has(&column.folded) {
        Suspicion::Harmless
    } else {
        Suspicion::Unknown
    }
}

impl Layout<'_> {
    /// `groups` are those that are read.
    pub(crate) fn check_unused<'g>(
        &self,
        grid: &CellGrid,
        groups: impl Iterator<Item = &'g RowGroup> + Clone,
    ) -> Result<()> {
        for column in self.unexplained.iter().map(|&it| self.columns.get(it)) {
            let suspicion = by_heading(column);
            let is_numeric = column.numbers > column.texts && column.mostly(is_number);
            let is_code = |text: &&str| match suspicion {
                _ if is_coordinate(column) => !self.file.is_built_in,
                Suspicion::Harmless => false,
                // A unit in brackets makes it a measurement.
                Suspicion::Unknown => code(text).is_some() && !column.heading.contains(['(', '[']),
                Suspicion::Mark | Suspicion::Key => code(text).is_some(),
            };
            if is_numeric && !column.sample.iter().all(is_code) {
                continue;
            }
            for group in groups.clone() {
                let rows = group.rows.iter().map(|&row| grid.row(row as usize));
                self.check_in_series(column, suspicion, is_numeric, rows)?;
            }
        }
        Ok(())
    }

    fn check_in_series<'g>(
        &self,
        column: &Column<'_>,
        suspicion: Suspicion,
        is_numeric: bool,
        rows: impl Iterator<Item = GridRow<'g>>,
    ) -> Result<()> {
        let has_reading = |row: &GridRow<'_>| {
            row.cells().any(|cell| self.is_channel(cell.column) && !is_missing_word(cell.text))
        };
        let is_measure = is_numeric && (suspicion == Suspicion::Unknown || is_coordinate(column));
        let most_texts = if is_measure { MOST_CODES } else { MOST_TEXTS };
        let (mut texts, mut second, mut count) = (BTreeSet::new(), None, 0);
        for row in rows.filter(has_reading) {
            let text = Some(row.text(column.index)).filter(|it| !is_missing_word(it)).unwrap_or("");
            if texts.insert(text)
                && (texts.len() == 2
                    || (count == 0 && !text.contains(' ') && flag::tells_of_a_fault(text)))
            {
                second = Some(row);
            } else if texts.len() > most_texts {
                return Ok(());
            }
            count += 1;
        }
        let Some(row) = second else { return Ok(()) };
        let present = || texts.iter().copied().filter(|text| !text.is_empty());
        let is_category = suspicion == Suspicion::Harmless && names_category(column);
        let is_harmless =
            |text: &&str| HARMLESS_TEXTS.has(&fold(text)) || stamp::parse(text).is_some();
        let is_varied = texts.len() * 2 > count && (count >= 8 || texts.len() == count);
        let suspicion = match suspicion {
            _ if !is_category && present().any(flag::tells_of_a_fault) => Suspicion::Mark,
            _ if texts.len() == 1 => return Ok(()),
            _ if !is_category && present().any(|it| fold(it) == "bad") && texts.len() == 2 => {
                Suspicion::Mark
            }
            _ if present().all(flag::is_valid_word) && !texts.contains("") => return Ok(()),
            Suspicion::Harmless => return Ok(()),
            Suspicion::Key if is_varied && (is_numeric || count > 2) => return Ok(()),
            Suspicion::Unknown if self.file.is_built_in => return Ok(()),
            Suspicion::Unknown
                if is_numeric
                    && count < 4 * texts.len()
                    && present().any(|it| code(it) > Some(1)) =>
            {
                return Ok(());
            }
            Suspicion::Unknown if !is_numeric && is_varied && count >= 8 => return Ok(()),
            Suspicion::Unknown if present().filter(is_harmless).count() * 2 > present().count() => {
                return Ok(());
            }
            other => other,
        };
        let name = quoted(&column.reference());
        let keys = self.keys.station.iter().map(|it| self.columns.get(it.0).reference());
        let keys = String::from_iter(keys.map(|it| format!("--station-column {} ", quoted(&it))));
        let as_flag = format!("if it marks bad readings, pass --flag-column {name}; ");
        let as_key = format!("if it tells sensors apart, pass {keys}--station-column {name}; ");
        let advice = match suspicion {
            Suspicion::Mark => as_flag,
            Suspicion::Key => as_key,
            _ => as_flag + &as_key,
        };
        let message = format!(
            "column {name} has {} within one series, and no known role; {advice}if it does \
             not matter, pass --ignore-column {name}",
            listed(texts.iter().copied())
        );
        Err(ReadError::at(row.place(column.index), message))
    }

    /// Without headings, a column of flags or of an hour cannot be told from an instrument's.
    pub(super) fn check_unheaded(&self, options: &ReadOptions) -> Result<()> {
        let is_chosen = !options.columns.is_empty() || !self.file.values.is_empty();
        if self.columns.have_headings() || is_chosen || self.channels.len() < 2 {
            return Ok(());
        }
        let columns = self.channels.iter().map(|it| self.columns.get(it.column));
        let is_flags =
            |it: &&Column<'_>| it.sample.iter().all(|text| code(text).is_some_and(|it| it <= 1));
        let doubtful =
            columns.clone().find(is_flags).or_else(|| columns.clone().nth(MOST_UNHEADED));
        doubtful.map_or(Ok(()), |column| {
            Err(ReadError::refused(format!(
                "it has no header, and column {} could hold flags or another hour; name the columns \
                 with --column and --flag-column, or give headings in a file for --layout",
                column.index + 1
            )))
        })
    }

    /// `--pollutant` says what a table holds only if no column says otherwise.
    pub(super) fn check_declared_pollutant(
        &self,
        grid: &CellGrid,
        options: &ReadOptions,
    ) -> Result<()> {
        let is_named = self.keys.pollutant.is_some()
            || self.channels.iter().any(|it| it.pollutant.is_some() && !it.is_unidentified);
        let wanted = options.pollutant.as_ref().and_then(|it| Pollutant::known(it.as_str()));
        let Some(wanted) = wanted.filter(|_| !is_named) else { return Ok(()) };
        let names_another = |text: &&str| {
            let heading = Heading::parse(text);
            heading.is_derived
                || heading.pollutant.is_some_and(|it| it != wanted)
                || split(text).any(|word| word.len() > 3 && words::WEATHER.has(&word))
        };
        let keys = self.keys.station.iter().map(|it| it.0);
        for column in keys.chain(self.unexplained.iter().copied()).map(|it| self.columns.get(it)) {
            let (rows, mut seen) =
                (grid.rows(self.header.first_data..grid.height()), BTreeSet::new());
            let texts = rows.map(|row| row.text(column.index));
            let mut signals = texts.filter(|text| {
                !text.contains(' ') && seen.len() < MOST_TEXTS && seen.insert(*text)
            });
            if NAMES_OF_SIGNALS.has(&column.folded)
                && let Some(text) = signals.find(names_another)
            {
                let (name, text) = (quoted(&column.reference()), quoted(text));
                return Err(ReadError::refused(format!(
                    "column {name} has {text}, which is not {wanted}; pass --pollutant-column \
                     {name}, or --ignore-column {name} if that is only a name"
                )));
            }
        }
        Ok(())
    }
}

/// A whole number, of which the sign does not matter here.
fn code(text: &str) -> Option<i64> {
    whole_number(text.trim_start_matches('-'))
}
