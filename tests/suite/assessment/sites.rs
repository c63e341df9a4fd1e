//! A station's instruments as one site, under the US rules for PM2.5.

use super::{assess, matching, metadata, norm, oracle::DAY, put, run_of};
use crate::harness::{
    Server,
    proto::{self, Verdict},
    refusal,
};

async fn instrument(server: &Server, name: &str, days: &[&str]) {
    let station = name.split('/').next().unwrap().into();
    let declared = proto::Metadata { station, ..metadata("PM2.5", "ug/m3", Some(DAY)) };
    put(server, name, &declared, &run_of("2023-01-01T00:00Z", DAY, days)).await;
}

fn request(primary: &[&str], excluded: &[&str]) -> proto::AssessRequest {
    proto::AssessRequest {
        series: matching("*"),
        norms: vec![norm("us-2024")],
        listing: proto::Listing::All.into(),
        primary_patterns: primary.iter().map(|it| it.to_string()).collect(),
        excluded_patterns: excluded.iter().map(|it| it.to_string()).collect(),
        ..Default::default()
    }
}

/// For each result of the daily rule: its series, its days, and whether it is only indicative.
async fn days(server: &Server, request: proto::AssessRequest) -> Vec<String> {
    let results = assess(server, request).await.unwrap().results;
    let daily =
        results.iter().filter(|it| it.0.rule.as_ref().unwrap().period() == proto::Period::Day);
    let shown = daily.map(|(result, days)| {
        let means: Vec<&str> = days.iter().map(|day| &*day.mean).collect();
        let mark = if result.verdict() == Verdict::Indicative { "?" } else { "" };
        format!("{}{mark} {}", result.series, means.join(" "))
    });
    shown.collect()
}

#[tokio::test]
async fn a_day_takes_the_primary_or_else_the_truncated_mean_of_the_others() {
    let server = Server::in_memory();
    instrument(&server, "a/PM2.5/1d/1", &["10", "", ""]).await;
    instrument(&server, "a/PM2.5/1d/2", &["20", "20.1", "7.19"]).await;
    instrument(&server, "a/PM2.5/1d/3", &["30", "20.2", ""]).await;
    instrument(&server, "a/PM2.5/1d/3-88502", &["99"]).await;
    let other = "a/PM2.5/1d/3-88502? 99";
    for (primary, excluded, wanted) in [
        (&["*/1"][..], &[][..], &["a/PM2.5/1d 10 20.1 7.1", other][..]),
        (&["b/*", "*/3", "*/1"], &[], &["a/PM2.5/1d 30 20.2 7.1", other]),
        (&["*/1"], &["*/2"], &["a/PM2.5/1d 10 20.2", "a/PM2.5/1d/2? 20 20.1 7.1", other]),
        (&[], &[], &["a/PM2.5/1d? 20 20.1 7.1", other]),
        (&["a/*"], &[], &["a/PM2.5/1d? 20 20.1 7.1", other]),
    ] {
        assert_eq!(days(&server, request(primary, excluded)).await, wanted);
    }
    let status = assess(&server, request(&["*", ""], &[])).await.unwrap_err();
    assert!(status.message().starts_with("primary_patterns[1]: "), "{status}");
}

#[tokio::test]
async fn instruments_that_take_turns_need_no_primary_and_other_norms_keep_them_apart() {
    let server = Server::in_memory();
    instrument(&server, "a/PM2.5/1d/1", &["10", ""]).await;
    instrument(&server, "a/PM2.5/1d/2", &["", "20"]).await;
    let both = proto::AssessRequest {
        norms: vec![norm("who-2021"), norm("us-2024")],
        ..request(&[], &[])
    };
    assert_eq!(
        days(&server, both).await,
        ["a/PM2.5/1d 10 20", "a/PM2.5/1d/1 10", "a/PM2.5/1d/2 20"]
    );
}

#[tokio::test]
async fn no_site_is_split_where_a_page_of_series_ends() {
    let server = Server::in_memory();
    for station in 0..50 {
        for number in 1..=3 {
            instrument(&server, &format!("s{station:02}/PM2.5/1d/{number}"), &["5"]).await;
        }
    }
    let results = assess(&server, request(&[], &[])).await.unwrap().results;
    assert_eq!(Vec::from_iter(results.iter().map(|it| it.0.instruments.len())), [3; 100]);

    for number in 4..=65 {
        instrument(&server, &format!("s00/PM2.5/1d/{number}"), &["5"]).await;
    }
    assert_eq!(refusal(&assess(&server, request(&[], &[])).await.unwrap_err()).1, "LIMIT_EXCEEDED");
}
