//! The instructions that a query runs on, picked once a call for the processor at hand.

#![allow(unsafe_code)]

use bytemuck::{Pod, Zeroable};

pub(super) const CHUNK_BYTES: usize = 256;
/// How many words [`Kernel::sum`] takes.
pub(super) const SUMMED_WORDS: usize = 32;
/// How many bytes of keys are compared at once.
pub(super) const WINDOW_BYTES: usize = 64;

/// Four cache lines of numbers of 8 or 16 bits. They are signed, as the processor compares them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Chunk(pub(super) [u8; CHUNK_BYTES]);

/// A `split` below [`CHUNK_BYTES`] selects that many bytes from the front of a chunk. Each step
/// past it leaves out one more from the front. The methods as written here are the portable kernel.
pub(super) trait Kernel: Copy {
    /// How many of the selected 16-bit numbers are below `bound`.
    #[inline(always)]
    fn words_below(self, chunk: &Chunk, split: usize, bound: i16) -> usize {
        let words: &[i16] = bytemuck::cast_slice(selected(chunk, split));
        words.iter().map(|&word| u16::from(word < bound)).sum::<u16>().into()
    }

    /// How many of the selected bytes are below `bound`.
    #[inline(always)]
    fn bytes_below(self, chunk: &Chunk, split: usize, bound: i8) -> usize {
        let bytes: &[i8] = bytemuck::cast_slice(selected(chunk, split));
        bytes.iter().map(|&byte| u16::from(byte < bound)).sum::<u16>().into()
    }

    /// The sum of the first `len` words.
    #[inline(always)]
    fn sum(self, words: &[i16; SUMMED_WORDS], len: usize) -> i32 {
        words[..len].iter().copied().map(i32::from).sum()
    }

    /// How many of the first `len` keys, which ascend, are at most `bound`. The keys go on for
    /// [`WINDOW_BYTES`] or more, and those `len` take no more than that.
    #[inline(always)]
    fn keys_at_most<T: Pod + Ord + Into<u128>>(self, keys: &[T], len: usize, bound: T) -> usize {
        keys[..len].partition_point(|&key| key <= bound)
    }

    /// Starts to bring an item into the cache, if the processor can be told to.
    #[inline(always)]
    fn prefetch<T>(self, _items: &[T], _index: usize) {}
}

/// Where to read each of a chunk's cache lines. One that `split` selects nothing from is not read:
/// the nearest one that is stands in for it.
#[inline(always)]
pub(super) fn lines(split: usize) -> [usize; 4] {
    #[rustfmt::skip]
    const STARTS: [[u8; 4]; 8] = [
        [0, 0, 0, 0], [0, 64, 64, 64], [0, 64, 128, 128], [0, 64, 128, 192],
        [0, 64, 128, 192], [64, 64, 128, 192], [128, 128, 128, 192], [192, 192, 192, 192],
    ];
    let [a, b, c, d] = STARTS[split / 64 % 8];
    // The masks change nothing, and spare the bounds checks.
    [usize::from(a & 192), usize::from(b & 192), usize::from(c & 192), usize::from(d & 192)]
}

#[inline(always)]
fn selected(chunk: &Chunk, split: usize) -> &[u8] {
    split.checked_sub(CHUNK_BYTES).map_or_else(|| &chunk.0[..split], |start| &chunk.0[start..])
}

/// Work that is compiled once for each kernel. `run`, and all it calls, must be inlined, so that
/// it inherits the processor features of [`dispatch`]'s choice.
pub(super) trait KernelTask {
    type Output;
    fn run(self, kernel: impl Kernel) -> Self::Output;
}

#[inline]
pub(super) fn dispatch<T: KernelTask>(task: T) -> T::Output {
    #[cfg(target_arch = "x86_64")]
    if let Some(kernel) = avx2::Avx2::detect() {
        return kernel.run(task);
    }
    run_portable(task)
}

/// Runs plain loops with the widest vectors that the processor has. `work` must be inlined.
#[inline(always)]
pub(crate) fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    struct Loops<F>(F);
    impl<T, F: FnOnce() -> T> KernelTask for Loops<F> {
        type Output = T;
        #[inline(always)]
        fn run(self, _: impl Kernel) -> T {
            self.0()
        }
    }
    dispatch(Loops(work))
}

#[inline(never)]
fn run_portable<T: KernelTask>(task: T) -> T::Output {
    task.run(Portable)
}

#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Kernel for Portable {}

/// No branch here depends on the data. A scan has a fixed length, and masks what is not selected.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::{Pod, cast, pod_read_unaligned};

    use super::{
        CHUNK_BYTES, Chunk, Kernel, KernelTask, Portable, SUMMED_WORDS, WINDOW_BYTES, lines,
    };

    static MASKS: [Chunk; 3] =
        [Chunk([0; CHUNK_BYTES]), Chunk([0xff; CHUNK_BYTES]), Chunk([0; CHUNK_BYTES])];

    /// Exists only if the processor has AVX2, BMI1, BMI2 and POPCNT.
    #[derive(Clone, Copy)]
    pub(super) struct Avx2(());

    impl Avx2 {
        #[inline]
        pub(super) fn detect() -> Option<Self> {
            let present = is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("bmi1")
                && is_x86_feature_detected!("bmi2")
                && is_x86_feature_detected!("popcnt");
            present.then_some(Self(()))
        }

        #[inline]
        pub(super) fn run<T: KernelTask>(self, task: T) -> T::Output {
            #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
            fn with_features<T: KernelTask>(kernel: Avx2, task: T) -> T::Output {
                task.run(kernel)
            }
            // SAFETY: `self` shows that the processor has these features.
            unsafe { with_features(self, task) }
        }

        /// The sum of the 32-bit lanes.
        #[inline(always)]
        fn total(self, lanes: __m256i) -> i32 {
            // SAFETY: `self` shows that the processor has AVX2.
            unsafe {
                let [low, high]: [__m128i; 2] = cast(lanes);
                let four = _mm_add_epi32(low, high);
                let two = _mm_add_epi32(four, _mm_unpackhi_epi64(four, four));
                _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_srli_epi64::<32>(two)))
            }
        }

        /// The sum of the bytes.
        #[inline(always)]
        fn byte_total(self, bytes: __m256i) -> usize {
            // SAFETY: `self` shows that the processor has AVX2.
            unsafe {
                let [low, high]: [__m128i; 2] = cast(bytes);
                let two = _mm_sad_epu8(_mm_add_epi8(low, high), _mm_setzero_si128());
                _mm_cvtsi128_si64(_mm_add_epi64(two, _mm_unpackhi_epi64(two, two))) as usize
            }
        }
    }

    #[inline(always)]
    fn vector(bytes: &[u8], at: usize) -> __m256i {
        pod_read_unaligned(&bytes[32 * at..][..32])
    }

    /// All ones in the bytes that `split` selects.
    #[inline(always)]
    fn mask(split: usize) -> &'static [u8] {
        &bytemuck::cast_slice(&MASKS)[2 * CHUNK_BYTES - split % (2 * CHUNK_BYTES)..][..CHUNK_BYTES]
    }

    impl Kernel for Avx2 {
        #[inline(always)]
        fn words_below(self, chunk: &Chunk, split: usize, bound: i16) -> usize {
            let (mask, lines) = (mask(split), lines(split));
            // SAFETY: `self` shows that the processor has AVX2.
            unsafe {
                let (bound, mut counts) = (_mm256_set1_epi16(bound), _mm256_setzero_si256());
                for at in 0..CHUNK_BYTES / 32 {
                    let below =
                        _mm256_cmpgt_epi16(bound, vector(&chunk.0[lines[at / 2]..], at % 2));
                    counts = _mm256_sub_epi16(counts, _mm256_and_si256(below, vector(mask, at)));
                }
                self.byte_total(counts)
            }
        }

        #[inline(always)]
        fn bytes_below(self, chunk: &Chunk, split: usize, bound: i8) -> usize {
            let (mask, lines) = (mask(split), lines(split));
            // SAFETY: `self` shows that the processor has AVX2.
            unsafe {
                let (bound, mut counts) = (_mm256_set1_epi8(bound), _mm256_setzero_si256());
                for at in 0..CHUNK_BYTES / 32 {
                    let below = _mm256_cmpgt_epi8(bound, vector(&chunk.0[lines[at / 2]..], at % 2));
                    counts = _mm256_sub_epi8(counts, _mm256_and_si256(below, vector(mask, at)));
                }
                self.byte_total(counts)
            }
        }

        #[inline(always)]
        fn sum(self, words: &[i16; SUMMED_WORDS], len: usize) -> i32 {
            let (words, mask) = (bytemuck::bytes_of(words), mask(2 * len));
            // SAFETY: `self` shows that the processor has AVX2.
            unsafe {
                // Each word is multiplied by its mask, which is -1 or 0.
                let first = _mm256_madd_epi16(vector(words, 0), vector(mask, 0));
                let second = _mm256_madd_epi16(vector(words, 1), vector(mask, 1));
                -self.total(_mm256_add_epi32(first, second))
            }
        }

        #[inline(always)]
        fn keys_at_most<T: Pod + Ord + Into<u128>>(
            self,
            keys: &[T],
            len: usize,
            bound: T,
        ) -> usize {
            if size_of::<T>() > 4 {
                return Portable.keys_at_most(keys, len, bound);
            }
            let (window, mut bytes) = (&bytemuck::cast_slice(keys)[..WINDOW_BYTES], 0_u64);
            for at in 0..WINDOW_BYTES / 32 {
                let (keys, bound) = (vector(window, at), bound.into());
                // SAFETY: `self` shows that the processor has AVX2.
                let at_most = unsafe {
                    let least = match size_of::<T>() {
                        2 => _mm256_min_epu16(keys, _mm256_set1_epi16(bound as i16)),
                        _ => _mm256_min_epu32(keys, _mm256_set1_epi32(bound as i32)),
                    };
                    _mm256_movemask_epi8(match size_of::<T>() {
                        2 => _mm256_cmpeq_epi16(least, keys),
                        _ => _mm256_cmpeq_epi32(least, keys),
                    })
                };
                bytes |= u64::from(at_most as u32) << (32 * at);
            }
            len.min(bytes.trailing_ones() as usize / size_of::<T>())
        }

        #[inline(always)]
        fn prefetch<T>(self, items: &[T], index: usize) {
            // SAFETY: Every x86-64 has SSE, and a prefetch reads nothing, whatever its address.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(items.as_ptr().wrapping_add(index).cast()) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every scan of one chunk.
    #[derive(Clone, Copy)]
    struct Scans(Chunk, u16);

    impl KernelTask for Scans {
        type Output = Vec<usize>;
        fn run(self, kernel: impl Kernel) -> Vec<usize> {
            let (Self(chunk, code), mut found) = (self, Vec::new());
            for split in 0..2 * CHUNK_BYTES {
                found.push(kernel.words_below(&chunk, split & !1, code as i16));
                found.push(kernel.bytes_below(&chunk, split, code as i8));
            }
            let (mut short, mut long): ([u16; 128], [u32; 64]) =
                (bytemuck::cast(chunk), bytemuck::cast(chunk));
            for len in 0..=SUMMED_WORDS {
                found
                    .push(kernel.sum(bytemuck::cast_slice(&short).first_chunk().unwrap(), len)
                        as usize);
                short[..len].sort_unstable();
                long[..len / 2].sort_unstable();
                found.push(kernel.keys_at_most(&short, len, code));
                found.push(kernel.keys_at_most(&long, len / 2, u32::from(code) * 0x1_0001));
            }
            found
        }
    }

    #[test]
    fn the_chosen_kernel_agrees_with_the_portable_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..60 {
            let mut byte = || {
                if round % 2 == 0 { rng.u8(..) } else { *rng.choice(&[0, 127, 128, 255]).unwrap() }
            };
            let scans =
                Scans(Chunk(std::array::from_fn(|_| byte())), u16::from_le_bytes([byte(), byte()]));
            assert_eq!(dispatch(scans), run_portable(scans));
        }
        let full = Scans(Chunk([254; CHUNK_BYTES]), 0xff00);
        assert_eq!(dispatch(full), run_portable(full));
    }
}
