//! Timed series: any order, corrections, metadata and time ranges.

use std::collections::BTreeMap;

use proptest::{collection::vec, option, prelude::*};
use tonic::Code;

use crate::{
    calls::*,
    harness::{
        Server,
        proto::{measurement::Place, observe_request::Kind, *},
        readings_of, refusal,
    },
    oracle::{self, spelled},
};

fn put(seconds: &[i64], values: &[&str]) -> AppendRequest {
    AppendRequest { times: times(seconds), ..append("s", 0, texts(values)) }
}

fn timed(seconds: i64, value: &str) -> ObserveRequest {
    placed(value, at(seconds).map(Place::Time))
}

fn between(start: i64, end: i64, threshold: &str) -> RangeQuery {
    RangeQuery {
        time_range: Some(TimeRange { start: at(start), end: at(end) }),
        ..range(0, 0, threshold)
    }
}

#[test]
fn shuffled_and_corrected_readings_agree_with_a_sorted_map_after_a_crash() {
    let writes = vec(vec((-900..900_i64, option::weighted(0.9, -9..9_i64)), 1..400), 1..8);
    let queries = vec((-1_000..1_000_i64, 0..1_500_i64, -9..9_i64), 20);
    oracle::check(16, (writes, queries, any::<bool>()), async |(writes, queries, stamps_end)| {
        let folder = tempfile::tempdir().unwrap();
        let (mut server, mut model) = (Server::on(folder.path()), BTreeMap::new());
        let stamps = if stamps_end { Stamps::End } else { Stamps::Start };
        let metadata = Some(Metadata { stamps: stamps.into(), ..Metadata::default() });
        for (round, write) in writes.iter().enumerate() {
            model.extend(write.iter().copied());
            let (seconds, readings): (Vec<_>, Vec<_>) = write.iter().copied().unzip();
            let metadata = metadata.clone();
            if round % 2 == 0 {
                let request = AppendRequest {
                    times: times(&seconds),
                    metadata,
                    replace: true,
                    ..append("s", 0, scaled(&readings))
                };
                server.stub().append(request).await.unwrap();
            } else {
                let open = request(Kind::Open(Open {
                    series: "s".into(),
                    metadata,
                    replace: true,
                    ..Open::default()
                }));
                let singles = write
                    .iter()
                    .map(|&(at, reading)| timed(at, &reading.map(spelled).unwrap_or_default()));
                assert_eq!(
                    acked_in(&observe(&server.stub(), [open].into_iter().chain(singles)).await.0),
                    write.len() as i64
                );
            }
        }
        for _before_and_after in 0..2 {
            assert!(stored(&server.stub(), "s").await.iter().eq(model.values()));
            for &(start, length, threshold) in &queries {
                let first = start + i64::from(stamps_end);
                let inside: Vec<_> =
                    model.range(first..first + length).map(|(_, &reading)| reading).collect();
                let request =
                    on_series("s", vec![between(start, start + length, &spelled(threshold))]);
                let got = server.stub().count_above(request).await.unwrap().into_inner();
                let present = inside.iter().flatten().count() as i64;
                assert_eq!(
                    (got.counts[0], got.present_counts[0]),
                    (oracle::above(&inside, threshold), present)
                );
            }
            drop(server);
            server = Server::on(folder.path());
        }
    });
}

#[tokio::test]
async fn a_different_reading_at_one_time_needs_replace() {
    let server = Server::in_memory();
    let mut stub = server.stub();
    for again in [put(&[20, 10], &["2", "1"]), put(&[10, 10], &["1.0", "1.00"])] {
        assert_eq!(stub.append(again).await.unwrap().into_inner().series_length, 2);
    }
    for conflict in
        [put(&[30, 10], &["3", "1.5"]), put(&[30, 30], &["3", "4"]), put(&[30, 20], &["3", ""])]
    {
        let status = stub.append(conflict).await.unwrap_err();
        assert_eq!(
            (status.code(), place_of(&status)),
            (Code::AlreadyExists, "field=values index=1".into())
        );
    }
    stub.append(AppendRequest { replace: true, ..put(&[10, 20], &["0.000000007", ""]) })
        .await
        .unwrap();
    assert_eq!(stored(&stub, "s").await, [Some(7), None]);
    // A late resend must not bring a withdrawn reading back.
    assert_eq!(stub.append(put(&[20], &["2"])).await.unwrap_err().code(), Code::AlreadyExists);
    assert_eq!(
        refusal(&stub.append(append("s", 0, texts(&["1"]))).await.unwrap_err()).1,
        "WRONG_SERIES_KIND"
    );
}

#[tokio::test]
async fn metadata_fills_gaps_and_refuses_contradictions() {
    let server = Server::in_memory();
    let mut stub = server.stub();
    let declare = |metadata| {
        request(Kind::Open(Open {
            series: "s".into(),
            metadata: Some(metadata),
            ..Open::default()
        }))
    };
    let first =
        Metadata { pollutant: "pm25".into(), zone: "europe/warsaw".into(), ..Metadata::default() };
    let second =
        Metadata { pollutant: "PM2.5".into(), unit: "ug/m3".into(), ..Metadata::default() };
    for metadata in [first, second] {
        assert!(observe(&stub, [declare(metadata), timed(5, "1")]).await.1.is_none());
    }
    let series = stub
        .get_series(GetSeriesRequest { series: "s".into() })
        .await
        .unwrap()
        .into_inner()
        .series
        .unwrap();
    let expected = Metadata {
        pollutant: "PM2.5".into(),
        unit: "µg/m³".into(),
        zone: "Europe/Warsaw".into(),
        ..Metadata::default()
    };
    assert_eq!((series.metadata, series.first_time, series.length), (Some(expected), at(5), 1));

    for (metadata, reason) in [
        (Metadata { unit: "ppb".into(), ..Metadata::default() }, "METADATA_CONFLICT"),
        (Metadata { zone: "+01:00".into(), ..Metadata::default() }, "METADATA_CONFLICT"),
        (Metadata { zone: "Mars/Olympus".into(), ..Metadata::default() }, "INVALID_TIME"),
        (Metadata { step: Some(Default::default()), ..Metadata::default() }, "INVALID_TIME"),
    ] {
        let (events, status) = observe(&stub, [declare(metadata)]).await;
        assert_eq!((events.len(), refusal(&status.unwrap()).1), (0, reason.into()));
    }
}

#[tokio::test]
async fn windows_follow_time_order_and_end_at_a_time() {
    let server = Server::in_memory();
    let through = |k, seconds| {
        request(Kind::Query(WindowQuery { k, end: at(seconds).map(window_query::End::LastTime) }))
    };
    let requests = [
        open("s"),
        timed(30, "9"),
        timed(10, "1"),
        timed(20, "2"),
        through(2, 20),
        through(5, 9),
        query(2),
    ];
    let sums =
        observe(&server.stub(), requests).await.0.into_iter().filter_map(|event| match event {
            Event::Answer(answer) => Some((answer.sum, answer.last_position)),
            _ => None,
        });
    assert_eq!(sums.collect::<Vec<_>>(), [("3".into(), 2), ("0".into(), 0), ("11".into(), 3)]);

    // The windows are 1; then 1 8 2; then 1 8 2 7. The 9 at 30 s is in none.
    let values = Some(texts(&["8", "2", "7"]));
    let late = Burst {
        values,
        times: times(&[15, 20, 25]),
        must_be_new: false,
        k: vec![9, 9, 9],
        values_before: vec![0, 2, 3],
        first_position: 0,
    };
    for _sent_and_resent in 0..2 {
        assert_eq!(
            counts_in(
                &observe(&server.stub(), [open("s"), request(Kind::Burst(late.clone()))]).await.0
            ),
            [0, 1, 2]
        );
    }
}

#[tokio::test]
async fn times_centuries_apart_read_back_and_times_out_of_range_are_refused() {
    let server = Server::in_memory();
    let mut stub = server.stub();
    stub.append(put(&[-8_520_336_000, 7_258_118_399], &["1", ""])).await.unwrap();
    let export =
        "series,position,time,value\ns,1,1700-01-01T00:00:00Z,1\ns,2,2199-12-31T23:59:59Z,\n";
    assert_eq!(readings_of(&server.run(&["export", "s"]).ok()), export);
    for far in [7_258_118_400, i64::MAX] {
        let status = stub.append(put(&[0, far], &["1", "1"])).await.unwrap_err();
        assert_eq!(
            (refusal(&status).1, place_of(&status)),
            ("INVALID_TIME".into(), "field=values index=1".into())
        );
    }
}

#[tokio::test]
async fn metadata_without_readings_is_stored_on_a_timed_series_and_refused_elsewhere() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::on(folder.path());
    let mut stub = server.stub();
    let describe = |series, unit: &str| AppendRequest {
        metadata: Some(Metadata { unit: unit.into(), ..Metadata::default() }),
        ..append(series, 0, texts(&[]))
    };
    stub.append(AppendRequest { times: times(&[0]), ..append("timed", 0, texts(&["1"])) })
        .await
        .unwrap();
    stub.append(append("untimed", 0, texts(&["1"]))).await.unwrap();
    assert_eq!(stub.append(describe("timed", "ppb")).await.unwrap().into_inner().series_length, 1);
    for (series, reason) in [
        ("timed", "METADATA_CONFLICT"),
        ("untimed", "WRONG_SERIES_KIND"),
        ("absent", "INVALID_REQUEST"),
    ] {
        assert_eq!(refusal(&stub.append(describe(series, "ppm")).await.unwrap_err()).1, reason);
    }
    drop(server);
    assert!(Server::on(folder.path()).run(&["series", "show", "timed"]).ok().contains("ppb"));
}
