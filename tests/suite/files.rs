//! Reading agencies' files, through the command line. The reader's own tests are in `src/import`.

use std::{fs, path::Path};

use crate::harness::{Ran, run, shared, text};

pub fn fixture(name: &str) -> String {
    text(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/files").join(name)).to_owned()
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Writes a file and returns its path.
    pub fn file(&self, name: &str, content: &str) -> String {
        let path = self.0.path().join(name);
        fs::write(&path, content).unwrap();
        text(&path).to_owned()
    }
}

/// The arguments are parted by spaces.
fn count(file: &str, arguments: &str) -> Ran {
    let fixed = ["count", file, "--format", "csv"];
    run(&fixed.into_iter().chain(arguments.split(' ')).collect::<Vec<_>>())
}

/// "above/valid", summed over all series.
#[track_caller]
fn total(ran: Ran) -> String {
    let output = ran.ok();
    let rows: Vec<_> =
        csv::Reader::from_reader(output.as_bytes()).records().map(Result::unwrap).collect();
    let sum =
        |column: usize| rows.iter().map(|row| row[column].parse::<u64>().unwrap()).sum::<u64>();
    format!("{}/{}", sum(1), sum(2))
}

#[test]
fn wide_and_long_files_are_counted() {
    assert_eq!(total(count(&fixture("wide.csv"), "--above 50")), "3/5");
    assert_eq!(total(count(&fixture("wide.csv"), "--above 50 --station XxPark")), "1/2");
    assert_eq!(total(count(&fixture("long.csv"), "--above 200 --pollutant no2")), "1/2");
}

#[test]
fn each_refusal_names_the_flag_that_settles_it() {
    let folder = Folder::new();
    for (content, flag, expected) in [
        ("date,pm10\n01/02/2024,60\n01/03/2024,20\n", "--date-order dmy", "1/2"),
        ("date,pm10\n2024-03-01,60\n2024-03-02,6O.5\n", "--skip-invalid", "1/1"),
        ("date,pm10\n2024-03-01,60\n2024-03-02,off\n", "--missing off", "1/1"),
        ("date;pm10\n2024-03-01;1,234\n2024-03-02;870\n", "--decimal comma", "1/2"),
        ("wo,date,pm10\nA,2024-03-01,60\nB,2024-03-01,20\n", "--station-column wo", "1/2"),
        ("t,pm10\n1709251200,60\n1709254800,20\n", "--time-column t", "1/2"),
        ("time,pm10\n2024-11-03 01:00,60\n2024-11-03 01:00,20\n", "--zone America/Denver", "1/2"),
    ] {
        let file = folder.file("awkward.csv", content);
        count(&file, "--above 50").fails(1, flag.split(' ').next().unwrap());
        assert_eq!(total(count(&file, &format!("--above 50 {flag}"))), expected, "{flag}");
    }
}

#[test]
fn negative_arguments_need_no_equals_sign() {
    let folder = Folder::new();
    let file = folder.file("a.csv", "time,pm10\n2024-03-01T03:00Z,60\n2024-03-01T06:00Z,-200\n");
    assert!(count(&file, "--above 50").stderr.contains("--missing=-200"));
    assert_eq!(
        total(count(&file, "--above 50 --missing -200 --zone -05:00 --to 2024-02-29")),
        "1/1"
    );
}

#[test]
fn names_from_a_file_stay_text() {
    let folder = Folder::new();
    let file = folder.file("a.csv", "date,=1+1,\u{1b}[31mRed\n2024-03-01,60,20\n");
    let rows = run(&["import", "--dry-run", &file, "--format", "csv"]).ok();
    assert!(rows.contains("\n'=1+1/value/1d,'=1+1,"), "{rows}");
    let table = run(&["import", "--dry-run", &file, "--column", "3"]).ok();
    assert!(table.contains("Red") && !table.contains('\u{1b}'), "{table}");
}

#[test]
fn a_path_that_is_no_file_is_refused() {
    count(&fixture("absent.csv"), "--above 50").fails(1, "absent.csv: cannot be read");
    count(&fixture(""), "--above 50").fails(1, "folder");
}

#[test]
#[ignore = "needs the real data"]
fn real_and_awkward_files_give_the_known_counts() {
    let cases = fs::read_to_string(shared().join("cases/files.tsv")).unwrap();
    assert!(cases.lines().count() > 1);
    for case in cases.lines().skip(1) {
        let [file, arguments, expected] = case.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{case}")
        };
        let ran = count(text(&shared().join(file)), &arguments.replace('"', ""));
        match expected.strip_prefix("refused: ") {
            Some(mention) => ran.fails(1, mention),
            None => assert_eq!(total(ran), expected, "{case}"),
        }
    }
}

#[test]
#[ignore = "needs the real data"]
fn a_workbook_and_the_csv_saved_from_it_hold_the_same_readings() {
    let server = crate::harness::Server::in_memory();
    let import = |name: &str| {
        let path = shared().join("data").join(name);
        server.run(&["import", text(&path), "--pollutant", "PM10", "--format", "csv"]).ok()
    };
    import("gios_2017_PM10_24g.xlsx");
    let again = import("gios_2017_PM10_24g_excel_saved.csv");
    let added: Vec<_> = again.lines().skip(1).map(|line| line.split(',').nth(1).unwrap()).collect();
    assert_eq!(added, ["0"; 166]);
}
