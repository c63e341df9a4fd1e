//! Counts days whose mean is above one fixed threshold.

use std::ops::Range;

use crate::model::{DayTotal, Decimal, Result, check_end};

/// With one threshold for every range, prefix counts answer each in constant time.
pub(crate) fn count_means_above(
    days: &[DayTotal],
    threshold: Decimal,
    ranges: &[Range<usize>],
) -> Result<Vec<usize>> {
    let mut above_before = Vec::with_capacity(days.len() + 1);
    let mut count = 0_u32;
    above_before.push(count);
    above_before.extend(days.iter().map(|day| {
        let allowed = i128::from(threshold.nanos()) * i128::from(day.points);
        count += u32::from(day.sum.value().is_some_and(|sum| i128::from(sum.nanos()) > allowed));
        count
    }));
    let answer = |(at, range): (usize, &Range<usize>)| {
        check_end(range.end, days.len()).map_err(|error| error.at("ranges", at))?;
        Ok((above_before[range.end] - above_before[range.start]) as usize)
    };
    ranges.iter().enumerate().map(answer).collect()
}
