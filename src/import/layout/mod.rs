//! Works out what each column of a grid is for: as flags say, else a layout file, else the table.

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
mod roles;
pub(super) mod row_lengths;
pub(super) mod row_times;
mod sections;
pub(super) mod time_columns;
pub(super) mod topic;
mod unused;
pub(super) mod value_columns;

use jiff::tz::Offset;

use self::{
    choice::{ColumnChoice, Entry},
    columns::Columns,
    header::Header,
    heading::Heading,
    keys::Keys,
    labels::Labels,
    time_columns::TimeColumns,
    topic::RowTopic,
    value_columns::ValueColumn,
};
use super::{
    error::{Diagnostics, Result, listed},
    grid::{CellGrid, GridRow},
    layout_file::{LayoutFile, OtherColumns},
    options::ReadOptions,
    text::{
        number::plain_number,
        words::{self, normalize},
    },
};
use crate::model::{Decimal, NANOS_PER_UNIT, Stamps, Zone, quoted};

/// How one table is read.
pub(crate) struct Layout<'a> {
    /// What was said of the table. It has the code tables and the meanings of flags.
    pub(crate) file: &'a LayoutFile,
    pub(crate) header: Header,
    pub(crate) columns: Columns<'a>,
    pub(crate) time: TimeColumns,
    pub(crate) keys: Keys,
    pub(crate) channels: Vec<ValueColumn>,
    /// Its column, and the least that leaves a reading valid.
    pub(crate) coverage: Option<(usize, Decimal)>,
    /// What the headings, the title or the layout file say of the stamps.
    pub(crate) stamps: Option<Stamps>,
    /// And of the clock of stamps without an offset.
    pub(crate) clock: Option<Zone>,
    /// Columns of numbers that are not read.
    left_out: Vec<String>,
    /// Columns that nobody gave a role, not even that of being ignored.
    unexplained: Vec<usize>,
}

impl<'a> Layout<'a> {
    /// `name` is that of the table's file.
    pub(crate) fn settle(
        grid: &'a CellGrid,
        file: &'a LayoutFile,
        name: &str,
        options: &ReadOptions,
        remarks: &mut Diagnostics<'_>,
    ) -> Result<Self> {
        let header = Header::locate(grid, file, options)?;
        let labels = Labels::read(grid, header, file);
        let mut columns = Columns::survey(grid, header);
        let flags = take_ignored_and_flags(&mut columns, file, options)?;
        let entries = Entry::take_all(&mut columns, file)?;
        let time = TimeColumns::take(&mut columns, header.anchor, file, options)?;
        let coverage = take_coverage(&mut columns, file)?;
        let keys =
            Keys::take(&mut columns, file, options, labels.names_topic != Some(RowTopic::Station))?;
        let mut choice = ColumnChoice::make(&columns, &labels, &keys, (&entries, &flags), options)?;
        choice.unexplained.retain(|_| file.columns.others != Some(OtherColumns::Ignored));
        let offset = time.stamp.heading.offset.or(labels.offset);
        let shown = (
            time.stamp.heading.edge.or(labels.stamps),
            offset.and_then(|it| Offset::from_seconds(it).ok()).map(Zone::fixed),
        );
        let said = (file.stamps.map(Stamps::from), file.clock.clone().map(|it| it.0));
        let (first, second) = if file.is_built_in { (shown, said) } else { (said, shown) };
        let mut layout = Self {
            stamps: first.0.or(second.0),
            clock: first.1.or(second.1),
            channels: choice.channels,
            left_out: choice.left_out,
            unexplained: choice.unexplained,
            file,
            header,
            columns,
            time,
            keys,
            coverage,
        };
        layout.take_captures(grid, name, options);
        layout.check_cut_numbers(grid)?;
        layout.check_unheaded(options)?;
        layout.check_declared_pollutant(grid, options)?;
        layout.warn_of_unread_numbers(options, remarks);
        Ok(layout)
    }

    pub(crate) fn is_channel(&self, column: usize) -> bool {
        self.channels.binary_search_by_key(&column, |it| it.column).is_ok()
    }

    fn is_read(&self, column: usize) -> bool {
        self.is_channel(column) || !self.columns.is_free(column)
    }

    /// Gives the channels what the file's name and its titles say, and they do not.
    fn take_captures(&mut self, grid: &CellGrid, name: &str, options: &ReadOptions) {
        let titles = grid.rows(0..self.header.names.unwrap_or(0)).flat_map(GridRow::cells);
        let texts = [name].into_iter().chain(titles.map(|cell| cell.text));
        let file = self.file;
        let captured = |group: &str| {
            let mut texts = texts.clone();
            texts
                .find_map(|text| {
                    file.captures.iter().find_map(|it| it.0.captures(text)?.name(group))
                })
                .map(|it| it.as_str())
        };
        let station = captured("station")
            .map(normalize)
            .filter(|it| !it.is_empty() && options.station.is_none());
        let pollutant = captured("pollutant")
            .and_then(|it| file.pollutant(it).or_else(|| Heading::parse(it).quantity()));
        let unit = captured("unit").and_then(heading::unit);
        for channel in &mut self.channels {
            channel.station = channel.station.take().or(station.clone());
            channel.pollutant = channel.pollutant.take().or(pollutant.clone());
            channel.unit = channel.unit.take().or(unit.clone());
        }
    }

    fn warn_of_unread_numbers(&self, options: &ReadOptions, remarks: &mut Diagnostics<'_>) {
        if !options.columns.is_empty() {
            return;
        }
        if !self.left_out.is_empty() && options.pollutant.is_none() && !self.file.is_built_in {
            let names = listed(self.left_out.iter().map(String::as_str));
            remarks.warn(format_args!("not read: {names}; --column reads any of them"));
        }
        let with_instrument = self.channels.iter().filter(|it| {
            it.instrument.is_some() && !self.file.is_built_in && self.file.values.is_empty()
        });
        let mut headed = with_instrument
            .filter_map(|it| Some((self.columns.get(it.column).heading, it.pollutant.as_ref()?)));
        if let Some((heading, pollutant)) = headed.find(|it| Heading::parse(it.0).is_qualified()) {
            let heading = quoted(heading);
            remarks.warn(format_args!("{heading} is read as {pollutant}, and the rest of its heading as an instrument; if it is something else, pass --ignore-column {heading}"));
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
}

/// Returns the columns that are declared to hold flags. A column that a flag gives a role loses
/// the one that the layout gave it.
fn take_ignored_and_flags(
    columns: &mut Columns<'_>,
    file: &LayoutFile,
    options: &ReadOptions,
) -> Result<Vec<usize>> {
    let given =
        [&options.columns, &options.time_columns, &options.station_columns, &options.flag_columns];
    let given = given.into_iter().flatten().chain(&options.pollutant_column);
    let claimed =
        Vec::from_iter(given.flat_map(|name| columns.named(name, "").unwrap_or_default()));
    let mut ignored = columns.assigned("", &[], &file.columns.ignored, file)?;
    ignored.retain(|column| !claimed.contains(column));
    ignored.extend(columns.assigned("--ignore-column", &options.ignored_columns, &[], file)?);
    ignored.into_iter().for_each(|column| columns.take(column));
    let flags =
        columns.assigned("--flag-column", &options.flag_columns, &file.columns.flag, file)?;
    flags.iter().for_each(|&column| columns.take(column));
    Ok(flags)
}

/// Unless a layout names it, the column must show whether it holds percentages or fractions.
fn take_coverage(columns: &mut Columns<'_>, file: &LayoutFile) -> Result<Option<(usize, Decimal)>> {
    let of_whole = |whole: i64| Decimal::from_nanos(whole * NANOS_PER_UNIT / 4 * 3);
    let listed = columns.assigned("", &[], file.columns.coverage.as_slice(), file)?.pop();
    let detected = || {
        let column = columns
            .free()
            .filter(|_| !file.is_built_in && file.columns.others.is_none())
            .find(|it| {
                words::COVERAGE.has(&it.folded)
                    || (it.heading.contains('%')
                        && it.folded.contains("valid")
                        && !Heading::parse(it.heading).is_derived)
            })?
            .index;
        let most = columns.get(column).sample.iter().filter_map(|text| plain_number(text)).max()?;
        let whole = [1, 100]
            .into_iter()
            .find(|&whole| of_whole(whole) <= Some(most) && most.nanos() <= whole * NANOS_PER_UNIT);
        Some((column, of_whole(whole?)?))
    };
    let found = listed.zip(of_whole(100)).or_else(detected);
    found.inspect(|it| columns.take(it.0));
    Ok(found.map(|(column, usual)| (column, file.min_coverage.as_ref().map_or(usual, |it| it.0))))
}
