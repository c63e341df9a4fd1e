//! The calls that describe, read back, delete and back up stored series.

use std::ops::Range;

use super::{Pieces, Right, Rights, Service};
use crate::{
    model::{Extent, Pattern, Position, Result, SeriesName, limits},
    series::{Series, Stored},
    store,
    wire::{self, SeriesInfo, invalid, proto},
};

/// A piece of a backup ends with the record that takes it past this.
const BACKUP_PIECE_BYTES: usize = 256 << 10;

fn describe(stored: &Stored) -> proto::Series {
    let series = &stored.series;
    let time_at = |at: usize| series.times(at..at + 1).first().copied();
    wire::encode_series(SeriesInfo {
        name: stored.name.clone(),
        id: stored.id.to_string(),
        len: series.len(),
        present: series.present(),
        metadata: series.metadata().cloned(),
        first_time: time_at(0),
        last_time: time_at(series.len() - 1),
    })
}

pub(super) async fn get(
    service: &Service,
    rights: &Rights,
    request: &proto::GetSeriesRequest,
) -> Result<proto::GetSeriesResponse> {
    let stored = service.actor.snapshot(rights.series(Right::Read, &request.series)?).await?;
    Ok(proto::GetSeriesResponse { series: Some(describe(&stored)) })
}

pub(super) async fn list(
    service: &Service,
    rights: Rights,
    request: &proto::ListSeriesRequest,
) -> Result<proto::ListSeriesResponse> {
    let pattern = match request.pattern.as_str() {
        "" => Pattern::everything(),
        pattern => pattern.parse()?,
    };
    let size = match usize::try_from(request.page_size) {
        Ok(0) => limits::DEFAULT_PAGE_SERIES,
        Ok(size) => size.min(limits::PAGE_SERIES),
        Err(_) => return Err(invalid("page_size must not be negative")),
    };
    let after = match request.page_token.as_str() {
        "" => None,
        token => {
            Some(token.parse().map_err(|_| invalid("the page token is not from this server"))?)
        }
    };
    let (page, more) = service.readable(&rights, &pattern, after, size).await?;
    // The token is a name, so it must be one that the caller may see.
    let last = page.last().filter(|_| more);
    Ok(proto::ListSeriesResponse {
        next_page_token: last.map(|stored| stored.name.to_string()).unwrap_or_default(),
        series: page.iter().map(describe).collect(),
    })
}

impl Service {
    /// The first `size` series after `after` that match and that the caller may read, in order,
    /// and whether there may be more. The actor is asked in small steps.
    pub(super) async fn readable(
        &self,
        rights: &Rights,
        pattern: &Pattern,
        mut after: Option<SeriesName>,
        size: usize,
    ) -> Result<(Vec<Stored>, bool)> {
        let mut found = Vec::new();
        loop {
            let rights = rights.clone();
            let allowed = move |name: &SeriesName| rights.allow(Right::Read, name);
            let (page, next) =
                self.actor.page(pattern.clone(), allowed, after, size - found.len()).await?;
            found.extend(page);
            if next.is_none() || found.len() == size {
                return Ok((found, next.is_some()));
            }
            after = next;
        }
    }
}

pub(super) async fn read(
    service: &Service,
    rights: &Rights,
    request: proto::ReadSeriesRequest,
) -> Result<Pieces<proto::ReadSeriesResponse>> {
    use proto::read_series_request::Part;
    let series = service.actor.snapshot(rights.series(Right::Read, &request.series)?).await?.series;
    let mut left = series.indexes(&match request.part {
        None => Extent::Indexes(0..series.len()),
        Some(Part::Range(range)) => {
            Extent::Indexes(Position::range(range.first_position, range.last_position)?)
        }
        Some(Part::TimeRange(range)) => Extent::Times(wire::parse_time_range(range)?),
    })?;
    Ok(service.pieces(|outlet| async move {
        while !left.is_empty() {
            outlet.send(next_piece(&series, &mut left)).await;
        }
        Ok(())
    }))
}

/// Takes a piece off the front of `left`.
fn next_piece(series: &Series, left: &mut Range<usize>) -> proto::ReadSeriesResponse {
    let mut range = left.start..left.end.min(left.start + limits::READINGS_PER_PIECE);
    let mut times = series.metadata().map(|_| series.times(range.clone()));
    if let Some(times) = &mut times {
        times.truncate(wire::encodable_times(times));
        range.end = range.start + times.len();
    }
    left.start = range.end;
    proto::ReadSeriesResponse {
        first_position: range.start as i64 + 1,
        values: Some(wire::encode_values(&series.readings(range))),
        times: times.as_deref().map(wire::encode_times),
    }
}

pub(super) async fn delete(
    service: &Service,
    rights: &Rights,
    request: &proto::DeleteSeriesRequest,
) -> Result<proto::DeleteSeriesResponse> {
    let name = rights.series(Right::Admin, &request.series)?;
    service.actor.delete(name.clone()).await?;
    tracing::info!(series = name.as_str(), "deleted");
    Ok(proto::DeleteSeriesResponse {})
}

/// Made from snapshots in memory, so it needs no disk space and holds up no commit.
pub(super) async fn backup(
    service: &Service,
    rights: &Rights,
) -> Result<Pieces<proto::BackupResponse>> {
    rights.check_admin_of_all()?;
    let everything = service.actor.everything().await?;
    Ok(service.pieces(|outlet| async move {
        let piece = |records| proto::BackupResponse {
            format_version: store::FORMAT_VERSION as i32,
            records,
        };
        let mut records = Vec::new();
        for record in everything.into_iter().flat_map(Stored::into_records) {
            store::encode(&record, &mut records);
            if records.len() >= BACKUP_PIECE_BYTES {
                outlet.send(piece(std::mem::take(&mut records))).await;
            }
            tokio::task::coop::consume_budget().await;
        }
        outlet.send(piece(records)).await;
        Ok(())
    }))
}
