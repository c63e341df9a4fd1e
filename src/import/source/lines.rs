//! Parts a stream of bytes into lines as they come.

use std::{
    collections::VecDeque,
    io::{self, Read},
    mem,
};

use encoding_rs::{Decoder, Encoding, UTF_8};

use crate::import::limits::LINE_BYTES;

const CHUNK_BYTES: usize = 64 << 10;

pub(crate) struct TextLine {
    /// From 1.
    pub(crate) number: u64,
    /// Without its end. `None` if it is longer than [`LINE_BYTES`].
    pub(crate) text: Option<String>,
}

/// A line ends with LF, CR or both, and is given without waiting for what follows its end.
pub(crate) struct TextLines<R> {
    input: R,
    /// `None` once the input has ended.
    decoder: Option<Decoder>,
    chunk: Vec<u8>,
    ready: VecDeque<TextLine>,
    partial: String,
    follows_cr: bool,
    count: u64,
}

impl<R: Read> TextLines<R> {
    /// A byte-order mark outweighs `encoding`.
    pub(crate) fn new(input: R, encoding: Option<&'static Encoding>) -> Self {
        Self {
            input,
            decoder: Some(encoding.unwrap_or(UTF_8).new_decoder()),
            chunk: vec![0; CHUNK_BYTES],
            ready: VecDeque::new(),
            partial: String::new(),
            follows_cr: false,
            count: 0,
        }
    }

    /// Whether [`Self::next`] will not have to wait for input.
    pub(crate) fn is_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(crate) fn next(&mut self) -> io::Result<Option<TextLine>> {
        while self.ready.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let len = match self.input.read(&mut self.chunk) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                len => len?,
            };
            let room = decoder.max_utf8_buffer_length(len).expect("a chunk is small");
            let mut text = String::with_capacity(room);
            let _ = decoder.decode_to_string(&self.chunk[..len], &mut text, len == 0);
            text.split_inclusive(['\n', '\r']).for_each(|piece| self.add(piece));
            if len == 0 {
                self.decoder = None;
                self.add("\n");
            }
        }
        Ok(self.ready.pop_front())
    }

    fn add(&mut self, piece: &str) {
        if mem::replace(&mut self.follows_cr, piece.ends_with('\r')) && piece == "\n" {
            return;
        }
        let ended = piece.strip_suffix(['\n', '\r']);
        if self.partial.len() <= LINE_BYTES {
            self.partial += ended.unwrap_or(piece);
        }
        if ended.is_some() {
            self.count += 1;
            let text = Some(mem::take(&mut self.partial)).filter(|it| it.len() <= LINE_BYTES);
            self.ready.push_back(TextLine { number: self.count, text });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(input: impl Read) -> Vec<Option<String>> {
        let mut lines = TextLines::new(input, None);
        std::iter::from_fn(|| lines.next().unwrap()).map(|line| line.text).collect()
    }

    #[test]
    fn lines_do_not_depend_on_where_a_read_ends() {
        let bytes = "\u{feff}µg\r\n1\r2\n\n3".as_bytes();
        for cut in 1..bytes.len() {
            let found = all(bytes[..cut].chain(&bytes[cut..]));
            assert_eq!(found, ["µg", "1", "2", "", "3"].map(|it| Some(it.to_owned())), "{cut}");
        }
    }

    #[test]
    fn a_line_past_the_limit_costs_only_itself() {
        let long = io::repeat(b'7').take(3 * LINE_BYTES as u64);
        assert_eq!(all(long.chain(&b"\n8"[..])), [None, Some("8".to_owned())]);
    }
}
