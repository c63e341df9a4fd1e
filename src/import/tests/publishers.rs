//! The layouts are the publishers'. The stations and readings are made up.

use super::*;

#[track_caller]
fn assert_reads(text: &str, publisher: &str, series: &[&str], conventions: &str, first: &str) {
    let files = plain(text);
    assert_eq!(files.tables[0].publisher.as_deref(), Some(publisher));
    assert_eq!(files.values(), series);
    assert_eq!(files.series[0].conventions(), conventions);
    assert_eq!(files.series[0].instants()[0], first);
    assert!(files.warnings.iter().all(|it| it.contains("the EEA counts days")), "{files:?}");
}

#[test]
fn gios_hours_end_and_its_days_do_not() {
    let hourly = "Kod stacji;XxA;XxB\nWskaźnik;CO;CO\nCzas uśredniania;1g;1g\n2010-01-01 01:00;0,412;1,250\n";
    assert_reads(
        hourly,
        "GIOŚ",
        &["XxA/CO/1h [0.412]", "XxB/CO/1h [1.25]"],
        "mg/m³ +01:00 end",
        "2010-01-01T00:00:00Z",
    );
    let daily = ";1;2\n;XxA;XxB\n;PM10;PM10\n;24g;24g\n;ug/m3;ug/m3\nCzas pomiaru;XxA-PM10-24g;XxB-PM10-24g\n2018-01-01;5;6\n";
    assert_reads(
        daily,
        "GIOŚ",
        &["XxA/PM10/1d [5]", "XxB/PM10/1d [6]"],
        "µg/m³ +01:00 start",
        "2017-12-31T23:00:00Z",
    );
    let dust = "Nr;1\nKod stacji;XxA\nWskaźnik;BaP(PM10)\nCzas uśredniania;24g\nJednostka;ng/m3\nKod stanowiska;XxA-BaP(PM10)-24g\n2018-01-01;5\n";
    assert_reads(
        dust,
        "GIOŚ",
        &["XxA/BaP(PM10)/1d [5]"],
        "ng/m³ +01:00 start",
        "2017-12-31T23:00:00Z",
    );
}

#[test]
fn gios_station_numbers_are_no_hours() {
    for stations in [24, 30] {
        let row = |label: &str, cell: &dyn Fn(usize) -> String| {
            (1..=stations).fold(label.to_owned(), |row, n| row + ";" + &cell(n)) + "\n"
        };
        let text = row("", &|n| n.to_string())
            + &row("Kod stacji", &|n| format!("Xx{n}"))
            + &row("2018-01-01", &|_| "5".into());
        assert_eq!(plain(text).series.len(), stations);
    }
}

#[test]
fn the_gios_portal_names_station_and_pollutant_in_one_cell() {
    let text = "Zanieczyszczenie;Wola, ul. Długa - dwutlenek azotu;Wola, ul. Długa - tlenek węgla\nJednostka;ug/m3;mg/m3\n2019-01-01 01:00; \t3.5\t; \t0.4\t;\n";
    assert_reads(
        text,
        "GIOŚ",
        &["Wola, ul. Długa/CO/1h [0.4]", "Wola, ul. Długa/NO2/1h [3.5]"],
        "mg/m³ +01:00 end",
        "2019-01-01T00:00:00Z",
    );
}

#[test]
fn uk_air_has_sites_above_and_units_beside_its_readings() {
    let selector = "Hourly data supplied by UK-air on 13/02/2025\nAll Data GMT hour ending\nStatus: V=Verified\n\
        Site Name,,Alpha,,,,Beta,\nLatitude,,51.5,,,,52.5,\nZone,,South,,,,North,\n\
        Date,Time,Ozone,Status,Modelled Wind Speed,Status,PM10 particulate matter (Hourly measured),Status\n\
        01/02/2024,01:00:00,7,V ugm-3,3,N ms-1,No data,\n01/02/2024,24:00:00,8,P ugm-3,3,N ms-1,9,N ugm-3 (FIDAS)\n\nEnd\n";
    assert_reads(
        selector,
        "UK-AIR",
        &["Alpha/O3/1h [7, 8]", "Beta/PM10/1h [9]"],
        "µg/m³ UTC end",
        "2024-02-01T01:00:00Z",
    );
    let yearly = "Data supplied by UK-AIR on 1/5/2024\nAll Data GMT hour ending \nStatus: R =Ratified P=Provisional,P*=As supplied\n,,Alpha,,,,,\n\
        Date,time,Carbon monoxide,status,unit,\"PM<sub>2.5</sub> particulate matter (Hourly measured)\",status,unit\n \n\
        01-01-2024,01:00,0.2,R,mgm-3,4,P*,ugm-3 (Ref.eq)\n";
    assert_reads(
        yearly,
        "UK-AIR",
        &["Alpha/CO/1h [0.2]", "Alpha/PM2.5/1h [4]"],
        "mg/m³ UTC end",
        "2024-01-01T01:00:00Z",
    );
}

#[test]
fn uk_air_daily_means_of_hourly_measurements_are_daily() {
    let text = "All Data GMT hour ending\n,Alpha,\nDate,PM10 particulate matter (Hourly measured),Status\n2024-01-01,5,V ugm-3\n";
    assert_reads(text, "UK-AIR", &["Alpha/PM10/1d [5]"], "µg/m³ UTC start", "2024-01-01T00:00:00Z");
}

#[test]
fn london_air_has_the_day_first() {
    let text = "Site,Species,ReadingDateTime,Value,Units,Provisional or Ratified\nZZ1,NOX,01/02/2020 00:00,5,ug m-3 as NO2,R\nZZ1,NOX,02/02/2020 00:00,6,ug m-3 as NO2,P\n";
    assert_reads(
        text,
        "London Air",
        &["ZZ1/NOx/1d [5, 6]"],
        "µg/m³ UTC start",
        "2020-02-01T00:00:00Z",
    );
    assert_refused(text.replace("01/02/", "02/01/"), &ReadOptions::default(), &["--date-order"]);
}

#[test]
fn the_eea_has_codes_for_pollutants_and_validity() {
    let new = "Samplingpoint,Pollutant,Start,End,Value,Unit,AggType,Validity,Verification,ResultTime,DataCapture\n\
        XX/SPO-1,8,2023-01-01 00:00:00,2023-01-01 01:00:00,5.000000000000000000,ug.m-3,hour,1,1,2024-06-01 10:00:00,\n\
        XX/SPO-1,8,2023-01-01 01:00:00,2023-01-01 02:00:00,0,ug.m-3,hour,-1,1,2024-06-01 10:00:00,\n";
    assert_reads(
        new,
        "EEA",
        &["XX/SPO-1/NO2/1h [5]"],
        "µg/m³ +01:00 start",
        "2022-12-31T23:00:00Z",
    );
    let old = "AirQualityStation,AirQualityStationEoICode,SamplingPoint,AirPollutant,AveragingTime,Concentration,UnitOfMeasurement,DatetimeBegin,DatetimeEnd,Validity\n\
        STA-1,XX0001,SPO-1,PM10,day,5,µg/m3,2013-01-01 23:00:00 +01:00,2013-01-02 23:00:00 +01:00,2\n";
    assert_reads(
        old,
        "EEA",
        &["XX0001/PM10/1d/SPO-1 [5]"],
        "µg/m³ +01:00 start",
        "2013-01-01T23:00:00Z",
    );
}

#[test]
fn an_eea_hour_is_stamped_in_cet_and_belongs_to_the_day_of_its_network() {
    let file = |station: &str, zone: &str| {
        format!(
            "Samplingpoint,Pollutant,Start,End,Value,Unit,AggType,Timezone\n\
             {station},8,2023-01-01 00:00:00,2023-01-01 01:00:00,5,ug.m-3,hour,{zone}\n"
        )
    };
    let address = "http://dd.eionet.europa.eu/vocabulary/aq/timezone/UTC-04";
    for (station, in_file, declared, zone, warning) in [
        ("BG/SPO-1", "", "", "+02:00", Some("+02:00, the standard time of BG")),
        ("PT/SPO-1", "", "", "UTC", Some("UTC, the standard time of PT")),
        ("XX/SPO-1", "", "", "+01:00", Some("+01:00, the clock of its stamps")),
        ("PT/SPO-1", "UTC-01", "", "-01:00", None),
        ("FR/SPO-1", address, "", "-04:00", None),
        ("BG/SPO-1", "UTC+02", "+03:00", "+03:00", None),
    ] {
        let files = with(file(station, in_file), &options(|it| it.zone = declared.parse().ok()));
        assert_eq!(files.series[0].conventions(), format!("µg/m³ {zone} start"));
        assert_eq!(files.series[0].instants(), ["2022-12-31T23:00:00Z"]);
        assert_eq!(files.warnings.len(), usize::from(warning.is_some()), "{:?}", files.warnings);
        assert!(
            warning.is_none_or(|text| files.warnings[0].contains(text)),
            "{:?}",
            files.warnings
        );
    }
}

#[test]
fn an_assumed_network_zone_yields_to_the_stored_one() {
    let text = "Samplingpoint,Pollutant,Start,End,Value,Unit,AggType\n\
        BG/SPO-1,8,2023-01-01 00:00:00,2023-01-01 01:00:00,5,ug.m-3,hour\n";
    let mut series = plain(text).series.remove(0);
    let stored = crate::model::Metadata { zone: "+01:00".parse().ok(), ..Default::default() };
    assert!(!series.defer_to(&stored));
    assert_eq!(series.metadata.zone, stored.zone);
}

#[test]
fn rows_from_airnow_are_read_with_a_warning() {
    let text = "Date,Source,Site ID,POC,Daily Mean PM10 Concentration,Units\n\
        01/13/2024,AQS,010730023,1,12,ug/m3 SC\n01/14/2024,AirNow,010730023,1,13,ug/m3 SC\n";
    let files = plain(text);
    assert_eq!(files.values(), ["010730023/PM10/1d/1 [12, 13]"]);
    assert!(files.warnings[0].ends_with("read 1 row from AirNow, whose values are preliminary"));
}

#[test]
fn the_epa_has_instruments_and_local_standard_time() {
    let hourly = "State Code,County Code,Site Num,Parameter Code,POC,Latitude,Parameter Name,Date Local,Time Local,Date GMT,Time GMT,Sample Measurement,Units of Measure,MDL,Qualifier,Date of Last Change\n\
        1,73,23,42602,1,33.5,Nitrogen dioxide (NO2),2024-01-01,00:00,2024-01-01,06:00,3,Parts per billion,0.1,,2024-07-19\n\
        01,073,0023,42602,2,33.5,Nitrogen dioxide (NO2),2024-01-01,01:00,2024-01-01,07:00,4,Parts per billion,0.1,,2024-07-19\n";
    assert_reads(
        hourly,
        "US EPA",
        &["010730023/NO2/1h/1 [3]", "010730023/NO2/1h/2 [4]"],
        "ppb -06:00 start",
        "2024-01-01T06:00:00Z",
    );
    let daily = "Date,Site ID,POC,Daily Mean PM10 Concentration,Units,Daily AQI Value,AQS Parameter Code,AQS Parameter Description\n01/02/2024,10730023,1,12,ug/m3 SC,11,81102,PM10 Total 0-10um STP\n";
    assert_reads(
        daily,
        "US EPA",
        &["010730023/PM10/1d/1 [12]"],
        "µg/m³ UTC start",
        "2024-01-02T00:00:00Z",
    );
}

#[test]
fn a_daily_maximum_is_selected_as_its_pollutant_but_not_stored_as_it() {
    let text = "Date,Site ID,POC,Daily Max 8-hour Ozone Concentration,UNITS,DAILY_AQI_VALUE,DAILY_OBS_COUNT\n01/13/2024,010730023,1,0.041,ppm,38,17\n";
    let files = with(text, &options(|it| it.pollutant = "o3".parse().ok()));
    assert_eq!(files.values(), ["010730023/Daily Max 8-hour Ozone Concentration/1d/1 [0.041]"]);
    assert_eq!(plain(text).values(), files.values());
}

#[test]
fn openaq_hours_end_on_the_local_clock() {
    let explorer = "location_id,location_name,parameter,value,unit,datetimeUtc,datetimeLocal,timezone\n7,Alpha,pm25,2,µg/m³,2025-07-01T01:00:00Z,2025-07-01T03:00:00+02:00,Europe/Warsaw\n";
    assert_reads(
        explorer,
        "OpenAQ",
        &["7/PM2.5/1h [2]"],
        "µg/m³ Europe/Warsaw end",
        "2025-07-01T01:00:00Z",
    );
    let archive = "location_id,sensors_id,location,datetime,lat,lon,parameter,units,value\n7,31,\"Alpha, X\",2025-01-02T01:00:00-07:00,35.1,-106.5,o3,ppm,0.03\n";
    assert_reads(
        archive,
        "OpenAQ",
        &["7/O3/1h/31 [0.03]"],
        "ppm -07:00 end",
        "2025-01-02T08:00:00Z",
    );
}

#[test]
fn sensor_community_is_irregular_and_in_utc_whatever_the_zone() {
    let text = "sensor_id;sensor_type;location;lat;lon;timestamp;P1;P2;P0\n9;PMS5003;4;50.1;19.9;2024-03-01T00:01:00;3;2;1\n";
    assert_reads(
        text,
        "Sensor.Community",
        &["9/PM1/irregular [1]", "9/PM10/irregular [3]", "9/PM2.5/irregular [2]"],
        "µg/m³ UTC start",
        "2024-03-01T00:01:00Z",
    );
    let local = with(text, &options(|it| it.zone = "Europe/Warsaw".parse().ok()));
    assert_eq!(local.series[0].instants(), ["2024-03-01T00:01:00Z"]);
    let weather = "sensor_id;sensor_type;location;lat;lon;timestamp;temperature;humidity\n9;DHT22;4;50.1;19.9;2024-03-01T00:01:00;3;80\n";
    assert_eq!(
        plain(weather).values(),
        ["9/humidity/irregular [80]", "9/temperature/irregular [3]"]
    );
}

/// A row of 24 hours, each as `cell` writes it.
fn hours(cell: impl Fn(usize) -> String) -> String {
    (0..24).map(cell).collect()
}

#[test]
fn airbase_has_no_header_and_its_name_tells_station_and_pollutant() {
    let row =
        |flag: i32| hours(|hour| format!("\t{hour}.000\t{}", if hour < 2 { 1 } else { flag }));
    let read = |flag| {
        let text = format!("2001-01-01{}\n", row(flag));
        read_all(
            &[("XX0001A0000800100hour.1-1-2001.31-12-2001", text.as_bytes())],
            &ReadOptions::default(),
        )
    };
    assert_eq!(read(-1).unwrap().values(), ["XX0001A/NO2/1h [0, 1]"]);
    assert!(read(40).unwrap_err().to_string().contains("line 1, column 7"));
}

#[test]
fn madrid_has_its_own_codes_and_a_flag_for_each_hour() {
    let header = hours(|hour| format!(";H{0:02};V{0:02}", hour + 1));
    let row = hours(|hour| format!(";{hour:05};{}", if hour == 1 { 'V' } else { 'N' }));
    let text = format!(
        "PROVINCIA;MUNICIPIO;ESTACION;MAGNITUD;PUNTO_MUESTREO;ANO;MES;DIA{header}\n28;79;1;10;x;2020;7;1{row}\n"
    );
    assert_reads(
        &text,
        "Madrid",
        &["28079001/PM10/1h [1]"],
        "µg/m³ Europe/Madrid end",
        "2020-07-01T00:00:00Z",
    );
}

#[test]
fn taiwan_and_texas_write_codes_in_place_of_values() {
    let row = |codes: [&str; 2]| {
        hours(|hour| format!(",{}", if hour == 0 { "7" } else { codes[hour % 2] }))
    };
    let (header, rule) = (hours(|hour| format!(",{hour}")), ",-----".repeat(26));
    let text = format!(
        "測站 ,日期 ,測項 {header}\n-----{rule}\n甲 ,2020-01-01 00:00:00,O3 {}\n",
        row(["#", "12x"])
    );
    assert_reads(
        &text,
        "Taiwan MOENV",
        &["甲/O3/1h [7]"],
        "ppb +08:00 start",
        "2019-12-31T16:00:00Z",
    );
    let text = format!(
        "CAMS 1 Ozone Summary Report for 2020\nAlpha - EPA Site: 48_000_0001\nOzone (POC 1) measured in parts per billion\n\
         Central Standard Time\nDate{}\n01/01/2020{}\n",
        hours(|hour| format!(",{hour:02}:00")),
        row(["LIM", "QAS"])
    );
    assert_reads(
        &text,
        "TCEQ",
        &["48_000_0001/O3/1h [7]"],
        "ppb -06:00 start",
        "2020-01-01T06:00:00Z",
    );
}

#[test]
fn the_epa_repeats_a_day_for_each_standard_and_lists_days_without_capture() {
    let text = "State Code,County Code,Site Num,POC,Parameter Name,Sample Duration,Date Local,Observation Percent,Arithmetic Mean,1st Max Value\n\
        1,2,3,1,Ozone,1 HOUR,2020-01-01,100,5,9\n1,2,3,1,Ozone,1 HOUR,2020-01-02,71,6,9\n1,2,3,1,Ozone,8-HR RUN AVG END HOUR,2020-01-01,100,7,9\n";
    let files = plain(text);
    assert_eq!(files.values(), ["010020003/O3/1d/1 [5]"]);
    files.assert_warns("8-HR RUN AVG");
    files.assert_warns("1 reading whose \"Observation Percent\" is below 75");
}

#[test]
fn publishers_of_long_tables_have_their_own_headings_and_codes() {
    for (text, series) in [
        (
            "Datum,Standort,Parameter,Intervall,Einheit,Wert,Status\n2020-01-01T00:00+0100,A,O3,d1,µg/m3,1,bereinigt\n\
             2020-01-01T00:00+0100,A,O3_nb_h1>120,d1,1,2,provisorisch\n",
            &["A/O3/1d [1]", "A/O3_nb_h1>120/1d [2]"][..],
        ),
        (
            "COD_STAZ,ID_PARAM,DATA_INIZIO,DATA_FINE,VALORE,UM\n9,111,02/01/2020 00,03/01/2020 00,1,ug/m3\n",
            &["9/PM2.5/1d [1]"],
        ),
        (
            "Site,Site AQS,Param,POC,Date (LST),Time (LST),Value,QC Code\nA,1,O3,1,01/13/2020,00:00,1,0\nA,1,O3,1,01/13/2020,01:00,2,9\n",
            &["A/O3/1h/1 [1]"],
        ),
        (
            "stazione_id;data;inquinante;valore\n2;13/01/2020;NO2;1\n",
            &["2/Daily Max 1-hour NO2/1d [1]"],
        ),
        (
            "#group,false,false,true,true,false,false,true,true,true\n#default,_result,,,,,,,,\n,result,table,_start,_stop,_time,_value,_field,_measurement,box\n\
             ,,0,2019-01-01T00:00:00Z,2021-01-01T00:00:00Z,2020-01-01T01:00:00Z,1,pm10,air,a\n\
             ,,1,2019-01-01T00:00:00Z,2021-01-01T00:00:00Z,2020-01-01T02:00:00Z,2,pm10,air,b\n",
            &["air-a/PM10/1h [1]", "air-b/PM10/1h [2]"],
        ),
        (
            "Alpha ( 1 Main St )\n날짜,PM10,,오존,\n(년-월-일:시),(㎍/㎥),,(ppm),\n,등급,1시간,등급,1시간\n2020-01-01:24,좋음,1,보통,0.02\n2020-01-01:23,보통,2,보통,0.03\n",
            &["Alpha/O3/1h [0.03, 0.02]", "Alpha/PM10/1h [2, 1]"],
        ),
    ] {
        assert_eq!(plain(text).values(), series);
    }
}
