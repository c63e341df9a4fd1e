//! The lines of BAJTIOS4, from a file or as a sensor writes them.

use std::io;

use super::{
    BadInput, Lines, SolveError, joined,
    steps::add_plain,
    tokens::{decimal, expected, integer},
};
use crate::{
    client::{Answers, Sensor},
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
        let (runtime, most) = (tokio::runtime::Handle::current(), sensor.burst_steps);
        loop {
            let mut burst = Burst::default();
            let likely = (self.lines.unread().len() / "0.000\n".len()).min(most) * 2 / 3;
            burst.readings.reserve(likely);
            burst.queries.reserve(likely);
            let ended = self.add_buffered(&mut burst, most);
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
            if steps < most && !self.lines.fill()? {
                return Ok(());
            }
        }
    }

    /// Adds buffered steps to `burst` until it has `most`, and tells whether it met the `-1`.
    fn add_buffered(&mut self, burst: &mut Burst, most: usize) -> Result<bool, BadInput> {
        loop {
            let room = most - burst.readings.len() - burst.queries.len();
            let (count, bytes) = add_plain(self.lines.unread(), room, burst);
            self.lines.skip(count, bytes);
            if burst.readings.len() + burst.queries.len() == most {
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

    fn check_nothing_follows(&mut self) -> Result<(), BadInput> {
        let extra = if self.live { self.lines.next_buffered() } else { self.lines.next()? };
        match extra.map(|extra| expected("the end of the file after -1", extra)) {
            Some(message) => Err(self.lines.error(message)),
            None => Ok(()),
        }
    }
}
