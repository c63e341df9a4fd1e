//! Each rule of the method on a small series, at its edge.

mod basics;
mod europe;
mod running;
mod us;

use std::sync::Arc;

use super::Plan;
use crate::{
    assess::{
        Assessment, Figures, Finding, Norm, Period, Ratio, Verdict, find_norm, fixtures::Fixture,
    },
    model::{SeriesId, Time},
    series::Stored,
};

fn findings_at(
    fixture: &Fixture,
    norm: Arc<Norm>,
    years: &[i16],
    now: Time,
) -> Vec<Finding<Assessment>> {
    let years = years.iter().copied().collect();
    let plan = Plan { norms: vec![norm], years, include_days: true, ..Plan::default() };
    let stored = Stored { name: "a".parse().unwrap(), id: SeriesId(1), series: fixture.series() };
    super::assess(&[stored], &plan, now).into_iter().flat_map(|it| it.result).flatten().collect()
}

fn findings(fixture: &Fixture, norm: Arc<Norm>, years: &[i16]) -> Vec<Finding<Assessment>> {
    findings_at(fixture, norm, years, Time::MAX)
}

/// The result of the latest year under the first rule for `period`. `norm` is a name or a file.
fn assess_at(fixture: &Fixture, norm: &str, period: Period, now: &str) -> Assessment {
    let norm = find_norm(norm).unwrap_or_else(|_| Arc::new(norm.parse().unwrap()));
    let now = now.parse::<jiff::Timestamp>().unwrap().try_into().unwrap();
    let results =
        findings_at(fixture, norm, &[], now).into_iter().filter_map(|found| match found {
            Finding::Result(result) if result.rule.period == period => Some(*result),
            _ => None,
        });
    results.min_by_key(|result| -result.year).unwrap()
}

/// The same, long after the data.
fn assess(fixture: &Fixture, norm: &str, period: Period) -> Assessment {
    assess_at(fixture, norm, period, "2100-01-01T00:00Z")
}

fn outcome(result: &Assessment) -> (u64, Verdict) {
    (result.figures.as_ref().unwrap().exceedances, result.verdict)
}

/// Empty if it is not set.
fn figure(result: &Assessment, pick: fn(&Figures) -> &Option<Ratio>) -> String {
    pick(result.figures.as_ref().unwrap()).as_ref().map(Ratio::to_text).unwrap_or_default()
}

fn value(result: &Assessment) -> String {
    figure(result, |it| &it.value)
}

fn year_of_days(first_days: &[&str]) -> Fixture {
    let first = "2023-01-01T00:00Z";
    Fixture::daily("PM10").run(first, &["10"; 365]).run(first, first_days)
}

/// Whole years of hours at 0, each with so many days from 1 June at 121.
fn ozone(high_days: &[(i16, usize)]) -> Fixture {
    high_days.iter().fold(Fixture::hourly("O3"), |fixture, &(year, days)| {
        fixture
            .run(&format!("{year}-01-01T00:00Z"), &["0"; 8760])
            .run(&format!("{year}-06-01T08:00Z"), &vec!["121"; (days * 24).saturating_sub(12)])
    })
}
