//! The role of every column, for people and as a layout file.

use std::collections::HashMap;

use super::{Layout, time_columns::DateTimeColumns, value_columns::ValueColumn};
use crate::{
    import::{
        grid::CellGrid,
        layout_file::{ColumnName, ColumnRoles, LayoutFile, StepText, Text, ValueEntry},
    },
    model::{Stamps, quoted},
};

impl Layout<'_> {
    /// Each role with its columns. A column that is in none of them is ignored.
    fn roles(&self) -> [(&'static str, Vec<usize>); 12] {
        let moment = |it: Option<DateTimeColumns>| it.map(|it| it.columns()).unwrap_or_default();
        let of_channels = |column: fn(&ValueColumn) -> Option<usize>| {
            let mut columns = Vec::from_iter(self.channels.iter().filter_map(column));
            columns.dedup();
            columns
        };
        [
            ("time", self.time.stamp.columns()),
            ("end", moment(self.time.end)),
            ("utc", moment(self.time.universal)),
            ("station", self.keys.station.iter().map(|it| it.0).collect()),
            ("instrument", self.keys.instrument.clone()),
            ("pollutant", Vec::from_iter(self.keys.pollutant)),
            ("step", Vec::from_iter(self.keys.step)),
            ("zone", Vec::from_iter(self.keys.zone)),
            ("coverage", Vec::from_iter(self.coverage.map(|it| it.0))),
            ("readings", of_channels(|it| Some(it.column))),
            ("unit", of_channels(|it| it.unit_column)),
            ("flag", of_channels(|it| it.flag_column.map(|it| it.0))),
        ]
    }

    /// Those that have a heading or a cell, and no role.
    fn ignored(&self) -> Vec<usize> {
        let mut has_role = vec![false; self.columns.all().len()];
        self.roles().iter().flat_map(|it| &it.1).for_each(|&column| has_role[column] = true);
        let present =
            self.columns.all().iter().filter(|it| !it.is_empty() || !it.heading.is_empty());
        present.map(|it| it.index).filter(|&column| !has_role[column]).collect()
    }

    /// Each role that some columns have, with their names.
    pub(crate) fn column_roles(&self) -> Vec<(&'static str, Vec<String>)> {
        let roles = self.roles().into_iter().chain([("ignored", self.ignored())]);
        let names =
            |columns: Vec<usize>| columns.iter().map(|&it| self.columns.get(it).name()).collect();
        roles.filter(|it| !it.1.is_empty()).map(|(role, columns)| (role, names(columns))).collect()
    }

    /// One line for the `layout` column of `import --dry-run`.
    pub(crate) fn describe(&self) -> String {
        let shown = ["time", "station", "instrument", "pollutant", "readings", "unit", "flag"];
        let roles = self.column_roles().into_iter().filter(|it| shown.contains(&it.0));
        let roles = roles.map(|(role, names)| match role {
            "readings" if names.len() > 1 => format!("readings in {} columns", names.len()),
            "unit" | "flag" => format!("{role} in {}", quoted(&names[0])),
            _ => format!(
                "{role} in {}",
                Vec::from_iter(names.iter().map(|it| quoted(it))).join(" + ")
            ),
        });
        let shape = if self.keys.is_long() { "long" } else { "wide" };
        format!("{shape}; {}", Vec::from_iter(roles).join(", "))
    }

    /// A file that gives every column its role, unless the table `is_refused`. What titles say is
    /// left to them, since those of the next table may say something else.
    pub(crate) fn to_file(&self, grid: &CellGrid, is_refused: bool) -> LayoutFile {
        let has_titles = self.header.first_data > 1 || !self.file.captures.is_empty();
        let mut counts = HashMap::new();
        self.columns.all().iter().for_each(|it| *counts.entry(it.heading).or_insert(0) += 1);
        let name = |column: usize| match self.columns.get(column).heading {
            heading if heading.is_empty() || counts[heading] > 1 => ColumnName::Number(column + 1),
            heading => ColumnName::Heading(heading.to_owned()),
        };
        let [time, end, utc, station, instrument, pollutant, step, zone, coverage, ..] =
            self.roles().map(|(_, columns)| Vec::from_iter(columns.into_iter().map(name)));
        let [pollutant, step, zone, coverage] =
            [pollutant, step, zone, coverage].map(|mut it| it.pop());
        let is_settled = |column: &usize| !is_refused || !self.unexplained.contains(column);
        let ignored = self.ignored().into_iter().filter(is_settled).map(name).collect();
        let untitled = |it: &ValueColumn| {
            if has_titles {
                ValueColumn {
                    column: it.column,
                    unit_column: it.unit_column,
                    flag_column: it.flag_column,
                    ..ValueColumn::default()
                }
            } else {
                it.clone()
            }
        };
        let values = self.channels.iter().map(untitled).map(|it| ValueEntry {
            column: name(it.column),
            station: it.station.clone(),
            pollutant: it.pollutant.clone().map(Text),
            instrument: it.instrument.clone(),
            unit: it.unit.clone().map(Text),
            step: it.step.map(|step| Text(StepText(Some(step)))),
            unit_column: it.unit_column.map(name),
            flag_column: it.flag_column.map(|it| name(it.0)),
        });
        let mut file = self.file.clone();
        file.columns = ColumnRoles {
            time,
            end,
            utc,
            station,
            instrument,
            pollutant,
            step,
            zone,
            coverage,
            ignored,
            ..ColumnRoles::default()
        };
        file.values = values.collect();
        if file.headings.is_empty() {
            file.header_line = Some(self.header.names.map_or(0, |names| grid.row(names).line));
            file.first_line = Some(grid.row(self.header.first_data).line);
        }
        let has = |heading: &str| self.columns.named(heading, "").is_ok();
        file.rows.retain(|heading, _| has(heading));
        file.warn_of.retain(|heading, _| has(heading));
        if !has_titles {
            (file.clock, file.stamps) =
                (self.clock.clone().map(Text), self.stamps.map(Stamps::into));
        }
        file.min_coverage = self.coverage.map(|it| Text(it.1));
        file
    }
}
