//! `exceed stream`, the sensor's side.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdin, ChildStdout},
};

use crate::{
    harness::{Ran, Server, exceed, readings_of, run, text, wait_for},
    oracle::{self, MILLI, Step, spelled},
};

/// `exceed stream` with its input held open.
struct Live {
    child: Child,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
}

impl Live {
    fn start(server: &Server) -> Self {
        let mut child =
            exceed(["stream", "--series", "s", "--server", &server.url]).spawn().unwrap();
        let (stdin, stdout) =
            (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        Self { child, stdin, stdout }
    }

    fn send(&mut self, lines: &str) {
        self.stdin.write_all(lines.as_bytes()).unwrap();
    }

    fn answer(&mut self) -> i64 {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim().parse().unwrap()
    }
}

/// Kills the server, and starts one on `data` at the same address.
pub fn replace(server: Server, data: &Path) -> Server {
    let address = server.address_of("listening");
    drop(server);
    // Another test's outgoing connection may have the port for a moment.
    wait_for(|| {
        Server::launch(&mut Server::command(&["--listen", &address, "--data", text(data)]))
            .ready()
            .ok()
    })
}

#[test]
fn it_resumes_by_itself_across_crashes_with_the_answers_of_an_unbroken_stream() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let step = |at| match at % 5 {
        4 => Step::Query(rng.i64(0..30)),
        _ => Step::Reading(Some(rng.i64(0..9_000) * MILLI)),
    };
    let steps: Vec<_> = (0..6_000).map(step).collect();
    let mut server = Server::on(folder.path());
    let (mut live, mut answers) = (Live::start(&server), Vec::new());
    for steps in steps.chunks(1_000) {
        for (at, step) in steps.iter().enumerate() {
            live.send(&match *step {
                Step::Query(k) => format!("{k}\n"),
                Step::Reading(value) => format!("{}\n", spelled(value.unwrap())),
            });
            if at == 4 {
                answers.push(live.answer());
            } else if at == 700 {
                server = replace(server, folder.path());
            }
        }
        answers.extend((1..200).map(|_| live.answer()));
    }
    live.send("1.5\n");
    drop(live.stdin);
    Ran::of(live.child).ok();
    assert_eq!(answers, oracle::counts(&steps));
    assert_eq!(server.run(&["export", "s"]).ok().lines().count(), 1 + 4_801);
}

#[test]
fn a_new_run_appends_and_a_replay_changes_nothing() {
    let server = Server::in_memory();
    let (stream, replay) =
        (["stream", "--series", "s"], ["stream", "--series", "s", "--first-position", "1"]);
    assert_eq!(server.run_on(&replay, "1.0\n2.0\n2\n").ok(), "1\n");
    assert_eq!(server.run_on(&stream, "0\n9.0\n3\n-1\n").ok(), "0\n1\n");
    assert_eq!(server.run_on(&replay, "1.0\n2.0\n2\n").ok(), "1\n");
    server.run_on(&replay, "1.0\n2.5\n").fails(1, "the reading at position 2 is 2, not 2.5");
    server.run_on(&stream, "4.0\nERR\n5.0\n").fails(1, "line 2");
    assert_eq!(
        readings_of(&server.run(&["export", "s"]).ok()),
        "series,position,time,value\ns,1,,1\ns,2,,2\ns,3,,9\ns,4,,4\n"
    );
}

#[test]
fn it_stops_when_its_series_was_deleted_or_restored() {
    let folder = tempfile::tempdir().unwrap();
    let [data, backup, empty] = ["data", "backup", "empty"].map(|name| folder.path().join(name));
    let attached = |server: &Server| {
        let mut live = Live::start(server);
        live.send("1.0\n0\n");
        assert_eq!(live.answer(), 0);
        live
    };
    let server = Server::on(&data);
    let mut live = attached(&server);
    server.run(&["series", "delete", "s"]).ok();
    live.send("2.0\n");
    Ran::of(live.child).fails(1, "was deleted");

    server.run_on(&["stream", "--series", "s"], "7.0\n").ok();
    server.run(&["backup", text(&backup)]).ok();
    let live = attached(&server);
    let server = replace(server, &backup);
    Ran::of(live.child).fails(1, "restored to an earlier state: it had 2 readings, and now has 1");

    let live = attached(&server);
    let _server = replace(server, &empty);
    Ran::of(live.child).fails(1, "was deleted");
}

#[test]
fn no_connection_is_exit_code_2() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/judge/thresholds.in");
    for command in [
        &["stream", "--series", "s", "--give-up-after", "0.2"][..],
        &["series", "list"],
        &["solve", example],
        &["judge", example],
    ] {
        run(&[command, &["--server", &url]].concat()).fails(2, "no connection to the server");
    }
    run(&["series", "list", "--server", "ftp://x"]).fails(2, "expected a server");
}

#[test]
fn of_two_writers_that_send_an_equal_reading_the_second_is_refused() {
    let server = Server::in_memory();
    let writers = [(); 2].map(|()| {
        let mut live = Live::start(&server);
        live.send("0\n");
        assert_eq!(live.answer(), 0);
        live
    });
    let [first, second] = writers.map(|mut live| {
        live.send("21.5\n");
        drop(live.stdin);
        Ran::of(live.child)
    });
    first.ok();
    second.fails(1, "another writer has stored a reading at position 1");
}
