//! The blobs that both stores have. A database may return flipped bits without a word, so each
//! blob ends in a checksum and repeats the key of its row.

use super::bytes::{ByteReader, malformed};
use crate::model::{Error, Reason, Result, SeriesId};

/// `head` as 64-bit words, then what `body` writes, then the CRC-32 of both.
pub(crate) fn seal(head: &[u64], body: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut blob: Vec<u8> = head.iter().flat_map(|word| word.to_le_bytes()).collect();
    body(&mut blob);
    blob.extend_from_slice(&crc32fast::hash(&blob).to_le_bytes());
    blob
}

pub(crate) fn unseal<const WORDS: usize>(blob: &[u8]) -> Result<([u64; WORDS], &[u8])> {
    let (sealed, checksum) = blob.split_last_chunk::<4>().ok_or_else(|| malformed("blob"))?;
    if crc32fast::hash(sealed).to_le_bytes() != *checksum {
        return Err(Error::new(Reason::Storage, "wrong checksum"));
    }
    let (mut reader, mut head) = (ByteReader(sealed), [0; WORDS]);
    for word in &mut head {
        *word = reader.fixed()?;
    }
    Ok((head, reader.0))
}

/// The records of one commit.
pub(crate) struct LogBatch;

impl LogBatch {
    pub(crate) fn seal(sequence: u64, records: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        seal(&[sequence], records)
    }

    pub(crate) fn records(blob: &[u8], sequence: u64) -> Result<&[u8]> {
        let ([found], records) = unseal(blob)?;
        if found == sequence { Ok(records) } else { Err(malformed("sequence number")) }
    }
}

/// The head of a stretch of one series' history.
#[derive(Clone, Copy)]
pub(crate) struct ChunkHeader {
    pub(crate) series: SeriesId,
    /// Rises from chunk to chunk. It has gaps where compaction removed a chunk.
    pub(crate) part: u64,
    /// The series' records in this batch and all earlier ones are in its chunks.
    pub(crate) through: u64,
}

impl ChunkHeader {
    pub(crate) fn seal(self, records: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        seal(&[self.series.0, self.part, self.through], records)
    }

    pub(crate) fn unseal(blob: &[u8]) -> Result<(Self, &[u8])> {
        let ([series, part, through], records) = unseal(blob)?;
        Ok((Self { series: SeriesId(series), part, through }, records))
    }
}

/// Says what the other tables must hold, so that a lost or outdated row is noticed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Manifest {
    /// The log starts just after this batch.
    pub(crate) compacted: u64,
    pub(crate) chunk_count: u64,
    /// The sum of the chunks' checksums.
    pub(crate) digest: u64,
}

impl Manifest {
    pub(crate) fn seal(self) -> Vec<u8> {
        seal(&[self.compacted, self.chunk_count, self.digest], |_| ())
    }

    pub(crate) fn unseal(blob: &[u8]) -> Result<Self> {
        let ([compacted, chunk_count, digest], _) = unseal(blob)?;
        Ok(Self { compacted, chunk_count, digest })
    }

    pub(crate) fn add(&mut self, chunk: &[u8]) {
        self.chunk_count += 1;
        self.digest = self.digest.wrapping_add(checksum(chunk));
    }

    pub(crate) fn remove(&mut self, chunk: &[u8]) {
        self.chunk_count = self.chunk_count.wrapping_sub(1);
        self.digest = self.digest.wrapping_sub(checksum(chunk));
    }
}

fn checksum(blob: &[u8]) -> u64 {
    blob.last_chunk().map_or(0, |&bytes| u32::from_le_bytes(bytes).into())
}
