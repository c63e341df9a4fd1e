//! Works out what each column of a grid is for.

pub(super) mod candidate;
pub(super) mod choice;
pub(super) mod columns;
pub(super) mod companions;
pub(super) mod feed_header;
pub(super) mod flag;
pub(super) mod header;
pub(super) mod heading;
pub(super) mod keys;
pub(super) mod labels;
pub(super) mod row_times;
pub(super) mod time_columns;
pub(super) mod topic;
pub(super) mod value_columns;

use self::{
    choice::ColumnChoice, columns::Columns, header::Header, keys::Keys, labels::Labels,
    time_columns::TimeColumns, topic::RowTopic, value_columns::ValueColumn,
};
use super::{
    error::{Diagnostics, ReadError, Result, listed},
    grid::{CellGrid, GridRow},
    options::ReadOptions,
    publisher::Publisher,
    text::number::starts_as_number,
};
use crate::model::{Stamps, quoted};

pub(crate) struct Layout<'a> {
    pub(crate) header: Header,
    pub(crate) columns: Columns<'a>,
    pub(crate) time: TimeColumns,
    pub(crate) keys: Keys,
    pub(crate) channels: Vec<ValueColumn>,
    /// Columns of numbers that are not read.
    pub(crate) left_out: Vec<String>,
    pub(crate) publisher: &'static Publisher,
    /// What the headings, the title or the publisher say of the stamps.
    pub(crate) stamps: Option<Stamps>,
    pub(crate) offset: Option<i32>,
}

impl<'a> Layout<'a> {
    pub(crate) fn detect(
        grid: &'a CellGrid,
        options: &ReadOptions,
        remarks: &mut Diagnostics<'_>,
    ) -> Result<Self> {
        let header = Header::find(grid, options)?;
        let labels = Labels::read(grid, header);
        let publisher = labels.publisher;
        let mut columns = Columns::survey(grid, header);
        let time = TimeColumns::take(&mut columns, header.anchor, options)?;
        let keys = match labels.names_topic {
            Some(RowTopic::Station) => Keys::default(),
            _ => Keys::take(&mut columns, publisher, options)?,
        };
        let choice = ColumnChoice::make(&columns, &labels, &keys, options)?;
        let layout = Self {
            stamps: time.stamp.heading.edge.or(labels.stamps).or(publisher.stamps),
            offset: time
                .stamp
                .heading
                .offset
                .or(labels.offset)
                .or(publisher.clock_hours.map(|it| it * 3_600)),
            channels: choice.channels,
            left_out: choice.left_out,
            header,
            columns,
            time,
            keys,
            publisher,
        };
        layout.check_row_lengths(grid)?;
        layout.warn_of_unread_numbers(options, remarks);
        Ok(layout)
    }

    fn is_channel(&self, column: usize) -> bool {
        self.channels.binary_search_by_key(&column, |it| it.column).is_ok()
    }

    fn is_read(&self, column: usize) -> bool {
        self.is_channel(column) || !self.columns.is_free(column)
    }

    /// An unquoted `12,5` between commas is two cells, and pushes the rest of its row to the right.
    fn check_row_lengths(&self, grid: &CellGrid) -> Result<()> {
        let last = self.header.names.and_then(|names| grid.row(names).cells().last());
        let Some(beyond) = last.map(|cell| cell.column + 1) else { return Ok(()) };
        if !matches!(grid.separator, Some(b',' | b' '))
            || beyond == grid.width()
            || self.is_read(beyond)
        {
            return Ok(());
        }
        let is_whole = |text: &str| text.parse::<i64>().is_ok();
        let is_cut = |row: &GridRow<'_>| {
            let mut readings = row.cells().filter(|cell| self.is_channel(cell.column));
            readings.any(|cell| match grid.separator {
                Some(b' ') => starts_as_number(cell.text),
                _ => is_whole(cell.text) && is_whole(row.text(cell.column + 1)),
            })
        };
        let rows = grid.rows(self.header.first_data..grid.height());
        match rows.filter(|row| row.cell(beyond).is_some()).find(is_cut) {
            None => Ok(()),
            Some(row) => {
                let message = format!(
                    "{} stands past the last heading; if a number was cut at its decimal comma, \
                     save the file with semicolons or quotes, or else give the column a heading",
                    quoted(row.text(beyond))
                );
                Err(ReadError::at(row.place(beyond), message))
            }
        }
    }

    fn warn_of_unread_numbers(&self, options: &ReadOptions, remarks: &mut Diagnostics<'_>) {
        if !options.columns.is_empty() {
            return;
        }
        if !self.left_out.is_empty() && options.pollutant.is_none() && self.publisher.name.is_none()
        {
            let names = listed(self.left_out.iter().map(String::as_str));
            remarks.warn(format_args!("not read: {names}; --column reads any of them"));
        }
        // The first column of a data frame numbers its rows.
        let mut unheaded = self.columns.free().filter(|it| it.heading.is_empty() && it.index > 0);
        if let Some(column) = unheaded.find(|it| it.is_numeric() && !self.is_read(it.index)) {
            let number = column.index + 1;
            remarks.warn(format_args!(
                "column {number} has numbers but no heading, and is not read; \
                 --column {number} reads it"
            ));
        }
    }

    /// One line for `import --dry-run`.
    pub(crate) fn describe(&self) -> String {
        let name = |column| quoted(&self.columns.get(column).name());
        let all =
            |columns: Vec<usize>| columns.into_iter().map(name).collect::<Vec<_>>().join(" + ");

        let values = match self.channels.as_slice() {
            [only] => name(only.column),
            many => format!("{} columns", many.len()),
        };
        let first = self.channels.first();
        let roles = [
            ("time", all(self.time.stamp.columns())),
            ("station", all(self.keys.station.iter().map(|it| it.0).collect())),
            ("instrument", all(self.keys.instrument.clone())),
            ("pollutant", all(self.keys.pollutant.into_iter().collect())),
            ("readings", values),
            ("unit", all(first.and_then(|it| it.unit_column).into_iter().collect())),
            ("flag", all(first.and_then(|it| it.flag_column).map(|it| it.0).into_iter().collect())),
        ];
        let found = roles.iter().filter(|(_, columns)| !columns.is_empty());
        let roles: Vec<_> = found.map(|(role, columns)| format!("{role} in {columns}")).collect();
        format!("{}; {}", if self.keys.is_long() { "long" } else { "wide" }, roles.join(", "))
    }
}
