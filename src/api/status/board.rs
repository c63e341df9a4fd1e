//! The latest status of each series, where its tracker leaves it for readers.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, Weak},
};

use foldhash::HashSet;
use tokio::sync::{Notify, mpsc, oneshot};

use crate::{
    assess::{Norm, SeriesStatus},
    model::{Error, Result, SeriesName},
};

/// One for each norm that has a rule for the series, or why the series cannot be read.
pub(super) type Statuses = Result<Vec<Arc<SeriesStatus>>>;

/// Its tracker ends when it is dropped.
pub(in crate::api) struct Board {
    norms: Arc<[Arc<Norm>]>,
    requests: mpsc::UnboundedSender<oneshot::Sender<()>>,
    state: Mutex<BoardState>,
}

#[derive(Default)]
struct BoardState {
    series: BTreeMap<SeriesName, Statuses>,
    inboxes: Vec<Weak<Inbox>>,
    /// Why the tracker has ended.
    failure: Option<Error>,
}

/// The series that a watcher has yet to look at. It never holds one twice, however slow that is.
#[derive(Default)]
pub(super) struct Inbox {
    pub(super) names: Mutex<HashSet<SeriesName>>,
    pub(super) filled: Notify,
}

impl Board {
    /// Each of the requests is to be answered once the changes before it are on the board.
    pub(super) fn new(
        norms: Arc<[Arc<Norm>]>,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<oneshot::Sender<()>>) {
        let (requests, receiver) = mpsc::unbounded_channel();
        (Arc::new(Self { norms, requests, state: Mutex::default() }), receiver)
    }

    pub(super) fn norms(&self) -> &[Arc<Norm>] {
        &self.norms
    }

    fn state(&self) -> MutexGuard<'_, BoardState> {
        self.state.lock().expect("no holder panics")
    }

    /// Waits until it shows all that the actor has told its listeners so far.
    pub(super) async fn catch_up(&self) -> Result<()> {
        let (sender, receiver) = oneshot::channel();
        self.requests.send(sender).ok();
        receiver.await.map_err(|_| self.state().failure.clone().unwrap_or_else(Error::stopping))
    }

    /// It fails if a selected series cannot be read, since leaving that out would hide its state.
    pub(super) fn read(
        &self,
        selects: impl Fn(&SeriesName) -> bool,
    ) -> Result<Vec<Arc<SeriesStatus>>> {
        let mut all = Vec::new();
        for (_, statuses) in self.state().series.iter().filter(|(name, _)| selects(name)) {
            all.extend_from_slice(statuses.as_ref().map_err(Error::clone)?);
        }
        Ok(all)
    }

    /// Of the series that can be read.
    pub(super) fn known(&self) -> Vec<Arc<SeriesStatus>> {
        self.state().series.values().flatten().flatten().cloned().collect()
    }

    pub(super) fn get(&self, name: &SeriesName) -> Statuses {
        self.state().series.get(name).cloned().unwrap_or(Ok(Vec::new()))
    }

    pub(super) fn check(&self) -> Result<()> {
        self.state().failure.clone().map_or(Ok(()), Err)
    }

    /// It starts with every series in it.
    pub(super) fn subscribe(&self) -> Arc<Inbox> {
        let mut state = self.state();
        let names = Mutex::new(state.series.keys().cloned().collect());
        let inbox = Arc::new(Inbox { names, filled: Notify::new() });
        state.inboxes.retain(|inbox| inbox.strong_count() > 0);
        state.inboxes.push(Arc::downgrade(&inbox));
        inbox
    }

    pub(super) fn post(&self, updates: Vec<(SeriesName, Statuses)>) {
        let mut state = self.state();
        let mut names = Vec::with_capacity(updates.len());
        for (name, statuses) in updates {
            let has_changed = match statuses {
                Ok(none) if none.is_empty() => state.series.remove(&name).is_some(),
                statuses => {
                    state.series.insert(name.clone(), statuses);
                    true
                }
            };
            names.extend(has_changed.then_some(name));
        }
        for inbox in state.inboxes.iter().filter_map(Weak::upgrade) {
            inbox.names.lock().expect("no holder panics").extend(names.iter().cloned());
            inbox.filled.notify_one();
        }
    }

    pub(super) fn fail(&self, error: Error) {
        let mut state = self.state();
        (state.failure, state.series) = (Some(error), BTreeMap::new());
        state.inboxes.iter().filter_map(Weak::upgrade).for_each(|it| it.filled.notify_one());
    }
}
