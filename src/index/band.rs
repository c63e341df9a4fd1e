//! A short-lived index for many windows whose means lie close together, as those of long windows do.
//!
//! Bit vectors with rank mark the values above a narrow band, and those in it. Only the latter need
//! telling apart, and they are few enough to have a bit vector for each threshold.

use std::ops::Range;

use super::{Index, kernel::Portable, vectorized};

const WORD_BITS: usize = u64::BITS as usize;

pub(super) struct Band {
    /// The position of the first value.
    start: usize,
    /// Entry `i` is the sum of the offsets of the first `i` values.
    sums: Vec<u64>,
    /// The thresholds that it counts above, as offsets.
    thresholds: Range<u64>,
    /// Which values are above every threshold, and which are in the band: above only some.
    outer: Vec<[Word; 2]>,
    /// For each word of the values in the band, and then each threshold, which are above that.
    inner: Vec<Word>,
}

/// A word of a bit vector, and how many bits are set in those before it.
#[derive(Clone, Copy, Default)]
struct Word {
    bits: u64,
    before: u64,
}

impl Word {
    #[inline(always)]
    fn followed_by(self, bits: u64) -> Self {
        Self { bits, before: self.before + u64::from(self.bits.count_ones()) }
    }

    /// How many bits of the vector come before `position`, which lies in this word.
    #[inline(always)]
    fn rank(self, position: usize) -> u64 {
        self.before + u64::from((self.bits & !(u64::MAX << (position % WORD_BITS))).count_ones())
    }
}

impl Band {
    /// For the windows in `stretch` whose means are like those of `samples`. `None` if values are
    /// missing, or if the band would take more than `most_words`.
    pub(super) fn new(
        index: &Index,
        stretch: Range<usize>,
        samples: impl Iterator<Item = Range<usize>>,
        most_words: usize,
    ) -> Option<Self> {
        if stretch.is_empty() || index.present(stretch.clone()) < stretch.len() {
            return None;
        }
        let grid = index.grid(stretch.clone());
        grid.largest_offset().checked_mul(stretch.len() as u64)?;
        let means = samples.filter(|it| !it.is_empty()).map(|it| index.split(it).totals(Portable));
        let mut means: Vec<u64> = means.map(|it| grid.floor_offset(it.floor_mean())).collect();
        means.sort_unstable();
        let [low, high] = [1, 7].map(|eighths| means.get(means.len() * eighths / 8).copied());
        let margin = (high? - low?).min(most_words as u64) + 1;
        let thresholds = low?.saturating_sub(margin)..high? + margin;

        // One more value makes room for the last sum.
        let mut values = Vec::with_capacity(stretch.len() + 1);
        index.read_into(stretch.clone(), &mut values);
        values.push(grid.value(1));
        let mut sums: Vec<u64> = bytemuck::cast_vec(values);
        vectorized(
            #[inline(always)]
            move || {
                for value in &mut sums {
                    *value = grid.offset(*value as i64);
                }
                let (outer, in_band) = split(&sums, &thresholds);
                let width = (thresholds.end - thresholds.start) as usize;
                if width.saturating_mul(in_band.len() / WORD_BITS + 1) > most_words {
                    return None;
                }
                let mut sum = 0_u64;
                for slot in &mut sums {
                    sum = sum.wrapping_add(std::mem::replace(slot, sum));
                }
                let inner = by_threshold(&in_band, width);
                Some(Self { start: stretch.start, sums, thresholds, outer, inner })
            },
        )
    }

    /// `None` if the range or its mean lies outside the band.
    #[inline(always)]
    pub(super) fn count_above_mean(&self, range: &Range<usize>) -> Option<u64> {
        let (start, end) = (range.start.checked_sub(self.start)?, range.end - self.start);
        let mean =
            (self.sums.get(end)? - self.sums.get(start)?).checked_div((end - start) as u64)?;
        let (slot, width) =
            (mean.wrapping_sub(self.thresholds.start), self.thresholds.end - self.thresholds.start);
        if slot >= width {
            return None;
        }
        Some(self.count_before(end, slot, width) - self.count_before(start, slot, width))
    }

    #[inline(always)]
    fn count_before(&self, position: usize, slot: u64, width: u64) -> u64 {
        let [above, in_band] = self.outer[position / WORD_BITS];
        let within = in_band.rank(position);
        let word = self.inner[(within / u64::from(u64::BITS) * width + slot) as usize];
        above.rank(position) + word.rank(within as usize)
    }
}

/// The outer bit vectors, and for each value in the band the last threshold that it is above.
#[inline(always)]
fn split(offsets: &[u64], thresholds: &Range<u64>) -> (Vec<[Word; 2]>, Vec<usize>) {
    let mut outer = Vec::with_capacity(offsets.len().div_ceil(WORD_BITS));
    let (mut last, mut in_band) = ([Word::default(); 2], Vec::new());
    for offsets in offsets.chunks(WORD_BITS) {
        let (mut above_first, mut above_all) = (0, 0);
        for (bit, &offset) in offsets.iter().enumerate() {
            above_first |= u64::from(offset as i64 > thresholds.start as i64) << bit;
            above_all |= u64::from(offset as i64 >= thresholds.end as i64) << bit;
        }
        let mut between = above_first & !above_all;
        last = [last[0].followed_by(above_all), last[1].followed_by(between)];
        outer.push(last);
        while between != 0 {
            in_band
                .push((offsets[between.trailing_zeros() as usize] - thresholds.start - 1) as usize);
            between &= between - 1;
        }
    }
    (outer, in_band)
}

#[inline(always)]
fn by_threshold(in_band: &[usize], width: usize) -> Vec<Word> {
    let mut inner = vec![Word::default(); width * (in_band.len() / WORD_BITS + 1)];
    for (at, &slot) in in_band.iter().enumerate() {
        inner[at / WORD_BITS * width + slot].bits |= 1 << (at % WORD_BITS);
    }
    let mut previous = vec![Word::default(); width];
    for row in inner.chunks_mut(width) {
        let mut above = 0;
        for (word, previous) in row.iter_mut().zip(&mut previous).rev() {
            above |= word.bits;
            *word = previous.followed_by(above);
            *previous = *word;
        }
    }
    inner
}
