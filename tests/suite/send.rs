//! `exceed send`: its lines, and its spool.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::Child,
};

use crate::harness::{Ran, Server, exceed, run_on, text, wait_for};

const HOURLY: [&str; 5] = ["send", "--station", "roof", "--step", "1h"];

/// A socket that is bound and does not listen refuses every connection.
fn absent_server() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

/// The series, time and value of each stored reading.
fn stored(server: &Server, pattern: &str) -> Vec<[String; 3]> {
    let export = server.run(&["export", pattern]).stdout;
    let mut table = csv::Reader::from_reader(export.as_bytes());
    let headings = table.headers().unwrap().clone();
    let at = |name| headings.iter().position(|it| it == name).unwrap();
    let rows = table.records().map(Result::unwrap);
    rows.map(|row| ["series", "time", "value"].map(|name| row[at(name)].to_owned())).collect()
}

fn values(server: &Server, pattern: &str) -> Vec<String> {
    stored(server, pattern).into_iter().map(|[.., value]| value).collect()
}

fn hours(count: i64) -> String {
    let line = |hour| format!("{},{hour}\n", 1_500_001_200 + 3_600 * hour);
    "time,PM10\n".to_owned() + &(0..count).map(line).collect::<String>()
}

fn start(flags: &[&str], input: &str) -> Child {
    let mut child = exceed(flags).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    child
}

fn wait_for_message(child: &mut Child, message: &str) {
    let lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(lines.map(Result::unwrap).any(|line| line.contains(message)), "{message}");
}

#[test]
fn lines_and_a_file_meet_in_one_series_in_either_order() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("file.csv");
    let warsaw = ["--zone", "Europe/Warsaw"];
    let cases: [(&str, &[&str]); 7] = [
        ("time,PM10,NO2 (ppb)\n2024-03-01T00:00Z,,7\n2024-03-01T01:00Z,41,-999\n", &[]),
        ("time,pm25\n2024-01-01T00:00+01:00,1\n2024-07-01T00:00+02:00,2\n", &[]),
        ("Data;Godzina;PM10\n01.03.2024;23:00;4,5\n01.03.2024;24:00;5,5\n", &[]),
        ("time,PM10,CO\n2024-03-01 00:00,5,\n2024-03-01 01:00,6,2\n", &["--unit", "mg/m3"]),
        ("time,O3\n2024-10-27 01:00,1\n2024-10-27 02:00,2\n2024-10-27 02:00,3\n", &warsaw),
        ("time,pollutant,value,unit\n1709251200,NO2,3,ppb\n1709251200,PM10,4,ug/m3\n", &[]),
        ("time,PM10,valid\n2024-03-01 00:00:02,5,1\n2024-03-01 01:00:03,6,0\n", &[]),
    ];
    let server = Server::in_memory();
    for (case, (table, flags)) in cases.into_iter().enumerate() {
        fs::write(&file, table).unwrap();
        let mut results = Vec::new();
        for order in [&["import"][..], &["send"], &["send", "import"], &["import", "send"]] {
            let prefix = format!("{case}-{}/", order.join("-"));
            for &command in order {
                let path = if command == "import" { &[text(&file)][..] } else { &[] };
                let args = [&[command, "--prefix", &prefix], path, &HOURLY[1..], flags].concat();
                server.run_on(&args, table).ok();
            }
            let rows = stored(&server, &format!("{prefix}*")).into_iter();
            let plain = |[series, time, value]: [String; 3]| {
                (series.replace(&prefix, ""), time.parse::<jiff::Timestamp>().unwrap(), value)
            };
            results.push(rows.map(plain).collect::<Vec<_>>());
        }
        assert!(
            !results[0].is_empty() && results.iter().all(|it| *it == results[0]),
            "{results:?}"
        );
    }
}

#[test]
fn a_bad_or_refused_line_is_named_and_stops_nothing() {
    let server = Server::in_memory();
    let lines = "time,PM10,NO2\n\
                 0:00Z,1,1\n\
                 2024-03-01T00:00Z,2,2\n\
                 2024-03-01T01:00Z,3x,3\n\
                 2024-03-01T02:00Z,4\n\
                 2024-03-01T03:00Z,5,5,5\n\
                 2106-02-07T06:00Z,6,\n\
                 2024-03-01T00:00Z,7,2\n\
                 \n\
                 time,PM10,NO2\n\
                 2024-03-01T04:00Z,8,8";
    let ran = server.run_on(&HOURLY, lines);
    ran.fails(1, "skipped 4 lines, and the server refused 2 readings");
    for line in ["2, column 1:", "4, column 2:", "5:", "6:", "7: refused", "8: refused"] {
        ran.fails(1, &format!("line {line}"));
    }
    assert_eq!(values(&server, "roof/PM10/1h"), ["2", "8"]);
}

#[test]
fn what_would_spoil_every_line_ends_the_run() {
    let server = Server::in_memory();
    for (lines, message) in [
        ("2024-03-01T00:00Z,1\n", "give it with --columns"),
        ("time,PM10\n13/02/2024 00:00,1\n", "--date-order"),
        ("time,Rynek\n2024-03-01T00:00Z,1\n", "not among its stations"),
        ("PM10,NO2\n-999,-999\nNO2,PM10\n1,2\n", "line 3: another table begins here"),
    ] {
        server.run_on(&HOURLY, lines).fails(1, message);
    }
    assert!(stored(&server, "*").is_empty());
}

#[test]
fn a_greeting_above_the_header_is_passed_over() {
    let server = Server::in_memory();
    let ran = server.run_on(&HOURLY, format!("Sensor ready\n{}", hours(2)));
    ran.fails(0, "line 2 is the header");
    assert_eq!(values(&server, "roof/PM10/1h"), ["0", "1"]);
}

#[test]
fn empty_input_is_no_error() {
    let server = Server::in_memory();
    for input in ["", "\n", "time,PM10\n"] {
        assert_eq!(server.run_on(&HOURLY, input).ok(), "");
    }
}

#[test]
fn lines_without_a_time_are_stamped_and_flow_while_the_pipe_is_open() {
    let server = Server::in_memory();
    let flags = ["send", "--station", "roof", "--columns", "PM10", "--server", &server.url];
    let mut sensor = start(&flags, "7\r");
    wait_for(|| (values(&server, "roof/PM10/irregular") == ["7"]).then_some(()));
    sensor.stdin.take().unwrap().write_all(b"\n7\r\n7,5\r\n").unwrap();
    Ran::of(sensor).ok();
    assert_eq!(values(&server, "roof/PM10/irregular"), ["7", "7", "7.5"]);
}

#[test]
fn only_sparse_readings_without_a_step_draw_a_warning() {
    let server = Server::in_memory();
    let warns = |flags: &[&str], lines: &str| server.run_on(flags, lines).stderr.contains("sparse");
    assert!(warns(&HOURLY[..3], &hours(2)));
    assert!(!warns(&HOURLY, &hours(9)));
    assert!(!warns(&HOURLY[..3], "time,NO2\n1709251200,1\n1709251210,2\n1709259999,3\n"));
    assert_eq!(values(&server, "roof/NO2/irregular"), ["1", "2", "3"]);
}

#[test]
fn a_gateways_lines_name_their_stations() {
    let server = Server::in_memory();
    let lines = "time,node,PM10\n1709251200,a,1\n1709251200,b,2\n";
    server.run_on(&["send", "--station-column", "node", "--step", "1h"], lines).ok();
    assert_eq!([values(&server, "a/PM10/1h"), values(&server, "b/PM10/1h")], [["1"], ["2"]]);
}

/// Leaves a spool as `kill -9` does, after two separate writes.
fn killed_while_offline(spool: &Path) -> jiff::Timestamp {
    let (_socket, url) = absent_server();
    let flags = ["send", "--station", "roof", "--columns", "PM10", "--spool", text(spool)];
    let flags = [&flags[..], &["--give-up-after", "never", "--server", &url]].concat();
    let mut sensor = start(&flags, "");
    for value in ["1", "2"] {
        // A line is in the spool before the input is read again.
        for (lines, message) in [(format!("{value}\nx\n"), "\"x\""), ("y\n".into(), "\"y\"")] {
            sensor.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
            wait_for_message(&mut sensor, message);
        }
    }
    run_on(&flags, "").fails(2, "another process is using it");
    sensor.kill().unwrap();
    sensor.wait().unwrap();
    jiff::Timestamp::now()
}

#[test]
fn the_spool_outlives_a_kill_and_keeps_stamps_of_arrival() {
    let (folder, server) = (tempfile::tempdir().unwrap(), Server::in_memory());
    let killed = killed_while_offline(folder.path());
    let flags = ["send", "--station", "other", "--spool", text(folder.path())];
    server.run(&flags).ok();
    assert_eq!(values(&server, "roof/PM10/irregular"), ["1", "2"]);
    let is_kept = |[_, time, _]: &[String; 3]| time.parse::<jiff::Timestamp>().unwrap() < killed;
    assert!(stored(&server, "*").iter().all(is_kept));

    let another = Server::in_memory();
    another.run(&flags).ok();
    assert!(stored(&another, "*").is_empty());
}

#[test]
fn a_torn_last_write_costs_only_itself() {
    let (folder, server) = (tempfile::tempdir().unwrap(), Server::in_memory());
    killed_while_offline(folder.path());
    let log = fs::File::options().write(true).open(folder.path().join("spool.db-wal")).unwrap();
    log.set_len(log.metadata().unwrap().len() - 100).unwrap();
    server.run(&["send", "--station", "roof", "--spool", text(folder.path())]).ok();
    assert_eq!(values(&server, "roof/PM10/irregular"), ["1"]);
}

#[test]
fn a_spool_keeps_to_its_size_and_passes_on_more_than_it_holds() {
    let (folder, (_socket, url)) = (tempfile::tempdir().unwrap(), absent_server());
    let flags = [&HOURLY[..], &["--spool", text(folder.path()), "--spool-size", "64K"]].concat();
    let offline = [&flags[..], &["--give-up-after", "0", "--server", &url]].concat();
    run_on(&offline, hours(2_500)).fails(2, "unacknowledged readings for the next run");
    let db = rusqlite::Connection::open(folder.path().join("spool.db")).unwrap();
    let pages: i64 = db.pragma_query_value(None, "page_count", |row| row.get(0)).unwrap();
    assert!(pages <= 16, "{pages}");
    drop(db);

    let server = Server::in_memory();
    server.run_on(&flags, hours(2_500)).ok();
    assert_eq!(values(&server, "*"), (0..2_500).map(|it| it.to_string()).collect::<Vec<_>>());
}

#[test]
fn a_spool_of_another_format_is_refused() {
    let (folder, server) = (tempfile::tempdir().unwrap(), Server::in_memory());
    let flags = [&HOURLY[..], &["--spool", text(folder.path())]].concat();
    server.run(&flags).ok();
    let file = folder.path().join("spool.db");
    rusqlite::Connection::open(&file).unwrap().pragma_update(None, "user_version", 2).unwrap();
    server.run(&flags).fails(2, "format 2");
    fs::write(&file, "Something else altogether, and long enough to have a header.").unwrap();
    server.run(&flags).fails(2, "not a database");
}

#[test]
fn a_line_whose_start_is_cut_off_is_skipped_wherever_it_comes() {
    let server = Server::in_memory();
    let lines = "24-03-01T00:00:00Z,1\n2024-03-01T01:00:00Z,2\n24-03-01T02:00:00Z,3\n11200,4\n709251200,5\n";
    let sent = server.run_on(&[&HOURLY[..], &["--columns", "time,PM10"]].concat(), lines);
    sent.fails(1, "skipped 4 lines");
    assert_eq!(values(&server, "*"), ["2"]);
}

#[test]
fn an_evenly_spaced_backfill_can_meet_a_feed_that_has_no_step() {
    let (server, folder) = (Server::in_memory(), tempfile::tempdir().unwrap());
    let file = folder.path().join("old.csv");
    fs::write(&file, hours(30)).unwrap();
    server.run_on(&["send", "--station", "roof"], "time,PM10\n1600000000,7\n").ok();
    server.run(&["import", text(&file), "--station", "roof", "--step", "irregular"]).ok();
    assert_eq!(values(&server, "roof/PM10/irregular").len(), 31);
}

#[test]
fn spooled_readings_that_a_wrong_flag_got_refused_can_be_imported() {
    let (server, folder) = (Server::in_memory(), tempfile::tempdir().unwrap());
    let send = |zone, lines: &str| {
        server.run_on(
            &[&HOURLY[..], &["--zone", zone, "--spool", text(folder.path())]].concat(),
            lines,
        )
    };
    send("+01:00", &hours(1)).ok();
    for count in [2, 3] {
        send("+02:00", &hours(count)).fails(1, "the series has zone");
    }
    let refused = folder.path().join("refused.csv");
    server.run(&["import", text(&refused), "--step", "1h", "--zone", "+01:00"]).ok();
    assert_eq!(values(&server, "roof/PM10/1h"), ["0", "1", "2"]);
}
