//! Two actors on one store, with too little memory for their series, under failed commits and
//! takeovers. Clients check every answer against what they have had acknowledged.
//!
//! The seed fixes the faults and the requests. The order in which threads run is the system's.

use std::{collections::BTreeMap, time::Duration};

use super::*;
use crate::{
    model::{Metadata, Pattern, SeriesId, SeriesName, Shard, ShardSet},
    series::Stored,
    store::{Lease, Listed, Loader, RecordSink, ShardOwner, Snapshot},
};

const SERIES: usize = 12;
const ROUNDS: usize = 120;
/// Leaves the series 192 KiB.
const MEMORY_BYTES: usize = ((16 << 20) + (192 << 10)) / 2 * 3;

/// Stands for PostgreSQL.
struct Database {
    series: BTreeMap<SeriesName, (SeriesId, Vec<Record>)>,
    /// The node that owns every shard, and its lease.
    owner: (usize, Arc<Lease>),
    rng: Rng,
    /// Commits that met a full disk, that were stored or lost without an answer, and that were fenced.
    faults: [usize; 4],
}

#[derive(Clone)]
struct NodeStore(usize, Arc<Mutex<Database>>);

impl Store for NodeStore {
    fn commit(&mut self, records: &[Record]) -> Result<()> {
        let pause = self.1.lock().unwrap().rng.u64(..500);
        std::thread::sleep(Duration::from_micros(pause));
        let db = &mut *self.1.lock().unwrap();
        let is_fenced = db.owner.0 != self.0 || db.owner.1.is_revoked();
        let outcome = if is_fenced { 3 } else { [0, 0, 0, 1, 2, 9][db.rng.usize(..70).min(5)] };
        for record in records.iter().filter(|_| matches!(outcome, 1 | 9)) {
            if let Event::Created(name) = &record.event {
                let earlier = db.series.insert(name.clone(), (record.series, Vec::new()));
                assert!(earlier.is_none(), "{name} was created twice");
            }
            let mut all = db.series.values_mut();
            all.find(|(id, _)| *id == record.series).unwrap().1.push(record.clone());
        }
        db.faults.get_mut(outcome).into_iter().for_each(|count| *count += 1);
        match outcome {
            9 => return Ok(()),
            0 => return Err(Error::disk_full()),
            _ if is_fenced => {}
            _ => db.owner.1.revoke(),
        }
        Err(Error::new(Reason::Unavailable, "in doubt"))
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn loader(&self) -> Option<Arc<dyn Loader>> {
        Some(Arc::new(self.clone()))
    }
}

impl Loader for NodeStore {
    fn load(&self, name: &SeriesName, _: Option<SeriesId>, sink: RecordSink<'_>) -> Result<()> {
        let records = self.1.lock().unwrap().series[name].1.clone();
        std::thread::sleep(Duration::from_micros(200));
        records.into_iter().try_for_each(sink)
    }

    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        unreachable!("nobody makes a backup")
    }
}

/// Gives the shards to a node under a new lease. The old owner learns of that only by its lease, or
/// by a fenced commit.
fn take_over(db: &Mutex<Database>, nodes: &[Handle]) {
    let node = db.lock().unwrap().rng.usize(..nodes.len());
    if db.lock().unwrap().owner.0 == node {
        db.lock().unwrap().owner.1.revoke();
    }
    nodes[node].release(ShardSet::ALL);
    let (mut db, lease) = (db.lock().unwrap(), Arc::<Lease>::default());
    lease.renew(Lease::now() + Duration::from_hours(1));
    std::mem::replace(&mut db.owner, (node, lease.clone())).1.revoke();
    for shard in Shard::all() {
        let own = db.series.iter().filter(|(name, _)| Shard::of(name) == shard);
        let listed =
            own.map(|(name, (id, _))| Listed { name: name.clone(), id: *id, summary: None });
        nodes[node].gain(shard, Ok(listed.collect()), lease.clone());
    }
}

/// The only writer of one series. Its reading at an index never changes.
struct Sensor {
    name: SeriesName,
    is_timed: bool,
    acked: usize,
    sent: usize,
    rng: Rng,
}

impl Sensor {
    fn time(index: usize) -> Time {
        Time::from_nanos(index as i128 * 3_600_000_000_000).unwrap()
    }

    async fn write(&mut self, node: &Handle) -> Result<()> {
        let resent = self.rng.choice([0, 0, 0, 3, 200]).unwrap();
        let count = self.rng.choice([1, 1, 1, 1, 1, 30, 30, 30, 600]).unwrap();
        let indexes = self.acked.saturating_sub(resent)..self.acked + count;
        self.sent = self.sent.max(indexes.end);
        if self.is_timed {
            let options =
                SessionOptions { metadata: Some(Metadata::default().into()), ..Default::default() };
            let target = PutTarget { name: self.name.clone(), options, on_create: None };
            let (times, readings) = indexes.clone().map(|at| (Self::time(at), reading(at))).unzip();
            let batch =
                PutBatch { targets: vec![(target.into(), 0..indexes.len())], times, readings };
            assert!(node.put(&batch.into(), memory()).await?.is_empty());
        } else {
            let (stream, middle) =
                (node.open(self.name.as_str()), indexes.start + indexes.len() / 2);
            let halves =
                [indexes.start..middle, middle..indexes.end].map(|it| stream.call(burst(it)));
            for half in halves {
                half.await.error.map_or(Ok(()), Err)?;
            }
        }
        self.acked = indexes.end;
        Ok(())
    }

    async fn read(&mut self, node: &Handle) -> Result<()> {
        let len = if self.rng.bool() {
            let stored = Error::unless_not_found(node.snapshot(self.name.clone()).await)?;
            stored.map_or(0, |stored| self.check(&stored))
        } else {
            let pattern: Pattern = self.name.as_str().parse().unwrap();
            let (page, _) = node.page(ShardSet::ALL, pattern, |_| true, None, 1).await?;
            page.first().map_or(0, |summary| summary.len)
        };
        assert!((self.acked..=self.sent).contains(&len), "{len} after {} were acked", self.acked);
        // What was once seen must stay.
        self.acked = len;
        Ok(())
    }

    fn check(&self, Stored { series, .. }: &Stored) -> usize {
        let all = 0..series.len();
        assert!(series.readings(all.clone()).into_iter().eq(all.clone().map(reading)));
        assert!(!self.is_timed || series.times(all.clone()).into_iter().eq(all.map(Self::time)));
        series.len()
    }

    async fn run(mut self, nodes: Vec<Handle>) -> Self {
        let (mut done, mut node) = (0, 0);
        while done < ROUNDS {
            let result = match self.rng.u8(..4) {
                0 => self.read(&nodes[node]).await,
                _ => self.write(&nodes[node]).await,
            };
            done += usize::from(result.is_ok());
            if let Err(error) = result {
                assert!(error.reason().is_transient(), "{error}");
                node = self.rng.usize(..nodes.len());
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
        self
    }
}

async fn simulate(seed: u64) -> ([usize; 4], u64) {
    let (series, faults, owner) = Default::default();
    let db = Arc::new(Mutex::new(Database { series, owner, rng: Rng::with_seed(seed), faults }));
    let metrics = Arc::<Metrics>::default();
    let start = |node| {
        let (actor, handle) = Actor::new(Budget::new(MEMORY_BYTES), metrics.clone());
        (handle, tokio::spawn(actor.run(Catalog::default(), Box::new(NodeStore(node, db.clone())))))
    };
    let (nodes, actors): (Vec<_>, Vec<_>) = (0..2).map(start).unzip();

    let (running, is_running) = mpsc::channel::<()>();
    let (shared, owners) = (db.clone(), nodes.clone());
    let takeovers = tokio::task::spawn_blocking(move || {
        while is_running.recv_timeout(Duration::from_millis(2))
            != Err(mpsc::RecvTimeoutError::Disconnected)
        {
            let mut db = shared.lock().unwrap();
            if !db.owner.1.holds() || db.rng.u8(..20) == 0 {
                drop(db);
                take_over(&shared, &owners);
            }
        }
    });
    let sensors = (0..SERIES).map(|number| {
        let (name, rng) =
            (format!("s{number}").parse().unwrap(), Rng::with_seed(99 * seed + number as u64));
        Sensor { name, is_timed: number % 2 == 0, acked: 0, sent: 0, rng }.run(nodes.clone())
    });
    let sensors = JoinSet::from_iter(sensors).join_all().await;
    drop(running);
    takeovers.await.unwrap();
    for (node, actor) in nodes.iter().zip(actors) {
        node.stop();
        actor.await.unwrap().unwrap();
    }

    for sensor in sensors {
        let stored = cache::load(&NodeStore(0, db.clone()), &sensor.name, None).unwrap();
        assert!((sensor.acked..=sensor.sent).contains(&sensor.check(&stored)));
    }
    (db.lock().unwrap().faults, metrics.evictions.get())
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_acknowledged_is_lost_doubled_or_stale_under_evictions_and_takeovers() {
    let (mut faults, mut evictions) = ([0; 4], 0);
    // On a busy machine takeovers empty the memory more often, so it takes more seeds to fill it.
    for seed in 0..100 {
        let found = simulate(seed).await;
        faults = std::array::from_fn(|kind| faults[kind] + found.0[kind]);
        evictions += found.1;
        if seed >= 3 && faults.iter().all(|&count| count > 0) && evictions > 20 {
            return;
        }
    }
    panic!("the faults {faults:?} and {evictions} evictions are too few to show anything");
}
