//! Descriptions of stored series.

use super::{
    encodable_times, encode_time, encode_times, encode_values, invalid, parse_time, parse_times,
    parse_values, proto, refuse_in,
    time::{duration_nanos, encode_duration},
};
use crate::model::{Metadata, Result, SeriesInfo, SeriesSlice, Stamps, Step};

pub(crate) fn encode_series(info: SeriesInfo) -> proto::Series {
    proto::Series {
        name: info.name.to_string(),
        id: info.id,
        length: info.len as i64,
        present_count: info.present as i64,
        metadata: info.metadata.as_ref().map(encode_metadata),
        first_time: info.first_time.map(encode_time),
        last_time: info.last_time.map(encode_time),
        invalidated_count: info.invalidated as i64,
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
        invalidated: series.invalidated_count as usize,
    })
}

/// One message, or two if the slice has a gap that is too long for [`encode_times`].
pub(crate) fn encode_slice(slice: &SeriesSlice) -> Vec<proto::ReadSeriesResponse> {
    let (len, is_timed) = (slice.readings.len(), !slice.times.is_empty());
    let cut = if is_timed { encodable_times(&slice.times) } else { len };
    let encode = |part: std::ops::Range<usize>| proto::ReadSeriesResponse {
        first_position: slice.first_position as i64 + part.start as i64,
        times: is_timed.then(|| encode_times(&slice.times[part.clone()])),
        invalidated: (slice.invalidated.iter())
            .map(|(run, reason)| (run.start.max(part.start)..run.end.min(part.end), reason))
            .filter(|(run, _)| !run.is_empty())
            .map(|(run, reason)| proto::InvalidatedValues {
                first_index: (run.start - part.start) as i32,
                count: run.len() as i32,
                reason: reason.to_string(),
            })
            .collect(),
        values: Some(encode_values(&slice.readings[part])),
    };
    [0..cut, cut..len].into_iter().filter(|part| !part.is_empty()).map(encode).collect()
}

pub(crate) fn parse_slice(slice: proto::ReadSeriesResponse) -> Result<SeriesSlice> {
    let readings = parse_values(slice.values.unwrap_or_default(), refuse_in("values"))?;
    let times = slice.times.map_or(Ok(Vec::new()), |times| parse_times(&times, readings.len()))?;
    let invalidated = slice.invalidated.into_iter().map(|run| {
        let first = run.first_index.max(0) as usize;
        (first..first + run.count.max(0) as usize, run.reason.into())
    });
    let first_position = slice.first_position as u64;
    Ok(SeriesSlice { first_position, readings, times, invalidated: invalidated.collect() })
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
