//! `exceed series`.

use std::io;

use super::{Failure, connect::ServerFlags, export::local_time};
use crate::{
    model::SeriesInfo,
    model::{Metadata, SeriesName},
    report::{Cell, Format, Table},
};

/// List, show or delete the series on a server
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Subcommand)]
enum Action {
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
    /// Delete series for good
    Delete {
        /// Exact names, not patterns
        #[arg(required = true, value_name = "NAME")]
        names: Vec<SeriesName>,
    },
}

const COLUMNS: [&str; 12] = [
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
];
/// How many of them a list has room for on a terminal.
const BRIEF: usize = 6;

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    let client = args.server.remote()?;
    match args.action {
        Action::List { pattern, format } => print(&client.list_series(&pattern).await?, format)?,
        Action::Show { name, format: Format::Table } => {
            let cells = cells(&client.get_series(&name).await?);
            let mut table = Table::new(io::stdout(), Format::Table, &["field", "value"]);
            for (field, cell) in COLUMNS.into_iter().zip(cells) {
                cell.into_iter().try_for_each(|text| table.row([field.into(), text.into()]))?;
            }
            table.finish()?;
        }
        Action::Show { name, format } => print(&[client.get_series(&name).await?], format)?,
        Action::Delete { names } => {
            // A mistyped name stops the command before anything is gone.
            for name in &names {
                client.get_series(name).await?;
            }
            for name in &names {
                client.delete_series(name).await?;
            }
        }
    }
    Ok(())
}

fn print(all: &[SeriesInfo], format: Format) -> io::Result<()> {
    let columns = if format == Format::Table { &COLUMNS[..BRIEF] } else { &COLUMNS };
    let mut table = Table::new(io::stdout(), format, columns);
    for info in all {
        let row = columns.iter().zip(cells(info)).map(|(&column, text)| match (column, text) {
            ("length" | "present", Some(number)) => Cell::number(number),
            (_, text) => text.into(),
        });
        table.row(row)?;
    }
    table.finish()
}

fn cells(info: &SeriesInfo) -> [Option<String>; 12] {
    fn text(field: &Option<impl ToString>) -> Option<String> {
        field.as_ref().map(ToString::to_string)
    }
    let Metadata { station, pollutant, unit, step, zone, stamps } =
        info.metadata.clone().unwrap_or_default();
    // A spreadsheet would take a bare offset for a formula.
    let zone_name = text(&zone)
        .map(|name| if name.starts_with(['+', '-']) { format!("UTC{name}") } else { name });
    [
        Some(info.name.to_string()),
        Some(info.len.to_string()),
        Some(info.present.to_string()),
        info.first_time.map(|time| local_time(time, zone.as_ref())),
        info.last_time.map(|time| local_time(time, zone.as_ref())),
        text(&unit),
        station,
        text(&pollutant),
        text(&step),
        zone_name,
        text(&stamps),
        Some(info.id.clone()),
    ]
}
