//! `exceed report`.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use super::{ListFlag, norms, source::Source};
use crate::{
    assess::Listing,
    cli::{Failure, failure::warn},
    client::Client,
    report::{Format, Outcome, PeriodTable, sort_worst_first, write_page, write_verdicts},
    wire::{
        assessment::encode_listing,
        proto::{self, assess_response::Kind},
    },
};

/// Tell which stations broke a country's limits, counted as its authority would
///
/// There is a row for each series, year and rule, worst first. A verdict of `fail` still exits 0.
#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A norm that `exceed norms` lists, or a TOML file. Repeat it to set norms side by side
    #[arg(long, value_name = "NAME|FILE", required = true)]
    norm: Vec<PathBuf>,
    /// Only these years, even if they have no data. The default is every year that has some
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(i32).range(1700..=2199))]
    year: Vec<i32>,
    #[command(flatten)]
    list: ListFlag,
    /// Also write a page with a ranking and calendars, which needs no other file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    source: Source,
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    args.html.as_deref().map(check_page_path).transpose()?;
    let client = args.source.client()?;
    // A mistake in a norm is told before the files are read, which takes longer.
    let (choices, norms) = norms::choose(&client, &args.norm).await?;
    let request = proto::AssessRequest {
        series: Some(args.source.select(&client).await?),
        norms: choices,
        years: args.year.clone(),
        listing: encode_listing(Listing::None),
        include_days: args.html.is_some(),
    };
    let mut outcomes = assess(&client, request.clone(), &args.source).await?;
    sort_worst_first(&mut outcomes);
    // The page comes first, since a reader of the table may stop the command at any line.
    if let Some(path) = &args.html {
        let written = File::create(path).map(BufWriter::new).and_then(|mut out| {
            write_page(&mut out, &args.source.describe(), &norms, &outcomes)?;
            out.flush()
        });
        written.map_err(|error| Failure::refused(format!("{}: {error}", path.display())))?;
    }
    match args.list.listing() {
        Listing::None => Ok(write_verdicts(io::stdout(), args.format, &outcomes)?),
        listing => {
            if outcomes.iter().any(Outcome::lacks_data) {
                warn(
                    "some results are incomplete or not assessable; without --list they are shown",
                );
            }
            let listing = encode_listing(listing);
            list(
                &client,
                proto::AssessRequest { listing, include_days: false, ..request },
                args.format,
            )
            .await
        }
    }
}

/// `--html *.csv` would otherwise put the page in place of the first file.
fn check_page_path(path: &Path) -> Result<(), Failure> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let has_content = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
    if has_content && extension != "html" && extension != "htm" {
        let path = path.display();
        return Err(Failure::usage(format!(
            "--html would replace {path}, which is not an .html file"
        )));
    }
    Ok(())
}

async fn assess(
    client: &Client,
    request: proto::AssessRequest,
    source: &Source,
) -> Result<Vec<Outcome>, Failure> {
    let mut responses = client.assess(request).await?;
    let (mut outcomes, mut skipped) = (Vec::<Outcome>::new(), Vec::new());
    while let Some(response) = responses.next().await? {
        match response.kind {
            Some(Kind::Assessment(assessment)) => outcomes.push(assessment.into()),
            Some(Kind::Skipped(series)) => skipped.push(series),
            Some(Kind::Listed(_)) | None => {}
        }
    }
    let accounted = source.account_for(&skipped, !outcomes.is_empty());
    let unnamed = |series: &proto::SkippedSeries| {
        series.metadata.as_ref().is_some_and(|it| it.pollutant.is_empty())
    };
    if source.is_files() && skipped.iter().any(unnamed) {
        warn("--pollutant says what a file measures when the file does not");
    }
    if source.is_files() && outcomes.iter().any(Outcome::lacks_unit) {
        warn("a gas is not assessed until its unit is known: give it with --unit");
    }
    accounted.map(|()| outcomes)
}

async fn list(
    client: &Client,
    request: proto::AssessRequest,
    format: Format,
) -> Result<(), Failure> {
    let mut responses = client.assess(request).await?;
    let (mut table, mut periods) = (PeriodTable::for_verdicts(io::stdout(), format), Vec::new());
    while let Some(response) = responses.next().await? {
        match response.kind {
            Some(Kind::Listed(listed)) => periods.extend(listed.periods),
            Some(Kind::Assessment(assessment)) => {
                table.add_assessed(&assessment.into(), &std::mem::take(&mut periods))?;
            }
            Some(Kind::Skipped(_)) | None => {}
        }
    }
    Ok(table.finish()?)
}
