//! Every limit of the service. `docs/api.md` lists them for callers.

use std::time::Duration;

use super::{Error, Reason, Result};

/// The largest request message, after decompression.
pub(crate) const MESSAGE_BYTES: usize = 4 << 20;
/// The same for health checks and reflection, which need no token.
pub(crate) const PUBLIC_MESSAGE_BYTES: usize = 64 << 10;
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
/// The memory of one stream's private series: over 200 million readings of a small alphabet.
pub(crate) const PRIVATE_SERIES_BYTES: usize = 1 << 30;
/// Series in a page when the caller names no size.
pub(crate) const DEFAULT_PAGE_SERIES: usize = 1_000;
/// Series in a page. With the longest names that still fits the 4 MiB that stock clients take.
pub(crate) const PAGE_SERIES: usize = 2_000;
/// Readings in one response of `ReadSeries`, or one record of a backup.
pub(crate) const READINGS_PER_SLICE: usize = 16_384;
/// The reason for an invalidation, or for another entry of the history.
pub(crate) const REASON_BYTES: usize = 300;
/// Invalidated ranges in one series. With their reasons they fit one response of `ReadSeries`.
pub(crate) const INVALIDATIONS: usize = 10_000;
/// The history of a series keeps this many of the latest entries for operators' requests,
pub(crate) const HISTORY_OPERATIONS: usize = if cfg!(test) { 40 } else { 10_000 };
/// and this many for corrections and for metadata that writes have filled in.
pub(crate) const HISTORY_WRITES: usize = if cfg!(test) { 20 } else { 1_000 };

/// Open `Observe` and `Ingest` streams on one connection. Past it one is refused.
pub(crate) const STREAMS_PER_CONNECTION: u32 = 400;
/// The bytes that a call may send before the server reads them.
pub(crate) const STREAM_WINDOW: u32 = 64 << 10;
/// Open calls of every kind on one connection. Past it the client's HTTP/2 library queues them.
pub(crate) const CALLS_PER_CONNECTION: u32 = STREAMS_PER_CONNECTION + 256;
/// Series that one `Ingest` stream declares, or that one line protocol request writes to.
pub(crate) const SERIES_PER_INGEST: usize = 100_000;
/// Readings in one request of an `Ingest` stream, any of which may need a refusal of its own.
pub(crate) const READINGS_PER_INGEST: usize = 100_000;
/// Series that one token may create by line protocol in a day, unless the server is told otherwise.
pub(crate) const NEW_SERIES_PER_DAY: usize = 10_000;
/// Values stored as missing by `invalid_as_missing`, in one burst.
pub(crate) const INVALID_READINGS: usize = 10_000;
/// Batches whose replies a stream has not yet sent. Past it the stream is not read.
pub(crate) const BATCHES_PER_STREAM: usize = 8;

/// The smallest `--max-memory` that leaves room for data.
pub(crate) const LEAST_MEMORY_BYTES: usize = 32 << 20;
/// What an open connection and an open call count for in the memory budget.
pub(crate) const CONNECTION_BYTES: usize = 32 << 10;
pub(crate) const CALL_BYTES: usize = 16 << 10;
/// What a stream that is no longer read counts for: a full HTTP/2 window of small frames.
pub(crate) const BACKLOG_BYTES: usize = 1 << 20;
/// Decoded requests and unsent responses, however large the budget. It bounds the size of a commit.
pub(crate) const TRANSIENT_BYTES: usize = 1 << 30;
/// How long a request waits for memory before it is refused.
pub(crate) const MEMORY_WAIT: Duration = Duration::from_secs(20);
/// A request that has begun is refused once none of it has arrived for this long.
pub(crate) const STALL: Duration = Duration::from_secs(30);

/// A new connection must finish its TLS and HTTP/2 greetings within this.
pub(crate) const GREETING: Duration = Duration::from_secs(10);
/// A quiet peer is pinged this often, and dropped if it takes this long to answer.
pub(crate) const KEEPALIVE: Duration = Duration::from_secs(20);
/// A call waits this long for a shard that has no owner.
pub(crate) const TAKEOVER_WAIT: Duration = Duration::from_secs(5);
/// A client of several nodes leaves one that takes this long to accept it, or to answer a ping.
pub(crate) const FAILOVER: Duration = Duration::from_secs(2);
/// A peer first gets the time to read what it was sent at this rate, up to [`LONGEST_DRAIN`].
pub(crate) const SLOWEST_LINK_BYTES_PER_SECOND: u32 = 1_000;
pub(crate) const LONGEST_DRAIN: Duration = Duration::from_mins(15);
/// The shortest token that the server takes.
pub(crate) const TOKEN_BYTES: usize = 16;

/// Refuses `count` things, named in the plural by `what`, if that is more than `limit`.
pub(crate) fn check(count: usize, limit: usize, what: &str) -> Result<()> {
    if count <= limit {
        return Ok(());
    }
    Err(Error::new(Reason::LimitExceeded, format!("{count} {what}, but the limit is {limit}")))
}
