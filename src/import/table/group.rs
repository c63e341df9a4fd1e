//! Reads the rows of one station and pollutant into parts of series.

use std::{borrow::Cow, sync::Arc};

use crate::{
    import::{
        error::{Diagnostics, ReadError, Result, TableId},
        grid::{CellGrid, GridRow},
        layout::{
            Layout,
            keys::RowGroup,
            value_columns::{self, ValueColumn},
        },
        limits,
        options::ReadOptions,
        series::{
            cells::CellReader,
            filter::SeriesFilter,
            fragment::{Fragment, SourcedReading},
        },
        text::words::shortened,
        time::{
            stamp::{MINUTE, RowTime},
            step::ENOUGH_STAMPS,
            timeline::{self, ResolvedTimes, TimeConventions},
            zone::{self, FileClock},
        },
    },
    model::{Stamps, Step, Time, Unit, Zone, quoted},
};

pub(super) struct GroupReader<'a> {
    pub(super) grid: &'a CellGrid,
    pub(super) layout: &'a Layout<'a>,
    pub(super) options: &'a ReadOptions,
    pub(super) selection: SeriesFilter<'a>,
    pub(super) source: Arc<TableId>,
    /// For a group with too few rows to show its own.
    pub(super) table_step: Option<Step>,
    pub(super) stamps: Option<Stamps>,
    pub(super) cells: CellReader<'a>,
    pub(super) remarks: Diagnostics<'a>,
}

/// A channel's points in one group, by the unit that their rows give.
type ByUnit = Vec<(Option<Unit>, Vec<SourcedReading>)>;

impl GroupReader<'_> {
    /// Channels of different steps may share rows, and each step has its own timeline.
    pub(super) fn parts(&mut self, group: &RowGroup, times: &[RowTime]) -> Result<Vec<Fragment>> {
        let shown = match times.len() {
            _ if self.options.is_irregular => None,
            few if few < ENOUGH_STAMPS && times[0].duration.is_none() => self.table_step,
            _ => timeline::infer_step(times),
        };
        let channels = &self.layout.channels;
        let step_of = |channel: &ValueColumn| {
            // Rows outweigh a header that was left as it was when hours were averaged to days.
            let fits =
                |step: &Step| (*step >= Step::DAY) == (shown >= Some(Step::DAY)) || times.len() < 2;
            let step = self.options.step.or(group.step).or(channel.step.filter(fits)).or(shown);
            self.selection
                .takes(group, channel)
                .then_some(step.filter(|_| !self.options.is_irregular))
        };
        let steps: Vec<Option<Option<Step>>> = channels.iter().map(step_of).collect();
        let is_said = self.options.step.or(group.step).is_some()
            || self.options.is_irregular
            || times[0].duration.is_some();
        if !is_said && shown < Some(Step::DAY) && channels.iter().any(|it| it.step.is_none()) {
            self.check_step(times, shown)?;
        }
        let mut parts = Vec::new();
        for is_daily in [false, true] {
            let fits = |step: &Option<Step>| (*step >= Some(Step::DAY)) == is_daily;
            let steps: Vec<_> = steps.iter().map(|step| step.filter(fits)).collect();
            let Some(&step) = steps.iter().flatten().next() else { continue };
            let mut timeline = self.timeline(group, times, step);
            let is_zone_named = group.zone.is_some() || self.options.zone.is_some();
            if self.layout.file.network_zones && !is_daily && !is_zone_named {
                timeline.clock = FileClock::Assumed(self.network_zone(group, &timeline.clock));
            }
            let points =
                self.points(group, times, &timeline, |channel| steps[channel].is_some())?;
            let mut covered: Vec<Time> = timeline.instants.iter().flatten().copied().collect();
            covered.sort_unstable();
            covered.dedup();
            // Where every row has its readings, the readings tell the times between the ends.
            let is_complete = !self.options.skip_invalid
                && points.iter().flatten().all(|it| it.1.len() == times.len());
            if is_complete && covered.len() > 2 {
                covered = vec![covered[0], covered[covered.len() - 1]];
            }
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

    /// A step that the stamps only suggest must not void the days on which it does not hold.
    fn check_step(&mut self, times: &[RowTime], step: Option<Step>) -> Result<()> {
        let Some((row, gap)) = timeline::sparse_stretch(times, step) else { return Ok(()) };
        let place = self.grid.row(row as usize).place(self.layout.time.stamp.date_column());
        let shown = step.map_or("no step".to_owned(), |step| format!("a step of {step}"));
        let message = format!(
            "from here the readings come about every {} min, too seldom to make valid hours or days \
             with {shown}, which is what the stamps show; give the time that one reading stands \
             for with --step, such as --step 1h, or pass --step irregular",
            (gap + MINUTE / 2) / MINUTE
        );
        if self.options.needs_step {
            return Err(ReadError::at(place, message));
        }
        self.remarks.warn_at(place, message);
        Ok(())
    }

    pub(super) fn timeline(
        &self,
        group: &RowGroup,
        times: &[RowTime],
        step: Option<Step>,
    ) -> ResolvedTimes {
        let (fixed, mut times) = (&self.layout.clock, Cow::from(times));
        // "Time (UTC)" beside a column of zones is in UTC, and the zone only says where days begin.
        if let Some(offset) = fixed
            .as_ref()
            .and_then(|it| it.rules().to_fixed_offset().ok())
            .filter(|_| group.zone.is_some())
        {
            times.to_mut().iter_mut().for_each(|time| time.stamp.set_offset(offset.seconds()));
        }
        // Midnights that a spreadsheet wrapped are found only series by series.
        let has_24_00 = self.options.stamps.is_none()
            && self.layout.time.end.is_none()
            && times.iter().any(|time| time.stamp.is_24_00());
        let known = TimeConventions {
            own_zone: group.zone.as_ref().or(fixed.as_ref()),
            is_station_zone: group.zone.is_some(),
            declared_zone: self.options.zone.as_ref(),
            stamps: if has_24_00 { Some(Stamps::End) } else { self.stamps },
            days_end: self.layout.time.end.is_none()
                && self.options.stamps.or(self.layout.time.stamp.heading.edge) == Some(Stamps::End),
        };
        ResolvedTimes::new(&times, step, &known)
    }

    /// The standard time of the station's country, or else the clock of its stamps, with a warning.
    fn network_zone(&mut self, group: &RowGroup, stamped: &FileClock) -> Zone {
        let column = self.layout.columns.all().iter().find(|it| it.folded == "countrycode");
        let row = self.grid.row(group.rows[0] as usize);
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
        times: &[RowTime],
        timeline: &ResolvedTimes,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Result<Vec<ByUnit>> {
        let mut all: Vec<ByUnit> = vec![Vec::new(); self.layout.channels.len()];
        let is_only = all.len() == 1;
        for (time, instant) in times.iter().zip(&timeline.instants) {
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
                        by_unit.push((
                            unit.cloned(),
                            Vec::with_capacity(if is_only { times.len() } else { 0 }),
                        ));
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
    pub(super) fn placed(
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

    pub(super) fn blank_part(
        &self,
        group: &RowGroup,
        channel: &ValueColumn,
        timeline: &ResolvedTimes,
        covered: &Arc<[Time]>,
    ) -> Fragment {
        let pollutant = self.selection.pollutant(group, channel).cloned();

        Fragment {
            source: Arc::clone(&self.source),
            column: self.grid.origins.is_none().then_some(channel.column),
            station: self.selection.station(group, channel).map(shortened),
            origin: String::new(),
            instrument: value_columns::joined(group.instrument.clone(), channel.instrument.clone()),
            usual_unit: pollutant.as_ref().and_then(|it| self.layout.file.unit(it)),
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
