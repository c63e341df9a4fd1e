//! Reads one row at a time, under a layout that is settled, with the stages that read a file.

use std::{collections::HashMap, slice, sync::Arc};

use super::{GroupReader, stamps};
use crate::{
    import::{
        error::{Diagnostics, ReadError, Result, TableId},
        grid::CellGrid,
        layout::{
            Layout,
            keys::{Grouper, RowGroup},
            row_times::{TimeReader, TimeSurvey, mend_drift},
        },
        limits,
        options::ReadOptions,
        series::{cells::CellReader, filter::SeriesFilter, fragment::Fragment, name, units},
        text::{number::NumberFormat, words::shortened},
        time::{
            stamp::{self, Date, MINUTE, RowTime},
            timeline::ResolvedTimes,
            zone::FileClock,
        },
    },
    model::{Decimal, Metadata, SeriesName, Step, Time, Zone, quoted},
};

/// The row below the header.
const ROW: usize = 1;
/// Without a step an hour needs a reading in three of its quarters, which longer gaps often miss.
const LONGEST_DENSE_GAP: u64 = 20 * MINUTE as u64;
/// This many such gaps in a row are no outage.
const SPARSE_GAPS: u8 = 3;

pub(crate) struct FeedReading {
    pub(crate) series: Arc<FeedSeries>,
    pub(crate) time: Time,
    pub(crate) value: Decimal,
}

#[derive(PartialEq)]
pub(crate) struct FeedSeries {
    pub(crate) name: SeriesName,
    /// What the lines or the user state.
    pub(crate) metadata: Metadata,
    /// The unit and the zone that a file would give a new series, and that yield to a stored one's.
    pub(crate) assumed: Metadata,
}

struct SeenSeries {
    series: Arc<FeedSeries>,
    last_time: Time,
    sparse_gaps: u8,
}

pub(crate) struct RowReader<'a> {
    layout: Layout<'a>,
    source: Arc<TableId>,
    options: &'a ReadOptions,
    /// How each channel has written its numbers so far.
    habits: Vec<NumberFormat>,
    seen: HashMap<String, SeenSeries>,
}

impl<'a> RowReader<'a> {
    /// Refuses at once options that are ambiguous or select nothing.
    pub(crate) fn new(
        layout: Layout<'a>,
        sample: &CellGrid,
        source: &TableId,
        options: &'a ReadOptions,
    ) -> Result<Self> {
        if layout.keys.pollutant.is_some() && options.units.iter().any(|it| it.pollutant.is_none())
        {
            return Err(ReadError::refused(
                "the lines name their pollutants, so say which one --unit is for, as in CO=ppm",
            ));
        }
        let (source, habits) = (Arc::new(source.clone()), Vec::new());
        let reader = Self { layout, source, options, habits, seen: HashMap::new() };
        if !reader.layout.keys.is_long()
            && let Ok((group, _)) = reader.group(sample, true)
        {
            SeriesFilter::new(&[group], &reader.layout.channels, options)?;
        }
        Ok(reader)
    }

    pub(crate) fn is_wide(&self) -> bool {
        self.layout.keys.pollutant.is_none()
    }

    /// `grid` is the header and one row. As in a file, a missing reading gives nothing.
    pub(crate) fn read(
        &mut self,
        grid: &CellGrid,
        is_time_exact: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<FeedReading>> {
        self.check_date(grid)?;
        let (group, time) = self.group(grid, is_time_exact)?;
        let (layout, options, row) = (&self.layout, self.options, grid.row(ROW));
        let mut remarks = Diagnostics::new(&self.source, false);
        let mut cells = CellReader::new(grid, layout, options);
        cells.continue_habits(&mut self.habits);
        let mut reader = GroupReader {
            grid,
            layout,
            options,
            selection: SeriesFilter::new(slice::from_ref(&group), &layout.channels, options)?,
            source: Arc::clone(&self.source),
            table_step: None,
            stamps: stamps(layout, &TimeSurvey::default(), None, options, &mut remarks),
            cells,
            remarks,
        };
        // The time is given twice, so that in the hour that a clock repeats both instants come out.
        let timeline = reader.timeline(&group, &[time; 2], options.step);
        let (mut parts, mut values) = (Vec::new(), Vec::new());
        for (index, channel) in layout.channels.iter().enumerate() {
            if !reader.selection.takes(&group, channel) {
                continue;
            }
            let cell = row.cell(channel.column);
            let value = cell.map(|it| reader.cells.value(row, it, index, &mut reader.remarks));
            values.push(value.transpose()?.flatten());
            let unit = reader.cells.unit(row, index).or(channel.unit.as_ref());
            let unit = unit.or(group.unit.as_ref()).cloned();
            let blank = reader.blank_part(&group, channel, &timeline, &Arc::default());
            parts.push(Fragment { step: options.step, unit, ..blank });
        }
        if values.iter().any(Option::is_some) {
            reader.placed(row, &group, timeline.instants[0])?;
        }
        let GroupReader { cells, mut remarks, .. } = reader;
        cells.finish(false, &mut remarks)?;
        warnings.extend(remarks.finish());
        // All the columns take part, so that a blank cell does not move `--unit` to another.
        units::settle(&mut parts, &options.units, warnings);
        let present = parts.iter().zip(values).filter_map(|(part, value)| Some((part, value?)));
        present.map(|(part, value)| self.reading(part, value, &timeline, warnings)).collect()
    }

    /// Refuses a date that only a whole file could settle. The start of a line may also be cut off,
    /// as when a serial port is opened, and what is left must not pass for another date.
    fn check_date(&self, grid: &CellGrid) -> Result<()> {
        let column = self.layout.time.stamp.date_column();
        let date = grid.row(ROW).text(column);
        let whole = date.split(['.', ',']).next().unwrap_or(date);
        let message = match stamp::parse(date).map(|it| it.date) {
            Some(Date::Unordered { fields, dotted })
                if self.options.date_order.is_none() && !(dotted && fields[2] >= 100) =>
            {
                "does not show the order of day and month; pass --date-order dmy, mdy or ymd"
            }
            _ if matches!(whole.len(), 5 | 9) && whole.bytes().all(|it| it.is_ascii_digit()) => {
                "may be the end of a longer Unix time"
            }
            _ => return Ok(()),
        };
        Err(ReadError::at(
            grid.row(ROW).place(column),
            format!("the date {} {message}", quoted(date)),
        ))
    }

    fn group(&self, grid: &CellGrid, is_time_exact: bool) -> Result<(RowGroup, RowTime)> {
        let clock = TimeReader::new(grid, &self.layout, self.options)?;
        let mut times: [RowTime; 1] = [clock.read_row(ROW).map_err(|column| {
            let text = quoted(grid.row(ROW).text(column));
            ReadError::at(
                grid.row(ROW).place(column),
                format!("expected a date or time, found {text}"),
            )
        })?];
        if !is_time_exact && self.options.step >= Some(Step::HOUR) {
            mend_drift(&mut times);
        }
        let mut grouper = Grouper::new(&self.layout.keys, self.layout.file);
        grouper.add(grid.row(ROW), times[0]);
        Ok((grouper.finish().remove(0), times[0]))
    }

    fn reading(
        &mut self,
        part: &Fragment,
        value: Decimal,
        timeline: &ResolvedTimes,
        warnings: &mut Vec<String>,
    ) -> Result<FeedReading> {
        let name = shortened(&name::of(part, &self.options.prefix));
        let series = describe(&name, part)?;
        let earlier = timeline.instants[0].expect("a row with a reading has been placed");
        let later = timeline.instants[1].unwrap_or(earlier);
        let Some(seen) = self.seen.get_mut(&name) else {
            if self.seen.len() == limits::FEED_SERIES {
                self.seen.clear();
            }
            // A first gap that is long is warned of at once.
            let (series, sparse_gaps) = (Arc::new(series), SPARSE_GAPS - 1);
            let seen = SeenSeries { series: Arc::clone(&series), last_time: earlier, sparse_gaps };
            self.seen.insert(name, seen);
            return Ok(FeedReading { series, time: earlier, value });
        };
        if *seen.series != series {
            seen.series = Arc::new(series);
        }
        let has_clock_gone_back = earlier <= seen.last_time && seen.last_time != later;
        let time = if has_clock_gone_back { later } else { earlier };
        let is_sparse = time.nanos().abs_diff(seen.last_time.nanos()) > LONGEST_DENSE_GAP;
        seen.sparse_gaps = if is_sparse { seen.sparse_gaps.saturating_add(1) } else { 0 };
        seen.last_time = time;
        if seen.sparse_gaps == SPARSE_GAPS && part.step.is_none() {
            warnings.push(format!(
                "{}: the readings are too sparse to make a valid hour, which needs one in three of \
                 its quarters; if each stands for an hour or a day, pass --step 1h or --step 1d",
                self.source
            ));
        }
        Ok(FeedReading { series: Arc::clone(&seen.series), time, value })
    }
}

/// What is only a default is left undeclared, so that a backfill may still say otherwise.
fn describe(name: &str, part: &Fragment) -> Result<FeedSeries> {
    let zone = part.clock.zone();
    // The instants of stamps that have no offset depend on the zone, so that one is no guess.
    let is_zone_stated = matches!(part.clock, FileClock::Named(_) | FileClock::Unknown);
    Ok(FeedSeries {
        name: name.parse().map_err(|error| ReadError::refused(format!("{error}")))?,
        assumed: Metadata {
            unit: part.usual_unit.clone().filter(|_| part.unit.is_none()),
            zone: Some(zone.clone()).filter(|it| !is_zone_stated && *it != Zone::utc()),
            ..Metadata::default()
        },
        metadata: Metadata {
            station: part.station.clone(),
            pollutant: part.pollutant.clone(),
            unit: part.unit.clone(),
            step: part.step,
            zone: is_zone_stated.then_some(zone),
            stamps: part.stamps,
        },
    })
}
