use super::*;
use crate::import::LayoutFile;

fn under(layout: &str) -> ReadOptions {
    options(|it| it.layout = Some(LayoutFile::parse(layout).unwrap()))
}

const CODED: &str = r#"
clock = "+02:00"
stamps = "end"
time_format = "%d|%m|%Y %Hh"
valid_flags = ["A"]
invalid_flags = ["B"]
rows = { kind = "^mean$" }
[columns]
time = ["a"]
station = [2]
pollutant = "c"
flag = ["e"]
ignored = ["kind", "f"]
[[values]]
column = "d"
unit = "ppb"
[pollutants]
3 = "O3"
"#;
const TABLE: &str = "a;b;c;d;e;kind;f\n01|03|2024 05h;7;03;1;A;mean;x\n01|03|2024 06h;7;03;2;B;mean;y\n\
    01|03|2024 07h;7;03;3;A;mean;y\n01|03|2024 07h;7;03;9;A;max;x\n";

#[test]
fn a_layout_says_what_no_heading_does_and_flags_override_it() {
    let files = with(TABLE, &under(CODED));
    assert_eq!(files.values(), ["7/O3/1h [1, 3]"]);
    assert_eq!(files.only().conventions(), "ppb +02:00 end");
    assert_eq!(files.only().instants()[0], "2024-03-01T03:00:00Z");
    let overridden = ReadOptions {
        valid_flags: vec!["B".into()],
        station_columns: vec!["f".into()],
        ..under(CODED)
    };
    assert_eq!(with(TABLE, &overridden).values(), ["x/O3/1h [1]", "y/O3/1h [2, 3]"]);
}

#[test]
fn a_layout_that_does_not_fit_its_table_is_refused() {
    assert_refused(TABLE.replace(";e;", ";g;"), &under(CODED), &["the layout's column \"e\""]);
    assert_refused(TABLE.replace("01|03|2024 06h", "2024-03-01 06:00"), &under(CODED), &["line 3"]);
    assert_refused(TABLE, &under(&CODED.replace(", \"f\"]", "]")), &["column \"f\""]);
    assert_refused(TABLE, &under(&format!("first_line = 9{CODED}")), &["first_line 9"]);
}

#[test]
fn a_fault_in_a_layout_is_named_with_its_line() {
    for (text, mention) in [
        ("\nzoen = \"UTC\"", "unknown field `zoen`"),
        ("\nclock = \"Mars\"", "Mars"),
        ("\nmissing_pattern = \"(\"", ""),
        ("[columns]\ntime = [true]", "a heading in quotes"),
    ] {
        let message = LayoutFile::parse(text).unwrap_err();
        assert!(message.starts_with("line 2: ") && message.contains(mention), "{message}");
    }
}

#[test]
fn a_printed_layout_reads_its_table_as_detection_and_flags_did() {
    let flags = options(|it| {
        (it.missing, it.invalid_flags) = (vec!["-200".into()], vec!["Q".into()]);
        (it.zone, it.stamps) = ("Europe/Warsaw".parse().ok(), Some(crate::model::Stamps::End));
    });
    let hours: String = (1..=24).map(|hour| format!(",{hour}")).collect();
    for text in [
        "Title\n,A,,B,\nDate,PM10 (ug/m3),Status,PM10 (ug/m3),Status\n13/01/2024,1,ok,-200,\n14/01/2024,3,Q,4,ok\n",
        "year;month;day;hour;site;parameter;value;unit;wind\n2024;3;1;2;Żary;no2;1,5;ppb;N\n2024;3;1;3;Żary;o3;2;ppm;S\n",
        "Kod stacji;XxA;XxB\nWskaźnik;CO;CO\nCzas uśredniania;1g;1g\n2010-01-01 01:00;0,412;1,250\n",
        "start,end,pm10,coverage\n2024-03-01 00:00,2024-03-01 01:00,1,100\n2024-03-01 01:00,2024-03-01 02:00,2,10\n",
        "2024-03-01,7\n2024-03-02,8\n",
        &format!("Site,Date{hours}\nA,2024-03-01{hours}\n"),
    ] {
        for options in [&flags, &options(|it| it.valid_flags = vec!["Q".into()])] {
            let detected = with(text, options);
            let layout = printed(text, options);
            let again = with(text, &under(&layout));
            let all = |files: &FileSet| {
                Vec::from_iter(files.series.iter().map(|it| (it.instants(), it.metadata.clone())))
            };
            assert_eq!(
                (again.values(), all(&again)),
                (detected.values(), all(&detected)),
                "{layout}"
            );
            assert_eq!(again.tables[0].roles, detected.tables[0].roles, "{layout}");
        }
    }
}

#[test]
fn a_printed_layout_settles_no_doubt_and_leaves_titles_to_the_next_table() {
    let doubtful =
        "date,pm10,box\n2024-03-01,1,a\n2024-03-02,2,a\n2024-03-03,3,b\n2024-03-04,4,b\n";
    assert_refused(doubtful, &under(&printed(doubtful, &ReadOptions::default())), &["\"box\""]);
    let titled = |titles: &str| format!("{titles}\ndate,value\n2024-03-01,1\n");
    let layout = printed(&titled("Station: A\nPollutant: PM10"), &ReadOptions::default());
    assert_eq!(
        with(titled("Station: B\nPollutant: NO2"), &under(&layout)).values(),
        ["B/NO2/1d [1]"]
    );
}
