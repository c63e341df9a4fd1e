//! Conversions for the assessment calls.

use std::{collections::BTreeSet, fmt::Display, str::FromStr, sync::Arc};

use jiff::{Timestamp, civil::DateTime, fmt::temporal::Pieces};

use super::{
    encode_metadata, encode_time, invalid, parse_metadata, parse_time,
    proto::{
        self, assess_response,
        count_periods_above_request::{End, Start},
        count_periods_above_response,
        norm_choice::Kind as Choice,
    },
};
use crate::{
    assess::{
        self, Assessment, Bound, DayValue, Figures, Finding, ListedPeriod, Listing, Norm,
        NormChoice, Percent, Period, PeriodCount, Plan, Question, Ratio, Rule, SeriesResult,
        Sourcing, Verdict, limits,
    },
    model::{Error, Metadata, Reason, Result, Selection, limits::check, quoted},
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
const LISTINGS: [(Listing, proto::Listing); 3] = [
    (Listing::None, proto::Listing::Unspecified),
    (Listing::Above, proto::Listing::Above),
    (Listing::All, proto::Listing::All),
];
const SOURCINGS: [(Option<Sourcing>, proto::Sourcing); 4] = [
    (None, proto::Sourcing::Unspecified),
    (Some(Sourcing::A), proto::Sourcing::A),
    (Some(Sourcing::B), proto::Sourcing::B),
    (Some(Sourcing::C), proto::Sourcing::C),
];
const VERDICTS: [(Verdict, proto::Verdict); 5] = [
    (Verdict::Pass, proto::Verdict::Pass),
    (Verdict::Fail, proto::Verdict::Fail),
    (Verdict::Incomplete, proto::Verdict::Incomplete),
    (Verdict::Indicative, proto::Verdict::Indicative),
    (Verdict::NotAssessable, proto::Verdict::NotAssessable),
];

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

/// The value that `wire` stands for, in a table of an enum's values.
fn parse_enum<T: Copy, W: Copy + Into<i32>>(table: &[(T, W)], wire: i32, what: &str) -> Result<T> {
    let found = table.iter().find(|pair| pair.1.into() == wire);
    found.map(|pair| pair.0).ok_or_else(|| invalid(format!("unknown {what} {wire}")))
}

fn encode_enum<T: PartialEq, W: Copy + Into<i32>>(table: &[(T, W)], value: T) -> i32 {
    table.iter().find(|pair| pair.0 == value).map_or(0, |pair| pair.1.into())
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
        period: parse_enum(&PERIODS, request.period, "period")?,
        threshold: request.threshold.parse()?,
        capture,
        start,
        end,
        listing: parse_enum(&LISTINGS, request.listing, "listing")?,
    };
    Ok((question, across == proto::Across::Mean))
}

pub(crate) fn encode_question(
    pattern: &str,
    question: &Question,
    across: bool,
) -> proto::CountPeriodsAboveRequest {
    proto::CountPeriodsAboveRequest {
        series: Some(proto::Selection { pattern: pattern.to_owned(), names: Vec::new() }),
        period: encode_enum(&PERIODS, question.period),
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
        listing: parse_enum(&LISTINGS, request.listing, "listing")?,
        include_days: request.include_days,
    })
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
    }
}

pub(crate) fn encode_choices(choices: &[NormChoice]) -> Vec<proto::NormChoice> {
    let kind = |choice| match choice {
        NormChoice::Name(name) => Choice::Name(name),
        NormChoice::Toml(text) => Choice::Toml(text),
    };
    choices.iter().map(|choice| proto::NormChoice { kind: Some(kind(choice.clone())) }).collect()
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
        rules: norm.rules.iter().map(|rule| encode_rule(rule)).collect(),
        micrograms_per_ppb: factors.collect(),
        toml: norm.text.clone(),
    }
}

fn encode_rule(rule: &Rule) -> proto::Rule {
    proto::Rule {
        pollutant: rule.pollutant.to_string(),
        period: encode_enum(&PERIODS, rule.period),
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
        sourcing: encode_enum(&SOURCINGS, rule.sourcing),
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
        finding: Finding<PeriodCount>,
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

    fn listed(self, periods: &[ListedPeriod]) -> impl Iterator<Item = proto::ListedPeriods> {
        let period = |period: &ListedPeriod| proto::ListedPeriod {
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

    fn count(self, count: &PeriodCount) -> proto::PeriodCount {
        proto::PeriodCount {
            series: self.name.to_owned(),
            metadata: count.metadata.as_ref().map(encode_metadata),
            above_count: Some(count.above as i64),
            valid_count: Some(count.valid as i64),
            expected_count: count.expected.map(|expected| expected as i64),
        }
    }

    fn assessment(self, result: &Assessment) -> proto::Assessment {
        let day = |day: &DayValue| proto::Day {
            date: day.date.to_string(),
            value: day.value.to_text(),
            exceedance_count: day.exceedances as i32,
        };
        let figures = result.figures.as_ref();
        proto::Assessment {
            series: self.name.to_owned(),
            metadata: self.metadata.map(encode_metadata),
            year: result.year.into(),
            norm: result.norm.clone(),
            rule: Some(encode_rule(&result.rule)),
            verdict: encode_enum(&VERDICTS, result.verdict),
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

fn parse_text<T: FromStr<Err: Display>>(text: &str) -> Result<T> {
    text.parse().map_err(|error| invalid(format!("{} in a response: {error}", quoted(text))))
}

fn parse_optional<T: FromStr<Err: Display>>(text: &str) -> Result<Option<T>> {
    (!text.is_empty()).then(|| parse_text(text)).transpose()
}

pub(crate) fn parse_norm(norm: proto::Norm) -> Result<Arc<Norm>> {
    let proto::Norm { name, title, source, note, rules, micrograms_per_ppb, toml: text } = norm;
    let factors =
        micrograms_per_ppb.iter().map(|(gas, factor)| Ok((gas.parse()?, factor.parse()?)));
    let factors = factors.collect::<Result<_>>()?;
    let rules = rules.into_iter().map(parse_rule).collect::<Result<_>>()?;
    Ok(Arc::new(Norm { name, title, source, note, factors, rules, text }))
}

fn parse_rule(rule: proto::Rule) -> Result<Arc<Rule>> {
    Ok(Arc::new(Rule {
        pollutant: rule.pollutant.parse()?,
        period: parse_enum(&PERIODS, rule.period, "period")?,
        limit: rule.limit.parse()?,
        limit_text: rule.limit,
        unit: rule.unit.parse()?,
        allowed: rule.allowed_count.map(|count| count as u32),
        statistic: parse_text(&rule.statistic)?,
        round_to: parse_optional(&rule.round_to)?,
        capture: parse_text(&rule.capture_percent)?,
        year_capture: parse_text(&rule.year_capture_percent)?,
        years: rule.year_count as u8,
        indicative: rule.indicative,
        sourcing: parse_enum(&SOURCINGS, rule.sourcing, "sourcing")?,
        applies_from: parse_optional(&rule.applies_from)?,
        label: rule.label,
        note: rule.note,
    }))
}

/// One response. `None` stands for a kind that this version does not know.
pub(crate) type Parsed<T> = Result<Option<SeriesResult<Finding<T>>>>;

pub(crate) fn parse_counted(response: proto::CountPeriodsAboveResponse) -> Parsed<PeriodCount> {
    use count_periods_above_response::Kind;
    match response.kind {
        Some(Kind::Count(count)) => {
            let result = Box::new(PeriodCount {
                metadata: None,
                above: count.above_count() as u64,
                valid: count.valid_count() as u64,
                expected: count.expected_count.map(|expected| expected as u64),
            });
            about(count.series, count.metadata, Finding::Result(result))
        }
        Some(Kind::Listed(listed)) => parse_listed(listed),
        Some(Kind::Skipped(it)) => about(it.series, it.metadata, Finding::Skipped(it.reason)),
        None => Ok(None),
    }
}

pub(crate) fn parse_assessed(response: proto::AssessResponse) -> Parsed<Assessment> {
    use assess_response::Kind;
    match response.kind {
        Some(Kind::Assessment(assessment)) => parse_assessment(assessment),
        Some(Kind::Listed(listed)) => parse_listed(listed),
        Some(Kind::Skipped(it)) => about(it.series, it.metadata, Finding::Skipped(it.reason)),
        None => Ok(None),
    }
}

fn about<T>(series: String, metadata: Option<proto::Metadata>, result: Finding<T>) -> Parsed<T> {
    let metadata = metadata.as_ref().map(parse_metadata).transpose()?;
    Ok(Some(SeriesResult { series, metadata, result }))
}

fn parse_listed<T>(listed: proto::ListedPeriods) -> Parsed<T> {
    let periods = listed.periods.into_iter().map(|period| {
        let start = period.start_time.unwrap_or_default();
        Ok(ListedPeriod {
            start: Timestamp::new(start.seconds, start.nanos)
                .map_err(|e| invalid(e.to_string()))?,
            label: period.local_start,
            mean: parse_optional(&period.mean)?,
            rounded: parse_optional(&period.rounded_mean)?,
            above: period.above,
            present: period.present_count as u64,
            expected: period.expected_count as u64,
        })
    });
    about(listed.series, None, Finding::Periods(periods.collect::<Result<_>>()?))
}

fn parse_assessment(it: proto::Assessment) -> Parsed<Assessment> {
    let figures = Figures {
        exceedances: it.exceedance_count() as u64,
        valid: it.valid_count() as u64,
        expected: it.expected_count() as u64,
        value: parse_optional(&it.value)?,
        allowance_left: it.allowance_left.map(|left| left as u64),
        ran_out_on: parse_optional(&it.ran_out_on)?,
        three_year_mean: parse_optional(&it.three_year_mean)?,
        conversion: it.conversion,
    };
    let days = it.days.iter().map(|day| {
        let (date, value) = (parse_text(&day.date)?, parse_text(&day.value)?);
        Ok(DayValue { date, value, exceedances: day.exceedance_count as u32 })
    });
    let assessment = Assessment {
        norm: it.norm,
        rule: parse_rule(it.rule.unwrap_or_default())?,
        year: it.year as i16,
        verdict: parse_enum(&VERDICTS, it.verdict, "verdict")?,
        reason: it.reason,
        figures: it.exceedance_count.map(|_| figures),
        days: days.collect::<Result<_>>()?,
    };
    about(it.series, it.metadata, Finding::Result(Box::new(assessment)))
}
