//! Mangled files and layouts are read or refused, and never cause a panic.
//!
//! `EXCEED_FUZZ_ROUNDS=1000000 cargo test --lib import::tests::fuzz` looks further.

use fastrand::Rng;

use super::*;
use crate::import::LayoutFile;

const PIECES: [&str; 16] = [
    "\n",
    ",",
    ";",
    "\"",
    " ",
    "-",
    "---",
    "0",
    "99999999999999999999",
    "1e9",
    "24:00",
    "é",
    "flag",
    "PM10",
    "date",
    "\n\n",
];

fn rounds() -> u64 {
    std::env::var("EXCEED_FUZZ_ROUNDS").map_or(1_000, |text| text.parse().unwrap())
}

fn tables() -> [String; 7] {
    let hours = |cell: &dyn Fn(u8) -> String| String::from_iter((1..=24).map(cell));
    [
        "Title\n,A,,B,\nDate,Time,PM10 (ug/m3),Status,NO₂,Status\n01/13/2024,24:00,\"1,5\",V ugm-3,2,N ppb\nEnd".into(),
        "year;month;day;hour;site;parameter;value;tz\n2024;3;31;1;Żary;no2;1.234;Europe/Warsaw\n2024;3;31;3;Żary;o3;2;+1\n".into(),
        "start,end,value\n1709251200,2024-03-01T01:00:00+01:00,1e3\n45352.5,31 Dec 2198 11:59 PM,NA\n".into(),
        "Site: A\ntime,pm10,rh,coverage,note\n2024-03-01 00:00-01:00,1,2,80,a\n2024-03-01 01:00-02:00,-0.999,3,9,a\nSite: A\ntime,pm10\n2024-03-01 02:00-03:00,2,3,90\n".into(),
        "date,PM10,,\n,Mean,Min,Max\n2024-03-01,2,1,3\n2024-03-02,2,1,3\n".into(),
        format!("date{}\n2024-03-01{}\n", hours(&|it| format!(",H{it},V{it}")), hours(&|it| format!(",{it},V"))),
        format!("2024-03-01{}\n", hours(&|it| format!("\t{it}\t1"))),
    ]
}

fn mangle(text: &str, rng: &mut Rng) -> String {
    let mut chars: Vec<char> = text.chars().collect();
    for _ in 0..rng.usize(1..5) {
        let (from, to) = (rng.usize(..chars.len()), rng.usize(..chars.len()));
        match rng.u8(..5) {
            0 => chars.insert(to, chars[from]),
            1 => drop(chars.remove(to)),
            2 => drop(chars.drain(to..chars.len().min(to + 9) - 1)),
            3 if chars[to].is_ascii_digit() => chars[to] = rng.digit(10),
            _ => drop(chars.splice(to..to, rng.choice(PIECES).unwrap().chars())),
        }
    }
    chars.into_iter().collect()
}

/// Whether it is read. A panic fails the test, with the input.
fn is_read(bytes: &[u8], options: &ReadOptions) -> bool {
    let read = std::panic::AssertUnwindSafe(|| read_all(&[("f.csv", bytes)], options).is_ok());
    let layout = || options.layout.as_ref().map(LayoutFile::to_toml);
    std::panic::catch_unwind(read)
        .unwrap_or_else(|_| panic!("{:?} under {:?}", String::from_utf8_lossy(bytes), layout()))
}

#[test]
fn mangled_tables() {
    let (tables, mut rng) = (tables(), Rng::with_seed(5));
    let read = (0..rounds()).filter(|_| {
        let text = mangle(rng.choice(&tables).unwrap(), &mut rng);
        is_read(
            text.as_bytes(),
            &options(|it| (it.skip_invalid, it.needs_step) = (rng.bool(), true)),
        )
    });
    assert!((1..rounds()).contains(&(read.count() as u64)));
}

#[test]
fn mangled_layouts() {
    let (tables, mut rng) = (tables(), Rng::with_seed(6));
    let layouts = Vec::from_iter(tables.iter().map(|text| printed(text, &ReadOptions::default())));
    let read = (0..rounds()).filter(|_| {
        let at = rng.usize(..tables.len());
        let layout = LayoutFile::parse(&mangle(&layouts[at], &mut rng))
            .or_else(|_| LayoutFile::parse(&layouts[at]))
            .ok();
        let table =
            if rng.bool() { &tables[at] } else { &mangle(rng.choice(&tables).unwrap(), &mut rng) };
        is_read(table.as_bytes(), &options(|it| it.layout = layout))
    });
    assert!((1..rounds()).contains(&(read.count() as u64)));
}

#[test]
fn mangled_binary_files() {
    let mut rng = Rng::with_seed(7);
    let read = (0..rounds() / 4).filter(|_| {
        let mut bytes =
            rng.choice([formats::PARQUET, formats::XLS, formats::ODS]).unwrap().to_vec();
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
        is_read(&bytes, &ReadOptions::default())
    });
    assert!((1..rounds() / 4).contains(&(read.count() as u64)));
}
