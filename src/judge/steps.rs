//! The usual lines of BAJTIOS4, read many at a time.
//!
//! Readings and queries come in random order, so no branch may depend on which a line is. The line
//! feeds are found first, and then all lines are converted in one loop that vectorises.

use super::tokens::{LINES_ONE_BY_ONE, ONES, line_feeds, plain_line};
use crate::{
    index::vectorized,
    model::{Burst, BurstQuery, Decimal, Reading},
};

const BLOCK_BYTES: usize = 64;
const LINES: usize = 256;
const IS_READING: u64 = 1 << 32;
const IS_UNUSUAL: u64 = 1 << 33;

/// Adds up to `room` lines from the front of `unread`, and gives how many, and their bytes. It stops
/// before a line that is neither `d.ddd` nor up to six digits, and before the last few bytes.
pub(super) fn add_plain(unread: &[u8], room: usize, burst: &mut Burst) -> (usize, usize) {
    let (mut count, mut bytes) = (0, 0);
    while count < room.min(LINES_ONE_BY_ONE) {
        let Some(([plain], len)) = plain_line(&unread[bytes..]) else { return (count, bytes) };
        match plain.has_point {
            true => burst.readings.push(plain.thousandths().into()),
            false => burst
                .queries
                .push(BurstQuery { k: plain.number, readings_before: burst.readings.len() }),
        }
        (count, bytes) = (count + 1, bytes + len);
    }
    loop {
        let wanted = LINES.min(room - count);
        let (lines, len) = vectorized(
            #[inline(always)]
            || add_batch(&unread[bytes..], wanted, burst),
        );
        (count, bytes) = (count + lines, bytes + len);
        if lines < wanted || count == room {
            return (count, bytes);
        }
    }
}

#[inline(always)]
fn add_batch(unread: &[u8], wanted: usize, burst: &mut Burst) -> (usize, usize) {
    let (mut words, mut starts) = ([0; LINES + BLOCK_BYTES], [0_u32; LINES + BLOCK_BYTES]);
    let (mut found, mut offset) = (0, 0);
    while found < wanted
        && let Some(block) = unread[offset..].first_chunk::<{ BLOCK_BYTES + 8 }>()
    {
        let (mut ends, mut start) = (line_feeds(block.first_chunk().expect("it is longer")), 0);
        if ends == 0 {
            break;
        }
        while ends != 0 {
            let word = block[start % BLOCK_BYTES..].first_chunk().expect("the block has more");
            words[found] = u64::from_le_bytes(*word);
            (start, ends) = (ends.trailing_zeros() as usize + 1, ends & (ends - 1));
            found += 1;
            starts[found] = (offset + start) as u32;
        }
        offset += start;
    }
    let words = &mut words[..found.min(wanted)];
    let mut flags = 0;
    for (word, (&start, &end)) in words.iter_mut().zip(starts.iter().zip(&starts[1..])) {
        *word = convert(*word, u64::from(end - start - 1));
        flags |= *word;
    }
    let count = match flags & IS_UNUSUAL {
        0 => words.len(),
        _ => words.iter().take_while(|&word| word & IS_UNUSUAL == 0).count(),
    };

    // Each line is written to both lists, and only the right one moves on.
    let Burst { readings, queries, .. } = burst;
    let (mut reading_count, mut query_count) = (readings.len(), queries.len());
    readings.resize(reading_count + count, Reading::MISSING);
    queries.resize(query_count + count, BurstQuery { k: 0, readings_before: 0 });
    for &word in &words[..count] {
        let (number, is_reading) = (word as u32, (word / IS_READING) as usize);
        readings[reading_count] = Decimal::from_thousandths(number).into();
        queries[query_count] = BurstQuery { k: number.into(), readings_before: reading_count };
        (reading_count, query_count) = (reading_count + is_reading, query_count + 1 - is_reading);
    }
    readings.truncate(reading_count);
    queries.truncate(query_count);
    (count, starts[count] as usize)
}

/// The number and the flags of a line of `len` bytes before its line feed, which start `word`.
#[inline(always)]
fn convert(word: u64, len: u64) -> u64 {
    let last = (word >> (len.wrapping_sub(1) % 8 * 8)) & 0xff;
    let digit_count = len.wrapping_sub(u64::from(last == u64::from(b'\r')));
    let is_reading = (word & 0xff00 == u64::from(b'.') << 8) & (digit_count == 5);
    // The first digit of a reading takes the place of its point.
    let text = if is_reading { word & !0xffff | (word & 0xff) << 8 | 0x30 } else { word };
    let digits = (text ^ (0x30 * ONES)) << (digit_count.wrapping_neg() % 8 * 8);
    let others = (digits.wrapping_add(0x76 * ONES) | digits) & (0x80 * ONES);
    let is_usual = (others == 0) & (digit_count.wrapping_sub(1) < 6) & (len < 8);
    let digits = digits & (0x0f * ONES);
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let number = |shift: u32| u64::from((pairs >> shift) as u8);
    let number = number(16) * 10_000 + number(32) * 100 + number(48);
    number | (u64::from(is_reading) * IS_READING) | (u64::from(!is_usual) * IS_UNUSUAL)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::tokens::{decimal, integer};

    #[test]
    fn it_takes_the_usual_lines_as_the_general_parsers_do_and_stops_at_any_other() {
        let mut rng = fastrand::Rng::with_seed(1);
        let unusual = [
            "",
            "\r",
            "-1",
            "1.5",
            "1.23\r",
            "12.345",
            "1.2345",
            "1234567",
            "12345678\r",
            "1\r2",
            " 7",
            "1.23:",
            "/",
            "\u{b0}",
            "..123",
            "\n123456\r",
        ];
        for round in 0..300 {
            let ending = if round % 2 == 0 { "\n" } else { "\r\n" };
            let line = |_| match rng.bool() {
                true => format!("{}.{:03}", rng.u8(..10), rng.u32(..1_000)),
                false => (rng.u32(..1_000_000) >> rng.u32(..20)).to_string(),
            };
            let lines: Vec<_> = (0..3 * round).map(line).collect();
            let usual: String = lines.iter().flat_map(|line| [line, ending]).collect();
            let text = format!("{usual}{}\n{}", unusual[round % unusual.len()], "1\n".repeat(50));
            let (mut burst, mut expected) = (Burst::default(), Burst::default());
            assert_eq!(add_plain(text.as_bytes(), 1_000, &mut burst), (lines.len(), usual.len()));
            for line in lines.iter().map(String::as_bytes) {
                let readings_before = expected.readings.len();
                match integer(line, "") {
                    Ok(k) => expected.queries.push(BurstQuery { k, readings_before }),
                    Err(_) => expected.readings.push(decimal(line, "").unwrap().into()),
                }
            }
            let pairs =
                |it: &Burst| Vec::from_iter(it.queries.iter().map(|it| (it.k, it.readings_before)));
            assert_eq!((&burst.readings, pairs(&burst)), (&expected.readings, pairs(&expected)));
            assert_eq!(add_plain(text.as_bytes(), round, &mut burst).0, round);
        }
    }
}
