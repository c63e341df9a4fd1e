//! Works on many digits at once.

#![allow(unsafe_code)]

/// One bit for each byte of `block`, the first in the lowest: the top bit that `mark` gives it.
/// `mark` takes eight bytes at a time.
#[inline(always)]
pub(crate) fn top_bits(block: &[u8; 64], mark: impl Fn(u64) -> u64) -> u64 {
    let mut bits = 0;
    for (at, &word) in block.as_chunks::<8>().0.iter().enumerate() {
        // The product moves the top bit of byte i to bit 56 + i.
        let marks = mark(u64::from_le_bytes(word)) & 0x8080_8080_8080_8080;
        bits |= (marks.wrapping_mul(0x0002_0408_1020_4081) >> 56) << (8 * at);
    }
    bits
}

/// The sum of the digits, or `None` if any byte is not one.
#[inline]
pub(crate) fn digit_sum(digits: &[u8]) -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    if digits.len() >= 32 && is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { avx2(digits) };
    }
    portable(digits)
}

#[inline]
fn portable(digits: &[u8]) -> Option<u64> {
    let (mut sum, mut greatest) = (0, 0);
    // 256 bytes of any value fit 16 bits, and narrow sums vectorise well.
    for chunk in digits.chunks(256) {
        let values = chunk.iter().map(|digit| digit.wrapping_sub(b'0'));
        greatest = values.clone().fold(greatest, u8::max);
        sum += u64::from(values.map(u16::from).sum::<u16>());
    }
    (greatest <= 9).then_some(sum)
}

/// There are at least 32 digits.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn avx2(digits: &[u8]) -> Option<u64> {
    use std::arch::x86_64::*;

    const KEEP_LAST: &[u8] = [[0; 32], [0xff; 32]].as_flattened();

    let (chunks, rest) = digits.as_chunks::<32>();
    let zero = _mm256_setzero_si256();
    let values =
        |chunk: [u8; 32]| _mm256_sub_epi8(bytemuck::cast(chunk), _mm256_set1_epi8(b'0' as i8));
    // The last 32 bytes, without those that the chunks have already.
    let keep: [u8; 32] = KEEP_LAST[rest.len()..][..32].try_into().ok()?;
    let last = _mm256_and_si256(values(*digits.last_chunk()?), bytemuck::cast(keep));
    let (mut sums, mut greatest) = (_mm256_sad_epu8(last, zero), last);
    // Twenty-eight digits fit a byte.
    for chunks in chunks.chunks(28) {
        let mut narrow = zero;
        for &chunk in chunks {
            greatest = _mm256_max_epu8(greatest, values(chunk));
            narrow = _mm256_add_epi8(narrow, values(chunk));
        }
        sums = _mm256_add_epi64(sums, _mm256_sad_epu8(narrow, zero));
    }
    let excess = _mm256_subs_epu8(greatest, _mm256_set1_epi8(9));
    let sum = bytemuck::cast::<_, [u64; 4]>(sums).into_iter().sum();
    (_mm256_testz_si256(excess, excess) == 1).then_some(sum)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chosen_kernel_and_its_portable_twin_add_digits_and_refuse_all_else() {
        assert_eq!(digit_sum(&[b'9'; 5_000]), Some(45_000));
        let mut rng = fastrand::Rng::with_seed(1);
        for len in (1..100).chain([255, 256, 257, 1_000, 70_000]) {
            let mut digits: Vec<u8> = (0..len).map(|_| rng.u8(b'0'..=b'9')).collect();
            let sum = Some(digits.iter().map(|&digit| u64::from(digit - b'0')).sum());
            assert_eq!((digit_sum(&digits), portable(&digits)), (sum, sum));

            digits[rng.usize(..len)] = rng.choice([b'/', b':', b' ', 0, 0xb5]).unwrap();
            assert_eq!((digit_sum(&digits), portable(&digits)), (None, None));
        }
    }
}
