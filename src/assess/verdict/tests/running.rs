//! Open periods, running years and alerts.

use super::*;
use crate::model::Stamps;

const LONG_BEFORE: &str = "2000-01-01T00:00Z";

#[test]
fn a_day_closes_with_its_last_slot_or_a_day_after_its_end() {
    let over = |fixture: &Fixture, now| outcome(&assess_at(fixture, "eu-2008", Period::Day, now)).0;
    let hours = |count| Fixture::hourly("PM10").run("2023-03-01T00:00Z", &vec!["60"; count]);
    assert_eq!([23, 24].map(|count| over(&hours(count), LONG_BEFORE)), [0, 1]);
    assert_eq!(
        ["2023-03-02T23:59:59Z", "2023-03-03T00:00Z"].map(|now| over(&hours(18), now)),
        [0, 1]
    );
    assert_eq!(over(&hours(18).run("2023-03-01T23:00Z", &[""]), LONG_BEFORE), 1);
    let mut ending = hours(24);
    ending.metadata.stamps = Some(Stamps::End);
    assert_eq!(over(&ending, LONG_BEFORE), 0);
    let longest =
        Fixture::daily("PM10").in_zone("Europe/Warsaw").run("2023-10-29T00:00+02", &["60"]);
    assert_eq!(over(&longest, LONG_BEFORE), 1);
}

#[test]
fn a_year_runs_until_its_last_period_closes() {
    let days = |count| Fixture::daily("PM10").run("2023-01-01T00:00Z", &vec!["41"; count]);
    let verdict = |count, now| assess_at(&days(count), "eu-2008", Period::Year, now).verdict;
    assert_eq!(verdict(364, "2024-01-01T12:00Z"), Verdict::Incomplete);
    assert_eq!(verdict(364, "2024-01-02T00:00Z"), Verdict::Fail);
    assert_eq!(verdict(365, LONG_BEFORE), Verdict::Fail);
}

#[test]
fn a_silent_sensor_uses_up_its_spare_days_as_the_clock_goes_on() {
    let january = Fixture::daily("PM10").run("2023-01-01T00:00Z", &["80"; 31]);
    let standing = |now| {
        let result = assess_at(&january, "eu-2008", Period::Year, now);
        (figure(&result, |it| &it.needed_mean), result.figures.unwrap().spare_periods.unwrap())
    };
    assert_eq!(standing("2023-02-01T00:00Z"), ("36.833832335".to_owned(), 54));
    assert_eq!(standing("2023-12-31T00:00Z"), ("-571.75".to_owned(), -278));
}

#[test]
fn a_quarter_that_has_ended_limits_the_spare_days_only_if_it_fell_short() {
    // A quarter needs 14 days. The last has 27 by now, and 65 to come.
    let spare = |days_of_first_quarter| {
        let samples = Fixture::daily("BaP")
            .run("2023-01-01T00:00Z", &vec!["0"; days_of_first_quarter])
            .run("2023-04-01T00:00Z", &["0"; 210]);
        assess_at(&samples, "eu-2008", Period::Year, LONG_BEFORE).figures.unwrap().spare_periods
    };
    assert_eq!([14, 13].map(spare), [Some(78), Some(-1)]);
}

#[test]
fn an_episode_counts_once_in_the_year_of_its_third_hour() {
    let episodes = |first: &str, values: &[&str]| -> Vec<u64> {
        let hours = Fixture::hourly("NO2").run(first, values);
        let found = findings(&hours, find_norm("pl-alert").unwrap(), &[2022, 2023]).into_iter();
        found
            .filter_map(|it| if let Finding::Result(it) = it { Some(outcome(&it).0) } else { None })
            .collect()
    };
    assert_eq!(episodes("2022-12-31T21:00Z", &["401"; 9]), [1, 0]);
    assert_eq!(episodes("2022-12-31T22:00Z", &["401"; 3]), [0, 1]);
    assert_eq!(
        episodes("2023-05-01T00:00Z", &["999", "999", "", "999", "999", "400.4", "999"]),
        [0, 0]
    );
    assert_eq!(
        episodes("2023-05-01T00:00Z", &["401", "400.5", "401", "0", "401", "401", "401"]),
        [0, 2]
    );
}

#[test]
fn an_episode_is_not_raised_by_an_open_hour() {
    let quarters = |count| {
        Fixture::every(15 * crate::assess::fixtures::MINUTE, "SO2")
            .run("2023-05-01T00:00Z", &vec!["600"; count])
    };
    let result =
        |count| outcome(&assess_at(&quarters(count), "eu-2008-alert", Period::Hour, LONG_BEFORE));
    assert_eq!([11, 12].map(result), [(0, Verdict::Incomplete), (1, Verdict::Fail)]);
}
