//! The responses of a count or an assessment.

use jiff::Timestamp;

use super::{
    fields::{VERDICTS, decimal, encode_enum, parse_enum, parse_optional, parse_text, text},
    norms::{encode_rule, parse_rule},
};
use crate::{
    assess::{
        Assessment, DayValue, Figures, Finding, ListedPeriod, PeriodCount, SeriesResult, limits,
    },
    model::{Metadata, Result},
    wire::{
        encode_metadata, invalid, parse_metadata,
        proto::{self, assess_response, count_periods_above_response},
    },
};

/// The series that findings are about. A mean across series has no name.
#[derive(Clone, Copy, Default)]
pub(crate) struct SeriesRef<'a> {
    pub(crate) name: &'a str,
    pub(crate) metadata: Option<&'a Metadata>,
}

impl SeriesRef<'_> {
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
            open: period.open,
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
        let design_value = figures.and_then(|f| f.design_value.as_ref());
        let design_step = result.rule.design_rounding().step();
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
            three_year_mean: decimal(figures.and_then(|f| f.mean_of_years.as_ref())),
            conversion: text(figures.map(|f| &f.conversion)),
            days: result.days.iter().map(day).collect(),
            design_value: text(design_value.map(|it| it.to_text_like(design_step))),
            estimated_exceedances: decimal(figures.and_then(|f| f.estimated_exceedances.as_ref())),
            reduction_percent: decimal(figures.and_then(|f| f.reduction_percent.as_ref())),
            margin_percent: decimal(figures.and_then(|f| f.margin_percent.as_ref())),
            needed_mean: decimal(figures.and_then(|f| f.needed_mean.as_ref())),
            spare_period_count: figures.and_then(|f| f.spare_periods),
            instruments: result.instruments.clone(),
        }
    }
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
            open: period.open,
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
        mean_of_years: parse_optional(&it.three_year_mean)?,
        design_value: parse_optional(&it.design_value)?,
        estimated_exceedances: parse_optional(&it.estimated_exceedances)?,
        reduction_percent: parse_optional(&it.reduction_percent)?,
        margin_percent: parse_optional(&it.margin_percent)?,
        needed_mean: parse_optional(&it.needed_mean)?,
        spare_periods: it.spare_period_count,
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
        instruments: it.instruments,
    };
    about(it.series, it.metadata, Finding::Result(Box::new(assessment)))
}
