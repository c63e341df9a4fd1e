//! The layouts that come with the program, and which of them a table has.

use std::{collections::HashSet, sync::LazyLock};

use super::LayoutFile;
use crate::import::{
    grid::{CellGrid, GridRow},
    text::words::fold,
    time::stamp,
};

macro_rules! files {
    ($($name:literal),*) => {
        [$(include_str!(concat!("../../../layouts/", $name, ".toml"))),*]
    };
}

/// The first that matches is used.
static PUBLISHERS: LazyLock<[LayoutFile; 21]> = LazyLock::new(|| {
    let texts = files![
        "gios",
        "uk-air",
        "london-air",
        "eea",
        "airbase",
        "epa-viewer",
        "epa-daily",
        "epa-samples",
        "airnow-tech",
        "openaq",
        "sensor-community",
        "zurich",
        "arpae",
        "madrid",
        "uba",
        "geodair",
        "taiwan",
        "airkorea",
        "tceq",
        "milan",
        "influxdb"
    ];
    texts.map(|text| LayoutFile {
        is_built_in: true,
        ..LayoutFile::parse(text).expect("every test of the reader parses them")
    })
});

static UNKNOWN: LazyLock<LayoutFile> = LazyLock::new(LayoutFile::default);

/// `rows` are those above the data. Their labels stand in the `anchor` column. The layout of an
/// unknown publisher says nothing.
pub(crate) fn recognise<'a>(
    rows: impl Iterator<Item = GridRow<'a>> + Clone,
    anchor: usize,
) -> &'static LayoutFile {
    let texts = rows.clone().flat_map(GridRow::cells).map(|cell| cell.text);
    let cells: HashSet<_> = texts.clone().map(key).collect();
    let labels: HashSet<_> = rows.map(|row| key(row.text(anchor))).collect();
    let shows = |found: &HashSet<String>, lists: &[Vec<String>]| {
        lists.iter().any(|list| list.iter().all(|text| found.contains(&key(text))))
    };
    let fits = |it: &&LayoutFile| {
        shows(&cells, &it.match_cells)
            || shows(&labels, &it.match_labels)
            || it.match_title.iter().any(|title| texts.clone().any(|text| title.0.is_match(text)))
    };
    PUBLISHERS.iter().find(fits).unwrap_or(&UNKNOWN)
}

/// A leading underscore tells InfluxDB's `_time` from anyone's `time`.
fn key(text: &str) -> String {
    if text.starts_with('_') { format!("_{}", fold(text)) } else { fold(text) }
}

/// A table that starts with its data is known by its width.
pub(crate) fn recognise_headerless(grid: &CellGrid) -> Option<&'static LayoutFile> {
    stamp::parse(grid.rows(0..1).next()?.text(0))?;
    PUBLISHERS.iter().find(|it| it.headings.len() == grid.width())
}
