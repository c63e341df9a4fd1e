//! The files of BAJTIOS1 and BAJTIOS3, whose queries all come after their data.
//!
//! Lists grow with what is read. A count in the file only says when to stop.

use std::ops::RangeInclusive;

use super::{
    BadInput, Lines,
    lines::LINE_BYTES,
    tokens::{Head, decimal, expected, integer, split},
};
use crate::{
    client::RangeQuery,
    model::{Decimal, NANOS_PER_UNIT, digit_sum},
};

pub(super) struct Means {
    /// Each day's sum, and its number of points.
    pub(super) days: Vec<(Decimal, u32)>,
    pub(super) threshold: Decimal,
    pub(super) ranges: Vec<RangeInclusive<u64>>,
}

pub(super) struct Thresholds {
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
    parsed.map_err(|message| lines.fault(message))
}

fn count(lines: &mut Lines, what: &str) -> Result<u64, BadInput> {
    line(lines, || what.to_owned(), |line| integer(line, what))
}

/// The count of queries, the queries, and then the end of the file.
fn queries<T>(
    lines: &mut Lines,
    parse: impl Fn(&[u8]) -> Result<T, String>,
) -> Result<Vec<T>, BadInput> {
    let count = count(lines, "the number of queries")?;
    let mut queries = Vec::new();
    for number in 1..=count {
        queries.push(line(lines, || format!("query {number} of {count}"), &parse)?);
    }
    match lines
        .next()?
        .map(|extra| expected(&format!("the end of the file after {count} queries"), extra))
    {
        Some(message) => Err(lines.fault(message)),
        None => Ok(queries),
    }
}

#[inline]
fn range(a: &[u8], b: &[u8], len: u64) -> Result<RangeInclusive<u64>, String> {
    let (first, last) = (integer(a, "a first position")?, integer(b, "a last position")?);
    if 1 <= first && first <= last && last <= len {
        return Ok(first..=last);
    }
    Err(expected(&format!("a range with 1 <= a <= b <= {len}"), &[a, b].join(&b' ')))
}

pub(super) fn means(lines: &mut Lines) -> Result<Means, BadInput> {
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
    let mut days = Vec::new();
    for number in 1..=len {
        let sum = match plain_day(lines.unread(), points) {
            Some((sum, bytes)) => {
                lines.skip(1, bytes);
                sum
            }
            None => line(lines, || format!("day {number} of {len}"), |line| day(line, points))?,
        };
        let sum = Decimal::from_nanos(sum as i64 * NANOS_PER_UNIT).expect("lines are short enough");
        days.push((sum, points as u32));
    }
    let ranges =
        queries(lines, |line| split(line, "a query `a b`").and_then(|[a, b]| range(a, b, len)))?;
    Ok(Means { days, threshold, ranges })
}

/// The sum and the bytes of a day that is all in the buffer, with nothing around its digits.
#[inline]
fn plain_day(unread: &[u8], points: usize) -> Option<(u64, usize)> {
    let (digits, ending) = match unread.split_at_checked(points)? {
        (digits, [b'\n', ..]) => (digits, 1),
        (digits, [b'\r', b'\n', ..]) => (digits, 2),
        _ => return None,
    };
    Some((digit_sum(digits)?, points + ending))
}

fn day(line: &[u8], points: usize) -> Result<u64, String> {
    match digit_sum(line) {
        Some(sum) if line.len() == points => Ok(sum),
        Some(_) => Err(format!("expected a day of {points} digits, found {} digits", line.len())),
        None => {
            let at = line.iter().take_while(|byte| byte.is_ascii_digit()).count();
            Err(expected(&format!("a digit for point {} of {points}", at + 1), &line[at..]))
        }
    }
}

pub(super) fn thresholds(lines: &mut Lines) -> Result<Thresholds, BadInput> {
    let len = count(lines, "the number of readings")?;
    let mut values = Vec::with_capacity(lines.unread().len() / "0.000\n".len());
    for number in 1..=len {
        let what = || format!("reading {number} of {len}");
        values.push(
            match Head::of(lines.unread()).and_then(Head::plain).filter(|it| it.has_point) {
                Some(plain) => {
                    lines.skip(1, plain.bytes);
                    plain.thousandths()
                }
                None => {
                    line(lines, what, |line| decimal(line, "").or_else(|_| decimal(line, &what())))?
                }
            },
        );
    }
    let queries = queries(lines, |line| {
        let [a, b, p] = split(line, "a query `a b p`")?;
        Ok(RangeQuery::new(range(a, b, len)?, decimal(p, "a limit")?))
    })?;
    Ok(Thresholds { values, queries })
}
