//! Reads the lines that are not blank, however they end, and counts all lines.

use std::{
    fs::File,
    io::{self, Cursor, Read, Seek, SeekFrom},
    ops::Range,
    sync::Arc,
};

use encoding_rs_io::DecodeReaderBytes;

use super::BadInput;

/// Enough lines for a long burst, which is quicker to answer than two short ones.
const READ_BYTES: usize = 256 << 10;
pub(super) const PAGE_BYTES: usize = 4_096;
/// A day of this many points still has a sum that is a valid decimal.
pub(super) const LINE_BYTES: usize = 16 << 20;

/// A no-break space, a zero-width space, a byte order mark, and the end-of-file mark of DOS.
const INVISIBLE: [&[u8]; 4] =
    ["\u{a0}".as_bytes(), "\u{200b}".as_bytes(), "\u{feff}".as_bytes(), b"\x1a"];

pub(crate) struct Lines {
    source: Box<dyn Read + Send>,
    /// The source again, if it is a regular file whose bytes are read as they are.
    regular: Option<Arc<File>>,
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// The number of the last line that was read.
    number: u64,
    /// Whether that line ended in a CR whose LF, if it has one, is still to come.
    after_cr: bool,
    started: bool,
    ended: bool,
}

impl Lines {
    pub(crate) fn new(file: File) -> Self {
        let file = Arc::new(file);
        let is_regular = file.metadata().is_ok_and(|metadata| metadata.is_file());
        Self { regular: is_regular.then(|| file.clone()), ..Self::of(file) }
    }

    fn of(source: impl Read + Send + 'static) -> Self {
        let (source, buffer) = (Box::new(source), vec![0; 2 * PAGE_BYTES + READ_BYTES]);
        Self {
            source,
            regular: None,
            buffer,
            unread: 0..0,
            number: 0,
            after_cr: false,
            started: false,
            ended: false,
        }
    }

    /// False for a pipe or a terminal.
    pub(crate) fn is_regular(&self) -> bool {
        self.regular.is_some()
    }

    /// A regular file, and where in it [`Self::unread`] starts.
    pub(super) fn place(&self) -> Option<(&File, u64)> {
        let mut file = self.regular.as_deref()?;
        Some((file, file.stream_position().ok()?.checked_sub(self.unread.len() as u64)?))
    }

    /// Moves past `count` lines that were read another way, to `offset` in the file of [`Self::place`].
    pub(super) fn jump(&mut self, count: u64, offset: u64) -> io::Result<()> {
        self.regular.as_deref().ok_or(io::ErrorKind::NotSeekable)?.seek(SeekFrom::Start(offset))?;
        (self.unread, self.number, self.ended) = (0..0, self.number + count, false);
        Ok(())
    }

    pub(super) fn number(&self) -> u64 {
        self.number
    }

    /// The next line, without the spaces around it.
    pub(super) fn next(&mut self) -> Result<Option<&[u8]>, BadInput> {
        Ok(self.next_range()?.map(|line| &self.buffer[line]))
    }

    /// The next line, if it can be had without waiting for input.
    pub(super) fn next_buffered(&mut self) -> Option<&[u8]> {
        self.take_line().map(|line| &self.buffer[line])
    }

    /// The next line, which stays unread.
    pub(super) fn peek(&mut self) -> Result<Option<&[u8]>, BadInput> {
        let Some(line) = self.next_range()? else { return Ok(None) };
        (self.unread.start, self.number, self.after_cr) = (line.start, self.number - 1, false);
        Ok(Some(&self.buffer[line]))
    }

    /// A reader of the unread lines that are in the buffer. For a look ahead after [`Self::rest`].
    pub(super) fn fork(&self) -> Self {
        Self { number: self.number, started: true, ..Self::of(Cursor::new(self.unread().to_vec())) }
    }

    /// Reads all the input into the buffer, and returns what is unread.
    pub(super) fn rest(&mut self) -> Result<&[u8], BadInput> {
        if !self.ended {
            self.buffer.truncate(self.unread.end);
            self.source.read_to_end(&mut self.buffer)?;
            (self.unread.end, self.ended) = (self.buffer.len(), true);
        }
        Ok(self.unread())
    }

    /// The buffered bytes from the start of the next line on, for a parser's fast path.
    #[inline]
    pub(super) fn unread(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    /// Moves past `count` whole lines that take `bytes` of [`Self::unread`], with their endings.
    #[inline]
    pub(super) fn skip(&mut self, count: usize, bytes: usize) {
        self.unread.start += bytes;
        self.number += count as u64;
        self.after_cr &= count == 0;
    }

    /// Blames the last line that was read.
    pub(super) fn error(&self, message: impl Into<String>) -> BadInput {
        BadInput { line: Some(self.number.max(1)), message: message.into() }
    }

    fn next_range(&mut self) -> Result<Option<Range<usize>>, BadInput> {
        loop {
            let line = self.take_line();
            if line.is_some() || !self.fill()? {
                return Ok(line);
            }
        }
    }

    fn take_line(&mut self) -> Option<Range<usize>> {
        loop {
            self.skip_lf();
            let Range { start, end } = self.unread;
            let len = match memchr::memchr2(b'\n', b'\r', self.unread()) {
                Some(len) => len,
                None if self.ended && start < end => end - start,
                None => return None,
            };
            self.after_cr = self.unread().get(len) == Some(&b'\r');
            self.unread.start = end.min(start + len + 1);
            self.number += 1;
            self.skip_lf();

            let line = &mut self.buffer[start..start + len];
            if !line.is_ascii() || line.last() == Some(&0x1a) {
                blank_invisible(line);
            }
            let first = start + len - line.trim_ascii_start().len();
            if first < start + len {
                return Some(first..start + line.trim_ascii_end().len());
            }
        }
    }

    fn skip_lf(&mut self) {
        if let Some(&next) = self.unread().first().filter(|_| self.after_cr) {
            self.unread.start += usize::from(next == b'\n');
            self.after_cr = false;
        }
    }

    /// Waits for more input. Returns false if there was nothing left to wait for.
    pub(super) fn fill(&mut self) -> Result<bool, BadInput> {
        if self.ended {
            return Ok(false);
        }
        let kept = self.unread.len();
        if kept > LINE_BYTES {
            let message = format!("the line is longer than the limit of {LINE_BYTES} bytes");
            return Err(BadInput { line: Some(self.number + 1), message });
        }
        // The kernel copies much faster to the start of a page, so what is kept goes just before one.
        let (kept_pages, wanted) = (kept.next_multiple_of(PAGE_BYTES), kept.max(READ_BYTES));
        self.buffer.resize(self.buffer.len().max(PAGE_BYTES + kept_pages + wanted), 0);
        let page = kept_pages + self.buffer.as_ptr().addr().wrapping_neg() % PAGE_BYTES;
        self.buffer.copy_within(self.unread.clone(), page - kept);
        self.unread = page - kept..page;
        match self.source.read(&mut self.buffer[page..page + wanted]) {
            Ok(0) => self.ended = true,
            Ok(bytes) => self.unread.end += bytes,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
        if !self.started && self.unread.len() >= 2 {
            self.started = true;
            if matches!(self.unread(), [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
                self.decode_utf16();
            }
        }
        Ok(true)
    }

    /// PowerShell writes UTF-16 by default.
    fn decode_utf16(&mut self) {
        let source = std::mem::replace(&mut self.source, Box::new(io::empty()));
        self.source =
            Box::new(DecodeReaderBytes::new(Cursor::new(self.unread().to_vec()).chain(source)));
        (self.unread, self.regular) = (0..0, None);
    }
}

fn blank_invisible(line: &mut [u8]) {
    for at in 0..line.len() {
        if let Some(found) = INVISIBLE.iter().find(|bytes| line[at..].starts_with(bytes)) {
            line[at..at + found.len()].fill(b' ');
        }
    }
}
