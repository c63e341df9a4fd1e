//! Listing, exporting, backing up and verifying stored series.

use std::{fs, path::Path};

use crate::{
    calls::*,
    harness::{Server, proto::*, readings_of, run, text},
};

#[tokio::test]
async fn a_list_comes_in_pages_of_what_matches() {
    let server = Server::in_memory();
    let mut stub = server.stub();
    for name in ["a/3/PM10", "a/1/PM10", "a/1/NO2", "b/1/PM10", "a/2/PM10", "a"] {
        stub.append(append(name, 0, texts(&["1"]))).await.unwrap();
    }
    let (mut pages, mut page_token) = (Vec::new(), String::new());
    while pages.is_empty() || !page_token.is_empty() {
        let request = ListSeriesRequest { pattern: "a/*/PM10".into(), page_size: 2, page_token };
        let page = stub.list_series(request).await.unwrap().into_inner();
        pages.push(page.series.into_iter().map(|series| series.name).collect::<Vec<_>>());
        page_token = page.next_page_token;
    }
    assert_eq!(pages, [vec!["a/1/PM10", "a/2/PM10"], vec!["a/3/PM10"]]);
}

#[test]
fn series_are_listed_shown_exported_and_deleted() {
    let server = Server::in_memory();
    server.run_on(&["stream", "--series", "=cmd()", "--invalid-as-missing"], "-1.50\nERR\n").ok();
    server.run_on(&["stream", "--series", "roof"], "2.0\n").ok();
    let list = server.run(&["series", "list", "--format", "csv"]).ok();
    assert!(
        list.starts_with("series,length,present,") && list.contains("\n'=cmd(),2,1,"),
        "{list}"
    );
    assert!(server.run(&["series", "show", "roof"]).ok().contains("length   1"));
    assert_eq!(
        readings_of(&server.run(&["export", "=*"]).ok()),
        "series,position,time,value\n'=cmd(),1,,-1.5\n'=cmd(),2,,\n"
    );

    server.run(&["series", "delete", "roof", "rof"]).fails(1, r#"no series is named "rof""#);
    server.run(&["series", "delete", "roof"]).ok();
    server.run(&["export", "roof"]).fails(1, "no series matches");
}

#[tokio::test]
async fn a_backup_taken_during_writes_is_of_one_moment_and_opens() {
    let (server, folder) = (Server::in_memory(), tempfile::tempdir().unwrap());
    let mut stub = server.stub();
    let long: Vec<_> =
        (0..200_000).map(|at| (at % 11 != 0).then_some(at * 7_919 % 9_001)).collect();
    stub.append(append("long", 0, scaled(&long))).await.unwrap();
    let metadata = Some(Metadata { zone: "+01:00".into(), ..Metadata::default() });
    stub.append(AppendRequest {
        times: times(&[0, 7]),
        metadata,
        ..append("timed", 0, texts(&["1", "2"]))
    })
    .await
    .unwrap();
    // At any one moment "a" is as long as "z" or one longer, and "long" is copied between them.
    let writer = tokio::spawn(async move {
        for name in ["a", "z"].into_iter().cycle() {
            stub.append(append(name, 0, texts(&["1"]))).await.unwrap();
        }
    });
    let (copy, url) = (folder.path().join("copy"), server.url.clone());
    let path = text(&copy).to_owned();
    tokio::task::spawn_blocking(move || run(&["backup", &path, "--server", &url]).ok())
        .await
        .unwrap();
    writer.abort();
    server.run(&["backup", text(&copy)]).fails(1, "exists already");

    let restored = Server::on(&copy);
    let (a, z) =
        (stored(&restored.stub(), "a").await.len(), stored(&restored.stub(), "z").await.len());
    assert!(a == z || a == z + 1, "{a} and {z}");
    assert!(stored(&restored.stub(), "long").await == long);
    for command in [&["series", "show", "timed"][..], &["export", "timed"]] {
        assert_eq!(restored.run(command).ok(), server.run(command).ok());
    }
}

#[tokio::test]
async fn damage_is_named_and_what_is_intact_is_salvaged() {
    let folder = tempfile::tempdir().unwrap();
    let (data, saved) = (folder.path().join("data"), folder.path().join("saved"));
    let server = Server::on(&data);
    for name in ["first", "struck-by-lightning", "third"] {
        server.stub().append(append(name, 0, texts(&["1", "2"]))).await.unwrap();
    }
    run(&["verify", text(&data)]).fails(1, "another exceed process");
    assert!(server.terminate().0.success());
    assert!(run(&["verify", text(&data)]).ok().contains("no damage; 3 series, 6 readings"));

    let mut bytes = fs::read(data.join("exceed.db")).unwrap();
    let at = bytes.windows(9).position(|window| window == b"lightning").unwrap();
    bytes[at] ^= 1;
    fs::write(data.join("exceed.db"), &bytes).unwrap();
    run(&["serve", "--listen", "127.0.0.1:0", "--data", text(&data)])
        .fails(1, "batch 2: wrong checksum");
    let verified = run(&["verify", text(&data), "--salvage", text(&saved)]);
    assert!(
        verified.code == Some(1) && verified.stdout.contains("2 series, 4 readings"),
        "{verified:?}"
    );
    assert!(fs::read(data.join("exceed.db")).unwrap() == bytes);
    let export = "series,position,time,value\nfirst,1,,1\nfirst,2,,2\nthird,1,,1\nthird,2,,2\n";
    assert_eq!(readings_of(&Server::on(&saved).run(&["export", "*"]).ok()), export);
    run(&["verify", text(folder.path())]).fails(1, "not an exceed data folder");
}

/// The fixture was left by a killed server. It has chunks, a log with every kind of record, and
/// an unfinished write-ahead log. Never write it again: a new format adds a new fixture.
#[tokio::test]
async fn a_folder_of_format_1_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    for file in
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1")).unwrap()
    {
        let file = file.unwrap();
        fs::write(folder.path().join(file.file_name()), fs::read(file.path()).unwrap()).unwrap();
    }
    let server = Server::on(folder.path());
    let list = server.run(&["series", "list", "--format", "csv"]).ok();
    let without_ids: Vec<_> =
        list.lines().skip(1).map(|line| line.rsplitn(3, ',').last().unwrap()).collect();
    let expected = [
        "untimed,5,4,,,,,,,,",
        "Żary/PM10,4,3,2024-03-31T01:00:00+01:00,2024-03-31T05:00:00+02:00,µg/m³,Żary,PM10,1 h,Europe/Warsaw,end",
    ];
    assert_eq!(without_ids, expected);
    let widest = crate::oracle::WIDEST;
    assert_eq!(
        stored(&server.stub(), "untimed").await,
        [Some(-widest), None, Some(widest), Some(4_500_000_000), Some(1)]
    );
    assert_eq!(
        stored(&server.stub(), "Żary/PM10").await,
        [Some(50_500_000_000), None, Some(-300_000_000), Some(61_000_000_000)]
    );
}
