//! `exceed invalidate`.

use std::io::{self, Write};

use super::{Failure, analysis::parse_bound, connect::ServerFlags, export::local_time};
use crate::{
    assess::Bound,
    import::counted,
    model::{Operation, SeriesName, Time, TimeRange, Upkeep, Zone},
};

/// Take a range of readings out of every count, and keep their raw values
///
/// Readings that arrive in the range later are invalid too. `exceed series history` lists what was
/// invalidated, and `exceed export` has the raw values.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The name of a timed series
    series: SeriesName,
    /// Start here: 2024, 2024-03, 2024-03-01 or 2024-03-01T06:00
    ///
    /// It is read on the series' own clock, unless it ends in Z or an offset.
    #[arg(long, value_name = "DATE", value_parser = |text: &str| parse_bound(text, false))]
    #[arg(required_unless_present_any = ["to", "undo"])]
    from: Option<Bound>,
    /// End here. A bare year, month or date is included; a time is not
    ///
    /// Without it, all readings still to come are invalid as well, until an --undo.
    #[arg(long, value_name = "DATE", value_parser = |text: &str| parse_bound(text, true))]
    to: Option<Bound>,
    /// Why, for the history
    #[arg(long, value_name = "TEXT", required_unless_present_any = ["undo", "dry_run"])]
    reason: Option<String>,
    /// Make the range valid again, and restore its values
    #[arg(long)]
    undo: bool,
    /// Show how many readings it would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    server: ServerFlags,
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    let reason = Upkeep::check_reason(&args.reason.unwrap_or_default()).map_err(Failure::usage)?;
    let client = args.server.remote()?;
    let zone = client.get_series(&args.series).await?.metadata.and_then(|it| it.zone);
    let start = args.from.map(|bound| instant(bound, zone.as_ref()));
    // The midnight that ends the last year is no time, and nothing lies past it.
    let end = args.to.map(|bound| instant(bound, zone.as_ref())).filter(|&end| end < Time::MAX);
    if start.zip(end).is_some_and(|(start, end)| end <= start) {
        return Err(Failure::usage("--to must be after --from"));
    }
    let range = TimeRange { start, end };
    let operation = if args.undo { Operation::Undo(range) } else { Operation::Invalidate(range) };
    let upkeep = Upkeep { operation, reason, dry_run: args.dry_run };
    let count = client.upkeep(&args.series, &upkeep).await?;
    let verb = match (args.undo, args.dry_run) {
        (false, false) => "invalidated",
        (false, true) => "would invalidate",
        (true, false) => "restored",
        (true, true) => "would restore",
    };
    let spell = |time| local_time(time, zone.as_ref());
    let from = start.map_or("the start".to_owned(), spell);
    let to = match end {
        Some(end) => format!("up to {}", spell(end)),
        None if args.undo => "on".to_owned(),
        None => "on, and all that are still to come".to_owned(),
    };
    Ok(writeln!(io::stdout(), "{verb} {} from {from} {to}", counted(count, "reading"))?)
}

/// `bound` on the clock of a series in `zone`, held within the years that a time can have.
pub(super) fn instant(bound: Bound, zone: Option<&Zone>) -> Time {
    let nanos = bound.instant(zone.unwrap_or(&Zone::utc()).rules());
    Time::from_nanos(nanos.into()).unwrap_or(if nanos < 0 { Time::MIN } else { Time::MAX })
}
