//! From a path to a workbook's bytes or a text: size limits, packing and encodings.

use std::{
    fs::File,
    io::{self, Cursor, Read},
    path::Path,
};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1250};
use flate2::read::MultiGzDecoder;
use zip::ZipArchive;

use crate::import::{
    error::{ReadError, Result},
    limits,
};

pub(crate) enum FileContent {
    Workbook(Vec<u8>),
    Text(String, &'static Encoding),
}

/// The kind of a file is told by its first bytes, since its name often misleads.
pub(crate) fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<FileContent> {
    let file = File::open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    if metadata.is_dir() {
        return Err(ReadError::refused("this is a folder; name the files in it"));
    }
    let bytes = read_within_limit(file, metadata.len())?;
    match bytes.as_slice() {
        [0x1f, 0x8b, ..] => decode(read_within_limit(MultiGzDecoder::new(&*bytes), 0)?, encoding),
        [b'P', b'K', 3, 4, ..] => match only_member(&bytes)? {
            Some(member) => decode(member, encoding),
            None => Ok(FileContent::Workbook(bytes)),
        },
        _ => decode(bytes, encoding),
    }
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

/// The one file in a zip archive, or `None` if the archive is a workbook.
///
/// Checking the declared sizes is enough: `zip` stops reading a member that outgrows its own.
fn only_member(bytes: &[u8]) -> Result<Option<Vec<u8>>> {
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
    if has("content.xml") || has("xl/workbook.bin") {
        return Err(ReadError::refused(
            "ods and xlsb workbooks are not read; save it as xlsx or CSV",
        ));
    } else if has("[Content_Types].xml") || has("xl/workbook.xml") {
        return Ok(None);
    }
    match files[..] {
        [only] => read_within_limit(archive.by_index(only).map_err(damaged)?, 0).map(Some),
        _ => Err(ReadError::refused(format!("the archive holds {} files; unpack it", files.len()))),
    }
}

fn decode(bytes: Vec<u8>, declared: Option<&'static Encoding>) -> Result<FileContent> {
    if let Some(advice) = other_format(&bytes) {
        return Err(ReadError::refused(advice));
    }
    let marked = Encoding::for_bom(&bytes).map(|(encoding, _)| encoding);
    let known = marked.or(declared).or_else(|| unmarked_utf16(&bytes));
    let (bytes, encoding) = match known {
        Some(encoding) => (bytes, encoding),
        None => match String::from_utf8(bytes) {
            Ok(text) => return Ok(FileContent::Text(text, UTF_8)),
            Err(error) => {
                let encoding = code_page(error.as_bytes());
                (error.into_bytes(), encoding)
            }
        },
    };
    Ok(FileContent::Text(encoding.decode_with_bom_removal(&bytes).0.into_owned(), encoding))
}

fn other_format(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            "this is an old xls workbook, or one with a password; save it as plain xlsx or CSV"
        }
        [b'P', b'A', b'R', b'1', ..] => "Parquet is not read; convert it to CSV",
        [b'P', b'K', 3, 4, ..] => "this is an archive or a workbook inside an archive; unpack it",
        [b'%', b'P', b'D', b'F', ..] => "this is a PDF document; expected CSV, TSV or xlsx",
        _ => return None,
    })
}

/// A table is mostly ASCII, which in UTF-16 has a zero in every other byte.
fn unmarked_utf16(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = &bytes[..bytes.len().min(4_096)];
    let zeros = |first| head.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count();
    [(0, UTF_16BE), (1, UTF_16LE)]
        .into_iter()
        .find_map(|(first, encoding)| (zeros(first) > head.len() / 4).then_some(encoding))
}

fn code_page(bytes: &[u8]) -> &'static Encoding {
    const SAMPLE_LINES: usize = 2_000;
    let lines = bytes.split(|&byte| byte == b'\n').filter(|line| !line.is_ascii());
    let sample: Vec<u8> = lines.take(SAMPLE_LINES).flatten().copied().take(1 << 18).collect();
    // A header's two or three accented letters are too few for statistics, and these words matter.
    let polish = WINDOWS_1250.decode_without_bom_handling(&sample).0.to_lowercase();
    if ["wskaźnik", "pył", "średni", "węgla", "wartoś", "stęż"].iter().any(|w| polish.contains(w))
    {
        return WINDOWS_1250;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, false);
    detector.guess(None, Utf8Detection::Deny)
}
