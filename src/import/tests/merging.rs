use super::*;
use crate::model::Metadata;

fn together(files: &[(&str, &str)]) -> Result<FileSet> {
    let files: Vec<_> = files.iter().map(|&(name, text)| (name, text.as_bytes())).collect();
    read_all(&files, &ReadOptions::default())
}

#[test]
fn files_that_name_no_station_merge_only_if_their_names_differ_by_their_dates() {
    let (old, new) = ("date,pm10\n2023-12-31,1\n", "date,pm10\n2024-01-01,2\n");
    for (first, second, expected) in [
        ("rynek-2023.csv", "rynek-2024.csv", &["rynek/PM10/1d [1, 2]"][..]),
        ("20231231_rynek.csv", "2024-01-01_rynek.CSV", &["rynek/PM10/1d [1, 2]"]),
        ("2023/rynek.csv", "2024/rynek.csv", &["rynek/PM10/1d [1, 2]"]),
        ("rynek/2023.csv", "rynek/2024.csv", &["rynek/PM10/1d [1, 2]"]),
        ("s-2041.csv", "s-2042.csv", &["s-2041/PM10/1d [1]", "s-2042/PM10/1d [2]"]),
        ("a/data.csv", "b/data.csv", &["a-data/PM10/1d [1]", "b-data/PM10/1d [2]"]),
    ] {
        assert_eq!(together(&[(first, old), (second, new)]).unwrap().values(), expected);
    }
}

#[test]
fn a_blank_yields_to_a_value_and_two_values_are_refused() {
    let first = ("a.csv", "site,date,pm10\nX,2024-03-01,1\nX,2024-03-02,\n");
    let files = together(&[first, ("b.csv", "site,date,pm10\nX,2024-03-01,1.0\nX,2024-03-02,2\n")])
        .unwrap();
    assert_eq!(
        (files.values(), files.only().blanks()),
        (vec!["X/PM10/1d [1, 2]".to_owned()], vec![])
    );
    let message =
        together(&[first, ("b.csv", "site,date,pm10\nX,2024-03-01,61\n")]).unwrap_err().to_string();
    assert!(
        message.contains("b.csv, line 2, column 3")
            && message.contains("61 for 2024-03-01, but 1 at"),
        "{message}"
    );
}

#[test]
fn skipping_drops_both_values_of_a_time() {
    let files = with(
        "date,pm10\n2024-03-01,1\n2024-03-02,2\n2024-03-01,3\n",
        &options(|it| it.skip_invalid = true),
    );
    assert_eq!(files.values(), ["f/PM10/1d [2]"]);
    files.assert_warns("skipped 1 time");
}

#[test]
fn steps_and_units_of_one_station_stay_apart() {
    let files = together(&[
        ("a.csv", "site,date,no2 (ppb)\nX,2024-03-01,1\n"),
        ("b.csv", "site,date,no2 (ppb)\nX,2024-03-01 05:00,2\n"),
        ("c.csv", "site,date,no2 (ug/m3)\nX,2024-03-01 06:00,3\n"),
    ]);
    assert_eq!(
        files.unwrap().values(),
        ["X/NO2/1d [1]", "X/NO2/1h [ppb] [2]", "X/NO2/1h [µg/m³] [3]"]
    );
}

#[test]
fn a_file_that_is_silent_on_its_stamps_follows_one_that_is_not() {
    let files = together(&[
        ("a.csv", "site,time,pm10\nX,2024-03-02 01:00,1\n"),
        ("b.csv", "site,time,pm10\nX,2024-03-01 23:00,2\nX,2024-03-01 24:00,3\n"),
    ]);
    assert_eq!(files.unwrap().only().conventions(), "µg/m³ UTC end");
}

#[test]
fn winter_and_summer_files_share_one_zone() {
    let winter = ("a.csv", "site,time,pm10\nX,2024-01-01T10:00+01:00,1\n");
    let summer = ("b.csv", "site,time,pm10\nX,2024-07-01T10:00+02:00,2\n");
    assert_eq!(together(&[winter, summer]).unwrap().only().conventions(), "µg/m³ CET start");
    let unzoned = ("c.csv", "site,time,pm10\nX,2024-02-01 10:00,3\n");
    assert!(together(&[winter, unzoned]).unwrap_err().to_string().contains("--zone"));

    let mut series = together(&[summer]).unwrap().series.remove(0);
    assert!(
        series.defer_to(&Metadata { zone: "Europe/Warsaw".parse().ok(), ..Metadata::default() })
    );
    assert_eq!(series.conventions(), "µg/m³ Europe/Warsaw start");
}

#[test]
fn a_warning_that_many_files_draw_is_given_once() {
    let text = "date,pm10,temp\n2024-03-01,1,2\n";
    let files = together(&[("a.csv", text), ("b.csv", text), ("c.csv", text)]).unwrap();
    assert_eq!(files.warnings.len(), 1);
    files.assert_warns("likewise in 2 other places");
}

#[test]
fn long_names_are_shortened_and_stay_distinct() {
    let long = "ż".repeat(150);
    let files = plain(format!("date,{long}a,{long}b\n2024-03-01,1,2\n"));
    assert_eq!(files.series.len(), 2);
    assert_ne!(files.series[0].name, files.series[1].name);
}
