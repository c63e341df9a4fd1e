//! A typed client: it splits big batches, and resumes streams.

mod assessment;
mod batch;
mod catalog;
mod connect;
mod resume;
mod split;
mod stream;
mod tls;

pub use batch::{Count, RangeQuery};
pub use connect::{Client, ClientBuilder};
pub(crate) use stream::BURST_STEPS;
pub use stream::{Answers, Sensor, StreamOptions};
