//! What the actor relies on, tried in the same way on both stores.

use std::{sync::mpsc, thread};

use super::*;
use crate::store::postgres::tests::{Postgres, TestNode};

pub(super) enum Backend {
    Sqlite(tempfile::TempDir),
    Postgres(Postgres),
}

impl Backend {
    pub(super) fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    pub(super) fn postgres() -> Self {
        Self::Postgres(Postgres::start())
    }

    /// Dropping the store is a crash.
    pub(super) fn open(&self) -> Box<dyn Store> {
        match self {
            Self::Sqlite(folder) => open(folder.path()).unwrap().0,
            Self::Postgres(db) => Box::new(TestNode::alone(db)),
        }
    }

    pub(super) fn folder(&self) -> &Path {
        let Self::Sqlite(folder) = self else { panic!("only SQLite has a folder") };
        folder.path()
    }
}

fn loaded(loader: &dyn Loader, ids: &BTreeMap<u8, SeriesId>) -> Contents {
    let mut recovery = Recovery::default();
    for (number, &id) in ids {
        let (name, apply) = (number.to_string().parse().unwrap(), &mut |it| recovery.apply(it));
        coalesced(apply, |sink| loader.load(&name, Some(id), sink)).unwrap();
    }
    model_of(recovery)
}

fn contents_of(mut snapshot: Box<dyn Snapshot>) -> Contents {
    let mut recovery = Recovery::default();
    while snapshot.next_series(&mut |record| recovery.apply(record)).unwrap() {}
    model_of(recovery)
}

fn loads_give_every_commit_across_compaction_and_crashes(backend: &Backend) {
    let mut workload = Workload::new(7);
    for _ in 0..8 {
        let mut store = backend.open();
        for _ in 0..15 {
            store.commit(&workload.batch()).unwrap();
            for _ in 0..workload.rng.usize(0..7) {
                store.compact_step().unwrap();
            }
            assert!(loaded(&*store.loader().unwrap(), &workload.ids) == workload.model);
        }
    }
}

fn a_snapshot_keeps_its_moment(backend: &Backend) {
    let (mut workload, mut store) = (Workload::new(8), backend.open());
    for _ in 0..4 {
        let (snapshot, model) =
            (store.loader().unwrap().snapshot().unwrap(), workload.model.clone());
        for _ in 0..60 {
            store.commit(&workload.batch()).unwrap();
            store.compact_step().unwrap();
        }
        assert!(contents_of(snapshot) == model);
    }
}

fn compaction_during_a_load_changes_nothing(backend: &Backend) {
    let (mut workload, mut store) = (Workload::new(9), backend.open());
    (workload.series_stride, workload.deletion_odds) = (2, u32::MAX);
    for _ in 0..6 {
        (0..40).for_each(|_| store.commit(&workload.batch()).unwrap());
        let (loader, (compacting, is_compacting)) =
            (store.loader().unwrap(), mpsc::channel::<()>());
        thread::scope(|scope| {
            scope.spawn(|| {
                compact_fully(&mut store);
                drop(compacting);
            });
            loop {
                let is_last = is_compacting.try_recv() == Err(mpsc::TryRecvError::Disconnected);
                assert!(loaded(&*loader, &workload.ids) == workload.model);
                if is_last {
                    break;
                }
            }
        });
    }
}

macro_rules! on_both {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            fn on_sqlite() {
                super::$test(&super::Backend::sqlite());
            }

            #[test]
            #[ignore = "needs PostgreSQL"]
            fn on_postgres() {
                super::$test(&super::Backend::postgres());
            }
        }
    )*};
}

on_both!(
    loads_give_every_commit_across_compaction_and_crashes,
    a_snapshot_keeps_its_moment,
    compaction_during_a_load_changes_nothing
);
