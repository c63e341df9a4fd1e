//! Streams the sheets of an xlsx workbook into grids.

use std::{fmt::Write, io::Cursor};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use crate::{
    import::{
        error::{CellPos, ReadError, Result, listed},
        grid::{CellGrid, CellType},
        limits,
        time::stamp::{self, DAY, SECOND},
    },
    model::quoted,
};

/// How many days later the day 0 of old Mac workbooks is.
const DAYS_TO_1904: f64 = 1_462.0;

pub(crate) struct Workbook(Xlsx<Cursor<Vec<u8>>>);

fn damaged(error: XlsxError) -> ReadError {
    ReadError::refused(format!("the workbook is damaged: {error}"))
}

impl Workbook {
    pub(crate) fn open(bytes: Vec<u8>) -> Result<Self> {
        Xlsx::new(Cursor::new(bytes)).map(Self).map_err(damaged)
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

    /// The extent that a sheet claims is never used: it is often wrong, and may be the whole grid.
    pub(crate) fn grid(&mut self, sheet: &str) -> Result<CellGrid> {
        let epoch_shift = if self.0.has_1904_epoch() { DAYS_TO_1904 } else { 0.0 };
        let mut cells = self.0.worksheet_cells_reader(sheet).map_err(damaged)?;
        let (mut grid, mut buffer) = (CellGrid::default(), String::new());
        while let Some(cell) = cells.next_cell().map_err(damaged)? {
            let (row, column) = cell.get_position();
            let place = CellPos { line: row.saturating_add(1), column: column as usize };
            buffer.clear();
            let (kind, text) = spell(cell.get_value(), epoch_shift, &mut buffer);
            grid.push(place, kind, text)?;
        }
        Ok(grid)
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
        DataRef::String(text) | DataRef::DurationIso(text) => return (CellType::Text, text),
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
