//! What gets a verdict, and under which rules: a series, or a site made of a station's instruments.

use std::{collections::BTreeSet, sync::Arc};

use super::conversion::Conversion;
use crate::{
    assess::{
        Listing, Norm, Period, Rule, SeriesResult, Statistic,
        averaging::{quantity, timed_series::TimedSeries},
    },
    model::{Metadata, Pattern, SeriesName},
    series::Stored,
};

/// What to do with each series of a call.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) norms: Vec<Arc<Norm>>,
    /// From 1700 to 2199. Empty means each year in which the series has a reading.
    pub(crate) years: BTreeSet<i16>,
    pub(crate) listing: Listing,
    pub(crate) include_days: bool,
    /// The first of these to match any series of a site names its primary instrument.
    pub(crate) primary: Vec<Pattern>,
    /// Series that are left out of their sites.
    pub(crate) excluded: Vec<Pattern>,
}

impl Plan {
    fn rules(&self) -> impl Iterator<Item = (&Arc<Norm>, &Arc<Rule>)> {
        self.norms.iter().flat_map(|norm| norm.rules.iter().map(move |rule| (norm, rule)))
    }
}

/// What the names of all instruments at this series' site start with, if a rule would combine them.
pub(crate) fn site_prefix<'a>(stored: &'a Stored, plan: &Plan) -> Option<&'a str> {
    let Metadata { station, pollutant, .. } = stored.series.metadata()?;
    let (station, pollutant) = (station.as_ref()?, pollutant.as_ref()?);
    plan.rules().find(|(_, rule)| rule.options.site && rule.pollutant == *pollutant)?;
    let (name, path) = (stored.name.as_str(), format!("{station}/{pollutant}/"));
    Some(&name[..name.find(&path)? + path.len()])
}

/// A rule that is for a subject's pollutant.
pub(super) struct AppliedRule {
    pub(super) norm: Arc<Norm>,
    pub(super) rule: Arc<Rule>,
    /// One for each of the subject's series, or why the rule cannot be applied.
    pub(super) conversions: Result<Vec<Conversion>, String>,
    /// The series does not count under this rule.
    pub(super) is_excluded: bool,
}

pub(super) struct Subject {
    /// One, unless this is a site.
    pub(super) members: Vec<Arc<TimedSeries>>,
    /// For a site, their names.
    pub(super) instruments: Vec<String>,
    pub(super) primary: Option<usize>,
    /// For a single series, the first of the patterns for primaries that matches it.
    first_match: Option<usize>,
    pub(super) rules: Vec<AppliedRule>,
}

/// The sites among `group`, then each series that has rules left. An error is why one is skipped.
pub(super) fn subjects(
    group: &[Stored],
    plan: &Plan,
) -> Vec<SeriesResult<Result<Subject, String>>> {
    let mut singles: Vec<_> = group.iter().map(|stored| single(stored, plan)).collect();
    let mut sites: Vec<SeriesResult<Subject>> = Vec::new();
    let prefix = group.first().filter(|_| group.len() > 1).and_then(|it| site_prefix(it, plan));
    let belongs: Vec<bool> =
        group.iter().map(|it| prefix.is_some() && site_prefix(it, plan) == prefix).collect();
    for (norm, rule) in plan.rules().filter(|(_, rule)| rule.options.site && prefix.is_some()) {
        let counts = |it: &AppliedRule| {
            Arc::ptr_eq(&it.rule, rule) && it.conversions.is_ok() && !it.is_excluded
        };
        let mut found: Vec<(&Stored, &mut Subject)> =
            (group.iter().zip(&mut singles).zip(&belongs))
                .filter_map(|((stored, single), &belongs)| {
                    Some((stored, single.as_mut().ok().filter(|_| belongs)?))
                })
                .filter(|(_, single)| single.rules.iter().any(counts))
                .collect();
        if found.len() < 2 {
            continue;
        }
        let taken = found.iter_mut().flat_map(|(_, it)| it.rules.extract_if(.., |it| counts(it)));
        let conversions = Ok(taken.flat_map(|it| it.conversions.unwrap_or_default()).collect());
        let applied =
            AppliedRule { norm: norm.clone(), rule: rule.clone(), conversions, is_excluded: false };
        let mut site = site(&found);
        match sites.iter_mut().find(|it| it.result.instruments == site.result.instruments) {
            Some(known) => known.result.rules.push(applied),
            None => {
                site.result.rules.push(applied);
                sites.push(site);
            }
        }
    }
    let singles = group.iter().zip(singles).map(|(stored, result)| SeriesResult {
        series: stored.name.to_string(),
        metadata: stored.series.metadata().cloned(),
        result,
    });
    let singles = singles.filter(|it| !it.result.as_ref().is_ok_and(|it| it.rules.is_empty()));
    sites.into_iter().map(|site| site.map(Ok)).chain(singles).collect()
}

fn single(stored: &Stored, plan: &Plan) -> Result<Subject, String> {
    let series = TimedSeries::new(&stored.series)?;
    let (rules, name) = (applied_rules(&stored.name, &series, plan)?, stored.name.as_str());
    let first_match = plan.primary.iter().position(|pattern| pattern.matches(name));
    let members = vec![Arc::new(series)];
    Ok(Subject { members, instruments: Vec::new(), primary: None, first_match, rules })
}

/// The rules of `plan` for one series. The error says why there is none.
pub(super) fn applied_rules(
    name: &SeriesName,
    series: &TimedSeries,
    plan: &Plan,
) -> Result<Vec<AppliedRule>, String> {
    let pollutant = series.metadata.pollutant.as_ref().ok_or("its pollutant is not known")?;
    let maximum_of = series.maximum.as_ref().map(|(pollutant, _)| pollutant.clone());
    let usual = maximum_of.or_else(|| quantity::in_dust(pollutant));
    let matches = |pattern: &Pattern| pattern.matches(name.as_str());
    let (mut rules, is_left_out) = (Vec::new(), plan.excluded.iter().any(matches));
    for (norm, rule) in plan.rules() {
        if rule.pollutant != *pollutant && Some(&rule.pollutant) != usual.as_ref() {
            continue;
        }
        let finest = match rule.statistic {
            Statistic::Aot40 => Period::Hour,
            Statistic::MeanOfQuarters => Period::Day,
            _ => rule.period,
        };
        let refusal = match &series.maximum {
            Some((usual, own)) if *usual == rule.pollutant && *own != rule.period => {
                Some("the series holds daily maxima, which give no other period".to_owned())
            }
            _ => series.refusal(finest),
        };
        let conversion = refusal.map_or_else(|| Conversion::new(&series.metadata, rule, norm), Err);
        rules.push(AppliedRule {
            norm: norm.clone(),
            rule: rule.clone(),
            conversions: conversion.map(|conversion| vec![conversion]),
            is_excluded: rule.options.exclude.as_ref().is_some_and(matches)
                || (rule.options.site && is_left_out),
        });
    }
    if rules.is_empty() {
        return Err(format!("no rule is for {pollutant}"));
    }
    Ok(rules)
}

/// A site with no rules yet. Its name is the path that the names of its instruments share.
fn site(found: &[(&Stored, &mut Subject)]) -> SeriesResult<Subject> {
    let instruments: Vec<String> =
        found.iter().map(|(stored, _)| stored.name.to_string()).collect();
    let members: Vec<_> = found.iter().map(|(_, single)| single.members[0].clone()).collect();
    let first = found.iter().filter_map(|(_, single)| single.first_match).min();
    let mut named =
        (0..found.len()).filter(|&at| first.is_some() && found[at].1.first_match == first);
    let primary = named.next().filter(|_| named.next().is_none());
    let mut path: Vec<&str> = instruments[0].split('/').collect();
    for name in &instruments {
        path.truncate(path.iter().zip(name.split('/')).take_while(|(a, b)| *a == b).count());
    }
    SeriesResult {
        series: path.join("/"),
        metadata: Some(members[primary.unwrap_or(0)].metadata.clone()),
        result: Subject { members, instruments, primary, first_match: None, rules: Vec::new() },
    }
}
