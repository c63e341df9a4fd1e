//! Reads a Parquet file into a grid, with its column names as the first row.

use std::fmt::{self, Write};

use jiff::{Timestamp, tz::Offset};
use parquet::{
    basic::{LogicalType, TimeUnit},
    errors::ParquetError,
    file::reader::{FileReader, SerializedFileReader},
    record::Field,
};

use crate::import::{
    error::{CellPos, ReadError, Result},
    grid::{CellGrid, CellType},
    limits,
};

pub(crate) fn grid(bytes: Vec<u8>) -> Result<CellGrid> {
    super::refusing_panics(|| read(bytes))
}

fn damaged(error: ParquetError) -> ReadError {
    ReadError::refused(format!(
        "the Parquet file is damaged, or compressed with other than Snappy, gzip or zstd: {error}"
    ))
}

fn read(bytes: Vec<u8>) -> Result<CellGrid> {
    let reader = SerializedFileReader::new(bytes::Bytes::from(bytes)).map_err(damaged)?;
    let metadata = reader.metadata().file_metadata();
    let columns = metadata.schema().get_fields();
    if (metadata.num_rows() as usize).saturating_mul(columns.len()) > limits::CELLS {
        return Err(ReadError::past_limit(limits::CELLS, "cells"));
    }
    let (mut grid, mut text) = (CellGrid::default(), String::new());
    for (column, field) in columns.iter().enumerate() {
        grid.push(CellPos { line: 1, column }, CellType::Text, field.name())?;
    }
    for (row, line) in reader.get_row_iter(None).map_err(damaged)?.zip(2..) {
        for (column, (_, field)) in row.map_err(damaged)?.get_column_iter().enumerate() {
            text.clear();
            let logical = columns[column].get_basic_info().logical_type_ref();
            let kind = spell(field, logical, &mut text).expect("a string takes any text");
            grid.push(CellPos { line, column }, kind, &text)?;
        }
    }
    Ok(grid)
}

fn spell(
    field: &Field,
    logical: Option<&LogicalType>,
    out: &mut String,
) -> Result<CellType, fmt::Error> {
    let stamp = match logical {
        Some(LogicalType::Timestamp(stamp)) => Some(stamp),
        _ => None,
    };
    let nanos = match field {
        Field::Date(days) => i128::from(*days) * 86_400_000_000_000,
        Field::TimestampMillis(millis) => i128::from(*millis) * 1_000_000,
        Field::TimestampMicros(micros) => i128::from(*micros) * 1_000,
        Field::Long(count) if let Some(stamp) = stamp => {
            i128::from(*count)
                * match stamp.unit {
                    TimeUnit::MILLIS => 1_000_000,
                    TimeUnit::MICROS => 1_000,
                    TimeUnit::NANOS => 1,
                }
        }
        Field::Null => return Ok(CellType::Text),
        Field::Str(text) => return out.write_str(text).map(|()| CellType::Text),
        Field::Bytes(text) => {
            return out.write_str(&String::from_utf8_lossy(text.data())).map(|()| CellType::Text);
        }
        // The shortest text that gives a float back is the number that was meant.
        Field::Float(number) => return write!(out, "{number}").map(|()| CellType::Number),
        Field::Double(number) => return write!(out, "{number}").map(|()| CellType::Number),
        Field::Decimal(_) => {
            let digits = field.to_string();
            let shortest = digits.trim_end_matches('0').trim_end_matches('.');
            return out.write_str(shortest).map(|()| CellType::Number);
        }
        other => return write!(out, "{other}").map(|()| CellType::Text),
    };
    let seconds = i64::try_from(nanos.div_euclid(1_000_000_000)).unwrap_or(i64::MAX);
    match Timestamp::new(seconds, nanos.rem_euclid(1_000_000_000) as i32) {
        Ok(time) if stamp.is_some_and(|it| it.is_adjusted_to_u_t_c) => write!(out, "{time}"),
        Ok(time) => write!(out, "{}", Offset::UTC.to_datetime(time)),
        Err(_) => write!(out, "{nanos} ns (as a date)"),
    }
    .map(|()| CellType::Date)
}
