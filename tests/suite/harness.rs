//! Runs the binary as a user would, and speaks to it with a client of its own.

use std::{
    ffi::OsStr,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use tonic::{Code, Status, transport::Channel};
use tonic_types::StatusExt;

#[allow(clippy::all, dead_code, reason = "generated code")]
pub mod proto {
    tonic::include_proto!("stock/exceed.v1");
}

pub type Stub = proto::exceedance_service_client::ExceedanceServiceClient<Channel>;

/// Only there so that a hang fails instead of lasting for ever.
const PATIENCE: Duration = Duration::from_secs(120);

/// The binary, with none of its settings taken from the environment.
pub fn exceed<S: AsRef<OsStr>>(args: impl IntoIterator<Item = S>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_exceed"));
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"EXCEED_"))
    {
        command.env_remove(name);
    }
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// The output of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn fails(&self, code: i32, message: &str) {
        assert!(
            self.code == Some(code) && self.stderr.contains(message),
            "wanted {message}: {self:?}"
        );
    }
}

pub fn run(args: &[&str]) -> Ran {
    run_on(args, b"")
}

pub fn run_on(args: &[&str], input: impl AsRef<[u8]>) -> Ran {
    let (mut child, input) = (exceed(args).spawn().unwrap(), input.as_ref().to_vec());
    let mut stdin = child.stdin.take().unwrap();
    thread::spawn(move || stdin.write_all(&input));
    Ran::of(child)
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// The folder of real data and cases, which is not part of the project.
pub fn shared() -> PathBuf {
    std::env::var_os("EXCEED_SHARED").expect("EXCEED_SHARED names the folder of real data").into()
}

#[track_caller]
pub fn wait_for<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = ready() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(2));
    }
}

/// The code and the reason of a refusal.
pub fn refusal(status: &Status) -> (Code, String) {
    (status.code(), status.get_details_error_info().map(|info| info.reason).unwrap_or_default())
}

/// `exceed serve` on a free port. Dropping it is a `kill -9`.
pub struct Server {
    pub url: String,
    pub child: Child,
    log: Arc<Mutex<String>>,
}

impl Server {
    pub fn in_memory() -> Self {
        Self::start(&["--in-memory"])
    }

    pub fn on(data: &Path) -> Self {
        Self::start(&["--data", text(data)])
    }

    pub fn start(flags: &[&str]) -> Self {
        Self::launch(&mut Self::command(flags)).ready().unwrap_or_else(|log| panic!("{log}"))
    }

    pub fn command(flags: &[&str]) -> Command {
        let mut command = exceed(["serve"].iter().chain(flags));
        command.env("EXCEED_LISTEN", "127.0.0.1:0").env("EXCEED_LOG_FORMAT", "json");
        command
    }

    /// Does not wait for anything.
    pub fn launch(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (stderr, log) = (child.stderr.take().unwrap(), Arc::<Mutex<String>>::default());
        let lines = log.clone();
        thread::spawn(move || {
            for line in BufReader::new(stderr).lines().map_while(Result::ok).chain(["ended".into()])
            {
                *lines.lock().unwrap() += &format!("{line}\n");
            }
        });
        Self { url: String::new(), child, log }
    }

    /// Waits until it serves. If it ends instead, returns its log.
    pub fn ready(mut self) -> Result<Self, String> {
        wait_for(|| self.event("ready").map(|_| Ok(())).or_else(|| self.final_log().map(Err)))?;
        self.url = format!("http://{}", self.address_of("listening"));
        Ok(self)
    }

    pub fn address_of(&self, message: &str) -> String {
        wait_for(|| self.event(message))["address"].as_str().unwrap().to_owned()
    }

    fn event(&self, message: &str) -> Option<serde_json::Value> {
        let log = self.log.lock().unwrap();
        let mut events =
            log.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        events.find(|event| event["message"] == message)
    }

    fn final_log(&self) -> Option<String> {
        Some(self.log.lock().unwrap().clone()).filter(|log| log.ends_with("ended\n"))
    }

    /// The page of a server that has `--metrics-listen`.
    pub fn metrics(&self) -> String {
        let mut socket = std::net::TcpStream::connect(self.address_of("serving metrics")).unwrap();
        socket.write_all(b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n").unwrap();
        std::io::read_to_string(socket).unwrap()
    }

    /// The value of a metric that has no labels.
    pub fn metric(&self, name: &str) -> u64 {
        let (page, start) = (self.metrics(), format!("exceed_{name} "));
        page.lines().find_map(|line| line.strip_prefix(&start)).expect(name).parse().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGHUP, and returns what the server logged until it had read its files again.
    pub fn reload(&self) -> String {
        let before = self.log.lock().unwrap().len();
        self.signal(Signal::HUP);
        wait_for(|| {
            Some(self.log.lock().unwrap()[before..].to_owned())
                .filter(|log| log.contains("reloaded"))
        })
    }

    /// A new connection.
    pub fn channel(&self) -> Channel {
        let endpoint = Channel::from_shared(self.url.clone()).unwrap();
        endpoint.initial_connection_window_size(1 << 30).connect_lazy()
    }

    pub fn stub(&self) -> Stub {
        Stub::new(self.channel())
    }

    /// Runs a command of the client against this server.
    pub fn run(&self, args: &[&str]) -> Ran {
        self.run_on(args, b"")
    }

    pub fn run_on(&self, args: &[&str], input: impl AsRef<[u8]>) -> Ran {
        run_on(&[args, &["--server", &self.url]].concat(), input)
    }

    /// Waits until it ends by itself, and returns its status and its log.
    pub fn ended(mut self) -> (ExitStatus, String) {
        (wait_for(|| self.child.try_wait().unwrap()), wait_for(|| self.final_log()))
    }

    pub fn terminate(self) -> (ExitStatus, String) {
        self.signal(Signal::TERM);
        self.ended()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// The first four columns of an export whose cells have no commas: the readings alone.
pub fn readings_of(export: &str) -> String {
    export.lines().map(|line| Vec::from_iter(line.split(',').take(4)).join(",") + "\n").collect()
}
