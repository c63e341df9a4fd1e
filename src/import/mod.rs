//! Reads agencies' files into timed series. Nothing here knows of the service.
//!
//! One general reader works in stages, and a layout file adds what a table leaves unsaid.
//! A module imports only from rows below its own.
//!
//! | Module | Job |
//! |---|---|
//! | `file`, `feed` | Run the stages on one file, and on lines as they arrive |
//! | `table` | Runs them on one table, or on one row of it |
//! | `series` | Cells to readings; units, names and merging |
//! | `layout` | The header, and the role of every column |
//! | `source` | Bytes, archives, CSV, workbooks and Parquet to a grid of cells |
//! | `time`, `layout_file` | Dates, timestamps, zones and steps; publishers' layouts and users' |
//! | `text` | Numbers and words |
//! | `grid`, `error`, `options`, `limits` | What all stages share |

mod error;
mod feed;
mod file;
mod grid;
mod layout;
mod layout_file;
mod limits;
mod options;
mod series;
mod source;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod time;

use std::path::{Path, PathBuf};

use error::ReadError;
pub(crate) use error::counted;
pub(crate) use feed::{FeedLine, FeedSink, read_feed};
pub(crate) use layout_file::LayoutFile;
pub(crate) use options::{DateOrder, DecimalMark, DeclaredUnit, ReadOptions};
pub(crate) use series::FileSeries;
use series::{exported::ExportedSet, merge, name, units};
pub(crate) use table::{TableInfo, row::FeedSeries};
pub(crate) use time::step::parse as parse_step;

use crate::model::{Error, Reason, Result};

/// All that a set of files holds.
#[derive(Debug)]
pub(crate) struct FileSet {
    /// By name. Empty only if the layout was all that was wanted.
    pub(crate) series: Vec<FileSeries>,
    pub(crate) tables: Vec<TableInfo>,
    pub(crate) warnings: Vec<String>,
}

/// Reads all of `paths` or refuses them all. `starting` is told of each before it is opened.
pub(crate) fn read(
    paths: &[PathBuf],
    options: &ReadOptions,
    mut starting: impl FnMut(&Path),
) -> Result<FileSet> {
    let refusal = |message: String| Error::new(Reason::InvalidRequest, message);
    let (mut parts, mut tables, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    let mut exported = ExportedSet::default();
    for path in paths {
        starting(path);
        match file::read(path, options) {
            Ok(found) => {
                for table in found {
                    exported.merge(table.exported).map_err(refusal)?;
                    parts.extend(table.parts);
                    tables.push(table.detected);
                    warnings.extend(table.warnings);
                }
            }
            Err((source, error @ ReadError::NotSelected(_))) => {
                warnings.push(error.describe(&source))
            }
            Err((source, error)) => return Err(refusal(error.describe(&source))),
        }
    }
    if options.wants_layout {
        return Ok(FileSet { series: Vec::new(), tables, warnings });
    }
    units::settle(&mut parts, &options.units, &mut warnings);
    name::set_origins(&mut parts, options.sheet.is_some());
    let mut series = merge::series(parts, options, &mut warnings).map_err(refusal)?;
    exported.add_to(&mut series).map_err(refusal)?;
    if series.is_empty() {
        return Err(refusal(warnings.pop().unwrap_or_else(|| "no file was named".to_owned())));
    }
    Ok(FileSet { series, tables, warnings: error::without_repeats(warnings) })
}
