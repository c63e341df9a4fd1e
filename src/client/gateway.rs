//! The two ends of an `Ingest` stream, as its user holds them.

use std::{
    fmt, iter,
    time::{Duration, SystemTime},
};

use tokio::sync::{mpsc, watch};

use super::{
    Client, DeclaredSeries,
    declared::checked_time,
    ingest::{IngestDriver, IngestProgress, QueuedReading},
};
use crate::model::{Decimal, Error, Reading, Reason, Result, Time};

/// Readings that wait to be sent, as during an outage. Past it the sender waits.
const QUEUED_READINGS: usize = 1 << 20;
/// Refusals that the user has not taken. Past it the stream waits.
const QUEUED_REFUSALS: usize = 100_000;

/// When a [`Gateway`]'s stream gives up.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct IngestOptions {
    give_up_after: Option<Duration>,
}

impl IngestOptions {
    /// Gives up after trying for this long without success. By default the first connection is
    /// tried for 10 s, and later ones for ever.
    pub fn give_up_after(self, patience: Duration) -> Self {
        Self { give_up_after: Some(patience) }
    }
}

/// Sends timed readings of any number of series, without waiting for the server. Clones share the
/// stream, and dropping the last of them ends it.
#[derive(Clone, Debug)]
pub struct Gateway(mpsc::Sender<QueuedReading>);

/// What became of a [`Gateway`]'s readings. Dropping it abandons the stream.
///
/// The stream waits while 100,000 refusals are unread, so a gateway that runs for long must read
/// these as it sends.
#[derive(Debug)]
pub struct Acks {
    progress: watch::Receiver<IngestProgress>,
    refusals: mpsc::Receiver<RefusedReading>,
    reading_count: u64,
}

/// A cumulative acknowledgement.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ack {
    /// This many of the gateway's readings, from its first, are settled: each is on the server's
    /// disk, or is refused in this ack or an earlier one.
    pub reading_count: u64,
    /// The readings refused since the last ack, in the order in which they were sent.
    pub refused: Vec<RefusedReading>,
}

/// A reading that was not stored. It is reported once, and is not sent again.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RefusedReading {
    /// Which of the gateway's readings it is, from 1.
    pub number: u64,
    /// The name of its series.
    pub series: String,
    /// Its time.
    pub time: SystemTime,
    /// Its value, unless it is a missing reading.
    pub value: Option<Decimal>,
    /// Why it was refused.
    pub error: Error,
}

impl Client {
    /// Starts a stream of timed readings of many series. It connects in the background.
    ///
    /// When the link or the server fails, it reconnects with back-off, declares its series again
    /// and resends what is unacknowledged. A reading that is already stored is skipped, so it is
    /// also safe to send readings again after a restart. A refused reading stops no other.
    ///
    /// ```
    /// use std::time::SystemTime;
    ///
    /// use exceed::{Client, Decimal, DeclaredSeries, IngestOptions, Reason};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), exceed::Error> {
    /// let (gateway, mut acks) = Client::in_process().ingest(IngestOptions::default());
    /// let series = DeclaredSeries::new("roof/PM10/irregular")?.pollutant("PM10")?.unit("ug/m3")?;
    /// let now = SystemTime::now();
    /// gateway.send(&series, now, "41.5".parse::<Decimal>()?).await?;
    /// gateway.send(&series, now, "43".parse::<Decimal>()?).await?;
    /// drop(gateway);
    ///
    /// let mut refused = Vec::new();
    /// while let Some(ack) = acks.next().await? {
    ///     refused.extend(ack.refused.iter().map(|it| (it.number, it.error.reason())));
    /// }
    /// assert_eq!(refused, [(2, Reason::ReadingConflict)]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn ingest(&self, options: IngestOptions) -> (Gateway, Acks) {
        let (queue, input) = mpsc::channel(QUEUED_READINGS);
        let (refused, refusals) = mpsc::channel(QUEUED_REFUSALS);
        let (reporter, progress) = watch::channel(IngestProgress::default());
        let mut driver =
            IngestDriver::new(self.clone(), options.give_up_after, input, refused, &reporter);
        tokio::spawn(async move {
            tokio::select! {
                ending = driver.run() => reporter.send_modify(|it| it.ending = Some(ending)),
                () = reporter.closed() => {}
            }
        });
        (Gateway(queue), Acks { progress, refusals, reading_count: 0 })
    }
}

impl Gateway {
    /// Queues a reading. `None`, -999 and -9999 are missing readings.
    ///
    /// A lone reading leaves at once, and readings that are ready together leave as one request.
    /// This waits only while about a million are queued.
    ///
    /// # Errors
    ///
    /// With [`Reason::InvalidTime`] if `time` lies outside the years 1700 to 2199, which stops
    /// nothing else. With [`Reason::Unavailable`] if the stream has ended; [`Acks::next`] tells why.
    pub async fn send(
        &self,
        series: &DeclaredSeries,
        time: SystemTime,
        value: impl Into<Option<Decimal>>,
    ) -> Result<()> {
        self.send_checked(series.clone(), checked_time(time)?, value.into().into()).await
    }

    pub(crate) async fn send_checked(
        &self,
        series: DeclaredSeries,
        time: Time,
        reading: Reading,
    ) -> Result<()> {
        let queued = self.0.send(QueuedReading { series, time, reading }).await;
        queued.map_err(|_| Error::new(Reason::Unavailable, "the stream has ended"))
    }
}

impl Acks {
    /// Waits for news, and gives all of it as one ack. `None` comes once every [`Gateway`] is
    /// dropped and every reading is settled. Nothing is lost if the future is dropped.
    ///
    /// # Errors
    ///
    /// The reason why the stream ended early. Later calls give it again.
    pub async fn next(&mut self) -> Result<Option<Ack>> {
        loop {
            // Refusals are queued before the count that covers them, so the count is read first.
            let IngestProgress { reading_count, ending } =
                self.progress.borrow_and_update().clone();
            let ready = iter::from_fn(|| self.refusals.try_recv().ok());
            let refused: Vec<_> = ready.take(QUEUED_REFUSALS).collect();
            if reading_count > self.reading_count || !refused.is_empty() {
                self.reading_count = reading_count;
                return Ok(Some(Ack { reading_count, refused }));
            } else if let Some(ending) = ending {
                return ending.map(|()| None);
            }
            let stopped = |_| Error::new(Reason::Unavailable, "the stream's runtime has stopped");
            self.progress.changed().await.map_err(stopped)?;
        }
    }
}

impl fmt::Display for RefusedReading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { series, error, .. } = self;
        let time = checked_time(self.time).map_err(|_| fmt::Error)?;
        write!(f, "{series} at {time}, value {}: {error}", Reading::from(self.value))
    }
}
