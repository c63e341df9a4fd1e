//! The store on SQLite: a log of batches, one blob a commit.

mod connect;
mod read;
pub(super) mod reserve;

use std::{
    fs::File,
    io,
    path::Path,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

pub(super) use connect::{OpenMode, connect};
use read::{OpenReaders, Readers};
use reserve::Reserve;
use rusqlite::{Connection, ErrorCode, config::DbConfig, ffi};
use rustix::io::Errno;

use super::{
    Loader, Store,
    compact::{self, Compactor, ROW_OVERHEAD_BYTES},
    folder::DATABASE,
    format::{
        blob::{LogBatch, Manifest},
        mark::MarkFile,
        record, version_of,
    },
};
use crate::model::{Error, Event, Reason, Record, Result};

const SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 0;
    PRAGMA journal_size_limit = 8388608;";

const SCHEMA: &str = "
    CREATE TABLE manifest (blob BLOB NOT NULL);
    CREATE TABLE log (sequence INTEGER PRIMARY KEY, blob BLOB NOT NULL);
    CREATE TABLE chunks (
        id INTEGER PRIMARY KEY, series INTEGER NOT NULL, part INTEGER NOT NULL, blob BLOB NOT NULL,
        UNIQUE (series, part));";

/// The write-ahead log is copied into the database once about this much was written to it.
const CHECKPOINT_BYTES: usize = 2 << 20;
/// The least size of the reserve: room for deletions and for small steps of compaction.
const RESERVE_BYTES: usize = 1 << 20;
/// Free space is measured by filling it, which also respects quotas, up to this much.
const MEASURED_FREE_BYTES: usize = 32 << 20;
/// Closing returns at most this much free space, so that it stays quick.
const CLOSING_VACUUM_BYTES: usize = 8 << 20;
/// A snapshot ends if the write-ahead log is past this size and it has not been read for this long.
const IDLE_SNAPSHOT_BYTES: usize = 64 << 20;
const IDLE_SNAPSHOT: Duration = Duration::from_mins(1);

pub(super) struct SqliteStore {
    readers: OpenReaders,
    db: Connection,
    mark: MarkFile,
    compactor: Compactor,
    reserve: Reserve,
    /// Since the last checkpoint.
    written_bytes: usize,
    /// A snapshot has put off a checkpoint, and the reserve has grown with the write-ahead log.
    is_checkpoint_late: bool,
    _lock: File,
}

/// Whether the database has no tables yet.
pub(super) fn is_blank(db: &Connection) -> bool {
    db.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0)) == Ok(0)
}

fn can_shrink(db: &Connection) -> Result<bool> {
    Ok(db.query_row("PRAGMA auto_vacuum", [], |row| row.get(0))?)
}

impl SqliteStore {
    pub(super) fn start(
        mut db: Connection,
        folder: &Path,
        mark: MarkFile,
        lock: File,
        compactor: Compactor,
    ) -> Result<Self> {
        // This takes effect when the file is created or rebuilt.
        if !can_shrink(&db)? {
            db.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
        }
        db.execute_batch(SETTINGS)?;
        if is_blank(&db) {
            let creation = db.transaction()?;
            creation.execute_batch(SCHEMA)?;
            creation.execute("INSERT INTO manifest VALUES (?)", [Manifest::default().seal()])?;
            creation.commit()?;
        }
        let reserve = Reserve::in_folder(folder);
        let readers = OpenReaders(Readers::new(folder.join(DATABASE), mark.version()));
        let (written_bytes, is_checkpoint_late) = (0, false);
        let mut store = Self {
            readers,
            db,
            mark,
            compactor,
            reserve,
            written_bytes,
            is_checkpoint_late,
            _lock: lock,
        };
        if !can_shrink(&store.db)? {
            store.rebuild()?;
        }
        store.db.pragma_update(None, "temp_store", "MEMORY")?;
        store.compactor.should_vacuum = compact::free_pages(&store.db)? > 0;
        // The last batch may have been written and never synced, and a resend of it would be
        // acknowledged without another commit.
        unless_full(store.checkpoint("TRUNCATE"))?;
        store.readers.0.open()?;
        Ok(store)
    }

    /// Turns on incremental vacuum in a database that was made without it. That needs room for a
    /// temporary copy. Without the room the file keeps its size, and free pages are only reused.
    fn rebuild(&mut self) -> Result<()> {
        let Err(error) = self.db.execute_batch("PRAGMA temp_store = FILE; VACUUM") else {
            return Ok(());
        };
        let has_no_temporary_folder = error.sqlite_error().is_some_and(|cause| {
            cause.code == ErrorCode::CannotOpen
                || cause.extended_code.get() == ffi::SQLITE_IOERR_GETTEMPPATH
        });
        let error = Error::from(error);
        if !has_no_temporary_folder && error.reason() != Reason::DiskFull {
            return Err(error);
        }
        tracing::warn!("no room for a copy of the database, so it cannot shrink until a restart");
        Ok(())
    }

    /// Done by hand because SQLite's automatic checkpoint hides a failed sync. The mode `TRUNCATE`
    /// frees the space of the write-ahead log, and `PASSIVE` keeps it for faster commits. Tells
    /// whether it was done, or put off for a reader.
    fn checkpoint(&mut self, mode: &str) -> Result<bool> {
        let readers = &self.readers.0;
        if self.written_bytes >= IDLE_SNAPSHOT_BYTES {
            readers.end_snapshots(IDLE_SNAPSHOT);
        }
        if readers.has_snapshots() {
            self.is_checkpoint_late = true;
            return Ok(false);
        }
        let is_urgent = mode == "TRUNCATE" || self.written_bytes >= 2 * CHECKPOINT_BYTES;
        let Some(mut pause) = readers.pause(is_urgent) else { return Ok(false) };
        self.db.pragma(None, "wal_checkpoint", mode, |_| Ok(()))?;
        pause.note_compacted(self.compactor.manifest.compacted);
        drop(pause);
        self.written_bytes = 0;
        if std::mem::take(&mut self.is_checkpoint_late) {
            self.reserve.shrink_to(RESERVE_BYTES).map_err(from_io)?;
        }
        self.mark.sync().map(|()| true).map_err(|error| failure(&error))
    }

    /// Runs `write`. If the disk is full, it frees what it may and tries once more.
    fn with_retry<T>(
        &mut self,
        may_use_reserve: bool,
        mut write: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        match write(self) {
            Err(error) if error.reason() == Reason::DiskFull => {}
            result => return result,
        }
        self.compactor.note_full_disk();
        if self.is_checkpoint_late {
            self.readers.0.end_snapshots(Duration::ZERO);
        }
        if may_use_reserve {
            self.reserve.shrink_to(0).map_err(from_io)?;
        }
        unless_full(self.checkpoint("TRUNCATE"))?;
        if may_use_reserve {
            // The write-ahead log may take only half of what is free. If it took more, the next
            // checkpoint could lack the room to copy it, and nothing could ever be written again.
            unless_full(self.reserve.grow_to(MEASURED_FREE_BYTES).map_err(from_io))?;
            self.reserve.shrink_to(self.reserve.bytes / 2).map_err(from_io)?;
        }
        write(self)
    }

    /// A deletion frees space only after the write-ahead log was copied into the database, and
    /// the batches before it into chunks. A batch of `bytes` needs room in both files for that.
    fn reserve_for(&mut self, bytes: usize) -> Result<()> {
        let before = self.reserve.bytes;
        let grown = self.reserve.grow_to(RESERVE_BYTES + self.written_bytes + 2 * bytes);
        if grown.is_err() && bytes > 0 {
            self.reserve.shrink_to(before).map_err(from_io)?;
        }
        grown.map_err(from_io)
    }

    /// Does one step of the first task that finds room for it.
    fn run_task(&mut self, may_use_reserve: bool) -> Result<bool> {
        for task in self.compactor.due_tasks() {
            let step = |store: &mut Self| {
                // A step needs no sync: a power cut can only undo it, and the next commit covers it.
                store.db.pragma_update(None, "synchronous", "NORMAL")?;
                let written = store.compactor.step(task, &mut store.db);
                store.db.pragma_update(None, "synchronous", "FULL")?;
                written.map(Some)
            };
            if let Some(bytes) = unless_full(self.with_retry(may_use_reserve, step))? {
                self.written_bytes += bytes;
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Store for SqliteStore {
    fn commit(&mut self, records: &[Record]) -> Result<()> {
        // Writers wait here if they outrun compaction, so that the log stays short.
        while self.compactor.is_far_behind() && self.compact_step()? {}

        let sequence = self.compactor.last_sequence + 1;
        let blob =
            LogBatch::seal(sequence, |out| records.iter().for_each(|r| record::encode(r, out)));
        let only_deletes = records.iter().all(|record| record.event == Event::Deleted);
        let version = records.iter().map(version_of).max().unwrap_or_default();
        self.with_retry(only_deletes, |store| {
            if !only_deletes {
                store.reserve_for(blob.len())?;
            }
            // First, so that an older release refuses the folder before it could meet the batch.
            store.mark.migrate(version, sequence - 1).map_err(from_io)?;
            store.readers.0.format.store(store.mark.version(), SeqCst);
            let mut insert = store.db.prepare_cached("INSERT INTO log VALUES (?, ?)")?;
            Ok(insert.execute((sequence as i64, &blob))?)
        })?;
        self.written_bytes += blob.len() + ROW_OVERHEAD_BYTES;
        self.compactor.note_batch(sequence, blob.len());
        records.iter().for_each(|record| self.compactor.note_logged(record));
        if let Err(error) = self.mark.raise(sequence) {
            tracing::warn!(%error, "the batch is stored, but the high-water mark lags");
        }
        Ok(())
    }

    fn loader(&self) -> Option<Arc<dyn Loader>> {
        Some(self.readers.0.clone())
    }

    fn compact_step(&mut self) -> Result<bool> {
        let is_reclaiming = self.compactor.is_reclaiming();
        if self.written_bytes >= CHECKPOINT_BYTES {
            let checkpoint = |store: &mut Self| store.checkpoint("PASSIVE").map(Some);
            match unless_full(self.with_retry(is_reclaiming, checkpoint))? {
                Some(true) => return Ok(true),
                None if !is_reclaiming => return Ok(false),
                _ => {}
            }
        }
        if !is_reclaiming {
            unless_full(self.reserve_for(0))?;
        }
        let has_run = self.run_task(is_reclaiming)?;
        if is_reclaiming && !self.compactor.is_reclaiming() {
            // The database file shrinks only at a checkpoint.
            unless_full(self.with_retry(true, |store| store.checkpoint("TRUNCATE")))?;
            unless_full(self.reserve.shrink_to(RESERVE_BYTES).map_err(from_io))?;
        }
        Ok(has_run)
    }

    fn close(mut self: Box<Self>) -> Result<()> {
        self.readers.0.close();
        unless_full(self.reserve.shrink_to(RESERVE_BYTES).map_err(from_io))?;
        unless_full(compact::vacuum(&self.db, CLOSING_VACUUM_BYTES))?;
        if unless_full(self.checkpoint("PASSIVE"))? {
            self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        }
        self.db.close().map_err(|(_, error)| error.into())
    }
}

/// Compaction can wait for space.
fn unless_full<T: Default>(result: Result<T>) -> Result<T> {
    result.or_else(
        |error| if error.reason() == Reason::DiskFull { Ok(T::default()) } else { Err(error) },
    )
}

fn failure(cause: &dyn std::fmt::Display) -> Error {
    Error::new(Reason::Storage, format!("the store failed: {cause}"))
}

fn from_io(error: io::Error) -> Error {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => Error::disk_full(),
        _ => failure(&error),
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        // SQLite knows a full disk, but reports a full quota as any other failed write.
        let errno = Errno::from_io_error(&io::Error::last_os_error());
        let over_quota = matches!(errno, Some(Errno::DQUOT | Errno::FBIG));
        match error.sqlite_error() {
            Some(cause)
                if cause.code == ErrorCode::DiskFull
                    || (cause.extended_code.get() == ffi::SQLITE_IOERR_WRITE && over_quota) =>
            {
                Self::disk_full()
            }
            Some(cause) if cause.extended_code.get() == ffi::SQLITE_IOERR_FSYNC => {
                failure(&"a sync failed")
            }
            _ => failure(&error),
        }
    }
}
