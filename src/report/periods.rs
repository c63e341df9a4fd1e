//! Counts of periods, and the periods behind a count, as rows.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use super::{Cell, Format, Outcome, Table, verdicts::SUBJECT, wording};
use crate::wire::proto;

/// Stands for the name of a series where a count is of the mean across several.
const ACROSS: &str = "mean";

/// Writes the highest count first.
pub(crate) fn write_counts(
    out: impl Write,
    format: Format,
    mut counts: Vec<proto::PeriodCount>,
) -> io::Result<()> {
    counts.sort_by_key(|count| Reverse(count.above_count));
    let columns = ["series", "above", "valid", "expected", "station", "pollutant", "unit"];
    let mut table = Table::new(out, format, &columns);
    for count in counts {
        let metadata = count.metadata.unwrap_or_default();
        table.row([
            series(&count.series),
            count.above_count.into(),
            count.valid_count.into(),
            count.expected_count.into(),
            metadata.station.into(),
            metadata.pollutant.into(),
            metadata.unit.into(),
        ])?;
    }
    table.finish()
}

fn series(name: &str) -> Cell {
    Cell::text(if name.is_empty() { ACROSS } else { name })
}

/// Writes listed periods as they come, each after the cells that say what it belongs to.
pub(crate) struct PeriodTable<W: Write> {
    table: Table<W>,
    format: Format,
}

impl<W: Write> PeriodTable<W> {
    const PERIOD: [&str; 6] = ["start", "mean", "rounded", "above", "present", "expected"];

    pub(crate) fn for_counts(out: W, format: Format) -> Self {
        let columns = ["series", "start", "mean", "above", "present", "expected"];
        Self { table: Table::new(out, format, &columns), format }
    }

    pub(crate) fn for_verdicts(out: W, format: Format) -> Self {
        let columns = match format {
            Format::Table => [&["series", "norm", "rule"][..], &Self::PERIOD].concat(),
            _ => [&SUBJECT[..], &Self::PERIOD, &["statistic", "label"]].concat(),
        };
        Self { table: Table::new(out, format, &columns), format }
    }

    pub(crate) fn add_counted(&mut self, listed: &proto::ListedPeriods) -> io::Result<()> {
        for period in &listed.periods {
            let [start, mean, _, above, present, expected] = self.cells(period);
            self.table.row([series(&listed.series), start, mean, above, present, expected])?;
        }
        Ok(())
    }

    pub(crate) fn add_assessed(
        &mut self,
        outcome: &Outcome,
        periods: &[proto::ListedPeriod],
    ) -> io::Result<()> {
        let Outcome { rule, result } = outcome;
        let (before, after) = match self.format {
            Format::Table => {
                let name = wording::rule_name(rule);
                ([&result.series, &result.norm, &name].map(Cell::text).to_vec(), Vec::new())
            }
            _ => (
                outcome.subject().to_vec(),
                [&rule.statistic, &rule.label].map(Cell::text).to_vec(),
            ),
        };
        for period in periods {
            self.table.row([&before[..], &self.cells(period), &after].concat())?;
        }
        Ok(())
    }

    fn cells(&self, period: &proto::ListedPeriod) -> [Cell; 6] {
        let places = if self.format == Format::Table { 6 } else { 9 };
        [
            Cell::text(&period.local_start),
            Cell::number(wording::shortened(&period.mean, places)),
            Cell::number(&period.rounded_mean),
            u32::from(period.above).into(),
            period.present_count.into(),
            period.expected_count.into(),
        ]
    }

    pub(crate) fn finish(self) -> io::Result<()> {
        self.table.finish()
    }
}
