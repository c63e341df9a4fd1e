//! The instructions that a query runs on, picked once a call for the processor at hand.

#![allow(unsafe_code)]

/// Sixty-four symbols in one cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct SymbolBlock(pub(super) [u8; 64]);

/// One bit for each symbol of a block, the first in the lowest bit.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Masks {
    pub(super) at_least: u64,
    pub(super) equal: u64,
}

pub(super) trait Kernel: Copy {
    fn compare(self, block: &SymbolBlock, symbol: u8) -> Masks;

    /// Starts to bring an item into the cache, if the processor can be told to.
    #[inline(always)]
    fn prefetch<T>(self, _items: &[T], _index: usize) {}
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

#[inline(never)]
pub(super) fn run_portable<T: KernelTask>(task: T) -> T::Output {
    task.run(Portable)
}

#[derive(Clone, Copy)]
struct Portable;

impl Kernel for Portable {
    #[inline(always)]
    fn compare(self, block: &SymbolBlock, symbol: u8) -> Masks {
        Masks {
            at_least: to_bits(&block.0.map(|s| u8::from(s >= symbol))),
            equal: to_bits(&block.0.map(|s| u8::from(s == symbol))),
        }
    }
}

/// Turns bytes of 0 or 1 into bits. The product moves byte i's bit to bit 56 + i.
#[inline(always)]
fn to_bits(flags: &[u8; 64]) -> u64 {
    flags.as_chunks::<8>().0.iter().enumerate().fold(0, |bits, (i, &eight)| {
        bits | (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * i)
    })
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{
        __m256i, _MM_HINT_T0, _mm_prefetch, _mm256_cmpeq_epi8, _mm256_max_epu8,
        _mm256_movemask_epi8, _mm256_set1_epi8,
    };

    use super::{Kernel, KernelTask, Masks, SymbolBlock};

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
    }

    impl Kernel for Avx2 {
        #[inline(always)]
        fn compare(self, block: &SymbolBlock, symbol: u8) -> Masks {
            // SAFETY: `self` shows that the processor has AVX2.
            unsafe { compare(block, symbol) }
        }

        #[inline(always)]
        fn prefetch<T>(self, items: &[T], index: usize) {
            // SAFETY: Every x86-64 has SSE, and a prefetch reads nothing, whatever its address.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(items.as_ptr().wrapping_add(index).cast()) }
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn compare(block: &SymbolBlock, symbol: u8) -> Masks {
        let [a, b]: [__m256i; 2] = bytemuck::cast(block.0);
        let symbol = _mm256_set1_epi8(symbol as i8);
        let same = |x, y| u64::from(_mm256_movemask_epi8(_mm256_cmpeq_epi8(x, y)) as u32);
        Masks {
            at_least: same(_mm256_max_epu8(a, symbol), a)
                | same(_mm256_max_epu8(b, symbol), b) << 32,
            equal: same(a, symbol) | same(b, symbol) << 32,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Compare(SymbolBlock, u8);

    impl KernelTask for Compare {
        type Output = Masks;
        fn run(self, kernel: impl Kernel) -> Masks {
            kernel.compare(&self.0, self.1)
        }
    }

    #[test]
    fn the_chosen_kernel_and_its_portable_twin_give_the_defined_masks() {
        let mut rng = fastrand::Rng::with_seed(1);
        for symbol in (0..=255).cycle().take(2_048) {
            let block = SymbolBlock(std::array::from_fn(|_| rng.u8(..)));
            let bits = |test: fn(&u8, &u8) -> bool| {
                (0..64).map(|i| u64::from(test(&block.0[i], &symbol)) << i).sum()
            };
            let expected = Masks { at_least: bits(u8::ge), equal: bits(u8::eq) };
            assert_eq!(dispatch(Compare(block, symbol)), expected);
            assert_eq!(run_portable(Compare(block, symbol)), expected);
        }
    }
}
