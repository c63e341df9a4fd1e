//! What PostgreSQL and forwarding cost, and how long the loss of a node does.
//!
//! `cargo bench --bench cluster -- PART`, where a part is `acks`, `forwarding` or `failover`. It
//! starts its own PostgreSQL servers.

mod harness;
#[path = "../tests/support/postgres.rs"]
mod postgres;

use std::time::Duration;

use harness::{Latencies, Server, Stub, ack_rate, proto, scratch, timed, wanted};
use postgres::{Postgres, free_port};
use tokio::{task::JoinSet, time::sleep};

const ROUNDS: usize = 3;

#[tokio::main]
async fn main() {
    if wanted("acks") {
        acks().await;
    }
    if wanted("forwarding") {
        forwarding().await;
    }
    if wanted("failover") {
        for (series, readings) in [(1_000, 10_000), (1, 10_000_000)] {
            failover(series, readings).await;
        }
    }
}

fn node(db: &Postgres) -> Server {
    let address = format!("127.0.0.1:{}", free_port());
    let (url, store) = (format!("http://{address}"), db.url());
    let metrics = "--metrics-listen=127.0.0.1:0";
    Server::exceed(&["--store", &store, "--listen", &address, "--advertise", &url, metrics])
}

async fn two_nodes(db: &Postgres) -> [Server; 2] {
    let nodes = [node(db), node(db)];
    while nodes.iter().any(|node| node.metric("shards_owned") != 32) {
        sleep(Duration::from_millis(50)).await;
    }
    // Until each has heard of the last move.
    sleep(Duration::from_secs(1)).await;
    nodes
}

async fn acks() {
    let (mut sqlite, mut postgres) = (0.0_f64, 0.0_f64);
    for _ in 0..ROUNDS {
        let (folder, db) = (scratch(), Postgres::start());
        sqlite = sqlite.max(ack_rate(&Server::on(folder.path())).await);
        postgres = postgres.max(ack_rate(&node(&db)).await);
    }
    let ratio = postgres / sqlite;
    println!("acks: {postgres:.2} M/s on PostgreSQL, {sqlite:.2} M/s on SQLite, ratio {ratio:.2}");
}

async fn append(
    stub: &mut Stub,
    series: &str,
    first: usize,
    count: usize,
) -> Result<(), tonic::Status> {
    let mut rng = fastrand::Rng::with_seed(first as u64);
    let scaled = (0..count).map(|_| rng.i64(0..=9_000)).collect();
    let request = proto::AppendRequest {
        series: series.into(),
        values: Some(proto::Values { scaled, scale: Some(3), ..Default::default() }),
        first_position: first as i64,
        ..Default::default()
    };
    stub.append(request).await.map(drop)
}

/// How many of the first `len` readings are present.
async fn count(stub: &mut Stub, series: &str, len: usize) -> Result<i64, tonic::Status> {
    let (last_position, threshold) = (len as i64, "4.5".into());
    let query = proto::RangeQuery { first_position: 1, last_position, threshold, time_range: None };
    let source = Some(proto::count_above_request::Source::Series(series.into()));
    let response = stub
        .count_above(proto::CountAboveRequest {
            source,
            queries: vec![query],
            packed_queries: None,
        })
        .await;
    Ok(response?.into_inner().present_counts[0])
}

/// One call at a time, to the owner of a series and to the other node in turns.
async fn forwarding() {
    const CALLS: usize = 3_000;
    let db = Postgres::start();
    let mut nodes = two_nodes(&db).await;
    append(&mut nodes[0].stub().await, "s", 1, CALLS).await.expect("it is stored");
    nodes.sort_by_key(|node| node.metric("series") == 0);
    let mut stubs = [nodes[0].stub().await, nodes[1].stub().await];
    let (mut counts, mut appends) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    for call in 0..2 * CALLS {
        let (time, found) = timed(count(&mut stubs[call % 2], "s", CALLS)).await;
        assert_eq!(found.expect("it is counted"), CALLS as i64);
        counts[call % 2].push(time);
    }
    for call in 0..2 * CALLS {
        let (time, stored) = timed(append(&mut stubs[call % 2], "s", CALLS + call + 1, 1)).await;
        stored.expect("it is stored");
        appends[call % 2].push(time);
    }
    for (what, times) in [("CountAbove", counts), ("Append", appends)] {
        let [direct, forwarded] = times.map(|times| Latencies::new(times).percentile(50));
        let ratio = forwarded.as_secs_f64() / direct.as_secs_f64();
        println!("{what}: {direct:.0?} direct, {forwarded:.0?} forwarded, ratio {ratio:.2}");
    }
}

/// From `kill -9` until each series of that node has taken a new reading, and been counted whole.
async fn failover(series: usize, readings: usize) {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let db = Postgres::start();
        let [killed, other] = two_nodes(&db).await;
        let (mut stub, mut names) = (killed.stub().await, Vec::new());
        for name in (0..).map(|number| format!("s{number}")) {
            append(&mut stub, &name, 1, 1).await.expect("it is stored");
            if killed.metric("series") as usize > names.len() {
                for first in (2..=readings).step_by(500_000) {
                    let count = 500_000.min(readings + 1 - first);
                    append(&mut stub, &name, first, count).await.expect("it is stored");
                }
                names.push(name);
            }
            if names.len() == series {
                break;
            }
        }
        let stub = other.stub().await;
        let insist = |name: String| {
            let mut stub = stub.clone();
            async move {
                while let Err(status) = append(&mut stub, &name, readings + 1, 1).await {
                    assert_eq!(status.code(), tonic::Code::Unavailable, "{status}");
                    sleep(Duration::from_millis(100)).await;
                }
                let found = count(&mut stub, &name, readings + 1).await;
                assert_eq!(found.expect("it is counted"), readings as i64 + 1);
            }
        };
        let recover = async {
            drop(killed);
            JoinSet::from_iter(names.into_iter().map(insist)).join_all().await
        };
        times.push(timed(recover).await.0);
    }
    println!(
        "losing a node with {series} series of {readings} readings: {}",
        Latencies::new(times)
    );
}
