//! Compaction starts early under test, so these histories cross many rounds of it.

use std::{collections::BTreeMap, fs, path::Path};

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
}

impl Workload {
    fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), ids: BTreeMap::new(), model: Contents::new() }
    }

    fn batch(&mut self) -> Vec<Record> {
        (0..self.rng.usize(1..4)).flat_map(|_| self.write()).collect()
    }

    fn write(&mut self) -> Vec<Record> {
        let rng = &mut self.rng;
        let number = rng.u8(0..6);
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
        if rng.u32(..60) == 0 {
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

fn files(path: &Path) -> BTreeMap<std::path::PathBuf, Vec<u8>> {
    let paths = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.map(|path| (path.file_name().unwrap().into(), fs::read(path).unwrap()));
    files.filter(|(_, bytes)| !bytes.is_empty()).collect()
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
    let first: i64 = db.query_row("SELECT min(sequence) FROM log", [], |row| row.get(0)).unwrap();
    assert!(first > 200, "the log was compacted only up to batch {first}");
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
