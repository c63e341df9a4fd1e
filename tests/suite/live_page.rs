//! The live page as the server sends it. `browser::live` looks at it in Chromium.

use std::{
    fs,
    io::{Write, read_to_string},
    net::TcpStream,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use tempfile::TempDir;

use crate::harness::{Server, text};

/// A text that would run, or change the page, wherever it was not escaped.
pub const HOSTILE: &str = "</title></a>\"'><img src=x onerror=alert(1)>&amp;";
pub const ADMIN: &str = "token-of-the-admin";
pub const NORTH: &str = "token-of-the-north";

/// Its periods are hours, so that the states do not depend on the day of the year.
const NORM: &str = "name = 'hourly'
[[rule]]
pollutant = 'NO2'
period = 'hour'
limit = 100
unit = 'ug/m3'
allowed = 2";

pub struct Network {
    pub server: Server,
    /// The start of the present hour.
    hour: Timestamp,
    folder: TempDir,
}

impl Network {
    /// It serves the norms `hourly` and `eu-2008-alert`.
    pub fn hourly() -> Self {
        Self::start(|folder| {
            let norm = folder.path().join("hourly.toml");
            fs::write(&norm, NORM).unwrap();
            vec![text(&norm).to_owned(), "eu-2008-alert".to_owned()]
        })
    }

    pub fn start(norms: impl Fn(&TempDir) -> Vec<String>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (tokens, norms) = (folder.path().join("tokens"), norms(&folder));
        fs::write(&tokens, format!("{ADMIN} admin *\n{NORTH} read North*\n")).unwrap();
        let mut flags =
            vec!["--in-memory", "--http-listen", "127.0.0.1:0", "--tokens", text(&tokens)];
        flags.extend(norms.iter().flat_map(|norm| ["--norm", norm]));
        let hour = Timestamp::from_second(Timestamp::now().as_second() / 3_600 * 3_600).unwrap();
        Self { server: Server::start(&flags), hour, folder }
    }

    pub fn hours_ago(&self, hours: usize) -> Timestamp {
        self.hour - SignedDuration::from_hours(hours as i64)
    }

    /// One in which the last eight hours are of this year.
    fn zone(&self) -> (&'static str, TimeZone) {
        match TimeZone::UTC.to_datetime(self.hour) {
            now if now.day_of_year() == 1 && now.hour() < 8 => {
                ("-12:00", TimeZone::fixed(jiff::tz::offset(-12)))
            }
            _ => ("UTC", TimeZone::UTC),
        }
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) {
        let mut command = crate::harness::exceed([args, &["--server", &self.server.url]].concat());
        crate::harness::Ran::of(command.env("EXCEED_TOKEN", ADMIN).spawn().unwrap()).ok();
    }

    /// Each station's hourly values, stamped at the end of their hours. The last hour ended
    /// `hours_ago`.
    pub fn import<S: AsRef<str>>(
        &self,
        pollutant: &str,
        hours_ago: usize,
        stations: impl IntoIterator<Item = (S, Vec<u32>)>,
    ) {
        let path = self.folder.path().join("made-up.csv");
        let mut csv = csv::Writer::from_path(&path).unwrap();
        csv.write_record(["time", "station", pollutant]).unwrap();
        for (station, values) in stations {
            for (age, value) in values.iter().rev().enumerate().rev() {
                let time = self.hours_ago(hours_ago + age).to_string();
                csv.write_record([&time, station.as_ref(), &value.to_string()]).unwrap();
            }
        }
        csv.flush().unwrap();
        let zone = format!("--zone={}", self.zone().0);
        self.run(&["import", text(&path), "--step=1h", "--stamps=end", "--unit=ug/m3", &zone]);
    }

    pub fn invalidate(&self, series: &str, hours_ago: [usize; 2], reason: &str) {
        let [from, to] = hours_ago.map(|hours| self.hours_ago(hours).to_string());
        self.run(&["invalidate", series, "--from", &from, "--to", &to, "--reason", reason]);
    }

    fn get(&self, query: &str, token: &str) -> (u16, String) {
        let basic = BASE64_STANDARD.encode(format!("anyone:{token}"));
        get(&self.server, query, &format!("Host: air.example\r\nAuthorization: Basic {basic}"))
    }

    /// The stations of an overview, in order.
    fn listed(&self, query: &str, token: &str) -> Vec<String> {
        let page = self.get(query, token).1;
        let links = between(&page, "<th scope=\"row\"><a ", "</a>");
        links.iter().map(|link| link.split_once('>').unwrap().1.to_owned()).collect()
    }

    /// Returns the page, which must have `wanted`.
    #[track_caller]
    pub fn shows(&self, query: &str, wanted: &str) -> String {
        let page = self.get(query, ADMIN).1;
        assert!(page.contains(wanted), "{page}");
        page
    }
}

/// Returns the status, and all of the response.
pub fn get(server: &Server, query: &str, headers: &str) -> (u16, String) {
    let address = server.address_of("serving HTTP");
    let mut socket = TcpStream::connect(address).unwrap();
    write!(socket, "GET /{query} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n\r\n").unwrap();
    let response = read_to_string(socket).unwrap();
    (response[9..12].parse().unwrap(), response)
}

fn between<'a>(page: &'a str, start: &str, end: &str) -> Vec<&'a str> {
    page.split(start).skip(1).map(|rest| rest.split_once(end).unwrap().0).collect()
}

fn four_stations() -> Network {
    let network = Network::hourly();
    network.import("NO2", 5, [("South Quiet", vec![20, 20])]);
    let stations = [
        ("North Calm", vec![20; 5]),
        ("North Busy", vec![150, 20, 101, 100, 150]),
        ("South Smog", vec![20, 20, 450, 450, 450]),
    ];
    network.import("NO2", 0, stations);
    network.shows("", "<b>4</b> stations");
    network
}

#[test]
fn the_overview_is_worst_first_and_can_be_narrowed() {
    let network = four_stations();
    for (query, stations) in [
        ("", &["South Smog", "North Busy", "South Quiet", "North Calm"][..]),
        ("?filter=no2+NORTH", &["North Busy", "North Calm"]),
        ("?filter=pm10", &[]),
        ("?state=alert", &["South Smog"]),
        ("?state=failed&filter=north", &["North Busy"]),
        ("?state=silent", &["South Quiet"]),
        ("?state=ok", &["North Calm"]),
        ("?state=ok&norm=eu-2008-alert", &["North Busy", "North Calm"]),
        ("?state=alert&norm=eu-2024-alert", &["South Smog"]),
        ("?state=alert&page=9", &["South Smog"]),
    ] {
        assert_eq!(network.listed(query, ADMIN), stations, "{query}");
    }
    network.run(&["status", "--norm=hourly"]);
    let page = network.get("", ADMIN).1;
    assert_eq!(between(&page, "<b>", "</b>"), ["4", "1", "2", "0", "0", "1", "1"]);
    assert!(page.contains("3 of 2 used, 0 left") && page.contains("<title>1 in alert"));
}

#[test]
fn a_token_sees_only_what_it_may_read() {
    let network = four_stations();
    let (code, response) = network.get("", "not-a-token-at-all");
    assert!(code == 401 && response.contains("www-authenticate: Basic"), "{response}");
    assert_eq!(get(&network.server, &format!("?p={ADMIN}"), "Host: air.example").0, 401);

    let page = network.get("", NORTH).1;
    assert!(!page.contains("South") && page.contains("cache-control: no-store"));
    assert_eq!(between(&page, "<b>", "</b>"), ["2", "0", "1", "0", "0", "0", "1"]);
    assert_eq!(network.get("?station=North+Calm", NORTH).0, 200);
    // A station that is hidden looks like one that does not exist.
    let [hidden, absent] = ["Smog", "Pole"].map(|name| {
        let (code, page) = network.get(&format!("?station=South+{name}"), NORTH);
        (code, between(&page, "</time>", "</main>")[0].to_owned())
    });
    assert_eq!((hidden.0, &hidden), (404, &absent));
}

#[test]
fn a_station_shows_its_hours_and_its_invalidated_ranges() {
    let network = four_stations();
    let (series, query) = ("North Busy/NO2/1h", "?station=North+Busy&norm=hourly");
    let page = network.shows(query, "3 of 2 used, 0 left");
    let columns = |page: &str| {
        let plot = between(page, "<svg class=\"plot\"", "</svg>")[0];
        between(plot, "<rect class=\"", "\"").join(" ")
    };
    assert_eq!(columns(&page), "over within over within over");
    assert!(page.contains("<svg class=\"calendar\"") && page.contains(": 101.00 µg/m³</title>"));

    network.invalidate(series, [3, 2], "span check");
    let from = network.hours_ago(0).to_string();
    network.run(&["invalidate", series, "--from", &from, "--reason", "pump removed"]);
    let page = network.shows(query, "2 of 2 used, 0 left");
    assert_eq!(columns(&page), "band band over within within over");
    let local = |hours| {
        network.zone().1.to_datetime(network.hours_ago(hours)).strftime("%F %R").to_string()
    };
    assert_eq!(between(&page, "\"From\">", "<"), [local(0), local(3)]);
    assert_eq!(between(&page, "\"until\">", "<"), ["further notice".to_owned(), local(2)]);
    assert_eq!(between(&page, "<td class=\"reason\">", "\n"), ["pump removed", "span check"]);
}

#[test]
fn a_page_with_nothing_to_show_says_what_to_do() {
    let server = Server::start(&["--in-memory", "--http-listen", "127.0.0.1:0"]);
    let page = |query| get(&server, query, "Host: localhost:8086").1;
    assert!(page("").contains("curl 'localhost:8086/write' --data-binary"));
    let send = ["send", "--station", "roof", "--step", "1h", "--columns", "time,benzene"];
    server.run_on(&send, "2024-03-01T00:00:00Z,1\n").ok();
    assert!(page("").contains("Choose a norm"));
    assert!(page("?norm=eu-2008-alert").contains("No rule applies"));
    let page = page("?norm=eu-2008");
    assert!(page.contains(">roof</a>") && page.contains("badge unknown"), "{page}");
}

#[test]
fn a_bad_address_is_refused_with_its_cause() {
    let network = Network::hourly();
    for (query, cause) in [
        ("?norm=%3Cb%3E".to_owned(), "no norm is named"),
        ("?state=fine".to_owned(), "expected alert, failed"),
        ("?page=0".to_owned(), "a number from 1"),
        (format!("?filter={}", "x".repeat(2_000)), "at most"),
    ] {
        let (code, response) = network.get(&query, ADMIN);
        assert!(code == 400 && response.contains(cause), "{response}");
        assert!(response.contains("content-type: text/plain"), "{response}");
    }
}

#[test]
fn a_loopback_server_without_tokens_is_not_shown_under_another_sites_name() {
    let server = Server::start(&["--in-memory", "--http-listen", "127.0.0.1:0"]);
    let codes = ["air.example", "[::1]:80"].map(|it| get(&server, "", &format!("Host: {it}")).0);
    assert_eq!(codes, [403, 200]);
}
