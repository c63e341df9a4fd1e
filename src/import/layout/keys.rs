//! The columns of a long table that say whose reading a row holds, and the groups that they make.

use foldhash::{HashMap, HashSet};
use jiff::tz::Offset;

use super::{
    columns::{Column, Columns},
    flag::FlagKind,
    heading::{self, Heading},
};
use crate::{
    import::{
        error::Result,
        grid::GridRow,
        layout_file::{LayoutFile, OtherColumns},
        options::ReadOptions,
        text::{
            number::{is_number, whole_number},
            words::{self, Words, fold, normalize, shortened},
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
    pub(crate) step: Option<usize>,
    pub(crate) zone: Option<usize>,
}

/// The rows that share their keys, in the file's order.
pub(crate) struct RowGroup {
    pub(crate) station: Option<String>,
    pub(crate) instrument: Option<String>,
    pub(crate) pollutant: Option<Pollutant>,
    pub(crate) unit: Option<Unit>,
    pub(crate) step: Option<Step>,
    pub(crate) zone: Option<Zone>,
    /// Its pollutant's text says more than the pollutant's name, in words that are not known.
    qualified: Option<Pollutant>,
    /// In the grid.
    pub(crate) rows: Vec<u32>,
}

impl Keys {
    /// `may_detect` is false for a table whose columns are labelled as stations.
    pub(crate) fn take(
        columns: &mut Columns<'_>,
        file: &LayoutFile,
        options: &ReadOptions,
        may_detect: bool,
    ) -> Result<Self> {
        let roles = &file.columns;
        let listed = |flag, given, names| columns.assigned(flag, given, names, file);
        let station = listed("--station-column", &options.station_columns, &roles.station)?;
        let digits = file.station_digits.iter().filter(|_| options.station_columns.is_empty());
        let digits = digits.map(|&it| usize::from(it)).chain(std::iter::repeat(0));
        let pollutant = listed(
            "--pollutant-column",
            options.pollutant_column.as_slice(),
            roles.pollutant.as_slice(),
        )?;
        let mut keys = Self {
            station: station.into_iter().zip(digits).collect(),
            instrument: listed("", &[], &roles.instrument)?,
            pollutant: pollutant.first().copied(),
            step: listed("", &[], roles.step.as_slice())?.first().copied(),
            zone: listed("", &[], roles.zone.as_slice())?.first().copied(),
        };
        keys.columns().for_each(|column| columns.take(column));
        if roles.others == Some(OtherColumns::Station) && options.station_columns.is_empty() {
            let tags = columns.free().filter(|it| FlagKind::of(&it.folded).is_none());
            keys.station.extend(tags.map(|it| (it.index, 0)));
        } else if may_detect && roles.others.is_none() {
            keys.detect(columns);
        }
        keys.columns().for_each(|column| columns.take(column));
        Ok(keys)
    }

    fn detect(&mut self, columns: &mut Columns<'_>) {
        if self.station.is_empty() {
            let is_text = |column: &Column<'_>| !column.mostly(is_number);
            let best = columns.find(words::STATION, |_| true);
            let best = best.or_else(|| columns.find(words::STATION_IF_TEXT, is_text));
            self.station.extend(best.inspect(|&it| columns.take(it)).map(|it| (it, 0)));
        }
        if self.instrument.is_empty() {
            self.instrument.extend(columns.find(words::INSTRUMENT, |_| true));
        }
        let names_quantities = |it: &Column<'_>| {
            let is_place = ["state", "country"].iter().any(|word| it.folded.contains(word));
            let is_quantity = |text: &str| match Pollutant::known(text) {
                Some(known) => known.as_str() != "NO",
                None => text.len() > 7 && heading::is_other_quantity(text),
            };
            !is_place && it.mostly(is_quantity)
        };
        let by_content = || columns.free().find(|it| names_quantities(it)).map(|it| it.index);
        self.pollutant =
            self.pollutant.or_else(|| columns.find(words::POLLUTANT, |_| true)).or_else(by_content);
        let has_steps = |it: &Column<'_>| it.mostly(|text| step::parse(text).is_some());
        self.step = self.step.or_else(|| columns.find(words::STEP, has_steps));
        let has_zones = |it: &&Column<'_>| {
            let has = |list: Words| words::split(it.heading).any(|word| list.has(&word));
            let is_hours = |text: &str| {
                has(Words("utc gmt tz")) && text.parse::<i8>().is_ok_and(|it| it.abs() <= 14)
            };
            let is_named = |text: &str| {
                stamp::parse_offset(text).is_some() && !is_number(text) && text != "West"
            };
            has(Words("zone timezone tz offset"))
                && it.sample.iter().all(|text| {
                    is_hours(text)
                        || is_named(text)
                        || (text.contains('/') && text.parse::<Zone>().is_ok())
                })
        };
        let by_content = || columns.free().find(has_zones).map(|it| it.index);
        self.zone = self.zone.or_else(|| columns.find(words::ZONE, |_| true)).or_else(by_content);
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

    /// What a row's column of zones says, if it is an offset.
    pub(crate) fn offset(&self, row: GridRow<'_>, file: &LayoutFile) -> Option<i32> {
        let text = row.text(self.zone.filter(|_| !file.network_zones)?);
        let hours =
            || whole_number(text).filter(|&hours| hours <= 14).map(|hours| hours as i32 * 3_600);
        stamp::parse_offset(without_point_zero(text)).or_else(hours)
    }

    fn describe(&self, row: GridRow<'_>, zone_is_offset: bool, file: &LayoutFile) -> RowGroup {
        let joined = |parts: Vec<String>, by| Some(parts.join(by)).filter(|it| !it.is_empty());
        let is_padded = self.station.iter().any(|&(_, digits)| digits > 0);
        let station = self.station.iter().filter_map(|&(column, digits)| {
            let code = normalize(row.cell(column)?.text);
            Some(format!("{:0>digits$}", without_point_zero(&code)))
        });
        let instrument = self.instrument.iter().filter_map(|&column| row.cell(column));
        let is_usual = |text: &str| file.usual_instruments.iter().any(|it| fold(it) == fold(text));
        let unusual = instrument.filter(|cell| !is_usual(without_point_zero(cell.text)));
        let text = |column: Option<usize>| column.map_or("", |column| row.text(column));
        // The EEA gives a code, or a zone, as the end of an address.
        let code = without_point_zero(text(self.pollutant)).rsplit('/').next().unwrap_or_default();
        let coded = file.pollutant(code);
        let zone = text(self.zone);
        let zone = zone.rsplit_once("/timezone/").map_or(zone, |(_, zone)| zone);
        let offset = stamp::parse_offset(zone).filter(|_| file.network_zones);
        let fixed = offset.and_then(|seconds| Offset::from_seconds(seconds).ok()).map(Zone::fixed);
        let mut heading = Heading::parse(text(self.pollutant));
        if heading.is_constituent() {
            heading.pollutant = None;
        }
        // Where a publisher's columns tell its instruments apart, the text need not.
        let is_named_so = coded.is_none() && file.usual_instruments.is_empty();
        let variant = heading.pollutant.as_ref().filter(|_| !heading.is_plain() && is_named_so);
        let instrument = unusual.map(|cell| normalize(without_point_zero(cell.text)));
        let instrument = instrument.chain(variant.map(|_| heading.name.clone()));
        RowGroup {
            station: joined(station.collect(), if is_padded { "" } else { "-" }),
            instrument: joined(instrument.collect(), "-"),
            pollutant: coded.or_else(|| heading.quantity()),
            qualified: shortened(&heading.name)
                .parse()
                .ok()
                .filter(|_| is_named_so && heading.is_qualified()),
            step: file.step_of(text(self.step)).or_else(|| step::parse(text(self.step))),
            zone: fixed.or_else(|| zone.parse().ok()).filter(|_| !zone_is_offset),
            unit: heading.unit,
            rows: Vec::new(),
        }
    }
}

/// Gathers rows into groups, which are in the order of their first rows.
pub(crate) struct Grouper<'a> {
    keys: &'a Keys,
    file: &'a LayoutFile,
    groups: Vec<RowGroup>,
    found: HashMap<String, usize>,
    key: String,
}

impl<'a> Grouper<'a> {
    pub(crate) fn new(keys: &'a Keys, file: &'a LayoutFile) -> Self {
        Self { keys, file, groups: Vec::new(), found: HashMap::default(), key: String::new() }
    }

    pub(crate) fn add(&mut self, row: GridRow<'_>, time: RowTime) {
        // A column that goes from CET to CEST tells each row's offset, and parts no series.
        let has_offset = self.keys.offset(row, self.file).is_some();
        self.key.clear();
        for column in self.keys.columns().filter(|&it| !has_offset || Some(it) != self.keys.zone) {
            self.key.extend([row.text(column), "\0"]);
        }
        self.key.extend(time.duration.filter(|&nanos| nanos >= DAY - HOUR).map(|_| '\0'));
        let index = self.found.get(&self.key).copied().unwrap_or_else(|| {
            self.groups.push(self.keys.describe(row, has_offset, self.file));
            *self.found.entry(self.key.clone()).or_insert(self.groups.len() - 1)
        });
        self.groups[index].rows.push(time.row);
    }

    /// Beside rows of plain "O3", those of "O3 foo" are a quantity of their own.
    pub(crate) fn finish(mut self) -> Vec<RowGroup> {
        let plain = self.groups.iter().filter(|it| it.qualified.is_none());
        let plain: HashSet<_> = plain.map(|it| it.pollutant.clone()).collect();
        for group in self
            .groups
            .iter_mut()
            .filter(|it| it.qualified.is_some() && plain.contains(&it.pollutant))
        {
            group.pollutant = group.qualified.take();
        }
        self.groups
    }
}

/// A data frame writes the identifier 42 as 42.0.
fn without_point_zero(code: &str) -> &str {
    code.strip_suffix(".0").filter(|whole| whole.parse::<u64>().is_ok()).unwrap_or(code)
}
