//! Where the running year of a series stands, kept up to date as readings come and time passes.
//!
//! | Module | Job |
//! |---|---|
//! | `running_year` | One series under one norm: which readings a change calls for |
//! | `progress` | One of its rules: which days a change makes stale |
//! | `tally` | What is kept of the closed periods, in place of their means |
//! | `state` | From the year's figures to a state |
//! | `row` | What a caller gets |

mod progress;
mod row;
mod running_year;
mod state;
mod tally;
#[cfg(test)]
mod tests;

pub use row::RuleState;
pub(crate) use row::{
    RuleStanding, SeriesStatus, StatusChanges, StatusPlan, StatusRow, sort_worst_first,
};
pub(crate) use running_year::{Moment, RunningYear};
