//! Ascending offsets, and the search for how many of them are at most a given one.

use super::{
    kernel::{Kernel, WINDOW_BYTES},
    packed::{Item, PackedInts, on_items},
};

/// A directory sorts the offsets into buckets by their top bits. A key needs only the bits below
/// those, as in Elias-Fano coding.
pub(super) struct Dictionary {
    /// A zero for the missing value, the keys, and then a window of padding.
    keys: PackedInts,
    /// Entry `b` is where in `keys` the offsets from `b << shift` on begin.
    directory: Box<[u32]>,
    shift: u32,
}

/// How a dictionary is laid out.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    capacity: usize,
    buckets: usize,
    shift: u32,
    key_bits: u32,
}

/// An offset, and the stretch of keys in which to look for it.
#[derive(Clone, Copy, Default)]
pub(super) struct Probe {
    pub(super) offset: u64,
    start: u32,
    end: u32,
}

impl Layout {
    /// For up to `count` offsets of at most `largest`, with keys that are the offsets themselves.
    pub(super) fn whole(count: usize, largest: u64) -> Self {
        Self { key_bits: u64::BITS - largest.leading_zeros(), ..Self::new(count, largest, 8) }
    }

    /// The same with the shortest keys, which [`Dictionary::keys`] cannot turn into offsets.
    pub(super) fn compact(count: usize, largest: u64) -> Self {
        let layout = Self::new(count, largest, 16);
        if layout.key_bits <= u16::BITS { layout } else { Self::new(count, largest, 8) }
    }

    fn new(count: usize, largest: u64, per_bucket: usize) -> Self {
        let buckets = (count / per_bucket).next_power_of_two();
        let shift = (u64::BITS - largest.leading_zeros()).saturating_sub(buckets.ilog2());
        let (capacity, buckets) = (1 + count + WINDOW_BYTES / 2, (largest >> shift) as usize + 1);
        Self { capacity, buckets, shift, key_bits: shift }
    }

    pub(super) fn bytes(self) -> usize {
        self.capacity * PackedInts::item_bytes(self.key_bits) + 4 * (self.buckets + 1)
    }
}

impl Dictionary {
    /// `offsets` never fall, and are not zero.
    pub(super) fn new(layout: Layout, offsets: impl Iterator<Item = u64>) -> Self {
        let Layout { capacity, buckets, shift, key_bits } = layout;
        let mut directory = vec![0_u32; buckets + 1];
        let offsets = offsets.inspect(|offset| directory[(offset >> shift) as usize + 1] += 1);
        let padded = [0].into_iter().chain(offsets).chain([0; WINDOW_BYTES / 2]);
        let keys = PackedInts::collect(key_bits, capacity, padded.map(u128::from));
        let mut start = 1;
        for entry in &mut directory {
            start += *entry;
            *entry = start;
        }
        Self { keys, directory: directory.into(), shift }
    }

    /// In a whole layout, entry `r` is the offset of rank `r`. Ranks count from 1.
    #[inline(always)]
    pub(super) fn keys(&self) -> &PackedInts {
        &self.keys
    }

    pub(super) fn offsets(&self) -> impl Iterator<Item = u64> {
        let (mut bucket, low_bits) = (0, (1 << self.shift) - 1);
        (1..self.directory[self.directory.len() - 1]).map(move |at| {
            while self.directory[bucket + 1] <= at {
                bucket += 1;
            }
            (bucket as u64) << self.shift | self.keys.get(at as usize) as u64 & low_bits
        })
    }

    /// Asks for what [`Self::probe`] will read.
    #[inline(always)]
    pub(super) fn prefetch_probe(&self, kernel: impl Kernel, offset: u64) {
        kernel.prefetch(&self.directory, (offset >> self.shift) as usize);
    }

    /// `offset` is at most the largest.
    #[inline(always)]
    pub(super) fn probe(&self, offset: u64) -> Probe {
        let bucket = &self.directory[(offset >> self.shift) as usize..][..2];
        Probe { offset, start: bucket[0], end: bucket[1] }
    }

    /// Asks for what [`Self::rank`] will read, unless the bucket is unusually full.
    #[inline(always)]
    pub(super) fn prefetch_rank(&self, kernel: impl Kernel, probe: Probe) {
        #[inline(always)]
        fn window<T>(kernel: impl Kernel, keys: &[T], start: usize) {
            kernel.prefetch(keys, start);
            kernel.prefetch(keys, start + WINDOW_BYTES / size_of::<T>() - 1);
        }
        on_items!(&self.keys, keys => window(kernel, keys, probe.start as usize));
    }

    /// How many offsets are at most that of `probe`.
    #[inline(always)]
    pub(super) fn rank(&self, kernel: impl Kernel, probe: Probe) -> usize {
        on_items!(&self.keys, keys => first_above(kernel, keys, probe)) - 1
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.keys.heap_bytes() + size_of_val(&*self.directory)
    }
}

/// The keys of a bucket share all the bits that they lack with the offset of its `probe`.
#[inline(always)]
fn first_above<T: Item>(kernel: impl Kernel, keys: &[T], probe: Probe) -> usize {
    let (bound, window) = (T::truncated(probe.offset.into()), WINDOW_BYTES / size_of::<T>());
    let (mut start, mut len) = (probe.start as usize, (probe.end - probe.start) as usize);
    while len > window {
        let middle = start + len / 2;
        start = std::hint::select_unpredictable(keys[middle] <= bound, middle, start);
        len -= len / 2;
    }
    start + kernel.keys_at_most(&keys[start..], len, bound)
}
