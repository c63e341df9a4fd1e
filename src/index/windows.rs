//! Counts above the mean in a chain of windows, each as long as its `k` and the count before it.
//!
//! Each count must wait for the last, which leaves the processor mostly idle. So a long chain is
//! cut into lanes that run side by side, each from a guess. Then each lane is run again from its
//! true start until it meets a count that it had before. That mostly takes a few steps, and if it
//! never happens the counts are still right.

use std::ops::Range;

use super::{Index, band::Band, vectorized};

const LANES: usize = 4;
/// A shorter chain is counted window by window.
const LONG_CHAIN: usize = 1_024;
/// So many windows are counted to learn what r is like, and so many more are looked at for their means.
const SAMPLES: usize = 64;
/// A band is made for no more values than these: for each window, and in all.
const BAND_VALUES_PER_WINDOW: usize = 16;
const BAND_VALUES: usize = 1 << 18;

/// The last `k + r` values before `end`, or all of those if they are fewer.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub(crate) k: u64,
    pub(crate) end: usize,
}

impl Window {
    #[inline(always)]
    pub(crate) fn range(self, r: u64) -> Range<usize> {
        self.end - self.k.saturating_add(r).min(self.end as u64) as usize..self.end
    }
}

impl Index {
    /// How many values of each of `len` windows are above its mean. The first has the given `r`,
    /// and each later one the count before it. The windows' ends should ascend, for speed.
    pub(crate) fn count_chain(
        &self,
        len: usize,
        window: impl Fn(usize) -> Window,
        mut r: u64,
    ) -> Vec<i64> {
        let (mut counts, first) = (vec![0; len], if len < LONG_CHAIN { len } else { SAMPLES });
        for (at, count) in counts[..first].iter_mut().enumerate() {
            r = self.count_above_mean(window(at).range(r)).0 as u64;
            *count = r as i64;
        }
        if first == len {
            return counts;
        }
        let samples = (1..=SAMPLES).map(|part| window(part * (len - 1) / SAMPLES));
        let reach = samples.clone().map(|it| it.range(it.k / 2 + r).start).min().unwrap_or(0);
        let stretch = reach.min(window(0).range(2 * r).start)..window(len - 1).end;
        let band = (stretch.len() <= BAND_VALUES.min(BAND_VALUES_PER_WINDOW * len))
            .then(|| Band::new(self, stretch, samples.map(|it| it.range(r)), 4 * len))
            .flatten();
        vectorized(
            #[inline(always)]
            || {
                in_lanes(
                    &mut counts[first..],
                    r,
                    #[inline(always)]
                    |at, r| {
                        let range = window(first + at).range(r);
                        if let Some(band) = &band
                            && let Some(count) = band.count_above_mean(&range)
                        {
                            return count;
                        }
                        self.count_above_mean(range).0 as u64
                    },
                )
            },
        );
        counts
    }
}

/// Makes each of `counts` what `next` gives for its index and for the one before it, or `first`.
#[inline(always)]
fn in_lanes(counts: &mut [i64], first: u64, next: impl Fn(usize, u64) -> u64) {
    let (lane_len, mut previous) = (counts.len() / LANES, [first; LANES]);
    for step in 0..lane_len {
        for (lane, previous) in previous.iter_mut().enumerate() {
            *previous = next(lane * lane_len + step, *previous);
            counts[lane * lane_len + step] = *previous as i64;
        }
    }
    let mut at = lane_len;
    while at < counts.len() {
        let count = next(at, counts[at - 1] as u64) as i64;
        let has_met = std::mem::replace(&mut counts[at], count) == count && at < LANES * lane_len;
        at = if has_met { (at + 1).next_multiple_of(lane_len) } else { at + 1 };
    }
}
