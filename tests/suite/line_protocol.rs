//! InfluxDB line protocol over HTTP.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Command,
};

use flate2::{Compression, write::GzEncoder};

use crate::harness::{Server, run, text};

const TOKENS: &str = "token-of-the-admin admin *
token-of-the-sensor append air*
token-of-the-sensor name roof sensor
token-of-the-bridge write air*
";

fn start(flags: &[&str]) -> Server {
    Server::start(&[&["--http-listen", "127.0.0.1:0"], flags].concat())
}

/// `target` is the method and the path. Returns the status, and all of the response.
pub fn call(
    server: &Server,
    target: &str,
    headers: &[&str],
    body: impl AsRef<[u8]>,
) -> (u16, String) {
    let (address, body) = (server.address_of("serving HTTP"), body.as_ref());
    let mut socket = TcpStream::connect(&address).unwrap();
    let headers = String::from_iter(headers.iter().map(|header| format!("{header}\r\n")));
    let head = format!(
        "{target} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n",
        body.len()
    );
    // The server may refuse a request, and close the connection, before it has read all of it.
    socket.write_all(&[head.as_bytes(), body].concat()).ok();
    let mut response = Vec::new();
    socket.read_to_end(&mut response).ok();
    let response = String::from_utf8(response).unwrap();
    (response[9..12].parse().unwrap(), response)
}

fn write(server: &Server, lines: &str) -> (u16, String) {
    call(server, "POST /api/v2/write?org=o&bucket=b&precision=s", &[], lines)
}

/// The chosen columns of each row that a command prints.
fn rows(server: &Server, command: &[&str], columns: &[&str]) -> Vec<String> {
    let mut command =
        crate::harness::exceed([command, &["--format", "json", "--server", &server.url]].concat());
    let printed = command.env("EXCEED_TOKEN", "token-of-the-admin").output().unwrap().stdout;
    let rows: Vec<serde_json::Value> = serde_json::from_slice(&printed).unwrap_or_default();
    let cell = |cell: &serde_json::Value| cell.as_str().map_or(cell.to_string(), str::to_owned);
    rows.iter()
        .map(|row| Vec::from_iter(columns.iter().map(|&it| cell(&row[it]))).join(" "))
        .collect()
}

fn values(server: &Server, series: &str) -> Vec<String> {
    rows(server, &["export", series], &["value"])
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_devices_lines_survive_a_kill_and_get_a_verdict_with_no_configuration() {
    let folder = tempfile::tempdir().unwrap();
    let server = start(&["--data", text(folder.path())]);
    let line = |at| {
        format!(
            "feinstaub,z=1,node=a SDS_P1=61.50,signal=-71,s=\"x\" {}\n",
            1_709_251_200 + 150 * at
        )
    };
    let lines = gzip(String::from_iter((0..600).map(line)).as_bytes());
    let headers = ["Content-Type: application/x-www-form-urlencoded", "Content-Encoding: gzip"];
    assert_eq!(call(&server, "POST /write?db=air&precision=s", &headers, lines).0, 204);
    drop(server);

    let server = Server::on(folder.path());
    let listed = rows(&server, &["series", "list"], &["series", "pollutant", "length"]);
    assert_eq!(
        listed,
        ["feinstaub,node=a,z=1/SDS_P1 PM10 600", "feinstaub,node=a,z=1/signal null 600"]
    );
    let report = ["report", "--series", "*", "--norm", "eu-2008"];
    assert!(
        rows(&server, &report, &["period", "exceedances", "valid"]).contains(&"day 1 1".into())
    );
}

#[test]
fn bad_lines_are_named_and_the_good_ones_are_stored() {
    let server = start(&["--in-memory"]);
    let (code, response) =
        write(&server, "a v=1 1\na v= 2\na v=-999,big=1e12 3\na v=4 4294967296\na v=5 5\n");
    assert!(code == 400 && response.contains("partial write: line 2: "), "{response}");
    assert!(
        response.contains(r#"line 3: \"a/big\""#) && response.contains("a day ahead"),
        "{response}"
    );
    assert_eq!(values(&server, "a/v"), ["1", "null", "5"]);
    assert!(
        write(&server, &"oops\n".repeat(25))
            .1
            .contains("line 10: expected a field such as pm10=12.5; and 15 more")
    );
}

#[test]
fn each_precision_is_honoured_and_lines_without_a_time_are_all_kept() {
    let server = start(&["--in-memory"]);
    for (at, (precision, stamp)) in
        [("h", "2"), ("s", "7200"), ("ms", "7200000"), ("u", "7200000000"), ("", "7200000000000")]
            .iter()
            .enumerate()
    {
        assert_eq!(
            call(
                &server,
                &format!("POST /write?precision={precision}"),
                &[],
                format!("a v={at} {stamp}")
            )
            .0,
            204
        );
    }
    assert_eq!(rows(&server, &["export", "a/v"], &["time", "value"]), ["1970-01-01T02:00:00Z 4"]);
    assert_eq!(call(&server, "POST /write?precision=d", &[], "a v=9 1").0, 400);

    write(&server, "c,x=1,y=2 v=1 9\nc,y=2,x=1 v=2 9\nc,x=1,y=2 v=3 9");
    assert_eq!(values(&server, "c,*"), ["3"]);

    let before = jiff::Timestamp::now();
    assert_eq!([write(&server, "b v=1\nb v=2").0, write(&server, "").0], [204; 2]);
    let times = rows(&server, &["export", "b/v"], &["time"]);
    assert!(times.len() == 2 && times[0].parse::<jiff::Timestamp>().unwrap() >= before);
}

#[test]
fn a_token_comes_in_any_of_the_usual_ways_and_has_only_its_rights() {
    let tokens = tempfile::NamedTempFile::new().unwrap();
    fs::write(&tokens, TOKENS).unwrap();
    let server = start(&["--in-memory", "--tokens", text(tokens.path())]);
    let post = |authorization: &str, lines| {
        call(&server, "POST /write", &[&format!("Authorization: {authorization}")], lines).0
    };
    // The last is "any:token-of-the-sensor".
    let ways = [
        "Token token-of-the-sensor",
        "bearer token-of-the-sensor",
        "Basic YW55OnRva2VuLW9mLXRoZS1zZW5zb3I=",
    ];
    assert_eq!(ways.map(|way| post(way, "air v=1 1")), [204; 3]);
    assert_eq!(call(&server, "POST /write?u=any&p=token-of-the-sensor", &[], "air v=1 1").0, 204);
    assert_eq!([post("Token token-of-a-stranger", ""), write(&server, "").0], [401; 2]);

    assert_eq!([post(ways[0], "air v=2 1"), post(ways[0], "water v=1 1\nair v=3 3")], [400, 403]);
    assert_eq!(values(&server, "*"), ["1", "3"]);
    assert_eq!(post("Token token-of-the-bridge", "air v=2 1"), 204);
    assert_eq!(values(&server, "*"), ["2", "3"]);

    let create = "q=CREATE+DATABASE+%22air%22";
    let query =
        |body| call(&server, "POST /query", &["Authorization: Token token-of-the-sensor"], body).0;
    assert_eq!(
        [query(create), query("q=DROP+DATABASE+air"), call(&server, "POST /query", &[], create).0],
        [200, 400, 401]
    );
    assert_eq!(
        [call(&server, "GET /ping", &[], "").0, call(&server, "GET /health", &[], "").0],
        [204, 200]
    );
    let (_, log) = server.terminate();
    assert!(log.contains("roof sensor") && !log.contains("token-of"), "{log}");
}

#[test]
fn a_page_of_another_site_cannot_write() {
    let server = start(&["--in-memory"]);
    let own = format!("http://{}", server.address_of("serving HTTP"));
    let from =
        |origin: &str| call(&server, "POST /write", &[&format!("Origin: {origin}")], "a v=1").0;
    assert_eq!(
        ["http://elsewhere.example", "null", "http://127.0.0.1:1", &own].map(from),
        [403, 403, 403, 204]
    );
    assert_eq!(values(&server, "*").len(), 1);
}

#[test]
fn limits_are_a_4xx_and_what_may_pass_is_a_503() {
    let server = start(&["--in-memory", "--max-new-series", "3", "--max-memory", "32M"]);
    let (code, response) =
        write(&server, "a,id=1 v=1\na,id=2 v=1\na,id=3 v=1\na,id=4 v=1\na,id=1 v=2");
    assert!(
        code == 400 && response.contains("line 4") && response.contains("--max-new-series"),
        "{response}"
    );
    assert_eq!(values(&server, "*").len(), 4);
    let too_long = gzip(&vec![b'\n'; (4 << 20) + 1]);
    assert_eq!(call(&server, "POST /write", &["Content-Encoding: gzip"], too_long).0, 413);

    let mut rng = fastrand::Rng::with_seed(1);
    let mut lines =
        |_| String::from_iter((0..20_000).map(|_| format!("a,id=1 v=0.{}\n", rng.u32(..))));
    let (code, response) =
        (0..100).map(|at| write(&server, &lines(at))).find(|it| it.0 != 204).unwrap();
    assert!(code == 503 && response.contains("retry-after: "), "{response}");
}

#[test]
fn a_mapping_renames_describes_and_drops_fields_and_is_reloaded() {
    let mapping = tempfile::NamedTempFile::new().unwrap();
    let rules = r#"
        station_tag = "node"
        [[series]]
        match = "*"
        drop = true
        zone = "Europe/Warsaw"
        [[series]]
        match = "*/SDS_P1"
        drop = false
        name = "{node}/PM10/1h"
        step = "1h"
        stamps = "end"
        [[series]]
        match = "ppb,*/value"
        drop = false
        name = "{_measurement}/{_field}"
        pollutant = "no2"
        unit = "ppb"
    "#;
    fs::write(&mapping, rules).unwrap();
    let flags = ["--in-memory", "--mapping", text(mapping.path())];
    let server = start(&flags);
    let (code, response) =
        write(&server, "air,node=Old\\ Town SDS_P1=1,uptime=1e15\nppb,id=7 value=2\nair SDS_P1=3");
    assert!(
        code == 400 && response.contains("line 3") && !response.contains("line 1"),
        "{response}"
    );
    let columns = ["series", "station", "pollutant", "unit", "step", "zone", "stamps"];
    let expected = [
        "Old Town/PM10/1h Old Town PM10 null 1 h Europe/Warsaw end",
        "ppb/value null NO2 ppb null Europe/Warsaw null",
    ];
    assert_eq!(rows(&server, &["series", "list"], &columns), expected);

    fs::write(&mapping, rules.replace("unit = \"ppb\"", "unit = \"ppm\"")).unwrap();
    server.reload();
    assert!(write(&server, "ppb,id=7 value=2").1.contains("has unit"));
    fs::write(&mapping, "\n[[series]]\n").unwrap();
    assert!(server.reload().contains("kept the old mapping"));
    run(&[&["serve", "--http-listen", "127.0.0.1:0"][..], &flags].concat()).fails(2, "line 2");
}

#[test]
fn a_connection_that_stays_open_follows_each_calls_token_and_every_reload() {
    let folder = tempfile::tempdir().unwrap();
    let [tokens, mapping] = ["tokens", "mapping"].map(|name| folder.path().join(name));
    fs::write(&tokens, TOKENS).unwrap();
    fs::write(&mapping, "").unwrap();
    let server = start(&["--in-memory", "--tokens", text(&tokens), "--mapping", text(&mapping)]);
    let mut socket = BufReader::new(TcpStream::connect(server.address_of("serving HTTP")).unwrap());
    let mut write = |token: &str, value: u32| {
        let body = String::from_iter((0..200).map(|at| format!("air,n={at} v={value} 1\n")));
        let head =
            format!("Authorization: Token token-of-the-{token}\r\nContent-Length: {}", body.len());
        let request = format!("POST /write HTTP/1.1\r\nHost: 127.0.0.1\r\n{head}\r\n\r\n{body}");
        socket.get_mut().write_all(request.as_bytes()).unwrap();
        let lines = (&mut socket).lines().map(Result::unwrap);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let len = head.iter().find_map(|line| line.strip_prefix("content-length: "));
        socket.read_exact(&mut vec![0; len.map_or(0, |len| len.parse().unwrap())]).unwrap();
        head[0][9..12].parse::<u16>().unwrap()
    };
    assert_eq!([write("bridge", 1), write("bridge", 2), write("sensor", 3)], [204, 204, 400]);
    assert_eq!(values(&server, "air,n=7/v"), ["2"]);

    assert_eq!(write("bridge", 4), 204);
    fs::write(&mapping, "[[series]]\nmatch = '*'\nname = 'air-{n}'").unwrap();
    server.reload();
    assert_eq!(write("bridge", 5), 204);
    assert_eq!([values(&server, "air,n=7/v"), values(&server, "air-7")], [["4"], ["5"]]);

    fs::write(&tokens, TOKENS.replace("write air*", "read air*")).unwrap();
    server.reload();
    assert_eq!(write("bridge", 6), 403);
    assert_eq!(values(&server, "air-7"), ["5"]);
}

#[test]
#[ignore = "needs Python with tests/requirements.txt"]
fn influxdatas_python_client_writes_over_tls() {
    let folder = tempfile::tempdir().unwrap();
    let [cert, key, tokens] = ["cert", "key", "tokens"].map(|name| folder.path().join(name));
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(&cert, identity.cert.pem()).unwrap();
    fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
    fs::write(&tokens, TOKENS).unwrap();
    let mut server = start(&[
        "--in-memory",
        "--tls-cert",
        text(&cert),
        "--tls-key",
        text(&key),
        "--tokens",
        text(&tokens),
    ]);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/influx_client.py");
    let url = format!("https://{}", server.address_of("serving HTTP"));
    let output = Command::new("python3")
        .args([script, &url, text(&cert), "token-of-the-bridge"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    server.url = server.url.replace("http", "https");
    let exported =
        rows(&server, &["export", "*", "--tls-ca", text(&cert)], &["series", "time", "value"]);
    let expected = [
        r"air,room=Old\ Town\,\ 2/n 2024-03-01T00:00:00Z 7",
        r"air,room=Old\ Town\,\ 2/pm10 2024-03-01T00:00:00Z 0.3",
        "air/good 2024-03-01T00:00:00Z 1",
        "air/pm2_5 2024-03-01T00:00:00Z 12.5",
    ];
    assert_eq!(exported, expected);
}
