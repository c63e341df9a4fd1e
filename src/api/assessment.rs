//! Counts of periods, and verdicts.
//!
//! A call is a sequence of jobs. Each runs on the pool in time slices of a few milliseconds, and
//! only a few slices ahead of what the caller has read. So a call never holds a thread for long,
//! nor much memory.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{Stream, StreamExt, TryFutureExt, TryStreamExt, future::ready, stream};

use super::{Api, Caller, tokens::Right};
use crate::{
    allocator::Reuse,
    assess::{self, Assessment, Assessor, Finding, PeriodCount, Plan, Question, Steps, limits},
    model::{Metadata, Result, Selection, limits::check},
    series::Stored,
};

/// A time slice ends with the step that takes it past either of these.
const SLICE_TIME: Duration = Duration::from_millis(4);
const SLICE_BYTES: usize = 256 << 10;
/// Snapshots that are taken together, and held until all are answered.
const SERIES_PER_PAGE: usize = 128;
/// The most that is put in one job, unless it is a single series.
const SERIES_PER_JOB: usize = 16;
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
type Encoder<T, R> = fn(&str, Option<&Metadata>, Finding<T>) -> Vec<R>;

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
        encode: Encoder<PeriodCount, R>,
    ) -> Result<impl Stream<Item = Result<R>> + use<R>> {
        let pages = self.select(&caller, selection).await?;
        if !across {
            let steps = move |stored: &Stored| assess::count(&stored.series, &question);
            return Ok(self.run(caller, jobs(pages, steps, encode).boxed()));
        }
        let (mut pages, mut all) = (pin!(pages), Vec::new());
        while let Some(page) = pages.try_next().await? {
            all.extend(page);
            check(all.len(), limits::SERIES_PER_MEAN, "or more series in one mean")?;
        }
        let steps = self.actor.compute(usize::MAX, move || assess::count_across(&all, &question));
        let job: Job<R> = Box::new(encoded(None, steps.await??, encode));
        Ok(self.run(caller, stream::once(ready(Ok(job))).boxed()))
    }

    pub(crate) async fn assess<R: EncodedLen>(
        &self,
        caller: Caller,
        selection: Selection,
        plan: Plan,
        encode: Encoder<Assessment, R>,
    ) -> Result<impl Stream<Item = Result<R>> + use<R>> {
        let pages = self.select(&caller, selection).await?;
        let steps = move |stored: &Stored| Assessor::steps(&stored.series, &plan);
        Ok(self.run(caller, jobs(pages, steps, encode).boxed()))
    }

    /// Snapshots of the selected series, in the order of their names.
    async fn select(
        &self,
        caller: &Caller,
        selection: Selection,
    ) -> Result<stream::BoxStream<'static, Result<Vec<Stored>>>> {
        let names = match selection {
            Selection::Names(names) => names,
            Selection::Pattern(pattern) => {
                return Ok(self.scan(caller, pattern, None, SERIES_PER_PAGE).boxed());
            }
        };
        let (actor, caller) = (self.actor.clone(), caller.clone());
        let checked = actor.compute(names.len(), move || {
            names.iter().try_for_each(|name| caller.check(Right::Read, name)).map(|()| names)
        });
        let pages = stream::iter(checked.await??).chunks(SERIES_PER_PAGE).then(move |names| {
            let actor = actor.clone();
            async move { actor.snapshots(names).await }
        });
        Ok(pages.boxed())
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
        let slices = caller.until_cancelled(slices.try_flatten());
        slices.map_ok(|responses| stream::iter(responses).map(Ok)).try_flatten()
    }
}

/// Groups the series into jobs that take about one time slice each.
fn jobs<T: 'static, R: 'static>(
    pages: impl Stream<Item = Result<Vec<Stored>>>,
    steps: impl Fn(&Stored) -> Steps<T> + Send + Sync + 'static,
    encode: Encoder<T, R>,
) -> impl Stream<Item = Result<Job<R>>> {
    let steps = Arc::new(steps);
    let job = move |group: Vec<Stored>| -> Job<R> {
        let steps = steps.clone();
        Box::new(group.into_iter().flat_map(move |stored| {
            let steps = steps(&stored);
            encoded(Some(stored), steps, encode)
        }))
    };
    pages.map_ok(|page| stream::iter(groups(page)).map(Ok)).try_flatten().map_ok(job)
}

fn groups(page: Vec<Stored>) -> Vec<Vec<Stored>> {
    let (mut groups, mut readings) = (Vec::<Vec<Stored>>::new(), 0);
    for stored in page {
        let len = stored.series.len().max(READINGS_PER_JOB / SERIES_PER_JOB);
        readings += len;
        match groups.last_mut() {
            Some(group) if readings <= READINGS_PER_JOB => group.push(stored),
            _ => {
                readings = len;
                groups.push(vec![stored]);
            }
        }
    }
    groups
}

fn encoded<T, R>(
    stored: Option<Stored>,
    steps: Steps<T>,
    encode: Encoder<T, R>,
) -> impl Iterator<Item = Vec<R>> {
    steps.map(move |findings| {
        let name = stored.as_ref().map_or("", |stored| stored.name.as_str());
        let metadata = stored.as_ref().and_then(|stored| stored.series.metadata());
        findings.into_iter().flat_map(|finding| encode(name, metadata, finding)).collect()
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
