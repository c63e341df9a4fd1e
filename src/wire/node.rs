//! The messages that only the nodes of a cluster send each other.

use super::{encode_metadata, invalid, parse_metadata, proto};
use crate::model::{Decimal, ForwardedBatch, ForwardedSeries, Reading, Result, Time};

pub(crate) fn encode_put(batch: ForwardedBatch) -> proto::PutRequest {
    let encode = |series: ForwardedSeries| proto::PutSeries {
        declared: Some(proto::DeclaredSeries {
            name: series.name,
            metadata: series.metadata.as_deref().map(encode_metadata),
            replace: series.replace,
        }),
        defaults: series.defaults.as_deref().map(encode_metadata),
        reading_count: series.reading_count as u32,
    };
    proto::PutRequest {
        series: batch.series.into_iter().map(encode).collect(),
        times: batch.times.into_iter().map(Time::nanos).collect(),
        readings: batch.readings.into_iter().map(bytemuck::cast).collect(),
    }
}

pub(crate) fn parse_put(request: proto::PutRequest) -> Result<ForwardedBatch> {
    let count: usize = request.series.iter().map(|series| series.reading_count as usize).sum();
    if [request.times.len(), request.readings.len()] != [count; 2] {
        return Err(invalid("the series, the times and the readings do not add up"));
    }
    let metadata = |it: Option<proto::Metadata>| it.map(|it| parse_metadata(&it).map(Into::into));
    let series = |series: proto::PutSeries| {
        let declared = series.declared.unwrap_or_default();
        Ok(ForwardedSeries {
            name: declared.name,
            metadata: metadata(declared.metadata).transpose()?,
            replace: declared.replace,
            defaults: metadata(series.defaults).transpose()?,
            reading_count: series.reading_count as usize,
        })
    };
    let reading = |nanos: i64| match nanos {
        i64::MIN => Ok(Reading::MISSING),
        _ => Decimal::from_scaled(nanos, 9).map(Reading::from),
    };
    let time = |nanos: i64| Time::from_nanos(nanos.into());
    Ok(ForwardedBatch {
        series: request.series.into_iter().map(series).collect::<Result<_>>()?,
        times: request.times.into_iter().map(time).collect::<Result<_>>()?,
        readings: request.readings.into_iter().map(reading).collect::<Result<_>>()?,
    })
}
