//! The unary calls that carry many readings or queries.

use std::time::Instant;

use super::{Right, Rights, Service};
use crate::{
    actor::Source,
    model::{Result, Terms},
    wire::{self, invalid, proto, refuse_in},
};

fn to_wire(counts: Vec<usize>) -> Vec<i64> {
    counts.into_iter().map(|count| count as i64).collect()
}

pub(super) async fn append(
    service: &Service,
    rights: &Rights,
    request: proto::AppendRequest,
) -> Result<proto::AppendResponse> {
    let name = rights.series(Right::Write, &request.series)?;
    let metadata = request.metadata.as_ref().map(wire::parse_metadata).transpose()?.map(Box::new);
    let terms = Terms { previous_count: 0, metadata, replace: request.replace };
    let burst = proto::Burst {
        values: Some(request.values.ok_or_else(|| invalid("the request has no values"))?),
        first_position: request.first_position,
        times: request.times,
        ..proto::Burst::default()
    };
    let burst = wire::parse_burst(burst, refuse_in("values"))?;
    let len = service.actor.append(name, terms, burst).await?;
    Ok(proto::AppendResponse { series_length: len as i64 })
}

pub(super) async fn count_above(
    service: &Service,
    rights: &Rights,
    request: proto::CountAboveRequest,
) -> Result<proto::CountAboveResponse> {
    use proto::count_above_request::Source as Given;
    let started = Instant::now();
    let source = match request.source {
        Some(Given::Series(name)) => Source::Stored(rights.series(Right::Read, &name)?),
        Some(Given::Values(values)) => {
            Source::Inline(wire::parse_values(values, refuse_in("values"))?)
        }
        None => return Err(invalid("the request has neither a series nor values")),
    };
    let counts = service.actor.count_above(source, wire::parse_queries(request.queries)?).await?;
    service.metrics.query_seconds.observe(started.elapsed().as_secs_f64());
    Ok(proto::CountAboveResponse {
        counts: to_wire(counts.above),
        present_counts: to_wire(counts.present),
    })
}

pub(super) async fn count_means_above(
    service: &Service,
    request: proto::CountMeansAboveRequest,
) -> Result<proto::CountMeansAboveResponse> {
    let started = Instant::now();
    let (days, ranges) = (wire::parse_days(request.days)?, wire::parse_ranges(request.ranges)?);
    let counts = service.actor.count_means_above(days, request.threshold.parse()?, ranges).await?;
    service.metrics.query_seconds.observe(started.elapsed().as_secs_f64());
    Ok(proto::CountMeansAboveResponse { counts: to_wire(counts) })
}
