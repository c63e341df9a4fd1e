//! Splits a batch that brings its own data into calls, and adds up their answers.

use std::ops::{Range, RangeInclusive};

use tokio::task::JoinSet;

use super::Count;
use crate::{
    model::{Position, Result, check_end},
    wire::proto,
};

/// At 14 bytes for a day with its count of points and 40 for a query, these fit a message.
pub(super) const VALUES_PER_CALL: usize = 200_000;
pub(super) const QUERIES_PER_CALL: usize = 30_000;
/// Data of this size is split even if it fits one call, so that two cores work on it.
const SHARED_VALUES: usize = 65_536;
const CALLS_AT_ONCE: usize = 2;

/// The part of a query that falls in one piece of the data: the query's index, and its range there.
pub(super) type Part = (usize, proto::Range);

pub(super) fn to_wire(position: u64) -> i64 {
    position.try_into().unwrap_or(i64::MAX)
}

/// The count for each of `ranges`, the list in `field`, over `len` values. `call` answers some
/// parts on one piece of the values.
pub(super) async fn add_up<'a, F>(
    len: usize,
    field: &str,
    ranges: impl Iterator<Item = &'a RangeInclusive<u64>>,
    call: impl Fn(Range<usize>, &[Part]) -> F,
) -> Result<Vec<Count>>
where
    F: Future<Output = Result<Vec<Count>>> + Send + 'static,
{
    let ranges = checked(len, field, ranges)?;
    let mut counts = vec![Count::default(); ranges.len()];
    let pieces =
        len.div_ceil(VALUES_PER_CALL).max(if len < SHARED_VALUES { 1 } else { CALLS_AT_ONCE });
    let each = len.div_ceil(pieces).max(1);
    let mut calls = JoinSet::new();
    for piece in (0..len).step_by(each).map(|start| start..len.min(start + each)) {
        for parts in parts_in(&piece, &ranges).chunks(QUERIES_PER_CALL) {
            settle(&mut calls, CALLS_AT_ONCE - 1, &mut counts).await?;
            let (answers, queries) =
                (call(piece.clone(), parts), parts.iter().map(|part| part.0).collect());
            calls.spawn(async move { Ok((queries, answers.await?)) });
        }
    }
    settle(&mut calls, 0, &mut counts).await.map(|()| counts)
}

/// Waits until at most `left` calls are running, and adds the others' answers to their queries.
async fn settle(
    calls: &mut JoinSet<Result<(Vec<usize>, Vec<Count>)>>,
    left: usize,
    counts: &mut [Count],
) -> Result<()> {
    while calls.len() > left
        && let Some(joined) = calls.join_next().await
    {
        let (queries, answers) =
            joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
        for (query, answer) in queries.into_iter().zip(answers) {
            counts[query].above += answer.above;
            counts[query].present += answer.present;
        }
    }
    Ok(())
}

/// No call sees all the values, so none could refuse a range past their end.
fn checked<'a>(
    len: usize,
    field: &str,
    ranges: impl Iterator<Item = &'a RangeInclusive<u64>>,
) -> Result<Vec<Range<usize>>> {
    let mut all = Vec::with_capacity(ranges.size_hint().0);
    for (at, range) in ranges.enumerate() {
        let range = Position::range(to_wire(*range.start()), to_wire(*range.end()));
        let range = range.and_then(|range| check_end(range.end, len).map(|()| range));
        all.push(range.map_err(|error| error.at(field, at))?);
    }
    Ok(all)
}

fn parts_in(piece: &Range<usize>, ranges: &[Range<usize>]) -> Vec<Part> {
    let mut parts = Vec::with_capacity(ranges.len());
    for (query, range) in ranges.iter().enumerate() {
        let first_position = (range.start.max(piece.start) - piece.start) as i64 + 1;
        let last_position = range.end.min(piece.end).saturating_sub(piece.start) as i64;
        if first_position <= last_position {
            parts.push((query, proto::Range { first_position, last_position }));
        }
    }
    parts
}
