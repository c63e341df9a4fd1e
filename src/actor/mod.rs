//! The one task that owns every series, and the handle that reaches it.
//!
//! The actor never waits for a client, the disk or a long computation.
//!
//! | Module | Job |
//! |---|---|
//! | [task] | The loop |
//! | [catalog] | The committed version of each series |
//! | [mod@write], [put] | Apply a batch for one series, and batches for many |
//! | [commit], [writer] | Hold newer versions, and the responses that depend on them, during a sync |
//! | [scheduler] | Sends long work to thread pools |
//! | [cache] | Loads and evicts |
//! | [ownership] | The shards of a node of a cluster |
//! | [changes] | Tells listeners of each commit |

mod cache;
mod catalog;
mod changes;
mod command;
mod commit;
mod handle;
mod ownership;
mod put;
mod scheduler;
mod task;
#[cfg(test)]
mod tests;
mod write;
mod writer;

use std::sync::Arc;

pub(crate) use catalog::Catalog;
pub(crate) use changes::{ALL_STAMPS, Touched};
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
        let (ownership, mut loads) =
            (ownership::Ownership::new(store.is_shared()), cache::Loads::default());
        loads.loader = store.loader();
        if loads.loader.is_some() {
            let handle = Handle::new(mailbox.clone(), metrics.clone());
            budget.evict_with(move |most_bytes| Box::pin(handle.evict_to(most_bytes)));
        }
        let writer = writer::Writer::spawn(store, mailbox.clone(), metrics.clone())?;
        let task = task::ActorTask {
            catalog,
            commits: commit::CommitQueue::new(writer, metrics.clone()),
            scheduler: scheduler::Scheduler::new(mailbox),
            ownership,
            loads,
            budget,
            metrics,
            streams: Default::default(),
            puts: Default::default(),
            awaiting_commit: Vec::new(),
            releases: Vec::new(),
            listeners: Default::default(),
        };
        task.run(commands).await
    }
}
