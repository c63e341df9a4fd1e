//! What `exceed import --dry-run` prints.

use std::{
    collections::HashMap,
    io::{self, Write},
};

use crate::{
    cli::Failure,
    import::{FileSeries, FileSet, TableInfo, counted},
    model::{Zone, quoted},
    report::{Cell, Format, Table, harmless},
};

const COLUMNS: [&str; 13] = [
    "series",
    "station",
    "pollutant",
    "unit",
    "step",
    "zone",
    "stamps",
    "first",
    "last",
    "readings",
    "missing",
    "file",
    "layout",
];
/// People get each file's layout once, above the table, and not in every row.
const COLUMNS_FOR_PEOPLE: usize = 11;

pub(super) fn print(files: &FileSet, format: Format) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let mut columns = &COLUMNS[..];
    if matches!(format, Format::Table) {
        columns = &columns[..COLUMNS_FOR_PEOPLE];
        files.tables.iter().try_for_each(|table| describe(table, &mut out))?;
    }
    let layouts: HashMap<_, _> = files.tables.iter().map(|it| (&it.source, &it.layout)).collect();
    let mut table = Table::new(out, format, columns);
    for series in &files.series {
        let origin = [
            Cell::text(&series.source.file),
            layouts.get(&*series.source).map(|it| it.as_str()).into(),
        ];
        table.row(cells(series).into_iter().chain(origin).take(columns.len()))?;
    }
    table.finish()
}

pub(super) fn print_layout(files: &FileSet) -> Result<(), Failure> {
    match &files.tables[..] {
        [TableInfo { layout_file: Some(file), .. }] => {
            Ok(io::stdout().write_all(file.to_toml().as_bytes())?)
        }
        [] => Err(Failure::refused("the flags select nothing in it")),
        [_] => Err(Failure::refused("an export of exceed has no layout")),
        _ => Err(Failure::usage("--print-layout takes one file, and one --sheet of a workbook")),
    }
}

fn describe(table: &TableInfo, out: &mut impl Write) -> io::Result<()> {
    let mut rows = format!("{} from line {}", table.rows, table.first_line);
    if table.flagged > 0 {
        rows += &format!("; {} flagged as invalid", counted(table.flagged, "reading"));
    }
    let facts = [
        ("format", Some(table.format.clone())),
        ("publisher", table.publisher.clone()),
        ("layout", table.roles.is_empty().then(|| table.layout.clone())),
        ("dates", table.date_order.map(|order| format!("{order:?}").to_lowercase())),
        ("rows", Some(rows)),
    ];
    writeln!(out, "{}", harmless(&table.source.to_string()))?;
    let roles = table.roles.iter().map(|(role, names)| {
        (*role, Some(Vec::from_iter(names.iter().map(|name| quoted(name))).join(", ")))
    });
    for (label, fact) in facts.into_iter().chain(roles) {
        fact.map_or(Ok(()), |fact| writeln!(out, "  {label:<11}{}", harmless(&fact)))?;
    }
    writeln!(out)
}

fn cells(series: &FileSeries) -> [Cell; COLUMNS_FOR_PEOPLE] {
    fn text(value: Option<impl ToString>) -> Cell {
        value.map(|value| value.to_string()).into()
    }
    // A spreadsheet would take a bare +01:00 for a formula.
    let spell = |zone: &Zone| {
        format!("{}{zone}", if zone.as_str().starts_with(['+', '-']) { "UTC" } else { "" })
    };
    let metadata = &series.metadata;
    let missing = series.readings.iter().filter(|reading| reading.is_missing()).count();
    [
        Cell::text(&series.name),
        text(metadata.station.as_ref()),
        text(metadata.pollutant.as_ref()),
        text(metadata.unit.as_ref()),
        text(metadata.step),
        text(metadata.zone.as_ref().map(spell)),
        text(metadata.stamps),
        text(series.times.first().map(|&time| series.spell(time))),
        text(series.times.last().map(|&time| series.spell(time))),
        (series.times.len() - missing).into(),
        (series.blanks().len() + missing).into(),
    ]
}
