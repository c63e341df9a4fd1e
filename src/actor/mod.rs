//! The one task that owns every series, and the handle that reaches it.
//!
//! The actor never waits for a client, the disk or a long computation. Its [task] has three parts.
//! The [catalog] holds the committed version of each series. The [commit] queue holds newer
//! versions, and the responses that depend on them, while the [writer] thread syncs. The
//! [scheduler] sends long work to thread pools.

mod catalog;
mod command;
mod commit;
mod handle;
mod put;
mod scheduler;
mod task;
#[cfg(test)]
mod tests;
mod writer;

use std::sync::Arc;

pub(crate) use catalog::Catalog;
pub(crate) use command::{BatchResult, OnCreate, PutBatch, PutTarget};
pub(crate) use handle::{Handle, StreamHandle};
use tokio::sync::mpsc;

use crate::{budget::Budget, metrics::Metrics, model::Result, store::Store};

/// An actor that has not started. Commands wait for it.
pub(crate) struct Actor {
    commands: mpsc::UnboundedReceiver<command::ActorCommand>,
    mailbox: command::Mailbox,
    budget: Arc<Budget>,
    metrics: Arc<Metrics>,
}

impl Actor {
    pub(crate) fn new(budget: Arc<Budget>, metrics: Arc<Metrics>) -> (Self, Handle) {
        // Unbounded in messages, because each request has reserved its memory.
        let (mailbox, commands) = mpsc::unbounded_channel();
        let handle = Handle::new(mailbox.clone(), metrics.clone());
        (Self { commands, mailbox, budget, metrics }, handle)
    }

    /// Serves until [`Handle::stop`], and then closes the store. An error means that the state on
    /// disk is unknown, and that the process must end.
    pub(crate) async fn run(self, catalog: Catalog, store: Box<dyn Store>) -> Result<()> {
        let Self { commands, mailbox, budget, metrics } = self;
        let writer = writer::Writer::spawn(store, mailbox.clone(), metrics.clone())?;
        let commits = commit::CommitQueue::new(writer, metrics.clone());
        let scheduler = scheduler::Scheduler::new(mailbox);
        task::ActorTask::new(catalog, commits, scheduler, budget, &metrics).run(commands).await
    }
}
