//! Compaction starts early under test, so these histories cross many rounds of it.

mod contract;
mod upkeep;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use fastrand::Rng;

use super::*;
use crate::{
    model::{Change, Decimal, Event, Reading, Reason, SeriesId, Time},
    series::Recovery,
};

/// For each name, the readings by time or position.
type Contents = BTreeMap<String, BTreeMap<i64, Reading>>;

/// Writes a random history of a timed series for each even name and an untimed one for each odd.
struct Workload {
    rng: Rng,
    ids: BTreeMap<u8, SeriesId>,
    model: Contents,
    /// With 2, only the timed series are written.
    series_stride: u8,
    /// One write in this many deletes its series.
    deletion_odds: u32,
}

impl Workload {
    fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            ids: BTreeMap::new(),
            model: Contents::new(),
            series_stride: 1,
            deletion_odds: 60,
        }
    }

    fn batch(&mut self) -> Vec<Record> {
        (0..self.rng.usize(1..4)).flat_map(|_| self.write()).collect()
    }

    fn write(&mut self) -> Vec<Record> {
        let rng = &mut self.rng;
        let number = rng.u8(0..6) / self.series_stride * self.series_stride;
        let (name, timed) = (number.to_string(), number.is_multiple_of(2));
        let mut events = Vec::new();
        let series = *self.ids.entry(number).or_insert_with(|| {
            events.push(Event::Created(name.parse().unwrap()));
            events.extend(timed.then(|| Event::Changed(Change::Describe(Box::default()))));
            SeriesId(rng.u64(..))
        });
        let held = self.model.entry(name.clone()).or_default();
        let (after, len) = (held.len(), rng.choice([1, 1, 5, 400]).unwrap());
        let first = if timed { rng.i64(0..3_000) } else { after as i64 };
        let value = |_| Reading::from(Decimal::from_scaled(rng.i64(0..9_000), 3).unwrap());
        let readings: Vec<_> = (0..len).map(value).collect();
        held.extend((first..).zip(readings.iter().copied()));
        let times = (first..first + len).map(|at| Time::from_nanos(at.into()).unwrap()).collect();
        events.push(Event::Changed(match timed {
            true => Change::Put { times, readings },
            false => Change::Append { after, readings },
        }));
        if rng.u32(..self.deletion_odds) == 0 {
            events.push(Event::Deleted);
            self.ids.remove(&number);
            self.model.remove(&name);
        }
        events.into_iter().map(|event| Record { series, event }).collect()
    }
}

fn model_of(recovery: Recovery) -> Contents {
    let entries = recovery.finish().into_iter().map(|(name, stored)| {
        let all = 0..stored.series.len();
        let times = stored.series.times(all.clone());
        let keys = all.clone().map(|at| times.get(at).map_or(at as i64, |time| time.nanos()));
        (name.to_string(), keys.zip(stored.series.readings(all)).collect())
    });
    entries.collect()
}

fn open(path: &Path) -> Result<(Box<dyn Store>, Contents)> {
    let mut recovery = Recovery::default();
    let store = Folder::create_or_lock(path)?.open(&mut |record| recovery.apply(record))?;
    Ok((store, model_of(recovery)))
}

fn files(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    let files =
        paths.map(|path| (PathBuf::from(path.file_name().unwrap()), fs::read(path).unwrap()));
    files.filter(|(name, bytes)| !bytes.is_empty() && name != sqlite::reserve::FILE_NAME).collect()
}

fn written(path: &Path, batches: usize) -> (Box<dyn Store>, Contents) {
    let (mut workload, (mut store, _)) = (Workload::new(5), open(path).unwrap());
    for _ in 0..batches {
        store.commit(&workload.batch()).unwrap();
        store.compact_step().unwrap();
    }
    (store, workload.model)
}

#[test]
fn a_crash_at_any_step_of_compaction_loses_and_repeats_nothing() {
    let (folder, mut workload) = (tempfile::tempdir().unwrap(), Workload::new(1));
    for _ in 0..120 {
        let (mut store, found) = open(folder.path()).unwrap();
        assert_eq!(found, workload.model);
        for _ in 0..workload.rng.usize(0..8) {
            store.commit(&workload.batch()).unwrap();
            for _ in 0..workload.rng.usize(0..7) {
                store.compact_step().unwrap();
            }
        }
    }
    let db = rusqlite::Connection::open(folder.path().join("exceed.db")).unwrap();
    let blob: Vec<u8> = db.query_row("SELECT blob FROM manifest", [], |row| row.get(0)).unwrap();
    let compacted = format::blob::Manifest::unseal(&blob).unwrap().compacted;
    assert!(compacted > 200, "the log was compacted only up to batch {compacted}");
}

fn compact_fully(store: &mut Box<dyn Store>) {
    while store.compact_step().unwrap() {}
}

fn database_bytes(folder: &Path) -> u64 {
    fs::metadata(folder.join("exceed.db")).unwrap().len()
}

#[test]
fn every_state_that_compaction_passes_through_holds_the_same_series() {
    let (folder, crashed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (mut workload, (mut store, _)) = (Workload::new(2), open(folder.path()).unwrap());
    let mut last_seen = BTreeMap::new();
    for _ in 0..100 {
        store.commit(&workload.batch()).unwrap();
        for _ in 0..workload.rng.usize(0..20) {
            store.compact_step().unwrap();
            let state = files(folder.path());
            if state != last_seen {
                fs::remove_dir_all(crashed.path()).and(fs::create_dir(crashed.path())).unwrap();
                state.iter().for_each(|it| fs::write(crashed.path().join(it.0), it.1).unwrap());
                let mut recovery = Recovery::default();
                let damage =
                    Folder::lock(crashed.path()).unwrap().examine(&mut |r| recovery.apply(r));
                assert_eq!(damage.unwrap(), [""; 0]);
                assert!(model_of(recovery) == workload.model);
                last_seen = state;
            }
        }
    }
}

#[test]
fn corrected_and_deleted_readings_give_their_space_back() {
    let (folder, mut workload) = (tempfile::tempdir().unwrap(), Workload::new(3));
    // Only timed series of at most 3,400 readings each, so most writes are corrections.
    (workload.series_stride, workload.deletion_odds) = (2, u32::MAX);
    let (mut store, _) = open(folder.path()).unwrap();
    for _ in 0..1_000 {
        store.commit(&workload.batch()).unwrap();
        store.compact_step().unwrap();
    }
    // What is left to do has to be found again after a crash.
    drop(store);
    let (mut store, _) = open(folder.path()).unwrap();
    compact_fully(&mut store);
    // The workload wrote some 350 KB, of which 20 KB are current.
    assert!(database_bytes(folder.path()) < 100_000, "{}", database_bytes(folder.path()));
    drop(store);

    let (mut store, found) = open(folder.path()).unwrap();
    assert!(found == workload.model);
    let delete = |&series| Record { series, event: Event::Deleted };
    store.commit(&workload.ids.values().map(delete).collect::<Vec<_>>()).unwrap();
    compact_fully(&mut store);
    // The schema, the pointer map, three tables and an index.
    assert_eq!(database_bytes(folder.path()), 6 * 4_096);
}

#[test]
fn a_database_that_was_made_without_incremental_vacuum_shrinks_too() {
    let folder = tempfile::tempdir().unwrap();
    let (store, model) = written(folder.path(), 200);
    store.close().unwrap();
    let db = rusqlite::Connection::open(folder.path().join("exceed.db")).unwrap();
    db.execute_batch("PRAGMA auto_vacuum = NONE; VACUUM").unwrap();
    drop(db);

    let mut recovery = Recovery::default();
    let mut store = Folder::lock(folder.path()).unwrap().open(&mut |r| recovery.apply(r)).unwrap();
    let deletions =
        recovery.finish().into_values().map(|it| Record { series: it.id, event: Event::Deleted });
    let deletions: Vec<_> = deletions.collect();
    assert_eq!(deletions.len(), model.len());
    store.commit(&deletions).unwrap();
    compact_fully(&mut store);
    assert_eq!(database_bytes(folder.path()), 6 * 4_096);
}

#[test]
fn a_flipped_bit_or_a_cut_file_gives_the_right_data_or_a_refusal_that_deletes_nothing() {
    let (mut rng, mut refusals) = (Rng::with_seed(1), 0);
    for closed in [true, false] {
        let original = tempfile::tempdir().unwrap();
        let (store, model) = written(original.path(), 60);
        if closed {
            store.close().unwrap()
        } else {
            drop(store)
        }
        for trial in 0..150 {
            let mut damaged = files(original.path());
            let bytes = rng.choice(damaged.values_mut()).unwrap();
            // Pages start with their structure, where a flip is most telling.
            let at = rng.usize(..bytes.len());
            let at = if trial % 3 == 0 { (at / 4_096 * 4_096 + at % 120).min(at) } else { at };
            if trial % 5 == 0 {
                bytes.truncate(at)
            } else {
                bytes[at] ^= 1 << rng.u8(..8)
            }
            let copy = tempfile::tempdir().unwrap();
            damaged
                .iter()
                .for_each(|(name, bytes)| fs::write(copy.path().join(name), bytes).unwrap());
            let before = files(copy.path());
            match open(copy.path()) {
                Ok((_, found)) => assert!(found == model, "trial {trial} was misread"),
                Err(error) => {
                    assert!(error.to_string().contains("damaged"), "trial {trial}: {error}");
                    assert!(files(copy.path()) == before, "trial {trial} changed the folder");
                    refusals += 1;
                }
            }
        }
    }
    assert!(refusals > 100, "only {refusals} trials met stored data");
}

#[test]
fn a_lost_row_is_noticed_and_the_other_series_can_be_salvaged() {
    for loss in ["chunks WHERE id = (SELECT max(id) FROM chunks)", "log WHERE sequence = 90"] {
        let folder = tempfile::tempdir().unwrap();
        let (store, model) = written(folder.path(), 90);
        store.close().unwrap();
        let db = rusqlite::Connection::open(folder.path().join("exceed.db")).unwrap();
        assert_eq!(db.execute(&format!("DELETE FROM {loss}"), []), Ok(1));
        drop(db);
        assert_eq!(open(folder.path()).err().unwrap().reason(), Reason::Storage);

        let mut recovery = Recovery::default();
        let damage = Folder::lock(folder.path()).unwrap().examine(&mut |r| recovery.apply(r));
        assert!(!damage.unwrap().is_empty());
        let whole =
            model_of(recovery).into_iter().filter(|(name, held)| model.get(name) == Some(held));
        assert!((model.len() - 3..model.len()).contains(&whole.count()));
    }
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    drop(written(folder.path(), 3));
    let head = [&b"EXCEED\r\n"[..], &(FORMAT_VERSION + 1).to_le_bytes()].concat();
    let mark = [&head[..], &crc32fast::hash(&head).to_le_bytes()].concat();
    fs::write(folder.path().join("exceed.mark"), mark).unwrap();
    let before = files(folder.path());
    assert!(open(folder.path()).err().unwrap().to_string().contains("use a newer exceed"));
    assert_eq!(files(folder.path()), before);
}
