//! Real files of GIOŚ, the Polish inspectorate, and of the US EPA, beside the figures that they
//! published for them.

use std::collections::HashMap;

use super::{RANKS, Row, rows};
use crate::harness::{run, shared, text};

fn nanos(text: &str) -> i64 {
    text.parse::<exceed::Decimal>().unwrap().nanos()
}

/// Each row of a published table, with the rows that `norm` gives for its station and year.
fn beside_ours(table: &str, norm: &str) -> Vec<(Row, Vec<Row>)> {
    let (data, mut reports) = (shared().join("data"), HashMap::new());
    let pair = |published: Row| {
        let report = reports.entry(published["file"].clone()).or_insert_with_key(|file| {
            rows(&run(&["report", text(&data.join(file)), "--norm", norm, "--format", "csv"]).ok())
        });
        let same = |row: &&Row| ["station", "year"].iter().all(|&key| row[key] == published[key]);
        let ours = report.iter().filter(same).cloned().collect();
        (published, ours)
    };
    rows(&std::fs::read_to_string(data.join(table)).unwrap()).into_iter().map(pair).collect()
}

#[test]
#[ignore = "needs the real data in EXCEED_SHARED"]
fn every_published_count_is_reproduced() {
    let pairs = beside_ours("published.csv", "eu-2008");
    assert_eq!(pairs.len(), 470);
    for (published, ours) in pairs {
        let ours = ours.iter().find(|row| row["period"] == published["period"]);
        assert_eq!(
            ours.map(|row| &row["exceedances"]),
            Some(&published["exceedances"]),
            "{published:?}"
        );
    }
}

#[test]
#[ignore = "needs the real data in EXCEED_SHARED"]
fn every_published_rank_is_reproduced_to_a_millionth() {
    let pairs = beside_ours("published-ranks.csv", RANKS);
    assert_eq!(pairs.len(), 366);
    for (published, ours) in pairs {
        for (statistic, column) in
            [("36th highest", "highest_36th"), ("90.4 percentile", "percentile_90_4")]
        {
            let ours = ours.iter().find(|row| row["statistic"] == statistic).unwrap();
            assert_eq!(ours["valid"], published["valid_days"], "{published:?}");
            assert!(
                nanos(&ours["value"]).abs_diff(nanos(&published[column])) <= 1_000,
                "{ours:?} {published:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs the real data in EXCEED_SHARED"]
fn every_figure_of_the_epa_is_reproduced() {
    let (data, mut reports) = (shared().join("data/authorities"), HashMap::new());
    let table = rows(&std::fs::read_to_string(data.join("published.csv")).unwrap());
    assert_eq!(table.len(), 472);
    for published in table {
        let statistic = &published["statistic"];
        let day = statistic.split_once(" on ").map(|(_, day)| day);
        let report =
            reports.entry((published["file"].clone(), day.is_some())).or_insert_with(|| {
                let files: Vec<_> =
                    published["file"].split(' ').map(|file| data.join(file)).collect();
                let mut args = vec!["report", "--norm", "us-2024", "--format", "csv"];
                args.extend(
                    day.map(|_| "--list=all").into_iter().chain(files.iter().map(|it| text(it))),
                );
                rows(&run(&args).ok())
            });
        let is_yearly = ["weighted mean", "annual design value"].contains(&&**statistic);
        let ours = report.iter().find(|row| {
            ["station", "pollutant", "year"].iter().all(|&key| row[key] == published[key])
                && (row["period"] == "year") == is_yearly
                && day.is_none_or(|day| row["start"] == day)
                && !row["series"].ends_with("88502")
        });
        let column = match &**statistic {
            _ if day.is_some() => "rounded",
            "days over" => "exceedances",
            "design value" | "annual design value" => "design_value",
            _ => "value",
        };
        // Means were published as floats.
        let allowed = if statistic == "weighted mean" { 1_000 } else { 0 };
        let difference = nanos(&ours.unwrap()[column]).abs_diff(nanos(&published["published"]));
        assert!(difference <= allowed, "{ours:?} {published:?}");
    }
}
