//! Tables and pictures for people and programs.

mod norms;
mod page;
mod periods;
mod table;
mod verdicts;
mod wording;

pub(crate) use norms::write_norms;
pub(crate) use page::write_page;
pub(crate) use periods::{PeriodTable, write_counts};
pub(crate) use table::{Cell, Format, Table, harmless};
pub(crate) use verdicts::{Outcome, sort_worst_first, write_verdicts};
