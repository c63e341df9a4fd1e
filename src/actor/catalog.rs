//! Which series exist, and the committed version of each. Reads see nothing else, so they never
//! wait for the disk, and never see what a crash could take back.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use foldhash::HashMap;

use crate::{
    model::{Pattern, Result, SeriesName},
    series::Stored,
};

/// A page ends after this many names were looked at, however few of them matched.
const NAMES_PER_PAGE: usize = 1_024;

#[derive(Default)]
pub(crate) struct Catalog {
    series: HashMap<SeriesName, Stored>,
    /// The same names in order. Every write looks its series up, and hashing is much quicker.
    names: BTreeSet<SeriesName>,
    bytes: usize,
}

impl From<BTreeMap<SeriesName, Stored>> for Catalog {
    fn from(series: BTreeMap<SeriesName, Stored>) -> Self {
        let (bytes, names) =
            (series.values().map(Stored::bytes).sum(), series.keys().cloned().collect());
        Self { series: series.into_iter().collect(), names, bytes }
    }
}

impl Catalog {
    pub(super) fn len(&self) -> usize {
        self.series.len()
    }

    /// The memory of all the series.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn get(&self, name: &SeriesName) -> Option<&Stored> {
        self.series.get(name)
    }

    pub(super) fn snapshot(&self, name: &SeriesName) -> Result<Stored> {
        self.get(name).cloned().ok_or_else(|| name.not_found())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Stored> {
        self.names.iter().map(|name| &self.series[name])
    }

    /// Up to `size` of the series after the name `after` that match and are `allowed`, and the name
    /// to go on after if there may be more.
    pub(super) fn page(
        &self,
        pattern: &Pattern,
        allowed: impl Fn(&SeriesName) -> bool,
        after: Option<&SeriesName>,
        size: usize,
    ) -> (Vec<Stored>, Option<SeriesName>) {
        let prefix = pattern.prefix();
        let after = after.map(SeriesName::as_str).filter(|&after| after >= &*prefix);
        let from = after.map_or(Bound::Included(&*prefix), Bound::Excluded);
        let candidates = self.names.range::<str, _>((from, Bound::Unbounded));
        let candidates = candidates.take_while(|name| name.as_str().starts_with(&prefix));
        let (mut page, mut last) = (Vec::new(), None::<&SeriesName>);
        for (looked, name) in candidates.enumerate() {
            if page.len() == size || looked == NAMES_PER_PAGE {
                return (page, last.cloned());
            }
            if pattern.matches(name.as_str()) && allowed(name) {
                page.push(self.series[name].clone());
            }
            last = Some(name);
        }
        (page, None)
    }

    /// Takes in a version that is now on disk, or with `None` a deletion. Returns the one before.
    pub(super) fn install(&mut self, name: SeriesName, version: Option<Stored>) -> Option<Stored> {
        self.bytes += version.as_ref().map_or(0, Stored::bytes);
        let previous = match (version, self.series.get_mut(&name)) {
            (Some(stored), Some(previous)) => Some(std::mem::replace(previous, stored)),
            (Some(stored), None) => {
                self.names.insert(name.clone());
                self.series.insert(name, stored)
            }
            (None, _) => {
                self.names.remove(&name);
                self.series.remove(&name)
            }
        };
        self.bytes -= previous.as_ref().map_or(0, Stored::bytes);
        previous
    }
}
