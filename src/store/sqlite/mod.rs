//! The store on SQLite: a log of batches, one blob a commit.

mod connect;

use std::{fs::File, io};

pub(super) use connect::{OpenMode, connect};
use rusqlite::{Connection, ErrorCode, config::DbConfig, ffi};
use rustix::io::Errno;

use super::{
    Store,
    coalesce::cost,
    compact::{Compactor, ROW_OVERHEAD_BYTES},
    format::{
        blob::{LogBatch, Manifest},
        mark::MarkFile,
        record,
    },
    replay::ReplayState,
};
use crate::model::{Error, Reason, Record, Result};

const SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 0;
    PRAGMA journal_size_limit = 8388608;
    PRAGMA temp_store = MEMORY;";

const SCHEMA: &str = "
    CREATE TABLE manifest (blob BLOB NOT NULL);
    CREATE TABLE log (sequence INTEGER PRIMARY KEY, blob BLOB NOT NULL);
    CREATE TABLE chunks (
        id INTEGER PRIMARY KEY, series INTEGER NOT NULL, part INTEGER NOT NULL, blob BLOB NOT NULL,
        UNIQUE (series, part));";

/// The write-ahead log is copied into the database once about this much was written to it.
const CHECKPOINT_BYTES: usize = 2 << 20;

pub(super) struct SqliteStore {
    db: Connection,
    mark: MarkFile,
    last_sequence: u64,
    compactor: Compactor,
    written_bytes: usize,
    _lock: File,
}

/// Whether the database has no tables yet.
pub(super) fn is_blank(db: &Connection) -> bool {
    db.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0)) == Ok(0)
}

impl SqliteStore {
    pub(super) fn start(
        mut db: Connection,
        mark: MarkFile,
        lock: File,
        state: ReplayState,
    ) -> Result<Self> {
        db.execute_batch(SETTINGS)?;
        if is_blank(&db) {
            let creation = db.transaction()?;
            creation.execute_batch(SCHEMA)?;
            creation.execute("INSERT INTO manifest VALUES (?)", [Manifest::default().seal()])?;
            creation.commit()?;
        }
        let last_sequence = state.last_sequence;
        let compactor = Compactor::new(state);
        let mut store = Self { db, mark, last_sequence, compactor, written_bytes: 0, _lock: lock };
        // The last batch may have been written and never synced, and a resend of it would be
        // acknowledged without another commit.
        unless_full(store.checkpoint())?;
        Ok(store)
    }

    /// Done by hand because SQLite's automatic checkpoint hides a failed sync.
    fn checkpoint(&mut self) -> Result<()> {
        self.written_bytes = 0;
        self.db.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?;
        self.mark.sync().map_err(|error| failure(&error))
    }

    fn step(&mut self) -> Result<bool> {
        if self.written_bytes >= CHECKPOINT_BYTES {
            self.checkpoint()?;
        } else if self.compactor.is_due() {
            self.written_bytes += self.compactor.step(&mut self.db)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

impl Store for SqliteStore {
    fn commit(&mut self, records: &[Record]) -> Result<()> {
        // Writers wait here if they outrun compaction, so that the log stays short.
        while self.compactor.is_far_behind() && self.compact_step()? {}

        let sequence = self.last_sequence + 1;
        let blob =
            LogBatch::seal(sequence, |out| records.iter().for_each(|r| record::encode(r, out)));
        let inserted = self
            .db
            .prepare_cached("INSERT INTO log VALUES (?, ?)")?
            .execute((sequence as i64, &blob));
        if let Err(error) = inserted.map_err(Error::from) {
            // A checkpoint lets the write-ahead log start again in the space that it has.
            self.written_bytes = CHECKPOINT_BYTES;
            return Err(error);
        }
        self.last_sequence = sequence;
        self.written_bytes += blob.len() + ROW_OVERHEAD_BYTES;
        self.compactor.logged(blob.len() + records.iter().map(cost).sum::<usize>());
        if let Err(error) = self.mark.raise(sequence) {
            tracing::warn!(%error, "the batch is stored, but the high-water mark lags");
        }
        Ok(())
    }

    fn compact_step(&mut self) -> Result<bool> {
        unless_full(self.step())
    }

    fn close(mut self: Box<Self>) -> Result<()> {
        if unless_full(self.checkpoint().map(|()| true))? {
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
