//! Writes answers as the judge expects them, one a line.

use crate::index::vectorized;

const BLOCK_ANSWERS: usize = 256;
/// Below this, an answer and its line feed fit eight bytes.
const SHORT: i64 = 1 << 23;

pub(crate) fn answer_lines(answers: &[i64]) -> Vec<u8> {
    let mut text = Vec::with_capacity(8 * answers.len());
    for block in answers.chunks(BLOCK_ANSWERS) {
        if !vectorized(
            #[inline(always)]
            || add_if_short(block, &mut text),
        ) {
            for &answer in block {
                text.extend_from_slice(itoa::Buffer::new().format(answer).as_bytes());
                text.push(b'\n');
            }
        }
    }
    text
}

/// With no branch on an answer's length, which would be mispredicted.
#[inline(always)]
fn add_if_short(block: &[i64], text: &mut Vec<u8>) -> bool {
    let (mut words, mut bits) = ([0; BLOCK_ANSWERS], 0);
    for (word, &answer) in words.iter_mut().zip(block) {
        bits |= answer;
        *word = eight_digits((answer & (SHORT - 1)) as u32) >> 8;
    }
    if !(0..SHORT).contains(&bits) {
        return false;
    }
    let (mut bytes, mut filled) = ([0; 8 * BLOCK_ANSWERS + 8], 0);
    for &digits in &words[..block.len()] {
        let zeros = (digits | 1 << 48).trailing_zeros() as usize / 8;
        let line = (digits | u64::from_le_bytes(*b"0000000\n")) >> (8 * zeros);
        bytes[filled % (8 * BLOCK_ANSWERS)..][..8].copy_from_slice(&line.to_le_bytes());
        filled += 8 - zeros;
    }
    text.extend_from_slice(&bytes[..filled]);
    true
}

/// The eight digits of `number`, which is below 10⁸, as values from 0 to 9. The first is in the
/// lowest byte.
#[inline(always)]
fn eight_digits(number: u32) -> u64 {
    // Each step splits every lane in two. A product and a shift stand in for the division.
    let fours = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    let hundreds = ((fours * 5_243) >> 19) & 0x0000_007f_0000_007f;
    let pairs = hundreds | (fours - 100 * hundreds) << 16;
    let tens = ((pairs * 205) >> 11) & 0x000f_000f_000f_000f;
    tens | (pairs - 10 * tens) << 8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_of_every_length_are_written_in_decimal() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut answers = Vec::from_iter((0..10_000).chain(SHORT - 600..SHORT + 1));
        answers.extend((0..5_000).map(|_| rng.i64(0..SHORT) >> rng.u32(..24)));
        answers.extend([9_999_999, 10_000_000, i64::MAX, -1, 0]);
        for len in [0, 1, 257, answers.len()] {
            let expected: String = answers[..len].iter().map(|it| format!("{it}\n")).collect();
            assert_eq!(answer_lines(&answers[..len]), expected.as_bytes());
        }
    }
}
