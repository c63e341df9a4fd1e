//! The actor's loop, and what follows a commit.

use std::{collections::VecDeque, panic, sync::Arc};

use foldhash::HashMap;
use tokio::sync::mpsc::UnboundedReceiver;

use super::{
    Catalog,
    cache::Loads,
    changes::{self, Listeners},
    command::{ActorCommand, SeriesKey, StreamId, Write},
    commit::{CommitQueue, Published, RolledBack},
    ownership::{Ownership, Release},
    put::QueuedPut,
    scheduler::Scheduler,
    write::StreamState,
};
use crate::{
    budget::Budget,
    metrics::Metrics,
    model::{Error, Event, Reason, Record, Result, SeriesName, ShardSet},
};

/// After this many commands the actor starts a commit, and lets other tasks run.
const COMMANDS_AT_ONCE: usize = 64;

pub(super) struct ActorTask {
    pub(super) catalog: Catalog,
    pub(super) commits: CommitQueue,
    pub(super) scheduler: Scheduler,
    pub(super) ownership: Ownership,
    pub(super) loads: Loads,
    pub(super) budget: Arc<Budget>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) streams: HashMap<StreamId, StreamState>,
    pub(super) puts: VecDeque<QueuedPut>,
    /// Series that are blocked until the next commit or load ends.
    pub(super) awaiting_commit: Vec<SeriesName>,
    pub(super) releases: Vec<Release>,
    pub(super) listeners: Listeners,
}

impl ActorTask {
    pub(super) async fn run(mut self, mut mailbox: UnboundedReceiver<ActorCommand>) -> Result<()> {
        self.metrics.series.set(self.catalog.len() as i64);
        for (name, entry) in self.catalog.iter() {
            if let Some(held) = entry.held() {
                self.scheduler.summarize(&SeriesKey::Stored(name.clone()), held);
            }
        }
        let (mut commands, mut is_stopping) = (Vec::with_capacity(COMMANDS_AT_ONCE), false);
        loop {
            self.update_budget();
            mailbox.recv_many(&mut commands, COMMANDS_AT_ONCE).await;
            for command in commands.drain(..) {
                match command {
                    ActorCommand::Attach(id, stream) => drop(self.streams.insert(id, *stream)),
                    ActorCommand::Write(write) => self.receive(write),
                    ActorCommand::Put(put) => self.puts.push_back(put),
                    ActorCommand::Run(run) => run(&mut self),
                    ActorCommand::Compute(job) => self.scheduler.compute(job),
                    ActorCommand::Applied(job) => self.resume(*job),
                    ActorCommand::Loaded(loaded) => self.finish_load(*loaded),
                    ActorCommand::Panicked(payload) => panic::resume_unwind(payload),
                    ActorCommand::Summarized(key) => self.summarize_again(&key),
                    ActorCommand::Committed(Ok(records)) => self.publish(records).await,
                    ActorCommand::Committed(Err(error)) => self.roll_back(&error),
                    ActorCommand::WriterEnded(result) => return result,
                    ActorCommand::Stop => is_stopping = true,
                }
            }
            self.start_loads();
            while self.commits.is_idle() && !self.commits.has_puts() && !self.puts.is_empty() {
                self.apply_puts();
            }
            self.commits.start_commit();
            self.start_loads();
            self.finish_releases();
            if is_stopping {
                self.commits.close_if_idle();
            }
        }
    }

    /// What the stored series take, with the writes and the loads that are under way.
    pub(super) fn series_bytes(&self) -> usize {
        (self.catalog.bytes() + self.loads.bytes).saturating_add_signed(self.commits.growth_bytes())
    }

    /// Tells the budget of that, and returns how much more they may take.
    pub(super) fn update_budget(&self) -> usize {
        self.budget.set_series_bytes(self.series_bytes())
    }

    async fn publish(&mut self, records: Vec<Record>) {
        let is_shared = self.ownership.is_shared();
        let Published { subjects, deleted } = self.commits.publish(&mut self.catalog, !is_shared);
        deleted.into_iter().for_each(|held| self.scheduler.free(held));
        if subjects.iter().any(|subject| subject.is_deferred) {
            // The acks go out first. No command comes between, so no read can miss what they cover.
            tokio::task::yield_now().await;
        }
        let changed = subjects.iter().zip(&records);
        for (subject, record) in changed.clone().filter(|(subject, _)| subject.is_deferred) {
            let Event::Changed(change) = &record.event else { unreachable!("only those wait") };
            let held = self.catalog.apply(&subject.name, change);
            if held.lacks_summaries() {
                self.scheduler.summarize(&SeriesKey::Stored(subject.name.clone()), held);
            }
        }
        if is_shared {
            let names = subjects.chunk_by(|a, b| a.name == b.name).map(|same| &same[0].name);
            let loaded = std::mem::take(&mut self.loads.unsummarized);
            let names = names.chain(&loaded);
            let summaries = names.filter_map(|name| self.catalog.get(name)?.summary(name));
            self.commits.note_summaries(summaries.collect());
            self.commits.start_commit();
        }
        self.listeners.tell(changed.filter_map(|(subject, record)| {
            Some((subject.name.clone(), changes::stamps(&record.event)?))
        }));
        self.resume_waiting();
        // Other writes may have started the next commit, and must not keep these waiting.
        if !self.commits.is_idle() && !self.commits.has_puts() && !self.puts.is_empty() {
            self.apply_puts();
        }
    }

    fn roll_back(&mut self, error: &Error) {
        if error.reason() != Reason::DiskFull {
            // The commit may yet be stored, and then memory would be behind.
            self.ownership.disown(ShardSet::ALL);
        }
        let RolledBack { streams, deletions } = self.commits.roll_back(&mut self.catalog, error);
        streams.into_iter().for_each(|stream| self.end_stream(stream));
        for (name, responder) in deletions {
            self.write(Write::Delete(name, responder));
        }
        // At once, before another write joins them.
        self.commits.start_commit();
        self.resume_waiting();
    }

    pub(super) fn resume_waiting(&mut self) {
        self.evict_to(self.budget.cache_limit());
        for name in std::mem::take(&mut self.awaiting_commit) {
            self.unblock(&SeriesKey::Stored(name));
        }
    }

    /// Goes on with the writes that waited for the series.
    pub(super) fn unblock(&mut self, key: &SeriesKey) {
        self.scheduler.unblock(key).into_iter().for_each(|write| self.write(write));
    }
}
