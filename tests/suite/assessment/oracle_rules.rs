//! The rules and verdicts of `docs/method.md`, written for clarity alone: every period is rounded
//! and compared, and every rank comes from sorting.

use super::oracle::{Exact, HOUR, Period, Span, Station, enough, mean, ratio, rounded, valid};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Demand {
    Allowed(usize),
    /// No run of this many periods may be above.
    Episodes(usize),
    Mean,
    MeanOfQuarters,
    /// Above 50 units, from 08:00 to 20:00 at UTC+1, in the season.
    Aot,
    Highest(usize),
    /// In tenths of a percent.
    Percentile(i64),
    PercentileFromTop(i64),
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub period: Period,
    pub limit: Exact,
    pub round_to: Option<Exact>,
    pub truncates: bool,
    pub truncate_to: Option<Exact>,
    /// From the station's unit to the rule's.
    pub factor: Exact,
    pub demand: Demand,
    pub capture: usize,
    pub year_capture: usize,
    /// For March to September, and for the rest.
    pub season_captures: Option<(usize, usize)>,
    pub quarter_capture: Option<usize>,
    pub years: i16,
    pub min_years: Option<usize>,
    pub count_rounding: Option<Exact>,
    /// Windows start from 07:00, and a maximum above the limit is valid.
    pub us_windows: bool,
    pub rank_all_days: bool,
    pub estimate: bool,
}

/// One year's periods in the rule's unit. An open one has no value.
#[derive(Clone)]
pub struct Year {
    spans: Vec<Span>,
    /// Those of the year before, for episodes.
    before: Vec<Span>,
    /// The highest hour of every closed day that has one.
    all_days: Vec<Span>,
    pub open: usize,
    pub running: bool,
}

#[derive(Debug)]
pub struct Figures {
    pub above: Vec<Span>,
    pub valid: usize,
    pub expected: usize,
    pub value: Option<Exact>,
    pub estimate: Option<Exact>,
    running: bool,
    is_valid: bool,
}

fn whole(count: usize) -> Exact {
    ratio(count as i64, 1)
}

fn cut(value: &Exact, step: &Exact) -> Exact {
    (value / step).trunc() * step
}

fn in_season(span: &Span) -> bool {
    (3..=9).contains(&span.date.month())
}

fn quarters(spans: &[Span]) -> impl Iterator<Item = &[Span]> {
    spans.chunk_by(|a, b| (a.date.month() - 1) / 3 == (b.date.month() - 1) / 3)
}

fn descending(spans: &[Span]) -> Vec<Exact> {
    let mut values = valid(spans);
    values.sort_by(|a, b| b.cmp(a));
    values
}

/// The windows that pass, each starting after the one before has ended.
fn apart(spans: &[Span], passes: impl Fn(&Exact) -> bool) -> Vec<Span> {
    let mut kept: Vec<Span> = Vec::new();
    for span in spans.iter().filter(|span| span.value.as_ref().is_some_and(&passes)) {
        if kept.last().is_none_or(|last| span.start >= last.start + 8 * HOUR) {
            kept.push(span.clone());
        }
    }
    kept
}

impl Rule {
    pub fn finest_period(&self) -> Period {
        match self.demand {
            Demand::Aot => Period::Hour,
            Demand::MeanOfQuarters => Period::Day,
            _ => self.period,
        }
    }

    fn truncated(&self, value: &Exact) -> Exact {
        self.truncate_to.as_ref().map_or(value.clone(), |step| cut(value, step))
    }

    pub fn rounded(&self, value: &Exact) -> Exact {
        let round = if self.truncates { cut } else { rounded };
        self.round_to.as_ref().map_or(value.clone(), |step| round(value, step))
    }

    fn is_exceeded_by(&self, value: &Exact) -> bool {
        self.rounded(value) > self.limit
    }

    fn allowed(&self) -> Option<usize> {
        match self.demand {
            Demand::Allowed(allowed) => Some(allowed),
            Demand::Episodes(_) => Some(0),
            _ => None,
        }
    }

    fn us_day(&self, station: &Station, day: &Span) -> Option<Exact> {
        let is_above =
            |value: &Exact| self.is_exceeded_by(&self.truncated(&(value * &self.factor)));
        let window = |start| {
            let hours = station.eight_hours(start, self.capture);
            let with_zeros = hours.iter().sum::<Exact>() / whole(8);
            let full = mean(&hours).filter(|_| enough(hours.len(), 8, self.capture));
            full.or(Some(with_zeros).filter(is_above))
        };
        station.readings.range(day.start..=day.end + 8 * HOUR).next()?;
        let starts = (day.start + 7 * HOUR..day.end).step_by(HOUR as usize);
        let windows: Vec<Exact> = starts.clone().filter_map(window).collect();
        let is_full = enough(windows.len(), starts.count(), self.capture);
        windows.into_iter().max().filter(|highest| is_full || is_above(highest))
    }

    pub fn year(&self, station: &Station, year: i16) -> Year {
        let period = self.finest_period();
        let overhang = if self.us_windows || period == Period::EightHours { 7 * HOUR } else { 0 };
        let is_closed = |span: &Span| station.has_closed(span, span.end + overhang, period);
        let finish = |mut spans: Vec<Span>| {
            for span in &mut spans {
                span.value =
                    span.value.take().filter(|_| is_closed(span)).map(|it| it * &self.factor);
            }
            spans
        };
        let spans_of = |year| {
            let mut spans = station.spans(period, year, self.capture);
            if self.us_windows {
                spans.iter_mut().for_each(|day| day.value = self.us_day(station, day));
            }
            spans
        };
        let mut spans = spans_of(year);
        let running = !is_closed(spans.last().unwrap());
        if self.demand == Demand::Aot {
            let cet = |span: &Span| {
                jiff::tz::Offset::constant(1)
                    .to_datetime(jiff::Timestamp::from_second(span.start).unwrap())
            };
            spans.retain(|it| {
                (8..20).contains(&cet(it).hour()) && (3..=9).contains(&cet(it).month())
            });
        }
        let highest_hour = |day: &Span| {
            let hours = (day.start..day.end).step_by(HOUR as usize);
            Span { value: hours.filter_map(|hour| station.hour(hour, self.capture)).max(), ..*day }
        };
        let all_days = spans.iter().filter(|_| self.rank_all_days).map(highest_hour).collect();
        let before = matches!(self.demand, Demand::Episodes(_)).then(|| spans_of(year - 1));
        let open = spans.iter().filter(|span| !is_closed(span)).count();
        Year {
            spans: finish(spans),
            before: finish(before.unwrap_or_default()),
            all_days: finish(all_days),
            open,
            running,
        }
    }

    /// The figures if every concentration were `scale` times as high.
    pub fn figures(&self, year: &Year, scale: &Exact) -> Figures {
        let prepared = |spans: &[Span]| -> Vec<Span> {
            let value = |span: &Span| span.value.as_ref().map(|it| self.truncated(&(it * scale)));
            spans.iter().map(|span| Span { value: value(span), ..*span }).collect()
        };
        let (spans, before) = (prepared(&year.spans), prepared(&year.before));
        let closed = &spans[..spans.len() - year.open];
        let is_above = |span: &Span| span.value.as_ref().is_some_and(|it| self.is_exceeded_by(it));
        let both = [&before[..], &spans].concat();
        let value = match self.demand {
            Demand::Episodes(length) => {
                let runs = both[before.len() + 1 - length..].windows(length);
                runs.filter_map(|run| run.iter().map(|span| &span.value).min()?.clone()).max()
            }
            Demand::Aot => {
                let values = valid(&spans);
                let excess: Exact = values.iter().map(|it| (it - whole(50)).max(whole(0))).sum();
                (!values.is_empty()).then(|| excess * whole(closed.len()) / whole(values.len()))
            }
            _ => self.statistic(&spans).max(self.statistic(&prepared(&year.all_days))),
        };
        let above: Vec<Span> = match (self.demand, self.period) {
            (_, Period::Year) => {
                let whole_year = Span { value: value.clone(), ..spans[0] };
                Some(whole_year).filter(is_above).into_iter().collect()
            }
            (Demand::Episodes(length), _) => {
                let runs = both[before.len() - length..].windows(length + 1);
                let raised = runs.filter(|run| !is_above(&run[0]) && run[1..].iter().all(is_above));
                raised.map(|run| run[length].clone()).collect()
            }
            (_, Period::EightHours) => apart(&spans, |value| self.is_exceeded_by(value)),
            _ => spans.iter().filter(|span| is_above(span)).cloned().collect(),
        };
        let scaled_up = |days: &[Span]| {
            let count = days.iter().filter(|day| is_above(day)).count();
            rounded(&(whole(count * days.len()) / whole(valid(days).len().max(1))), &ratio(1, 100))
        };
        let estimate =
            self.estimate.then(|| rounded(&quarters(closed).map(scaled_up).sum(), &ratio(1, 10)));
        let is_valid = !year.running
            && self
                .requirements(&spans)
                .iter()
                .all(|(part, share)| enough(valid(part).len(), part.len(), *share));
        Figures {
            above,
            valid: valid(&spans).len(),
            expected: spans.len(),
            value,
            estimate,
            running: year.running,
            is_valid,
        }
    }

    /// The parts of a year, each with the percentage of it that must be valid.
    fn requirements(&self, spans: &[Span]) -> Vec<(Vec<Span>, usize)> {
        let mut parts = vec![(spans.to_vec(), self.year_capture)];
        if let Some((summer, winter)) = self.season_captures {
            let (inside, outside) = spans.iter().cloned().partition(in_season);
            parts.extend([(inside, summer), (outside, winter)]);
        }
        let each = self.quarter_capture.or((self.demand == Demand::MeanOfQuarters).then_some(0));
        parts.extend(quarters(spans).filter_map(|quarter| Some((quarter.to_vec(), each?))));
        parts
    }

    /// How many more periods a running year may lose.
    pub fn spare(&self, year: &Year) -> Option<i64> {
        let first_open =
            year.spans.get(year.spans.len() - year.open).map_or(i64::MAX, |it| it.start);
        let spare = |(index, (part, share)): (usize, (Vec<Span>, usize))| {
            let open = part.iter().filter(|it| it.start >= first_open).count();
            let needed = (part.len() * share).div_ceil(100).max(1);
            let spare = (valid(&part).len() + open) as i64 - needed as i64;
            (index == 0 || open > 0 || spare < 0).then_some(spare)
        };
        let parts = self.requirements(&year.spans).into_iter().enumerate();
        parts.filter_map(spare).min().filter(|_| year.running)
    }

    fn statistic(&self, spans: &[Span]) -> Option<Exact> {
        let values = descending(spans);
        let count = values.len() as i64;
        let rank = match self.demand {
            Demand::Mean => return mean(&values),
            Demand::MeanOfQuarters => {
                return mean(
                    &quarters(spans).filter_map(|it| mean(&valid(it))).collect::<Vec<_>>(),
                );
            }
            Demand::Allowed(allowed) => allowed + 1,
            Demand::Highest(rank) => rank,
            Demand::Percentile(tenths) => {
                let ascending = ratio(tenths * count, 1_000).round().to_integer();
                (values.len() + 1).checked_sub(usize::try_from(ascending).unwrap().max(1))?.max(1)
            }
            Demand::PercentileFromTop(tenths) => {
                let rank = ratio((1_000 - tenths) * count, 1_000).ceil().to_integer();
                usize::try_from(rank).unwrap().max(1)
            }
            Demand::Episodes(_) | Demand::Aot => unreachable!(),
        };
        if self.period == Period::EightHours
            && matches!(self.demand, Demand::Allowed(_) | Demand::Highest(_))
        {
            let known: Vec<Span> = spans.iter().filter(|it| it.value.is_some()).cloned().collect();
            return values.into_iter().find(|level| apart(&known, |it| it >= level).len() >= rank);
        }
        values.get(rank - 1).cloned()
    }

    fn is_broken_by(&self, figure: &Exact) -> bool {
        let Some(allowed) = self.allowed() else { return self.is_exceeded_by(figure) };
        self.count_rounding.as_ref().map_or(figure.clone(), |step| rounded(figure, step))
            > whole(allowed)
    }

    fn skips_years(&self) -> bool {
        self.min_years.is_some_and(|least| least < self.years as usize)
    }

    fn counts(&self, year: &Figures) -> bool {
        let anyway =
            self.allowed().is_some_and(|allowed| year.running || year.above.len() > allowed);
        !self.skips_years() || year.is_valid || anyway
    }

    fn certain_count(year: &Figures) -> Exact {
        year.estimate.clone().filter(|_| year.is_valid).unwrap_or(whole(year.above.len()))
    }

    /// `years` are those that the rule looks at, ending with the one to judge.
    pub fn mean_of_years(&self, years: &[Figures]) -> Option<Exact> {
        let counted: Vec<_> = years.iter().filter(|year| self.counts(year)).collect();
        let figure = |year: &&Figures| match self.allowed() {
            Some(_) => Some(year.estimate.clone().unwrap_or(whole(year.above.len()))),
            None => year.value.clone(),
        };
        let with_data = counted.iter().filter(|year| year.valid > 0).count();
        let figures: Vec<Exact> = counted.iter().map(figure).collect::<Option<_>>()?;
        mean(&figures).filter(|_| with_data >= self.min_years.unwrap_or(years.len()))
    }

    /// The most exceedances that the last of `years` may have, found by trying each number.
    pub fn allowance(&self, years: &[Figures]) -> Option<usize> {
        let allowed = self.allowed()?;
        if self.min_years.is_none() {
            return Some(allowed);
        }
        let others = years[..years.len() - 1].iter().filter(|year| self.counts(year));
        let others: Vec<Exact> = others.map(Self::certain_count).collect();
        let holds = |count: &usize| {
            !self.is_broken_by(&mean(&[&others[..], &[whole(*count)]].concat()).unwrap())
        };
        (0..).take_while(holds).last()
    }

    pub fn verdict(&self, years: &[Figures]) -> &'static str {
        let (own, over_years) = (years.last().unwrap(), self.mean_of_years(years));
        let is_decided_by_valid_years = self.skips_years() && over_years.is_some();
        if own.valid == 0 && !is_decided_by_valid_years {
            return "VERDICT_INCOMPLETE";
        }
        if self.min_years.is_none() && years.iter().any(|year| year.valid == 0) {
            return "VERDICT_INDICATIVE";
        }
        let counts: Vec<Exact> =
            years.iter().filter(|it| self.counts(it)).map(Self::certain_count).collect();
        let certain = match self.demand {
            Demand::Allowed(_) | Demand::Episodes(_) => {
                mean(&counts).filter(|_| !self.skips_years() || over_years.is_some())
            }
            Demand::Highest(_) if !self.skips_years() => over_years.clone(),
            _ => None,
        };
        let is_complete =
            !own.running && (is_decided_by_valid_years || years.iter().all(|it| it.is_valid));
        match certain.filter(|it| self.is_broken_by(it)).or(over_years.filter(|_| is_complete)) {
            Some(figure) if self.is_broken_by(&figure) => "VERDICT_FAIL",
            Some(_) => "VERDICT_PASS",
            None => "VERDICT_INCOMPLETE",
        }
    }
}
