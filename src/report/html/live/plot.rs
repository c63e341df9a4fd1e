//! A rule's last days as columns against its limit.

use std::ops::Range;

use askama::Template;
use jiff::{
    SignedDuration, Timestamp, ToSpan,
    civil::{Date, Weekday},
    tz::TimeZone,
};

use crate::{
    assess::{Assessment, ListedPeriod, Period, Ratio, Rule},
    model::TimeRange,
    report::{
        html::{
            bar::{Scale, Share},
            heat_map,
        },
        wording,
    },
};

/// The days that are shown of periods shorter than a day, and of others.
const FEW_DAYS: i32 = 7;
const MANY_DAYS: i32 = 30;

/// Nothing before this is plotted, in any zone.
pub(crate) fn plotted_since(now: Timestamp) -> Timestamp {
    now - SignedDuration::from_hours(24 * i64::from(MANY_DAYS + 1))
}

/// Across, its units are seconds from its start.
#[derive(Template)]
#[template(path = "live/plot.html")]
pub(super) struct Plot<'a> {
    rule: &'a Rule,
    pub(super) days: i32,
    seconds: i64,
    /// The place and the name of some days.
    ticks: Vec<(Share, String)>,
    columns: Vec<Column>,
    /// Each invalidated range, and its reason.
    bands: Vec<(Range<i64>, &'a str)>,
    limit: Share,
    /// Empty if there are no columns.
    pub(super) highest: String,
}

struct Column {
    across: Range<i64>,
    height: Share,
    is_over: bool,
    title: String,
}

/// A valid period, and whether it is over the limit.
struct Point<'a> {
    time: Range<Timestamp>,
    value: &'a Ratio,
    is_over: bool,
    label: String,
}

impl<'a> Plot<'a> {
    /// `years` has the rule's assessments, each with its listed periods.
    pub(super) fn new(
        rule: &'a Rule,
        years: &[&(Assessment, Vec<ListedPeriod>)],
        invalidated: impl Iterator<Item = (TimeRange, &'a str)>,
        zone: &TimeZone,
        now: Timestamp,
    ) -> Self {
        let midnight = |date: Date| zone.to_timestamp(date.into()).unwrap_or(now);
        let (days, mut points) = match column_length(rule.period) {
            Some(length) => {
                let periods = years.iter().flat_map(|(_, periods)| periods);
                (FEW_DAYS, Vec::from_iter(periods.filter_map(|it| point(it, length, rule))))
            }
            None => {
                let days = years.iter().flat_map(|(year, _)| &year.days).map(|day| Point {
                    time: midnight(day.date)..midnight(day.date + 1.day()),
                    value: &day.value,
                    is_over: heat_map::is_over(day, rule),
                    label: day.date.to_string(),
                });
                (MANY_DAYS, days.collect())
            }
        };
        let tomorrow = zone.to_datetime(now).date() + 1.day();
        let first_day = tomorrow - days.days();
        let shown = midnight(first_day)..midnight(tomorrow);
        points.retain(|point| shown.contains(&point.time.start));

        let seconds = shown.end.duration_since(shown.start).as_secs();
        let across = |time: Timestamp| time.duration_since(shown.start).as_secs().clamp(0, seconds);
        let values = points.iter().map(|point| point.value.saturating_nanos());
        let scale = Scale::new(rule.limit.nanos().into(), values);
        let column = |point: &Point| Column {
            across: across(point.time.start)..across(point.time.end),
            // Zero must not look like a gap.
            height: scale.share(point.value.saturating_nanos()).max(Share::of(1, 100)),
            is_over: point.is_over,
            title: format!("{}: {} {}", point.label, wording::fixed(Some(point.value)), rule.unit),
        };
        let bands = invalidated.map(|(TimeRange { start, end }, reason)| {
            let start = start.map_or(0, |it| across(it.timestamp()));
            (start..end.map_or(seconds, |it| across(it.timestamp())), reason)
        });
        let dates = first_day.series(1.day()).take(days as usize);
        // A name that starts in the last few days of a month of them would not fit.
        let has_tick = |date: &Date| {
            days == FEW_DAYS || (date.weekday() == Weekday::Monday && *date + 4.days() <= tomorrow)
        };
        let ticks = dates.filter(has_tick).map(|date| {
            let name = date.strftime(if days == FEW_DAYS { "%a %-d" } else { "%-d %b" });
            (Share::of(across(midnight(date)).into(), seconds.into()), name.to_string())
        });
        Self {
            rule,
            days,
            seconds,
            ticks: ticks.collect(),
            columns: points.iter().map(column).collect(),
            bands: bands.filter(|(across, _)| !across.is_empty()).collect(),
            limit: scale.mark(),
            highest: wording::fixed(points.iter().map(|point| point.value).max()),
        }
    }

    /// What each column is.
    pub(super) fn subject(&self) -> &'static str {
        match self.rule.period {
            Period::QuarterHour => "15-minute means",
            Period::Hour => "Hourly means",
            Period::EightHours => "8-hour means",
            Period::DayMaxHour => "Each day's highest hour",
            Period::DayMax8h => "Each day's highest 8 hours",
            _ => "Daily means",
        }
    }
}

/// From one period's start to the next, if that is less than a day.
fn column_length(period: Period) -> Option<SignedDuration> {
    match period {
        Period::QuarterHour => Some(SignedDuration::from_mins(15)),
        Period::Hour | Period::EightHours => Some(SignedDuration::from_hours(1)),
        _ => None,
    }
}

/// Every period of an episode is over the limit, though only one of them is counted.
fn point<'a>(period: &'a ListedPeriod, length: SignedDuration, rule: &Rule) -> Option<Point<'a>> {
    let value = period.mean.as_ref()?;
    Some(Point {
        time: period.start..period.start + length,
        value,
        is_over: *period.rounded.as_ref().unwrap_or(value) > rule.limit.into(),
        label: period.label.clone(),
    })
}
