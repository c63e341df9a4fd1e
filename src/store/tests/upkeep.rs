//! Any mix of writes, corrections, invalidations, undos and trims, against a model that keeps a
//! plain map of raw readings and a plain list of operations.

use std::{cell::Cell, ops::Range, sync::Arc};

use super::{contract::Backend, *};
use crate::{
    model::{
        Action, Author, Burst, Metadata, MetadataField, OnConflict, Operation, Place, Reply,
        Request, SessionOptions, Stamps, TimeRange, Upkeep, limits,
    },
    series::{Headroom, Series, Session, Stored},
    store::format::blob::ChunkHeader,
};

const ID: SeriesId = SeriesId(7);
const MINUTE: i64 = 60_000_000_000;

thread_local!(static NOW: Cell<i64> = const { Cell::new(0) });

fn time(nanos: i64) -> Time {
    Time::from_nanos(nanos.into()).unwrap()
}

fn number(value: i64) -> Reading {
    Decimal::from_scaled(value, 1).unwrap().into()
}

/// One series, with its store.
struct Subject {
    backend: Backend,
    store: Option<Box<dyn Store>>,
    series: Arc<Series>,
}

impl Subject {
    fn new() -> Self {
        Self::on(Backend::sqlite())
    }

    fn on(backend: Backend) -> Self {
        Self { store: Some(backend.open()), backend, series: Arc::default() }
    }

    /// Returns how many readings an operation changed, and 0 for a write.
    fn run(&mut self, token: &str, on_conflict: OnConflict, request: Request) -> Result<usize> {
        let author =
            Author { token: token.into(), is_append_only: false, clock: || time(NOW.get()) };
        let created = (self.series.len() == 0).then(|| Event::Created("s".parse().unwrap()));
        let mut session = Session::new(SessionOptions { metadata: None, on_conflict, author });
        let room = Headroom { series_bytes: usize::MAX };
        let applied = session.apply(&mut self.series, Some(ID), room, vec![request]);
        let events = created.into_iter().chain(applied.changes.into_iter().map(Event::Changed));
        let records: Vec<_> = events.map(|event| Record { series: ID, event }).collect();
        if !records.is_empty() {
            self.store.as_mut().unwrap().commit(&records).unwrap();
        }
        match (applied.error, applied.replies.answer(&mut 0).first()) {
            (Some(error), _) => Err(error),
            (None, Some(&Reply::Changed { reading_count })) => Ok(reading_count),
            (None, _) => Ok(0),
        }
    }

    fn put(&mut self, token: &str, on_conflict: OnConflict, new: &[(i64, Reading)]) -> Result<()> {
        let (times, readings) = new.iter().map(|&(at, reading)| (time(at), reading)).unzip();
        let burst = Burst { readings, place: Place::At(times), ..Burst::default() };
        self.run(token, on_conflict, Request::Burst(burst.into())).map(drop)
    }

    fn upkeep(&mut self, operation: Operation, reason: &str, dry_run: bool) -> Result<usize> {
        let upkeep = Upkeep { operation, reason: reason.into(), dry_run };
        self.run("operator", OnConflict::Refuse, Request::Upkeep(upkeep.into()))
    }

    fn compact(&mut self, steps: usize) {
        let store = self.store.as_mut().unwrap();
        (0..steps).take_while(|_| store.compact_step().unwrap()).count();
    }

    /// As after `kill -9`.
    fn restart(&mut self) {
        self.store = None;
        let mut recovery = Recovery::default();
        let loader = self.store.insert(self.backend.open()).loader().unwrap();
        loader.load(&"s".parse().unwrap(), Some(ID), &mut |record| recovery.apply(record)).unwrap();
        self.adopt(recovery);
    }

    /// The same through the replay at a start, which only SQLite has.
    fn replay(&mut self) {
        if let Backend::Sqlite(folder) = &self.backend {
            self.store = None;
            let (folder, mut recovery) =
                (Folder::lock(folder.path()).unwrap(), Recovery::default());
            self.store = Some(folder.open(&mut |record| recovery.apply(record)).unwrap());
            self.adopt(recovery);
        }
    }

    fn restore_a_backup(&mut self) {
        let stored = Stored { name: "s".parse().unwrap(), id: ID, series: self.series.clone() };
        let (mut bytes, mut recovery) = (Vec::new(), Recovery::default());
        stored.into_records().for_each(|record| encode(&record, &mut bytes));
        decode(&bytes).for_each(|record| recovery.apply(record.unwrap()).unwrap());
        self.adopt(recovery);
    }

    fn adopt(&mut self, recovery: Recovery) {
        let found = recovery.finish().into_values().next().unwrap().series;
        assert_eq!(found.history(), self.series.history());
        assert_eq!(found.invalidations(), self.series.invalidations());
        assert_eq!(found.metadata(), self.series.metadata());
        self.series = found;
    }

    /// Every change in the chunks and the log.
    fn on_disk(&mut self) -> Vec<Change> {
        self.store = None;
        let db = rusqlite::Connection::open(self.backend.folder().join("exceed.db")).unwrap();
        let mut select =
            db.prepare("SELECT 0, blob FROM chunks UNION ALL SELECT * FROM log").unwrap();
        let rows = select.query_map([], |row| <(u32, Vec<u8>)>::try_from(row)).unwrap();
        let mut changes = Vec::new();
        for (sequence, blob) in rows.map(Result::unwrap) {
            let records = match sequence {
                0 => ChunkHeader::unseal(&blob).unwrap().1,
                _ => format::blob::LogBatch::records(&blob, sequence.into()).unwrap(),
            };
            changes.extend(decode(records).filter_map(|record| match record.unwrap().event {
                Event::Changed(change) => Some(change),
                _ => None,
            }));
        }
        changes
    }

    fn version(&self) -> u8 {
        fs::read(self.backend.folder().join("exceed.mark")).unwrap()[8]
    }
}

#[derive(Default)]
struct Model {
    raw: BTreeMap<i64, Reading>,
    /// Stamps, with a reason or, for an undo, without one. The last that holds a stamp decides.
    operations: Vec<(Range<i64>, Option<String>)>,
    shift: i64,
}

impl Model {
    fn reason(&self, stamp: i64) -> Option<&str> {
        self.operations.iter().rfind(|it| it.0.contains(&stamp))?.1.as_deref()
    }

    fn count(&self, stamps: &Range<i64>, invalid: bool) -> usize {
        let values = self.raw.range(stamps.clone()).filter(|it| !it.1.is_missing());
        values.filter(|it| self.reason(*it.0).is_some() == invalid).count()
    }

    #[track_caller]
    fn check(&self, series: &Series) {
        let all = 0..series.len();
        let (raw, shown) = (series.slice(all.clone(), true), series.readings(all));
        assert!(raw.times.iter().map(|time| time.nanos()).eq(self.raw.keys().copied()));
        for (at, (&stamp, &value)) in self.raw.iter().enumerate() {
            let reason = self.reason(stamp);
            let expected = (value, reason.map_or(value, |_| Reading::MISSING), reason);
            assert_eq!(
                (raw.readings[at], shown[at], raw.invalidation(at).map(|it| &**it)),
                expected
            );
        }
        assert_eq!(series.present(), shown.iter().filter(|it| !it.is_missing()).count());
    }
}

fn random_step(subject: &mut Subject, model: &mut Model, rng: &mut Rng) {
    let (start, len) = (rng.i64(0..1_500), rng.choice([1, 3, 40, 500]).unwrap());
    let (from, to) =
        ((rng.u8(..12) > 0).then_some(start), (rng.u8(..12) > 0).then_some(start + len));
    let range = TimeRange { start: from.map(time), end: to.map(time) };
    let shifted = |nanos| nanos + model.shift;
    let stamps = from.map_or(i64::MIN, shifted)..to.map_or(i64::MAX, shifted);
    let (reason, dry_run) = (format!("reason {}", rng.u8(..3)), rng.u8(..8) == 0);
    match if model.raw.is_empty() { 0 } else { rng.u8(..16) } {
        0..=7 => {
            let value = |rng: &mut Rng| match rng.i64(0..9_000) {
                ..900 => Reading::MISSING,
                value => number(value),
            };
            let new: Vec<_> = (start..start + len).map(|at| (at, value(rng))).collect();
            let on_conflict = if rng.u8(..4) == 0 { OnConflict::Skip } else { OnConflict::Replace };
            subject.put(["a", "b"][rng.usize(..2)], on_conflict, &new).unwrap();
            for (at, reading) in new {
                let erases_raw = reading.is_missing() && model.reason(at).is_some();
                let stored = model.raw.entry(at).or_insert(reading);
                if on_conflict == OnConflict::Replace && !erases_raw {
                    *stored = reading;
                }
            }
        }
        8 => {
            let resent: Vec<_> = model.raw.iter().map(|(&at, &reading)| (at, reading)).collect();
            let before = subject.series.clone();
            subject.put("a", OnConflict::Refuse, &resent).unwrap();
            assert!(Arc::ptr_eq(&before, &subject.series));
        }
        kind @ 9..=13 => {
            let undo = kind > 11;
            let operation =
                if undo { Operation::Undo(range) } else { Operation::Invalidate(range) };
            let count = subject.upkeep(operation, &reason, dry_run).unwrap();
            assert_eq!(count, model.count(&stamps, undo));
            model.operations.extend((!dry_run).then(|| (stamps, (!undo).then_some(reason))));
        }
        14 => {
            let kept: BTreeMap<_, _> = model.raw.clone().split_off(&(start / 2 + model.shift));
            let count = subject.upkeep(Operation::Trim(time(start / 2)), "", dry_run).ok();
            assert_eq!(count, (!kept.is_empty()).then(|| model.raw.len() - kept.len()));
            if count.is_some() && !dry_run {
                model.raw = kept;
            }
        }
        _ => {
            model.shift = rng.i64(0..2);
            let stamps = (model.shift == 1).then_some(Stamps::End);
            let metadata = Metadata { stamps, ..Metadata::default() };
            subject
                .upkeep(Operation::Set(metadata, vec![MetadataField::Stamps]), "", false)
                .unwrap();
        }
    }
}

#[test]
fn any_mix_of_upkeep_matches_the_model_on_sqlite() {
    upkeep_matches_the_model_across_crashes_compaction_and_backups(Backend::sqlite, 3);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn any_mix_of_upkeep_matches_the_model_on_postgres() {
    upkeep_matches_the_model_across_crashes_compaction_and_backups(Backend::postgres, 1);
}

fn upkeep_matches_the_model_across_crashes_compaction_and_backups(
    backend: fn() -> Backend,
    seeds: u64,
) {
    for seed in 0..seeds {
        let (mut subject, mut model, mut rng) =
            (Subject::on(backend()), Model::default(), Rng::with_seed(seed));
        for _ in 0..250 {
            NOW.set(NOW.get() + rng.i64(0..600) * MINUTE);
            random_step(&mut subject, &mut model, &mut rng);
            subject.compact(rng.usize(0..9));
            match rng.u8(..12) {
                0 => subject.restart(),
                1 => subject.replay(),
                2 => subject.restore_a_backup(),
                _ => {}
            }
            model.check(&subject.series);
        }
        let history = subject.series.history();
        assert_eq!(history.len(), limits::HISTORY_OPERATIONS + limits::HISTORY_WRITES);
    }
}

#[test]
fn trimmed_readings_and_their_raw_values_leave_the_disk_wherever_a_crash_falls() {
    for steps_before_the_crash in [0, 1, 2, 3, 5, 8, 13, 21, 1_000] {
        let (mut subject, mut rng) = (Subject::new(), Rng::with_seed(1));
        for start in (0..6_000).step_by(500) {
            let new: Vec<_> =
                (start..start + 500).map(|at| (at, number(rng.i64(0..1 << 30)))).collect();
            subject.put("a", OnConflict::Refuse, &new).unwrap();
            subject.compact(2);
        }
        let range = TimeRange { start: Some(time(100)), end: Some(time(5_950)) };
        subject.upkeep(Operation::Invalidate(range), "wet", false).unwrap();
        assert_eq!(subject.upkeep(Operation::Trim(time(5_900)), "", false).unwrap(), 5_900);
        subject.compact(steps_before_the_crash);
        subject.restart();
        subject.compact(usize::MAX);
        subject.restart();
        assert!(!subject.store.as_mut().unwrap().compact_step().unwrap(), "it was done twice");
        assert_eq!((subject.series.len(), subject.series.present()), (100, 50));
        assert_eq!(subject.on_disk().iter().map(|it| it.readings().len()).sum::<usize>(), 100);
    }
}

#[test]
fn devices_that_correct_all_the_time_fill_neither_memory_nor_disk_nor_push_out_an_operator() {
    let mut subject = Subject::new();
    subject.put("a", OnConflict::Refuse, &[(0, number(0)), (1, number(0))]).unwrap();
    let range = TimeRange { start: Some(time(1)), end: None };
    subject.upkeep(Operation::Invalidate(range), "wet", false).unwrap();
    let mut sizes = Vec::new();
    // Two tokens take turns for 100 days, four times a day each.
    for step in 0..800 {
        NOW.set(step * 180 * MINUTE);
        let token = ["a", "b"][step as usize % 2];
        subject.put(token, OnConflict::Replace, &[(0, number(step + 1))]).unwrap();
        subject.compact(3);
        sizes.push(subject.series.heap_bytes());
    }
    assert_eq!(sizes[200], sizes[799]);
    subject.restart();
    let history = subject.series.history();
    assert_eq!(
        (history.len(), history[0].action),
        (1 + limits::HISTORY_WRITES, Action::Invalidate)
    );
    assert!(history[1..].iter().all(|it| it.action == Action::Correct && it.reading_count == 4));
    subject.compact(usize::MAX);
    let entries = subject.on_disk().iter().filter(|it| matches!(it, Change::History(_))).count();
    assert!(entries < 400, "{entries} entries are on disk");
}

#[test]
fn a_folder_stays_in_format_1_until_it_needs_more_and_a_crash_in_between_loses_nothing() {
    let mut subject = Subject::new();
    subject.put("a", OnConflict::Refuse, &[(0, number(1)), (1, number(2))]).unwrap();
    let (mark, unfinished) =
        ["exceed.mark", "exceed.new"].map(|name| subject.backend.folder().join(name)).into();
    // A crash while the new mark is written.
    fs::write(&unfinished, b"EXCEED\r\n\x02").unwrap();
    subject.restart();
    assert_eq!(subject.version(), 1);

    // A crash after the mark has changed, and before the batch is stored.
    let mut file = format::mark::MarkFile::open(mark.parent().unwrap()).unwrap();
    file.migrate(2, 1).unwrap();
    subject.restart();
    assert_eq!((subject.version(), subject.series.present()), (2, 2));

    let mut subject = Subject::new();
    subject.put("a", OnConflict::Refuse, &[(0, number(1))]).unwrap();
    subject.upkeep(Operation::Invalidate(TimeRange::default()), "wet", false).unwrap();
    subject.restart();
    assert_eq!((subject.version(), subject.series.present()), (2, 0));
}
