//! Describing, reading back, deleting and backing up stored series.

use tonic::Streaming;

use super::Client;
use crate::{
    model::{Error, Reason, Result, SeriesInfo, SeriesName, SeriesSlice, TimeRange},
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

    /// Without a range, the whole series.
    pub(crate) async fn read_series(
        &self,
        series: &SeriesName,
        range: Option<TimeRange>,
    ) -> Result<Slices> {
        let part = range.map(|range| {
            proto::read_series_request::Part::TimeRange(wire::encode_time_range(range))
        });
        let request = proto::ReadSeriesRequest { series: series.to_string(), part };
        Ok(Slices(self.stub().read_series(request).await.map_err(Error::from_status)?.into_inner()))
    }

    pub(crate) async fn delete_series(&self, series: &SeriesName) -> Result<()> {
        let request = proto::DeleteSeriesRequest { series: series.to_string() };
        self.stub().delete_series(request).await.map(drop).map_err(Error::from_status)
    }

    pub(crate) async fn backup(&self) -> Result<Backup> {
        let response = self.stub().backup(proto::BackupRequest {}).await;
        Ok(Backup(response.map_err(Error::from_status)?.into_inner()))
    }
}
