//! What is kept of a year's closed periods under one rule.
//!
//! The means of a year of hours take 400 KB, and a tally of them under 1 KB. It lists the periods
//! that are over the limit, and has a digest for each block of days. The latest days are a block
//! each and older ones a month, so a new reading costs a day's work and an old one a month's.

use std::ops::Range;

use super::super::{
    capture::{Coverage, YearCapture},
    conversion::Conversion,
    decision::YearSummary,
    measure::{Measurement, accumulated, counted, estimate, excess, percentile_rank, quarters},
    periods::{period_cutoff, rule_value},
};
use crate::assess::{
    Ratio, Rule, Statistic,
    averaging::{
        averager::{Averager, Averaging},
        calendar::Calendar,
        means::{PeriodMeans, values},
    },
};

/// So many of the latest days are a block each.
const SINGLE_DAYS: usize = 3;

/// A rule, ready for one series.
pub(super) struct Method<'a> {
    pub(super) rule: &'a Rule,
    pub(super) conversion: &'a Conversion,
    pub(super) averaging: Averaging,
}

pub(super) struct Tally {
    /// The periods of the whole year.
    expected: usize,
    /// From the first day to that of the last closed period.
    blocks: Vec<Block>,
    /// The periods that are over the limit, ascending. A year has up to 35,136.
    over: Vec<u16>,
    /// The value of the last closed period, in the rule's unit.
    pub(super) latest: Option<Ratio>,
}

struct Block {
    days: Range<u16>,
    closed: u16,
    digest: Digest,
    /// With the days that have too few hours, if the rule ranks these too.
    all_days: Option<Box<Digest>>,
}

impl Block {
    fn days(&self) -> Range<usize> {
        self.days.start.into()..self.days.end.into()
    }
}

/// What a statistic needs of some periods.
struct Digest {
    valid: usize,
    /// In the rule's unit: their sum, their highest values in descending order, or nothing.
    values: Box<[Ratio]>,
}

impl Tally {
    pub(super) fn new(method: &Method<'_>, calendar: &Calendar) -> Self {
        let expected = method.averaging.period_count(calendar);
        Self { expected, blocks: Vec::new(), over: Vec::new(), latest: None }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let values = |digest: &Digest| size_of_val(&*digest.values);
        let all_days = |it: &Block| it.all_days.as_deref().map(|it| size_of_val(it) + values(it));
        let digests = self.blocks.iter().map(|it| values(&it.digest) + all_days(it).unwrap_or(0));
        self.blocks.capacity() * size_of::<Block>()
            + self.over.capacity() * size_of::<u16>()
            + digests.sum::<usize>()
    }

    /// The first day of the block that holds `day`.
    pub(super) fn block_start(&self, day: usize) -> usize {
        let block = self.blocks.iter().map(Block::days).find(|days| days.contains(&day));
        block.map_or(day, |days| days.start)
    }

    /// Works out `stale` again, with the blocks that it reaches into. They must leave no gap after
    /// the known days. `averagers` has those that other rules made for the same snapshot.
    pub(super) fn refresh(
        &mut self,
        method: &Method<'_>,
        stale: Range<usize>,
        year: &Averager,
        averagers: &mut Vec<Averager>,
    ) {
        let calendar = &year.calendar;
        let first = self.blocks.partition_point(|it| it.days().end <= stale.start);
        let past = self.blocks.partition_point(|it| it.days().start < stale.end);
        let days = self.blocks.drain(first..past).fold(stale, |days, block| {
            days.start.min(block.days().start)..days.end.max(block.days().end)
        });
        let end = self.blocks.last().map_or(0, |it| it.days().end).max(days.end);
        let season = method.rule.options.season.map(|it| it.days(&calendar.dates));
        // Whatever a rule counts by season or by quarter is then a sum of whole blocks.
        let starts_block = |day: usize| {
            day + SINGLE_DAYS >= end
                || calendar.dates[day].month() != calendar.dates[day - 1].month()
                || season.iter().flatten().any(|days| days.start == day || days.end == day)
        };
        let (offsets, mut start) = (calendar.offsets(method.averaging.period), days.start);
        for next in (days.start + 1..=days.end).filter(|&it| it == days.end || starts_block(it)) {
            let part = year.part(start..next, averagers);
            self.insert(method, part, start..next, offsets[start]..offsets[next]);
            start = next;
        }
        self.blocks.dedup_by(|next, kept| {
            let joins = !starts_block(next.days().start);
            if joins {
                (kept.days.end, kept.closed) = (next.days.end, kept.closed + next.closed);
                kept.digest = merged(method, self.expected, [&kept.digest, &next.digest]);
                if let Some((kept, next)) = kept.all_days.as_mut().zip(next.all_days.as_ref()) {
                    **kept = merged(method, self.expected, [&**kept, &**next]);
                }
            }
            joins
        });
    }

    /// All the days of `averager` as one block. Such a tally cannot be refreshed or summarized.
    pub(super) fn undivided(method: &Method<'_>, averager: &mut Averager) -> Self {
        let mut tally = Self::new(method, &averager.calendar);
        tally.insert(method, averager, 0..averager.calendar.dates.len(), 0..tally.expected);
        tally
    }

    /// `averager` is that of `days`, and `periods` are their indexes in the year.
    fn insert(
        &mut self,
        method: &Method<'_>,
        averager: &mut Averager,
        days: Range<usize>,
        periods: Range<usize>,
    ) {
        let Method { rule, conversion, averaging } = method;
        let means = averager.means(averaging);
        let at = self.blocks.partition_point(|it| it.days().start < days.start);
        if at == self.blocks.len() {
            let latest = means.closed().checked_sub(1).and_then(|last| means.value(last));
            self.latest = latest.map(|mean| rule_value(rule, conversion, mean));
        }
        if averaging.selection.is_none() {
            let cutoff = period_cutoff(rule, conversion);
            let over = means.iter().filter(|(_, mean)| cutoff.is_exceeded_by(mean.value.as_ref()));
            let [start, end] = [periods.start, periods.end]
                .map(|edge| self.over.partition_point(|&it| usize::from(it) < edge));
            self.over.splice(start..end, over.map(|(index, _)| (periods.start + index) as u16));
        }
        let all_days = rule.options.rank_all_days.then(|| {
            Box::new(digest(method, self.expected, &averager.means(&averaging.with_all_days())))
        });
        let (days, closed) = (days.start as u16..days.end as u16, means.closed() as u16);
        let digest = digest(method, self.expected, &means);
        self.blocks.reserve_exact(1);
        self.blocks.insert(at, Block { days, closed, digest, all_days });
    }

    pub(super) fn closed(&self) -> usize {
        self.blocks.iter().map(|it| usize::from(it.closed)).sum()
    }

    /// How many periods in a row are over the limit, up to the last closed one. The year before
    /// ended with `carried` of them.
    pub(super) fn run(&self, carried: usize) -> usize {
        let latest = self.over.iter().rev().zip((0..self.closed()).rev());
        let run = latest.take_while(|&(&over, period)| usize::from(over) == period).count();
        if run == self.closed() { run + carried } else { run }
    }

    /// For a rule with a rank or a percentile. `rank` counts from 1, and is at most the rule's own.
    pub(super) fn nth_highest(&self, method: &Method<'_>, rank: usize) -> Option<Ratio> {
        let all = merged(method, self.expected, self.blocks.iter().map(|it| &it.digest));
        all.values.get(rank - 1).cloned()
    }

    /// The year so far, which is running. It has no statistic where the count decides.
    pub(super) fn summary(
        &self,
        method: &Method<'_>,
        calendar: &Calendar,
        carried: usize,
    ) -> YearSummary {
        let (rule, closed) = (method.rule, self.closed());
        let valid_in = |days| self.digests(days).map(|it| it.valid).sum::<usize>();
        let year = Coverage::new(valid_in(0..calendar.dates.len()), 0..self.expected, closed);
        let capture = YearCapture::by_shares(rule, calendar, year, || {
            let offsets = calendar.offsets(method.averaging.period);
            move |days: Range<usize>| {
                Coverage::new(
                    valid_in(days.clone()),
                    offsets[days.start]..offsets[days.end],
                    closed,
                )
            }
        });
        let counted = counted(rule, self.over.iter().map(|&it| it.into()).collect(), carried);
        let measurement = Measurement {
            exceedances: counted.len() as u64,
            estimated: rule
                .options
                .estimate
                .then(|| estimate(calendar, closed, valid_in, &counted)),
            value: self.statistic(method, calendar),
        };
        let year = calendar.year;
        YearSummary { year, measurement, capture, is_running: true, needs_primary: false }
    }

    fn digests(&self, days: Range<usize>) -> impl Iterator<Item = &Digest> {
        self.blocks.iter().filter(move |it| days.contains(&it.days().start)).map(|it| &it.digest)
    }

    fn statistic(&self, method: &Method<'_>, calendar: &Calendar) -> Option<Ratio> {
        let (rule, year) = (method.rule, 0..calendar.dates.len());
        let of_days = |days| merged(method, self.expected, self.digests(days));
        let mean = |days| {
            let Digest { valid, values } = of_days(days);
            (valid > 0).then(|| values[0].divided_by(valid as u64))
        };
        match rule.statistic {
            _ if rule.allowed.is_some() => None,
            Statistic::Mean => mean(year),
            Statistic::MeanOfQuarters => {
                Ratio::mean(quarters(calendar).into_iter().filter_map(mean))
            }
            Statistic::Aot40 => {
                let Digest { valid, values } = of_days(year);
                accumulated(&values[0], self.closed(), valid)
            }
            Statistic::NthHighest(rank) => self.nth_highest(method, rank as usize),
            Statistic::Percentile(share) => {
                let of = |Digest { valid, values }| {
                    let rank = percentile_rank(valid, share, rule.options.ranks_from_top);
                    values.get(rank - 1).cloned()
                };
                let all_days = self.blocks.iter().filter_map(|it| it.all_days.as_deref());
                of(of_days(year)).max(of(merged(method, self.expected, all_days)))
            }
        }
    }
}

/// How many of the highest values the statistic may need in a year of `expected` periods. `None`
/// if it is made of a sum.
fn ranks(rule: &Rule, expected: usize) -> Option<usize> {
    match rule.statistic {
        _ if rule.allowed.is_some() => Some(0),
        Statistic::NthHighest(rank) => Some(rank as usize),
        Statistic::Percentile(share) => {
            Some(percentile_rank(expected, share, rule.options.ranks_from_top))
        }
        Statistic::Mean | Statistic::MeanOfQuarters | Statistic::Aot40 => None,
    }
}

fn digest(method: &Method<'_>, expected: usize, means: &PeriodMeans) -> Digest {
    let &Method { rule, conversion, .. } = method;
    let convert = |mean: &Ratio| rule_value(rule, conversion, mean);
    let values = match ranks(rule, expected) {
        Some(0) => Box::default(),
        Some(count) => {
            let highest = means.highest(count).into_iter();
            highest.filter_map(|index| means.value(index)).map(convert).collect()
        }
        None if rule.statistic == Statistic::Aot40 => {
            [convert(&excess(rule, conversion, means.held()))].into()
        }
        None if rule.options.truncate_to.is_some() => {
            [Ratio::sum(values(means.held()).map(convert))].into()
        }
        None => [convert(&Ratio::sum(values(means.held())))].into(),
    };
    Digest { valid: means.valid(), values }
}

fn merged<'a>(
    method: &Method<'_>,
    expected: usize,
    digests: impl IntoIterator<Item = &'a Digest>,
) -> Digest {
    let (mut valid, mut all) = (0, Vec::new());
    for digest in digests {
        valid += digest.valid;
        all.extend(&digest.values);
    }
    let Some(count) = ranks(method.rule, expected) else {
        return Digest { valid, values: [Ratio::sum(all)].into() };
    };
    all.sort_by(|a, b| b.cmp(a));
    Digest { valid, values: all.into_iter().take(count).cloned().collect() }
}
