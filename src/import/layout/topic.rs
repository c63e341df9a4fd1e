//! Tells what a header row is about: stations, pollutants, units or steps.

use super::heading::{Heading, known_unit};
use crate::import::{
    grid::GridRow,
    text::{
        number::{is_missing_word, is_number},
        words::{self, fold},
    },
    time::step,
};

/// What a header row tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RowTopic {
    Station,
    Pollutant,
    Unit,
    Step,
    /// Coordinates, running numbers and the like.
    Other,
}

/// The topic of a row that `text` is the label of.
pub(crate) fn label(text: &str) -> Option<RowTopic> {
    let folded = fold(text);
    let lists = [
        (words::STATION, RowTopic::Station),
        (words::POLLUTANT, RowTopic::Pollutant),
        (words::UNIT, RowTopic::Unit),
        (words::STEP, RowTopic::Step),
        (words::DESCRIPTIVE, RowTopic::Other),
        (words::SUMMARY, RowTopic::Other),
    ];
    lists.into_iter().find(|(words, _)| words.has(&folded)).map(|(_, topic)| topic)
}

/// The topic of a row by its label in the `anchor` column, or else by what its cells hold.
pub(crate) fn topic(row: GridRow<'_>, anchor: usize) -> Option<RowTopic> {
    let texts = row.cells().filter(|cell| cell.column != anchor).map(|cell| cell.text);
    let is_bracketed = |text: &str| text.starts_with(['(', '[']) || is_missing_word(text);
    let is_pollutant = |text: &str| Heading::parse(text).is_plain();
    label(row.text(anchor)).or_else(|| {
        texts.clone().next()?;
        if texts.clone().any(|text| known_unit(text).is_some()) || texts.clone().all(is_bracketed) {
            Some(RowTopic::Unit)
        } else if texts.clone().all(|text| step::parse(text).is_some()) {
            Some(RowTopic::Step)
        } else if texts.clone().all(is_number) {
            Some(RowTopic::Other)
        } else {
            texts.clone().all(is_pollutant).then_some(RowTopic::Pollutant)
        }
    })
}
