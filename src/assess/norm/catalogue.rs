//! The norms that come with the program.

use std::sync::{Arc, LazyLock};

use super::Norm;
use crate::model::{Error, Reason, Result, quoted};

const FILES: [&str; 6] = [
    include_str!("../../../norms/eu-2008.toml"),
    include_str!("../../../norms/eu-2030.toml"),
    include_str!("../../../norms/pl-alert.toml"),
    include_str!("../../../norms/uk.toml"),
    include_str!("../../../norms/us-2024.toml"),
    include_str!("../../../norms/who-2021.toml"),
];

/// A norm as a request names it.
#[derive(Clone, Debug)]
pub(crate) enum NormChoice {
    Name(String),
    Toml(String),
}

/// In the order of their names.
pub(crate) fn catalogue() -> &'static [Arc<Norm>] {
    static NORMS: LazyLock<[Arc<Norm>; FILES.len()]> =
        LazyLock::new(|| FILES.map(|text| Arc::new(text.parse().expect("tests read every file"))));
    &*NORMS
}

pub(crate) fn find_norm(name: &str) -> Result<Arc<Norm>> {
    let found = catalogue().iter().find(|norm| norm.name.eq_ignore_ascii_case(name));
    found.cloned().ok_or_else(|| {
        let names: Vec<&str> = catalogue().iter().map(|norm| &*norm.name).collect();
        let message = format!("no norm is named {}; there are {}", quoted(name), names.join(", "));
        Error::new(Reason::InvalidNorm, message)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_in_the_folder_is_in_the_catalogue_under_its_own_name() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/norms")).unwrap();
        let mut files: Vec<_> = folder.map(|entry| entry.unwrap().file_name()).collect();
        files.sort();
        let names = catalogue().iter().map(|norm| format!("{}.toml", norm.name).into());
        assert_eq!(files, names.collect::<Vec<std::ffi::OsString>>());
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
