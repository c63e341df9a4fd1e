//! One station: for each of its series, the allowances, the last days, the calendars and the
//! invalidated ranges.

use std::sync::Arc;

use askama::Template;
use jiff::tz::TimeZone;

use super::{
    LivePage,
    plot::Plot,
    standing::{Standing, age},
};
use crate::{
    assess::{Assessment, ListedPeriod, Norm, Period, Rule, RuleState, StatusRow},
    model::{Time, TimeRange, Zone},
    report::{
        html::{finish, heat_map::HeatMap},
        wording,
    },
};

/// Of a series' invalidated ranges, this many of the latest are listed.
const LISTED_RANGES: usize = 50;

/// What the page shows of one series.
pub(crate) struct SeriesDetail {
    /// Worst first. Never empty.
    pub(crate) rows: Vec<StatusRow>,
    /// For each rule and each year that is plotted: the assessment with its days, and its periods.
    pub(crate) assessed: Vec<(Assessment, Vec<ListedPeriod>)>,
    /// Ascending, with their reasons.
    pub(crate) invalidated: Vec<(TimeRange, Arc<str>)>,
}

#[derive(Template)]
#[template(path = "live/station.html")]
struct StationPage<'a> {
    page: &'a LivePage<'a>,
    sections: Vec<SeriesSection<'a>>,
    series_count: usize,
}

struct SeriesSection<'a> {
    row: &'a StatusRow,
    zone: Zone,
    last_reading: String,
    rules: Vec<RuleSection<'a>>,
    /// The start, the end and the reason, the latest first.
    ranges: Vec<[String; 3]>,
    range_count: usize,
}

struct RuleSection<'a> {
    norm: &'a Norm,
    rule: &'a Rule,
    standing: Standing,
    /// Why a state that is known may say too little.
    reservation: &'a str,
    needed_mean: String,
    spare_periods: String,
    /// `None` if the rule cannot be applied, or has no days to show.
    pictures: Option<(Plot<'a>, HeatMap)>,
}

/// `details` may be fewer than the station's `series_count`.
pub(crate) fn render_station(
    page: &LivePage,
    details: &[SeriesDetail],
    series_count: usize,
) -> String {
    let sections = details.iter().map(|detail| SeriesSection::new(page, detail)).collect();
    finish(StationPage { page, sections, series_count })
}

impl<'a> SeriesSection<'a> {
    fn new(page: &'a LivePage, detail: &'a SeriesDetail) -> Self {
        let row = &detail.rows[0];
        let zone = row.metadata.zone.clone().unwrap_or_else(Zone::utc);
        let local = |time: Option<Time>, otherwise: &str| {
            let civil = time.map(|time| zone.rules().to_datetime(time.timestamp()));
            civil.map_or(otherwise.to_owned(), |it| {
                it.strftime(if it.second() == 0 { "%F %R" } else { "%F %T" }).to_string()
            })
        };
        let ranges = detail.invalidated.iter().rev().take(LISTED_RANGES).map(|(range, reason)| {
            [
                local(range.start, "the start"),
                local(range.end, "further notice"),
                reason.to_string(),
            ]
        });
        let rules = detail.rows.iter().filter_map(|row| {
            let norm = page.norms.iter().find(|norm| *norm.name == *row.norm)?;
            Some(RuleSection {
                norm,
                rule: &row.status.rule,
                standing: Standing::new(row),
                reservation: if row.status.state == RuleState::Unknown {
                    ""
                } else {
                    &row.status.reason
                },
                needed_mean: wording::fixed(row.status.needed_mean.as_ref()),
                spare_periods: row
                    .status
                    .spare_periods
                    .map(|it| it.to_string())
                    .unwrap_or_default(),
                pictures: pictures(page, detail, row, zone.rules()),
            })
        });
        Self {
            row,
            last_reading: format!(
                "{}, {}",
                local(row.last_time, "none"),
                age(row.last_time, page.now)
            ),
            rules: rules.collect(),
            ranges: ranges.collect(),
            range_count: detail.invalidated.len(),
            zone,
        }
    }
}

fn pictures<'a>(
    page: &LivePage,
    detail: &'a SeriesDetail,
    row: &'a StatusRow,
    zone: &TimeZone,
) -> Option<(Plot<'a>, HeatMap)> {
    // A yearly rule's pictures would only repeat those of a daily one.
    let (rule, all) = (&row.status.rule, &detail.assessed);
    let is_daily = |year: &Assessment| year.rule.period == Period::Day && year.figures.is_some();
    if rule.period == Period::Year && all.iter().any(|(year, _)| is_daily(year)) {
        return None;
    }
    let years =
        Vec::from_iter(all.iter().filter(|(it, _)| *it.norm == *row.norm && it.rule == *rule));
    let (this_year, _) = years.iter().find(|(it, _)| it.year == row.year)?;
    let invalidated = detail.invalidated.iter().map(|(range, reason)| (*range, &**reason));
    years.iter().any(|(year, _)| !year.days.is_empty()).then(|| {
        let calendar = HeatMap::until(this_year, zone.to_datetime(page.now).date());
        (Plot::new(rule, &years, invalidated, zone, page.now), calendar)
    })
}
