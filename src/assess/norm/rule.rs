//! A norm and its rules.

use std::{collections::BTreeMap, sync::Arc};

use jiff::civil::Date;

use super::{RuleOptions, Statistic};
use crate::{
    assess::{Percent, Period, Rounding},
    model::{Decimal, Pollutant, Unit},
};

#[derive(Clone, Debug)]
pub(crate) struct Norm {
    pub(crate) name: String,
    pub(crate) title: String,
    pub(crate) source: String,
    pub(crate) note: String,
    /// For each gas, the µg/m³ in one ppb under this norm's reference conditions. Positive.
    pub(crate) factors: BTreeMap<Pollutant, Decimal>,
    /// At least one, and no two that a reader could not tell apart.
    pub(crate) rules: Vec<Arc<Rule>>,
    /// The file that it was read from.
    pub(crate) text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rule {
    pub(crate) pollutant: Pollutant,
    /// Never [`Period::Reading`].
    pub(crate) period: Period,
    /// Not negative.
    pub(crate) limit: Decimal,
    /// The limit with the decimals it was written with.
    pub(crate) limit_text: String,
    pub(crate) unit: Unit,
    /// With an allowance the count decides the verdict; without one the statistic does.
    pub(crate) allowed: Option<u32>,
    /// With an allowance, the highest value that the allowance does not cover.
    pub(crate) statistic: Statistic,
    /// A mean is rounded to a multiple of this before it is compared. Positive.
    pub(crate) round_to: Option<Decimal>,
    pub(crate) capture: Percent,
    pub(crate) year_capture: Percent,
    /// Above 1 for a mean over the year and those before it.
    pub(crate) years: u8,
    /// The law has rules of its own that are not applied, so no verdict is given.
    pub(crate) indicative: bool,
    pub(crate) sourcing: Option<Sourcing>,
    /// Information only: a rule may be tried on any year.
    pub(crate) applies_from: Option<Date>,
    pub(crate) label: String,
    pub(crate) note: String,
    pub(crate) options: RuleOptions,
}

impl Rule {
    /// The last rounding, before a value is compared with the limit.
    pub(crate) fn rounding(&self) -> Rounding {
        let mode = if self.options.truncates { Rounding::Truncate } else { Rounding::HalfUp };
        self.round_to.map_or(Rounding::None, mode)
    }

    /// The rounding of each period's mean, before anything is made of it.
    pub(crate) fn truncation(&self) -> Rounding {
        self.options.truncate_to.map_or(Rounding::None, Rounding::Truncate)
    }

    /// The rounding of what decides: the mean count if there is an allowance, else the statistic.
    pub(crate) fn design_rounding(&self) -> Rounding {
        match self.allowed {
            Some(_) => self.options.count_rounding.map_or(Rounding::None, Rounding::HalfUp),
            None => self.rounding(),
        }
    }

    /// The unit of the means. An AOT40 is in that unit times hours.
    pub(crate) fn concentration_unit(&self) -> Unit {
        let text =
            self.unit.as_str().strip_suffix('h').filter(|_| self.statistic == Statistic::Aot40);
        let bare = text.and_then(|text| Unit::known(text.trim_end_matches('*')));
        bare.unwrap_or_else(|| self.unit.clone())
    }

    /// Whether years that are not valid are left out of its mean over years.
    pub(crate) fn skips_invalid_years(&self) -> bool {
        self.options.min_years.is_some_and(|least| least < self.years)
    }
}

/// How well a rule is sourced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sourcing {
    /// An act or an agency's page.
    A,
    /// A secondary source.
    B,
    /// Not checked, so its results are indicative.
    C,
}
