//! `exceed report`.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use tokio_stream::StreamExt;

use super::{ListFlag, norms, source::SeriesFlags};
use crate::{
    assess::{Finding, Listing, Plan, SeriesResult, Verdict},
    cli::{Failure, failure::warn},
    model::{Pattern, quoted},
    report::{Format, PeriodTable, ReportRow, render_report, sort_worst_first, write_verdicts},
};

/// Tell which stations broke a country's limits, counted as its authority would
///
/// There is a row for each series, year and rule, worst first. A verdict of `fail` still exits 0.
#[derive(clap::Args)]
pub(in crate::cli) struct ReportArgs {
    /// A norm that `exceed norms` lists, or a TOML file. Repeat it to set norms side by side
    #[arg(long, value_name = "NAME|FILE", required = true)]
    norm: Vec<PathBuf>,
    /// Only these years, even if they have no data. The default is every year that has some
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(i16).range(1700..=2199))]
    year: Vec<i16>,
    /// The series of a site's primary instrument, such as '060371103/PM2.5/1d/1' (repeatable)
    ///
    /// The US rules for PM2.5 combine a station's instruments. At each station, the first of these
    /// patterns that matches any of them must match exactly one.
    #[arg(long, value_name = "PATTERN")]
    primary: Vec<Pattern>,
    /// Leave these series out of their sites, as for a NAAQS exclusion (repeatable)
    #[arg(long, value_name = "PATTERN")]
    exclude_instrument: Vec<Pattern>,
    #[command(flatten)]
    list: ListFlag,
    /// Also write a page with a ranking and calendars, which needs no other file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    source: SeriesFlags,
}

pub(super) async fn run(args: ReportArgs) -> Result<(), Failure> {
    args.html.as_deref().map(check_page_path).transpose()?;
    let client = args.source.client()?;
    // A mistake in a norm is told before the files are read, which takes longer.
    let (choices, norms) = norms::choose(&client, &args.norm).await?;
    let pattern = args.source.select(&client, true).await?;
    let years = args.year.iter().copied().collect();
    let plan = Plan {
        norms,
        years,
        listing: Listing::None,
        include_days: args.html.is_some(),
        primary: args.primary.clone(),
        excluded: args.exclude_instrument.clone(),
    };
    let mut findings = client.assess_findings(pattern, &choices, &plan).await?;
    let (mut rows, mut skipped) = (Vec::new(), Vec::new());
    while let Some(SeriesResult { series, metadata, result }) = findings.try_next().await? {
        match result {
            Finding::Result(result) => rows.push(ReportRow { series, metadata, result: *result }),
            Finding::Skipped(result) => skipped.push(SeriesResult { series, metadata, result }),
            Finding::Periods(_) => {}
        }
    }
    let accounted = args.source.account_for(&skipped, !rows.is_empty());
    if args.source.is_files() {
        suggest_flags(&rows, &skipped);
    }
    accounted?;
    check_instruments(&plan, &rows);
    sort_worst_first(&mut rows);
    // The page comes first, since a reader of the table may stop the command at any line.
    if let Some(path) = &args.html {
        let written = fs::write(path, render_report(&args.source.describe(), &plan.norms, &rows));
        written.map_err(|error| Failure::refused(format!("{}: {error}", path.display())))?;
    }
    let listing = args.list.listing();
    if listing == Listing::None {
        return Ok(write_verdicts(io::stdout(), args.format, &rows)?);
    }
    if rows.iter().any(ReportRow::lacks_data) {
        warn("some results are incomplete or not assessable; without --list they are shown");
    }
    let plan = Plan { listing, include_days: false, ..plan };
    let mut findings = client.assess_findings(pattern, &choices, &plan).await?;
    let (mut table, mut periods) =
        (PeriodTable::for_verdicts(io::stdout(), args.format), Vec::new());
    while let Some(SeriesResult { series, metadata, result }) = findings.try_next().await? {
        match result {
            Finding::Periods(listed) => periods.extend(listed),
            Finding::Result(result) => {
                let row = ReportRow { series, metadata, result: *result };
                table.add_assessed(&row, &std::mem::take(&mut periods))?;
            }
            Finding::Skipped(_) => {}
        }
    }
    Ok(table.finish()?)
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

/// Names the flags that would supply what the files left unsaid.
fn suggest_flags(rows: &[ReportRow], skipped: &[SeriesResult<String>]) {
    if skipped.iter().filter_map(|it| it.metadata.as_ref()).any(|it| it.pollutant.is_none()) {
        warn("--pollutant says what a file measures when the file does not");
    }
    if rows.iter().any(ReportRow::lacks_unit) {
        warn("a gas is not assessed until its unit is known: give it with --unit");
    }
}

/// Warns of a pattern that changed nothing, and of sites that may need their primary named.
fn check_instruments(plan: &Plan, rows: &[ReportRow]) {
    let sites = || rows.iter().filter(|row| row.result.rule.options.site);
    let names = || sites().flat_map(|row| row.result.instruments.iter().chain([&row.series]));
    for (flag, patterns) in [("--primary", &plan.primary), ("--exclude-instrument", &plan.excluded)]
    {
        for unused in patterns.iter().filter(|it| !names().any(|name| it.matches(name))) {
            warn(format!("{flag} {} matches no instrument of a site", quoted(&unused.to_string())));
        }
    }
    let mut undecided = sites().map(|row| &row.result).filter(|it| {
        it.verdict == Verdict::Indicative && !it.instruments.is_empty() && !it.rule.indicative
    });
    if let Some(site) = undecided.next() {
        warn(format!(
            "a site with several instruments needs --primary to name one, such as {}",
            quoted(&site.instruments[0])
        ));
    }
}
