//! Describing, reading back, looking after, deleting and backing up stored series.

use tonic::Streaming;

use super::Client;
use crate::{
    model::{
        Error, HistoryEntry, Operation, Reason, Result, SeriesInfo, SeriesName, SeriesSlice,
        TimeRange, Upkeep,
    },
    wire::{self, proto},
};

/// The responses of `ReadSeries`.
pub(crate) struct Slices(Streaming<proto::ReadSeriesResponse>);

impl Slices {
    pub(crate) async fn next(&mut self) -> Result<Option<SeriesSlice>> {
        self.0.message().await.map_err(Error::from_status)?.map(wire::parse_slice).transpose()
    }
}

pub(crate) struct Backup(Streaming<proto::BackupResponse>);

impl Backup {
    /// The version of the storage format, and whole records in it.
    pub(crate) async fn next(&mut self) -> Result<Option<(u32, Vec<u8>)>> {
        let piece = self.0.message().await.map_err(Error::from_status)?;
        Ok(piece.map(|piece| (piece.format_version as u32, piece.records)))
    }
}

impl Client {
    pub(crate) async fn get_series(&self, series: &SeriesName) -> Result<SeriesInfo> {
        let request = proto::GetSeriesRequest { series: series.to_string() };
        let response = self.stub().get_series(request).await.map_err(Error::from_status)?;
        let series = response.into_inner().series;
        wire::parse_series(series.ok_or_else(|| Error::new(Reason::Internal, "an empty response"))?)
    }

    /// Every series that matches `pattern`, in the order of their names.
    pub(crate) async fn list_series(&self, pattern: &str) -> Result<Vec<SeriesInfo>> {
        let (mut all, mut page_token) = (Vec::new(), String::new());
        loop {
            let request =
                proto::ListSeriesRequest { pattern: pattern.into(), page_size: 0, page_token };
            let page =
                self.stub().list_series(request).await.map_err(Error::from_status)?.into_inner();
            for series in page.series {
                all.push(wire::parse_series(series)?);
            }
            if page.next_page_token.is_empty() {
                return Ok(all);
            }
            page_token = page.next_page_token;
        }
    }

    /// The raw readings. Without a range, the whole series.
    pub(crate) async fn read_series(
        &self,
        series: &SeriesName,
        range: Option<TimeRange>,
    ) -> Result<Slices> {
        let part = range.map(|range| {
            proto::read_series_request::Part::TimeRange(wire::encode_time_range(range))
        });
        let request = proto::ReadSeriesRequest { series: series.to_string(), part, raw: true };
        Ok(Slices(self.stub().read_series(request).await.map_err(Error::from_status)?.into_inner()))
    }

    pub(crate) async fn delete_series(&self, series: &SeriesName) -> Result<()> {
        let request = proto::DeleteSeriesRequest { series: series.to_string() };
        self.stub().delete_series(request).await.map(drop).map_err(Error::from_status)
    }

    /// Returns how many readings it changed.
    pub(crate) async fn upkeep(&self, series: &SeriesName, upkeep: &Upkeep) -> Result<usize> {
        let (series, reason) = (series.to_string(), upkeep.reason.to_string());
        let (mut stub, dry_run) = (self.stub(), upkeep.dry_run);
        let count = match &upkeep.operation {
            operation @ (Operation::Invalidate(range) | Operation::Undo(range)) => {
                let time_range = Some(wire::encode_time_range(*range));
                let undo = matches!(operation, Operation::Undo(_));
                let request =
                    proto::InvalidateRequest { series, time_range, reason, undo, dry_run };
                stub.invalidate(request).await.map(|it| it.into_inner().reading_count)
            }
            Operation::Trim(before) => {
                let before = Some(wire::encode_time(*before));
                let request = proto::TrimSeriesRequest { series, before, reason, dry_run };
                stub.trim_series(request).await.map(|it| it.into_inner().reading_count)
            }
            Operation::Set(metadata, fields) => {
                let unset = fields.iter().filter(|field| field.text(metadata).is_none());
                let unset = unset.map(|field| field.as_str().to_owned()).collect();
                let metadata = Some(wire::encode_metadata(metadata));
                let request = proto::SetMetadataRequest { series, metadata, unset, reason };
                stub.set_metadata(request).await.map(|_| 0)
            }
        };
        Ok(count.map_err(Error::from_status)? as usize)
    }

    /// Oldest first.
    pub(crate) async fn read_history(&self, series: &SeriesName) -> Result<Vec<HistoryEntry>> {
        let request = proto::ReadHistoryRequest { series: series.to_string() };
        let response = self.stub().read_history(request).await.map_err(Error::from_status)?;
        let (mut pieces, mut entries) = (response.into_inner(), Vec::new());
        while let Some(piece) = pieces.message().await.map_err(Error::from_status)? {
            entries.extend(piece.entries);
        }
        entries.into_iter().map(wire::parse_history_entry).collect()
    }

    /// `newest` is the newest storage format that the caller can read.
    pub(crate) async fn backup(&self, newest: u32) -> Result<Backup> {
        let request = proto::BackupRequest { max_format_version: newest as i32 };
        let response = self.stub().backup(request).await;
        Ok(Backup(response.map_err(Error::from_status)?.into_inner()))
    }
}
