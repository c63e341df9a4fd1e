//! A node's life under one id: from joining until the first doubt.
//!
//! A lost connection, a warning, silence and a fenced write all have the same cure. The node gives
//! up the session and all that it has in memory, and joins again. It never retries a commit, nor
//! asks what became of one: the batch may land after the answer was no.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use tokio_util::sync::CancellationToken;

use super::{
    connection::{Connection, away},
    membership::application_name,
    url::StoreUrl,
    writer::ShardWriter,
};
use crate::{
    model::{Error, NodeId, Reason, Result},
    store::Lease,
};

pub(super) struct Session {
    pub(super) node: NodeId,
    pub(super) lease: Arc<Lease>,
    url: StoreUrl,
    abort: CancellationToken,
    doubt: OnceLock<Error>,
    writer: Mutex<ShardWriter>,
    /// Held while waiting for the writer. Steps of compaction follow each other so closely that a
    /// takeover might otherwise never get its turn.
    turnstile: Mutex<()>,
    idle_readers: Mutex<Vec<Connection>>,
}

/// A panic in the writer ends the process, and nothing else is ever left half changed.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Session {
    /// All of its connections close once `parent` is cancelled.
    pub(super) fn open(url: &StoreUrl, node: NodeId, parent: &CancellationToken) -> Result<Self> {
        let abort = parent.child_token();
        let db = Connection::open(url, &application_name(node), abort.clone())?;
        let (lease, doubt, turnstile, idle_readers) = Default::default();
        let writer = Mutex::new(ShardWriter::new(db, node));
        Ok(Self { node, lease, url: url.clone(), abort, doubt, writer, turnstile, idle_readers })
    }

    pub(super) fn connect(&self) -> Result<Connection> {
        Connection::open(&self.url, &application_name(self.node), self.abort.clone())
    }

    /// Ends the lease, and every statement under way. Returns the first cause that was given.
    pub(super) fn give_up(&self, cause: Error) -> Error {
        let cause = self.doubt.get_or_init(|| unavailable(cause)).clone();
        self.lease.revoke();
        self.abort.cancel();
        cause
    }

    /// Fails once the session is over.
    pub(super) fn check(&self) -> Result<()> {
        if self.lease.is_revoked() || self.abort.is_cancelled() {
            return Err(self.give_up(away("this node has given up its shards")));
        }
        Ok(())
    }

    /// What was just read is current only if this passes. An old primary still answers reads.
    pub(super) fn check_lease(&self) -> Result<()> {
        if self.lease.holds() { Ok(()) } else { Err(away("it has not answered this node's beats")) }
    }

    pub(super) fn writer(&self) -> MutexGuard<'_, ShardWriter> {
        let _turn = lock(&self.turnstile);
        lock(&self.writer)
    }

    /// Any error but a full disk ends the session, and has the reason `Unavailable`.
    pub(super) fn write<T>(&self, write: impl FnOnce(&mut ShardWriter) -> Result<T>) -> Result<T> {
        let mut writer = self.writer();
        self.check()?;
        write(&mut writer).map_err(|error| match error.reason() {
            Reason::DiskFull => error,
            _ => self.give_up(error),
        })
    }

    /// A failed read puts nothing in doubt. It is tried again if its connection had been idle,
    /// since that may have been closed meanwhile.
    pub(super) fn read<T>(&self, read: impl Fn(&mut Connection) -> Result<T>) -> Result<T> {
        let mut idle = lock(&self.idle_readers).pop();
        loop {
            let was_idle = idle.is_some();
            let mut db = idle.take().map_or_else(|| self.connect().map_err(unavailable), Ok)?;
            match read(&mut db) {
                Err(error) if error.reason() == Reason::Unavailable && was_idle => {}
                Err(error) if error.reason() != Reason::Storage => return Err(unavailable(error)),
                result => {
                    lock(&self.idle_readers).push(db);
                    return result;
                }
            }
        }
    }
}

/// What is wrong between a running node and its database is no fault of a caller.
pub(super) fn unavailable(error: Error) -> Error {
    match error.reason() {
        Reason::Unavailable => error,
        _ => away(error.message()),
    }
}
