//! The one task that owns every series, and the handle that reaches it.
//!
//! The actor orders commands and never waits: not for a client, the disk or a long computation.
//! Commits run on the [writer] thread while their replies are parked in the [ledger], and long
//! work runs on the [pool] against snapshots.

mod command;
mod handle;
mod ledger;
mod pool;
mod task;
#[cfg(test)]
mod tests;
mod writer;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use handle::{Handle, Pending, Stream, Ticket};
use tokio::sync::mpsc;

use crate::{
    metrics::Metrics,
    model::{Result, SeriesName, limits::Memory},
    series::Stored,
    store::Store,
};

/// The series as they are on disk.
pub(crate) type Catalog = BTreeMap<SeriesName, Stored>;

/// An actor that has not started. Commands wait for it.
pub(crate) struct Actor {
    commands: mpsc::UnboundedReceiver<command::Command>,
    handle: Handle,
    memory: Memory,
    metrics: Arc<Metrics>,
}

impl Actor {
    pub(crate) fn new(memory: Memory, metrics: Arc<Metrics>) -> (Self, Handle) {
        // Unbounded in messages, because a stream's requests are admitted by their bytes and
        // every other call holds one of a limited number of places.
        let (mailbox, commands) = mpsc::unbounded_channel();
        let handle = Handle::new(mailbox, memory.queue_bytes, metrics.clone());
        (Self { commands, handle: handle.clone(), memory, metrics }, handle)
    }

    /// Serves until [`Handle::stop`], and then closes the store. An error means that the state on
    /// disk is unknown, and that the process must end.
    pub(crate) async fn run(self, catalog: Catalog, store: Box<dyn Store>) -> Result<()> {
        let mailbox = self.handle.into_mailbox();
        let writer = writer::Writer::spawn(store, mailbox.clone(), self.metrics.clone())?;
        let ledger = ledger::Ledger::new(catalog, writer, self.metrics.clone());
        task::Task::new(ledger, mailbox, self.memory, self.metrics).run(self.commands).await
    }
}
