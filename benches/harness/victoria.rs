//! VictoriaMetrics as a peer, and line protocol for it and for `exceed` alike.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Command, Stdio},
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use super::Server;

impl Server {
    /// `victoria-metrics` from the PATH, with its defaults. It has only an HTTP address.
    pub fn victoria_metrics(folder: &Path) -> Self {
        let probe = TcpListener::bind("127.0.0.1:0").and_then(|probe| probe.local_addr());
        let http = probe.expect("a free port").to_string();
        let child = Command::new("victoria-metrics")
            .arg(format!("-httpListenAddr={http}"))
            .arg(format!("-storageDataPath={}", folder.join("data").display()))
            .stderr(Stdio::null())
            .spawn()
            .expect("victoria-metrics is installed");
        let mut server = Self { url: String::new(), http, metrics: String::new(), child };
        while TcpStream::connect(&server.http).is_err() {
            assert!(server.child.try_wait().expect("a child").is_none(), "victoria-metrics ended");
            thread::sleep(Duration::from_millis(20));
        }
        server
    }

    /// Writes line protocol. Each writer has a connection, and sends its next batch once the last
    /// is answered.
    pub fn post_all(&self, bodies: &[String], writers: usize) -> Duration {
        let (started, next, address) = (Instant::now(), Mutex::new(bodies.iter()), &self.http);
        let write = || {
            let mut socket =
                BufReader::new(TcpStream::connect(address).expect("the server accepts"));
            socket.get_ref().set_nodelay(true).expect("a TCP socket");
            while let Some(body) = { next.lock().expect("no holder panics").next() } {
                let head = format!(
                    "POST /write?precision=s HTTP/1.1\r\nHost: {address}\r\nContent-Length: {}\r\n\r\n",
                    body.len()
                );
                for part in [&head, body] {
                    socket.get_mut().write_all(part.as_bytes()).expect("the server reads");
                }
                let lines = (&mut socket).lines().map(|line| line.expect("a response"));
                let response: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                assert!(response[0].contains(" 204 "), "{response:?}");
            }
        };
        thread::scope(|scope| (0..writers).for_each(|_| drop(scope.spawn(write))));
        started.elapsed()
    }
}
