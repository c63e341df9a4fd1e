//! Crashes and bad disks. One rule holds throughout: acknowledged ⊆ stored ⊆ sent, nothing twice,
//! and counts equal to brute force.

use std::{fs, path::PathBuf, process::Command, sync::OnceLock, time::Duration};

use fastrand::Rng;
use tempfile::TempDir;
use tokio::task::JoinSet;
use tonic::Code;

use crate::{
    calls::*,
    harness::{
        Server, Stub, proto::DeleteSeriesRequest, readings_of, refusal, run, text, wait_for,
    },
    oracle::{self, MILLI, Reading, Step},
};

/// A data folder whose server has `fixtures/faults.c` between it and the disk.
struct Disk(TempDir);

impl Disk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn switch(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self) -> Command {
        static LIBRARY: OnceLock<PathBuf> = OnceLock::new();
        let library = LIBRARY.get_or_init(|| {
            let name = format!("faults-{}.so", std::process::id());
            let library = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
            let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/faults.c");
            let compiled = Command::new("cc")
                .args(["-shared", "-fPIC", "-Wall", "-Werror", source, "-o"])
                .arg(&library)
                .status();
            assert!(compiled.unwrap().success());
            library
        });
        let mut command = Server::command(&["--data", text(&self.switch("data"))]);
        command.env("LD_PRELOAD", library).env("FAULTS", self.0.path());
        command
    }

    fn server(&self) -> Server {
        Server::launch(&mut self.command()).ready().unwrap()
    }
}

/// A sensor whose readings follow from their positions.
#[derive(Clone)]
struct Sensor {
    name: String,
    /// Bursts are this long, or shorter.
    longest: usize,
    acked: usize,
    sent: usize,
}

fn reading(index: usize) -> Reading {
    (!index.is_multiple_of(97)).then_some((index * index % 9_001) as i64 * MILLI)
}

fn network() -> Vec<Sensor> {
    let sensor = |longest| Sensor { name: format!("s{longest}"), longest, acked: 0, sent: 0 };
    [1, 300, 120_000].map(sensor).into()
}

impl Sensor {
    /// Sends until the stream fails, starting with a few readings that are stored already.
    async fn send(mut self, stub: Stub, mut rng: Rng) -> Self {
        let Ok(mut call) = Call::start(&stub, [open(&self.name)]).await else { return self };
        let mut next = self.acked.saturating_sub(3);
        let failure = loop {
            match call.next().await {
                Ok(Event::Ack(ack)) => self.acked = self.acked.max(ack.last_position as usize),
                Ok(_) => {}
                Err(status) => break status,
            }
            let steps: Vec<_> = (next..next + rng.usize(1..=self.longest))
                .map(|at| Step::Reading(reading(at)))
                .collect();
            call.send(burst(&steps, next as i64 + 1));
            next += steps.len();
            self.sent = self.sent.max(next);
        };
        assert!(matches!(&*refusal(&failure).1, "" | "UNAVAILABLE"), "{failure}");
        self
    }

    async fn check(&self, stub: &Stub) {
        let found = stored(stub, &self.name).await;
        assert!(
            (self.acked..=self.sent).contains(&found.len()),
            "{} of {}..={}",
            found.len(),
            self.acked,
            self.sent
        );
        assert!(found.iter().copied().eq((0..found.len()).map(reading)), "{} differs", self.name);
        if !found.is_empty() {
            let request = on_series(
                &self.name,
                vec![range(found.len() as i64 / 3 + 1, found.len() as i64, "4.5")],
            );
            let counts = stub.clone().count_above(request).await.unwrap().into_inner().counts;
            assert_eq!(counts, [oracle::above(&found[found.len() / 3..], 4_500 * MILLI)]);
        }
    }
}

fn send_all(sensors: Vec<Sensor>, server: &Server, rng: &mut Rng) -> JoinSet<Sensor> {
    sensors.into_iter().map(|sensor| sensor.send(server.stub(), rng.fork())).collect()
}

/// Checks on a sound disk, and now and then deletes the long series to keep restarts quick.
async fn check_all(sensors: &mut [Sensor], disk: &Disk) -> usize {
    let server = disk.server();
    let mut deleted = 0;
    for sensor in sensors {
        sensor.check(&server.stub()).await;
        if sensor.acked > 900_000 {
            server
                .stub()
                .delete_series(DeleteSeriesRequest { series: sensor.name.clone() })
                .await
                .unwrap();
            deleted += sensor.acked;
            (sensor.acked, sensor.sent) = (0, 0);
        }
    }
    deleted
}

/// The log is compacted about every 700,000 readings.
const READINGS_FOR_COMPACTION: usize = 1_800_000;

#[tokio::test]
async fn kills_at_random_moments_lose_and_repeat_nothing() {
    let (disk, mut rng, mut sensors, mut total) = (Disk::new(), Rng::with_seed(1), network(), 0);
    while total < READINGS_FOR_COMPACTION {
        let recovering = Server::launch(&mut disk.command());
        tokio::time::sleep(Duration::from_millis(rng.u64(0..120))).await;
        drop(recovering);

        let server = disk.server();
        let sending = send_all(sensors, &server, &mut rng);
        tokio::time::sleep(Duration::from_millis(rng.u64(20..900))).await;
        drop(server);
        sensors = sending.join_all().await;
        total += check_all(&mut sensors, &disk).await;
    }
}

#[tokio::test]
async fn a_failed_or_torn_write_or_sync_loses_and_repeats_nothing() {
    let (disk, mut rng, mut sensors, mut total) = (Disk::new(), Rng::with_seed(2), network(), 0);
    for round in 0.. {
        let mut command = disk.command();
        // The first rounds strike while the folder is being made.
        let reach = if round < 8 { 0 } else { 1 };
        match round % 2 {
            0 => command.env("FAULT_WRITE", rng.u32(1..14 + reach * 1_500).to_string()),
            _ => command.env("FAULT_SYNC", rng.u32(1..8 + reach * 100).to_string()),
        };
        command.envs((round % 4 < 2).then_some(("FAULT_KILLS", "1")));
        if let Ok(server) = Server::launch(&mut command).ready() {
            let sending = send_all(sensors, &server, &mut rng);
            // A server survives a fault that costs nothing, such as one in raising the mark.
            let mut server = Some(server);
            let mut sending = Box::pin(sending.join_all());
            sensors = loop {
                match tokio::time::timeout(Duration::from_millis(1_500), &mut sending).await {
                    Ok(sensors) => break sensors,
                    Err(_) => server = None,
                }
            };
            assert!(server.is_none_or(|server| !server.ended().0.success()));
        }
        if round >= 8 {
            total += check_all(&mut sensors, &disk).await;
        }
        if total >= READINGS_FOR_COMPACTION {
            break;
        }
    }
}

#[tokio::test]
async fn nothing_that_depends_on_a_write_is_sent_before_its_sync() {
    let disk = Disk::new();
    let server = disk.server();
    let mut stub = server.stub();
    stub.append(append("s", 1, texts(&["1"]))).await.unwrap();
    let mut writer = Call::start(&stub, [open("s")]).await.unwrap();
    let mut other = Call::start(&stub, [open("s")]).await.unwrap();
    writer.next().await.and(other.next().await).unwrap();

    fs::write(disk.switch("hold"), "").unwrap();
    writer.send(measure("2"));
    while !disk.switch("held").exists() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    other.send(query(2));
    assert_eq!(counts_in(&[other.next().await.unwrap()]), [0], "it sees only what is on disk");
    other.send(query_through(2, 2));
    let mut resend = Box::pin(async { server.stub().append(append("s", 2, texts(&["2"]))).await });
    let meanwhile = async {
        for _ in 0..30 {
            assert_eq!(stored(&stub, "s").await.len(), 1);
            assert_eq!(
                counts_in(&observe(&stub, [measure("1"), measure("2"), query(2)]).await.0),
                [1]
            );
        }
    };
    tokio::select! {
        early = writer.next() => panic!("the ack came early: {early:?}"),
        early = other.next() => panic!("the answer came early: {early:?}"),
        early = &mut resend => panic!("the resend was acknowledged early: {early:?}"),
        () = meanwhile => {}
    }
    fs::remove_file(disk.switch("hold")).unwrap();
    assert_eq!(acked_in(&[writer.next().await.unwrap()]), 1);
    assert_eq!(counts_in(&[other.next().await.unwrap()]), [1]);
    resend.await.unwrap();
}

#[tokio::test]
async fn a_full_disk_refuses_writes_and_answers_queries_until_there_is_space() {
    let disk = Disk::new();
    let server = disk.server();
    let mut stub = server.stub();
    stub.append(append("s", 1, texts(&["1", "2"]))).await.unwrap();

    fs::write(disk.switch("full"), "").unwrap();
    for name in ["s", "new"] {
        let status = stub.append(append(name, 0, texts(&["9"]))).await.unwrap_err();
        assert_eq!(refusal(&status), (Code::ResourceExhausted, "DISK_FULL".into()));
    }
    let (events, status) = observe(&stub, [open("s"), measure("9"), query(3)]).await;
    assert_eq!(
        (acked_in(&events), counts_in(&events), refusal(&status.unwrap()).1),
        (0, vec![], "DISK_FULL".into())
    );
    assert_eq!(counts_in(&observe(&stub, [open("s"), query(9)]).await.0), [1]);
    assert_eq!(
        stub.count_above(on_series("s", vec![range(1, 2, "1")])).await.unwrap().into_inner().counts,
        [1]
    );

    fs::remove_file(disk.switch("full")).unwrap();
    stub.append(append("s", 3, texts(&["3"]))).await.unwrap();
    drop(server);
    assert_eq!(
        readings_of(&disk.server().run(&["export", "*"]).ok()),
        "series,position,time,value\ns,1,,1\ns,2,,2\ns,3,,3\n"
    );
}

#[tokio::test]
async fn deleting_works_on_a_full_disk_and_lets_writes_resume() {
    let mut rng = Rng::with_seed(3);
    // About 150 KB on disk.
    let readings: Vec<_> = (0..30_000).map(|_| Some(rng.i64(0..1 << 40))).collect();
    // The oldest series are in chunks by then, and the newest are still in the log.
    for (restart, oldest) in [(false, true), (false, false), (true, true), (true, false)] {
        let disk = Disk::new();
        let start = |capacity: u64| {
            let mut command = disk.command();
            Server::launch(command.env("FAULT_CAPACITY", capacity.to_string())).ready().unwrap()
        };
        let (mut server, mut count, mut large) = (start(12 << 20), 0, None);
        let write = |name: &str, len: usize| append(name, 0, scaled(&readings[..len]));
        for len in [30_000, 1_000, 1] {
            let status = loop {
                match server.stub().append(write(&format!("s{count}"), len)).await {
                    Ok(_) => count += 1,
                    Err(status) => break status,
                }
            };
            assert_eq!(refusal(&status).1, "DISK_FULL");
            large.get_or_insert(count);
        }
        let first = if oldest { 0 } else { large.unwrap() - 10 };
        if restart {
            // Whatever the server frees as it stops is taken by someone else.
            server.terminate();
            let files = fs::read_dir(disk.switch("data")).unwrap();
            server = start(files.map(|file| file.unwrap().metadata().unwrap().len()).sum());
            server.stub().append(write("new", 1)).await.unwrap_err();
        }
        for number in first..first + 10 {
            let request = DeleteSeriesRequest { series: format!("s{number}") };
            server.stub().delete_series(request).await.unwrap();
        }
        let resumed = async { while server.stub().append(write("new", 30_000)).await.is_err() {} };
        tokio::time::timeout(Duration::from_secs(60), resumed).await.unwrap();
        drop(server);

        let server = disk.server();
        assert_eq!(stored(&server.stub(), if oldest { "s10" } else { "s0" }).await, readings);
        let list = server.run(&["series", "list", "--format", "csv"]).ok();
        assert_eq!(list.lines().skip(1).count(), count - 10 + 1);
    }
}

#[tokio::test]
async fn a_failed_sync_is_not_acknowledged_and_ends_the_server() {
    let disk = Disk::new();
    let server = disk.server();
    fs::write(disk.switch("fail"), "").unwrap();
    server.stub().append(append("s", 1, texts(&["1"]))).await.unwrap_err();
    let (status, log) = server.ended();
    assert!(status.code() == Some(1) && log.contains("a sync failed"), "{status}: {log}");
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_ends_streams_and_exits_with_0_whatever_clients_and_the_disk_do() {
    let disk = Disk::new();
    let server = disk.server();
    let mut idle = Call::start(&server.stub(), [open("s")]).await.unwrap();
    idle.next().await.unwrap();
    let _deaf =
        server.stub().observe(tokio_stream::iter(std::iter::repeat(query(1)))).await.unwrap();
    let _silent = std::net::TcpStream::connect(server.address_of("listening")).unwrap();
    fs::write(disk.switch("hold"), "").unwrap();
    let _stuck = Call::start(&server.stub(), [open("t"), measure("1")]).await.unwrap();
    wait_for(|| disk.switch("held").exists().then_some(()));

    assert_eq!(server.terminate().0.code(), Some(0));
    assert_eq!(refusal(&idle.next().await.unwrap_err()), (Code::Unavailable, "UNAVAILABLE".into()));
}

#[test]
fn a_second_server_on_the_folder_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let _first = Server::on(folder.path());
    run(&["serve", "--listen", "127.0.0.1:0", "--data", text(folder.path())])
        .fails(1, "another exceed process");
}

#[tokio::test]
async fn a_server_at_its_memory_budget_refuses_only_new_data_and_restarts_under_it() {
    let folder = tempfile::tempdir().unwrap();
    let start = || Server::start(&["--data", text(folder.path()), "--max-memory", "32M"]);
    let piece = |number: usize| {
        let readings: Vec<_> = (number * 50_000..(number + 1) * 50_000).map(reading).collect();
        append("s", number as i64 * 50_000 + 1, scaled(&readings))
    };
    let (mut server, mut pieces) = (start(), 0);
    while server.stub().append(piece(pieces)).await.is_ok() {
        pieces += 1;
        assert!(pieces < 60, "the budget never ran out");
    }
    for _before_and_after in 0..2 {
        let status = server.stub().append(piece(pieces)).await.unwrap_err();
        assert_eq!(refusal(&status), (Code::ResourceExhausted, "MEMORY_FULL".into()));
        let resent = server.stub().append(piece(pieces - 1)).await.unwrap().into_inner();
        assert_eq!(resent.series_length, pieces as i64 * 50_000);
        drop(server);
        server = start();
    }
    server.run(&["series", "delete", "s"]).ok();
    server.stub().append(piece(0)).await.unwrap();
}

#[tokio::test]
async fn at_the_descriptor_limit_the_server_waits_and_keeps_serving() {
    let folder = tempfile::tempdir().unwrap();
    let inner = Server::command(&["--data", text(folder.path())]);
    let mut limited = Command::new("sh");
    limited
        .args(["-c", r#"ulimit -n 48 && exec "$@""#, "sh"])
        .arg(inner.get_program())
        .args(inner.get_args());
    limited.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let server = Server::launch(limited.stderr(std::process::Stdio::piped())).ready().unwrap();
    let mut early = server.stub();
    early.append(append("s", 0, texts(&["1"]))).await.unwrap();

    let connect = |_| std::net::TcpStream::connect(server.address_of("listening")).unwrap();
    let crowd: Vec<_> = (0..100).map(connect).collect();
    for _ in 0..20 {
        early.append(append("s", 0, texts(&["1"]))).await.unwrap();
    }
    drop(crowd);
    assert_eq!(stored(&server.stub(), "s").await.len(), 21);
    drop(early);
    let (_, log) = server.terminate();
    assert!(!log.contains("cannot accept"), "{log}");
}
