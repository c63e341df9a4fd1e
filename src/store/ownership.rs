//! How a shared store gives shards to the actor and takes them back.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use rustix::time::{ClockId, clock_gettime};

use crate::model::{Result, SeriesId, SeriesName, Shard, ShardSet, Summary};

/// The actor, as a shared store sees it. Neither method may be called from a commit, or from an
/// asynchronous task.
pub(crate) trait ShardOwner: Send + Sync {
    /// The actor answers for `shard` while `lease` holds. With an error in place of the series, as
    /// for a damaged shard, that is its answer to every call.
    fn gain(&self, shard: Shard, series: Result<Vec<Listed>>, lease: Arc<Lease>);

    /// The actor stops answering for `shards`, and forgets their series. This returns once none of
    /// their writes is being committed, and must come before they are gained again.
    fn release(&self, shards: ShardSet);
}

/// A series of a shard that was just taken.
#[derive(Clone)]
pub(crate) struct Listed {
    pub(crate) name: SeriesName,
    pub(crate) id: SeriesId,
    /// `None` if the stored one is out of date.
    pub(crate) summary: Option<Summary>,
}

/// Until when no other node can take this one's shards. A node gets a new lease each time it joins.
#[derive(Default)]
pub(crate) struct Lease {
    /// In nanoseconds of [`Lease::now`].
    end: AtomicU64,
}

impl Lease {
    const REVOKED: u64 = u64::MAX;

    /// A clock that never goes back, and runs on while the machine is suspended.
    pub(crate) fn now() -> Duration {
        #[cfg(target_os = "linux")]
        let now = clock_gettime(ClockId::Boottime);
        #[cfg(not(target_os = "linux"))]
        let now = clock_gettime(ClockId::Monotonic);
        Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
    }

    /// Makes it hold until `end`, by [`Self::now`], unless it was revoked.
    pub(crate) fn renew(&self, end: Duration) {
        self.end.fetch_max(end.as_nanos() as u64, SeqCst);
    }

    /// Ends it for good.
    pub(crate) fn revoke(&self) {
        self.end.store(Self::REVOKED, SeqCst);
    }

    pub(crate) fn is_revoked(&self) -> bool {
        self.end.load(SeqCst) == Self::REVOKED
    }

    pub(crate) fn holds(&self) -> bool {
        let end = self.end.load(SeqCst);
        end != Self::REVOKED && (Self::now().as_nanos() as u64) < end
    }
}
