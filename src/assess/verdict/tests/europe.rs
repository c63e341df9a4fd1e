//! Ozone by season and over years, AOT40, and what is measured in dust.

use super::*;

fn target(fixture: &Fixture) -> Assessment {
    assess(fixture, "eu-2008", Period::DayMax8h)
}

#[test]
fn the_ozone_target_allows_76_days_in_three_years() {
    let within = target(&ozone(&[(2021, 30), (2022, 6), (2023, 39)]));
    assert_eq!(outcome(&within), (39, Verdict::Pass));
    assert_eq!(within.figures.unwrap().allowance_left, Some(1));
    assert_eq!(target(&ozone(&[(2021, 30), (2022, 6), (2023, 40)])).verdict, Verdict::Pass);
    let over = target(&ozone(&[(2021, 30), (2022, 6), (2023, 41)]));
    assert_eq!((over.verdict, &*figure(&over, |it| &it.design_value)), (Verdict::Fail, "26"));
    assert_eq!(figure(&over, |it| &it.reduction_percent), "0.42");
    assert_eq!(over.figures.unwrap().ran_out_on, Some(jiff::civil::date(2023, 7, 11)));
}

#[test]
fn a_year_that_is_not_valid_is_left_out_unless_it_is_past_the_allowance() {
    let with_thin_year = |days| {
        let years = ozone(&[(2022, 22), (2023, days)]).run("2023-01-01T00:00Z", &[""; 90 * 24]);
        let result = target(&years);
        (figure(&result, |it| &it.mean_of_years), result.verdict)
    };
    assert_eq!(with_thin_year(25), ("22".to_owned(), Verdict::Pass));
    assert_eq!(with_thin_year(29), ("25.5".to_owned(), Verdict::Fail));
}

#[test]
fn a_running_year_of_ozone_fails_only_once_the_mean_with_it_is_over() {
    let until_july = |days: usize| {
        let years = ozone(&[(2022, 40)])
            .run("2023-06-01T08:00Z", &vec!["121"; days * 24 - 12])
            .run("2023-07-01T00:00Z", &["0"]);
        let years = years
            .run("2023-06-01T00:00Z", &["0"; 8])
            .run(&format!("2023-06-{days}T20:00Z"), &["0"; 4]);
        outcome(&assess_at(&years, "eu-2008", Period::DayMax8h, "2023-07-01T01:00Z"))
    };
    assert_eq!([10, 11].map(until_july), [(10, Verdict::Incomplete), (11, Verdict::Fail)]);
}

#[test]
fn five_summer_months_need_27_days_and_nine_tenths_of_their_daytime() {
    let year = || ozone(&[(2023, 0)]).run("2023-08-10T00:00Z", &[""; 6 * 24]);
    assert_eq!(target(&year()).verdict, Verdict::Pass);
    // Two hours a day leave every day valid, but take a sixth of the daytime.
    let without = |first_hour: &str| {
        (1..=30).fold(year(), |year, day| {
            year.run(&format!("2023-04-{day:02}T{first_hour}+01"), &["", ""])
        })
    };
    assert_eq!(target(&without("06:00")).verdict, Verdict::Pass);
    assert!(
        target(&without("08:00"))
            .reason
            .ends_with("fewer than 5 months of the season have enough data")
    );
    assert_eq!(assess(&without("08:00"), "eu-2030", Period::DayMax8h).verdict, Verdict::Pass);
}

#[test]
fn aot40_sums_daytime_in_cet_and_scales_for_missing_hours() {
    let aot = |fixture: Fixture| {
        let result = assess(&fixture.in_zone("+02:00"), "eu-2008", Period::Year);
        let Figures { valid, expected, .. } = result.figures.as_ref().unwrap();
        format!("{} {valid}/{expected}", value(&result))
    };
    let hours = || Fixture::hourly("O3").run("2023-04-30T00:00+01", &["70"; 94 * 24]);
    let edges = hours()
        .run("2023-04-30T12:00+01", &["999"])
        .run("2023-05-01T07:00+01", &["999", "81"])
        .run("2023-07-31T19:00+01", &["90", "999"]);
    assert_eq!(aot(edges), "11 1104/1104");
    assert_eq!(
        aot(hours().run("2023-05-01T00:00+01", &[""; 46 * 24]).run("2023-07-01T12:00+01", &["90"])),
        "20 552/1104"
    );
}

#[test]
fn aot40_needs_three_valid_years_of_five_and_has_an_exact_distance() {
    let summers = |years: &[i16]| {
        let summer =
            |it: Fixture, year| it.run(&format!("{year}-05-01T00:00+01"), &["100"; 92 * 24]);
        assess(&years.iter().fold(Fixture::hourly("O3"), summer), "eu-2008", Period::Year)
    };
    let reason = summers(&[2018, 2021, 2023]).reason;
    assert_eq!(reason, "the rule needs 3 of the last 5 years valid, and has 2");
    let result = summers(&[2019, 2021, 2023]);
    assert_eq!(
        (result.verdict, &*figure(&result, |it| &it.design_value)),
        (Verdict::Fail, "22080")
    );
    // 1104 × (96.30 − 80) is 17995.2, and with 96.31 it is 18006.24.
    assert_eq!(figure(&result, |it| &it.reduction_percent), "3.7");
}

#[test]
fn samples_of_dust_must_be_spread_over_the_year() {
    let verdict = |days: &[&str]| {
        let samples = Fixture::daily("BaP(PM10)").in_unit("ng/m3").run("2023-01-01T00:00Z", days);
        assess(&samples, "eu-2008", Period::Year).verdict
    };
    assert_eq!(verdict(&["1.49", "", ""].repeat(121)), Verdict::Pass);
    assert_eq!(verdict(&["1.49", "", "", ""].repeat(91)), Verdict::Incomplete);
    assert_eq!(verdict(&["1.49"; 270]), Verdict::Incomplete);
    let weeks = |count| {
        let week = 7 * crate::model::Step::DAY.nanos();
        assess(
            &Fixture::every(week, "Pb").run("2023-01-01T00:00Z", &vec!["0.6"; count]),
            "eu-2008",
            Period::Year,
        )
        .verdict
    };
    assert_eq!([39, 52].map(weeks), [Verdict::Incomplete, Verdict::Fail]);
}
