//! The rules of the US EPA.

use super::*;

fn ozone_days(first: &str, hours: &[&str]) -> Vec<String> {
    let hours = Fixture::hourly("O3").in_unit("ppm").run(first, hours);
    let days = assess(&hours, "us-2024", Period::DayMax8h).days.into_iter();
    days.map(|day| format!("{} {}", day.date.day(), day.value.to_text())).collect()
}

#[test]
fn an_ozone_day_has_the_17_windows_from_07_00_and_they_are_truncated() {
    let night = [&["0.01"; 23][..], &["0.0709"; 8], &["0.01"; 24]].concat();
    assert_eq!(ozone_days("2023-05-01T00:00Z", &night), ["1 0.07", "2 0.01"]);
    assert_eq!(ozone_days("2023-05-01T07:00Z", &["0.05"; 18]), ["1 0.05"]);
    assert_eq!(ozone_days("2023-05-01T07:00Z", &["0.05"; 17]), [""; 0]);
}

#[test]
fn too_few_hours_or_windows_still_count_above_the_limit() {
    assert_eq!(ozone_days("2023-05-01T12:00Z", &["0.071"; 6]), ["1 0.071"]);
    assert_eq!(ozone_days("2023-05-01T12:00Z", &["0.0709"; 6]), [""; 0]);
    assert_eq!(ozone_days("2023-05-01T12:00Z", &["0.142"; 4]), ["1 0.071"]);
    assert_eq!(ozone_days("2023-05-01T12:00Z", &["0.141"; 4]), [""; 0]);
}

/// The first `days` of each of the years 2021 to 2023 hold one value.
fn three_years(pollutant: &str, unit: &str, values: [&str; 3], days: [usize; 3]) -> Fixture {
    (0..3).fold(Fixture::daily(pollutant).in_unit(unit), |fixture, year| {
        fixture.run(&format!("{}-01-01T00:00Z", 2021 + year), &vec![values[year]; days[year]])
    })
}

#[test]
fn an_ozone_design_value_is_valid_above_the_limit_or_with_75_and_90_percent() {
    let verdict = |value, days| {
        let maxima = three_years("Daily Max 8-hour Ozone Concentration", "ppm", [value; 3], days);
        assess(&maxima, "us-2024", Period::DayMax8h).verdict
    };
    assert_eq!(verdict("0.071", [4, 4, 4]), Verdict::Fail);
    assert_eq!(verdict("0.071", [0, 365, 365]), Verdict::Incomplete);
    assert_eq!(verdict("0.070", [274, 365, 347]), Verdict::Pass);
    assert_eq!(verdict("0.070", [274, 365, 346]), Verdict::Incomplete);
    assert_eq!(verdict("0.070", [273, 365, 365]), Verdict::Incomplete);
}

#[test]
fn a_design_value_rounds_once_and_needs_twelve_complete_quarters() {
    let result = |days| {
        assess(
            &three_years("PM2.5", "ug/m3", ["35.5", "35.5", "35.4"], days),
            "us-2024",
            Period::Day,
        )
    };
    let full = result([365, 342, 365]);
    assert_eq!((full.verdict, &*figure(&full, |it| &it.design_value)), (Verdict::Pass, "35"));
    let short = result([365, 341, 365]);
    assert_eq!(
        (short.verdict, &*figure(&short, |it| &it.design_value)),
        (Verdict::Incomplete, "35")
    );
    assert!(
        short.reason.starts_with("in 2022, less than 75% of a quarter has data; "),
        "{}",
        short.reason
    );
}

#[test]
fn a_percentile_is_ranked_from_the_top_and_a_year_weighs_its_quarters_alike() {
    let texts: Vec<String> = (1..=101).map(|day| day.to_string()).collect();
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    let days = |count| Fixture::daily("PM2.5").run("2023-01-01T00:00Z", &texts[..count]);
    assert_eq!(
        [50, 51, 101].map(|count| value(&assess(&days(count), "us-2024", Period::Day))),
        ["50", "50", "99"]
    );
    assert_eq!(value(&assess(&days(91), "us-2024", Period::Year)), "68.25");
}

#[test]
fn pm10_exceedances_are_scaled_up_by_quarter() {
    let years =
        || three_years("PM10", "ug/m3", ["10"; 3], [365; 3]).run("2023-01-01T00:00Z", &["155"; 3]);
    let result = |fixture: Fixture| {
        let result = assess(&fixture, "us-2024", Period::Day);
        (
            figure(&result, |it| &it.estimated_exceedances),
            figure(&result, |it| &it.design_value),
            result.verdict,
        )
    };
    assert_eq!(result(years()), ("3".into(), "1".into(), Verdict::Pass));
    assert_eq!(
        result(years().run("2023-02-01T00:00Z", &[""; 5])),
        ("3.2".into(), "1.1".into(), Verdict::Fail)
    );
    assert_eq!(
        result(years().run("2023-02-01T00:00Z", &[""; 45])),
        ("6".into(), "2".into(), Verdict::Incomplete)
    );
    let one_week = Fixture::daily("PM10").run("2023-01-01T00:00Z", &["155"; 4]);
    assert_eq!(result(one_week).2, Verdict::Fail);
}

#[test]
fn overlapping_windows_of_co_are_one_exceedance() {
    let result = |hours| {
        let year = Fixture::hourly("CO").in_unit("ppm").run("2023-01-01T00:00Z", &["0"; 8760]);
        outcome(&assess(
            &year.run("2023-03-01T20:00Z", &vec!["9.5"; hours]),
            "us-2024",
            Period::EightHours,
        ))
    };
    assert_eq!(
        [7, 15, 16].map(result),
        [(0, Verdict::Pass), (1, Verdict::Pass), (2, Verdict::Fail)]
    );
}

#[test]
fn a_daily_maximum_is_never_taken_for_a_mean() {
    let maxima = three_years("Daily Max 1-hour NO2 Concentration", "ppb", ["60"; 3], [365; 3]);
    assert_eq!(assess(&maxima, "us-2024", Period::DayMaxHour).verdict, Verdict::Pass);
    for (norm, period) in
        [("us-2024", Period::Year), ("eu-2030", Period::Day), ("eu-2030", Period::Hour)]
    {
        assert_eq!(assess(&maxima, norm, period).verdict, Verdict::NotAssessable);
    }
}
