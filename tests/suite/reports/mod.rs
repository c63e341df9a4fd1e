//! The commands `count`, `report` and `norms`.

mod count;
mod norms;
mod page;
mod published;
mod report;

use std::collections::HashMap;

use tempfile::TempDir;

use crate::harness::{run, text};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/made-up-pm10.csv");
const RANKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/ranks.toml");

type Row = HashMap<String, String>;

fn rows(csv: &str) -> Vec<Row> {
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
}

/// The `columns` of each row that a command prints as CSV, joined by spaces.
fn pick(args: &[&str], columns: &[&str]) -> Vec<String> {
    let rows = rows(&run(&[args, &["--format", "csv"]].concat()).ok());
    rows.iter()
        .map(|row| columns.iter().map(|&column| &*row[column]).collect::<Vec<_>>().join(" "))
        .collect()
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> String {
        text(&self.0.path().join(name)).to_owned()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// A file of hourly rows from the start of 2024.
    fn hourly(&self, columns: &str, rows: &[&str]) -> String {
        let start = jiff::civil::date(2024, 1, 1).at(0, 0, 0, 0);
        let line =
            |(hour, row)| format!("{},{row}\n", start + jiff::SignedDuration::from_hours(hour));
        self.write(
            "hours.csv",
            format!("time,{columns}\n") + &(0..).zip(rows).map(line).collect::<String>(),
        )
    }
}
