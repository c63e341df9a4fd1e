//! Reads the sheets of a workbook into grids.

use std::{fmt::Write, io::Cursor};

use calamine::{
    Data, DataRef, ExcelDateTime, Ods, Reader, SheetType, SheetVisible, Sheets, Xls, Xlsx,
};

use crate::{
    import::{
        error::{CellPos, ReadError, Result, listed},
        grid::{CellGrid, CellType, UNCALCULATED},
        limits,
        time::stamp::{self, DAY, SECOND},
    },
    model::quoted,
};

/// How many days later the day 0 of old Mac workbooks is.
const DAYS_TO_1904: i64 = 1_462;

#[derive(Clone, Copy, Debug)]
pub(crate) enum WorkbookKind {
    Xlsx,
    Xls,
    Ods,
}

pub(crate) struct Workbook(Sheets<Cursor<Vec<u8>>>);

fn damaged(error: impl std::fmt::Display) -> ReadError {
    ReadError::refused(format!("the workbook is damaged, or has a password: {error}"))
}

impl Workbook {
    pub(crate) fn open(bytes: Vec<u8>, kind: WorkbookKind) -> Result<Self> {
        let bytes = Cursor::new(bytes);
        super::refusing_panics(|| {
            Ok(Self(match kind {
                WorkbookKind::Xlsx => Sheets::Xlsx(Xlsx::new(bytes).map_err(damaged)?),
                WorkbookKind::Xls => {
                    Sheets::Xls(Xls::new(bytes).map_err(|it| damaged(format!("as xls, {it}")))?)
                }
                WorkbookKind::Ods => Sheets::Ods(Ods::new(bytes).map_err(damaged)?),
            }))
        })
    }

    /// The sheet that `wanted` names or numbers from 1, or else every visible one.
    pub(crate) fn sheets(&self, wanted: Option<&str>) -> Result<Vec<String>> {
        let all = self.0.sheets_metadata();
        if all.len() > limits::SHEETS {
            return Err(ReadError::past_limit(limits::SHEETS, "sheets"));
        }
        let Some(wanted) = wanted else {
            let shown = all.iter().filter(|sheet| {
                sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible
            });
            return Ok(shown.map(|sheet| sheet.name.clone()).collect());
        };
        let named = all.iter().find(|it| it.name.trim().to_lowercase() == wanted.to_lowercase());
        let numbered = || all.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
        named.or_else(numbered).map(|sheet| vec![sheet.name.clone()]).ok_or_else(|| {
            let names = listed(all.iter().map(|sheet| sheet.name.as_str()));
            ReadError::refused(format!(
                "--sheet {} is not among its sheets: {names}",
                quoted(wanted)
            ))
        })
    }

    pub(crate) fn grid(&mut self, sheet: &str) -> Result<CellGrid> {
        let is_1904 = match &self.0 {
            Sheets::Xlsx(workbook) => workbook.has_1904_epoch(),
            Sheets::Xls(workbook) => workbook.has_1904_epoch(),
            _ => false,
        };
        let mut grid = CellGrid::default();
        grid.epoch_days = if is_1904 { DAYS_TO_1904 } else { 0 };
        let (epoch_shift, mut buffer) = (grid.epoch_days as f64, String::new());
        let mut push = |(row, column): (u32, u32), value: &DataRef<'_>| {
            buffer.clear();
            let (kind, text) = spell(value, epoch_shift, &mut buffer);
            grid.push(position(row, column), kind, text)
        };
        if let Sheets::Xlsx(workbook) = &mut self.0 {
            stream_xlsx(workbook, sheet, push)?;
        } else {
            let range = super::refusing_panics(|| self.0.worksheet_range(sheet).map_err(damaged))?;
            let (top, left) = range.start().unwrap_or_default();
            for (row, column, value) in range.used_cells() {
                push((top + row as u32, left + column as u32), &borrowed(value))?;
            }
        }
        Ok(grid)
    }
}

fn position(row: u32, column: u32) -> CellPos {
    CellPos { line: row.saturating_add(1), column: column as usize }
}

/// The extent that a sheet claims is never used: it is often wrong, and may be the whole grid.
///
/// A program that writes formulas without calculating them gives them no result, or all of them 0.
fn stream_xlsx(
    workbook: &mut Xlsx<Cursor<Vec<u8>>>,
    sheet: &str,
    mut push: impl FnMut((u32, u32), &DataRef<'_>) -> Result<()>,
) -> Result<()> {
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let (mut zeros, mut has_result) = (Vec::new(), false);
    while let Some(mut cell) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
        match (&cell.formula, &cell.value) {
            (None, _) => {}
            (_, DataRef::Empty) => cell.value = DataRef::SharedString(UNCALCULATED),
            (_, DataRef::Float(0.0) | DataRef::Int(0)) => {
                zeros.extend(Some(cell.pos).filter(|pos| {
                    zeros.len() < 2
                        && zeros.first().is_none_or(|first: &(u32, u32)| first.1 == pos.1)
                }));
            }
            _ => has_result = true,
        }
        push(cell.pos, &cell.value)?;
    }
    match zeros[..] {
        [(row, column), _] if !has_result => Err(ReadError::at(
            position(row, column),
            "every formula of the sheet has the result 0, as if none was calculated; open the \
             workbook in a spreadsheet program and save it, or save the sheet as CSV",
        )),
        _ => Ok(()),
    }
}

fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Empty => DataRef::Empty,
        Data::Int(number) => DataRef::Int(*number),
        Data::Float(number) => DataRef::Float(*number),
        Data::Bool(value) => DataRef::Bool(*value),
        Data::DateTime(serial) => DataRef::DateTime(*serial),
        Data::DateTimeIso(text) => DataRef::DateTimeIso(text.clone()),
        Data::DurationIso(text) => DataRef::DurationIso(text.clone()),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::String(text) => DataRef::SharedString(text),
    }
}

fn spell<'a>(
    value: &'a DataRef<'_>,
    epoch_shift: f64,
    buffer: &'a mut String,
) -> (CellType, &'a str) {
    let (kind, written) = match value {
        DataRef::Empty => return (CellType::Text, ""),
        DataRef::SharedString(text) => return (CellType::Text, text),
        DataRef::String(text) => return (CellType::Text, text),
        // That is how ods has a time of day: PT14H30M00S.
        DataRef::DurationIso(text) => {
            let clock =
                text.trim_start_matches("PT").trim_end_matches('S').replace(['H', 'M'], ":");
            (CellType::Date, buffer.write_str(&clock))
        }
        DataRef::DateTimeIso(text) => return (CellType::Date, text),
        DataRef::Bool(value) => (CellType::Text, write!(buffer, "{value}")),
        DataRef::Error(error) => (CellType::Text, write!(buffer, "{error}")),
        DataRef::Int(number) => (CellType::Number, write!(buffer, "{number}")),
        // The shortest text that gives this float back is the number that its author typed.
        DataRef::Float(number) => (CellType::Number, write!(buffer, "{number}")),
        DataRef::DateTime(serial) => (CellType::Date, spell_date(serial, epoch_shift, buffer)),
    };
    written.expect("a string takes any text");
    (kind, buffer)
}

/// A serial counts days, so its time of day is noisy and is rounded to the second.
fn spell_date(serial: &ExcelDateTime, epoch_shift: f64, out: &mut String) -> std::fmt::Result {
    let days = serial.as_f64();
    let clock = |out: &mut String, nanos: i64| {
        let seconds = nanos / SECOND;
        write!(out, "{:02}:{:02}:{:02}", seconds / 3_600, seconds / 60 % 60, seconds % 60)
    };
    if (0.0..1.000_01).contains(&days) {
        return clock(out, stamp::day_fraction(days));
    }
    let Some(local) = stamp::from_serial(days + epoch_shift) else {
        return write!(out, "{days} (as a date)");
    };
    write!(out, "{}", stamp::civil(local).date())?;
    match local.rem_euclid(DAY) {
        0 => Ok(()),
        nanos => out.write_char(' ').and_then(|()| clock(out, nanos)),
    }
}
