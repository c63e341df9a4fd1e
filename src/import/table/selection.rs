//! Which rows of a table are read.

use regex_lite::Regex;

use crate::{
    import::{
        error::{Diagnostics, ReadError, Result, counted},
        grid::{CellGrid, GridRow},
        layout::{Layout, row_lengths::RowLengths},
        layout_file::ColumnName,
    },
    model::quoted,
};

pub(super) struct RowSelection<'a> {
    layout: &'a Layout<'a>,
    lengths: Option<RowLengths>,
    /// Each column with what it must match, and the rows in which it did not.
    filters: Vec<(usize, &'a Regex, Tally<'a>)>,
    /// Each column with the text that marks a row as preliminary, and the rows that had it.
    marks: Vec<(usize, &'a str, usize)>,
}

/// How many rows, and the text in the first.
type Tally<'a> = (usize, &'a str);

impl<'a> RowSelection<'a> {
    pub(super) fn new(grid: &CellGrid, layout: &'a Layout<'a>) -> Result<Self> {
        let find = |heading: &String| {
            layout.columns.listed(&ColumnName::Heading(heading.clone()), layout.file)
        };
        let (mut filters, mut marks) = (Vec::new(), Vec::new());
        for (heading, pattern) in &layout.file.rows {
            filters.extend(find(heading)?.into_iter().map(|column| (column, &pattern.0, (0, ""))));
        }
        for (heading, mark) in &layout.file.warn_of {
            marks.extend(find(heading)?.into_iter().map(|column| (column, mark.as_str(), 0)));
        }
        Ok(Self { layout, lengths: RowLengths::survey(grid, layout), filters, marks })
    }

    pub(super) fn takes(
        &mut self,
        row: GridRow<'a>,
        remarks: &mut Diagnostics<'_>,
    ) -> Result<bool> {
        if let Some((place, why)) = self.lengths.as_ref().and_then(|it| it.fault(row, self.layout))
        {
            return remarks.invalid(place, || why).map(|()| false);
        }
        for (column, pattern, (count, first)) in &mut self.filters {
            if !pattern.is_match(row.text(*column)) {
                *first = if *count == 0 { row.text(*column) } else { first };
                *count += 1;
                return Ok(false);
            }
        }
        for (column, mark, count) in &mut self.marks {
            *count += usize::from(row.text(*column) == *mark);
        }
        Ok(true)
    }

    pub(super) fn finish(self, took_none: bool, remarks: &mut Diagnostics<'_>) -> Result<()> {
        for (column, _, (count, first)) in self.filters.into_iter().filter(|it| it.2.0 > 0) {
            let (rows, name) =
                (counted(count, "row"), quoted(self.layout.columns.get(column).heading));
            let message =
                format!("its layout leaves out {rows} for their {name}, such as {}", quoted(first));
            if took_none {
                return Err(ReadError::NoTable(format!(
                    "{message}, and no others are left; to read them all the same, take the [rows] out of \
                     what `exceed import --print-layout` prints, and pass that to --layout"
                )));
            }
            remarks.warn(message);
        }
        for (_, mark, count) in self.marks.into_iter().filter(|it| it.2 > 0) {
            let rows = counted(count, "row");
            remarks.warn(format_args!("read {rows} from {mark}, whose values are preliminary"));
        }
        Ok(())
    }
}
