//! Applies each batch to the latest version of its series, and queues the result for a commit.

use std::sync::Arc;

use super::{
    command::{BatchResult, Need, PutTarget, Responder, SeriesKey, StreamId, Write, WriteJob},
    commit::{Origin, Waiter},
    task::ActorTask,
};
use crate::{
    budget::Reservation,
    model::{Error, Event, Reason, Record, Request, SeriesId, SeriesName, SessionOptions},
    series::{Applied, Headroom, Held, Session, Stored, Version},
};

const ATTACHED: &str = "a stream attaches first, and its detach waits for its batches";

pub(super) struct StreamState {
    key: SeriesKey,
    /// Away while a batch is applied, and gone for good after an error.
    session: Option<Session>,
    private: Option<Held>,
    private_memory: Reservation,
    /// The stored series that the stream has seen.
    id: Option<SeriesId>,
    /// Shared with the responder of each batch that has arrived and has no response yet.
    in_flight: Arc<()>,
}

impl StreamState {
    pub(super) fn new(key: SeriesKey, options: SessionOptions, memory: Reservation) -> Self {
        let (session, (private, id, in_flight)) = (Some(Session::new(options)), Default::default());
        Self { key, session, private, private_memory: memory, id, in_flight }
    }
}

impl ActorTask {
    /// Takes a write from the mailbox.
    pub(super) fn receive(&mut self, write: Write) {
        match write {
            Write::Batch(id, mut requests, mut responder) => {
                if let Some(result) = self.ask_committed(id, &mut requests) {
                    return responder.send(result);
                }
                responder.in_flight = Some(self.streams[&id].in_flight.clone());
                self.write(Write::Batch(id, requests, responder));
            }
            Write::Fetch(name, need, sender) => match self.committed(&name, need) {
                Some(version) => drop(sender.send(version)),
                None => self.write(Write::Fetch(name, need, sender)),
            },
            write => self.write(write),
        }
    }

    /// If a stream has nothing in flight, all that it wrote or saw is on disk. Its queries then read
    /// the committed version, and so wait for no other stream's writes.
    fn ask_committed(&mut self, id: StreamId, requests: &mut Vec<Request>) -> Option<BatchResult> {
        let stream = &self.streams[&id];
        let (SeriesKey::Stored(name), 0, 1) =
            (&stream.key, requests.first()?.reading_count(), Arc::strong_count(&stream.in_flight))
        else {
            return None;
        };
        let Stored { id: series_id, mut series, .. } =
            self.committed(&name.clone(), Need::Whole)?.ok()?.whole()?;
        let stream = self.streams.get_mut(&id).filter(|it| it.id == Some(series_id))?;
        let session = stream.session.as_mut().filter(|_| Session::only_asks(&series, requests))?;
        let requests = std::mem::take(requests);
        let Applied { replies, error, .. } =
            session.apply(&mut series, Some(series_id), Headroom::default(), requests);
        stream.session.take_if(|_| error.is_some());
        Some(BatchResult { replies, error, ..BatchResult::default() })
    }

    /// Runs it, or makes it wait its turn.
    pub(super) fn write(&mut self, write: Write) {
        let key = match &write {
            Write::Batch(stream, ..) | Write::Detach(stream) => self.streams[stream].key.clone(),
            Write::Single(target, ..) => SeriesKey::Stored(target.name.clone()),
            Write::Delete(name, _) | Write::Fetch(name, ..) => SeriesKey::Stored(name.clone()),
        };
        let write = match (self.scheduler.admit(write, &key), key) {
            // The stream has an earlier error to end with.
            (Some(Write::Batch(stream, ..)), _) if self.streams[&stream].session.is_none() => None,
            (write @ Some(Write::Detach(_)), _) | (write, SeriesKey::Private(_)) => write,
            (write, SeriesKey::Stored(name)) => write.and_then(|it| self.when_ready(name, it)),
        };
        match write {
            Some(Write::Batch(stream, requests, responder)) => {
                self.start(stream, requests, responder)
            }
            Some(Write::Single(target, requests, responder)) => {
                self.start_single(&target, requests, responder)
            }
            Some(Write::Detach(stream)) => {
                if let Some(private) = self.streams.remove(&stream).and_then(|it| it.private) {
                    self.scheduler.free(private);
                }
            }
            Some(Write::Delete(name, responder)) => self.delete(name, responder),
            Some(Write::Fetch(name, need, sender)) => {
                sender.send(self.committed(&name, need).expect("it is ready")).ok();
            }
            None => {}
        }
    }

    pub(super) fn refuse(&mut self, write: Write, error: Error) {
        match write {
            Write::Batch(stream, _, responder) => {
                self.end_stream(stream);
                responder.send(error.into());
            }
            Write::Single(.., responder) | Write::Delete(_, responder) => {
                responder.send(error.into());
            }
            Write::Fetch(.., sender) => drop(sender.send(Err(error))),
            Write::Detach(_) => unreachable!("it needs nothing"),
        }
    }

    /// None of its later batches is applied.
    pub(super) fn end_stream(&mut self, stream: StreamId) {
        self.streams.entry(stream).and_modify(|stream| stream.session = None);
    }

    fn delete(&mut self, name: SeriesName, responder: Responder) {
        let result = match self.commits.latest(&self.catalog, &name) {
            Some(latest) => {
                let record = Record { series: latest.id, event: Event::Deleted };
                self.budget.add_replaced(latest.held.map_or(0, Held::heap_bytes));
                self.commits.push(&self.catalog, name.clone(), None, [record]);
                BatchResult::default()
            }
            None => name.not_found().into(),
        };
        let waiter = Waiter { origin: Origin::Delete(name.clone()), responder, result };
        self.commits.respond_when_committed(&name, waiter);
    }

    fn start(&mut self, id: StreamId, requests: Vec<Request>, responder: Responder) {
        let stream = self.streams.get_mut(&id).expect(ATTACHED);
        let session = stream.session.take().expect("the stream has not ended");
        let SeriesKey::Stored(name) = &stream.key else {
            let (held, free_bytes) = (stream.private.take(), stream.private_memory.available());
            let held = held.unwrap_or_default();
            let job = WriteJob::new(stream.key.clone(), Some(id), session, held, responder);
            return self.apply(job, free_bytes, requests);
        };
        let (name, seen) = (name.clone(), stream.id);
        let job = self.stored_job(name.clone(), Some(id), session, responder);
        if seen.is_some() && seen != job.id {
            let result = Error::new(Reason::SeriesChanged, "the series was deleted").into();
            let waiter =
                Waiter { origin: Origin::Batch(Some(id)), responder: job.responder, result };
            return self.commits.respond_when_committed(&name, waiter);
        }
        self.apply(job, self.update_budget(), requests);
    }

    fn start_single(&mut self, target: &PutTarget, requests: Vec<Request>, responder: Responder) {
        let is_new = self.commits.latest(&self.catalog, &target.name).is_none();
        let job = match target.session(is_new) {
            Ok(session) => self.stored_job(target.name.clone(), None, session, responder),
            Err(error) => return responder.send(error.into()),
        };
        self.apply(job, self.update_budget(), requests);
    }

    fn stored_job(
        &self,
        name: SeriesName,
        stream: Option<StreamId>,
        session: Session,
        responder: Responder,
    ) -> WriteJob {
        let latest = self.commits.latest(&self.catalog, &name);
        let held = latest.map(|it| it.held.expect("it is ready").clone()).unwrap_or_default();
        WriteJob {
            id: Some(latest.map_or_else(|| SeriesId(fastrand::u64(..)), |latest| latest.id)),
            is_new: latest.is_none(),
            rollbacks: (!self.commits.is_committed(&name)).then(|| self.commits.rollbacks()),
            epoch: self.ownership.epoch(&name),
            ..WriteJob::new(SeriesKey::Stored(name), stream, session, held, responder)
        }
    }

    fn apply(&mut self, job: WriteJob, free_bytes: usize, requests: Vec<Request>) {
        let headroom = Headroom { series_bytes: job.held.heap_bytes() + free_bytes };
        if let Some(job) = self.scheduler.apply(job, headroom, requests) {
            self.install(job);
        }
    }

    /// Takes a job back from the pool, and goes on with the writes that waited for it.
    pub(super) fn resume(&mut self, job: WriteJob) {
        let key = job.key.clone();
        if matches!(&key, SeriesKey::Stored(name) if job.epoch != self.ownership.epoch(name)) {
            job.responder.send(Error::moved().into());
        } else if job.rollbacks.is_some_and(|before| before != self.commits.rollbacks()) {
            job.responder.send(Error::disk_full().into());
        } else {
            // Only a job that is slow enough for the pool replaces much.
            self.budget.add_replaced(job.applied.replaced_bytes);
            self.install(job);
        }
        self.unblock(&key);
    }

    fn install(&mut self, job: WriteJob) {
        let WriteJob { key, held, mut responder, .. } = job;
        let Applied { replies, changes, skipped, snapshot_bytes, error, .. } = job.applied;
        responder.memory.resize(responder.memory.bytes() + snapshot_bytes);
        self.scheduler.summarize(&key, &held);
        if let Some(stream) = job.stream {
            let stream = self.streams.get_mut(&stream).expect(ATTACHED);
            stream.session = error.is_none().then_some(job.session);
            stream.id = job.id.filter(|_| held.len() > 0);
            if job.id.is_none() {
                stream.private_memory.resize(held.heap_bytes());
                stream.private = Some(held.clone());
            }
        }
        let result = BatchResult { replies, skipped, error, ..BatchResult::default() };
        let (SeriesKey::Stored(name), Some(id)) = (key, job.id) else {
            return responder.send(result);
        };
        if !changes.is_empty() {
            let created = job.is_new.then(|| Event::Created(name.clone()));
            let events = created.into_iter().chain(changes.into_iter().map(Event::Changed));
            let records = events.map(|event| Record { series: id, event });
            let version = Version { name: name.clone(), id, held };
            self.commits.push(&self.catalog, name.clone(), Some(version), records);
        }
        let waiter = Waiter { origin: Origin::Batch(job.stream), responder, result };
        self.commits.respond_when_committed(&name, waiter);
    }

    /// The series may have grown while its summaries were being built.
    pub(super) fn summarize_again(&mut self, key: &SeriesKey) {
        self.scheduler.summarized(key);
        let held = match key {
            SeriesKey::Private(stream) => {
                self.streams.get(stream).and_then(|it| it.private.as_ref())
            }
            SeriesKey::Stored(name) => {
                self.commits.latest(&self.catalog, name).and_then(|it| it.held)
            }
        };
        held.into_iter().for_each(|held| self.scheduler.summarize(key, held));
    }
}
