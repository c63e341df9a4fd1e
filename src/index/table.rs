//! Counts how many of a leaf's greatest values lie before one of its blocks.

use super::{
    kernel::{CHUNK_BYTES, Chunk, Kernel},
    scan::{self, nearest_end},
};

/// A block's number is stored with this bit flipped, which keeps its order as a signed byte.
const SIGN: u8 = 0x80;
/// The number of no block.
const PADDING: u8 = u8::MAX;

/// A summed-area table over ranks and positions. A value's rank is how many come before it when
/// the leaf is sorted from the greatest down.
pub(super) struct BlockTable {
    /// The block of each value, by rank.
    blocks: Box<[Chunk]>,
    /// Entry `b` of row `r` is how many of the `512 r` greatest values lie before block `b`.
    rows: Box<[u16]>,
    row_len: usize,
}

impl BlockTable {
    /// `blocks` are the codes of `len` values, in fewer than 256 blocks. Entry `c` of `next_rank` is
    /// how many of them are above `c`.
    pub(super) fn new(
        blocks: std::slice::Chunks<u16>,
        len: usize,
        mut next_rank: Vec<u16>,
    ) -> Self {
        let row_len = blocks.len() + 1;
        let mut chunks = vec![Chunk([PADDING ^ SIGN; CHUNK_BYTES]); len / CHUNK_BYTES + 1];
        let by_rank: &mut [u8] = bytemuck::cast_slice_mut(&mut chunks);
        for (number, codes) in (0..PADDING).zip(blocks) {
            for &code in codes {
                let rank = &mut next_rank[usize::from(code)];
                by_rank[usize::from(*rank)] = number ^ SIGN;
                *rank += 1;
            }
        }
        let mut rows = vec![0; (chunks.len() / 2 + 1) * row_len];
        // Two tallies, so that a run of one block does not wait on a single counter.
        let mut seen = [[0_u16; 256]; 2];
        for (pair, row) in chunks.as_chunks::<2>().0.iter().zip(rows.chunks_mut(row_len).skip(1)) {
            for (&a, &b) in pair[0].0.iter().zip(&pair[1].0) {
                seen[0][usize::from(a)] += 1;
                seen[1][usize::from(b)] += 1;
            }
            let mut before = 0;
            for (entry, number) in row[1..].iter_mut().zip(0..PADDING) {
                before += seen[0][usize::from(number ^ SIGN)] + seen[1][usize::from(number ^ SIGN)];
                *entry = before;
            }
        }
        Self { blocks: chunks.into(), rows: rows.into(), row_len }
    }

    /// How many of the `greatest` values lie before `block`.
    #[inline(always)]
    pub(super) fn count(&self, kernel: impl Kernel, greatest: usize, block: usize) -> usize {
        let stored = self.rows[nearest_end(greatest) * self.row_len + block];
        let bound = (block as u8 ^ SIGN) as i8;
        scan::bytes_below(kernel, &self.blocks, greatest, bound).wrapping_add(stored.into())
    }

    /// Asks for what [`Self::count`] will read.
    #[inline(always)]
    pub(super) fn prefetch(&self, kernel: impl Kernel, greatest: usize, block: usize) {
        kernel.prefetch(&self.rows, nearest_end(greatest) * self.row_len + block);
        scan::prefetch(kernel, &self.blocks, greatest);
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.blocks) + size_of_val(&*self.rows)
    }
}
