//! Follows the gRPC framing of a request body, to bound the memory of large messages.
//!
//! An oversized message is refused at its header. A large one may arrive as slowly as it likes,
//! but its last bytes are held back until it has a permit, since it decodes to many times its size.

use std::{
    pin::Pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll, Waker, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame};
use hyper::body::Incoming;
use tonic::Status;

use crate::{
    api::Permit,
    model::{
        Error, Reason, Result,
        limits::{self, Memory},
    },
};

/// A compression flag, and the message's length in four bytes.
const HEADER_BYTES: usize = 5;

pub(super) struct LargeMessages {
    /// Not a semaphore, which would hand a permit to a waiter that is no longer being polled.
    permits: Mutex<(usize, Vec<Waker>)>,
    arriving_bytes: AtomicUsize,
    most_arriving_bytes: usize,
}

struct HeldPermit(Arc<LargeMessages>);

impl LargeMessages {
    pub(super) fn new(memory: Memory) -> Self {
        Self {
            permits: Mutex::new((memory.large_messages, Vec::new())),
            arriving_bytes: AtomicUsize::new(0),
            most_arriving_bytes: memory.arriving_bytes,
        }
    }

    fn poll_permit(self: &Arc<Self>, context: &Context<'_>) -> Poll<HeldPermit> {
        let (free, waiting) = &mut *self.permits.lock().expect("no holder panics");
        if *free == 0 {
            waiting.push(context.waker().clone());
            return Poll::Pending;
        }
        *free -= 1;
        Poll::Ready(HeldPermit(self.clone()))
    }
}

impl Drop for HeldPermit {
    fn drop(&mut self) {
        let (free, waiting) = &mut *self.0.permits.lock().expect("no holder panics");
        *free += 1;
        waiting.drain(..).for_each(Waker::wake);
    }
}

pub(super) struct BodyLimit {
    body: Incoming,
    /// Without it only small messages are taken.
    large: Option<Arc<LargeMessages>>,
    permit: Permit,
    header_seen: usize,
    /// The length of the message under way, and how much of it is still to come.
    length: u32,
    left: usize,
    /// This body's share of [`LargeMessages::arriving_bytes`].
    arriving_bytes: usize,
    /// Bytes that end a large message.
    held: Option<Bytes>,
    /// Comes after the bytes before the fault are delivered.
    refusal: Option<Error>,
}

impl BodyLimit {
    pub(super) fn new(body: Incoming, large: Option<Arc<LargeMessages>>, permit: Permit) -> Self {
        let (held, refusal) = (None, None);
        Self {
            body,
            large,
            permit,
            header_seen: 0,
            length: 0,
            left: 0,
            arriving_bytes: 0,
            held,
            refusal,
        }
    }

    /// Walks over the messages in `data`, cutting it short at a fault. Tells whether a large
    /// message ends in it.
    fn follow(&mut self, data: &mut Bytes) -> bool {
        let (mut at, mut ends_large) = (0, false);
        while at < data.len() {
            let step = if self.left > 0 {
                self.in_message(data.len() - at)
            } else {
                self.in_header(&data[at..])
            };
            match step {
                Ok(bytes) => at += bytes,
                Err(refusal) => {
                    self.refusal = Some(refusal);
                    data.truncate(at);
                    break;
                }
            }
            ends_large |= self.left == 0 && self.arriving_bytes > 0;
        }
        ends_large
    }

    /// Takes a whole header, or one byte of a split one.
    fn in_header(&mut self, bytes: &[u8]) -> Result<usize> {
        let taken = match *bytes {
            [_, a, b, c, d, ..] if self.header_seen == 0 => {
                self.length = u32::from_be_bytes([a, b, c, d]);
                HEADER_BYTES
            }
            _ => {
                self.length = self.length << 8 | u32::from(bytes[0]);
                1
            }
        };
        self.header_seen = (self.header_seen + taken) % HEADER_BYTES;
        if self.header_seen == 0 {
            let limit = if self.large.is_some() {
                limits::MESSAGE_BYTES
            } else {
                limits::SMALL_MESSAGE_BYTES
            };
            limits::check(self.length as usize, limit, "bytes in one message")?;
            self.left = self.length as usize;
        }
        Ok(taken)
    }

    fn in_message(&mut self, available: usize) -> Result<usize> {
        let taken = self.left.min(available);
        if let Some(large) =
            self.large.as_ref().filter(|_| self.length as usize > limits::SMALL_MESSAGE_BYTES)
        {
            self.arriving_bytes += taken;
            if large.arriving_bytes.fetch_add(taken, Ordering::Relaxed) > large.most_arriving_bytes
            {
                return Err(Error::new(
                    Reason::Busy,
                    "too many large messages are arriving at once",
                ));
            }
        }
        self.left -= taken;
        Ok(taken)
    }

    fn forget_arrived(&mut self) {
        if let Some(large) = &self.large {
            large
                .arriving_bytes
                .fetch_sub(std::mem::take(&mut self.arriving_bytes), Ordering::Relaxed);
        }
    }
}

impl Body for BodyLimit {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let this = self.get_mut();
        loop {
            if let (Some(large), Some(_)) = (&this.large, &this.held) {
                this.permit.hold(ready!(large.poll_permit(context)));
                this.forget_arrived();
                return Poll::Ready(this.held.take().map(|data| Ok(Frame::data(data))));
            }
            if let Some(refusal) = this.refusal.take() {
                return Poll::Ready(Some(Err(refusal.into_status())));
            }
            let frame = ready!(Pin::new(&mut this.body).poll_frame(context));
            let frame = frame.transpose().map_err(|error| Status::from_error(error.into()))?;
            let mut data = match frame.map(Frame::into_data) {
                Some(Ok(data)) => data,
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => return Poll::Ready(None),
            };
            if !this.follow(&mut data) {
                return Poll::Ready(Some(Ok(Frame::data(data))));
            }
            this.held = Some(data);
        }
    }
}

impl Drop for BodyLimit {
    fn drop(&mut self) {
        self.forget_arrived();
    }
}
