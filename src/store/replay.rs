//! Reads the whole history back, and checks all of it on the way.
//!
//! A first pass checks the rows and finds those of each series. A second gives out the records,
//! series by series, so that no caller has to hold more than one. It decodes them on a thread of its
//! own, a little ahead of the caller.

use std::{collections::BTreeMap, sync::mpsc, thread};

use rusqlite::{Connection, Row};

use super::{
    RecordSink,
    coalesce::{coalesced, reading_count},
    compact::Compactor,
    format::{
        blob::{ChunkHeader, LogBatch, Manifest},
        record,
    },
    log_index::LogIndex,
};
use crate::model::{Record, Result, SeriesId};

/// After this many unreadable rows in a row, the rest of a table is given up.
const UNREADABLE_ROWS: u32 = 100_000;

/// Records go to the caller's thread once they hold this many readings. Each counts for a few more.
const HANDED_READINGS: usize = 30_000;

/// What reading a database found.
#[derive(Default)]
pub(super) struct ReplayState {
    pub(super) compactor: Compactor,
    pub(super) damage: Vec<String>,
}

struct Replay<'a> {
    state: &'a mut ReplayState,
    /// Every series, with its intact chunks in order.
    series: BTreeMap<SeriesId, Vec<ChunkRow>>,
    log: LogIndex,
    keep_going: bool,
}

struct ChunkRow {
    id: u64,
    /// Kept only if the table is so damaged that the id does not lead to the row.
    blob: Option<Box<[u8]>>,
}

fn chunk_with_id(db: &Connection, id: u64) -> Result<Vec<u8>> {
    let mut select = db.prepare_cached("SELECT blob FROM chunks WHERE id = ?")?;
    Ok(select.query_row([id as i64], |row| row.get(0))?)
}

impl ReplayState {
    /// `committed` is the high-water mark. Unless `keep_going`, this stops at the first damaged row.
    pub(super) fn read(
        &mut self,
        db: &mut Connection,
        committed: u64,
        sink: RecordSink<'_>,
        keep_going: bool,
    ) {
        let (series, log) = Default::default();
        let mut replay = Replay { state: self, series, log, keep_going };
        replay.structure(db);
        let manifest = replay.manifest(db);
        replay.chunks(db, manifest);
        replay.log(db, committed);
        let (sender, receiver) = mpsc::sync_channel(1);
        let refusals: Vec<_> = thread::scope(|scope| {
            scope.spawn(move || replay.all_records(db, &sender));
            let results = receiver.into_iter().flatten().map(sink);
            results.filter_map(Result::err).map(|error| error.to_string()).collect()
        });
        self.damage.extend(refusals);
    }
}

impl Replay<'_> {
    fn note(&mut self, damage: String) {
        self.state.damage.push(damage);
    }

    fn should_continue(&self) -> bool {
        self.keep_going || self.state.damage.is_empty()
    }

    /// Checksums cannot see a bad free list or index, and those would spoil later writes.
    fn structure(&mut self, db: &Connection) {
        let verdict = db.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0));
        match verdict.unwrap_or_else(|error| error.to_string()).as_str() {
            "ok" => {}
            fault => self.note(format!("SQLite reports: {}", fault.replace('\n', " "))),
        }
    }

    fn manifest(&mut self, db: &Connection) -> Option<Manifest> {
        let blob = db.query_row("SELECT blob FROM manifest", [], |row| row.get::<_, Vec<u8>>(0));
        let manifest = blob.map_err(|error| error.to_string());
        let manifest = manifest.and_then(|blob| Manifest::unseal(&blob).map_err(|e| e.to_string()));
        let manifest =
            manifest.map_err(|error| self.note(format!("the manifest: {error}"))).ok()?;
        self.state.compactor.manifest = manifest;
        Some(manifest)
    }

    /// A series' chunks are added in order and keep their rows, so row order is replay order.
    fn chunks(&mut self, db: &Connection, manifest: Option<Manifest>) {
        let mut found =
            Manifest { compacted: self.state.compactor.manifest.compacted, ..Manifest::default() };
        let select = "SELECT id, blob, series, part FROM chunks WHERE id >= ? ORDER BY id";
        self.each_row(db, "chunk", select, 1, |replay, id, blob, row| {
            let (chunk, _) = ChunkHeader::unseal(blob)?;
            found.add(blob);
            if (row.get(2), row.get(3)) != (Ok(chunk.series.0 as i64), Ok(chunk.part as i64)) {
                replay.note(format!("a chunk of series {} is filed wrongly", chunk.series));
            }
            replay.state.compactor.note_chunk(chunk);
            let is_lost = !replay.state.damage.is_empty()
                && !chunk_with_id(db, id).is_ok_and(|found| found == blob);
            let row = ChunkRow { id, blob: is_lost.then(|| blob.into()) };
            replay.series.entry(chunk.series).or_default().push(row);
            Ok(())
        });
        if let Some(Manifest { chunk_count, .. }) = manifest.filter(|&manifest| manifest != found) {
            let intact = found.chunk_count;
            self.note(format!("{intact} intact chunks do not match the {chunk_count} on record"));
        }
    }

    fn log(&mut self, db: &Connection, committed: u64) {
        let mut last = self.state.compactor.manifest.compacted;
        let select = "SELECT sequence, blob FROM log WHERE sequence >= ? ORDER BY sequence";
        self.each_row(db, "batch", select, last + 1, |replay, sequence, blob, _| {
            if sequence != last + 1 {
                replay.note(format!("batches {} to {} are missing", last + 1, sequence - 1));
            }
            last = sequence;
            replay.state.compactor.note_batch(sequence, blob.len());
            let records = LogBatch::records(blob, sequence)?;
            for record in record::decode(records) {
                replay.state.compactor.note_logged(&record?);
            }
            replay.log.add(sequence, records)
        });
        for series in self.log.series() {
            self.series.entry(series).or_default();
        }
        let committed =
            self.state.compactor.chunked_through.values().fold(committed, |a, &b| a.max(b));
        if last < committed {
            self.note(format!("the history ends at batch {last}, but {committed} were committed"));
        }
        self.state.compactor.last_sequence = last;
    }

    /// Visits the rows from key `from` on. Where SQLite cannot read on, it tries the next key.
    fn each_row(
        &mut self,
        db: &Connection,
        what: &str,
        select: &str,
        mut from: u64,
        mut visit: impl FnMut(&mut Self, u64, &[u8], &Row<'_>) -> Result<()>,
    ) {
        let mut failures = 0;
        while self.should_continue() && failures < UNREADABLE_ROWS {
            let mut scan = || -> rusqlite::Result<()> {
                let mut statement = db.prepare_cached(select)?;
                let mut rows = statement.query([from as i64])?;
                while let Some(row) = rows.next()?.filter(|_| self.should_continue()) {
                    let key = row.get::<_, i64>(0)?.max(from as i64) as u64;
                    let blob = row.get_ref(1)?.as_blob().unwrap_or_default();
                    match visit(self, key, blob, row) {
                        // Only an intact row moves the key on, so that a damaged key hides nothing.
                        Ok(()) => (from, failures) = (key + 1, 0),
                        Err(error) if failures == 0 => self.note(format!("{what} {key}: {error}")),
                        Err(_) => {}
                    }
                }
                Ok(())
            };
            let Err(error) = scan() else { return };
            if failures == 0 {
                self.note(format!("{what} {from} cannot be read: {error}"));
            }
            failures += 1;
            from += 1;
        }
    }

    fn all_records(&mut self, db: &Connection, sender: &mpsc::SyncSender<Vec<Record>>) {
        let (mut records, mut readings) = (Vec::new(), 0);
        let mut hand_over = |record: Record| {
            readings += reading_count(&record.event) + 32;
            records.push(record);
            if readings >= HANDED_READINGS {
                sender.send(std::mem::take(&mut records)).ok();
                readings = 0;
            }
            Ok(())
        };
        for (series, chunks) in std::mem::take(&mut self.series) {
            if self.should_continue() {
                self.records(db, series, chunks, &mut hand_over);
            }
        }
        sender.send(records).ok();
    }

    fn records(
        &mut self,
        db: &Connection,
        series: SeriesId,
        chunks: Vec<ChunkRow>,
        sink: RecordSink<'_>,
    ) {
        let ReplayState { compactor, damage } = &mut *self.state;
        let read = coalesced(sink, |sink| {
            for ChunkRow { id, blob } in chunks {
                let blob = blob.map_or_else(|| chunk_with_id(db, id), |blob| Ok(blob.into()));
                let read = blob.and_then(|blob| {
                    record::decode(ChunkHeader::unseal(&blob)?.1).try_for_each(|record| {
                        sink(record.inspect(|record| compactor.note_chunked(record))?)
                    })
                });
                damage.extend(read.err().map(|error| format!("chunk {id}: {error}")));
            }
            let through = compactor.chunked_through.get(&series).copied().unwrap_or(0);
            record::decode(self.log.after(series, through)).try_for_each(|record| sink(record?))
        });
        damage.extend(read.err().map(|error| error.to_string()));
    }
}
