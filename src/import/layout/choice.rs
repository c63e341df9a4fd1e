//! Chooses the columns of readings.

use super::{
    candidate::{self, Candidate},
    columns::Columns,
    companions::Companions,
    keys::Keys,
    labels::Labels,
    value_columns::{self, ValueColumn},
};
use crate::import::{
    error::{ReadError, Result, listed},
    options::ReadOptions,
    text::words::{self, fold},
};

pub(crate) struct ColumnChoice {
    /// From left to right.
    pub(crate) channels: Vec<ValueColumn>,
    /// Columns of numbers that could have been chosen.
    pub(crate) left_out: Vec<String>,
}

impl ColumnChoice {
    pub(crate) fn make(
        columns: &Columns<'_>,
        labels: &Labels<'_>,
        keys: &Keys,
        options: &ReadOptions,
    ) -> Result<Self> {
        let all = Candidate::all(columns, labels);
        let companions = Companions::find(columns, labels);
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
            [] => by_default(&possible, columns, keys, options)?,
            names => by_name(names, &all, columns)?,
        };
        let is_chosen = |column: usize| chosen.binary_search(&column).is_ok();
        // Those left out are described too, so that a series' name does not depend on the choice.
        let described = all.iter().filter(|it| could_be_readings(it) || is_chosen(it.column.index));
        let mut channels = value_columns::describe(&described.collect::<Vec<_>>(), labels, keys);
        companions.attach(&mut channels, columns);
        channels.retain(|channel| is_chosen(channel.column));
        let left_out = possible.iter().map(|it| it.column).filter(|it| !is_chosen(it.index));
        Ok(Self { channels, left_out: left_out.map(|column| column.name()).collect() })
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
