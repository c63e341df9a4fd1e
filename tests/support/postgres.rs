//! A throw-away PostgreSQL server on loopback, for tests and benchmarks.

#![allow(dead_code, reason = "each user needs a part of this")]

use std::{
    env, fs,
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

pub const PASSWORD: &str = "s3cret-of-the-test";
/// The server refuses to run as root.
const NOBODY: u32 = 65_534;
const SETTINGS: &str = "
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
dynamic_shared_memory_type = mmap
wal_keep_size = 64MB
wal_retrieve_retry_interval = 100ms
";

/// Dropping it ends the server and deletes its data.
pub struct Postgres {
    pub port: u16,
    process: Option<Child>,
    folder: TempDir,
}

/// The folder of `initdb` on the `PATH`, or else that of Debian's newest server.
fn programs() -> PathBuf {
    let debian = (10..100).rev().map(|it| PathBuf::from(format!("/usr/lib/postgresql/{it}/bin")));
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders = env::split_paths(&path).chain(debian);
    let initdb = folders.find_map(|it| it.join("initdb").canonicalize().ok());
    initdb.expect("install the package postgresql").parent().unwrap().to_owned()
}

/// Below the range of outgoing connections, which could take the port during a restart.
pub fn free_port() -> u16 {
    let ports = std::iter::repeat_with(|| fastrand::u16(20_000..32_000));
    ports.take(1_000).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

impl Postgres {
    pub fn start() -> Self {
        let mut server = Self::without_data();
        server.write("password", PASSWORD);
        let flags = "-D data -U exceed -A scram-sha-256 --pwfile=password -E UTF8 --no-sync";
        server.run("initdb", flags.split(' ')).unwrap();
        server.write("data/postgresql.conf", SETTINGS);
        server.resume();
        server
    }

    fn without_data() -> Self {
        let folder = tempfile::tempdir().unwrap();
        give_to_server(folder.path());
        Self { port: free_port(), process: None, folder }
    }

    /// A standby that every commit waits for from now on.
    pub fn synchronous_standby(&self) -> Self {
        let mut standby = Self::without_data();
        let flags = format!("-D data -p {} -R -c fast --no-sync", self.port);
        standby.run("pg_basebackup", flags.split(' ')).unwrap();
        standby.resume();
        self.set("synchronous_standby_names", "*");
        self.wait_until("EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')");
        standby
    }

    pub fn promote(&self) {
        self.sql("SELECT pg_promote(wait => false)");
        self.wait_until("NOT pg_is_in_recovery()");
    }

    /// Offers TLS with this certificate and key, both PEM.
    pub fn use_tls(&self, certificate: &str, key: &str) {
        self.write("data/server.crt", certificate);
        self.write("data/server.key", key);
        self.set("ssl", "on");
    }

    pub fn set(&self, name: &str, value: &str) {
        self.sql(&format!("ALTER SYSTEM SET {name} = '{value}'"));
        self.sql("SELECT pg_reload_conf()");
        self.wait_until(&format!("current_setting('{name}') = '{value}'"));
    }

    pub fn url(&self) -> String {
        url_of(&[self.port])
    }

    /// The rows as text, with | between columns.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        self.try_sql(statements).unwrap()
    }

    fn try_sql(&self, statements: &str) -> Result<String, String> {
        let rows = self.run("psql", ["-XAtqw", "-v", "ON_ERROR_STOP=1", "-c", statements])?;
        Ok(rows.trim().to_owned())
    }

    /// Runs a file of SQL, as `pg_dump` writes it.
    pub fn load(&self, dump: &str) {
        self.write("dump.sql", dump);
        self.run("psql", ["-XAtqw", "-v", "ON_ERROR_STOP=1", "-f", "dump.sql"]).unwrap();
    }

    /// Every row that holds data, to tell whether any has changed.
    pub fn data(&self) -> String {
        self.sql(
            "SELECT shard, manifest FROM shards ORDER BY 1; TABLE log ORDER BY 1, 2;
             TABLE series ORDER BY 1; TABLE chunks ORDER BY 1, 2",
        )
    }

    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        let started = Instant::now();
        while self.try_sql(&format!("SELECT {condition}")).as_deref() != Ok("t") {
            let log = || fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            assert!(started.elapsed() < Duration::from_secs(60), "never {condition}:\n{}", log());
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// Ends it with no checkpoint, and with no wait for a standby.
    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            kill_process(Pid::from_child(&process), Signal::QUIT).ok();
            process.wait().ok();
        }
    }

    /// Starts it on the same port and data.
    pub fn resume(&mut self) {
        let log = fs::File::create(self.folder.path().join("log")).unwrap();
        self.process =
            Some(self.command("postgres").args(["-D", "data"]).stderr(log).spawn().unwrap());
        self.wait_until("true");
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        give_to_server(&path);
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(programs().join(program));
        command.current_dir(self.folder.path()).stdin(Stdio::null()).env_clear().envs([
            ("PGHOST", "127.0.0.1"),
            ("PGPORT", &self.port.to_string()),
            ("PGUSER", "exceed"),
            ("PGPASSWORD", PASSWORD),
            ("PGDATABASE", "postgres"),
        ]);
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn run<'a>(
        &self,
        program: &str,
        args: impl IntoIterator<Item = &'a str>,
    ) -> Result<String, String> {
        let output = self.command(program).args(args).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

fn give_to_server(path: &Path) {
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

/// The role is named `exceed`, so that it finds the schema of that name without a prefix.
pub fn url_of(ports: &[u16]) -> String {
    let hosts = Vec::from_iter(ports.iter().map(|port| format!("127.0.0.1:{port}")));
    format!("postgres://exceed:{PASSWORD}@{}/postgres", hosts.join(","))
}

/// A way to a server on which a client can seem to be paused at the worst moment.
pub struct Link {
    pub port: u16,
    /// While it is set, statements arrive without the Sync message that would commit them.
    pub holds_sync: Arc<AtomicBool>,
}

impl Link {
    pub fn to(server: &Postgres) -> Self {
        let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.port);
        let link = Self { port: listener.local_addr().unwrap().port(), holds_sync: Arc::default() };
        let holds_sync = link.holds_sync.clone();
        thread::spawn(move || {
            for near in listener.incoming().map(Result::unwrap) {
                let Ok(far) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                let (from, to) = (far.try_clone().unwrap(), near.try_clone().unwrap());
                thread::spawn(move || carry(from, to, &AtomicBool::new(false)));
                let holds_sync = holds_sync.clone();
                thread::spawn(move || carry(near, far, &holds_sync));
            }
        });
        link
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, holds_sync: &AtomicBool) {
    const SYNC: &[u8] = b"S\0\0\0\x04";
    to.set_nodelay(true).ok();
    let mut buffer = vec![0; 1 << 16];
    while let Ok(len @ 1..) = from.read(&mut buffer) {
        let held = buffer[..len].strip_suffix(SYNC).filter(|_| holds_sync.load(SeqCst));
        if to.write_all(held.unwrap_or(&buffer[..len])).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both).ok();
}
