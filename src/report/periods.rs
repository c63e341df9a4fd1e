//! Counts of periods, and the periods behind a count, as rows.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use super::{
    Cell, Format, Table,
    verdicts::{ReportRow, SUBJECT},
    wording,
};
use crate::assess::{Assessment, ListedPeriod, PeriodCount, SeriesResult};

/// Stands for the name of a series where a count is of the mean across several.
const ACROSS: &str = "mean";

/// Writes the highest count first.
pub(crate) fn write_counts(
    out: impl Write,
    format: Format,
    mut counts: Vec<SeriesResult<PeriodCount>>,
) -> io::Result<()> {
    counts.sort_by_key(|count| Reverse(count.result.above));
    let columns = ["series", "above", "valid", "expected", "station", "pollutant", "unit"];
    let mut table = Table::new(out, format, &columns);
    for count in counts {
        let metadata = count.metadata.unwrap_or_default();
        table.row([
            series(&count.series),
            count.result.above.into(),
            count.result.valid.into(),
            count.result.expected.into(),
            metadata.station.into(),
            metadata.pollutant.map(Cell::text).into(),
            metadata.unit.map(Cell::text).into(),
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
            _ => [&SUBJECT[..], &Self::PERIOD, &["statistic", "label", "open"]].concat(),
        };
        Self { table: Table::new(out, format, &columns), format }
    }

    pub(crate) fn add_counted(&mut self, name: &str, periods: &[ListedPeriod]) -> io::Result<()> {
        for period in periods {
            let [start, mean, _, above, present, expected] = self.cells(period);
            self.table.row([series(name), start, mean, above, present, expected])?;
        }
        Ok(())
    }

    pub(crate) fn add_assessed(
        &mut self,
        row: &ReportRow,
        periods: &[ListedPeriod],
    ) -> io::Result<()> {
        let Assessment { norm, rule, .. } = &row.result;
        let (before, after) = match self.format {
            Format::Table => {
                let name = wording::rule_name(rule);
                ([&row.series, norm, &name].map(Cell::text).to_vec(), Vec::new())
            }
            _ => {
                (row.subject().to_vec(), vec![Cell::text(rule.statistic), Cell::text(&rule.label)])
            }
        };
        for period in periods {
            let open = (self.format != Format::Table).then(|| u32::from(period.open).into());
            self.table.row([&before[..], &self.cells(period), &after, open.as_slice()].concat())?;
        }
        Ok(())
    }

    fn cells(&self, period: &ListedPeriod) -> [Cell; 6] {
        let places = if self.format == Format::Table { 6 } else { 9 };
        [
            Cell::text(&period.label),
            Cell::number(wording::shortened(period.mean.as_ref(), places)),
            period.rounded.as_ref().into(),
            u32::from(period.above).into(),
            period.present.into(),
            period.expected.into(),
        ]
    }

    pub(crate) fn finish(self) -> io::Result<()> {
        self.table.finish()
    }
}
