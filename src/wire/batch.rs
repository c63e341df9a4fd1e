//! The requests of the batch calls.

use std::ops::Range;

use super::{
    invalid, parse_time_range, parse_values,
    proto::{self, count_means_above_request::Days},
    refuse_in, without_stalling,
};
use crate::model::{
    DayTotal, Decimal, Error, Extent, Position, Query, Reason, Result, digit_sum, limits, quoted,
};

/// Parses each item of the list in `field`, which holds at most `limit` of them.
fn each<T, U>(
    items: Vec<T>,
    field: &str,
    limit: usize,
    parse: impl Fn(T) -> Result<U>,
) -> Result<Vec<U>> {
    limits::check(items.len(), limit, &format!("{field} in one message"))?;
    without_stalling(16 * items.len(), || {
        let mut parsed = Vec::with_capacity(items.len());
        for (at, item) in items.into_iter().enumerate() {
            parsed.push(parse(item).map_err(|error| error.at(field, at))?);
        }
        Ok(parsed)
    })
}

pub(crate) fn parse_queries(queries: Vec<proto::RangeQuery>) -> Result<Vec<Query>> {
    each(queries, "queries", limits::QUERIES_PER_MESSAGE, |query| {
        let extent = match (query.time_range, query.first_position, query.last_position) {
            (None, first, last) => Extent::Indexes(Position::range(first, last)?),
            (Some(range), 0, 0) => Extent::Times(parse_time_range(*range)?),
            _ => return Err(invalid("a query has both positions and a time range")),
        };
        Ok(Query { extent, threshold: query.threshold.parse()? })
    })
}

/// An error names its query as one of `queries`, as later errors about it do.
pub(crate) fn parse_packed_queries(packed: proto::PackedQueries) -> Result<Vec<Query>> {
    let proto::PackedQueries { first_positions: firsts, last_positions: lasts, thresholds } =
        packed;
    limits::check(firsts.len(), limits::QUERIES_PER_MESSAGE, "queries in one message")?;
    let thresholds = parse_values(thresholds.unwrap_or_default(), refuse_in("queries"));
    let thresholds = thresholds.map_err(|error| match error.item() {
        Some(("queries", _)) => error,
        _ => error.within("thresholds"),
    })?;
    if [lasts.len(), thresholds.len()] != [firsts.len(); 2] {
        let (firsts, lasts, thresholds) = (firsts.len(), lasts.len(), thresholds.len());
        return Err(invalid(format!(
            "expected as many first positions, last positions and thresholds, found {firsts}, {lasts} and {thresholds}"
        )));
    }
    let mut queries = Vec::with_capacity(firsts.len());
    for (at, ((first, last), threshold)) in
        firsts.into_iter().zip(lasts).zip(thresholds).enumerate()
    {
        let range = Position::range(first, last).map_err(|error| error.at("queries", at))?;
        let missing = || invalid("a threshold cannot be missing").at("queries", at);
        queries.push(Query {
            extent: Extent::Indexes(range),
            threshold: threshold.value().ok_or_else(missing)?,
        });
    }
    Ok(queries)
}

pub(crate) fn parse_ranges(ranges: Vec<proto::Range>) -> Result<Vec<Range<usize>>> {
    each(ranges, "ranges", limits::QUERIES_PER_MESSAGE, |range| {
        Position::range(range.first_position, range.last_position)
    })
}

pub(crate) fn parse_days(days: Option<Days>) -> Result<Vec<DayTotal>> {
    match days.ok_or_else(|| invalid("the request has neither rows nor totals"))? {
        Days::Rows(rows) => {
            let points = rows.digits.first().map_or(1, |first| first.len().max(1));
            each(rows.digits, "digits", limits::VALUES_PER_MESSAGE, |row| parse_row(&row, points))
        }
        Days::Totals(totals) => parse_totals(totals),
    }
}

fn parse_row(row: &str, points: usize) -> Result<DayTotal> {
    let Some(sum) = digit_sum(row.as_bytes()) else {
        let message = format!("expected only digits, found {}", quoted(row));
        return Err(Error::new(Reason::InvalidDecimal, message));
    };
    if row.len() != points {
        return Err(invalid(format!("expected {points} digits, found {}", row.len())));
    }
    Ok(DayTotal { sum: Decimal::from_scaled(sum as i64, 0)?.into(), points: points as u32 })
}

fn parse_totals(totals: proto::Totals) -> Result<Vec<DayTotal>> {
    let sums =
        parse_values(totals.sums.ok_or_else(|| invalid("totals need sums"))?, refuse_in("sums"))?;
    let counts = each(totals.point_counts, "point_counts", limits::VALUES_PER_MESSAGE, |count| {
        let points = u32::try_from(count).ok().filter(|&points| points > 0);
        points.ok_or_else(|| invalid(format!("a day has at least 1 point, found {count}")))
    })?;
    if counts.len() != 1 && counts.len() != sums.len() {
        let (days, found) = (sums.len(), counts.len());
        return Err(invalid(format!("{days} sums need {days} point counts or 1, found {found}")));
    }
    let days = sums.into_iter().zip(counts.iter().cycle());
    Ok(days.map(|(sum, &points)| DayTotal { sum, points }).collect())
}
