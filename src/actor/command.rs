//! What the actor is told.

use std::{sync::Arc, thread};

use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::Catalog;
use crate::{
    model::{Error, Reply, Request, Result, SeriesId, SeriesName, SessionOptions},
    series::{Outcome, Series, Session},
};

pub(super) type Mailbox = mpsc::UnboundedSender<Command>;

pub(super) enum Command {
    /// Starts a stream, on a private series if there is no name.
    Attach(StreamId, Option<SeriesName>, SessionOptions),
    Write(Write),
    /// Looks into the catalog. It must be quick.
    Look(Box<dyn FnOnce(&Catalog) + Send>),
    /// A computation on data that it brought along, or borrowed.
    Work {
        heavy: bool,
        job: Box<dyn FnOnce() + Send>,
    },
    /// The pool is done with a stream's requests, or panicked over them.
    Ran(thread::Result<Box<Run>>),
    Summarized(Lane),
    Committed(Result<()>),
    /// The writer has closed the store, or has failed.
    WriterEnded(Result<()>),
    Stop,
}

/// A command that must keep its order among those for the same series.
pub(super) enum Write {
    Requests(StreamId, Vec<Request>, Replier),
    Detach(StreamId),
    Delete(SeriesName, Replier),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct StreamId(pub(super) u64);

/// A series, as the thing that writes queue for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Lane {
    Private(StreamId),
    Stored(SeriesName),
}

/// The replies to some requests, and the error that ended the stream after them, if one did.
#[derive(Debug, Default)]
pub(crate) struct Response {
    pub(crate) replies: Vec<Reply>,
    pub(crate) error: Option<Error>,
}

impl From<Error> for Response {
    fn from(error: Error) -> Self {
        Self { replies: Vec::new(), error: Some(error) }
    }
}

/// Where a response goes. Until then it holds its requests' place in the queue.
pub(super) struct Replier {
    pub(super) sender: oneshot::Sender<Response>,
    pub(super) _place: QueuePlace,
    /// Counts the responses that a stream is owed.
    pub(super) debt: Option<Arc<()>>,
}

impl Replier {
    /// The caller may have gone, which is no concern of the actor's.
    pub(super) fn send(self, response: Response) {
        self.sender.send(response).ok();
    }
}

pub(super) struct QueuePlace {
    bytes: OwnedSemaphorePermit,
    gauge: Gauge,
}

impl QueuePlace {
    pub(super) fn new(bytes: OwnedSemaphorePermit, gauge: Gauge) -> Self {
        gauge.inc_by(bytes.num_permits() as i64);
        Self { bytes, gauge }
    }
}

impl Drop for QueuePlace {
    fn drop(&mut self) {
        self.gauge.dec_by(self.bytes.num_permits() as i64);
    }
}

/// A stream's requests being run, in the actor or on the pool.
pub(super) struct Run {
    pub(super) stream: StreamId,
    pub(super) session: Session,
    pub(super) series: Arc<Series>,
    /// Of a stored series. A new one is drawn if it does not exist yet.
    pub(super) id: Option<SeriesId>,
    /// What the series counted for in the budget before the requests, and 0 if it did not exist.
    pub(super) bytes_before: usize,
    /// The ledger's count of rollbacks, if the series was not all on disk when the run began.
    pub(super) rollbacks: Option<u64>,
    pub(super) outcome: Outcome,
    pub(super) replier: Replier,
}
