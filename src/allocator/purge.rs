//! When a server's allocator gives freed memory back.
//!
//! Its defaults suit a short run. A server should hold no more than it uses, or the memory budget
//! would not bound the process: an index built in memory that was used before takes a quarter more,
//! since the slack at the end of each block stays resident.

use std::{ffi::c_long, sync::Mutex, time::Duration};

use mimalloc::sys::mi_option_purge_delay;

const REUSE_MILLIS: c_long = 10;

/// How many [`Reuse`] there are, once memory is returned promptly.
static REUSERS: Mutex<Option<usize>> = Mutex::new(None);

/// From now on, freed memory goes back to the system at once.
pub(crate) fn return_memory_promptly() {
    #[cfg(target_os = "linux")]
    rustix::thread::disable_transparent_huge_pages(true).ok();
    mimalloc::option_set(mi_option_purge_delay, 0);
    REUSERS.lock().expect("no holder panics").get_or_insert(0);
}

/// While one exists, freed memory is kept for a moment. It is for work that takes and frees large
/// buffers over and over, which would otherwise spend most of its time in page faults.
pub(crate) struct Reuse {
    is_counted: bool,
}

impl Reuse {
    /// For work that comes in batches, with short gaps between them.
    pub(crate) fn for_a_moment() {
        let reuse = Self::begin();
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(200)).await;
            drop(reuse);
        });
    }

    pub(crate) fn begin() -> Self {
        let mut reusers = REUSERS.lock().expect("no holder panics");
        if let Some(count) = &mut *reusers {
            *count += 1;
            mimalloc::option_set(mi_option_purge_delay, REUSE_MILLIS);
        }
        Self { is_counted: reusers.is_some() }
    }
}

impl Drop for Reuse {
    fn drop(&mut self) {
        let mut reusers = REUSERS.lock().expect("no holder panics");
        let Some(count) = reusers.as_mut().filter(|_| self.is_counted) else { return };
        *count -= 1;
        if *count == 0 {
            mimalloc::option_set(mi_option_purge_delay, 0);
            mimalloc::collect(true);
        }
    }
}
