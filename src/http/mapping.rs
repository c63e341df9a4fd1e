//! Which series a field of line protocol goes to, and what that series measures.

use std::{fmt::Display, str::FromStr};

use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer, de::Error as _};

use super::line::{PointKey, unescape};
use crate::model::{
    Error, Metadata, Pattern, Pollutant, Reason, Result, Stamps, Step, Unit, Zone, quoted,
};

/// The mapping file. The default is no file.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mapping {
    station_tag: Option<String>,
    #[serde(default, rename = "series")]
    rules: Vec<MappingRule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MappingRule {
    r#match: Parsed<Pattern>,
    drop: Option<bool>,
    name: Option<Parsed<NameTemplate>>,
    pollutant: Option<Parsed<Pollutant>>,
    unit: Option<Parsed<Unit>>,
    step: Option<Parsed<StepText>>,
    zone: Option<Parsed<Zone>>,
    stamps: Option<Parsed<StampsText>>,
}

/// Where one field of one series key goes.
pub(super) struct Destination {
    pub(super) name: String,
    /// What the file says of it, or why the file cannot be applied to it.
    pub(super) metadata: Result<Metadata>,
}

impl Mapping {
    /// `None` if the field is dropped. Of the rules that match, a later one overrides an earlier.
    pub(super) fn destination(&self, key: &PointKey<'_>, field: &str) -> Option<Destination> {
        let name = key.series_name(field);
        let (mut metadata, mut template, mut is_dropped) = (Metadata::default(), None, false);
        for rule in self.rules.iter().filter(|rule| rule.r#match.0.matches(&name)) {
            let own = Metadata {
                station: None,
                pollutant: rule.pollutant.as_ref().map(|it| it.0.clone()),
                unit: rule.unit.as_ref().map(|it| it.0.clone()),
                step: rule.step.as_ref().map(|it| it.0.0),
                zone: rule.zone.as_ref().map(|it| it.0.clone()),
                stamps: rule.stamps.as_ref().map(|it| it.0.0),
            };
            metadata = own.or(&metadata);
            (template, is_dropped) =
                (rule.name.as_ref().or(template), rule.drop.unwrap_or(is_dropped));
        }
        if is_dropped {
            return None;
        }
        let station = self.station_tag.as_ref().and_then(|tag| key.tag(tag));
        let station = station.as_deref().map(Metadata::check_station).transpose();
        let metadata = station.map(|station| Metadata { station, ..metadata });
        Some(match template.map(|template| template.0.fill(key, field)) {
            None => Destination { name, metadata },
            Some(Ok(name)) => Destination { name, metadata },
            Some(Err(error)) => Destination { name, metadata: Err(error) },
        })
    }
}

/// The pollutant that a field's name stands for, if it is a usual one.
pub(super) fn pollutant_of(field: &str) -> Option<Pollutant> {
    // airRohr names a field after the sensor, and numbers the fractions in its own way.
    let fraction = match field.split_once('_') {
        Some(("SDS" | "PMS" | "HPM" | "NPM" | "IPS" | "SPS30" | "SEN5X", fraction)) => fraction,
        _ => return Pollutant::known(field),
    };
    let names = [("P0", "PM1"), ("P1", "PM10"), ("P2", "PM2.5"), ("P4", "PM4")];
    Pollutant::known(names.into_iter().find(|name| name.0 == fraction)?.1)
}

/// Text, and after each stretch of it the name in the braces that follow, if any do.
struct NameTemplate(Vec<(String, Option<String>)>);

impl NameTemplate {
    fn fill(&self, key: &PointKey<'_>, field: &str) -> Result<String> {
        let mut name = String::new();
        for (text, placeholder) in &self.0 {
            name += text;
            name += &match placeholder.as_deref() {
                None => "".into(),
                Some("_measurement") => unescape(key.measurement),
                Some("_field") => field.into(),
                Some(tag) => key.tag(tag).ok_or_else(|| {
                    let message =
                        format!("the mapping names it by the tag {}, which it lacks", quoted(tag));
                    Error::new(Reason::InvalidName, message)
                })?,
            };
        }
        Ok(name)
    }
}

impl FromStr for NameTemplate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let part = |part: &str| match part.strip_suffix('}').map(|closed| closed.split_once('{')) {
            Some(Some((text, tag))) if !tag.is_empty() && !tag.contains('{') => {
                Ok((text.into(), Some(tag.into())))
            }
            None if !part.contains('{') => Ok((part.into(), None)),
            _ => Err("expected a name with tags in braces, such as \"{node}/PM10\""),
        };
        text.split_inclusive('}').map(part).collect::<Result<_, _>>().map(Self)
    }
}

struct StepText(Step);

impl FromStr for StepText {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let duration = text
            .parse()
            .and_then(|span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let step = duration.ok().and_then(|duration| Step::from_nanos(duration.as_nanos()).ok());
        step.map(Self).ok_or("expected a step such as 30s, 15min, 1h or 1d")
    }
}

struct StampsText(Stamps);

impl FromStr for StampsText {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let found = [Stamps::Start, Stamps::End].into_iter().find(|it| it.to_string() == text);
        found.map(Self).ok_or("expected start or end")
    }
}

/// A value that is written as a string. Parsing it here lets an error name its line.
struct Parsed<T>(T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_field_names_give_their_pollutant_and_counts_and_indexes_give_none() {
        let of = |field| pollutant_of(field).map(|it| it.to_string()).unwrap_or_default();
        let usual = ["pm10", "pm2_5", "PM2.5", "pm_1_0", "SDS_P1", "SDS_P2", "SPS30_P0", "no2"];
        assert_eq!(usual.map(of), ["PM10", "PM2.5", "PM2.5", "PM1", "PM10", "PM2.5", "PM1", "NO2"]);
        assert_eq!(["SPS30_N10", "pm10_aqi", "P1", "meter_P1"].map(of), [""; 4]);
    }

    #[test]
    fn a_bad_file_is_refused_with_its_line() {
        for line in [
            "step = '0s'",
            "step = 'often'",
            "name = '{node'",
            "name = 'a}'",
            "zone = 'Mars'",
            "units = 'ppb'",
        ] {
            let error =
                toml::from_str::<Mapping>(&format!("[[series]]\nmatch = '*'\n{line}")).err();
            assert!(error.unwrap().to_string().contains("line 3"), "{line}");
        }
    }
}
