//! Adds up the days of BAJTIOS1, which are nearly all of its bytes.

use std::{fs::File, ops::Range, os::unix::fs::FileExt, thread};

use super::{
    Lines,
    lines::{PAGE_BYTES, READ_BYTES},
    tokens::expected,
};
use crate::model::digit_sum;

/// Days that take fewer bytes than this are not worth a second thread.
const TWO_THREADS_BYTES: u64 = 1 << 20;

/// The sum of one line.
pub(super) fn day(line: &[u8], points: usize) -> Result<u64, String> {
    match digit_sum(line) {
        Some(sum) if line.len() == points => Ok(sum),
        Some(_) => Err(format!("expected a day of {points} digits, found {} digits", line.len())),
        None => {
            let at = line.iter().take_while(|byte| byte.is_ascii_digit()).count();
            Err(expected(&format!("a digit for point {} of {points}", at + 1), &line[at..]))
        }
    }
}

/// The sum and the bytes of a day at the front of `unread` that has nothing around its digits.
#[inline]
pub(super) fn plain_day(unread: &[u8], points: usize) -> Option<(u64, usize)> {
    let (digits, ending) = match unread.split_at_checked(points)? {
        (digits, [b'\n', ..]) => (digits, 1),
        (digits, [b'\r', b'\n', ..]) => (digits, 2),
        _ => return None,
    };
    Some((digit_sum(digits)?, points + ending))
}

/// The sums of the next `count` days, if they lie in a regular file and are all plain and of one
/// length. Each then has a known place, so two threads can read half each. Otherwise nothing is
/// read, and going line by line finds what is unusual.
pub(super) fn all_plain_days(lines: &mut Lines, count: u64, points: usize) -> Option<Vec<u64>> {
    let (_, stride) = plain_day(lines.unread(), points)?;
    let bytes = count.checked_mul(stride as u64).filter(|&bytes| bytes >= TWO_THREADS_BYTES)?;
    let (file, start) = lines.place()?;
    let (middle, end) = (start + count / 2 * stride as u64, start.checked_add(bytes)?);
    let (first, second) = thread::scope(|scope| {
        let second =
            thread::Builder::new().spawn_scoped(scope, || sums(file, middle..end, points, stride));
        sums(file, start..middle, points, stride).zip(second.ok()?.join().ok()?)
    })?;
    lines.jump(count, end).ok()?;
    Some([first, second].concat())
}

fn sums(file: &File, mut left: Range<u64>, points: usize, stride: usize) -> Option<Vec<u64>> {
    let longest = READ_BYTES.next_multiple_of(stride);
    let (mut buffer, mut sums) = (vec![0; PAGE_BYTES + longest], Vec::new());
    while !left.is_empty() {
        // The kernel copies fastest between equal places in their pages.
        let at = (left.start as usize).wrapping_sub(buffer.as_ptr().addr()) % PAGE_BYTES;
        let days = &mut buffer[at..][..(left.end - left.start).min(longest as u64) as usize];
        file.read_exact_at(days, left.start).ok()?;
        for day in days.chunks(stride) {
            sums.push(plain_day(day, points).filter(|&(_, bytes)| bytes == stride)?.0);
        }
        left.start += days.len() as u64;
    }
    Some(sums)
}
