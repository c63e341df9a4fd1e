//! Counts what lies between a place in an array of chunks and the nearest end of a pair of them.
//!
//! Counts are stored for each such end. A place in an even chunk adds to the count before it, and
//! a place in an odd chunk takes away from the count after it, in wrapping arithmetic.

use super::kernel::{CHUNK_BYTES, Chunk, Kernel, lines};

const PAIR_BYTES: usize = 2 * CHUNK_BYTES;

/// The number of the end of a pair that is nearest to `byte`.
#[inline(always)]
pub(super) fn nearest_end(byte: usize) -> usize {
    (byte + CHUNK_BYTES) / PAIR_BYTES
}

/// What the 16-bit numbers below `bound` add to the stored count.
#[inline(always)]
pub(super) fn words_below(kernel: impl Kernel, chunks: &[Chunk], byte: usize, bound: i16) -> usize {
    signed(byte, kernel.words_below(&chunks[byte / CHUNK_BYTES], byte % PAIR_BYTES, bound))
}

/// What the bytes below `bound` add to the stored count.
#[inline(always)]
pub(super) fn bytes_below(kernel: impl Kernel, chunks: &[Chunk], byte: usize, bound: i8) -> usize {
    signed(byte, kernel.bytes_below(&chunks[byte / CHUNK_BYTES], byte % PAIR_BYTES, bound))
}

/// Has no branch, which random places would mispredict half the time.
#[inline(always)]
fn signed(byte: usize, count: usize) -> usize {
    let ones_if_odd = (byte / CHUNK_BYTES % 2).wrapping_neg();
    (count ^ ones_if_odd).wrapping_sub(ones_if_odd)
}

/// Asks for what a count at `byte` will read.
#[inline(always)]
pub(super) fn prefetch(kernel: impl Kernel, chunks: &[Chunk], byte: usize) {
    let (bytes, start): (&[u8], _) = (bytemuck::cast_slice(chunks), byte - byte % CHUNK_BYTES);
    for line in lines(byte % PAIR_BYTES) {
        kernel.prefetch(bytes, start + line);
    }
}
