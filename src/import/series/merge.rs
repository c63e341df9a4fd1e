//! Joins the parts from every table into series, and refuses those that contradict each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    FileSeries,
    fragment::{Fragment, SourcedReading},
    name, sentinel,
};
use crate::{
    import::{
        error::{CellPos, counted},
        options::ReadOptions,
        text::words::shortened,
        time::zone::FileClock,
    },
    model::{Decimal, Metadata, Reading, Stamps, Step, Time, Unit, Zone, quoted},
};

/// The error is a whole message.
pub(crate) fn series(
    parts: Vec<Fragment>,
    options: &ReadOptions,
    warnings: &mut Vec<String>,
) -> Result<Vec<FileSeries>, String> {
    let mut by_name: BTreeMap<String, Vec<Fragment>> = BTreeMap::new();
    for part in parts {
        by_name.entry(name::of(&part, &options.prefix)).or_default().push(part);
    }
    let mut merger =
        Merger { options, warnings, dropped: 0, first_conflict: None, sentinels: BTreeMap::new() };
    let mut all = Vec::new();
    for (name, parts) in by_name {
        for (name, parts) in merger.split_by_unit(name, parts) {
            all.extend(merger.join(&name, &parts)?);
        }
    }
    if let Some(conflict) = merger.first_conflict.as_ref().filter(|_| all.is_empty()) {
        return Err(format!(
            "{conflict}; that is so at every time, so --skip-invalid leaves nothing"
        ));
    }
    merger.finish();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(all)
}

struct Merger<'a> {
    options: &'a ReadOptions,
    warnings: &'a mut Vec<String>,
    /// Times left out for having two values.
    dropped: usize,
    first_conflict: Option<String>,
    /// How often each came, and the first series that had it.
    sentinels: BTreeMap<Decimal, (usize, String)>,
}

impl Merger<'_> {
    fn split_by_unit(
        &mut self,
        name: String,
        parts: Vec<Fragment>,
    ) -> Vec<(String, Vec<Fragment>)> {
        let units: BTreeSet<Unit> = parts.iter().filter_map(|part| part.unit.clone()).collect();
        if units.len() < 2 {
            return vec![(name, parts)];
        }
        let all = units.iter().map(Unit::as_str).collect::<Vec<_>>().join(" and ");
        self.warnings
            .push(format!("{} comes in {all}, so each unit is a series of its own", quoted(&name)));
        let mut split: BTreeMap<String, Vec<Fragment>> = BTreeMap::new();
        for part in parts {
            let unit = part.unit.as_ref().map(|unit| format!(" [{unit}]")).unwrap_or_default();
            split.entry(format!("{name}{unit}")).or_default().push(part);
        }
        split.into_iter().collect()
    }

    fn join(&mut self, name: &str, parts: &[Fragment]) -> Result<Option<FileSeries>, String> {
        let first = &parts[0];
        let (clock, stamps) = conventions(name, parts)?;
        let zone = clock.zone();
        if !clock.agrees_with(&zone) {
            self.warnings.push(format!(
                "{}: no time zone has the offsets of {}, so its days begin at {zone}; \
                 --zone sets another",
                first.source,
                quoted(name)
            ));
        }
        let (mut times, mut readings) = self.readings(name, parts, &zone)?;
        let mut covered = Vec::from_iter(parts.iter().map(|part| Arc::clone(&part.covered)));
        if let Some(marker) = sentinel::scaled_marker(&readings) {
            let mut values = readings.iter();
            covered.push(times.extract_if(.., |_| values.next() == Some(&marker.into())).collect());
            readings.retain(|&reading| reading != marker.into());
            self.warnings.push(format!("{}: {marker} lies far below every reading, and is taken for a marker of missing ones", first.source));
        }
        for (value, count) in sentinel::suspects(&readings) {
            self.sentinels.entry(value).or_insert_with(|| (0, name.to_owned())).0 += count;
        }
        let stated_unit = parts.iter().find_map(|part| part.unit.clone());
        let metadata = Metadata {
            station: parts.iter().find_map(|part| part.station.clone()),
            pollutant: first.pollutant.clone(),
            unit: stated_unit.clone().or_else(|| parts.iter().find_map(|it| it.usual_unit.clone())),
            step: first.step,
            zone: Some(zone),
            stamps: Some(stamps.unwrap_or_default()),
        };
        let series = FileSeries {
            name: shortened(name).parse().map_err(|error| format!("{}: {error}", first.source))?,
            metadata,
            times,
            readings,
            invalidated: BTreeMap::new(),
            source: Arc::clone(&first.source),
            covered,
            clock,
            are_stamps_assumed: stamps.is_none(),
            is_unit_assumed: stated_unit.is_none(),
        };
        Ok(Some(series).filter(|series| !series.times.is_empty()))
    }

    /// A blank never takes part, so it yields to another file's value.
    fn readings(
        &mut self,
        name: &str,
        parts: &[Fragment],
        zone: &Zone,
    ) -> Result<(Vec<Time>, Vec<Reading>), String> {
        let mut points: Vec<(&SourcedReading, &Fragment)> =
            parts.iter().flat_map(|part| part.points.iter().map(move |it| (it, part))).collect();
        points.sort_by_key(|(point, _)| point.time);
        let (mut times, mut readings) =
            (Vec::with_capacity(points.len()), Vec::with_capacity(points.len()));
        for same_time in points.chunk_by(|a, b| { a.0.time } == { b.0.time }) {
            let first = same_time[0];
            match same_time.iter().find(|(point, _)| { point.value } != { first.0.value }) {
                Some(&second) if self.options.skip_invalid => {
                    self.dropped += 1;
                    self.first_conflict.get_or_insert_with(|| conflict(name, first, second, zone));
                }
                Some(&second) => {
                    let conflict = conflict(name, first, second, zone);
                    return Err(format!("{conflict}; --skip-invalid leaves out both values"));
                }
                None => {
                    times.push(first.0.time);
                    readings.push(first.0.value.into());
                }
            }
        }
        Ok((times, readings))
    }

    fn finish(self) {
        if let Some(first) = self.first_conflict {
            let times = counted(self.dropped, "time");
            self.warnings
                .push(format!("skipped {times} with two different values, the first at {first}"));
        }
        for (value, (count, name)) in self.sentinels.into_iter().take(5) {
            self.warnings.push(format!(
                "{value} comes {}, first in {}, and looks like a marker; it is counted as a \
                 reading unless you pass --missing={value}",
                counted(count, "time"),
                quoted(&name)
            ));
        }
    }
}

/// A file that says nothing of its stamps follows one that does.
fn conventions(name: &str, parts: &[Fragment]) -> Result<(FileClock, Option<Stamps>), String> {
    let first = &parts[0];
    let (mut clock, mut stamps) = (first.clock.clone(), first.stamps);
    for part in &parts[1..] {
        let differ = |what, flag| {
            format!(
                "{} and {} both hold {} but differ in {what}; pass {flag}, or read them apart",
                first.source,
                part.source,
                quoted(name)
            )
        };
        clock = clock.merged(&part.clock).ok_or_else(|| differ("their time zone", "--zone"))?;
        if stamps.zip(part.stamps).is_some_and(|(one, other)| one != other) {
            return Err(differ("which end of an interval a stamp marks", "--stamps"));
        }
        stamps = stamps.or(part.stamps);
    }
    Ok((clock, stamps))
}

fn conflict(
    name: &str,
    first: (&SourcedReading, &Fragment),
    second: (&SourcedReading, &Fragment),
    zone: &Zone,
) -> String {
    let place = |(point, part): (&SourcedReading, &Fragment)| match (point.line, part.column) {
        (line, Some(column)) => part.source.spell(CellPos { line, column }),
        (line, None) => format!("line {line}"),
    };
    let is_one_table = Arc::ptr_eq(&first.1.source, &second.1.source);
    let elsewhere = if is_one_table { String::new() } else { format!("{}, ", first.1.source) };
    let is_sub_daily = first.1.step < Some(Step::DAY);
    let advice = if !is_one_table {
        if first.1.source.file == second.1.source.file {
            "pick one sheet with --sheet"
        } else {
            "leave out one of the files"
        }
    } else if { first.0.line } == { second.0.line } && first.1.column.is_none() {
        "the clock skips an hour on this day, so one of the row's hours should be blank"
    } else if first.1.clock == FileClock::Unknown && is_sub_daily {
        "if the clock went back for winter, name its zone with --zone, and if the rows are of \
         different stations, name their column with --station-column"
    } else {
        "if the rows are of different stations or instruments, name their columns with \
         --station-column"
    };
    format!(
        "{}, {}: {} has {} for {}, but {} at {elsewhere}{}; {advice}",
        second.1.source,
        place(second),
        quoted(name),
        { second.0.value },
        super::local_text(second.0.time, zone, first.1.step),
        { first.0.value },
        place(first),
    )
}
