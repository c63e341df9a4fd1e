//! Moves readings from the input into the spool, and from the spool to the server.
//!
//! The input has a thread of its own, so it is read and spooled also while the server is away.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read, Write},
    path::Path,
    sync::{
        Arc, Condvar, Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use tokio::{
    sync::{Notify, oneshot},
    task::block_in_place,
    time::timeout,
};

use super::spool::{Spool, SpoolResult};
use crate::{
    cli::{Failure, failure::warn, solve::STANDARD_INPUT},
    client::{Ack, Acks, Gateway, RefusedReading},
    import::{self, FeedLine, FeedSink, ReadOptions, counted},
    model::{Reason, limits::READINGS_PER_INGEST},
    report::{Cell, Format, Table},
};

/// A spool that has had no room for this long is full, and not just busy.
const STALL: Duration = Duration::from_secs(5);
const REFUSED_FILE: &str = "refused.csv";
/// After the stream has failed, input that is ready has this long to be read.
const LAST_INPUT: Duration = Duration::from_secs(1);

pub(super) struct Relay {
    spool: Mutex<Spool>,
    /// For messages. `None` if the spool is in memory.
    folder: Option<String>,
    added: Notify,
    removed: Condvar,
    /// The input thread holds lines that it has read, and is not waiting for room.
    is_parsing: AtomicBool,
    skipped_lines: AtomicUsize,
    refused_readings: AtomicUsize,
}

/// The input thread's end of the relay.
struct SpoolWriter {
    relay: Arc<Relay>,
    /// When the spool last failed to take anything, if it has taken nothing since.
    full_since: Option<Instant>,
    has_warned: bool,
}

/// Tells the relay when the input is being waited for.
struct WatchedInput<R>(R, Arc<Relay>);

impl<R: Read> Read for WatchedInput<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.waiting(|| self.0.read(buffer))
    }
}

impl Relay {
    pub(super) fn new(spool: Spool, folder: Option<String>) -> Arc<Self> {
        let (added, removed, is_parsing, skipped_lines, refused_readings) = Default::default();
        let spool = Mutex::new(spool);
        Arc::new(Self {
            spool,
            folder,
            added,
            removed,
            is_parsing,
            skipped_lines,
            refused_readings,
        })
    }

    /// Returns once the input has ended and the spool is empty, or the stream has failed.
    pub(super) async fn run(
        self: Arc<Self>,
        input: impl Read + Send + 'static,
        headings: Vec<String>,
        options: ReadOptions,
        (gateway, mut acks): (Gateway, Acks),
    ) -> Result<(), Failure> {
        let mut writer = SpoolWriter { relay: self.clone(), full_since: None, has_warned: false };
        let (ended, mut input_end) = oneshot::channel();
        let input = WatchedInput(input, self.clone());
        thread::spawn(move || {
            ended.send(import::read_feed(input, STANDARD_INPUT, &headings, &options, &mut writer))
        });
        let mut forwarding = std::pin::pin!(self.forward(gateway));
        let mut ending = None;
        while ending.is_none() || block_in_place(|| self.spool().len()) > 0 {
            tokio::select! {
                end = &mut input_end, if ending.is_none() => {
                    ending = Some(end.expect("reading does not panic"));
                }
                Err(error) = &mut forwarding => return Err(Failure::refused(self.blame(error))),
                ack = acks.next() => match ack {
                    Ok(ack) => block_in_place(|| self.settle(ack.expect("the gateway is held")))
                        .map_err(|error| Failure::refused(self.blame(error)))?,
                    Err(error) => {
                        if ending.is_none() && self.folder.is_some() {
                            ending = self.finish_input(input_end).await;
                        }
                        ending.and_then(Result::err).inspect(|message| warn(message));
                        self.tell_what_is_left();
                        return Err(error.into());
                    }
                },
            }
        }
        ending.transpose().map_err(Failure::refused)?;
        self.summary()
    }

    /// Ends only if the spool fails. Why the stream ended is told by its acks.
    async fn forward(&self, gateway: Gateway) -> SpoolResult<()> {
        loop {
            let readings = block_in_place(|| self.spool().take(READINGS_PER_INGEST))?;
            if readings.is_empty() {
                self.added.notified().await;
            }
            for it in readings {
                if gateway.send_checked(it.series, it.time, it.value.into()).await.is_err() {
                    return std::future::pending().await;
                }
            }
        }
    }

    /// A refusal is reported before its reading is forgotten.
    fn settle(&self, ack: Ack) -> SpoolResult<()> {
        let mut spool = self.spool();
        for refused in &ack.refused {
            warn(format_args!("{}: refused {refused}", spool.origin(refused.number)?));
        }
        if let Some(folder) = &self.folder {
            keep_refused(Path::new(folder), &ack.refused)?;
        }
        self.refused_readings.fetch_add(ack.refused.len(), Relaxed);
        spool.remove_through(ack.reading_count)?;
        self.removed.notify_one();
        Ok(())
    }

    /// Lets what has been read reach the spool. Returns how the input ended, if it did.
    async fn finish_input<T>(&self, mut end: oneshot::Receiver<T>) -> Option<T> {
        let mut patience = LAST_INPUT;
        loop {
            if let Ok(ending) = timeout(patience, &mut end).await {
                return ending.ok();
            } else if !self.is_parsing.load(Relaxed) {
                warn("the input has not been read to its end");
                return None;
            }
            patience = LAST_INPUT / 100;
        }
    }

    fn waiting<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.is_parsing.store(false, Relaxed);
        let result = wait();
        self.is_parsing.store(true, Relaxed);
        result
    }

    fn tell_what_is_left(&self) {
        let left = block_in_place(|| self.spool().len());
        let readings = counted(left, "unacknowledged reading");
        match &self.folder {
            _ if left == 0 => {}
            Some(folder) => warn(format_args!("{folder} keeps {readings} for the next run")),
            None => warn(format_args!("{readings} may be lost; --spool keeps them on disk")),
        }
    }

    fn summary(&self) -> Result<(), Failure> {
        let counts = [
            (&self.skipped_lines, "skipped", "line"),
            (&self.refused_readings, "the server refused", "reading"),
        ];
        let told = counts.into_iter().filter_map(|(count, verb, noun)| {
            let count = count.load(Relaxed);
            (count > 0).then(|| format!("{verb} {}", counted(count, noun)))
        });
        told.reduce(|a, b| format!("{a}, and {b}")).map_or(Ok(()), |it| Err(Failure::refused(it)))
    }

    fn spool(&self) -> MutexGuard<'_, Spool> {
        self.spool.lock().expect("no holder panics")
    }

    fn blame(&self, error: impl Display) -> String {
        blame(self.folder.as_deref(), error)
    }
}

/// A wrong token or flag is no fault of the readings, and must not cost days of them. They are added
/// to a file, in a form that `import` reads.
fn keep_refused(folder: &Path, refused: &[RefusedReading]) -> io::Result<()> {
    let is_sound = |it: &&RefusedReading| {
        matches!(it.error.reason(), Reason::PermissionDenied | Reason::MetadataConflict)
    };
    let mut sound = refused.iter().filter(is_sound).peekable();
    if sound.peek().is_none() {
        return Ok(());
    }
    let mut rows = Vec::new();
    let mut table = Table::new(&mut rows, Format::Csv, &["station", "pollutant", "time", "value"]);
    for it in sound {
        let mut parts = it.series.rsplitn(3, '/').skip(1).map(Cell::text);
        let (pollutant, station) = (parts.next().into(), parts.next().into());
        let time = jiff::Timestamp::try_from(it.time).map_err(io::Error::other)?;
        table.row([station, pollutant, Cell::text(time), it.value.into()])?;
    }
    table.finish()?;
    let mut file = File::options().append(true).create(true).open(folder.join(REFUSED_FILE))?;
    let header = rows.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    file.write_all(&rows[if file.metadata()?.len() == 0 { 0 } else { header }..])?;
    file.sync_all()
}

pub(super) fn blame(folder: Option<&str>, error: impl Display) -> String {
    format!("cannot use the spool in {}: {error}", folder.unwrap_or("memory"))
}

impl FeedSink for SpoolWriter {
    /// When the spool is full, the input waits. But a line that waited would get a wrong stamp of
    /// arrival, so such lines are skipped instead.
    fn store(&mut self, lines: Vec<FeedLine>) -> Result<(), String> {
        let (relay, mut rest) = (self.relay.clone(), lines.as_slice());
        let mut spool = relay.spool();
        loop {
            let stored = spool.add(rest).map_err(|error| relay.blame(error))?;
            if stored > 0 {
                (rest, self.full_since, self.has_warned) = (&rest[stored..], None, false);
                relay.added.notify_one();
            }
            let Some(next) = rest.first() else { return Ok(()) };
            if self.full_since.get_or_insert_with(Instant::now).elapsed() >= STALL {
                if next.is_stamped_on_arrival {
                    let skip = |line: &FeedLine| format!("line {}: the spool is full", line.number);
                    rest.iter().map(skip).for_each(|message| self.skip(message));
                    return Ok(());
                } else if !std::mem::replace(&mut self.has_warned, true) {
                    let line = next.number;
                    warn(format_args!("the spool is full, so the input waits at line {line}"));
                }
            }
            let woken = relay.waiting(|| relay.removed.wait_timeout(spool, STALL));
            spool = woken.expect("no holder panics").0;
        }
    }

    fn skip(&mut self, message: String) {
        self.relay.skipped_lines.fetch_add(1, Relaxed);
        warn(message);
    }

    fn warn(&mut self, message: String) {
        warn(message);
    }
}
