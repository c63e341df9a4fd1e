//! `exceed stream`.

use std::{io, time::Duration};

use super::{
    Failure,
    connect::ServerFlags,
    failure::warn,
    quantity,
    serve::{LogFormat, start_log},
    solve::{STANDARD_INPUT, failure, print, standard_input},
};
use crate::{
    client::StreamOptions,
    judge::{self, BadInput, Lines, OnlineInput, SolveError},
    model::SeriesName,
};

/// Store a sensor's readings from standard input, and answer its queries
///
/// Each line holds one number. One with a decimal point is a reading, a whole number is a query k,
/// and -1 or the end of the input ends the run. After a failure it reconnects and resumes by
/// itself. It exits with 0 only when every reading is acknowledged.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The series to add to; its first reading creates it
    #[arg(long, value_name = "NAME", env = "EXCEED_SERIES")]
    series: SeriesName,
    /// The position of the first reading, which makes it safe to send a file again
    ///
    /// By default readings go after those that are stored.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    first_position: Option<u64>,
    /// Store a line that cannot be read as a missing reading, warn, and go on
    #[arg(long, env = "EXCEED_INVALID_AS_MISSING", value_parser = clap::builder::BoolishValueParser::new())]
    invalid_as_missing: bool,
    /// Stop after failing for this long: seconds, a time such as 5m, or never
    ///
    /// By default the first connection is tried for 10 s, and later ones for ever.
    #[arg(long, value_name = "TIME", env = "EXCEED_GIVE_UP_AFTER", value_parser = quantity::duration)]
    give_up_after: Option<Duration>,
    #[command(flatten)]
    server: ServerFlags,
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    start_log(LogFormat::Text, tracing::Level::INFO);
    let input =
        standard_input().map_err(|error| Failure::refused(format!("{STANDARD_INPUT}: {error}")))?;
    let report: fn(&BadInput) = |bad| warn(format!("{STANDARD_INPUT}: {bad}; stored as missing"));
    let on_invalid = args.invalid_as_missing.then_some(report);
    let lines = Lines::new(input);
    let online = OnlineInput {
        live: !lines.is_regular(),
        lines,
        on_invalid,
        on_only_queries: Some(explain_format),
    };

    let mut options = StreamOptions::default();
    if let Some(position) = args.first_position {
        options = options.first_position(position);
    }
    if let Some(patience) = args.give_up_after {
        options = options.give_up_after(patience);
    }
    let stream = args.server.remote()?.observe_series(args.series.as_str(), options).await?;
    judge::feed(online, stream, print).await.map_err(|error| match error {
        // Quietly, but not with 0: the rest of the input is not stored.
        SolveError::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => Failure::SILENT,
        error => failure(&STANDARD_INPUT, error),
    })
}

fn explain_format() {
    warn(format!(
        "{STANDARD_INPUT}: so far there are only whole numbers, which are queries and are not \
         stored. A reading needs a decimal point and a line of its own: write 41.0, not 41"
    ));
}
