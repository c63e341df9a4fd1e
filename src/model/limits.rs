//! Every limit of the service. `docs/api.md` lists them for callers.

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
pub(crate) const READINGS_PER_PIECE: usize = 65_536;

/// Open `Observe` streams on the server.
pub(crate) const STREAMS: usize = 50_000;
/// Open calls of every kind on one connection.
pub(crate) const CALLS_PER_CONNECTION: u32 = 256;
/// Calls other than `Observe` that are running or waiting to run.
pub(crate) const CALLS: usize = 2_048;
/// The encoded size of all large requests that are being decoded or served. Others wait.
pub(crate) const LARGE_REQUESTS_BYTES: usize = 4 * MESSAGE_BYTES;
/// The decoded size of all stream requests that wait for the actor or the disk. Others wait.
pub(crate) const QUEUE_BYTES: usize = 64 << 20;
/// Hand-overs to the actor whose replies a stream has not yet sent. Past it the stream is not read.
pub(crate) const HANDOVERS_PER_STREAM: usize = 8;

/// Refuses `count` things, named in the plural by `what`, if that is more than `limit`.
pub(crate) fn check(count: usize, limit: usize, what: &str) -> Result<()> {
    if count <= limit {
        return Ok(());
    }
    Err(Error::new(Reason::LimitExceeded, format!("{count} {what}, but the limit is {limit}")))
}
