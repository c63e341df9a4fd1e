//! How often was the limit exceeded?

mod assess;
mod import;
mod index;
mod model;
mod report;
mod series;

pub use model::{Decimal, Error, Reason};
