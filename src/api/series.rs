//! Adding to a stored series, describing it, reading it back and deleting it.

use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::{Api, Caller, tokens::Right};
use crate::{
    actor::BatchResult,
    model::{
        Burst, Extent, Metadata, Open, Reply, Request, Result, SeriesInfo, SeriesName, SeriesSlice,
        SessionOptions, limits,
    },
    series::Stored,
};

/// The memory that it takes to make and encode a slice of a series, or a piece of a backup.
const PIECE_MEMORY_BYTES: usize = 48 * limits::READINGS_PER_SLICE;

impl Api {
    /// Returns the series' length once the burst is on disk.
    pub(crate) async fn append(&self, caller: &Caller, open: Open, burst: Burst) -> Result<usize> {
        let Open { series: name, options, .. } = open;
        caller.check_write(&name, &options)?;
        let describes = burst.readings.is_empty()
            && options.metadata.as_deref().is_some_and(|it| *it != Metadata::default());
        let request = if describes { Request::Describe } else { Request::Burst(burst.into()) };
        let result = self.write(caller, name, options, vec![request, Request::Length]).await;
        match (result.error, result.replies.answer(&mut 0).first()) {
            (None, Some(&Reply::Opened { len, .. })) => Ok(len),
            (Some(error), _) => Err(error.without_request()),
            (None, _) => unreachable!("the length comes before the ack"),
        }
    }

    pub(crate) async fn get(&self, caller: &Caller, name: SeriesName) -> Result<SeriesInfo> {
        caller.check(Right::Read, &name)?;
        Ok(self.actor.summary(name).await?.info())
    }

    /// Without an extent, the whole series. With `raw`, invalidated readings have their values.
    pub(crate) async fn read(
        &self,
        caller: Caller,
        name: SeriesName,
        extent: Option<Extent>,
        raw: bool,
    ) -> Result<impl Stream<Item = Result<SeriesSlice>> + use<>> {
        let series = self.snapshot(&caller, name).await?.series;
        let range = extent.map_or(Ok(0..series.len()), |extent| series.indexes(&extent))?;
        let bytes = series.heap_bytes();
        let slices = range.clone().step_by(limits::READINGS_PER_SLICE).map(move |start| {
            series.slice(start..range.end.min(start + limits::READINGS_PER_SLICE), raw)
        });
        Ok(paced(caller, bytes, stream::iter(slices).map(Ok)))
    }

    /// Returns once the deletion is on disk.
    pub(crate) async fn delete(&self, caller: &Caller, name: SeriesName) -> Result<()> {
        caller.check(Right::Admin, &name)?;
        self.actor.delete(name.clone(), caller.take_request_memory()).await?;
        tracing::info!(series = name.as_str(), "deleted");
        Ok(())
    }

    /// Returns once what the requests changed is on disk.
    pub(super) async fn write(
        &self,
        caller: &Caller,
        name: SeriesName,
        options: SessionOptions,
        requests: Vec<Request>,
    ) -> BatchResult {
        let options = SessionOptions { author: caller.author(&name), ..options };
        self.actor.write(name, options, requests, caller.take_request_memory()).await
    }

    /// The committed version of a series.
    pub(super) async fn snapshot(&self, caller: &Caller, name: SeriesName) -> Result<Stored> {
        caller.check(Right::Read, &name)?;
        self.actor.snapshot(name).await
    }
}

/// Makes each piece only when the caller's share of the memory has room for it. A piece that is not
/// sent yet counts in that share, so a caller who does not read soon gets no more.
pub(super) fn paced<T: Send + 'static>(
    caller: Caller,
    snapshot_bytes: usize,
    pieces: impl Stream<Item = Result<T>> + Send + 'static,
) -> impl Stream<Item = Result<T>> {
    let paced =
        stream::try_unfold((Box::pin(pieces), caller.clone()), |(mut pieces, caller)| async {
            let _memory = caller.reserve(PIECE_MEMORY_BYTES).await?;
            Ok(pieces.try_next().await?.map(|piece| (piece, (pieces, caller))))
        });
    caller.until_cancelled(snapshot_bytes, paced)
}
