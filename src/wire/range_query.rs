//! `RangeQuery`, written out by hand, since a batch has many thousands.
//!
//! The generated type would make a `String` for each threshold, and check it as UTF-8 before it is
//! checked as a decimal. The bytes on the wire are the same.

use bytes::{Buf, BufMut};
use prost::{
    DecodeError, Message,
    encoding::{self, DecodeContext, WireType},
};
use smallvec::SmallVec;

use super::{proto::TimeRange, varint};

const FIRST_POSITION: u32 = 1;
const LAST_POSITION: u32 = 2;
const THRESHOLD: u32 = 3;
const TIME_RANGE: u32 = 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RangeQuery {
    pub first_position: i64,
    pub last_position: i64,
    pub threshold: SmallVec<[u8; 16]>,
    pub time_range: Option<Box<TimeRange>>,
}

/// That of a field whose number is below 16.
const fn key(field: u32, kind: WireType) -> u8 {
    (field << 3) as u8 | kind as u8
}

impl RangeQuery {
    #[inline]
    fn positions(&self) -> [(u32, u64); 2] {
        [(FIRST_POSITION, self.first_position as u64), (LAST_POSITION, self.last_position as u64)]
    }
}

impl Message for RangeQuery {
    #[inline]
    fn encode_raw(&self, out: &mut impl BufMut) {
        for (field, position) in self.positions() {
            if position != 0 {
                varint::put_field(key(field, WireType::Varint), position, out);
            }
        }
        if !self.threshold.is_empty() {
            out.put_u8(key(THRESHOLD, WireType::LengthDelimited));
            encoding::encode_varint(self.threshold.len() as u64, out);
            out.put_slice(&self.threshold);
        }
        if let Some(range) = &self.time_range {
            encoding::message::encode(TIME_RANGE, range, out);
        }
    }

    #[inline]
    fn merge_field(
        &mut self,
        field: u32,
        kind: WireType,
        source: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        match field {
            FIRST_POSITION => {
                encoding::int64::merge(kind, &mut self.first_position, source, context)
            }
            LAST_POSITION => encoding::int64::merge(kind, &mut self.last_position, source, context),
            THRESHOLD => {
                if let (WireType::LengthDelimited, [len @ ..0x80, rest @ ..]) =
                    (kind, source.chunk())
                    && let Some(text) = rest.get(..usize::from(*len))
                {
                    self.threshold = SmallVec::from_slice(text);
                    source.advance(1 + self.threshold.len());
                    return Ok(());
                }
                let mut text = Vec::new();
                encoding::bytes::merge(kind, &mut text, source, context)?;
                self.threshold = text.into();
                Ok(())
            }
            TIME_RANGE => encoding::message::merge(
                kind,
                self.time_range.get_or_insert_default(),
                source,
                context,
            ),
            _ => encoding::skip_field(kind, field, source, context),
        }
    }

    #[inline]
    fn encoded_len(&self) -> usize {
        let field_len =
            |number: u64| usize::from(number != 0) * (1 + encoding::encoded_len_varint(number));
        let [(_, first), (_, last)] = self.positions();
        let range =
            self.time_range.as_ref().map(|it| encoding::message::encoded_len(TIME_RANGE, it));
        field_len(first)
            + field_len(last)
            + field_len(self.threshold.len() as u64)
            + self.threshold.len()
            + range.unwrap_or(0)
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[allow(clippy::all, dead_code, reason = "generated code")]
    mod stock {
        tonic::include_proto!("stock/exceed.v1");
    }

    #[test]
    fn it_is_written_and_read_as_the_generated_type_is() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in 0..300 {
            let mut position = || (rng.i64(..) >> rng.u32(..64)) * i64::from(len % 7 > 0);
            let start = Some(prost_types::Timestamp { seconds: 5, nanos: 0 });
            let stock = stock::RangeQuery {
                first_position: position(),
                last_position: position(),
                threshold: "7".repeat(if len % 2 == 0 { len } else { len % 20 }),
                time_range: (len % 3 == 0)
                    .then(|| stock::TimeRange { start, ..Default::default() }),
            };
            let bytes = stock.encode_to_vec();
            let ours = RangeQuery::decode(&*bytes).unwrap();
            assert_eq!(
                (ours.first_position, ours.last_position),
                (stock.first_position, stock.last_position)
            );
            assert_eq!(
                (&ours.threshold[..], ours.encoded_len()),
                (stock.threshold.as_bytes(), bytes.len())
            );
            assert_eq!(ours.encode_to_vec(), bytes);
            let cut = &bytes[..rng.usize(..=bytes.len())];
            assert_eq!(RangeQuery::decode(cut).is_ok(), stock::RangeQuery::decode(cut).is_ok());
        }
    }
}
