//! Varints with no branch on their length, which lists of real numbers would mispredict.
//!
//! Most numbers here are below 2²¹, and so take at most three bytes. The rest go to prost.

use bytes::BufMut;
use prost::encoding::{decode_varint, encode_varint, encoded_len_varint};

use crate::{index::vectorized, model::top_bits};

const SHORT: u64 = 1 << 21;
/// How many numbers are encoded at a time.
const BLOCK_NUMBERS: usize = 256;

#[inline(always)]
fn short_len(number: u32) -> u32 {
    1 + u32::from(number >= 1 << 7) + u32::from(number >= 1 << 14)
}

/// The bytes of a short number from the lowest, and its length in the highest.
#[inline(always)]
fn short_word(number: u32) -> u32 {
    let spread = (number & 0x7f) | (number & 0x3f80) << 1 | (number & 0x1f_c000) << 2;
    let continued = u32::from(number >= 1 << 7) << 7 | u32::from(number >= 1 << 14) << 15;
    spread | continued | short_len(number) << 24
}

/// The number at the front of `word`, which takes at most its four bytes.
#[inline(always)]
fn short_number(word: u32) -> u32 {
    let ends = !word & 0x8080_8080;
    let word = word & (ends ^ ends.wrapping_sub(1));
    let pairs = (word & 0x007f_007f) | (word & 0x7f00_7f00) >> 1;
    (pairs & 0xffff) | (pairs >> 16) << 14
}

#[inline]
pub(super) fn len_of_all<T: Copy>(list: &[T], to_wire: impl Fn(T) -> u64) -> usize {
    let (bits, len) = vectorized(
        #[inline(always)]
        || {
            let (mut bits, mut len) = (0, 0_u64);
            for &item in list {
                bits |= to_wire(item);
                len += u64::from(short_len(to_wire(item) as u32));
            }
            (bits, len)
        },
    );
    match bits {
        ..SHORT => len as usize,
        _ => list.iter().map(|&item| encoded_len_varint(to_wire(item))).sum(),
    }
}

pub(super) fn put_all<T: Copy>(list: &[T], to_wire: impl Fn(T) -> u64, out: &mut impl BufMut) {
    let (mut words, mut bytes) = ([0; BLOCK_NUMBERS], [0; 4 * BLOCK_NUMBERS + 4]);
    for block in list.chunks(BLOCK_NUMBERS) {
        let bits = vectorized(
            #[inline(always)]
            || {
                let mut bits = 0;
                for (word, &item) in words.iter_mut().zip(block) {
                    bits |= to_wire(item);
                    *word = short_word(to_wire(item) as u32);
                }
                bits
            },
        );
        if bits >= SHORT {
            block.iter().for_each(|&item| encode_varint(to_wire(item), out));
            continue;
        }
        let mut filled = 0;
        for word in &words[..block.len()] {
            bytes[filled % (4 * BLOCK_NUMBERS)..][..4].copy_from_slice(&word.to_le_bytes());
            filled += (word >> 24) as usize;
        }
        out.put_slice(&bytes[..filled]);
    }
}

/// Adds all the numbers in `bytes` to `list`, unless one is malformed.
pub(super) fn take_all<T>(
    mut bytes: &[u8],
    list: &mut Vec<T>,
    from_wire: impl Fn(u64) -> T,
) -> Option<()> {
    let ends = |bytes: &[u8]| usize::from(bytes.iter().map(|byte| !byte >> 7).sum::<u8>());
    let (before, mut words) = (list.len(), [0; BLOCK_NUMBERS + 64]);
    list.reserve(bytes.chunks(128).map(ends).sum());
    while !bytes.is_empty() {
        let count = vectorized(
            #[inline(always)]
            || take_short(&mut bytes, &mut words),
        );
        list.extend(words[..count].iter().map(|&number| from_wire(number.into())));
        let rest = if count < BLOCK_NUMBERS { bytes.len().saturating_sub(64) } else { bytes.len() };
        while bytes.len() > rest {
            let Ok(number) = decode_varint(&mut bytes) else {
                list.truncate(before);
                return None;
            };
            list.push(from_wire(number));
        }
    }
    Some(())
}

/// Takes a block of numbers, or fewer if it nears a long one or the end, and gives how many. Their
/// ends are found first, so that none has to wait for the one before.
#[inline(always)]
fn take_short(bytes: &mut &[u8], words: &mut [u32; BLOCK_NUMBERS + 64]) -> usize {
    let (mut count, mut rest) = (0, *bytes);
    while count < BLOCK_NUMBERS
        && let Some(block) = rest.first_chunk::<{ 64 + 4 }>()
    {
        let continued = top_bits(block.first_chunk().expect("it is longer"), |word| word);
        let pairs = continued & continued >> 1;
        if pairs & pairs >> 2 != 0 {
            break;
        }
        let (mut starts, found) = (!continued << 1 | 1, continued.count_zeros() as usize);
        // Whole groups, so that the loop's end is seldom mispredicted. The excess is overwritten.
        for group in words[count..].as_chunks_mut::<8>().0.iter_mut().take(found.div_ceil(8)) {
            for word in group {
                let start = starts.trailing_zeros() as usize;
                *word =
                    u32::from_le_bytes(*block[start..].first_chunk().expect("the block has more"));
                starts &= starts.wrapping_sub(1);
            }
        }
        (count, rest) = (count + found, &rest[64 - continued.leading_ones() as usize..]);
    }
    for word in &mut words[..count] {
        *word = short_number(*word);
    }
    *bytes = rest;
    count
}
