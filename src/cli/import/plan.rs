//! Compares a series from files with the stored one of its name.

use crate::{
    cli::files::Upload,
    client::Client,
    import::FileSeries,
    model::{Error, Reading, Reason, Result, Time, TimeRange},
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
        self.adds_metadata = merged != stored;
        let blanks = series.blanks();
        let mut is_stored = vec![false; series.times.len()];
        let mut pieces =
            client.read_series(&series.name, Some(around(&series.times, &blanks))).await?;
        while let Some(piece) = pieces.next().await? {
            for (time, stored) in piece.times.into_iter().zip(piece.readings) {
                if let Ok(index) = series.times.binary_search(&time) {
                    is_stored[index] = true;
                    let new = series.readings[index];
                    self.changed.extend((new != stored).then_some(ChangedValue {
                        time,
                        stored,
                        new,
                    }));
                } else if !stored.is_missing() && blanks.binary_search(&time).is_ok() {
                    self.blanked.push(time);
                }
            }
        }
        self.added.retain(|&index| !is_stored[index]);
        Ok(())
    }

    /// Only what differs is sent. Without `replace` the server still refuses a value that another
    /// writer has stored since the comparison.
    pub(super) fn upload(&self, replace: bool) -> Option<Upload> {
        let FileSeries { name, metadata, times, readings, .. } = &self.series;
        let mut all: Vec<_> =
            self.added.iter().map(|&index| (times[index], readings[index])).collect();
        if replace {
            all.extend(self.changed.iter().map(|change| (change.time, change.new)));
            all.extend(self.blanked.iter().map(|&time| (time, Reading::MISSING)));
            all.sort_unstable_by_key(|&(time, _)| time);
        }
        if all.is_empty() && self.adds_metadata {
            all.push((times[0], readings[0]));
        }
        let (times, readings): (Vec<_>, _) = all.into_iter().unzip();
        (!times.is_empty()).then(|| Upload {
            name: name.clone(),
            metadata: metadata.clone(),
            times,
            readings,
            replace,
        })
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
