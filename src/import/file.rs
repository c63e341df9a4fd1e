//! Reads the tables of one file.

use std::path::Path;

use super::{
    error::{ReadError, Result, TableId, listed},
    grid::CellGrid,
    options::ReadOptions,
    source::{
        bytes::{self, DecodedText, FileContent},
        delimited, parquet,
        workbook::{Workbook, WorkbookKind},
    },
    table::{self, ParsedTable},
};

/// On success there is at least one table.
pub(crate) fn read(
    path: &Path,
    options: &ReadOptions,
) -> Result<Vec<ParsedTable>, (TableId, ReadError)> {
    let source = TableId { file: path.display().to_string(), sheet: None };
    let whole = |error| (source.clone(), error);
    match bytes::open(path, options.encoding).map_err(whole)? {
        FileContent::Text(text) => {
            text_table(text, &source, options).map(|it| vec![it]).map_err(whole)
        }
        FileContent::Workbook(bytes, kind) => {
            sheets(Workbook::open(bytes, kind).map_err(whole)?, kind, &source, options)
        }
        FileContent::Parquet(bytes) => {
            let read = |grid| table::read(grid, &source, "Parquet".to_owned(), options);
            parquet::grid(bytes).and_then(read).map(|it| vec![it]).map_err(whole)
        }
    }
}

fn text_table(
    DecodedText { text, encoding, warning }: DecodedText,
    source: &TableId,
    options: &ReadOptions,
) -> Result<ParsedTable> {
    let grid = delimited::split(text)?;
    let grid = delimited::split_single_column(grid)?;
    let separator = match grid.separator {
        Some(b',') => "commas",
        Some(b';') => "semicolons",
        Some(b'\t') => "tabs",
        Some(b'|') => "bars",
        _ => "spaces",
    };
    let format = format!("{} text with {separator}", encoding.name());
    let explained = |error: ReadError| warning.iter().fold(error, |error, it| error.noting(it));
    let mut table = table::read(grid, source, format, options).map_err(explained)?;
    table.warnings.extend(warning.map(|warning| format!("{source}: {warning}")));
    Ok(table)
}

/// Every sheet that holds readings. Notes and other sheets without any are passed over.
fn sheets(
    mut workbook: Workbook,
    kind: WorkbookKind,
    file: &TableId,
    options: &ReadOptions,
) -> Result<Vec<ParsedTable>, (TableId, ReadError)> {
    let names = workbook.sheets(options.sheet.as_deref()).map_err(|error| (file.clone(), error))?;
    let mut tables = Vec::new();
    // Of the sheets that gave nothing, the largest is most likely the one that was meant.
    let mut closest = (0, file.clone(), ReadError::NoTable("it has no visible sheet".to_owned()));
    for name in names {
        let grid = workbook.grid(&name).and_then(delimited::split_single_column);
        let source = TableId { sheet: Some(name), ..file.clone() };
        let height = grid.as_ref().map_or(0, CellGrid::height);
        match grid.and_then(|grid| {
            table::read(grid, &source, format!("{kind:?}").to_lowercase(), options)
        }) {
            Ok(table) => tables.push(table),
            Err(error @ ReadError::Refused { .. }) => return Err((source, error)),
            Err(error) if height >= closest.0 => closest = (height, source, error),
            Err(_) => {}
        }
    }
    let names = listed(tables.iter().filter_map(|table| table.detected.source.sheet.as_deref()));
    let (height, source, error) = closest;
    match tables.as_mut_slice() {
        [] => return Err((source, error)),
        [only] if height > only.detected.rows && matches!(error, ReadError::NoTable(_)) => {
            only.warnings.push(format!("{}; only sheet {names} is read", error.describe(&source)));
        }
        [_] => {}
        [first, ..] => first
            .warnings
            .push(format!("{file}: the sheets {names} are all read; --sheet picks one")),
    }
    Ok(tables)
}
