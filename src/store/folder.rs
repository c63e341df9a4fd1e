//! A data folder: locking it, checking its version, and opening it to serve or to examine.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, OpenFlags, config::DbConfig};

use super::{
    FORMAT_VERSION, Store,
    format::mark::{self, MarkFile, MarkState},
    replay::{RecordSink, ReplayState},
    sqlite::{self, SqliteStore},
};
use crate::model::{Error, Reason, Result};

const DATABASE: &str = "exceed.db";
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

    /// Gives every stored record to `sink` and returns the store, or refuses a damaged folder
    /// and leaves it as it is.
    pub(crate) fn open(mut self, sink: RecordSink<'_>) -> Result<Box<dyn Store>> {
        if self.is_new() {
            MarkFile::create(&self.path).map_err(io_error(&self.path))?;
            self.mark = MarkState::Sequence(0);
        }
        let mut state = ReplayState::default();
        let connection = self.read(&mut state, sink, false);
        match (connection, state.damage.first()) {
            (Some(connection), None) => {
                let mark = MarkFile::open(&self.path).map_err(io_error(&self.path))?;
                Ok(Box::new(SqliteStore::start(connection, mark, self.lock, state)?))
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

    /// Gives every intact record to `sink`, and returns a description of each damage.
    pub(crate) fn examine(&self, sink: RecordSink<'_>) -> Result<Vec<String>> {
        if self.is_new() {
            return Err(refusal(&self.path, "this is not an exceed data folder"));
        }
        let mut state = ReplayState::default();
        self.read(&mut state, sink, true);
        Ok(state.damage)
    }

    fn is_new(&self) -> bool {
        let has = |suffix: &str| self.path.join(format!("{DATABASE}{suffix}")).exists();
        matches!(self.mark, MarkState::Absent) && !has("") && !has("-wal")
    }

    /// Notes in `state` all that goes wrong. It stops at the first damage, unless `keep_going`.
    fn read(
        &self,
        state: &mut ReplayState,
        sink: RecordSink<'_>,
        keep_going: bool,
    ) -> Option<Connection> {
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
            return None;
        }
        let connection = connect(&database, keep_going)
            .inspect_err(|error| state.damage.push(format!("{DATABASE} does not open: {error}")))
            .ok()?;
        if !(unused && sqlite::is_blank(&connection)) {
            state.read(&connection, committed, sink, keep_going);
        }
        Some(connection)
    }
}

/// The connection writes nothing until it is told to, not even when it closes.
fn connect(database: &Path, keep_going: bool) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
        | OpenFlags::SQLITE_OPEN_CREATE
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // The bundled SQLite reads any name that starts with "file:" as a URI.
    let connection = Connection::open_with_flags(Path::new(".").join(database), flags)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // This makes SQLite read a file that is shorter than its header says.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, keep_going)?;
    connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    Ok(connection)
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
