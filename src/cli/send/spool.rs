//! The queue of readings that the server has not acknowledged: an SQLite database, on disk or in
//! memory. `docs/sensors.md` describes the format.

use std::{
    collections::{HashMap, hash_map::Entry},
    error::Error,
    fs::{self, File},
    path::Path,
    sync::Arc,
    time::Duration,
};

use prost::Message;
use rusqlite::{Connection, ErrorCode, Row, params};

use crate::{
    client::DeclaredSeries,
    import::{FeedLine, FeedSeries},
    model::{Decimal, Metadata, Time},
    wire::{self, proto},
};

pub(super) type SpoolResult<T> = Result<T, Box<dyn Error + Send + Sync>>;

const FILE_NAME: &str = "spool.db";
/// "EXSP".
const APPLICATION_ID: i64 = 0x4558_5350;
const FORMAT_VERSION: i64 = 1;
/// More than any row of `readings` takes, with its share of the tree.
const READING_BYTES: usize = 64;

const SCHEMA: &str = "
    CREATE TABLE series (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        metadata BLOB NOT NULL,
        assumed BLOB NOT NULL,
        UNIQUE (name, metadata, assumed)
    ) STRICT;
    CREATE TABLE readings (
        id INTEGER PRIMARY KEY,
        series INTEGER NOT NULL,
        time INTEGER NOT NULL,
        value INTEGER NOT NULL,
        line INTEGER NOT NULL
    ) STRICT;";

/// Readings are numbered from 1 in each run, the oldest first, as the stream numbers them.
pub(super) struct Spool {
    db: Connection,
    max_bytes: usize,
    /// A reading's id, less its number.
    base: i64,
    /// The numbers of the last reading that an earlier run left, that was added, that was given
    /// out, and that was removed.
    inherited: i64,
    added: i64,
    taken: i64,
    removed: i64,
    series: HashMap<i64, DeclaredSeries>,
}

pub(super) struct SpooledReading {
    pub(super) series: DeclaredSeries,
    pub(super) time: Time,
    pub(super) value: Decimal,
}

impl Spool {
    pub(super) fn in_memory(max_bytes: usize) -> SpoolResult<Self> {
        Self::start(Connection::open_in_memory()?, max_bytes)
    }

    /// Makes the folder if it is missing, and holds the spool until the process ends.
    pub(super) fn open(folder: &Path, max_bytes: usize) -> SpoolResult<Self> {
        fs::create_dir_all(folder)?;
        // An absolute path is never taken for a URI.
        let folder = folder.canonicalize()?;
        let db = Connection::open(folder.join(FILE_NAME))?;
        db.busy_timeout(Duration::ZERO)?;
        match db.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA schema_version") {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                return Err("another process is using it; give each its own folder".into());
            }
            other => other?,
        }
        let spool = Self::start(db, max_bytes)?;
        // A new file outlives a power cut only once the folders that name it are synced.
        for folder in folder.ancestors().take(2) {
            File::open(folder).and_then(|it| it.sync_all()).ok();
        }
        Ok(spool)
    }

    fn start(db: Connection, max_bytes: usize) -> SpoolResult<Self> {
        let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        match (pragma("application_id")?, pragma("user_version")?, pragma("schema_version")?) {
            (APPLICATION_ID, FORMAT_VERSION, _) => {}
            (APPLICATION_ID, version, _) => {
                return Err(format!("it has format {version}, which needs a newer exceed").into());
            }
            (0, 0, 0) => db.execute_batch(&format!(
                "BEGIN; {SCHEMA} PRAGMA application_id = {APPLICATION_ID};
                 PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
            ))?,
            _ => return Err(format!("its {FILE_NAME} belongs to another program").into()),
        }
        db.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 64;
             PRAGMA journal_size_limit = 262144; PRAGMA temp_store = MEMORY;
             DELETE FROM series WHERE id NOT IN (SELECT series FROM readings)",
        )?;
        let (base, last, count): (i64, i64, i64) = db.query_row(
            "SELECT ifnull(min(id) - 1, 0), ifnull(max(id), 0), count(*) FROM readings",
            [],
            |row| row.try_into(),
        )?;
        if last - base != count {
            return Err("it is damaged: readings are missing from its middle".into());
        }
        let (inherited, added, series) = (count, count, HashMap::new());
        Ok(Self { db, max_bytes, base, inherited, added, taken: 0, removed: 0, series })
    }

    pub(super) fn len(&self) -> usize {
        (self.added - self.removed) as usize
    }

    /// Stores as many whole lines as there is room for, and returns how many. They are on disk then.
    pub(super) fn add(&mut self, lines: &[FeedLine]) -> SpoolResult<usize> {
        let (mut added, mut stored, is_empty) = (self.added, 0, self.len() == 0);
        let transaction = self.db.transaction()?;
        let mut insert =
            transaction.prepare_cached("INSERT INTO readings VALUES (?, ?, ?, ?, ?)")?;
        let (mut ids, mut room) = (HashMap::new(), 0);
        for line in lines {
            let needed = line.readings.len() * READING_BYTES;
            if room < needed {
                room = self.max_bytes.saturating_sub(used_bytes(&transaction)?);
            }
            // An empty spool takes any line, since waiting would make no more room.
            if room < needed && !(is_empty && stored == 0) {
                break;
            }
            room = room.saturating_sub(needed);
            for reading in &line.readings {
                let key = Arc::as_ptr(&reading.series);
                if let Entry::Vacant(entry) = ids.entry(key) {
                    entry.insert(series_id(&transaction, &reading.series)?);
                    room = 0;
                }
                added += 1;
                let (time, value) = (reading.time.nanos(), reading.value.nanos());
                insert.execute([self.base + added, ids[&key], time, value, line.number as i64])?;
            }
            stored += 1;
        }
        drop(insert);
        transaction.commit()?;
        self.added = added;
        Ok(stored)
    }

    /// Up to `limit` of the readings that this run has not given out yet. They stay in the spool.
    pub(super) fn take(&mut self, limit: usize) -> SpoolResult<Vec<SpooledReading>> {
        let mut select = self.db.prepare_cached(
            "SELECT series, time, value FROM readings WHERE id > ? ORDER BY id LIMIT ?",
        )?;
        let mut found = Vec::new();
        for row in select.query_map([self.base + self.taken, limit as i64], |row| row.try_into())? {
            let (id, time, value): (i64, i64, i64) = row?;
            let series = match self.series.get(&id) {
                Some(series) => series.clone(),
                None => {
                    let series = declared_series(&self.db, id)?;
                    self.series.insert(id, series.clone());
                    series
                }
            };
            let value = Decimal::from_nanos(value).ok_or("it is damaged: a value is too large")?;
            found.push(SpooledReading { series, time: Time::from_nanos(time.into())?, value });
        }
        self.taken += found.len() as i64;
        Ok(found)
    }

    /// Where a reading that is still here came from, for a message.
    pub(super) fn origin(&self, number: u64) -> SpoolResult<String> {
        let number = number as i64;
        let mut select = self.db.prepare_cached("SELECT line FROM readings WHERE id = ?")?;
        let line: i64 = select.query_row([self.base + number], |row| row.get(0))?;
        let run = if number <= self.inherited { " of an earlier run" } else { "" };
        Ok(format!("line {line}{run}"))
    }

    pub(super) fn remove_through(&mut self, number: u64) -> SpoolResult<()> {
        self.db.execute("DELETE FROM readings WHERE id <= ?", [self.base + number as i64])?;
        self.removed = number as i64;
        Ok(())
    }
}

/// Free pages are used again before the file grows.
fn used_bytes(db: &Connection) -> rusqlite::Result<usize> {
    let sql = "SELECT (page_count - freelist_count) * page_size
               FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    db.prepare_cached(sql)?.query_row([], |row| row.get::<_, i64>(0)).map(|it| it as usize)
}

fn series_id(db: &Connection, series: &FeedSeries) -> rusqlite::Result<i64> {
    let encode = |metadata| wire::encode_metadata(metadata).encode_to_vec();
    let fields = params![series.name.as_str(), encode(&series.metadata), encode(&series.assumed)];
    db.prepare_cached("INSERT OR IGNORE INTO series VALUES (NULL, ?, ?, ?)")?.execute(fields)?;
    db.prepare_cached("SELECT id FROM series WHERE (name, metadata, assumed) = (?, ?, ?)")?
        .query_row(fields, |row| row.get(0))
}

fn declared_series(db: &Connection, id: i64) -> SpoolResult<DeclaredSeries> {
    let decode = |bytes: Vec<u8>| -> SpoolResult<Metadata> {
        Ok(wire::parse_metadata(&proto::Metadata::decode(&*bytes)?)?)
    };
    let mut select =
        db.prepare_cached("SELECT name, metadata, assumed FROM series WHERE id = ?")?;
    let (name, metadata, assumed): (String, _, _) =
        select.query_row([id], |row: &Row<'_>| row.try_into())?;
    Ok(DeclaredSeries::assuming(name.parse()?, decode(metadata)?, decode(assumed)?))
}
