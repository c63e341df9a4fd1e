//! Descriptions of stored series.

use super::{
    encode_time, invalid, parse_time, proto,
    time::{duration_nanos, encode_duration},
};
use crate::model::{Metadata, Result, SeriesName, Stamps, Step, Time};

/// What is known of a stored series without reading it.
#[derive(Clone, Debug)]
pub(crate) struct SeriesInfo {
    pub(crate) name: SeriesName,
    pub(crate) id: String,
    pub(crate) len: usize,
    pub(crate) present: usize,
    /// `Some` exactly when the series is timed.
    pub(crate) metadata: Option<Metadata>,
    pub(crate) first_time: Option<Time>,
    pub(crate) last_time: Option<Time>,
}

pub(crate) fn encode_series(info: SeriesInfo) -> proto::Series {
    proto::Series {
        name: info.name.to_string(),
        id: info.id,
        length: info.len as i64,
        present_count: info.present as i64,
        metadata: info.metadata.as_ref().map(encode_metadata),
        first_time: info.first_time.map(encode_time),
        last_time: info.last_time.map(encode_time),
    }
}

pub(crate) fn parse_series(series: proto::Series) -> Result<SeriesInfo> {
    Ok(SeriesInfo {
        name: series.name.parse()?,
        id: series.id,
        len: series.length as usize,
        present: series.present_count as usize,
        metadata: series.metadata.as_ref().map(parse_metadata).transpose()?,
        first_time: series.first_time.map(parse_time).transpose()?,
        last_time: series.last_time.map(parse_time).transpose()?,
    })
}

pub(crate) fn parse_metadata(metadata: &proto::Metadata) -> Result<Metadata> {
    fn set(text: &str) -> Option<&str> {
        Some(text).filter(|text| !text.is_empty())
    }
    Ok(Metadata {
        station: set(&metadata.station).map(Metadata::check_station).transpose()?,
        pollutant: set(&metadata.pollutant).map(str::parse).transpose()?,
        unit: set(&metadata.unit).map(str::parse).transpose()?,
        step: metadata.step.map(|step| Step::from_nanos(duration_nanos(step))).transpose()?,
        zone: set(&metadata.zone).map(str::parse).transpose()?,
        stamps: match proto::Stamps::try_from(metadata.stamps) {
            Ok(proto::Stamps::Unspecified) => None,
            Ok(proto::Stamps::Start) => Some(Stamps::Start),
            Ok(proto::Stamps::End) => Some(Stamps::End),
            Err(_) => return Err(invalid(format!("unknown stamps {}", metadata.stamps))),
        },
    })
}

pub(crate) fn encode_metadata(metadata: &Metadata) -> proto::Metadata {
    fn text(field: &Option<impl ToString>) -> String {
        field.as_ref().map(ToString::to_string).unwrap_or_default()
    }
    let stamps = match metadata.stamps {
        None => proto::Stamps::Unspecified,
        Some(Stamps::Start) => proto::Stamps::Start,
        Some(Stamps::End) => proto::Stamps::End,
    };
    proto::Metadata {
        station: text(&metadata.station),
        pollutant: text(&metadata.pollutant),
        unit: text(&metadata.unit),
        step: metadata.step.map(|step| encode_duration(step.nanos().into())),
        zone: text(&metadata.zone),
        stamps: stamps.into(),
    }
}
