//! The ways in which PostgreSQL could lose an acknowledged commit, or let a deposed node go on.

use super::{
    server::{Link, url_of},
    *,
};
use crate::{
    model::{NodeId, Peer},
    store::postgres::{read::ShardContents, writer::ShardWriter},
};

const LOCK_WAITS: &str = "(SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock')";
const WAITS_FOR_STANDBY: &str =
    "EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')";
const CANCEL_THAT_WAIT: &str =
    "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

fn connect(url: &str, node: i64) -> Connection {
    let name = membership::application_name(NodeId(node));
    Connection::open(&StoreUrl::parse(url, None).unwrap(), &name, CancellationToken::new()).unwrap()
}

fn join(url: &str, node: i64) -> Connection {
    let mut db = connect(url, node);
    schema::create_or_check(&mut db).unwrap();
    membership::join(&mut db, &Peer { id: NodeId(node), address: "".into() }).unwrap();
    db
}

/// Takes every free shard, and tells whether it finds the series "s".
fn take_all(mut db: Connection, node: i64) -> (ShardWriter, bool) {
    let taken = membership::take(&mut db, NodeId(node), Shard::COUNT).unwrap();
    let (shard, epoch) = taken.into_iter().find(|it| it.0 == shard_of("s")).unwrap();
    let contents = ShardContents::read(&mut db, shard).unwrap();
    let mut writer = ShardWriter::new(db, NodeId(node));
    writer.adopt(shard, epoch, &contents);
    (writer, !contents.listed().is_empty())
}

/// Holds up the first append to "s" after it has passed the fence, until this is rolled back.
fn obstacle(db: &Postgres) -> Connection {
    let mut obstacle = connect(&db.url(), 0);
    let insert = format!("BEGIN; INSERT INTO log VALUES ({}, 1, '')", shard_of("s"));
    obstacle.run_script(&insert).unwrap();
    obstacle
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_deposed_node_can_neither_append_nor_fold() {
    let db = Postgres::start();
    let (mut old, _) = take_all(join(&db.url(), 1), 1);
    old.commit(&append("s", 1, 0, 9_000)).unwrap();
    let before = db.data();
    // Another owner, and then the same owner in a later epoch.
    for change in ["owner = NULL", "owner = 1, epoch = epoch + 1"] {
        db.sql(&format!("UPDATE shards SET {change}"));
        for result in [old.commit(&append("s", 1, 9_000, 1)), old.compact_step().map(drop)] {
            assert!(result.unwrap_err().to_string().contains("taken over"));
        }
    }
    assert_eq!(db.data(), before);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_takeover_waits_for_an_append_that_has_passed_the_fence() {
    let db = Postgres::start();
    let ((mut old, _), mut new) = (take_all(join(&db.url(), 1), 1), join(&db.url(), 2));
    let mut obstacle = obstacle(&db);
    let commit = thread::spawn(move || old.commit(&append("s", 1, 0, 1)));
    db.wait_until(&format!("{LOCK_WAITS} = 1"));
    let takeover = thread::spawn(move || {
        new.run_script("DELETE FROM nodes WHERE id = 1").unwrap();
        take_all(new, 2).1
    });
    db.wait_until(&format!("{LOCK_WAITS} = 2 OR EXISTS (SELECT FROM shards WHERE owner = 2)"));
    obstacle.run_script("ROLLBACK").unwrap();
    commit.join().unwrap().unwrap();
    assert!(takeover.join().unwrap(), "the new owner missed an acknowledged batch");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_batch_whose_connection_was_lost_cannot_land_once_the_node_has_joined_again() {
    let db = Postgres::start();
    let node = TestNode::alone(&db);
    let (mut obstacle, mut store) = (obstacle(&db), PostgresStore(node.cluster.clone()));
    let commit = thread::spawn(move || store.commit(&append("s", 1, 0, 1)));
    db.wait_until(&format!("{LOCK_WAITS} = 1"));
    // The node closes its sockets, which a server process that waits for a lock does not notice.
    node.cluster.session().unwrap().give_up(away("a test"));
    assert_eq!(commit.join().unwrap().unwrap_err().reason(), Reason::Unavailable);

    wait_until(|| node.cluster.is_serving());
    assert!(node.listed("s").unwrap().is_none());
    obstacle.run_script("ROLLBACK").unwrap();
    db.wait_until("NOT EXISTS (SELECT FROM pg_locks WHERE relation = 'log'::regclass)");
    assert_eq!(db.sql("SELECT count(*) FROM log"), "0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_whose_wait_for_the_standby_was_cancelled_is_not_acknowledged() {
    let db = Postgres::start();
    let mut standby = db.synchronous_standby();
    // The node must override the first to see the warning, and the second to wait at all.
    db.sql("ALTER ROLE exceed SET client_min_messages = error");
    db.sql("ALTER ROLE exceed SET synchronous_commit = local");
    let (mut writer, _) = take_all(join(&db.url(), 1), 1);
    standby.crash();
    let commit = thread::spawn(move || writer.commit(&append("s", 1, 0, 1)));
    db.wait_until(WAITS_FOR_STANDBY);
    db.sql(CANCEL_THAT_WAIT);
    let error = commit.join().unwrap().unwrap_err();
    assert!(
        error.reason() == Reason::Unavailable && error.to_string().contains("warned"),
        "{error}"
    );
    assert_eq!(db.sql("SELECT count(*) FROM log"), "1", "the primary has it all the same");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn whatever_a_new_owner_finds_survives_a_failover() {
    let mut db = Postgres::start();
    let mut standby = db.synchronous_standby();
    let ((mut old, _), new) = (take_all(join(&db.url(), 1), 1), join(&db.url(), 2));
    standby.crash();
    let commit = thread::spawn(move || old.commit(&append("s", 1, 0, 1)));
    db.wait_until(WAITS_FOR_STANDBY);
    db.sql(CANCEL_THAT_WAIT);
    commit.join().unwrap().unwrap_err();

    // The batch is now visible, and on the primary alone.
    db.sql("SET synchronous_commit = local; DELETE FROM nodes WHERE id = 1");
    let takeover = thread::spawn(move || take_all(new, 2).1);
    db.wait_until(WAITS_FOR_STANDBY);
    assert!(!takeover.is_finished());
    standby.resume();
    assert!(takeover.join().unwrap());
    db.crash();
    standby.promote();
    assert_eq!(TestNode::alone(&standby).load("s").unwrap(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_that_is_paused_while_it_holds_locks_is_disconnected_and_removed() {
    let db = Postgres::start();
    let link = Link::to(&db);
    let (mut old, _) = take_all(join(&url_of(&[link.port]), 1), 1);
    old.commit(&append("s", 1, 0, 1)).unwrap();
    link.holds_sync.store(true, SeqCst);
    let commit = thread::spawn(move || old.commit(&append("s", 1, 1, 1)));
    db.wait_until("EXISTS (SELECT FROM pg_stat_activity WHERE backend_xid IS NOT NULL)");

    let new = TestNode::join(&db.url(), "http://new");
    assert_eq!((new.shards(), new.load("s").unwrap()), (ShardSet::ALL, 1));
    let error = commit.join().unwrap().unwrap_err();
    assert!(error.to_string().contains("administrator command"), "{error}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_old_primary_that_still_runs_renews_no_lease() {
    let db = Postgres::start();
    let standby = db.synchronous_standby();
    let old = TestNode::alone(&db);
    standby.promote();
    let new = TestNode::join(&standby.url(), "http://new");
    assert_eq!(new.shards(), ShardSet::ALL);
    assert!(!old.cluster.is_serving(), "two nodes answer for the same shards");
}
