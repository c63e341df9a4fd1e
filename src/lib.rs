//! How often was the limit exceeded?

mod assess;
mod import;
mod model;
mod report;

pub use model::{Decimal, Error, Reason};
