mod simulation;

use std::sync::{Arc, Mutex, mpsc};

use fastrand::Rng;
use tokio::task::{JoinHandle, JoinSet};

use super::*;
use crate::{
    budget::{MemoryClass, Reservation},
    model::{
        Burst, BurstQuery, Decimal, Error, Event, OnConflict, Place, Position, Reading, Reason,
        Record, Reply, Request, SessionOptions, Time, WindowEnd,
    },
    series::Recovery,
    store::Volatile,
};

/// A store whose commits do what a closure says.
struct Scripted<F>(F);

impl<F: FnMut(&[Record]) -> Result<()> + Send> Store for Scripted<F> {
    fn commit(&mut self, records: &[Record]) -> Result<()> {
        self.0(records)
    }
}

fn start(
    store: impl Store + 'static,
) -> (Handle, JoinHandle<Result<()>>, Arc<Metrics>, Arc<Budget>) {
    let (metrics, budget) = (Arc::<Metrics>::default(), Budget::new(1 << 30));
    let (actor, handle) = Actor::new(budget.clone(), metrics.clone());
    (handle, tokio::spawn(actor.run(Catalog::default(), Box::new(store))), metrics, budget)
}

fn memory() -> Reservation {
    Budget::new(1 << 30).open_account().empty(MemoryClass::Transient)
}

impl Handle {
    fn open(&self, name: &str) -> StreamHandle {
        let account = Budget::new(1 << 30).open_account();
        self.attach(name.parse().ok(), SessionOptions::default(), &account)
    }
}

impl StreamHandle {
    fn call(&self, requests: Vec<Request>) -> impl Future<Output = BatchResult> + use<> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        self.send(requests, memory(), sender);
        BatchResult::receive(receiver)
    }
}

fn reading(index: usize) -> Reading {
    Decimal::from_scaled((index % 1_000) as i64, 0).unwrap().into()
}

fn burst(indexes: std::ops::Range<usize>) -> Vec<Request> {
    let place = Place::From(Position::new(indexes.start as i64 + 1).unwrap());
    vec![Request::Burst(
        Burst { readings: indexes.map(reading).collect(), place, ..Burst::default() }.into(),
    )]
}

/// Sends ahead, and after a refusal goes back to the last ack. Returns how many refusals it met.
async fn write_through_refusals(handle: Handle, name: &str, len: usize, mut rng: Rng) -> usize {
    let (mut acked, mut refusals) = (0, 0);
    while acked < len {
        let stream = handle.open(name);
        let (mut next, mut pending) = (acked, Vec::new());
        while next < len && pending.len() < 4 {
            let end = len.min(next + rng.choice([1, 40, 5_000]).unwrap());
            pending.push(stream.call(burst(next..end)));
            next = end;
            tokio::task::yield_now().await;
        }
        for pending in pending {
            match pending.await {
                BatchResult { error: Some(error), .. } => {
                    assert_eq!(error.reason(), Reason::DiskFull, "{error}");
                    refusals += 1;
                    break;
                }
                BatchResult { replies, .. } => match replies.answer(&mut 0)[..] {
                    [Reply::Ack { last_position, .. }] => acked = last_position,
                    ref other => panic!("expected an ack, got {other:?}"),
                },
            }
            assert!(handle.snapshot(name.parse().unwrap()).await.unwrap().series.len() >= acked);
        }
    }
    refusals
}

#[tokio::test(flavor = "multi_thread")]
async fn commits_that_find_the_disk_full_are_undone_with_all_that_built_on_them() {
    const LEN: usize = 100_000;
    let log = Arc::new(Mutex::new(Recovery::default()));
    let (disk, mut rng) = (log.clone(), Rng::with_seed(1));
    let (handle, actor, metrics, budget) = start(Scripted(move |records: &[Record]| {
        std::thread::sleep(std::time::Duration::from_micros(rng.u64(0..2_000)));
        if rng.u32(..3) == 0 {
            return Err(Error::disk_full());
        }
        records.iter().try_for_each(|record| disk.lock().unwrap().apply(record.clone()))
    }));
    let writers = (0..).zip(["a", "a", "b", "c"]);
    let writers = writers.map(|(seed, name)| {
        write_through_refusals(handle.clone(), name, LEN, Rng::with_seed(seed))
    });
    assert!(JoinSet::from_iter(writers).join_all().await.iter().sum::<usize>() > 10);

    let on_disk = std::mem::take(&mut *log.lock().unwrap()).finish();
    for stored in handle.everything().await.unwrap().unwrap().iter().chain(on_disk.values()) {
        assert!(
            stored.series.readings(0..stored.series.len()).into_iter().eq((0..LEN).map(reading))
        );
    }
    assert_eq!((on_disk.len(), metrics.readings.get()), (3, 3 * LEN as u64));
    for name in on_disk.keys() {
        while handle.delete(name.clone(), memory()).await.is_err() {}
    }
    handle.stop();
    actor.await.unwrap().unwrap();
    assert!(handle.everything().await.is_err());
    assert_eq!(budget.usage().series, 0);
}

#[tokio::test]
async fn writes_that_gather_during_a_commit_share_the_next() {
    let ((entered, entries), (release, released)) = (mpsc::channel(), mpsc::channel());
    let (handle, ..) = start(Scripted(move |records: &[Record]| {
        entered.send(records.len()).unwrap();
        released.recv().map_err(|_| Error::stopping())
    }));
    let (stream, mut pending) = (handle.open("s"), Vec::new());
    for index in 0..51 {
        pending.push(stream.call(burst(index..index + 1)));
        assert!(handle.everything().await.unwrap().unwrap().is_empty());
    }
    (0..2).for_each(|_| release.send(()).unwrap());
    assert!(pending.pop().unwrap().await.error.is_none());
    assert_eq!(entries.try_iter().collect::<Vec<_>>(), [2, 50]);
}

#[tokio::test]
async fn a_query_waits_for_the_commits_of_its_own_stream_only() {
    let (release, released) = mpsc::channel();
    let (handle, ..) = start(Scripted(move |_: &[Record]| released.recv().unwrap()));
    let attach = || handle.open("s");
    let (writer, watcher) = (attach(), attach());
    let ask = |end| vec![Request::Query(100, end)];
    let seen = |response: BatchResult| match response.replies.answer(&mut 0)[..] {
        [Reply::Answer { last_position, .. }] => Ok(last_position),
        _ => Err(response.error.unwrap().reason()),
    };
    release.send(Ok(())).unwrap();
    writer.call(burst(0..3)).await;
    watcher.call(vec![Request::Length]).await;

    drop(writer.call(burst(3..5)));
    let own = writer.call(ask(WindowEnd::Latest));
    assert_eq!(seen(watcher.call(ask(WindowEnd::Latest)).await), Ok(3));
    // Once it has asked for more, a stream never goes back to less.
    let ahead = watcher.call(ask(WindowEnd::After(5)));
    let behind_it = watcher.call(ask(WindowEnd::Latest));
    release.send(Ok(())).unwrap();
    assert_eq!([own.await, ahead.await, behind_it.await].map(seen), [Ok(5); 3]);

    let refused = writer.call(burst(5..6));
    let meanwhile = watcher.call(ask(WindowEnd::Latest)).await;
    release.send(Err(Error::disk_full())).unwrap();
    assert_eq!([refused.await, meanwhile].map(seen), [Err(Reason::DiskFull), Ok(5)]);
    assert_eq!(seen(watcher.call(ask(WindowEnd::Latest)).await), Ok(5));
}

#[tokio::test]
async fn no_write_waits_for_a_query() {
    let (handle, ..) = start(Volatile);
    let (mut releases, mut batches) = (Vec::new(), JoinSet::new());
    for _ in 0..2 * scheduler::cores() {
        let ((release, released), handle) = (mpsc::channel::<()>(), handle.clone());
        batches
            .spawn(async move { handle.compute(usize::MAX, move || released.recv().ok()).await });
        releases.push(release);
    }
    tokio::task::yield_now().await;
    let stream = handle.open("s");
    let reader = handle.open("s");
    for indexes in [0..1, 1..20_000] {
        let queries = vec![BurstQuery { k: 9, readings_before: 0 }; 200_000];
        let queries = Burst { queries, readings: vec![reading(0)], ..Burst::default() };
        // The actor is done with the batch, although no thread is free to answer its queries.
        let unanswered = reader.call(vec![Request::Burst(queries.into())]).await;
        assert_eq!(unanswered.replies.query_count(), 200_000);
        let write = Burst { readings: indexes.map(reading).collect(), ..Burst::default() };
        assert!(stream.call(vec![Request::Burst(write.into())]).await.error.is_none());
    }
    assert!(batches.try_join_next().is_none());
    drop(releases);
    assert!(batches.join_all().await.iter().all(Result::is_ok));
}

#[tokio::test]
async fn a_deletion_that_shares_a_failed_commit_is_tried_again_alone() {
    let (release, released) = mpsc::channel();
    let (handle, ..) = start(Scripted(move |records: &[Record]| {
        let only_deletes = records.iter().all(|record| record.event == Event::Deleted);
        let is_full = !only_deletes && released.recv().unwrap();
        if is_full { Err(Error::disk_full()) } else { Ok(()) }
    }));
    let (old, writer) = (handle.open("old"), handle.open("new"));
    [false, true].into_iter().for_each(|is_full| release.send(is_full).unwrap());
    old.call(burst(0..1)).await;
    let (refused, deleted) =
        tokio::join!(writer.call(burst(0..1)), handle.delete("old".parse().unwrap(), memory()));
    assert_eq!(refused.error.unwrap().reason(), Reason::DiskFull);
    assert!(deleted.is_ok() && handle.everything().await.unwrap().unwrap().is_empty());
}

#[tokio::test]
async fn puts_that_wait_for_a_commit_are_applied_together_and_answered_apart() {
    let ((entered, entries), (release, released)) = (mpsc::channel(), mpsc::channel());
    let (handle, ..) = start(Scripted(move |records: &[Record]| {
        entered.send(records.len()).unwrap();
        released.recv().map_err(|_| Error::stopping())
    }));
    let put = |readings: &[(i128, usize)]| {
        let options = SessionOptions { on_conflict: OnConflict::Skip, ..SessionOptions::default() };
        let target = PutTarget { name: "s".parse().unwrap(), options, on_create: None };
        let batch = PutBatch {
            targets: vec![(target.into(), 0..readings.len())],
            times: readings.iter().map(|it| Time::from_nanos(it.0).unwrap()).collect(),
            readings: readings.iter().map(|it| reading(it.1)).collect(),
        };
        let skipped = handle.put(&batch.into(), memory());
        async { Vec::from_iter(skipped.await.unwrap().into_iter().map(|it| it.0)) }
    };
    let first = put(&[(1, 1)]);
    assert!(handle.everything().await.unwrap().unwrap().is_empty());
    let (second, third) = (put(&[(3, 3), (1, 9)]), put(&[(2, 2), (4, 4), (3, 9)]));
    assert!(handle.everything().await.unwrap().unwrap().is_empty());
    (0..2).for_each(|_| release.send(()).unwrap());
    assert_eq!([first.await, second.await, third.await], [vec![], vec![1], vec![2]]);
    assert_eq!(entries.try_iter().last(), Some(1));
    let series = handle.snapshot("s".parse().unwrap()).await.unwrap().series;
    assert_eq!(series.readings(0..series.len()), [1, 2, 3, 4].map(reading));
}
