//! The integers, texts and bit-packed columns that records are made of.

use crate::model::{Error, Reason, Result};

/// Each block of a column has its own width, so an outlier widens only its neighbours.
const BLOCK_ITEMS: usize = 1_024;

#[inline]
pub(crate) fn put_unsigned(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub(crate) fn put_signed(out: &mut Vec<u8>, number: i64) {
    put_unsigned(out, ((number << 1) ^ (number >> 63)) as u64);
}

pub(crate) fn put_text(out: &mut Vec<u8>, text: &str) {
    put_unsigned(out, text.len() as u64);
    out.extend_from_slice(text.as_bytes());
}

/// `number` gives what is stored for each of the `items`.
#[inline]
pub(crate) fn put_column<T: Copy>(out: &mut Vec<u8>, items: &[T], number: impl Fn(T) -> u64) {
    for block in items.chunks(BLOCK_ITEMS) {
        let numbers = block.iter().map(|&item| number(item));
        let (least, most) =
            numbers.clone().fold((u64::MAX, 0), |(least, most), it| (it.min(least), it.max(most)));
        let width = u64::BITS - (most - least).leading_zeros();
        put_unsigned(out, least);
        out.push(width as u8);
        let (mut bits, mut filled) = (0_u64, 0);
        for offset in numbers.map(|it| it - least) {
            bits |= offset << filled;
            filled += width;
            if filled >= 64 {
                out.extend_from_slice(&bits.to_le_bytes());
                filled -= 64;
                bits = offset.unbounded_shr(width - filled);
            }
        }
        let end = out.len() + filled.div_ceil(8) as usize;
        out.extend_from_slice(&bits.to_le_bytes());
        out.truncate(end);
    }
}

#[cold]
pub(crate) fn malformed(what: &str) -> Error {
    Error::new(Reason::Storage, format!("malformed {what}"))
}

/// Reads what the `put` functions wrote. It trusts nothing.
pub(crate) struct ByteReader<'a>(pub(crate) &'a [u8]);

impl<'a> ByteReader<'a> {
    #[inline]
    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| malformed("length"))
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    pub(crate) fn fixed(&mut self) -> Result<u64> {
        Ok(u64::from_le_bytes(self.take(8)?.try_into().expect("eight bytes were taken")))
    }

    #[inline]
    pub(crate) fn unsigned(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(malformed("integer"))
    }

    #[inline]
    pub(crate) fn signed(&mut self) -> Result<i64> {
        self.unsigned().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    pub(crate) fn text(&mut self) -> Result<&'a str> {
        let len = self.unsigned()? as usize;
        str::from_utf8(self.take(len)?).map_err(|_| malformed("text"))
    }

    pub(crate) fn skip_column(&mut self, len: usize) -> Result<()> {
        for start in (0..len).step_by(BLOCK_ITEMS) {
            let (_least, width) = (self.unsigned()?, usize::from(self.byte()?));
            self.take((BLOCK_ITEMS.min(len - start) * width).div_ceil(8))?;
        }
        Ok(())
    }

    /// Adds the `len` numbers of a column to `items`.
    pub(crate) fn column(&mut self, len: usize, items: &mut Vec<u64>) -> Result<()> {
        for start in (0..len).step_by(BLOCK_ITEMS) {
            let count = BLOCK_ITEMS.min(len - start);
            let (least, width) = (self.unsigned()?, usize::from(self.byte()?));
            if width > 64 {
                return Err(malformed("width"));
            }
            // Reading past the block is quicker than stopping at its end, and the mask undoes it.
            let (packed, mask) = (self.0, u64::MAX.unbounded_shr(64 - width as u32));
            self.take((count * width).div_ceil(8))?;
            items.extend((0..count).map(|at| {
                let bits = padded(&packed[at * width / 8..]) >> (at * width % 8);
                least.wrapping_add(bits as u64 & mask)
            }));
        }
        Ok(())
    }
}

/// The first 16 of `bytes`, with zeros for those that it lacks.
#[inline]
fn padded(bytes: &[u8]) -> u128 {
    match bytes.first_chunk() {
        Some(word) => u128::from_le_bytes(*word),
        None => bytes.iter().rfold(0, |word, &byte| word << 8 | u128::from(byte)),
    }
}
