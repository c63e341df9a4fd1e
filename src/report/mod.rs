//! Tables and pictures for people and programs.

mod table;

pub(crate) use table::{Cell, Format, Table, harmless};
