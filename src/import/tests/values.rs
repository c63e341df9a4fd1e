use super::*;
use crate::import::{DecimalMark, DeclaredUnit};

/// A day for each cell.
fn column(cells: &[&str]) -> String {
    let rows = cells.iter().zip(1..).map(|(cell, day)| format!("2024-03-{day:02};{cell}\n"));
    format!("date;pm10\n{}", rows.collect::<String>())
}

#[track_caller]
fn readings(cells: &[&str]) -> String {
    format!("{:?}", plain(column(cells)).only().readings)
}

#[test]
fn numbers_are_read_in_any_locale() {
    assert_eq!(
        readings(&["1,5", "2.25", "1,2E+01", "−0,5", "１２", "+3"]),
        "[1.5, 2.25, 12, -0.5, 12, 3]"
    );
    assert_eq!(
        readings(&["1 234,5", "1.234,5", "1,234.5", "1'234.5"]),
        "[1234.5, 1234.5, 1234.5, 1234.5]"
    );
}

#[test]
fn three_digits_after_a_mark_follow_the_rest_of_the_table() {
    assert_eq!(readings(&["1,234", "7,5"]), "[1.234, 7.5]");
    assert_eq!(readings(&["1.234", "7.5"]), "[1.234, 7.5]");
    assert_eq!(readings(&["1.234", "870,5"]), "[1234, 870.5]");
    assert_eq!(readings(&["1,234", "870.5"]), "[1234, 870.5]");
    assert_eq!(readings(&["1,234", "12,345"]), "[1.234, 12.345]");
}

#[test]
fn a_number_that_could_be_two_is_refused_until_the_mark_is_given() {
    for cells in [["1,234", "870"], ["1.234", "870"], ["1.234", "7,5"]] {
        assert_refused(column(&cells), &ReadOptions::default(), &["line 2", cells[0], "--decimal"]);
    }
    let files =
        with(column(&["1,234", "870"]), &options(|it| it.decimal = Some(DecimalMark::Point)));
    assert_eq!(files.values(), ["f/PM10/1d [1234, 870]"]);
}

#[test]
fn missing_cells_are_left_out_and_real_negatives_stay() {
    let cells = ["", "NA", "No data", "-999", "-9999,0", "#N/A", "brak", "-", "-0,4", "0"];
    let files = plain(column(&cells));
    assert_eq!(files.values(), ["f/PM10/1d [-0.4, 0]"]);
    assert_eq!(files.only().blanks().len(), 8);
    assert_eq!(files.warnings, [""; 0]);
}

#[test]
fn a_cell_that_is_no_number_is_refused_or_counted() {
    for cell in ["6O.5", "<0,5", "12.maj", "1.2.3", "12 34", "#DIV/0!", "inf", "5-", "1e12"] {
        let text = column(&["1", cell]);
        assert_refused(
            &text,
            &ReadOptions::default(),
            &["f.csv, line 3, column 2", cell, "--skip-invalid"],
        );
        let files = with(&text, &options(|it| it.skip_invalid = true));
        assert_eq!(files.values(), ["f/PM10/1d [1]"]);
        files.assert_warns("skipped 1 invalid cell");
    }
}

#[test]
fn readings_that_mostly_became_dates_are_refused() {
    let stations =
        "date,A,B\n2024-03-01,21.06.2024,1\n2024-03-02,18.01.2024,2\n2024-03-03,40.5,3\n";
    for text in ["date,pm10,obs\n2024-03-01,21.06.2024,1\n", stations] {
        assert_refused(text, &ReadOptions::default(), &["line 2, column 2", "21.06.2024"]);
    }
}

#[test]
fn a_likely_sentinel_is_counted_with_a_warning_until_it_is_named() {
    for marker in ["-200", "-99", "9999", "-1"] {
        let text = column(&[marker, "12", marker, "30", marker]);
        plain(&text).assert_warns(&format!("--missing={marker}"));
        let files = with(
            text.replacen(marker, &format!("{marker},0"), 1),
            &options(|it| it.missing = vec![marker.into()]),
        );
        assert_eq!(
            (files.values(), files.warnings.len()),
            (vec!["f/PM10/1d [12, 30]".to_owned()], 0)
        );
    }
    assert_eq!(plain(column(&["-1", "-2", "-1", "-2", "-2", "400"])).warnings, [""; 0]);
}

#[test]
fn flags_leave_out_invalid_readings() {
    for (heading, good, bad) in [
        ("Validity", "1", "-1"),
        ("Validity", "１", "−1"),
        ("is_valid", "TRUE", "FALSE"),
        ("valid", "Y", "N"),
        ("QC Name", "Valid", "Invalid"),
        ("pm10_flag", "", "bad"),
        ("invalid", "0", "1"),
    ] {
        let files =
            plain(format!("date,pm10,{heading}\n2024-03-01,1,{good}\n2024-03-02,2,{bad}\n"));
        assert_eq!(
            (files.values(), files.tables[0].flagged),
            (vec!["f/PM10/1d [1]".to_owned()], 1),
            "{heading}"
        );
    }
}

#[test]
fn each_flag_belongs_to_its_own_column() {
    let expected = ["f/NO2/1d [2, 4]", "f/PM10/1d [3]"];
    for text in [
        "date,pm10,status,no2,status\n2024-03-01,1,invalid,2,\n2024-03-02,3,ok,4,\n",
        "status,no2,status,pm10,date\nok,2,invalid,1,2024-03-01\nok,4,ok,3,2024-03-02\n",
        "date,pm10,no2,pm10 flag\n2024-03-01,1,2,invalid\n2024-03-02,3,4,ok\n",
    ] {
        assert_eq!(plain(text).values(), expected, "{text}");
    }
}

#[test]
fn an_unknown_flag_is_refused_until_it_is_named() {
    let text = "date,pm10,flag\n2024-03-01,1,\n2024-03-02,2,Q\n";
    assert_refused(text, &ReadOptions::default(), &["line 3", "\"Q\"", "--invalid-flag"]);
    let values = |set: fn(&mut ReadOptions)| with(text, &options(set)).values();
    assert_eq!(values(|it| it.invalid_flags = vec!["q".into()]), ["f/PM10/1d [1]"]);
    assert_eq!(values(|it| it.valid_flags = vec!["q".into()]), ["f/PM10/1d [1, 2]"]);
    assert_eq!(values(|it| it.ignored_columns = vec!["flag".into()]), ["f/PM10/1d [1, 2]"]);
    plain("date,pm10,flag\n2024-03-01,1,0\n2024-03-02,2,0\n").assert_warns("--invalid-flag");
}

#[test]
fn a_blank_among_marks_of_validity_is_refused() {
    let text = "date,pm10,validity\n2024-03-01,1,1\n2024-03-02,2,\n";
    assert_refused(text, &ReadOptions::default(), &["line 3", "validity"]);
    assert_eq!(
        with(text, &options(|it| it.invalid_flags = vec!["".into()])).values(),
        ["f/PM10/1d [1]"]
    );
    assert_eq!(
        plain("date,pm10,valid\n2024-03-01,1,\n2024-03-02,2,no\n").values(),
        ["f/PM10/1d [1]"]
    );
}

#[test]
fn a_marker_with_its_point_moved_is_missing_unless_it_could_be_a_reading() {
    let ozone = plain(column(&["0.041", "-0.999", "-0.001"]));
    assert_eq!(ozone.values(), ["f/PM10/1d [0.041, -0.001]"]);
    ozone.assert_warns("-0.999");
    assert_eq!(ozone.only().blanks().len(), 1);
    assert_eq!(readings(&["12.5", "-99.9"]), "[12.5]");
    assert_eq!(readings(&["12.5", "-0.999"]), "[12.5, -0.999]");
}

#[test]
fn a_unit_of_an_element_or_an_area_is_no_concentration() {
    let unit =
        |unit: &str| plain(format!("date,value,unit\n2024-03-01,1,{unit}\n")).only().conventions();
    for other in ["µg N/m³", "ugN/m3", "ug S/m3", "ug/m3 as N", "mg/m²", "mg/m2"] {
        assert_eq!(unit(other), format!("{other} UTC start"));
    }
    assert_eq!(unit("µg/Nm³"), "µg/m³ UTC start");
}

#[test]
fn a_declared_unit_goes_to_what_needs_one() {
    let units = |text: &str, declared: &[(Option<&str>, &str)]| {
        let declare = |&(of, unit): &(Option<&str>, &str)| DeclaredUnit {
            pollutant: of.map(|it| it.parse().unwrap()),
            unit: unit.parse().unwrap(),
        };
        let files = with(text, &options(|it| it.units = declared.iter().map(declare).collect()));
        let units = files.series.iter().map(|it| it.conventions().replace(" UTC start", ""));
        (units.collect::<Vec<_>>().join(" "), files.warnings.len())
    };
    let text = "date,co,no2,o3 (ug/m3),pm10\n2024-03-01,1,2,3,4\n";
    assert_eq!(units(text, &[]), ("? ? µg/m³ µg/m³".into(), 0));
    assert_eq!(
        units(text, &[(None, "ppb"), (Some("co"), "ppm")]),
        ("ppm ppb µg/m³ µg/m³".into(), 0)
    );
    assert_eq!(units("date,pm10\n2024-03-01,1\n", &[(None, "mg/m3")]), ("mg/m³".into(), 0));
    assert_eq!(units("date,o3 (ug/m3)\n2024-03-01,1\n", &[(None, "ppb")]), ("ppb".into(), 1));
}
