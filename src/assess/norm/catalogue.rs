//! The norms that come with the program.

use std::{
    str::FromStr,
    sync::{Arc, LazyLock},
};

use super::{Norm, file};
use crate::model::{Error, Reason, Result, quoted};

macro_rules! files {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../norms/", $name, ".toml")))),*]
    };
}

/// The name and the text of each norm.
const FILES: [(&str, &str); 10] = files![
    "eu-2008",
    "eu-2008-alert",
    "eu-2024-alert",
    "eu-2030",
    "pl",
    "pl-alert",
    "uk",
    "uk-scotland",
    "us-2024",
    "who-2021"
];

/// A norm as a request names it.
#[derive(Clone, Debug)]
pub(crate) enum NormChoice {
    Name(String),
    Toml(String),
}

/// In the order of their names.
pub(crate) fn catalogue() -> &'static [Arc<Norm>] {
    static NORMS: LazyLock<[Arc<Norm>; FILES.len()]> = LazyLock::new(|| {
        FILES.map(|(_, text)| Arc::new(text.parse().expect("tests read every file")))
    });
    &*NORMS
}

pub(crate) fn find_norm(name: &str) -> Result<Arc<Norm>> {
    position(name).map(|index| catalogue()[index].clone())
}

fn position(name: &str) -> Result<usize> {
    FILES.iter().position(|file| file.0.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let names = FILES.map(|file| file.0).join(", ");
        Error::new(
            Reason::InvalidNorm,
            format!("no norm is named {}; there are {names}", quoted(name)),
        )
    })
}

/// Reads a norm file, which may extend a norm of the catalogue.
impl FromStr for Norm {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        file::read(text, |name| position(name).map(|index| FILES[index].1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_in_the_folder_is_in_the_catalogue_under_its_own_name() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/norms")).unwrap();
        let stem =
            |path: std::path::PathBuf| path.file_stem().unwrap().to_str().unwrap().to_owned();
        let mut files: Vec<_> = folder.map(|entry| stem(entry.unwrap().path())).collect();
        files.sort();
        assert_eq!(files, FILES.map(|file| file.0));
        assert_eq!(files, catalogue().iter().map(|norm| &*norm.name).collect::<Vec<_>>());
    }

    #[test]
    fn every_rule_has_a_source_a_mark_and_a_date() {
        for norm in catalogue() {
            assert!(!norm.title.is_empty() && !norm.source.is_empty(), "{}", norm.name);
            for rule in &norm.rules {
                assert!(rule.sourcing.is_some() && rule.applies_from.is_some(), "{rule:?}");
            }
        }
    }
}
