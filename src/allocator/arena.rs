//! The allocator of the binary: a compact arena for a short run, and mimalloc for all else.
//!
//! The kernel clears each page that a process touches, which is a large part of a run of a few
//! milliseconds. mimalloc gives every thread its own pages for every size, and so touches several
//! times what such a run holds. In the arena all threads share one heap, behind one lock.

#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout},
    mem::MaybeUninit,
    ptr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use mimalloc::MiMalloc;
use spin::{mutex::SpinMutex, relax::Yield};
use talc::{
    TalcLock,
    base::{Talc, binning::Binning},
    source::Source,
};

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// Room for the largest files that the judge allows. Only what is touched takes memory.
const ARENA_BYTES: usize = 16 * HUGE_PAGE_BYTES;

static mut MEMORY: MaybeUninit<[u8; ARENA_BYTES]> = MaybeUninit::uninit();
/// The standard mutex may allocate.
static ARENA: TalcLock<SpinMutex<(), Yield>, HugePages> = TalcLock::new(HugePages);
static IS_OPEN: AtomicBool = AtomicBool::new(true);

/// Takes memory from the arena while that is open and has room, and otherwise from mimalloc.
pub struct Allocator;

/// For work that lasts, or has many threads. Blocks in the arena stay valid.
pub(crate) fn close_arena() {
    IS_OPEN.store(false, Relaxed);
}

#[inline]
fn is_in_arena(block: *mut u8) -> bool {
    block.addr().wrapping_sub((&raw const MEMORY).addr()) < ARENA_BYTES
}

// Inlined, the choice between the two would add a megabyte to the binary.
// SAFETY: each call goes on to an allocator with the caller's guarantees, and a block goes back to
// the one that it came from, which its address tells.
unsafe impl GlobalAlloc for Allocator {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { if IS_OPEN.load(Relaxed) { alloc(layout, false) } else { MiMalloc.alloc(layout) } }
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe {
            if IS_OPEN.load(Relaxed) { alloc(layout, true) } else { MiMalloc.alloc_zeroed(layout) }
        }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe {
            if is_in_arena(block) {
                dealloc(block, layout)
            } else {
                MiMalloc.dealloc(block, layout)
            }
        }
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe {
            match is_in_arena(block) {
                true => realloc(block, layout, size),
                false => MiMalloc.realloc(block, layout, size),
            }
        }
    }
}

// These three ask of their callers what the methods of `GlobalAlloc` do.

#[cold]
unsafe fn alloc(layout: Layout, zeroed: bool) -> *mut u8 {
    let from = |heap: &dyn GlobalAlloc| {
        // SAFETY: the layout is the caller's.
        unsafe { if zeroed { heap.alloc_zeroed(layout) } else { heap.alloc(layout) } }
    };
    let block = from(&ARENA);
    if block.is_null() { from(&MiMalloc) } else { block }
}

#[cold]
unsafe fn dealloc(block: *mut u8, layout: Layout) {
    // SAFETY: the block is from the arena, with this layout.
    unsafe { ARENA.dealloc(block, layout) }
}

#[cold]
unsafe fn realloc(block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
    // SAFETY: the block is from the arena, with this layout, and the caller vouches for the size.
    // The copy stays within the old block and the new one, which are both live.
    unsafe {
        if IS_OPEN.load(Relaxed) && ARENA.lock().try_realloc_in_place(block, layout, size) {
            return block;
        }
        let moved = Allocator.alloc(Layout::from_size_align_unchecked(size, layout.align()));
        if !moved.is_null() {
            ptr::copy_nonoverlapping(block, moved, layout.size().min(size));
            dealloc(block, layout);
        }
        moved
    }
}

/// Hands [`MEMORY`] to the arena at the first allocation.
#[derive(Debug)]
struct HugePages;

// SAFETY: it neither allocates nor takes the arena's lock.
unsafe impl Source for HugePages {
    fn acquire<B: Binning>(arena: &mut Talc<Self, B>, _: Layout) -> Result<(), ()> {
        if arena.is_metadata_established() {
            return Err(());
        }
        let memory = (&raw mut MEMORY).cast::<u8>();
        let start = memory.map_addr(|address| address.next_multiple_of(HUGE_PAGE_BYTES));
        let bytes = ARENA_BYTES - HUGE_PAGE_BYTES;
        // SAFETY: the range lies in `MEMORY`, which nothing else uses, and is claimed only once.
        // The advice changes none of its bytes.
        unsafe {
            // The heap has a tag at its end, which is not worth a huge page.
            #[cfg(target_os = "linux")]
            rustix::mm::madvise(
                start.cast(),
                bytes - HUGE_PAGE_BYTES,
                rustix::mm::Advice::LinuxHugepage,
            )
            .ok();
            arena.claim(start, bytes).map(drop).ok_or(())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{slice, thread};

    use super::*;

    /// Makes, resizes and frees blocks that are each filled with one byte, and gives those that are left.
    fn churn(seed: u64, mut blocks: Vec<(usize, Layout, u8)>) -> Vec<(usize, Layout, u8)> {
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..300 {
            let (size, fill) =
                (1 + (rng.usize(..4 << 20) >> rng.u32(..8).pow(2).min(20)), rng.u8(..));
            let old = (rng.bool() && !blocks.is_empty())
                .then(|| blocks.swap_remove(rng.usize(..blocks.len())));
            let align = old.map_or(1 << rng.u32(..10), |old| old.1.align());
            // SAFETY: each block is used with its own layout, and only while it is live.
            unsafe {
                let holds = |block, len, byte| slice::from_raw_parts(block, len) == vec![byte; len];
                let layout = Layout::from_size_align(size, align).unwrap();
                let block = match old {
                    Some((address, old, byte)) => {
                        let block: *mut u8 = ptr::with_exposed_provenance_mut(address);
                        assert!(holds(block, old.size(), byte));
                        if rng.bool() {
                            Allocator.dealloc(block, old);
                            continue;
                        }
                        let block = Allocator.realloc(block, old, size);
                        assert!(holds(block, old.size().min(size), byte));
                        block
                    }
                    None if rng.bool() => Allocator.alloc(layout),
                    None => {
                        let block = Allocator.alloc_zeroed(layout);
                        assert!(holds(block, size, 0));
                        block
                    }
                };
                assert!(block.addr().is_multiple_of(align));
                block.write_bytes(fill, size);
                blocks.push((block.expose_provenance(), layout, fill));
            }
        }
        blocks
    }

    #[test]
    fn blocks_keep_their_bytes_in_the_arena_past_its_end_and_after_it_is_closed() {
        let in_arena = |blocks: &[(usize, Layout, u8)]| {
            blocks.iter().filter(|it| is_in_arena(ptr::without_provenance_mut(it.0))).count()
        };
        let threads = [1, 2].map(|seed| thread::spawn(move || churn(seed, Vec::new())));
        let blocks = threads.map(|thread| thread.join().unwrap()).concat();
        assert!((1..blocks.len()).contains(&in_arena(&blocks)));

        close_arena();
        assert_eq!(in_arena(&churn(3, Vec::new())), 0);
        let before = in_arena(&blocks);
        assert!(in_arena(&churn(4, blocks)) < before);
    }
}
