//! Decides when a silent peer is gone.
//!
//! hyper pings a quiet peer, but its own timeout cannot be used: on a slow link the ping waits behind
//! all the data that was sent before it. So the peer gets time to read that data first.

use std::{sync::Mutex, time::Duration};

use tokio::time::{Instant, sleep_until};

use crate::model::limits;

/// The client's half of the HTTP/2 greeting.
const PREFACE_BYTES: usize = 24;

pub(super) struct Liveness(Mutex<Traffic>);

struct Traffic {
    read_bytes: usize,
    /// When the peer last sent something, or when it connected if its greeting is not in yet.
    heard_at: Instant,
    /// When the slowest link that the server allows would have carried all that was sent.
    drained_at: Instant,
}

impl Liveness {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self(Mutex::new(Traffic { read_bytes: 0, heard_at: now, drained_at: now }))
    }

    pub(super) fn on_read(&self, bytes: usize) {
        let mut traffic = self.0.lock().expect("no holder panics");
        traffic.read_bytes += bytes;
        if traffic.read_bytes >= PREFACE_BYTES {
            traffic.heard_at = Instant::now();
        }
    }

    pub(super) fn on_write(&self, bytes: usize) {
        let mut traffic = self.0.lock().expect("no holder panics");
        let transfer = Duration::from_secs(bytes as u64) / limits::SLOWEST_LINK_BYTES_PER_SECOND;
        let drained_at = traffic.drained_at.max(traffic.heard_at) + transfer;
        traffic.drained_at = drained_at.min(Instant::now() + limits::LONGEST_DRAIN);
    }

    /// Completes when the peer is to be dropped.
    pub(super) async fn expired(&self) {
        while let deadline = self.deadline()
            && deadline > Instant::now()
        {
            sleep_until(deadline).await;
        }
    }

    fn deadline(&self) -> Instant {
        let traffic = self.0.lock().expect("no holder panics");
        match traffic.read_bytes {
            ..PREFACE_BYTES => traffic.heard_at + limits::GREETING,
            _ => traffic.heard_at.max(traffic.drained_at) + 2 * limits::KEEPALIVE,
        }
    }
}
