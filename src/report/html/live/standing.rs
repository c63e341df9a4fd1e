//! How a status row is named, worded and drawn, in the overview and at its station.

use jiff::Timestamp;

use crate::{
    assess::{RuleKind, RuleStanding, RuleState, StatusRow},
    model::Time,
    report::{
        html::bar::{Bar, Share},
        wording,
    },
};

/// The station's code or, for a series that has none, its name less the last part.
pub(crate) fn station_of(row: &StatusRow) -> &str {
    let name = row.series.as_str();
    let path = || name.rsplit_once('/').map(|it| it.0).filter(|path| !path.is_empty());
    row.metadata.station.as_deref().or_else(path).unwrap_or(name)
}

/// One series under one rule, ready for a table.
pub(super) struct Standing {
    pub(super) rule: String,
    pub(super) state: &'static str,
    pub(super) bar: Option<Bar>,
    /// What the bar shows, or why the state is unknown.
    pub(super) figures: String,
}

impl Standing {
    pub(super) fn new(row: &StatusRow) -> Self {
        let RuleStanding { rule, state, reason, used, left, value, .. } = &*row.status;
        let (amounts, figures) = match (used.zip(*left), value) {
            _ if *state == RuleState::Unknown => (None, reason.clone()),
            (Some((used, left)), _) => {
                // Once it is used up, only the rule still tells what the allowance was.
                let stated = rule.allowed.filter(|_| *state == RuleState::Failed).map(u64::from);
                let allowance = stated.unwrap_or(u64::MAX).min(used + left);
                let figures = match rule.allowed.filter(|_| rule.years == 1) {
                    Some(0) => format!("{used} over, none allowed"),
                    Some(allowed) => format!("{used} of {allowed} used, {left} left"),
                    None => format!("{used} used, {left} left"),
                };
                (Some((used.into(), allowance.into())), figures)
            }
            (None, Some(value)) => {
                let when = if rule.options.kind == RuleKind::Alert { "last" } else { "so far" };
                let figures = format!("{} {} {when}", wording::fixed(Some(value)), rule.unit);
                (Some((value.saturating_nanos(), rule.limit.nanos().into())), figures)
            }
            (None, None) => (None, String::new()),
        };
        // Rows of different rules stand together, so every bar has its bound at the same place.
        let bar = amounts.map(|(amount, bound): (i128, i128)| Bar {
            class: state.as_str(),
            length: Share::of(2 * amount, (3 * bound).max(1)),
            mark: Share::of(2, 3),
        });
        Self { rule: wording::rule_name(rule), state: state.as_str(), bar, figures }
    }
}

/// How long before `now` a reading is stamped, rounded down.
pub(super) fn age(time: Option<Time>, now: Timestamp) -> String {
    let Some(time) = time else { return "never".to_owned() };
    match now.duration_since(time.timestamp()).as_mins() {
        ..0 => "in the future".to_owned(),
        minutes @ 0..120 => format!("{minutes} min ago"),
        minutes @ 120..2_880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1_440),
    }
}
