use super::{EXAMPLE, Folder, RANKS, pick};
use crate::harness::run;

#[test]
fn the_catalogue_is_listed_with_its_marks() {
    let rules = pick(&["norms"], &["norm", "pollutant", "period", "limit", "allowed", "sourcing"]);
    for rule in
        ["eu-2008 PM10 day 50 35 A", "uk SO2 15 minutes 266 35 B", "us-2024 O3 day-max-8h 0.070  A"]
    {
        assert!(rules.contains(&rule.to_owned()), "{rule}");
    }
    assert!(run(&["norms", "eu-2008"]).ok().contains("Directive 2008/50/EC"));
}

#[test]
fn a_copy_of_a_norm_gives_its_results_however_it_is_saved() {
    let (folder, toml) = (Folder::new(), run(&["norms", "eu-2008", "--toml"]).ok());
    let utf16: Vec<u8> =
        format!("\u{feff}{toml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = encoding_rs::WINDOWS_1252.encode(&toml.replace('\n', "\r\n")).0.into_owned();
    let report = |norm: &str| run(&["report", EXAMPLE, "--norm", norm, "--format", "csv"]).ok();
    for bytes in [toml.into_bytes(), utf16, windows] {
        assert_eq!(report(&folder.write("copy.toml", bytes)), report("eu-2008"));
    }
}

#[test]
fn rules_that_differ_only_in_their_statistic_are_told_apart() {
    let rows = pick(&["report", EXAMPLE, "--norm", RANKS, "--station", "Old Town"], &["statistic"]);
    assert!(rows.contains(&"36th highest".into()) && rows.contains(&"90.4 percentile".into()));
    let table = run(&["report", EXAMPLE, "--norm", RANKS]).ok();
    assert!(table.lines().take(13).any(|line| line.contains("90.4 percentile")), "{table}");
}

#[test]
fn a_bad_norm_is_refused_by_its_file_and_line_before_any_data_is_read() {
    let folder = Folder::new();
    let bad =
        folder.write("mine.toml", std::fs::read_to_string(RANKS).unwrap().replace("36th", "36ish"));
    let report = |norm: &str| run(&["report", "absent.csv", "--norm", "uk", "--norm", norm]);
    report(&bad).fails(1, "mine.toml: line 9: expected a statistic");
    report(&folder.path("absent.toml")).fails(1, "absent.toml");
    report(&folder.write("large.toml", [b'#'; 200_000])).fails(1, "at most 65536 bytes");
    report("eu2008").fails(2, "there are eu-2008, eu-2008-alert,");
}
