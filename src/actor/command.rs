//! What the actor is told, and how it responds.

use std::{any::Any, ops::Range, sync::Arc};

use tokio::sync::{mpsc, oneshot};

use super::{cache::Loaded, put::QueuedPut, task::ActorTask, write::StreamState};
use crate::{
    budget::Reservation,
    metrics::GaugeGuard,
    model::{
        Error, Metadata, Reading, Record, Request, Result, SeriesId, SeriesName, SessionOptions,
        Time,
    },
    series::{Applied, Headroom, Held, Replies, Session, Version},
};

pub(super) type Mailbox = mpsc::UnboundedSender<ActorCommand>;

pub(super) enum ActorCommand {
    Attach(StreamId, Box<StreamState>),
    Write(Write),
    Put(QueuedPut),
    /// It must be quick.
    Run(Box<dyn FnOnce(&mut ActorTask) + Send>),
    /// A long computation on data that it owns, or has a snapshot of.
    Compute(Box<dyn FnOnce() + Send>),
    /// The pool is done with a batch.
    Applied(Box<WriteJob>),
    Loaded(Box<Loaded>),
    /// Either of those has panicked.
    Panicked(Box<dyn Any + Send>),
    Summarized(SeriesKey),
    /// The records are on disk, or the commit has failed in a way that the actor outlives.
    Committed(Result<Vec<Record>>),
    /// The writer has closed the store or, with an error, does not know what is on disk.
    WriterEnded(Result<()>),
    Stop,
}

/// A command that must keep its order among those for the same series.
pub(super) enum Write {
    Batch(StreamId, Vec<Request>, Responder),
    /// A batch for a stored series that belongs to no stream.
    Single(Arc<PutTarget>, Vec<Request>, Responder),
    Detach(StreamId),
    Delete(SeriesName, Responder),
    /// Asks for the committed version. It takes its turn only if it needs a load.
    Fetch(SeriesName, Need, oneshot::Sender<Result<Version>>),
}

/// How much of a series must be in memory.
#[derive(Clone, Copy)]
pub(super) enum Need {
    Anything,
    /// This is for what follows the catalog as a listener, and checks the lease when it is read.
    Since(Time),
    Whole,
}

/// Timed readings for many stored series. Each series has its readings together in the two lists.
#[derive(Default)]
pub(crate) struct PutBatch {
    pub(crate) targets: Vec<(Arc<PutTarget>, Range<usize>)>,
    pub(crate) times: Vec<Time>,
    pub(crate) readings: Vec<Reading>,
}

#[derive(Clone)]
pub(crate) struct PutTarget {
    pub(crate) name: SeriesName,
    pub(crate) options: SessionOptions,
    pub(crate) on_create: Option<OnCreate>,
}

impl PutTarget {
    /// The session that writes to the series, or a refusal to create it.
    pub(super) fn session(&self, is_new: bool) -> Result<Session> {
        let mut options = self.options.clone();
        if let Some(on_create) = self.on_create.as_ref().filter(|_| is_new) {
            options.metadata = Some(on_create(options.metadata.as_deref())?.into());
        }
        Ok(Session::new(options))
    }
}

/// Called if the series does not exist, with the metadata that was declared. It gives the metadata
/// to create the series with, or refuses the write.
pub(crate) type OnCreate = Arc<dyn Fn(Option<&Metadata>) -> Result<Metadata> + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct StreamId(pub(super) u64);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum SeriesKey {
    Private(StreamId),
    Stored(SeriesName),
}

/// A batch being applied to a version of its series, in the actor or on the pool.
pub(super) struct WriteJob {
    pub(super) key: SeriesKey,
    pub(super) stream: Option<StreamId>,
    pub(super) session: Session,
    pub(super) held: Held,
    /// Of a stored series. One is drawn for a new series.
    pub(super) id: Option<SeriesId>,
    pub(super) is_new: bool,
    /// How many rollbacks there had been, if the version that it started from was not committed.
    pub(super) rollbacks: Option<u64>,
    /// Of its shard.
    pub(super) epoch: u64,
    pub(super) applied: Applied,
    pub(super) responder: Responder,
}

impl WriteJob {
    /// A job on a series that is new.
    pub(super) fn new(
        key: SeriesKey,
        stream: Option<StreamId>,
        session: Session,
        held: Held,
        responder: Responder,
    ) -> Self {
        let (id, is_new, rollbacks, epoch, applied) = Default::default();
        Self { key, stream, session, held, id, is_new, rollbacks, epoch, applied, responder }
    }

    pub(super) fn run(mut self, headroom: Headroom, requests: Vec<Request>) -> Self {
        self.applied = self.held.apply(&mut self.session, self.id, headroom, requests);
        self
    }
}

/// The replies to a batch, and the error that ended the stream after them, if one did.
#[derive(Default)]
pub(crate) struct BatchResult {
    pub(crate) replies: Replies,
    /// The readings that were refused by themselves, each with its index in its burst or batch.
    pub(crate) skipped: Vec<(usize, Error)>,
    /// The parts of a [`PutBatch`] that have results of their own, since they could not be done at once.
    pub(super) parts: Vec<(Range<usize>, oneshot::Receiver<BatchResult>)>,
    pub(crate) error: Option<Error>,
    /// What was reserved for the requests, and now covers the replies.
    pub(crate) memory: Option<Reservation>,
}

impl BatchResult {
    /// Takes in what came of the readings at `range`, all of one series. An error that may pass
    /// fails the whole batch, and any other only those readings.
    pub(super) fn merge(
        &mut self,
        range: Range<usize>,
        skipped: impl IntoIterator<Item = (usize, Error)>,
        error: Option<Error>,
    ) {
        match error.map(|error| error.without_item().without_request()) {
            None => self
                .skipped
                .extend(skipped.into_iter().map(|(at, error)| (range.start + at, error))),
            Some(error) if error.reason().is_transient() => self.error = Some(error),
            Some(error) => self.skipped.extend(range.map(|at| (at, error.clone()))),
        }
    }
}

impl From<Error> for BatchResult {
    fn from(error: Error) -> Self {
        Self { error: Some(error), ..Self::default() }
    }
}

/// Where a result goes.
pub(super) struct Responder {
    pub(super) sender: oneshot::Sender<BatchResult>,
    pub(super) memory: Reservation,
    pub(super) _queued: Option<GaugeGuard>,
    /// Counts the batches of one stream that the actor has not responded to.
    pub(super) in_flight: Option<Arc<()>>,
    /// How often its batch has waited for memory.
    pub(super) waits: u8,
}

impl Responder {
    /// For a part of the same requests, whose memory stays with this one.
    pub(super) fn for_part(&mut self) -> (Self, oneshot::Receiver<BatchResult>) {
        let (sender, receiver) = oneshot::channel();
        let memory = self.memory.split(0);
        (Self { sender, memory, _queued: None, in_flight: None, waits: 0 }, receiver)
    }

    /// The caller may have gone, which is no concern of the actor's.
    pub(super) fn send(self, result: BatchResult) {
        self.sender.send(BatchResult { memory: Some(self.memory), ..result }).ok();
    }
}
