//! A live network: 5,000 sensors that each have a year of hourly history.
//!
//! `cargo bench --bench network -- PART`, where a part is `status` or `eviction`.

mod harness;

use std::{
    collections::HashMap,
    fs,
    path::Path,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use harness::{
    Call, Latencies, Server,
    proto::{self, assessment_service_client::AssessmentServiceClient},
    timed, wanted,
};
use prost_types::Timestamp;
use tokio::{task::JoinSet, time::interval_at};

const SENSORS: usize = 5_000;
const HOURS: i64 = 8_760;
/// Each sensor sends an hour a second, for this long. Every fourth sensor has an episode meanwhile.
const SECONDS: i64 = 20;
const ROUNDS: i64 = 3;
const NORMS: [&str; 4] = ["--norm", "eu-2008", "--norm", "eu-2008-alert"];

#[tokio::main]
async fn main() {
    if wanted("status") {
        let folder = harness::scratch();
        status(&Network::with_history(folder.path(), HOURS).await.0).await;
    }
    if wanted("eviction") {
        // A tenth of a shorter history would leave no room beside the status.
        let folder = harness::scratch();
        let (network, history_bytes) = Network::with_history(folder.path(), 4 * HOURS).await;
        eviction(&network, history_bytes).await;
    }
}

async fn status(network: &Network<'_>) {
    let mut ratios = Vec::new();
    for _ in 0..ROUNDS {
        let (off, _) = network.run(&network.serve(&[]), false).await;
        let server = network.serve(&NORMS);
        let (first, _) = timed(async { harness::get(&server.http, "/") }).await;
        let (on, alerts) = network.run(&server, true).await;
        let mut pages = Vec::new();
        for _ in 0..9 {
            let (time, page) = timed(async { harness::get(&server.http, "/") }).await;
            assert!(page.contains(&format!("<b>{SENSORS}</b> stations")));
            pages.push(time);
        }
        println!("acks with status off: {off}\nacks with status on: {on}");
        println!("  from the ack to the alert: {alerts}");
        println!(
            "  the overview: {}; the first after the start {first:.1?}",
            Latencies::new(pages)
        );
        ratios.push(on.percentile(99).as_secs_f64() / off.percentile(99).as_secs_f64());
    }
    ratios.sort_by(f64::total_cmp);
    println!("ack p99 with status on, over that with it off: {ratios:.2?}");
}

async fn eviction(network: &Network<'_>, history_bytes: u64) {
    // The series may take two thirds of it, less 16 MiB. The open streams take some more.
    let most_bytes = (history_bytes / 10 + (16 << 20)) / 2 * 3;
    let server = network.serve(&[&NORMS[..], &["--max-memory", &most_bytes.to_string()]].concat());
    let (first, _) = timed(async { harness::get(&server.http, "/") }).await;
    let loads = server.metric("loads_total");
    println!(
        "with --max-memory {}M: the first overview took {first:.1?} and {loads} loads",
        most_bytes >> 20
    );
    let (acks, alerts) = network.run_with(&server, true, false).await;
    println!("  acks: {acks}\n  from the ack to the alert: {alerts}");
    println!("  loads meanwhile: {}", server.metric("loads_total") - loads);
    println!("  peak resident memory: {} MiB", server.peak_bytes() >> 20);
}

struct Network<'a> {
    folder: &'a Path,
    /// Since 1970.
    next_hour: i64,
}

fn name(sensor: usize) -> String {
    format!("station {sensor}/NO2/1h")
}

fn stamp(hour: i64) -> Timestamp {
    Timestamp { seconds: hour * 3_600, nanos: 0 }
}

impl<'a> Network<'a> {
    /// Also gives the memory that the history takes.
    async fn with_history(folder: &'a Path, hours: i64) -> (Self, u64) {
        // Each run fills the hours up to the present. An episode that is over a day old raises no alert.
        let present = jiff::Timestamp::now().as_second() / 3_600;
        let network = Self { folder, next_hour: present - SECONDS };
        let bytes = network.store_history(hours).await;
        println!("{SENSORS} sensors with {hours} hours each take {} MiB", bytes >> 20);
        (network, bytes)
    }

    /// On a fresh copy of the history.
    fn serve(&self, flags: &[&str]) -> Server {
        let copy = self.folder.join("copy");
        fs::remove_dir_all(&copy).ok();
        fs::create_dir(&copy).expect("the folder is made");
        for file in fs::read_dir(self.folder.join("history")).expect("the history is stored") {
            let file = file.expect("the folder is read");
            let target = copy.join(file.file_name());
            fs::copy(file.path(), &target).expect("the file is copied");
            fs::File::open(target).and_then(|it| it.sync_all()).expect("the copy is synced");
        }
        Self::serve_on(&copy, flags)
    }

    fn serve_on(data: &Path, flags: &[&str]) -> Server {
        let data = ["--data", data.to_str().expect("a UTF-8 path")];
        let listeners = ["--http-listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"];
        Server::exceed(&[&data, &listeners[..], flags].concat())
    }

    /// Values with two decimals that wander. Returns the memory that they take.
    async fn store_history(&self, hours: i64) -> u64 {
        let server = Self::serve_on(&self.folder.join("history"), &[]);
        let (mut stub, mut rng) = (server.stub().await, fastrand::Rng::with_seed(1));
        let hour = Some(prost_types::Duration { seconds: 3_600, nanos: 0 });
        for sensor in 0..SENSORS {
            let mut level: i64 = 4_000;
            let wander = |_| {
                level = (level * 49 / 50 + rng.i64(-1_200..1_250)).abs();
                level
            };
            let scaled = (0..hours).map(wander).collect();
            let first = Some(stamp(self.next_hour - hours));
            let (pollutant, unit) = ("NO2".into(), "ug/m3".into());
            let request = proto::AppendRequest {
                series: name(sensor),
                values: Some(proto::Values { scaled, scale: Some(2), ..Default::default() }),
                times: Some(proto::Times { first, unit: hour, gaps: vec![] }),
                metadata: Some(proto::Metadata {
                    station: format!("station {sensor}"),
                    pollutant,
                    unit,
                    step: hour,
                    zone: "Europe/Warsaw".into(),
                    ..Default::default()
                }),
                ..Default::default()
            };
            stub.append(request).await.expect("the series is stored");
        }
        let bytes = server.metric("data_bytes");
        server.stop();
        bytes
    }

    async fn run(&self, server: &Server, is_watched: bool) -> (Latencies, Latencies) {
        self.run_with(server, is_watched, true).await
    }

    /// The latencies of the acks, and those from an ack to its alert. Without streams, each reading
    /// is a call of `Append`.
    async fn run_with(
        &self,
        server: &Server,
        is_watched: bool,
        has_streams: bool,
    ) -> (Latencies, Latencies) {
        let (alerts, mut tasks) =
            (Arc::<Mutex<HashMap<String, Instant>>>::default(), JoinSet::new());
        if is_watched {
            tasks.spawn(watch(server, alerts.clone()).await);
        }
        let (mut stubs, mut calls) = (Vec::new(), Vec::new());
        for _ in 0..SENSORS / 250 {
            stubs.push(server.stub().await);
        }
        for sensor in 0..SENSORS {
            let stub = stubs[sensor % stubs.len()].clone();
            let call = if has_streams {
                Some(Call::on_series(stub.clone(), &name(sensor)).await)
            } else {
                None
            };
            calls.push((stub, call));
        }
        let (start, second, first_hour) =
            (tokio::time::Instant::now(), Duration::from_secs(1), self.next_hour);
        let sensors =
            calls.into_iter().enumerate().map(|(sensor, (mut stub, mut call))| async move {
                let mut ticks =
                    interval_at(start + second * sensor as u32 / SENSORS as u32, second);
                let third_hour = (sensor % 4 == 0).then_some(3 + sensor as i64 / 4 % (SECONDS - 6));
                let (mut latencies, mut raised) = (Vec::new(), None);
                for hour in 0..SECONDS {
                    // From when the reading was due, so that a stall cannot hide its own victims.
                    let due = ticks.tick().await;
                    let is_high =
                        third_hour.is_some_and(|third| (third - 2..third + 3).contains(&hour));
                    let value = if is_high { "450" } else { "31.25" };
                    send(&mut stub, call.as_mut(), sensor, first_hour + hour, value).await;
                    latencies.push(due.elapsed());
                    raised = raised
                        .or((third_hour == Some(hour)).then(|| (name(sensor), Instant::now())));
                }
                (latencies, raised)
            });
        let (acks, raised): (Vec<_>, Vec<_>) =
            JoinSet::from_iter(sensors).join_all().await.into_iter().unzip();
        let alerts = alerts.lock().expect("no holder panics");
        let raised = raised.into_iter().flatten().filter(|_| is_watched);
        let alert = |name: &String| *alerts.get(name).expect("the watcher sees every episode");
        let delays = raised.map(|(name, acked)| alert(&name).saturating_duration_since(acked));
        (Latencies::new(acks.concat()), Latencies::new(delays.collect()))
    }
}

/// Returns once the reading is acknowledged.
async fn send(
    stub: &mut harness::Stub,
    call: Option<&mut Call>,
    sensor: usize,
    hour: i64,
    value: &str,
) {
    if let Some(call) = call {
        let measurement = proto::Measurement {
            reading: Some(proto::measurement::Reading::Value(value.into())),
            place: Some(proto::measurement::Place::Time(stamp(hour))),
        };
        call.send(proto::ObserveRequest {
            kind: Some(proto::observe_request::Kind::Measurement(measurement)),
        });
        call.ack().await;
        return;
    }
    let unit = Some(prost_types::Duration { seconds: 1, nanos: 0 });
    let request = proto::AppendRequest {
        series: name(sensor),
        values: Some(proto::Values { text: vec![value.into()], ..Default::default() }),
        times: Some(proto::Times { first: Some(stamp(hour)), unit, gaps: vec![] }),
        ..Default::default()
    };
    stub.append(request).await.expect("the reading is stored");
}

/// Catches up. The future then notes when each series is first in an alert.
async fn watch(
    server: &Server,
    alerts: Arc<Mutex<HashMap<String, Instant>>>,
) -> impl Future<Output = ()> + use<> {
    let norm =
        proto::NormChoice { kind: Some(proto::norm_choice::Kind::Name("eu-2008-alert".into())) };
    let request = proto::WatchRequest { norms: vec![norm], ..Default::default() };
    let call = AssessmentServiceClient::new(server.channel().await).watch(request).await;
    let mut responses = call.expect("the watch starts").into_inner();
    while !responses.message().await.expect("the stream holds").expect("a response").caught_up {}
    async move {
        while let Ok(Some(response)) = responses.message().await {
            for row in
                response.rows.into_iter().filter(|row| row.state() == proto::RuleState::Alert)
            {
                alerts
                    .lock()
                    .expect("no holder panics")
                    .entry(row.series)
                    .or_insert_with(Instant::now);
            }
        }
    }
}
