//! What the user says about files, where detection would fail or be wrong.

use encoding_rs::Encoding;

use crate::model::{Pollutant, Stamps, Step, Unit, Zone};

/// Each field is the flag of the same name, which `--help` explains.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReadOptions {
    pub(crate) columns: Vec<String>,
    pub(crate) time_columns: Vec<String>,
    pub(crate) station_columns: Vec<String>,
    pub(crate) station: Option<String>,
    pub(crate) pollutant: Option<Pollutant>,
    pub(crate) units: Vec<DeclaredUnit>,
    pub(crate) step: Option<Step>,
    /// The readings get no step, however evenly they are spaced.
    pub(crate) is_irregular: bool,
    pub(crate) zone: Option<Zone>,
    pub(crate) stamps: Option<Stamps>,
    pub(crate) date_order: Option<DateOrder>,
    pub(crate) decimal: Option<DecimalMark>,
    pub(crate) missing: Vec<String>,
    pub(crate) invalid_flags: Vec<String>,
    pub(crate) sheet: Option<String>,
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) skip_invalid: bool,
    pub(crate) prefix: String,
}

/// A unit for one pollutant, or for whatever lacks one.
#[derive(Clone, Debug)]
pub(crate) struct DeclaredUnit {
    pub(crate) pollutant: Option<Pollutant>,
    pub(crate) unit: Unit,
}

/// The order of a date that is all numbers and does not begin with a four-digit year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

/// What stands before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum DecimalMark {
    Point,
    Comma,
}
