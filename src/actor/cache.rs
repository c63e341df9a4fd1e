//! Loads series when they are needed, and evicts others to make room.
//!
//! A load blocks the writes to its own series, and starts once the earlier ones are on disk. So the
//! store gives exactly the committed version.

use std::{collections::VecDeque, sync::Arc};

use super::{
    command::{ActorCommand, Need, SeriesKey, Write},
    task::ActorTask,
};
use crate::{
    model::{Error, Reason, Result, SeriesId, SeriesName, Summary, quoted},
    series::{Held, Keep, Recovery, Stored, Version},
    store::{Loader, coalesced},
};

const LOADS_AT_ONCE: usize = 4;
/// A write that finds no room waits for this many commits or loads, which may let it evict more.
const WAITS_FOR_ROOM: u8 = 8;

#[derive(Default)]
pub(super) struct Loads {
    /// Without one nothing is evicted.
    pub(super) loader: Option<Arc<dyn Loader>>,
    waiting: VecDeque<SeriesName>,
    running: usize,
    /// What the running ones are expected to take.
    pub(super) bytes: usize,
    /// Series whose summaries the store lacked. It is told of them after the next commit.
    pub(super) unsummarized: Vec<SeriesName>,
    /// Set while the writes that waited for a failed load are looked at again.
    failure: Option<Error>,
}

/// A load that has ended.
pub(super) struct Loaded {
    name: SeriesName,
    epoch: u64,
    expected_bytes: usize,
    result: Result<Stored>,
}

/// What a write has to wait for.
enum Obstacle {
    Commit,
    Load,
    Refusal(Error),
}

impl ActorTask {
    /// Gives `write` back if it can run now.
    pub(super) fn when_ready(&mut self, name: SeriesName, mut write: Write) -> Option<Write> {
        match (self.obstacle(&name, &mut write), self.loads.failure.clone()) {
            (None, _) => return Some(write),
            (Some(Obstacle::Refusal(error)), _) | (Some(Obstacle::Load), Some(error)) => {
                self.refuse(write, error);
                return None;
            }
            (Some(Obstacle::Load), None) => self.loads.waiting.push_back(name.clone()),
            (Some(Obstacle::Commit), _) => self.awaiting_commit.push(name.clone()),
        }
        self.scheduler.block(SeriesKey::Stored(name), write);
        None
    }

    fn obstacle(&mut self, name: &SeriesName, write: &mut Write) -> Option<Obstacle> {
        if matches!(write, Write::Fetch(_, need, _) if self.committed(name, *need).is_some()) {
            return None;
        } else if let Err(error) = self.ownership.check(name) {
            return Some(Obstacle::Refusal(error));
        } else if matches!(write, Write::Fetch(..)) {
            return Some(Obstacle::Load);
        }
        if self.catalog.touch(name).is_some_and(|entry| entry.has_deferred) {
            return Some(Obstacle::Commit);
        }
        let (Write::Batch(_, requests, responder) | Write::Single(_, requests, responder)) = write
        else {
            return None;
        };
        let most_bytes = self.budget.series_limit();
        let held = self.commits.latest(&self.catalog, name).map(|latest| latest.held);
        if held.is_some_and(|held| !held.is_some_and(|it| it.admits(requests, most_bytes))) {
            return Some(Obstacle::Load);
        }
        let readings = requests.iter().map(|request| request.reading_count()).sum();
        let room = most_bytes.saturating_sub(held.flatten().map_or(0, Held::heap_bytes));
        let wanted = Held::most_growth_bytes(readings).min(room);
        let may_wait = readings > 0
            && !self.make_room(wanted, Some(name))
            && self.loads.loader.is_some()
            && responder.waits < WAITS_FOR_ROOM
            && (!self.commits.is_empty() || self.loads.running > 0);
        responder.waits += u8::from(may_wait);
        may_wait.then_some(Obstacle::Commit)
    }

    /// The committed version. `None` if it has to be loaded first.
    pub(super) fn committed(&mut self, name: &SeriesName, need: Need) -> Option<Result<Version>> {
        if !matches!(need, Need::Since(_))
            && let Err(error) = self.ownership.check(name)
        {
            return Some(Err(error));
        }
        let entry = match need {
            Need::Whole => self.catalog.touch(name),
            Need::Anything | Need::Since(_) => self.catalog.get(name),
        };
        let Some(entry) = entry else { return Some(Err(name.not_found())) };
        let version = entry.version(name)?;
        match need {
            Need::Anything => true,
            Need::Since(from) => version.held.holds_since(from),
            Need::Whole => version.held.whole().is_some(),
        }
        .then_some(Ok(version))
    }

    /// Starts the loads that can start, in the order in which they were asked for.
    pub(super) fn start_loads(&mut self) {
        let mut at = 0;
        while self.loads.running < LOADS_AT_ONCE
            && let Some(name) = self.loads.waiting.get(at).cloned()
        {
            let entry = self.catalog.get(&name).filter(|_| self.ownership.check(&name).is_ok());
            if !self.commits.is_committed(&name) || entry.is_some_and(|it| it.has_deferred) {
                at += 1;
                continue;
            }
            let Some((id, summary)) = entry.map(|entry| (entry.id, entry.summary(&name))) else {
                self.loads.waiting.remove(at);
                self.unblock(&SeriesKey::Stored(name));
                continue;
            };
            // A series is loaded even if it cannot fit, as after a restart with less memory.
            let expected_bytes = summary.as_ref().map_or(0, |summary| summary.bytes);
            if !self.make_room(expected_bytes, None) && self.loads.running > 0 {
                return;
            }
            self.loads.waiting.remove(at);
            self.loads.running += 1;
            self.loads.bytes += expected_bytes;
            let loader = self.loads.loader.clone().expect("only a loader makes a load necessary");
            let epoch = self.ownership.epoch(&name);
            self.scheduler.load(move || {
                let result = load(&*loader, &name, Some(id)).and_then(|it| checked(it, summary));
                ActorCommand::Loaded(Loaded { name, epoch, expected_bytes, result }.into())
            });
        }
    }

    pub(super) fn finish_load(&mut self, Loaded { name, epoch, expected_bytes, result }: Loaded) {
        self.loads.running -= 1;
        self.loads.bytes -= expected_bytes;
        let (is_current, key) = (epoch == self.ownership.epoch(&name), SeriesKey::Stored(name));
        match result {
            Ok(stored) if is_current => {
                self.metrics.loads.inc();
                let version = Version::from(stored);
                let name = &version.name;
                if self.catalog.get(name).is_some_and(|it| it.summary(name).is_none()) {
                    self.loads.unsummarized.push(name.clone());
                }
                self.scheduler.summarize(&key, &version.held);
                self.catalog.install(version);
            }
            Err(error) if is_current => {
                tracing::error!(%error, "a series cannot be loaded");
                self.loads.failure = Some(match error.reason() {
                    Reason::SeriesNotFound => lost(&error),
                    _ => error,
                });
            }
            _ => {}
        }
        self.unblock(&key);
        self.loads.failure = None;
        self.resume_waiting();
    }

    /// Whether a write to the series is under way.
    pub(super) fn is_busy(&self, name: &SeriesName) -> bool {
        !self.commits.is_committed(name) || self.scheduler.is_blocked(name)
    }

    /// Evicts ahead of need, so that writes and calls seldom find the memory full.
    pub(super) fn evict_to(&mut self, most_bytes: usize) {
        while self.series_bytes() > most_bytes && self.loads.loader.is_some() {
            let (commits, scheduler) = (&self.commits, &self.scheduler);
            let is_busy = |it: &SeriesName| !commits.is_committed(it) || scheduler.is_blocked(it);
            let Some(held) = self.catalog.evict_idle(most_bytes, is_busy) else { break };
            self.evicted(held);
        }
    }

    /// Evicts whatever it takes for the series to have `wanted` more bytes, and tells if they do.
    fn make_room(&mut self, wanted: usize, except: Option<&SeriesName>) -> bool {
        while self.update_budget() < wanted {
            let (commits, scheduler) = (&self.commits, &self.scheduler);
            let is_busy = |name: &SeriesName, _: &Held| {
                Some(name) == except || !commits.is_committed(name) || scheduler.is_blocked(name)
            };
            let catalog = &mut self.catalog;
            let evicted = self.loads.loader.as_ref().and_then(|_| {
                catalog
                    .evict(Keep::Recent, |name, held| held.is_shared() || is_busy(name, held))
                    .or_else(|| catalog.evict(Keep::Recent, is_busy))
                    .or_else(|| catalog.evict(Keep::Last, is_busy))
            });
            let Some(held) = evicted else { return false };
            self.evicted(held);
        }
        true
    }

    /// Calls that still hold a snapshot of it pay for that from now on.
    fn evicted(&self, held: Held) {
        self.metrics.evictions.inc();
        if held.is_shared() {
            self.budget.add_evicted(held.downgrade(), held.heap_bytes());
        }
        self.scheduler.free(held);
    }
}

/// Reads a whole series from the store. It blocks.
pub(super) fn load(loader: &dyn Loader, name: &SeriesName, id: Option<SeriesId>) -> Result<Stored> {
    let mut recovery = Recovery::default();
    coalesced(&mut |record| recovery.apply(record), |sink| loader.load(name, id, sink))?;
    recovery.into_series().next().ok_or_else(|| name.not_found())
}

/// Checksums cannot tell that a row went missing while the server ran.
fn checked(stored: Stored, expected: Option<Summary>) -> Result<Stored> {
    let found = stored.summary();
    match expected {
        Some(expected) if Summary { bytes: found.bytes, ..expected.clone() } != found => {
            let (name, len) = (quoted(stored.name.as_str()), expected.len);
            Err(lost(&format!("series {name} no longer has the {len} readings that were stored")))
        }
        _ => Ok(stored),
    }
}

fn lost(cause: &dyn std::fmt::Display) -> Error {
    Error::new(Reason::Storage, format!("the stored data is damaged: {cause}"))
}
