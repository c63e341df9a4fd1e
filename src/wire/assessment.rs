//! Conversions for the assessment calls.

use std::{collections::BTreeSet, sync::Arc};

use jiff::{civil::DateTime, fmt::temporal::Pieces};

use super::{
    encode_metadata, encode_time, invalid, parse_time,
    proto::{
        self, assess_response,
        count_periods_above_request::{End, Start},
        count_periods_above_response,
        norm_choice::Kind as Choice,
    },
};
use crate::{
    assess::{
        self, Assessment, Bound, Count, Finding, Listed, Listing, Norm, Percent, Period, Plan,
        Question, Ratio, Rule, Sourcing, Verdict, limits,
    },
    model::{Error, Metadata, Pattern, Reason, Result, SeriesName, limits::check, quoted},
};

const PERIODS: [(Period, proto::Period); 7] = [
    (Period::Reading, proto::Period::Reading),
    (Period::QuarterHour, proto::Period::QuarterHour),
    (Period::Hour, proto::Period::Hour),
    (Period::Day, proto::Period::Day),
    (Period::DayMaxHour, proto::Period::DayMaxHour),
    (Period::DayMax8h, proto::Period::DayMax8h),
    (Period::Year, proto::Period::Year),
];

/// The stored series that a call is about.
#[derive(Debug)]
pub(crate) enum Selection {
    /// Ascending and distinct.
    Names(Vec<SeriesName>),
    Pattern(Pattern),
}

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

pub(crate) fn parse_period(period: i32) -> Result<Period> {
    let found = PERIODS.iter().find(|(_, wire)| i32::from(*wire) == period);
    found.map(|pair| pair.0).ok_or_else(|| invalid(format!("expected a period, found {period}")))
}

fn encode_period(period: Period) -> i32 {
    PERIODS.iter().find(|pair| pair.0 == period).map_or(0, |pair| pair.1.into())
}

fn parse_listing(listing: i32) -> Result<Listing> {
    match proto::Listing::try_from(listing) {
        Ok(proto::Listing::Unspecified) => Ok(Listing::None),
        Ok(proto::Listing::Above) => Ok(Listing::Above),
        Ok(proto::Listing::All) => Ok(Listing::All),
        Err(_) => Err(invalid(format!("unknown listing {listing}"))),
    }
}

pub(crate) fn encode_listing(listing: Listing) -> i32 {
    i32::from(match listing {
        Listing::None => proto::Listing::Unspecified,
        Listing::Above => proto::Listing::Above,
        Listing::All => proto::Listing::All,
    })
}

fn parse_local(text: &str) -> Result<Bound> {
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
    let question = Question {
        period: parse_period(request.period)?,
        threshold: request.threshold.parse()?,
        capture,
        start,
        end,
        listing: parse_listing(request.listing)?,
    };
    Ok((question, across == proto::Across::Mean))
}

pub(crate) fn encode_question(
    series: proto::Selection,
    question: &Question,
    across: bool,
) -> proto::CountPeriodsAboveRequest {
    proto::CountPeriodsAboveRequest {
        series: Some(series),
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
        listing: encode_listing(question.listing),
    }
}

pub(crate) fn parse_norms(choices: &[proto::NormChoice]) -> Result<Vec<Arc<Norm>>> {
    check(choices.len(), limits::NORMS_PER_CALL, "norms")?;
    let mut norms: Vec<Arc<Norm>> = Vec::new();
    for (at, choice) in choices.iter().enumerate() {
        let norm = match &choice.kind {
            Some(Choice::Name(name)) => assess::find_norm(name),
            Some(Choice::Toml(text)) => text.parse().map(Arc::new),
            None => Err(invalid("a norm needs a name or TOML text")),
        };
        let norm = norm.map_err(|error| error.at("norms", at))?;
        if norms.iter().any(|earlier| earlier.name == norm.name) {
            let message = format!("a second norm named {}", quoted(&norm.name));
            return Err(Error::new(Reason::InvalidNorm, message).at("norms", at));
        }
        norms.push(norm);
    }
    Ok(norms)
}

pub(crate) fn parse_plan(request: &proto::AssessRequest) -> Result<Plan> {
    if request.norms.is_empty() {
        return Err(invalid("at least one norm is needed"));
    }
    let year = |(at, &year): (usize, &i32)| {
        i16::try_from(year).ok().filter(|year| limits::YEARS.contains(year)).ok_or_else(|| {
            let message = format!("expected a year from 1700 to 2199, found {year}");
            Error::new(Reason::InvalidTime, message).at("years", at)
        })
    };
    Ok(Plan {
        norms: parse_norms(&request.norms)?,
        years: request.years.iter().enumerate().map(year).collect::<Result<_>>()?,
        listing: parse_listing(request.listing)?,
        include_days: request.include_days,
    })
}

fn text(field: Option<impl ToString>) -> String {
    field.map(|field| field.to_string()).unwrap_or_default()
}

fn decimal(value: Option<&Ratio>) -> String {
    value.map(Ratio::to_text).unwrap_or_default()
}

pub(crate) fn encode_norm(norm: &Norm) -> proto::Norm {
    let factors = norm.factors.iter().map(|(gas, factor)| (gas.to_string(), factor.to_string()));
    proto::Norm {
        name: norm.name.clone(),
        title: norm.title.clone(),
        source: norm.source.clone(),
        note: norm.note.clone(),
        rules: norm.rules.iter().map(encode_rule).collect(),
        micrograms_per_ppb: factors.collect(),
        toml: norm.text.clone(),
    }
}

fn encode_rule(rule: &Rule) -> proto::Rule {
    let sourcing = match rule.sourcing {
        None => proto::Sourcing::Unspecified,
        Some(Sourcing::A) => proto::Sourcing::A,
        Some(Sourcing::B) => proto::Sourcing::B,
        Some(Sourcing::C) => proto::Sourcing::C,
    };
    proto::Rule {
        pollutant: rule.pollutant.to_string(),
        period: encode_period(rule.period),
        limit: rule.limit_text.clone(),
        unit: rule.unit.to_string(),
        allowed_count: rule.allowed.map(i64::from),
        statistic: rule.statistic.to_string(),
        label: rule.label.clone(),
        round_to: text(rule.round_to),
        capture_percent: rule.capture.to_string(),
        year_capture_percent: rule.year_capture.to_string(),
        year_count: rule.years.into(),
        indicative: rule.indicative,
        sourcing: sourcing.into(),
        applies_from: text(rule.applies_from),
        note: rule.note.clone(),
    }
}

/// The series that findings are about. A mean across series has no name.
#[derive(Clone, Copy, Default)]
pub(crate) struct Subject<'a> {
    pub(crate) name: &'a str,
    pub(crate) metadata: Option<&'a Metadata>,
}

impl Subject<'_> {
    pub(crate) fn encode_counted(
        self,
        finding: Finding<Count>,
    ) -> Vec<proto::CountPeriodsAboveResponse> {
        use count_periods_above_response::Kind;
        let kinds = match finding {
            Finding::Periods(periods) => self.listed(&periods).map(Kind::Listed).collect(),
            Finding::Result(count) => vec![Kind::Count(self.count(&count))],
            Finding::Skipped(reason) => vec![Kind::Skipped(self.skipped(reason))],
        };
        kinds
            .into_iter()
            .map(|kind| proto::CountPeriodsAboveResponse { kind: Some(kind) })
            .collect()
    }

    pub(crate) fn encode_assessed(
        self,
        finding: Finding<Assessment>,
    ) -> Vec<proto::AssessResponse> {
        use assess_response::Kind;
        let kinds = match finding {
            Finding::Periods(periods) => self.listed(&periods).map(Kind::Listed).collect(),
            Finding::Result(result) => vec![Kind::Assessment(self.assessment(&result))],
            Finding::Skipped(reason) => vec![Kind::Skipped(self.skipped(reason))],
        };
        kinds.into_iter().map(|kind| proto::AssessResponse { kind: Some(kind) }).collect()
    }

    fn listed(self, periods: &[Listed]) -> impl Iterator<Item = proto::ListedPeriods> {
        let period = |period: &Listed| proto::ListedPeriod {
            start_time: Some(
                prost_types::Timestamp {
                    seconds: period.start.as_second(),
                    nanos: period.start.subsec_nanosecond(),
                }
                .normalized(),
            ),
            local_start: period.label.clone(),
            mean: decimal(period.mean.as_ref()),
            rounded_mean: decimal(period.rounded.as_ref()),
            above: period.above,
            present_count: period.present as i64,
            expected_count: period.expected as i64,
        };
        periods.chunks(limits::PERIODS_PER_MESSAGE).map(move |chunk| proto::ListedPeriods {
            periods: chunk.iter().map(period).collect(),
            series: self.name.to_owned(),
        })
    }

    fn skipped(self, reason: String) -> proto::SkippedSeries {
        let metadata = self.metadata.map(encode_metadata);
        proto::SkippedSeries { series: self.name.to_owned(), reason, metadata }
    }

    fn count(self, count: &Count) -> proto::PeriodCount {
        proto::PeriodCount {
            series: self.name.to_owned(),
            metadata: count.metadata.as_ref().map(encode_metadata),
            above_count: Some(count.above as i64),
            valid_count: Some(count.valid as i64),
            expected_count: count.expected.map(|expected| expected as i64),
        }
    }

    fn assessment(self, result: &Assessment) -> proto::Assessment {
        let verdict = match result.verdict {
            Verdict::Pass => proto::Verdict::Pass,
            Verdict::Fail => proto::Verdict::Fail,
            Verdict::Incomplete => proto::Verdict::Incomplete,
            Verdict::Indicative => proto::Verdict::Indicative,
            Verdict::NotAssessable => proto::Verdict::NotAssessable,
        };
        let day = |day: &assess::Day| proto::Day {
            date: day.date.to_string(),
            value: day.value.to_text(),
            exceedance_count: day.exceedances as i32,
        };
        let figures = result.figures.as_ref();
        proto::Assessment {
            series: self.name.to_owned(),
            metadata: self.metadata.map(encode_metadata),
            year: result.year.into(),
            norm: result.norm.name.clone(),
            rule: Some(encode_rule(result.rule())),
            verdict: verdict.into(),
            reason: result.reason.clone(),
            exceedance_count: figures.map(|f| f.exceedances as i64),
            valid_count: figures.map(|f| f.valid as i64),
            expected_count: figures.map(|f| f.expected as i64),
            value: decimal(figures.and_then(|f| f.value.as_ref())),
            allowance_left: figures.and_then(|f| f.allowance_left).map(|left| left as i64),
            ran_out_on: text(figures.and_then(|f| f.ran_out_on)),
            three_year_mean: decimal(figures.and_then(|f| f.three_year_mean.as_ref())),
            conversion: text(figures.map(|f| &f.conversion)),
            days: result.days.iter().map(day).collect(),
        }
    }
}
