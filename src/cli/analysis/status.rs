//! `exceed status` and `exceed watch`.

use std::{io, path::PathBuf, time::Duration};

use super::{norms, parse_bound, source::some_of};
use crate::{
    assess::{Bound, NormChoice, StatusPlan},
    cli::{
        Failure,
        connect::ServerFlags,
        failure::warn,
        quantity,
        serve::{LogFormat, start_log},
    },
    model::{Pattern, Step, quoted},
    report::{Format, StatusFeed, write_status},
};

#[derive(clap::Args)]
struct StatusFlags {
    /// A norm that `exceed norms` lists, or a TOML file (repeatable)
    #[arg(long, value_name = "NAME|FILE", required = true)]
    norm: Vec<PathBuf>,
    /// Only these series: a name, in which * is any text and ? is one character
    #[arg(long, value_name = "PATTERN", default_value = "*")]
    series: Pattern,
    /// A series is silent once its last reading ended this long ago, such as 30min or 2d
    ///
    /// The default is three of the series' steps, and at least an hour.
    #[arg(long, value_name = "TIME", value_parser = patience)]
    silent_after: Option<Step>,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    server: ServerFlags,
}

/// Tell which stations are in an alert, are using up their allowance, or have gone quiet
///
/// There is a row for each stored series and rule, worst first, for the running year. Any state
/// exits 0.
#[derive(clap::Args)]
pub(in crate::cli) struct StatusArgs {
    /// As of this moment, without later readings: 2024-03-01T06:00Z
    ///
    /// Without an offset it is on each series' own clock, and a bare date is its first moment.
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_bound(text, false))]
    at: Option<Bound>,
    #[command(flatten)]
    flags: StatusFlags,
}

/// Print the status, and then each row whose state changes or that falls silent
///
/// It reconnects by itself, and then prints what has changed meanwhile. With --format json there is
/// one object a line.
#[derive(clap::Args)]
pub(in crate::cli) struct WatchArgs {
    /// Stop after failing for this long: seconds, a time such as 5m, or never
    ///
    /// By default the first connection is tried for 10 s, and later ones for ever.
    #[arg(long, value_name = "TIME", env = "EXCEED_GIVE_UP_AFTER", value_parser = quantity::duration)]
    give_up_after: Option<Duration>,
    #[command(flatten)]
    flags: StatusFlags,
}

fn patience(text: &str) -> Result<Step, &'static str> {
    let nanos = quantity::duration(text).ok().map(|it| it.as_nanos() as i128);
    let step = nanos.and_then(|nanos| Step::from_nanos(nanos).ok());
    step.ok_or("expected a time such as 30min, 2h or 3d, above zero and up to 366d")
}

impl StatusFlags {
    /// The server reads the norms, so the plan has none.
    fn plan(&self, at: Option<Bound>) -> Result<(Vec<NormChoice>, StatusPlan), Failure> {
        let (pattern, silent_after) = (self.series.clone(), self.silent_after);
        Ok((
            norms::choices(&self.norm)?,
            StatusPlan { norms: Vec::new(), pattern, at, silent_after },
        ))
    }

    fn warn_of_no_rows(&self) {
        warn(format!(
            "no series that matches {} has a rule in these norms; `exceed series list` shows the series and their pollutants",
            quoted(&self.series.to_string())
        ));
    }
}

pub(super) async fn status(StatusArgs { at, flags }: StatusArgs) -> Result<(), Failure> {
    let (choices, plan) = flags.plan(at)?;
    let client = flags.server.remote()?;
    let rows = client.status_rows(&choices, &plan).await;
    let rows = rows.map_err(|error| norms::blame(&flags.norm, &choices, error))?;
    if rows.is_empty() {
        flags.warn_of_no_rows();
    }
    let all = client.list_series(&flags.series.to_string()).await?;
    let left_out = all.iter().filter(|series| series.lacks_pollutant());
    let left_out = Vec::from_iter(left_out.map(|series| quoted(series.name.as_str())));
    if !left_out.is_empty() {
        warn(format!(
            "left out {}: no known pollutant; `exceed series set --pollutant` gives one",
            some_of(&left_out)
        ));
    }
    Ok(write_status(io::stdout(), flags.format, &rows)?)
}

pub(super) async fn watch(WatchArgs { give_up_after, flags }: WatchArgs) -> Result<(), Failure> {
    start_log(LogFormat::Text, tracing::Level::INFO);
    let (choices, plan) = flags.plan(None)?;
    let mut watch = flags.server.remote()?.watch(&choices, &plan, give_up_after);
    let (mut feed, mut is_first) = (StatusFeed::new(io::stdout(), flags.format), true);
    loop {
        let news =
            watch.next().await.map_err(|error| norms::blame(&flags.norm, &choices, error))?;
        if std::mem::take(&mut is_first) && news.changed.is_empty() {
            flags.warn_of_no_rows();
        }
        feed.write(&news.removed, &news.changed)?;
    }
}
