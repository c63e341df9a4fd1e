//! The generated gRPC types, and conversions between them and the model. Nothing here has state.
//!
//! A `parse_` function checks what a peer sent. An `encode_` function cannot fail.

pub(crate) mod assessment;
mod batch;
mod codec;
mod ingest;
mod node;
mod observe;
pub(crate) mod packed;
mod series;
mod status;
mod time;
mod upkeep;
mod values;
mod varint;

use std::io::Read;

pub(crate) use batch::{parse_days, parse_packed_queries, parse_queries, parse_ranges};
pub(crate) use codec::{Codec, without_stalling};
use flate2::read::MultiGzDecoder;
pub(crate) use ingest::{encode_ingest_ack, parse_ingest, parse_ingest_ack};
pub(crate) use node::{encode_put, parse_put};
pub(crate) use observe::{encode_burst, encode_reply, parse_append, parse_request};
pub(crate) use series::{
    encode_metadata, encode_series, encode_slice, parse_metadata, parse_series, parse_slice,
};
pub(crate) use status::{parse_reason, reason_of};
pub(crate) use time::{
    encodable_times, encode_time, encode_time_range, encode_times, parse_time, parse_time_range,
    parse_times,
};
pub(crate) use upkeep::{
    encode_history_entry, parse_history_entry, parse_invalidate, parse_set_metadata, parse_trim,
};
pub(crate) use values::{encode_values, parse_values, refuse_in};

use crate::model::{Error, Reason, Result, limits};

#[allow(clippy::all, reason = "generated code")]
pub(crate) mod proto {
    tonic::include_proto!("exceed.v1");
}

/// The descriptors that reflection serves.
pub(crate) const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// A request whose fields are missing or do not fit together.
pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(Reason::InvalidRequest, message)
}

/// Adds the decompressed bytes to `out`, and returns how many they are. It stops past `limit`.
pub(crate) fn gunzip(compressed: &[u8], limit: usize, out: &mut Vec<u8>) -> Result<usize> {
    let inflated = MultiGzDecoder::new(compressed).take(limit as u64 + 1).read_to_end(out);
    let len =
        inflated.map_err(|error| invalid(format!("the request is not valid gzip: {error}")))?;
    limits::check(len, limit, "or more bytes after decompression").map(|()| len)
}

/// The innermost cause of an error. The outer ones say no more than "transport error".
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.last().unwrap_or(error).to_string()
}
