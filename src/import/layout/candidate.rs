//! A column with all that the header says of it, before it is known to hold readings.

use super::{
    columns::{Column, Columns},
    heading::{self, Heading},
    labels::Labels,
    topic::RowTopic,
};
use crate::{
    import::{
        layout_file::{ColumnName, ValueEntry},
        text::{
            number::{starts_as_number, whole_number},
            words::{self, Words, fold, normalize},
        },
        time::step,
    },
    model::{Pollutant, Step, Unit},
};

pub(crate) struct Candidate<'a> {
    pub(crate) column: &'a Column<'a>,
    /// Empty if the row of names is labelled as the stations'.
    pub(crate) heading: Heading,
    /// These two come from header rows of their own.
    pub(crate) station: Option<String>,
    pub(crate) pollutant: Option<Heading>,
    pub(crate) unit: Option<Unit>,
    pub(crate) step: Option<Step>,
}

impl<'a> Candidate<'a> {
    /// One for each column, whatever its role.
    pub(crate) fn all(columns: &'a Columns<'a>, labels: &Labels<'_>) -> Vec<Self> {
        let mut all: Vec<_> = columns.all().iter().map(|it| Self::new(it, labels)).collect();
        // Over such headings, a title like "Parameters: PM10, NO2" adds nothing.
        if labels.names_topic.is_none() && all.iter().any(|it| it.heading.is_plain()) {
            all.iter_mut().for_each(|it| it.pollutant = None);
        }
        all
    }

    fn new(column: &'a Column<'a>, labels: &Labels<'_>) -> Self {
        let text = |topic| {
            let is_in_names = labels.names_topic == Some(topic) && !column.heading.is_empty();
            is_in_names.then_some(column.heading).or_else(|| labels.text(topic, column.index))
        };
        let mut heading = match labels.names_topic {
            Some(RowTopic::Station) => Heading::default(),
            _ => Heading::parse(column.heading),
        };
        let file = labels.file;
        heading.pollutant = file
            .pollutant(column.heading)
            .filter(|_| !starts_as_number(column.heading))
            .or(heading.pollutant);
        // A publisher's word for "value" names no station.
        let is_listed =
            |it: &ValueEntry| matches!(&it.column, ColumnName::Heading(it) if it == column.heading);
        let is_sole = file.values.len() == 1 && file.columns.pollutant.is_some();
        if (file.is_built_in || is_sole) && file.values.iter().any(is_listed) {
            heading.name.clear();
        }
        let pollutant = text(RowTopic::Pollutant).map(|text| {
            Heading::parse(file.pollutant(text).as_ref().map_or(text, Pollutant::as_str))
        });
        let unit = heading.unit.clone().or_else(|| pollutant.as_ref()?.unit.clone());
        Self {
            column,
            heading,
            station: text(RowTopic::Station).map(normalize),
            pollutant,
            unit: unit.or_else(|| heading::unit(text(RowTopic::Unit)?)),
            step: text(RowTopic::Step).and_then(step::parse),
        }
    }

    /// Numbers that describe a row or a station, such as a latitude.
    pub(crate) fn is_descriptive(&self, table_is_long: bool) -> bool {
        let folded = &self.column.folded;
        let lists = [words::DESCRIPTIVE, words::STATION, words::INSTRUMENT, words::POLLUTANT];
        lists.iter().any(|words| words.has(folded))
            || (table_is_long && words::DESCRIPTIVE_IF_LONG.has(folded))
            || (Words("no n x").has(folded) && self.counts_rows())
    }

    /// Tells the "No" of row numbers from the gas.
    fn counts_rows(&self) -> bool {
        let numbers = self.column.sample.iter().map(|text| whole_number(text));
        let Some(numbers) = numbers.collect::<Option<Vec<_>>>() else { return false };
        let is_telling = numbers.len() >= 10 || (numbers.len() > 2 && numbers[0] <= 1);
        let counts_on = is_telling && numbers.windows(2).all(|it| it[0].abs_diff(it[1]) == 1);
        counts_on || (self.column.heading.starts_with("No") && !numbers.contains(&0))
    }

    pub(crate) fn is_concentration(&self) -> bool {
        let has_its_unit = self.unit.as_ref().is_some_and(|unit| !matches!(unit, Unit::Other(_)));
        let says_so =
            ["concentration", "stezenie"].iter().any(|it| self.column.folded.contains(it));
        self.heading.pollutant.is_some() || self.pollutant.is_some() || has_its_unit || says_so
    }

    pub(crate) fn is_weather(&self) -> bool {
        let first_word = self.column.heading.split([' ', '(', '[', '_']).next();
        first_word.is_some_and(|word| words::WEATHER.has(&fold(word)))
    }

    /// Such as the mean of the stations beside it.
    pub(crate) fn is_summary(&self) -> bool {
        words::SUMMARY.has(&self.column.folded)
    }
}

/// Whether headings are quantities rather than stations. One "Ozone Park" among many does not
/// make them so.
pub(crate) fn name_pollutants(all: &[&Candidate<'_>]) -> bool {
    let is_clear = |it: &&Candidate<'_>| {
        let is_dust = it.heading.pollutant.as_ref().is_some_and(|it| it.is_particulate());
        it.heading.is_plain() || is_dust || (it.heading.is_derived && it.is_concentration())
    };
    let named = all.iter().filter(|it| it.heading.pollutant.is_some() || it.heading.is_derived);
    all.iter().any(is_clear) || named.count() * 2 > all.iter().filter(|it| !it.is_weather()).count()
}
