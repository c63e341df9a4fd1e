//! The actor's loop.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    panic::{self, AssertUnwindSafe},
    sync::Arc,
};

use tokio::sync::mpsc::UnboundedReceiver;

use super::{
    Catalog,
    command::{Command, Lane, Mailbox, Replier, Response, Run, StreamId, Write},
    ledger::{Ledger, Parked, bytes_of},
    pool::Pool,
};
use crate::{
    metrics::Metrics,
    model::{
        Error, Event, Reason, Record, Request, Result, SeriesId, SeriesName,
        limits::{self, Memory},
    },
    series::{Outcome, Room, Series, Session, Stored},
};

/// After this many commands the actor starts a commit, and lets other tasks run.
const COMMANDS_PER_TURN: usize = 64;

pub(super) struct Task {
    ledger: Ledger,
    streams: HashMap<StreamId, Stream>,
    /// The series whose next version the pool is working out, with the writes that wait for it.
    busy: HashMap<Lane, VecDeque<Write>>,
    summarizing: HashSet<Lane>,
    /// The memory of the streams and their private series.
    stream_bytes: usize,
    budget_bytes: usize,
    /// Apart, so that a sensor's backlog does not queue behind analysts' batches.
    reads: Pool,
    writes: Pool,
    upkeep: Pool,
    stopping: bool,
    mailbox: Mailbox,
    metrics: Arc<Metrics>,
}

struct Stream {
    lane: Lane,
    /// Away while the requests run, and gone for good after an error.
    session: Option<Session>,
    private: Option<Arc<Series>>,
    /// The stored series that the stream has seen.
    id: Option<SeriesId>,
    /// Shared with the replier of each hand-over that has arrived and is not yet answered.
    debt: Arc<()>,
}

impl Stream {
    /// Answers quick queries from what is on disk, so that they wait for no other stream's writes.
    /// That is only right if nothing is owed: all that the stream wrote or saw is then on disk.
    fn answer_from(&mut self, catalog: &Catalog, requests: &[Request]) -> Option<Response> {
        let (Lane::Stored(name), [Request::Query(..), ..], 1) =
            (&self.lane, requests, Arc::strong_count(&self.debt))
        else {
            return None;
        };
        let Stored { id, series, .. } = catalog.get(name).filter(|it| self.id == Some(it.id))?;
        let fits = Session::only_asks(series, requests) && !Session::is_heavy(series, requests);
        let session = self.session.as_mut().filter(|_| fits)?;
        let room = Room { budget_bytes: 0, is_private: false };
        let Outcome { replies, error, .. } =
            session.run(&mut series.clone(), Some(*id), room, requests);
        self.session.take_if(|_| error.is_some());
        Some(Response { replies, error })
    }
}

impl Task {
    pub(super) fn new(
        ledger: Ledger,
        mailbox: Mailbox,
        memory: Memory,
        metrics: Arc<Metrics>,
    ) -> Self {
        let cores = Pool::cores();
        Self {
            ledger,
            streams: HashMap::new(),
            busy: HashMap::new(),
            summarizing: HashSet::new(),
            stream_bytes: 0,
            budget_bytes: memory.data_bytes,
            reads: Pool::with_threads(cores),
            writes: Pool::with_threads(cores),
            upkeep: Pool::with_threads(1),
            stopping: false,
            mailbox,
            metrics,
        }
    }

    pub(super) async fn run(mut self, mut mailbox: UnboundedReceiver<Command>) -> Result<()> {
        let lacking = self.ledger.catalog().values().filter(|it| it.series.lacks_summaries());
        let lacking: Vec<_> = lacking.map(|stored| Lane::Stored(stored.name.clone())).collect();
        lacking.into_iter().for_each(|lane| self.summarize(lane));

        let mut commands = Vec::with_capacity(COMMANDS_PER_TURN);
        loop {
            self.metrics.data_bytes.set(self.used_bytes() as i64);
            mailbox.recv_many(&mut commands, COMMANDS_PER_TURN).await;
            for command in commands.drain(..) {
                if let Some(ending) = self.obey(command) {
                    return ending;
                }
            }
            self.ledger.commit();
            if self.stopping {
                self.ledger.close_if_idle();
            }
        }
    }

    /// Returns how the actor ends, if it does.
    fn obey(&mut self, command: Command) -> Option<Result<()>> {
        match command {
            Command::Attach(stream, name, options) => {
                let lane = name.map_or(Lane::Private(stream), Lane::Stored);
                let (session, debt) = (Some(Session::new(options)), Arc::default());
                self.streams
                    .insert(stream, Stream { lane, session, private: None, id: None, debt });
                self.stream_bytes += limits::STREAM_BYTES;
            }
            Command::Write(Write::Requests(key, requests, mut replier)) => {
                let stream = self.streams.get_mut(&key).expect("a stream attaches first");
                if let Some(response) = stream.answer_from(self.ledger.catalog(), &requests) {
                    replier.send(response);
                } else {
                    replier.debt = Some(stream.debt.clone());
                    self.write(Write::Requests(key, requests, replier));
                }
            }
            Command::Write(write) => self.write(write),
            Command::Look(look) => look(self.ledger.catalog()),
            Command::Work { heavy: true, job } => self.reads.spawn(job),
            Command::Work { heavy: false, job } => job(),
            Command::Ran(Ok(run)) => self.resume(*run),
            Command::Ran(Err(payload)) => panic::resume_unwind(payload),
            Command::Summarized(lane) => {
                self.summarizing.remove(&lane);
                self.summarize(lane);
            }
            Command::Committed(result) => {
                let (failed, deleted) = self.ledger.committed(result);
                for stream in failed {
                    self.streams.entry(stream).and_modify(|stream| stream.session = None);
                }
                self.free(deleted.into_iter().map(|stored| stored.series));
            }
            Command::WriterEnded(result) => return Some(result),
            Command::Stop => self.stopping = true,
        }
        None
    }

    fn used_bytes(&self) -> usize {
        self.ledger.bytes() + self.stream_bytes
    }

    fn write(&mut self, write: Write) {
        if !self.busy.is_empty() {
            let lane = match &write {
                Write::Requests(stream, ..) | Write::Detach(stream) => {
                    self.streams[stream].lane.clone()
                }
                Write::Delete(name, _) => Lane::Stored(name.clone()),
            };
            if let Some(waiting) = self.busy.get_mut(&lane) {
                return waiting.push_back(write);
            }
        }
        match write {
            Write::Requests(stream, requests, replier) => self.start(stream, requests, replier),
            Write::Detach(stream) => {
                let private = self.streams.remove(&stream).and_then(|stream| stream.private);
                self.stream_bytes -= limits::STREAM_BYTES + private.as_deref().map_or(0, bytes_of);
                self.free(private);
            }
            Write::Delete(name, replier) => self.delete(name, replier),
        }
    }

    fn delete(&mut self, name: SeriesName, replier: Replier) {
        let response = match self.ledger.newest(&name) {
            Some(stored) => {
                let record = Record { series: stored.id, event: Event::Deleted };
                self.ledger.write(name.clone(), None, bytes_of(&stored.series), [record]);
                Response::default()
            }
            None => name.not_found().into(),
        };
        self.ledger.respond_when_durable(&name, Parked { stream: None, replier, response });
    }

    /// Runs a stream's requests: here if they are quick, or else on the pool against a snapshot.
    fn start(&mut self, key: StreamId, requests: Vec<Request>, replier: Replier) {
        let free_bytes = self.budget_bytes.saturating_sub(self.used_bytes());
        let stream = self.streams.get_mut(&key).expect("a stream attaches first");
        // The stream has an earlier error to end with.
        let Some(session) = stream.session.take() else { return };
        let (series, id, rollbacks) = match &stream.lane {
            Lane::Private(_) => (stream.private.take(), None, None),
            Lane::Stored(name) => {
                let newest = self.ledger.newest(name);
                if stream.id.is_some_and(|seen| Some(seen) != newest.map(|stored| stored.id)) {
                    let error = Error::new(Reason::SeriesChanged, "the series was deleted");
                    let parked = Parked { stream: None, replier, response: error.into() };
                    return self.ledger.respond_when_durable(name, parked);
                }
                let id = newest.map_or_else(|| SeriesId(fastrand::u64(..)), |stored| stored.id);
                let rollbacks = (!self.ledger.is_on_disk(name)).then(|| self.ledger.rollbacks());
                (newest.map(|stored| stored.series.clone()), Some(id), rollbacks)
            }
        };
        let series = series.unwrap_or_default();
        let room =
            Room { budget_bytes: series.heap_bytes() + free_bytes, is_private: id.is_none() };
        let (bytes_before, outcome) = (bytes_of(&series), Outcome::default());
        let heavy = Session::is_heavy(&series, &requests);
        let mut run =
            Run { stream: key, session, series, id, bytes_before, rollbacks, outcome, replier };
        let work = move || {
            run.outcome = run.session.run(&mut run.series, run.id, room, &requests);
            run
        };
        if !heavy {
            return self.install(work());
        }
        self.busy.insert(stream.lane.clone(), VecDeque::new());
        let mailbox = self.mailbox.clone();
        self.writes.spawn(move || {
            mailbox
                .send(Command::Ran(panic::catch_unwind(AssertUnwindSafe(work)).map(Box::new)))
                .ok();
        });
    }

    /// Takes a run back from the pool, and goes on with the writes that waited for it.
    fn resume(&mut self, run: Run) {
        let waiting = self.busy.remove(&self.streams[&run.stream].lane);
        if run.rollbacks.is_some_and(|before| before != self.ledger.rollbacks()) {
            run.replier.send(Error::disk_full().into());
        } else {
            self.install(run);
        }
        waiting.into_iter().flatten().for_each(|write| self.write(write));
    }

    fn install(&mut self, run: Run) {
        let Run { stream: key, series, bytes_before, replier, .. } = run;
        let Outcome { replies, changes, error } = run.outcome;
        let stream = self.streams.get_mut(&key).expect("a detach waits its turn");
        stream.session = error.is_none().then_some(run.session);
        stream.id = run.id.filter(|_| series.len() > 0);
        let response = Response { replies, error };
        let lacking = series.lacks_summaries().then(|| stream.lane.clone());

        if let (Lane::Stored(name), Some(id)) = (&stream.lane, run.id) {
            if !changes.is_empty() {
                let created = (bytes_before == 0).then(|| Event::Created(name.clone()));
                let events = created.into_iter().chain(changes.into_iter().map(Event::Changed));
                let records = events.map(|event| Record { series: id, event });
                let version = Stored { name: name.clone(), id, series };
                self.ledger.write(name.clone(), Some(version), bytes_before, records);
            }
            self.ledger.respond_when_durable(name, Parked { stream: Some(key), replier, response });
        } else {
            self.stream_bytes = self.stream_bytes + bytes_of(&series) - bytes_before;
            stream.private = Some(series);
            replier.send(response);
        }
        if let Some(lane) = lacking {
            self.summarize(lane);
        }
    }

    /// Has the summaries of a series built in the background, if it lacks some.
    fn summarize(&mut self, lane: Lane) {
        let series = match &lane {
            Lane::Private(stream) => self.streams.get(stream).and_then(|it| it.private.as_ref()),
            Lane::Stored(name) => self.ledger.newest(name).map(|stored| &stored.series),
        };
        let Some(series) = series.filter(|series| series.lacks_summaries()).cloned() else {
            return;
        };
        if self.summarizing.insert(lane.clone()) {
            let mailbox = self.mailbox.clone();
            self.upkeep.spawn(move || {
                series.summarize();
                mailbox.send(Command::Summarized(lane)).ok();
            });
        }
    }

    /// Giving back the memory of a long series takes too long to do here.
    fn free(&self, all: impl IntoIterator<Item = Arc<Series>>) {
        const LONG_BYTES: usize = 4 << 20;
        for series in all.into_iter().filter(|series| series.heap_bytes() > LONG_BYTES) {
            self.upkeep.spawn(move || drop(series));
        }
    }
}
