//! Opens the database, and tells a file that cannot be used from one that is damaged.

use std::{fmt::Write, os::unix::ffi::OsStrExt, path::Path, time::Duration};

use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig};

/// Once the file is locked, only this process's own connections meet, and only for an instant.
const LOCK_WAIT: Duration = Duration::from_secs(10);

/// What a database is opened for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OpenMode {
    Serve,
    Verify,
    VerifyReadOnly,
}

/// Opens and locks the database. The connection writes nothing until it is told to, not even when
/// it closes. An error says why the file cannot be used. Damage is left for the reader to find.
pub(crate) fn connect(path: &Path, mode: OpenMode) -> Result<Connection, String> {
    let db = open(path, mode).map_err(|error| error.to_string())?;
    // The first read takes the lock and opens the write-ahead log.
    let first_read = db.query_row("PRAGMA schema_version", [], |_| Ok(()));
    let Err(error) = first_read.and_then(|()| db.busy_timeout(LOCK_WAIT)) else { return Ok(db) };
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => {
            Err("it is locked by another program, such as sqlite3; close that first".to_owned())
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Ok(db),
        _ => Err(error.to_string()),
    }
}

fn open(path: &Path, mode: OpenMode) -> rusqlite::Result<Connection> {
    let mut uri = "file:".to_owned();
    for byte in path.as_os_str().as_bytes() {
        write!(uri, "%{byte:02x}").expect("a string takes any text");
    }
    // A read-only file cannot be locked for writing, and no write-ahead log can be made beside
    // it. `immutable` needs neither, but would ignore a write-ahead log that exists.
    // `unix-excl` locks other processes out, but lets this one have several connections.
    uri += match mode {
        OpenMode::Serve => "?mode=rwc&vfs=unix-excl",
        OpenMode::Verify => "?mode=rwc",
        _ if path.with_extension("db-wal").exists() => "?mode=ro&vfs=unix-none",
        _ => "?mode=ro&immutable=1",
    };
    let db = Connection::open_with_flags(uri, OpenFlags::default())?;
    db.busy_timeout(Duration::ZERO)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // This makes SQLite read a file that is shorter than its header says.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, mode != OpenMode::Serve)?;
    if mode != OpenMode::Serve {
        db.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    }
    Ok(db)
}
