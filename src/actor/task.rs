//! The actor's loop: it applies each batch to the latest version of its series, and queues the
//! result for a commit.

use std::{collections::HashMap, panic, sync::Arc};

use tokio::sync::mpsc::UnboundedReceiver;

use super::{
    Catalog,
    command::{BatchResult, Command, Responder, SeriesKey, StreamId, Write, WriteJob},
    commit::{CommitOutcome, CommitQueue, Origin, Waiter},
    scheduler::Scheduler,
};
use crate::{
    budget::{Budget, Reservation},
    metrics::Metrics,
    model::{Error, Event, Reason, Record, Request, Result, SeriesId, SeriesName},
    series::{Applied, Headroom, Series, Session, Stored},
};

/// After this many commands the actor starts a commit, and lets other tasks run.
const COMMANDS_AT_ONCE: usize = 64;

pub(super) struct ActorTask {
    catalog: Catalog,
    commits: CommitQueue,
    scheduler: Scheduler,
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
        Some(BatchResult { replies, error, memory: None })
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
        Self { catalog, commits, scheduler, streams: HashMap::new(), budget, stopping: false }
    }

    pub(super) async fn run(mut self, mut mailbox: UnboundedReceiver<Command>) -> Result<()> {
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
            self.commits.start_commit();
            if self.stopping {
                self.commits.close_if_idle();
            }
        }
    }

    /// Returns how the actor ends, if it does.
    fn handle(&mut self, command: Command) -> Option<Result<()>> {
        match command {
            Command::Attach(id, name, options, private_memory) => {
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
            Command::Write(Write::Batch(id, mut requests, mut responder)) => {
                let stream = self.streams.get_mut(&id).expect("a stream attaches first");
                if let Some(result) = stream.read_committed(&self.catalog, &mut requests) {
                    responder.send(result);
                } else {
                    responder.in_flight = Some(stream.in_flight.clone());
                    self.write(Write::Batch(id, requests, responder));
                }
            }
            Command::Write(write) => self.write(write),
            Command::Read(read) => read(&self.catalog),
            Command::Compute(job) => self.scheduler.compute(job),
            Command::Applied(Ok(job)) => self.resume(*job),
            Command::Applied(Err(payload)) => panic::resume_unwind(payload),
            Command::Summarized(key) => self.summarize_again(&key),
            Command::Committed(result) => self.finish_commit(result),
            Command::WriterEnded(result) => return Some(result),
            Command::Stop => self.stopping = true,
        }
        None
    }

    /// Tells the budget what the stored series take, and returns how much more they may.
    fn update_budget(&self) -> usize {
        let bytes = self.catalog.bytes().saturating_add_signed(self.commits.growth_bytes());
        self.budget.set_series_bytes(bytes)
    }

    fn write(&mut self, write: Write) {
        let key = |write: &Write| match write {
            Write::Batch(stream, ..) | Write::Detach(stream) => self.streams[stream].key.clone(),
            Write::Delete(name, _) => SeriesKey::Stored(name.clone()),
        };
        match self.scheduler.admit(write, key) {
            Some(Write::Batch(stream, requests, responder)) => {
                self.start(stream, requests, responder)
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
                self.commits.push(name.clone(), None, stored.bytes(), [record]);
                BatchResult::default()
            }
            None => name.not_found().into(),
        };
        let waiter = Waiter { origin: Origin::Delete(name.clone()), responder, result };
        self.commits.respond_when_committed(&name, waiter);
    }

    fn start(&mut self, stream_id: StreamId, requests: Vec<Request>, responder: Responder) {
        let mut free_bytes = self.update_budget();
        let stream = self.streams.get_mut(&stream_id).expect("a stream attaches first");
        // The stream has an earlier error to end with.
        let Some(session) = stream.session.take() else { return };
        let (series, id, base_bytes, rollbacks) = match &stream.key {
            SeriesKey::Private(_) => {
                free_bytes = stream.private_memory.available();
                (stream.private.take(), None, None, None)
            }
            SeriesKey::Stored(name) => {
                let latest = self.commits.latest(&self.catalog, name);
                if stream.id.is_some_and(|seen| Some(seen) != latest.map(|stored| stored.id)) {
                    let result = Error::new(Reason::SeriesChanged, "the series was deleted").into();
                    let waiter = Waiter { origin: Origin::Stream(stream_id), responder, result };
                    return self.commits.respond_when_committed(name, waiter);
                }
                let id = latest.map_or_else(|| SeriesId(fastrand::u64(..)), |stored| stored.id);
                let rollbacks =
                    (!self.commits.is_committed(name)).then(|| self.commits.rollbacks());
                (latest.map(|it| it.series.clone()), Some(id), latest.map(Stored::bytes), rollbacks)
            }
        };
        let (series, applied) = (series.unwrap_or_default(), Applied::default());
        let headroom = Headroom { series_bytes: series.heap_bytes() + free_bytes };
        let job = WriteJob {
            stream: stream_id,
            session,
            series,
            id,
            base_bytes,
            rollbacks,
            applied,
            responder,
        };
        if let Some(job) = self.scheduler.apply(&stream.key, job, headroom, requests) {
            self.install(job);
        }
    }

    /// Takes a job back from the pool, and goes on with the writes that waited for it.
    fn resume(&mut self, job: WriteJob) {
        let waiting = self.scheduler.unblock(&self.streams[&job.stream].key);
        if job.rollbacks.is_some_and(|before| before != self.commits.rollbacks()) {
            job.responder.send(Error::disk_full().into());
        } else {
            self.install(job);
        }
        waiting.into_iter().for_each(|write| self.write(write));
    }

    fn install(&mut self, job: WriteJob) {
        let WriteJob { series, base_bytes, mut responder, .. } = job;
        let Applied { replies, changes, snapshot_bytes, error } = job.applied;
        responder.memory.resize(responder.memory.bytes() + snapshot_bytes);
        let stream = self.streams.get_mut(&job.stream).expect("a detach waits for the job");
        stream.session = error.is_none().then_some(job.session);
        stream.id = job.id.filter(|_| series.len() > 0);
        self.scheduler.summarize(&stream.key, &series);
        let result = BatchResult { replies, error, memory: None };

        let (SeriesKey::Stored(name), Some(id)) = (&stream.key, job.id) else {
            stream.private_memory.resize(series.heap_bytes());
            stream.private = Some(series);
            return responder.send(result);
        };
        if !changes.is_empty() {
            let created = base_bytes.is_none().then(|| Event::Created(name.clone()));
            let events = created.into_iter().chain(changes.into_iter().map(Event::Changed));
            let records = events.map(|event| Record { series: id, event });
            let version = Stored { name: name.clone(), id, series };
            self.commits.push(name.clone(), Some(version), base_bytes.unwrap_or(0), records);
        }
        let waiter = Waiter { origin: Origin::Stream(job.stream), responder, result };
        self.commits.respond_when_committed(name, waiter);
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
