//! An ascending list of integers in the narrowest type that holds them.

use std::ops::Range;

pub(super) enum PackedInts {
    U32(Box<[u32]>),
    U64(Box<[u64]>),
    U128(Box<[u128]>),
}

macro_rules! on_items {
    ($packed:expr, $items:ident => $body:expr) => {
        match $packed {
            PackedInts::U32($items) => $body,
            PackedInts::U64($items) => $body,
            PackedInts::U128($items) => $body,
        }
    };
}

impl PackedInts {
    pub(super) fn of(ascending: &[u64]) -> Self {
        if ascending.last().is_none_or(|&last| u32::try_from(last).is_ok()) {
            Self::U32(ascending.iter().map(|&item| item as u32).collect())
        } else {
            Self::U64(ascending.into())
        }
    }

    /// Item `i` is the sum of the first `i` addends, all of which add up to at most `bound`.
    pub(super) fn prefix_sums(addends: impl ExactSizeIterator<Item = u64>, bound: u128) -> Self {
        macro_rules! sums {
            ($type:ty) => {{
                let mut sums = vec![0; addends.len() + 1];
                let mut sum: $type = 0;
                for (slot, addend) in sums[1..].iter_mut().zip(addends) {
                    sum += addend as $type;
                    *slot = sum;
                }
                sums.into()
            }};
        }
        if u32::try_from(bound).is_ok() {
            Self::U32(sums!(u32))
        } else if u64::try_from(bound).is_ok() {
            Self::U64(sums!(u64))
        } else {
            Self::U128(sums!(u128))
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, at: usize) -> u128 {
        match self {
            Self::U32(items) => items[at].into(),
            Self::U64(items) => items[at].into(),
            Self::U128(items) => items[at],
        }
    }

    /// How many of the items in `range` are at most `bound`, which is at most the last item.
    #[inline(always)]
    pub(super) fn count_at_most(&self, range: Range<usize>, bound: u64) -> usize {
        on_items!(self, items => items[range].partition_point(|&item| item <= bound as _))
    }

    pub(super) fn heap_bytes(&self) -> usize {
        on_items!(self, items => size_of_val(&**items))
    }
}
