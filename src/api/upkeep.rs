//! Invalidating and trimming readings, correcting metadata, and the history of all that.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::{Api, Caller, series::paced, tokens::Right};
use crate::model::{
    Error, HistoryEntry, Operation, Reason, Reply, Request, Result, Selection, SeriesName,
    SessionOptions, Stamps, Time, TimeRange, Upkeep,
};

/// With the longest texts, this many entries take about 600 KB.
const ENTRIES_PER_PIECE: usize = 256;

impl Api {
    /// Returns how many readings it changed, once that is on disk.
    pub(crate) async fn upkeep(
        &self,
        caller: &Caller,
        name: SeriesName,
        upkeep: Upkeep,
    ) -> Result<usize> {
        let (right, done) = match upkeep.operation {
            Operation::Invalidate(_) if upkeep.reason.is_empty() && !upkeep.dry_run => {
                return Err(Error::new(Reason::InvalidRequest, "an invalidation needs a reason"));
            }
            Operation::Invalidate(_) => (Right::Write, "invalidated"),
            Operation::Undo(_) => (Right::Write, "restored"),
            Operation::Set(..) => (Right::Admin, "set metadata"),
            Operation::Trim(_) => (Right::Admin, "trimmed"),
        };
        caller.check(right, &name)?;
        let (dry_run, requests) = (upkeep.dry_run, vec![Request::Upkeep(upkeep.into())]);
        let result = self.write(caller, name.clone(), SessionOptions::default(), requests).await;
        match (result.error, result.replies.answer(&mut 0).first()) {
            (Some(error), _) if error.reason() == Reason::SeriesNotFound => Err(name.not_found()),
            (Some(error), _) => Err(error.without_request()),
            (None, Some(&Reply::Changed { reading_count })) => {
                if !dry_run {
                    let token = Some(&**caller.name()).filter(|name| !name.is_empty());
                    tracing::info!(series = name.as_str(), token, reading_count, "{done}");
                }
                Ok(reading_count)
            }
            (None, _) => unreachable!("a request that is not refused has its reply"),
        }
    }

    /// Those in force, ascending, each with its reason. The bounds are as `invalidate` takes them.
    pub(crate) async fn invalidated_ranges(
        &self,
        caller: &Caller,
        name: SeriesName,
    ) -> Result<Vec<(TimeRange, Arc<str>)>> {
        let found =
            self.select(caller, Selection::Names(vec![name]), false).await?.try_concat().await?;
        let series = &found[0].series;
        let shift = series.metadata().is_some_and(|it| it.stamps == Some(Stamps::End));
        // An open end is out of a time's range.
        let bound = |stamp: i64| Time::from_nanos(i128::from(stamp) - i128::from(shift)).ok();
        let ranges = series.invalidations().iter().map(|it| {
            let (start, end) = (bound(it.stamps.start), bound(it.stamps.end));
            (TimeRange { start, end }, it.reason.clone())
        });
        Ok(ranges.collect())
    }

    /// Oldest first, in pieces.
    pub(crate) async fn history(
        &self,
        caller: Caller,
        name: SeriesName,
    ) -> Result<impl Stream<Item = Result<Vec<Arc<HistoryEntry>>>> + use<>> {
        let entries = self.snapshot(&caller, name).await?.series.history();
        Ok(paced(caller, 0, stream::iter(entries).chunks(ENTRIES_PER_PIECE).map(Ok)))
    }
}
