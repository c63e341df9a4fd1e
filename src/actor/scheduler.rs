//! Decides what runs in the actor and what goes to a pool, and keeps each series' writes in order.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    panic::{self, AssertUnwindSafe},
    sync::Arc,
    thread,
};

use tokio::sync::Semaphore;

use super::command::{ActorCommand, Mailbox, SeriesKey, Write, WriteJob};
use crate::{
    model::{Request, SeriesName},
    series::{Headroom, Series, Session},
};

/// A computation on up to this many readings and queries is done at once, by the task that asks.
pub(super) const INLINE_ITEMS: usize = 256;
/// Freeing a series of more than this takes too long for the actor.
const INLINE_FREE_BYTES: usize = 4 << 20;

pub(super) struct Scheduler {
    /// Apart from `writes`, so that no write queues behind a query.
    queries: Pool,
    writes: Pool,
    background: Pool,
    /// The series whose next version the pool is working out, with the writes that wait for it.
    blocked: HashMap<SeriesKey, VecDeque<Write>>,
    summarizing: HashSet<SeriesKey>,
    mailbox: Mailbox,
}

impl Scheduler {
    pub(super) fn new(mailbox: Mailbox) -> Self {
        let [queries, writes, background] = [cores(), cores(), 1].map(Pool::with_threads);
        let (blocked, summarizing) = Default::default();
        Self { queries, writes, background, blocked, summarizing, mailbox }
    }

    pub(super) fn compute(&self, job: impl FnOnce() + Send + 'static) {
        self.queries.spawn(job);
    }

    pub(super) fn is_blocked(&self, name: &SeriesName) -> bool {
        !self.blocked.is_empty() && self.blocked.contains_key(&SeriesKey::Stored(name.clone()))
    }

    /// Gives `write` back if it may run now. Otherwise it waits until [`Self::unblock`].
    pub(super) fn admit(
        &mut self,
        write: Write,
        key: impl FnOnce(&Write) -> SeriesKey,
    ) -> Option<Write> {
        if !self.blocked.is_empty()
            && let Some(waiting) = self.blocked.get_mut(&key(&write))
        {
            waiting.push_back(write);
            return None;
        }
        Some(write)
    }

    /// Returns a quick job, done. A slow one blocks its series, and comes back as
    /// [`ActorCommand::Applied`].
    pub(super) fn apply(
        &mut self,
        job: WriteJob,
        headroom: Headroom,
        requests: Vec<Request>,
    ) -> Option<WriteJob> {
        if !Session::is_slow(&job.series, &requests) {
            return Some(job.run(headroom, requests));
        }
        self.blocked.insert(job.key.clone(), VecDeque::new());
        let (mailbox, run) = (self.mailbox.clone(), move || Box::new(job.run(headroom, requests)));
        self.writes.spawn(move || {
            mailbox.send(ActorCommand::Applied(panic::catch_unwind(AssertUnwindSafe(run)))).ok();
        });
        None
    }

    /// The writes that waited for the series, in order.
    pub(super) fn unblock(&mut self, key: &SeriesKey) -> VecDeque<Write> {
        self.blocked.remove(key).unwrap_or_default()
    }

    /// Has the summaries that a series lacks built in the background. [`ActorCommand::Summarized`]
    /// tells when that is done.
    pub(super) fn summarize(&mut self, key: &SeriesKey, series: &Arc<Series>) {
        if series.lacks_summaries() && self.summarizing.insert(key.clone()) {
            let (key, series, mailbox) = (key.clone(), series.clone(), self.mailbox.clone());
            self.background.spawn(move || {
                series.summarize();
                mailbox.send(ActorCommand::Summarized(key)).ok();
            });
        }
    }

    pub(super) fn summarized(&mut self, key: &SeriesKey) {
        self.summarizing.remove(key);
    }

    pub(super) fn free(&self, series: Arc<Series>) {
        if series.heap_bytes() > INLINE_FREE_BYTES {
            self.background.spawn(move || drop(series));
        }
    }
}

pub(super) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Runs a limited number of jobs at a time, in the order they came.
struct Pool(Arc<Semaphore>);

impl Pool {
    fn with_threads(threads: usize) -> Self {
        Self(Arc::new(Semaphore::new(threads)))
    }

    fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        let threads = self.0.clone();
        tokio::spawn(async move {
            let permit = threads.acquire_owned().await;
            tokio::task::spawn_blocking(move || {
                job();
                drop(permit);
            });
        });
    }
}
