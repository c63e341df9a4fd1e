//! The flags for reading agencies' files, and loading those files into a service.

use std::{path::PathBuf, time::Duration};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use encoding_rs::Encoding;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::task::JoinSet;

use super::{Failure, failure::warn};
use crate::{
    allocator,
    client::Client,
    import::{self, DateOrder, DecimalMark, DeclaredUnit, FileSet, LayoutFile, ReadOptions},
    model::{Error, Metadata, Pollutant, Reading, SeriesName, Stamps, Step, Time, Zone},
    report::harmless,
};

/// Series that are sent at once, so that they share the server's commits.
const UPLOADS_AT_ONCE: usize = 8;
/// With a file this large, memory is worth more than the time that it takes to return it.
const LARGE_FILE_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Reading files")]
pub(super) struct FileFlags {
    /// A TOML file that says how the table is read; `exceed import --print-layout` writes one
    #[arg(long, value_name = "FILE")]
    layout: Option<PathBuf>,
    /// Read only this column of readings: its heading, or its number from 1 (repeatable)
    #[arg(long, value_name = "NAME")]
    column: Vec<String>,
    /// Read only this pollutant or, if the file names none, say which it holds
    #[arg(long, value_name = "NAME")]
    pollutant: Option<Pollutant>,
    /// Read only this station or, if the file names none, say which it holds
    #[arg(long, value_name = "CODE", value_parser = Metadata::check_station)]
    station: Option<String>,
    /// The unit of the readings, such as ug/m3, or of one pollutant's, such as CO=ppm (repeatable)
    #[arg(long, value_name = "[POLLUTANT=]UNIT", value_parser = parse_unit)]
    unit: Vec<DeclaredUnit>,
    /// Where days begin, and the clock of a file that names none: +01:00 or Europe/Warsaw
    ///
    /// Without it, days follow the file's own clock.
    #[arg(long, allow_hyphen_values = true)]
    zone: Option<Zone>,
    /// Which end of its interval a reading's time marks
    #[arg(long, value_name = "WHICH", value_parser = stamps_parser())]
    stamps: Option<Stamps>,
    /// The time that one reading stands for, such as 15min, 1h or 1d, or irregular for none
    #[arg(long, value_parser = parse_step_flag)]
    step: Option<StepFlag>,
    /// How to read a date such as 01/02/2024
    #[arg(long, value_name = "ORDER", value_enum)]
    date_order: Option<DateOrder>,
    /// The decimal mark, which settles a number such as 1,234
    #[arg(long, value_name = "MARK", value_enum)]
    decimal: Option<DecimalMark>,
    /// One more number or text that means no reading, such as -200 (repeatable)
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    missing: Vec<String>,
    /// One more flag that makes its reading invalid, such as S (repeatable)
    #[arg(long, value_name = "FLAG", allow_negative_numbers = true)]
    invalid_flag: Vec<String>,
    /// One more flag that leaves its reading valid (repeatable)
    #[arg(long, value_name = "FLAG", allow_negative_numbers = true)]
    valid_flag: Vec<String>,
    /// Leave out and count the cells that cannot be read, instead of refusing the file
    #[arg(long)]
    skip_invalid: bool,
    /// The column of the time; repeat it for a date and a time of day in two columns
    #[arg(long, value_name = "NAME")]
    time_column: Vec<String>,
    /// The column of the station; repeat it for a code made of several columns
    #[arg(long, value_name = "NAME")]
    station_column: Vec<String>,
    /// The column that says what each row measures
    #[arg(long, value_name = "NAME")]
    pollutant_column: Option<String>,
    /// A column that marks readings as valid or invalid (repeatable)
    #[arg(long, value_name = "NAME")]
    flag_column: Vec<String>,
    /// A column that does not matter (repeatable)
    #[arg(long, value_name = "NAME")]
    ignore_column: Vec<String>,
    /// How the times are written, as for strptime, such as "%d/%m/%Y %Hh%M"
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// Read only this sheet of a workbook: its name, or its number from 1
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The encoding of a text file without a byte-order mark, such as windows-1250
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    encoding: Option<&'static Encoding>,
}

pub(super) fn parse_unit(text: &str) -> Result<DeclaredUnit, Error> {
    let (pollutant, unit) =
        text.split_once('=').map_or((None, text), |(it, unit)| (Some(it), unit));
    Ok(DeclaredUnit { pollutant: pollutant.map(str::parse).transpose()?, unit: unit.parse()? })
}

pub(super) fn stamps_parser() -> impl TypedValueParser<Value = Stamps> {
    PossibleValuesParser::new(["start", "end"])
        .map(|end| if end == "end" { Stamps::End } else { Stamps::Start })
}

/// `None` is `irregular`.
pub(super) type StepFlag = Option<Step>;

pub(super) fn parse_step(text: &str) -> Result<Step, &'static str> {
    import::parse_step(text).ok_or("expected a step such as 30s, 15min, 1h or 1d")
}

pub(super) fn parse_step_flag(text: &str) -> Result<StepFlag, &'static str> {
    (text != "irregular").then(|| parse_step(text)).transpose()
}

pub(super) fn parse_encoding(text: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(text.as_bytes())
        .ok_or("expected an encoding such as utf-8, utf-16le or windows-1250")
}

impl FileFlags {
    /// The first of these flags that was given. None of them applies to stored series.
    pub(super) fn first_given(&self) -> Option<&'static str> {
        let flags = [
            ("--column", !self.column.is_empty()),
            ("--pollutant", self.pollutant.is_some()),
            ("--station", self.station.is_some()),
            ("--unit", !self.unit.is_empty()),
            ("--zone", self.zone.is_some()),
            ("--stamps", self.stamps.is_some()),
            ("--step", self.step.is_some()),
            ("--date-order", self.date_order.is_some()),
            ("--decimal", self.decimal.is_some()),
            ("--missing", !self.missing.is_empty()),
            ("--invalid-flag", !self.invalid_flag.is_empty()),
            ("--skip-invalid", self.skip_invalid),
            ("--time-column", !self.time_column.is_empty()),
            ("--station-column", !self.station_column.is_empty()),
            ("--layout", self.layout.is_some()),
            ("--valid-flag", !self.valid_flag.is_empty()),
            ("--pollutant-column", self.pollutant_column.is_some()),
            ("--flag-column", !self.flag_column.is_empty()),
            ("--ignore-column", !self.ignore_column.is_empty()),
            ("--time-format", self.time_format.is_some()),
            ("--sheet", self.sheet.is_some()),
            ("--encoding", self.encoding.is_some()),
        ];
        flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
    }

    pub(super) fn options(&self) -> Result<ReadOptions, Failure> {
        Ok(ReadOptions {
            layout: self
                .layout
                .as_deref()
                .map(LayoutFile::open)
                .transpose()
                .map_err(Failure::usage)?,
            pollutant_column: self.pollutant_column.clone(),
            flag_columns: self.flag_column.clone(),
            ignored_columns: self.ignore_column.clone(),
            time_format: self.time_format.clone(),
            valid_flags: self.valid_flag.clone(),
            columns: self.column.clone(),
            time_columns: self.time_column.clone(),
            station_columns: self.station_column.clone(),
            station: self.station.clone(),
            pollutant: self.pollutant.clone(),
            units: self.unit.clone(),
            step: self.step.flatten(),
            is_irregular: self.step == Some(None),
            zone: self.zone.clone(),
            stamps: self.stamps,
            date_order: self.date_order,
            decimal: self.decimal,
            missing: self.missing.clone(),
            invalid_flags: self.invalid_flag.clone(),
            sheet: self.sheet.clone(),
            encoding: self.encoding,
            skip_invalid: self.skip_invalid,
            ..ReadOptions::default()
        })
    }
}

/// Reads the files, prints what there is to warn of, and stores their series through `client`.
/// Returns the names of those series, in order and never none.
pub(super) async fn load(
    paths: &[PathBuf],
    options: &ReadOptions,
    client: &Client,
) -> Result<Vec<SeriesName>, Failure> {
    let series = read(paths, options)?.series;
    let names = series.iter().map(|series| series.name.clone()).collect();
    let uploads =
        series.into_iter().map(|import::FileSeries { name, metadata, times, readings, .. }| {
            Upload { name, metadata, times, readings, replace: false }
        });
    upload(uploads.collect(), client).await?;
    Ok(names)
}

/// Reads the files and prints what there is to warn of.
pub(super) fn read(paths: &[PathBuf], options: &ReadOptions) -> Result<FileSet, Failure> {
    let sizes = paths.iter().filter_map(|path| path.metadata().ok()).map(|it| it.len());
    if sizes.max() > Some(LARGE_FILE_BYTES) {
        allocator::return_memory_promptly();
    }
    let bar = progress("Reading", paths.len());
    let mut done = 0..;
    let files = import::read(paths, options, |path| {
        bar.set_position(done.next().unwrap_or_default());
        bar.set_message(harmless(&path.display().to_string()).into_owned());
    });
    bar.finish_and_clear();
    let files = files?;
    files.warnings.iter().for_each(warn);
    Ok(files)
}

/// Readings on their way to one series.
pub(super) struct Upload {
    pub(super) name: SeriesName,
    pub(super) metadata: Metadata,
    pub(super) times: Vec<Time>,
    pub(super) readings: Vec<Reading>,
    pub(super) replace: bool,
}

pub(super) async fn upload(uploads: Vec<Upload>, client: &Client) -> Result<(), Error> {
    let bar = progress("Loading", uploads.iter().map(|upload| upload.times.len()).sum());
    let (mut waiting, mut running) = (uploads.into_iter(), JoinSet::new());
    loop {
        for upload in waiting.by_ref().take(UPLOADS_AT_ONCE - running.len()) {
            running.spawn(send(upload, client.clone()));
        }
        let Some(sent) = running.join_next().await else { return Ok(()) };
        bar.inc(sent.expect("sending does not panic")? as u64);
    }
}

async fn send(upload: Upload, client: Client) -> Result<usize, Error> {
    let Upload { name, metadata, times, readings, replace } = upload;
    match client.append_timed(&name, &metadata, &times, &readings, replace).await {
        Ok(()) => Ok(times.len()),
        Err(error) => Err(Error::new(error.reason(), format!("{name}: {}", error.message()))),
    }
}

/// A bar on standard error, if that is a terminal. It leaves nothing behind.
pub(super) fn progress(action: &'static str, steps: usize) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{spinner} {prefix} [{bar:24}] {percent:>3}% {wide_msg}")
            .expect("the template is valid")
            .progress_chars("=> ");
    let bar = ProgressBar::new(steps as u64)
        .with_style(style)
        .with_prefix(action)
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}
