//! Maps values to small offsets, by their least value and the power of ten that they share.

use std::hint::select_unpredictable;

use super::{MISSING, vectorized};

/// A value is `base + offset × 10^exponent`. The least value has offset 1, and [`MISSING`] has 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quantizer {
    base: i64,
    unit: u64,
    exponent: u32,
    /// The inverse of 5^exponent modulo 2⁶⁴: with it an exact division is a multiplication.
    inverse: u64,
    /// ⌈2^(63 + `unit_bits`) / `unit`⌉. With it any division of 63 bits is a multiplication too.
    reciprocal: u64,
    unit_bits: u32,
    largest_offset: u64,
    /// The value at `largest_offset`, or `base` if there is none.
    greatest: i64,
}

const MAX_EXPONENT: u32 = 9;
const INVERSE_OF_FIVE: u64 = 0xcccc_cccc_cccc_cccd;

impl Quantizer {
    /// The coarsest grid that holds all of `values`.
    pub(crate) fn of(values: &[i64]) -> Self {
        // The first few values mostly settle the exponent. The rest are only checked against it.
        let (first, rest) = values.split_at(values.len().min(16));
        let mut extent = Extent {
            least: i64::MAX,
            greatest: MISSING,
            divisor: &DIVISORS[MAX_EXPONENT as usize],
        };
        extent.add(first);
        for values in rest.chunks(1_024) {
            if !vectorized(
                #[inline(always)]
                || extent.add_if_divisible(values),
            ) {
                extent.add(values);
            }
        }
        match extent {
            Extent { greatest: MISSING, .. } => Self::empty(),
            Extent { least, greatest, divisor } => Self::new(least, greatest, divisor.exponent),
        }
    }

    /// The coarsest grid that holds all that `self` and `other` hold.
    pub(super) fn union(self, other: Self) -> Self {
        match (self.largest_offset, other.largest_offset) {
            (0, _) => other,
            (_, 0) => self,
            _ => Self::new(
                self.value(1).min(other.value(1)),
                self.greatest.max(other.greatest),
                self.exponent.min(other.exponent),
            ),
        }
    }

    pub(super) fn empty() -> Self {
        let zero = Self::new(0, 0, MAX_EXPONENT);
        Self { largest_offset: 0, greatest: zero.base, ..zero }
    }

    fn new(least: i64, greatest: i64, exponent: u32) -> Self {
        let Divisor { unit, inverse, reciprocal, unit_bits, .. } = DIVISORS[exponent as usize];
        let base = least - unit as i64;
        let largest_offset = (greatest.abs_diff(base) >> exponent).wrapping_mul(inverse);
        Self { base, unit, exponent, inverse, reciprocal, unit_bits, largest_offset, greatest }
    }

    pub(crate) fn base(self) -> i64 {
        self.base
    }

    pub(crate) fn exponent(self) -> u32 {
        self.exponent
    }

    #[inline(always)]
    pub(super) fn largest_offset(self) -> u64 {
        self.largest_offset
    }

    /// `value` must be on the grid, or missing.
    #[inline(always)]
    pub(crate) fn offset(self, value: i64) -> u64 {
        let distance =
            select_unpredictable(value == MISSING, 0, value.wrapping_sub(self.base) as u64);
        (distance >> self.exponent).wrapping_mul(self.inverse)
    }

    /// [`Self::offset`] of each value, on a grid whose offsets fit 16 bits.
    #[inline(always)]
    pub(super) fn short_offsets(self, values: &[i64], offsets: &mut [u16]) {
        for (offset, &value) in offsets.iter_mut().zip(values) {
            let shifted = value.wrapping_sub(self.base) >> self.exponent;
            *offset =
                (shifted as u16).wrapping_mul(self.inverse as u16) * u16::from(value != MISSING);
        }
    }

    #[inline(always)]
    pub(super) fn value(self, offset: u64) -> i64 {
        if offset == 0 { MISSING } else { self.base + (offset * self.unit) as i64 }
    }

    /// [`Self::value`] of each offset.
    #[inline(always)]
    pub(super) fn short_values(self, offsets: impl Iterator<Item = u16>, values: &mut [i64]) {
        for (value, offset) in values.iter_mut().zip(offsets) {
            let distance = u64::from(offset) * u64::from(self.unit as u32);
            *value = select_unpredictable(offset == 0, MISSING, self.base + distance as i64);
        }
    }

    /// A value is above `threshold` exactly when its offset is above this.
    #[inline(always)]
    pub(super) fn floor_offset(self, threshold: i64) -> u64 {
        let distance = threshold.max(self.base).min(self.greatest).wrapping_sub(self.base) as u64;
        let product = u128::from(2 * distance) * u128::from(self.reciprocal);
        (product >> 64) as u64 >> self.unit_bits
    }

    /// The sum of `present` values whose offsets add up to `offsets`.
    #[inline(always)]
    pub(super) fn sum(self, present: usize, offsets: u128) -> i128 {
        i128::from(self.base) * present as i128 + (offsets * u128::from(self.unit)) as i128
    }
}

/// The bounds of some values that are not missing, and the greatest power of ten that divides them.
struct Extent {
    least: i64,
    greatest: i64,
    divisor: &'static Divisor,
}

impl Extent {
    fn add(&mut self, values: &[i64]) {
        for &value in values.iter().filter(|&&value| value != MISSING) {
            (self.least, self.greatest) = (self.least.min(value), self.greatest.max(value));
            while !self.divisor.divides(value.unsigned_abs()) {
                self.divisor = &DIVISORS[self.divisor.exponent as usize - 1];
            }
        }
    }

    /// Has no branch, and leaves the divisor as it is. Tells whether that still holds.
    #[inline(always)]
    fn add_if_divisible(&mut self, values: &[i64]) -> bool {
        let (mut least, mut greatest, divisor, mut faults) =
            (self.least, self.greatest, *self.divisor, 0);
        for &value in values {
            least = least.min(if value == MISSING { i64::MAX } else { value });
            greatest = greatest.max(value);
            // Without its top bit, the magnitude of a missing value is 0.
            faults |= u64::from(!divisor.divides(value.unsigned_abs() & (u64::MAX >> 1)));
        }
        (self.least, self.greatest) = (least, greatest);
        faults == 0
    }
}

/// What it takes to divide by a power of ten, or to test for a multiple of it, without dividing.
#[derive(Clone, Copy)]
struct Divisor {
    exponent: u32,
    unit: u64,
    inverse: u64,
    reciprocal: u64,
    unit_bits: u32,
    largest_quotient: u64,
}

/// One for each exponent. The log makes a grid for every record, however short it is.
static DIVISORS: [Divisor; MAX_EXPONENT as usize + 1] = {
    let (mut all, mut exponent) = ([Divisor::new(0); MAX_EXPONENT as usize + 1], 0);
    while exponent <= MAX_EXPONENT {
        all[exponent as usize] = Divisor::new(exponent);
        exponent += 1;
    }
    all
};

impl Divisor {
    const fn new(exponent: u32) -> Self {
        let (unit, inverse) = (10_u64.pow(exponent), INVERSE_OF_FIVE.wrapping_pow(exponent));
        let unit_bits = unit.next_power_of_two().ilog2();
        let reciprocal = (1_u128 << (63 + unit_bits)).div_ceil(unit as u128) as u64;
        Self { exponent, unit, inverse, reciprocal, unit_bits, largest_quotient: u64::MAX / unit }
    }

    /// This maps multiples to their quotients, and being one to one, all else beyond them.
    #[inline(always)]
    fn divides(&self, number: u64) -> bool {
        number.wrapping_mul(self.inverse).rotate_right(self.exponent) <= self.largest_quotient
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_floor_offset_is_that_of_a_plain_division() {
        let mut rng = fastrand::Rng::with_seed(1);
        for exponent in 0..=MAX_EXPONENT {
            let unit = 10_i64.pow(exponent);
            let most = ((1 << 61) - 1) / unit;
            let grid = Quantizer::new(-most * unit, most * unit, exponent);
            let points = (0..2_000).map(|_| rng.i64(-most..=most)).chain([-most, 0, most]);
            let near = points.flat_map(|point| [-1, 0, 1].map(|off| point * unit + off));
            for threshold in near.chain([i64::MIN, grid.base, i64::MAX]) {
                let plain = (i128::from(threshold) - i128::from(grid.base)) / i128::from(unit);
                let expected = plain.clamp(0, grid.largest_offset.into()) as u64;
                assert_eq!(grid.floor_offset(threshold), expected, "{threshold} by {unit}");
            }
        }
    }
}
