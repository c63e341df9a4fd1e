//! Chooses the columns of readings, and works out what each one measures and where.

use std::collections::HashMap;

use super::{
    columns::{Column, Columns},
    companions::Companions,
    fault::{Fault, Result, listed},
    flag::Question,
    heading::{self, Heading},
    keys::Keys,
    labels::{Labels, Topic},
    number::whole_number,
    options::Options,
    step,
    words::{self, Words, fold, tidy},
};
use crate::model::{Pollutant, Step, Unit};

/// A column of readings. What it leaves open, the keys of a row may say.
#[derive(Clone, Debug, Default)]
pub(super) struct Channel {
    pub(super) column: usize,
    pub(super) station: Option<String>,
    pub(super) instrument: Option<String>,
    pub(super) pollutant: Option<Pollutant>,
    /// `pollutant` is only the heading, such as "T", and `--pollutant` may say better.
    pub(super) is_unidentified: bool,
    pub(super) unit: Option<Unit>,
    pub(super) step: Option<Step>,
    pub(super) unit_column: Option<usize>,
    pub(super) flag_column: Option<(usize, Question)>,
}

pub(super) struct Choice {
    /// From left to right.
    pub(super) channels: Vec<Channel>,
    /// Columns of numbers that could have been chosen.
    pub(super) left_out: Vec<String>,
}

/// A column with all that the header says of it.
struct Candidate<'a> {
    column: &'a Column<'a>,
    heading: Heading,
    /// From a row of their own, or from the publisher's codes.
    station: Option<String>,
    pollutant: Option<Heading>,
    unit: Option<Unit>,
}

pub(super) struct Chooser<'a> {
    columns: &'a Columns<'a>,
    labels: &'a Labels<'a>,
    keys: &'a Keys,
    options: &'a Options,
    has_names: bool,
    /// Then a title such as "Parameters: PM10, NO2" adds nothing.
    headings_name_pollutants: bool,
}

impl<'a> Chooser<'a> {
    pub(super) fn new(
        columns: &'a Columns<'a>,
        labels: &'a Labels<'a>,
        keys: &'a Keys,
        options: &'a Options,
    ) -> Self {
        let has_names = columns.all().iter().any(|column| !column.heading.is_empty());
        let headings_name_pollutants = labels.names_topic.is_none()
            && columns.free().any(|column| Heading::parse(column.heading).is_plain());
        Self { columns, labels, keys, options, has_names, headings_name_pollutants }
    }

    pub(super) fn choose(&self) -> Result<Choice> {
        let companions = Companions::find(self.columns, self.labels);
        let free = self.columns.free().filter(|column| !companions.holds(column.index));
        let all: Vec<_> =
            free.map(|it| self.candidate(it)).filter(|it| self.could_be_readings(it)).collect();
        let chosen =
            if self.options.columns.is_empty() { self.by_default(&all)? } else { self.by_name()? };
        let is_chosen = |it: &&Candidate<'_>| chosen.binary_search(&it.column.index).is_ok();
        let left_out = all.iter().filter(|it| !is_chosen(it)).map(|it| it.column.name()).collect();
        // Every column is described, so that a series' name does not depend on what was chosen.
        let mut described: Vec<usize> =
            all.iter().map(|it| it.column.index).chain(chosen.iter().copied()).collect();
        described.sort_unstable();
        described.dedup();
        let candidates: Vec<_> =
            described.iter().map(|&it| self.candidate(self.columns.get(it))).collect();
        let mut channels = self.describe(&candidates);
        companions.attach(&mut channels, self.columns);
        channels.retain(|channel| chosen.binary_search(&channel.column).is_ok());
        Ok(Choice { channels, left_out })
    }

    fn candidate(&self, column: &'a Column<'a>) -> Candidate<'a> {
        let text = |topic| {
            let is_in_names = self.labels.names_topic == Some(topic) && !column.heading.is_empty();
            is_in_names.then_some(column.heading).or_else(|| self.labels.text(topic, column.index))
        };
        let mut heading = match self.labels.names_topic {
            Some(Topic::Station) => Heading::default(),
            _ => Heading::parse(column.heading),
        };
        heading.pollutant = self.labels.publisher.pollutant(&column.folded).or(heading.pollutant);
        let pollutant =
            text(Topic::Pollutant).filter(|_| !self.headings_name_pollutants).map(Heading::parse);
        let unit = heading.unit.clone().or_else(|| pollutant.as_ref()?.unit.clone());
        let unit = unit.or_else(|| heading::unit(text(Topic::Unit)?));
        Candidate { column, heading, station: text(Topic::Station).map(tidy), pollutant, unit }
    }

    fn could_be_readings(&self, it: &Candidate<'_>) -> bool {
        let Candidate { column, heading, .. } = it;
        let lists = [words::DESCRIPTIVE, words::STATION, words::INSTRUMENT, words::POLLUTANT];
        let is_spare_key =
            !self.keys.station.is_empty() && words::DESCRIPTIVE_IF_LONG.has(&column.folded);
        let is_descriptive = is_spare_key || lists.iter().any(|words| words.has(&column.folded));
        let is_headed = !self.has_names || !column.heading.is_empty() || it.pollutant.is_some();
        if Words("no n x").has(&column.folded) && counts_rows(column) {
            return false;
        }
        heading.pollutant.is_some() || (column.is_numeric() && is_headed && !is_descriptive)
    }

    fn by_name(&self) -> Result<Vec<usize>> {
        let mut chosen = Vec::new();
        for name in &self.options.columns {
            let of_station =
                |it: &&Column<'_>| self.labels.text(Topic::Station, it.index) == Some(name);
            let labelled: Vec<_> =
                self.columns.free().filter(of_station).map(|it| it.index).collect();
            chosen.extend(if labelled.is_empty() {
                self.columns.named(name, "--column")?
            } else {
                labelled
            });
        }
        chosen.sort_unstable();
        Ok(chosen)
    }

    fn by_default(&self, all: &[Candidate<'_>]) -> Result<Vec<usize>> {
        let those = |fits: &dyn Fn(&Candidate<'_>) -> bool| {
            let found: Vec<_> =
                all.iter().filter(|it| fits(it)).map(|it| it.column.index).collect();
            Some(found).filter(|found| !found.is_empty())
        };
        let wanted = self.options.pollutant.as_ref().map(|it| fold(it.as_str()));
        let is_wanted = |it: &Candidate<'_>| wanted.as_ref() == Some(&fold(&it.heading.name));
        let is_long = self.keys.pollutant.is_some() || !self.keys.station.is_empty();
        let plain_values = || {
            let best = words::VALUE
                .iter()
                .find(|word| all.iter().any(|it| fold(&it.heading.name) == *word))?;
            those(&|it| fold(&it.heading.name) == best)
        };
        let pollutants = || {
            let fits = |it: &Candidate<'_>| it.is_concentration() || is_wanted(it);
            those(&fits).filter(|_| names_pollutants(all))
        };
        let found = if self.keys.pollutant.is_some() {
            plain_values().or_else(pollutants)
        } else {
            pollutants().or_else(|| plain_values().filter(|_| is_long))
        };
        if found.is_none()
            && all.len() > 1
            && self.keys.pollutant.is_some()
            && !self.keys.station.is_empty()
        {
            let headings = listed(all.iter().map(|it| it.column.heading));
            return Err(Fault::refused(format!(
                "its readings could be under any of {headings}; name their column with --column"
            )));
        }
        let is_aside = |it: &Candidate<'_>| {
            let first_word =
                it.column.heading.split([' ', '(', '[', '_']).next().map(fold).unwrap_or_default();
            let is_summary = words::SUMMARY.has(&it.column.folded) && it.station.is_none();
            !is_wanted(it) && (is_summary || words::WEATHER.has(&first_word))
        };
        found.or_else(|| those(&|it| !is_aside(it))).or_else(|| those(&|_| true)).ok_or_else(|| {
            let headings =
                listed(self.columns.all().iter().map(|it| it.heading).filter(|it| !it.is_empty()));
            Fault::NoTable(format!(
                "found no column of readings among {headings}; name it with --column"
            ))
        })
    }

    fn describe(&self, all: &[Candidate<'_>]) -> Vec<Channel> {
        let mut sharing = HashMap::new();
        for it in all {
            *sharing.entry((&it.heading.pollutant, None)).or_insert(0) += 1;
            *sharing.entry((&None, Some(&it.column.folded))).or_insert(0) += 1;
        }
        let headings_are_quantities = names_pollutants(all) || !self.keys.station.is_empty();
        let mut channels: Vec<Channel> = Vec::with_capacity(all.len());
        let mut seen = HashMap::new();
        for it in all {
            let is_repeated = sharing[&(&None, Some(&it.column.folded))] > 1;
            let shares_pollutant = sharing[&(&it.heading.pollutant, None)] > 1;
            let mut channel =
                self.channel(it, headings_are_quantities, is_repeated, shares_pollutant);
            let Channel { station, instrument, pollutant, step, .. } = channel.clone();
            let twins = seen.entry((station, instrument, pollutant, step)).or_insert(0);
            *twins += 1;
            if *twins > 1 {
                let before = channel.instrument.map(|name| name + "-").unwrap_or_default();
                channel.instrument = Some(format!("{before}{twins}"));
            }
            channels.push(channel);
        }
        channels
    }

    fn channel(
        &self,
        it: &Candidate<'_>,
        are_quantities: bool,
        is_repeated: bool,
        shares_pollutant: bool,
    ) -> Channel {
        let Candidate { column, heading, .. } = it;
        let step = self.labels.text(Topic::Step, column.index).and_then(step::parse);
        let mut channel = Channel {
            column: column.index,
            station: it.station.clone(),
            unit: it.unit.clone(),
            step,
            ..Channel::default()
        };
        let is_plain_value = words::VALUE.has(&fold(&heading.name))
            && (are_quantities || self.keys.pollutant.is_some() || !shares_pollutant);
        let own_name = Some(heading.name.clone()).filter(|it| !it.is_empty() && !is_plain_value);
        let mut rest = None;
        if let Some(above) = &it.pollutant {
            channel.pollutant = above.quantity();
            rest = above.before.clone().or(own_name.filter(|_| self.labels.names_topic.is_none()));
            rest = rest.filter(|_| channel.station.is_none());
        } else if heading.pollutant.is_some()
            && (are_quantities || !shares_pollutant && it.heading.is_plain())
        {
            channel.pollutant.clone_from(&heading.pollutant);
            rest = heading
                .before
                .clone()
                .or(heading.after.clone().filter(|it| shares_pollutant && !is_about_method(it)));
            channel.instrument = heading.after.clone().filter(|after| rest.as_ref() != Some(after));
        } else if heading.maximum_of.is_some() {
            channel.pollutant = heading.quantity();
        } else if !self.has_names {
            channel.instrument = shares_pollutant.then(|| column.name());
        } else if self.keys.pollutant.is_some() && self.keys.station.is_empty() {
            rest = own_name;
        } else if self.keys.pollutant.is_some() {
            channel.instrument = own_name;
        } else if are_quantities || channel.station.is_some() || words::WEATHER.has(&column.folded)
        {
            channel.pollutant = own_name.and_then(|_| heading.quantity());
            channel.is_unidentified = true;
        } else {
            rest = own_name;
        }
        if self.keys.station.is_empty() && channel.station.is_none() {
            let is_placed = rest.is_some() && !is_repeated && heading.pollutant.is_none();
            let group = self
                .labels
                .group(column.index, is_repeated)
                .filter(|_| !is_placed || it.pollutant.is_some());
            channel.station = group.map(tidy).or_else(|| rest.take());
            rest = rest.filter(|_| it.pollutant.is_none());
        }
        channel.instrument = rest.into_iter().chain(channel.instrument).reduce(|a, b| a + "-" + &b);
        channel
    }
}

impl Candidate<'_> {
    fn is_concentration(&self) -> bool {
        let has_its_unit = self.unit.as_ref().is_some_and(|unit| !matches!(unit, Unit::Other(_)));
        let says_so =
            Words("concentration stezenie").iter().any(|it| self.column.folded.contains(it));
        self.heading.pollutant.is_some() || self.pollutant.is_some() || has_its_unit || says_so
    }
}

/// Whether headings are quantities rather than stations. One "Ozone Park" among many does not
/// make them so.
fn names_pollutants(all: &[Candidate<'_>]) -> bool {
    let is_named = |it: &&Candidate<'_>| it.heading.pollutant.is_some() || it.heading.is_derived;
    let others = all.iter().filter(|it| !words::WEATHER.has(&it.column.folded)).count();
    let is_clear = |it: &Candidate<'_>| {
        let has_digit =
            it.heading.pollutant.as_ref().is_some_and(|it| it.as_str().starts_with("PM"));
        it.heading.is_plain() || has_digit || (it.heading.is_derived && it.is_concentration())
    };
    all.iter().any(is_clear) || all.iter().filter(is_named).count() * 2 > others
}

/// Tells the "atm" of `pm2.5_atm` from the station of `PM10_Rynek`.
fn is_about_method(text: &str) -> bool {
    text.split([' ', '_', '-', '.', '=']).any(|word| words::METHOD.has(&fold(word)))
}

/// Tells the "No" of row numbers from the gas.
fn counts_rows(column: &Column<'_>) -> bool {
    let numbers: Option<Vec<i64>> = column.sample.iter().map(|it| whole_number(it)).collect();
    numbers.is_some_and(|numbers| {
        let is_telling = numbers.len() >= 10 || (numbers.len() > 2 && numbers[0] <= 1);
        let counts_on = is_telling && numbers.windows(2).all(|it| it[0].abs_diff(it[1]) == 1);
        column.heading.starts_with("No") && numbers.iter().all(|&it| it > 0) || counts_on
    })
}
