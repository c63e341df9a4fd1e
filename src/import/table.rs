//! Reads one grid into the parts of series that it holds.

pub(super) mod row;

use std::sync::Arc;

use jiff::tz::Offset;

use super::{
    error::{Diagnostics, ReadError, Result, TableId, counted, listed},
    grid::{CellGrid, GridRow},
    layout::{
        Layout,
        keys::RowGroup,
        row_times::TimeReader,
        value_columns::{self, ValueColumn},
    },
    limits,
    options::{DateOrder, ReadOptions},
    series::{
        cells::CellReader,
        exported::{ExportHeader, ExportedSet},
        filter::SeriesFilter,
        fragment::{Fragment, SourcedReading},
    },
    text::words::shortened,
    time::{
        stamp::RowTime,
        step::ENOUGH_STAMPS,
        timeline::{self, ResolvedTimes, TimeConventions},
        zone::{self, FileClock},
    },
};
use crate::model::{Stamps, Step, Time, Unit, Zone, quoted};

/// What was found out about one table, for people.
#[derive(Debug)]
pub(crate) struct TableInfo {
    pub(crate) source: TableId,
    pub(crate) publisher: Option<&'static str>,
    /// The encoding and the separator of a text file.
    pub(crate) format: String,
    pub(crate) layout: String,
    pub(crate) date_order: Option<DateOrder>,
    pub(crate) first_line: u32,
    pub(crate) rows: usize,
    /// Readings that their flags make invalid.
    pub(crate) flagged: usize,
}

pub(crate) struct ParsedTable {
    pub(crate) detected: TableInfo,
    pub(crate) parts: Vec<Fragment>,
    pub(crate) exported: ExportedSet,
    pub(crate) warnings: Vec<String>,
}

pub(crate) fn read(
    grid: &CellGrid,
    source: &TableId,
    format: String,
    options: &ReadOptions,
) -> Result<ParsedTable> {
    let mut remarks = Diagnostics::new(source, options.skip_invalid);
    if let Some(header) = ExportHeader::find(grid, options) {
        let exported = header.read(grid, source, options, &mut remarks)?;
        let detected = TableInfo {
            source: source.clone(),
            publisher: None,
            format,
            layout: "an export of exceed".to_owned(),
            date_order: None,
            first_line: grid.row(header.first_data).line,
            rows: grid.height() - header.first_data,
            flagged: 0,
        };
        return Ok(ParsedTable {
            detected,
            parts: Vec::new(),
            exported,
            warnings: remarks.finish(),
        });
    }
    let layout = Layout::detect(grid, options, &mut remarks)?;
    let Layout { header, publisher, .. } = layout;
    let cells = CellReader::new(grid, header.first_data, &layout.channels, publisher, options);
    let clock =
        TimeReader::new(grid, header, &layout.time, options.date_order, publisher.date_order)?;
    let times = clock.read(|column| cells.channel_of(column).is_some(), &mut remarks)?;
    let (rows, table_step) = (times.len(), timeline::infer_step(&times));
    let stamps = stamps(&layout, &times, table_step, options, &mut remarks);
    warn_of_preliminary(grid, &layout, &times, &mut remarks);
    let groups = layout.keys.group(grid, times, publisher);
    if groups.len() * layout.channels.len() > limits::SERIES {
        return Err(ReadError::past_limit(limits::SERIES, "series"));
    }
    let selection = SeriesFilter::new(&groups, &layout.channels, options)?;
    let source = Arc::new(source.clone());
    let mut reader = GroupReader {
        grid,
        layout: &layout,
        options,
        selection,
        source,
        table_step,
        stamps,
        cells,
        remarks,
    };
    let mut parts = Vec::new();
    for group in &groups {
        parts.extend(reader.parts(group)?);
    }
    let GroupReader { cells, mut remarks, source, .. } = reader;
    let flagged = cells.finish(&mut remarks);
    if parts.is_empty() {
        let names: Vec<_> =
            layout.channels.iter().map(|it| layout.columns.get(it.column).name()).collect();
        let names = listed(names.iter().map(String::as_str));
        return Err(ReadError::NoTable(format!(
            "every reading under {names} is missing or invalid"
        )));
    }
    let detected = TableInfo {
        source: TableId::clone(&source),
        publisher: publisher.name,
        format,
        layout: layout.describe(),
        date_order: clock.date_order(),
        first_line: grid.row(header.first_data).line,
        rows,
        flagged,
    };
    Ok(ParsedTable {
        detected,
        parts,
        exported: ExportedSet::default(),
        warnings: remarks.finish(),
    })
}

fn warn_of_preliminary(
    grid: &CellGrid,
    layout: &Layout<'_>,
    times: &[RowTime],
    remarks: &mut Diagnostics<'_>,
) {
    let Some((heading, mark)) = layout.publisher.preliminary else { return };
    let Some(column) = layout.columns.all().iter().find(|it| it.folded == heading) else { return };
    let count =
        times.iter().filter(|it| grid.row(it.row as usize).text(column.index) == mark).count();
    if count > 0 {
        let rows = counted(count, "row");
        remarks.warn(format_args!("read {rows} from {mark}, whose values are preliminary"));
    }
}

/// Which end the stamps of readings shorter than a day mark, if anything says so.
fn stamps(
    layout: &Layout<'_>,
    times: &[RowTime],
    step: Option<Step>,
    options: &ReadOptions,
    remarks: &mut Diagnostics<'_>,
) -> Option<Stamps> {
    let has_both_ends = layout.time.end.map(|_| Stamps::Start);
    let has_24_00 = times.iter().any(|time| time.stamp.is_24_00()).then_some(Stamps::End);
    let found = has_both_ends.or(options.stamps).or(has_24_00).or(layout.stamps);
    if found.is_none() && step == Some(Step::HOUR) && timeline::looks_hour_ending(times) {
        remarks.warn(
            "its hours run from 01:00 to 00:00, as if each stamp closed its hour, but are read as \
             opening it; say which with --stamps end or --stamps start",
        );
    }
    found
}

struct GroupReader<'a> {
    grid: &'a CellGrid,
    layout: &'a Layout<'a>,
    options: &'a ReadOptions,
    selection: SeriesFilter<'a>,
    source: Arc<TableId>,
    /// For a group with too few rows to show its own.
    table_step: Option<Step>,
    stamps: Option<Stamps>,
    cells: CellReader<'a>,
    remarks: Diagnostics<'a>,
}

/// A channel's points in one group, by the unit that their rows give.
type ByUnit = Vec<(Option<Unit>, Vec<SourcedReading>)>;

impl GroupReader<'_> {
    /// Channels of different steps may share rows, and each step has its own timeline.
    fn parts(&mut self, group: &RowGroup) -> Result<Vec<Fragment>> {
        let shown = match group.times.len() {
            _ if self.layout.publisher.is_irregular => None,
            few if few < ENOUGH_STAMPS && group.times[0].duration.is_none() => self.table_step,
            _ => timeline::infer_step(&group.times),
        };
        let channels = &self.layout.channels;
        let step_of = |channel: &ValueColumn| {
            // Rows outweigh a header that was left as it was when hours were averaged to days.
            let fits = |step: &Step| {
                (*step >= Step::DAY) == (shown >= Some(Step::DAY)) || group.times.len() < 2
            };
            let step = self.options.step.or(group.step).or(channel.step.filter(fits)).or(shown);
            self.selection
                .takes(group, channel)
                .then_some(step.filter(|_| !self.options.is_irregular))
        };
        let steps: Vec<Option<Option<Step>>> = channels.iter().map(step_of).collect();
        let mut parts = Vec::new();
        for is_daily in [false, true] {
            let fits = |step: &Option<Step>| (*step >= Some(Step::DAY)) == is_daily;
            let steps: Vec<_> = steps.iter().map(|step| step.filter(fits)).collect();
            let Some(&step) = steps.iter().flatten().next() else { continue };
            let mut timeline = self.timeline(group, step);
            let is_zone_named = group.zone.is_some() || self.options.zone.is_some();
            if self.layout.publisher.has_network_zones && !is_daily && !is_zone_named {
                timeline.clock = FileClock::Assumed(self.network_zone(group, &timeline.clock));
            }
            let points = self.points(group, &timeline, |channel| steps[channel].is_some())?;
            let mut covered: Vec<Time> = timeline.instants.iter().flatten().copied().collect();
            covered.sort_unstable();
            covered.dedup();
            let covered = Arc::from(covered);
            for ((channel, by_unit), step) in channels.iter().zip(points).zip(&steps) {
                parts.extend(by_unit.into_iter().map(|(unit, points)| Fragment {
                    step: step.flatten(),
                    unit: unit.or_else(|| channel.unit.clone()).or_else(|| group.unit.clone()),
                    points,
                    ..self.blank_part(group, channel, &timeline, &covered)
                }));
            }
        }
        Ok(parts)
    }

    fn timeline(&self, group: &RowGroup, step: Option<Step>) -> ResolvedTimes {
        let offset = self.layout.offset.and_then(|seconds| Offset::from_seconds(seconds).ok());
        let fixed = offset.map(Zone::fixed);
        let mut times = group.times.clone();
        // "Time (UTC)" beside a column of zones is in UTC, and the zone only says where days begin.
        if let Some(offset) = self.layout.offset.filter(|_| group.zone.is_some()) {
            times.iter_mut().for_each(|time| time.stamp.set_offset(offset));
        }
        let known = TimeConventions {
            own_zone: group.zone.as_ref().or(fixed.as_ref()),
            is_station_zone: group.zone.is_some(),
            declared_zone: self.options.zone.as_ref(),
            stamps: self.stamps,
            days_end: self.layout.time.end.is_none()
                && self.options.stamps.or(self.layout.time.stamp.heading.edge) == Some(Stamps::End),
        };
        ResolvedTimes::new(&times, step, &known)
    }

    /// The standard time of the station's country, or else the clock of its stamps, with a warning.
    fn network_zone(&mut self, group: &RowGroup, stamped: &FileClock) -> Zone {
        let column = self.layout.columns.all().iter().find(|it| it.folded == "countrycode");
        let row = self.grid.row(group.times[0].row as usize);
        let codes = column.map(|it| row.text(it.index)).into_iter().chain(group.station.as_deref());
        let found = codes.map(|code| code.trim_start_matches("STA-")).find_map(zone::standard_time);
        let (zone, why) = match found {
            Some((country, zone)) => (zone, format!("the standard time of {country}")),
            None => (stamped.zone(), "the clock of its stamps".to_owned()),
        };
        self.remarks.warn(format_args!(
            "the EEA counts days in the zone that a network declares, which the file does not give; \
             they begin at midnight {zone}, {why}, unless --zone names another"
        ));
        zone
    }

    fn points(
        &mut self,
        group: &RowGroup,
        timeline: &ResolvedTimes,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Result<Vec<ByUnit>> {
        let mut all: Vec<ByUnit> = vec![Vec::new(); self.layout.channels.len()];
        for (time, instant) in group.times.iter().zip(&timeline.instants) {
            let row = self.grid.row(time.row as usize);
            for cell in row.cells() {
                let Some(channel) = self.cells.channel_of(cell.column).filter(|&it| is_wanted(it))
                else {
                    continue;
                };
                let Some(value) = self.cells.value(row, cell, channel, &mut self.remarks)? else {
                    continue;
                };
                let Some(time) = self.placed(row, group, *instant)? else { continue };
                let (unit, by_unit) = (self.cells.unit(row, channel), &mut all[channel]);
                let at =
                    by_unit.iter().position(|(it, _)| it.as_ref() == unit).unwrap_or_else(|| {
                        by_unit.push((unit.cloned(), Vec::new()));
                        by_unit.len() - 1
                    });
                if at == limits::UNITS {
                    return Err(ReadError::past_limit(limits::UNITS, "units for one series"));
                }
                by_unit[at].1.push(SourcedReading { time, value, line: row.line });
            }
        }
        Ok(all)
    }

    /// The time of a reading, unless its row lacks something and is skipped.
    fn placed(
        &mut self,
        row: GridRow<'_>,
        group: &RowGroup,
        instant: Option<Time>,
    ) -> Result<Option<Time>> {
        let keys = &self.layout.keys;
        let no_station =
            keys.station.first().filter(|_| group.station.is_none()).map(|it| (it.0, "station"));
        let no_pollutant =
            keys.pollutant.filter(|_| group.pollutant.is_none()).map(|it| (it, "pollutant"));
        if let Some((column, what)) = no_station.or(no_pollutant) {
            self.remarks
                .invalid(row.place(column), || format!("the row has a reading but no {what}"))?;
            return Ok(None);
        }
        if instant.is_none() {
            let column =
                self.layout.time.stamp.clock.unwrap_or(self.layout.time.stamp.date_column());
            self.remarks.invalid(row.place(column), || {
                format!(
                    "the zone's clock skips {} for summer time; if the file's clock never changes, \
                     give --zone its offset, such as +01:00",
                    quoted(row.text(column))
                )
            })?;
        }
        Ok(instant)
    }

    fn blank_part(
        &self,
        group: &RowGroup,
        channel: &ValueColumn,
        timeline: &ResolvedTimes,
        covered: &Arc<[Time]>,
    ) -> Fragment {
        let pollutant = self.selection.pollutant(group, channel).cloned();

        Fragment {
            source: Arc::clone(&self.source),
            column: channel.column,
            station: self.selection.station(group, channel).map(shortened),
            origin: String::new(),
            instrument: value_columns::joined(group.instrument.clone(), channel.instrument.clone()),
            usual_unit: pollutant.as_ref().and_then(|it| self.layout.publisher.unit(it)),
            pollutant,
            unit: None,
            step: None,
            clock: timeline.clock.clone(),
            stamps: timeline.stamps,
            points: Vec::new(),
            covered: Arc::clone(covered),
        }
    }
}
