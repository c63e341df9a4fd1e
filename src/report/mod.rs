//! Tables and pictures for people and programs.

mod gauges;
mod html;
mod norms;
mod periods;
mod status;
mod table;
mod verdicts;
mod wording;

pub(crate) use gauges::status_gauges;
pub(crate) use html::{live, render_report};
pub(crate) use norms::write_norms;
pub(crate) use periods::{PeriodTable, write_counts};
pub(crate) use status::{StatusFeed, write_status};
pub(crate) use table::{Cell, Format, Table, harmless};
pub(crate) use verdicts::{ReportRow, sort_worst_first, write_verdicts};
