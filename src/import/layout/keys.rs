//! The columns of a long table that say whose reading a row holds, and the groups that they make.

use std::collections::HashMap;

use jiff::tz::Offset;

use super::{
    columns::{Column, Columns},
    heading::Heading,
};
use crate::{
    import::{
        error::Result,
        grid::{CellGrid, GridRow},
        options::ReadOptions,
        publisher::Publisher,
        text::{
            number::is_number,
            words::{self, fold, normalize},
        },
        time::{
            stamp::{self, DAY, HOUR, RowTime},
            step,
        },
    },
    model::{Pollutant, Step, Unit, Zone},
};

#[derive(Default)]
pub(crate) struct Keys {
    /// Each with the digits that it is padded to, or 0.
    pub(crate) station: Vec<(usize, usize)>,
    pub(crate) instrument: Vec<usize>,
    pub(crate) pollutant: Option<usize>,
    step: Option<usize>,
    zone: Option<usize>,
}

/// The rows that share their keys, in the file's order.
pub(crate) struct RowGroup {
    pub(crate) station: Option<String>,
    pub(crate) instrument: Option<String>,
    pub(crate) pollutant: Option<Pollutant>,
    pub(crate) unit: Option<Unit>,
    pub(crate) step: Option<Step>,
    pub(crate) zone: Option<Zone>,
    pub(crate) times: Vec<RowTime>,
}

impl Keys {
    pub(crate) fn take(
        columns: &mut Columns<'_>,
        publisher: &Publisher,
        options: &ReadOptions,
    ) -> Result<Self> {
        let station = station(columns, publisher, options)?;
        station.iter().for_each(|&(column, _)| columns.take(column));
        let headed = |word| columns.free().find(|it| it.folded == word).map(|it| it.index);
        let mut instrument: Vec<usize> = publisher.instrument.iter().filter_map(headed).collect();
        if instrument.is_empty() {
            instrument.extend(columns.find(words::INSTRUMENT, |_| true));
        }
        let names_pollutants = |it: &Column<'_>| {
            it.mostly(|text| Pollutant::known(text).is_some_and(|it| it.as_str() != "NO"))
        };
        let pollutant = columns.find(words::POLLUTANT, |_| true).or_else(|| {
            let is_place =
                |it: &Column<'_>| ["state", "country"].iter().any(|word| it.folded.contains(word));
            columns.free().find(|it| names_pollutants(it) && !is_place(it)).map(|it| it.index)
        });
        let step = columns.find(words::STEP, |it| it.mostly(|text| step::parse(text).is_some()));
        let keys = Self {
            station,
            instrument,
            pollutant,
            step,
            zone: columns.find(words::ZONE, |_| true),
        };
        keys.columns().for_each(|column| columns.take(column));
        Ok(keys)
    }

    pub(crate) fn has_station(&self) -> bool {
        !self.station.is_empty()
    }

    pub(crate) fn is_long(&self) -> bool {
        self.has_station() || self.pollutant.is_some()
    }

    fn columns(&self) -> impl Iterator<Item = usize> {
        let station = self.station.iter().map(|&(column, _)| column);
        station
            .chain(self.instrument.iter().copied())
            .chain(self.pollutant)
            .chain(self.step)
            .chain(self.zone)
    }

    /// In the order of their first rows.
    pub(crate) fn group(
        &self,
        grid: &CellGrid,
        times: Vec<RowTime>,
        publisher: &Publisher,
    ) -> Vec<RowGroup> {
        let (mut groups, mut found) = (Vec::new(), HashMap::new());
        let mut key = String::new();
        for mut time in times {
            let row = grid.row(time.row as usize);
            // A column that goes from CET to CEST tells each row's offset, and parts no series.
            let offset = self.zone.and_then(|column| stamp::parse_offset(row.text(column)));
            let offset = offset.filter(|_| !publisher.has_network_zones);
            offset.inspect(|&offset| time.stamp.set_offset(offset));
            key.clear();
            for column in self.columns().filter(|&it| offset.is_none() || Some(it) != self.zone) {
                key.extend([row.text(column), "\0"]);
            }
            key.extend(time.duration.filter(|&nanos| nanos >= DAY - HOUR).map(|_| '\0'));
            let index = found.get(&key).copied().unwrap_or_else(|| {
                groups.push(self.describe(row, offset.is_some(), publisher));
                *found.entry(key.clone()).or_insert(groups.len() - 1)
            });
            groups[index].times.push(time);
        }
        groups
    }

    fn describe(&self, row: GridRow<'_>, zone_is_offset: bool, publisher: &Publisher) -> RowGroup {
        let joined = |parts: Vec<String>, by| Some(parts.join(by)).filter(|it| !it.is_empty());
        let is_padded = self.station.iter().any(|&(_, digits)| digits > 0);
        let station = self.station.iter().filter_map(|&(column, digits)| {
            let code = normalize(row.cell(column)?.text);
            Some(format!("{:0>digits$}", without_point_zero(&code)))
        });
        let instrument = self.instrument.iter().filter_map(|&column| row.cell(column));
        let unusual = instrument
            .filter(|cell| !publisher.usual_instrument.has(&fold(without_point_zero(cell.text))));
        let text = |column: Option<usize>| column.map_or("", |column| row.text(column));
        // The EEA gives a code, or a zone, as the end of an address.
        let code =
            fold(without_point_zero(text(self.pollutant)).rsplit('/').next().unwrap_or_default());
        let zone = text(self.zone);
        let zone = zone.rsplit_once("/timezone/").map_or(zone, |(_, zone)| zone);
        let offset = stamp::parse_offset(zone).filter(|_| publisher.has_network_zones);
        let fixed = offset.and_then(|seconds| Offset::from_seconds(seconds).ok()).map(Zone::fixed);
        let heading = Heading::parse(text(self.pollutant));
        let variant =
            heading.pollutant.as_ref().filter(|_| !heading.is_plain() && publisher.name.is_none());
        let instrument = unusual.map(|cell| normalize(without_point_zero(cell.text)));
        let instrument = instrument.chain(variant.map(|_| heading.name.clone()));
        RowGroup {
            station: joined(station.collect(), if is_padded { "" } else { "-" }),
            instrument: joined(instrument.collect(), "-"),
            pollutant: publisher.pollutant(&code).or_else(|| heading.quantity()),
            step: step::parse(text(self.step)),
            zone: fixed.or_else(|| zone.parse().ok()).filter(|_| !zone_is_offset),
            unit: heading.unit,
            times: Vec::new(),
        }
    }
}

/// A data frame writes the identifier 42 as 42.0.
fn without_point_zero(code: &str) -> &str {
    code.strip_suffix(".0").filter(|whole| whole.parse::<u64>().is_ok()).unwrap_or(code)
}

fn station(
    columns: &Columns<'_>,
    publisher: &Publisher,
    options: &ReadOptions,
) -> Result<Vec<(usize, usize)>> {
    let mut found = Vec::new();
    for name in &options.station_columns {
        found.extend(columns.named(name, "--station-column")?.into_iter().map(|it| (it, 0)));
    }
    if found.is_empty() {
        let headed = |word| columns.free().find(|it| it.folded == word).map(|it| it.index);
        found.extend(
            publisher.station.iter().filter_map(|&(word, digits)| Some((headed(word)?, digits))),
        );
    }
    if found.is_empty() {
        let is_text = |column: &Column<'_>| !column.mostly(is_number);
        let best = columns.find(words::STATION, |_| true);
        found.extend(
            best.or_else(|| columns.find(words::STATION_IF_TEXT, is_text)).map(|it| (it, 0)),
        );
    }
    Ok(found)
}
