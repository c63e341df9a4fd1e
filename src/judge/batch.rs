//! The files of BAJTIOS1 and BAJTIOS3, whose queries all come after their data.

use std::ops::RangeInclusive;

use super::{
    BadInput, Lines,
    days::{all_plain_days, day, plain_day},
    lines::LINE_BYTES,
    tokens::{
        LINES_ONE_BY_ONE, PlainNumber, WordPrefix, decimal, expected, integer, plain_line, split,
    },
};
use crate::{
    client::RangeQuery,
    index::vectorized,
    model::{Decimal, NANOS_PER_UNIT},
};

/// A count in the file is trusted for this many items. Past it a list grows with what is read.
const RESERVED_ITEMS: u64 = 100_000;

pub(super) struct MeansFile {
    /// Each day's sum, and its number of points.
    pub(super) days: Vec<(Decimal, u32)>,
    pub(super) threshold: Decimal,
    pub(super) ranges: Vec<RangeInclusive<u64>>,
}

pub(super) struct ThresholdsFile {
    pub(super) values: Vec<Decimal>,
    pub(super) queries: Vec<RangeQuery>,
}

/// Parses the next line. `what` is worked out only if there is none.
#[inline]
fn line<T>(
    lines: &mut Lines,
    what: impl FnOnce() -> String,
    parse: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<T, BadInput> {
    let parsed = match lines.next()? {
        Some(line) => parse(line),
        None => Err(format!("expected {} after this line, found the end of the file", what())),
    };
    parsed.map_err(|message| lines.error(message))
}

fn count(lines: &mut Lines, what: &str) -> Result<u64, BadInput> {
    line(lines, || what.to_owned(), |line| integer(line, what))
}

/// The count of queries, the queries, and then the end of the file. A line that `plain` does not
/// take goes to `parse`, which gives the same query or the error.
fn queries<T, const N: usize>(
    lines: &mut Lines,
    plain: impl Fn([PlainNumber; N]) -> Option<T>,
    parse: impl Fn(&[u8]) -> Result<T, String>,
) -> Result<Vec<T>, BadInput> {
    let count = count(lines, "the number of queries")?;
    let mut queries = Vec::with_capacity(count.min(RESERVED_ITEMS) as usize);
    for number in 1..=count {
        let quick = plain_line(lines.unread()).and_then(|(words, len)| Some((plain(words)?, len)));
        queries.push(match quick {
            Some((query, bytes)) => {
                lines.skip(1, bytes);
                query
            }
            None => line(lines, || format!("query {number} of {count}"), &parse)?,
        });
    }
    let end = format!("the end of the file after {count} queries");
    match lines.next()?.map(|extra| expected(&end, extra)) {
        Some(message) => Err(lines.error(message)),
        None => Ok(queries),
    }
}

#[inline]
fn within(first: u64, last: u64, len: u64) -> Option<RangeInclusive<u64>> {
    (1 <= first && first <= last && last <= len).then_some(first..=last)
}

#[inline]
fn plain_range(a: PlainNumber, b: PlainNumber, len: u64) -> Option<RangeInclusive<u64>> {
    within(a.number, b.number, len).filter(|_| !a.has_point && !b.has_point)
}

fn range(a: &[u8], b: &[u8], len: u64) -> Result<RangeInclusive<u64>, String> {
    within(integer(a, "a first position")?, integer(b, "a last position")?, len)
        .ok_or_else(|| expected(&format!("a range with 1 <= a <= b <= {len}"), &[a, b].join(&b' ')))
}

pub(super) fn means(lines: &mut Lines) -> Result<MeansFile, BadInput> {
    const HEADER: &str = "`n m p`: days, points and the limit";
    let (len, points, threshold) = line(
        lines,
        || HEADER.to_owned(),
        |line| {
            let [n, m, p] = split(line, HEADER)?;
            let points = integer(m, "the number of points")?;
            if !(1..=LINE_BYTES as u64).contains(&points) {
                return Err(expected(&format!("1 to {LINE_BYTES} points"), m));
            }
            Ok((integer(n, "the number of days")?, points as usize, decimal(p, "the limit")?))
        },
    )?;
    let mut sums = all_plain_days(lines, len, points).unwrap_or_default();
    for number in sums.len() as u64 + 1..=len {
        sums.push(match plain_day(lines.unread(), points) {
            Some((sum, bytes)) => {
                lines.skip(1, bytes);
                sum
            }
            None => line(lines, || format!("day {number} of {len}"), |line| day(line, points))?,
        });
    }
    let whole =
        |sum: u64| Decimal::from_nanos(sum as i64 * NANOS_PER_UNIT).expect("lines are short");
    let days = sums.into_iter().map(|sum| (whole(sum), points as u32)).collect();
    let parse = |line: &[u8]| split(line, "a query `a b`").and_then(|[a, b]| range(a, b, len));
    let ranges = queries(lines, |[a, b]| plain_range(a, b, len), parse)?;
    Ok(MeansFile { days, threshold, ranges })
}

/// Adds up to `most` lines of the form `d.ddd` from the front of `unread`. Each block is converted
/// with no branch, in a loop that vectorises, and then cut at its first other line.
fn add_plain_readings(mut unread: &[u8], mut most: usize, values: &mut Vec<Decimal>) {
    for _ in 0..LINES_ONE_BY_ONE {
        let first = WordPrefix::of(unread).filter(|_| most > 0).map(WordPrefix::reading);
        let Some(number @ ..WordPrefix::NO_READING) = first else { return };
        values.push(Decimal::from_thousandths(number as u32));
        (unread, most) = (&unread[6..], most - 1);
    }
    let mut numbers = [0; 256];
    loop {
        let wanted = numbers.len().min(most).min(unread.len().saturating_sub(2) / 6);
        let numbers = &mut numbers[..wanted];
        let are_plain = vectorized(
            #[inline(always)]
            || {
                for (number, line) in numbers.iter_mut().zip(unread.windows(8).step_by(6)) {
                    *number = u64::from_le_bytes(line.try_into().expect("eight bytes"));
                }
                let mut all = 0;
                for number in numbers.iter_mut() {
                    *number = WordPrefix(*number).reading();
                    all |= *number;
                }
                all < WordPrefix::NO_READING
            },
        );
        let count = if are_plain {
            wanted
        } else {
            numbers.iter().take_while(|&&it| it < WordPrefix::NO_READING).count()
        };
        values.extend(numbers[..count].iter().map(|&it| Decimal::from_thousandths(it as u32)));
        if !are_plain || count == 0 {
            return;
        }
        (unread, most) = (&unread[6 * count..], most - count);
    }
}

pub(super) fn thresholds(lines: &mut Lines) -> Result<ThresholdsFile, BadInput> {
    let len = count(lines, "the number of readings")?;
    let mut values = Vec::with_capacity(len.min(RESERVED_ITEMS) as usize);
    while (values.len() as u64) < len {
        let before = values.len();
        let left = usize::try_from(len - before as u64).unwrap_or(usize::MAX);
        add_plain_readings(lines.unread(), left, &mut values);
        lines.skip(values.len() - before, 6 * (values.len() - before));
        if values.len() == before {
            let what = || format!("reading {} of {len}", before + 1);
            let parse = |line: &[u8]| decimal(line, "").or_else(|_| decimal(line, &what()));
            values.push(line(lines, what, parse)?);
        }
    }
    let plain = |[a, b, p]: [PlainNumber; 3]| {
        Some(RangeQuery::new(plain_range(a, b, len).filter(|_| p.has_point)?, p.thousandths()))
    };
    let queries = queries(lines, plain, |line| {
        let [a, b, p] = split(line, "a query `a b p`")?;
        Ok(RangeQuery::new(range(a, b, len)?, decimal(p, "a limit")?))
    })?;
    Ok(ThresholdsFile { values, queries })
}
