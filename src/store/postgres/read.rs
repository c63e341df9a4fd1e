//! Reads shards and series back, and checks all that it reads.

use std::{collections::BTreeMap, fmt::Display};

use tokio_postgres::Row;

use super::{
    connection::{Connection, column},
    head::SeriesHead,
    log::{Logged, ShardLog},
    membership::key,
};
use crate::{
    model::{Error, Reason, Result, SeriesId, SeriesName, Shard, quoted},
    store::{
        FIRST_FORMAT_VERSION, Listed, RecordSink, Snapshot,
        format::{
            blob::{ChunkHeader, Manifest},
            record,
        },
    },
};

/// Each is one statement, so that no fold can come between its parts.
const SHARD: &str = "
    SELECT 'shard', 0::int8, manifest, NULL::bytea FROM shards WHERE shard = $1
    UNION ALL SELECT 'log', sequence, blob, NULL FROM log WHERE shard = $1
    UNION ALL SELECT 'series', id, blob, name FROM series WHERE shard = $1";
const SERIES: &str = "
    WITH named AS (SELECT id, blob, name FROM series WHERE shard = $1 AND name = $2)
    SELECT 'shard', 0::int8, manifest, NULL::bytea FROM shards WHERE shard = $1
    UNION ALL SELECT 'log', sequence, blob, NULL FROM log WHERE shard = $1
    UNION ALL SELECT 'series', id, blob, name FROM named
    UNION ALL SELECT 'chunk', part, blob, NULL FROM chunks WHERE series = (SELECT min(id) FROM named)";
const CHUNKS: &str = "SELECT 'chunk', part, blob, NULL::bytea FROM chunks WHERE series = $1";

/// All of a shard but its chunks.
#[derive(Default)]
pub(super) struct ShardContents {
    /// It has the last batch that was folded, and covers the heads.
    pub(super) manifest: Manifest,
    pub(super) heads: BTreeMap<SeriesId, SeriesHead>,
    pub(super) log: ShardLog,
}

/// The rows that one of the statements gave, each table's in the order of their keys.
#[derive(Default)]
struct Rows {
    shard: Vec<Row>,
    log: Vec<Row>,
    series: Vec<Row>,
    chunks: Vec<Row>,
}

impl Rows {
    fn sorted(mut all: Vec<Row>) -> Result<Self> {
        all.sort_by_cached_key(|row| number(row).ok());
        let mut rows = Self::default();
        for row in all {
            match column(&row, 0)? {
                "shard" => rows.shard.push(row),
                "log" => rows.log.push(row),
                "series" => rows.series.push(row),
                _ => rows.chunks.push(row),
            }
        }
        Ok(rows)
    }

    /// Also returns what the shard's manifest would be if it had only these heads.
    fn contents(&self) -> Result<(ShardContents, Manifest)> {
        let manifest = self.shard.first().ok_or_else(|| fault("its row is missing"))?;
        let manifest = Manifest::unseal(blob(manifest)?).map_err(within("the manifest"))?;
        let mut log = ShardLog::after(manifest.compacted);
        self.log.iter().try_for_each(|row| log.add_batch(number(row)?, blob(row)?))?;
        let mut found = Manifest { compacted: manifest.compacted, ..Manifest::default() };
        let mut heads = BTreeMap::new();
        for row in &self.series {
            let id = SeriesId(number(row)?);
            let head = unseal_head(id, blob(row)?)?;
            if head.name.as_str().as_bytes() != column::<&[u8]>(row, 3)? {
                return Err(fault(format!("the series with the id {id} is filed wrongly")));
            }
            found.add(blob(row)?);
            heads.insert(id, head);
        }
        Ok((ShardContents { manifest, heads, log }, found))
    }
}

fn number(row: &Row) -> Result<u64> {
    Ok(column::<i64>(row, 1)? as u64)
}

fn blob(row: &Row) -> Result<&[u8]> {
    column(row, 2)
}

pub(super) fn unseal_head(id: SeriesId, blob: &[u8]) -> Result<SeriesHead> {
    let head = SeriesHead::unseal(blob)
        .and_then(|head| if head.id == id { Ok(head) } else { Err(fault("it is filed wrongly")) });
    head.map_err(within(format!("the series with the id {id}")))
}

impl ShardContents {
    pub(super) fn read(db: &mut Connection, shard: Shard) -> Result<Self> {
        let mut read = || {
            let (contents, found) = Rows::sorted(db.query(SHARD, &[&key(shard)])?)?.contents()?;
            if found != contents.manifest {
                let (found, expected) = (found.chunk_count, contents.manifest.chunk_count);
                return Err(fault(format!("{found} series do not match the {expected} on record")));
            }
            for (id, logged) in &contents.log.series {
                if logged.created.is_some() == contents.heads.contains_key(id) {
                    return Err(fault(format!("the series with the id {id} does not start once")));
                }
            }
            Ok(contents)
        };
        read().map_err(damage_to_shard(shard))
    }

    /// The series that exist. The log makes the summaries of its own series out of date.
    pub(super) fn listed(&self) -> Vec<Listed> {
        let untouched = self.heads.values().filter(|it| !self.log.series.contains_key(&it.id));
        let untouched = untouched.map(|head| Listed {
            name: head.name.clone(),
            id: head.id,
            summary: head.summary.clone(),
        });
        let logged = self.log.series.iter().filter(|(_, logged)| !logged.is_deleted);
        let logged = logged.filter_map(|(&id, logged)| {
            let name = logged.created.as_ref().or(self.heads.get(&id).map(|head| &head.name))?;
            Some(Listed { name: name.clone(), id, summary: None })
        });
        untouched.chain(logged).collect()
    }

    fn format(&self) -> u32 {
        let formats = self.heads.values().map(|head| head.format);
        formats.chain(self.log.series.values().map(|it| it.format)).fold(0, u32::max)
    }

    /// Gives `sink` the records of one of the [listed](Self::listed) series.
    fn replay(&self, series: &Listed, chunks: Vec<Row>, sink: RecordSink<'_>) -> Result<()> {
        let head = self.heads.get(&series.id);
        // Chunks without a head are those of a deleted series that had the same name.
        let chunks = if head.is_some() { chunks } else { Vec::new() };
        if let Some(head) = head {
            check_chunks(head, &chunks).map_err(damage_to_series(&series.name))?;
        }
        let mut give = |records: &[u8]| record::decode(records).try_for_each(|it| sink(it?));
        for chunk in chunks {
            give(ChunkHeader::unseal(blob(&chunk)?)?.1)?;
        }
        self.log.series.get(&series.id).map_or(Ok(()), |Logged { records, .. }| give(records))
    }
}

fn check_chunks(head: &SeriesHead, chunks: &[Row]) -> Result<()> {
    let mut found = Manifest::default();
    for row in chunks {
        let (part, blob) = (number(row)?, blob(row)?);
        let (header, _) = ChunkHeader::unseal(blob).map_err(within(format!("chunk {part}")))?;
        if (header.series, header.part) != (head.id, part) {
            return Err(fault(format!("chunk {part} is filed wrongly")));
        }
        found.add(blob);
    }
    if found != head.chunks {
        let (found, expected) = (found.chunk_count, head.chunks.chunk_count);
        return Err(fault(format!("{found} chunks do not match the {expected} on record")));
    }
    Ok(())
}

/// A series of any shard, whoever owns it. Fetching is apart from decoding, which needs no connection.
pub(super) struct FetchedSeries<'a> {
    name: &'a SeriesName,
    rows: Rows,
}

impl<'a> FetchedSeries<'a> {
    pub(super) fn fetch(db: &mut Connection, name: &'a SeriesName) -> Result<Self> {
        let rows = db.query(SERIES, &[&key(Shard::of(name)), &name.as_str().as_bytes()]);
        Ok(Self { name, rows: rows.and_then(Rows::sorted).map_err(damage_to_series(name))? })
    }

    /// Returns `false` if no series has the name, or it has another id.
    pub(super) fn replay(self, id: Option<SeriesId>, sink: RecordSink<'_>) -> Result<bool> {
        let (contents, _) = self.rows.contents().map_err(damage_to_shard(Shard::of(self.name)))?;
        let is_wanted = |it: &Listed| it.name == *self.name && id.is_none_or(|id| id == it.id);
        match contents.listed().into_iter().find(is_wanted) {
            Some(series) => contents.replay(&series, self.rows.chunks, sink).map(|()| true),
            None => Ok(false),
        }
    }
}

/// One repeatable-read transaction, on a connection of its own.
pub(super) struct DatabaseSnapshot {
    db: Connection,
    format: u32,
    shards_left: Vec<Shard>,
    contents: ShardContents,
    series_left: Vec<Listed>,
}

impl DatabaseSnapshot {
    pub(super) fn begin(mut db: Connection) -> Result<Self> {
        db.run_script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")?;
        let mut format = FIRST_FORMAT_VERSION;
        for shard in Shard::all() {
            format = format.max(ShardContents::read(&mut db, shard)?.format());
        }
        let (contents, series_left) = Default::default();
        Ok(Self { db, format, shards_left: Shard::all().collect(), contents, series_left })
    }
}

impl Snapshot for DatabaseSnapshot {
    fn format(&self) -> u32 {
        self.format
    }

    fn next_series(&mut self, sink: RecordSink<'_>) -> Result<bool> {
        loop {
            if let Some(series) = self.series_left.pop() {
                let rows = Rows::sorted(self.db.query(CHUNKS, &[&(series.id.0 as i64)])?)?;
                return self.contents.replay(&series, rows.chunks, sink).map(|()| true);
            }
            let Some(shard) = self.shards_left.pop() else { return Ok(false) };
            self.contents = ShardContents::read(&mut self.db, shard)?;
            self.series_left = self.contents.listed();
        }
    }
}

pub(super) fn fault(message: impl Into<String>) -> Error {
    Error::new(Reason::Storage, message)
}

fn within(place: impl Display) -> impl Fn(Error) -> Error {
    move |error| fault(format!("{place}: {error}"))
}

pub(super) fn damage_to_shard(shard: Shard) -> impl Fn(Error) -> Error {
    damage_to(format!("shard {shard}"))
}

fn damage_to_series(name: &SeriesName) -> impl Fn(Error) -> Error {
    damage_to(format!("series {}", quoted(name.as_str())))
}

/// Errors that are not about the data pass unchanged.
fn damage_to(what: String) -> impl Fn(Error) -> Error {
    move |error| match error.reason() {
        Reason::Storage => fault(format!(
            "the data of {what} is damaged in PostgreSQL: {error}. Nothing was deleted"
        )),
        _ => error,
    }
}
