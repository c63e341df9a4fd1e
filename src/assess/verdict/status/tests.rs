//! The status that is kept up to date, against one made anew and against an assessment.

use std::{ops::Range, sync::Arc};

use fastrand::Rng;

use super::{Moment, RuleState, RunningYear, SeriesStatus};
use crate::{
    assess::{
        Finding, Norm, Period, Plan, RuleKind, Verdict, assess, catalogue, find_norm,
        fixtures::{Fixture, MINUTE},
    },
    model::{Change, Decimal, Invalidation, Reading, SeriesId, Stamps, Time, TimeRange},
    series::{Series, Stored},
};

const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

fn time(nanos: i64) -> Time {
    Time::from_nanos(nanos.into()).unwrap()
}

fn parse(text: &str) -> Time {
    text.parse::<jiff::Timestamp>().unwrap().try_into().unwrap()
}

fn stored(series: Series) -> Stored {
    Stored { name: "a".parse().unwrap(), id: SeriesId(1), series: Arc::new(series) }
}

/// A sensor whose readings come late, are corrected and are invalidated, while its clock runs on.
struct Sensor {
    rng: Rng,
    series: Series,
    step: i64,
    /// About the pollutant's limits.
    level: i64,
    first: i64,
    now: i64,
}

impl Sensor {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let levels =
            [("PM10", 50), ("PM2.5", 25), ("NO2", 300), ("O3", 130), ("SO2", 400), ("CO", 10_000)];
        let (pollutant, level) = levels[seed as usize % levels.len()];
        let step = rng.choice([HOUR, HOUR, HOUR, 15 * MINUTE, DAY]).unwrap();
        let zones = ["UTC", "Europe/Warsaw", "-08:00", "Australia/Lord_Howe"];
        let zone = if step == DAY { "UTC" } else { rng.choice(zones).unwrap() };
        let mut metadata = Fixture::every(step, pollutant).in_zone(zone).metadata;
        metadata.stamps = (step < DAY && rng.bool()).then_some(Stamps::End);
        metadata.step.take_if(|_| step < HOUR && rng.bool());
        let mut series = Series::default();
        series.apply(&Change::Describe(metadata.into())).unwrap();
        let starts = ["2023-12-12", "2024-03-12", "2024-04-20", "2024-09-18"];
        let first = parse(&format!("{}T00:00Z", rng.choice(starts).unwrap())).nanos();
        let mut sensor = Self { rng, series, step, level, first, now: first + 9 * DAY };
        sensor.put(first..sensor.now);
        sensor
    }

    fn put(&mut self, stamps: Range<i64>) -> Option<Range<i64>> {
        let (rng, step) = (&mut self.rng, self.step);
        let level = self.level * rng.choice([3, 9, 11, 20]).unwrap();
        let slots = (stamps.start + step - 1) / step..(stamps.end + step - 1) / step;
        let times = Vec::from_iter(slots.map(|slot| time(slot * step)));
        let reading = |_| match rng.u8(..12) {
            0 => Reading::MISSING,
            _ => Decimal::from_scaled(level + rng.i64(-level / 4..=level / 4), 1).unwrap().into(),
        };
        let touched = times.first()?.nanos()..times.last()?.nanos() + 1;
        let readings = times.iter().map(reading).collect();
        self.series.apply(&Change::Put { times, readings }).unwrap();
        Some(touched)
    }

    /// Returns the stamps that it changed.
    fn go_on(&mut self) -> Option<Range<i64>> {
        let longest = self.rng.choice([HOUR, 6 * HOUR, 2 * DAY]).unwrap();
        let (before, length) = (self.now, self.rng.i64(1..longest));
        let back = self.rng.choice([DAY, 4 * DAY, before - self.first + DAY]).unwrap();
        let start = before - self.rng.i64(0..back);
        let stamps = start..before.min(start + length) + 1;
        let change = match self.rng.u8(..16) {
            0..8 => {
                self.now += length;
                return self.put(before..self.now);
            }
            8..10 => {
                self.now += 2 * length;
                return None;
            }
            10..13 => return self.put(stamps),
            13 => Change::Invalidate(Invalidation { stamps: stamps.clone(), reason: "".into() }),
            14 => Change::Restore(stamps.clone()),
            _ => return self.put(before + 2 * length..before + 2 * length + HOUR),
        };
        self.series.apply(&change).unwrap();
        Some(stamps)
    }

    /// Nothing but what was asked for, as after an eviction.
    fn since(&self, from: Time) -> Stored {
        let range = TimeRange { start: Some(from), end: None };
        let (span, mut series) = (self.series.span(range).unwrap(), Series::default());
        let (times, readings) = (self.series.times(span.clone()), self.series.readings(span));
        series.apply(&Change::Describe(self.series.metadata().unwrap().clone().into())).unwrap();
        series.apply(&Change::Put { times, readings }).unwrap();
        stored(series)
    }
}

/// Returns how many rules it compared.
fn compare_with_assessment(
    status: &SeriesStatus,
    whole: &Stored,
    norm: &Arc<Norm>,
    now: Time,
) -> usize {
    let plan = Plan { norms: vec![norm.clone()], years: [status.year].into(), ..Plan::default() };
    let findings = assess(std::slice::from_ref(whole), &plan, now).into_iter();
    let mut compared = 0;
    for finding in findings.flat_map(|it| it.result).flatten() {
        let Finding::Result(year) = finding else { continue };
        let own = status.rules.iter().find(|it| it.rule == year.rule).unwrap();
        let Some(figures) = &year.figures else {
            assert_eq!(own.state, RuleState::Unknown);
            continue;
        };
        let (rule, is_limit) = (&year.rule, year.rule.options.kind == RuleKind::Limit);
        let context = format!("{} {} {} at {now}", norm.name, rule.period, rule.limit);
        assert_eq!(
            own.used,
            (rule.period != Period::Year).then_some(figures.exceedances),
            "{context}"
        );
        assert_eq!(own.needed_mean, figures.needed_mean, "{context}");
        assert_eq!(own.spare_periods, figures.spare_periods, "{context}");
        if is_limit {
            assert_eq!(own.left, figures.allowance_left, "{context}");
            assert_eq!(
                own.value,
                figures.value.clone().filter(|_| rule.allowed.is_none()),
                "{context}"
            );
        }
        if is_limit && figures.valid > 0 && year.verdict != Verdict::Indicative {
            assert_eq!(own.state == RuleState::Failed, year.verdict == Verdict::Fail, "{context}");
        }
        compared += 1;
    }
    compared
}

#[test]
fn the_incremental_status_equals_a_fresh_assessment_after_any_changes() {
    let (mut updates, mut rebuilds, mut compared) = (0, 0, 0);
    let mut states = std::collections::BTreeSet::new();
    for seed in 0..36 {
        let mut sensor = Sensor::new(seed);
        let rebuilt = |sensor: &Sensor, norm: &Arc<Norm>| {
            let (now, whole) = (time(sensor.now), stored(sensor.series.clone()));
            let from = RunningYear::reach(&whole.name, whole.series.metadata()?, norm, now)?;
            let year = RunningYear::new(&sensor.since(from), norm, Moment::Now(now));
            let year = year.filter(|year| year.status().last.is_some());
            year.or_else(|| RunningYear::new(&whole, norm, Moment::Now(now)))
        };
        let applying = catalogue().iter().filter(|norm| rebuilt(&sensor, norm).is_some());
        let applying = Vec::from_iter(applying);
        let norm = applying[seed as usize / 6 * 5 % applying.len()];
        let mut year = rebuilt(&sensor, norm).unwrap();
        for _ in 0..70 {
            let (stamps, now) = (sensor.go_on(), time(sensor.now));
            if stamps.is_some() || now.nanos() >= year.wakes_at() {
                let from = year.needs(stamps.as_ref(), now).unwrap_or(Time::MAX);
                let updated = year.update(&sensor.since(from), stamps.as_ref(), now);
                *if updated.is_some() { &mut updates } else { &mut rebuilds } += 1;
                year = updated.or_else(|| rebuilt(&sensor, norm)).unwrap();
            }
            let whole = stored(sensor.series.clone());
            let fresh = RunningYear::new(&whole, norm, Moment::Now(now)).unwrap();
            assert_eq!(year.status(), fresh.status(), "seed {seed}, {} at {now}", norm.name);
            states.extend(fresh.status().rules.iter().map(|rule| rule.state));
            // An assessment also takes the readings that are too far ahead for the present.
            if fresh.status().last.map(|(stamp, _)| stamp) == whole.summary().last_time {
                compared += compare_with_assessment(year.status(), &whole, norm, now);
            }
        }
    }
    assert!(updates > 10 * rebuilds && compared > 2_000, "{updates}, {rebuilds}, {compared}");
    assert_eq!(states.len(), 5, "{states:?}");
}

fn states_at(fixture: &Fixture, norm: &str, at: &str) -> Vec<RuleState> {
    let (whole, moment) = (stored(Series::clone(&fixture.series())), Moment::At(parse(at)));
    let year = RunningYear::new(&whole, &find_norm(norm).unwrap(), moment).unwrap();
    year.status().rules.iter().map(|rule| rule.state).collect()
}

#[test]
fn a_limit_is_at_risk_once_its_pace_would_pass_the_allowance_and_fails_with_the_next_day() {
    let daily = |values: &[&str], at| {
        let days = Fixture::daily("PM10").run("2023-01-01T00:00Z", &["0"; 73]);
        states_at(&days.run("2023-01-01T00:00Z", values), "eu-2008", at)[0]
    };
    // 73 days are a fifth of the year, and 35 are allowed.
    let counts = [7, 8, 35, 36].map(|count| daily(&vec!["51"; count], "2023-03-15T00:00Z"));
    assert_eq!(counts, [RuleState::Ok, RuleState::AtRisk, RuleState::AtRisk, RuleState::Failed]);
    assert_eq!(daily(&["51"; 36], "2023-02-05T23:59Z"), RuleState::AtRisk);
    assert_eq!(daily(&["51"; 36], "2024-01-01T00:00Z"), RuleState::Unknown);
}

#[test]
fn an_episode_is_an_alert_from_its_third_hour_to_its_end_even_across_new_year() {
    let hours = Fixture::hourly("NO2").run("2022-12-31T21:00Z", &["401", "401", "401", "401", "9"]);
    let times =
        ["2022-12-31T23:59Z", "2023-01-01T00:00Z", "2023-01-01T01:00Z", "2023-01-01T02:00Z"];
    assert_eq!(
        times.map(|at| states_at(&hours, "eu-2008-alert", at)[0]),
        [RuleState::Ok, RuleState::Alert, RuleState::Alert, RuleState::Ok]
    );
}

#[test]
fn a_reading_from_a_wrong_clock_hides_no_alert_and_a_gap_is_told() {
    let standing = |hours: &Fixture| {
        let (whole, now) = (stored(Series::clone(&hours.series())), parse("2023-07-01T12:00Z"));
        let year = RunningYear::new(&whole, &find_norm("eu-2008-alert").unwrap(), Moment::Now(now));
        year.unwrap().status().rules[0].clone()
    };
    let hours = Fixture::hourly("O3").run("2023-07-01T10:00Z", &["20", "320"]);
    let hours = hours.run("2023-07-01T13:00Z", &["20"]);
    let ahead = standing(&hours);
    assert!(ahead.state == RuleState::Alert && ahead.reason.contains("ahead"), "{ahead:?}");
    let gap = standing(&hours.run("2023-07-01T11:00Z", &[""]));
    assert_eq!((gap.state, gap.is_latest_valid), (RuleState::Ok, Some(false)));
    assert!(gap.reason.starts_with("the latest closed period has too little"), "{gap:?}");
}

#[test]
fn a_rule_for_summer_is_not_among_the_worst_in_spring() {
    let hours = Fixture::hourly("O3").run("2023-01-01T00:00Z", &["20"; 2_000]);
    let (whole, at) = (stored(Series::clone(&hours.series())), parse("2023-03-01T00:00Z"));
    let year = RunningYear::new(&whole, &find_norm("eu-2008").unwrap(), Moment::At(at)).unwrap();
    let mut rows = Vec::from_iter(year.status().rows(at, None));
    super::sort_worst_first(&mut rows);
    let states =
        Vec::from_iter(rows.iter().map(|row| (row.status.state, row.status.has_not_begun())));
    assert_eq!(states, [(RuleState::Ok, false), (RuleState::Unknown, true)]);
}
