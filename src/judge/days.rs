//! Adds up the days of BAJTIOS1, which are nearly all of its bytes.

use std::{os::unix::fs::FileExt, sync::Mutex, thread};

use super::{Lines, lines::PAGE_BYTES, tokens::expected};
use crate::model::digit_sum;

/// Small enough to stay in the processor's cache.
const READ_BYTES: usize = 128 << 10;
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
/// length. Each then has a known place, so two threads can take turns. Otherwise nothing is
/// read, and going line by line finds what is unusual.
pub(super) fn all_plain_days(lines: &mut Lines, count: u64, points: usize) -> Option<Vec<u64>> {
    let (_, stride) = plain_day(lines.unread(), points)?;
    let bytes = count.checked_mul(stride as u64).filter(|&bytes| bytes >= TWO_THREADS_BYTES)?;
    let (file, start) = lines.place()?;
    let end =
        start.checked_add(bytes).filter(|&end| file.metadata().is_ok_and(|it| it.len() >= end))?;
    let (mut sums, days_per_read) = (vec![0; count as usize], READ_BYTES.div_ceil(stride));
    let read_bytes = days_per_read * stride;
    let pieces = Mutex::new(sums.chunks_mut(days_per_read).zip((start..).step_by(read_bytes)));
    let work = || {
        let mut buffer = vec![0; PAGE_BYTES + read_bytes];
        while let Some((sums, offset)) = { pieces.lock().expect("no holder panics").next() } {
            // The kernel copies fastest between equal places in their pages.
            let at = (offset as usize).wrapping_sub(buffer.as_ptr().addr()) % PAGE_BYTES;
            let days = &mut buffer[at..][..sums.len() * stride];
            file.read_exact_at(days, offset).ok()?;
            for (sum, day) in sums.iter_mut().zip(days.chunks(stride)) {
                *sum = plain_day(day, points).filter(|&(_, bytes)| bytes == stride)?.0;
            }
        }
        Some(())
    };
    thread::scope(|scope| {
        let second = thread::Builder::new().spawn_scoped(scope, work);
        work().and(second.ok()?.join().ok()?)
    })?;
    lines.jump(count, end).ok()?;
    Some(sums)
}
