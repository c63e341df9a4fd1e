//! `exceed status`, `exceed watch` and the gauges.

use std::{
    fs,
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::{
    harness::{Ran, Server, exceed, text},
    postgres::free_port,
};

pub const ALERTS: &str = "eu-2008-alert";
const ROAD: &str = "road/NO2/1h";

/// The start of an hour.
pub fn hours_ago(hours: i64) -> String {
    let present = Timestamp::from_second(Timestamp::now().as_second() / 3_600 * 3_600).unwrap();
    (present - SignedDuration::from_hours(hours)).to_string()
}

/// Hours of NO2 up to the last whole one. In the first hours of a year their zone is still in the
/// year before.
pub fn send_hours(server: &Server, station: &str, values: &[u32]) {
    let zone = if hours_ago(8)[..4] == hours_ago(0)[..4] { "--zone=UTC" } else { "--zone=-12:00" };
    let lines =
        (1..).zip(values.iter().rev()).map(|(age, it)| format!("{},{it}\n", hours_ago(age)));
    let flags = ["--step=1h", "--unit=ug/m3", "--columns=time,NO2", zone];
    server
        .run_on(&[&["send", "--station", station], &flags[..]].concat(), String::from_iter(lines))
        .ok();
}

fn cells(row: &Value, columns: &[&str]) -> String {
    let cell = |cell: &Value| cell.as_str().map_or(cell.to_string(), str::to_owned);
    Vec::from_iter(columns.iter().map(|&column| cell(&row[column]))).join(" ")
}

pub fn status(server: &Server, flags: &[&str], columns: &[&str]) -> Vec<String> {
    let printed = server.run(&[&["status", "--format=json"], flags].concat()).ok();
    let rows: Vec<Value> = serde_json::from_str(&printed).unwrap();
    rows.iter().map(|row| cells(row, columns)).collect()
}

/// A running `exceed watch`.
pub struct Watch(Child, Lines<BufReader<ChildStdout>>);

impl Watch {
    pub fn start(url: &str, flags: &[&str]) -> Self {
        let args = [&["watch", "--format=json", "--server", url], flags].concat();
        let mut child = exceed(args).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    /// The series, the state and the silence of the next row.
    pub fn next(&mut self) -> String {
        let line = self.1.next().expect("the command goes on").unwrap();
        cells(&serde_json::from_str(&line).unwrap(), &["series", "state", "silent"])
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
fn a_year_is_seen_as_it_stood_at_any_moment_worst_first() {
    let server = Server::in_memory();
    for (station, value) in [("calm", 20), ("smoky", 80)] {
        let days = (1..=31).map(|day| format!("2023-01-{day:02},{value}\n"));
        let february = (1..=9).map(|day| format!("2023-02-{day:02},{value}\n"));
        let flags =
            ["send", "--station", station, "--step=1d", "--zone=+01:00", "--columns=time,PM10"];
        server.run_on(&flags, String::from_iter(days.chain(february))).ok();
    }
    let columns =
        ["station", "period", "state", "used", "left", "needed_mean", "spare_periods", "silent"];
    let at = |time| status(&server, &["--norm=eu-2008", "--at", time], &columns);
    let january = [
        "smoky year at-risk null null 36.833832335 54 0",
        "smoky day at-risk 31 4 null 54 0",
        "calm year ok null null 42.402694611 54 0",
        "calm day ok 0 35 null 54 0",
    ];
    assert_eq!([at("2023-02-01"), at("2023-01-31T23:00Z")], [january; 2]);
    assert_eq!(at("2023-01-31T23:59")[1], "smoky day at-risk 30 5 null 54 0");
    assert_eq!(at("2023-02-14")[0], "smoky day failed 40 0 null 51 1");
    let later =
        status(&server, &["--norm=eu-2008", "--series=calm/*"], &["state", "reason", "last_time"]);
    assert_eq!(later, ["unknown it has no reading in this year 2023-02-08T23:00:00Z"; 2]);
}

#[test]
fn a_rule_that_cannot_be_applied_is_unknown_with_the_setting_that_mends_it() {
    let server = Server::start(&["--in-memory", "--norm", ALERTS]);
    let lines = format!("{},900\n", hours_ago(1));
    server.run_on(&["send", "--station=road", "--step=1h", "--columns=time,NO2"], lines).ok();
    let rows = status(&server, &["--norm", ALERTS], &["state", "reason"]);
    assert!(rows[0].starts_with("unknown") && rows[0].contains("series set --unit"), "{rows:?}");
    server.run(&["series", "set", ROAD, "--unit=ug/m3"]).ok();
    assert_eq!(status(&server, &["--norm", ALERTS], &["value"]), ["900"]);

    server.run_on(&["send", "--station=road", "--columns=time,value"], "2024-03-01,1\n").ok();
    server.run(&["status", "--norm", ALERTS]).fails(0, "no known pollutant");
    server.run(&["status", "--norm=nowhere"]).fails(2, "no norm is named");
    server.run(&["watch", "--norm=nowhere"]).fails(2, "no norm is named");
    server.run(&["status", "--norm", ALERTS, "--silent-after=0"]).fails(2, "above zero");
    server.run(&["status", "--norm", ALERTS, "--series=x"]).fails(0, "no series that matches");
}

#[test]
fn a_watch_follows_readings_upkeep_and_restarts_whether_or_not_its_norm_is_served() {
    for served in [ALERTS, "eu-2008"] {
        let (folder, address) =
            (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", free_port()));
        let start = || {
            Server::start(&["--data", text(folder.path()), "--listen", &address, "--norm", served])
        };
        let server = start();
        send_hours(&server, "road", &[450, 450]);
        let mut watch = Watch::start(&server.url, &["--norm", ALERTS, "--series=r*"]);
        assert_eq!(watch.next(), "road/NO2/1h ok 0");

        send_hours(&server, "park", &[450; 3]);
        send_hours(&server, "ring", &[20]);
        assert_eq!(watch.next(), "ring/NO2/1h ok 0");
        // The first of the three hours comes late.
        send_hours(&server, "road", &[450; 3]);
        assert_eq!(watch.next(), "road/NO2/1h alert 0");

        drop(server);
        let server = start();
        server
            .run(&[
                "invalidate",
                ROAD,
                "--from",
                &hours_ago(2),
                "--to",
                &hours_ago(1),
                "--reason=wet",
            ])
            .ok();
        assert_eq!(watch.next(), "road/NO2/1h ok 0");
        server.run(&["invalidate", ROAD, "--undo"]).ok();
        assert_eq!(watch.next(), "road/NO2/1h alert 0");
        server.run(&["series", "delete", ROAD]).ok();
        assert_eq!(watch.next(), "road/NO2/1h removed 0");
    }
}

#[test]
fn a_series_falls_silent_with_nothing_but_time_and_speaks_again_with_a_reading() {
    let server = Server::in_memory();
    let send = |seconds| {
        let line = format!("{},5\n", Timestamp::now() + SignedDuration::from_secs(seconds));
        server.run_on(&["send", "--station=a", "--columns=time,NO2"], line).ok();
    };
    send(-60);
    let mut watch = Watch::start(&server.url, &["--norm", ALERTS, "--silent-after=1s"]);
    assert!(watch.next().ends_with(" 1"));
    send(3);
    assert!(watch.next().ends_with(" 0"));
    assert!(watch.next().ends_with(" 1"));
}

#[test]
fn a_token_gets_the_status_of_its_own_series_only() {
    let folder = tempfile::tempdir().unwrap();
    let (data, tokens) = (folder.path().join("data"), folder.path().join("tokens"));
    let server = Server::on(&data);
    ["north", "south"].into_iter().for_each(|station| send_hours(&server, station, &[450; 3]));
    drop(server);
    fs::write(&tokens, "token-of-the-north read north/*\n").unwrap();
    let server =
        Server::start(&["--data", text(&data), "--tokens", text(&tokens), "--norm", ALERTS]);
    for norm in [ALERTS, "pl-alert"] {
        let mut command = exceed(["status", "--norm", norm, "--server", &server.url]);
        let printed =
            Ran::of(command.env("EXCEED_TOKEN", "token-of-the-north").spawn().unwrap()).ok();
        assert!(printed.contains("north") && !printed.contains("south"), "{printed}");
    }
}

fn gauges() -> String {
    let flags = ["--in-memory", "--metrics-listen=127.0.0.1:0", "--norm=eu-2008", "--norm", ALERTS];
    let server = Server::start(&flags);
    send_hours(&server, "road", &[450; 3]);
    send_hours(&server, "a\"b\\c", &[20]);
    server.metrics().split_once("\r\n\r\n").unwrap().1.to_owned()
}

#[test]
fn the_gauges_have_each_row_and_an_alert_only_for_thresholds() {
    let page = gauges();
    let samples = |name: &str| {
        let lines = page.lines().filter_map(|line| line.strip_prefix(&format!("exceed_{name}{{")));
        Vec::from_iter(lines)
    };
    let alerts = samples("alert");
    assert!(
        alerts[0].starts_with(r#"series="road/NO2/1h",norm="eu-2008-alert","#)
            && alerts[0].ends_with("} 1")
    );
    assert!(alerts[1].starts_with(r#"series="a\"b\\c/NO2/1h","#) && alerts[1].ends_with("} 0"));
    assert!(samples("allowance_left")[0].ends_with(r#"period="hour",limit="200",label=""} 15"#));
    assert_eq!([alerts.len(), samples("rule_state").len(), samples("silent").len()], [2, 6, 2]);
    let last: Timestamp = hours_ago(1).parse().unwrap();
    assert!(
        samples("last_reading_timestamp_seconds")[0].ends_with(&format!(" {}", last.as_second()))
    );
    assert!(page.contains("\nexceed_status_current 1\n") && page.ends_with("# EOF\n"));
}

#[test]
#[ignore = "needs promtool"]
fn promtool_reads_the_gauges() {
    let page = gauges();
    let gauges = &page[..page.find("# HELP exceed_series ").unwrap()];
    let mut command = Command::new("promtool");
    command
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(gauges.as_bytes()).unwrap();
    Ran::of(child).ok();
}
