//! Invalidated readings. The index has them as missing, so no query knows of them, and their raw
//! values lie in a second series.

use std::{ops::Range, sync::Arc};

use super::{COPIED_READINGS, Series};
use crate::model::{Invalidation, Reading, Time};

/// Ascending ranges of stamps that do not overlap. Cheap to clone.
#[derive(Clone, Default)]
pub(super) struct Invalidations {
    ranges: Arc<Vec<Invalidation>>,
    heap_bytes: usize,
}

impl Invalidations {
    pub(super) fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    /// Gives `stamps` a reason in place of any that they had or, with `None`, makes them valid.
    pub(super) fn set(&mut self, stamps: &Range<i64>, reason: Option<&Arc<str>>) {
        let old = overlap(&self.ranges, stamps);
        let ranges = Arc::make_mut(&mut self.ranges);
        let piece = |stamps, reason: &Arc<str>| Invalidation { stamps, reason: reason.clone() };
        let touched = &ranges[old.clone()];
        let new = [
            touched.first().map(|it| piece(it.stamps.start..stamps.start, &it.reason)),
            reason.map(|reason| piece(stamps.clone(), reason)),
            touched.last().map(|it| piece(stamps.end..it.stamps.end, &it.reason)),
        ];
        let new: Vec<_> = new.into_iter().flatten().filter(|it| !it.stamps.is_empty()).collect();
        let bytes = |it: &Invalidation| 3 * size_of::<Invalidation>() + it.reason.len();
        self.heap_bytes += new.iter().map(bytes).sum::<usize>();
        self.heap_bytes -= ranges.splice(old, new).map(|it| bytes(&it)).sum::<usize>();
    }
}

/// The indexes of the `ranges` that share a stamp with `stamps`, which is not empty.
fn overlap(ranges: &[Invalidation], stamps: &Range<i64>) -> Range<usize> {
    ranges.partition_point(|it| it.stamps.end <= stamps.start)
        ..ranges.partition_point(|it| it.stamps.start < stamps.end)
}

impl Series {
    /// The invalidations in force, ascending. Where two overlapped, the later one's reason holds.
    #[inline]
    pub(crate) fn invalidations(&self) -> &[Invalidation] {
        self.annotations().map_or(&[], |it| &it.invalidations.ranges)
    }

    pub(super) fn invalidations_in(&self, stamps: &Range<i64>) -> &[Invalidation] {
        &self.invalidations()[overlap(self.invalidations(), stamps)]
    }

    #[inline]
    pub(super) fn is_invalidated(&self, time: Time) -> bool {
        self.annotations().is_some()
            && !self.invalidations_in(&(time.nanos()..time.nanos() + 1)).is_empty()
    }

    /// How many invalidated readings at `stamps` have a raw value.
    pub(super) fn invalidated_count(&self, stamps: &Range<i64>) -> usize {
        self.annotations().map_or(0, |it| it.raw.index.present(it.raw.stamped(stamps)))
    }

    /// As [`Self::readings`], but an invalidated reading has its raw value.
    pub(super) fn raw_readings(&self, range: Range<usize>) -> Vec<Reading> {
        let mut readings = self.readings(range.clone());
        if let Some(raw) = self.annotations().map(|it| &it.raw).filter(|raw| raw.len() > 0)
            && let times = self.times(range)
            && let Some((first, last)) = times.first().zip(times.last())
        {
            let (span, mut at) = (raw.stamped(&(first.nanos()..last.nanos() + 1)), 0);
            for (time, reading) in raw.times(span.clone()).into_iter().zip(raw.readings(span)) {
                at += times[at..].partition_point(|&other| other < time);
                readings[at] = reading;
            }
        }
        readings
    }

    /// For each invalidation that holds some of the ascending `times`: their indexes, and its reason.
    pub(super) fn invalidated_runs(&self, times: &[Time]) -> Vec<(Range<usize>, Arc<str>)> {
        let Some((first, last)) = times.first().zip(times.last()) else { return Vec::new() };
        let before = |stamp| times.partition_point(|time| time.nanos() < stamp);
        let runs = self.invalidations_in(&(first.nanos()..last.nanos() + 1)).iter();
        runs.map(|it| (before(it.stamps.start)..before(it.stamps.end), it.reason.clone()))
            .filter(|(run, _)| !run.is_empty())
            .collect()
    }

    /// Adds or replaces raw readings. Times strictly ascend.
    #[inline]
    pub(super) fn put(&mut self, times: &[Time], readings: &[Reading]) {
        let runs = match self.invalidations() {
            [] => return self.put_indexed(times, readings),
            _ => self.invalidated_runs(times),
        };
        let (mut shown, mut raw_times, mut raw) = (readings.to_vec(), Vec::new(), Vec::new());
        for (run, _) in runs {
            raw_times.extend_from_slice(&times[run.clone()]);
            raw.extend_from_slice(&readings[run.clone()]);
            shown[run].fill(Reading::MISSING);
        }
        if !raw.is_empty() {
            self.annotations_mut().raw.put_indexed(&raw_times, &raw);
        }
        self.put_indexed(times, &shown);
    }

    pub(super) fn invalidate(&mut self, invalidation: &Invalidation) {
        self.annotations_mut().invalidations.set(&invalidation.stamps, Some(&invalidation.reason));
        self.hide(std::slice::from_ref(invalidation));
    }

    /// Gives a series without invalidations all of them at once, which rebuilds each leaf once.
    pub(super) fn invalidate_all(&mut self, invalidations: Invalidations) {
        let ranges = invalidations.ranges.clone();
        self.annotations_mut().invalidations = invalidations;
        self.hide(&ranges);
    }

    /// Moves the values that the index still has in `ranges` out of it.
    fn hide(&mut self, ranges: &[Invalidation]) {
        let (mut times, mut readings) = (Vec::new(), Vec::new());
        for range in ranges {
            for piece in super::pieces(self.stamped(&range.stamps), COPIED_READINGS) {
                let found = self.times(piece.clone()).into_iter().zip(self.readings(piece));
                for (time, reading) in found.filter(|(_, reading)| !reading.is_missing()) {
                    times.push(time);
                    readings.push(reading);
                }
                if times.len() >= COPIED_READINGS {
                    self.put(&std::mem::take(&mut times), &std::mem::take(&mut readings));
                }
            }
        }
        self.put(&times, &readings);
    }

    pub(super) fn restore(&mut self, stamps: &Range<i64>) {
        let annotations = self.annotations_mut();
        let raw = annotations.raw.clone();
        annotations.invalidations.set(stamps, None);
        annotations.raw.remove(stamps);
        for piece in super::pieces(raw.stamped(stamps), COPIED_READINGS) {
            self.put_indexed(&raw.times(piece.clone()), &raw.readings(piece));
        }
    }
}
