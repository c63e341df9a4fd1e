//! Gives each part its unit: the user's, the file's, the publisher's, or none.

use std::collections::BTreeSet;

use super::fragment::Fragment;
use crate::{
    import::options::DeclaredUnit,
    model::{Pollutant, Unit},
};

/// Where a part's unit would come from without a bare `--unit`, the surest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum UnitSource {
    Declared,
    Stated,
    Assumed,
    Unknown,
}

/// A bare `--unit` is for what needs one. With a file of gases and dust that is the gases, and only
/// if nothing needs one does it overrule what is known.
pub(crate) fn settle(
    parts: &mut [Fragment],
    declared: &[DeclaredUnit],
    warnings: &mut Vec<String>,
) {
    let is_dust = |part: &Fragment| part.pollutant.as_ref().is_some_and(Pollutant::is_particulate);
    let for_its_pollutant = |part: &Fragment| {
        declared.iter().rfind(|it| it.pollutant.is_some() && it.pollutant == part.pollutant)
    };
    let need = |part: &Fragment| match (&part.unit, &part.usual_unit) {
        _ if for_its_pollutant(part).is_some() => UnitSource::Declared,
        (Some(_), _) => UnitSource::Stated,
        (None, None) if !is_dust(part) => UnitSource::Unknown,
        (None, _) => UnitSource::Assumed,
    };
    let bare = declared.iter().rfind(|it| it.pollutant.is_none());
    let is_by_volume = bare.is_some_and(|it| matches!(it.unit, Unit::Ppb | Unit::Ppm));
    let fits = |part: &Fragment| !(is_by_volume && is_dust(part));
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
