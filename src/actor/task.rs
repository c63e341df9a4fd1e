//! The actor's loop: it applies each batch to the latest version of its series, and queues the
//! result for a commit.

use std::{collections::VecDeque, panic, sync::Arc};

use foldhash::HashMap;
use tokio::sync::mpsc::UnboundedReceiver;

use super::{
    Catalog,
    command::{
        ActorCommand, BatchResult, PutTarget, Responder, SeriesKey, StreamId, Write, WriteJob,
    },
    commit::{CommitOutcome, CommitQueue, Origin, Waiter},
    put::QueuedPut,
    scheduler::Scheduler,
};
use crate::{
    budget::{Budget, Reservation},
    metrics::Metrics,
    model::{Change, Error, Event, Reason, Record, Request, Result, SeriesId, SeriesName},
    series::{Applied, Headroom, Series, Session, Stored},
};

/// After this many commands the actor starts a commit, and lets other tasks run.
const COMMANDS_AT_ONCE: usize = 64;

pub(super) struct ActorTask {
    pub(super) catalog: Catalog,
    pub(super) commits: CommitQueue,
    pub(super) scheduler: Scheduler,
    pub(super) puts: VecDeque<QueuedPut>,
    streams: HashMap<StreamId, StreamState>,
    budget: Arc<Budget>,
    stopping: bool,
}

struct StreamState {
    key: SeriesKey,
    /// Away while a batch is applied, and gone for good after an error.
    session: Option<Session>,
    private: Option<Arc<Series>>,
    private_memory: Reservation,
    /// The stored series that the stream has seen.
    id: Option<SeriesId>,
    /// Shared with the responder of each batch that has arrived and has no response yet.
    in_flight: Arc<()>,
}

impl StreamState {
    /// If a stream has nothing in flight, all that it wrote or saw is on disk. Its queries then read
    /// the committed version, and so wait for no other stream's writes.
    fn read_committed(
        &mut self,
        catalog: &Catalog,
        requests: &mut Vec<Request>,
    ) -> Option<BatchResult> {
        let (SeriesKey::Stored(name), 0, 1) =
            (&self.key, requests.first()?.reading_count(), Arc::strong_count(&self.in_flight))
        else {
            return None;
        };
        let Stored { id, series, .. } = catalog.get(name).filter(|it| self.id == Some(it.id))?;
        let session = self.session.as_mut().filter(|_| Session::only_asks(series, requests))?;
        let requests = std::mem::take(requests);
        let Applied { replies, error, .. } =
            session.apply(&mut series.clone(), Some(*id), Headroom::default(), requests);
        self.session.take_if(|_| error.is_some());
        Some(BatchResult { replies, error, ..BatchResult::default() })
    }
}

impl ActorTask {
    pub(super) fn new(
        catalog: Catalog,
        commits: CommitQueue,
        scheduler: Scheduler,
        budget: Arc<Budget>,
        metrics: &Metrics,
    ) -> Self {
        metrics.series.set(catalog.len() as i64);
        Self {
            catalog,
            commits,
            scheduler,
            puts: VecDeque::new(),
            streams: HashMap::default(),
            budget,
            stopping: false,
        }
    }

    pub(super) async fn run(mut self, mut mailbox: UnboundedReceiver<ActorCommand>) -> Result<()> {
        for stored in self.catalog.iter() {
            self.scheduler.summarize(&SeriesKey::Stored(stored.name.clone()), &stored.series);
        }
        let mut commands = Vec::with_capacity(COMMANDS_AT_ONCE);
        loop {
            self.update_budget();
            mailbox.recv_many(&mut commands, COMMANDS_AT_ONCE).await;
            for command in commands.drain(..) {
                if let Some(ending) = self.handle(command) {
                    return ending;
                }
            }
            while self.commits.is_idle() && !self.puts.is_empty() {
                self.apply_puts();
                self.commits.start_commit();
            }
            self.commits.start_commit();
            if self.stopping {
                self.commits.close_if_idle();
            }
        }
    }

    /// Returns how the actor ends, if it does.
    fn handle(&mut self, command: ActorCommand) -> Option<Result<()>> {
        match command {
            ActorCommand::Attach(id, name, options, private_memory) => {
                let stream = StreamState {
                    key: name.map_or(SeriesKey::Private(id), SeriesKey::Stored),
                    session: Some(Session::new(options)),
                    private: None,
                    private_memory,
                    id: None,
                    in_flight: Arc::default(),
                };
                self.streams.insert(id, stream);
            }
            ActorCommand::Write(Write::Batch(id, mut requests, mut responder)) => {
                let stream = self.streams.get_mut(&id).expect("a stream attaches first");
                if let Some(result) = stream.read_committed(&self.catalog, &mut requests) {
                    responder.send(result);
                } else {
                    responder.in_flight = Some(stream.in_flight.clone());
                    self.write(Write::Batch(id, requests, responder));
                }
            }
            ActorCommand::Write(write) => self.write(write),
            ActorCommand::Put(put) => self.puts.push_back(put),
            ActorCommand::Read(read) => read(&self.catalog),
            ActorCommand::Compute(job) => self.scheduler.compute(job),
            ActorCommand::Applied(Ok(job)) => self.resume(*job),
            ActorCommand::Applied(Err(payload)) => panic::resume_unwind(payload),
            ActorCommand::Summarized(key) => self.summarize_again(&key),
            ActorCommand::Committed(result) => {
                self.finish_commit(result);
                // Other writes may have started the next commit, and must not keep these waiting.
                if !self.commits.is_idle() && !self.puts.is_empty() {
                    self.apply_puts();
                }
            }
            ActorCommand::WriterEnded(result) => return Some(result),
            ActorCommand::Stop => self.stopping = true,
        }
        None
    }

    /// Tells the budget what the stored series take, and returns how much more they may.
    pub(super) fn update_budget(&self) -> usize {
        let bytes = self.catalog.bytes().saturating_add_signed(self.commits.growth_bytes());
        self.budget.set_series_bytes(bytes)
    }

    pub(super) fn write(&mut self, write: Write) {
        let key = |write: &Write| match write {
            Write::Batch(stream, ..) | Write::Detach(stream) => self.streams[stream].key.clone(),
            Write::Single(PutTarget { name, .. }, ..) | Write::Delete(name, _) => {
                SeriesKey::Stored(name.clone())
            }
        };
        match self.scheduler.admit(write, key) {
            Some(Write::Batch(stream, requests, responder)) => {
                self.start(stream, requests, responder)
            }
            Some(Write::Single(target, requests, responder)) => {
                self.start_single(target, requests, responder)
            }
            Some(Write::Detach(stream)) => {
                if let Some(private) = self.streams.remove(&stream).and_then(|it| it.private) {
                    self.scheduler.free(private);
                }
            }
            Some(Write::Delete(name, responder)) => self.delete(name, responder),
            None => {}
        }
    }

    fn delete(&mut self, name: SeriesName, responder: Responder) {
        let result = match self.commits.latest(&self.catalog, &name) {
            Some(stored) => {
                let record = Record { series: stored.id, event: Event::Deleted };
                self.budget.add_replaced(stored.bytes());
                self.commits.push(name.clone(), None, stored.bytes(), [record]);
                BatchResult::default()
            }
            None => name.not_found().into(),
        };
        let waiter = Waiter { origin: Origin::Delete(name.clone()), responder, result };
        self.commits.respond_when_committed(&name, waiter);
    }

    fn start(&mut self, id: StreamId, requests: Vec<Request>, responder: Responder) {
        let stream = self.streams.get_mut(&id).expect("a stream attaches first");
        // The stream has an earlier error to end with.
        let Some(session) = stream.session.take() else { return };
        let SeriesKey::Stored(name) = &stream.key else {
            let (series, free_bytes) = (stream.private.take(), stream.private_memory.available());
            let job = WriteJob::new(
                stream.key.clone(),
                Some(id),
                session,
                series.unwrap_or_default(),
                responder,
            );
            return self.apply(job, free_bytes, requests);
        };
        let (name, seen) = (name.clone(), stream.id);
        let latest = self.commits.latest(&self.catalog, &name);
        if seen.is_some_and(|seen| Some(seen) != latest.map(|stored| stored.id)) {
            let result = Error::new(Reason::SeriesChanged, "the series was deleted").into();
            let waiter = Waiter { origin: Origin::Batch(Some(id)), responder, result };
            return self.commits.respond_when_committed(&name, waiter);
        }
        let job = self.stored_job(name, latest, Some(id), session, responder);
        self.apply(job, self.update_budget(), requests);
    }

    fn start_single(&mut self, target: PutTarget, requests: Vec<Request>, responder: Responder) {
        let latest = self.commits.latest(&self.catalog, &target.name);
        let job = match target.session(latest.is_none()) {
            Ok(session) => self.stored_job(target.name, latest, None, session, responder),
            Err(error) => return responder.send(error.into()),
        };
        self.apply(job, self.update_budget(), requests);
    }

    /// Makes `version` the latest. Without `base_bytes`, those of the one before, the series is new.
    pub(super) fn push(
        &mut self,
        version: Stored,
        base_bytes: Option<usize>,
        changes: Vec<Change>,
    ) {
        let (name, series) = (version.name.clone(), version.id);
        if version.series.lacks_summaries() {
            self.scheduler.summarize(&SeriesKey::Stored(name.clone()), &version.series);
        }
        let created = base_bytes.is_none().then(|| Event::Created(name.clone()));
        let events = created.into_iter().chain(changes.into_iter().map(Event::Changed));
        let records = events.map(|event| Record { series, event });
        self.commits.push(name, Some(version), base_bytes.unwrap_or(0), records);
    }

    fn stored_job(
        &self,
        name: SeriesName,
        latest: Option<&Stored>,
        stream: Option<StreamId>,
        session: Session,
        responder: Responder,
    ) -> WriteJob {
        let series = latest.map(|stored| stored.series.clone()).unwrap_or_default();
        WriteJob {
            id: Some(latest.map_or_else(|| SeriesId(fastrand::u64(..)), |stored| stored.id)),
            base_bytes: latest.map(Stored::bytes),
            rollbacks: (!self.commits.is_committed(&name)).then(|| self.commits.rollbacks()),
            ..WriteJob::new(SeriesKey::Stored(name), stream, session, series, responder)
        }
    }

    fn apply(&mut self, job: WriteJob, free_bytes: usize, requests: Vec<Request>) {
        let headroom = Headroom { series_bytes: job.series.heap_bytes() + free_bytes };
        if let Some(job) = self.scheduler.apply(job, headroom, requests) {
            self.install(job);
        }
    }

    /// Takes a job back from the pool, and goes on with the writes that waited for it.
    fn resume(&mut self, job: WriteJob) {
        let waiting = self.scheduler.unblock(&job.key);
        if job.rollbacks.is_some_and(|before| before != self.commits.rollbacks()) {
            job.responder.send(Error::disk_full().into());
        } else {
            // Only a job that is slow enough for the pool replaces much.
            self.budget.add_replaced(job.applied.replaced_bytes);
            self.install(job);
        }
        waiting.into_iter().for_each(|write| self.write(write));
    }

    fn install(&mut self, job: WriteJob) {
        let WriteJob { key, series, base_bytes, mut responder, .. } = job;
        let Applied { replies, changes, skipped, snapshot_bytes, error, .. } = job.applied;
        responder.memory.resize(responder.memory.bytes() + snapshot_bytes);
        if let Some(stream) = job.stream {
            let stream = self.streams.get_mut(&stream).expect("a detach waits for the job");
            stream.session = error.is_none().then_some(job.session);
            stream.id = job.id.filter(|_| series.len() > 0);
            if job.id.is_none() {
                stream.private_memory.resize(series.heap_bytes());
                stream.private = Some(series.clone());
                self.scheduler.summarize(&key, &series);
            }
        }
        let result = BatchResult { replies, skipped, error, ..BatchResult::default() };
        let (SeriesKey::Stored(name), Some(id)) = (key, job.id) else {
            return responder.send(result);
        };
        let waiter = Waiter { origin: Origin::Batch(job.stream), responder, result };
        if !changes.is_empty() {
            self.push(Stored { name: name.clone(), id, series }, base_bytes, changes);
        }
        self.commits.respond_when_committed(&name, waiter);
    }

    fn finish_commit(&mut self, result: Result<()>) {
        match self.commits.finish_commit(result, &mut self.catalog) {
            CommitOutcome::Committed(deleted) => {
                deleted.into_iter().for_each(|stored| self.scheduler.free(stored.series));
            }
            CommitOutcome::NotStored(streams, deletions) => {
                for stream in streams {
                    self.streams.entry(stream).and_modify(|stream| stream.session = None);
                }
                for (name, responder) in deletions {
                    self.write(Write::Delete(name, responder));
                }
                // At once, before another write joins them.
                self.commits.start_commit();
            }
        }
    }

    /// The series may have grown while its summaries were being built.
    fn summarize_again(&mut self, key: &SeriesKey) {
        self.scheduler.summarized(key);
        let series = match key {
            SeriesKey::Private(stream) => {
                self.streams.get(stream).and_then(|it| it.private.as_ref())
            }
            SeriesKey::Stored(name) => {
                self.commits.latest(&self.catalog, name).map(|it| &it.series)
            }
        };
        series.into_iter().for_each(|series| self.scheduler.summarize(key, series));
    }
}
