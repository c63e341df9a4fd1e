//! prost as the generated code sees it: all of it, but with quicker lists of integers.
//!
//! Those lists are nearly every byte of a large message. prost moves them through its buffer
//! traits a byte at a time and grows the list as it goes. The bytes on the wire are the same.

pub(crate) use prost::*;

pub(crate) mod encoding {
    use ::bytes::{Buf, BufMut};
    pub(crate) use prost::encoding::*;

    /// Most numbers here are below 2²¹, and those take no unpredictable branch.
    const SHORT: u64 = 1 << 21;

    #[inline]
    fn len_of(number: u64) -> usize {
        match number {
            ..SHORT => 1 + usize::from(number >= 1 << 7) + usize::from(number >= 1 << 14),
            _ => encoded_len_varint(number),
        }
    }

    /// Works in 32 bits first, which vectorises, and again only if a number was not short.
    fn len_of_all(numbers: impl Iterator<Item = u64> + Clone) -> usize {
        let (bits, len) = numbers.clone().fold((0, 0_u64), |(bits, len), number| {
            let short = number as i32;
            (bits | number, len + 1 + u64::from(short >= 1 << 7) + u64::from(short >= 1 << 14))
        });
        if bits < SHORT { len as usize } else { numbers.map(len_of).sum() }
    }

    fn put_all(numbers: impl Iterator<Item = u64>, out: &mut impl BufMut) {
        const LONGEST: usize = 10;
        let (mut block, mut filled) = ([0; 1_024 + LONGEST], 0);
        for number in numbers {
            let len = len_of(number);
            if number < SHORT {
                let spread = (number & 0x7f) | (number & 0x3f80) << 1 | (number & 0x1f_c000) << 2;
                let continued = 0x8080 >> (8 * (3 - len));
                block[filled..filled + 8].copy_from_slice(&(spread | continued).to_le_bytes());
            } else {
                encode_varint(number, &mut &mut block[filled..]);
            }
            filled += len;
            if filled >= block.len() - LONGEST {
                out.put_slice(&block[..std::mem::take(&mut filled)]);
            }
        }
        out.put_slice(&block[..filled]);
    }

    /// Takes a packed list that lies whole at the front of `source`. If there is none, or it is
    /// malformed, this changes nothing and leaves it to prost.
    fn take_all<T>(
        source: &mut impl Buf,
        list: &mut Vec<T>,
        convert: impl Fn(u64) -> T,
    ) -> Option<()> {
        let mut chunk = source.chunk();
        let len = usize::try_from(decode_varint(&mut chunk).ok()?).ok()?;
        let (mut bytes, rest) = chunk.split_at_checked(len)?;
        let (taken, before) = (source.chunk().len() - rest.len(), list.len());
        let ends = |bytes: &[u8]| usize::from(bytes.iter().map(|byte| !byte >> 7).sum::<u8>());
        list.reserve(bytes.chunks(128).map(ends).sum());
        loop {
            let (number, rest) = match *bytes {
                [] => break,
                [a @ ..0x80, ref rest @ ..] => (a.into(), rest),
                [a, b @ ..0x80, ref rest @ ..] => (u64::from(a & 0x7f) | u64::from(b) << 7, rest),
                [a, b, c @ ..0x80, ref rest @ ..] => {
                    (u64::from(a & 0x7f) | u64::from(b & 0x7f) << 7 | u64::from(c) << 14, rest)
                }
                _ => {
                    let mut rest = bytes;
                    let Ok(number) = decode_varint(&mut rest) else {
                        list.truncate(before);
                        return None;
                    };
                    (number, rest)
                }
            };
            list.push(convert(number));
            bytes = rest;
        }
        source.advance(taken);
        Some(())
    }

    macro_rules! packed {
        ($name:ident, $type:ty, $to_wire:expr, $from_wire:expr) => {
            pub(crate) mod $name {
                #[allow(unused_imports, reason = "not every type is also used outside a list")]
                pub(crate) use prost::encoding::$name::*;

                use super::*;

                fn body_len(list: &[$type]) -> usize {
                    len_of_all(list.iter().copied().map($to_wire))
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
                        put_all(list.iter().copied().map($to_wire), out);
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
        for len in (0..600).map(|len| if len % 50 == 0 { len * 3 } else { len % 9 }) {
            let (positive, narrowest) = rng.choice([(-1, 0), (i64::MAX, 43)]).unwrap();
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
