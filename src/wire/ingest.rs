//! The messages of a gateway's stream.

use super::{
    encode_time, invalid, parse_metadata, parse_reason, parse_time, parse_values, proto,
    time::each_time,
};
use crate::model::{
    Declaration, Error, IngestAck, IngestBatch, Reading, Rejection, Result, limits,
};

/// Keeps a response well under the 4 MiB that stock clients take.
const REFUSED_PER_MESSAGE: usize = 2_000;

pub(crate) fn parse_ingest(request: proto::IngestRequest) -> Result<IngestBatch> {
    let values = request.values.unwrap_or_default();
    let len = values.text.len() + values.scaled.len();
    limits::check(len, limits::READINGS_PER_INGEST, "values in one message")?;
    let mut unreadable = Vec::new();
    let readings = parse_values(values, |at, error| {
        unreadable.push((at, error));
        Ok(Reading::MISSING)
    })?;
    let (wanted, found) = (readings.len(), request.series_indexes.len());
    if wanted != found {
        return Err(invalid(format!("{wanted} values need as many series_indexes, found {found}")));
    }
    let declare = |series: proto::DeclaredSeries| Declaration {
        metadata: parse_metadata(&series.metadata.unwrap_or_default()),
        name: series.name,
        replace: series.replace,
    };
    Ok(IngestBatch {
        declarations: request.series.into_iter().map(declare).collect(),
        series: request.series_indexes.into_iter().map(|index| index as usize).collect(),
        times: each_time(&request.times.unwrap_or_default(), wanted)?.map(Result::ok).collect(),
        readings,
        unreadable,
    })
}

/// Each response acknowledges only as far as it and those before it have told of every refusal.
pub(crate) fn encode_ingest_ack(ack: IngestAck) -> impl Iterator<Item = proto::IngestResponse> {
    let encode = |rejection: &Rejection| proto::RefusedReading {
        reading_number: rejection.number as i64,
        series: rejection.series.to_string(),
        time: rejection.time.map(encode_time),
        reason: rejection.error.reason().as_str().to_owned(),
        message: rejection.error.message().to_owned(),
    };
    let parts = ack.refused.len().div_ceil(REFUSED_PER_MESSAGE).max(1);
    (0..parts).map(move |part| {
        let rest = &ack.refused[part * REFUSED_PER_MESSAGE..];
        let later = rest.get(REFUSED_PER_MESSAGE);
        proto::IngestResponse {
            reading_count: later.map_or(ack.reading_count, |next| next.number - 1) as i64,
            refused: rest.iter().take(REFUSED_PER_MESSAGE).map(encode).collect(),
        }
    })
}

pub(crate) fn parse_ingest_ack(response: proto::IngestResponse) -> Result<IngestAck> {
    let parse = |refused: proto::RefusedReading| {
        Ok(Rejection {
            number: refused.reading_number as u64,
            series: refused.series.into(),
            time: refused.time.map(parse_time).transpose()?,
            error: Error::new(parse_reason(&refused.reason), refused.message),
        })
    };
    let refused = response.refused.into_iter().map(parse).collect::<Result<_>>()?;
    Ok(IngestAck { reading_count: response.reading_count as u64, refused })
}
