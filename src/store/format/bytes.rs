//! The integers, texts and bit-packed columns that records are made of.

use crate::model::{Error, Reason, Result};

/// Each block of a column has its own width, so an outlier widens only its neighbours.
const BLOCK_ITEMS: usize = 1_024;

pub(super) fn put_unsigned(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub(super) fn put_signed(out: &mut Vec<u8>, number: i64) {
    put_unsigned(out, ((number << 1) ^ (number >> 63)) as u64);
}

pub(super) fn put_text(out: &mut Vec<u8>, text: &str) {
    put_unsigned(out, text.len() as u64);
    out.extend_from_slice(text.as_bytes());
}

pub(super) fn put_column(out: &mut Vec<u8>, items: &[u64]) {
    for block in items.chunks(BLOCK_ITEMS) {
        let least = block.iter().copied().fold(u64::MAX, u64::min);
        let width =
            u64::BITS - block.iter().fold(0, |bits, item| bits | (item - least)).leading_zeros();
        put_unsigned(out, least);
        out.push(width as u8);
        let (mut bits, mut filled) = (0_u128, 0);
        for item in block {
            bits |= u128::from(item - least) << filled;
            filled += width;
            if filled >= 64 {
                out.extend_from_slice(&(bits as u64).to_le_bytes());
                (bits, filled) = (bits >> 64, filled - 64);
            }
        }
        out.extend_from_slice(&bits.to_le_bytes()[..filled.div_ceil(8) as usize]);
    }
}

pub(super) fn malformed(what: &str) -> Error {
    Error::new(Reason::Storage, format!("malformed {what}"))
}

/// Reads what the `put` functions wrote. It trusts nothing.
pub(super) struct ByteReader<'a>(pub(super) &'a [u8]);

impl<'a> ByteReader<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| malformed("length"))
    }

    pub(super) fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    pub(super) fn fixed(&mut self) -> Result<u64> {
        Ok(u64::from_le_bytes(self.take(8)?.try_into().expect("eight bytes were taken")))
    }

    pub(super) fn unsigned(&mut self) -> Result<u64> {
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

    pub(super) fn signed(&mut self) -> Result<i64> {
        self.unsigned().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    pub(super) fn text(&mut self) -> Result<&'a str> {
        let len = self.unsigned()? as usize;
        str::from_utf8(self.take(len)?).map_err(|_| malformed("text"))
    }

    pub(super) fn skip_column(&mut self, len: usize) -> Result<()> {
        for start in (0..len).step_by(BLOCK_ITEMS) {
            let (_least, width) = (self.unsigned()?, usize::from(self.byte()?));
            self.take((BLOCK_ITEMS.min(len - start) * width).div_ceil(8))?;
        }
        Ok(())
    }

    pub(super) fn column(&mut self, len: usize) -> Result<Vec<u64>> {
        let mut items = Vec::with_capacity(len);
        while items.len() < len {
            let count = BLOCK_ITEMS.min(len - items.len());
            let (least, width) = (self.unsigned()?, usize::from(self.byte()?));
            if width > 64 {
                return Err(malformed("width"));
            }
            let mut packed = self.take((count * width).div_ceil(8))?.chunks(8);
            let (mut bits, mut filled) = (0_u128, 0);
            items.extend((0..count).map(|_| {
                if filled < width {
                    let word = packed.next().unwrap_or_default().iter().rev();
                    bits |= u128::from(word.fold(0, |word, &b| word << 8 | u64::from(b))) << filled;
                    filled += 64;
                }
                let item = (bits & ((1 << width) - 1)) as u64;
                (bits, filled) = (bits >> width, filled - width);
                least.wrapping_add(item)
            }));
        }
        Ok(items)
    }
}
