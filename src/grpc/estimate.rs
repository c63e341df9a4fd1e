//! How much memory it takes to serve a request, judged before the request is decoded.
//!
//! That depends on how many items its lists have much more than on its length: a reading of one
//! byte on the wire takes 8 once it is decoded, and more again in the index and the log.

use std::sync::LazyLock;

use prost::{
    Message,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field},
};
use prost_types::{
    DescriptorProto, FileDescriptorSet,
    field_descriptor_proto::{Label, Type},
};

use crate::{budget::Budget, model::limits, wire};

/// For an item of a list. A number takes at least one byte on the wire, so the first of these is
/// also a rough bound for each byte of a message.
pub(super) const BYTES_PER_NUMBER: usize = 32;
const BYTES_PER_STRING: usize = 48;
const BYTES_PER_MESSAGE: usize = 160;

/// What is being called.
pub(super) struct Method {
    uri: http::Uri,
    /// Health and reflection. Probes and tools use them without a token, and they tell nothing of
    /// the data.
    pub(super) is_public: bool,
    pub(super) is_client_streaming: bool,
}

impl Method {
    pub(super) fn new(uri: &http::Uri) -> Self {
        let is_reflection = uri.path().starts_with("/grpc.reflection.");
        let own = uri.path().strip_prefix("/exceed.v1.ExceedanceService/");
        Self {
            uri: uri.clone(),
            is_public: is_reflection || uri.path().starts_with("/grpc.health.v1.Health/"),
            is_client_streaming: is_reflection || matches!(own, Some("Observe" | "Ingest")),
        }
    }

    pub(super) fn message_limit(&self) -> usize {
        if self.is_public { limits::PUBLIC_MESSAGE_BYTES } else { limits::MESSAGE_BYTES }
    }
}

pub(super) fn request_bytes(method: &Method, message: &[u8], budget: &Budget) -> usize {
    let rough = message.len() * BYTES_PER_NUMBER;
    // Counting the items pays only where the rough bound is a real part of the budget.
    if rough < budget.capacity() / 1_024 {
        return rough;
    }
    let name = format!("{}Request", method.uri.path().rsplit('/').next().unwrap_or_default());
    // The message's bytes are also held by tonic, and in the decoded strings.
    descriptor(&name)
        .map_or(rough, |descriptor| 2 * message.len() + list_bytes(descriptor, message))
}

fn descriptor(name: &str) -> Option<&'static DescriptorProto> {
    static FILES: LazyLock<FileDescriptorSet> =
        LazyLock::new(|| FileDescriptorSet::decode(wire::DESCRIPTORS).expect("they are built in"));
    FILES.file.iter().flat_map(|file| &file.message_type).find(|message| message.name() == name)
}

/// Stops at malformed bytes, as decoding will.
fn list_bytes(message: &DescriptorProto, mut bytes: &[u8]) -> usize {
    let mut total = 0;
    while let Some((number, content)) = next_field(&mut bytes) {
        let Some(field) = message.field.iter().find(|it| it.number() as u32 == number) else {
            continue;
        };
        total += match (field.label(), field.r#type()) {
            (Label::Repeated, Type::Message) => BYTES_PER_MESSAGE,
            (Label::Repeated, Type::String) => BYTES_PER_STRING,
            (Label::Repeated, _) => {
                BYTES_PER_NUMBER * content.iter().filter(|&&byte| byte < 0x80).count().max(1)
            }
            (_, Type::Message) => {
                let inner = field.type_name().rsplit('.').next().and_then(descriptor);
                inner.map_or(0, |inner| list_bytes(inner, content))
            }
            _ => 0,
        };
    }
    total
}

/// A field's number, and its content if it is length-delimited.
pub(super) fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    bytes.first()?;
    let (number, kind) = decode_key(bytes).ok()?;
    if kind != WireType::LengthDelimited {
        return skip_field(kind, number, bytes, DecodeContext::default())
            .ok()
            .map(|()| (number, &[][..]));
    }
    let len = usize::try_from(decode_varint(bytes).ok()?).ok()?;
    Some((number, bytes.split_off(..len)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::proto;

    #[test]
    fn the_items_of_every_list_are_counted_however_deep_it_lies() {
        let values = proto::Values {
            text: vec!["1.5".into(); 7],
            scaled: vec![-1, 300, i64::MAX],
            ..Default::default()
        };
        let source = Some(proto::count_above_request::Source::Values(values));
        let request = proto::CountAboveRequest {
            source,
            queries: vec![Default::default(); 2],
            packed_queries: None,
        };
        assert_eq!(
            list_bytes(descriptor("CountAboveRequest").unwrap(), &request.encode_to_vec()),
            7 * BYTES_PER_STRING + 3 * BYTES_PER_NUMBER + 2 * BYTES_PER_MESSAGE
        );
    }
}
