//! `exceed send`.

mod relay;
mod spool;

use std::{io, path::PathBuf, time::Duration};

use encoding_rs::Encoding;
use relay::Relay;
use spool::Spool;

use super::{
    Failure,
    connect::ServerFlags,
    files::{StepFlag, parse_encoding, parse_step_flag, parse_unit, stamps_parser},
    import::parse_prefix,
    quantity,
    serve::{LogFormat, start_log},
};
use crate::{
    client::IngestOptions,
    import::{DateOrder, DecimalMark, DeclaredUnit, ReadOptions},
    model::{Metadata, Pollutant, Stamps, Zone},
};

/// Without `--spool`, the queue in memory holds about a million readings.
const MEMORY_BYTES: usize = 32 << 20;
const LEAST_SPOOL_BYTES: usize = 64 << 10;

/// Store a sensor's timed readings, as CSV lines arrive on standard input
///
/// The first line is the header, such as time,PM10,NO2. Columns are read and series are named as by
/// `exceed import`, so a file and the live feed meet in one series. Lines without a time are
/// stamped as they arrive. A line that cannot be read or stored is reported and skipped, and makes
/// the exit code 1. After a failure it reconnects and resumes by itself.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The station that the readings are from
    #[arg(long, value_name = "NAME", env = "EXCEED_STATION")]
    #[arg(required_unless_present = "station_column", value_parser = Metadata::check_station)]
    station: Option<String>,
    /// The headings, for input that has no header, such as time,PM10,NO2
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// Begin every series' name with this, such as pl/
    #[arg(long, value_name = "TEXT", value_parser = parse_prefix)]
    prefix: Option<String>,
    /// Keep unacknowledged readings in this folder, and send those of earlier runs first
    #[arg(long, value_name = "DIR", env = "EXCEED_SPOOL")]
    spool: Option<PathBuf>,
    /// The most that the spool holds; a reading takes about 35 bytes
    ///
    /// When it is full the input waits, but lines that are stamped on arrival are skipped.
    #[arg(long, value_name = "SIZE", env = "EXCEED_SPOOL_SIZE", default_value = "256M")]
    #[arg(requires = "spool", value_parser = parse_spool_size)]
    spool_size: usize,
    /// Stop after failing for this long: seconds, a time such as 5m, or never
    ///
    /// By default the first connection is tried for 10 s, and later ones for ever.
    #[arg(long, value_name = "TIME", env = "EXCEED_GIVE_UP_AFTER", value_parser = quantity::duration)]
    give_up_after: Option<Duration>,
    #[command(flatten)]
    lines: LineFlags,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reading lines")]
struct LineFlags {
    /// The time that one reading stands for, such as 1min or 1h; without it the step is irregular
    #[arg(long, value_parser = parse_step_flag)]
    step: Option<StepFlag>,
    /// The unit of the readings, such as ug/m3, or of one pollutant's, such as CO=ppm (repeatable)
    #[arg(long, value_name = "[POLLUTANT=]UNIT", value_parser = parse_unit)]
    unit: Vec<DeclaredUnit>,
    /// Where days begin, and the clock of times that have no offset: +01:00 or Europe/Warsaw
    #[arg(long, allow_hyphen_values = true)]
    zone: Option<Zone>,
    /// Which end of its interval a reading's time marks
    #[arg(long, value_name = "WHICH", value_parser = stamps_parser())]
    stamps: Option<Stamps>,
    /// Read only this column of readings: its heading, or its number from 1 (repeatable)
    #[arg(long, value_name = "NAME")]
    column: Vec<String>,
    /// Read only this pollutant or, if the lines name none, say which they hold
    #[arg(long, value_name = "NAME")]
    pollutant: Option<Pollutant>,
    /// The column of the time; repeat it for a date and a time of day in two columns
    #[arg(long, value_name = "NAME")]
    time_column: Vec<String>,
    /// The column of the station, for a gateway's lines, in place of --station (repeatable)
    #[arg(long, value_name = "NAME")]
    station_column: Vec<String>,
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
    /// The encoding of input that is not UTF-8 and has no byte-order mark, such as windows-1250
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    encoding: Option<&'static Encoding>,
}

fn parse_spool_size(text: &str) -> Result<usize, String> {
    let bytes = Some(quantity::bytes(text)?).filter(|&bytes| bytes >= LEAST_SPOOL_BYTES);
    bytes.ok_or_else(|| format!("a spool needs at least {}K", LEAST_SPOOL_BYTES >> 10))
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    start_log(LogFormat::Text, tracing::Level::INFO);
    let client = args.server.remote()?;
    let folder = args.spool.as_ref().map(|folder| folder.display().to_string());
    let spool = match &args.spool {
        Some(folder) => Spool::open(folder, args.spool_size),
        None => Spool::in_memory(MEMORY_BYTES),
    };
    let spool = spool.map_err(|error| Failure::usage(relay::blame(folder.as_deref(), error)))?;
    let lines = args.lines;
    let options = ReadOptions {
        station: args.station,
        prefix: args.prefix.unwrap_or_default(),
        step: lines.step.flatten(),
        units: lines.unit,
        zone: lines.zone,
        stamps: lines.stamps,
        columns: lines.column,
        pollutant: lines.pollutant,
        time_columns: lines.time_column,
        station_columns: lines.station_column,
        date_order: lines.date_order,
        decimal: lines.decimal,
        missing: lines.missing,
        invalid_flags: lines.invalid_flag,
        encoding: lines.encoding,
        ..ReadOptions::default()
    };
    let patience = args.give_up_after.into_iter();
    let stream =
        client.ingest(patience.fold(IngestOptions::default(), IngestOptions::give_up_after));
    Relay::new(spool, folder).run(io::stdin(), args.columns, options, stream).await
}
