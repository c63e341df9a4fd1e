//! Rewrites a grid with what only a layout can tell: its headings, and the format of its times.

use jiff::{fmt::strtime, tz::Offset};

use crate::{
    import::{
        error::{CellPos, ReadError, Result},
        grid::{CellGrid, CellType, GridRow},
        limits::HEADER_ROWS,
    },
    model::quoted,
};

/// The headings get the line 0.
pub(crate) fn with_headings(grid: CellGrid, headings: &[String]) -> Result<CellGrid> {
    if headings.is_empty() {
        return Ok(grid);
    }
    let mut headed = grid.empty_copy();
    for (column, heading) in headings.iter().enumerate() {
        headed.push(CellPos { line: 0, column }, CellType::Text, heading)?;
    }
    grid.rows(0..grid.height()).try_for_each(|row| headed.push_row(row, |_| None))?;
    Ok(headed)
}

/// In each column that is mostly in `format`, such cells become dates.
pub(crate) fn with_iso_times(grid: CellGrid, format: Option<&str>) -> Result<CellGrid> {
    let Some(format) = format else { return Ok(grid) };
    let mut votes = vec![0; grid.width()];
    for cell in grid.rows(0..2 * HEADER_ROWS).flat_map(GridRow::cells) {
        let is_time = cell.kind == CellType::Date || iso(format, cell.text).is_some();
        votes[cell.column] +=
            if is_time { 1 } else { -i32::from(cell.text.contains(char::is_numeric)) };
    }
    if votes.iter().all(|&votes| votes <= 0) {
        return Err(ReadError::NoTable(format!(
            "no column has times in the format {}, which must give at least a year, a month and a day",
            quoted(format)
        )));
    }
    let mut dated = grid.empty_copy();
    for row in grid.rows(0..grid.height()) {
        dated.push_row(row, |cell| (votes[cell.column] > 0).then(|| iso(format, cell.text))?)?;
    }
    Ok(dated)
}

fn iso(format: &str, text: &str) -> Option<String> {
    let parsed = strtime::parse(format, text).ok()?;
    // Under %s every small number would be a time in 1970.
    if let Some(time) = parsed.timestamp() {
        return (Offset::UTC.to_datetime(time).year() > 1970).then(|| time.to_string());
    }
    let (local, offset) = (parsed.to_datetime().ok()?, parsed.offset());
    Some(format!("{local}{}", offset.map(|it| it.to_string()).unwrap_or_default()))
}
