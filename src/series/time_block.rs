//! A run of ascending times, packed as their distances from a straight line.
//!
//! Time `i` is `base + unit × (slope × i + residual i)`, in wrapping arithmetic. Each residual
//! takes as many bits as the largest needs, so evenly spaced times take none.

use std::{ops::Range, sync::Arc};

use num_integer::Integer;

#[derive(Clone)]
pub(super) struct TimeBlock {
    /// The position of its first time in its column.
    pub(super) start: usize,
    len: u32,
    bits: u32,
    base: i64,
    unit: u64,
    slope: u64,
    /// With a word to spare, so that any residual can be read from two.
    residuals: Option<Arc<[u64]>>,
}

impl TimeBlock {
    /// `times` are strictly ascending, and there is at least one.
    pub(super) fn new(times: &[i64]) -> Self {
        let (len, base) = (times.len() as u32, times[0]);
        let mut unit = times.get(1).map_or(1, |second| second.abs_diff(base));
        if has_step(times, unit) {
            return Self { start: 0, len, bits: 0, base, unit, slope: 1, residuals: None };
        }
        for gap in times.windows(2).map(|pair| pair[1].abs_diff(pair[0])) {
            if gap % unit != 0 {
                unit = unit.gcd(&gap);
            }
        }
        let units = |time: i64| time.abs_diff(base) / unit;
        let slope = units(times[times.len() - 1]) / u64::from(len - 1);
        let off_line = |(&time, at): (&i64, u64)| units(time).wrapping_sub(slope * at) as i64;
        let distances: Vec<i64> = times.iter().zip(0..).map(off_line).collect();
        let (least, most) = distances.iter().fold((0, 0), |(a, b), &it| (it.min(a), it.max(b)));
        let bits = u64::BITS - most.abs_diff(least).leading_zeros();
        let mut words = vec![0; times.len() * bits as usize / 64 + 2];
        for (at, distance) in distances.into_iter().enumerate() {
            let bit = at * bits as usize;
            let shifted = u128::from(distance.abs_diff(least)) << (bit % 64);
            words[bit / 64] |= shifted as u64;
            words[bit / 64 + 1] |= (shifted >> 64) as u64;
        }
        let base = base.wrapping_add(least.wrapping_mul(unit as i64));
        Self { start: 0, len, bits, base, unit, slope, residuals: Some(words.into()) }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub(super) fn get(&self, at: usize) -> i64 {
        let residual = self.residuals.as_ref().map_or(0, |words| {
            let bit = at * self.bits as usize;
            let both = u128::from(words[bit / 64]) | u128::from(words[bit / 64 + 1]) << 64;
            (both >> (bit % 64)) as u64 & u64::MAX >> (u64::BITS - self.bits)
        });
        let units = (self.slope * at as u64).wrapping_add(residual);
        self.base.wrapping_add_unsigned(units.wrapping_mul(self.unit))
    }

    pub(super) fn read(&self, range: Range<usize>, times: &mut Vec<i64>) {
        times.extend(range.map(|at| self.get(at)));
    }

    /// Takes in `times`, if it is evenly spaced and they keep its step.
    pub(super) fn try_continue(&mut self, times: &[i64]) -> bool {
        let continues = self.residuals.is_none()
            && times[0].abs_diff(self.get(self.len() - 1)) == self.unit
            && has_step(times, self.unit);
        self.len += if continues { times.len() as u32 } else { 0 };
        continues
    }

    /// `time` is after the first.
    pub(super) fn count_before(&self, time: i64) -> usize {
        if self.residuals.is_none() {
            return time.abs_diff(self.base).div_ceil(self.unit).min(self.len.into()) as usize;
        }
        let (mut before, mut after) = (1, self.len());
        while before < after {
            let middle = before.midpoint(after);
            if self.get(middle) < time { before = middle + 1 } else { after = middle }
        }
        before
    }

    /// With its share of a list of blocks, which may be half empty.
    pub(super) fn heap_bytes(&self) -> usize {
        2 * size_of::<Self>() + self.residuals.as_deref().map_or(0, size_of_val)
    }
}

fn has_step(times: &[i64], step: u64) -> bool {
    times.windows(2).all(|pair| pair[1].abs_diff(pair[0]) == step)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Time;

    fn assert_keeps(times: &[i64]) -> TimeBlock {
        let (block, mut read) = (TimeBlock::new(times), Vec::new());
        block.read(0..block.len(), &mut read);
        assert_eq!(read, times);
        for (at, &time) in times.iter().enumerate().skip(1) {
            assert_eq!([time, time + 1].map(|it| block.count_before(it)), [at, at + 1]);
        }
        block
    }

    #[test]
    fn any_times_come_back_exactly() {
        let (mut rng, [first, last]) =
            (fastrand::Rng::with_seed(1), [Time::MIN, Time::MAX].map(Time::nanos));
        assert_keeps(&[last]);
        assert_keeps(&[first, last]);
        assert_keeps(&[first, first + 1, first + 2, last - 2, last - 1, last]);
        assert_keeps(&[first, last - 3, last - 2, last - 1, last]);
        for shift in 0..63 {
            let unit = 1 << rng.u32(..=shift.min(30));
            let time = |_| rng.i64(first >> (62 - shift)..=last >> (62 - shift)) / unit * unit;
            let mut times: Vec<_> = (0..200).map(time).collect();
            times.sort_unstable();
            times.dedup();
            assert_keeps(&times);
        }
    }

    #[test]
    fn stamps_that_jitter_by_seconds_take_under_two_bytes() {
        let (mut rng, mut time) = (fastrand::Rng::with_seed(1), 1_704_067_200_000_000_007);
        let next = |_| {
            time += rng.i64(125..=165) * 1_000_000_000;
            time
        };
        assert!(assert_keeps(&(0..4_096).map(next).collect::<Vec<_>>()).heap_bytes() < 2 * 4_096);
    }
}
