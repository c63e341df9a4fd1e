//! The times of a timed series: strictly ascending, found by binary search, cheap to clone.

use std::{ops::Range, sync::Arc};

use super::time_block::TimeBlock;
use crate::index::{Edit, copy_tail, edited};

const TAIL_TIMES: usize = 128;
/// Shorter blocks at the end are merged once they hold this many times between them.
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
        self.len = self.blocks[..from].last().map_or(0, |before| before.start + before.len());
        for block in &mut self.blocks[from..] {
            block.start = self.len;
            self.len += block.len();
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
                let part = range.start.saturating_sub(block.start)
                    ..block.len().min(range.end - block.start);
                block.read(part, &mut times);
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
        let earlier = &blocks[..blocks.partition_point(|block| block.get(0) < time)];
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
        let is_short = |block: &TimeBlock| block.len() < BLOCK_TIMES;
        let last =
            sealed.blocks.last_mut().filter(|last| is_short(last) && times.len() < BLOCK_TIMES);
        if last.is_some_and(|last| last.try_continue(&times)) {
            sealed.len += times.len();
            return;
        }
        let mut from = sealed.blocks.iter().rposition(|it| !is_short(it)).map_or(0, |at| at + 1);
        let start = sealed.blocks.get(from).map_or(sealed.len, |block| block.start);
        if start < sealed.len && sealed.len - start + times.len() >= BLOCK_TIMES {
            let mut earlier = Vec::with_capacity(sealed.len - start + times.len());
            sealed.blocks[from..].iter().for_each(|block| block.read(0..block.len(), &mut earlier));
            earlier.append(&mut times);
            times = earlier;
        } else {
            from = sealed.blocks.len();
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
                let mut times = Vec::new();
                block.read(0..block.len(), &mut times);
                let times = edited(&times, block.start, &in_blocks[earlier..]);
                sealed.replace(at..at + 1, &times);
                in_blocks = &in_blocks[..earlier];
            }
            sealed.renumber(at);
        }
        let tail = edited(&std::mem::take(&mut self.tail), len, in_tail);
        self.extend(&tail);
    }
}
