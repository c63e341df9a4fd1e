//! Every series as of one moment.

use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};

use super::{Api, Caller, series::paced};
use crate::{
    budget::{Account, MemoryClass},
    model::{Error, Reason, Record, Result, quoted},
    series::{Recovery, Stored},
    store::{self, Snapshot},
};

/// A piece of a backup ends with the record that takes it past this.
const PIECE_BYTES: usize = 256 << 10;

type Records = Box<dyn Iterator<Item = Record> + Send>;

impl Api {
    /// Whole records, and their storage format, which is at most `newest`.
    ///
    /// It is made from snapshots in memory if they are all there, and then needs no disk space.
    /// Otherwise it reads the store, one series at a time.
    pub(crate) async fn backup(
        &self,
        caller: Caller,
        newest: u32,
    ) -> Result<(u32, impl Stream<Item = Result<Vec<u8>>> + use<>)> {
        caller.check_admin_of_all()?;
        let (needed, snapshot_bytes, series) = match self.actor.everything().await? {
            Some(all) => {
                all.iter().try_for_each(|stored| check_format(stored, newest))?;
                let needed = match all.iter().any(|stored| stored.series.has_history()) {
                    true => store::FORMAT_VERSION,
                    false => store::FIRST_FORMAT_VERSION,
                };
                let series = all.into_iter().map(|it| Ok(Box::new(it.into_records()) as Records));
                (needed, caller.all_series_bytes(), stream::iter(series).boxed())
            }
            None => {
                let loader = self.actor.loader().await?;
                let snapshot = blocking(move || loader.snapshot()).await?;
                (snapshot.format(), 0, stored_series(snapshot, caller.account().clone(), newest))
            }
        };
        if needed > newest {
            tracing::warn!("a backup in format 1 has every reading, but no history of corrections");
        }
        let version = needed.min(newest);
        Ok((version, paced(caller, snapshot_bytes, pieces(series, version))))
    }
}

/// Corrections and metadata that a write fills in are as old as format 1, whose backups never had
/// a record of them. A client of that format that does no more than these still gets its backup.
fn check_format(stored: &Stored, newest: u32) -> Result<()> {
    if newest >= store::FORMAT_VERSION || !stored.series.has_operations() {
        return Ok(());
    }
    let message = format!(
        "a backup in format {newest} would lose the invalidations or the history of {}; \
         use a newer exceed, which writes format {}",
        quoted(stored.name.as_str()),
        store::FORMAT_VERSION
    );
    Err(Error::new(Reason::FormatTooOld, message))
}

/// Each series is rebuilt, so that nothing that was corrected, trimmed or deleted is in the backup.
fn stored_series(
    snapshot: Box<dyn Snapshot>,
    account: Account,
    newest: u32,
) -> BoxStream<'static, Result<Records>> {
    let series = stream::try_unfold(snapshot, move |mut snapshot| {
        let mut memory = account.empty(MemoryClass::Retained);
        blocking(move || {
            loop {
                let mut recovery = Recovery::default();
                let apply = &mut |record| recovery.apply(record);
                if !store::coalesced(apply, |sink| snapshot.next_series(sink))? {
                    return Ok(None);
                }
                let Some(stored) = recovery.into_series().next() else { continue };
                check_format(&stored, newest)?;
                memory.resize(stored.bytes());
                let records = stored.into_records().inspect(move |_| {
                    let _until_the_last_record = &memory;
                });
                return Ok(Some((Box::new(records) as Records, snapshot)));
            }
        })
    });
    series.boxed()
}

/// There is at least one, which tells the format.
fn pieces(
    series: BoxStream<'static, Result<Records>>,
    version: u32,
) -> impl Stream<Item = Result<Vec<u8>>> {
    stream::try_unfold(Some((series, None::<Records>)), move |state| async move {
        let Some((mut series, mut records)) = state else { return Ok(None) };
        let mut piece = Vec::new();
        while piece.len() < PIECE_BYTES {
            match records.as_mut().and_then(Iterator::next) {
                Some(record) if store::version_of(&record) > version => {}
                Some(record) => store::encode(&record, &mut piece),
                None => {
                    drop(records);
                    let Some(next) = series.next().await else { return Ok(Some((piece, None))) };
                    records = Some(next?);
                }
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(Some((piece, Some((series, records)))))
    })
}

async fn blocking<T: Send + 'static>(
    read: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let failed = |_| Error::new(Reason::Internal, "the backup failed; see the server's log");
    tokio::task::spawn_blocking(read).await.map_err(failed)?
}
