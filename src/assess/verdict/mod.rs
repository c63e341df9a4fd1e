//! From the means of a series to a verdict for each year and rule.

mod assessor;
pub(super) mod conversion;
mod tally;

pub(crate) use assessor::{Assessor, Plan};
