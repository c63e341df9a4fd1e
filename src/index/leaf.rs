//! An immutable stretch of the sequence: its values as codes, and a table that counts them.

use std::ops::Range;

use super::{
    Totals,
    histogram::Histogram,
    kernel::{CHUNK_BYTES, Chunk, Kernel, SUMMED_WORDS},
    packed::PackedInts,
    scan::{self, nearest_end},
    table::BlockTable,
};

/// Positions, codes and ranks inside a leaf all fit 16 bits, and the number of a block fits 8.
pub(super) const MAX_VALUES: usize = 65_000;
const CODE_BYTES: usize = size_of::<u16>();
/// A block is a pair of chunks.
const BLOCK_VALUES: usize = 2 * CHUNK_BYTES / CODE_BYTES;

pub(super) struct Leaf {
    len: usize,
    histogram: Histogram<u16>,
    /// [Flipped](flip), in the order of their positions. Missing values pad them past the end.
    codes: Box<[Chunk]>,
    table: BlockTable,
    /// Entry `i` is the sum of the offsets of the first `32 i` values.
    sums: PackedInts,
}

/// What a threshold comes to in one leaf.
#[derive(Clone, Copy, Default)]
pub(super) struct Cut {
    /// A value is above the threshold exactly when its code is above this.
    pub(super) code: usize,
    /// How many of the leaf's values are.
    pub(super) above: usize,
}

/// Turns a code into a signed word that is the less the greater the code is, and back.
#[inline(always)]
fn flip(code: u16) -> u16 {
    code ^ i16::MAX as u16
}

impl Leaf {
    pub(super) fn new(values: &[i64]) -> Self {
        let len = values.len();
        assert!((1..=MAX_VALUES).contains(&len));
        let mut chunks = vec![Chunk([0; CHUNK_BYTES]); CODE_BYTES * len / CHUNK_BYTES + 1];
        let codes = &mut bytemuck::cast_slice_mut(&mut chunks)[..len];
        let histogram = Histogram::with_codes(values, codes);
        let table = BlockTable::new(codes.chunks(BLOCK_VALUES), len, histogram.first_ranks());

        let (mut sums, mut sum) = (vec![0; len / SUMMED_WORDS + 1], 0);
        for (after, codes) in sums[1..].iter_mut().zip(codes.chunks(SUMMED_WORDS)) {
            sum += histogram.sum_of_offsets(codes.iter().copied());
            *after = sum;
        }
        let sums =
            PackedInts::collect(u128::BITS - sum.leading_zeros(), sums.len(), sums.into_iter());
        bytemuck::cast_slice_mut(&mut chunks).iter_mut().for_each(|code| *code = flip(*code));
        Self { len, histogram, codes: chunks.into(), table, sums }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn histogram(&self) -> &Histogram<u16> {
        &self.histogram
    }

    #[inline(always)]
    fn codes(&self) -> &[u16] {
        bytemuck::cast_slice(&self.codes)
    }

    #[inline]
    pub(super) fn get(&self, position: usize) -> i64 {
        self.histogram.grid().value(self.histogram.offset(flip(self.codes()[position])))
    }

    pub(super) fn read(&self, range: Range<usize>, values: &mut Vec<i64>) {
        self.histogram.decode(self.codes()[range].iter().copied().map(flip), values);
    }

    /// The totals of the first `len` values.
    #[inline(always)]
    pub(super) fn totals_before(&self, kernel: impl Kernel, len: usize) -> Totals {
        let complete = self.histogram.present() == self.len;
        let present = if complete { len } else { self.count_before(kernel, len, self.cut_at(0)) };
        let (sample, rest) = (len / SUMMED_WORDS, len % SUMMED_WORDS);
        let codes = &self.codes().as_chunks::<SUMMED_WORDS>().0[sample];
        let rest = if self.histogram.is_on_grid() {
            let flipped = kernel.sum(bytemuck::cast_ref(codes), rest);
            ((rest as i32 * i32::from(i16::MAX) - flipped) as u32).into()
        } else {
            self.histogram.sum_of_offsets(codes[..rest].iter().copied().map(flip))
        };
        Totals { present, sum: self.histogram.grid().sum(present, self.sums.get(sample) + rest) }
    }

    #[inline(always)]
    pub(super) fn cut(&self, kernel: impl Kernel, threshold: i64) -> Cut {
        self.cut_at(self.histogram.floor_code(kernel, threshold))
    }

    #[inline(always)]
    pub(super) fn cut_at(&self, code: usize) -> Cut {
        Cut { code, above: self.histogram.count_codes_above(code) }
    }

    /// How many of the first `len` values are above `cut`. The table counts up to the nearest end
    /// of a block, and a scan goes the rest of the way.
    #[inline(always)]
    pub(super) fn count_before(&self, kernel: impl Kernel, len: usize, cut: Cut) -> usize {
        let (byte, bound) = (CODE_BYTES * len, flip(cut.code as u16) as i16);
        let rest = scan::words_below(kernel, &self.codes, byte, bound);
        self.table.count(kernel, cut.above, nearest_end(byte)).wrapping_add(rest)
    }

    /// Asks for the codes that [`Self::count_before`] will read.
    #[inline(always)]
    pub(super) fn prefetch_codes(&self, kernel: impl Kernel, len: usize) {
        scan::prefetch(kernel, &self.codes, CODE_BYTES * len);
    }

    /// Asks for the rest of what it will read.
    #[inline(always)]
    pub(super) fn prefetch_table(&self, kernel: impl Kernel, len: usize, cut: Cut) {
        self.table.prefetch(kernel, cut.above, nearest_end(CODE_BYTES * len));
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let tables = self.histogram.heap_bytes() + self.table.heap_bytes();
        size_of::<Self>() + size_of_val(&*self.codes) + tables + self.sums.heap_bytes()
    }
}
