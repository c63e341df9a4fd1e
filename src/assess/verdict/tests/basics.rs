//! Rounding, units, ranks and calendars.

use super::*;

#[test]
fn a_mean_is_rounded_half_up_once_and_then_compared_strictly() {
    let days = year_of_days(&["50", "50.499999999", "50.499", "50.5"]);
    assert_eq!(outcome(&assess(&days, "eu-2008", Period::Day)), (1, Verdict::Pass));
    let days = year_of_days(&["154.999", "155"]);
    assert_eq!(outcome(&assess(&days, "us-2024", Period::Day)), (1, Verdict::Incomplete));
    let days = year_of_days(&["45", "45.000000001"]);
    assert_eq!(outcome(&assess(&days, "who-2021", Period::Day)), (1, Verdict::Pass));
}

#[test]
fn the_36th_day_breaks_an_allowance_of_35() {
    let within = assess(&year_of_days(&["51"; 35]), "eu-2008", Period::Day);
    assert_eq!((outcome(&within), &*value(&within)), ((35, Verdict::Pass), "10"));
    let figures = within.figures.unwrap();
    assert_eq!((figures.allowance_left, figures.ran_out_on), (Some(0), None));

    let over = assess(&year_of_days(&["51"; 36]), "eu-2008", Period::Day);
    assert_eq!((outcome(&over), &*value(&over)), ((36, Verdict::Fail), "51"));
    assert_eq!(over.figures.unwrap().ran_out_on, Some(jiff::civil::date(2023, 2, 5)));
}

#[test]
fn on_thin_data_only_a_count_or_an_nth_highest_can_fail() {
    let days = |values: &[&str]| Fixture::daily("PM10").run("2023-01-01T00:00Z", values);
    let verdict = |values: &[&str], period| assess(&days(values), "eu-2008", period).verdict;
    assert_eq!(verdict(&["51"; 36], Period::Day), Verdict::Fail);
    assert_eq!(verdict(&["40.5"; 310], Period::Year), Verdict::Incomplete);
    assert_eq!(verdict(&["40.5"; 311], Period::Year), Verdict::Fail);
    for period in [Period::Day, Period::Year] {
        assert_eq!(verdict(&["40.4"; 310], period), Verdict::Incomplete);
        assert_eq!(verdict(&["40.4"; 311], period), Verdict::Pass);
    }
    let ranks = include_str!("../../../../examples/data/ranks.toml");
    assert_eq!(assess(&days(&["51"; 36]), ranks, Period::Day).verdict, Verdict::Fail);
    assert_eq!(assess(&days(&["51"; 36]), "who-2021", Period::Day).verdict, Verdict::Incomplete);
}

#[test]
fn a_three_year_rule_without_options_needs_all_three_and_rounds_no_count() {
    let norm = "name = 'n'\n[[rule]]\npollutant = 'O3'\nperiod = 'day-max-8h'\nlimit = 120\n\
                unit = 'ug/m3'\nallowed = 25\nyears = 3";
    let result = |high_days| assess(&ozone(high_days), norm, Period::DayMax8h);
    assert_eq!(outcome(&result(&[(2021, 5), (2023, 90)])), (90, Verdict::Indicative));
    let within = result(&[(2021, 5), (2022, 5), (2023, 65)]);
    assert_eq!(outcome(&within), (65, Verdict::Pass));
    assert_eq!(within.figures.unwrap().allowance_left, Some(0));
    let over = result(&[(2021, 70), (2022, 5), (2023, 1)]);
    assert_eq!(outcome(&over), (1, Verdict::Fail));
    assert_eq!(figure(&over, |it| &it.mean_of_years), "25.333333333");
}

#[test]
fn the_distance_is_the_last_hundredth_of_a_percent_at_which_the_rule_holds() {
    let distances = |norm, days: &[&str], period| {
        let result = assess(&year_of_days(days), norm, period);
        [figure(&result, |it| &it.reduction_percent), figure(&result, |it| &it.margin_percent)]
    };
    // Half of 101 is 50.5, which still rounds to 51.
    assert_eq!(distances("eu-2008", &["101"; 36], Period::Day), ["50.01", ""]);
    assert_eq!(distances("eu-2008", &[], Period::Year), ["", "304.99"]);
    assert_eq!(distances("who-2021", &[], Period::Year), ["", "50"]);
    assert_eq!(distances("eu-2008", &["0"; 365], Period::Day), ["", ""]);
    assert_eq!(distances("eu-2008", &[""; 100], Period::Day), ["", ""]);
}

#[test]
fn units_convert_by_the_factor_of_the_norm() {
    let hours = |pollutant, unit, values: &[&str]| {
        Fixture::hourly(pollutant).in_unit(unit).run("2023-01-01T00:00Z", values)
    };
    // 200.5 µg/m³ is 104.8366... ppb.
    let result = assess(&hours("NO2", "ppb", &["104.836", "104.837"]), "eu-2008", Period::Hour);
    assert_eq!(outcome(&result).0, 1);
    assert_eq!(result.figures.unwrap().conversion, "ppb to µg/m³, with 1 ppb = 1.9125 µg/m³");
    let result = assess(&hours("NO2", "ug/m3", &["188.05"]), "us-2024", Period::Year);
    assert_eq!(value(&result), "100");
    let result = assess(&hours("CO", "ug/m3", &["10500"; 24]), "eu-2008", Period::DayMax8h);
    assert_eq!((outcome(&result), &*value(&result)), ((1, Verdict::Fail), "10.5"));
    let result = assess(&hours("PM10", "", &["1"]), "eu-2008", Period::Year);
    assert_eq!(result.figures.unwrap().conversion, "assumed µg/m³");
}

#[test]
fn a_calendar_has_the_highest_period_of_each_day_or_its_mean() {
    let hours = Fixture::hourly("NO2")
        .run("2023-03-01T00:00Z", &["0"; 25])
        .run("2023-03-01T22:00Z", &["220", "260", "7"]);
    let days = |period| -> Vec<String> {
        let days = assess(&hours, "eu-2008", period).days.into_iter();
        days.map(|day| format!("{} {} {}", day.date, day.value.to_text(), day.exceedances))
            .collect()
    };
    assert_eq!(days(Period::Hour), ["2023-03-01 260 2", "2023-03-02 7 0"]);
    assert_eq!(days(Period::Year), ["2023-03-01 20 0"]);
}

#[test]
fn a_rule_that_cannot_be_applied_says_why() {
    for (unit, norm, period, reason) in [
        ("ug/m3", "eu-2008", Period::Hour, "needs readings of 1 h or less, and these are of 1 d"),
        ("", "eu-2008", Period::Year, "the unit is not known"),
        ("°C", "eu-2008", Period::Year, "°C cannot be converted to µg/m³"),
        ("ppb", "who-2021", Period::Day, "who-2021 gives no factor between ppb and µg/m³"),
    ] {
        let days = Fixture::daily("NO2").in_unit(unit).run("2023-01-01T00:00Z", &["999"]);
        let result = assess(&days, norm, period);
        assert_eq!((result.verdict, &*result.reason), (Verdict::NotAssessable, reason));
        assert!(result.figures.is_none());
    }
}

#[test]
fn sparse_readings_with_no_step_are_not_taken_for_hours_or_quarters() {
    let mut fixture = Fixture::hourly("SO2").run("2023-01-01T00:00Z", &["999"; 100]);
    fixture.metadata.step = None;
    for period in [Period::QuarterHour, Period::Hour, Period::Day] {
        let result = assess(&fixture, "uk", period);
        assert_eq!(outcome(&result), (0, Verdict::Incomplete));
        assert!(result.reason.contains("no step declared"));
    }
}

#[test]
fn ranks_are_taken_from_unrounded_means_without_interpolation() {
    let texts: Vec<String> = (1..=125).map(|day| format!("{day}.25")).collect();
    let values: Vec<&str> = texts.iter().map(String::as_str).collect();
    let days = Fixture::daily("PM10").run("2023-01-01T00:00Z", &values);
    for (statistic, expected) in [
        ("36th highest", "90.25"),
        ("90.4 percentile", "113.25"),
        ("50th percentile", "63.25"),
        ("0 percentile", "1.25"),
        ("mean", "63.25"),
    ] {
        let norm = format!(
            "name = 'n'\n[[rule]]\npollutant = 'PM10'\nperiod = 'day'\nlimit = 50\n\
                 unit = 'ug/m3'\nstatistic = '{statistic}'"
        );
        assert_eq!(value(&assess(&days, &norm, Period::Day)), expected, "{statistic}");
    }
}

#[test]
fn only_years_with_readings_are_assessed_unless_others_are_asked_for() {
    let fixture = Fixture::daily("PM2.5")
        .in_zone("-12:00")
        .run("1700-01-01T00:00Z", &["1"])
        .run("2000-06-01T00:00Z", &[""])
        .run("2199-12-31T23:00Z", &["1"]);
    let years = |asked| -> Vec<(i16, u64)> {
        let found = findings(&fixture, find_norm("eu-2008").unwrap(), asked).into_iter();
        found
            .map(|finding| match finding {
                Finding::Result(result) => (result.year, result.figures.unwrap().valid),
                other => panic!("{other:?}"),
            })
            .collect()
    };
    assert_eq!(years(&[]), [(1699, 1), (2199, 1)]);
    assert_eq!(years(&[2000]), [(2000, 0)]);
}
