//! How the process takes memory, and when it gives it back.

mod arena;
mod purge;

pub use arena::Allocator;
pub(crate) use arena::close_arena;
pub(crate) use purge::{Reuse, return_memory_promptly};
