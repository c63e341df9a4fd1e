//! A data folder: locking it, checking its version, and opening it to serve or to examine.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use rusqlite::Connection;
use rustix::{
    fs::{Access, access},
    io::Errno,
};

use super::{
    FORMAT_VERSION, RecordSink, Store,
    format::mark::{self, MarkFile, MarkState},
    replay::ReplayState,
    sqlite::{self, OpenMode, SqliteStore},
};
use crate::model::{Error, Reason, Result};

pub(super) const DATABASE: &str = "exceed.db";
const WRITE_AHEAD_LOG: &str = "exceed.db-wal";
const PAGE_BYTES: u64 = 4_096;

/// A folder that this process has to itself, in a format that it knows.
pub(crate) struct Folder {
    path: PathBuf,
    mark: MarkState,
    lock: File,
}

impl Folder {
    /// Makes the folder if there is none.
    pub(crate) fn create_or_lock(path: &Path) -> Result<Self> {
        if !path.is_dir() {
            fs::create_dir_all(path).and_then(|()| sync_parent(path)).map_err(io_error(path))?;
        }
        Self::lock(path)
    }

    /// Changes nothing in the folder.
    pub(crate) fn lock(path: &Path) -> Result<Self> {
        let lock = File::open(path).map_err(io_error(path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                refusal(path, "another exceed process is using this folder")
            }
            TryLockError::Error(error) => io_error(path)(error),
        })?;
        match MarkFile::read(path).map_err(io_error(path))? {
            MarkState::Newer(version) => Err(refusal(
                path,
                &format!(
                    "the data is in format {version}, and this exceed reads up to format {FORMAT_VERSION}; use a newer exceed"
                ),
            )),
            mark => Ok(Self { path: path.to_owned(), mark, lock }),
        }
    }

    /// Gives every stored record to `sink`, one series after another in the order of their ids,
    /// and returns the store. It refuses a damaged folder, and leaves it as it is.
    pub(crate) fn open(mut self, sink: RecordSink<'_>) -> Result<Box<dyn Store>> {
        self.check_access(Access::WRITE_OK, "written")?;
        if self.is_new() {
            MarkFile::create(&self.path).map_err(io_error(&self.path))?;
            self.mark = MarkState::Sequence(0);
        }
        let mut state = ReplayState::default();
        let connection = self.read(&mut state, sink, OpenMode::Serve)?;
        match (connection, state.damage.first()) {
            (Some(connection), None) => {
                let mark = MarkFile::open(&self.path).map_err(io_error(&self.path))?;
                Ok(Box::new(SqliteStore::start(
                    connection,
                    &self.path,
                    mark,
                    self.lock,
                    state.compactor,
                )?))
            }
            (_, damage) => Err(refusal(
                &self.path,
                &format!(
                    "the data is damaged: {}. Nothing was deleted; `exceed verify` lists the damage and can salvage what is intact",
                    damage.map_or("", String::as_str)
                ),
            )),
        }
    }

    /// Gives every intact record to `sink` in the same order, and describes each damage.
    pub(crate) fn examine(&self, sink: RecordSink<'_>) -> Result<Vec<String>> {
        if self.is_new() {
            return Err(refusal(&self.path, "this is not an exceed data folder"));
        }
        let mut state = ReplayState::default();
        let writable = self.check_access(Access::WRITE_OK, "written");
        let mode = writable.map_or(OpenMode::VerifyReadOnly, |()| OpenMode::Verify);
        self.read(&mut state, sink, mode)?;
        Ok(state.damage)
    }

    fn is_new(&self) -> bool {
        let has = |name| self.path.join(name).exists();
        matches!(self.mark, MarkState::Absent) && !has(DATABASE) && !has(WRITE_AHEAD_LOG)
    }

    /// Asks the system, since SQLite's errors do not tell a missing permission from damage.
    fn check_access(&self, wanted: Access, verb: &str) -> Result<()> {
        let files = [DATABASE, WRITE_AHEAD_LOG, mark::FILE_NAME].map(|name| self.path.join(name));
        [&self.path].into_iter().chain(&files).try_for_each(|path| match access(path, wanted) {
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(error) => Err(refusal(path, &format!("cannot be {verb}: {error}"))),
        })
    }

    /// Notes damage in `state`. An error means that the folder cannot be used, damaged or not.
    fn read(
        &self,
        state: &mut ReplayState,
        sink: RecordSink<'_>,
        mode: OpenMode,
    ) -> Result<Option<Connection>> {
        self.check_access(Access::READ_OK, "read")?;
        let (committed, unused) = match self.mark {
            MarkState::Sequence(sequence) => (sequence, sequence == 0),
            _ => {
                state.damage.push(format!("{} is missing or unreadable", mark::FILE_NAME));
                (0, false)
            }
        };
        let database = self.path.join(DATABASE);
        // SQLite would take an empty file for a new database, and delete the log beside it.
        if !unused && fs::metadata(&database).map_or(0, |file| file.len()) < PAGE_BYTES {
            state.damage.push(format!("{DATABASE} is missing or cut short"));
            return Ok(None);
        }
        let mut db = sqlite::connect(&database, mode).map_err(|why| refusal(&database, &why))?;
        if !(unused && sqlite::is_blank(&db)) {
            state.read(&mut db, committed, sink, mode != OpenMode::Serve);
        }
        Ok(Some(db))
    }
}

/// Makes the name of `path` durable.
pub(super) fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(path.join(".."))?.sync_all()
}

pub(super) fn refusal(path: &Path, why: &str) -> Error {
    Error::new(Reason::Storage, format!("{}: {why}", path.display()))
}

pub(super) fn io_error(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| refusal(path, &error.to_string())
}
