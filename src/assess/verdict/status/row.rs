//! What is asked about a running year, and what is answered.

use std::{cmp::Reverse, fmt, sync::Arc};

use crate::{
    assess::{Bound, Norm, Ratio, Rule, RuleKind},
    model::{Metadata, Pattern, SeriesName, Step, Time},
};

/// Unless the caller says otherwise, a series is silent after this many steps, and an hour at least.
const SILENT_STEPS: i64 = 3;

#[derive(Clone, Debug)]
pub(crate) struct StatusPlan {
    pub(crate) norms: Vec<Arc<Norm>>,
    pub(crate) pattern: Pattern,
    /// `None` is the present.
    pub(crate) at: Option<Bound>,
    pub(crate) silent_after: Option<Step>,
}

/// Where a series stands under a rule. Ordered from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum RuleState {
    /// The latest closed period is over an alert threshold, or in an episode if the rule needs one.
    Alert,
    /// A limit is broken for this year.
    Failed,
    /// The year so far, continued at its pace, would break a limit.
    AtRisk,
    /// The rule cannot be applied, or no period of the year is valid.
    Unknown,
    /// None of the above.
    Ok,
}

impl RuleState {
    /// As `exceed status` prints it, such as `at-risk`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Alert => "alert",
            Self::Failed => "failed",
            Self::AtRisk => "at-risk",
            Self::Unknown => "unknown",
            Self::Ok => "ok",
        }
    }
}

impl fmt::Display for RuleState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A rule that cannot be applied has no figures. Values are in the rule's unit.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RuleStanding {
    pub(crate) rule: Arc<Rule>,
    pub(crate) state: RuleState,
    /// For people: why the state is unknown, or why it may say too little.
    pub(crate) reason: String,
    /// `None` for a yearly rule.
    pub(crate) used: Option<u64>,
    /// `None` for an alert threshold, and where a statistic decides.
    pub(crate) left: Option<u64>,
    /// The statistic so far where that decides, or an alert threshold's latest closed period.
    pub(crate) value: Option<Ratio>,
    pub(crate) needed_mean: Option<Ratio>,
    pub(crate) spare_periods: Option<i64>,
    /// Whether the rule applies and the latest closed period is valid. `None` until one has closed
    /// in this year.
    pub(crate) is_latest_valid: Option<bool>,
}

impl RuleStanding {
    /// Whether it is unknown only for now, as a rule for summer is all winter.
    pub(crate) fn has_not_begun(&self) -> bool {
        self.state == RuleState::Unknown && self.is_latest_valid.is_none()
    }
}

/// One series under the rules of one norm. Whether it is silent depends on who asks, and when.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SeriesStatus {
    pub(crate) series: SeriesName,
    pub(crate) metadata: Arc<Metadata>,
    pub(crate) norm: Arc<str>,
    pub(crate) year: i16,
    /// The stamp of the last reading, and the instant at which its interval ends.
    pub(crate) last: Option<(Time, i64)>,
    pub(crate) rules: Vec<Arc<RuleStanding>>,
}

impl SeriesStatus {
    /// The first instant at which it is silent, unless another reading comes.
    pub(crate) fn silent_from(&self, silent_after: Option<Step>) -> i64 {
        let steps = self.metadata.step.map_or(0, |step| SILENT_STEPS * step.nanos());
        let patience = silent_after.map_or(steps.max(Step::HOUR.nanos()), Step::nanos);
        self.last.map_or(i64::MIN, |(_, end)| end + patience + 1)
    }

    pub(crate) fn rows(
        &self,
        now: Time,
        silent_after: Option<Step>,
    ) -> impl Iterator<Item = StatusRow> {
        let silent = now.nanos() >= self.silent_from(silent_after);
        self.rules.iter().map(move |status| StatusRow {
            series: self.series.clone(),
            metadata: self.metadata.clone(),
            norm: self.norm.clone(),
            year: self.year,
            last_time: self.last.map(|(stamp, _)| stamp),
            silent,
            status: status.clone(),
        })
    }
}

/// One series under one rule. Cheap to clone.
#[derive(Clone, Debug)]
pub(crate) struct StatusRow {
    pub(crate) series: SeriesName,
    pub(crate) metadata: Arc<Metadata>,
    pub(crate) norm: Arc<str>,
    pub(crate) year: i16,
    /// The stamp of the last reading.
    pub(crate) last_time: Option<Time>,
    pub(crate) silent: bool,
    pub(crate) status: Arc<RuleStanding>,
}

impl StatusRow {
    /// Smaller is worse. It depends on nothing but the row, so sorted lists of rows can be merged.
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        let RuleStanding { rule, state, used, value, .. } = &*self.status;
        let (amount, bound) = match rule.allowed.filter(|_| rule.options.kind == RuleKind::Limit) {
            // One is added so that an allowance of 0 has shares too.
            Some(allowed) => (used.unwrap_or(0).into(), i128::from(allowed) + 1),
            None => (value.as_ref().map_or(0, Ratio::saturating_nanos), rule.limit.nanos().into()),
        };
        let share = Reverse((amount << 40) / bound.max(1));
        let is_only_information = *state == RuleState::Alert && rule.label == "information";
        let state = (self.status.has_not_begun(), *state, is_only_information);
        (state, !self.silent, share, self.series.clone(), self.norm.clone())
    }
}

/// Rows that tie keep their order, which is that of their norm's rules.
pub(crate) fn sort_worst_first(rows: &mut [StatusRow]) {
    rows.sort_by_cached_key(StatusRow::rank);
}

/// One step of a watch.
#[derive(Debug, Default)]
pub(crate) struct StatusChanges {
    /// All the earlier rows of these series are void.
    pub(crate) removed: Vec<SeriesName>,
    pub(crate) rows: Vec<StatusRow>,
    /// Set once, on the step that completes the rows as they stood when the watch began.
    pub(crate) caught_up: bool,
}
