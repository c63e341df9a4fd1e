//! Counts of periods, and verdicts.
//!
//! A call is a sequence of jobs. Each runs on the pool in time slices of a few milliseconds, and
//! only a few slices ahead of what the caller has read. So a call never holds a thread for long,
//! nor much memory.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{Stream, StreamExt, TryFutureExt, TryStreamExt, future::ready, stream};

use super::{Api, Caller};
use crate::{
    allocator::Reuse,
    assess::{self, Assessment, Finding, PeriodCount, Plan, Question, SeriesResult, Steps, limits},
    model::{Error, Metadata, Reason, Result, Selection, Time, limits::check},
    series::Stored,
};

/// A time slice ends with the step that takes it past either of these.
const SLICE_TIME: Duration = Duration::from_millis(4);
const SLICE_BYTES: usize = 256 << 10;
/// The most that is put in one job, unless it is a single site.
const SERIES_PER_JOB: usize = 64;
const READINGS_PER_JOB: usize = 32_768;
/// Jobs of one call that are started before the first of them is sent.
const JOBS_AT_ONCE: usize = 4;
/// What a job counts for in the memory budget: the means of one year, and a time slice's responses.
const JOB_MEMORY_BYTES: usize = 2 << 20;

/// A transport's response.
pub(crate) trait EncodedLen: Send + 'static {
    fn encoded_len(&self) -> usize;
}

/// Turns a finding about the named series into responses. It runs on the pool, since it costs
/// about as much as the finding did. A mean across series has no name.
type FindingEncoder<T, R> = fn(&str, Option<&Metadata>, Finding<T>) -> Vec<R>;

/// The responses of each step.
type Job<R> = Box<dyn Iterator<Item = Vec<R>> + Send>;

impl Api {
    /// With `across`, counts the mean across the series in place of each of them.
    pub(crate) async fn count_periods<R: EncodedLen>(
        &self,
        caller: Caller,
        selection: Selection,
        question: Question,
        across: bool,
        encode: FindingEncoder<PeriodCount, R>,
    ) -> Result<impl Stream<Item = Result<R>> + use<R>> {
        let pages = self.select(&caller, selection, across).await?;
        if !across {
            let count = move |Stored { name, series, .. }: &Stored| SeriesResult {
                series: name.to_string(),
                metadata: series.metadata().cloned(),
                result: assess::count(series, &question),
            };
            let steps = move |group: &[Stored]| group.iter().map(count).collect();
            let pages = pages.map_ok(|page| page.into_iter().map(|stored| vec![stored]).collect());
            let size = if question.is_by_index() { |_: &Stored| 0 } else { reading_count };
            return Ok(self.run(caller, jobs(pages, size, steps, encode).boxed()));
        }
        let most_bytes = caller.account().budget().series_limit();
        let all = tokio::select! {
            all = gather(pages, most_bytes) => all?,
            error = caller.pay_for_snapshots(most_bytes) => return Err(error),
        };
        let steps = self.actor.compute(usize::MAX, move || assess::count_across(&all, &question));
        let mean = SeriesResult { series: String::new(), metadata: None, result: steps.await?? };
        let job: Job<R> = Box::new(encoded(mean, encode));
        Ok(self.run(caller, stream::once(ready(Ok(job))).boxed()))
    }

    pub(crate) async fn assess<R: EncodedLen>(
        &self,
        caller: Caller,
        selection: Selection,
        plan: Plan,
        encode: FindingEncoder<Assessment, R>,
    ) -> Result<impl Stream<Item = Result<R>> + use<R>> {
        let pages = self.select(&caller, selection, false).await?;
        let (plan, now) = (Arc::new(plan), Time::now());
        let pages = by_site(pages, plan.clone());
        let steps = move |site: &[Stored]| assess::assess(site, &plan, now);
        Ok(self.run(caller, jobs(pages, reading_count, steps, encode).boxed()))
    }

    /// The responses of `jobs`, in order. Those of one time slice are ready at once, so that a
    /// transport can pack them: thousands of small frames would trip a client's flood guard.
    fn run<R: EncodedLen>(
        &self,
        caller: Caller,
        jobs: stream::BoxStream<'static, Result<Job<R>>>,
    ) -> impl Stream<Item = Result<R>> + use<R> {
        let (actor, reuse) = (self.actor.clone(), Arc::new(Reuse::begin()));
        let start = move |job: Job<R>| {
            let _while_the_call_lasts = &reuse;
            actor.compute(usize::MAX, move || run_slice(job))
        };
        let payer = caller.clone();
        let jobs = jobs.and_then(move |job| {
            payer.reserve(JOB_MEMORY_BYTES).map_ok(|memory| -> Job<R> {
                Box::new(job.inspect(move |_| {
                    let _until_the_job_is_done = &memory;
                }))
            })
        });
        let first_slices = jobs.map_ok(start.clone()).try_buffered(JOBS_AT_ONCE);
        let slices = first_slices.map_ok(move |(first, rest)| {
            let start = start.clone();
            let later = stream::try_unfold(rest, move |rest| {
                let slice = rest.map(&start);
                async move { if let Some(slice) = slice { slice.await.map(Some) } else { Ok(None) } }
            });
            stream::once(ready(Ok(first))).chain(later)
        });
        let slices =
            caller.clone().until_cancelled(caller.all_series_bytes(), slices.try_flatten());
        slices.map_ok(|responses| stream::iter(responses).map(Ok)).try_flatten()
    }
}

/// The series of one mean are all in memory at once.
async fn gather(
    mut pages: stream::BoxStream<'static, Result<Vec<Stored>>>,
    most_bytes: usize,
) -> Result<Vec<Stored>> {
    let (mut all, mut bytes) = (Vec::new(), 0);
    while let Some(page) = pages.try_next().await? {
        bytes += page.iter().map(Stored::bytes).sum::<usize>();
        all.extend(page);
        check(all.len(), limits::SERIES_PER_MEAN, "or more series in one mean")?;
        if bytes > most_bytes {
            let message = "the series of this mean do not fit in the server's memory together; \
                take fewer, or raise --max-memory";
            return Err(Error::new(Reason::MemoryFull, message));
        }
    }
    Ok(all)
}

/// The series of each page by site. Most are alone in theirs. A site's instruments follow one
/// another, so the last site of a page waits for the next page.
fn by_site(
    pages: impl Stream<Item = Result<Vec<Stored>>>,
    plan: Arc<Plan>,
) -> impl Stream<Item = Result<Vec<Vec<Stored>>>> {
    let mut waiting: Option<Vec<Stored>> = None;
    pages.map_ok(Some).chain(stream::once(ready(Ok(None)))).map(move |page| {
        let mut sites = Vec::from_iter(waiting.take());
        let Some(page) = page? else { return Ok(sites) };
        for stored in page {
            let prefix = sites.last().and_then(|site| assess::site_prefix(&site[0], &plan));
            if prefix.is_some_and(|prefix| stored.name.as_str().starts_with(prefix)) {
                let site = sites.last_mut().expect("it gave the prefix");
                site.push(stored);
                check(site.len(), limits::INSTRUMENTS_PER_SITE, "or more instruments at one site")?;
            } else {
                sites.push(vec![stored]);
            }
        }
        waiting = sites.pop_if(|site| assess::site_prefix(&site[0], &plan).is_some());
        Ok(sites)
    })
}

fn reading_count(stored: &Stored) -> usize {
    stored.series.len()
}

/// Groups sites into jobs that take about one time slice each. `size` is how many readings of a
/// series a job goes through.
fn jobs<T: 'static, R: 'static>(
    pages: impl Stream<Item = Result<Vec<Vec<Stored>>>>,
    size: fn(&Stored) -> usize,
    steps: impl Fn(&[Stored]) -> Vec<SeriesResult<Steps<T>>> + Send + Sync + 'static,
    encode: FindingEncoder<T, R>,
) -> impl Stream<Item = Result<Job<R>>> {
    let steps = Arc::new(steps);
    let job = move |group: Vec<Vec<Stored>>| -> Job<R> {
        let steps = steps.clone();
        let subjects = group.into_iter().flat_map(move |site| steps(&site));
        Box::new(subjects.flat_map(move |subject| encoded(subject, encode)))
    };
    pages.map_ok(move |page| stream::iter(groups(page, size)).map(Ok)).try_flatten().map_ok(job)
}

fn groups(page: Vec<Vec<Stored>>, size: fn(&Stored) -> usize) -> Vec<Vec<Vec<Stored>>> {
    let (mut groups, mut readings) = (Vec::<Vec<_>>::new(), 0);
    for site in page {
        let len: usize = site.iter().map(size).sum();
        let len = len.max(READINGS_PER_JOB / SERIES_PER_JOB);
        readings += len;
        match groups.last_mut() {
            Some(group) if readings <= READINGS_PER_JOB => group.push(site),
            _ => {
                readings = len;
                groups.push(vec![site]);
            }
        }
    }
    groups
}

fn encoded<T, R>(
    subject: SeriesResult<Steps<T>>,
    encode: FindingEncoder<T, R>,
) -> impl Iterator<Item = Vec<R>> {
    let SeriesResult { series, metadata, result: steps } = subject;
    steps.map(move |findings| {
        findings.into_iter().flat_map(|it| encode(&series, metadata.as_ref(), it)).collect()
    })
}

/// The responses of one time slice, and the job if it is not done.
fn run_slice<R: EncodedLen>(mut job: Job<R>) -> (Vec<R>, Option<Job<R>>) {
    let (started, mut responses, mut bytes) = (Instant::now(), Vec::new(), 0);
    while bytes < SLICE_BYTES && started.elapsed() < SLICE_TIME {
        let Some(step) = job.next() else { return (responses, None) };
        bytes += step.iter().map(R::encoded_len).sum::<usize>();
        responses.extend(step);
    }
    (responses, Some(job))
}
