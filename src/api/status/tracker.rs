//! The task that keeps a board up to date, off the write path.
//!
//! A change to a few days is an update, from the readings that are in memory. Anything else is a
//! rebuild, which may need a load. Rebuilds run beside the updates, so that they delay no alert.

use std::{
    collections::VecDeque,
    ops::Range,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Weak},
    time::Duration,
};

use foldhash::HashMap;
use futures_util::FutureExt;
use tokio::{
    sync::{mpsc::UnboundedReceiver, oneshot},
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval, sleep_until},
};

use super::{Board, View};
use crate::{
    actor::{ALL_STAMPS, Handle, Touched},
    assess::{Bound, Moment, Norm, RunningYear},
    budget::{Budget, MemoryClass, Reservation},
    model::{Error, Reason, Result, SeriesName, Time},
    series::Excerpt,
};

/// Changes gather for this long, so that a series that is written all the time is updated less often.
const PAUSE: Duration = Duration::from_millis(20);
const UPDATES_PER_JOB: usize = 64;
const REBUILDS_PER_JOB: usize = 16;
const REBUILD_JOBS: usize = 2;
/// A series that could not be read is tried again after this long.
const RETRY_NANOS: i64 = 10_000_000_000;

/// Whose memory the statuses take.
pub(super) enum Payer {
    Server(Arc<Budget>),
    /// Only the series that the call sees are tracked, and it ends if it cannot pay for them.
    Call(View),
}

enum Charge {
    Server(Arc<Budget>),
    Call(Reservation),
}

pub(super) struct Tracker {
    source: Source,
    board: Weak<Board>,
    view: Option<View>,
    memory: Charge,
    changes: UnboundedReceiver<Touched>,
    /// The series that have a rule, or that could not be read.
    series: HashMap<SeriesName, Tracked>,
    bytes: usize,
    /// No series needs the clock before this instant.
    wakes_at: i64,
    pending: HashMap<SeriesName, Pending>,
    /// The series that are being rebuilt or wait for that, each with its [`Pending::round`].
    rebuilding: HashMap<SeriesName, u64>,
    queue: VecDeque<SeriesName>,
    jobs: JoinSet<Vec<(SeriesName, Result<Vec<RunningYear>>)>>,
    /// Rises with each request to catch up.
    round: u64,
    requests: VecDeque<(u64, oneshot::Sender<()>)>,
}

/// What statuses are made from. Cheap to clone.
#[derive(Clone)]
struct Source {
    actor: Handle,
    norms: Arc<[Arc<Norm>]>,
    /// Without it, the present.
    at: Option<Bound>,
}

struct Tracked {
    /// Empty if it could not be read.
    years: Vec<RunningYear>,
    wakes_at: i64,
}

#[derive(Clone)]
struct Pending {
    /// `None` if only time has passed.
    stamps: Option<Range<i64>>,
    /// The round of its oldest change.
    round: u64,
}

fn union(a: Option<Range<i64>>, b: Option<Range<i64>>) -> Option<Range<i64>> {
    a.into_iter().chain(b).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}

impl Tracker {
    pub(super) fn start(
        actor: Handle,
        norms: Vec<Arc<Norm>>,
        at: Option<Bound>,
        payer: Payer,
    ) -> Arc<Board> {
        let source = Source { actor, norms: norms.into(), at };
        let (board, requests) = Board::new(source.norms.clone());
        let (memory, view) = match payer {
            Payer::Server(budget) => (Charge::Server(budget), None),
            Payer::Call(view) => {
                (Charge::Call(view.caller.account().empty(MemoryClass::Retained)), Some(view))
            }
        };
        let tracker = Self {
            changes: source.actor.listen(),
            source,
            board: Arc::downgrade(&board),
            view,
            memory,
            series: HashMap::default(),
            bytes: 0,
            wakes_at: i64::MAX,
            pending: HashMap::default(),
            rebuilding: HashMap::default(),
            queue: VecDeque::new(),
            jobs: JoinSet::new(),
            round: 0,
            requests: VecDeque::new(),
        };
        tokio::spawn(tracker.run_to_end(requests));
        board
    }

    /// A board that is no longer kept up to date must say so, even after a panic.
    async fn run_to_end(mut self, mut requests: UnboundedReceiver<oneshot::Sender<()>>) {
        let ending = AssertUnwindSafe(self.run(&mut requests)).catch_unwind().await;
        let panicked = || Error::new(Reason::Internal, "the status failed; see the server's log");
        if let Some(board) = self.board.upgrade() {
            board.fail(
                ending.map_or_else(|_| panicked(), |it| it.err().unwrap_or_else(Error::stopping)),
            );
        }
    }

    async fn run(&mut self, requests: &mut UnboundedReceiver<oneshot::Sender<()>>) -> Result<()> {
        let (mut seconds, mut due) = (interval(Duration::from_secs(1)), None::<Instant>);
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let is_due = tokio::select! {
                touched = self.changes.recv() => {
                    self.note(&touched.ok_or_else(Error::stopping)?);
                    due.get_or_insert_with(|| Instant::now() + PAUSE);
                    false
                }
                request = requests.recv() => {
                    let Some(request) = request else { return Ok(()) };
                    self.note_changes();
                    self.requests.push_back((self.round, request));
                    self.round += 1;
                    true
                }
                Some(job) = self.jobs.join_next() => {
                    let rebuilt = job.unwrap_or_else(|error| panic::resume_unwind(error.into_panic()));
                    for (name, _) in &rebuilt {
                        self.rebuilding.remove(name);
                    }
                    self.post(rebuilt)?;
                    true
                }
                _ = seconds.tick(), if self.source.at.is_none() => self.note_time(),
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => true,
            };
            if is_due {
                self.update().await?;
                self.start_rebuilds();
                self.answer_requests();
                due = (!self.pending.is_empty()).then(|| Instant::now() + PAUSE);
            }
        }
    }

    fn note_changes(&mut self) {
        while let Ok(touched) = self.changes.try_recv() {
            self.note(&touched);
        }
    }

    fn note(&mut self, touched: &Touched) {
        for (name, stamps) in touched.iter() {
            let is_known = self.series.contains_key(name) || self.rebuilding.contains_key(name);
            let may_join =
                || *stamps == ALL_STAMPS && self.view.as_ref().is_none_or(|it| it.selects(name));
            if is_known || may_join() {
                let new = Pending { stamps: None, round: self.round };
                let pending = self.pending.entry(name.clone()).or_insert(new);
                pending.stamps = union(pending.stamps.take(), Some(stamps.clone()));
            }
        }
    }

    /// Tells whether the clock has closed a period of some series.
    fn note_time(&mut self) -> bool {
        let now = Time::now().nanos();
        if now < self.wakes_at {
            return false;
        }
        self.wakes_at = i64::MAX;
        for (name, tracked) in &self.series {
            if tracked.wakes_at <= now {
                self.pending
                    .entry(name.clone())
                    .or_insert(Pending { stamps: None, round: self.round });
            } else {
                self.wakes_at = self.wakes_at.min(tracked.wakes_at);
            }
        }
        true
    }

    async fn update(&mut self) -> Result<()> {
        let ready = self.pending.extract_if(|name, _| !self.rebuilding.contains_key(name));
        let mut ready = Vec::from_iter(ready);
        let is_new = |it: &mut (SeriesName, Pending)| {
            it.1.stamps == Some(ALL_STAMPS)
                || self.source.at.is_some()
                || self.series.get(&it.0).is_none_or(|tracked| tracked.years.is_empty())
        };
        for (name, pending) in Vec::from_iter(ready.extract_if(.., is_new)) {
            self.rebuild(name, pending.round);
        }
        for some in ready.chunks(UPDATES_PER_JOB) {
            let wanted = some.iter().map(|(name, _)| (name.clone(), Some(Time::MAX)));
            let excerpts = self.source.actor.in_memory(wanted.collect()).await?;
            // An excerpt may have later changes too, and must not be taken in without them.
            self.note_changes();
            let mut inputs = Vec::with_capacity(some.len());
            for ((name, pending), excerpt) in some.iter().zip(excerpts) {
                let later = self.pending.get(name).and_then(|later| later.stamps.clone());
                let stamps = union(pending.stamps.clone(), later);
                inputs.push((self.take(name), excerpt.and_then(Result::ok), stamps));
            }
            let update = move || {
                let each = inputs.into_iter().map(|(years, excerpt, stamps)| {
                    updated(years, &excerpt?, stamps.as_ref(), Time::now())
                });
                Vec::from_iter(each)
            };
            let mut done = Vec::with_capacity(some.len());
            for ((name, pending), years) in
                some.iter().zip(self.source.actor.compute(usize::MAX, update).await?)
            {
                match years {
                    Some(years) => done.push((name.clone(), Ok(years))),
                    None => self.rebuild(name.clone(), pending.round),
                }
            }
            self.post(done)?;
        }
        Ok(())
    }

    /// The board shows its last status until it is rebuilt.
    fn rebuild(&mut self, name: SeriesName, round: u64) {
        self.take(&name);
        self.rebuilding.insert(name.clone(), round);
        self.queue.push_back(name);
    }

    fn start_rebuilds(&mut self) {
        while self.jobs.len() < REBUILD_JOBS && !self.queue.is_empty() {
            let names = Vec::from_iter(self.queue.drain(..self.queue.len().min(REBUILDS_PER_JOB)));
            // The job will see whatever has changed while they waited.
            for name in &names {
                self.pending.remove(name);
            }
            let source = self.source.clone();
            self.jobs.spawn(async move {
                let mut rebuilt = Vec::with_capacity(names.len());
                for name in names {
                    let years = Error::unless_not_found(source.running_years(&name).await);
                    rebuilt.push((name, years.map(Option::unwrap_or_default)));
                }
                rebuilt
            });
        }
    }

    fn take(&mut self, name: &SeriesName) -> Vec<RunningYear> {
        let years = self.series.remove(name).map(|tracked| tracked.years).unwrap_or_default();
        self.bytes -= years.iter().map(RunningYear::heap_bytes).sum::<usize>();
        years
    }

    fn post(&mut self, results: Vec<(SeriesName, Result<Vec<RunningYear>>)>) -> Result<()> {
        let mut updates = Vec::with_capacity(results.len());
        for (name, result) in results {
            let statuses = result.as_ref().map_err(Error::clone);
            let statuses =
                statuses.map(|years| years.iter().map(|it| it.status().clone()).collect());
            let wakes_at = match &result {
                Ok(years) => years.iter().map(RunningYear::wakes_at).min(),
                Err(_) => Some(Time::now().nanos() + RETRY_NANOS),
            };
            if let Some(wakes_at) = wakes_at {
                let years = result.unwrap_or_default();
                self.bytes += years.iter().map(RunningYear::heap_bytes).sum::<usize>();
                self.wakes_at = self.wakes_at.min(wakes_at);
                self.series.insert(name.clone(), Tracked { years, wakes_at });
            }
            updates.push((name, statuses));
        }
        match &mut self.memory {
            Charge::Server(budget) => budget.set_status_bytes(self.bytes),
            Charge::Call(memory) => {
                memory.try_grow_to(self.bytes)?;
                memory.resize(self.bytes);
            }
        }
        self.board.upgrade().into_iter().for_each(|board| board.post(std::mem::take(&mut updates)));
        Ok(())
    }

    fn answer_requests(&mut self) {
        if self.requests.is_empty() {
            return;
        }
        let rounds =
            self.pending.values().map(|it| it.round).chain(self.rebuilding.values().copied());
        let oldest = rounds.min().unwrap_or(u64::MAX);
        while let Some((_, request)) = self.requests.pop_front_if(|(round, _)| *round < oldest) {
            request.send(()).ok();
        }
    }
}

/// `None` if the series has to be rebuilt.
fn updated(
    years: Vec<RunningYear>,
    excerpt: &Excerpt,
    stamps: Option<&Range<i64>>,
    now: Time,
) -> Option<Vec<RunningYear>> {
    let update = |year: RunningYear| {
        let is_enough = stamps != Some(&ALL_STAMPS)
            && year.needs(stamps, now).is_none_or(|from| excerpt.holds_since(from));
        is_enough.then(|| year.update(excerpt.as_shorter_series(), stamps, now))?
    };
    years.into_iter().map(update).collect()
}

impl Source {
    /// One for each norm that has a rule for the series.
    async fn running_years(&self, name: &SeriesName) -> Result<Vec<RunningYear>> {
        let mut excerpt = self.actor.snapshot_since(name.clone(), Time::MAX).await?;
        loop {
            let source = self.clone();
            let attempt = self.actor.compute(usize::MAX, move || source.work_out(&excerpt));
            match attempt.await? {
                Ok(years) => return Ok(years),
                Err(from) => excerpt = self.actor.snapshot_since(name.clone(), from).await?,
            }
        }
    }

    /// The error says from when on it needs the readings.
    fn work_out(&self, excerpt: &Excerpt) -> Result<Vec<RunningYear>, Time> {
        let stored = excerpt.as_shorter_series();
        let Some(metadata) = stored.series.metadata() else { return Ok(Vec::new()) };
        let moment =
            self.at.map_or(Moment::Now(Time::now()), |at| Moment::At(at.time_for(metadata)));
        let reach = |norm| RunningYear::reach(&stored.name, metadata, norm, moment.time());
        if let Some(from) = self.norms.iter().filter_map(reach).min()
            && !excerpt.holds_since(from)
        {
            return Err(from);
        }
        let years = self.norms.iter().filter_map(|norm| RunningYear::new(stored, norm, moment));
        let years = Vec::from_iter(years);
        // The last reading that counts may lie before the excerpt.
        let lacks_last = years.iter().any(|year| year.status().last.is_none());
        if lacks_last && excerpt.whole().is_none() { Err(Time::MIN) } else { Ok(years) }
    }
}
