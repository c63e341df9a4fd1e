//! How many readings a second are stored: by line protocol, beside VictoriaMetrics on the same
//! requests, and by one gateway stream.
//!
//! `cargo bench --bench ingest`, with `victoria-metrics` on the PATH.

mod harness;

use std::{
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use harness::{Server, get, proto, scratch};

const READINGS: usize = 5_000_000;
const BATCH: usize = 5_000;
const LINE_SERIES: usize = 1_000;
const GATEWAY_SERIES: usize = 10_000;
/// How many connections send line protocol at once.
const WRITERS: [usize; 3] = [1, 4, 16];
const ROUNDS: usize = 3;

#[tokio::main]
async fn main() {
    // VictoriaMetrics drops what is older than its retention, so the readings end today.
    let start = jiff::Timestamp::now().as_second() - (10 * READINGS / LINE_SERIES) as i64;
    let (bodies, requests) = (line_bodies(start), gateway_requests(start));
    let median = |mut rates: Vec<f64>| {
        rates.sort_by(f64::total_cmp);
        rates[ROUNDS / 2]
    };
    for writers in WRITERS {
        let (mut peer, mut ours) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            peer.push(victoria_metrics(&bodies, writers));
            ours.push(line_protocol(&bodies, writers).await);
        }
        let (peer, ours) = (median(peer), median(ours));
        println!(
            "line protocol from {writers}: {ours:.2} M readings/s, VictoriaMetrics {peer:.2}, ratio {:.2}",
            ours / peer
        );
    }
    let mut rates = Vec::new();
    for _ in 0..ROUNDS {
        rates.push(gateway(requests.clone()).await);
    }
    println!("one gateway stream of {GATEWAY_SERIES} series: {:.2} M readings/s", median(rates));
}

fn millions_a_second(time: Duration) -> f64 {
    READINGS as f64 / time.as_secs_f64() / 1e6
}

/// Every batch has readings of every series, ten seconds apart.
fn line_bodies(start: i64) -> Vec<String> {
    let mut rng = Rng::with_seed(1);
    let mut line = |at: usize| {
        let (node, time) = (at % LINE_SERIES, start + 10 * (at / LINE_SERIES) as i64);
        format!("air,node=sensor-{node} pm10={}.{:02} {time}\n", rng.u32(..90), rng.u32(..100))
    };
    let batches = (0..READINGS).step_by(BATCH);
    batches.map(|first| (first..first + BATCH).map(&mut line).collect()).collect()
}

/// The series take turns, so no request has two readings of one series.
fn gateway_requests(start: i64) -> Vec<proto::IngestRequest> {
    let mut rng = Rng::with_seed(1);
    let declare =
        |node| proto::DeclaredSeries { name: format!("sensor-{node}/PM10"), ..Default::default() };
    let mut series: Vec<_> = (0..GATEWAY_SERIES).map(declare).collect();
    let request = |first: usize| proto::IngestRequest {
        series: std::mem::take(&mut series),
        values: Some(proto::Values {
            scaled: (0..BATCH).map(|_| rng.i64(0..9_000)).collect(),
            scale: Some(2),
            ..Default::default()
        }),
        series_indexes: (first..first + BATCH).map(|at| (at % GATEWAY_SERIES) as i32).collect(),
        times: Some(proto::Times {
            first: Some(prost_types::Timestamp {
                seconds: start + 10 * (first / GATEWAY_SERIES) as i64,
                nanos: 0,
            }),
            unit: Some(prost_types::Duration { seconds: 10, nanos: 0 }),
            gaps: vec![0; BATCH - 1],
        }),
    };
    (0..READINGS).step_by(BATCH).map(request).collect()
}

/// Its 204 means only that it has read the request. The clock stops there all the same.
fn victoria_metrics(bodies: &[String], writers: usize) -> f64 {
    let folder = scratch();
    let server = Server::victoria_metrics(folder.path());
    let time = server.post_all(bodies, writers);
    thread::sleep(Duration::from_secs(1));
    let page = get(&server.http, "/metrics");
    assert!(page.contains(&format!("vm_rows_inserted_total{{type=\"influx\"}} {READINGS}\n")));
    millions_a_second(time)
}

async fn line_protocol(bodies: &[String], writers: usize) -> f64 {
    let folder = scratch();
    let data = folder.path().to_str().expect("a UTF-8 path");
    let server = Server::exceed(&["--data", data, "--http-listen", "127.0.0.1:0"]);
    let time = server.post_all(bodies, writers);
    check_last(&server, format!("air,node=sensor-{}/pm10", LINE_SERIES - 1), LINE_SERIES).await;
    millions_a_second(time)
}

async fn gateway(requests: Vec<proto::IngestRequest>) -> f64 {
    let folder = scratch();
    let server = Server::on(folder.path());
    let (mut stub, started) = (server.stub().await, Instant::now());
    let mut acks = stub.ingest(tokio_stream::iter(requests)).await.expect("a stream").into_inner();
    while let Some(ack) = acks.message().await.expect("the stream holds") {
        assert!(ack.refused.is_empty(), "{:?}", ack.refused[0]);
    }
    let time = started.elapsed();
    check_last(&server, format!("sensor-{}/PM10", GATEWAY_SERIES - 1), GATEWAY_SERIES).await;
    millions_a_second(time)
}

async fn check_last(server: &Server, series: String, series_count: usize) {
    let found = server.stub().await.get_series(proto::GetSeriesRequest { series }).await;
    let length = found.expect("the series").into_inner().series.map(|series| series.length);
    assert_eq!(length, Some((READINGS / series_count) as i64));
}
