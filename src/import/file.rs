//! Reads the tables of one file.

use std::path::Path;

use encoding_rs::Encoding;

use super::{
    bytes::{self, Content},
    delimited,
    fault::{Fault, Result, Source, listed},
    grid::Grid,
    options::Options,
    table::{self, Table},
    unpivot::unpivot,
    workbook::Workbook,
};

/// On success there is at least one table.
pub(super) fn read(path: &Path, options: &Options) -> Result<Vec<Table>, (Source, Fault)> {
    let source = Source { file: path.display().to_string(), sheet: None };
    let whole = |fault| (source.clone(), fault);
    match bytes::open(path, options.encoding).map_err(whole)? {
        Content::Text(text, encoding) => {
            text_table(text, encoding, &source, options).map(|it| vec![it]).map_err(whole)
        }
        Content::Workbook(bytes) => sheets(Workbook::open(bytes).map_err(whole)?, &source, options),
    }
}

fn text_table(
    text: String,
    encoding: &'static Encoding,
    source: &Source,
    options: &Options,
) -> Result<Table> {
    let grid = delimited::split(&text)?;
    drop(text);
    let grid = delimited::split_single_column(grid)?;
    let separator = match grid.separator {
        Some(b',') => "commas",
        Some(b';') => "semicolons",
        Some(b'\t') => "tabs",
        Some(b'|') => "bars",
        _ => "spaces",
    };
    table::read(
        &unpivot(grid)?,
        source,
        format!("{} text with {separator}", encoding.name()),
        options,
    )
}

/// Every sheet that holds readings. Notes and other sheets without any are passed over.
fn sheets(
    mut workbook: Workbook,
    file: &Source,
    options: &Options,
) -> Result<Vec<Table>, (Source, Fault)> {
    let names = workbook.sheets(options.sheet.as_deref()).map_err(|fault| (file.clone(), fault))?;
    let mut tables = Vec::new();
    // Of the sheets that gave nothing, the largest is most likely the one that was meant.
    let mut closest = (0, file.clone(), Fault::NoTable("it has no visible sheet".to_owned()));
    for name in names {
        let grid = workbook.grid(&name).and_then(delimited::split_single_column).and_then(unpivot);
        let source = Source { sheet: Some(name), ..file.clone() };
        let height = grid.as_ref().map_or(0, Grid::height);
        match grid.and_then(|grid| table::read(&grid, &source, "xlsx".to_owned(), options)) {
            Ok(table) => tables.push(table),
            Err(fault @ Fault::Refused { .. }) => return Err((source, fault)),
            Err(fault) if height >= closest.0 => closest = (height, source, fault),
            Err(_) => {}
        }
    }
    let names = listed(tables.iter().filter_map(|table| table.detected.source.sheet.as_deref()));
    let (height, source, fault) = closest;
    match tables.as_mut_slice() {
        [] => return Err((source, fault)),
        [only] if height > only.detected.rows && matches!(fault, Fault::NoTable(_)) => {
            only.warnings.push(format!("{}; only sheet {names} is read", fault.describe(&source)));
        }
        [_] => {}
        [first, ..] => first
            .warnings
            .push(format!("{file}: the sheets {names} are all read; --sheet picks one")),
    }
    Ok(tables)
}
