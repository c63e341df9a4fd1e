use std::io::Write;

use super::*;

const CLEAN: &str = "time,site,pm10\n2024-03-13 10:00,Żywiec,12.5\n2024-03-13 11:00,Żywiec,1007\n";

#[track_caller]
fn assert_as_clean(bytes: impl AsRef<[u8]>) {
    let files = plain(&bytes);
    let shown = String::from_utf8_lossy(bytes.as_ref());
    assert_eq!(files.values(), ["Żywiec/PM10/1h [12.5, 1007]"], "{shown}");
    assert_eq!(
        files.only().instants(),
        ["2024-03-13T10:00:00Z", "2024-03-13T11:00:00Z"],
        "{shown}"
    );
    assert_eq!(files.warnings, [""; 0], "{shown}");
}

#[test]
fn separators_quotes_and_line_ends_change_nothing() {
    for separator in [";", "\t", "|", ", ", ",\t", " ; ", "\",\""] {
        let quote = if separator.contains('"') { "\"" } else { "" };
        let lines =
            CLEAN.lines().map(|line| format!("{quote}{}{quote}", line.replace(',', separator)));
        for end in ["\n", "\r\n", "\r", "\n \n"] {
            assert_as_clean(lines.clone().collect::<Vec<_>>().join(end));
        }
    }
    assert_as_clean(
        CLEAN.replace(',', ";").replace("12.5", "12,5").replace("1007", "1\u{a0}007,0"),
    );
    assert_as_clean(CLEAN.replace("12.5", "\"12,5\"").replace('\n', ",\n"));
    assert_as_clean(CLEAN.replace(' ', "T").replace(',', "   "));
    assert_as_clean(CLEAN.lines().map(|line| format!("\"{line}\"\n")).collect::<String>());
}

#[test]
fn titles_and_footers_change_nothing() {
    for title in [
        "sep=,\n",
        "Report\n\n",
        "# Exported: 2024-04-01\n",
        "Printed,2024-04-01\n",
        "2024-04-01\n",
        "Details,,Values\n",
    ] {
        assert_as_clean(format!("{title}{CLEAN}"));
    }
    for footer in [",,\n,,\n", "Total,,1019.5\n", "\nEnd\n", "Source: made up, 2024\n", "\u{1a}"] {
        assert_as_clean(format!("{CLEAN}{footer}"));
    }
    assert_as_clean(CLEAN.replacen('\n', "\n,,µg/m³\n", 1));
}

#[test]
fn encodings_and_packing_change_nothing() {
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    for text in [CLEAN.to_owned(), CLEAN.replace('Ż', "Z\u{307}")] {
        assert_as_clean(&text);
        let marked = format!("\u{feff}{text}");
        assert_as_clean(&marked);
        assert_as_clean(utf16(&marked, u16::to_le_bytes));
        assert_as_clean(utf16(&marked, u16::to_be_bytes));
    }

    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    assert_as_clean(gzip.finish().unwrap());
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file("hourly.csv", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(CLEAN.as_bytes()).unwrap();
    assert_as_clean(zip.finish().unwrap().into_inner());
}

#[test]
fn an_encoding_in_doubt_draws_a_message_and_the_option_settles_it() {
    let polish = CLEAN.replace("pm10", "pył zawieszony PM10");
    let code_page = encoding_rs::WINDOWS_1250.encode(&polish).0;
    let unmarked: Vec<_> = CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect();
    plain(&code_page).assert_warns("is not UTF-8 and is read as");
    with(&code_page, &options(|it| it.encoding = Some(encoding_rs::UTF_8)))
        .assert_warns("not valid UTF-8");
    assert_refused(&unmarked, &ReadOptions::default(), &["--encoding utf-16le"]);

    for (bytes, encoding) in
        [(&*code_page, encoding_rs::WINDOWS_1250), (&*unmarked, encoding_rs::UTF_16LE)]
    {
        let files = with(bytes, &options(|it| it.encoding = Some(encoding)));
        assert_eq!(files.values(), ["Żywiec/PM10/1h [12.5, 1007]"]);
        assert_eq!(files.warnings, [""; 0]);
    }
}

#[test]
fn a_unit_survives_a_western_code_page() {
    let files = plain(encoding_rs::WINDOWS_1252.encode("date;NO2 (µg/m³)\n2024-03-01;1\n").0);
    assert_eq!(files.only().conventions(), "µg/m³ UTC start");
}

#[test]
fn an_unclosed_quote_is_refused_and_swallows_nothing() {
    let text = "date,pm10,note\n2024-03-01,1,\"gusty\n2024-03-02,2,\n";
    assert_refused(text, &ReadOptions::default(), &["line 2, column 3", "quote"]);
    assert_refused(
        format!("{text}2024-03-03,3,\"calm\"\n"),
        &ReadOptions::default(),
        &["line 2", "quote"],
    );
}

#[test]
fn lines_are_counted_through_quoted_breaks_and_old_line_ends() {
    assert_refused(
        "date,pm10,note\n2024-03-01,1,\"a\nb\"\n\n2024-03-02,x2,\n",
        &ReadOptions::default(),
        &["line 5,"],
    );
    assert_refused(
        "date,pm10\r2024-03-01,1\r2024-03-02,x2\r",
        &ReadOptions::default(),
        &["line 3,"],
    );
}

#[test]
fn a_number_cut_at_its_decimal_comma_is_refused() {
    assert_refused(
        "date,pm10\n2024-03-01,7\n2024-03-02,12,5\n",
        &ReadOptions::default(),
        &["line 3", "decimal comma"],
    );
    assert_refused(
        "date,pm10,unit\n2024-03-01,12,5,ug/m3\n",
        &ReadOptions::default(),
        &["line 2", "decimal comma"],
    );
}

#[test]
fn other_formats_are_named() {
    assert_refused(b"\xd0\xcf\x11\xe0\xa1\xb1", &ReadOptions::default(), &["xls"]);
    assert_refused(b"PAR1\x15\x04", &ReadOptions::default(), &["Parquet"]);
    assert_refused(b"PK\x03\x04cut", &ReadOptions::default(), &["damaged"]);
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(crate::import::limits::FILE_BYTES as u64 + 1).unwrap();
    let error = read(&[file.path().to_owned()], &ReadOptions::default(), |_| ()).unwrap_err();
    assert!(error.to_string().contains("1073741824 bytes"), "{error}");
    assert_refused(
        format!("2024-03-01{}", ",1".repeat(16_384)),
        &ReadOptions::default(),
        &["16384 columns"],
    );
}
