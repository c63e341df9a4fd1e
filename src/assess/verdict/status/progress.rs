//! One rule in the running year of one series: what a change makes stale, and working that out again.

use std::{ops::Range, sync::Arc};

use super::{
    super::{conversion::Conversion, decision::YearSummary, periods::RuleView},
    RuleStanding,
    state::{Standing, status},
    tally::{Method, Tally},
};
use crate::{
    assess::{
        Period, Ratio, Rule, RuleKind, Statistic,
        averaging::{
            averager::{Averager, MARGIN_NANOS},
            calendar::{Calendar, year_start},
            timed_series::TimedSeries,
        },
    },
    model::Step,
};

const DAY_NANOS: i64 = Step::DAY.nanos();

pub(super) struct Progress {
    rule: Arc<Rule>,
    conversion: Conversion,
    /// The start of the first open period, which may lie in another year.
    open_from: i64,
    tally: Tally,
    /// Set if the year cannot be summed from blocks of days, and so was worked out at once.
    undivided: Option<Box<YearSummary>>,
    /// The earlier years that the rule takes the mean of.
    earlier: Box<[YearSummary]>,
    /// How many periods in a row were over the limit up to the last closed one of the year before,
    /// and that one's value.
    carried: (usize, Option<Ratio>),
}

/// The first instant before the year on which the rule's status depends, windows aside.
pub(super) fn looks_back_to(rule: &Rule, series: &TimedSeries, calendar: &Calendar) -> Option<i64> {
    if rule.years > 1 {
        return Some(year_start(calendar.year + 1 - i16::from(rule.years), series.rules()));
    }
    // One more day allows for a change of the clocks.
    carried_days(rule).map(|days| calendar.start() - i64::from(days + 1) * DAY_NANOS)
}

/// The days before the year in which a run may have begun, or the last closed period may lie.
fn carried_days(rule: &Rule) -> Option<i16> {
    let length = rule.options.consecutive.or((rule.options.kind == RuleKind::Alert).then_some(1))?;
    Some(match rule.period {
        Period::Month => 61,
        period if period.is_daily() => i16::from(length) + 2,
        _ => 3,
    })
}

fn method<'a>(rule: &'a Rule, conversion: &'a Conversion, series: &TimedSeries) -> Method<'a> {
    Method { rule, conversion, averaging: view(rule, conversion).averaging(series.metadata.step) }
}

fn view<'a>(rule: &'a Rule, conversion: &'a Conversion) -> RuleView<'a> {
    RuleView { rule, conversions: std::slice::from_ref(conversion), primary: None }
}

/// The figures do not change while no more than this is closed. It is the first open period or,
/// where the year is made of readings longer than a day, the slot of one.
fn first_open(method: &Method<'_>, year: &Averager) -> Range<i64> {
    let (period, calendar) = (method.averaging.period, &year.calendar);
    let until = year.closed_until(&method.averaging);
    if period != Period::Year || until >= calendar.end() {
        return calendar.period_around(period, until);
    }
    let (month, slot) = (calendar.period_around(Period::Month, until), year.series.slot(period));
    let start = until - (until - calendar.end()).rem_euclid(slot);
    month.start.max(start)..month.end.min(start + slot)
}

impl Progress {
    /// `year` has every reading from the start of the year, and from [`looks_back_to`].
    pub(super) fn new(
        rule: Arc<Rule>,
        conversion: Conversion,
        year: &mut Averager,
        parts: &mut Vec<Averager>,
    ) -> Self {
        let (series, calendar) = (year.series.clone(), year.calendar.clone());
        let method = method(&rule, &conversion, &series);
        let summarize = |averager: &mut Averager| {
            let periods = view(&rule, &conversion).periods(std::slice::from_mut(averager));
            YearSummary::new(&rule, &periods, averager).0
        };
        let earlier = (calendar.year + 1 - i16::from(rule.years)..calendar.year).map(|number| {
            match series.years().contains(&number) {
                true => summarize(&mut year.over(Calendar::new(number, series.rules()))),
                false => YearSummary { year: number, ..YearSummary::default() },
            }
        });
        let earlier = earlier.collect();
        let carried = carried_days(&rule).map_or((0, None), |days| {
            let days = Calendar::last_days(calendar.year - 1, days, series.rules());
            let tally = Tally::undivided(&method, &mut year.over(days));
            (tally.run(0), tally.latest)
        });
        let open_from = first_open(&method, year).start;
        let is_divisible = open_from < calendar.end()
            && match method.averaging.period {
                Period::Month | Period::Year => false,
                // Which windows overlap is not known within a block.
                Period::EightHours => {
                    rule.allowed.is_some() || !matches!(rule.statistic, Statistic::NthHighest(_))
                }
                _ => true,
            };
        let (tally, undivided) = if is_divisible {
            let (mut tally, days) = (Tally::new(&method, &calendar), i64::MIN..open_from);
            tally.refresh(&method, calendar.days_in(days), year, parts);
            (tally, None)
        } else {
            (Tally::undivided(&method, year), Some(Box::new(summarize(year))))
        };
        Self { rule, conversion, open_from, tally, undivided, earlier, carried }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let summaries = self.earlier.len() + usize::from(self.undivided.is_some());
        summaries * size_of::<YearSummary>() + self.tally.heap_bytes()
    }

    /// The instant at which the clock next closes a period.
    pub(super) fn wakes_at(&self, year: &Averager) -> i64 {
        let method = method(&self.rule, &self.conversion, &year.series);
        let mut end = first_open(&method, year).end;
        // The clock may close a window before it closes the last of its hours.
        if method.averaging.looks_ahead(year.series.metadata.step) {
            let until = year.closed_until(&method.averaging);
            end = year.calendar.period_around(Period::Hour, until).end;
        }
        end + DAY_NANOS
    }

    /// The first instant whose readings [`Self::update`] may need. `year` has no readings, and
    /// knows only the last one from before `touched` changed.
    pub(super) fn needs(&self, year: &Averager, touched: Option<&Range<i64>>) -> Option<i64> {
        let (method, calendar) =
            (method(&self.rule, &self.conversion, &year.series), &year.calendar);
        // Readings may close any number of periods.
        let open_from = if touched.is_some() { i64::MAX } else { first_open(&method, year).start };
        let stale = self.stale(&method, year, touched, open_from);
        let days = calendar.days_in(stale.filter(|_| self.undivided.is_none())?);
        let start = calendar.midnight(self.tally.block_start(days.start));
        let has_windows = self.rule.period == Period::DayMax8h;
        (!days.is_empty()).then_some(start - if has_windows { MARGIN_NANOS } else { 0 })
    }

    /// Takes in a change to the readings at `touched`, and the time that has passed. `None` if the
    /// rule must be worked out anew instead.
    pub(super) fn update(
        &mut self,
        year: &Averager,
        touched: Option<&Range<i64>>,
        parts: &mut Vec<Averager>,
    ) -> Option<()> {
        let (method, calendar) =
            (method(&self.rule, &self.conversion, &year.series), &year.calendar);
        let open_from = first_open(&method, year).start;
        let stale = self.stale(&method, year, touched, open_from);
        if let Some(from) = looks_back_to(&self.rule, &year.series, calendar) {
            let touched = touched.map(|it| it.start - MARGIN_NANOS..it.end + MARGIN_NANOS);
            if touched.iter().chain(&stale).any(|it| it.start < calendar.start() && it.end > from) {
                return None;
            }
        }
        let days = stale.map_or(0..0, |stale| calendar.days_in(stale));
        if !days.is_empty() {
            if self.undivided.is_some() || open_from >= calendar.end() {
                return None;
            }
            self.tally.refresh(&method, days, year, parts);
        }
        self.open_from = open_from;
        Some(())
    }

    /// The periods that may have changed, now that those before `open_from` are closed.
    fn stale(
        &self,
        method: &Method<'_>,
        year: &Averager,
        touched: Option<&Range<i64>>,
        open_from: i64,
    ) -> Option<Range<i64>> {
        let period = method.averaging.period;
        let looks_ahead = method.averaging.looks_ahead(year.series.metadata.step);
        let before = if looks_ahead { MARGIN_NANOS } else { 0 };
        let after = if period == Period::DayMax8h { MARGIN_NANOS } else { 0 };
        // A year's mean so far is kept while the year is open.
        let end = if period == Period::Year { i64::MAX } else { open_from };
        let touched = touched.map(|it| it.start - before..end.min(it.end + after));
        let touched = touched.filter(|it| it.end > year.calendar.start());
        let ranges = touched.into_iter().chain(std::iter::once(self.open_from - before..open_from));
        ranges.filter(|it| !it.is_empty()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    pub(super) fn status(&self, year: &Averager, runs_ahead: bool) -> RuleStanding {
        let method = method(&self.rule, &self.conversion, &year.series);
        let (tally, (carried, latest)) = (&self.tally, &self.carried);
        let own = self.undivided.as_deref().cloned();
        let own = own.unwrap_or_else(|| tally.summary(&method, &year.calendar, *carried));
        // A season's statistic has no single latest period.
        let is_latest_valid = match method.averaging.selection {
            Some(_) => own.has_data(),
            None => tally.latest.is_some(),
        };
        let standing = Standing {
            is_latest_valid: (tally.closed() > 0).then_some(is_latest_valid),
            runs_ahead,
            years: self.earlier.iter().cloned().chain([own]).collect(),
            run: tally.run(*carried),
            latest: if tally.closed() > 0 { &tally.latest } else { latest }.clone(),
            nth_highest: &|rank| tally.nth_highest(&method, rank),
        };
        status(&self.rule, standing, year)
    }
}
