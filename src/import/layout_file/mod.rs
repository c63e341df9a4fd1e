//! What a layout file says about a table. `docs/layouts.md` describes the keys.
//!
//! Detection fills in what it leaves open, and flags override both.

mod publishers;
mod text;

use std::{collections::BTreeMap, fs, path::Path};

pub(crate) use publishers::{recognise, recognise_headerless};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
pub(crate) use text::{StepText, Text};

use super::{
    limits,
    options::{DateOrder, DecimalMark},
    text::words::fold,
};
use crate::model::{Decimal, Pollutant, Stamps, Step, Unit, Zone};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LayoutFile {
    /// A publisher's layout yields to what a file shows, since people save files again.
    #[serde(skip)]
    pub(crate) is_built_in: bool,
    pub(crate) name: Option<String>,
    #[serde(rename = "match", skip_serializing)]
    match_cells: Vec<Vec<String>>,
    #[serde(skip_serializing)]
    match_labels: Vec<Vec<String>>,
    #[serde(skip_serializing)]
    match_title: Option<Text<Regex>>,

    /// For a file that has none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) headings: Vec<String>,
    /// 0 if there is no header.
    pub(crate) header_line: Option<u32>,
    pub(crate) first_line: Option<u32>,

    /// The clock of stamps that have no offset.
    pub(crate) clock: Option<Text<Zone>>,
    pub(crate) zone: Option<Text<Zone>>,
    /// Hours are stamped on `clock`, but days are cut in the zone of the station's network.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) network_zones: bool,
    /// For readings shorter than a day.
    pub(crate) stamps: Option<Edge>,
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) midnight_ends_day: bool,
    pub(crate) step: Option<Text<StepText>>,
    pub(crate) date_order: Option<DateOrder>,
    pub(crate) time_format: Option<String>,

    pub(crate) decimal: Option<DecimalMark>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) missing: Vec<String>,
    pub(crate) missing_pattern: Option<Text<Regex>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) valid_flags: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) invalid_flags: Vec<String>,
    pub(crate) min_coverage: Option<Text<Decimal>>,

    /// Searched for in the file's name and its titles.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) captures: Vec<Text<Regex>>,
    /// For each column of the station, the digits that a spreadsheet may have stripped it of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) station_digits: Vec<u8>,
    /// Left out of a series' name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) usual_instruments: Vec<String>,

    pub(crate) columns: ColumnRoles,
    /// Only the rows are read whose cell under each heading matches.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) rows: BTreeMap<String, Text<Regex>>,
    /// A heading, and the text under it that marks a row as preliminary.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) warn_of: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pollutants: BTreeMap<String, Text<Pollutant>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    steps: BTreeMap<String, Text<StepText>>,
    /// By pollutant, for readings whose file gives none.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    units: BTreeMap<String, Text<Unit>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) values: Vec<ValueEntry>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ColumnRoles {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) time: Vec<ColumnName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) end: Vec<ColumnName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) utc: Vec<ColumnName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) station: Vec<ColumnName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) instrument: Vec<ColumnName>,
    pub(crate) pollutant: Option<ColumnName>,
    pub(crate) step: Option<ColumnName>,
    pub(crate) zone: Option<ColumnName>,
    pub(crate) coverage: Option<ColumnName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) flag: Vec<ColumnName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) ignored: Vec<ColumnName>,
    pub(crate) others: Option<OtherColumns>,
}

/// The role of the columns that a layout does not list.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OtherColumns {
    Station,
    Ignored,
}

/// A column of readings.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ValueEntry {
    pub(crate) column: ColumnName,
    pub(crate) station: Option<String>,
    pub(crate) pollutant: Option<Text<Pollutant>>,
    pub(crate) instrument: Option<String>,
    pub(crate) unit: Option<Text<Unit>>,
    pub(crate) step: Option<Text<StepText>>,
    pub(crate) unit_column: Option<ColumnName>,
    pub(crate) flag_column: Option<ColumnName>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a heading in quotes, or a column's number")]
pub(crate) enum ColumnName {
    /// From 1.
    Number(usize),
    Heading(String),
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Edge {
    Start,
    End,
}

fn is_false(value: &bool) -> bool {
    !value
}

impl From<Edge> for Stamps {
    fn from(edge: Edge) -> Self {
        if matches!(edge, Edge::End) { Self::End } else { Self::Start }
    }
}

impl From<Stamps> for Edge {
    fn from(stamps: Stamps) -> Self {
        if stamps == Stamps::End { Self::End } else { Self::Start }
    }
}

impl LayoutFile {
    /// The error is a whole message.
    pub(crate) fn open(path: &Path) -> Result<Self, String> {
        let read = || {
            let file = fs::File::open(path).map_err(|error| error.to_string())?;
            let decoded = encoding_rs_io::DecodeReaderBytes::new(file);
            let limited = std::io::Read::take(decoded, limits::LAYOUT_BYTES as u64 + 1);
            Self::parse(&std::io::read_to_string(limited).map_err(|error| error.to_string())?)
        };
        read().map_err(|message| format!("{}: {message}", path.display()))
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if text.len() > limits::LAYOUT_BYTES {
            return Err(format!("a layout may have at most {} bytes", limits::LAYOUT_BYTES));
        }
        toml::from_str(text).map_err(|error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            format!("line {}: {}", 1 + memchr::memchr_iter(b'\n', before).count(), error.message())
        })
    }

    pub(crate) fn to_toml(&self) -> String {
        toml::to_string(self).expect("it has only texts, numbers, lists and tables")
    }

    /// The pollutant that `code` stands for.
    pub(crate) fn pollutant(&self, code: &str) -> Option<Pollutant> {
        look_up(&self.pollutants, code).cloned()
    }

    pub(crate) fn step_of(&self, code: &str) -> Option<Step> {
        look_up(&self.steps, code)?.0
    }

    pub(crate) fn unit(&self, pollutant: &Pollutant) -> Option<Unit> {
        look_up(&self.units, pollutant.as_str()).cloned()
    }
}

/// Case, accents and punctuation do not matter, nor do the zeros before a number.
fn look_up<'a, T>(table: &'a BTreeMap<String, Text<T>>, code: &str) -> Option<&'a T> {
    let plain = |code: &str| fold(code).trim_start_matches('0').to_owned();
    let wanted = (!table.is_empty() && !code.is_empty()).then(|| plain(code))?;
    table.iter().find(|(code, _)| plain(code) == wanted).map(|(_, found)| &found.0)
}
