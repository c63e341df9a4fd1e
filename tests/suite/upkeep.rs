//! Invalidating, trimming and correcting stored series, their history, and copies of all that.

use std::{fs, path::Path};

use tonic::Code;

use crate::{
    calls::*,
    harness::{Server, proto::*, refusal, run, text},
};

const ROOF: &str = "roof/PM10/1h";
const DAY: [&str; 6] = ["invalidate", ROOF, "--from", "2024-03-01", "--to", "2024-03-01"];

/// Three days in Warsaw at 60, 70 and 20, with stamps that close their hours.
fn import_roof(server: &Server, folder: &Path, flags: &[&str]) -> String {
    let start: jiff::civil::DateTime = "2024-03-01T00:00".parse().unwrap();
    let row = |hour: i64| {
        let stamp = start + jiff::Span::new().hours(hour + 1);
        format!("{stamp},{}\n", [60, 70, 20][hour as usize / 24])
    };
    let path = folder.join("roof.csv");
    fs::write(&path, format!("time,PM10\n{}", (0..72).map(row).collect::<String>())).unwrap();
    let import = ["import", text(&path), "--zone", "Europe/Warsaw", "--stamps", "end"];
    server.run(&[&import, flags, &["--format", "csv"]].concat()).ok()
}

/// The chosen columns of a command's rows, whose cells have no commas.
fn columns(server: &Server, command: &[&str], names: &[&str]) -> Vec<String> {
    let csv = server.run(&[command, &["--format", "csv"]].concat()).ok();
    let rows: Vec<Vec<&str>> = csv.lines().map(|line| line.split(',').collect()).collect();
    let at = |name| rows[0].iter().position(|it| it == name).unwrap();
    let picked = |row: &Vec<&str>| Vec::from_iter(names.iter().map(|it| row[at(it)])).join(",");
    rows[1..].iter().map(picked).collect()
}

fn days_over(server: &Server) -> String {
    let count = ["count", "--series", ROOF, "--above", "50", "--per", "day"];
    columns(server, &count, &["above", "valid"]).remove(0)
}

fn history(server: &Server, series: &str, names: &[&str]) -> Vec<String> {
    columns(server, &["series", "history", series], names)
}

fn day(server: &Server, flags: &[&str]) -> String {
    server.run(&[&DAY, flags].concat()).ok()
}

#[test]
fn an_invalidated_day_is_in_no_count_until_it_is_undone() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    let server = Server::on(&data);
    import_roof(&server, folder.path(), &[]);
    assert!(day(&server, &["--dry-run"]).starts_with("would invalidate 24 readings"));
    assert_eq!(days_over(&server), "2,3");
    assert_eq!(
        day(&server, &["--reason", "=inlet blocked"]),
        "invalidated 24 readings from 2024-03-01T00:00:00+01:00 up to 2024-03-02T00:00:00+01:00\n"
    );
    assert!(day(&server, &["--reason", "=inlet blocked"]).starts_with("invalidated 0 readings"));
    drop(server);

    let server = Server::on(&data);
    for flags in [&[][..], &["--replace"]] {
        assert!(import_roof(&server, folder.path(), flags).ends_with(",0,72,0,0\n"));
    }
    assert_eq!(days_over(&server), "1,2");
    assert_eq!(columns(&server, &["series", "list"], &["present", "invalidated"]), ["48,24"]);
    let exported = columns(&server, &["export", ROOF], &["value", "raw_value", "invalid_reason"]);
    assert_eq!(exported[23..25], [",60,'=inlet blocked", "70,,"]);
    assert!(day(&server, &["--undo"]).starts_with("restored 24 readings"));
    assert_eq!(days_over(&server), "2,3");
    assert_eq!(
        history(&server, ROOF, &["action", "from", "readings", "reason"]),
        [
            "invalidate,2024-03-01T00:00:00+01:00,24,'=inlet blocked",
            "undo,2024-03-01T00:00:00+01:00,24,"
        ]
    );
}

#[test]
fn metadata_is_corrected_and_old_readings_are_trimmed() {
    let (server, folder) = (Server::in_memory(), tempfile::tempdir().unwrap());
    import_roof(&server, folder.path(), &[]);
    server.run(&["series", "set", ROOF, "--unit", "mg/m3", "--reason", "forgotten"]).ok();
    let trim = ["series", "trim", ROOF, "--before"];
    let trim = |flags: &[&str]| server.run(&[&trim, flags].concat());
    assert!(trim(&["2024-03-02", "--dry-run"]).ok().starts_with("would delete 24 readings"));
    assert!(trim(&["2024-03-02"]).ok().starts_with("deleted 24 readings"));
    trim(&["2025"]).fails(1, "delete the series instead");
    assert_eq!(days_over(&server), "1,2");
    server.run(&["series", "set", ROOF, "--unset", "step"]).ok();
    assert_eq!(
        history(&server, ROOF, &["action", "readings", "reason", "change"]),
        ["set,,forgotten,unit: µg/m³ to mg/m³", "trim,24,,", "set,,,step: 1 h to none"]
    );
}

#[test]
fn a_request_that_makes_no_sense_is_refused_with_its_cause() {
    let (server, folder) = (Server::in_memory(), tempfile::tempdir().unwrap());
    import_roof(&server, folder.path(), &[]);
    server.run_on(&["stream", "--series", "plain"], "1.5\n").ok();
    let long = "x".repeat(301);
    for (command, code, message) in [
        (&DAY[..], 2, "--reason"),
        (&[&DAY[..], &["--reason", " "]].concat(), 1, "needs a reason"),
        (&[&DAY[..], &["--reason", &long]].concat(), 2, "the limit is 300"),
        (&["invalidate", ROOF, "--reason", "all"], 2, "--from"),
        (&["invalidate", ROOF, "--from", "2025", "--to", "2024", "--undo"], 2, "--to must be"),
        (&["invalidate", "plain", "--undo"], 1, "needs a timed series"),
        (&["invalidate", "absent", "--undo"], 1, "no series is named"),
        (&["series", "set", ROOF], 2, "--unit"),
        (&["series", "set", ROOF, "--step", "1h", "--unset", "step"], 2, "contradicts"),
    ] {
        server.run(command).fails(code, message);
    }
    assert_eq!(history(&server, ROOF, &["action"]), [""; 0]);
}

fn put(seconds: &[i64], values: &[&str], replace: bool) -> AppendRequest {
    AppendRequest { times: times(seconds), replace, ..append("s", 0, texts(values)) }
}

fn invalidate(start: i64, end: i64) -> InvalidateRequest {
    let time_range = Some(TimeRange { start: at(start), end: at(end) });
    InvalidateRequest { series: "s".into(), time_range, reason: "wet".into(), ..Default::default() }
}

#[tokio::test]
async fn each_operation_needs_its_right_and_the_history_names_the_token() {
    let folder = tempfile::tempdir().unwrap();
    let [sensor, steward, admin] = ["append", "write", "admin"].map(|it| format!("{it:-<16}"));
    let tokens = folder.path().join("tokens");
    let rights = format!("{sensor} append *\n{steward} write *\n{admin} admin *\n");
    fs::write(&tokens, format!("{rights}{steward} name the steward\n{admin} name root\n")).unwrap();
    let server = Server::start(&["--in-memory", "--tokens", text(&tokens)]);
    let mut stub = server.stub();
    stub.append(with_token(&sensor, put(&[0, 1, 2], &["1", "2", "3"], false))).await.unwrap();
    let trim = TrimSeriesRequest { series: "s".into(), before: at(1), ..Default::default() };
    let metadata = Some(Metadata { unit: "ppb".into(), ..Metadata::default() });
    let set = SetMetadataRequest { series: "s".into(), metadata, ..Default::default() };
    for status in [
        stub.invalidate(with_token(&sensor, invalidate(0, 1))).await.unwrap_err(),
        stub.trim_series(with_token(&steward, trim.clone())).await.unwrap_err(),
        stub.set_metadata(with_token(&steward, set.clone())).await.unwrap_err(),
    ] {
        assert_eq!(status.code(), Code::PermissionDenied);
    }
    stub.invalidate(with_token(&steward, invalidate(0, 1))).await.unwrap();
    for second in [2, 1] {
        stub.append(with_token(&steward, put(&[second], &["9"], true))).await.unwrap();
    }
    let metadata = Some(Metadata { station: "roof".into(), ..Metadata::default() });
    let declaring = AppendRequest { metadata, ..put(&[3], &["4"], false) };
    stub.append(with_token(&sensor, declaring)).await.unwrap();
    stub.trim_series(with_token(&admin, trim)).await.unwrap();
    stub.set_metadata(with_token(&admin, set)).await.unwrap();

    let request = with_token(&sensor, ReadHistoryRequest { series: "s".into() });
    let mut pieces = stub.read_history(request).await.unwrap().into_inner();
    let entries = pieces.message().await.unwrap().unwrap().entries;
    let found: Vec<_> =
        entries.iter().map(|it| (it.action(), &*it.token, it.reading_count)).collect();
    let expected = [
        (HistoryAction::Invalidate, "the steward", 1),
        (HistoryAction::Correct, "the steward", 2),
        (HistoryAction::Declare, "token on line 1", 0),
        (HistoryAction::Trim, "root", 1),
        (HistoryAction::Set, "root", 0),
    ];
    assert_eq!(found, expected);
    assert_eq!((entries[1].start, entries[1].end), (at(1), at(2)));
    assert!(entries.iter().all(|it| it.time.unwrap().seconds > 1_700_000_000));
}

#[tokio::test]
async fn a_client_of_format_1_gets_its_backup_until_an_operation_would_be_lost() {
    let (server, folder) = (Server::in_memory(), tempfile::tempdir().unwrap());
    let mut stub = server.stub();
    let format = async |max_format_version| {
        let mut pieces = server.stub().backup(BackupRequest { max_format_version }).await?;
        Ok::<_, tonic::Status>(pieces.get_mut().message().await?.unwrap())
    };
    stub.append(put(&[0, 1], &["1", "2"], false)).await.unwrap();
    let plain = format(2).await.unwrap();
    assert_eq!(plain.format_version, 1);
    for value in ["3", "2"] {
        stub.append(put(&[1], &[value], true)).await.unwrap();
    }
    assert_eq!(format(0).await.unwrap(), plain);
    assert_eq!(format(2).await.unwrap().format_version, 2);
    stub.invalidate(invalidate(0, 1)).await.unwrap();
    let status = format(0).await.unwrap_err();
    assert_eq!(refusal(&status), (Code::FailedPrecondition, "FORMAT_TOO_OLD".into()));

    let (copy, saved) = (folder.path().join("copy"), folder.path().join("saved"));
    server.run(&["backup", text(&copy)]).ok();
    let verified = run(&["verify", text(&copy), "--salvage", text(&saved)]).ok();
    assert!(verified.contains("no damage; 1 series, 2 readings"), "{verified}");
    let restored = Server::on(&saved);
    for command in [&["series", "history", "s"][..], &["export", "s"]] {
        assert_eq!(restored.run(command).ok(), server.run(command).ok());
    }
}

#[tokio::test]
async fn an_export_of_several_series_imports_as_the_same_series() {
    let (server, folder) = (Server::in_memory(), tempfile::tempdir().unwrap());
    import_roof(&server, folder.path(), &[]);
    day(&server, &["--reason=-5 °C, \"iced\";=inlet"]);
    let mut stub = server.stub();
    let step = Some(prost_types::Duration { seconds: 0, nanos: 500_000_000 });
    let metadata = Some(Metadata { step, zone: "-03:30".into(), ..Metadata::default() });
    let odd = put(&[0, 1, 2, 9], &["-999", "", "1.234", ""], false);
    stub.append(AppendRequest { series: "=air,a=1/pm".into(), metadata, ..odd }).await.unwrap();
    stub.append(put(&[0, 1], &["1", "2"], false)).await.unwrap();
    stub.invalidate(invalidate(0, 2)).await.unwrap();
    let export = server.run(&["export", "*"]).ok();
    stub.append(append("untimed", 0, texts(&["1"]))).await.unwrap();
    let file = folder.path().join("export.csv");
    fs::write(&file, server.run(&["export", "*"]).ok()).unwrap();

    let other = Server::in_memory();
    let imported = other.run(&["import", text(&file)]);
    assert!(imported.stderr.contains(r#"left out "untimed""#), "{imported:?}");
    assert_eq!(other.run(&["export", "*"]).ok(), export);
    let report = ["report", "--norm", "eu-2008", "--format", "csv"];
    let verdicts = server.run(&[&report[..], &["--series", "*"]].concat()).ok();
    assert_eq!(other.run(&[&report[..], &["--series", "*"]].concat()).ok(), verdicts);
    assert_eq!(run(&[&report[..], &[text(&file)]].concat()).ok(), verdicts);
}

#[test]
fn importing_an_export_never_erases_a_raw_value() {
    let (server, folder) = (Server::in_memory(), tempfile::tempdir().unwrap());
    import_roof(&server, folder.path(), &[]);
    day(&server, &["--reason", "wet"]);
    let (export, file) = (server.run(&["export", "*"]).ok(), folder.path().join("export.csv"));
    let import = |content: &str, flags: &[&str]| {
        fs::write(&file, content).unwrap();
        server.run(&[&["import", text(&file)], flags].concat())
    };
    for content in [export.clone(), export.replace(",60,wet,", ",,,")] {
        import(&content, &["--replace"]).ok();
        assert_eq!(server.run(&["export", "*"]).ok(), export);
    }
    assert_eq!(history(&server, ROOF, &["action"]), ["invalidate"]);

    day(&server, &["--undo"]);
    import(&export, &[]).fails(0, "kept 24 stored values");
    assert_eq!(days_over(&server), "2,3");
    import(&export, &["--replace"]).ok();
    assert_eq!(server.run(&["export", "*"]).ok(), export);
    import(&export.replace(",,60,wet,", ",61,60,wet,"), &[]).fails(1, "line 2, column 4");
}

/// The fixture was left by a killed server. It has every kind of record that format 2 added, in
/// chunks or in the log. Never write it again: a new format adds a new fixture.
#[test]
fn a_folder_of_format_2_opens_whole() {
    let folder = copy_of_fixture("format-2");
    let server = Server::on(folder.path());
    let names = ["time", "value", "raw_value", "invalid_reason", "unit"];
    let expected = [
        "2024-03-01T02:00:00+01:00,,21,inlet blocked,µg/m³",
        "2024-03-01T03:00:00+01:00,30,,,µg/m³",
        "2024-03-01T04:00:00+01:00,40,,,µg/m³",
        "2024-03-01T05:00:00+01:00,,50,zdjęty,µg/m³",
    ];
    assert_eq!(columns(&server, &["export", "*"], &names), expected);
    let expected = [
        "invalidate,steward,3,inlet blocked,",
        "correct,steward,1,,",
        "trim,steward,1,too old,",
        "set,steward,,,unit: mg/m³ to µg/m³",
        "undo,steward,1,,",
        "invalidate,steward,1,zdjęty,",
    ];
    let names = ["action", "token", "readings", "reason", "change"];
    assert_eq!(history(&server, ROOF, &names), expected);
}

#[test]
fn a_folder_of_format_1_moves_to_format_2_with_its_first_invalidation() {
    let folder = copy_of_fixture("format-1");
    let version = || fs::read(folder.path().join("exceed.mark")).unwrap()[8];
    let server = Server::on(folder.path());
    server.run_on(&["stream", "--series", "new"], "1.5\n").ok();
    let export = server.run(&["export", "*"]).ok();
    assert_eq!(version(), 1);
    server.run(&["invalidate", "Żary/PM10", "--from", "2024", "--reason", "wet"]).ok();
    drop(server);
    assert_eq!(version(), 2);
    let server = Server::on(folder.path());
    assert!(server.run(&["invalidate", "Żary/PM10", "--undo"]).ok().starts_with("restored 3"));
    assert_eq!(server.run(&["export", "*"]).ok(), export);
}

pub fn copy_of_fixture(name: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
    for file in fs::read_dir(fixture).unwrap().map(Result::unwrap) {
        fs::write(folder.path().join(file.file_name()), fs::read(file.path()).unwrap()).unwrap();
    }
    folder
}
