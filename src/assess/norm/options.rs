//! What a rule may ask for beyond a limit, an allowance and a capture. Each option is off unless
//! its key is given. `docs/norms.md` explains them.

use std::collections::BTreeMap;

use super::keys::{NormKeys, expected, positive};
use crate::{
    assess::{
        Percent,
        averaging::season::{DailyHours, Season, whole_hour},
        limits,
    },
    model::{Decimal, Pattern, Result},
};

pub(super) const KEYS: [&str; 24] = [
    "kind",
    "consecutive",
    "window_start",
    "valid_if_above",
    "truncate_to",
    "rounding_mode",
    "rank",
    "rank_all_days",
    "estimate",
    "threshold",
    "site",
    "exclude",
    "min_years",
    "count_rounding",
    "season",
    "hours",
    "season_capture",
    "off_season_capture",
    "quarter_capture",
    "mean_capture",
    "valid_months",
    "month_days",
    "month_capture",
    "capture_note",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RuleKind {
    #[default]
    Limit,
    /// A threshold that calls for a warning. It has no allowance.
    Alert,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RuleOptions {
    pub(crate) kind: RuleKind,
    /// An exceedance is an unbroken run of at least this many periods above the limit.
    pub(crate) consecutive: Option<u8>,
    /// A day's 8-hour windows start in it, from this hour on.
    pub(crate) window_start: Option<u8>,
    pub(crate) valid_if_above: bool,
    /// Each period's mean is cut to a multiple of this before anything is made of it.
    pub(crate) truncate_to: Option<Decimal>,
    /// The last rounding cuts, and does not round half-up.
    pub(crate) truncates: bool,
    /// A percentile's rank is counted from the top, and rounded up.
    pub(crate) ranks_from_top: bool,
    /// A percentile is also taken over all days with any hour, and the higher result stands.
    pub(crate) rank_all_days: bool,
    /// Each quarter's count is scaled up for its days without a sample.
    pub(crate) estimate: bool,
    /// What an AOT40 sums above.
    pub(crate) threshold: Option<Decimal>,
    /// A station's instruments are combined.
    pub(crate) site: bool,
    /// The series that do not count under the rule.
    pub(crate) exclude: Option<Pattern>,
    /// How many valid years the mean over years needs.
    pub(crate) min_years: Option<u8>,
    /// A mean count is rounded half-up to a multiple of this.
    pub(crate) count_rounding: Option<Decimal>,
    /// Without one, the season is the whole year.
    pub(crate) season: Option<Season>,
    pub(crate) hours: Option<DailyHours>,
    pub(crate) season_capture: Option<Percent>,
    pub(crate) off_season_capture: Option<Percent>,
    pub(crate) quarter_capture: Option<Percent>,
    /// What the season's capture must reach on average over the rule's years.
    pub(crate) mean_capture: Option<Percent>,
    /// How many months of the season must have `month_days` valid days and `month_capture` of
    /// their `hours`.
    pub(crate) valid_months: Option<u8>,
    pub(crate) month_days: Option<u8>,
    pub(crate) month_capture: Option<Percent>,
    /// For people: added to the reason when a year has too little data.
    pub(crate) capture_note: String,
    /// All of the above as the file gave it, which is how a response carries it.
    pub(crate) written: BTreeMap<String, String>,
}

impl RuleOptions {
    /// Reads [`RuleOptions::written`]. A key of a later version is left out.
    pub(crate) fn from_written(
        written: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        let entries = written.into_iter().map(|(key, text)| (key, (text, 0))).collect();
        Self::read(&NormKeys { line: 0, entries })
    }

    pub(super) fn read(keys: &NormKeys) -> Result<Self> {
        let hour = |text: &str| {
            let hour = whole_hour(text).map(|time| time.hour() as u8);
            hour.ok_or_else(|| expected(r#"a whole hour such as "07:00""#, text))
        };
        let is_alert = keys.is_second("kind", ["limit", "alert"])?;
        let given = KEYS.into_iter().filter(|key| keys.has(key));
        Ok(Self {
            kind: if is_alert { RuleKind::Alert } else { RuleKind::Limit },
            consecutive: keys.whole("consecutive", 2..=limits::CONSECUTIVE_PERIODS)?,
            window_start: keys.get("window_start", hour)?,
            valid_if_above: keys.flag("valid_if_above")?,
            truncate_to: keys.get("truncate_to", positive)?,
            truncates: keys.is_second("rounding_mode", ["half-up", "truncate"])?,
            ranks_from_top: keys.is_second("rank", ["nearest", "from-top"])?,
            rank_all_days: keys.flag("rank_all_days")?,
            estimate: keys.flag("estimate")?,
            threshold: keys.get("threshold", positive)?,
            site: keys.flag("site")?,
            exclude: keys.get("exclude", str::parse)?,
            min_years: keys.whole("min_years", 1..=limits::YEARS_PER_RULE)?,
            count_rounding: keys.get("count_rounding", positive)?,
            season: keys.get("season", str::parse)?,
            hours: keys.get("hours", str::parse)?,
            season_capture: keys.get("season_capture", str::parse)?,
            off_season_capture: keys.get("off_season_capture", str::parse)?,
            quarter_capture: keys.get("quarter_capture", str::parse)?,
            mean_capture: keys.get("mean_capture", str::parse)?,
            valid_months: keys.whole("valid_months", 0..=12)?,
            month_days: keys.whole("month_days", 0..=31)?,
            month_capture: keys.get("month_capture", str::parse)?,
            capture_note: keys.text("capture_note"),
            written: given.map(|key| (key.to_owned(), keys.text(key))).collect(),
        })
    }
}
