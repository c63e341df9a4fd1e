//! One level of a wavelet matrix: rank over a sequence of byte symbols.

use super::kernel::{Kernel, SymbolBlock};

/// Fewer than 2¹⁶ symbols, so that ranks are exact in wrapping 16-bit arithmetic.
///
/// A rank reads one block and one counter. There is a row of counters every two blocks: an even
/// block counts on from the row before it, and an odd block counts back from the row after it.
pub(super) struct Level {
    /// Padded with zeros, and with a block for the position just past the end.
    blocks: Box<[SymbolBlock]>,
    /// Entry `s` of row `r` is how many of the first `128 r` symbols are at least `s`.
    rows: Box<[u16]>,
    row_len: usize,
}

/// How many symbols before a position are above a given one, and how many are at least it.
pub(super) struct Ranks {
    pub(super) above: u16,
    pub(super) at_least: u16,
}

impl Level {
    /// Empty blocks for `len` symbols.
    pub(super) fn blocks_for(len: usize) -> Box<[SymbolBlock]> {
        vec![SymbolBlock([0; 64]); len / 64 + 1].into()
    }

    /// No symbol in `blocks`, and none that is asked about, may be above `largest`.
    pub(super) fn new(blocks: Box<[SymbolBlock]>, largest: u8) -> Self {
        let row_len = usize::from(largest) + 2;
        let mut rows = vec![0_u16; (blocks.len() / 2 + 1) * row_len];
        // Two tallies, so that a run of one symbol does not wait on a single counter.
        let mut seen = [[0_u16; 256]; 2];
        for (pair, row) in blocks.as_chunks::<2>().0.iter().zip(rows.chunks_mut(row_len).skip(1)) {
            for (&a, &b) in pair[0].0.iter().zip(&pair[1].0) {
                seen[0][usize::from(a)] += 1;
                seen[1][usize::from(b)] += 1;
            }
            let mut at_least = 0_u16;
            let tallies = seen[0][..row_len - 1].iter().zip(&seen[1][..row_len - 1]);
            for (entry, (a, b)) in row[..row_len - 1].iter_mut().zip(tallies).rev() {
                at_least = at_least.wrapping_add(a.wrapping_add(*b));
                *entry = at_least;
            }
        }
        Self { blocks, rows: rows.into(), row_len }
    }

    /// Asks for what [`Self::ranks`] will read.
    #[inline(always)]
    pub(super) fn prefetch(&self, kernel: impl Kernel, position: usize, symbol: u8) {
        kernel.prefetch(&self.blocks, position / 64);
        kernel.prefetch(&self.rows, self.entry(position / 64, symbol));
    }

    #[inline(always)]
    fn entry(&self, block: usize, symbol: u8) -> usize {
        block.div_ceil(2) * self.row_len + usize::from(symbol)
    }

    #[inline(always)]
    pub(super) fn ranks(&self, kernel: impl Kernel, position: usize, symbol: u8) -> Ranks {
        let block = position / 64;
        let masks = kernel.compare(&self.blocks[block], symbol);
        let entry = self.entry(block, symbol);
        let counters = &self.rows[entry..entry + 2];
        // All ones in an odd block. It flips the mask and the sign without a branch, which random
        // positions would mispredict half the time.
        let back = (block as u64 % 2).wrapping_neg();
        let between = ((1 << (position % 64)) - 1) ^ back;
        let rank = |counter: u16, mask: u64| {
            let found = (mask & between).count_ones() as u16;
            counter.wrapping_add((found ^ back as u16).wrapping_sub(back as u16))
        };
        Ranks {
            above: rank(counters[1], masks.at_least & !masks.equal),
            at_least: rank(counters[0], masks.at_least),
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.blocks) + size_of_val(&*self.rows)
    }
}
