use rust_xlsxwriter::{Format, Workbook};

use super::*;
use crate::import::DateOrder;

#[derive(Clone, Copy)]
enum Value {
    Text(&'static str),
    Number(f64),
    Serial(f64),
}
use Value::{Number, Serial, Text};

type Sheet<'a> = (&'a str, &'a [&'a [Value]]);

/// Each table starts at B2.
fn workbook(sheets: &[Sheet<'_>]) -> Vec<u8> {
    let mut workbook = Workbook::new();
    let date = Format::new().set_num_format("yyyy-mm-dd hh:mm");
    for (name, rows) in sheets {
        let sheet = workbook.add_worksheet().set_name(*name).unwrap();
        for (row, values) in (1..).zip(*rows) {
            for (column, value) in (1..).zip(*values) {
                match *value {
                    Text(text) => sheet.write(row, column, text),
                    Number(number) => sheet.write(row, column, number),
                    Serial(days) => sheet.write_with_format(row, column, days, &date),
                }
                .unwrap();
            }
        }
    }
    workbook.save_to_buffer().unwrap()
}

const HEADER: &[Value] = &[Text("Date"), Text("PM10")];

#[test]
fn floats_become_the_numbers_and_hours_that_were_meant() {
    let rows: &[&[Value]] = &[
        HEADER,
        &[Serial(45_352.041_666_608_8), Number(0.1 + 0.2)],
        &[Serial(45_352.083_333_391_2), Number(1.234)],
        &[Serial(45_352.125_5), Text("50,5")],
    ];
    let files = plain(workbook(&[("Data", rows)]));
    assert_eq!(files.values(), ["f/PM10/1h [0.3, 1.234, 50.5]"]);
    assert_eq!(
        files.only().instants(),
        ["2024-03-01T01:00:00Z", "2024-03-01T02:00:00Z", "2024-03-01T03:00:00Z"]
    );
}

#[test]
fn a_time_cell_of_one_whole_day_is_24_00() {
    let rows: &[&[Value]] = &[
        &[Text("Date"), Text("Time"), Text("PM10")],
        &[Serial(45_352.0), Serial(23.0 / 24.0), Number(1.0)],
        &[Serial(45_352.0), Serial(1.0), Number(2.0)],
    ];
    let files = plain(workbook(&[("Data", rows)]));
    assert_eq!(files.only().instants()[1], "2024-03-02T00:00:00Z");
    assert_eq!(files.only().conventions(), "µg/m³ UTC end");
}

#[test]
fn a_reading_that_became_a_date_is_refused_with_its_cell() {
    let rows: &[&[Value]] =
        &[HEADER, &[Serial(45_352.0), Number(1.0)], &[Serial(45_353.0), Serial(45_424.0)]];
    assert_refused(
        workbook(&[("Data", rows)]),
        &ReadOptions::default(),
        &["sheet \"Data\", row 4, cell C4", "date"],
    );
}

#[test]
fn dates_that_a_spreadsheet_half_swapped_are_refused_or_undone() {
    // The 11th and 12th of January were taken for the first of November and of December.
    let rows: &[&[Value]] = &[
        HEADER,
        &[Serial(45_597.0), Number(1.0)],
        &[Serial(45_627.0), Number(2.0)],
        &[Text("13/01/2024"), Number(3.0)],
    ];
    let bytes = workbook(&[("Data", rows)]);
    assert_refused(&bytes, &ReadOptions::default(), &["cell B3", "--date-order"]);
    let files = with(&bytes, &options(|it| it.date_order = Some(DateOrder::Dmy)));
    assert_eq!(files.only().instants()[0], "2024-01-11T00:00:00Z");
}

#[test]
fn every_sheet_of_readings_is_read_unless_one_is_picked() {
    let notes: Sheet<'_> = ("Notes", &[&[Text("Made up")], &[Text("Printed"), Serial(45_400.0)]]);
    let old: &[&[Value]] = &[HEADER, &[Serial(45_291.0), Number(1.0)]];
    let new: &[&[Value]] = &[HEADER, &[Serial(45_352.0), Number(2.0)]];
    assert_eq!(plain(workbook(&[notes, ("Data", old)])).values(), ["f/PM10/1d [1]"]);
    assert_eq!(plain(workbook(&[("2023", old), ("2024", new)])).values(), ["f/PM10/1d [1, 2]"]);
    let stations = workbook(&[notes, ("North", old), ("South", new)]);
    assert_eq!(plain(&stations).values(), ["f-North/PM10/1d [1]", "f-South/PM10/1d [2]"]);
    for sheet in ["south", "3"] {
        assert_eq!(
            with(&stations, &options(|it| it.sheet = Some(sheet.into()))).values(),
            ["f-South/PM10/1d [2]"]
        );
    }
    assert_refused(
        &stations,
        &options(|it| it.sheet = Some("East".into())),
        &["--sheet", "\"North\""],
    );
}

#[test]
fn a_stray_cell_in_the_far_corner_costs_nothing() {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["date", "pm10"]).unwrap().write_row(1, 0, ["2024-03-01", "7"]).unwrap();
    sheet.write(1_048_575, 16_383, "x").unwrap();
    assert_eq!(plain(workbook.save_to_buffer().unwrap()).values(), ["f/PM10/1d [7]"]);
}

#[test]
fn a_sheet_is_held_to_its_declared_size_and_that_to_the_limit() {
    let with_declared_size = |size: u32| {
        let mut bytes = workbook(&[("Data", &[HEADER, &[Serial(45_352.0), Number(1.0)]])]);
        // In the archive's directory, a member's unpacked size stands 22 bytes before its name.
        let name = memchr::memmem::rfind(&bytes, b"xl/worksheets/sheet1.xml").unwrap();
        bytes[name - 22..name - 18].copy_from_slice(&size.to_le_bytes());
        bytes
    };
    assert_refused(with_declared_size(2_000_000_000), &ReadOptions::default(), &["when unpacked"]);
    assert_refused(with_declared_size(100), &ReadOptions::default(), &["damaged"]);
}
