//! A data folder: locking it, checking its version, and opening it to serve or to examine.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, OpenFlags, config::DbConfig};

use super::{
    FORMAT_VERSION, Store,
    mark::{self, Found, Mark},
    replay::{History, Sink},
    sqlite::{self, Sqlite},
};
use crate::model::{Error, Reason, Result};

const DATABASE: &str = "exceed.db";
const PAGE_BYTES: u64 = 4_096;

/// A folder that this process has to itself, in a format that it knows.
pub(crate) struct Folder {
    path: PathBuf,
    mark: Found,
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
        match Mark::read(path).map_err(io_error(path))? {
            Found::Newer(version) => Err(refusal(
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
    pub(crate) fn open(mut self, sink: Sink<'_>) -> Result<Box<dyn Store>> {
        if self.is_new() {
            Mark::create(&self.path).map_err(io_error(&self.path))?;
            self.mark = Found::Sequence(0);
        }
        let mut history = History::default();
        let connection = self.read(&mut history, sink, false);
        match (connection, history.damage.first()) {
            (Some(connection), None) => {
                let mark = Mark::open(&self.path).map_err(io_error(&self.path))?;
                Ok(Box::new(Sqlite::start(connection, mark, self.lock, history)?))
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
    pub(crate) fn examine(&self, sink: Sink<'_>) -> Result<Vec<String>> {
        if self.is_new() {
            return Err(refusal(&self.path, "this is not an exceed data folder"));
        }
        let mut history = History::default();
        self.read(&mut history, sink, true);
        Ok(history.damage)
    }

    fn is_new(&self) -> bool {
        let has = |suffix: &str| self.path.join(format!("{DATABASE}{suffix}")).exists();
        matches!(self.mark, Found::Absent) && !has("") && !has("-wal")
    }

    /// Notes in `history` all that goes wrong. Only `thorough` reading goes on past damage.
    fn read(&self, history: &mut History, sink: Sink<'_>, thorough: bool) -> Option<Connection> {
        let (committed, unused) = match self.mark {
            Found::Sequence(sequence) => (sequence, sequence == 0),
            _ => {
                history.damage.push(format!("{} is missing or unreadable", mark::FILE_NAME));
                (0, false)
            }
        };
        let database = self.path.join(DATABASE);
        // SQLite would take an empty file for a new database, and delete the log beside it.
        if !unused && fs::metadata(&database).map_or(0, |file| file.len()) < PAGE_BYTES {
            history.damage.push(format!("{DATABASE} is missing or cut short"));
            return None;
        }
        let connection = connect(&database, thorough)
            .inspect_err(|error| history.damage.push(format!("{DATABASE} does not open: {error}")))
            .ok()?;
        if !(unused && sqlite::is_blank(&connection)) {
            history.read(&connection, committed, sink, thorough);
        }
        Some(connection)
    }
}

/// The connection writes nothing until it is told to, not even when it closes.
fn connect(database: &Path, thorough: bool) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
        | OpenFlags::SQLITE_OPEN_CREATE
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // The bundled SQLite reads any name that starts with "file:" as a URI.
    let connection = Connection::open_with_flags(Path::new(".").join(database), flags)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // This makes SQLite read a file that is shorter than its header says.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, thorough)?;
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
