//! Each test starts a PostgreSQL server of its own, so all are ignored by a plain `cargo test`.

#[path = "../../../../tests/support/postgres.rs"]
mod server;
mod traps;

use std::{collections::BTreeMap, thread::JoinHandle};

pub(in crate::store) use server::Postgres;

use super::*;
use crate::{
    model::{Change, Decimal, Event, Owner, ShardSet},
    store::{Lease, Listed},
};

/// Only notes what it is told.
#[derive(Default)]
struct FakeActor {
    shards: Mutex<BTreeMap<Shard, Result<Vec<Listed>>>>,
}

impl ShardOwner for FakeActor {
    fn gain(&self, shard: Shard, series: Result<Vec<Listed>>, _: Arc<Lease>) {
        assert!(lock(&self.shards).insert(shard, series).is_none(), "it has that shard already");
    }

    fn release(&self, shards: ShardSet) {
        lock(&self.shards).retain(|&shard, _| !shards.contains(shard));
    }
}

/// A node without a service. Dropping it is a crash.
pub(in crate::store) struct TestNode {
    cluster: Arc<Cluster>,
    store: Box<dyn Store>,
    actor: Arc<FakeActor>,
    thread: Option<JoinHandle<()>>,
}

impl TestNode {
    fn join(url: &str, address: &str) -> Self {
        let cluster = Cluster::new(StoreUrl::parse(url, None).unwrap(), Arc::default());
        let (store, actor) = (cluster.open().unwrap(), Arc::<FakeActor>::default());
        let (runner, address, owner) = (cluster.clone(), address.into(), actor.clone());
        let thread = Some(thread::spawn(move || runner.run(&address, &*owner)));
        wait_until(|| cluster.is_serving());
        Self { cluster, store, actor, thread }
    }

    /// Owns every shard, without the wait for earlier nodes to be found dead.
    pub(in crate::store) fn alone(db: &Postgres) -> Self {
        db.sql("DO $$ BEGIN DELETE FROM nodes; EXCEPTION WHEN undefined_table THEN END $$");
        Self::join(&db.url(), "http://alone")
    }

    fn shards(&self) -> ShardSet {
        self.cluster.routes().borrow().local()
    }

    fn listed(&self, name: &str) -> Result<Option<Listed>> {
        let series = lock(&self.actor.shards)[&shard_of(name)].clone()?;
        Ok(series.into_iter().find(|it| it.name.as_str() == name))
    }

    /// How many readings a load finds.
    fn load(&self, name: &str) -> Result<usize> {
        let mut readings = 0;
        self.cluster.load(&name.parse()?, None, &mut |record| {
            readings += crate::store::coalesce::reading_count(&record.event);
            Ok(())
        })?;
        Ok(readings)
    }

    fn compact_fully(&mut self) {
        while self.store.compact_step().unwrap() {}
    }

    fn leave(mut self) {
        self.cluster.leave();
        self.thread.take().unwrap().join().unwrap();
    }
}

impl Drop for TestNode {
    fn drop(&mut self) {
        self.cluster.close();
    }
}

impl Store for TestNode {
    fn commit(&mut self, records: &[Record]) -> Result<()> {
        self.store.commit(records)
    }

    fn loader(&self) -> Option<Arc<dyn Loader>> {
        self.store.loader()
    }

    fn compact_step(&mut self) -> Result<bool> {
        self.store.compact_step()
    }
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never happened");
        thread::sleep(Duration::from_millis(2));
    }
}

fn shard_of(name: &str) -> Shard {
    Shard::of(&name.parse().unwrap())
}

/// Adds `count` readings after the first `after`, and creates the series if that is 0.
fn append(name: &str, id: u64, after: usize, count: usize) -> Vec<Record> {
    let reading = |at| Decimal::from_scaled((at * at * 7_919 % 900_001) as i64, 3).unwrap().into();
    let change = Change::Append { after, readings: (after..after + count).map(reading).collect() };
    let created = (after == 0).then(|| Event::Created(name.parse().unwrap()));
    let events = created.into_iter().chain([Event::Changed(change)]);
    events.map(|event| Record { series: SeriesId(id), event }).collect()
}

fn summary(name: &str, id: u64, len: usize) -> Summary {
    let (name, id) = (name.parse().unwrap(), SeriesId(id));
    let (metadata, first_time, last_time) = Default::default();
    Summary {
        name,
        id,
        len,
        present: len,
        invalidated: 0,
        metadata,
        first_time,
        last_time,
        bytes: 9,
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nodes_share_the_shards_and_take_over_those_of_one_that_leaves_or_dies() {
    let db = Postgres::start();
    let nodes = ["http://a", "http://b", "http://c"].map(|it| TestNode::join(&db.url(), it));
    wait_until(|| nodes.iter().all(|node| matches!(node.shards().len(), 21 | 22)));
    let [a, b, c] = nodes;
    wait_until(|| a.shards() | b.shards() | c.shards() == ShardSet::ALL);
    let is_routed_to_b = |shard| matches!(&a.cluster.routes().borrow()[shard], Owner::Peer(it) if &*it.address == "http://b");
    wait_until(|| b.shards().iter().all(is_routed_to_b));

    c.leave();
    assert_eq!(db.sql("SELECT address FROM nodes ORDER BY 1"), "http://a\nhttp://b");
    wait_until(|| (a.shards().len(), b.shards().len()) == (32, 32));

    let lease = b.cluster.session().unwrap().lease.clone();
    drop(b);
    wait_until(|| a.shards() == ShardSet::ALL);
    assert!(!lease.holds());
    let metrics = &a.cluster.metrics;
    assert_eq!((metrics.rejoins.get(), metrics.nodes.get()), (0, 1));
    assert!(metrics.takeovers.get() >= 42);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_summary_is_listed_only_while_it_is_true() {
    let db = Postgres::start();
    let mut node = TestNode::alone(&db);
    node.commit(&append("s", 1, 0, 5)).unwrap();
    node.store.note_summaries(vec![summary("s", 1, 5)]);
    node.leave();

    let mut node = TestNode::alone(&db);
    assert_eq!(node.listed("s").unwrap().unwrap().summary, Some(summary("s", 1, 5)));
    node.commit(&append("s", 1, 5, 1)).unwrap();
    node.store.note_summaries(vec![summary("s", 1, 6)]);
    drop(node);

    // First it is in the log, and then it was folded by a node that knew no summary.
    for _ in 0..2 {
        let node = TestNode::alone(&db);
        assert_eq!(node.listed("s").unwrap().unwrap().summary, None);
        assert_eq!(node.load("s").unwrap(), 6);
        node.leave();
    }

    // What a load has shown is kept, although the series is not written to again.
    let mut node = TestNode::alone(&db);
    node.store.note_summaries(vec![summary("s", 1, 6)]);
    node.leave();
    let node = TestNode::alone(&db);
    assert_eq!(node.listed("s").unwrap().unwrap().summary, Some(summary("s", 1, 6)));
    assert_eq!(node.load("s").unwrap(), 6);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_name_that_was_deleted_and_used_again_has_only_its_new_readings() {
    let db = Postgres::start();
    let mut node = TestNode::alone(&db);
    node.commit(&append("s", 1, 0, 9_000)).unwrap();
    node.compact_fully();
    let deletion = vec![Record { series: SeriesId(1), event: Event::Deleted }];
    node.commit(&[deletion, append("s", 2, 0, 3)].concat()).unwrap();
    assert_eq!(node.load("s").unwrap(), 3);
    node.compact_fully();
    assert_eq!(node.load("s").unwrap(), 3);
    assert_eq!(db.sql("SELECT series FROM chunks UNION ALL SELECT shard FROM log"), "2");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn any_damaged_or_lost_row_is_refused_and_left_as_it_is() {
    let db = Postgres::start();
    let mut node = TestNode::alone(&db);
    for after in [0, 3_000, 6_000] {
        node.commit(&append("s", 1, after, 3_000)).unwrap();
        node.compact_fully();
    }
    (9_000..9_003).for_each(|after| node.commit(&append("s", 1, after, 1)).unwrap());
    node.commit(&append("other", 2, 0, 7)).unwrap();
    drop(node);
    let tables = ["shards", "log", "series", "chunks"];
    db.sql("DELETE FROM nodes");
    tables.iter().for_each(|it| drop(db.sql(&format!("CREATE TABLE public.{it} AS TABLE {it}"))));

    let flip = |column| format!("{column} = set_bit({column}, 99, 1 - get_bit({column}, 99))");
    let shard = format!("shard = {}", shard_of("s"));
    for damage in [
        format!("UPDATE shards SET {} WHERE {shard}", flip("manifest")),
        format!("UPDATE log SET {} WHERE {shard} AND sequence = 6", flip("blob")),
        format!("UPDATE series SET {}", flip("blob")),
        format!("UPDATE chunks SET {} WHERE part = 1", flip("blob")),
        "UPDATE series SET name = 't'".into(),
        "UPDATE chunks SET part = 7 WHERE part = 0".into(),
        "DELETE FROM log WHERE sequence = 4".into(),
        "DELETE FROM log WHERE sequence = 5".into(),
        "DELETE FROM series".into(),
        "DELETE FROM chunks WHERE part = 2".into(),
    ] {
        db.sql(&damage);
        let before = db.data();
        let mut node = TestNode::alone(&db);
        let error = node.listed("s").and_then(|_| node.load("s")).expect_err(&damage);
        assert!(error.to_string().contains("is damaged"), "{damage}: {error}");
        // Any node may load a series, and a backup reads them all.
        assert_eq!(node.load("s").map_err(|it| it.reason()), Err(Reason::Storage), "{damage}");
        let backup = node.cluster.snapshot().and_then(|mut all| {
            while all.next_series(&mut |_| Ok(()))? {}
            Ok(())
        });
        assert_eq!(backup.map_err(|it| it.reason()), Err(Reason::Storage), "{damage}");
        assert_eq!(node.load("other").unwrap(), 7);
        node.compact_fully();
        drop(node);
        assert_eq!(db.data(), before, "{damage}");
        let refill = tables.map(|it| format!("INSERT INTO {it} TABLE public.{it}")).join(";");
        db.sql(&format!("TRUNCATE {}; {refill}", tables.join(",")));
    }
    assert_eq!(TestNode::alone(&db).load("s").unwrap(), 9_003);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_shard_whose_log_is_damaged_under_its_owner_is_refused_from_the_next_fold_on() {
    let db = Postgres::start();
    let mut node = TestNode::alone(&db);
    node.commit(&append("s", 1, 0, 9_000)).unwrap();
    db.sql("DELETE FROM log");
    node.compact_fully();
    wait_until(|| matches!(lock(&node.actor.shards).get(&shard_of("s")), Some(Err(_))));
    assert!(node.listed("s").err().unwrap().to_string().contains("1 were committed"));
    node.commit(&append("other", 2, 0, 1)).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_full_disk_refuses_the_commit_and_keeps_the_shards() {
    let db = Postgres::start();
    let mut node = TestNode::alone(&db);
    db.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
         CREATE TRIGGER is_full AFTER INSERT ON log EXECUTE FUNCTION refuse()",
    );
    assert_eq!(node.commit(&append("s", 1, 0, 2)).unwrap_err().reason(), Reason::DiskFull);
    db.sql("DROP TRIGGER is_full ON log");
    node.commit(&append("s", 2, 0, 3)).unwrap();
    assert_eq!((node.load("s").unwrap(), node.cluster.metrics.rejoins.get()), (3, 0));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_snapshot_sees_no_later_commit_or_fold() {
    let db = Postgres::start();
    let mut node = TestNode::alone(&db);
    node.commit(&[append("a", 1, 0, 10), append("b", 2, 0, 20)].concat()).unwrap();
    let mut snapshot = node.cluster.snapshot().unwrap();
    node.commit(&[append("a", 1, 10, 9_000), append("c", 3, 0, 1)].concat()).unwrap();
    node.commit(&[Record { series: SeriesId(2), event: Event::Deleted }]).unwrap();
    node.compact_fully();
    let mut records = Vec::new();
    let mut keep = |record| {
        records.push(record);
        Ok(())
    };
    while snapshot.next_series(&mut keep).unwrap() {}
    records.sort_by_key(|record| record.series);
    assert_eq!(records, [append("a", 1, 0, 10), append("b", 2, 0, 20)].concat());
}
