//! Batches of timed readings for many series.
//!
//! Making a new version of a series costs far more than adding a few readings to it. So these
//! batches wait until the ones before them are on disk, and all that they have for one series is
//! then checked together. The changes are deferred: they are logged and acknowledged first, and
//! then made to the committed version in place.

use std::{ops::Range, sync::Arc};

use foldhash::{HashMap, HashMapExt};

use super::{
    command::{BatchResult, PutBatch, PutTarget, Responder, Write},
    commit::{Origin, Waiter},
    task::ActorTask,
};
use crate::{
    model::{Burst, Error, Place, Reading, Request, Result, Time},
    series::Held,
};

/// The actor turns to other commands after applying readings to about this many series.
const TARGETS_AT_ONCE: usize = 16_384;

/// Some of the targets of a batch.
pub(super) struct QueuedPut {
    pub(super) batch: Arc<PutBatch>,
    pub(super) targets: Range<usize>,
    pub(super) responder: Responder,
}

/// The readings that one queued put has for one series.
struct PutPart<'a> {
    /// Parts with the same number are applied together.
    group: usize,
    put: usize,
    target: &'a Arc<PutTarget>,
    range: Range<usize>,
}

impl ActorTask {
    pub(super) fn apply_puts(&mut self) {
        let (mut batches, mut waiters, mut count) = (Vec::new(), Vec::new(), 0);
        while let Some(put) = self.puts.pop_front_if(|_| count < TARGETS_AT_ONCE) {
            count += put.targets.len();
            batches.push((put.batch, put.targets));
            let (origin, result) = (Origin::Batch(None), BatchResult::default());
            waiters.push(Waiter { origin, responder: put.responder, result });
        }
        let (mut times, mut readings, mut free_bytes) =
            (Vec::new(), Vec::new(), self.update_budget());
        for parts in grouped(&batches, count).chunk_by(|a, b| a.group == b.group) {
            times.clear();
            readings.clear();
            for PutPart { put, range, .. } in parts {
                times.extend_from_slice(&batches[*put].0.times[range.clone()]);
                readings.extend_from_slice(&batches[*put].0.readings[range.clone()]);
            }
            let deferred = self.defer(parts[0].target, &times, &readings, &mut free_bytes);
            let mut start = 0;
            for PutPart { put, target, range, .. } in parts {
                let (Waiter { responder, result, .. }, own) =
                    (&mut waiters[*put], start..start + range.len());
                start = own.end;
                match &deferred {
                    Some(Ok(skipped)) => {
                        let skipped = skipped.iter().filter(|(at, _)| own.contains(at));
                        let skipped = skipped.map(|(at, error)| (at - own.start, error.clone()));
                        result.merge(range.clone(), skipped, None);
                    }
                    Some(Err(error)) => result.merge(range.clone(), [], Some(error.clone())),
                    None => {
                        let (place, readings) =
                            (Place::At(times[own.clone()].into()), readings[own].into());
                        let burst = Burst { readings, place, ..Burst::default() };
                        let (responder, receiver) = responder.for_part();
                        result.parts.push((range.clone(), receiver));
                        let requests = vec![Request::Burst(burst.into())];
                        self.write(Write::Single(Arc::clone(target), requests, responder));
                        free_bytes = self.update_budget();
                    }
                }
            }
        }
        self.commits.respond_to_puts(waiters);
    }

    /// Gives the readings that are skipped. `None` if the series needs a write of its own: it is
    /// new, has another write under way, is slow to change, or lacks memory or earlier readings.
    fn defer(
        &mut self,
        PutTarget { name, options, .. }: &PutTarget,
        times: &[Time],
        readings: &[Reading],
        free_bytes: &mut usize,
    ) -> Option<Result<Vec<(usize, Error)>>> {
        let left_bytes = free_bytes.checked_sub(Held::growth_bytes(readings.len()))?;
        if self.is_busy(name) || self.ownership.check(name).is_err() {
            return None;
        }
        let entry = self.catalog.get_mut(name).filter(|entry| !entry.has_deferred)?;
        let most_bytes = self.budget.series_limit();
        let held = entry.held().filter(|held| held.takes_quickly(times, most_bytes))?;
        let mut skipped = Vec::new();
        let changes = held.plan_put(options, times, readings, &mut skipped);
        Some(changes.map(|changes| {
            for change in changes.into_iter().flatten() {
                self.commits.defer(name, entry.id, change);
                (entry.has_deferred, *free_bytes) = (true, left_bytes);
            }
            skipped
        }))
    }
}

/// Neighbours among a series' parts share a group if they are written in the same way. The order
/// of each series' parts is kept.
fn grouped(batches: &[(Arc<PutBatch>, Range<usize>)], count: usize) -> Vec<PutPart<'_>> {
    let is_one_batch = batches.iter().all(|(batch, _)| Arc::ptr_eq(batch, &batches[0].0));
    let mut parts = Vec::<PutPart<'_>>::with_capacity(count);
    let mut last = (!is_one_batch).then(|| HashMap::with_capacity(count));
    for (put, (batch, targets)) in batches.iter().enumerate() {
        for (target, range) in &batch.targets[targets.clone()] {
            let before = last.as_mut().and_then(|last| last.insert(&target.name, parts.len()));
            let before =
                before.map(|at| &parts[at]).filter(|it| it.target.options == target.options);
            let group = before.map_or(parts.len(), |before| before.group);
            parts.push(PutPart { group, put, target, range: range.clone() });
        }
    }
    parts.sort_by_key(|part| part.group);
    parts
}
