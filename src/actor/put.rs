//! Batches of timed readings for many series.
//!
//! Making a new version of a series costs far more than adding a few readings to it. So these
//! batches wait until the commit under way is done, and all that they have for one series is then
//! applied together.

use std::{ops::Range, sync::Arc};

use foldhash::{HashMap, HashMapExt};

use super::{
    command::{BatchResult, PutBatch, PutTarget, Responder, Write},
    commit::{Origin, Waiter},
    task::ActorTask,
};
use crate::{
    model::{Burst, Place, Reading, Request, Time},
    series::{Applied, Headroom, Session},
};

/// The actor turns to other commands after applying readings to about this many series.
const TARGETS_AT_ONCE: usize = 8_192;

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
    target: &'a PutTarget,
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
            let applied = self.put_quickly(parts[0].target, &times, &readings, &mut free_bytes);
            let mut start = 0;
            for PutPart { put, target, range, .. } in parts {
                let (Waiter { responder, result, .. }, own) =
                    (&mut waiters[*put], start..start + range.len());
                start = own.end;
                if let Some(Applied { skipped, error, .. }) = &applied {
                    let skipped = skipped.iter().filter(|(at, _)| own.contains(at));
                    let skipped = skipped.map(|(at, error)| (at - own.start, error.clone()));
                    result.merge(range.clone(), skipped.collect(), error.clone());
                    continue;
                }
                let (place, readings) =
                    (Place::At(times[own.clone()].into()), readings[own].into());
                let requests =
                    vec![Request::Burst(Burst { readings, place, ..Burst::default() }.into())];
                let (responder, receiver) = responder.for_part();
                result.deferred.push((range.clone(), receiver));
                self.write(Write::Single((*target).clone(), requests, responder));
                free_bytes = self.update_budget();
            }
        }
        waiters.into_iter().for_each(|waiter| self.commits.respond_when_all_committed(waiter));
    }

    /// `None` if the series is new, blocked or slow to change, and so needs a write of its own.
    fn put_quickly(
        &mut self,
        target: &PutTarget,
        times: &[Time],
        readings: &[Reading],
        free_bytes: &mut usize,
    ) -> Option<Applied> {
        let latest = self.commits.latest(&self.catalog, &target.name)?;
        if self.scheduler.is_blocked(&target.name) || Session::is_slow_put(&latest.series, times) {
            return None;
        }
        let (mut version, base_bytes) = (latest.clone(), latest.bytes());
        let headroom = Headroom { series_bytes: version.series.heap_bytes() + *free_bytes };
        let mut session = Session::new(target.options.clone());
        let mut applied = session.put(&mut version.series, version.id, headroom, times, readings);
        if !applied.changes.is_empty() {
            *free_bytes = (*free_bytes + base_bytes).saturating_sub(version.bytes());
            self.push(version, Some(base_bytes), std::mem::take(&mut applied.changes));
        }
        Some(applied)
    }
}

/// Neighbours among a series' parts share a group if they are written in the same way. The order
/// of each series' parts is kept.
fn grouped(batches: &[(Arc<PutBatch>, Range<usize>)], count: usize) -> Vec<PutPart<'_>> {
    let (mut parts, mut last) =
        (Vec::<PutPart<'_>>::with_capacity(count), HashMap::with_capacity(count));
    for (put, (batch, targets)) in batches.iter().enumerate() {
        for (target, range) in &batch.targets[targets.clone()] {
            let before = last.insert(&target.name, parts.len()).map(|at| &parts[at]);
            let before = before.filter(|before| before.target.options == target.options);
            let group = before.map_or(parts.len(), |before| before.group);
            parts.push(PutPart { group, put, target, range: range.clone() });
        }
    }
    parts.sort_by_key(|part| part.group);
    parts
}
