//! Bounded threads for work that would hold up the actor.

use std::{sync::Arc, thread};

use tokio::sync::Semaphore;

/// Runs a limited number of jobs at a time, in the order they came.
pub(super) struct Pool(Arc<Semaphore>);

impl Pool {
    pub(super) fn with_threads(threads: usize) -> Self {
        Self(Arc::new(Semaphore::new(threads)))
    }

    pub(super) fn cores() -> usize {
        thread::available_parallelism().map_or(1, usize::from)
    }

    pub(super) fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        let threads = self.0.clone();
        tokio::spawn(async move {
            let turn = threads.acquire_owned().await;
            tokio::task::spawn_blocking(move || {
                job();
                drop(turn);
            });
        });
    }
}
