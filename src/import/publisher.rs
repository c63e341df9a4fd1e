//! What a publisher's files leave unsaid. Everything else about them is found by the general
//! reader.

use super::{options::DateOrder, text::words::Words};
use crate::model::{Pollutant, Stamps, Unit};

pub(crate) struct Publisher {
    pub(crate) name: Option<&'static str>,
    /// It is theirs if the header shows all the words of any one of these.
    signs: &'static [Words],
    /// Hours ahead of UTC, for stamps without an offset.
    pub(crate) clock_hours: Option<i32>,
    /// It stamps every station's hours on that one clock, but cuts their days in the zone of the
    /// station's network.
    pub(crate) has_network_zones: bool,
    /// A column, and the text in it that marks a row as preliminary.
    pub(crate) preliminary: Option<(&'static str, &'static str)>,
    /// For readings shorter than a day.
    pub(crate) stamps: Option<Stamps>,
    pub(crate) date_order: Option<DateOrder>,
    /// Its readings have no step, however regular a few of them look.
    pub(crate) is_irregular: bool,
    pub(crate) has_decimal_commas: bool,
    /// Unless they say otherwise its files are in µg/m³, and CO is in mg/m³.
    has_european_units: bool,
    /// Columns that together are the station's code, with the digits that a spreadsheet may strip.
    pub(crate) station: &'static [(&'static str, usize)],
    /// Columns that together tell a station's instruments apart.
    pub(crate) instrument: Words,
    /// What those columns usually hold, which is left out of a series' name.
    pub(crate) usual_instrument: Words,
    /// Its codes for pollutants.
    codes: &'static [(&'static str, &'static str)],
    /// Flags of its own that leave a reading valid.
    pub(crate) valid_flags: Words,
}

const UNKNOWN: Publisher = Publisher {
    name: None,
    signs: &[],
    clock_hours: None,
    has_network_zones: false,
    preliminary: None,
    stamps: None,
    date_order: None,
    is_irregular: false,
    has_decimal_commas: false,
    has_european_units: false,
    station: &[],
    instrument: Words(""),
    usual_instrument: Words(""),
    codes: &[],
    valid_flags: Words(""),
};

const EPA: Publisher = Publisher {
    name: Some("US EPA"),
    date_order: Some(DateOrder::Mdy),
    instrument: Words("poc aqsparametercode parametercode sampleduration eventtype"),
    usual_instrument: Words("88101 81102 44201 42602 42401 42101 24hour 1hour none included"),
    ..UNKNOWN
};

const KNOWN: &[Publisher] = &[
    Publisher {
        name: Some("GIOŚ"),
        signs: &[
            Words("label:kodstacji"),
            Words("label:kodstanowiska"),
            Words("label:wskaznik label:czasusredniania"),
            Words("label:zanieczyszczenie label:jednostka"),
            Words("czaspomiaru 1g"),
            Words("czaspomiaru 24g"),
        ],
        clock_hours: Some(1),
        stamps: Some(Stamps::End),
        has_decimal_commas: true,
        has_european_units: true,
        ..UNKNOWN
    },
    Publisher {
        name: Some("UK-AIR"),
        signs: &[Words("alldatagmthourending")],
        clock_hours: Some(0),
        stamps: Some(Stamps::End),
        date_order: Some(DateOrder::Dmy),
        valid_flags: Words("n"),
        ..UNKNOWN
    },
    Publisher {
        name: Some("London Air"),
        signs: &[Words("site species readingdatetime")],
        clock_hours: Some(0),
        stamps: Some(Stamps::Start),
        date_order: Some(DateOrder::Dmy),
        ..UNKNOWN
    },
    Publisher {
        name: Some("EEA"),
        signs: &[Words("samplingpoint datetimebegin"), Words("samplingpoint start aggtype")],
        clock_hours: Some(1),
        has_network_zones: true,
        codes: &[
            ("1", "SO2"),
            ("5", "PM10"),
            ("7", "O3"),
            ("8", "NO2"),
            ("9", "NOx"),
            ("10", "CO"),
            ("20", "C6H6"),
            ("38", "NO"),
            ("6001", "PM2.5"),
        ],
        ..UNKNOWN
    },
    Publisher {
        signs: &[Words("siteid poc")],
        station: &[("siteid", 9)],
        preliminary: Some(("source", "AirNow")),
        ..EPA
    },
    Publisher {
        signs: &[Words("statecode countycode sitenum"), Words("statecode countycode sitenumber")],
        station: &[("statecode", 2), ("countycode", 3), ("sitenum", 4), ("sitenumber", 4)],
        stamps: Some(Stamps::Start),
        codes: &[("acceptablepm25aqispeciationmass", "PM2.5")],
        ..EPA
    },
    Publisher {
        name: Some("OpenAQ"),
        signs: &[
            Words("locationid parameter datetimeutc"),
            Words("locationid sensorsid parameter"),
            Words("location parameter utc local"),
        ],
        stamps: Some(Stamps::End),
        ..UNKNOWN
    },
    Publisher {
        name: Some("Sensor.Community"),
        signs: &[Words("sensorid sensortype timestamp")],
        clock_hours: Some(0),
        is_irregular: true,
        codes: &[("p0", "PM1"), ("p1", "PM10"), ("p2", "PM2.5"), ("p4", "PM4")],
        ..UNKNOWN
    },
];

impl Publisher {
    /// `shows` tells whether a folded text is a cell of the header or, after `label:`, the label
    /// of one of its rows.
    pub(crate) fn recognise(shows: impl Fn(&str) -> bool) -> &'static Self {
        let fits = |sign: &Words| sign.iter().all(&shows);
        KNOWN.iter().find(|publisher| publisher.signs.iter().any(fits)).unwrap_or(&UNKNOWN)
    }

    pub(crate) fn pollutant(&self, folded_code: &str) -> Option<Pollutant> {
        self.codes.iter().find(|(code, _)| *code == folded_code).and_then(|(_, it)| it.parse().ok())
    }

    pub(crate) fn unit(&self, pollutant: &Pollutant) -> Option<Unit> {
        let unit = match pollutant.as_str() {
            "CO" => Unit::MilligramsPerM3,
            // Metals and hydrocarbons in dust come in several units.
            other => Pollutant::known(other).map(|_| Unit::MicrogramsPerM3)?,
        };
        self.has_european_units.then_some(unit)
    }
}
