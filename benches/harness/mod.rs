//! What the benchmarks share: a server process, a stock client, sensors, and percentiles.

#![allow(dead_code, reason = "each benchmark uses a part of this")]

use std::{
    fs,
    io::{BufRead, BufReader},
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

/// A server process on a free port. Dropping it kills it.
pub struct Server {
    pub url: String,
    child: Child,
}

impl Server {
    pub fn on(data: &Path) -> Self {
        Self::exceed(&["--data", data.to_str().expect("a UTF-8 path")])
    }

    pub fn exceed(flags: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_exceed"));
        Self::start(
            command.args(["serve", "--listen", "127.0.0.1:0", "--log-format", "json"]).args(flags),
        )
    }

    /// Returns once the process has logged its address, and then that it is ready.
    pub fn start(command: &mut Command) -> Self {
        let child = command.stderr(Stdio::piped()).spawn().expect("the server starts");
        let mut server = Self { url: String::new(), child };
        let mut log = BufReader::new(server.child.stderr.take().expect("it is piped")).lines();
        loop {
            let line = log.next().expect("the server gets ready").expect("its log is text");
            let event: serde_json::Value =
                serde_json::from_str(&line).unwrap_or_else(|_| panic!("{line}"));
            if let Some(address) = event["address"].as_str() {
                server.url = format!("http://{address}");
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

    /// Linux only.
    pub fn resident_bytes(&self) -> usize {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.child.id())).expect("Linux");
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).expect("Linux");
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
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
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
