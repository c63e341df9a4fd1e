//! What the benchmarks share: a server process, a stock client, sensors, and percentiles.

#![allow(dead_code, reason = "each benchmark uses a part of this")]

pub mod station;
mod victoria;

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    net::TcpStream,
    path::Path,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};
use tempfile::TempDir;
use tokio::{sync::mpsc, task::JoinSet};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Streaming, transport::Channel};

#[allow(clippy::all, reason = "generated code")]
pub mod proto {
    tonic::include_proto!("stock/exceed.v1");
}

use proto::{ObserveRequest, ObserveResponse, measurement, observe_request, observe_response};

pub type Stub = proto::exceedance_service_client::ExceedanceServiceClient<Channel>;

/// Whether the command line names `part`, or names no part.
pub fn wanted(part: &str) -> bool {
    let named: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    named.is_empty() || named.iter().any(|name| name == part)
}

/// A folder on the disk of the build, since the system's temporary one may be in memory.
pub fn scratch() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("the build folder is writable")
}

/// The size of all the files under `folder`.
pub fn disk_bytes(folder: &Path) -> usize {
    let size = |entry: io::Result<fs::DirEntry>| {
        let path = entry.expect("an entry").path();
        if path.is_dir() {
            disk_bytes(&path)
        } else {
            path.metadata().expect("a file").len() as usize
        }
    };
    fs::read_dir(folder).expect("the folder").map(size).sum()
}

/// A reading as a dust sensor makes it: log-normal, with a median of 20 and two decimals.
pub fn sensor_hundredths(rng: &mut fastrand::Rng) -> i64 {
    let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
    (100.0 * (3.0 + 0.7 * normal).exp()) as i64
}

/// The seconds until such a sensor's next reading.
pub fn sensor_gap(rng: &mut fastrand::Rng) -> i64 {
    rng.i64(125..=165)
}

/// A server process on a free port. Dropping it kills it.
pub struct Server {
    pub url: String,
    /// The addresses of its other listeners, if it has them.
    pub http: String,
    metrics: String,
    child: Child,
}

impl Server {
    pub fn on(data: &Path) -> Self {
        Self::exceed(&["--data", data.to_str().expect("a UTF-8 path")])
    }

    pub fn exceed(flags: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_exceed"));
        command.env("EXCEED_LISTEN", "127.0.0.1:0").args(["serve", "--log-format", "json"]);
        Self::start(command.args(flags))
    }

    /// Returns once the process has logged its address, and then that it is ready.
    pub fn start(command: &mut Command) -> Self {
        let child = command.stderr(Stdio::piped()).spawn().expect("the server starts");
        let (url, http, metrics) = Default::default();
        let mut server = Self { url, http, metrics, child };
        let mut log = BufReader::new(server.child.stderr.take().expect("it is piped")).lines();
        loop {
            let line = log.next().expect("the server gets ready").expect("its log is text");
            let event: serde_json::Value =
                serde_json::from_str(&line).unwrap_or_else(|_| panic!("{line}"));
            match (event["message"].as_str(), event["address"].as_str()) {
                (Some("listening"), Some(address)) => server.url = format!("http://{address}"),
                (Some("serving HTTP"), Some(address)) => server.http = address.to_owned(),
                (Some("serving metrics"), Some(address)) => server.metrics = address.to_owned(),
                _ => {}
            }
            if event["message"] == "ready" {
                std::thread::spawn(move || log.count());
                return server;
            }
        }
    }

    /// A new connection.
    pub async fn channel(&self) -> Channel {
        let endpoint = Channel::from_shared(self.url.clone()).expect("a valid URL");
        endpoint
            .initial_connection_window_size(1 << 30)
            .connect()
            .await
            .expect("the server accepts")
    }

    pub async fn stub(&self) -> Stub {
        Stub::new(self.channel().await)
    }

    /// The value of a metric that has no labels.
    pub fn metric(&self, name: &str) -> u64 {
        let (page, start) = (get(&self.metrics, "/metrics"), format!("exceed_{name} "));
        let value = page.lines().find_map(|line| line.strip_prefix(&start));
        value.and_then(|value| value.parse().ok()).expect(name)
    }

    pub fn resident_bytes(&self) -> usize {
        self.memory_bytes("VmRSS:")
    }

    pub fn peak_bytes(&self) -> usize {
        self.memory_bytes("VmHWM:")
    }

    /// Linux only.
    fn memory_bytes(&self, field: &str) -> usize {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.child.id())).expect("Linux");
        let line = status.lines().find_map(|line| line.strip_prefix(field)).expect("Linux");
        line.trim_end_matches("kB").trim().parse::<usize>().expect("a number") << 10
    }

    pub fn stop(mut self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).expect("the server is running");
        assert!(self.child.wait().expect("the server is a child").success());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// All of the response to an HTTP request.
pub fn get(address: &str, path: &str) -> String {
    let mut socket = TcpStream::connect(address).expect("the server accepts");
    let request = format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n");
    socket.write_all(request.as_bytes()).expect("the server reads");
    io::read_to_string(socket).expect("a response")
}

pub fn open(series: &str) -> ObserveRequest {
    let open = proto::Open { series: series.into(), ..Default::default() };
    ObserveRequest { kind: Some(observe_request::Kind::Open(open)) }
}

/// A reading from 0 to 9.000.
pub fn measurement(rng: &mut fastrand::Rng) -> ObserveRequest {
    let thousandths = rng.u32(0..=9_000);
    let value = format!("{}.{:03}", thousandths / 1_000, thousandths % 1_000);
    let measurement =
        proto::Measurement { reading: Some(measurement::Reading::Value(value)), place: None };
    ObserveRequest { kind: Some(observe_request::Kind::Measurement(measurement)) }
}

/// One `Observe` call.
pub struct Call {
    requests: mpsc::UnboundedSender<ObserveRequest>,
    responses: Streaming<ObserveResponse>,
}

impl Call {
    pub async fn start(mut stub: Stub) -> Self {
        let (requests, outbound) = mpsc::unbounded_channel();
        let call = stub.observe(UnboundedReceiverStream::new(outbound)).await;
        Self { requests, responses: call.expect("the stream starts").into_inner() }
    }

    pub async fn on_series(stub: Stub, series: &str) -> Self {
        let mut call = Self::start(stub).await;
        call.send(open(series));
        call.next().await;
        call
    }

    pub fn send(&self, request: ObserveRequest) {
        self.requests.send(request).expect("the stream is open");
    }

    pub async fn next(&mut self) -> Option<observe_response::Kind> {
        self.responses.message().await.expect("the stream holds").expect("a response").kind
    }

    /// How many readings the next ack covers.
    pub async fn ack(&mut self) -> i64 {
        match self.next().await {
            Some(observe_response::Kind::Ack(ack)) => ack.reading_count,
            other => panic!("expected an ack, got {other:?}"),
        }
    }
}

/// Sensors that each have a connection and a series, and send one reading a second.
pub struct Sensors {
    latencies: Arc<Mutex<Vec<Duration>>>,
    tasks: JoinSet<()>,
}

impl Sensors {
    pub async fn start(server: &Server, count: u32) -> Self {
        allow_many_sockets();
        let mut calls = Vec::new();
        for number in 0..count {
            calls.push(Call::on_series(server.stub().await, &format!("sensor/{number}")).await);
        }
        let (latencies, mut tasks) = (Arc::<Mutex<Vec<_>>>::default(), JoinSet::new());
        let start = tokio::time::Instant::now();
        for (number, mut call) in (0..).zip(calls) {
            let (latencies, mut rng) = (latencies.clone(), fastrand::Rng::with_seed(number.into()));
            let second = Duration::from_secs(1);
            let mut ticks = tokio::time::interval_at(start + second * number / count, second);
            tasks.spawn(async move {
                loop {
                    // From when the reading was due, so that a stall cannot hide its own victims.
                    let due = ticks.tick().await;
                    call.send(measurement(&mut rng));
                    call.ack().await;
                    latencies.lock().expect("no holder panics").push(due.elapsed());
                }
            });
        }
        Self { latencies, tasks }
    }

    /// The latencies of the acks since the last call.
    pub fn take(&mut self) -> Latencies {
        assert!(self.tasks.try_join_next().is_none(), "a sensor's stream failed");
        Latencies::new(std::mem::take(&mut self.latencies.lock().expect("no holder panics")))
    }
}

pub struct Latencies(Vec<Duration>);

impl Latencies {
    pub fn new(mut all: Vec<Duration>) -> Self {
        all.sort();
        Self(all)
    }

    pub fn percentile(&self, percent: usize) -> Duration {
        self.0[(self.0.len() * percent).div_ceil(100) - 1]
    }
}

impl std::fmt::Display for Latencies {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [median, p99, worst] = [50, 99, 100].map(|percent| self.percentile(percent));
        write!(f, "median {median:.1?}, p99 {p99:.1?}, worst {worst:.1?} of {}", self.0.len())
    }
}

pub async fn timed<T>(work: impl Future<Output = T>) -> (Duration, T) {
    let started = Instant::now();
    let result = work.await;
    (started.elapsed(), result)
}

fn allow_many_sockets() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
}

/// Millions of acks a second, for 1,000 streams of single readings that are each up to 64 ahead.
pub async fn ack_rate(server: &Server) -> f64 {
    const STREAMS: u64 = 1_000;
    const READINGS: i64 = 4_000;
    allow_many_sockets();
    let mut calls = Vec::new();
    for number in 0..STREAMS {
        calls.push(Call::on_series(server.stub().await, &format!("sensor/{number}")).await);
    }
    let streams = (0..).zip(calls).map(|(seed, mut call)| async move {
        let (mut rng, mut sent, mut acked) = (fastrand::Rng::with_seed(seed), 0, 0);
        while acked < READINGS {
            while sent < READINGS.min(acked + 64) {
                call.send(measurement(&mut rng));
                sent += 1;
            }
            acked = call.ack().await;
        }
    });
    let (time, _) = timed(async { JoinSet::from_iter(streams).join_all().await }).await;
    (STREAMS * READINGS as u64) as f64 / time.as_secs_f64() / 1e6
}
