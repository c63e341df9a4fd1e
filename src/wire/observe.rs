//! The messages of a stream.

use super::{
    encode_times, encode_values, invalid, parse_metadata, parse_time, parse_times, parse_values,
    proto::{self, measurement, observe_request, observe_response, window_query},
    refuse_in,
};
use crate::model::{
    Burst, BurstQuery, Decimal, Error, OnConflict, Open, Place, Position, Reading, Reply, Request,
    Result, SessionOptions, WindowEnd, format_nanos, limits,
};

#[inline]
fn not_negative(number: i64, field: &str) -> Result<u64> {
    u64::try_from(number)
        .map_err(|_| invalid(format!("{field} must not be negative, found {number}")))
}

fn parse_open(open: &proto::Open) -> Result<Open> {
    let previous_count = not_negative(open.previous_count, "previous_count")?;
    let options = SessionOptions {
        metadata: open.metadata.as_ref().map(parse_metadata).transpose()?.map(Into::into),
        on_conflict: if open.replace { OnConflict::Replace } else { OnConflict::Refuse },
        ..SessionOptions::default()
    };
    Ok(Open { series: open.series.parse()?, options, previous_count })
}

/// An append is a stream of one burst.
pub(crate) fn parse_append(request: proto::AppendRequest) -> Result<(Open, Burst)> {
    let proto::AppendRequest { series, values, first_position, times, metadata, replace } = request;
    let open = parse_open(&proto::Open { series, metadata, replace, ..Default::default() })?;
    let values = Some(values.ok_or_else(|| invalid("the request has no values"))?);
    let burst = proto::Burst { values, first_position, times, ..Default::default() };
    Ok((open, parse_burst(burst, refuse_in("values"))?))
}

/// A value that is no decimal goes to `bad`, with its index in a burst.
#[inline]
pub(crate) fn parse_request(
    request: proto::ObserveRequest,
    mut bad: impl FnMut(Option<usize>, Error) -> Result<Reading>,
) -> Result<Request> {
    use observe_request::Kind;
    match request.kind {
        Some(Kind::Measurement(measurement)) => {
            let place = match measurement.place {
                None => Place::End,
                Some(measurement::Place::Position(position)) => {
                    Place::From(Position::new(position)?)
                }
                Some(measurement::Place::Time(time)) => Place::At(parse_time(time)?),
            };
            let reading = match measurement.reading {
                Some(measurement::Reading::Value(text)) => {
                    text.parse::<Decimal>().map(Reading::from).or_else(|error| bad(None, error))?
                }
                Some(measurement::Reading::Missing(true)) => Reading::MISSING,
                _ => return Err(invalid("a measurement needs a value, or missing set to true")),
            };
            Ok(Request::Measurement(reading, place))
        }
        Some(Kind::Query(query)) => {
            let end = match query.end {
                None => WindowEnd::Latest,
                Some(window_query::End::LastPosition(last)) => {
                    WindowEnd::After(not_negative(last, "last_position")? as usize)
                }
                Some(window_query::End::LastTime(time)) => WindowEnd::Through(parse_time(time)?),
            };
            Ok(Request::Query(not_negative(query.k, "k")?, end))
        }
        Some(Kind::Burst(burst)) => {
            Ok(Request::Burst(parse_burst(*burst, |at, error| bad(Some(at), error))?.into()))
        }
        Some(Kind::Open(open)) => Ok(Request::Open(parse_open(&open)?.into())),
        None => Err(invalid("the request has no kind that this server knows")),
    }
}

fn parse_burst(
    burst: proto::Burst,
    bad: impl FnMut(usize, Error) -> Result<Reading>,
) -> Result<Burst> {
    limits::check(burst.k.len(), limits::QUERIES_PER_MESSAGE, "queries in one message")?;
    let readings = parse_values(burst.values.unwrap_or_default(), bad)?;
    let place = match (&burst.times, burst.first_position) {
        (None, 0) => Place::End,
        (None, first) => Place::From(Position::new(first)?),
        (Some(times), 0) => Place::At(parse_times(times, readings.len())?),
        _ => return Err(invalid("readings have both times and a first position")),
    };
    if matches!(&place, Place::At(times) if !burst.k.is_empty() && !times.is_sorted_by(|a, b| a < b))
    {
        return Err(invalid("in a burst with queries the times must ascend"));
    }
    if burst.k.len() != burst.values_before.len() {
        let (wanted, found) = (burst.k.len(), burst.values_before.len());
        return Err(invalid(format!("{wanted} queries need as many values_before, found {found}")));
    }
    let mut least = 0;
    for (at, (&k, &before)) in burst.k.iter().zip(&burst.values_before).enumerate() {
        if k < 0 || before < least || before as usize > readings.len() {
            not_negative(k, "k").map_err(|error| error.at("k", at))?;
            let message = format!("expected {least} to {}, found {before}", readings.len());
            return Err(invalid(message).at("values_before", at));
        }
        least = before;
    }
    let query = |(&k, &before)| BurstQuery { k: k as u64, readings_before: before as usize };
    let queries = burst.k.iter().zip(&burst.values_before).map(query).collect();
    Ok(Burst { readings, place, queries, must_be_new: burst.must_be_new })
}

pub(crate) fn encode_burst(burst: &Burst) -> proto::Burst {
    let (first_position, times) = match &burst.place {
        Place::End => (0, None),
        Place::From(position) => (position.index() as i64 + 1, None),
        Place::At(times) => (0, Some(encode_times(times))),
    };
    proto::Burst {
        values: Some(encode_values(&burst.readings)),
        // No series is long enough for the difference to show.
        k: burst.queries.iter().map(|query| query.k.min(i64::MAX as u64) as i64).collect(),
        values_before: burst.queries.iter().map(|query| query.readings_before as i32).collect(),
        first_position,
        times,
        must_be_new: burst.must_be_new,
    }
}

#[inline]
pub(crate) fn encode_reply(reply: Reply) -> proto::ObserveResponse {
    use observe_response::Kind;
    let kind = match reply {
        Reply::Opened { len, id } => Kind::Opened(proto::Opened {
            series_length: len as i64,
            series_id: id.map(|id| id.to_string()).unwrap_or_default(),
        }),
        Reply::Ack { reading_count, last_position, id } => Kind::Ack(proto::Ack {
            reading_count: reading_count as i64,
            last_position: last_position as i64,
            series_id: id.to_string(),
        }),
        Reply::Answer { count, present, sum_nanos, last_position } => Kind::Answer(proto::Answer {
            count: Some(count as i64),
            present_count: present as i64,
            sum: format_nanos(sum_nanos),
            last_position: last_position as i64,
        }),
        Reply::Changed { .. } => unreachable!("no request of a stream has this reply"),
        Reply::Answers(counts) => Kind::Answers(proto::Answers { counts }),
    };
    proto::ObserveResponse { kind: Some(kind) }
}
