//! Chooses the columns of readings.

use std::collections::HashMap;

use super::{
    candidate::{self, Candidate},
    columns::Columns,
    companions::{self, Companions},
    keys::Keys,
    labels::Labels,
    value_columns::{self, ValueColumn},
};
use crate::{
    import::{
        error::{ReadError, Result, listed},
        layout_file::{ColumnName, LayoutFile, ValueEntry},
        options::ReadOptions,
        text::words::{self, fold, normalize},
    },
    model::quoted,
};

pub(crate) struct ColumnChoice {
    /// From left to right.
    pub(crate) channels: Vec<ValueColumn>,
    /// Columns of numbers that could have been chosen.
    pub(crate) left_out: Vec<String>,
    /// Columns that have cells and no role.
    pub(crate) unexplained: Vec<usize>,
}

impl ColumnChoice {
    pub(crate) fn make(
        columns: &Columns<'_>,
        labels: &Labels<'_>,
        keys: &Keys,
        (entries, flags): (&[(usize, Entry<'_>)], &[usize]),
        options: &ReadOptions,
    ) -> Result<Self> {
        let all = Candidate::all(columns, labels);
        let companions = Companions::find(columns, labels, flags);
        let could_be_readings = |it: &Candidate<'_>| {
            let column = it.column;
            let has_no_role = columns.is_free(column.index) && !companions.holds(column.index);
            let is_headed =
                !column.heading.is_empty() || it.pollutant.is_some() || !columns.have_headings();
            let has_readings = it.heading.pollutant.is_some() || (column.is_numeric() && is_headed);
            has_no_role
                && has_readings
                && !column.is_empty()
                && !it.is_descriptive(keys.has_station())
        };
        let possible: Vec<_> = all.iter().filter(|it| could_be_readings(it)).collect();
        let chosen = match options.columns.as_slice() {
            [] if !entries.is_empty() => entries.iter().map(|it| it.0).collect(),
            [] => by_default(&possible, columns, keys, options)?,
            names => by_name(names, &all, columns)?,
        };
        let is_chosen = |column: usize| chosen.binary_search(&column).is_ok();
        if options.columns.is_empty() && entries.is_empty() && !labels.file.is_built_in {
            check_qualified(&possible, options)?;
        }
        // Those left out are described too, so that a series' name does not depend on the choice.
        let described = all.iter().filter(|it| could_be_readings(it) || is_chosen(it.column.index));
        let mut channels = value_columns::describe(&described.collect::<Vec<_>>(), labels, keys);
        let explained = companions.attach(&mut channels, columns);
        let is_attached =
            |&flag: &usize| channels.iter().any(|it| it.flag_column.is_some_and(|it| it.0 == flag));
        if let Some(&flag) = flags.iter().find(|flag| !is_attached(flag)) {
            let (name, kind) =
                (quoted(&columns.get(flag).reference()), companions::flag_kind(columns.get(flag)));
            if channels.iter().any(|it| it.flag_column.is_some()) {
                return Err(ReadError::refused(format!(
                    "a reading has one flag, so column {name} belongs to none; give each its \
                     flag_column in a file for --layout"
                )));
            }
            channels.iter_mut().for_each(|it| it.flag_column = Some((flag, kind)));
        }
        channels.retain(|channel| is_chosen(channel.column));
        for channel in &mut channels {
            if let Ok(at) = entries.binary_search_by_key(&channel.column, |it| it.0) {
                entries[at].1.apply(channel, columns);
            }
        }
        let unexplained = columns
            .free()
            .map(|it| it.index)
            .filter(|it| !is_chosen(*it) && !explained.contains(it));
        let unexplained = unexplained.filter(|&it| !all[it].heading.is_plain()).collect();
        let left_out = possible.iter().map(|it| it.column).filter(|it| !is_chosen(it.index));
        Ok(Self { channels, unexplained, left_out: left_out.map(|column| column.name()).collect() })
    }
}

/// A layout's entry for a column of readings, with the columns that it names.
pub(crate) struct Entry<'a> {
    entry: &'a ValueEntry,
    unit_column: Option<usize>,
    flag_column: Option<usize>,
}

impl<'a> Entry<'a> {
    /// By column, ascending. The columns that they name are taken.
    pub(crate) fn take_all(
        columns: &mut Columns<'_>,
        file: &'a LayoutFile,
    ) -> Result<Vec<(usize, Self)>> {
        let mut entries = Vec::new();
        for entry in &file.values {
            let one = |name: &Option<ColumnName>| {
                Ok(name
                    .as_ref()
                    .map(|it| columns.listed(it, file))
                    .transpose()?
                    .and_then(|it| it.first().copied()))
            };
            let (unit_column, flag_column) = (one(&entry.unit_column)?, one(&entry.flag_column)?);
            let found =
                columns.listed(&entry.column, file)?.into_iter().filter(|&it| columns.is_free(it));
            entries.extend(found.map(|column| (column, Self { entry, unit_column, flag_column })));
        }
        entries.sort_by_key(|it| it.0);
        entries.dedup_by_key(|it| it.0);
        for (column, entry) in &mut entries {
            entry.flag_column.take_if(|&mut it| !columns.is_free(it));
            entry.unit_column.take_if(|&mut it| !columns.is_free(it) || it == *column);
        }
        for (column, entry) in &entries {
            [Some(*column), entry.unit_column, entry.flag_column]
                .into_iter()
                .flatten()
                .for_each(|it| columns.take(it));
        }
        Ok(entries)
    }

    /// What names the series is all the entry's, if it gives any of it.
    fn apply(&self, channel: &mut ValueColumn, columns: &Columns<'_>) {
        let ValueEntry { station, pollutant, instrument, unit, step, .. } = self.entry.clone();
        if station.is_some() || pollutant.is_some() || instrument.is_some() {
            (channel.station, channel.instrument) =
                (station.map(|it| normalize(&it)), instrument.map(|it| normalize(&it)));
            (channel.pollutant, channel.is_unidentified) = (pollutant.map(|it| it.0), false);
            channel.other_quantity.take_if(|_| channel.pollutant.is_some());
        }
        channel.unit = unit.map(|it| it.0).or(channel.unit.take());
        channel.step = step.map_or(channel.step, |it| it.0.0);
        channel.unit_column = self.unit_column.or(channel.unit_column);
        let with_kind = |column| (column, companions::flag_kind(columns.get(column)));
        channel.flag_column = channel.flag_column.or(self.flag_column.map(with_kind));
    }
}

/// Beside a plain "PM10", "Foo PM10" may be another station's dust, or no PM10 at all.
fn check_qualified(possible: &[&Candidate<'_>], options: &ReadOptions) -> Result<()> {
    let plain: HashMap<_, _> = possible
        .iter()
        .filter(|it| it.heading.is_plain())
        .map(|it| (&it.heading.pollutant, it.column))
        .collect();
    let is_wanted = |it: &Candidate<'_>| {
        options.pollutant.is_none() || options.pollutant == it.heading.pollutant
    };
    let mut qualified = possible.iter().filter(|it| it.heading.is_qualified() && is_wanted(it));
    match qualified.find_map(|it| Some((it.column, plain.get(&it.heading.pollutant)?))) {
        None => Ok(()),
        Some((column, plain)) => {
            let (name, plain) = (quoted(column.heading), quoted(plain.heading));
            Err(ReadError::refused(format!(
                "column {name} may not hold the same pollutant as {plain}; pass --ignore-column \
                 {name}, or if it does, name each column to read with --column"
            )))
        }
    }
}

/// A name may also be the station above a column. The columns are ascending.
fn by_name(names: &[String], all: &[Candidate<'_>], columns: &Columns<'_>) -> Result<Vec<usize>> {
    let mut chosen = Vec::new();
    for name in names {
        let of_station = all.iter().filter(|it| it.station.as_ref() == Some(name));
        let numeric = of_station
            .map(|it| it.column)
            .filter(|it| it.is_numeric() && columns.is_free(it.index));
        match numeric.map(|column| column.index).collect::<Vec<_>>() {
            none if none.is_empty() => chosen.extend(columns.named(name, "--column")?),
            some => chosen.extend(some),
        }
    }
    chosen.sort_unstable();
    Ok(chosen)
}

/// The pollutants, or a column such as "Value", or else every column that could be a station.
fn by_default(
    possible: &[&Candidate<'_>],
    columns: &Columns<'_>,
    keys: &Keys,
    options: &ReadOptions,
) -> Result<Vec<usize>> {
    let those = |fits: &dyn Fn(&Candidate<'_>) -> bool| {
        let found = possible.iter().filter(|it| fits(it)).map(|it| it.column.index);
        Some(found.collect::<Vec<_>>()).filter(|found| !found.is_empty())
    };
    let wanted = options.pollutant.as_ref().map(|it| fold(it.as_str()));
    let is_wanted = |it: &Candidate<'_>| wanted == Some(fold(&it.heading.name));
    let pollutants = those(&|it| it.is_concentration() || is_wanted(it))
        .filter(|_| candidate::name_pollutants(possible));
    let values = words::VALUE.iter().find_map(|word| {
        those(&|it| fold(&it.heading.name) == word && (keys.is_long() || !it.is_summary()))
    });
    let found =
        if keys.pollutant.is_some() { values.or(pollutants) } else { pollutants.or(values) };
    if found.is_none() && possible.len() > 1 && keys.pollutant.is_some() && keys.has_station() {
        let headings = listed(possible.iter().map(|it| it.column.heading));
        let message =
            format!("its readings could be under any of {headings}; name one with --column");
        return Err(ReadError::refused(message));
    }
    let stations = || those(&|it| is_wanted(it) || !(it.is_summary() || it.is_weather()));
    found.or_else(stations).or_else(|| those(&|_| true)).ok_or_else(|| {
        let headings = listed(columns.headings());
        ReadError::NoTable(format!(
            "found no column of readings among {headings}; name it with --column"
        ))
    })
}
