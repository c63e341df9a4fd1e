//! The thread that owns the store, so that the actor never waits for a sync.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        mpsc::{self, Receiver, TryRecvError},
    },
    thread,
    time::Instant,
};

use super::command::{ActorCommand, Mailbox};
use crate::{
    metrics::Metrics,
    model::{Error, Reason, Record, Result},
    store::Store,
};

/// Dropping it closes the store.
pub(super) struct Writer(mpsc::Sender<Vec<Record>>);

impl Writer {
    pub(super) fn spawn(
        store: Box<dyn Store>,
        actor: Mailbox,
        metrics: Arc<Metrics>,
    ) -> Result<Self> {
        let (sender, batches) = mpsc::channel();
        let write = move || {
            let run = AssertUnwindSafe(|| write(store, &batches, &actor, &metrics));
            let panicked = |_| Err(Error::new(Reason::Internal, "the writer panicked"));
            actor
                .send(ActorCommand::WriterEnded(panic::catch_unwind(run).unwrap_or_else(panicked)))
                .ok();
        };
        match thread::Builder::new().name("writer".into()).spawn(write) {
            Ok(_) => Ok(Self(sender)),
            Err(error) => {
                Err(Error::new(Reason::Internal, format!("no thread for the store: {error}")))
            }
        }
    }

    /// The actor hears of the result by [`ActorCommand::Committed`] or [`ActorCommand::WriterEnded`].
    pub(super) fn commit(&self, records: Vec<Record>) {
        self.0.send(records).ok();
    }
}

/// Commits alternate with steps of compaction, so that neither starves the other.
fn write(
    mut store: Box<dyn Store>,
    batches: &Receiver<Vec<Record>>,
    actor: &Mailbox,
    metrics: &Metrics,
) -> Result<()> {
    loop {
        let next = if store.compact_step()? {
            batches.try_recv()
        } else {
            batches.recv().map_err(Into::into)
        };
        let records = match next {
            Ok(records) => records,
            Err(TryRecvError::Empty) => continue,
            Err(TryRecvError::Disconnected) => return store.close(),
        };
        let started = Instant::now();
        let result = match store.commit(&records) {
            Err(error) if error.reason() != Reason::DiskFull => return Err(error),
            result => result,
        };
        metrics.commit_seconds.observe(started.elapsed().as_secs_f64());
        actor.send(ActorCommand::Committed(result)).ok();
    }
}
