//! One memory budget, in bytes, for stored series, connections, calls, requests and responses.
//!
//! Memory is reserved before it is used, and a [`Reservation`] gives it back when it is dropped.
//! Each client has an [`Account`], which may hold only a multiple of what it leaves free (the
//! dynamic threshold of Choudhury and Hahne). So a lone client can use much of the budget, and
//! no client all of it.

use std::sync::{
    Arc, Mutex, MutexGuard, OnceLock, Weak,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures_util::future::BoxFuture;
use tokio::{sync::Notify, time::timeout};

use crate::model::{Error, Reason, Result, limits};

#[derive(Clone, Copy)]
pub(crate) enum MemoryClass {
    /// Kept for as long as the client likes: connections, open calls, private series, and messages
    /// that are still arriving. An account may hold as much as it leaves free.
    Retained,
    /// Given back when some work is done: decoded requests and unsent responses. An account may
    /// hold three times what it leaves free.
    Transient,
}

pub(crate) struct Budget {
    capacity: usize,
    series_limit: usize,
    usage: Mutex<Usage>,
    released: Notify,
    replaced: AtomicUsize,
    /// Series that were evicted while a snapshot of them was in use, each with its size.
    evicted: Mutex<Vec<(Weak<dyn Send + Sync>, usize)>>,
    evict: OnceLock<Evict>,
}

/// Evicts series until they take at most so many bytes, as far as it can.
type Evict = Box<dyn Fn(usize) -> BoxFuture<'static, ()> + Send + Sync>;

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) series: usize,
    /// The status under the served norms. It grows with the series, and has a limit with them.
    pub(crate) status: usize,
    pub(crate) retained: usize,
    pub(crate) transient: usize,
}

impl Budget {
    /// For a process that is to stay within `total_bytes`. The program itself and the allocator's
    /// slack are left out of the budget.
    pub(crate) fn new(total_bytes: usize) -> Arc<Self> {
        let total_bytes = total_bytes.min(usize::MAX / 8);
        Arc::new(Self {
            capacity: (total_bytes / 8 * 7).saturating_sub(12 << 20),
            series_limit: (total_bytes / 3 * 2).saturating_sub(16 << 20),
            usage: Mutex::default(),
            released: Notify::new(),
            replaced: AtomicUsize::new(0),
            evicted: Mutex::default(),
            evict: OnceLock::new(),
        })
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(crate) fn series_limit(&self) -> usize {
        self.series_limit
    }

    /// What the series may take while some could be evicted. It leaves room for writes and calls.
    pub(crate) fn cache_limit(&self) -> usize {
        let Usage { retained, status, .. } = *self.usage();
        let beside_calls = (self.capacity / 8 * 7).saturating_sub(retained);
        let beside_status = beside_calls.min(self.stored_limit() / 16 * 15).saturating_sub(status);
        beside_status.min(self.series_limit / 16 * 15)
    }

    /// What the series and their status may take together. The rest lets a count or a deletion run.
    fn stored_limit(&self) -> usize {
        self.capacity.saturating_sub((self.capacity / 8).max(4 << 20)).max(self.series_limit)
    }

    /// A request that cannot fit beside the series then has some of them evicted.
    pub(crate) fn evict_with(
        &self,
        evict: impl Fn(usize) -> BoxFuture<'static, ()> + Send + Sync + 'static,
    ) {
        self.evict.set(Box::new(evict)).ok();
    }

    pub(crate) fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().expect("no holder panics")
    }

    pub(crate) fn open_account(self: &Arc<Self>) -> Account {
        Account(Arc::new(Balance { budget: self.clone(), held: Default::default() }))
    }

    /// Records what the stored series take, and returns how much more they may. They belong to no
    /// account, since they outlive every call.
    pub(crate) fn set_series_bytes(&self, bytes: usize) -> usize {
        let mut usage = self.usage();
        if std::mem::replace(&mut usage.series, bytes) > bytes {
            self.released.notify_waiters();
        }
        // What they leave free lets a call start, such as one that deletes a series.
        let free = self.free(&usage).saturating_sub(self.capacity / 32);
        let most = self.series_limit.min(self.stored_limit().saturating_sub(usage.status));
        free.min(most.saturating_sub(bytes))
    }

    pub(crate) fn set_status_bytes(&self, bytes: usize) {
        if std::mem::replace(&mut self.usage().status, bytes) > bytes {
            self.released.notify_waiters();
        }
    }

    /// The series counts in [`Self::evicted_bytes`] until its last snapshot is dropped.
    pub(crate) fn add_evicted(&self, series: Weak<dyn Send + Sync>, bytes: usize) {
        self.evicted_in_use().push((series, bytes));
    }

    /// The memory of evicted series that snapshots keep alive.
    pub(crate) fn evicted_bytes(&self) -> usize {
        self.evicted_in_use().iter().map(|(_, bytes)| bytes).sum()
    }

    fn evicted_in_use(&self) -> MutexGuard<'_, Vec<(Weak<dyn Send + Sync>, usize)>> {
        let mut evicted = self.evicted.lock().expect("no holder panics");
        evicted.retain(|(series, _)| series.strong_count() > 0);
        evicted
    }

    /// Adds to, and returns, the running total of the memory that corrections and deletions have
    /// replaced. An older snapshot may keep that much alive.
    pub(crate) fn add_replaced(&self, bytes: usize) -> usize {
        self.replaced.fetch_add(bytes, Relaxed).wrapping_add(bytes)
    }

    /// Series past their limit, as after a restart with less memory, do not stop the calls.
    fn free(&self, usage: &Usage) -> usize {
        let stored = (usage.series.min(self.series_limit) + usage.status).min(self.stored_limit());
        self.capacity.saturating_sub(stored + usage.retained + usage.transient)
    }
}

/// What one client holds of the budget. Clones share it.
#[derive(Clone)]
pub(crate) struct Account(Arc<Balance>);

struct Balance {
    budget: Arc<Budget>,
    /// For each class. It changes only under the budget's lock.
    held: [AtomicUsize; 2],
}

impl Account {
    pub(crate) fn budget(&self) -> &Budget {
        &self.0.budget
    }

    /// A reservation of no bytes, to be grown.
    pub(crate) fn empty(&self, class: MemoryClass) -> Reservation {
        Reservation { account: self.clone(), class, bytes: 0 }
    }

    /// Retained memory, or a refusal at once.
    pub(crate) fn retain(&self, bytes: usize) -> Result<Reservation> {
        let mut reservation = self.empty(MemoryClass::Retained);
        reservation.try_grow_to(bytes).map(|()| reservation)
    }

    /// Waits for memory, up to [`limits::MEMORY_WAIT`]. What could never be had is refused at once.
    pub(crate) async fn reserve(&self, class: MemoryClass, bytes: usize) -> Result<Reservation> {
        let mut reservation = self.empty(class);
        if !reservation.grow_if_available(bytes) {
            let is_full = |error: Error| error.reason() == Reason::MemoryFull;
            if let Some(evict) = self.budget().evict.get()
                && self.check_possible(class, bytes).is_err_and(is_full)
            {
                evict(self.budget().cache_limit().saturating_sub(2 * bytes)).await;
            }
            self.check_possible(class, bytes)?;
            let wait = async {
                loop {
                    let released = self.budget().released.notified();
                    let is_idle = self.budget().usage().transient == 0;
                    if reservation.grow_if_available(bytes) {
                        return Ok(());
                    }
                    // No work is under way that would free any. Waiting requests may themselves be
                    // in each other's way, so this one gives up what it holds.
                    if is_idle && matches!(class, MemoryClass::Transient) {
                        return Err(busy());
                    }
                    released.await;
                }
            };
            // Boxed, since every open stream would otherwise carry a timer that it seldom needs.
            Box::pin(timeout(limits::MEMORY_WAIT, wait)).await.map_err(|_| busy())??;
        }
        Ok(reservation)
    }

    fn check_possible(&self, class: MemoryClass, bytes: usize) -> Result<()> {
        let Usage { series, status, .. } = *self.budget().usage();
        let most = self.available(class, 0, &Usage { series, status, ..Usage::default() });
        if bytes <= most {
            return Ok(());
        }
        let can_ever_fit = bytes <= self.available(class, 0, &Usage::default());
        let reason = if can_ever_fit { Reason::MemoryFull } else { Reason::LimitExceeded };
        let (wanted, most) = (bytes.div_ceil(1 << 20), most >> 20);
        let message = format!(
            "the request needs about {wanted} MiB of memory, and the server's budget has {most} MiB \
             for one; send it in smaller pieces, or raise --max-memory"
        );
        Err(Error::new(reason, message))
    }

    /// The most that can be added to `held`.
    fn available(&self, class: MemoryClass, held: usize, usage: &Usage) -> usize {
        let (budget, free) = (self.budget(), self.budget().free(usage));
        let (free, ratio) = match class {
            // What all accounts leave free lets the open calls finish their work.
            MemoryClass::Retained => (free.saturating_sub(budget.capacity / 64), 1),
            MemoryClass::Transient => {
                (free.min(limits::TRANSIENT_BYTES.saturating_sub(usage.transient)), 3)
            }
        };
        (ratio * free).saturating_sub(held) / (ratio + 1)
    }
}

fn busy() -> Error {
    let message = "the server has no memory to spare for this client; try again later, close other \
        calls, ask for fewer series, or raise --max-memory";
    Error::new(Reason::Busy, message)
}

pub(crate) struct Reservation {
    account: Account,
    class: MemoryClass,
    bytes: usize,
}

impl Reservation {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// How much it could grow now.
    pub(crate) fn available(&self) -> usize {
        self.account.available(
            self.class,
            self.held().load(Relaxed),
            &self.account.budget().usage(),
        )
    }

    pub(crate) fn try_grow_to(&mut self, bytes: usize) -> Result<()> {
        let fits = bytes <= self.bytes || self.grow_if_available(bytes - self.bytes);
        if fits { Ok(()) } else { Err(busy()) }
    }

    /// For memory that is in use already, so it cannot be refused.
    pub(crate) fn resize(&mut self, bytes: usize) {
        if bytes != self.bytes {
            self.record(&mut self.account.budget().usage(), bytes);
            if std::mem::replace(&mut self.bytes, bytes) > bytes {
                self.account.budget().released.notify_waiters();
            }
        }
    }

    /// `other` has the same account and class.
    pub(crate) fn merge(&mut self, mut other: Self) {
        self.bytes += std::mem::take(&mut other.bytes);
    }

    /// Moves some of its bytes to a new reservation.
    pub(crate) fn split(&mut self, bytes: usize) -> Self {
        self.bytes -= bytes;
        Self { account: self.account.clone(), class: self.class, bytes }
    }

    fn grow_if_available(&mut self, more: usize) -> bool {
        let mut usage = self.account.budget().usage();
        let fits = more <= self.account.available(self.class, self.held().load(Relaxed), &usage);
        if fits {
            self.record(&mut usage, self.bytes + more);
            self.bytes += more;
        }
        fits
    }

    fn held(&self) -> &AtomicUsize {
        &self.account.0.held[self.class as usize]
    }

    fn record(&self, usage: &mut Usage, bytes: usize) {
        let total = match self.class {
            MemoryClass::Retained => &mut usage.retained,
            MemoryClass::Transient => &mut usage.transient,
        };
        *total = *total - self.bytes + bytes;
        self.held().store(self.held().load(Relaxed) - self.bytes + bytes, Relaxed);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::{MemoryClass::*, *};

    const MIB: usize = 1 << 20;

    fn take_all(account: &Account, class: MemoryClass) -> Reservation {
        let mut reservation = account.empty(class);
        while reservation.grow_if_available(1_000) {}
        reservation
    }

    #[test]
    fn an_account_that_takes_all_it_can_leaves_room_for_others_and_for_series() {
        let budget = Budget::new(64 * MIB);
        let [greedy, other] = [(); 2].map(|()| budget.open_account());
        let held = [Retained, Transient].map(|class| take_all(&greedy, class));
        assert!(held[0].bytes() + held[1].bytes() > budget.capacity() / 4 * 3);
        assert!(other.retain(2 * MIB).is_ok() && budget.set_series_bytes(0) > 4 * MIB);
    }

    #[test]
    fn any_number_of_accounts_stay_within_the_budget_and_give_it_all_back() {
        let budget = Budget::new(64 * MIB);
        budget.set_series_bytes(budget.series_limit());
        let all = |class| Vec::from_iter((0..40).map(|_| take_all(&budget.open_account(), class)));
        let (retained, transient) = (all(Retained), all(Transient));
        assert!(transient[0].bytes() > MIB / 4, "open calls can still work");
        let usage = *budget.usage();
        assert!(usage.series + usage.retained + usage.transient <= budget.capacity());
        drop((retained, transient));
        let usage = *budget.usage();
        assert_eq!((usage.retained, usage.transient), (0, 0));
    }

    #[test]
    fn a_status_of_any_size_stops_the_series_from_growing_and_no_call_from_starting() {
        let budget = Budget::new(64 * MIB);
        budget.set_status_bytes(100 * MIB);
        assert_eq!((budget.set_series_bytes(MIB), budget.cache_limit()), (0, 0));
        assert!(budget.open_account().retain(2 * MIB).is_ok());
    }

    #[test]
    fn an_evicted_series_counts_only_while_a_snapshot_holds_it() {
        let (budget, snapshot) = (Budget::new(64 * MIB), Arc::new(()));
        budget.add_evicted(Arc::<()>::downgrade(&snapshot), MIB);
        assert_eq!(budget.evicted_bytes(), MIB);
        drop(snapshot);
        assert_eq!(budget.evicted_bytes(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_waits_for_memory_unless_it_can_never_fit() {
        let budget = Budget::new(64 * MIB);
        let account = budget.open_account();
        let refusal =
            async |bytes| account.reserve(Transient, bytes).await.err().map(|it| it.reason());
        let first = account.reserve(Transient, 30 * MIB).await.unwrap();
        assert_eq!(refusal(20 * MIB).await, Some(Reason::Busy));
        let mut second = Box::pin(refusal(20 * MIB));
        assert!((&mut second).now_or_never().is_none());
        drop(first);
        assert_eq!(second.await, None);

        let arriving = account.retain(20 * MIB).unwrap();
        assert_eq!(refusal(20 * MIB).now_or_never(), Some(Some(Reason::Busy)));
        drop(arriving);
        budget.set_series_bytes(25 * MIB);
        assert_eq!(refusal(20 * MIB).now_or_never(), Some(Some(Reason::MemoryFull)));
        assert_eq!(refusal(40 * MIB).now_or_never(), Some(Some(Reason::LimitExceeded)));
    }
}
