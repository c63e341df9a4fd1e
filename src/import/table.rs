//! Reads one grid into the parts of series that it holds.

mod group;
pub(super) mod row;
mod selection;

use std::{path::Path, sync::Arc};

use self::{group::GroupReader, selection::RowSelection};
use super::{
    error::{Diagnostics, ReadError, Result, TableId, listed},
    grid::{CellGrid, GridRow},
    layout::{
        Layout,
        header::Header,
        keys::{Grouper, RowGroup},
        row_times::{TimeReader, TimeSurvey},
    },
    layout_file::{self, LayoutFile, StepText, Text},
    limits,
    options::{DateOrder, ReadOptions},
    series::{
        cells::CellReader,
        exported::{ExportHeader, ExportedSet},
        filter::SeriesFilter,
        fragment::Fragment,
    },
    source::{restate, unpivot::unpivot},
    time::timeline,
};
use crate::model::{Stamps, Step, quoted};

/// What was found out about one table, for people.
#[derive(Debug)]
pub(crate) struct TableInfo {
    pub(crate) source: TableId,
    pub(crate) publisher: Option<String>,
    /// The encoding and the separator of a text file.
    pub(crate) format: String,
    /// The main roles in one line, every role with its columns, and all of it as a layout file.
    pub(crate) layout: String,
    pub(crate) roles: Vec<(&'static str, Vec<String>)>,
    pub(crate) layout_file: Option<LayoutFile>,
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
    grid: CellGrid,
    source: &TableId,
    format: String,
    options: &ReadOptions,
) -> Result<ParsedTable> {
    if let Some(header) = ExportHeader::find(&grid, options).filter(|_| options.layout.is_none()) {
        let mut remarks = Diagnostics::new(source, options.skip_invalid);
        let exported = header.read(&grid, source, options, &mut remarks)?;
        let detected = TableInfo {
            source: source.clone(),
            publisher: None,
            format,
            layout: "an export of exceed".to_owned(),
            roles: Vec::new(),
            layout_file: None,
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
    let said = options.layout.as_ref().or_else(|| layout_file::recognise_headerless(&grid));
    let time_format = options.time_format.as_ref().or(said.and_then(|it| it.time_format.as_ref()));
    let grid = restate::with_iso_times(grid, time_format.map(String::as_str))?;
    let grid = unpivot(restate::with_headings(grid, said.map_or(&[], |it| &it.headings))?)?;
    let file = said.unwrap_or_else(|| publisher(&grid, options));
    read_under(&grid, file, source, format, &options.over(file))
}

/// The layout of the publisher whose header the table has, or one that says nothing.
pub(super) fn publisher(grid: &CellGrid, options: &ReadOptions) -> &'static LayoutFile {
    let header = Header::locate(grid, &LayoutFile::default(), options);
    let (end, anchor) = header.map_or((limits::HEADER_ROWS, 0), |it| (it.first_data, it.anchor));
    layout_file::recognise(grid.rows(0..end), anchor)
}

fn read_under(
    grid: &CellGrid,
    file: &LayoutFile,
    source: &TableId,
    format: String,
    options: &ReadOptions,
) -> Result<ParsedTable> {
    let mut remarks = Diagnostics::new(source, options.skip_invalid);
    let name = Path::new(&source.file).file_name().unwrap_or_default().to_string_lossy();
    let layout = Layout::settle(grid, file, &name, options, &mut remarks)?;
    let mut table = ParsedTable {
        detected: TableInfo {
            source: source.clone(),
            publisher: file.name.clone(),
            format,
            layout: layout.describe(),
            roles: layout.column_roles(),
            layout_file: None,
            date_order: None,
            first_line: grid.row(layout.header.first_data).line,
            rows: 0,
            flagged: 0,
        },
        parts: Vec::new(),
        exported: ExportedSet::default(),
        warnings: Vec::new(),
    };
    let is_refused = match read_rows(grid, &layout, options, remarks, &mut table) {
        Err(error) if options.wants_layout => {
            table.warnings.push(error.describe(source));
            true
        }
        read => read.map(|()| false)?,
    };
    if options.wants_layout {
        let file = layout.to_file(grid, is_refused);
        table.detected.layout_file = Some(with_flags(file, table.detected.date_order, options));
    }
    Ok(table)
}

fn read_rows<'a>(
    grid: &'a CellGrid,
    layout: &'a Layout<'a>,
    options: &'a ReadOptions,
    mut remarks: Diagnostics<'a>,
    table: &mut ParsedTable,
) -> Result<()> {
    let file = layout.file;
    let mut clock = TimeReader::new(grid, layout, options)?;
    table.detected.date_order = clock.date_order();
    let (mut rows, mut grouper) =
        (RowSelection::new(grid, layout)?, Grouper::new(&layout.keys, file));
    clock.scan(&mut remarks, |row, time, remarks| {
        rows.takes(row, remarks).map(|is_taken| is_taken.then(|| grouper.add(row, time))).map(drop)
    })?;
    let mut groups = grouper.finish();
    rows.finish(groups.is_empty(), &mut remarks)?;
    if groups.len() * layout.channels.len() > limits::SERIES {
        return Err(ReadError::past_limit(limits::SERIES, "series"));
    }
    let selection = SeriesFilter::new(&groups, &layout.channels, options)?;
    groups.retain(|group| layout.channels.iter().any(|channel| selection.takes(group, channel)));
    layout.check_unused(grid, groups.iter())?;
    check_zones(grid, layout, &groups, options)?;
    let table_step = timeline::infer_step(&clock.survey.first);
    let mut reader = GroupReader {
        grid,
        layout,
        options,
        selection,
        source: Arc::new(table.detected.source.clone()),
        table_step,
        stamps: stamps(layout, &clock.survey, table_step, options, &mut remarks),
        cells: CellReader::new(grid, layout, options),
        remarks,
    };
    let mut parts = Vec::new();
    for group in groups {
        let times = clock.read(&group.rows, &mut reader.remarks);
        parts.extend(reader.parts(&group, &times)?);
    }
    let GroupReader { cells, mut remarks, .. } = reader;
    let flagged = cells.finish(true, &mut remarks)?;
    if parts.is_empty() {
        let names: Vec<_> =
            layout.channels.iter().map(|it| layout.columns.get(it.column).name()).collect();
        let names = listed(names.iter().map(String::as_str));
        return Err(ReadError::NoTable(format!(
            "every reading under {names} is missing or invalid"
        )));
    }
    (table.detected.rows, table.detected.flagged) = (clock.survey.rows, flagged);
    (table.parts, table.warnings) = (parts, remarks.finish());
    Ok(())
}

/// Adds what the flags said, and the order of the dates. A step that the stamps show is left to them.
fn with_flags(
    mut file: LayoutFile,
    date_order: Option<DateOrder>,
    options: &ReadOptions,
) -> LayoutFile {
    file.step =
        (options.step.is_some() || options.is_irregular).then_some(Text(StepText(options.step)));
    file.zone = options.zone.clone().map(Text);
    file.stamps = options.stamps.map(Stamps::into).or(file.stamps);
    file.midnight_ends_day = options.stamps == Some(Stamps::End);
    (file.date_order, file.decimal) = (date_order, options.decimal);
    file.time_format.clone_from(&options.time_format);
    file.missing.clone_from(&options.missing);
    file.valid_flags.retain(|flag| !options.invalid_flags.contains(flag));
    file.valid_flags.extend_from_slice(&options.valid_flags);
    file.invalid_flags.retain(|flag| !options.valid_flags.contains(flag));
    file.invalid_flags.extend_from_slice(&options.invalid_flags);
    file
}

/// A zone that is not understood changes no day, unless days are to be cut in another.
fn check_zones(
    grid: &CellGrid,
    layout: &Layout<'_>,
    groups: &[RowGroup],
    options: &ReadOptions,
) -> Result<()> {
    let Some(column) =
        layout.keys.zone.filter(|_| options.zone.is_some() && !layout.file.network_zones)
    else {
        return Ok(());
    };
    let mut rows =
        groups.iter().filter(|it| it.zone.is_none()).map(|it| grid.row(it.rows[0] as usize));
    let is_unknown = |row: &GridRow<'_>| {
        row.cell(column).is_some() && layout.keys.offset(*row, layout.file).is_none()
    };
    rows.find(is_unknown).map_or(Ok(()), |row| {
        let (zone, name) =
            (quoted(row.text(column)), quoted(&layout.columns.get(column).reference()));
        let message = format!(
            "the zone {zone} is unknown or has several meanings; if the times are on the clock of \
             --zone, pass --ignore-column {name}, and if not, leave out --zone"
        );
        Err(ReadError::at(row.place(column), message))
    })
}

/// Which end the stamps of readings shorter than a day mark, if anything says so.
fn stamps(
    layout: &Layout<'_>,
    survey: &TimeSurvey,
    step: Option<Step>,
    options: &ReadOptions,
    remarks: &mut Diagnostics<'_>,
) -> Option<Stamps> {
    let has_both_ends = layout.time.end.map(|_| Stamps::Start);
    let has_24_00 = survey.has_24_00.then_some(Stamps::End);
    let found = has_both_ends.or(options.stamps).or(has_24_00).or(layout.stamps);
    let looks_hour_ending = survey.extent.is_some_and(|it| timeline::looks_hour_ending(it.0, it.1));
    if found.is_none() && step == Some(Step::HOUR) && looks_hour_ending {
        remarks.warn(
            "its hours run from 01:00 to 00:00, as if each stamp closed its hour, but are read as \
             opening it; say which with --stamps end or --stamps start",
        );
    }
    found
}
