//! From a path to a workbook's bytes or a text: size limits, packing and encodings.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Cursor, Read},
    path::Path,
};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use flate2::read::MultiGzDecoder;
use zip::ZipArchive;

use super::workbook::WorkbookKind;
use crate::import::{
    error::{ReadError, Result},
    limits,
};

pub(crate) enum FileContent {
    Workbook(Vec<u8>, WorkbookKind),
    Parquet(Vec<u8>),
    Text(DecodedText),
}

pub(crate) struct DecodedText {
    pub(crate) text: String,
    pub(crate) encoding: &'static Encoding,
    /// Set if the encoding is in doubt.
    pub(crate) warning: Option<String>,
}

/// The kind of a file is told by its first bytes, since its name often misleads.
pub(crate) fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<FileContent> {
    let file = File::open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    if metadata.is_dir() {
        return Err(ReadError::refused("this is a folder; name the files in it"));
    }
    content(read_within_limit(file, metadata.len())?, encoding, false)
}

fn content(
    bytes: Vec<u8>,
    encoding: Option<&'static Encoding>,
    is_unpacked: bool,
) -> Result<FileContent> {
    let member = match bytes.as_slice() {
        [0xd0, 0xcf, 0x11, 0xe0, ..] => return Ok(FileContent::Workbook(bytes, WorkbookKind::Xls)),
        [b'P', b'A', b'R', b'1', 0x15, ..] => return Ok(FileContent::Parquet(bytes)),
        [b'%', b'P', b'D', b'F', ..] => {
            return Err(ReadError::refused(
                "this is a PDF document; expected CSV, a workbook or Parquet",
            ));
        }
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] if is_unpacked => {
            return Err(ReadError::refused(
                "this is an archive or a workbook inside an archive; unpack it",
            ));
        }
        [0x1f, 0x8b, ..] => read_within_limit(MultiGzDecoder::new(&*bytes), 0)?,
        [b'P', b'K', 3, 4, ..] => match unzip(&bytes)? {
            Zipped::File(member) => member,
            Zipped::Workbook(kind) => return Ok(FileContent::Workbook(bytes, kind)),
        },
        _ => return decode(bytes, encoding),
    };
    drop(bytes);
    content(member, encoding, true)
}

fn unreadable(error: impl Into<io::Error>) -> ReadError {
    ReadError::refused(format!("cannot be read: {}", error.into()))
}

/// A pipe or a packed file may hold more than `expected`.
fn read_within_limit(reader: impl Read, expected: u64) -> Result<Vec<u8>> {
    let limit = limits::FILE_BYTES as u64;
    let too_large = || ReadError::past_limit(limits::FILE_BYTES, "bytes");
    if expected > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(expected as usize);
    reader.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > limits::FILE_BYTES { Err(too_large()) } else { Ok(bytes) }
}

enum Zipped {
    /// The only one in the archive.
    File(Vec<u8>),
    Workbook(WorkbookKind),
}

/// Checking the declared sizes is enough: `zip` stops reading a member that outgrows its own.
fn unzip(bytes: &[u8]) -> Result<Zipped> {
    let damaged = |error| ReadError::refused(format!("the file is damaged or cut short: {error}"));
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let (mut unpacked, mut files) = (0_u64, Vec::new());
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index).map_err(damaged)?;
        unpacked = unpacked.saturating_add(member.size());
        if !member.is_dir() && !member.name_raw().starts_with(b"__MACOSX") {
            files.push(index);
        }
    }
    if unpacked > limits::FILE_BYTES as u64 {
        return Err(ReadError::past_limit(limits::FILE_BYTES, "bytes when unpacked"));
    }
    let has = |name| archive.index_for_name(name).is_some();
    if has("xl/workbook.bin") {
        return Err(ReadError::refused("xlsb workbooks are not read; save it as xlsx or CSV"));
    } else if has("content.xml") {
        return Ok(Zipped::Workbook(WorkbookKind::Ods));
    } else if has("[Content_Types].xml") || has("xl/workbook.xml") {
        return Ok(Zipped::Workbook(WorkbookKind::Xlsx));
    }
    match files[..] {
        [only] => read_within_limit(archive.by_index(only).map_err(damaged)?, 0).map(Zipped::File),
        _ => Err(ReadError::refused(format!("the archive holds {} files; unpack it", files.len()))),
    }
}

fn decode(mut bytes: Vec<u8>, declared: Option<&'static Encoding>) -> Result<FileContent> {
    let (text, encoding, is_malformed) = declared.unwrap_or_else(|| detect(&bytes)).decode(&bytes);
    if text.chars().take(2).any(|c| c == '\0') {
        return Err(ReadError::refused(
            "this is not text, or is UTF-16 without a byte-order mark; for that, give --encoding \
             utf-16le or utf-16be",
        ));
    }
    let name = encoding.name();
    let warning = if is_malformed {
        Some(format!("some bytes are not valid {name}; name the encoding with --encoding"))
    } else {
        (declared.is_none() && encoding.output_encoding() != UTF_8).then(|| {
            format!("this is not UTF-8 and is read as {name}; --encoding names another encoding")
        })
    };
    // Text that needed no decoding is not copied. It lacks only its byte-order mark.
    let text = match text {
        Cow::Owned(text) => text,
        Cow::Borrowed(text) => {
            let mark = bytes.len() - text.len();
            bytes.drain(..mark);
            String::from_utf8(bytes).expect("it was borrowed as text")
        }
    };
    Ok(FileContent::Text(DecodedText { text, encoding, warning }))
}

/// The detector is slow, so it gets a sample. It skips the leading ASCII quickly.
fn detect(bytes: &[u8]) -> &'static Encoding {
    const SAMPLE_BYTES: usize = 8 << 10;
    let end = bytes.len().min(Encoding::ascii_valid_up_to(bytes) + SAMPLE_BYTES);
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[..end], end == bytes.len());
    detector.guess(None, Utf8Detection::Allow)
}
