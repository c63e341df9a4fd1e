//! Whether a year has the data that a rule needs: in all, by season, by quarter and by month.

use std::ops::Range;

use super::{measure::quarters, periods::RulePeriods};
use crate::assess::{
    Percent, Period, Rule, Statistic,
    averaging::{
        averager::{Averager, Averaging},
        calendar::Calendar,
        means::PeriodMeans,
    },
};

/// The periods of some part of a year.
#[derive(Clone, Copy, Default)]
pub(super) struct Coverage {
    pub(super) valid: u64,
    pub(super) open: u64,
    pub(super) expected: u64,
}

impl std::iter::Sum for Coverage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            valid: a.valid + b.valid,
            open: a.open + b.open,
            expected: a.expected + b.expected,
        })
    }
}

impl Coverage {
    fn of(means: &PeriodMeans, span: Range<usize>) -> Self {
        Self::new(means.valid_in(span.clone()), span, means.closed())
    }

    /// Of the periods at `span`, in a year whose first `closed` periods are closed.
    pub(super) fn new(valid: usize, span: Range<usize>, closed: usize) -> Self {
        let open = (span.start.max(closed)..span.end).len() as u64;
        Self { valid: valid as u64, open, expected: span.len() as u64 }
    }

    /// How many more it may lose and still reach `share`.
    fn spare(self, share: Percent) -> i64 {
        (self.valid + self.open) as i64 - share.least_of(self.expected) as i64
    }
}

#[derive(Clone, Default)]
pub(super) struct YearCapture {
    pub(super) year: Coverage,
    pub(super) season: Coverage,
    /// For people: the first requirement that the year does not meet.
    pub(super) shortfall: Option<String>,
    /// How many more periods it may lose, under the tightest of the percentages.
    pub(super) spare: i64,
}

impl YearCapture {
    /// `averager` is that of the series behind `periods`.
    pub(super) fn new(rule: &Rule, periods: &RulePeriods, averager: &mut Averager) -> Self {
        let year = whole_year(periods, averager);
        let of_days = || coverage_of_days(rule, periods, averager);
        let mut capture = Self::by_shares(rule, &periods.calendar, year, of_days);
        if capture.shortfall.is_none() {
            capture.shortfall = month_shortfall(rule, periods, averager);
        }
        capture
    }

    /// Leaves out the valid months, which matter only once the year is closed. `of_days` makes a
    /// function that gives the periods of a range of days.
    pub(super) fn by_shares<F: Fn(Range<usize>) -> Coverage>(
        rule: &Rule,
        calendar: &Calendar,
        year: Coverage,
        of_days: impl FnOnce() -> F,
    ) -> Self {
        let (options, spare) = (&rule.options, year.spare(rule.year_capture));
        let mut capture = Self { year, season: year, shortfall: None, spare };
        if rule.statistic == Statistic::Aot40 {
            capture.require(Some(rule.year_capture), year, "the time that AOT40 sums");
            return capture;
        }
        capture.require(Some(rule.year_capture), year, "the year");
        let needs_quarters = rule.statistic == Statistic::MeanOfQuarters;
        let quarter_capture =
            options.quarter_capture.or(needs_quarters.then_some(Percent::whole(0)));
        if options.season.is_none() && quarter_capture.is_none() {
            capture.require(options.season_capture, year, "the year");
        } else {
            let of_days = of_days();
            let all = calendar.dates.len();
            let [early, late] =
                options.season.map_or([0..all, 0..0], |it| it.days(&calendar.dates));
            let rest = if late.is_empty() {
                [0..early.start, early.end..all]
            } else {
                [early.end..late.start, 0..0]
            };
            capture.season = [early, late].into_iter().map(&of_days).sum();
            capture.require(options.season_capture, capture.season, "the season");
            capture.require(
                options.off_season_capture,
                rest.into_iter().map(&of_days).sum(),
                "the time outside the season",
            );
            for quarter in quarters(calendar) {
                capture.require(quarter_capture, of_days(quarter), "a quarter");
            }
        }
        capture
    }

    fn require(&mut self, share: Option<Percent>, coverage: Coverage, part: &str) {
        let Some(share) = share.filter(|_| coverage.expected > 0) else { return };
        let is_short = !share.is_met(coverage.valid, coverage.expected);
        // A part that has ended with enough data has nothing left to lose.
        if is_short || coverage.open > 0 {
            self.spare = self.spare.min(coverage.spare(share));
        }
        if is_short && self.shortfall.is_none() {
            self.shortfall = Some(if share == Percent::whole(0) {
                format!("none of {part} has data")
            } else {
                format!("less than {share}% of {part} has data")
            });
        }
    }
}

fn whole_year(periods: &RulePeriods, averager: &Averager) -> Coverage {
    let means = &periods.means;
    if periods.period != Period::Year {
        let [valid, open, expected] = [means.valid(), means.open, means.len()].map(|it| it as u64);
        return Coverage { valid, open, expected };
    }
    // Readings longer than a day are counted by their slots.
    let (valid, expected) = (means.held()[0].present, means.held()[0].expected);
    let left = periods.calendar.end().saturating_sub(periods.closed_until).max(0) as u64;
    let open = left.div_ceil(averager.series.slot(Period::Year) as u64).min(expected - valid);
    Coverage { valid, open, expected }
}

/// Gives the periods that start on a range of days. The slots of readings longer than a day are
/// counted by month.
fn coverage_of_days<'a>(
    rule: &Rule,
    periods: &'a RulePeriods,
    averager: &mut Averager,
) -> impl Fn(Range<usize>) -> Coverage + use<'a> {
    let months = (periods.period == Period::Year)
        .then(|| averager.means(&Averaging::plain(Period::Month, rule.capture)));
    let offsets =
        periods.calendar.offsets(if months.is_some() { Period::Month } else { periods.period });
    move |days| {
        let span = offsets[days.start]..offsets[days.end];
        let Some(months) = &months else { return Coverage::of(&periods.means, span) };
        let month = |index: usize| {
            let (valid, expected) = (months.held()[index].present, months.held()[index].expected);
            let is_open = index >= months.len() - months.open;
            Coverage { valid, open: if is_open { expected - valid } else { 0 }, expected }
        };
        span.map(month).sum()
    }
}

/// Too few months of the season have their valid days and their share of the rule's hours.
fn month_shortfall(rule: &Rule, periods: &RulePeriods, averager: &mut Averager) -> Option<String> {
    let (options, calendar) = (&rule.options, &periods.calendar);
    let needed = options.valid_months.filter(|&needed| needed > 0)?;
    let finest = if options.month_capture.is_some() { Period::Hour } else { Period::Day };
    if let Some(refusal) = finest.refusal(averager.series.metadata.step) {
        return Some(format!("checking the months of the season {refusal}"));
    }
    let plain = |period| Averaging::plain(period, rule.capture);
    let days = if periods.period.is_daily() {
        periods.means.clone()
    } else {
        averager.means(&plain(Period::Day))
    };
    let hours = options.month_capture.map(|share| {
        let selection = options.season.zip(options.hours.clone());
        (share, averager.hours_by_month(Averaging { selection, ..plain(Period::Hour) }))
    });
    let season = options.season?.days(&calendar.dates);
    let is_valid = |(index, month): &(usize, Range<usize>)| {
        let shared = season.iter().map(|it| it.start.max(month.start)..it.end.min(month.end));
        let valid_days: usize =
            shared.filter(|it| !it.is_empty()).map(|it| days.valid_in(it)).sum();
        valid_days >= options.month_days.unwrap_or(0).max(1).into()
            && hours
                .as_ref()
                .is_none_or(|(share, months)| share.is_met(months[*index].0, months[*index].1))
    };
    let valid = calendar.months().enumerate().filter(is_valid).count();
    (valid < needed.into())
        .then(|| format!("fewer than {needed} months of the season have enough data"))
}
