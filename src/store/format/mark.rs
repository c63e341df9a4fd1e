//! The file that holds the format's version and the high-water mark.
//!
//! To SQLite a damaged write-ahead log looks like a shorter history. The mark, kept outside it,
//! says how long the history must at least be.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use super::{FIRST_FORMAT_VERSION, FORMAT_VERSION};

pub(crate) const FILE_NAME: &str = "exceed.mark";
const MAGIC: &[u8; 8] = b"EXCEED\r\n";
const HEAD_BYTES: usize = 16;
const SLOT_BYTES: usize = 12;

/// Two slots are written in turn, so a torn write leaves the other one whole.
pub(crate) struct MarkFile {
    file: File,
    folder: PathBuf,
    version: u32,
}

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

    /// A folder starts in the first format, so that any release opens it until it needs more.
    pub(crate) fn create(folder: &Path) -> io::Result<()> {
        Self::write(folder, FIRST_FORMAT_VERSION, 0).map(drop)
    }

    /// The file appears whole or not at all.
    fn write(folder: &Path, version: u32, sequence: u64) -> io::Result<Self> {
        let head = with_checksum(&[MAGIC, &version.to_le_bytes()[..]].concat());
        let slot = with_checksum(&sequence.to_le_bytes());
        let unfinished = folder.join(FILE_NAME).with_extension("new");
        let mut file = File::create(&unfinished)?;
        file.write_all(&[head, slot.clone(), slot].concat())?;
        file.sync_all()?;
        fs::rename(unfinished, folder.join(FILE_NAME))?;
        File::open(folder)?.sync_all()?;
        Ok(Self { file, folder: folder.to_owned(), version })
    }

    /// The file is known to be intact.
    pub(crate) fn open(folder: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(folder.join(FILE_NAME))?;
        let mut version = [0; 4];
        file.read_exact_at(&mut version, MAGIC.len() as u64)?;
        Ok(Self { file, folder: folder.to_owned(), version: u32::from_le_bytes(version) })
    }

    pub(crate) fn version(&self) -> u32 {
        self.version
    }

    /// Moves the folder, whose last batch is `sequence`, to the format `version` if it is in an
    /// older one. A format only adds kinds of record, so nothing else has to be rewritten.
    pub(crate) fn migrate(&mut self, version: u32, sequence: u64) -> io::Result<()> {
        if version > self.version {
            *self = Self::write(&self.folder, version, sequence)?;
            tracing::debug!("the data folder is now in format {version}");
        }
        Ok(())
    }

    /// Not synced: the mark is a lower bound, so after a power cut it may lag and still be true.
    pub(crate) fn raise(&self, sequence: u64) -> io::Result<()> {
        let at = HEAD_BYTES + SLOT_BYTES * (sequence % 2) as usize;
        self.file.write_all_at(&with_checksum(&sequence.to_le_bytes()), at as u64)
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}
