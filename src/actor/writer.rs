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
    model::{Error, Reason, Record, Result, Summary},
    store::Store,
};

/// Dropping it closes the store.
pub(super) struct Writer {
    batches: mpsc::Sender<Vec<Record>>,
    summaries: mpsc::Sender<Vec<Summary>>,
}

impl Writer {
    pub(super) fn spawn(
        store: Box<dyn Store>,
        actor: Mailbox,
        metrics: Arc<Metrics>,
    ) -> Result<Self> {
        let ((batches, to_commit), (summaries, to_note)) = (mpsc::channel(), mpsc::channel());
        let write = move || {
            let run = AssertUnwindSafe(|| write(store, &to_commit, &to_note, &actor, &metrics));
            let panicked = |_| Err(Error::new(Reason::Internal, "the writer panicked"));
            actor
                .send(ActorCommand::WriterEnded(panic::catch_unwind(run).unwrap_or_else(panicked)))
                .ok();
        };
        match thread::Builder::new().name("writer".into()).spawn(write) {
            Ok(_) => Ok(Self { batches, summaries }),
            Err(error) => {
                Err(Error::new(Reason::Internal, format!("no thread for the store: {error}")))
            }
        }
    }

    /// The actor hears of the result by [`ActorCommand::Committed`] or [`ActorCommand::WriterEnded`].
    pub(super) fn commit(&self, records: Vec<Record>) {
        self.batches.send(records).ok();
    }

    pub(super) fn note_summaries(&self, summaries: Vec<Summary>) {
        self.summaries.send(summaries).ok();
    }
}

/// Commits alternate with steps of compaction, so that neither starves the other.
fn write(
    mut store: Box<dyn Store>,
    batches: &Receiver<Vec<Record>>,
    summaries: &Receiver<Vec<Summary>>,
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
            Err(error) if !matches!(error.reason(), Reason::DiskFull | Reason::Unavailable) => {
                return Err(error);
            }
            result => result.map(|()| records),
        };
        metrics.commit_seconds.observe(started.elapsed().as_secs_f64());
        let expects_summaries = result.is_ok() && store.is_shared();
        actor.send(ActorCommand::Committed(result)).ok();
        if expects_summaries {
            store.note_summaries(summaries.recv().unwrap_or_default());
        }
    }
}
