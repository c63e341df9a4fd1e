//! The store on PostgreSQL, which several nodes share. `docs/cluster.md` tells what it guarantees.
//!
//! The database is the only judge of who owns a shard, and a node's memory is a cache. The
//! [heartbeat] renews the node's lease, and the [node] takes and releases shards. The [writer]
//! appends to their logs and [folds](fold) those into chunks, each time behind a fence.

mod connection;
mod fold;
mod head;
mod heartbeat;
mod log;
mod membership;
mod node;
mod read;
mod restore;
mod schema;
mod session;
#[cfg(test)]
pub(super) mod tests;
mod url;
mod writer;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use connection::{Connection, away};
use read::{DatabaseSnapshot, FetchedSeries, ShardContents};
pub(crate) use restore::Restore;
use session::{Session, lock, unavailable};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
pub(crate) use url::StoreUrl;

use super::{Loader, RecordSink, ShardOwner, Snapshot, Store};
use crate::{
    metrics::Metrics,
    model::{Error, Reason, Record, Result, SeriesId, SeriesName, Shard, ShardMap, Summary},
};

/// A command that starts waits this long for a database that may be starting too.
const FIRST_CONNECTION: Duration = Duration::from_secs(3);

/// This node's place in a cluster.
pub(crate) struct Cluster {
    url: StoreUrl,
    metrics: Arc<Metrics>,
    routes: watch::Sender<ShardMap>,
    session: Mutex<Option<Arc<Session>>>,
    /// Whether every shard has had a live owner at some time in this session.
    has_settled: AtomicBool,
    is_leaving: AtomicBool,
    closed: CancellationToken,
}

impl Cluster {
    /// Does not connect yet.
    pub(crate) fn new(url: StoreUrl, metrics: Arc<Metrics>) -> Arc<Self> {
        let (routes, session, has_settled, is_leaving, closed) = Default::default();
        Arc::new(Self { url, metrics, routes, session, has_settled, is_leaving, closed })
    }

    /// Makes the tables or checks them, and returns the store. It blocks.
    pub(crate) fn open(self: &Arc<Self>) -> Result<Box<dyn Store>> {
        let mut db = first_connection(&self.url, &self.closed)?;
        db.run_script("BEGIN")
            .and_then(|()| schema::create_or_check(&mut db))
            .and_then(|()| db.run_script("COMMIT"))
            .map_err(refusal(&self.url))?;
        tracing::info!(database = %self.url, "opened");
        Ok(Box::new(PostgresStore(self.clone())))
    }

    /// Joins as the node at `address`, gives `actor` its share of the shards, and blocks until the
    /// node has [left](Self::leave).
    pub(crate) fn run(&self, address: &Arc<str>, actor: &dyn ShardOwner) {
        node::run(self, address, actor);
    }

    /// A shard is `Local` only while the actor has it. All are `Nobody`'s between two sessions.
    pub(crate) fn routes(&self) -> watch::Receiver<ShardMap> {
        self.routes.subscribe()
    }

    /// Whether PostgreSQL is there, and this node has found its place.
    pub(crate) fn is_serving(&self) -> bool {
        self.has_settled.load(SeqCst) && self.session().is_ok_and(|it| it.lease.holds())
    }

    /// Makes the node release its shards, so that the others can take them at once.
    pub(crate) fn leave(&self) {
        self.is_leaving.store(true, SeqCst);
    }

    /// Ends every connection, as a crash would.
    pub(crate) fn close(&self) {
        self.leave();
        self.closed.cancel();
    }

    fn is_leaving(&self) -> bool {
        self.is_leaving.load(SeqCst)
    }

    fn session(&self) -> Result<Arc<Session>> {
        lock(&self.session).clone().ok_or_else(|| away("this node is trying to join again"))
    }
}

/// A wrong host or port looks like a database that is down, and ends in the same error.
fn first_connection(url: &StoreUrl, abort: &CancellationToken) -> Result<Connection> {
    let started = Instant::now();
    loop {
        match Connection::open(url, "exceed", abort.clone()) {
            Err(error)
                if error.reason() == Reason::Unavailable
                    && started.elapsed() < FIRST_CONNECTION =>
            {
                thread::sleep(heartbeat::BEAT);
            }
            result => return result.map_err(|it| Error::new(Reason::InvalidSetup, it.message())),
        }
    }
}

/// For an error that ends a command. It says which database is meant.
fn refusal(url: &StoreUrl) -> impl Fn(Error) -> Error {
    move |error| {
        let is_setup = error.reason() == Reason::InvalidSetup;
        let reason = if is_setup { Reason::InvalidSetup } else { Reason::Storage };
        Error::new(reason, format!("{url}: {error}"))
    }
}

struct PostgresStore(Arc<Cluster>);

impl Store for PostgresStore {
    fn commit(&mut self, records: &[Record]) -> Result<()> {
        self.0.session()?.write(|writer| writer.commit(records))
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn note_summaries(&mut self, summaries: Vec<Summary>) {
        if let Ok(session) = self.0.session() {
            session.writer().note_summaries(summaries);
        }
    }

    fn loader(&self) -> Option<Arc<dyn Loader>> {
        Some(self.0.clone())
    }

    /// A failure ends the session, and is no reason to end the process.
    fn compact_step(&mut self) -> Result<bool> {
        let step = self.0.session().and_then(|it| it.write(|writer| writer.compact_step()));
        Ok(step.unwrap_or(false))
    }
}

impl Loader for Cluster {
    fn load(&self, name: &SeriesName, id: Option<SeriesId>, sink: RecordSink<'_>) -> Result<()> {
        let session = self.session()?;
        if !session.read(|db| FetchedSeries::fetch(db, name))?.replay(id, sink)? {
            // Only the whole shard tells a series that was lost from one that never was.
            session.read(|db| ShardContents::read(db, Shard::of(name)))?;
        }
        session.check_lease()
    }

    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let session = self.session()?;
        let snapshot = DatabaseSnapshot::begin(session.connect().map_err(unavailable)?)?;
        session.check_lease().map(|()| Box::new(snapshot) as _)
    }
}
