use super::{EXAMPLE, Folder, pick};
use crate::harness::{Ran, exceed, run};

const EU: [&str; 4] = ["report", EXAMPLE, "--norm", "eu-2008"];

#[test]
fn the_worst_comes_first_and_a_fail_still_exits_0() {
    let rows = pick(&EU, &["period", "station", "exceedances", "allowed", "valid", "verdict"]);
    let days: Vec<&str> = rows.iter().filter_map(|row| row.strip_prefix("day ")).collect();
    let expected = [
        "Foundry Road 85 35 363 fail",
        "Old Town 51 35 356 fail",
        "Airfield 3 35 284 incomplete",
        "Market Square 24 35 362 pass",
        "Riverside 11 35 364 pass",
        "Hill Park 1 35 360 pass",
    ];
    assert_eq!(days, expected);
    let table = run(&EU).ok();
    assert!(table.lines().nth(1).unwrap().starts_with("Foundry Road"), "{table}");
    assert!(table.contains("rounded half-up to whole numbers"), "{table}");
}

#[test]
fn csv_and_json_have_the_promised_columns() {
    let csv = run(&[&EU[..], &["--format", "csv"]].concat()).ok();
    let promised = "series,station,pollutant,year,norm,period,limit,unit,exceedances,allowed,valid,expected,value,verdict,";
    assert!(csv.starts_with(promised), "{csv}");
    let json: serde_json::Value =
        serde_json::from_str(&run(&[&EU[..], &["--format", "json"]].concat()).ok()).unwrap();
    assert_eq!(
        (&json[0]["exceedances"], &json[0]["station"]),
        (&85.into(), &"Foundry Road".into())
    );
    assert_eq!(json.as_array().unwrap().len(), csv.lines().count() - 1);
}

#[test]
fn the_list_has_one_row_for_each_exceedance() {
    let listed = pick(&[&EU[..], &["--list"]].concat(), &["station", "start"]);
    let foundry: Vec<&str> =
        listed.iter().filter_map(|row| row.strip_prefix("Foundry Road ")).collect();
    assert_eq!((listed.len(), foundry.len()), (85 + 51 + 24 + 11 + 3 + 1, 85));
    assert!(run(&[&EU[..], &["--list"]].concat()).stderr.contains("incomplete"));
    assert_eq!(pick(&EU, &["ran_out_on"])[0], foundry[35]);
}

#[test]
fn several_norms_stand_side_by_side_for_each_station() {
    let rows = pick(&[&EU[..], &["--norm", "who-2021"]].concat(), &["station", "norm"]);
    assert!(rows[..4].iter().all(|row| row.starts_with("Foundry Road")), "{rows:?}");
    assert_eq!(rows[..4].iter().filter(|row| row.ends_with("who-2021")).count(), 2);
}

#[test]
fn a_year_without_data_is_incomplete_and_never_a_pass() {
    let rows =
        pick(&[&EU[..], &["--year", "2023"]].concat(), &["year", "valid", "expected", "verdict"]);
    assert_eq!(rows, ["2023 0 365 incomplete"; 12]);
}

#[test]
fn a_gas_is_not_assessed_until_its_unit_is_known() {
    let folder = Folder::new();
    let file = folder.hourly("no2", &["105"; 19]);
    let args = ["report", &file, "--norm", "eu-2008"];
    assert_eq!(pick(&args, &["verdict", "exceedances"]), ["not-assessable "; 2]);
    assert!(run(&args).stderr.contains("--unit"));
    let hours = |unit| {
        let rows = pick(
            &[&args[..], &["--unit", unit]].concat(),
            &["period", "exceedances", "verdict", "conversion"],
        );
        rows.into_iter().find(|row| row.starts_with("hour")).unwrap()
    };
    assert_eq!(hours("ug/m3"), "hour 0 incomplete ");
    assert_eq!(hours("ppb"), "hour 19 fail ppb to µg/m³, with 1 ppb = 1.9125 µg/m³");
}

#[test]
fn a_file_that_names_no_pollutant_asks_for_one() {
    let folder = Folder::new();
    let file = folder.hourly("value", &["60"; 24]);
    run(&["report", &file, "--norm", "uk"]).fails(1, "--pollutant");
    let rows = pick(&["report", &file, "--norm", "uk", "--pollutant", "pm10"], &["exceedances"]);
    assert_eq!(rows, ["1", "1"]);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let mut child =
        exceed(["count", EXAMPLE, "--above", "0", "--list", "--format", "json"]).spawn().unwrap();
    drop(child.stdout.take());
    let ran = Ran::of(child);
    assert_eq!((ran.code, &*ran.stderr), (Some(0), ""));
}
