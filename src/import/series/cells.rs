//! Reads the value cells of a table, with their flags and units.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap},
};

use crate::{
    import::{
        error::{Diagnostics, Result, listed},
        grid::{CellGrid, GridCell, GridRow},
        layout::{
            flag::{self, FlagKind, Validity},
            heading,
            value_columns::ValueColumn,
        },
        options::ReadOptions,
        publisher::Publisher,
        text::number::{NumberFormat, NumberReader},
    },
    model::{Decimal, Unit},
};

pub(crate) struct CellReader<'a> {
    grid: &'a CellGrid,
    first_data: usize,
    channels: &'a [ValueColumn],
    /// The channel of each column.
    index: Vec<Option<usize>>,
    publisher: &'a Publisher,
    options: &'a ReadOptions,
    numbers: NumberReader<'a>,
    /// By channel. Most tables never need them.
    habits: OnceCell<Vec<NumberFormat>>,
    /// By column and text, with how many readings had it.
    flags: BTreeMap<(usize, &'a str), (Validity, usize)>,
    units: HashMap<(&'a str, &'a str), Option<Unit>>,
}

impl<'a> CellReader<'a> {
    pub(crate) fn new(
        grid: &'a CellGrid,
        first_data: usize,
        channels: &'a [ValueColumn],
        publisher: &'a Publisher,
        options: &'a ReadOptions,
    ) -> Self {
        let mut index = vec![None; grid.width()];
        channels.iter().enumerate().for_each(|(at, channel)| index[channel.column] = Some(at));
        let commas_likely = publisher.has_decimal_commas || grid.separator == Some(b';');
        Self {
            grid,
            first_data,
            channels,
            index,
            publisher,
            options,
            numbers: NumberReader::new(options.decimal, commas_likely, &options.missing),
            habits: OnceCell::new(),
            flags: BTreeMap::new(),
            units: HashMap::new(),
        }
    }

    /// For a table that comes in pieces: adds this piece's habits to those `seen`, and goes by both.
    pub(crate) fn continue_habits(&mut self, seen: &mut Vec<NumberFormat>) {
        seen.resize(self.channels.len(), NumberFormat::default());
        seen.iter_mut().zip(self.observe()).for_each(|(seen, new)| *seen = seen.union(new));
        self.habits = seen.clone().into();
    }

    pub(crate) fn channel_of(&self, column: usize) -> Option<usize> {
        self.index[column]
    }

    /// `None` if the reading is missing, flagged as invalid, or skipped.
    pub(crate) fn value(
        &mut self,
        row: GridRow<'a>,
        cell: GridCell<'a>,
        channel: usize,
        remarks: &mut Diagnostics<'_>,
    ) -> Result<Option<Decimal>> {
        let value = self.numbers.read(cell, || self.habits.get_or_init(|| self.observe())[channel]);
        let flag = self.channels[channel].flag_column;
        if matches!(value, Ok(None)) || flag.is_some_and(|it| self.is_flagged_invalid(row, it)) {
            return Ok(None);
        }
        value.or_else(|why| {
            remarks.invalid(row.place(cell.column), || why.explain(cell)).map(|()| None)
        })
    }

    /// The unit that the row gives for a channel's reading.
    pub(crate) fn unit(&mut self, row: GridRow<'a>, channel: usize) -> Option<&Unit> {
        let ValueColumn { unit_column, flag_column, .. } = self.channels[channel];
        unit_column.or(flag_column.map(|it| it.0))?;
        let unit = unit_column.map_or("", |column| row.text(column));
        let flag = flag_column.map_or("", |(column, _)| row.text(column));
        let parse = || heading::unit(unit).or_else(|| heading::known_unit(flag::split(flag).1?));
        self.units.entry((unit, flag)).or_insert_with(parse).as_ref()
    }

    fn is_flagged_invalid(
        &mut self,
        row: GridRow<'a>,
        (column, question): (usize, FlagKind),
    ) -> bool {
        let text = row.text(column);
        let judge =
            || (flag::judge(text, question, self.publisher, &self.options.invalid_flags), 0);
        let (verdict, count) = self.flags.entry((column, text)).or_insert_with(judge);
        *count += 1;
        *verdict == Validity::Invalid
    }

    fn observe(&self) -> Vec<NumberFormat> {
        let mut habits = vec![NumberFormat::default(); self.channels.len()];
        for cell in self.grid.rows(self.first_data..self.grid.height()).flat_map(GridRow::cells) {
            self.index[cell.column].inspect(|&channel| habits[channel].observe(cell));
        }
        let table = habits.iter().copied().fold(NumberFormat::default(), NumberFormat::union);
        habits.into_iter().map(|column| column.within(table)).collect()
    }

    /// Warns of flags that may mark invalid readings, and returns how many surely did.
    pub(crate) fn finish(self, remarks: &mut Diagnostics<'_>) -> usize {
        let with = |wanted| self.flags.iter().filter(move |(_, (verdict, _))| *verdict == wanted);
        let count = |wanted| with(wanted).map(|(_, (_, count))| count).sum::<usize>();
        if count(Validity::Unknown) > 0 && self.options.invalid_flags.is_empty() {
            let flags = listed(with(Validity::Unknown).map(|((_, text), _)| flag::split(text).0));
            remarks.warn(format_args!(
                "readings flagged {flags} are counted, {} in all; if a flag means invalid, pass it \
                 to --invalid-flag",
                count(Validity::Unknown)
            ));
        }
        count(Validity::Invalid)
    }
}
