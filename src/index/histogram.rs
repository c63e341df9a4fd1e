//! Which values a stretch of the sequence holds, and how often.

use super::{grid::Quantizer, kernel::Kernel, packed::PackedInts};

/// Gives each value a code, in order, with 0 for missing, and counts the codes.
///
/// Where the values fill much of their grid, a code is the offset itself. Otherwise it is the
/// value's rank among the distinct ones, so there are never many more codes than values.
pub(super) struct Histogram {
    grid: Quantizer,
    dictionary: Option<Dictionary>,
    /// Entry `c` is how many values have a code above `c`. The last entry is 0.
    above: Box<[u32]>,
}

/// Offsets serve as codes while there are at most this many for each value.
const GRID_POINTS_PER_VALUE: u64 = 4;

impl Histogram {
    /// The histogram of `values`, and their codes. There must be fewer than 2¹⁶ − 1 of them.
    pub(super) fn with_codes(values: &[i64]) -> (Self, Vec<u16>) {
        let grid = Quantizer::of(values);
        let offsets = values.iter().map(|&value| grid.offset(value));
        let roomy = (GRID_POINTS_PER_VALUE * values.len() as u64).min(u64::from(u16::MAX) - 1);
        let (dictionary, largest_code, codes): (_, _, Vec<u16>) = if grid.largest_offset() <= roomy
        {
            (None, grid.largest_offset() as usize, offsets.map(|offset| offset as u16).collect())
        } else {
            let mut distinct: Vec<u64> = offsets.clone().filter(|&offset| offset != 0).collect();
            distinct.sort_unstable();
            distinct.dedup();
            let dictionary = Dictionary::new(&distinct);
            let codes =
                offsets.map(|offset| dictionary.rank(dictionary.bucket(offset)) as u16).collect();
            (Some(dictionary), distinct.len(), codes)
        };
        let mut counts = vec![0; largest_code + 1];
        for &code in &codes {
            counts[usize::from(code)] += 1;
        }
        (Self::from_counts(grid, dictionary, counts), codes)
    }

    /// The histogram of all that `parts` count.
    pub(super) fn merged(parts: &[&Self]) -> Self {
        let grid = parts.iter().fold(Quantizer::empty(), |grid, part| grid.union(part.grid));
        let codes: usize = parts.iter().map(|part| part.above.len()).sum();
        let mut cursors: Vec<_> = parts.iter().map(|part| part.entries(grid).peekable()).collect();
        if grid.largest_offset() <= 2 * codes as u64 {
            let mut counts = vec![0; grid.largest_offset() as usize + 1];
            for (offset, count) in cursors.into_iter().flatten() {
                counts[offset as usize] += count;
            }
            return Self::from_counts(grid, None, counts);
        }
        let (mut distinct, mut counts) = (Vec::new(), vec![0]);
        while let Some(least) = cursors.iter_mut().filter_map(|c| Some(c.peek()?.0)).min() {
            let equal = cursors.iter_mut().filter_map(|c| c.next_if(|entry| entry.0 == least));
            counts.push(equal.map(|(_, count)| count).sum());
            distinct.push(least);
        }
        Self::from_counts(grid, Some(Dictionary::new(&distinct)), counts)
    }

    /// An upper bound on the memory of `groups` histograms that merge `parts` between them.
    pub(super) fn merged_bytes<'a>(parts: impl Iterator<Item = &'a Self>, groups: usize) -> usize {
        let (grid, codes) = parts.fold((Quantizer::empty(), 0), |(grid, codes), part| {
            (grid.union(part.grid), codes + part.above.len() as u64)
        });
        let key_bytes = if u32::try_from(grid.largest_offset()).is_ok() { 4 } else { 8 };
        let on_grid = grid.largest_offset().saturating_mul(4 * groups as u64);
        on_grid.min(codes * (key_bytes + 5)) as usize
    }

    fn from_counts(grid: Quantizer, dictionary: Option<Dictionary>, mut counts: Vec<u32>) -> Self {
        let mut above = 0;
        for entry in counts.iter_mut().rev() {
            above += std::mem::replace(entry, above);
        }
        Self { grid, dictionary, above: counts.into() }
    }

    /// Each value that occurs, ascending, as its offset on `grid` and its count.
    fn entries(&self, grid: Quantizer) -> impl Iterator<Item = (u64, u32)> {
        let counts = self.above.windows(2).map(|pair| pair[0] - pair[1]).enumerate();
        counts.filter(|&(_, count)| count > 0).map(move |(rank, count)| {
            let offset = match &self.dictionary {
                Some(dictionary) => dictionary.offsets.get(rank) as u64,
                None => rank as u64 + 1,
            };
            (grid.offset(self.grid.value(offset)), count)
        })
    }

    #[inline(always)]
    pub(super) fn grid(&self) -> Quantizer {
        self.grid
    }

    pub(super) fn largest_code(&self) -> usize {
        self.above.len() - 1
    }

    /// Whether a value's code is its offset.
    pub(super) fn is_on_grid(&self) -> bool {
        self.dictionary.is_none()
    }

    /// A value is above `threshold` exactly when its code is above this.
    #[inline(always)]
    pub(super) fn floor_code(&self, threshold: i64) -> usize {
        self.search(self.bucket(threshold))
    }

    /// The first half of [`Self::floor_code`].
    #[inline(always)]
    pub(super) fn bucket(&self, threshold: i64) -> DictionaryProbe {
        let offset = self.grid.floor_offset(threshold);
        match &self.dictionary {
            Some(dictionary) => dictionary.bucket(offset),
            None => DictionaryProbe { offset, start: 0, end: 0 },
        }
    }

    /// The second half of [`Self::floor_code`].
    #[inline(always)]
    pub(super) fn search(&self, bucket: DictionaryProbe) -> usize {
        match &self.dictionary {
            Some(dictionary) => dictionary.rank(bucket),
            None => bucket.offset as usize,
        }
    }

    #[inline(always)]
    pub(super) fn count_above(&self, threshold: i64) -> usize {
        self.count_codes_above(self.floor_code(threshold))
    }

    #[inline(always)]
    pub(super) fn count_codes_above(&self, code: usize) -> usize {
        self.above[code] as usize
    }

    /// Asks for what [`Self::count_codes_above`] will read.
    #[inline(always)]
    pub(super) fn prefetch(&self, kernel: impl Kernel, code: usize) {
        kernel.prefetch(&self.above, code);
    }

    #[inline(always)]
    pub(super) fn present(&self) -> usize {
        self.above[0] as usize
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.above) + self.dictionary.as_ref().map_or(0, Dictionary::heap_bytes)
    }
}

/// Distinct offsets in order. A directory by their top bits narrows the binary search, mostly to
/// one cache line.
struct Dictionary {
    offsets: PackedInts,
    /// Entry `b` is how many offsets are below `b << shift`.
    directory: Box<[u32]>,
    shift: u32,
}

/// An offset, and the stretch of a dictionary in which to look for it.
#[derive(Clone, Copy)]
pub(super) struct DictionaryProbe {
    offset: u64,
    start: u32,
    end: u32,
}

impl Dictionary {
    const OFFSETS_PER_BUCKET: usize = 8;

    fn new(distinct: &[u64]) -> Self {
        let largest = distinct.last().copied().unwrap_or(0);
        let buckets = (distinct.len() / Self::OFFSETS_PER_BUCKET).next_power_of_two();
        let shift = (u64::BITS - largest.leading_zeros()).saturating_sub(buckets.ilog2());
        let mut directory = vec![0_u32; (largest >> shift) as usize + 2];
        for offset in distinct {
            directory[(offset >> shift) as usize + 1] += 1;
        }
        let mut below = 0;
        for entry in &mut directory {
            below += *entry;
            *entry = below;
        }
        Self { offsets: PackedInts::of(distinct), directory: directory.into(), shift }
    }

    /// `offset` is at most the largest.
    #[inline(always)]
    fn bucket(&self, offset: u64) -> DictionaryProbe {
        let at = (offset >> self.shift) as usize;
        DictionaryProbe { offset, start: self.directory[at], end: self.directory[at + 1] }
    }

    /// How many offsets are at most the one that `bucket` was found for.
    #[inline(always)]
    fn rank(&self, DictionaryProbe { offset, start, end }: DictionaryProbe) -> usize {
        start as usize + self.offsets.count_at_most(start as usize..end as usize, offset)
    }

    fn heap_bytes(&self) -> usize {
        self.offsets.heap_bytes() + size_of_val(&*self.directory)
    }
}
