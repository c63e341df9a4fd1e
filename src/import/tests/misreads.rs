//! Files that would give a wrong count if something in them were passed over.

use super::*;

/// Four days of PM10, and one more column.
fn beside(heading: &str, cells: [&str; 4]) -> String {
    let rows = cells.iter().zip(1..).map(|(cell, day)| format!("2024-03-0{day},{day}0,{cell}\n"));
    format!("date,PM10,{heading}\n{}", String::from_iter(rows))
}

fn of(pollutant: &str) -> ReadOptions {
    options(|it| it.pollutant = pollutant.parse().ok())
}

#[test]
fn a_column_that_may_mark_rows_is_refused_until_it_has_a_role() {
    for (heading, good, bad) in [
        ("Betrieb", "Messung", "Nullgas"),
        ("error code", "0", "7"),
        ("x9", "0", "1"),
        ("remarks", "", "zero calibration"),
    ] {
        let text = beside(heading, [good, bad, good, good]);
        assert_refused(
            &text,
            &ReadOptions::default(),
            &["line 3", heading, "--flag-column", "--ignore-column"],
        );
        let flagged = options(|it| {
            (it.flag_columns, it.invalid_flags) = (vec![heading.into()], vec![bad.into()])
        });
        assert_eq!(with(&text, &flagged).values(), ["f/PM10/1d [10, 30, 40]"], "{heading}");
        let ignored = options(|it| it.ignored_columns = vec![heading.into()]);
        assert_eq!(with(&text, &ignored).only().readings.len(), 4);
    }
    for (heading, good, bad) in [
        ("Excluded", "no", "yes"),
        ("Sensor status", "ok", "Maintenance"),
        ("coverage", "100", "74.9"),
        ("capture", "0.75", "0.5"),
    ] {
        assert_eq!(
            plain(beside(heading, [good, bad, good, good])).values(),
            ["f/PM10/1d [10, 30, 40]"]
        );
    }
}

#[test]
fn a_column_that_may_part_sensors_is_refused_until_it_has_a_role() {
    for (heading, a, b) in
        [("entity_id", "s.a", "s.b"), ("node", "11", "12"), ("Ort", "Aue", "Berg")]
    {
        let text = beside(heading, [a, a, b, b]);
        assert_refused(
            &text,
            &ReadOptions::default(),
            &["line 4", &format!("--station-column \"{heading}\"")],
        );
        let parted = with(&text, &options(|it| it.station_columns = vec![heading.into()]));
        assert_eq!(
            parted.values(),
            [format!("{a}/PM10/1d [10, 20]"), format!("{b}/PM10/1d [30, 40]")]
        );
    }
    let namesakes = beside("site,town", ["Mill,A", "Mill,A", "Mill,B", "Mill,B"]);
    assert_refused(
        namesakes,
        &ReadOptions::default(),
        &["--station-column \"site\" --station-column \"town\""],
    );
}

#[test]
fn a_column_that_cannot_change_the_answer_needs_no_role() {
    for (heading, cells) in [
        ("wdir", ["NW", "NW", "SE", "cv"]),
        ("weather", ["sunny", "fog", "fog", "sunny"]),
        ("AQI category", ["good", "bad", "bad", "good"]),
        ("notes", ["", "filter changed", "", ""]),
        ("id", ["5", "6", "7", "8"]),
        ("rain", ["0", "1", "0", "0"]),
        ("anything", ["same"; 4]),
    ] {
        assert_eq!(
            plain(beside(heading, cells)).values(),
            ["f/PM10/1d [10, 20, 30, 40]"],
            "{heading}"
        );
    }
}

#[test]
fn flags_stand_after_each_hour_or_before_it() {
    let table = |pair: fn(String, String) -> String| {
        let header = (1..=24).map(|hour| pair(format!("H{hour:02}"), format!("QC{hour:02}")));
        let row = (1..=24)
            .map(|hour| pair(hour.to_string(), (if hour == 3 { "ok" } else { "bad" }).to_owned()));
        format!("date{}\n2024-03-01{}\n", String::from_iter(header), String::from_iter(row))
    };
    assert_eq!(plain(table(|value, flag| format!(",{value},{flag}"))).values(), ["f/value/1h [3]"]);
    let before = table(|value, flag| format!(",{flag},{value}"));
    assert_eq!(plain(&before).values(), ["f/value/1h [3]"]);
    assert_refused(before.replace("ok,3", "ok,3x"), &ReadOptions::default(), &["line 2, column 7"]);
}

#[test]
fn a_heading_that_says_more_than_a_pollutant_is_not_that_pollutant() {
    for heading in [
        "PM10-2.5",
        "PM10_2_5",
        "Nitrate PM10",
        "PM10 (#/cm3)",
        "PM10 stddev",
        "PM10 median",
        "PM10 p95",
        "PM10 (%)",
    ] {
        let text = beside(heading, ["5", "6", "7", "8"]);
        assert_eq!(with(&text, &of("pm10")).values(), ["f/PM10/1d [10, 20, 30, 40]"], "{heading}");
        assert_refused(format!("date,{heading}\n2024-03-01,5\n"), &of("pm10"), &[heading]);
    }
    plain("date,PM10 xyz\n2024-03-01,5\n").assert_warns("--ignore-column \"PM10 xyz\"");
    assert_refused(beside("PM10 xyz", ["5"; 4]), &of("pm10"), &["--ignore-column \"PM10 xyz\""]);
    for header in [
        "date,PM10,,\n,Mean,Min,Max",
        "date,PM10,,\n,Avg,N,Höchstwert",
        ",PM10,,\ndate,Mean,Min,Max",
    ] {
        assert_eq!(
            with(format!("{header}\n2024-03-01,2,1,3\n"), &of("pm10")).values(),
            ["f/PM10/1d [2]"]
        );
    }
    let long = "date,parameter,value\n2024-03-01,O3,1\n2024-03-01,O3 xyz,2\n";
    assert_eq!(with(long, &of("o3")).values(), ["f/O3/1d [1]"]);
}

#[test]
fn a_declared_pollutant_relabels_nothing_that_has_a_name() {
    for text in [
        "date,Toluene [ug/m3]\n2024-03-01,1\n",
        "date,temperature\n2024-03-01,1\n",
        "date,what,value\n2024-03-01,Black carbon,1\n",
        "date,ID_PARAM,value\n2024-03-01,8,1\n",
        "date,Schwefeldioxid\n2024-03-01,1\n",
        "date,parameter,value\n2024-03-01,Rubidium PM10 LC,1\n",
        "entity_id,state,time\nsensor.garden_humidity,1,2024-03-01\n",
    ] {
        assert!(read_all(&[("f.csv", text.as_bytes())], &of("pm10")).is_err(), "{text}");
    }
    assert_eq!(
        with("date,Lead Street (ug/m3)\n2024-03-01,1\n", &of("pm10")).values(),
        ["Lead Street/PM10/1d [1]"]
    );
}

#[test]
fn a_row_whose_cells_may_have_slid_is_refused() {
    let table = |odd: &str| {
        format!("date,no2,pm10,rh\n2024-03-01,1,2,3\n2024-03-02,{odd}\n2024-03-03,4,5,6\n")
    };
    for odd in ["7,8", "7,8,9.5,10"] {
        assert_refused(table(odd), &of("pm10"), &["line 3"]);
    }
    let skipping = ReadOptions { skip_invalid: true, ..of("pm10") };
    assert_eq!(with(table("7,8"), &skipping).values(), ["f/PM10/1d [2, 5]"]);
    // A blank within a row shows that this writer only drops those at the end.
    assert_eq!(with(table(",8"), &of("pm10")).values(), ["f/PM10/1d [2, 8, 5]"]);
    assert_eq!(
        plain("date,pm10,note\n2024-03-01,1,a\n2024-03-02,2\n").values(),
        ["f/PM10/1d [1, 2]"]
    );
}

#[test]
fn a_table_below_another_is_refused_unless_only_its_date_differs() {
    let both = |first: &str, second: &str| {
        format!("{first}\ndate,pm10\n2024-03-01,1\n\n{second}\ndate,pm10\n2024-04-01,2\n")
    };
    for (first, second) in [("Station: 1", "Station: 2"), ("Alpha", "Beta")] {
        assert_refused(
            both(first, second),
            &ReadOptions::default(),
            &["line 5", "another table", second],
        );
    }
    assert_eq!(
        plain(both("Report for March 2024", "Report for April 2024")).values(),
        ["f/PM10/1d [1, 2]"]
    );
    assert_eq!(
        plain("date,pm10\n2024-03-01,1\n# restarted\n2024-03-02,2\n").values(),
        ["f/PM10/1d [1, 2]"]
    );
}

#[test]
fn a_step_that_would_void_whole_days_is_refused_for_means_and_warned_of_otherwise() {
    let at = |minutes: Vec<i64>| {
        let rows = minutes.iter().map(|minute| format!("{},1\n", 1_710_374_400 + 60 * minute));
        format!("time,pm10\n{}", String::from_iter(rows))
    };
    let shortens = at((0..24).map(|it| it * 60).chain((96..400).map(|it| it * 15)).collect());
    let jitters = at((0..48).map(|it| it * 60 + it * it % 7).collect());
    for text in [shortens, jitters] {
        assert_refused(&text, &options(|it| it.needs_step = true), &["line 2", "60 min", "--step"]);
        plain(&text).assert_warns("--step");
        with(
            &text,
            &options(|it| (it.needs_step, it.step) = (true, Some(crate::model::Step::HOUR))),
        );
    }
    let outage = at((0..30).chain(60..90).map(|it| it * 60).collect());
    assert_eq!(with(outage, &options(|it| it.needs_step = true)).warnings, [""; 0]);
}

#[test]
fn spans_zones_and_exponents_give_the_right_instants() {
    for rows in [
        "2024-03-14 04:00-05:00,1,\n2024-03-14 05:00-06:00,1,",
        "2024-03-14 04:00 – 05:00,1,\n2024-03-14 05:00 – 06:00,1,",
        "2024-03-13 23:00-05:00,1,\n2024-03-14 00:00-05:00,1,",
        "2024-03-14 14:00,1,AEST\n2024-03-14 15:00,1,AEST",
        "2024-03-14 06:00,1,2\n2024-03-14 07:00,1,2",
        "1.710388800e+09,1,\n1.710392400e+09,1,",
    ] {
        let files = plain(format!("time,pm10,tz\n{rows}\n"));
        assert_eq!(
            files.only().instants(),
            ["2024-03-14T04:00:00Z", "2024-03-14T05:00:00Z"],
            "{rows}"
        );
    }
    assert_refused("time,pm10\n1.71039E+09,1\n", &ReadOptions::default(), &["1.71039E+09"]);
    let unknown = "time,pm10,tz\n2024-03-14 04:00,1,IST\n";
    assert_refused(
        unknown,
        &options(|it| it.zone = "UTC".parse().ok()),
        &["line 2", "IST", "--ignore-column"],
    );
}

#[test]
fn advice_is_not_what_was_just_done() {
    let message = |text: &str, options| {
        read_all(&[("f.csv", text.as_bytes())], &options).unwrap_err().to_string()
    };
    let named = message(
        "taken,pm10\n14th of March,1\n",
        options(|it| it.time_columns = vec!["taken".into()]),
    );
    assert!(named.contains("--time-format") && !named.contains("--time-column"), "{named}");
    let twice =
        message("date,pm10\n2024-03-01,1\n2024-03-01,2\n", options(|it| it.skip_invalid = true));
    assert!(twice.contains("line 3") && twice.contains("--station-column"), "{twice}");
    assert_refused(
        b"date,Krak\xf3w\n2024-03-01,1\n2024-03-02,x\n",
        &ReadOptions::default(),
        &["not UTF-8"],
    );
}

#[test]
fn a_table_without_a_header_is_refused_if_a_column_looks_like_flags() {
    let text = "2024-03-01,31,1\n2024-03-02,0,-1\n";
    assert_refused(text, &ReadOptions::default(), &["column 3", "--column"]);
    let flagged =
        options(|it| (it.flag_columns, it.invalid_flags) = (vec!["3".into()], vec!["-1".into()]));
    assert_eq!(with(text, &flagged).values(), ["f/value/1d [31]"]);
}

#[test]
fn a_few_codes_or_places_over_many_rows_are_refused_and_measurements_are_not() {
    let table = |heading: &str, cell: fn(u32) -> String| {
        let rows = (1..=20).map(|day| format!("2024-03-{day:02},1,{}\n", cell(day)));
        format!("date,pm10,{heading}\n{}", String::from_iter(rows))
    };
    assert_refused(table("zz", |day| (day % 2 * 8).to_string()), &of("pm10"), &["\"zz\""]);
    assert_refused(table("lat", |day| format!("50.{}", day % 2)), &of("pm10"), &["\"lat\""]);
    assert_refused(table("zz", |_| "maintenance".into()), &of("pm10"), &["maintenance"]);
    for fine in
        [table("zz", |day| (day % 7).to_string()), table("filter_id", |day| format!("F{day}"))]
    {
        assert_eq!(with(fine, &of("pm10")).only().readings.len(), 20);
    }
}

#[test]
fn a_row_with_a_bad_time_is_no_summary_for_having_the_word_mean() {
    let text = "date,pm10,kind\n2024-03-01,1,mean\n2024-03-32,2,mean\n2024-03-03,3,mean\n";
    assert_refused(text, &ReadOptions::default(), &["line 3"]);
}
