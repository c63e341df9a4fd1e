//! `Ingest`, a gateway's stream of many series.

use std::{collections::BTreeMap, fs};

use tonic::{Code, Request, Status};

use crate::{
    calls::*,
    harness::{Server, proto::*, refusal, text},
};

fn declared(name: &str) -> DeclaredSeries {
    DeclaredSeries { name: name.into(), ..DeclaredSeries::default() }
}

/// Each reading is a series' index, a time in seconds and a value.
fn batch(series: Vec<DeclaredSeries>, readings: &[(i32, i64, &str)]) -> IngestRequest {
    IngestRequest {
        series,
        values: Some(texts(&Vec::from_iter(readings.iter().map(|it| it.2)))),
        series_indexes: readings.iter().map(|it| it.0).collect(),
        times: times(&Vec::from_iter(readings.iter().map(|it| it.1))),
    }
}

/// The last count that was acknowledged, the refused readings, and the error that ended the stream.
async fn ingest(
    server: &Server,
    call: Request<Vec<IngestRequest>>,
) -> (i64, Vec<RefusedReading>, Option<Status>) {
    let mut responses =
        server.stub().ingest(call.map(tokio_stream::iter)).await.unwrap().into_inner();
    let (mut count, mut refused) = (0, Vec::new());
    loop {
        match responses.message().await {
            Ok(Some(response)) => {
                let covered = count + 1..=response.reading_count;
                assert!(response.refused.iter().all(|it| covered.contains(&it.reading_number)));
                count = response.reading_count;
                refused.extend(response.refused);
            }
            ending => return (count, refused, ending.err()),
        }
    }
}

fn reasons(refused: &[RefusedReading]) -> Vec<(i64, &str)> {
    refused.iter().map(|it| (it.reading_number, &*it.reason)).collect()
}

#[tokio::test]
async fn ten_thousand_series_in_any_order_survive_a_kill_and_a_resend_changes_nothing() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let mut readings =
        Vec::from_iter((0..30_000).map(|at| (at % 10_000, i64::from(at), at.to_string())));
    rng.shuffle(&mut readings);
    let mut series = Vec::from_iter((0..10_000).map(|number| declared(&format!("s/{number}"))));
    let requests = Vec::from_iter(readings.chunks(777).map(|readings| {
        let readings =
            Vec::from_iter(readings.iter().map(|(index, time, value)| (*index, *time, &**value)));
        batch(std::mem::take(&mut series), &readings)
    }));
    for _first_and_again in 0..2 {
        let (count, refused, error) =
            ingest(&Server::on(folder.path()), Request::new(requests.clone())).await;
        assert!(count == 30_000 && refused.is_empty() && error.is_none(), "{count} {error:?}");
    }
    let server = Server::on(folder.path());
    let listed = server.run(&["series", "list", "--format", "csv"]).ok();
    assert_eq!(listed.lines().filter(|line| line.split(',').nth(1) == Some("3")).count(), 10_000);
    for number in [0, 4_321, 9_999] {
        let expected = [0, 10_000, 20_000].map(|base| Some((base + number) * 1_000_000_000));
        assert_eq!(stored(&server.stub(), &format!("s/{number}")).await, expected);
    }
}

#[tokio::test]
async fn a_bad_reading_is_reported_by_series_and_time_and_stops_no_other() {
    let server = Server::in_memory();
    let in_unit = |name, unit: &str| DeclaredSeries {
        metadata: Some(Metadata { unit: unit.into(), ..Metadata::default() }),
        ..declared(name)
    };
    server.stub().append(append("untimed", 0, texts(&["1"]))).await.unwrap();
    ingest(&server, Request::new(vec![batch(vec![in_unit("gas", "ppb")], &[(0, 1, "1")])])).await;

    let series = vec![declared("s"), declared(""), declared("untimed"), in_unit("gas", "ppm")];
    let tomorrow = jiff::Timestamp::now().as_second() + 86_400;
    let readings = [
        (0, 10, "1"),
        (0, 10, "2"),
        (0, 20, "x"),
        (0, tomorrow + 600, "3"),
        (0, i64::from(i32::MAX) * 8, "3"),
        (1, 30, "4"),
        (2, 30, "4"),
        (3, 30, "4"),
        (0, 30, "-999"),
        (0, tomorrow - 600, "5"),
    ];
    let requests = vec![batch(series, &readings), batch(vec![], &[(0, 40, "6"), (4, 50, "7")])];
    let (count, refused, error) = ingest(&server, Request::new(requests)).await;
    let expected = [
        "READING_CONFLICT",
        "INVALID_DECIMAL",
        "INVALID_TIME",
        "INVALID_TIME",
        "INVALID_NAME",
        "WRONG_SERIES_KIND",
        "METADATA_CONFLICT",
    ];
    assert_eq!((count, reasons(&refused)), (10, (2..).zip(expected).collect()));
    assert_eq!((&*refused[0].series, refused[0].time, refused[3].time), ("s", at(10), None));
    assert_eq!(place_of(&error.unwrap()), "field=series_indexes index=1 request=1");
    assert_eq!(stored(&server.stub(), "s").await, [Some(1_000_000_000), None, Some(5_000_000_000)]);
}

#[tokio::test]
async fn many_refusals_come_in_order_before_the_count_passes_them() {
    let server = Server::in_memory();
    let readings =
        Vec::from_iter((0..9_000).map(|at| (0, at, if at % 2 == 0 { "x" } else { "1" })));
    let (count, refused, _) =
        ingest(&server, Request::new(vec![batch(vec![declared("s")], &readings)])).await;
    assert!(count == 9_000 && refused.iter().map(|it| it.reading_number).eq((1..9_000).step_by(2)));
}

#[test]
fn replacing_readings_end_as_the_last_one_sent_for_each_time() {
    let server = Server::in_memory();
    let readings = proptest::collection::vec((0..5, 0..400_i64, 0..9_i64), 1..3_000);
    crate::oracle::check(15, (readings, 1..600_usize), async |(readings, piece)| {
        let names = ["a", "b", "c", "d", "e"];
        for name in names {
            server.stub().delete_series(DeleteSeriesRequest { series: name.into() }).await.ok();
        }
        let mut series =
            names.map(|name| DeclaredSeries { replace: true, ..declared(name) }).to_vec();
        let requests = readings.chunks(piece).map(|readings| {
            let digit = |value: i64| &"012345678"[value as usize..][..1];
            batch(
                std::mem::take(&mut series),
                &Vec::from_iter(readings.iter().map(|it| (it.0, it.1, digit(it.2)))),
            )
        });
        assert_eq!(
            ingest(&server, Request::new(requests.collect())).await.0,
            readings.len() as i64
        );
        for (index, name) in (0..).zip(names) {
            let own = readings.iter().filter(|it| it.0 == index);
            let model = BTreeMap::from_iter(own.map(|it| (it.1, Some(it.2 * 1_000_000_000))));
            assert_eq!(stored(&server.stub(), name).await, Vec::from_iter(model.into_values()));
        }
    });
}

#[tokio::test]
async fn an_append_token_adds_but_cannot_correct_and_its_refusals_are_logged_by_name() {
    const TOKEN: &str = "secret-of-the-roof";
    let tokens = tempfile::NamedTempFile::new().unwrap();
    fs::write(&tokens, format!("{TOKEN} append roof/*\n{TOKEN} name the roof's gateway\n"))
        .unwrap();
    let server = Server::start(&["--in-memory", "--tokens", text(tokens.path())]);
    let series = vec![
        declared("roof/a"),
        DeclaredSeries { replace: true, ..declared("roof/a") },
        declared("yard/a"),
    ];
    let requests = vec![batch(series, &[(0, 1, "1"), (1, 1, "2"), (2, 1, "3")])];
    let (_, refused, _) = ingest(&server, with_token(TOKEN, requests)).await;
    assert_eq!(reasons(&refused), [(2, "PERMISSION_DENIED"), (3, "PERMISSION_DENIED")]);

    let withdrawal =
        AppendRequest { times: times(&[1]), replace: true, ..append("roof/a", 0, texts(&[""])) };
    let status = server.stub().append(with_token(TOKEN, withdrawal.clone())).await.unwrap_err();
    assert_eq!(refusal(&status).0, Code::PermissionDenied);
    let addition = AppendRequest { times: times(&[2]), replace: false, ..withdrawal };
    assert_eq!(
        server.stub().append(with_token(TOKEN, addition)).await.unwrap().into_inner().series_length,
        2
    );
    let (_, log) = server.terminate();
    let named =
        log.lines().filter(|line| line.contains("refused") && line.contains("the roof's gateway"));
    assert!(named.count() == 2 && !log.contains(TOKEN), "{log}");
}

#[tokio::test]
async fn an_append_token_cannot_change_what_stored_readings_mean() {
    const TOKEN: &str = "secret-of-the-roof";
    let tokens = tempfile::NamedTempFile::new().unwrap();
    fs::write(&tokens, format!("{TOKEN} append *\n")).unwrap();
    let server = Server::start(&["--in-memory", "--tokens", text(tokens.path())]);
    let refusals = async |metadata: Metadata| {
        let series = vec![DeclaredSeries { metadata: Some(metadata), ..declared("s") }];
        ingest(&server, with_token(TOKEN, vec![batch(series, &[(0, 1, "80")])])).await.1.len()
    };
    let none = Metadata::default;
    assert_eq!(refusals(Metadata { pollutant: "PM10".into(), ..none() }).await, 0);
    assert_eq!(refusals(Metadata { unit: "ng/m3".into(), ..none() }).await, 1);
    assert_eq!(refusals(Metadata { zone: "+12:00".into(), ..none() }).await, 1);
    assert_eq!(refusals(Metadata { unit: "ug/m3".into(), zone: "UTC".into(), ..none() }).await, 0);
}
