//! prost as the generated code sees it: all of it, but with quicker long lists.
//!
//! Those lists are nearly every byte of a large message. prost moves them through its buffer
//! traits a byte at a time and grows the list as it goes. The bytes on the wire are the same.

pub(crate) use prost::*;

pub(crate) mod encoding {
    use ::bytes::{Buf, BufMut};
    pub(crate) use prost::encoding::*;

    use crate::wire::varint;

    /// Takes a packed list that lies whole at the front of `source`. If there is none, or it is
    /// malformed, this changes nothing and leaves it to prost.
    fn take_all<T: Copy + Default>(
        source: &mut impl Buf,
        list: &mut Vec<T>,
        from_wire: impl Fn(u64) -> T,
    ) -> Option<()> {
        let mut chunk = source.chunk();
        let len = usize::try_from(decode_varint(&mut chunk).ok()?).ok()?;
        let (bytes, rest) = chunk.split_at_checked(len)?;
        varint::take_all(bytes, list, from_wire)?;
        source.advance(source.chunk().len() - rest.len());
        Some(())
    }

    pub(crate) mod message {
        pub(crate) use prost::encoding::message::*;

        use super::*;

        /// A list that gets this long makes room at once for as many more as the bytes may hold.
        const LONG_LIST: usize = 64;
        const MOST_RESERVED: usize = 32_768;

        #[inline]
        pub(crate) fn merge_repeated<M: prost::Message + Default>(
            kind: WireType,
            list: &mut Vec<M>,
            source: &mut impl Buf,
            context: DecodeContext,
        ) -> Result<(), prost::DecodeError> {
            let before = source.remaining();
            prost::encoding::message::merge_repeated(kind, list, source, context)?;
            if list.len() == LONG_LIST {
                let likely = source.remaining() / (before - source.remaining());
                list.reserve((likely + likely / 8).min(MOST_RESERVED));
            }
            Ok(())
        }
    }

    macro_rules! packed {
        ($name:ident, $type:ty, $to_wire:expr, $from_wire:expr) => {
            pub(crate) mod $name {
                #[allow(unused_imports, reason = "not every type is also used outside a list")]
                pub(crate) use prost::encoding::$name::*;

                use super::*;

                fn body_len(list: &[$type]) -> usize {
                    if list.is_empty() { 0 } else { varint::len_of_all(list, $to_wire) }
                }

                pub(crate) fn encoded_len_packed(tag: u32, list: &[$type]) -> usize {
                    match body_len(list) {
                        0 => 0,
                        len => key_len(tag) + encoded_len_varint(len as u64) + len,
                    }
                }

                pub(crate) fn encode_packed(tag: u32, list: &[$type], out: &mut impl BufMut) {
                    if !list.is_empty() {
                        encode_key(tag, WireType::LengthDelimited, out);
                        encode_varint(body_len(list) as u64, out);
                        varint::put_all(list, $to_wire, out);
                    }
                }

                pub(crate) fn merge_repeated(
                    kind: WireType,
                    list: &mut Vec<$type>,
                    source: &mut impl Buf,
                    context: DecodeContext,
                ) -> Result<(), prost::DecodeError> {
                    if kind == WireType::LengthDelimited
                        && take_all(source, list, $from_wire).is_some()
                    {
                        return Ok(());
                    }
                    prost::encoding::$name::merge_repeated(kind, list, source, context)
                }
            }
        };
    }

    packed!(int32, i32, |it: i32| it as u64, |it| it as i32);
    packed!(int64, i64, |it: i64| it as u64, |it| it as i64);
    packed!(sint64, i64, |it: i64| ((it << 1) ^ (it >> 63)) as u64, |it| (it >> 1) as i64
        ^ -((it & 1) as i64));
}

#[cfg(test)]
mod tests {
    use prost::Message;

    macro_rules! lists {
        ($name:ident, $path:literal) => {
            #[derive(Clone, PartialEq, Message)]
            #[prost(prost_path = $path)]
            struct $name {
                #[prost(int32, repeated, tag = "1")]
                a: Vec<i32>,
                #[prost(int64, repeated, tag = "2")]
                b: Vec<i64>,
                #[prost(sint64, repeated, tag = "3")]
                c: Vec<i64>,
            }
        };
    }
    lists!(Ours, "crate::wire::packed");
    lists!(Stock, "::prost");

    #[test]
    fn lists_are_written_and_read_as_prost_does_whole_or_damaged() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in (0..600).map(|len| if len % 20 == 0 { len * 3 } else { len % 9 }) {
            let (positive, narrowest) =
                rng.choice([(-1, 0), (i64::MAX, 43), (i64::MAX, 34)]).unwrap();
            let b: Vec<i64> =
                (0..len).map(|_| (rng.i64(..) & positive) >> rng.u32(narrowest..64)).collect();
            let a: Vec<i32> = b.iter().map(|&it| it as i32).collect();
            let mut bytes = Ours { a: a.clone(), b: b.clone(), c: b.clone() }.encode_to_vec();
            assert_eq!(bytes, Stock { a, b: b.clone(), c: b }.encode_to_vec());
            // A list may also come in several parts, packed or not.
            bytes.extend([0x10, 7, 0x12, 2, 0x80, 1]);
            for _ in 0..8 {
                let ours = Ours::decode(&*bytes).ok().map(|it| (it.a, it.b, it.c));
                assert_eq!(ours, Stock::decode(&*bytes).ok().map(|it| (it.a, it.b, it.c)));
                let at = rng.usize(..bytes.len());
                bytes[at] = rng.u8(..);
            }
        }
    }
}
