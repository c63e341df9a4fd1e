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
fn a_running_year_tells_what_the_rest_of_it_needs() {
    let folder = Folder::new();
    let days: String = (1..=31).map(|day| format!("2101-01-{day:02},80\n")).collect();
    let file = folder.write("january.csv", format!("date,pm10\n{days}"));
    let columns = ["period", "verdict", "allowance_left", "needed_mean", "spare_periods", "reason"];
    assert_eq!(
        pick(&["report", &file, "--norm", "eu-2008"], &columns),
        [
            "year incomplete  36.833832335 54 the year is still running",
            "day incomplete 4  54 the year is still running"
        ]
    );
}

#[test]
fn an_epa_file_of_daily_maxima_gives_the_design_value_with_the_epas_places() {
    let folder = Folder::new();
    let days = jiff::civil::date(2021, 1, 1).series(jiff::Span::new().days(1)).take(1_095);
    let rows = days.filter(|day| (3..=10).contains(&day.month())).map(|day| {
        let ozone = if day.year() == 2021 { "0.072" } else { "0.070" };
        format!("{},010730023,1,{ozone},ppm\n", day.strftime("%m/%d/%Y"))
    });
    let head = "Date,Site ID,POC,Daily Max 8-hour Ozone Concentration,UNITS\n";
    let file = folder.write("ozone.csv", head.to_owned() + &rows.collect::<String>());
    let report =
        |norm, columns| pick(&["report", &file, "--norm", norm, "--year", "2023"], columns);
    assert_eq!(
        report("us-2024", &["series", "pollutant", "three_year_mean", "design_value", "verdict"]),
        ["010730023/Daily Max 8-hour Ozone Concentration/1d/1 O3 0.070666667 0.070 incomplete"]
    );
    assert!(report("us-2024", &["reason"])[0].contains("the state's ozone season"));
    let season = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/ozone-season.toml");
    assert_eq!(report(season, &["verdict", "margin_percent"]), ["pass 1.38"]);
}

#[test]
fn a_site_asks_for_its_primary_and_a_pattern_that_names_nothing_is_told() {
    let folder = Folder::new();
    let rows = "Date,Site ID,POC,Daily Mean PM2.5 Concentration,UNITS\n\
                01/13/2024,010730023,1,12,ug/m3 LC\n01/13/2024,010730023,2,14,ug/m3 LC\n";
    let file = folder.write("site.csv", rows);
    let args = ["report", &file, "--norm", "us-2024", "--step", "1d"];
    let with = |pattern| [&args[..], &["--primary", pattern]].concat();
    assert!(run(&args).stderr.contains("--primary to name one, such as \"010730023/PM2.5/1d/1\""));
    assert!(run(&with("*/9")).stderr.contains("--primary \"*/9\" matches no instrument"));
    assert_eq!(run(&with("*/2")).stderr, "");
    let rows = pick(&with("*/2"), &["series", "value", "instruments"]);
    assert_eq!(rows, ["010730023/PM2.5/1d 14 1 + 2"; 2]);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let mut child =
        exceed(["count", EXAMPLE, "--above", "0", "--list", "--format", "json"]).spawn().unwrap();
    drop(child.stdout.take());
    let ran = Ran::of(child);
    assert_eq!((ran.code, &*ran.stderr), (Some(0), ""));
}
