//! Reads series back on connections of their own, so that no commit waits for a load or a backup.
//!
//! A checkpoint cannot empty the write-ahead log past an open read. So a load reads in short
//! transactions, and checkpoints come between them. A snapshot is one long transaction, and
//! checkpoints are put off until it ends.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, TryLockError, Weak,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use rusqlite::Connection;

use super::{OpenMode, connect, failure};
use crate::{
    model::{Error, Reason, Result, SeriesId, SeriesName},
    store::{
        Loader, RecordSink, Snapshot,
        format::{
            blob::{ChunkHeader, LogBatch, Manifest},
            record,
        },
        log_index::LogIndex,
    },
};

/// One step of a load reads about this much.
const STEP_BYTES: usize = if cfg!(test) { 1 << 10 } else { 256 << 10 };

pub(super) struct Readers {
    database: PathBuf,
    /// The format of the folder.
    pub(super) format: AtomicU32,
    loads: SharedReader,
    snapshots: Mutex<Vec<Weak<SharedReader>>>,
}

/// `None` once the store has closed the connection.
type SharedReader = Mutex<Option<Reader>>;

struct Reader {
    db: Connection,
    log: LogIndex,
    last_used: Instant,
}

/// Some of a series' records, in order.
#[derive(Default)]
struct Step {
    chunks: Vec<Vec<u8>>,
    logged: Vec<u8>,
    /// The part to go on with, unless this is the end.
    next_part: Option<i64>,
}

/// While it lives no load reads, and no snapshot begins.
pub(super) struct Pause<'a>(MutexGuard<'a, Option<Reader>>);

/// The store's own hold on the readers. Dropping it closes their connections.
pub(super) struct OpenReaders(pub(super) Arc<Readers>);

impl Drop for OpenReaders {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// A reader that panics leaves nothing half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Readers {
    pub(super) fn new(database: PathBuf, format: u32) -> Arc<Self> {
        let (loads, snapshots) = Default::default();
        Arc::new(Self { database, format: format.into(), loads, snapshots })
    }

    /// Loads can be served from now on.
    pub(super) fn open(&self) -> Result<()> {
        *lock(&self.loads) = Some(self.connect()?);
        Ok(())
    }

    pub(super) fn close(&self) {
        lock(&self.loads).take();
        self.end_snapshots(Duration::ZERO);
    }

    fn connect(&self) -> Result<Reader> {
        let db = connect(&self.database, OpenMode::Serve).map_err(|why| failure(&why))?;
        db.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = 64")?;
        Ok(Reader { db, log: LogIndex::default(), last_used: Instant::now() })
    }

    /// `None` if a snapshot is open or, unless it is to `wait`, if a load is reading.
    pub(super) fn pause(&self, wait: bool) -> Option<Pause<'_>> {
        let pause = Pause(match self.loads.try_lock() {
            Ok(guard) => guard,
            Err(TryLockError::WouldBlock) if !wait => return None,
            Err(_) => lock(&self.loads),
        });
        (!self.has_snapshots()).then_some(pause)
    }

    pub(super) fn has_snapshots(&self) -> bool {
        let mut snapshots = lock(&self.snapshots);
        snapshots.retain(|snapshot| snapshot.strong_count() > 0);
        !snapshots.is_empty()
    }

    /// Ends the snapshots that have not been read for `idle`, or with zero, all of them.
    pub(super) fn end_snapshots(&self, idle: Duration) {
        lock(&self.snapshots).retain(|snapshot| {
            let Some(snapshot) = snapshot.upgrade() else { return false };
            let mut reader = match snapshot.try_lock() {
                Ok(reader) => reader,
                Err(TryLockError::WouldBlock) if !idle.is_zero() => return true,
                Err(_) => lock(&snapshot),
            };
            reader.take_if(|reader| reader.last_used.elapsed() >= idle);
            reader.is_some()
        });
    }
}

impl Pause<'_> {
    /// Frees what was kept of the batches that have left the log.
    pub(super) fn note_compacted(&mut self, sequence: u64) {
        self.0.iter_mut().for_each(|reader| reader.log.drop_through(sequence));
    }
}

impl Loader for Readers {
    fn load(&self, _: &SeriesName, id: Option<SeriesId>, sink: RecordSink<'_>) -> Result<()> {
        let id = id.expect("the only node knows the id of every series");
        read_series(sink, |part| {
            let mut reader = lock(&self.loads);
            let Reader { db, log, .. } = reader.as_mut().ok_or_else(Error::stopping)?;
            let transaction = db.transaction()?;
            read_step(&transaction, log, id, part)
        })
    }

    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let loads = lock(&self.loads);
        loads.as_ref().ok_or_else(Error::stopping)?;
        let reader = self.connect()?;
        reader.db.execute_batch("BEGIN")?;
        // The first read fixes what the transaction sees.
        compacted(&reader.db)?;
        let reader = Arc::new(Mutex::new(Some(reader)));
        lock(&self.snapshots).push(Arc::downgrade(&reader));
        Ok(Box::new(SqliteSnapshot { reader, format: self.format.load(SeqCst), left: None }))
    }
}

struct SqliteSnapshot {
    reader: Arc<SharedReader>,
    format: u32,
    /// The series that are still to be read, once they have been listed.
    left: Option<BTreeSet<SeriesId>>,
}

impl SqliteSnapshot {
    fn read<T>(&self, read: impl FnOnce(&Connection, &mut LogIndex) -> Result<T>) -> Result<T> {
        let mut reader = lock(&self.reader);
        let reader = reader.as_mut().ok_or_else(|| {
            let message = "the server no longer keeps the data as it was when the call began, \
                since its disk is full or the responses were not read";
            Error::new(Reason::Busy, message)
        })?;
        reader.last_used = Instant::now();
        read(&reader.db, &mut reader.log)
    }
}

impl Snapshot for SqliteSnapshot {
    fn format(&self) -> u32 {
        self.format
    }

    fn next_series(&mut self, sink: RecordSink<'_>) -> Result<bool> {
        if self.left.is_none() {
            self.left = Some(self.read(all_series)?);
        }
        let Some(id) = self.left.as_mut().and_then(BTreeSet::pop_first) else { return Ok(false) };
        read_series(sink, |part| self.read(|db, log| read_step(db, log, id, part))).map(|()| true)
    }
}

fn all_series(db: &Connection, log: &mut LogIndex) -> Result<BTreeSet<SeriesId>> {
    catch_up(db, log)?;
    let mut select = db.prepare("SELECT DISTINCT series FROM chunks")?;
    let chunked = select.query_map([], |row| row.get(0).map(|id: i64| SeriesId(id as u64)))?;
    Ok(chunked.chain(log.series().map(Ok)).collect::<Result<_, _>>()?)
}

/// Decodes each step while the connection is free for others.
fn read_series(sink: RecordSink<'_>, mut step: impl FnMut(i64) -> Result<Step>) -> Result<()> {
    let mut next = Some(0);
    while let Some(part) = next {
        let Step { chunks, logged, next_part } = step(part)?;
        for chunk in &chunks {
            record::decode(ChunkHeader::unseal(chunk)?.1).try_for_each(|record| sink(record?))?;
        }
        record::decode(&logged).try_for_each(|record| sink(record?))?;
        next = next_part;
    }
    Ok(())
}

/// Compaction may run between two steps. It adds only to the last chunk, which is therefore read
/// together with the log, and takes from the others only what later records replace.
fn read_step(db: &Connection, log: &mut LogIndex, series: SeriesId, part: i64) -> Result<Step> {
    let select = "SELECT part, blob FROM chunks WHERE series = ? AND part >= ? ORDER BY part";
    let mut select = db.prepare_cached(select)?;
    let mut rows = select.query((series.0 as i64, part))?;
    let (mut step, mut bytes) = (Step::default(), 0);
    while let Some(row) = rows.next()? {
        if bytes >= STEP_BYTES {
            return Ok(Step { next_part: Some(row.get(0)?), ..step });
        }
        let chunk: Vec<u8> = row.get(1)?;
        bytes += chunk.len();
        step.chunks.push(chunk);
    }
    catch_up(db, log)?;
    let last = step.chunks.last().map(|chunk| ChunkHeader::unseal(chunk)).transpose()?;
    let logged = log.after(series, last.map_or(0, |(header, _)| header.through)).to_vec();
    Ok(Step { logged, ..step })
}

fn compacted(db: &Connection) -> Result<u64> {
    let mut select = db.prepare_cached("SELECT blob FROM manifest")?;
    Ok(Manifest::unseal(&select.query_row([], |row| row.get::<_, Vec<u8>>(0))?)?.compacted)
}

/// Makes `log` hold what the table does. After an error it is empty.
fn catch_up(db: &Connection, log: &mut LogIndex) -> Result<()> {
    let mut new = std::mem::take(log);
    new.drop_through(compacted(db)?);
    let mut select =
        db.prepare_cached("SELECT blob FROM log WHERE sequence > ? ORDER BY sequence")?;
    let mut rows = select.query([new.last() as i64])?;
    while let Some(row) = rows.next()? {
        let (sequence, blob) = (new.last() + 1, row.get_ref(0)?.as_blob().unwrap_or_default());
        new.add(sequence, LogBatch::records(blob, sequence)?)?;
    }
    *log = new;
    Ok(())
}
