//! `exceed series`.

use std::io::{self, Write};

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::{
    Failure,
    analysis::parse_bound,
    connect::ServerFlags,
    export::{field_text, local_time},
    files::{parse_step, stamps_parser},
    invalidate::instant,
};
use crate::{
    assess::Bound,
    import::counted,
    model::{
        HistoryEntry, Metadata, MetadataField, Operation, Pollutant, SeriesInfo, SeriesName,
        Stamps, Step, Time, Unit, Upkeep, Zone,
    },
    report::{Cell, Format, Table},
};

/// List, show, correct, trim or delete the series on a server
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: SeriesCommand,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Subcommand)]
enum SeriesCommand {
    /// List series in the order of their names
    List {
        /// Which names: * is any text, ? is one character
        #[arg(default_value = "*")]
        pattern: String,
        /// How to print them
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Show all that is known of one series
    Show {
        /// The name of the series
        name: SeriesName,
        /// How to print it
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// List who invalidated, corrected or trimmed readings or changed the metadata, when and why
    History {
        /// The name of the series
        name: SeriesName,
        /// How to print it
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Correct the metadata of a timed series. No stamp or value is converted
    Set {
        /// The name of the series
        name: SeriesName,
        #[command(flatten)]
        fields: MetadataFlags,
        /// Why, for the history
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Delete the old readings of a timed series for good
    Trim {
        /// The name of the series
        name: SeriesName,
        /// Keep the readings from here on: 2024, 2024-03, 2024-03-01 or 2024-03-01T06:00
        ///
        /// It is read on the series' own clock, unless it ends in Z or an offset.
        #[arg(long, value_name = "DATE", value_parser = |text: &str| parse_bound(text, false))]
        before: Bound,
        /// Why, for the history
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Show how many readings it would delete, and delete nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Delete series for good
    Delete {
        /// Exact names, not patterns
        #[arg(required = true, value_name = "NAME")]
        names: Vec<SeriesName>,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct MetadataFlags {
    /// The station's code
    #[arg(long, value_name = "CODE", value_parser = Metadata::check_station)]
    station: Option<String>,
    /// The pollutant, such as PM10
    #[arg(long, value_name = "NAME")]
    pollutant: Option<Pollutant>,
    /// The unit that the readings are in, such as ug/m3
    #[arg(long)]
    unit: Option<Unit>,
    /// The time that one reading stands for, such as 15min, 1h or 1d
    #[arg(long, value_parser = parse_step)]
    step: Option<Step>,
    /// Where days begin: +01:00 or Europe/Warsaw
    #[arg(long, allow_hyphen_values = true)]
    zone: Option<Zone>,
    /// Which end of its interval a reading's time marks
    #[arg(long, value_name = "WHICH", value_parser = stamps_parser())]
    stamps: Option<Stamps>,
    /// Remove a field; without a step the series is irregular (repeatable)
    #[arg(long, value_name = "FIELD", value_parser = field_parser())]
    unset: Vec<MetadataField>,
}

fn field_parser() -> impl TypedValueParser<Value = MetadataField> {
    PossibleValuesParser::new(MetadataField::ALL.map(MetadataField::as_str))
        .map(|name| MetadataField::named(&name).expect("it is one of the names"))
}

impl MetadataFlags {
    fn operation(self) -> Result<Operation, Failure> {
        let Self { station, pollutant, unit, step, zone, stamps, mut unset } = self;
        let metadata = Metadata { station, pollutant, unit, step, zone, stamps };
        let is_given = |field: &MetadataField| field.text(&metadata).is_some();
        if let Some(name) = unset.iter().find(|it| is_given(it)).map(|it| it.as_str()) {
            return Err(Failure::usage(format!("--{name} contradicts --unset {name}")));
        }
        unset.extend(MetadataField::ALL.into_iter().filter(is_given));
        Ok(Operation::Set(metadata, unset))
    }
}

const COLUMNS: [&str; 13] = [
    "series",
    "length",
    "present",
    "first",
    "last",
    "unit",
    "station",
    "pollutant",
    "step",
    "zone",
    "stamps",
    "id",
    "invalidated",
];
/// How many of them a list has room for on a terminal.
const BRIEF: usize = 6;

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    let client = args.server.remote()?;
    match args.action {
        SeriesCommand::List { pattern, format } => {
            print(&client.list_series(&pattern).await?, format)?
        }
        SeriesCommand::Show { name, format } => show(client.get_series(&name).await?, format)?,
        SeriesCommand::History { name, format } => {
            let zone = client.get_series(&name).await?.metadata.and_then(|it| it.zone);
            print_history(&client.read_history(&name).await?, zone.as_ref(), format)?;
        }
        SeriesCommand::Set { name, fields, reason } => {
            client.upkeep(&name, &upkeep(fields.operation()?, reason, false)?).await?;
            show(client.get_series(&name).await?, Format::Table)?;
        }
        SeriesCommand::Trim { name, before, reason, dry_run } => {
            let zone = client.get_series(&name).await?.metadata.and_then(|it| it.zone);
            let before = instant(before, zone.as_ref());
            let trim = upkeep(Operation::Trim(before), reason, dry_run)?;
            let readings = counted(client.upkeep(&name, &trim).await?, "reading");
            let verb = if dry_run { "would delete" } else { "deleted" };
            let before = local_time(before, zone.as_ref());
            writeln!(io::stdout(), "{verb} {readings} before {before}")?;
        }
        SeriesCommand::Delete { names } => {
            // A mistyped name stops the command before anything is gone. Damage does not.
            for name in &names {
                if let Err(error) = client.get_series(name).await
                    && error.reason() != crate::model::Reason::Storage
                {
                    return Err(error.into());
                }
            }
            for name in &names {
                client.delete_series(name).await?;
            }
        }
    }
    Ok(())
}

fn upkeep(operation: Operation, reason: Option<String>, dry_run: bool) -> Result<Upkeep, Failure> {
    let reason = Upkeep::check_reason(&reason.unwrap_or_default()).map_err(Failure::usage)?;
    Ok(Upkeep { operation, reason, dry_run })
}

fn show(info: SeriesInfo, format: Format) -> io::Result<()> {
    if format != Format::Table {
        return print(&[info], format);
    }
    let mut table = Table::new(io::stdout(), format, &["field", "value"]);
    for (field, cell) in COLUMNS.into_iter().zip(cells(&info)) {
        let cell = cell.filter(|_| field != "invalidated" || info.invalidated > 0);
        cell.into_iter().try_for_each(|text| table.row([field.into(), text.into()]))?;
    }
    table.finish()
}

fn print(all: &[SeriesInfo], format: Format) -> io::Result<()> {
    let columns = if format == Format::Table { &COLUMNS[..BRIEF] } else { &COLUMNS };
    let mut table = Table::new(io::stdout(), format, columns);
    for info in all {
        let row = columns.iter().zip(cells(info)).map(|(&column, text)| match (column, text) {
            ("length" | "present" | "invalidated", Some(number)) => Cell::number(number),
            (_, text) => text.into(),
        });
        table.row(row)?;
    }
    table.finish()
}

fn cells(info: &SeriesInfo) -> [Option<String>; 13] {
    let metadata = info.metadata.clone().unwrap_or_default();
    let [station, pollutant, unit, step, zone, stamps] =
        MetadataField::ALL.map(|field| field_text(field, &metadata));
    let spell = |time| local_time(time, metadata.zone.as_ref());
    [
        Some(info.name.to_string()),
        Some(info.len.to_string()),
        Some(info.present.to_string()),
        info.first_time.map(spell),
        info.last_time.map(spell),
        unit,
        station,
        pollutant,
        step,
        zone,
        stamps,
        Some(info.id.clone()),
        Some(info.invalidated.to_string()),
    ]
}

fn print_history(entries: &[HistoryEntry], zone: Option<&Zone>, format: Format) -> io::Result<()> {
    let columns = [
        "number", "time", "token", "action", "from", "to", "readings", "reason", "change", "until",
    ];
    let spell = |time| local_time(time, zone);
    let to_the_second = |time: Time| {
        let seconds = i128::from(time.timestamp().as_second());
        spell(Time::from_nanos(seconds * 1_000_000_000).unwrap_or(time))
    };
    let mut table = Table::new(io::stdout(), format, &columns);
    for entry in entries {
        table.row([
            entry.number.into(),
            to_the_second(entry.time).into(),
            Cell::text(&entry.token),
            entry.action.as_str().into(),
            entry.range.start.map(spell).into(),
            entry.range.end.map(spell).into(),
            entry.metadata.is_none().then_some(entry.reading_count).into(),
            Cell::text(&entry.reason),
            entry.metadata.as_deref().map(difference).into(),
            (entry.last_time != entry.time).then(|| to_the_second(entry.last_time)).into(),
        ])?;
    }
    table.finish()
}

/// Such as `unit: ppb to µg/m³, step: none to 1 h`.
fn difference(both: &[Metadata; 2]) -> String {
    let changes = MetadataField::ALL.into_iter().filter_map(|field| {
        let [old, new] = both.each_ref().map(|metadata| field_text(field, metadata));
        let [from, to] = [&old, &new].map(|text| text.as_deref().unwrap_or("none"));
        (old != new).then(|| format!("{}: {from} to {to}", field.as_str()))
    });
    changes.collect::<Vec<_>>().join(", ")
}
