//! Adding to stored series, describing them, reading them back, deleting them and backing them up.

use std::pin::pin;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::{Api, Caller, tokens::Right};
use crate::{
    actor::BatchResult,
    model::{
        Burst, Error, Extent, Metadata, Open, Pattern, Reason, Reply, Request, Result, SeriesInfo,
        SeriesName, SeriesSlice, SessionOptions, limits, quoted,
    },
    series::Stored,
    store,
};

/// A piece of a backup ends with the record that takes it past this.
const BACKUP_PIECE_BYTES: usize = 256 << 10;
/// The memory that it takes to make and encode such a piece, or a slice of a series.
const PIECE_MEMORY_BYTES: usize = 48 * limits::READINGS_PER_SLICE;
/// The same for the description of one series.
const INFO_MEMORY_BYTES: usize = 1 << 10;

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
        Ok(self.snapshot(caller, name).await?.info())
    }

    /// Up to `size` of the series after `after` that the caller may read, and whether there
    /// are more.
    pub(crate) async fn list(
        &self,
        caller: &Caller,
        pattern: Pattern,
        after: Option<SeriesName>,
        size: usize,
    ) -> Result<(Vec<SeriesInfo>, bool)> {
        let size = size.min(limits::PAGE_SERIES);
        let _memory = caller.reserve(size * INFO_MEMORY_BYTES).await?;
        let (mut pages, mut found) =
            (pin!(self.scan(caller, pattern, after, size + 1)), Vec::new());
        while found.len() <= size
            && let Some(page) = pages.try_next().await?
        {
            found.extend(page);
        }
        Ok((found.iter().take(size).map(Stored::info).collect(), found.len() > size))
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
        Ok(paced(caller, bytes, stream::iter(slices)))
    }

    /// Returns once the deletion is on disk.
    pub(crate) async fn delete(&self, caller: &Caller, name: SeriesName) -> Result<()> {
        caller.check(Right::Admin, &name)?;
        self.actor.delete(name.clone(), caller.take_request_memory()).await?;
        tracing::info!(series = name.as_str(), "deleted");
        Ok(())
    }

    /// Every series as of one moment, as whole records, and their storage format, which is at most
    /// `newest`. It is made from snapshots in memory, so it needs no disk space and delays no commit.
    pub(crate) async fn backup(
        &self,
        caller: Caller,
        newest: u32,
    ) -> Result<(u32, impl Stream<Item = Result<Vec<u8>>> + use<>)> {
        caller.check_admin_of_all()?;
        let all = self.actor.everything().await?;
        let version = backup_format(&all, newest)?;
        let records = all.into_iter().flat_map(Stored::into_records);
        let records = records.filter(move |record| store::version_of(record) <= version);
        let pieces = stream::unfold(Some(records), |records| async move {
            let (mut records, mut piece) = (records?, Vec::new());
            while piece.len() < BACKUP_PIECE_BYTES {
                let Some(record) = records.next() else { return Some((piece, None)) };
                store::encode(&record, &mut piece);
                tokio::task::coop::consume_budget().await;
            }
            Some((piece, Some(records)))
        });
        Ok((version, paced(caller.clone(), caller.all_series_bytes(), pieces)))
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

    /// The series after `after` that match and that the caller may read, in order, in pages of at
    /// most `size`.
    pub(super) fn scan(
        &self,
        caller: &Caller,
        pattern: Pattern,
        after: Option<SeriesName>,
        size: usize,
    ) -> impl Stream<Item = Result<Vec<Stored>>> + use<> {
        let (actor, caller) = (self.actor.clone(), caller.clone());
        stream::try_unfold(Some(after), move |cursor| {
            let (actor, caller, pattern) = (actor.clone(), caller.clone(), pattern.clone());
            async move {
                let Some(after) = cursor else { return Ok(None) };
                let readable = move |name: &SeriesName| caller.may(Right::Read, name.as_str());
                let (page, next) = actor.page(pattern, readable, after, size).await?;
                Ok(Some((page, next.map(Some))))
            }
        })
    }
}

/// The oldest format that holds `all`, unless that is after `newest`.
///
/// Corrections and metadata that a write fills in are as old as format 1, whose backups never had
/// a record of them. A client of that format that does no more than these still gets its backup.
fn backup_format(all: &[Stored], newest: u32) -> Result<u32> {
    if !all.iter().any(|stored| stored.series.has_history()) {
        return Ok(store::FIRST_FORMAT_VERSION);
    } else if newest >= store::FORMAT_VERSION {
        return Ok(store::FORMAT_VERSION);
    }
    if let Some(Stored { name, .. }) = all.iter().find(|stored| stored.series.has_operations()) {
        let message = format!(
            "a backup in format {newest} would lose the invalidations or the history of {}; \
             use a newer exceed, which writes format {}",
            quoted(name.as_str()),
            store::FORMAT_VERSION
        );
        return Err(Error::new(Reason::FormatTooOld, message));
    }
    tracing::warn!("a backup in format 1 has every reading, but no history of corrections");
    Ok(store::FIRST_FORMAT_VERSION)
}

/// Makes each piece only when the caller's share of the memory has room for it. A piece that is not
/// sent yet counts in that share, so a caller who does not read soon gets no more.
pub(super) fn paced<T: Send + 'static>(
    caller: Caller,
    snapshot_bytes: usize,
    pieces: impl Stream<Item = T> + Send + 'static,
) -> impl Stream<Item = Result<T>> {
    let paced =
        stream::try_unfold((Box::pin(pieces), caller.clone()), |(mut pieces, caller)| async {
            let _memory = caller.reserve(PIECE_MEMORY_BYTES).await?;
            Ok(pieces.next().await.map(|piece| (piece, (pieces, caller))))
        });
    caller.until_cancelled(snapshot_bytes, paced)
}
