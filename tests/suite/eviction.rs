//! A server whose series take several times its memory.

use std::path::Path;

use tonic::Code;

use crate::{
    calls::{Call, Event, append, measure, on_series, open, query, range, scaled, stored, texts},
    harness::{Server, proto, refusal, run, text},
    line_protocol,
    oracle::Reading,
    status::{ALERTS, hours_ago, send_hours, status},
};

const SERIES: usize = 24;
/// With values that are all distinct, that is about 1 MB a series, where 5 MB are allowed.
const READINGS: usize = 40_000;

fn start(data: &Path) -> Server {
    let flags = ["--max-memory=32M", "--metrics-listen=127.0.0.1:0", "--norm", ALERTS];
    Server::start(&[&["--data", text(data), "--http-listen=127.0.0.1:0"], &flags[..]].concat())
}

fn readings(number: usize) -> Vec<Reading> {
    let mut rng = fastrand::Rng::with_seed(number as u64);
    (0..READINGS).map(|_| Some(rng.i64(0..100_000_000_000))).collect()
}

async fn fill(server: &Server) {
    for number in 0..SERIES {
        let request = append(&format!("s{number}"), 1, scaled(&readings(number)));
        server.stub().append(request).await.unwrap();
    }
    assert!(server.metric("evictions_total") > 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_series_is_counted_and_backed_up_whole_also_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let (data, backup) = (folder.path().join("data"), folder.path().join("backup"));
    let server = start(&data);
    fill(&server).await;
    let printed = server.run(&["backup", text(&backup)]).ok();
    assert!(printed.ends_with(&format!("{SERIES} series, {} readings\n", SERIES * READINGS)));
    drop(server);
    for server in [start(&data), start(&backup)] {
        let counts = (0..SERIES).map(|number| {
            let (mut stub, whole) = (server.stub(), range(1, READINGS as i64, "50"));
            tokio::spawn(async move {
                stub.count_above(on_series(&format!("s{number}"), vec![whole])).await
            })
        });
        for (number, count) in Vec::from_iter(counts).into_iter().enumerate() {
            let above =
                readings(number).into_iter().filter(|&it| it > Some(50_000_000_000)).count();
            assert_eq!(count.await.unwrap().unwrap().into_inner().counts, [above as i64]);
        }
        assert!(server.metric("loads_total") > 0);
    }
    assert!(run(&["verify", text(&data)]).ok().contains("no damage"));
}

#[tokio::test(flavor = "multi_thread")]
async fn listing_appending_and_deleting_load_nothing_but_a_query_or_an_old_resend_does() {
    let folder = tempfile::tempdir().unwrap();
    let server = start(folder.path());
    fill(&server).await;
    let (mut stub, next) = (server.stub(), READINGS as i64 + 1);
    let listed = stub.list_series(proto::ListSeriesRequest::default()).await.unwrap().into_inner();
    assert_eq!(Vec::from_iter(listed.series.iter().map(|it| it.length)), [READINGS as i64; SERIES]);
    for _ in 0..2 {
        let answer = stub.append(append("s0", next, texts(&["7"]))).await.unwrap();
        assert_eq!(answer.into_inner().series_length, next);
    }
    let mut call = Call::start(&stub, [open("s1"), measure("7")]).await.unwrap();
    while !matches!(call.next().await.unwrap(), Event::Ack(_)) {}
    stub.delete_series(proto::DeleteSeriesRequest { series: "s2".into() }).await.unwrap();
    assert_eq!(server.metric("loads_total"), 0);

    call.send(query(next));
    assert!(matches!(call.next().await.unwrap(), Event::Answer(it) if it.present_count == next));
    let conflict = stub.append(append("s0", 1, texts(&["-1"]))).await.unwrap_err();
    assert_eq!(refusal(&conflict), (Code::AlreadyExists, "READING_CONFLICT".into()));
    assert_eq!(server.metric("loads_total"), 2);
    assert_eq!(stored(&stub, "s0").await, [readings(0), vec![Some(7_000_000_000)]].concat());
    assert_eq!(stored(&stub, "s2").await, []);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_evicted_sensor_raises_its_alert_without_a_load() {
    let folder = tempfile::tempdir().unwrap();
    let server = start(folder.path());
    let lines = String::from_iter((4..2_000).map(|age| format!("{},20\n", hours_ago(age))));
    let flags = ["send", "--station=road", "--step=1h", "--unit=ug/m3", "--columns=time,NO2"];
    server.run_on(&flags, lines).ok();
    send_hours(&server, "other", &[1]);
    let states = || status(&server, &["--norm", ALERTS, "--series=road/*"], &["state"]);
    assert_ne!(states(), ["alert"]);
    fill(&server).await;

    server
        .run_on(&flags, String::from_iter((1..4).map(|age| format!("{},450\n", hours_ago(age)))))
        .ok();
    assert_eq!((states(), server.metric("loads_total")), (vec!["alert".to_owned()], 0));
    server.run(&["count", "--series=road/*", "--above=400"]).ok();
    assert_eq!(server.metric("loads_total"), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_series_that_would_outgrow_the_memory_alone_is_refused_and_stays_readable() {
    let folder = tempfile::tempdir().unwrap();
    let (server, mut len) = (start(folder.path()), 0);
    let refused = loop {
        let request = append("long", len as i64 + 1, scaled(&readings(len)));
        match server.stub().append(request).await {
            Ok(_) => len += READINGS,
            Err(status) => break status,
        }
        assert!(len < SERIES * READINGS, "it grows without end");
    };
    assert_eq!(refusal(&refused).1, "MEMORY_FULL");
    fill(&server).await;
    assert_eq!(stored(&server.stub(), "long").await.len(), len);
}

#[test]
fn a_status_that_fills_the_memory_refuses_new_series_and_lets_calls_through() {
    let folder = tempfile::tempdir().unwrap();
    let server = start(folder.path());
    let is_full = (0..40).any(|batch| {
        let lines =
            String::from_iter((0..400).map(|station| format!("s{batch}-{station} no2=20\n")));
        let (code, body) = line_protocol::call(&server, "POST /write", &[], lines);
        code == 503 && body.contains("memory budget")
    });
    assert!(is_full);
    drop(server);
    let server = start(folder.path());
    server.run(&["status", "--norm", ALERTS, "--series=s0-1/*"]).ok();
    server.run(&["count", "--series=s0-1/*", "--above=1"]).ok();
    server.run(&["series", "delete", "s0-1/no2"]).ok();
}
