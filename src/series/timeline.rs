//! The times of a timed series: strictly ascending, found by binary search, cheap to clone.

use std::{ops::Range, sync::Arc};

use crate::index::{Edit, copy_tail, edited};

const TAIL_TIMES: usize = 128;
const BLOCK_TIMES: usize = 4_096;

/// Times are nanoseconds. Like the index, it shares all but a short tail between clones.
#[derive(Default)]
pub(super) struct TimeColumn {
    sealed: Arc<Sealed>,
    tail: Vec<i64>,
}

impl Clone for TimeColumn {
    fn clone(&self) -> Self {
        Self { sealed: self.sealed.clone(), tail: copy_tail(&self.tail) }
    }
}

#[derive(Clone, Default)]
struct Sealed {
    blocks: Vec<TimeBlock>,
    len: usize,
    heap_bytes: usize,
}

#[derive(Clone)]
struct TimeBlock {
    start: usize,
    len: usize,
    first: i64,
    spacing: Spacing,
}

#[derive(Clone)]
enum Spacing {
    Even(u64),
    Listed(Arc<[i64]>),
}

impl TimeBlock {
    fn new(times: &[i64]) -> Self {
        let step = times.get(1).map_or(1, |second| second.abs_diff(times[0]));
        let spacing =
            if has_step(times, step) { Spacing::Even(step) } else { Spacing::Listed(times.into()) };
        Self { start: 0, len: times.len(), first: times[0], spacing }
    }

    #[inline]
    fn get(&self, at: usize) -> i64 {
        match &self.spacing {
            Spacing::Even(step) => self.first.wrapping_add_unsigned(step * at as u64),
            Spacing::Listed(times) => times[at],
        }
    }

    fn times(&self) -> Vec<i64> {
        (0..self.len).map(|at| self.get(at)).collect()
    }

    /// Whether it is even, and `times` keep its step.
    fn is_continued_by(&self, times: &[i64]) -> bool {
        let Spacing::Even(step) = self.spacing else { return false };
        times[0].abs_diff(self.get(self.len - 1)) == step && has_step(times, step)
    }

    /// `time` is after the first.
    fn count_before(&self, time: i64) -> usize {
        match &self.spacing {
            Spacing::Even(step) => {
                time.abs_diff(self.first).div_ceil(*step).min(self.len as u64) as usize
            }
            Spacing::Listed(times) => times.partition_point(|&other| other < time),
        }
    }

    fn heap_bytes(&self) -> usize {
        let listed = matches!(self.spacing, Spacing::Listed(_));
        2 * size_of::<Self>() + usize::from(listed) * 8 * self.len
    }
}

fn has_step(times: &[i64], step: u64) -> bool {
    times.windows(2).all(|pair| pair[1].abs_diff(pair[0]) == step)
}

impl Sealed {
    fn block_at(&self, position: usize) -> usize {
        self.blocks.partition_point(|block| block.start <= position) - 1
    }

    /// Puts `times` in place of the `old` blocks. Starts are stale until [`Self::renumber`].
    fn replace(&mut self, old: Range<usize>, times: &[i64]) {
        let each = times.len().div_ceil((times.len() / BLOCK_TIMES).max(1));
        let new: Vec<_> = times.chunks(each).map(TimeBlock::new).collect();
        self.heap_bytes += new.iter().map(TimeBlock::heap_bytes).sum::<usize>();
        self.heap_bytes -= self.blocks.splice(old, new).map(|old| old.heap_bytes()).sum::<usize>();
    }

    fn renumber(&mut self, from: usize) {
        self.len = self.blocks[..from].last().map_or(0, |before| before.start + before.len);
        for block in &mut self.blocks[from..] {
            block.start = self.len;
            self.len += block.len;
        }
    }
}

impl TimeColumn {
    pub(super) fn heap_bytes(&self) -> usize {
        size_of::<Sealed>() + self.sealed.heap_bytes + 8 * self.tail.capacity()
    }

    pub(super) fn get(&self, position: usize) -> i64 {
        match position.checked_sub(self.sealed.len) {
            Some(at) => self.tail[at],
            None => {
                let block = &self.sealed.blocks[self.sealed.block_at(position)];
                block.get(position - block.start)
            }
        }
    }

    pub(super) fn read(&self, range: Range<usize>) -> Vec<i64> {
        let mut times = Vec::with_capacity(range.len());
        let sealed = &self.sealed;
        if range.start < sealed.len {
            let blocks = sealed.blocks[sealed.block_at(range.start)..].iter();
            for block in blocks.take_while(|block| block.start < range.end) {
                let part =
                    range.start.saturating_sub(block.start)..block.len.min(range.end - block.start);
                times.extend(part.map(|at| block.get(at)));
            }
        }
        let in_tail = range.start.saturating_sub(sealed.len)..range.end.saturating_sub(sealed.len);
        times.extend_from_slice(&self.tail[in_tail]);
        times
    }

    /// How many times are before `time`: the position that it has, or would get.
    pub(super) fn count_before(&self, time: i64) -> usize {
        if self.tail.last().is_some_and(|&last| last < time) {
            return self.sealed.len + self.tail.len();
        }
        if self.tail.first().is_some_and(|&first| first < time) {
            return self.sealed.len + self.tail.partition_point(|&other| other < time);
        }
        let blocks = &self.sealed.blocks;
        let earlier = &blocks[..blocks.partition_point(|block| block.first < time)];
        earlier.last().map_or(0, |block| block.start + block.count_before(time))
    }

    /// Adds times after the last.
    pub(super) fn extend(&mut self, times: &[i64]) {
        self.tail.extend_from_slice(times);
        if self.tail.len() < TAIL_TIMES {
            return;
        }
        let mut times = std::mem::take(&mut self.tail);
        let sealed = Arc::make_mut(&mut self.sealed);
        let mut from = sealed.blocks.len();
        if let Some(last) = sealed.blocks.last_mut().filter(|last| last.len < BLOCK_TIMES) {
            if last.is_continued_by(&times) && times.len() < BLOCK_TIMES {
                last.len += times.len();
                sealed.len += times.len();
                return;
            }
            times.splice(0..0, last.times());
            from -= 1;
        }
        sealed.replace(from..sealed.blocks.len(), &times);
        sealed.renumber(from);
    }

    /// Applies insertions that are sorted by position and keep the times ascending.
    pub(super) fn insert(&mut self, edits: &[Edit]) {
        let len = self.sealed.len;
        let (mut in_blocks, in_tail) = edits.split_at(edits.partition_point(|e| e.position < len));
        if !in_blocks.is_empty() {
            let sealed = Arc::make_mut(&mut self.sealed);
            // Last first, so that the blocks still to do keep their starts.
            let mut at = sealed.blocks.len();
            while let Some(last) = in_blocks.last() {
                at = sealed.blocks[..at].partition_point(|block| block.start <= last.position) - 1;
                let block = &sealed.blocks[at];
                let earlier = in_blocks.partition_point(|edit| edit.position < block.start);
                let times = edited(&block.times(), block.start, &in_blocks[earlier..]);
                sealed.replace(at..at + 1, &times);
                in_blocks = &in_blocks[..earlier];
            }
            sealed.renumber(at);
        }
        let tail = edited(&std::mem::take(&mut self.tail), len, in_tail);
        self.extend(&tail);
    }
}
