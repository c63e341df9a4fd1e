//! Names series so that one station's files meet and different stations' do not.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use super::fragment::Fragment;
use crate::{import::text::words::normalize, model::Pollutant};

/// `STATION/POLLUTANT/STEP`, and `/INSTRUMENT` if the file names one.
pub(crate) fn of(part: &Fragment, prefix: &str) -> String {
    let station = part.station.as_ref().unwrap_or(&part.origin);
    let pollutant = part.pollutant.as_ref().map_or("value", Pollutant::as_str);
    let step = part.step.map_or("irregular".to_owned(), |step| step.to_string().replace(' ', ""));
    let instrument = part.instrument.as_ref().map(|it| format!("/{it}")).unwrap_or_default();
    format!("{prefix}{station}/{pollutant}/{step}{instrument}")
}

/// Gives each part without a station the name of its file, less any date of its own readings:
/// `rynek-2023.csv` and `rynek-2024.csv` are one station. A sheet's name is added if the workbook
/// has several or one was picked, and a folder's if files of one name lie in several.
pub(crate) fn set_origins(parts: &mut [Fragment], is_sheet_picked: bool) {
    let mut sheets: HashMap<String, HashSet<_>> = HashMap::new();
    let mut folders: HashMap<String, HashSet<_>> = HashMap::new();
    for part in parts.iter().filter(|part| part.station.is_none()) {
        let (folder, stem) = folder_and_stem(part);
        sheets.entry(part.source.file.clone()).or_default().insert(part.source.sheet.clone());
        folders.entry(stem).or_default().insert(folder);
    }
    for part in parts.iter_mut().filter(|part| part.station.is_none()) {
        let (folder, stem) = folder_and_stem(part);
        let folder = Some(folder).filter(|_| stem.is_empty() || folders[&stem].len() > 1);
        let sheet = part
            .source
            .sheet
            .as_ref()
            .filter(|_| is_sheet_picked || sheets[&part.source.file].len() > 1);
        let pieces = [folder, Some(stem), sheet.map(|sheet| undated(sheet, part))];
        let pieces = pieces.into_iter().flatten().filter(|piece| !piece.is_empty());
        part.origin = pieces.reduce(|a, b| a + "-" + &b).unwrap_or_else(|| "unnamed".to_owned());
    }
}

/// The nearest folder that is more than a date, and the file's name without its extensions.
fn folder_and_stem(part: &Fragment) -> (String, String) {
    let given = Path::new(&part.source.file);
    let path = std::path::absolute(given).unwrap_or_else(|_| given.to_owned());
    let mut names = path.iter().rev().map(|name| name.to_string_lossy());
    let file = names.next().unwrap_or_default();
    let is_extension = |it: &str| it.len() <= 4 && it.chars().all(char::is_alphabetic);
    let stem = file.strip_suffix(".gz").unwrap_or(&file);
    let stem = stem.rsplit_once('.').filter(|it| is_extension(it.1)).map_or(stem, |it| it.0);
    let is_date = |name: &str| name.is_empty() || (name.len() <= 2 && name.parse::<u8>().is_ok());
    let folder = names.map(|name| undated(&name, part)).find(|name| !is_date(name));
    (folder.unwrap_or_default(), undated(stem, part))
}

/// `text` without the first or last day, month or year of the part's rows. Other numbers stay,
/// since `sensor-2041` and `sensor-2042` are two stations.
fn undated(text: &str, part: &Fragment) -> String {
    const MARKS: [char; 4] = ['-', '_', '.', ' '];
    let zone = part.clock.zone();
    let ends = [part.covered.first(), part.covered.last()].into_iter().flatten();
    // A last stamp of 00:00 may close the day before, or the year.
    let days = ends.map(|time| zone.rules().to_datetime(time.timestamp()).date());
    let days: Vec<_> = days.flat_map(|day| [day, day.yesterday().unwrap_or(day)]).collect();
    let mut text = normalize(text);
    for pattern in ["%Y-%m-%d", "%d-%m-%Y", "%Y-%m", "%m-%Y", "%Y"] {
        for (day, mark) in days.iter().flat_map(|day| ["-", "_", ".", ""].map(|mark| (day, mark))) {
            let date = day.strftime(&pattern.replace('-', mark)).to_string();
            let stands_alone = |&at: &usize| {
                let (before, after) = (&text[..at], &text[at + date.len()..]);
                !before.ends_with(char::is_numeric) && !after.starts_with(char::is_numeric)
            };
            if let Some(at) = text.match_indices(&date).map(|(at, _)| at).find(stands_alone) {
                text = [text[..at].trim_end_matches(MARKS), &text[at + date.len()..]].concat();
            }
        }
    }
    text.trim_matches(MARKS).to_owned()
}
