//! The numbers on a line. An error says what was expected and what was found.

use crate::model::{Decimal, quoted, top_bits};

/// So many usual lines in a row are read one by one before whole blocks are. An unusual line wastes
/// the work on the rest of its block, and some files are full of them.
pub(super) const LINES_ONE_BY_ONE: usize = 32;

/// A 1 in each byte.
pub(super) const ONES: u64 = u64::MAX / 0xff;

pub(super) fn expected(what: &str, found: &[u8]) -> String {
    format!("expected {what}, found {}", quoted(&String::from_utf8_lossy(found)))
}

pub(super) fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// The words of a line that must have exactly `N`, as `what` describes it.
#[inline]
pub(super) fn split<'a, const N: usize>(
    line: &'a [u8],
    what: &str,
) -> Result<[&'a [u8]; N], String> {
    let mut words = words(line);
    let found = std::array::from_fn(|_| words.next().unwrap_or_default());
    if found[N - 1].is_empty() || words.next().is_some() {
        return Err(expected(what, line));
    }
    Ok(found)
}

/// A number too large to hold is as large as can be held, which no count or position reaches.
#[inline]
pub(super) fn integer(word: &[u8], what: &str) -> Result<u64, String> {
    let digits = word.strip_prefix(b"+").unwrap_or(word);
    let number = digits.iter().try_fold(0_u64, |number, digit| {
        digit
            .is_ascii_digit()
            .then(|| number.saturating_mul(10).saturating_add((digit - b'0').into()))
    });
    number.filter(|_| !digits.is_empty()).ok_or_else(|| expected(what, word))
}

/// With a decimal point or a decimal comma.
#[inline]
pub(super) fn decimal(word: &[u8], what: &str) -> Result<Decimal, String> {
    let parsed = match word.iter().position(|&byte| byte == b',') {
        Some(comma) => Decimal::parse(&[&word[..comma], b".", &word[comma + 1..]].concat()),
        None => Decimal::parse(word),
    };
    parsed.map_err(|_| expected(&format!("{what}, a number of magnitude below 1000000000"), word))
}

/// The first eight bytes of a word and what follows it, the first in the lowest byte.
#[derive(Clone, Copy)]
pub(super) struct WordPrefix(pub(super) u64);

impl WordPrefix {
    pub(super) const NO_READING: u64 = 1 << 16;

    #[inline]
    pub(super) fn of(unread: &[u8]) -> Option<Self> {
        unread.first_chunk().map(|&bytes| Self(u64::from_le_bytes(bytes)))
    }

    /// The top bit of each byte that is no digit.
    #[inline]
    fn non_digits(self) -> u64 {
        let values = self.0 ^ (0x30 * ONES);
        (((values & (0x7f * ONES)) + 0x76 * ONES) | values) & (0x80 * ONES)
    }

    /// The thousandths of `d.ddd` and a line feed, or else [`Self::NO_READING`] or more.
    #[inline(always)]
    pub(super) fn reading(self) -> u64 {
        const FORM: u64 = u64::from_le_bytes(*b"0.000\n\0\0");
        const EXCESS: u64 = u64::from_le_bytes([0x76, 0x7f, 0x76, 0x76, 0x76, 0x7f, 0, 0]);
        let digits = (self.0 ^ FORM) & 0xffff_ffff_ffff;
        let faults = ((digits + EXCESS) | digits) & (0x80 * ONES);
        let digits = digits & 0xff | digits >> 8;
        let pairs = digits * 10 + (digits >> 8);
        ((pairs & 0xff) * 100 + ((pairs >> 16) & 0xff)) | faults << 16
    }

    /// A word in one of the two forms that judges' own files have, `d.ddd` or a whole number of up
    /// to six digits, and then one space or the line's end. Anything else is for the general parsers.
    ///
    /// No branch depends on which form it is, since files mix them at random.
    #[inline]
    pub(super) fn plain(self) -> Option<PlainNumber> {
        let has_point = (self.0 >> 8) as u8 == b'.';
        let point = u64::from(has_point) * u64::from(b'.' ^ b'0');
        // With the point read as a zero digit, d.ddd is the whole number d0ddd.
        let text = Self(self.0 ^ point << 8);
        let len = text.non_digits().trailing_zeros() as usize / 8;
        let ending = (self.0 >> (8 * len.min(7))) as u16;
        let is_crlf = ending == u16::from_le_bytes(*b"\r\n");
        let has_ended = (ending as u8 == b'\n') | is_crlf;
        let is_whole = has_ended | (ending as u8 == b' ');
        if !(is_whole & (1..=6).contains(&len) & (!has_point | (len == 5))) {
            return None;
        }
        let digits = (text.0 & (0x0f * ONES)) << (64 - 8 * len);
        let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
        let whole = fours.wrapping_mul(10_000 << 32 | 1) >> 32;
        let number = whole - u64::from(has_point) * (self.0 & 0x0f) * 9_000;
        Some(PlainNumber {
            has_point,
            ends_line: has_ended,
            number,
            bytes: len + 1 + usize::from(is_crlf),
        })
    }
}

/// One bit for each line feed in `block`, the first byte in the lowest bit.
#[inline(always)]
pub(super) fn line_feeds(block: &[u8; 64]) -> u64 {
    top_bits(block, |word| {
        let others = word ^ (0x0a * ONES);
        !(((others & (0x7f * ONES)) + 0x7f * ONES) | others)
    })
}

/// A line of `N` plain words at the front of `unread`, and how many bytes it takes.
#[inline]
pub(super) fn plain_line<const N: usize>(unread: &[u8]) -> Option<([PlainNumber; N], usize)> {
    let (mut words, mut bytes) = ([PlainNumber::default(); N], 0);
    for (at, word) in words.iter_mut().enumerate() {
        *word = WordPrefix::of(&unread[bytes..])?
            .plain()
            .filter(|word| word.ends_line == (at == N - 1))?;
        bytes += word.bytes;
    }
    Some((words, bytes))
}

#[derive(Clone, Copy, Default)]
pub(super) struct PlainNumber {
    pub(super) has_point: bool,
    pub(super) ends_line: bool,
    /// In thousandths if there is a point.
    pub(super) number: u64,
    /// With the space or the line's ending.
    pub(super) bytes: usize,
}

impl PlainNumber {
    #[inline]
    pub(super) fn thousandths(&self) -> Decimal {
        Decimal::from_thousandths(self.number as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_path_agrees_with_the_general_parsers_on_all_that_it_takes() {
        let (mut rng, mut taken) = (fastrand::Rng::with_seed(1), [0; 2]);
        for _ in 0..200_000 {
            let mut bytes: Vec<u8> = (0..8).map(|_| rng.u8(b'0'..=b'9')).collect();
            for _ in 0..rng.usize(1..4) {
                bytes[rng.usize(..8)] = *rng.choice(b"\n\n\n\r...,- /:\xb0").unwrap();
            }
            if let reading @ ..WordPrefix::NO_READING = WordPrefix::of(&bytes).unwrap().reading() {
                let reading = Decimal::from_thousandths(reading as u32);
                assert_eq!((decimal(&bytes[..5], ""), bytes[5]), (Ok(reading), b'\n'));
            }
            let Some(plain) = WordPrefix::of(&bytes).and_then(WordPrefix::plain) else { continue };
            let (line, _) = bytes.split_at(plain.bytes);
            let word = line.trim_ascii_end();
            assert_eq!(plain.ends_line, line.ends_with(b"\n"));
            if plain.has_point {
                assert_eq!(decimal(word, ""), Ok(plain.thousandths()));
            } else {
                assert_eq!(integer(word, ""), Ok(plain.number));
            }
            taken[usize::from(plain.has_point)] += 1;
        }
        assert!(taken.iter().all(|&count| count > 100), "{taken:?}");
    }
}
