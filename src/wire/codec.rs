//! prost behind tonic, with small buffers for small streams and no stall on a large message.

use std::marker::PhantomData;

use bytes::{Buf, BufMut};
use prost::Message;
use tokio::runtime::{Handle, RuntimeFlavor};
use tonic::{
    Status,
    codec::{BufferSettings, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

use super::invalid;

/// A sensor's messages are tiny, and there are thousands of sensors. Buffers grow when needed.
fn buffers() -> BufferSettings {
    BufferSettings::new(512, 32 << 10)
}

/// Runs work on a message of about `bytes`. If that takes milliseconds, the other tasks of this
/// thread move to another one meanwhile.
pub(crate) fn without_stalling<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    const SLOW_BYTES: usize = 512 << 10;
    let can_move = |runtime: Handle| runtime.runtime_flavor() == RuntimeFlavor::MultiThread;
    if bytes >= SLOW_BYTES && Handle::try_current().is_ok_and(can_move) {
        tokio::task::block_in_place(work)
    } else {
        work()
    }
}

/// Encodes `T` and decodes `U`.
pub(crate) struct Codec<T, U>(PhantomData<(T, U)>);

impl<T, U> Default for Codec<T, U> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T: Message + 'static, U: Message + Default + 'static> tonic::codec::Codec for Codec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<T: Message, U> Encoder for Codec<T, U> {
    type Item = T;
    type Error = Status;

    /// prost writes a byte at a time, which is several times cheaper on a plain slice.
    fn encode(&mut self, message: T, target: &mut EncodeBuf<'_>) -> Result<(), Status> {
        let mut through = |scratch: &mut [u8]| {
            message.encode_raw(&mut &mut *scratch);
            target.put_slice(scratch);
        };
        match message.encoded_len() {
            len @ ..=64 => through(&mut [0; 64][..len]),
            len => through(&mut vec![0; len]),
        }
        Ok(())
    }

    fn buffer_settings(&self) -> BufferSettings {
        buffers()
    }
}

impl<T, U: Message + Default> Decoder for Codec<T, U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, source: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        // The message is in one piece, and prost is much faster on a plain slice.
        let bytes = source.chunk();
        let message = without_stalling(bytes.len(), || U::decode(bytes));
        source.advance(source.remaining());
        message.map(Some).map_err(|error| invalid(error.to_string()).into_status())
    }

    fn buffer_settings(&self) -> BufferSettings {
        buffers()
    }
}
