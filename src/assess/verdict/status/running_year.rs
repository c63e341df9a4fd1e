//! The running year of one series under one norm. It holds no readings: for each change it says
//! which it needs, and works out only the days that the change reaches.

use std::{ops::Range, sync::Arc};

use super::{
    super::subject::{AppliedRule, Plan, applied_rules},
    RuleStanding, SeriesStatus,
    progress::{Progress, looks_back_to},
    state::unknown,
};
use crate::{
    assess::{
        Norm,
        averaging::{
            averager::{Averager, MARGIN_NANOS},
            calendar::{Calendar, year_of},
            timed_series::TimedSeries,
        },
    },
    model::{Metadata, SeriesId, SeriesName, Step, Time},
    series::{Series, Stored},
};

/// The present ignores readings that are further ahead. One from a wrong clock would close every
/// period before it, so that no alert could be raised until its time had come.
const HORIZON_NANOS: i64 = Step::HOUR.nanos() / 4;
/// What a series takes beside its rules: its name, its metadata, and its entries in maps.
const SERIES_BYTES: usize = 768;

/// When a status is taken.
#[derive(Clone, Copy)]
pub(crate) enum Moment {
    /// The time on the server's clock.
    Now(Time),
    /// Any time, with only the readings whose intervals had ended by then.
    At(Time),
}

impl Moment {
    pub(crate) fn time(self) -> Time {
        let (Self::Now(time) | Self::At(time)) = self;
        time
    }

    /// Takes the readings that do not count yet out of `series`, and gives the instant of the first.
    fn hide_later(self, series: &mut TimedSeries) -> Option<i64> {
        series.truncate(|series, instant| match self {
            Self::Now(now) => instant > now.nanos() + HORIZON_NANOS,
            Self::At(time) => series.interval_end(instant) > time.nanos(),
        })
    }
}

pub(crate) struct RunningYear {
    id: SeriesId,
    calendar: Arc<Calendar>,
    /// The instants of the last reading that counts, and of the first that is too far ahead.
    last: Option<i64>,
    hidden: Option<i64>,
    /// Whether that is by the server's clock.
    is_present: bool,
    /// For each rule of `status`, unless it cannot be applied.
    rules: Box<[Option<Progress>]>,
    status: Arc<SeriesStatus>,
    wakes_at: i64,
}

fn rules_for(
    name: &SeriesName,
    series: &TimedSeries,
    norm: &Arc<Norm>,
) -> Option<Vec<AppliedRule>> {
    applied_rules(name, series, &Plan { norms: vec![norm.clone()], ..Plan::default() }).ok()
}

fn calendar_at(time: Time, series: &TimedSeries) -> Arc<Calendar> {
    Calendar::shared(year_of(time.nanos(), series.rules()), &series.zone)
}

/// An instant before the year 1700 has no readings before it.
fn to_time(instant: i64) -> Time {
    Time::from_nanos(instant.into()).unwrap_or(if instant < 0 { Time::MIN } else { Time::MAX })
}

impl RunningYear {
    /// From when on [`Self::new`] needs the readings of a series. `None` if no rule is for it.
    pub(crate) fn reach(
        name: &SeriesName,
        metadata: &Metadata,
        norm: &Arc<Norm>,
        time: Time,
    ) -> Option<Time> {
        let series = TimedSeries::part(Arc::default(), metadata.clone());
        let (rules, calendar) = (rules_for(name, &series, norm)?, calendar_at(time, &series));
        let starts = rules.iter().filter(|it| it.conversions.is_ok()).map(|it| {
            looks_back_to(&it.rule, &series, &calendar).unwrap_or(calendar.start()) - MARGIN_NANOS
        });
        Some(starts.min().map_or(time, to_time))
    }

    /// `stored` has the readings from [`Self::reach`] on, and the last one that counts at `moment`.
    /// `None` if no rule is for it.
    pub(crate) fn new(stored: &Stored, norm: &Arc<Norm>, moment: Moment) -> Option<Self> {
        let metadata = stored.series.metadata()?;
        let mut series = TimedSeries::part(stored.series.clone(), metadata.clone());
        let applied = rules_for(&stored.name, &series, norm)?;
        let (hidden, calendar) =
            (moment.hide_later(&mut series), calendar_at(moment.time(), &series));
        let mut year = Averager::new(series.into(), calendar.clone(), Some(moment.time()));
        let (mut parts, mut rules, mut statuses) = (Vec::new(), Vec::new(), Vec::new());
        for AppliedRule { rule, conversions, is_excluded, .. } in applied {
            let progress = match conversions {
                Ok(_) if is_excluded => Err("the rule excludes this series".to_owned()),
                Ok(mut it) => Ok(Progress::new(rule.clone(), it.remove(0), &mut year, &mut parts)),
                Err(cause) => Err(cause),
            };
            statuses.push(Arc::new(unknown(&rule, progress.as_ref().err().map_or("", |it| it))));
            rules.push(progress.ok());
        }
        let status = Arc::new(SeriesStatus {
            series: stored.name.clone(),
            metadata: metadata.clone().into(),
            norm: norm.name.as_str().into(),
            year: calendar.year,
            last: None,
            rules: statuses,
        });
        let (id, rules) = (stored.id, rules.into());
        let mut running = Self {
            id,
            calendar,
            last: None,
            hidden,
            is_present: matches!(moment, Moment::Now(_)),
            rules,
            status,
            wakes_at: 0,
        };
        running.conclude(&year);
        Some(running)
    }

    pub(crate) fn status(&self) -> &Arc<SeriesStatus> {
        &self.status
    }

    /// The instant at which it next needs an [update](Self::update), even if no reading changes.
    pub(crate) fn wakes_at(&self) -> i64 {
        self.wakes_at
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let statuses =
            self.status.rules.iter().map(|it| size_of::<RuleStanding>() + it.reason.len());
        let rules = self.rules.iter().flatten().map(Progress::heap_bytes);
        SERIES_BYTES + size_of_val(&*self.rules) + statuses.chain(rules).sum::<usize>()
    }

    /// From when on [`Self::update`] needs the readings, if it needs any.
    pub(crate) fn needs(&self, stamps: Option<&Range<i64>>, now: Time) -> Option<Time> {
        let year = self.averager(self.series(Arc::default()), now);
        let touched = self.touched(stamps, &year.series, now);
        let of_rules =
            self.rules.iter().flatten().filter_map(|it| it.needs(&year, touched.as_ref()));
        let from = match &touched {
            // Whichever reading is the last one now must be among them.
            Some(it) => {
                of_rules.chain([self.last.unwrap_or(i64::MIN).max(it.start), now.nanos()]).min()
            }
            None => of_rules.min().filter(|&from| Some(from) <= self.last),
        };
        from.map(to_time)
    }

    /// Takes in a change to the readings with these `stamps`, and the time that has passed. `stored`
    /// has what [`Self::needs`] asked for. `None` if the series must be worked out anew instead.
    pub(crate) fn update(
        mut self,
        stored: &Stored,
        stamps: Option<&Range<i64>>,
        now: Time,
    ) -> Option<Self> {
        let is_same =
            stored.id == self.id && stored.series.metadata() == Some(&*self.status.metadata);
        if !is_same || !(self.calendar.start()..self.calendar.end()).contains(&now.nanos()) {
            return None;
        }
        let mut series = self.series(stored.series.clone());
        let touched = self.touched(stamps, &series, now);
        let hidden = Moment::Now(now).hide_later(&mut series);
        self.hidden = if touched.is_some() { hidden } else { self.hidden };
        let (year, mut parts) = (self.averager(series, now), Vec::new());
        for rule in self.rules.iter_mut().flatten() {
            rule.update(&year, touched.as_ref(), &mut parts)?;
        }
        self.conclude(&year);
        Some(self)
    }

    fn series(&self, readings: Arc<Series>) -> TimedSeries {
        TimedSeries::part(readings, Metadata::clone(&self.status.metadata))
    }

    fn averager(&self, mut series: TimedSeries, now: Time) -> Averager {
        series.last = series.last.max(self.last);
        Averager::new(series.into(), self.calendar.clone(), Some(now))
    }

    /// The instants of the readings with these `stamps`, and of those that have come into view.
    fn touched(
        &self,
        stamps: Option<&Range<i64>>,
        series: &TimedSeries,
        now: Time,
    ) -> Option<Range<i64>> {
        let instant = |stamp| to_time(stamp).nanos() - series.lag;
        let changed = stamps.map(|it| instant(it.start)..instant(it.end));
        let revealed = self.hidden.map(|first| first..now.nanos() + HORIZON_NANOS + 1);
        let ranges = changed.into_iter().chain(revealed.filter(|it| !it.is_empty()));
        ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    fn conclude(&mut self, year: &Averager) {
        let (series, status) = (&year.series, Arc::make_mut(&mut self.status));
        self.last = series.last;
        status.last = series.last.map(|it| (to_time(it + series.lag), series.interval_end(it)));
        self.wakes_at =
            self.calendar.end().min(self.hidden.map_or(i64::MAX, |it| it - HORIZON_NANOS));
        for (known, rule) in status.rules.iter_mut().zip(&self.rules) {
            let Some(rule) = rule else { continue };
            *Arc::make_mut(known) = rule.status(year, self.is_present && self.hidden.is_some());
            self.wakes_at = self.wakes_at.min(rule.wakes_at(year));
        }
    }
}
