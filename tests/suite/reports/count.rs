use super::{EXAMPLE, Folder, pick};
use crate::harness::{Server, run};

const TOTALS: [&str; 3] = ["above", "valid", "expected"];

#[test]
fn readings_are_counted_unless_a_period_is_named() {
    let folder = Folder::new();
    let file = folder.hourly("pm10", &[&["50.1"; 24][..], &["90"; 17]].concat());
    let count =
        |flags: &[&str]| pick(&[&["count", &file, "--above", "50"], flags].concat(), &TOTALS);
    assert_eq!(count(&[]), ["41 41 "]);
    assert_eq!(count(&["--per", "day"]), ["1 1 2"]);
    assert_eq!(count(&["--per", "day", "--capture", "70"]), ["2 2 2"]);
    assert_eq!(count(&["--to", "2024-01-01"]), ["24 24 "]);
    assert_eq!(count(&["--from", "2024-01-02", "--to", "2024-01-02T03:00"]), ["3 3 "]);
    assert_eq!(count(&["--per", "day", "--from", "2024-02", "--to", "2024-02"]), ["0 0 29"]);
    assert_eq!(pick(&["count", &file, "--above", "-1"], &["above"]), ["41"]);
}

#[test]
fn the_highest_count_comes_first_under_the_promised_columns() {
    let csv = run(&["count", EXAMPLE, "--above", "50", "--format", "csv"]).ok();
    assert!(
        csv.starts_with(
            "series,above,valid,expected,station,pollutant,unit\nFoundry Road/PM10/1d,88,363,"
        ),
        "{csv}"
    );
}

#[test]
fn the_mean_across_stations_is_listed_with_how_many_it_is_made_of() {
    let folder = Folder::new();
    let rows = "date,station,pm10\n2024-03-13,a,40\n2024-03-13,b,61\n2024-03-14,a,40\n2024-03-14,b,60\n2024-03-15,b,51\n";
    let file = folder.write("long.csv", rows);
    let args = ["count", &file, "--above", "50", "--per", "day", "--across", "mean"];
    assert_eq!(pick(&args, &["series", "above", "valid"]), ["mean 2 3"]);
    let listed =
        pick(&[&args[..], &["--list"]].concat(), &["start", "mean", "present", "expected"]);
    assert_eq!(listed, ["2024-03-13 50.5 2 2", "2024-03-15 51 1 2"]);
}

#[test]
fn months_are_counted_by_their_mean() {
    let args = ["count", EXAMPLE, "--above", "50", "--per", "month", "--station", "Foundry Road"];
    let months = pick(&[&args[..], &["--list=all"]].concat(), &["start", "expected", "above"]);
    assert!(months.len() == 12 && months[1].starts_with("2024-02 29 "), "{months:?}");
    let above = months.iter().filter(|month| month.ends_with(" 1")).count();
    assert!(above > 0 && pick(&args, &TOTALS) == [format!("{above} 12 12")], "{months:?}");
}

#[test]
fn stored_series_give_what_their_file_gives() {
    let server = Server::in_memory();
    server.run(&["import", EXAMPLE]).ok();
    for args in [&["count", "--above", "50", "--per", "day"][..], &["report", "--norm", "eu-2008"]]
    {
        let stored = server.run(&[args, &["--series", "*/PM10/*"]].concat()).ok();
        assert_eq!(stored, run(&[args, &[EXAMPLE]].concat()).ok());
        server.run(&[args, &["--series", "x*"]].concat()).fails(1, "no series matches \"x*\"");
        server
            .run(&[args, &["--series", "*", "--unit", "ppb"]].concat())
            .fails(2, "--unit is for files");
    }
}

#[test]
fn a_question_that_has_no_answer_is_refused() {
    let folder = Folder::new();
    let count =
        |file: &str, flags: &[&str]| run(&[&["count", file, "--above", "50"], flags].concat());
    count(EXAMPLE, &["--per", "hour"])
        .fails(1, "needs readings of 1 h or less, and these are of 1 d");
    count(EXAMPLE, &["--from", "2024-02-02", "--to", "2024-02-01"])
        .fails(2, "--to must not be before");
    count(EXAMPLE, &["--to", "01/02/2024"]).fails(2, "such as 2024-03-01");
    let mixed = folder.hourly("pm10,no2", &["1,2"; 3]);
    count(&mixed, &["--across", "mean"]).fails(1, "their pollutants differ");
}
