//! Reads a request body message by message, and reserves memory for each before it is decoded.
//!
//! A message that is still arriving holds only its own bytes, so a slow or stalled sender delays
//! nobody else. tonic is given whole, uncompressed messages.

use std::pin::{Pin, pin};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future::poll_immediate, stream};
use http_body::Frame;
use http_body_util::{BodyDataStream, BodyExt, StreamBody};
use hyper::body::Incoming;
use tokio::time::timeout;
use tonic::{Status, body::Body};

use super::estimate::{self, Method};
use crate::{
    api::Caller,
    budget::{MemoryClass, Reservation},
    model::{Error, Reason, Result, limits},
    wire::{gunzip, without_stalling},
};

/// A compression flag, and the message's length in four bytes.
const HEADER_BYTES: usize = 5;
/// The memory of a stream's window when it is full of frames of a usual size.
const WINDOW_BYTES: usize = 2 * limits::STREAM_WINDOW as usize;

pub(super) struct MessageReader {
    frames: stream::Peekable<BodyDataStream<Incoming>>,
    /// What is left of the last frame.
    unread: Bytes,
    method: Method,
    is_gzip: bool,
    caller: Caller,
    /// Follows the longest message so far, since tonic keeps a buffer of that size.
    buffer: Reservation,
}

impl MessageReader {
    pub(super) fn new(body: Incoming, method: Method, is_gzip: bool, caller: Caller) -> Self {
        let buffer = caller.account().empty(MemoryClass::Retained);
        let (frames, unread) = (body.into_data_stream().peekable(), Bytes::new());
        Self { frames, unread, method, is_gzip, caller, buffer }
    }

    pub(super) fn into_body(self) -> Body {
        let messages = stream::try_unfold(Box::new(self), |mut reader| async move {
            Ok(reader.next().await?.map(|bytes| (Frame::data(bytes), reader)))
        });
        Body::new(StreamBody::new(messages.map_err(Error::into_status)))
    }

    /// One or more whole messages, with their headers.
    async fn next(&mut self) -> Result<Option<Bytes>> {
        // Reflection has answered its last message by now, and hands no memory to the actor.
        if self.method.is_public {
            drop(self.caller.take_request_memory());
        }
        // A stream may be idle between messages for as long as it likes.
        if !self.fill(!self.method.is_client_streaming).await? {
            return Ok(None);
        }
        let (messages, bytes) = match plain_messages_len(&self.unread) {
            0 => Box::pin(self.assemble()).await?,
            len => (self.unread.split_to(len), len * estimate::BYTES_PER_NUMBER),
        };
        // tonic waits for the end of such a request, and must not hold the decoded message meanwhile.
        if !self.method.is_client_streaming {
            self.fill(true).await?;
        }
        let mut reserving = pin!(self.caller.reserve_for_request(bytes));
        if let Some(reserved) = poll_immediate(&mut reserving).await {
            return reserved.map(|()| Some(messages));
        }
        // A client that sends ahead fills its HTTP/2 window while this waits.
        if let Some(Some(_)) = poll_immediate(Pin::new(&mut self.frames).peek()).await {
            self.buffer.try_grow_to(WINDOW_BYTES)?;
        }
        reserving.await?;
        Ok(Some(messages))
    }

    /// Waits until some bytes are unread. Returns false at the end of the body.
    async fn fill(&mut self, may_time_out: bool) -> Result<bool> {
        while self.unread.is_empty() {
            let frame = match may_time_out {
                true => Box::pin(timeout(limits::STALL, self.frames.next()))
                    .await
                    .map_err(|_| stalled())?,
                false => self.frames.next().await,
            };
            let Some(frame) = frame else { return Ok(false) };
            self.unread =
                frame.map_err(|error| Error::from_status(Status::from_error(error.into())))?;
        }
        Ok(true)
    }

    /// A message that is compressed or spans frames, and the memory that serving it takes.
    async fn assemble(&mut self) -> Result<(Bytes, usize)> {
        let (mut message, limit) = (Vec::new(), self.method.message_limit());
        self.read_to(&mut message, HEADER_BYTES).await?;
        let (is_compressed, len) = header(&message).expect("a header was read");
        limits::check(len, limit, "bytes in one message")?;
        self.read_to(&mut message, HEADER_BYTES + len).await?;
        if is_compressed && self.is_gzip {
            message = without_stalling(64 * len, || inflate(&message[HEADER_BYTES..], limit))?;
            self.buffer.try_grow_to(message.len())?;
        }
        let budget = self.caller.account().budget();
        let bytes = estimate::request_bytes(&self.method, &message[HEADER_BYTES..], budget);
        Ok((message.into(), bytes))
    }

    async fn read_to(&mut self, message: &mut Vec<u8>, len: usize) -> Result<()> {
        // Pages take memory only once they are written.
        message.reserve_exact(len - message.len());
        while message.len() < len {
            if !self.fill(true).await? {
                return Err(Error::new(Reason::Unavailable, "the request ends inside a message"));
            }
            let bytes = self.unread.split_to(self.unread.len().min(len - message.len()));
            self.buffer.try_grow_to(message.len() + bytes.len())?;
            message.extend_from_slice(&bytes);
        }
        Ok(())
    }
}

fn stalled() -> Error {
    let message = format!("the request stalled for {} s before its end", limits::STALL.as_secs());
    Error::new(Reason::Unavailable, message)
}

/// Whether the message is compressed, and its length.
fn header(bytes: &[u8]) -> Option<(bool, usize)> {
    let &[flag, a, b, c, d] = bytes.first_chunk()?;
    Some((flag != 0, u32::from_be_bytes([a, b, c, d]) as usize))
}

/// The first message in `bytes`, without its header.
pub(super) fn first_message(bytes: &[u8]) -> Option<&[u8]> {
    bytes.get(HEADER_BYTES..HEADER_BYTES + header(bytes)?.1)
}

/// How many of `bytes`, from the first, are whole uncompressed messages.
pub(super) fn plain_messages_len(bytes: &[u8]) -> usize {
    let mut end = 0;
    while let Some((false, len)) = header(&bytes[end..])
        && HEADER_BYTES + len <= bytes.len() - end
    {
        end += HEADER_BYTES + len;
    }
    end
}

/// tonic's own decompression would come too late to reserve memory for the result.
fn inflate(compressed: &[u8], limit: usize) -> Result<Vec<u8>> {
    let mut message = vec![0; HEADER_BYTES];
    let len = gunzip(compressed, limit, &mut message)?;
    message[1..HEADER_BYTES].copy_from_slice(&(len as u32).to_be_bytes());
    Ok(message)
}
