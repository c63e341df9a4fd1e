//! Rebuilds the stored series from their records.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use super::{Invalidations, Series, Stored};
use crate::model::{
    Change, Error, Event, Reason, Record, Result, SeriesId, SeriesName, limits, quoted,
};

#[derive(Default)]
pub(crate) struct Recovery {
    series: BTreeMap<SeriesId, (SeriesName, Series)>,
    /// They are applied at the end, all at once.
    invalidations: HashMap<SeriesId, Invalidations>,
    /// Series that lost a record. Each is reported once, and keeps what came before the loss.
    broken: HashSet<SeriesId>,
}

impl Recovery {
    pub(crate) fn apply(&mut self, Record { series: id, event }: Record) -> Result<()> {
        let fault = match (event, self.series.get_mut(&id)) {
            (Event::Deleted, _) => {
                self.series.remove(&id);
                self.invalidations.remove(&id);
                return Ok(());
            }
            _ if self.broken.contains(&id) => return Ok(()),
            (Event::Created(name), None) => {
                self.series.insert(id, (name, Series::default()));
                return Ok(());
            }
            (Event::Changed(Change::Invalidate(new)), Some((_, it))) if it.timing.is_some() => {
                self.invalidations.entry(id).or_default().set(&new.stamps, Some(&new.reason));
                return Ok(());
            }
            (Event::Changed(Change::Restore(stamps)), Some((_, it))) if it.timing.is_some() => {
                self.invalidations.entry(id).or_default().set(&stamps, None);
                return Ok(());
            }
            (Event::Changed(change), Some((name, series))) => match series.apply(&change) {
                Ok(()) => return Ok(()),
                Err(_) => {
                    format!(
                        "series {} breaks off after {} readings",
                        quoted(name.as_str()),
                        series.len()
                    )
                }
            },
            (Event::Created(_), Some(_)) => format!("the series with the id {id} starts twice"),
            (Event::Changed(_), None) => format!("the series with the id {id} has lost its start"),
        };
        self.broken.insert(id);
        Err(Error::new(Reason::Storage, fault))
    }

    /// The series that were not deleted, in the order of their ids.
    pub(crate) fn into_series(mut self) -> impl Iterator<Item = Stored> {
        self.series.into_iter().filter(|(_, it)| it.1.len() > 0).map(
            move |(id, (name, mut series))| {
                if let Some(invalidations) = self.invalidations.remove(&id) {
                    series.invalidate_all(invalidations);
                }
                Stored { name, id, series: Arc::new(series) }
            },
        )
    }

    #[cfg(test)]
    pub(crate) fn finish(self) -> BTreeMap<SeriesName, Stored> {
        self.into_series().map(|stored| (stored.name.clone(), stored)).collect()
    }
}

/// For records that come one series after another. It holds only one series at a time.
pub(crate) struct SerialRecovery<F> {
    current: (Option<SeriesId>, Recovery),
    names: HashSet<SeriesName>,
    on_series: F,
}

impl<F: FnMut(Stored)> SerialRecovery<F> {
    pub(crate) fn new(on_series: F) -> Self {
        Self { current: Default::default(), names: HashSet::new(), on_series }
    }

    pub(crate) fn apply(&mut self, record: Record) -> Result<()> {
        if self.current.0 != Some(record.series) {
            self.end_series();
            self.current.0 = Some(record.series);
        }
        self.current.1.apply(record)
    }

    pub(crate) fn finish(mut self) {
        self.end_series();
    }

    /// Two series have one name only if damage took a deletion. Both are then kept, and the later
    /// one is named by its id.
    fn end_series(&mut self) {
        for mut stored in std::mem::take(&mut self.current.1).into_series() {
            if !self.names.insert(stored.name.clone()) {
                stored.name =
                    format!("salvaged/{}", stored.id).parse().expect("a short plain name");
            }
            (self.on_series)(stored);
        }
    }
}

impl Stored {
    /// Records that [`Recovery`] turns into this series.
    pub(crate) fn into_records(self) -> impl Iterator<Item = Record> {
        let changes = self.series.changes(limits::READINGS_PER_SLICE).map(Event::Changed);
        let events = std::iter::once(Event::Created(self.name)).chain(changes);
        events.map(move |event| Record { series: self.id, event })
    }
}
