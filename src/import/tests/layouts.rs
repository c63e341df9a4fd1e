use super::*;

#[test]
fn headings_are_stations_unless_they_name_pollutants() {
    let stations = plain("date,North,Ozone Park,101\n2024-03-01,1,2,3\n2024-03-02,4,,6\n");
    assert_eq!(
        stations.values(),
        ["101/value/1d [3, 6]", "North/value/1d [1, 4]", "Ozone Park/value/1d [2]"]
    );
    let pollutants = plain("No,date,pm2_5,NO,temp\n1,2024-03-01,1,2,3\n2,2024-03-02,4,9,6\n");
    assert_eq!(pollutants.values(), ["f/NO/1d [2, 9]", "f/PM2.5/1d [1, 4]"]);
    pollutants.assert_warns("not read: \"temp\"");
}

#[test]
fn a_heading_gives_its_station_pollutant_and_unit() {
    for (heading, name, unit) in [
        ("PM10 [µg/m³]", "f/PM10/1d", "µg/m³"),
        ("no2_ppb", "f/NO2/1d", "ppb"),
        ("CO (mg m-3)", "f/CO/1d", "mg/m³"),
        ("Nitrogen dioxide (NO2)", "f/NO2/1d", "?"),
        ("Nitrogen oxides as nitrogen dioxide", "f/NOx/1d", "?"),
        ("PM1.0", "f/PM1/1d", "µg/m³"),
        ("PM10 (TEOM)", "f/PM10/1d/TEOM", "µg/m³"),
        ("Rynek - pył zawieszony PM2,5 (ug/m3)", "Rynek/PM2.5/1d", "µg/m³"),
        ("Rynek-SO2-24g", "Rynek/SO2/1d", "?"),
        ("Old Town CO 1h average [ppm]", "Old Town/CO/1d", "ppm"),
        ("PM10 particulate matter (Hourly measured)", "f/PM10/1d", "µg/m³"),
        ("Value", "f/value/1d", "?"),
    ] {
        let files = plain(format!("date;{heading}\n2024-03-01;1\n"));
        assert_eq!(files.only().name.as_str(), name);
        assert_eq!(files.only().conventions(), format!("{unit} UTC start"), "{heading}");
    }
}

#[test]
fn what_is_derived_from_a_pollutant_is_not_that_pollutant() {
    let text = "date,PM10 AQI,Volatile PM10,Pb(PM10),calcium in PM10,PM10 max,PM10\n2024-03-01,1,2,3,4,5,6\n";
    let files = with(text, &options(|it| it.pollutant = "pm10".parse().ok()));
    assert_eq!(files.values(), ["f/PM10/1d [6]"]);
}

#[test]
fn two_columns_of_one_pollutant_stay_two_series() {
    let row = "\n2024-03-01,1,2\n";
    assert_eq!(
        plain(format!("date,PM10,PM10{row}")).values(),
        ["f/PM10/1d [1]", "f/PM10/1d/2 [2]"]
    );
    let by_method = ["f/PM10/1d/atm [1]", "f/PM10/1d/cf_1 [2]"];
    assert_eq!(plain(format!("date,pm10_atm,pm10_cf_1{row}")).values(), by_method);
    let by_station = ["C/PM10/1d [1]", "D/PM10/1d [2]"];
    for header in [
        "date,PM10_C,PM10_D",
        "date,C PM10,D PM10",
        ",C,D\ndate,PM10,PM10",
        "date,PM10,PM10\n,C,D",
        ",PM10,\ndate,C,D",
    ] {
        assert_eq!(plain(format!("{header}{row}")).values(), by_station, "{header}");
    }
}

#[test]
fn a_merged_heading_covers_the_columns_below_it() {
    let expected = ["A/NO2/1d [2]", "A/PM10/1d [1]", "B/NO2/1d [4]", "B/PM10/1d [3]"];
    for header in ["date,A,,B,\n,PM10,NO2,PM10,NO2", ",A,,B,\ndate,PM10,NO2,PM10,NO2"] {
        assert_eq!(plain(format!("{header}\n2024-03-01,1,2,3,4\n")).values(), expected, "{header}");
    }
    let flagged = plain("date,PM10,\n,Value,Status\n2024-03-01,1,ok\n2024-03-02,2,invalid\n");
    assert_eq!(flagged.values(), ["f/PM10/1d [1]"]);
}

#[test]
fn no_station_is_lost_for_its_name() {
    let names = ["H", "N", "X", "TO", "City", "Unit 2", "Air quality", "Denver CO", "Site no 4"];
    let files =
        plain(format!("date,{}\n2024-03-01{}\n", names.join(","), ",7".repeat(names.len())));
    let mut expected = names.map(|name| format!("{name}/value/1d [7]"));
    expected.sort();
    assert_eq!(files.values(), expected);
}

#[test]
fn a_title_over_the_first_column_is_no_station() {
    let files = plain("Report\nNo,year,month,day,pm10\n1.0,2024.0,3.0,1.0,7.0\n");
    assert_eq!(files.values(), ["f/PM10/1d [7]"]);
}

#[test]
fn titles_may_name_the_station_the_pollutant_and_the_unit() {
    let files = plain(
        "Station: Rynek\nPollutant,NO2\nUnit,ppb\nDate,2024-04-30\n\nDate,Value\n2024-03-01,7\n",
    );
    assert_eq!(files.values(), ["Rynek/NO2/1d [7]"]);
    assert_eq!(files.only().conventions(), "ppb UTC start");
}

#[test]
fn headings_outweigh_a_title_that_lists_pollutants() {
    let files = plain(
        "Parameter,\"PM10,NO\"\n\ndate,PM10,NO\n2024-03-01,1,3\n2024-03-02,2,4\n2024-03-03,2,5\n",
    );
    assert_eq!(files.values(), ["f/NO/1d [3, 4, 5]", "f/PM10/1d [1, 2, 2]"]);
}

#[test]
fn a_long_table_with_no_clear_column_of_readings_is_refused() {
    assert_refused(
        "site,parameter,date,a1,b2\nA,no2,2024-03-01,1,2\n",
        &ReadOptions::default(),
        &["\"a1\", \"b2\"", "--column"],
    );
}

#[test]
fn a_count_of_hours_is_no_time_of_day() {
    assert_eq!(
        plain("date,pm10,hours\n2024-03-01,1,24\n2024-03-02,2,19\n").values(),
        ["f/PM10/1d [1, 2]"]
    );
}

#[test]
fn a_long_table_is_grouped_in_any_row_order() {
    let text = "Wartość;Stacja;Wskaźnik;Data;Jednostka\n3;B;ozon;2024-03-02;ppb\n1;A;PM10;2024-03-02;ug/m3\n\
                2;A;pm10;2024-03-01;µg/m³\n2;A;PM10;2024-03-01;ug/m3\n";
    assert_eq!(plain(text).values(), ["A/PM10/1d [2, 1]", "B/O3/1d [3]"]);
    assert_eq!(with(text, &options(|it| it.station = Some("b".into()))).values(), ["B/O3/1d [3]"]);
    assert_refused(
        text,
        &options(|it| it.pollutant = "no2".parse().ok()),
        &["--pollutant", "\"O3\", \"PM10\""],
    );
}

#[test]
fn a_row_without_its_station_is_refused() {
    assert_refused(
        "site,date,pm10\nA,2024-03-01,1\n,2024-03-02,2\n",
        &ReadOptions::default(),
        &["line 3", "no station"],
    );
}

#[test]
fn columns_can_be_named() {
    let text = "wo,eins,zwei,T,x1\nA,2024-03-01,2024-05-01,1,5\nB,2024-03-01,2024-05-02,2,6\n";
    assert_refused(text, &ReadOptions::default(), &["--station-column"]);
    let named = options(|it| {
        (it.station_columns, it.time_columns, it.columns) =
            (vec!["wo".into()], vec!["zwei".into()], vec!["5".into()]);
        it.pollutant = "so2".parse().ok();
    });
    let files = with(text, &named);
    assert_eq!(files.values(), ["A/SO2/1d [5]", "B/SO2/1d [6]"]);
    assert_eq!(files.series[1].instants(), ["2024-05-02T00:00:00Z"]);
    assert_refused(
        text,
        &options(|it| it.columns = vec!["y".into()]),
        &["--column \"y\"", "\"x1\""],
    );
}

#[test]
fn a_column_called_value_is_the_reading_but_a_mean_of_stations_is_not() {
    assert_eq!(plain("date,value,battery\n2024-03-01,1,2\n").values(), ["f/value/1d [1]"]);
    let stations = plain("date,C,D,Mean\n2024-03-01,1,3,2\n");
    assert_eq!(stations.values(), ["C/value/1d [1]", "D/value/1d [3]"]);
}

#[test]
fn a_table_needs_no_header() {
    assert_eq!(plain("2024-03-01,1\n2024-03-02,2\n").values(), ["f/value/1d [1, 2]"]);
}

#[test]
fn hours_or_dates_may_run_across() {
    let hours: String = (1..=24).map(|hour| format!(",{hour:02}:00")).collect();
    let values: String = (1..=24).map(|value| format!(",{value}")).collect();
    let files = plain(format!("Site,Date{hours}\nA,2024-03-01{values}\n"));
    assert_eq!(files.only().name.as_str(), "A/value/1h");
    assert_eq!(files.only().conventions(), "? UTC end");
    assert_eq!(files.only().instants()[23], "2024-03-02T00:00:00Z");

    let files = plain("Station,2024-03-01,2024-03-02,2024-03-03,2024-03-04\nA,1,2,,4\nB,5,6,7,8\n");
    assert_eq!(files.values(), ["A/value/1d [1, 2, 4]", "B/value/1d [5, 6, 7, 8]"]);
}

#[test]
fn a_second_table_with_other_columns_is_refused() {
    let first = "date,pm10\n2024-03-01,1\n";
    assert_eq!(plain(format!("{first}date,pm10\n2024-03-02,2\n")).values(), ["f/PM10/1d [1, 2]"]);
    assert_refused(
        format!("{first}date,no2\n2024-03-02,2\n"),
        &ReadOptions::default(),
        &["line 3", "another table"],
    );
}

#[test]
fn a_file_without_readings_says_what_it_lacks() {
    for (text, mention) in [
        ("", "empty"),
        ("date,pm10\n", "no rows of data"),
        ("a,b\n1,2\n", "--time-column"),
        ("date,remark\n2024-03-01,fine\n", "--column"),
        ("date,pm10\n2024-03-01,NA\n2024-03-02,-999\n", "missing"),
    ] {
        assert_refused(text, &ReadOptions::default(), &[mention]);
    }
}
