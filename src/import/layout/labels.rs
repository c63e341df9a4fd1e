//! What the title and the other header rows say about each column.

use super::{
    header::Header,
    heading::meaningful,
    topic::{RowTopic, label, topic},
};
use crate::{
    import::{
        grid::{CellGrid, GridRow},
        layout_file::LayoutFile,
        text::{number::is_number, words::fold},
        time::heading::offset_in,
    },
    model::Stamps,
};

/// The texts of one header row, by column.
struct LabelRow<'a> {
    /// `None` for a row of names that has no known label.
    topic: Option<RowTopic>,
    texts: Vec<(usize, &'a str)>,
    /// A text also covers the blanks to its right, as a merged cell does.
    spreads: bool,
    /// Something stands where its label would, so it is more likely a title than stations.
    has_unknown_label: bool,
}

impl<'a> LabelRow<'a> {
    fn at(&self, column: usize) -> Option<&'a str> {
        let after = self.texts.partition_point(|&(at, _)| at <= column);
        let (at, text) = self.texts[after.saturating_sub(1)];
        (at == column || (self.spreads && (at < column || self.texts.len() == 1))).then_some(text)
    }
}

pub(crate) struct Labels<'a> {
    /// The nearest to the data comes first.
    bands: Vec<LabelRow<'a>>,
    /// The header row below the names.
    below: Option<GridRow<'a>>,
    /// The label of the row of names, if it has one in place of a heading for the time.
    pub(crate) names_topic: Option<RowTopic>,
    pub(crate) file: &'a LayoutFile,
    /// From a title such as "All data GMT hour ending".
    pub(crate) stamps: Option<Stamps>,
    pub(crate) offset: Option<i32>,
}

impl<'a> Labels<'a> {
    pub(crate) fn read(grid: &'a CellGrid, header: Header, file: &'a LayoutFile) -> Self {
        let rows = grid.rows(0..header.first_data);
        let names = header.names.map(|index| grid.row(index));
        let others = rows.filter(|row| names.is_none_or(|names| names.line != row.line));
        let mut bands: Vec<_> = others.clone().filter_map(|row| band(row, header, names)).collect();
        for band in bands.iter_mut().filter(|band| band.topic.is_none()) {
            let has_code =
                band.texts.iter().any(|it| !is_number(it.1) && file.pollutant(it.1).is_some());
            band.topic = has_code.then_some(RowTopic::Pollutant);
        }
        bands.reverse();
        let titles = others.flat_map(GridRow::cells).map(|cell| cell.text);
        Self {
            bands,
            below: header.names.and_then(|names| grid.rows(names + 1..header.first_data).next()),
            names_topic: names.and_then(|names| label(names.text(header.anchor))),
            file,
            stamps: titles.clone().find_map(stamps_in),
            offset: titles.filter(|text| is_about_the_clock(text)).find_map(offset_in),
        }
    }

    /// What the header says of `topic` for one column.
    pub(crate) fn text(&self, topic: RowTopic, column: usize) -> Option<&'a str> {
        self.bands.iter().filter(|band| band.topic == Some(topic)).find_map(|band| band.at(column))
    }

    pub(crate) fn subheading(&self, column: usize) -> Option<&'a str> {
        Some(self.below?.cell(column)?.text)
    }

    /// The name that stands over a group of columns. Unless one is `needed` to tell columns apart,
    /// a row that looks like a title gives none.
    pub(crate) fn group(&self, column: usize, needed: bool) -> Option<&'a str> {
        let fits =
            |band: &&LabelRow<'_>| band.topic.is_none() && (needed || !band.has_unknown_label);
        self.bands.iter().filter(fits).find_map(|band| band.at(column))
    }
}

fn band<'a>(row: GridRow<'a>, header: Header, names: Option<GridRow<'_>>) -> Option<LabelRow<'a>> {
    let first = row.cells().next()?;
    let is_above = names.is_some_and(|names| row.line < names.line);
    if let Some((key, value)) = first.text.split_once(':').filter(|it| !it.1.trim().is_empty()) {
        let texts = vec![(0, value.trim())];
        return Some(LabelRow {
            topic: Some(label(key)?),
            texts,
            spreads: true,
            has_unknown_label: false,
        });
    }
    let has_label = |column| label(row.text(column)).is_some();
    let label_column = [header.anchor, first.column].into_iter().find(|&it| has_label(it));
    let label_column = label_column.unwrap_or(header.anchor);
    let topic = topic(row, label_column);
    let cells = row.cells().filter(|cell| cell.column != label_column);
    let kept = cells.filter(|cell| topic.is_some() || meaningful(cell.text).is_some());
    let texts: Vec<_> = kept.map(|cell| (cell.column, cell.text)).collect();
    let spreads = is_above && (topic != Some(RowTopic::Unit) || texts.len() == 1);
    let is_far = names.is_some_and(|names| row.line + 5 < names.line);
    let has_unknown_label = is_far || first.column == 0 || row.cell(label_column).is_some();
    (!texts.is_empty()).then_some(LabelRow { topic, texts, spreads, has_unknown_label })
}

fn stamps_in(title: &str) -> Option<Stamps> {
    let folded = fold(title);
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| folded.contains(phrase));
    if says(&["hourending", "timeending", "periodending"]) {
        return Some(Stamps::End);
    }
    says(&["hourbeginning", "hourstarting", "timebeginning"]).then_some(Stamps::Start)
}

/// "Times are in UTC" is, and "Data exported 2024-03-01 10:00 UTC" is not.
fn is_about_the_clock(title: &str) -> bool {
    let has_year = title.as_bytes().windows(4).any(|it| it.iter().all(u8::is_ascii_digit));
    !has_year && ["time", "data", "czas"].iter().any(|word| fold(title).contains(word))
}
