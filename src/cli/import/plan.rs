//! Compares a series from files with the stored one of its name.

use std::collections::BTreeSet;

use crate::{
    cli::files::Upload,
    client::Client,
    import::FileSeries,
    model::{Error, Operation, Reading, Reason, Result, Stamps, Time, TimeRange, Upkeep},
};

pub(super) struct ChangedValue {
    pub(super) time: Time,
    pub(super) stored: Reading,
    pub(super) new: Reading,
}

/// What importing one series would do.
pub(super) struct ImportPlan {
    pub(super) series: FileSeries,
    /// Indexes of the readings whose times are not stored.
    pub(super) added: Vec<usize>,
    pub(super) changed: Vec<ChangedValue>,
    /// Times with a stored value, for which the files have a row and no reading.
    pub(super) blanked: Vec<Time>,
    pub(super) zone_agrees: bool,
    /// The files say something, such as the unit, that the stored series lacks.
    adds_metadata: bool,
    is_new: bool,
    /// A stored reading, to resend with metadata that has nothing else to go with.
    stored_sample: Option<(Time, Reading)>,
    /// The stored times around those of the files, if the files invalidate anything.
    stored_times: Vec<Time>,
}

impl ImportPlan {
    pub(super) async fn new(series: FileSeries, client: &Client) -> Result<Self> {
        let name = series.name.clone();
        let added = (0..series.times.len()).collect();
        let mut plan = Self {
            series,
            added,
            changed: Vec::new(),
            blanked: Vec::new(),
            zone_agrees: true,
            adds_metadata: false,
            is_new: true,
            stored_sample: None,
            stored_times: Vec::new(),
        };
        match plan.compare(client).await {
            Err(error) if error.reason() == Reason::SeriesNotFound => Ok(plan),
            Err(error) if error.reason() == Reason::Unavailable => Err(error),
            Err(error) => Err(Error::new(error.reason(), format!("{name}: {}", error.message()))),
            Ok(()) => Ok(plan),
        }
    }

    async fn compare(&mut self, client: &Client) -> Result<()> {
        let series = &mut self.series;
        let Some(stored) = client.get_series(&series.name).await?.metadata else {
            let message = "a series without times has this name; import under another --prefix";
            return Err(Error::new(Reason::WrongSeriesKind, message));
        };
        self.zone_agrees = series.defer_to(&stored);
        let merged = stored.merged(&series.metadata).map_err(|error| {
            let advice = "nothing was stored; make them agree with --zone, --stamps or --unit, \
                          or import under another --prefix";
            Error::new(error.reason(), format!("{error} by {}; {advice}", series.source))
        })?;
        (self.adds_metadata, self.is_new) = (merged != stored, false);
        let blanks = series.blanks();
        let mut is_stored = vec![false; series.times.len()];
        let mut pieces =
            client.read_series(&series.name, Some(around(&series.times, &blanks))).await?;
        while let Some(piece) = pieces.next().await? {
            for (at, (&time, &stored)) in piece.times.iter().zip(&piece.readings).enumerate() {
                let is_counted = !stored.is_missing() && piece.invalidation(at).is_none();
                self.stored_sample = Some((time, stored));
                self.stored_times.extend((!series.invalidated.is_empty()).then_some(time));
                let is_blank = if let Ok(index) = series.times.binary_search(&time) {
                    is_stored[index] = true;
                    let new =
                        series.invalidated.get(&time).map_or(series.readings[index], |it| it.0);
                    if new != stored && !new.is_missing() {
                        self.changed.push(ChangedValue { time, stored, new });
                    }
                    series.readings[index].is_missing()
                } else {
                    blanks.binary_search(&time).is_ok()
                };
                self.blanked.extend((is_blank && is_counted).then_some(time));
            }
        }
        self.added.retain(|&index| !is_stored[index]);
        Ok(())
    }

    /// How many of the files' readings are stored as they are.
    pub(super) fn unchanged(&self) -> usize {
        let is_changed =
            |time: &Time| self.changed.binary_search_by_key(time, |it| it.time).is_ok();
        let has_reading = |time: &&Time| self.series.times.binary_search(time).is_ok();
        let blanked = self.blanked.iter().filter(has_reading).filter(|it| !is_changed(it)).count();
        self.series.times.len() - self.added.len() - self.changed.len() - blanked
    }

    /// The ascending times at which something is to be stored, each with its raw reading.
    fn differences(&self, replace: bool) -> Vec<(Time, Reading)> {
        let FileSeries { times, readings, invalidated, .. } = &self.series;
        let raw = |index: usize| invalidated.get(&times[index]).map_or(readings[index], |it| it.0);
        let mut all: Vec<_> = self.added.iter().map(|&index| (times[index], raw(index))).collect();
        if replace {
            all.extend(self.changed.iter().map(|change| (change.time, change.new)));
            all.extend(self.blanked.iter().map(|&time| (time, Reading::MISSING)));
            all.sort_by_key(|&(time, _)| time);
            all.dedup_by_key(|&mut (time, _)| time);
        }
        all
    }

    /// Only what differs is sent. Without `replace` the server still refuses a value that another
    /// writer has stored since the comparison. Invalidated readings wait for [`Self::invalidate`].
    pub(super) fn upload(&self, replace: bool) -> Option<Upload> {
        let mut all = self.differences(replace);
        all.retain(|(time, _)| !self.series.invalidated.contains_key(time));
        if all.is_empty() && self.is_new {
            // Only a series that exists can be invalidated.
            all.push((self.series.times[0], Reading::MISSING));
        } else if all.is_empty() && self.adds_metadata {
            all.extend(self.stored_sample);
        }
        let (times, readings): (Vec<_>, _) = all.into_iter().unzip();
        (!times.is_empty()).then(|| Upload {
            name: self.series.name.clone(),
            metadata: self.series.metadata.clone(),
            times,
            readings,
            replace,
        })
    }

    /// Invalidates what an export marks as invalid, and only then sends the raw values, so that they
    /// are never counted. The server skips a missing reading there, so no raw value is erased.
    pub(super) async fn invalidate(&self, replace: bool, client: &Client) -> Result<()> {
        let FileSeries { name, metadata, invalidated, .. } = &self.series;
        if invalidated.is_empty() {
            return Ok(());
        }
        let differences = self.differences(replace).into_iter();
        let (times, raw): (Vec<_>, Vec<_>) =
            differences.filter(|(time, _)| invalidated.contains_key(time)).unzip();
        let stamps = client.get_series(name).await?.metadata.and_then(|it| it.stamps);
        let lag = i128::from(stamps == Some(Stamps::End));
        // A range must hold no reading but those that it is made for.
        let all = self.series.times.iter().chain(&self.stored_times);
        let others: BTreeSet<_> = all.filter(|time| times.binary_search(time).is_err()).collect();
        let is_one_run = |a: &Time, b: &Time| {
            invalidated[a].1 == invalidated[b].1 && others.range::<&Time, _>(a..b).next().is_none()
        };
        for run in times.chunk_by(is_one_run) {
            let bound = |time: Time, by| Time::from_nanos(i128::from(time.nanos()) + by - lag).ok();
            let range = TimeRange { start: bound(run[0], 0), end: bound(run[run.len() - 1], 1) };
            let (operation, reason) =
                (Operation::Invalidate(range), invalidated[&run[0]].1.clone());
            client.upkeep(name, &Upkeep { operation, reason, dry_run: false }).await?;
        }
        let replaces_placeholder = self.is_new && times.len() == self.series.times.len();
        client.append_timed(name, metadata, &times, &raw, replace || replaces_placeholder).await
    }
}

/// A range that holds all these times, whichever end of an interval they mark.
fn around(times: &[Time], blanks: &[Time]) -> TimeRange {
    let beside = |time: Option<&Time>, by| Time::from_nanos(i128::from(time?.nanos()) + by).ok();
    TimeRange {
        start: beside(times.first().into_iter().chain(blanks.first()).min(), -1),
        end: beside(times.last().into_iter().chain(blanks.last()).max(), 1),
    }
}
