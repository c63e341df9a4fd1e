//! A server under the load of a sensor network: latency, memory, disk and restart.
//!
//! `cargo bench --bench load [-- PART...]` with the parts `sensors`, `streams`, `acks`, `pause`,
//! `size`, `many` and `late`.

mod harness;

use std::time::{Duration, Instant};

use fastrand::Rng;
use harness::{
    Call, Latencies, Sensors, Server, Stub, ack_rate, disk_bytes, proto, scratch, sensor_gap,
    sensor_hundredths, station, timed, wanted,
};
use prost::Message;
use tokio::{task::JoinSet, time::sleep};

const PHASE: Duration = Duration::from_secs(10);
const PIECE: usize = 100_000;
const STORED: usize = 10_000_000;
const CONNECTIONS: u32 = 5_000;
const STREAMS_EACH: u32 = 10;
/// Enough for two rounds of compaction.
const READINGS_EACH: usize = 12;
/// Compaction rewrites the last chunk of a series. This fills it by half, as it is on average.
const HISTORY_EACH: usize = 1_200;

/// How readings are drawn, and their decimal places.
#[derive(Clone, Copy)]
struct Data {
    name: &'static str,
    largest: i64,
    scale: i32,
}

const NARROW: Data = Data { name: "0 to 9.000", largest: 9_000, scale: 3 };
const WIDE: Data = Data { name: "0 to 1000.000000", largest: 1_000_000_000, scale: 6 };

impl Data {
    fn values(self, rng: &mut Rng, count: usize) -> proto::Values {
        let scaled = (0..count).map(|_| rng.i64(0..=self.largest)).collect();
        proto::Values { scaled, scale: Some(self.scale), ..Default::default() }
    }

    fn append(self, rng: &mut Rng, series: &str, count: usize) -> proto::AppendRequest {
        let values = Some(self.values(rng, count));
        proto::AppendRequest { series: series.into(), values, ..Default::default() }
    }

    async fn fill(self, mut stub: Stub, series: &str, count: usize) {
        let mut rng = Rng::with_seed(1);
        for _ in 0..count / PIECE {
            stub.append(self.append(&mut rng, series, PIECE)).await.expect("an append");
        }
    }
}

#[tokio::main]
async fn main() {
    if wanted("sensors") {
        sensors().await;
    }
    if wanted("streams") {
        // On one thread, the client writes a connection's readings in one packet.
        let all = async {
            for (together, seconds) in [(1, 5), (STREAMS_EACH, 2), (STREAMS_EACH, 1)] {
                streams(together, Duration::from_secs(seconds)).await;
            }
        };
        tokio::task::spawn_blocking(|| on_this_thread(all)).await.expect("the client holds");
    }
    if wanted("acks") {
        acks().await;
    }
    if wanted("pause") {
        pause().await;
    }
    if wanted("size") {
        for data in [NARROW, WIDE] {
            size(data.name, "long", |stub| data.fill(stub, "long", STORED)).await;
        }
        size("1,000 sensors", "sensor/999", fill_sensors).await;
    }
    if wanted("many") {
        many().await;
    }
    if wanted("late") {
        late().await;
    }
}

async fn sensors() {
    const SENSORS: u32 = 5_000;
    let folder = scratch();
    let server = Server::on(folder.path());
    let empty = server.resident_bytes();
    let mut sensors = Sensors::start(&server, SENSORS).await;
    sleep(PHASE).await;
    println!("{SENSORS} sensors: acks {}", sensors.take());
    println!(
        "  {} KiB of server memory each",
        (server.resident_bytes() - empty) / SENSORS as usize / 1_024
    );

    // As many values as a call may have, and as many queries as then still fit the message.
    let mut rng = Rng::with_seed(1);
    let source =
        Some(proto::count_above_request::Source::Values(NARROW.values(&mut rng, 1_000_000)));
    let query = |_| {
        let (a, b) = (rng.i64(1..=1_000_000), rng.i64(1..=1_000_000));
        let threshold = format!("{}e-3", rng.u32(..9_000));
        proto::RangeQuery {
            first_position: a.min(b),
            last_position: a.max(b),
            threshold,
            time_range: None,
        }
    };
    let batch = proto::CountAboveRequest {
        source,
        queries: (0..110_000).map(query).collect(),
        packed_queries: None,
    };
    let (started, mut callers) = (Instant::now(), JoinSet::new());
    for _ in 0..2 {
        // On threads of their own, so that encoding a batch does not delay the sensors' side.
        let (batch, url) = (batch.clone(), server.url.clone());
        callers.spawn_blocking(move || call_until(started + PHASE, url, &batch));
    }
    let calls: usize = callers.join_all().await.into_iter().sum();
    println!(
        "  beside {calls} batches of {} bytes from 2 callers: acks {}",
        batch.encoded_len(),
        sensors.take()
    );
}

fn on_this_thread<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("a runtime").block_on(work)
}

fn call_until(end: Instant, url: String, batch: &proto::CountAboveRequest) -> usize {
    on_this_thread(async {
        let channel = tonic::transport::Channel::from_shared(url).expect("a valid URL");
        let (mut stub, mut calls) = (Stub::new(channel.connect_lazy()), 0);
        while Instant::now() < end {
            stub.count_above(batch.clone()).await.expect("a batch");
            calls += 1;
        }
        calls
    })
}

/// Each stream sends a reading every `interval`, and `together` of a connection's do so at once.
async fn streams(together: u32, interval: Duration) {
    let folder = scratch();
    let server = Server::on(folder.path());
    let names = |number| (0..STREAMS_EACH).map(move |stream| format!("station {number}/{stream}"));
    store_each(&server, (0..CONNECTIONS).flat_map(names).collect(), HISTORY_EACH).await;
    sleep(Duration::from_secs(2)).await;
    let (idle, mut stations) = (server.resident_bytes(), Vec::new());
    for number in 0..CONNECTIONS {
        stations.push(station::connect(&server, names(number)).await);
    }
    let (start, turn) = (tokio::time::Instant::now(), interval * together / STREAMS_EACH);
    let stations = (0..).zip(stations).map(|(number, mut streams)| async move {
        let mut ticks = tokio::time::interval_at(start + turn * number / CONNECTIONS, turn);
        let (mut rng, mut latencies) = (Rng::with_seed(number.into()), Vec::new());
        for _ in 0..READINGS_EACH {
            for group in streams.chunks_mut(together as usize) {
                // From when the reading was due, so that a stall cannot hide its own victims.
                let due = ticks.tick().await;
                group.iter_mut().for_each(|stream| stream.measure(&mut rng));
                for stream in group {
                    stream.ack().await;
                    latencies.push(due.elapsed());
                }
            }
        }
        (latencies, streams)
    });
    let (latencies, _open): (Vec<_>, Vec<_>) =
        JoinSet::from_iter(stations).join_all().await.into_iter().unzip();
    let count = (CONNECTIONS * STREAMS_EACH) as usize;
    let each = (server.resident_bytes() - idle) / count / 1_024;
    println!(
        "{count} streams on {CONNECTIONS} connections, {together} at once, every {interval:?}"
    );
    println!("  acks {}; {each} KiB of server memory each", Latencies::new(latencies.concat()));
}

/// Gives each of `series` that many readings, with 100 calls at a time.
async fn store_each(server: &Server, series: Vec<String>, readings: usize) {
    let stub = server.stub().await;
    let writers = (0..).zip(series.chunks(series.len() / 100)).map(|(seed, series)| {
        let (mut stub, mut rng, series) = (stub.clone(), Rng::with_seed(seed), series.to_vec());
        async move {
            for name in series {
                stub.append(NARROW.append(&mut rng, &name, readings)).await.expect("an append");
            }
        }
    });
    JoinSet::from_iter(writers).join_all().await;
}

/// 1,000 streams of single readings, each up to 64 ahead of its acks.
async fn acks() {
    let (mut disk, mut memory) = (0.0_f64, 0.0_f64);
    for _ in 0..3 {
        let folder = scratch();
        disk = disk.max(ack_rate(&Server::on(folder.path())).await);
        memory = memory.max(ack_rate(&Server::exceed(&["--in-memory"])).await);
    }
    println!(
        "acknowledged readings: {disk:.2} M/s on disk, {memory:.2} M/s in memory, ratio {:.2}",
        disk / memory
    );
}

/// The round trips of a stream that asks about a series while it grows to 50 million readings.
async fn pause() {
    let folder = scratch();
    let server = Server::on(folder.path());
    let growing = tokio::spawn(NARROW.fill(server.stub().await, "long", 50_000_000));
    let other = tokio::spawn(probe(Call::start(server.stub().await).await, growing.abort_handle()));
    let same =
        probe(Call::on_series(server.stub().await, "long").await, growing.abort_handle()).await;
    growing.await.expect("the series grows");
    println!(
        "growth to 50 million: a stream on another series {}",
        other.await.expect("the probe")
    );
    println!("  a stream on that series: {same}");
}

async fn probe(mut call: Call, until: tokio::task::AbortHandle) -> Latencies {
    let mut trips = Vec::new();
    while !until.is_finished() {
        let query =
            proto::observe_request::Kind::Query(proto::WindowQuery { k: 15_000, end: None });
        call.send(proto::ObserveRequest { kind: Some(query) });
        trips.push(timed(call.next()).await.0);
        sleep(Duration::from_millis(1)).await;
    }
    Latencies::new(trips)
}

/// 1,000 series with uneven stamps.
async fn fill_sensors(mut stub: Stub) {
    let (mut rng, len) = (Rng::with_seed(1), STORED / 1_000);
    for number in 0..1_000 {
        let scaled = (0..len).map(|_| sensor_hundredths(&mut rng)).collect();
        let request = proto::AppendRequest {
            series: format!("sensor/{number}"),
            values: Some(proto::Values { scaled, scale: Some(2), ..Default::default() }),
            times: Some(proto::Times {
                first: Some(prost_types::Timestamp { seconds: 1_704_067_200, nanos: 0 }),
                unit: Some(prost_types::Duration { seconds: 1, nanos: 0 }),
                gaps: (1..len).map(|_| sensor_gap(&mut rng)).collect(),
            }),
            ..Default::default()
        };
        stub.append(request).await.expect("an append");
    }
}

/// `fill` stores 10 million readings, and ends with the series `last`.
async fn size(name: &str, last: &str, fill: impl AsyncFnOnce(Stub)) {
    let folder = scratch();
    let server = Server::on(folder.path());
    let length = async |server: &Server| {
        let found =
            server.stub().await.get_series(proto::GetSeriesRequest { series: last.into() }).await;
        found.expect("the series").into_inner().series.map(|series| series.length)
    };
    let empty = server.resident_bytes();
    fill(server.stub().await).await;
    sleep(Duration::from_secs(2)).await;
    let (memory, stored) = (server.resident_bytes() - empty, length(&server).await);
    server.stop();
    let [memory, disk] = [memory, disk_bytes(folder.path())].map(|it| it as f64 / STORED as f64);
    let (restart, server) = timed(async { Server::on(folder.path()) }).await;
    assert_eq!(length(&server).await, stored);
    println!(
        "10 million readings of {name}: {memory:.1} B of memory and {disk:.2} B of disk each, restart {restart:.2?}"
    );
}

async fn many() {
    let folder = scratch();
    let server = Server::on(folder.path());
    let name = |number| format!("network/{}/{}", number / 1_000, number % 1_000);
    store_each(&server, (0..100_000).map(name).collect(), 100).await;
    let megabytes = server.resident_bytes() / 1_000_000;
    server.stop();
    let (restart, _) = timed(async { Server::on(folder.path()) }).await;
    println!("100,000 series of 100 readings: {megabytes} MB in all, restart {restart:.2?}");
}

async fn late() {
    const READINGS: i64 = 10_000_000;
    let folder = scratch();
    let server = Server::on(folder.path());
    let (mut stub, mut rng) = (server.stub().await, Rng::with_seed(1));
    let mut append = async |rng: &mut Rng, seconds: i64, count: usize| {
        let first = Some(prost_types::Timestamp { seconds, nanos: 0 });
        let unit = Some(prost_types::Duration { seconds: 60, nanos: 0 });
        let times = Some(proto::Times { first, unit, gaps: Vec::new() });
        let request =
            proto::AppendRequest { times, replace: true, ..NARROW.append(rng, "long", count) };
        timed(async { stub.append(request).await.expect("an append") }).await.0
    };
    for start in (0..READINGS).step_by(PIECE) {
        append(&mut rng, 60 * start, PIECE).await;
    }
    let mut trips = Vec::new();
    for _ in 0..500 {
        let between = 60 * rng.i64(0..READINGS) + 30;
        trips.push(append(&mut rng, between, 1).await);
    }
    println!("a late reading among 10 million, with its commit: {}", Latencies::new(trips));
}
