//! From the unit of a series to the unit of a rule.

use crate::{
    assess::{Norm, Ratio, Rule},
    model::{Metadata, NANOS_PER_UNIT, Pollutant, Unit},
};

pub(super) const UNKNOWN_UNIT: &str = "the unit is not known";

/// A value in the series' unit, times `above / below`, is the value in the rule's unit.
#[derive(Clone, Debug)]
pub(crate) struct Conversion {
    above: i128,
    below: i128,
    /// For people. Empty when the series is declared in the rule's unit.
    pub(crate) description: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Mass,
    Volume,
}

/// The family of a unit, and its size in thousandths of a µg/m³ or of a ppb.
fn measure(unit: &Unit) -> Option<(Family, i128)> {
    Some(match unit {
        Unit::NanogramsPerM3 => (Family::Mass, 1),
        Unit::MicrogramsPerM3 => (Family::Mass, 1_000),
        Unit::MilligramsPerM3 => (Family::Mass, 1_000_000),
        Unit::Ppb => (Family::Volume, 1_000),
        Unit::Ppm => (Family::Volume, 1_000_000),
        Unit::Other(_) => return None,
    })
}

/// The declared unit or, for particulates alone, the only one in common use.
pub(crate) fn unit_of(metadata: &Metadata) -> Option<Unit> {
    let is_particulate = metadata.pollutant.as_ref().is_some_and(Pollutant::is_particulate);
    metadata.unit.clone().or(is_particulate.then_some(Unit::MicrogramsPerM3))
}

impl Conversion {
    /// For values that are in the rule's unit already.
    pub(crate) const NONE: Self = Self { above: 1, below: 1, description: String::new() };

    /// The error says, for people, why the series cannot be held against the rule.
    pub(crate) fn new(metadata: &Metadata, rule: &Rule, norm: &Norm) -> Result<Self, String> {
        let (from, to) = (unit_of(metadata).ok_or(UNKNOWN_UNIT)?, &rule.concentration_unit());
        let source =
            if metadata.unit.is_some() { from.to_string() } else { format!("assumed {from}") };
        if from == *to {
            let description = if metadata.unit.is_some() { String::new() } else { source };
            return Ok(Self { above: 1, below: 1, description });
        }
        let Some(((from_family, above), (to_family, below))) = measure(&from).zip(measure(to))
        else {
            return Err(format!("{from} cannot be converted to {to}"));
        };
        if from_family == to_family {
            return Ok(Self { above, below, description: format!("{source} to {to}") });
        }
        let Some(factor) = norm.factors.get(&rule.pollutant) else {
            return Err(format!("{} gives no factor between {from} and {to}", norm.name));
        };
        let description = format!("{source} to {to}, with 1 ppb = {factor} µg/m³");
        let (micrograms, ppb) = (i128::from(factor.nanos()), i128::from(NANOS_PER_UNIT));
        Ok(match from_family {
            Family::Volume => Self { above: above * micrograms, below: below * ppb, description },
            Family::Mass => Self { above: above * ppb, below: below * micrograms, description },
        })
    }

    /// As if every value were `above / below` times as high. Both are positive.
    pub(crate) fn scaled(&self, above: i64, below: i64) -> Self {
        let (above, below) = (self.above * i128::from(above), self.below * i128::from(below));
        Self { above, below, description: String::new() }
    }

    pub(crate) fn to_rule(&self, value: &Ratio) -> Ratio {
        value.scaled(self.above, self.below)
    }

    pub(crate) fn to_series(&self, value: &Ratio) -> Ratio {
        value.scaled(self.below, self.above)
    }
}
