//! The requests to count and to assess.

use std::collections::BTreeSet;

use jiff::{civil::DateTime, fmt::temporal::Pieces};

use super::{
    fields::{LISTINGS, PERIODS, encode_enum, parse_enum},
    norms::{encode_choices, parse_required_norms},
};
use crate::{
    assess::{Bound, NormChoice, Percent, Period, Plan, Question, limits},
    model::{Error, Pattern, Reason, Result, Selection, limits::check, quoted},
    wire::{
        encode_time, invalid, parse_time,
        proto::{
            self,
            count_periods_above_request::{End, Start},
        },
    },
};

pub(crate) fn parse_selection(selection: Option<&proto::Selection>) -> Result<Selection> {
    let (names, pattern) = selection.map_or((&[][..], ""), |s| (&s.names, &s.pattern));
    if names.is_empty() == pattern.is_empty() {
        return Err(invalid("series needs either names or a pattern"));
    }
    if names.is_empty() {
        return pattern.parse().map(Selection::Pattern);
    }
    check(names.len(), limits::NAMES_PER_CALL, "names of series")?;
    let parse = |(at, name): (usize, &String)| {
        name.parse().map_err(|error: Error| error.at("series.names", at))
    };
    let names: BTreeSet<_> = names.iter().enumerate().map(parse).collect::<Result<_>>()?;
    Ok(Selection::Names(names.into_iter().collect()))
}

pub(super) fn parse_local(text: &str) -> Result<Bound> {
    // A civil time would be parsed from text with an offset too, and the offset ignored.
    let pieces = Pieces::parse(text).ok();
    let civil = pieces.filter(|p| p.offset().is_none() && p.time_zone_annotation().is_none());
    let local = civil.map(|p| DateTime::from_parts(p.date(), p.time().unwrap_or_default()));
    local.and_then(Bound::local).ok_or_else(|| {
        let wanted = "a local date or time such as 2024-03-01T06:00, in the years 1700 to 2199";
        Error::new(Reason::InvalidTime, format!("expected {wanted}, found {}", quoted(text)))
    })
}

/// The question, and whether it is about the mean across the series.
pub(crate) fn parse_question(
    request: &proto::CountPeriodsAboveRequest,
) -> Result<(Question, bool)> {
    let start = request.start.as_ref().map(|start| match start {
        Start::StartTime(time) => parse_time(*time).map(Bound::Instant),
        Start::LocalStart(text) => parse_local(text),
    });
    let end = request.end.as_ref().map(|end| match end {
        End::EndTime(time) => parse_time(*time).map(Bound::Instant),
        End::LocalEnd(text) => parse_local(text),
    });
    let (start, end) = (start.transpose()?, end.transpose()?);
    if start.zip(end).is_some_and(|(start, end)| end.is_before(start)) {
        return Err(Error::new(Reason::InvalidRange, "the range ends before it starts"));
    }
    let capture = match request.capture_percent.as_str() {
        "" => Percent::USUAL_CAPTURE,
        text => text.parse().map_err(|message| Error::new(Reason::InvalidDecimal, message))?,
    };
    let across = proto::Across::try_from(request.across)
        .map_err(|_| invalid(format!("unknown across {}", request.across)))?;
    let period = parse_enum(&PERIODS, request.period, "period")?;
    if period == Period::EightHours {
        return Err(invalid("only a rule can have the period of 8 hours; count the day's maximum"));
    }
    let question = Question {
        period,
        threshold: request.threshold.parse()?,
        capture,
        start,
        end,
        listing: parse_enum(&LISTINGS, request.listing, "listing")?,
    };
    Ok((question, across == proto::Across::Mean))
}

pub(crate) fn encode_period(period: Period) -> i32 {
    encode_enum(&PERIODS, period)
}

pub(crate) fn encode_question(
    pattern: &str,
    question: &Question,
    across: bool,
) -> proto::CountPeriodsAboveRequest {
    proto::CountPeriodsAboveRequest {
        series: Some(proto::Selection { pattern: pattern.to_owned(), names: Vec::new() }),
        period: encode_period(question.period),
        threshold: question.threshold.to_string(),
        capture_percent: question.capture.to_string(),
        start: question.start.map(|start| match start {
            Bound::Instant(time) => Start::StartTime(encode_time(time)),
            Bound::Local(local) => Start::LocalStart(local.to_string()),
        }),
        end: question.end.map(|end| match end {
            Bound::Instant(time) => End::EndTime(encode_time(time)),
            Bound::Local(local) => End::LocalEnd(local.to_string()),
        }),
        across: if across { proto::Across::Mean } else { proto::Across::Unspecified }.into(),
        listing: encode_enum(&LISTINGS, question.listing),
    }
}

pub(crate) fn parse_plan(request: &proto::AssessRequest) -> Result<Plan> {
    let year = |(at, &year): (usize, &i32)| {
        i16::try_from(year).ok().filter(|year| limits::YEARS.contains(year)).ok_or_else(|| {
            let message = format!("expected a year from 1700 to 2199, found {year}");
            Error::new(Reason::InvalidTime, message).at("years", at)
        })
    };
    Ok(Plan {
        norms: parse_required_norms(&request.norms)?,
        years: request.years.iter().enumerate().map(year).collect::<Result<_>>()?,
        listing: parse_enum(&LISTINGS, request.listing, "listing")?,
        include_days: request.include_days,
        primary: parse_patterns(&request.primary_patterns, "primary_patterns")?,
        excluded: parse_patterns(&request.excluded_patterns, "excluded_patterns")?,
    })
}

fn parse_patterns(texts: &[String], field: &'static str) -> Result<Vec<Pattern>> {
    check(texts.len(), limits::PATTERNS_PER_CALL, "patterns of instruments")?;
    let parse =
        |(at, text): (usize, &String)| text.parse().map_err(|error: Error| error.at(field, at));
    texts.iter().enumerate().map(parse).collect()
}

/// `norms` are the ones that `plan` was made from.
pub(crate) fn encode_plan(
    pattern: &str,
    norms: &[NormChoice],
    plan: &Plan,
) -> proto::AssessRequest {
    proto::AssessRequest {
        series: Some(proto::Selection { pattern: pattern.to_owned(), names: Vec::new() }),
        norms: encode_choices(norms),
        years: plan.years.iter().map(|&year| year.into()).collect(),
        listing: encode_enum(&LISTINGS, plan.listing),
        include_days: plan.include_days,
        primary_patterns: plan.primary.iter().map(Pattern::to_string).collect(),
        excluded_patterns: plan.excluded.iter().map(Pattern::to_string).collect(),
    }
}
