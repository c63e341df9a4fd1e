//! `exceed import`.

mod detected;
mod plan;

use std::{io, path::PathBuf};

use plan::ImportPlan;

use super::{
    Failure,
    connect::ServerFlags,
    failure::warn,
    files::{self, FileFlags},
};
use crate::{
    import::{ReadOptions, counted},
    model::{Error, SeriesName},
    report::{Cell, Format, Table},
};

/// Changed values that a refusal spells out.
const CHANGES_SHOWN: usize = 20;

/// Store the readings of CSV files, workbooks or Parquet files on a server
///
/// Each series is named STATION/POLLUTANT/STEP. The files are read and compared with what is stored
/// before anything is written, so a refused file stores nothing. Importing a file again changes
/// nothing, and finishes an import that was interrupted.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The files
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// Show what was detected in the files, and use no server
    #[arg(long)]
    dry_run: bool,
    /// As --dry-run, but print how one table is read, as a file to edit and give to --layout
    #[arg(long)]
    print_layout: bool,
    /// Correct stored values that the files change, and withdraw those that they leave blank
    #[arg(long)]
    replace: bool,
    /// Begin every series' name with this, such as pl/
    #[arg(long, value_name = "TEXT", value_parser = parse_prefix)]
    prefix: Option<String>,
    /// How to print the result
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    #[command(flatten)]
    files: FileFlags,
    #[command(flatten)]
    server: ServerFlags,
}

/// A long name is shortened from its end, which must never reach the prefix that rights hang on.
pub(super) fn parse_prefix(text: &str) -> Result<String, String> {
    const PREFIX_BYTES: usize = 100;
    if text.len() > PREFIX_BYTES {
        return Err(format!("a prefix must have at most {PREFIX_BYTES} bytes"));
    }
    format!("{text}*").parse::<SeriesName>().map_err(|error: Error| error.to_string())?;
    Ok(text.to_owned())
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    let options = ReadOptions { prefix: args.prefix.unwrap_or_default(), ..args.files.options()? };
    if args.print_layout {
        let options = ReadOptions { wants_layout: true, ..options };
        return detected::print_layout(&files::read(&args.paths, &options)?);
    } else if args.dry_run {
        let found = files::read(&args.paths, &options)?;
        return Ok(detected::print(&found, args.format)?);
    }
    let client = args.server.remote()?;
    let found = files::read(&args.paths, &options)?;
    let bar = files::progress("Comparing", found.series.len());
    let mut plans = Vec::new();
    for series in found.series {
        plans.push(ImportPlan::new(series, &client).await?);
        bar.inc(1);
    }
    drop(bar);
    if !args.replace {
        refuse_changes(&plans, args.format)?;
    }
    warn_of_differences(&plans, args.replace);
    let uploads = plans.iter().filter_map(|plan| plan.upload(args.replace));
    let unfinished = |error: Error| {
        Error::new(error.reason(), format!("{error}; to store the rest, run the import again"))
    };
    files::upload(uploads.collect(), &client).await.map_err(unfinished)?;
    for plan in &plans {
        plan.invalidate(args.replace, &client).await.map_err(unfinished)?;
    }
    Ok(print_summary(&plans, args.replace, args.format)?)
}

fn refuse_changes(plans: &[ImportPlan], format: Format) -> Result<(), Failure> {
    let changes = || plans.iter().flat_map(|plan| plan.changed.iter().map(|it| (&plan.series, it)));
    let count = changes().count();
    if count == 0 {
        return Ok(());
    }
    let mut message = format!(
        "the files change {}, so nothing was stored; --replace corrects them",
        counted(count, "stored value")
    );
    for (series, change) in changes().take(CHANGES_SHOWN) {
        let (name, time) = (&series.name, series.spell(change.time));
        message += &format!("\n  {name} at {time}: stored {}, now {}", change.stored, change.new);
    }
    if count > CHANGES_SHOWN {
        message += &format!("\n  and {} more; --format csv lists them all", count - CHANGES_SHOWN);
    }
    if !matches!(format, Format::Table) {
        let mut table =
            Table::new(io::stdout().lock(), format, &["series", "time", "stored", "new"]);
        let listed = changes().try_for_each(|(series, change)| {
            let (stored, new) = (change.stored.value(), change.new.value());
            table.row([
                Cell::text(&series.name),
                series.spell(change.time).into(),
                stored.into(),
                new.into(),
            ])
        });
        // The refusal stands whether or not anyone reads the list to its end.
        listed.and_then(|()| table.finish()).ok();
    }
    Err(Failure::refused(message))
}

fn warn_of_differences(plans: &[ImportPlan], replace: bool) {
    if let Some(plan) = plans.iter().find(|plan| !plan.zone_agrees) {
        let name = &plan.series.name;
        warn(format_args!("{name} keeps its stored zone, though these files suggest another"));
    }
    let mut blanked =
        plans.iter().flat_map(|plan| plan.blanked.iter().map(|it| (&plan.series, it)));
    if let Some((series, &time)) = blanked.next().filter(|_| !replace) {
        warn(format_args!(
            "kept {} where the files have none, the first in {} at {}; --replace withdraws them",
            counted(1 + blanked.count(), "stored value"),
            series.name,
            series.spell(time)
        ));
    }
}

fn print_summary(plans: &[ImportPlan], replace: bool, format: Format) -> io::Result<()> {
    let columns = ["series", "added", "unchanged", "replaced", "withdrawn"];
    let mut table = Table::new(io::stdout().lock(), format, &columns);
    for plan @ ImportPlan { series, added, changed, blanked, .. } in plans {
        let unchanged = plan.unchanged();
        let counts =
            [added.len(), unchanged, changed.len(), if replace { blanked.len() } else { 0 }];
        table.row([Cell::text(&series.name)].into_iter().chain(counts.map(Cell::from)))?;
    }
    table.finish()
}
