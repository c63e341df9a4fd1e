//! Tables and pictures for people and programs.

mod html;
mod norms;
mod periods;
mod table;
mod verdicts;
mod wording;

pub(crate) use html::render_report;
pub(crate) use norms::write_norms;
pub(crate) use periods::{PeriodTable, write_counts};
pub(crate) use table::{Cell, Format, Table, harmless};
pub(crate) use verdicts::{ReportRow, sort_worst_first, write_verdicts};
