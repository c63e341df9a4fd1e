//! `exceed import`.

use crate::{
    files::{Folder, fixture},
    harness::{Ran, Server, run},
};

const FIRST: &str = "site,date,pm10\nA,2024-03-01,10\nA,2024-03-02,20\nA,2024-03-03,30\n";
const SUMMARY: &str = "series,added,unchanged,replaced,withdrawn\n";

fn import(server: &Server, args: &[&str]) -> Ran {
    server.run(&[&["import", "--format", "csv"], args].concat())
}

/// Every stored value, in the order of series and time.
fn stored(server: &Server) -> Vec<String> {
    let exported = server.run(&["export", "*"]).stdout;
    exported.lines().skip(1).map(|line| line.split(',').nth(3).unwrap().to_owned()).collect()
}

#[test]
fn a_dry_run_shows_what_was_detected_and_needs_no_server() {
    let wide = fixture("wide.csv");
    let shown = run(&["import", "--dry-run", &wide]).ok();
    for fact in ["semicolons", "GIOŚ", "wide", "dmy", "3 from line 6", "XxPark/PM10/1d"] {
        assert!(shown.contains(fact), "{fact} is not in {shown}");
    }
    let rows = run(&["import", "--dry-run", &fixture("long.csv"), "--format", "csv"]).ok();
    let expected = "series,station,pollutant,unit,step,zone,stamps,first,last,readings,missing,file,layout\n\
        North/NO2/1h,North,NO2,µg/m³,1 h,UTC+01:00,start,2024-01-13 00:00,2024-01-13 01:00,2,1,";
    assert!(rows.starts_with(expected), "{rows}");
}

#[test]
fn importing_twice_changes_nothing_and_survives_a_restart() {
    let (data, wide) = (tempfile::tempdir().unwrap(), fixture("wide.csv"));
    let first = import(&Server::on(data.path()), &[&wide, "--prefix", "pl/"]).ok();
    assert_eq!(first, format!("{SUMMARY}pl/XxPark/PM10/1d,2,0,0,0\npl/XxRynek/PM10/1d,3,0,0,0\n"));
    let server = Server::on(data.path());
    let second = import(&server, &[&wide, "--prefix", "pl/"]).ok();
    assert_eq!(second, format!("{SUMMARY}pl/XxPark/PM10/1d,0,2,0,0\npl/XxRynek/PM10/1d,0,3,0,0\n"));
    assert_eq!(stored(&server), ["20", "50.1", "61.5", "50", "72.25"]);
}

#[test]
fn an_import_that_stopped_part_way_is_finished_by_running_it_again() {
    let (server, folder) = (Server::in_memory(), Folder::new());
    import(&server, &[&folder.file("part.csv", "site,date,pm10\nA,2024-03-02,20\n")]).ok();
    let rest = import(&server, &[&folder.file("all.csv", FIRST)]).ok();
    assert_eq!(rest, format!("{SUMMARY}A/PM10/1d,2,1,0,0\n"));
    assert_eq!(stored(&server), ["10", "20", "30"]);
}

#[test]
fn changed_values_are_listed_and_need_replace() {
    let (server, folder) = (Server::in_memory(), Folder::new());
    import(&server, &[&folder.file("first.csv", FIRST)]).ok();
    let revised =
        folder.file("revised.csv", &format!("{}0,2024-03-01,5\n", FIRST.replace(",30", ",31.5")));
    let refused = import(&server, &[&revised]);
    refused.fails(1, "--replace");
    refused.fails(1, "A/PM10/1d at 2024-03-03: stored 30, now 31.5");
    assert_eq!(refused.stdout, "series,time,stored,new\nA/PM10/1d,2024-03-03,30,31.5\n");
    assert_eq!(stored(&server), ["10", "20", "30"]);

    let replaced = import(&server, &[&revised, "--replace"]).ok();
    assert_eq!(replaced, format!("{SUMMARY}0/PM10/1d,1,0,0,0\nA/PM10/1d,0,2,1,0\n"));
    assert_eq!(stored(&server), ["5", "10", "20", "31.5"]);
}

#[test]
fn a_change_is_seen_at_either_end_of_an_hour_ending_series() {
    let (server, folder) = (Server::in_memory(), Folder::new());
    let hours = |a, b| format!("site,time,pm10\nA,2024-03-01 23:00,{a}\nA,2024-03-01 24:00,{b}\n");
    import(&server, &[&folder.file("first.csv", &hours(1, 2))]).ok();
    import(&server, &[&folder.file("second.csv", &hours(3, 4))]).fails(1, "2 stored values");
}

#[test]
fn a_blank_withdraws_a_stored_value_only_with_replace() {
    let (server, folder) = (Server::in_memory(), Folder::new());
    let (full, gappy) =
        (folder.file("full.csv", FIRST), folder.file("gappy.csv", &FIRST.replace(",30", ",")));
    import(&server, &[&gappy]).ok();
    import(&server, &[&full]).ok();
    let kept = import(&server, &[&gappy]);
    assert!(kept.stderr.contains("kept 1 stored value"), "{kept:?}");
    assert_eq!(stored(&server), ["10", "20", "30"]);

    assert_eq!(
        import(&server, &[&gappy, "--replace"]).ok(),
        format!("{SUMMARY}A/PM10/1d,0,2,0,1\n")
    );
    assert_eq!(stored(&server), ["10", "20", ""]);
    import(&server, &[&full]).fails(1, "stored missing, now 30");
}

#[test]
fn a_refused_file_stores_nothing_of_any_file() {
    let (server, folder) = (Server::in_memory(), Folder::new());
    let bad = folder.file("bad.csv", "site,date,pm10\nB,2024-03-01,1\nB,2024-03-02,6O.5\n");
    import(&server, &[&folder.file("good.csv", FIRST), &bad]).fails(1, "bad.csv, line 3, column 3");
    assert_eq!(stored(&server), [""; 0]);
}

#[test]
fn a_later_import_may_add_a_unit_but_not_contradict_one() {
    let (server, folder) = (Server::in_memory(), Folder::new());
    let gas = folder.file("gas.csv", &FIRST.replace("pm10", "no2"));
    import(&server, &[&gas]).ok();
    import(&server, &[&gas, "--unit", "ppb"]).ok();
    import(&server, &[&gas]).ok();
    let other = folder.file("other.csv", FIRST);
    import(&server, &[&other, &gas, "--unit", "ug/m3"]).fails(1, "unit \"ppb\"");
    assert_eq!(stored(&server).len(), 3);
}

#[test]
fn a_summer_file_joins_the_series_of_a_winter_file() {
    let (server, folder) = (Server::in_memory(), Folder::new());
    let winter = folder.file("winter.csv", "site,time,pm10\nA,2024-01-01T10:00+01:00,1\n");
    let summer = folder.file("summer.csv", "site,time,pm10\nA,2024-07-01T10:00+02:00,2\n");
    import(&server, &[&winter, "--zone", "Europe/Warsaw"]).ok();
    assert_eq!(import(&server, &[&summer]).stderr, "");
    assert!(server.run(&["export", "*"]).ok().contains("2024-07-01T10:00:00+02:00,2"));
}

#[test]
fn a_token_imports_only_under_its_prefix() {
    let folder = Folder::new();
    let secret = "0123456789abcdef0123456789abcdef";
    let server = Server::start(&[
        "--in-memory",
        "--tokens",
        &folder.file("tokens", &format!("{secret} write pl/*")),
    ]);
    let (file, token) = (folder.file("a.csv", FIRST), folder.file("token", secret));
    import(&server, &[&file, "--token-file", &token]).fails(1, "A/PM10/1d");
    let stored = import(&server, &[&file, "--token-file", &token, "--prefix", "pl/"]).ok();
    assert_eq!(stored, format!("{SUMMARY}pl/A/PM10/1d,3,0,0,0\n"));
}

#[test]
fn no_connection_is_exit_code_two() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    run(&["import", &fixture("wide.csv"), "--server", &format!("http://{closed}")])
        .fails(2, "no connection");
}
