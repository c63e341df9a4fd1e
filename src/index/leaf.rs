//! An immutable stretch of the sequence: a two-level wavelet matrix over its codes.

use std::ops::Range;

use super::{Totals, histogram::Histogram, kernel::Kernel, level::Level, packed::PackedInts};

/// Positions, codes and ranks inside a leaf all fit 16 bits.
pub(super) const MAX_VALUES: usize = 65_000;

pub(super) struct Leaf {
    len: usize,
    histogram: Histogram,
    /// Prefix sums of the offsets. Their differences give the values back.
    sums: PackedInts,
    low_bits: u32,
    /// The codes' high parts, in the order of their positions.
    high: Level,
    /// The codes' low parts, grouped by their high parts and otherwise in order.
    low: Level,
    /// Where each high part's group starts in `low`, and then the length.
    group_starts: Box<[u16]>,
}

/// A count that has passed the first level, and where it goes on in the second.
#[derive(Clone, Copy, Default)]
pub(super) struct Descent {
    found: u16,
    start: u16,
    end: u16,
    low: u8,
}

impl Leaf {
    pub(super) fn new(values: &[i64]) -> Self {
        assert!((1..=MAX_VALUES).contains(&values.len()));
        let (histogram, codes) = Histogram::with_codes(values);
        let grid = histogram.grid();
        let bound = u128::from(grid.largest_offset()) * values.len() as u128;
        let sums = if histogram.is_on_grid() {
            PackedInts::prefix_sums(codes.iter().map(|&code| code.into()), bound)
        } else {
            PackedInts::prefix_sums(values.iter().map(|&value| grid.offset(value)), bound)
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
        let starts = (0..=largest_high).map(start_of).chain([values.len()]);
        let group_starts: Box<[u16]> = starts.map(|start| start as u16).collect();

        let mut next = [0_u16; 257];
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
        let code = self.histogram.floor_code(at);
        if range.len() == self.len {
            return self.histogram.count_codes_above(code);
        }
        self.count_codes_from(kernel, range, code + 1)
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

    #[inline(always)]
    fn count_codes_from(&self, kernel: impl Kernel, range: Range<usize>, code: usize) -> usize {
        self.finish(kernel, self.descend(kernel, range, code))
    }

    /// The first half of counting the codes from `code` up: those with a greater high part.
    #[inline(always)]
    pub(super) fn descend(&self, kernel: impl Kernel, range: Range<usize>, code: usize) -> Descent {
        let (high, low) = ((code >> self.low_bits) as u8, (code % (1 << self.low_bits)) as u8);
        let group = &self.group_starts[usize::from(high)..][..2];
        // At a leaf's two ends the answer is known, and most ranges reach one of them.
        let (before, start) = if range.start == 0 {
            (0, group[0])
        } else {
            self.step_down(kernel, range.start, high)
        };
        let (through, end) = if range.end == self.len {
            (self.len as u16 - group[1], group[1])
        } else {
            self.step_down(kernel, range.end, high)
        };
        Descent { found: through - before, start, end, low }
    }

    /// How many high parts before `position` are above `high`, and where it leads in `low`.
    #[inline(always)]
    fn step_down(&self, kernel: impl Kernel, position: usize, high: u8) -> (u16, u16) {
        let ranks = self.high.ranks(kernel, position, high);
        (ranks.above, self.group_starts[usize::from(high)] + (ranks.at_least - ranks.above))
    }

    /// The second half: adds those with the same high part and a low part as great.
    #[inline(always)]
    pub(super) fn finish(&self, kernel: impl Kernel, descent: Descent) -> usize {
        let start = self.low.ranks(kernel, descent.start.into(), descent.low);
        let end = self.low.ranks(kernel, descent.end.into(), descent.low);
        usize::from(descent.found + (end.at_least - start.at_least))
    }

    /// Asks for what [`Self::descend`] will read, if `range` reaches an end of the leaf.
    #[inline(always)]
    pub(super) fn prefetch_descent(&self, kernel: impl Kernel, range: Range<usize>, code: usize) {
        let high = (code >> self.low_bits) as u8;
        self.high.prefetch(kernel, if range.start == 0 { range.end } else { range.start }, high);
        kernel.prefetch(&self.group_starts, high.into());
    }

    /// Asks for what [`Self::finish`] will read.
    #[inline(always)]
    pub(super) fn prefetch_finish(&self, kernel: impl Kernel, descent: Descent) {
        self.low.prefetch(kernel, descent.start.into(), descent.low);
        self.low.prefetch(kernel, descent.end.into(), descent.low);
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let levels = self.high.heap_bytes() + self.low.heap_bytes();
        let tables = self.histogram.heap_bytes() + size_of_val(&*self.group_starts);
        size_of::<Self>() + levels + tables + self.sums.heap_bytes()
    }
}
