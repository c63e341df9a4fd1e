//! The reader as a whole, on small made-up files.

mod formats;
mod fuzz;
mod layout_files;
mod layouts;
mod merging;
mod misreads;
mod publishers;
mod saving;
mod times;
mod values;
mod workbooks;

use std::fs;

use super::{FileSeries, FileSet, ReadOptions, read};
use crate::model::Result;

fn read_all(files: &[(&str, &[u8])], options: &ReadOptions) -> Result<FileSet> {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> = files.iter().map(|(name, _)| folder.path().join(name)).collect();
    for (path, (_, bytes)) in paths.iter().zip(files) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    read(&paths, options, |_| ())
}

#[track_caller]
fn with(bytes: impl AsRef<[u8]>, options: &ReadOptions) -> FileSet {
    read_all(&[("f.csv", bytes.as_ref())], options).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn plain(bytes: impl AsRef<[u8]>) -> FileSet {
    with(bytes, &ReadOptions::default())
}

fn printed(text: &str, options: &ReadOptions) -> String {
    let files = with(text, &ReadOptions { wants_layout: true, ..options.clone() });
    files.tables[0].layout_file.as_ref().unwrap().to_toml()
}

fn options(set: impl FnOnce(&mut ReadOptions)) -> ReadOptions {
    let mut options = ReadOptions::default();
    set(&mut options);
    options
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, options: &ReadOptions, mentions: &[&str]) {
    let message = read_all(&[("f.csv", bytes.as_ref())], options).unwrap_err().to_string();
    for mention in mentions {
        assert!(message.contains(mention), "{mention} is not in: {message}");
    }
}

impl FileSet {
    /// Each series as its name and its values.
    fn values(&self) -> Vec<String> {
        self.series.iter().map(|it| format!("{} {:?}", it.name, it.readings)).collect()
    }

    #[track_caller]
    fn only(&self) -> &FileSeries {
        assert_eq!(self.series.len(), 1, "{:?}", self.values());
        &self.series[0]
    }

    #[track_caller]
    fn assert_warns(&self, mention: &str) {
        assert!(self.warnings.iter().any(|it| it.contains(mention)), "{:?}", self.warnings);
    }
}

impl FileSeries {
    fn instants(&self) -> Vec<String> {
        self.times.iter().map(ToString::to_string).collect()
    }

    /// The unit, the zone and the stamps.
    fn conventions(&self) -> String {
        let unit = self.metadata.unit.as_ref().map_or("?", |unit| unit.as_str());
        format!("{unit} {} {}", self.metadata.zone.as_ref().unwrap(), self.metadata.stamps.unwrap())
    }
}
