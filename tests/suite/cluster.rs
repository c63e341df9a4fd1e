//! Several nodes on a PostgreSQL server that each test starts.

use std::{fs, path::Path};

use rustix::process::Signal;
use tonic::Code;

use crate::{
    calls::{Call, Event, append, counts_in, measure, observe, open, query, stored, texts},
    harness::{Ran, Server, exceed, run, run_on, text, wait_for},
    line_protocol, live_page,
    postgres::{PASSWORD, Postgres, free_port},
    status::{ALERTS, Watch, send_hours, status},
    tls::{VALID, self_signed},
    upkeep::copy_of_fixture,
};

/// Enough that each of three nodes owns some.
const STATIONS: usize = 24;

fn node(store: &str, scheme: &str, flags: &[&str]) -> Server {
    let address = format!("127.0.0.1:{}", free_port());
    let url = format!("{scheme}://{address}");
    let own = ["--listen", &address, "--advertise", &url, "--http-listen=127.0.0.1:0"];
    let mut command = Server::command(&[&own, flags, &["--metrics-listen=127.0.0.1:0"]].concat());
    let launched = Server::launch(command.env("EXCEED_STORE", store));
    let mut server = launched.ready().unwrap_or_else(|log| panic!("{log}"));
    server.url = url;
    server
}

fn nodes<const N: usize>(store: &str, scheme: &str, flags: &[&str]) -> [Server; N] {
    let nodes = [(); N].map(|()| node(store, scheme, flags));
    wait_until_balanced(&nodes);
    nodes
}

/// Also until each node has heard of the last move.
fn wait_until_balanced(nodes: &[Server]) {
    wait_for(|| {
        let owned = Vec::from_iter(nodes.iter().map(|node| node.metric("shards_owned")));
        let is_even = owned.iter().max()? - owned.iter().min()? <= 1;
        (is_even && owned.iter().sum::<u64>() == 64).then_some(())
    });
    for node in nodes {
        wait_for(|| (!node.run(&["series", "list"]).stderr.contains("moving")).then_some(()));
    }
}

fn lines(value: u32) -> String {
    let line = |at| format!("air,node=n{} pm10={value} {}\n", at % STATIONS, 1_700_000_000 + at);
    (0..3 * STATIONS).map(line).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn any_node_answers_any_call_as_one_server_would() {
    let (db, folder) = (Postgres::start(), tempfile::tempdir().unwrap());
    let nodes = nodes::<3>(&db.url(), "http", &["--norm", ALERTS]);
    let alone = Server::start(&["--in-memory", "--http-listen=127.0.0.1:0"]);
    let mut watch = None;
    for (number, server) in (0..STATIONS).flat_map(|it| [(it, &nodes[it % 3]), (it, &alone)]) {
        let station = format!("s{number}");
        send_hours(server, &station, &[20, 450, 450, 390 + number as u32]);
        let requests = [open(&station), measure("1"), measure("3"), query(2)];
        assert_eq!(counts_in(&observe(&server.stub(), requests).await.0), [1]);
        if server.url != alone.url {
            let watch =
                watch.get_or_insert_with(|| Watch::start(&nodes[1].url, &["--norm", ALERTS]));
            assert!(watch.next().starts_with(&format!("{station}/")));
        }
    }
    for server in [&nodes[0], &alone] {
        let write = |body: &str| line_protocol::call(server, "POST /write?precision=s", &[], body);
        assert_eq!(write(&lines(5)).0, 204);
        let untimed = (0..STATIONS).map(|it| format!("air,node=n{it} pm10=1 9000000000\n"));
        assert!(write(&String::from_iter(untimed)).1.contains("and 14 more"));
        server.run(&["invalidate", "s3/NO2/1h", "--from=2024", "--reason=wet"]).ok();
        server.run(&["series", "delete", "s4"]).ok();
    }
    assert!(nodes.iter().all(|node| node.metric("series") > 0));

    for command in [
        &["status", "--norm", ALERTS, "--norm=eu-2008"][..],
        &["status", "--norm", ALERTS],
        &["series", "list"],
        &["report", "--series=*", "--norm=eu-2008"],
        &[
            "count",
            "--series=s*/NO2/1h",
            "--above=400",
            "--per=hour",
            "--across=mean",
            "--list=all",
        ],
        &["export", "air*"],
    ] {
        let expected = alone.run(command).ok();
        nodes.iter().for_each(|node| assert_eq!(node.run(command).ok(), expected, "{command:?}"));
    }
    for node in &nodes {
        let page = |query| live_page::get(node, query, "Host: localhost").1;
        assert!(page("").contains(&format!("<b>{STATIONS}</b> stations")));
        assert!(page("?station=s3").contains(">wet"));
    }

    let backup = folder.path().join("backup");
    nodes[2].run(&["backup", text(&backup)]).ok();
    assert_eq!(
        Server::on(&backup).run(&["export", "*/*"]).ok(),
        alone.run(&["export", "*/*"]).ok()
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_paused_node_is_replaced_and_then_gives_no_stale_answer() {
    let db = Postgres::start();
    let [paused, other] = nodes(&db.url(), "http", &[]);
    let (names, mut calls) = (Vec::from_iter((0..STATIONS).map(|it| format!("s{it}"))), Vec::new());
    for name in &names {
        other.stub().append(append(name, 1, texts(&["1"]))).await.unwrap();
        calls.push(Call::start(&paused.stub(), [open(name)]).await.unwrap());
        calls.last_mut().unwrap().next().await.unwrap();
    }
    paused.signal(Signal::STOP);
    for name in &names {
        while let Err(status) = other.stub().append(append(name, 2, texts(&["2"]))).await {
            assert_eq!(status.code(), Code::Unavailable, "{status}");
        }
    }
    let both = format!("{},{}", paused.url, other.url);
    assert!(run(&["series", "list", "--server", &both]).ok().contains("s0"));
    calls.iter().for_each(|call| call.send(query(9)));
    paused.signal(Signal::CONT);
    for mut call in calls {
        match call.next().await {
            Ok(Event::Answer(answer)) => assert_eq!(answer.last_position, 2),
            other => assert_eq!(other.unwrap_err().code(), Code::Unavailable),
        }
    }
    let nodes = [paused, other];
    wait_for(|| (nodes[0].metric("rejoins_total") == 1).then_some(()));
    wait_until_balanced(&nodes);
    assert!(nodes[1].metric("takeovers_total") >= 32);
    for name in &names {
        assert_eq!(stored(&nodes[0].stub(), name).await.len(), 2);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_bundled_client_outlives_its_node_and_the_nodes_outlive_their_database() {
    let mut db = Postgres::start();
    let [first, second] = nodes(&db.url(), "http", &[]);
    let both = format!("{},{}", first.url, second.url);
    send_hours(&first, "road", &[450; 2]);
    let mut watch = Watch::start(&both, &["--norm", ALERTS]);
    assert_eq!(watch.next(), "road/NO2/1h ok 0");
    drop(first);
    send_hours(&second, "road", &[450; 3]);
    assert_eq!(watch.next(), "road/NO2/1h alert 0");

    let health = || line_protocol::call(&second, "GET /health", &[], "").0;
    assert_eq!(health(), 200);
    db.crash();
    wait_for(|| (health() == 503).then_some(()));
    assert_eq!(line_protocol::call(&second, "POST /write?precision=s", &[], lines(1)).0, 503);
    db.resume();
    run_on(&["stream", "--series=later", "--server", &both], "1.5\n").ok();
    wait_for(|| (health() == 200).then_some(()));
    assert_eq!(status(&second, &["--norm", ALERTS], &["state"]), ["alert"]);
    let (exit, log) = second.terminate();
    assert!(exit.success() && !log.contains(PASSWORD), "{log}");
    assert_eq!(db.sql("SELECT count(*) FROM nodes"), "0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tokens_and_tls_hold_between_the_nodes_and_to_the_database() {
    let (db, folder) = (Postgres::start(), tempfile::tempdir().unwrap());
    let [certificate, key] = self_signed("x", &["127.0.0.1"], VALID);
    db.use_tls(&certificate, &key);
    let tokens = "token-of-the-sensor append road/*\ntoken-of-the-sensor name Road\n";
    let [cert, key, tokens] =
        [("cert", &*certificate), ("key", &key), ("tokens", tokens)].map(|(name, it)| {
            fs::write(folder.path().join(name), it).unwrap();
            text(&folder.path().join(name)).to_owned()
        });
    let untrusted = format!("{}?sslmode=require", db.url());
    run(&["serve", "--listen=127.0.0.1:0", "--advertise=http://a", "--store", &untrusted])
        .fails(2, "sslrootcert");

    let flags = ["--tls-cert", &cert, "--tls-key", &key, "--peer-ca", &cert, "--tokens", &tokens];
    let nodes = nodes::<2>(&format!("{}?sslrootcert={cert}", db.url()), "https", &flags);
    let plain = "SELECT count(*) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
        WHERE application_name LIKE 'exceed%' AND NOT ssl";
    assert_eq!(db.sql(plain), "0");
    for (node, number) in nodes.iter().zip(1..) {
        let stream = |series: &str| {
            let mut command =
                exceed(["stream", "--series", series, "--server", &node.url, "--tls-ca", &cert]);
            let mut child = command.env("EXCEED_TOKEN", "token-of-the-sensor").spawn().unwrap();
            std::io::Write::write_all(
                &mut child.stdin.take().unwrap(),
                format!("{number}.5\n9\n").as_bytes(),
            )
            .ok();
            Ran::of(child)
        };
        assert_eq!(stream("road/a").ok(), format!("{}\n", number - 1));
        stream("park/a").fails(1, "no read right");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_folder_moves_in_once_and_a_wrong_setup_changes_nothing() {
    let (db, folder) = (Postgres::start(), copy_of_fixture("format-2"));
    let restore = |url: &str| run(&["restore", text(folder.path()), "--store", url]);
    let serve =
        |url: &str| run(&["serve", "--listen=127.0.0.1:0", "--advertise=http://a", "--store", url]);
    let wrong = serve(&db.url().replace(PASSWORD, "not-this-one"));
    wrong.fails(2, "password authentication failed");
    assert!(!wrong.stderr.contains("not-this-one"));
    db.sql(&format!("CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'"));
    restore(&db.url().replace("//exceed", "//guest")).fails(2, "lacks a right");
    assert_eq!(db.sql("SELECT count(*) FROM pg_namespace WHERE nspname = 'exceed'"), "0");

    restore(&db.url()).ok();
    let before = db.data();
    restore(&db.url()).fails(1, "has series already");
    db.sql("UPDATE format SET version = 2");
    serve(&db.url()).fails(1, "use a newer exceed");
    db.sql("UPDATE format SET version = 1");
    assert_eq!(db.data(), before);
    assert_same_data(&node(&db.url(), "http", &[]), &Server::on(folder.path()));
}

fn assert_same_data(node: &Server, original: &Server) {
    for command in [
        &["series", "list", "--format=csv"][..],
        &["export", "*"],
        &["series", "history", "roof/PM10/1h"],
    ] {
        assert_eq!(node.run(command).ok(), original.run(command).ok());
    }
}

/// The dump has the series of the folder `format-2`, and the log of one more. Never write it again:
/// a new version adds a new fixture.
#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_of_schema_1_opens_whole() {
    let (db, folder) = (Postgres::start(), copy_of_fixture("format-2"));
    let dump = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/schema-1.sql");
    db.load(&fs::read_to_string(dump).unwrap());
    let original = Server::on(folder.path());
    let node = node(&db.url(), "http", &[]);
    assert!(node.run(&["export", "logged"]).ok().contains("2.5"));
    node.run(&["series", "delete", "logged"]).ok();
    assert_same_data(&node, &original);
}
