//! The lines of BAJTIOS4, from a file or as a sensor writes them.

use std::io;

use super::{
    BadInput, Lines, SolveError, joined,
    tokens::{decimal, expected, integer, plain_line},
};
use crate::{
    client::{Answers, BURST_STEPS, Sensor},
    model::{Burst, BurstQuery, Reading},
};

pub(crate) struct OnlineInput {
    pub(crate) lines: Lines,
    /// Whether to end at the `-1` without waiting to see that nothing follows.
    pub(crate) live: bool,
    /// If set, a bad line is told to it and becomes a missing reading.
    pub(crate) on_invalid: Option<fn(&BadInput)>,
    /// If set, it is called once if the input at hand has queries, and no reading has come yet.
    pub(crate) on_only_queries: Option<fn()>,
}

enum OnlineLine {
    Reading(Reading),
    Query(u64),
    End,
}

fn step(line: &[u8]) -> Result<OnlineLine, String> {
    const STEP: &str = "a reading with a decimal point, a query k of 0 or more, or -1";
    if line == b"-1" {
        Ok(OnlineLine::End)
    } else if line.contains(&b'.') || line.contains(&b',') {
        Ok(OnlineLine::Reading(decimal(line, "a reading")?.into()))
    } else {
        integer(line, STEP).map(OnlineLine::Query)
    }
}

/// Sends the lines down a stream, and gives the answers to `take` as they come. What comes before
/// a bad line is still sent, answered and acknowledged.
pub(crate) async fn feed(
    mut online: OnlineInput,
    (sensor, mut answers): (Sensor, Answers),
    mut take: impl FnMut(&[i64]) -> io::Result<()>,
) -> Result<(), SolveError> {
    let reading = tokio::task::spawn_blocking(move || online.send_all(&sensor));
    while let Some(batch) = answers.next_batch().await? {
        take(&batch)?;
    }
    Ok(joined(reading).await?)
}

impl OnlineInput {
    /// Whatever is read is sent before waiting for more, so no query waits for later input.
    fn send_all(&mut self, sensor: &Sensor) -> Result<(), BadInput> {
        let runtime = tokio::runtime::Handle::current();
        loop {
            let mut burst = Burst::default();
            let likely = (self.lines.unread().len() / "0.000\n".len()).min(BURST_STEPS) * 2 / 3;
            burst.readings.reserve(likely);
            burst.queries.reserve(likely);
            let ended = self.add_buffered(&mut burst);
            let steps = burst.readings.len() + burst.queries.len();
            if let Some(report) = self.on_only_queries.take_if(|_| steps > 0)
                && burst.readings.is_empty()
            {
                report();
            }
            // If the stream has failed, its answers tell why.
            if steps > 0 && runtime.block_on(sensor.send(burst)).is_err() {
                return Ok(());
            }
            if ended? {
                return self.check_nothing_follows();
            }
            if steps < BURST_STEPS && !self.lines.fill()? {
                return Ok(());
            }
        }
    }

    /// Adds buffered steps to `burst`, and tells whether it met the `-1`.
    fn add_buffered(&mut self, burst: &mut Burst) -> Result<bool, BadInput> {
        loop {
            self.add_plain(burst);
            if burst.readings.len() + burst.queries.len() == BURST_STEPS {
                return Ok(false);
            }
            let Some(parsed) = self.lines.next_buffered().map(step) else { return Ok(false) };
            match (parsed.map_err(|message| self.lines.error(message)), self.on_invalid) {
                (Ok(OnlineLine::Reading(reading)), _) => burst.readings.push(reading),
                (Ok(OnlineLine::Query(k)), _) => {
                    burst.queries.push(BurstQuery { k, readings_before: burst.readings.len() });
                }
                (Ok(OnlineLine::End), _) => return Ok(true),
                (Err(error), Some(report)) => {
                    report(&error);
                    burst.readings.push(Reading::MISSING);
                }
                (Err(error), None) => return Err(error),
            }
        }
    }

    /// The fast path. Each line is pushed on both lists and taken off the wrong one again, which
    /// is cheaper than a branch that is mispredicted half the time.
    fn add_plain(&mut self, Burst { readings, queries, .. }: &mut Burst) {
        let (unread, room) = (self.lines.unread(), BURST_STEPS - readings.len() - queries.len());
        let (mut count, mut bytes) = (0, 0);
        while count < room
            && let Some(([plain], len)) = plain_line(&unread[bytes..])
        {
            let (reading_count, query_count) = (readings.len(), queries.len());
            readings.push(plain.thousandths().into());
            queries.push(BurstQuery { k: plain.number, readings_before: reading_count });
            readings.truncate(reading_count + usize::from(plain.has_point));
            queries.truncate(query_count + usize::from(!plain.has_point));
            (count, bytes) = (count + 1, bytes + len);
        }
        self.lines.skip(count, bytes);
    }

    fn check_nothing_follows(&mut self) -> Result<(), BadInput> {
        let extra = if self.live { self.lines.next_buffered() } else { self.lines.next()? };
        match extra.map(|extra| expected("the end of the file after -1", extra)) {
            Some(message) => Err(self.lines.error(message)),
            None => Ok(()),
        }
    }
}
