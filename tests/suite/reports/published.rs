//! Real workbooks of GIOŚ, the Polish inspectorate, beside the figures that it published for them.

use std::collections::HashMap;

use super::{RANKS, Row, rows};
use crate::harness::{run, shared, text};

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
    let nanos = |text: &str| text.parse::<exceed::Decimal>().unwrap().nanos();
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
