//! Reads the value cells of a table, with their flags and units.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap, HashSet},
};

use crate::{
    import::{
        error::{CellPos, Diagnostics, ReadError, Result, counted, listed},
        grid::{CellGrid, GridCell, GridRow},
        layout::{
            Layout,
            flag::{self, FlagKind, Validity},
            heading,
            value_columns::ValueColumn,
        },
        options::{DecimalMark, ReadOptions},
        text::number::{NumberFormat, NumberReader, plain_number},
    },
    model::{Decimal, Unit, quoted},
};

pub(crate) struct CellReader<'a> {
    grid: &'a CellGrid,
    layout: &'a Layout<'a>,
    channels: &'a [ValueColumn],
    /// The channel of each column.
    index: Vec<Option<usize>>,
    options: &'a ReadOptions,
    numbers: NumberReader<'a>,
    /// By channel. Most tables never need them.
    habits: OnceCell<Vec<NumberFormat>>,
    /// By column and text.
    flags: BTreeMap<(usize, &'a str), SeenFlag>,
    /// Readings that were left out for their coverage.
    uncovered: usize,
    units: HashMap<(&'a str, &'a str), Option<Unit>>,
}

struct SeenFlag {
    validity: Validity,
    readings: usize,
    first: CellPos,
}

impl<'a> CellReader<'a> {
    pub(crate) fn new(
        grid: &'a CellGrid,
        layout: &'a Layout<'a>,
        options: &'a ReadOptions,
    ) -> Self {
        let channels = &layout.channels[..];
        let mut index = vec![None; grid.width().max(layout.columns.all().len())];
        channels.iter().enumerate().for_each(|(at, channel)| index[channel.column] = Some(at));
        let commas_likely =
            layout.file.decimal == Some(DecimalMark::Comma) || grid.separator == Some(b';');
        Self {
            grid,
            layout,
            channels,
            index,
            uncovered: 0,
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
        if self.layout.file.missing_pattern.as_ref().is_some_and(|it| it.0.is_match(cell.text)) {
            return Ok(None);
        }
        let value = self.numbers.read(cell, || self.habits.get_or_init(|| self.observe())[channel]);
        let flag = self.channels[channel].flag_column;
        if matches!(value, Ok(None)) || flag.is_some_and(|it| self.is_flagged_invalid(row, it)) {
            return Ok(None);
        }
        if let Some((column, least)) = self.layout.coverage
            && plain_number(row.text(column)).is_some_and(|coverage| coverage < least)
        {
            self.uncovered += 1;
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
        let seen = self.flags.entry((column, text)).or_insert_with(|| SeenFlag {
            validity: flag::judge(text, question, self.layout.file, self.options),
            readings: 0,
            first: row.place(column),
        });
        seen.readings += 1;
        seen.validity == Validity::Invalid
    }

    fn observe(&self) -> Vec<NumberFormat> {
        let mut habits = vec![NumberFormat::default(); self.channels.len()];
        for cell in self
            .grid
            .rows(self.layout.header.first_data..self.grid.height())
            .flat_map(GridRow::cells)
        {
            self.index[cell.column].inspect(|&channel| habits[channel].observe(cell));
        }
        let table = habits.iter().copied().fold(NumberFormat::default(), NumberFormat::union);
        habits.into_iter().map(|column| column.within(table)).collect()
    }

    /// Refuses flags that may mark invalid readings, and returns how many surely did. Unless the
    /// table `is_whole`, such flags only draw a warning.
    pub(crate) fn finish(self, is_whole: bool, remarks: &mut Diagnostics<'_>) -> Result<usize> {
        if let Some((column, least)) = self.layout.coverage.filter(|_| self.uncovered > 0) {
            let (readings, name) = (counted(self.uncovered, "reading"), self.name(column));
            remarks.warn(format_args!("left out {readings} whose {name} is below {least}; --ignore-column {name} keeps them"));
        }
        let of_column = |column: usize| self.flags.range((column, "")..(column + 1, ""));
        let marked: HashSet<_> = self
            .flags
            .iter()
            .filter(|it| it.1.validity == Validity::Valid)
            .map(|it| it.0.0)
            .collect();
        let unknown = self.flags.iter().filter(|&(&(column, _), seen)| match seen.validity {
            Validity::Unknown => true,
            Validity::Blank => marked.contains(&column),
            Validity::Valid | Validity::Invalid => false,
        });
        // A code that never changes marks no reading out, and whoever names invalid flags has looked.
        let is_doubtful = |&(&(column, text), _): &(&(usize, &str), &SeenFlag)| {
            let is_constant = ["0", "1"].contains(&text) && of_column(column).nth(1).is_none();
            is_whole && !is_constant && self.options.invalid_flags.is_empty()
        };
        let flags = listed(unknown.clone().map(|((_, text), _)| flag::split(text).0));
        if let Some((&(column, text), seen)) =
            unknown.clone().filter(is_doubtful).min_by_key(|it| it.1.first.line)
        {
            let (name, flag) = (self.name(column), quoted(flag::split(text).0));
            let message = format!(
                "the flag {flag} in column {name} may mark an invalid reading; pass each of {flags} \
                 to --invalid-flag or --valid-flag, or pass --ignore-column {name}"
            );
            return Err(ReadError::at(seen.first, message));
        } else if !flags.is_empty() {
            let count: usize = unknown.map(|it| it.1.readings).sum();
            remarks.warn(format_args!(
                "readings flagged {flags} are counted, {count} in all; if a flag means invalid, pass \
                 it to --invalid-flag"
            ));
        }
        let invalid = self.flags.values().filter(|seen| seen.validity == Validity::Invalid);
        Ok(invalid.map(|seen| seen.readings).sum())
    }

    fn name(&self, column: usize) -> String {
        quoted(&self.layout.columns.get(column).reference())
    }
}
