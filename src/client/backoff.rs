//! When a stream that has failed tries again, and when it gives up.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::model::{Error, Result};

const FIRST_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Exponential back-off with jitter.
pub(super) struct Backoff {
    give_up_after: Option<Duration>,
    has_connected: bool,
    /// When the failures since the last success began, and the next pause.
    failing: Option<(Instant, Duration)>,
}

impl Backoff {
    pub(super) fn new(give_up_after: Option<Duration>) -> Self {
        Self { give_up_after, has_connected: false, failing: None }
    }

    /// Waits before the next try, or gives `error` back if there is to be none.
    pub(super) async fn pause(&mut self, error: Error) -> Result<()> {
        let default = if self.has_connected { Duration::MAX } else { FIRST_CONNECT_TIMEOUT };
        let (since, pause) = self.failing.unwrap_or((Instant::now(), SHORTEST_PAUSE));
        let left = self.give_up_after.unwrap_or(default).saturating_sub(since.elapsed());
        if !error.reason().is_transient() || left.is_zero() {
            return Err(error);
        }
        if self.failing.replace((since, LONGEST_PAUSE.min(2 * pause))).is_none() {
            tracing::warn!("{error}; trying again");
        }
        // Spread out, so that a network's sensors do not all come back at once.
        sleep(left.min(pause * fastrand::u32(50..=100) / 100)).await;
        Ok(())
    }

    /// A call is open. That is no success yet if it has something to resend, which may fail again.
    pub(super) fn connected(&mut self, has_backlog: bool) {
        self.has_connected = true;
        if !has_backlog {
            self.succeeded();
        }
    }

    pub(super) fn succeeded(&mut self) {
        if self.failing.take().is_some() {
            tracing::info!("the stream is running");
        }
    }
}
