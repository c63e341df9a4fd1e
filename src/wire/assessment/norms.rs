//! Norms and their rules.

use std::sync::Arc;

use super::fields::{
    PERIODS, SOURCINGS, encode_enum, parse_enum, parse_optional, parse_text, text,
};
use crate::{
    assess::{self, Norm, NormChoice, Rule, RuleOptions, limits},
    model::{Error, Reason, Result, limits::check, quoted},
    wire::{
        invalid,
        proto::{self, norm_choice::Kind as Choice},
    },
};

pub(crate) fn parse_norms(choices: &[proto::NormChoice]) -> Result<Vec<Arc<Norm>>> {
    check(choices.len(), limits::NORMS_PER_CALL, "norms")?;
    let mut norms: Vec<Arc<Norm>> = Vec::new();
    for (at, choice) in choices.iter().enumerate() {
        let norm = match &choice.kind {
            Some(Choice::Name(name)) => assess::find_norm(name),
            Some(Choice::Toml(text)) => text.parse().map(Arc::new),
            None => Err(invalid("a norm needs a name or TOML text")),
        };
        let norm = norm.map_err(|error| error.at("norms", at))?;
        if norms.iter().any(|earlier| earlier.name == norm.name) {
            let message = format!("a second norm named {}", quoted(&norm.name));
            return Err(Error::new(Reason::InvalidNorm, message).at("norms", at));
        }
        norms.push(norm);
    }
    Ok(norms)
}

pub(super) fn parse_required_norms(choices: &[proto::NormChoice]) -> Result<Vec<Arc<Norm>>> {
    if choices.is_empty() {
        return Err(invalid("at least one norm is needed"));
    }
    parse_norms(choices)
}

pub(crate) fn encode_choices(choices: &[NormChoice]) -> Vec<proto::NormChoice> {
    let kind = |choice| match choice {
        NormChoice::Name(name) => Choice::Name(name),
        NormChoice::Toml(text) => Choice::Toml(text),
    };
    choices.iter().map(|choice| proto::NormChoice { kind: Some(kind(choice.clone())) }).collect()
}

pub(crate) fn encode_norm(norm: &Norm) -> proto::Norm {
    let factors = norm.factors.iter().map(|(gas, factor)| (gas.to_string(), factor.to_string()));
    proto::Norm {
        name: norm.name.clone(),
        title: norm.title.clone(),
        source: norm.source.clone(),
        note: norm.note.clone(),
        rules: norm.rules.iter().map(|rule| encode_rule(rule)).collect(),
        micrograms_per_ppb: factors.collect(),
        toml: norm.text.clone(),
    }
}

pub(super) fn encode_rule(rule: &Rule) -> proto::Rule {
    proto::Rule {
        pollutant: rule.pollutant.to_string(),
        period: encode_enum(&PERIODS, rule.period),
        limit: rule.limit_text.clone(),
        unit: rule.unit.to_string(),
        allowed_count: rule.allowed.map(i64::from),
        statistic: rule.statistic.to_string(),
        label: rule.label.clone(),
        round_to: text(rule.round_to),
        capture_percent: rule.capture.to_string(),
        year_capture_percent: rule.year_capture.to_string(),
        year_count: rule.years.into(),
        indicative: rule.indicative,
        sourcing: encode_enum(&SOURCINGS, rule.sourcing),
        applies_from: text(rule.applies_from),
        note: rule.note.clone(),
        options: rule
            .options
            .written
            .iter()
            .map(|(key, text)| (key.clone(), text.clone()))
            .collect(),
    }
}

pub(crate) fn parse_norm(norm: proto::Norm) -> Result<Arc<Norm>> {
    let proto::Norm { name, title, source, note, rules, micrograms_per_ppb, toml: text } = norm;
    let factors =
        micrograms_per_ppb.iter().map(|(gas, factor)| Ok((gas.parse()?, factor.parse()?)));
    let factors = factors.collect::<Result<_>>()?;
    let rules = rules.into_iter().map(parse_rule).collect::<Result<_>>()?;
    Ok(Arc::new(Norm { name, title, source, note, factors, rules, text }))
}

pub(super) fn parse_rule(rule: proto::Rule) -> Result<Arc<Rule>> {
    Ok(Arc::new(Rule {
        pollutant: rule.pollutant.parse()?,
        period: parse_enum(&PERIODS, rule.period, "period")?,
        limit: rule.limit.parse()?,
        limit_text: rule.limit,
        unit: rule.unit.parse()?,
        allowed: rule.allowed_count.map(|count| count as u32),
        statistic: parse_text(&rule.statistic)?,
        round_to: parse_optional(&rule.round_to)?,
        capture: parse_text(&rule.capture_percent)?,
        year_capture: parse_text(&rule.year_capture_percent)?,
        years: rule.year_count as u8,
        indicative: rule.indicative,
        sourcing: parse_enum(&SOURCINGS, rule.sourcing, "sourcing")?,
        applies_from: parse_optional(&rule.applies_from)?,
        label: rule.label,
        note: rule.note,
        options: RuleOptions::from_written(rule.options)?,
    }))
}
