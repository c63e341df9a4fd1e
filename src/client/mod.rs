//! A typed client: it splits big batches, and resumes streams.

mod assessment;
mod batch;
mod catalog;
mod connect;
mod resume;
mod stream;

pub use batch::{Count, RangeQuery};
pub use connect::{Client, ClientBuilder};
pub use stream::{Answers, Sensor, StreamOptions};
