use super::*;
use crate::{import::DateOrder, model::Stamps};

fn rows(stamps: &[&str]) -> String {
    let rows = stamps.iter().zip(1..).map(|(stamp, value)| format!("{stamp};{value}\n"));
    format!("time;pm10\n{}", rows.collect::<String>())
}

fn in_zone(zone: &str) -> ReadOptions {
    options(|it| it.zone = zone.parse().ok())
}

#[test]
fn every_spelling_gives_the_same_instant() {
    for stamp in [
        "2024-03-13 14:00",
        "2024-03-13T14:00:00.000Z",
        "2024/3/13 14:00",
        "13.03.2024 14.00.00",
        "13/03/24 14:00",
        "3/13/2024 2:00:00 PM",
        "13-Mar-24 14:00",
        "March 13, 2024 2 pm",
        "Wed, 13 Mar 2024 14:00:00 GMT",
        "13 marca 2024 14:00",
        "2024. 03. 13. 14:00",
        "2024年3月13日 14:00",
        "2024-03-13 15:00:00 +01:00",
        "2024-03-13T19:30+0530",
        "2024-03-13 15:00 CET",
        "20240313T140000Z",
        "2024031314",
        "202403131400",
        "1710338400",
        "1710338400000",
        "45364,5833333333",
    ] {
        assert_eq!(plain(rows(&[stamp])).only().instants(), ["2024-03-13T14:00:00Z"], "{stamp}");
    }
}

#[test]
fn a_time_may_be_spread_over_columns() {
    for (header, time) in [
        ("Date,Time", "2024-03-13,14:30"),
        ("Godzina,Data", "14:30-15:00,13.03.2024"),
        ("date,time", "2024-03-13 00:00:00,1430"),
        ("date,time", "45364,0.604166666666667"),
        ("Datum,Uhrzeit", "'13.03.2024','14:30'"),
        ("date,hour,minute", "20240313,14,30"),
        ("Rok,Miesiąc,Dzień,Godzina,Minuta", "2024,3,13,14,30"),
        ("modified,year,month,day,time", "2025-01-01,2024,Mar,13,2:30 PM"),
    ] {
        let files = plain(format!("{header},pm10\n{time},1\n"));
        assert_eq!(files.only().instants(), ["2024-03-13T14:30:00Z"], "{time}");
    }
}

#[test]
fn a_time_of_saving_is_not_the_time_of_a_reading() {
    let files = plain("created_at,date,pm10\n2025-01-01 10:15,2024-03-01,1\n");
    assert_eq!(files.only().instants(), ["2024-03-01T00:00:00Z"]);
}

#[test]
fn the_parts_of_a_date_can_be_named() {
    let named = options(|it| it.time_columns = ["v", "k", "p", "t"].map(String::from).into());
    let files = with("t,p,k,v,pm10\n14,13,3,2024,1\n", &named);
    assert_eq!(files.only().instants(), ["2024-03-13T14:00:00Z"]);
}

#[test]
fn a_date_in_a_merged_cell_holds_for_its_day() {
    let files = plain("date,hour,pm10\n2024-03-01,22,1\n,23,2\n2024-03-02,0,3\n");
    assert_eq!(files.only().instants()[1], "2024-03-01T23:00:00Z");
    assert_refused(
        "date,hour,pm10\n2024-03-01,23,1\n,0,2\n2024-03-02,1,3\n",
        &ReadOptions::default(),
        &["line 3", "no time"],
    );
}

#[test]
fn one_clear_date_settles_the_order_of_all() {
    assert_eq!(
        plain(rows(&["01/02/2024", "13/02/2024"])).only().instants()[0],
        "2024-02-01T00:00:00Z"
    );
    assert_eq!(
        plain(rows(&["01/02/2024", "01/13/2024"])).only().instants()[0],
        "2024-01-02T00:00:00Z"
    );
    assert_eq!(plain(rows(&["01.02.2024"])).only().instants()[0], "2024-02-01T00:00:00Z");
}

#[test]
fn dates_that_could_be_in_another_order_are_refused() {
    let text = rows(&["01/01/2024", "01/02/2024"]);
    assert_refused(&text, &ReadOptions::default(), &["line 3", "01/02/2024", "--date-order"]);
    assert_eq!(
        with(text, &options(|it| it.date_order = Some(DateOrder::Mdy))).only().instants()[1],
        "2024-01-02T00:00:00Z"
    );
    assert_refused(
        rows(&["13/01/2024", "14/01/2024", "01/15/2024"]),
        &ReadOptions::default(),
        &["line 4", "01/15/2024"],
    );
    assert_refused(rows(&["24-03-01", "24-03-02"]), &ReadOptions::default(), &["--date-order ymd"]);
}

#[test]
fn a_bad_time_is_refused_wherever_it_stands() {
    for bad in ["2024-02-30", "2024-03-05 25:00", "2O24-03-05", "soon", ""] {
        assert_refused(
            rows(&[bad, "2024-03-02", "2024-03-03"]),
            &ReadOptions::default(),
            &["line 2", bad],
        );
        assert_refused(
            rows(&["2024-03-02", bad, "2024-03-03"]),
            &ReadOptions::default(),
            &["line 3", bad],
        );
    }
    assert_refused(rows(&["2024-03-02", "2024-03-32"]), &ReadOptions::default(), &["line 3"]);
    plain(rows(&["2024-03-02", "soon"])).assert_warns("footer");
}

#[test]
fn a_stamp_of_24_00_means_that_hours_end() {
    for text in [
        rows(&["2024-03-01 23:00", "2024-03-01 24:00"]),
        "date,hour,pm10\n2024-03-01,23,1\n2024-03-01,24,2\n".to_owned(),
        "date,time,pm10\n2024-03-01,23:00,1\n2024-03-01,00:00,2\n".to_owned(),
        "date,time,pm10\n2024-03-01,23:00,1\n2024-03-01,01/01/1900 00:00,2\n".to_owned(),
        "End time,pm10\n2024-03-01 23:00,1\n2024-03-02 00:00,2\n".to_owned(),
    ] {
        let files = plain(&text);
        assert_eq!(
            files.only().instants(),
            ["2024-03-01T23:00:00Z", "2024-03-02T00:00:00Z"],
            "{text}"
        );
        assert_eq!(files.only().metadata.stamps, Some(Stamps::End), "{text}");
    }
}

#[test]
fn hours_from_one_to_midnight_get_a_warning() {
    let text = rows(&["2024-03-01 01:00", "2024-03-01 02:00", "2024-03-02 00:00"]);
    plain(&text).assert_warns("--stamps end");
    assert_eq!(with(text, &options(|it| it.stamps = Some(Stamps::Start))).warnings, [""; 0]);
}

#[test]
fn a_daily_stamp_marks_its_day() {
    let ending = options(|it| it.stamps = Some(Stamps::End));
    for (stamp, options) in [
        ("2024-03-01", &ending),
        ("2024-03-01 24:00", &ending),
        ("2024-03-02 00:00", &ending),
        ("2024-03-01T00:00+05:00", &ReadOptions::default()),
    ] {
        let files = with(rows(&[stamp]), options);
        assert_eq!(files.only().instants(), ["2024-03-01T00:00:00Z"], "{stamp}");
        assert_eq!(files.only().conventions(), "µg/m³ UTC start");
    }
    let in_utc =
        ["2024-03-29T23:00Z", "2024-03-30T23:00Z", "2024-03-31T22:00Z", "2024-04-01T22:00Z"];
    let files = with(rows(&in_utc), &in_zone("Europe/Warsaw"));
    assert_eq!(files.only().spell(files.only().times[2]), "2024-04-01");
}

#[test]
fn the_step_is_what_the_stamps_show() {
    let at =
        |clocks: &[&str]| clocks.iter().map(|it| format!("2024-03-01 {it}")).collect::<Vec<_>>();
    let on = |days: &[&str]| days.iter().map(|it| format!("2024-{it}")).collect::<Vec<_>>();
    for (stamps, step) in [
        (at(&["10:00"]), "1h"),
        (at(&["10:00", "15:00"]), "1h"),
        (at(&["10:30", "11:30", "13:30"]), "1h"),
        (at(&["10:00", "10:15", "10:30", "11:30"]), "15min"),
        (at(&["10:00", "10:20", "10:45"]), "irregular"),
        (at(&["10:00:01", "10:02:29", "10:04:58"]), "irregular"),
        (on(&["03-01", "03-04", "03-07", "03-10"]), "1d"),
        (on(&["03-01 12:00", "03-02 12:00", "03-03 12:00", "03-05 12:00"]), "1d"),
        (on(&["01-01", "02-01", "03-01", "04-01"]), "30d"),
    ] {
        let files = plain(rows(&stamps.iter().map(String::as_str).collect::<Vec<_>>()));
        assert_eq!(files.only().name.as_str(), format!("f/PM10/{step}"), "{stamps:?}");
    }
}

#[test]
fn stamps_that_drift_from_the_hour_mean_that_hour() {
    let files = plain(rows(&[
        "2024-03-01 00:59:59.995",
        "2024-03-01 02:00:00.005",
        "2024-12-31 23:00:43.78",
    ]));
    assert_eq!(
        files.only().instants(),
        ["2024-03-01T01:00:00Z", "2024-03-01T02:00:00Z", "2024-12-31T23:00:00Z"]
    );
}

#[test]
fn a_repeated_hour_is_two_hours_in_its_zone() {
    let mut stamps =
        ["2024-10-27 01:00", "2024-10-27 02:00", "2024-10-27 02:00", "2024-10-27 03:00"];
    assert_refused(rows(&stamps), &ReadOptions::default(), &["line 4", "line 3", "--zone"]);
    assert_eq!(with(rows(&stamps), &in_zone("Europe/Warsaw")).values(), ["f/PM10/1h [1, 2, 3, 4]"]);
    stamps.reverse();
    assert_eq!(with(rows(&stamps), &in_zone("Europe/Warsaw")).values(), ["f/PM10/1h [4, 3, 2, 1]"]);
}

#[test]
fn a_reading_in_a_skipped_hour_is_refused() {
    let text = rows(&["2024-03-31 01:00", "2024-03-31 02:00", "2024-03-31 03:00"]);
    assert_refused(&text, &in_zone("Europe/Warsaw"), &["line 3", "--zone"]);
    assert_eq!(
        with(text.replace("02:00;2", "02:00;"), &in_zone("Europe/Warsaw")).values(),
        ["f/PM10/1h [1, 3]"]
    );
}

#[test]
fn days_follow_the_offsets_of_the_file() {
    let zone =
        |stamps: &[&str]| plain(rows(stamps)).only().metadata.zone.clone().unwrap().to_string();
    assert_eq!(zone(&["2024-01-01T10:00+05:30"]), "+05:30");
    assert_eq!(zone(&["2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00"]), "CET");
    assert_eq!(zone(&["2024-03-10T01:00-07:00", "2024-03-10T03:00-06:00"]), "America/Denver");
    plain(rows(&["2024-01-01T10:00+01:00", "2024-01-02T12:00+09:00"])).assert_warns("no time zone");
    let moved = with(rows(&["2024-01-01T10:00Z"]), &in_zone("+07:00"));
    assert_eq!(moved.only().spell(moved.only().times[0]), "2024-01-01 17:00");
}
