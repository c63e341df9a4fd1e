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

    /// Two series have one name only if damage took a deletion. Both are then kept, and the one
    /// with the greater id is named by its id.
    pub(crate) fn finish(mut self) -> BTreeMap<SeriesName, Stored> {
        let mut all = BTreeMap::new();
        for (id, (mut name, mut series)) in self.series.into_iter().filter(|(_, it)| it.1.len() > 0)
        {
            if let Some(invalidations) = self.invalidations.remove(&id) {
                series.invalidate_all(invalidations);
            }
            if all.contains_key(&name) {
                name = format!("salvaged/{id}").parse().expect("a short plain name");
            }
            all.insert(name.clone(), Stored { name, id, series: Arc::new(series) });
        }
        all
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
