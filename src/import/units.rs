//! Gives each part its unit: the user's, the file's, the publisher's, or none.

use std::collections::BTreeSet;

use super::{options::DeclaredUnit, part::Part};
use crate::model::{Pollutant, Unit};

/// Where a part's unit would come from without a bare `--unit`, the surest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Declared,
    Stated,
    Assumed,
    Unknown,
}

/// A bare `--unit` is for what needs one. With a file of gases and dust that is the gases, and only
/// if nothing needs one does it overrule what is known.
pub(super) fn settle(parts: &mut [Part], declared: &[DeclaredUnit], warnings: &mut Vec<String>) {
    let is_dust = |part: &Part| part.pollutant.as_ref().is_some_and(Pollutant::is_particulate);
    let for_its_pollutant = |part: &Part| {
        declared.iter().rfind(|it| it.pollutant.is_some() && it.pollutant == part.pollutant)
    };
    let need = |part: &Part| match (&part.unit, &part.usual_unit) {
        _ if for_its_pollutant(part).is_some() => Need::Declared,
        (Some(_), _) => Need::Stated,
        (None, None) if !is_dust(part) => Need::Unknown,
        (None, _) => Need::Assumed,
    };
    let bare = declared.iter().rfind(|it| it.pollutant.is_none());
    let is_by_volume = bare.is_some_and(|it| matches!(it.unit, Unit::Ppb | Unit::Ppm));
    let fits = |part: &Part| !(is_by_volume && is_dust(part));
    let greatest_need = parts.iter().filter(|part| fits(part)).map(need).max();
    let mut overruled = BTreeSet::new();
    for part in parts {
        let bare = bare.filter(|_| fits(part) && Some(need(part)) == greatest_need);
        let declared = for_its_pollutant(part).or(bare).map(|it| it.unit.clone());
        if let Some((declared, own)) =
            declared.as_ref().zip(part.unit.as_ref()).filter(|(a, b)| a != b)
        {
            let source = &part.source;
            overruled
                .insert(format!("{source}: its {own} is read, unconverted, as --unit {declared}"));
        }
        part.unit = declared.or(part.unit.take());
        part.usual_unit = part.usual_unit.take().or(is_dust(part).then_some(Unit::MicrogramsPerM3));
    }
    warnings.extend(overruled);
}
