//! Every limit of counting periods and of assessing. `docs/api.md` lists them for callers.

/// The years that can be asked about, which are those of a time.
pub(crate) const YEARS: std::ops::RangeInclusive<i16> = 1700..=2199;
/// The text of one norm file.
pub(crate) const NORM_BYTES: usize = 64 << 10;
/// Rules in one norm.
pub(crate) const RULES_PER_NORM: usize = 200;
/// Years that one rule takes the mean of.
pub(crate) const YEARS_PER_RULE: u8 = 5;
/// Periods in a row that one rule may ask for.
pub(crate) const CONSECUTIVE_PERIODS: u8 = 24;
/// Series of one station and pollutant that are combined into a site.
pub(crate) const INSTRUMENTS_PER_SITE: usize = 64;
/// Patterns that name primary instruments in one call, and likewise excluded ones.
pub(crate) const PATTERNS_PER_CALL: usize = 2_000;
/// Norms in one call.
pub(crate) const NORMS_PER_CALL: usize = 16;
/// Names of series in one call. A pattern may match more.
pub(crate) const NAMES_PER_CALL: usize = 100_000;
/// Series in one mean across series. Their snapshots are all held until it is done.
pub(crate) const SERIES_PER_MEAN: usize = 100_000;
/// Status rows that are exported as gauges. Each has up to four, and each series two more.
pub(crate) const EXPORTED_ROWS: usize = 50_000;
/// Listed periods in one response. At under 200 bytes each they fit any client's 4 MiB.
pub(crate) const PERIODS_PER_MESSAGE: usize = 8_192;

/// Readings that are out of a series at one time.
pub(super) const READINGS_PER_FETCH: usize = 16_384;
/// Averagings of one series-year that are kept for later rules. One takes up to 1.7 MB.
pub(super) const KEPT_AVERAGINGS: usize = 8;
/// The most periods in an averaging that is kept after its year, for rules over several years.
pub(super) const PERIODS_KEPT_ACROSS_YEARS: usize = 1_200;
