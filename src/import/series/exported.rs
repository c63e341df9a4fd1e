//! Reads what `exceed export` wrote. Its rows state their series' names and metadata, so nothing is
//! detected or assumed.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use super::FileSeries;
use crate::{
    import::{
        error::{CellPos, Diagnostics, ReadError, Result, TableId, listed},
        grid::{CellGrid, GridRow},
        limits,
        options::ReadOptions,
        text::number::{NumberFormat, NumberReader},
        time::{step, zone::FileClock},
    },
    model::{
        Decimal, Metadata, MetadataField, Reading, SeriesName, Stamps, Step, Time, Upkeep, Zone,
        quoted,
    },
};

/// The series of one or more exports, by name.
#[derive(Default)]
pub(crate) struct ExportedSet(BTreeMap<SeriesName, ExportedSeries>);

struct ExportedSeries {
    metadata: Metadata,
    source: Arc<TableId>,
    rows: Vec<ExportedRow>,
}

struct ExportedRow {
    time: Time,
    raw: Reading,
    /// Set if it is invalidated.
    reason: Option<Arc<str>>,
    source: Arc<TableId>,
    place: CellPos,
}

/// Where an export has its columns. One that was removed is past the last.
pub(crate) struct ExportHeader {
    pub(crate) first_data: usize,
    series: usize,
    time: usize,
    value: usize,
    raw_value: usize,
    reason: usize,
    metadata: [usize; 6],
}

impl ExportHeader {
    /// `None` if the table is no export, or the options ask for another of its columns.
    pub(crate) fn find(grid: &CellGrid, options: &ReadOptions) -> Option<Self> {
        let header = grid.rows(0..limits::HEADER_ROWS).enumerate().find_map(|(at, row)| {
            let find = |name: &str| {
                row.cells().find(|cell| cell.text.eq_ignore_ascii_case(name)).map(|it| it.column)
            };
            let optional = |name: &str| find(name).unwrap_or(grid.width());
            find("raw_value").or(find("stamps"))?;
            Some(Self {
                first_data: at + 1,
                series: find("series")?,
                time: find("time")?,
                value: find("value")?,
                raw_value: optional("raw_value"),
                reason: optional("invalid_reason"),
                metadata: MetadataField::ALL.map(|field| optional(field.as_str())),
            })
        })?;
        let is_value = |it: &String| it == "value" || it.parse() == Ok(header.value + 1);
        options.columns.iter().all(is_value).then_some(header)
    }

    pub(crate) fn read(
        &self,
        grid: &CellGrid,
        source: &TableId,
        options: &ReadOptions,
        remarks: &mut Diagnostics<'_>,
    ) -> Result<ExportedSet> {
        let rows = grid.rows(self.first_data..grid.height());
        let mut habits = NumberFormat::default();
        let cells =
            rows.clone().flat_map(|row| [self.value, self.raw_value].map(|it| row.cell(it)));
        cells.flatten().for_each(|cell| habits.observe(cell));
        let numbers =
            NumberReader::new(options.decimal, false, &options.missing).keeping_sentinels();
        let number = |row: GridRow<'_>, column| match row.cell(column) {
            None => Ok(None),
            Some(cell) => numbers.read(cell, || habits).map_err(|why| (column, why.explain(cell))),
        };

        let source = Arc::new(source.clone());
        let (mut groups, mut untimed) = (BTreeMap::new(), BTreeMap::new());
        let heading = grid.row(self.first_data - 1).text(self.time);
        // Exports that were joined into one file repeat the header.
        for row in rows.filter(|row| row.text(self.time) != heading) {
            let (name, fields) = (row.text(self.series), self.metadata.map(|it| row.text(it)));
            if row.text(self.time).is_empty() && !name.is_empty() && fields == [""; 6] {
                untimed.entry(name).or_insert(row.place(self.time));
                continue;
            }
            match self.row(row, &source, number) {
                Ok(read) => groups.entry((name, fields)).or_insert((row, Vec::new())).1.push(read),
                Err((column, why)) => remarks.invalid(row.place(column), || why)?,
            }
        }
        if let Some(&place) = groups.keys().find_map(|(name, _)| untimed.get(name)) {
            return Err(ReadError::at(place, "the row has no time, but others of its series do"));
        }
        let mut set = ExportedSet::default();
        for (first, rows) in groups.into_values() {
            let refusal = |column, why: String| ReadError::at(first.place(column), why);
            let name = format!("{}{}", options.prefix, unguarded(first.text(self.series)));
            let name = name.parse().map_err(|error| refusal(self.series, format!("{error}")))?;
            let stated = self.stated(first).map_err(|(column, why)| refusal(column, why))?;
            if let Some(metadata) = with_options(stated, options) {
                let series = ExportedSeries { metadata, source: source.clone(), rows };
                set.add(name, series).map_err(|why| refusal(self.series, why))?;
            }
        }
        let untimed = (!untimed.is_empty()).then(|| {
            format!("left out {}, whose readings have no times", listed(untimed.into_keys()))
        });
        if set.0.is_empty() {
            let none = match self.first_data < grid.height() {
                true => "it has no series that the options ask for",
                false => "it has a header and no rows",
            };
            return Err(ReadError::NotSelected(untimed.unwrap_or(none.to_owned())));
        }
        untimed.into_iter().for_each(|warning| remarks.warn(warning));
        Ok(set)
    }

    /// An error is a column and its fault.
    fn row<'a>(
        &self,
        row: GridRow<'a>,
        source: &Arc<TableId>,
        number: impl Fn(GridRow<'a>, usize) -> Result<Option<Decimal>, (usize, String)>,
    ) -> Result<ExportedRow, (usize, String)> {
        let stamp = row.text(self.time);
        let time = stamp.parse::<jiff::Timestamp>().ok().and_then(|it| it.try_into().ok());
        let time = time.ok_or_else(|| {
            let expected = "an export has times with an offset, such as 2024-03-01T06:00:00Z";
            (self.time, format!("{expected}, but this is {}", quoted(stamp)))
        })?;
        let (value, raw) = (number(row, self.value)?, number(row, self.raw_value)?);
        let reason = match (row.text(self.reason), raw) {
            ("", None) => None,
            ("", Some(_)) => Some("invalid in an imported file".into()),
            (reason, _) => Some(
                Upkeep::check_reason(&unguarded(reason))
                    .map_err(|error| (self.reason, error.to_string()))?,
            ),
        };
        if value.is_some() && reason.is_some() {
            let why = "the row has a value, but its raw_value or invalid_reason says it is invalid";
            return Err((self.value, why.to_owned()));
        }
        let (raw, place) = (value.or(raw).into(), row.place(self.value));
        Ok(ExportedRow { time, raw, reason, source: source.clone(), place })
    }

    fn stated(&self, row: GridRow<'_>) -> Result<Metadata, (usize, String)> {
        let mut metadata = Metadata::default();
        for (field, column) in MetadataField::ALL.into_iter().zip(self.metadata) {
            let text = unguarded(row.text(column));
            let set = match field {
                _ if text.is_empty() => Some(()),
                MetadataField::Station => {
                    Metadata::check_station(&text).ok().map(|it| metadata.station = Some(it))
                }
                MetadataField::Pollutant => {
                    text.parse().ok().map(|it| metadata.pollutant = Some(it))
                }
                MetadataField::Unit => text.parse().ok().map(|it| metadata.unit = Some(it)),
                MetadataField::Step => parse_step(&text).map(|it| metadata.step = Some(it)),
                MetadataField::Zone => text.parse().ok().map(|it| metadata.zone = Some(it)),
                MetadataField::Stamps => [Stamps::Start, Stamps::End]
                    .into_iter()
                    .find(|it| it.to_string().eq_ignore_ascii_case(&text))
                    .map(|it| metadata.stamps = Some(it)),
            };
            set.ok_or_else(|| {
                (column, format!("{} is not valid under {}", quoted(&text), field.as_str()))
            })?;
        }
        Ok(metadata)
    }
}

/// A step of a fraction of a second is spelled as one.
fn parse_step(text: &str) -> Option<Step> {
    let seconds = || text.strip_suffix(" s")?.parse::<Decimal>().ok();
    step::parse(text).or_else(|| Step::from_nanos(seconds()?.nanos().into()).ok())
}

/// `text` without the apostrophes that kept a spreadsheet from taking it for a formula.
fn unguarded(text: &str) -> String {
    let is_formula = |rest: &&str| rest.trim_start().starts_with(['=', '+', '-', '@']);
    let parts = text.split_inclusive(';');
    parts.map(|part| part.strip_prefix('\'').filter(is_formula).unwrap_or(part)).collect()
}

/// The flags mean what they do for any file. `None` if they select other series.
fn with_options(stated: Metadata, options: &ReadOptions) -> Option<Metadata> {
    fn selected<T: Clone + PartialEq>(stated: Option<T>, wanted: &Option<T>) -> Option<Option<T>> {
        (stated.is_none() || wanted.is_none() || stated == *wanted)
            .then(|| stated.or(wanted.clone()))
    }
    let pollutant = selected(stated.pollutant, &options.pollutant)?;
    let unit_of = |of: &Option<_>| options.units.iter().rfind(|it| it.pollutant == *of);
    let unit = unit_of(&pollutant).or(unit_of(&None)).map(|it| it.unit.clone());
    Some(Metadata {
        station: selected(stated.station, &options.station)?,
        unit: stated.unit.or(unit),
        pollutant,
        step: options.step.or(stated.step),
        zone: options.zone.clone().or(stated.zone),
        stamps: options.stamps.or(stated.stamps),
    })
}

impl ExportedSet {
    fn add(&mut self, name: SeriesName, series: ExportedSeries) -> Result<(), String> {
        match self.0.entry(name) {
            Entry::Vacant(entry) => drop(entry.insert(series)),
            Entry::Occupied(mut entry) => {
                let merged = entry.get().metadata.merged(&series.metadata).map_err(|error| {
                    format!("the rows of {} disagree: {error}", quoted(entry.key().as_str()))
                })?;
                entry.get_mut().metadata = merged;
                entry.get_mut().rows.extend(series.rows);
            }
        }
        Ok(())
    }

    /// The error is a whole message.
    pub(crate) fn merge(&mut self, other: Self) -> Result<(), String> {
        other.0.into_iter().try_for_each(|(name, series)| {
            let source = series.source.clone();
            self.add(name, series).map_err(|why| format!("{source}: {why}"))
        })
    }

    /// Adds its series to those of other files, in the order of their names.
    pub(crate) fn add_to(self, all: &mut Vec<FileSeries>) -> Result<(), String> {
        if let Some(other) = all.iter().find(|it| self.0.contains_key(&it.name)) {
            let (name, export) = (quoted(other.name.as_str()), &self.0[&other.name].source);
            return Err(format!("{export} and {} both hold {name}; read them apart", other.source));
        }
        for (name, series) in self.0 {
            all.push(series.finish(name)?);
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(())
    }
}

impl ExportedSeries {
    fn finish(mut self, name: SeriesName) -> Result<FileSeries, String> {
        self.rows.sort_by_key(|row| row.time);
        let differ = |a: &ExportedRow, b: &ExportedRow| {
            a.time == b.time && (a.raw != b.raw || a.reason.is_some() != b.reason.is_some())
        };
        if let Some([a, b]) = self.rows.windows(2).find(|pair| differ(&pair[0], &pair[1])) {
            let place =
                |row: &ExportedRow| format!("{}, {}", row.source, row.source.spell(row.place));
            let name = quoted(name.as_str());
            return Err(format!(
                "{}: {name} has another reading for {} at {}",
                place(b),
                b.time,
                place(a)
            ));
        }
        self.rows.dedup_by_key(|row| row.time);
        let shown =
            |row: &ExportedRow| if row.reason.is_some() { Reading::MISSING } else { row.raw };
        let invalidated = |row: &ExportedRow| Some((row.time, (row.raw, row.reason.clone()?)));
        Ok(FileSeries {
            name,
            times: self.rows.iter().map(|row| row.time).collect(),
            readings: self.rows.iter().map(shown).collect(),
            invalidated: self.rows.iter().filter_map(invalidated).collect(),
            source: self.source,
            covered: Vec::new(),
            clock: FileClock::Named(self.metadata.zone.clone().unwrap_or_else(Zone::utc)),
            are_stamps_assumed: self.metadata.stamps.is_none(),
            is_unit_assumed: self.metadata.unit.is_none(),
            metadata: self.metadata,
        })
    }
}
