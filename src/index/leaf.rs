//! An immutable stretch of the sequence: a two-level wavelet matrix over its codes.

use std::ops::Range;

use super::{Totals, histogram::Histogram, kernel::Kernel, level::Level, packed::Packed};

/// Positions, codes and ranks inside a leaf all fit 16 bits.
pub(super) const MAX_VALUES: usize = 65_000;

pub(super) struct Leaf {
    len: usize,
    histogram: Histogram,
    /// Prefix sums of the offsets. Their differences give the values back.
    sums: Packed,
    low_bits: u32,
    /// The codes' high parts, in the order of their positions.
    high: Level,
    /// The codes' low parts, grouped by their high parts and otherwise in order.
    low: Level,
    /// Where each high part's group starts in `low`.
    group_starts: Box<[u16]>,
}

impl Leaf {
    pub(super) fn new(values: &[i64]) -> Self {
        assert!((1..=MAX_VALUES).contains(&values.len()));
        let (histogram, codes) = Histogram::with_codes(values);
        let grid = histogram.grid();
        let bound = u128::from(grid.largest_offset()) * values.len() as u128;
        let sums = if histogram.is_on_grid() {
            Packed::prefix_sums(codes.iter().map(|&code| code.into()), bound)
        } else {
            Packed::prefix_sums(values.iter().map(|&value| grid.offset(value)), bound)
        };

        // A query asks for the codes that are at least some code, up to one past the largest.
        let code_limit = histogram.largest_code() + 1;
        let low_bits = code_limit.ilog2().div_ceil(2);
        let (largest_high, largest_low) = ((code_limit >> low_bits) as u8, (1_u16 << low_bits) - 1);

        let mut high = Level::blocks_for(codes.len());
        for (block, codes) in high.iter_mut().zip(codes.chunks(64)) {
            for (symbol, code) in block.0.iter_mut().zip(codes) {
                *symbol = (code >> low_bits) as u8;
            }
        }
        let start_of = |high: u8| match (usize::from(high) << low_bits).checked_sub(1) {
            Some(last_code_before) => values.len() - histogram.count_codes_above(last_code_before),
            None => 0,
        };
        let group_starts: Box<[u16]> = (0..=largest_high).map(|h| start_of(h) as u16).collect();

        let mut next = [0_u16; 256];
        next[..group_starts.len()].copy_from_slice(&group_starts);
        let mut low = Level::blocks_for(codes.len());
        for code in codes {
            let at = &mut next[usize::from((code >> low_bits) as u8)];
            low[usize::from(*at / 64)].0[usize::from(*at % 64)] = (code & largest_low) as u8;
            *at += 1;
        }
        let (high, low) = (Level::new(high, largest_high), Level::new(low, largest_low as u8));
        Self { len: values.len(), histogram, sums, low_bits, high, low, group_starts }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn histogram(&self) -> &Histogram {
        &self.histogram
    }

    #[inline]
    pub(super) fn get(&self, position: usize) -> i64 {
        let offset = self.sums.get(position + 1) - self.sums.get(position);
        self.histogram.grid().value(offset as u64)
    }

    pub(super) fn read(&self, range: Range<usize>, values: &mut Vec<i64>) {
        values.extend(range.map(|position| self.get(position)));
    }

    #[inline(always)]
    pub(super) fn count_above(&self, kernel: impl Kernel, range: Range<usize>, at: i64) -> usize {
        self.count_codes_from(kernel, range, self.histogram.floor_code(at) + 1)
    }

    /// The totals of the first `len` values.
    #[inline(always)]
    pub(super) fn totals_before(&self, kernel: impl Kernel, len: usize) -> Totals {
        let complete = self.histogram.present() == self.len;
        let present = if complete { len } else { self.count_codes_from(kernel, 0..len, 1) };
        Totals { present, sum: self.histogram.grid().sum(present, self.sums.get(len)) }
    }

    pub(super) fn totals(&self) -> Totals {
        let present = self.histogram.present();
        Totals { present, sum: self.histogram.grid().sum(present, self.sums.get(self.len)) }
    }

    /// The codes with a greater high part, plus those with the same and a low part as great.
    #[inline(always)]
    fn count_codes_from(&self, kernel: impl Kernel, range: Range<usize>, code: usize) -> usize {
        let (high, low) = ((code >> self.low_bits) as u8, (code % (1 << self.low_bits)) as u8);
        let start = self.high.ranks(kernel, range.start, high);
        let end = self.high.ranks(kernel, range.end, high);
        let group = self.group_starts[usize::from(high)];
        let low_start =
            self.low.ranks(kernel, usize::from(group + (start.at_least - start.above)), low);
        let low_end = self.low.ranks(kernel, usize::from(group + (end.at_least - end.above)), low);
        usize::from(end.above - start.above + (low_end.at_least - low_start.at_least))
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let levels = self.high.heap_bytes() + self.low.heap_bytes();
        let tables = self.histogram.heap_bytes() + size_of_val(&*self.group_starts);
        size_of::<Self>() + levels + tables + self.sums.heap_bytes()
    }
}
