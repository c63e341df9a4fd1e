//! The fixtures were written by pyarrow, xlwt and odfpy, with made-up readings.

use super::*;

pub(super) const PARQUET: &[u8] = include_bytes!("../../../tests/fixtures/files/hours.parquet");
pub(super) const XLS: &[u8] = include_bytes!("../../../tests/fixtures/files/hours-1904.xls");
pub(super) const ODS: &[u8] = include_bytes!("../../../tests/fixtures/files/hours.ods");

#[test]
fn parquet_xls_and_ods_give_the_same_series() {
    for (bytes, format) in [(PARQUET, "Parquet"), (XLS, "xls"), (ODS, "ods")] {
        let files = plain(bytes);
        assert_eq!(files.tables[0].format, format);
        assert_eq!(files.values(), ["f/NO2/1h [0.1, 7]", "f/PM10/1h [20, -0.25, 100]"], "{format}");
        let hours = ["00", "01", "02"].map(|hour| format!("2024-03-01T{hour}:00:00Z"));
        assert_eq!(files.series[1].instants(), hours, "{format}");
        assert!(read_all(&[("f", &bytes[..bytes.len() / 2])], &ReadOptions::default()).is_err());
    }
}

#[test]
fn formulas_that_were_never_calculated_are_refused() {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["date", "pm10"]).unwrap();
    sheet.write_column(1, 0, ["2024-03-01", "2024-03-02"]).unwrap();
    sheet.write_formula(1, 1, "=2*30").unwrap().write_formula(2, 1, "=2*40").unwrap();
    assert_refused(
        workbook.save_to_buffer().unwrap(),
        &ReadOptions::default(),
        &["B2", "calculated"],
    );
    let sheet = workbook.worksheet_from_index(0).unwrap();
    sheet.set_formula_result(1, 1, "60").set_formula_result(2, 1, "80");
    assert_eq!(plain(workbook.save_to_buffer().unwrap()).values(), ["f/PM10/1d [60, 80]"]);
}

#[test]
fn damage_on_which_the_workbook_crate_panics_is_refused() {
    // A record of several numbers, whose first column is set beyond its last.
    let at = XLS.windows(4).position(|it| matches!(it, [0xbd, 0, 18 | 24, 0])).unwrap();
    let mut damaged = XLS.to_vec();
    damaged[at + 6] = 200;
    assert_refused(damaged, &ReadOptions::default(), &["damaged"]);
}
