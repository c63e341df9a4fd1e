//! Every limit of the service. `docs/api.md` lists them for callers.

use std::time::Duration;

use super::{Error, Reason, Result};

/// The largest request message. It may decode to some 40 times as much.
pub(crate) const MESSAGE_BYTES: usize = 4 << 20;
/// The largest response that the client takes. Answers can be longer than their questions.
pub(crate) const RESPONSE_BYTES: usize = 16 << 20;
/// Values, or days, in one message.
pub(crate) const VALUES_PER_MESSAGE: usize = 1_000_000;
/// Queries in one message.
pub(crate) const QUERIES_PER_MESSAGE: usize = 200_000;
/// A series name, a pattern, or a text in metadata.
pub(crate) const NAME_BYTES: usize = 200;
/// Positions in one series. The index counts in 32 bits.
pub(crate) const SERIES_READINGS: usize = 4_000_000_000;
/// The memory of one stream's private series: some 100 million readings of a small alphabet.
pub(crate) const PRIVATE_SERIES_BYTES: usize = 1 << 30;
/// Series in a page when the caller names no size.
pub(crate) const DEFAULT_PAGE_SERIES: usize = 1_000;
/// Series in a page. With the longest names that still fits the 4 MiB that stock clients take.
pub(crate) const PAGE_SERIES: usize = 2_000;
/// Readings in one response of `ReadSeries`, or one record of a backup.
pub(crate) const READINGS_PER_SLICE: usize = 65_536;

/// Open `Observe` streams on the server, if it has the memory for them.
const STREAMS: usize = 50_000;
/// Open calls of every kind on one connection.
pub(crate) const CALLS_PER_CONNECTION: u32 = 256;
/// Calls other than `Observe` that are running or waiting to run.
pub(crate) const CALLS: usize = 2_048;
/// Values stored as missing by `invalid_as_missing`, in one burst and the requests just before it.
pub(crate) const INVALID_READINGS: usize = 10_000;
/// Batches whose replies a stream has not yet sent. Past it the stream is not read.
pub(crate) const BATCHES_PER_STREAM: usize = 8;
/// A message larger than this waits for one of [`Memory::large_messages`] turns.
pub(crate) const SMALL_MESSAGE_BYTES: usize = 64 << 10;
/// What an open stream and its connection count for in the memory budget.
pub(crate) const STREAM_BYTES: usize = 48 << 10;

/// A new connection must finish its TLS and HTTP/2 greetings within this.
pub(crate) const GREETING: Duration = Duration::from_secs(10);
/// A quiet peer is pinged this often, and dropped if it takes this long to answer.
pub(crate) const KEEPALIVE: Duration = Duration::from_secs(20);
/// The shortest token that the server takes.
pub(crate) const TOKEN_BYTES: usize = 16;

/// How the server divides its memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Memory {
    /// For series and streams. Past it new readings are refused.
    pub(crate) data_bytes: usize,
    /// How many `Observe` streams may be open. Past it one is refused.
    pub(crate) streams: usize,
    /// For writes that wait for the actor or the disk. Past it streams and appends wait.
    pub(crate) queue_bytes: usize,
    /// For large messages that are still arriving. Past it one is refused.
    pub(crate) arriving_bytes: usize,
    /// How many large messages are decoded and served at a time.
    pub(crate) large_messages: usize,
}

impl Memory {
    /// The smallest total that leaves room for data.
    pub(crate) const LEAST_BYTES: usize = 32 << 20;

    /// Data gets two thirds of the total, less what the program itself takes. The rest is for
    /// requests under way, snapshots, and what the allocator keeps.
    pub(crate) fn of(total_bytes: usize) -> Self {
        let data_bytes = (total_bytes / 3 * 2).saturating_sub(16 << 20);
        Self {
            data_bytes,
            streams: STREAMS.min(data_bytes / STREAM_BYTES),
            queue_bytes: (total_bytes / 32).min(64 << 20),
            arriving_bytes: (total_bytes / 16).max(2 * MESSAGE_BYTES),
            large_messages: (total_bytes / (128 * MESSAGE_BYTES)).clamp(1, 8),
        }
    }
}

/// Refuses `count` things, named in the plural by `what`, if that is more than `limit`.
pub(crate) fn check(count: usize, limit: usize, what: &str) -> Result<()> {
    if count <= limit {
        return Ok(());
    }
    Err(Error::new(Reason::LimitExceeded, format!("{count} {what}, but the limit is {limit}")))
}
