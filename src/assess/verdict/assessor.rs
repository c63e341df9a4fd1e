//! Compares one series or site with its rules, a year and a rule at a time.

use std::collections::BTreeSet;

use super::{
    decision::{YearSpan, YearSummary},
    distance::distance_percent,
    figures::{days, figures, list},
    periods::RuleView,
    subject::{AppliedRule, Plan, Subject, subjects},
};
use crate::{
    assess::{
        Assessment, Finding, Listing, SeriesResult, Steps, Verdict,
        averaging::{averager::Averager, calendar::Calendar},
    },
    model::Time,
    series::Stored,
};

/// The work for each site and series of `group`, which is one series or all that share a
/// [`site_prefix`](super::site_prefix). `now` closes the periods that ended a day before it.
pub(crate) fn assess(
    group: &[Stored],
    plan: &Plan,
    now: Time,
) -> Vec<SeriesResult<Steps<Assessment>>> {
    let steps = |subject: Result<Subject, String>| -> Steps<Assessment> {
        match subject.and_then(|subject| Assessor::new(subject, plan, now)) {
            Ok(assessor) => Box::new(assessor),
            Err(reason) => Box::new(std::iter::once(vec![Finding::Skipped(reason)])),
        }
    };
    subjects(group, plan).into_iter().map(|subject| subject.map(steps)).collect()
}

/// Gives a subject's results by year, then in the order of the norms and their rules.
struct Assessor {
    subject: Subject,
    now: Time,
    listing: Listing,
    include_days: bool,
    wanted: BTreeSet<i16>,
    /// The years that have a reading.
    measured: BTreeSet<i16>,
    /// The years that are wanted, or that a rule looks back at, and not yet begun.
    waiting: BTreeSet<i16>,
    /// The year in hand, and the next rule to apply to it.
    year: i16,
    next_rule: usize,
    /// For each rule, its latest years. Every year within its reach of a wanted one is taken in
    /// order, so these are consecutive whenever a result is drawn from them.
    summaries: Vec<Vec<YearSummary>>,
    /// For the latest years, an averager for each series of the subject. An empty year that is only
    /// looked back at has none.
    averagers: Vec<Vec<Averager>>,
    /// The most years that a rule looks at.
    longest: usize,
}

impl Assessor {
    fn new(subject: Subject, plan: &Plan, now: Time) -> Result<Self, String> {
        let measured: BTreeSet<i16> = subject.members.iter().flat_map(|it| it.years()).collect();
        let wanted = if plan.years.is_empty() { &measured } else { &plan.years }.clone();
        if wanted.is_empty() {
            return Err("all of its readings are missing".to_owned());
        }
        let applicable = subject.rules.iter().filter(|applied| applied.conversions.is_ok());
        let longest = applicable.map(|applied| applied.rule.years).max().unwrap_or(1);
        Ok(Self {
            now,
            listing: plan.listing,
            include_days: plan.include_days,
            waiting: wanted.iter().flat_map(|&year| year + 1 - i16::from(longest)..=year).collect(),
            wanted,
            measured,
            year: 0,
            next_rule: subject.rules.len(),
            summaries: vec![Vec::new(); subject.rules.len()],
            averagers: Vec::new(),
            longest: longest.into(),
            subject,
        })
    }

    fn begin(&mut self, year: i16) {
        (self.year, self.next_rule) = (year, 0);
        self.averagers.iter_mut().flatten().for_each(Averager::shrink);
        let is_needed = self.wanted.contains(&year) || self.measured.contains(&year);
        let members = self.subject.members.iter().filter(|_| is_needed).map(|series| {
            Averager::new(series.clone(), Calendar::shared(year, &series.zone), Some(self.now))
        });
        push_latest(&mut self.averagers, members.collect(), self.longest);
    }

    fn apply(&mut self, index: usize) -> Vec<Finding<Assessment>> {
        let AppliedRule { norm, rule, conversions, is_excluded } = &self.subject.rules[index];
        let (year, is_wanted) = (self.year, self.wanted.contains(&self.year));
        let result = |verdict, reason, figures, days| {
            let (norm, rule, instruments) =
                (norm.name.clone(), rule.clone(), self.subject.instruments.clone());
            Finding::Result(Box::new(Assessment {
                norm,
                rule,
                year,
                verdict,
                reason,
                figures,
                days,
                instruments,
            }))
        };
        let view = match conversions {
            Err(reason) if is_wanted => {
                return vec![result(Verdict::NotAssessable, reason.clone(), None, Vec::new())];
            }
            Ok(conversions) if is_wanted || rule.years > 1 => {
                RuleView { rule, conversions, primary: self.subject.primary }
            }
            _ => return Vec::new(),
        };
        let summaries = &mut self.summaries[index];
        let members = self.averagers.last_mut().expect("a year was begun");
        if members.is_empty() {
            push_latest(
                summaries,
                YearSummary { year, ..YearSummary::default() },
                rule.years.into(),
            );
            return Vec::new();
        }
        let periods = view.periods(members);
        let (summary, counted) = YearSummary::new(rule, &periods, &mut members[0]);
        push_latest(summaries, summary, rule.years.into());
        if !is_wanted {
            return Vec::new();
        }

        let span = YearSpan { rule, years: summaries };
        let (verdict, mut reason) = span.verdict(*is_excluded);
        let series = &self.subject.members[view.primary.unwrap_or(0)];
        if series.metadata.step.is_none() && !span.own().has_data() && !reason.is_empty() {
            reason += " (with no step declared, an hour needs readings in 3 quarters)";
        }
        let days = self.include_days.then(|| days(rule, &periods, &counted, &mut members[0]));
        let listed = (self.listing != Listing::None)
            .then(|| list(span, &periods, &counted, self.listing, series.rules()));
        let mut figures = figures(view, span, &periods, &counted);
        if matches!(verdict, Verdict::Pass | Verdict::Fail) {
            let first = self.averagers.len() - span.years.len();
            let distance =
                distance_percent(view, span, verdict, self.averagers[first..].iter_mut());
            let is_fail = verdict == Verdict::Fail;
            *if is_fail { &mut figures.reduction_percent } else { &mut figures.margin_percent } =
                distance;
            self.averagers.iter_mut().rev().skip(1).flatten().for_each(Averager::shrink);
        }
        let result = result(verdict, reason, Some(figures), days.unwrap_or_default());
        listed.map(Finding::Periods).into_iter().chain([result]).collect()
    }
}

impl Iterator for Assessor {
    type Item = Vec<Finding<Assessment>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.next_rule == self.subject.rules.len() {
            let year = self.waiting.pop_first()?;
            self.begin(year);
        }
        self.next_rule += 1;
        Some(self.apply(self.next_rule - 1))
    }
}

/// Adds `item`, and keeps no more than the last `count`.
fn push_latest<T>(items: &mut Vec<T>, item: T, count: usize) {
    items.drain(..(items.len() + 1).saturating_sub(count));
    items.push(item);
}
