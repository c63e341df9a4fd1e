//! Sensor data beside VictoriaMetrics: memory, disk, and a count over every series.
//!
//! `cargo bench --bench victoria`, with `victoria-metrics` on the PATH.

mod harness;

use std::{collections::BTreeMap, thread::sleep, time::Duration};

use harness::{
    Latencies, Server, disk_bytes, get,
    proto::{
        self,
        assessment_service_client::AssessmentServiceClient,
        count_periods_above_request::{End, Start},
        count_periods_above_response::Kind,
    },
    scratch, sensor_gap, sensor_hundredths, timed,
};
use prost_types::Timestamp;

const SERIES: usize = 1_000;
const READINGS: usize = 3_000;
const BATCH: usize = 5_000;
/// It holds every reading.
const WINDOW_SECONDS: i64 = 6 * 86_400;
const ROUNDS: usize = 31;

/// The count of each sensor, by its number.
type Counts = BTreeMap<usize, u64>;

#[tokio::main]
async fn main() {
    // VictoriaMetrics drops what is older than its retention, so the readings end today.
    let end = jiff::Timestamp::now().as_second() - 3_600;
    let (bodies, folders) = (bodies(end - WINDOW_SECONDS), [scratch(), scratch()]);
    let data = folders[0].path().to_str().expect("a UTF-8 path");
    let ours = Server::exceed(&["--data", data, "--http-listen", "127.0.0.1:0"]);
    let peer = Server::victoria_metrics(folders[1].path());
    let empty = [&ours, &peer].map(Server::resident_bytes);
    for server in [&ours, &peer] {
        server.post_all(&bodies, 1);
    }
    for path in ["/internal/force_flush", "/internal/force_merge"] {
        assert!(get(&peer.http, path).contains(" 200 "));
        sleep(Duration::from_secs(5));
    }
    let full = [&ours, &peer].map(Server::resident_bytes);

    let mut client = AssessmentServiceClient::new(ours.channel().await);
    let mut times = [Vec::new(), Vec::new()];
    for threshold in (20..).take(ROUNDS) {
        let (peer_time, expected) = count_in_peer(&peer, threshold, end).await;
        let (time, counts) = timed(count(&mut client, threshold, end)).await;
        assert_eq!((counts.len(), counts), (SERIES, expected), "the answers differ");
        times[0].push(time);
        times[1].push(peer_time);
    }
    let times = times.map(|times| Latencies::new(times).percentile(50));

    for (at, (name, server)) in
        [("exceed", ours), ("VictoriaMetrics", peer)].into_iter().enumerate()
    {
        server.stop();
        let each = |bytes: usize| bytes as f64 / (SERIES * READINGS) as f64;
        println!(
            "{name}: {} MiB resident; a reading adds {:.1} B of memory and {:.2} B of disk; a count takes {:.1?}",
            full[at] >> 20,
            each(full[at] - empty[at]),
            each(disk_bytes(folders[at].path())),
            times[at]
        );
    }
    println!("the count is {:.1} times as fast", times[1].div_duration_f64(times[0]));
}

/// The sensors take turns, as they would in a live network.
fn bodies(start: i64) -> Vec<String> {
    let (mut rng, mut clocks) = (fastrand::Rng::with_seed(1), [start; SERIES]);
    let mut line = |at: usize| {
        let (node, value) = (at % SERIES, sensor_hundredths(&mut rng));
        clocks[node] += sensor_gap(&mut rng);
        format!("air,node={node} pm10={}.{:02} {}\n", value / 100, value % 100, clocks[node])
    };
    let batches = (0..SERIES * READINGS).step_by(BATCH);
    batches.map(|first| (first..first + BATCH).map(&mut line).collect()).collect()
}

/// The time leaves out reading the JSON.
async fn count_in_peer(peer: &Server, threshold: u32, end: i64) -> (Duration, Counts) {
    let query = format!("count_gt_over_time(air_pm10[{WINDOW_SECONDS}s],{threshold})");
    let path = format!("/api/v1/query?query={query}&time={end}&nocache=1");
    let (time, response) = timed(async { get(&peer.http, &path) }).await;
    let (_, body) = response.split_once("\r\n\r\n").expect("a body");
    let json: serde_json::Value = serde_json::from_str(body).expect("JSON");
    let entry = |row: &serde_json::Value| {
        Some((
            row["metric"]["node"].as_str()?.parse().ok()?,
            row["value"][1].as_str()?.parse().ok()?,
        ))
    };
    let rows = json["data"]["result"].as_array().expect(body).iter();
    (time, rows.map(|row| entry(row).expect("a count")).collect())
}

async fn count(
    client: &mut AssessmentServiceClient<tonic::transport::Channel>,
    threshold: u32,
    end: i64,
) -> Counts {
    let request = proto::CountPeriodsAboveRequest {
        series: Some(proto::Selection { pattern: "air,*/pm10".into(), names: vec![] }),
        period: proto::Period::Reading.into(),
        threshold: threshold.to_string(),
        start: Some(Start::StartTime(Timestamp { seconds: end - WINDOW_SECONDS, nanos: 0 })),
        end: Some(End::EndTime(Timestamp { seconds: end, nanos: 0 })),
        ..Default::default()
    };
    let mut stream = client.count_periods_above(request).await.expect("it starts").into_inner();
    let mut counts = Counts::new();
    while let Some(response) = stream.message().await.expect("the stream holds") {
        let Some(Kind::Count(count)) = response.kind else { panic!("a series was skipped") };
        let node = count.series.split(['=', '/']).nth(1).and_then(|it| it.parse().ok());
        counts.insert(node.expect("a sensor's number"), count.above_count() as u64);
    }
    counts
}
