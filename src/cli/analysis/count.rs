//! `exceed count`.

use std::io;

use jiff::{
    Span, Timestamp,
    civil::{Date, DateTime},
    fmt::temporal::Pieces,
};
use tokio_stream::StreamExt;

use super::{ListFlag, source::SeriesFlags};
use crate::{
    assess::{Bound, Finding, Listing, Percent, Period, Question, SeriesResult},
    cli::Failure,
    model::{Decimal, Time},
    report::{Format, PeriodTable, write_counts},
};

/// Count the readings, hours, days or months above a threshold
///
/// Nothing is rounded, so this is not the number that an authority publishes: for that, see
/// `exceed report`. `valid` tells how many periods had enough data to be counted at all.
#[derive(clap::Args)]
pub(in crate::cli) struct CountArgs {
    /// The threshold, in the unit of the series. A value equal to it is not above it
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    above: Decimal,
    /// What to count
    #[arg(long, value_enum, value_name = "PERIOD", default_value = "reading")]
    per: Period,
    /// How much of a period must be there for it to be valid
    #[arg(long, value_name = "PERCENT", default_value_t = Percent::USUAL_CAPTURE)]
    capture: Percent,
    /// Start here: 2024, 2024-03, 2024-03-01 or 2024-03-01T06:00
    ///
    /// It is read on each series' own clock, unless it ends in Z or an offset. Only periods that
    /// lie wholly between --from and --to are counted.
    #[arg(long, value_name = "DATE", value_parser = |text: &str| bound(text, false))]
    from: Option<Bound>,
    /// End here. A bare year, month or date is included; a time is not
    #[arg(long, value_name = "DATE", value_parser = |text: &str| bound(text, true))]
    to: Option<Bound>,
    /// Combine the series in each period, and count that
    #[arg(long, value_enum, value_name = "HOW")]
    across: Option<Aggregate>,
    #[command(flatten)]
    list: ListFlag,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    source: SeriesFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Aggregate {
    /// The mean of the series that are valid in the period
    Mean,
}

pub(super) async fn run(args: CountArgs) -> Result<(), Failure> {
    let CountArgs { above: threshold, per: period, capture, from: start, to: end, .. } = args;
    if start.zip(end).is_some_and(|(start, end)| end == start || end.is_before(start)) {
        return Err(Failure::usage("--to must not be before --from"));
    }
    let question =
        Question { period, threshold, capture, start, end, listing: args.list.listing() };
    let client = args.source.client()?;
    let pattern = args.source.select(&client, period != Period::Reading).await?;
    let mut findings = client.count_findings(pattern, &question, args.across.is_some()).await?;

    let mut periods = PeriodTable::for_counts(io::stdout(), args.format);
    let (mut counts, mut skipped) = (Vec::new(), Vec::new());
    while let Some(SeriesResult { series, metadata, result }) = findings.try_next().await? {
        match result {
            Finding::Periods(listed) => periods.add_counted(&series, &listed)?,
            Finding::Result(count) => {
                counts.push(SeriesResult { series, metadata, result: *count })
            }
            Finding::Skipped(result) => skipped.push(SeriesResult { series, metadata, result }),
        }
    }
    args.source.account_for(&skipped, !counts.is_empty())?;
    Ok(match question.listing {
        Listing::None => write_counts(io::stdout(), args.format, counts),
        _ => periods.finish(),
    }?)
}

/// With `is_end`, a year, month or date gives the midnight after it.
pub(in crate::cli) fn bound(text: &str, is_end: bool) -> Result<Bound, &'static str> {
    let calendar = |first_day: String, length: Span| {
        let date: Date = first_day.parse().ok()?;
        Bound::local(if is_end { date.checked_add(length).ok()? } else { date }.into())
    };
    let moment = || match Pieces::parse(text).ok()? {
        pieces if pieces.offset().is_some() => {
            Time::try_from(text.parse::<Timestamp>().ok()?).ok().map(Bound::Instant)
        }
        pieces if pieces.time_zone_annotation().is_some() => None,
        pieces => match pieces.time() {
            Some(time) => Bound::local(DateTime::from_parts(pieces.date(), time)),
            None => calendar(text.to_owned(), Span::new().days(1)),
        },
    };
    let bound = match text.len() {
        4 => calendar(format!("{text}-01-01"), Span::new().years(1)),
        7 => calendar(format!("{text}-01"), Span::new().months(1)),
        _ => moment(),
    };
    bound.ok_or("expected a form such as 2024-03-01 or 2024-03-01T06:00, from 1700 to 2199")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_end_includes_the_whole_of_a_bare_date_month_or_year() {
        let local = |text: &str| Ok(Bound::Local(text.parse().unwrap()));
        for (text, start, end) in [
            ("2199", "2199-01-01", "2200-01-01"),
            ("2024-02", "2024-02-01", "2024-03-01"),
            ("2024-02-29", "2024-02-29", "2024-03-01"),
            ("2024-02-29 06:30", "2024-02-29T06:30", "2024-02-29T06:30"),
        ] {
            assert_eq!((bound(text, false), bound(text, true)), (local(start), local(end)));
        }
    }

    #[test]
    fn an_offset_makes_an_instant_and_is_never_ignored() {
        assert_eq!(bound("2024-03-01T01:00+01:00", true), bound("2024-03-01T00:00Z", false));
        for text in ["2024-03-01T01:00[Europe/Warsaw]", "01/02/2024", "2023-02-29", "9999", ""] {
            assert!(bound(text, true).is_err(), "{text}");
        }
    }
}
