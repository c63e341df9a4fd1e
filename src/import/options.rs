//! What the user says about files, where detection would fail or be wrong.

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::layout_file::LayoutFile;
use crate::model::{Pollutant, Stamps, Step, Unit, Zone};

/// Each field is the flag of the same name, which `--help` explains.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReadOptions {
    pub(crate) layout: Option<LayoutFile>,
    pub(crate) columns: Vec<String>,
    pub(crate) time_columns: Vec<String>,
    pub(crate) station_columns: Vec<String>,
    pub(crate) pollutant_column: Option<String>,
    pub(crate) flag_columns: Vec<String>,
    pub(crate) ignored_columns: Vec<String>,
    pub(crate) time_format: Option<String>,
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
    pub(crate) valid_flags: Vec<String>,
    pub(crate) invalid_flags: Vec<String>,
    pub(crate) sheet: Option<String>,
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) skip_invalid: bool,
    pub(crate) prefix: String,
    /// The readings will be averaged, so a step that would void their days is refused. No flag.
    pub(crate) needs_step: bool,
    /// `--print-layout`: a table whose rows are refused still gives its layout, with a warning.
    pub(crate) wants_layout: bool,
}

impl ReadOptions {
    /// These flags, with what a layout says in place of those that were not given.
    pub(super) fn over(&self, file: &LayoutFile) -> Self {
        let mut merged = self.clone();
        merged.missing.extend_from_slice(&file.missing);
        merged.zone = merged.zone.or(file.zone.clone().map(|it| it.0));
        merged.time_format = merged.time_format.or(file.time_format.clone());
        if let Some(step) = file.step.as_ref().filter(|_| self.step.is_none() && !self.is_irregular)
        {
            (merged.step, merged.is_irregular) = (step.0.0, step.0.0.is_none());
        }
        if file.midnight_ends_day {
            merged.stamps.get_or_insert(Stamps::End);
        }
        if !file.is_built_in {
            merged.date_order = merged.date_order.or(file.date_order);
            merged.decimal = merged.decimal.or(file.decimal);
        }
        merged
    }
}

/// A unit for one pollutant, or for whatever lacks one.
#[derive(Clone, Debug)]
pub(crate) struct DeclaredUnit {
    pub(crate) pollutant: Option<Pollutant>,
    pub(crate) unit: Unit,
}

/// The order of a date that is all numbers and does not begin with a four-digit year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

/// What stands before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum DecimalMark {
    Point,
    Comma,
}
