//! Works out what each column of readings measures, and where.

use std::collections::HashMap;

use super::{
    candidate::{self, Candidate},
    flag::FlagKind,
    heading::is_other_quantity,
    keys::Keys,
    labels::Labels,
};
use crate::{
    import::text::words::{self, fold, normalize, shortened},
    model::{Pollutant, Step, Unit},
};

/// A column of readings. What it leaves open, the keys of a row may say.
#[derive(Clone, Debug, Default)]
pub(crate) struct ValueColumn {
    pub(crate) column: usize,
    pub(crate) station: Option<String>,
    pub(crate) instrument: Option<String>,
    pub(crate) pollutant: Option<Pollutant>,
    /// `pollutant` is only the heading, such as "T", and `--pollutant` may say better.
    pub(crate) is_unidentified: bool,
    /// Its heading, if that names something that is no known pollutant.
    pub(crate) other_quantity: Option<String>,
    pub(crate) unit: Option<Unit>,
    pub(crate) step: Option<Step>,
    pub(crate) unit_column: Option<usize>,
    pub(crate) flag_column: Option<(usize, FlagKind)>,
}

/// No two of the channels are the same series: a twin is numbered as another instrument.
pub(crate) fn describe(
    all: &[&Candidate<'_>],
    labels: &Labels<'_>,
    keys: &Keys,
) -> Vec<ValueColumn> {
    let mut table = TableContext {
        labels,
        keys,
        has_one_channel: all.len() == 1,
        has_subheaded_mean: all
            .iter()
            .filter_map(|it| labels.subheading(it.column.index))
            .any(is_mean),
        headings_are_quantities: candidate::name_pollutants(all) || keys.has_station(),
        by_heading: HashMap::new(),
        by_pollutant: HashMap::new(),
    };
    for it in all {
        *table.by_heading.entry(&it.column.folded).or_default() += 1;
        *table.by_pollutant.entry(&it.heading.pollutant).or_default() += 1;
    }
    let mut channels: Vec<_> = all.iter().map(|it| table.channel(it)).collect();
    let mut seen = HashMap::new();
    for channel in &mut channels {
        let ValueColumn { station, instrument, pollutant, step, .. } = channel.clone();
        let twins = seen.entry((station, instrument, pollutant, step)).or_insert(0);
        *twins += 1;
        let number = (*twins > 1).then(|| twins.to_string());
        channel.instrument = joined(channel.instrument.take(), number);
    }
    channels
}

/// Two things that tell instruments apart, as one.
pub(crate) fn joined(first: Option<String>, second: Option<String>) -> Option<String> {
    first.into_iter().chain(second).reduce(|first, second| format!("{first}-{second}"))
}

/// What a heading says once its table is known.
#[derive(Default)]
struct HeadingInfo {
    pollutant: Option<Pollutant>,
    is_unidentified: bool,
    /// The station, unless something else names one. Then it is an instrument.
    place: Option<String>,
    instrument: Option<String>,
}

struct TableContext<'a> {
    labels: &'a Labels<'a>,
    keys: &'a Keys,
    has_one_channel: bool,
    /// Then the other subheadings are statistics too, in whatever language.
    has_subheaded_mean: bool,
    headings_are_quantities: bool,
    /// How many columns have each.
    by_heading: HashMap<&'a String, usize>,
    by_pollutant: HashMap<&'a Option<Pollutant>, usize>,
}

impl TableContext<'_> {
    fn channel(&self, it: &Candidate<'_>) -> ValueColumn {
        let HeadingInfo { mut pollutant, is_unidentified, mut place, instrument } =
            self.meaning(it);
        let mut station = it.station.clone();
        if station.is_none() && !self.keys.has_station() {
            // Over headings that are stations themselves, a group is a city or a region.
            let is_repeated = self.by_heading[&it.column.folded] > 1;
            let needs_group = place.is_none() || is_repeated || pollutant.is_some();
            let group = self.labels.group(it.column.index, is_repeated).filter(|_| needs_group);
            station = group.map(normalize).or_else(|| place.take());
        }
        // Under a row of pollutants, a heading beside the station only repeats it: "Rynek-PM10-1g".
        let mut place = place.filter(|_| it.pollutant.is_none());
        // "Max" under a merged "PM10" is no station, and its column is not PM10.
        let below = self.labels.subheading(it.column.index).filter(|_| it.heading.is_plain());
        let statistic = [
            station.as_deref(),
            place.as_deref(),
            below,
            Some(&*it.heading.name)
                .filter(|_| it.pollutant.is_some() && self.labels.names_topic.is_none()),
        ];
        let is_statistic =
            |text: &&str| it.station.as_deref() != Some(text) && is_other_quantity(text);
        let beside_a_mean = below.filter(|text| self.has_subheaded_mean && !is_mean(text));
        let statistic = statistic.into_iter().flatten().find(is_statistic).or(beside_a_mean);
        if let Some((whole, statistic)) = pollutant.clone().zip(statistic.map(str::to_owned)) {
            pollutant = shortened(&format!("{whole} {statistic}")).parse().ok();
            (station, place) =
                (station.filter(|it| *it != statistic), place.filter(|it| *it != statistic));
        }
        // Two letters are as likely a station's code.
        let is_telling = self.has_one_channel || it.heading.name.len() > 2;
        ValueColumn {
            other_quantity: (is_telling && it.heading.is_other_quantity())
                .then(|| it.column.name()),
            column: it.column.index,
            station,
            instrument: joined(place, instrument),
            pollutant,
            is_unidentified,
            unit: it.unit.clone(),
            step: it.step,
            unit_column: None,
            flag_column: None,
        }
    }

    fn meaning(&self, it: &Candidate<'_>) -> HeadingInfo {
        let (heading, none) = (&it.heading, HeadingInfo::default());
        let says_nothing = heading.name.is_empty() || words::VALUE.has(&fold(&heading.name));
        let name = Some(heading.name.clone()).filter(|_| !says_nothing);
        if let Some(above) = &it.pollutant {
            let place = above.before.clone().or(name.filter(|_| self.labels.names_topic.is_none()));
            HeadingInfo { pollutant: above.quantity(), place, ..none }
        } else if heading.pollutant.is_some() && self.headings_are_quantities {
            let tells_stations_apart = |after: &String| {
                self.by_pollutant[&heading.pollutant] > 1 && !is_about_method(after)
            };
            let place =
                heading.before.clone().or(heading.after.clone().filter(tells_stations_apart));
            let instrument = heading.after.clone().filter(|after| place.as_ref() != Some(after));
            HeadingInfo { pollutant: heading.pollutant.clone(), place, instrument, ..none }
        } else if heading.maximum_of.is_some() {
            HeadingInfo { pollutant: heading.quantity(), ..none }
        } else if it.column.heading.is_empty() {
            HeadingInfo { instrument: (!self.has_one_channel).then(|| it.column.name()), ..none }
        } else if self.keys.pollutant.is_none()
            && (self.headings_are_quantities
                || it.station.is_some()
                || words::WEATHER.has(&it.column.folded))
        {
            HeadingInfo { pollutant: name.and(heading.quantity()), is_unidentified: true, ..none }
        } else {
            HeadingInfo { place: name, ..none }
        }
    }
}

fn is_mean(text: &str) -> bool {
    words::Words("mean avg average srednia mittel mittelwert moyenne media gemiddelde")
        .has(&fold(text))
}

/// Tells the "atm" of `pm2.5_atm` from the station of `PM10_Rynek`.
fn is_about_method(text: &str) -> bool {
    text.split([' ', '_', '-', '.', '=']).any(|word| words::METHOD.has(&fold(word)))
}
