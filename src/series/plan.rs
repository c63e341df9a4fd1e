//! Checks a write against a series, and works out what in it is new. Nothing is changed here.

use super::Series;
use crate::model::{
    Change, Error, Metadata, OnConflict, Reading, Reason, Result, SessionOptions, Time,
};

impl Series {
    /// Of `readings`, which start at index `first`, those that the series does not hold yet.
    /// Indexes count `omitted` readings before the first one here.
    #[inline]
    pub(super) fn plan_append<'a>(
        &self,
        omitted: usize,
        first: usize,
        readings: &'a [Reading],
    ) -> Result<&'a [Reading]> {
        if self.timing.is_some() {
            let message = "this series is timed, so each reading needs a time";
            return Err(Error::new(Reason::WrongSeriesKind, message));
        }
        let Some(overlap) = (omitted + self.len()).checked_sub(first) else {
            let (first, next) = (first + 1, omitted + self.len() + 1);
            let message = format!("position {first} would leave a gap: the next one is {next}");
            return Err(Error::new(Reason::PositionGap, message));
        };
        let (resent, new) = readings.split_at(overlap.min(readings.len()));
        for (at, &reading) in resent.iter().enumerate() {
            let stored: Reading = bytemuck::cast(self.index.get(first + at - omitted));
            if stored != reading {
                let place = format!("position {}", first + at + 1);
                return Err(conflict(&place, stored, reading).at("values", at));
            }
        }
        Ok(new)
    }

    /// Refuses `readings`, which start at index `first`, if they would be taken for a resend.
    pub(super) fn check_new(
        &self,
        omitted: usize,
        first: usize,
        readings: &[Reading],
    ) -> Result<()> {
        if self.plan_append(omitted, first, readings)?.len() == readings.len() {
            return Ok(());
        }
        let message = format!(
            "another writer has stored a reading at position {}; an untimed series takes one writer at a time",
            first + 1
        );
        Err(Error::new(Reason::SeriesChanged, message))
    }

    /// What a timed write changes: the metadata, the readings, and the history of each. Conflicts
    /// that are skipped go to `skipped`, each with its index. There is at least one reading.
    #[inline]
    pub(super) fn plan_put(
        &self,
        options: &SessionOptions,
        times: &[Time],
        readings: &[Reading],
        skipped: &mut Vec<(usize, Error)>,
    ) -> Result<[Option<Change>; 4]> {
        let describe = self.plan_describe(options)?.map(|new| Change::Describe(new.into()));
        let mut corrected = Vec::new();
        let (times, readings) =
            self.new_readings(times, readings, options.on_conflict, skipped, &mut corrected)?;
        let [declared, correction] =
            self.plan_history(describe.as_ref(), &corrected, &options.author);
        let put = (!times.is_empty()).then_some(Change::Put { times, readings });
        Ok([describe, put, declared, correction])
    }

    /// Of `readings`, those that change the series, in the order of their times. The times of
    /// the stored readings that they replace go to `corrected`.
    fn new_readings(
        &self,
        times: &[Time],
        readings: &[Reading],
        on_conflict: OnConflict,
        skipped: &mut Vec<(usize, Error)>,
        corrected: &mut Vec<Time>,
    ) -> Result<(Vec<Time>, Vec<Reading>)> {
        if times.is_sorted_by(|a, b| a < b) && self.count_before(times[0].nanos()) == self.len() {
            return Ok((times.to_vec(), readings.to_vec()));
        }
        let mut order: Vec<usize> = (0..times.len()).collect();
        order.sort_by_key(|&at| times[at]);
        let mut new = (Vec::with_capacity(times.len()), Vec::with_capacity(times.len()));
        for same_time in order.chunk_by(|&a, &b| times[a] == times[b]) {
            let time = times[same_time[0]];
            let stored = self.reading_at(time);
            let mut current = stored;
            for &at in same_time {
                // An invalidated reading is read back as missing, so this is a resend of that.
                if readings[at].is_missing() && current.is_some() && self.is_invalidated(time) {
                    continue;
                }
                let held = current.filter(|&held| held != readings[at]);
                let fault = |held| conflict(&time.to_string(), held, readings[at]);
                match (held, on_conflict) {
                    (Some(held), OnConflict::Refuse) => return Err(fault(held).at("values", at)),
                    (Some(held), OnConflict::Skip) => skipped.push((at, fault(held))),
                    _ => current = Some(readings[at]),
                }
            }
            if current != stored {
                new.0.push(time);
                new.1.extend(current);
                corrected.extend(stored.map(|_| time));
            }
        }
        Ok(new)
    }

    /// The metadata that a timed write under `options` must store, unless the series has it already.
    pub(super) fn plan_describe(&self, options: &SessionOptions) -> Result<Option<Metadata>> {
        if self.len() == 0 {
            return Ok(Some(options.metadata.as_deref().cloned().unwrap_or_default()));
        }
        let stored = &self.timing("a reading with a time, or metadata,")?.metadata;
        let declared = options.metadata.as_ref().filter(|&declared| declared != stored);
        let merged = declared.map(|declared| stored.merged(declared)).transpose()?;
        if options.author.is_append_only
            && merged.as_ref().is_some_and(|it| it.reinterprets(stored))
        {
            let message = "a new unit, step, zone or stamps would change what the stored readings mean, and that needs the write right";
            return Err(Error::new(Reason::PermissionDenied, message));
        }
        Ok(merged.filter(|merged| merged != &**stored))
    }

    /// The raw reading.
    fn reading_at(&self, time: Time) -> Option<Reading> {
        let position = self.count_before(time.nanos());
        let timeline = &self.timing.as_ref()?.timeline;
        (position < self.len() && timeline.get(position) == time.nanos()).then(|| {
            let raw = self.annotations().and_then(|it| it.raw.reading_at(time));
            raw.unwrap_or_else(|| bytemuck::cast(self.index.get(position)))
        })
    }
}

fn conflict(place: &str, stored: Reading, sent: Reading) -> Error {
    Error::new(Reason::ReadingConflict, format!("the reading at {place} is {stored}, not {sent}"))
}
