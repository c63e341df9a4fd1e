//! Which values a stretch of the sequence holds, and how often.

use super::{
    dictionary::{Dictionary, Layout},
    grid::Quantizer,
    kernel::{self, Kernel, KernelTask},
    packed::{Item, PackedInts, on_items},
};

/// Gives each value a code, in order, with 0 for missing, and counts the codes in the type `C`.
pub(super) struct Histogram<C> {
    shape: Shape,
    /// Without it, a code is the offset itself. With it, a code is how many of its offsets are at
    /// most the value's.
    dictionary: Option<Dictionary>,
    /// Entry `c` is how many values have a code above `c`. It is empty if the dictionary lists
    /// each offset as often as it occurs, which is smaller where few values repeat.
    above: Box<[C]>,
}

/// What decides the form and the size of a histogram.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    grid: Quantizer,
    /// No more than this many values are distinct.
    distinct: usize,
    present: usize,
}

#[derive(Clone, Copy)]
enum Form {
    Grid,
    Distinct(Layout),
    Repeated(Layout),
}

/// Values in ascending order, each with how often it occurs. A value may come more than once, and
/// a count may be negative, as long as the counts of a value add up to none or more.
pub(super) type Entries<'a> = Box<dyn Iterator<Item = (i64, i64)> + 'a>;

/// In a leaf, offsets serve as codes while there are at most this many for each value.
const GRID_POINTS_PER_VALUE: u64 = 2;

impl Shape {
    pub(super) fn empty() -> Self {
        Self { grid: Quantizer::empty(), distinct: 0, present: 0 }
    }

    pub(super) fn of(values: &[i64]) -> Self {
        Self { grid: Quantizer::of(values), distinct: values.len(), present: values.len() }
    }

    pub(super) fn union(self, other: Self) -> Self {
        let (distinct, present) = (self.distinct + other.distinct, self.present + other.present);
        Self { grid: self.grid.union(other.grid), distinct, present }
    }

    /// The most memory that a merged histogram of this shape takes.
    pub(super) fn merged_bytes(self) -> usize {
        self.smallest_form().0
    }

    fn smallest_form(self) -> (usize, Form) {
        let (points, count_bytes) = (self.grid.largest_offset(), size_of::<u32>());
        let [distinct, repeated] =
            [self.distinct, self.present].map(|count| Layout::compact(count, points));
        let forms = [
            ((points as usize + 1).saturating_mul(count_bytes), Form::Grid),
            (distinct.bytes() + (self.distinct + 1) * count_bytes, Form::Distinct(distinct)),
            (repeated.bytes(), Form::Repeated(repeated)),
        ];
        forms.into_iter().min_by_key(|form| form.0).expect("there are three")
    }
}

impl Histogram<u16> {
    /// The histogram of `values`, whose codes it puts in `codes`. There are fewer than 2¹⁶ − 1.
    pub(super) fn with_codes(values: &[i64], codes: &mut [u16]) -> Self {
        let grid = Quantizer::of(values);
        let offsets = values.iter().map(|&value| grid.offset(value));
        let points = grid.largest_offset();
        if points <= (GRID_POINTS_PER_VALUE * values.len() as u64).min(u16::MAX.into()) {
            let offsets = &mut *codes;
            kernel::vectorized(
                #[inline(always)]
                move || grid.short_offsets(values, offsets),
            );
            let mut counts = vec![0; points as usize + 1];
            codes.iter().for_each(|&code| counts[usize::from(code)] += 1);
            let distinct = counts[1..].iter().filter(|&&count| count > 0).count();
            return Self::counted(grid, distinct, None, counts);
        }
        let mut sorted: Vec<u64> = offsets.clone().collect();
        sorted.sort_unstable();
        let sorted = &sorted[sorted.partition_point(|&offset| offset == 0)..];
        let distinct = 1 + sorted.windows(2).filter(|pair| pair[0] != pair[1]).count();
        let form = match 3 * distinct <= 2 * sorted.len() {
            true => Form::Distinct(Layout::whole(distinct, points)),
            false => Form::Repeated(Layout::whole(sorted.len(), points)),
        };
        let runs = sorted.chunk_by(u64::eq).map(|run| (run[0], run.len()));
        let histogram = Self::new(Shape { grid, distinct, present: sorted.len() }, form, runs);
        let dictionary = histogram.dictionary.as_ref().expect("both forms have one");
        kernel::dispatch(Encode { dictionary, offsets, codes });
        histogram
    }

    /// For each code, how many values have a greater one.
    pub(super) fn first_ranks(&self) -> Vec<u16> {
        match self.above.is_empty() {
            true => (0..=self.present() as u16).rev().collect(),
            false => self.above.to_vec(),
        }
    }

    #[inline(always)]
    pub(super) fn offset(&self, code: u16) -> u64 {
        self.dictionary.as_ref().map_or(code.into(), |it| it.keys().get(code.into()) as u64)
    }

    #[inline(always)]
    pub(super) fn sum_of_offsets(&self, codes: impl Iterator<Item = u16>) -> u128 {
        let Some(dictionary) = &self.dictionary else {
            return codes.map(u32::from).sum::<u32>().into();
        };
        on_items!(dictionary.keys(), keys => codes.map(|it| keys[usize::from(it)].widened()).sum())
    }

    /// Appends the values of `codes` to `values`.
    pub(super) fn decode(&self, codes: impl ExactSizeIterator<Item = u16>, values: &mut Vec<i64>) {
        let grid = self.grid();
        match &self.dictionary {
            None => {
                let start = values.len();
                values.resize(start + codes.len(), 0);
                let values = &mut values[start..];
                kernel::vectorized(
                    #[inline(always)]
                    move || grid.short_values(codes, values),
                );
            }
            Some(dictionary) => on_items!(dictionary.keys(), keys => {
                values.extend(codes.map(|code| grid.value(keys[usize::from(code)].widened() as u64)));
            }),
        }
    }
}

/// Looks up the code of each offset.
struct Encode<'a, I> {
    dictionary: &'a Dictionary,
    offsets: I,
    codes: &'a mut [u16],
}

impl<I: Iterator<Item = u64>> KernelTask for Encode<'_, I> {
    type Output = ();

    #[inline(always)]
    fn run(self, kernel: impl Kernel) {
        for (code, offset) in self.codes.iter_mut().zip(self.offsets) {
            *code = self.dictionary.rank(kernel, self.dictionary.probe(offset)) as u16;
        }
    }
}

impl Histogram<u32> {
    /// The histogram of all that `parts` count. `shape` is the union of their shapes.
    pub(super) fn merged(shape: Shape, mut parts: Vec<Entries>) -> Self {
        let (grid, (_, form)) = (shape.grid, shape.smallest_form());
        if let Form::Grid = form {
            let mut counts = vec![0_u32; grid.largest_offset() as usize + 1];
            for (value, count) in parts.into_iter().flatten() {
                let entry = &mut counts[grid.offset(value) as usize];
                *entry = entry.wrapping_add(count as u32);
            }
            return Self::counted(grid, shape.distinct, None, counts);
        }
        const ENDED: (i64, i64) = (i64::MAX, 0);
        let mut heads: Vec<_> = parts.iter_mut().map(|part| part.next().unwrap_or(ENDED)).collect();
        let mut least = least_of(&heads);
        let entries = std::iter::from_fn(|| {
            let (value, mut count) = (heads[least].0, 0);
            while heads[least].0 == value && value != ENDED.0 {
                count += heads[least].1;
                heads[least] = parts[least].next().unwrap_or(ENDED);
                least = least_of(&heads);
            }
            (value != ENDED.0).then(|| (grid.offset(value), count as usize))
        });
        Self::new(shape, form, entries.filter(|&(_, count)| count > 0))
    }
}

/// Which of `heads` has the least value. It has no branch, since that is any of them at random.
#[inline]
fn least_of(heads: &[(i64, i64)]) -> usize {
    let mut least = (0, i64::MAX);
    for (at, &(value, _)) in heads.iter().enumerate() {
        least = std::hint::select_unpredictable(value < least.1, (at, value), least);
    }
    least.0
}

impl<C: Item> Histogram<C> {
    /// `entries` are the distinct offsets, ascending, with their counts. `form` has a dictionary.
    fn new(shape: Shape, form: Form, entries: impl Iterator<Item = (u64, usize)>) -> Self {
        match form {
            Form::Grid => unreachable!("a grid is counted in place"),
            Form::Distinct(layout) => {
                let mut counts = Vec::with_capacity(shape.distinct + 1);
                counts.push(C::truncated(0));
                let entries = entries.inspect(|entry| counts.push(C::truncated(entry.1 as u128)));
                let dictionary = Dictionary::new(layout, entries.map(|entry| entry.0));
                Self::counted(shape.grid, counts.len() - 1, Some(dictionary), counts)
            }
            Form::Repeated(layout) => {
                let mut present = 0;
                let entries = entries.inspect(|entry| present += entry.1);
                let offsets =
                    entries.flat_map(|(offset, count)| std::iter::repeat_n(offset, count));
                let dictionary = Some(Dictionary::new(layout, offsets));
                Self { shape: Shape { present, ..shape }, dictionary, above: Box::default() }
            }
        }
    }

    /// `counts` has an entry for each code.
    fn counted(
        grid: Quantizer,
        distinct: usize,
        dictionary: Option<Dictionary>,
        mut counts: Vec<C>,
    ) -> Self {
        let mut above = 0;
        for entry in counts.iter_mut().rev() {
            above += std::mem::replace(entry, C::truncated(above.into())).widened() as u64;
        }
        let shape = Shape { grid, distinct, present: counts[0].widened() as usize };
        Self { shape, dictionary, above: counts.into() }
    }

    pub(super) fn entries(&self) -> Entries<'_> {
        let counts = self.above.windows(2).map(|it| (it[0].widened() - it[1].widened()) as i64);
        let entry = |(offset, count)| (self.grid().value(offset), count);
        match &self.dictionary {
            None => Box::new((1..).zip(counts).filter(|&(_, count)| count > 0).map(entry)),
            Some(it) if self.above.is_empty() => {
                Box::new(it.offsets().map(|it| (it, 1)).map(entry))
            }
            Some(it) => Box::new(it.offsets().zip(counts).map(entry)),
        }
    }

    pub(super) fn shape(&self) -> Shape {
        self.shape
    }

    #[inline(always)]
    pub(super) fn grid(&self) -> Quantizer {
        self.shape.grid
    }

    #[inline(always)]
    pub(super) fn dictionary(&self) -> Option<&Dictionary> {
        self.dictionary.as_ref()
    }

    /// Whether a value's code is its offset.
    #[inline(always)]
    pub(super) fn is_on_grid(&self) -> bool {
        self.dictionary.is_none()
    }

    /// A value is above `threshold` exactly when its code is above this.
    #[inline(always)]
    pub(super) fn floor_code(&self, kernel: impl Kernel, threshold: i64) -> usize {
        let offset = self.grid().floor_offset(threshold);
        match &self.dictionary {
            Some(dictionary) => dictionary.rank(kernel, dictionary.probe(offset)),
            None => offset as usize,
        }
    }

    #[inline(always)]
    pub(super) fn count_above(&self, kernel: impl Kernel, threshold: i64) -> usize {
        self.count_codes_above(self.floor_code(kernel, threshold))
    }

    #[inline(always)]
    pub(super) fn count_codes_above(&self, code: usize) -> usize {
        match self.above.get(code) {
            Some(above) => above.widened() as usize,
            None => self.present() - code,
        }
    }

    /// Where a histogram on a grid keeps [`Self::count_codes_above`].
    #[inline(always)]
    pub(super) fn entry(&self, code: usize) -> &C {
        &self.above[code]
    }

    /// Asks for what [`Self::count_codes_above`] will read.
    #[inline(always)]
    pub(super) fn prefetch(&self, kernel: impl Kernel, code: usize) {
        if !self.above.is_empty() {
            kernel.prefetch(&self.above, code);
        }
    }

    #[inline(always)]
    pub(super) fn present(&self) -> usize {
        self.shape.present
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.above) + self.dictionary.as_ref().map_or(0, Dictionary::heap_bytes)
    }
}
