//! The two ends of a stream, as its user holds them.

use std::{sync::Arc, time::Duration, vec};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::{Client, resume::StreamDriver};
use crate::model::{Burst, BurstQuery, Decimal, Error, Position, Reason, Result, SeriesName};

/// Readings and queries that may be unconfirmed at once. Past it the sender waits. On a stored
/// series that must last through an outage.
const UNCONFIRMED_STEPS: usize = 1 << 20;
/// On a private series, running further ahead would only keep the service from a core.
const UNCONFIRMED_PRIVATE_BURSTS: usize = 3;
/// The most that [`Sensor::send`] takes at once. It spreads the cost of a message, and still lets
/// the service work on one burst while the next is made.
const BURST_STEPS: usize = 32_768;
/// Longer bursts are quicker, but take more of a server's memory budget. This service has none.
const IN_PROCESS_BURST_STEPS: usize = 65_536;

/// How a stream on a stored series starts, and when it gives up.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct StreamOptions {
    first_position: Option<u64>,
    pub(super) give_up_after: Option<Duration>,
}

impl StreamOptions {
    /// Gives the first reading this position, from 1, which makes it safe to send a file again.
    /// By default readings go after those that are stored.
    pub fn first_position(self, position: u64) -> Self {
        Self { first_position: Some(position), ..self }
    }

    /// Gives up after trying for this long without success. By default the first connection is
    /// tried for 10 s, and later ones for ever.
    pub fn give_up_after(self, patience: Duration) -> Self {
        Self { give_up_after: Some(patience), ..self }
    }
}

/// Sends readings and queries, without waiting for their answers. Dropping it ends the stream.
#[derive(Debug)]
pub struct Sensor {
    bursts: mpsc::UnboundedSender<(Burst, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
    pub(crate) burst_steps: usize,
}

/// The answers to a [`Sensor`]'s queries, in order. Dropping it abandons the stream.
#[derive(Debug)]
pub struct Answers {
    batches: mpsc::UnboundedReceiver<Result<Vec<i64>>>,
    current: vec::IntoIter<i64>,
    failure: Option<Error>,
}

impl Client {
    /// Opens a stream on a private series, which ends with it. It is not resumed.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), exceed::Error> {
    /// let (sensor, mut answers) = exceed::Client::in_process().observe().await?;
    /// for value in ["1.0", "2.0", "6.0"] {
    ///     sensor.measure(value.parse::<exceed::Decimal>()?).await?;
    /// }
    /// sensor.query(3).await?;
    /// assert_eq!(answers.next().await?, Some(1));
    /// # Ok(()) }
    /// ```
    pub async fn observe(&self) -> Result<(Sensor, Answers)> {
        self.start_stream(None, None, StreamOptions::default()).await
    }

    /// Opens a stream on a stored, untimed series, with r = 0.
    ///
    /// When the link or the server fails, it reconnects with back-off and resends what is
    /// unconfirmed: every reading is stored once, and the answers are those of an unbroken stream.
    /// It ends with [`Reason::SeriesChanged`] if the series is deleted or restored meanwhile. If
    /// someone else adds to the series, it ends with that or with [`Reason::ReadingConflict`].
    ///
    /// ```
    /// use exceed::{Client, Decimal, StreamOptions};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), exceed::Error> {
    /// let client = Client::in_process();
    /// let (sensor, mut answers) = client.observe_series("roof", StreamOptions::default()).await?;
    /// sensor.measure("5.901".parse::<Decimal>()?).await?;
    /// drop(sensor);
    /// while answers.next().await?.is_some() {}
    /// // Every reading is acknowledged now.
    /// # Ok(()) }
    /// ```
    pub async fn observe_series(
        &self,
        series: &str,
        options: StreamOptions,
    ) -> Result<(Sensor, Answers)> {
        let first =
            options.first_position.map(|first| Position::new(first.try_into().unwrap_or(i64::MAX)));
        self.start_stream(Some(series.parse()?), first.transpose()?, options).await
    }

    async fn start_stream(
        &self,
        series: Option<SeriesName>,
        first: Option<Position>,
        options: StreamOptions,
    ) -> Result<(Sensor, Answers)> {
        let burst_steps = if self.is_in_process { IN_PROCESS_BURST_STEPS } else { BURST_STEPS };
        let steps = if series.is_some() {
            UNCONFIRMED_STEPS
        } else {
            UNCONFIRMED_PRIVATE_BURSTS * burst_steps
        };
        let (bursts, input) = mpsc::unbounded_channel();
        let (output, batches) = mpsc::unbounded_channel();
        let mut driver =
            StreamDriver::new(self.clone(), series, first, options, input, output.clone());
        let call = driver.connect().await?;
        tokio::spawn(async move {
            tokio::select! {
                ending = driver.run(call) => drop(ending.map_err(|error| output.send(Err(error)))),
                () = output.closed() => {}
            }
        });
        let room = Arc::new(Semaphore::new(steps));
        Ok((
            Sensor { bursts, room, burst_steps },
            Answers { batches, current: Vec::new().into_iter(), failure: None },
        ))
    }
}

impl Sensor {
    /// Adds a reading. `None` is a missing one.
    ///
    /// # Errors
    ///
    /// If the stream has ended. [`Answers::next`] tells why.
    pub async fn measure(&self, value: impl Into<Option<Decimal>>) -> Result<()> {
        self.send(Burst { readings: vec![value.into().into()], ..Burst::default() }).await
    }

    /// Asks how many of the last `k` + r readings are above their mean, where r is the previous
    /// answer.
    ///
    /// # Errors
    ///
    /// As [`Self::measure`].
    pub async fn query(&self, k: u64) -> Result<()> {
        self.send(Burst { queries: vec![BurstQuery { k, readings_before: 0 }], ..Burst::default() })
            .await
    }

    /// The burst has no place, and at most [`Self::burst_steps`] readings and queries.
    pub(crate) async fn send(&self, burst: Burst) -> Result<()> {
        let steps = burst.readings.len() + burst.queries.len();
        let room = self.room.clone().acquire_many_owned(steps as u32).await.expect("never closed");
        let ended = |_| Error::new(Reason::Unavailable, "the stream has ended");
        self.bursts.send((burst, room)).map_err(ended)
    }
}

impl Answers {
    /// The next answer. `None` comes once the [`Sensor`] is dropped, every query is answered and
    /// every reading is acknowledged.
    ///
    /// # Errors
    ///
    /// The reason why the stream ended early. Later calls give it again.
    pub async fn next(&mut self) -> Result<Option<u64>> {
        if self.current.len() == 0 {
            self.current = self.next_batch().await?.unwrap_or_default().into_iter();
        }
        Ok(self.current.next().map(|count| count as u64))
    }

    /// The answers that came together. Never empty.
    pub(crate) async fn next_batch(&mut self) -> Result<Option<Vec<i64>>> {
        if self.failure.is_none() {
            match self.batches.recv().await.transpose() {
                Ok(batch) => return Ok(batch),
                Err(error) => self.failure = Some(error),
            }
        }
        self.failure.clone().map_or(Ok(None), Err)
    }
}
