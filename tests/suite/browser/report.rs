use std::fs;

use jiff::{ToSpan, civil::date};

use super::{Browser, ENTER, HOSTILE, TAB};
use crate::harness::{run, text};

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_large_report_is_short_until_it_is_unfolded() {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(["date", "station", "pm10"]).unwrap();
    for station in 0..166 {
        let name = if station == 165 { HOSTILE.to_owned() } else { format!("Station {station}") };
        for (index, day) in (0..).zip(date(2023, 1, 1).series(1.day()).take(731)) {
            // The first days of each year are over the limit, and more of them in the second.
            let is_over = day.day_of_year() <= station / 3 + 20 * (day.year() - 2023);
            let value = if is_over { 60 } else { 10 } + index * 7 % 30;
            csv.write_record([day.to_string(), name.clone(), value.to_string()]).unwrap();
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let (data, page) = (folder.path().join("made-up.csv"), folder.path().join("report.html"));
    fs::write(&data, csv.into_inner().unwrap()).unwrap();
    run(&["report", text(&data), "--norm", "eu-2008", "--html", text(&page)]).ok();

    let browser = Browser::start();
    browser.open(&format!("file://{}", text(&page)));
    browser.inspect("report");
    let height = browser.eval("document.documentElement.scrollHeight");
    assert!(height.as_u64().unwrap() < 3_000, "{height}");
    assert_eq!(browser.eval("all('.profile rect').length"), 2 * 166);
    assert_eq!(browser.texts("#s0 .by-year tbody th").len(), 10);
    assert_eq!(browser.texts("#s0 .by-year tbody th")[0], HOSTILE);

    // With the keyboard alone: unfold the table, and go from a cell to that year's folded ranking.
    browser.focus("#s0 summary");
    browser.press([ENTER, TAB, ENTER]);
    assert_eq!(browser.texts("#s0 .by-year tbody th").len(), 166);
    assert_eq!(browser.texts("tr:target td[data-label=Over]"), ["51"]);

    browser.eval("all('details').forEach(it => it.open = true)");
    let marks = "all('#s0 .bar line').map(it => Math.round(it.getBoundingClientRect().x))";
    assert_eq!(browser.eval(&format!("{marks}.length")), 2 * 166);
    assert_eq!(browser.eval(&format!("new Set({marks}).size")), 1);
}
