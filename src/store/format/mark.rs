//! The file that holds the format's version and the high-water mark.
//!
//! To SQLite a damaged write-ahead log looks like a shorter history. The mark, kept outside it,
//! says how long the history must at least be.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use super::FORMAT_VERSION;

pub(crate) const FILE_NAME: &str = "exceed.mark";
const MAGIC: &[u8; 8] = b"EXCEED\r\n";
const HEAD_BYTES: usize = 16;
const SLOT_BYTES: usize = 12;

/// Two slots are written in turn, so a torn write leaves the other one whole.
pub(crate) struct MarkFile(File);

pub(crate) enum MarkState {
    /// The last batch that is known to have been committed.
    Sequence(u64),
    Newer(u32),
    Damaged,
    Absent,
}

fn with_checksum(bytes: &[u8]) -> Vec<u8> {
    [bytes, &crc32fast::hash(bytes).to_le_bytes()].concat()
}

fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (body, checksum) = bytes.split_last_chunk::<4>()?;
    (crc32fast::hash(body).to_le_bytes() == *checksum).then_some(body)
}

impl MarkFile {
    pub(crate) fn read(folder: &Path) -> io::Result<MarkState> {
        match fs::read(folder.join(FILE_NAME)) {
            Ok(bytes) => Ok(Self::parse(&bytes).unwrap_or(MarkState::Damaged)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(MarkState::Absent),
            Err(error) => Err(error),
        }
    }

    fn parse(bytes: &[u8]) -> Option<MarkState> {
        let (head, slots) = bytes.split_at_checked(HEAD_BYTES)?;
        let version = u32::from_le_bytes(checked(head)?.strip_prefix(MAGIC)?.try_into().ok()?);
        if version > FORMAT_VERSION {
            return Some(MarkState::Newer(version));
        }
        let sequence = |slot| Some(u64::from_le_bytes(checked(slot)?.try_into().ok()?));
        let highest = slots.chunks(SLOT_BYTES).filter_map(sequence).max();
        highest.filter(|_| slots.len() == 2 * SLOT_BYTES).map(MarkState::Sequence)
    }

    /// The file appears whole or not at all.
    pub(crate) fn create(folder: &Path) -> io::Result<()> {
        let head = with_checksum(&[MAGIC, &FORMAT_VERSION.to_le_bytes()[..]].concat());
        let slot = with_checksum(&0_u64.to_le_bytes());
        let unfinished = folder.join(FILE_NAME).with_extension("new");
        let mut file = File::create(&unfinished)?;
        file.write_all(&[head, slot.clone(), slot].concat())?;
        file.sync_all()?;
        fs::rename(unfinished, folder.join(FILE_NAME))?;
        File::open(folder)?.sync_all()
    }

    pub(crate) fn open(folder: &Path) -> io::Result<Self> {
        File::options().write(true).open(folder.join(FILE_NAME)).map(Self)
    }

    /// Not synced: the mark is a lower bound, so after a power cut it may lag and still be true.
    pub(crate) fn raise(&self, sequence: u64) -> io::Result<()> {
        let at = HEAD_BYTES + SLOT_BYTES * (sequence % 2) as usize;
        self.0.write_all_at(&with_checksum(&sequence.to_le_bytes()), at as u64)
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}
