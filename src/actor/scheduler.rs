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
    series::{Headroom, Held},
};

/// A computation on up to this many readings and queries is done at once, by the task that asks.
pub(super) const INLINE_ITEMS: usize = 256;
/// A batch that brings up to this many values and queries takes about as long as it took to decode.
pub(super) const BRIEF_ITEMS: usize = 65_536;
/// Freeing a series of more than this takes too long for the actor.
const INLINE_FREE_BYTES: usize = 4 << 20;

pub(super) struct Scheduler {
    /// Apart from `writes`, so that no write queues behind a query.
    queries: Pool,
    writes: Pool,
    background: Pool,
    /// The series that wait for the pool, a load or a commit, each with its waiting writes.
    blocked: HashMap<SeriesKey, VecDeque<Write>>,
    summarizing: HashSet<SeriesKey>,
    mailbox: Mailbox,
}

impl Scheduler {
    pub(super) fn new(mailbox: Mailbox) -> Self {
        let cores = cores();
        let [queries, writes, background] = [cores, cores, 1].map(Pool::with_threads);
        let (blocked, summarizing) = Default::default();
        Self { queries, writes, background, blocked, summarizing, mailbox }
    }

    pub(super) fn compute(&self, job: impl FnOnce() + Send + 'static) {
        self.queries.spawn(job);
    }

    /// Its permits are the turns of [`Self::compute`].
    pub(super) fn query_threads(&self) -> Arc<Semaphore> {
        self.queries.0.clone()
    }

    pub(super) fn is_blocked(&self, name: &SeriesName) -> bool {
        !self.blocked.is_empty() && self.blocked.contains_key(&SeriesKey::Stored(name.clone()))
    }

    /// Gives `write` back if it may run now. Otherwise it waits until [`Self::unblock`].
    pub(super) fn admit(&mut self, write: Write, key: &SeriesKey) -> Option<Write> {
        if !self.blocked.is_empty()
            && let Some(waiting) = self.blocked.get_mut(key)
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
        if !job.held.is_slow(&requests) {
            return Some(job.run(headroom, requests));
        }
        self.blocked.insert(job.key.clone(), VecDeque::new());
        self.writes.spawn(
            self.reported(move || ActorCommand::Applied(job.run(headroom, requests).into())),
        );
        None
    }

    /// Makes `write` wait, and all that come after it.
    pub(super) fn block(&mut self, key: SeriesKey, write: Write) {
        self.blocked.insert(key, [write].into());
    }

    /// The caller limits how many run.
    pub(super) fn load(&self, load: impl FnOnce() -> ActorCommand + Send + 'static) {
        tokio::task::spawn_blocking(self.reported(load));
    }

    fn reported<F: FnOnce() -> ActorCommand>(&self, job: F) -> impl FnOnce() + use<F> {
        let mailbox = self.mailbox.clone();
        move || {
            let command = panic::catch_unwind(AssertUnwindSafe(job));
            mailbox.send(command.unwrap_or_else(ActorCommand::Panicked)).ok();
        }
    }

    /// The writes that waited for the series, in order.
    pub(super) fn unblock(&mut self, key: &SeriesKey) -> VecDeque<Write> {
        self.blocked.remove(key).unwrap_or_default()
    }

    /// Has the summaries that a series lacks built in the background. [`ActorCommand::Summarized`]
    /// tells when that is done.
    pub(super) fn summarize(&mut self, key: &SeriesKey, held: &Held) {
        if held.lacks_summaries() && self.summarizing.insert(key.clone()) {
            // A series that is evicted while it waits here must not stay in memory for that.
            let series = held.whole().map(Arc::downgrade).unwrap_or_default();
            let (key, mailbox) = (key.clone(), self.mailbox.clone());
            self.background.spawn(move || {
                series.upgrade().iter().for_each(|series| series.summarize());
                mailbox.send(ActorCommand::Summarized(key)).ok();
            });
        }
    }

    pub(super) fn summarized(&mut self, key: &SeriesKey) {
        self.summarizing.remove(key);
    }

    pub(super) fn free(&self, held: Held) {
        if held.heap_bytes() > INLINE_FREE_BYTES {
            self.background.spawn(move || drop(held));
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
