//! One call: what it may do, the memory that it holds, and when it must end.

use std::{
    sync::{Arc, Mutex},
    task::Poll,
    time::Duration,
};

use futures_util::{Stream, StreamExt, future::OptionFuture, stream};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, sleep_until},
};

use super::{Principal, auth::DailyQuota, tokens::Right};
use crate::{
    budget::{Account, MemoryClass, Reservation},
    model::{
        Author, Error, OnConflict, Pattern, Reason, Result, SeriesName, SessionOptions, ShardSet,
        Time, limits, quoted,
    },
};

/// Cheap to clone. The call's memory is released with the last clone.
#[derive(Clone)]
pub(crate) struct Caller(Arc<CallState>, Option<ShardSet>);

struct CallState {
    principal: Principal,
    deadline: Option<Instant>,
    _open: Reservation,
    /// For the requests that the transport has read and that the actor has not been given.
    requests: Mutex<Reservation>,
}

impl Principal {
    /// Refuses a call that the client's share of the memory has no room for.
    pub(crate) fn start_call(self, deadline: Option<Instant>) -> Result<Caller> {
        let _open = self.account.retain(limits::CALL_BYTES)?;
        let requests = Mutex::new(self.account.empty(MemoryClass::Transient));
        Ok(Caller(Arc::new(CallState { principal: self, deadline, _open, requests }), None))
    }
}

impl Caller {
    /// The name of its token. It is empty on a server without tokens.
    pub(crate) fn name(&self) -> &Arc<str> {
        &self.0.principal.name
    }

    /// Another node of the cluster is called with it.
    pub(crate) fn token(&self) -> Option<&[u8]> {
        self.0.principal.token.as_deref()
    }

    /// The part of the call that is about these shards of this node. It is never forwarded.
    pub(crate) fn within(&self, shards: ShardSet) -> Self {
        Self(self.0.clone(), Some(shards))
    }

    /// Those of [`Self::within`].
    pub(crate) fn shards(&self) -> Option<ShardSet> {
        self.1
    }

    /// What the history records of a change that this call makes.
    pub(super) fn author(&self, series: &SeriesName) -> Author {
        Author {
            token: self.name().clone(),
            is_append_only: !self.may_correct(series.as_str()),
            clock: Time::now,
        }
    }

    pub(crate) fn account(&self) -> &Account {
        &self.0.principal.account
    }

    /// A transport calls this before it decodes a request that takes about `bytes` to serve.
    pub(crate) async fn reserve_for_request(&self, bytes: usize) -> Result<()> {
        let more = self.reserve(bytes).await?;
        self.0.requests.lock().expect("no holder panics").merge(more);
        Ok(())
    }

    /// What was reserved for the requests so far, to go along with them.
    pub(crate) fn take_request_memory(&self) -> Reservation {
        let mut requests = self.0.requests.lock().expect("no holder panics");
        let bytes = requests.bytes();
        requests.split(bytes)
    }

    /// Waits for memory to work in.
    pub(super) fn reserve(
        &self,
        bytes: usize,
    ) -> impl Future<Output = Result<Reservation>> + use<> {
        let account = self.account().clone();
        async move { account.reserve(MemoryClass::Transient, bytes).await }
    }

    pub(super) fn may_correct(&self, series: &str) -> bool {
        self.may(Right::Write, series)
    }

    pub(super) fn may(&self, wanted: Right, series: &str) -> bool {
        let mut grants = self.0.principal.grants.iter();
        grants.any(|(right, pattern)| *right >= wanted && pattern.matches(series))
    }

    /// The answer does not depend on whether the series exists, so it gives no names away.
    pub(super) fn check(&self, wanted: Right, series: &SeriesName) -> Result<()> {
        if self.may(wanted, series.as_str()) {
            return Ok(());
        }
        let message =
            format!("the token has no {} right over {}", wanted.as_str(), quoted(series.as_str()));
        Err(Error::new(Reason::PermissionDenied, message))
    }

    pub(super) fn check_write(&self, series: &SeriesName, options: &SessionOptions) -> Result<()> {
        let corrects = options.on_conflict == OnConflict::Replace;
        self.check(if corrects { Right::Write } else { Right::Append }, series)
    }

    pub(super) fn new_series(&self) -> Arc<DailyQuota> {
        self.0.principal.new_series.clone()
    }

    /// Whether `other` is from the same client, and the tokens have not been read again since.
    pub(super) fn is_same_client(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.principal.grants, &other.0.principal.grants)
    }

    pub(super) fn check_admin_of_all(&self) -> Result<()> {
        if self.0.principal.grants.contains(&(Right::Admin, Pattern::everything())) {
            return Ok(());
        }
        Err(Error::new(Reason::PermissionDenied, "the token has no admin right over every series"))
    }

    /// Completes, with the reason, when a streaming call must end.
    pub(super) async fn cancelled(self) -> Error {
        let deadline = OptionFuture::from(self.0.deadline.map(|at| Box::pin(sleep_until(at))));
        tokio::select! {
            biased;
            error = self.0.principal.revocation.wait() => error,
            Some(()) = deadline => Error::deadline_exceeded(),
        }
    }

    /// `items`, cut short with an error if the call is [cancelled](Self::cancelled). They are then
    /// dropped at once, even if the client has stopped reading. `snapshot_bytes` is the most that
    /// they hold of stored series.
    pub(crate) fn until_cancelled<T>(
        self,
        snapshot_bytes: usize,
        items: impl Stream<Item = Result<T>> + Send + 'static,
    ) -> impl Stream<Item = Result<T>> {
        let items = Arc::new(Mutex::new(Some(Box::pin(items))));
        let ((mut sender, ending), weak) = (oneshot::channel(), Arc::downgrade(&items));
        tokio::spawn(async move {
            let error = tokio::select! {
                error = self.clone().cancelled() => error,
                error = self.pay_for_snapshots(snapshot_bytes), if snapshot_bytes > 0 => error,
                () = sender.closed() => return,
            };
            drop(weak.upgrade().map(|items| items.lock().map(|mut items| items.take()).ok()));
            sender.send(error).ok();
        });
        let items =
            stream::poll_fn(move |context| match &mut *items.lock().expect("no holder panics") {
                Some(items) => items.poll_next_unpin(context),
                None => Poll::Pending,
            });
        stream::unfold(items.take_until(ending), |mut items| async {
            let ended =
                |ending: Result<Error, _>| Err(ending.unwrap_or_else(|_| Error::stopping()));
            let item = items.next().await.or_else(|| items.take_result().map(ended))?;
            Some((item, items))
        })
    }

    /// A snapshot is free while it shares its memory with the stored series. As corrections,
    /// deletions and evictions replace that, the call pays for it, and it ends when its client cannot.
    pub(super) async fn pay_for_snapshots(&self, most_bytes: usize) -> Error {
        let (budget, mut memory) =
            (self.account().budget(), self.account().empty(MemoryClass::Retained));
        let before = budget.add_replaced(0);
        loop {
            let replaced = budget.add_replaced(0).wrapping_sub(before);
            let bytes = most_bytes.min(replaced + budget.evicted_bytes());
            if memory.try_grow_to(bytes).is_err() {
                break;
            }
            memory.resize(bytes);
            sleep(Duration::from_millis(100)).await;
        }
        let message = "the server has no memory to keep the series that this call reads, which were \
            changed or evicted meanwhile; try again with fewer calls at once, or raise --max-memory";
        Error::new(Reason::Busy, message)
    }

    /// For a call that may take a snapshot of any series.
    pub(super) fn all_series_bytes(&self) -> usize {
        self.account().budget().usage().series
    }
}
