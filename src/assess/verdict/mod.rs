//! From the means of a series to a verdict for each year and rule.
//!
//! | Module | Job |
//! |---|---|
//! | `subject` | Finds the rules for each series, and joins instruments into sites |
//! | `conversion` | Brings values to a rule's unit |
//! | `periods` | The periods that a rule sees in one year |
//! | `measure` | Their count and statistic |
//! | `capture` | Whether the year has enough of them |
//! | `decision` | The verdict, from one year or several |
//! | `distance` | How far the verdict is from changing |
//! | `figures` | The figures, listing and calendar of a result |
//! | `assessor` | Walks the years and the rules |
//! | `status` | Keeps up with a running year, through the same modules |

mod assessor;
mod capture;
pub(super) mod conversion;
mod decision;
mod distance;
mod figures;
mod measure;
mod periods;
pub(super) mod status;
mod subject;
#[cfg(test)]
mod tests;

pub(crate) use assessor::assess;
pub(crate) use subject::{Plan, site_prefix};
