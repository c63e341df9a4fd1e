//! A file that holds disk space back, so that a deletion can be stored when the disk is full.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

pub(crate) const FILE_NAME: &str = "exceed.reserve";
const BLOCK_BYTES: usize = 64 << 10;

pub(super) struct Reserve {
    path: PathBuf,
    pub(super) bytes: usize,
}

impl Reserve {
    pub(super) fn in_folder(folder: &Path) -> Self {
        let path = folder.join(FILE_NAME);
        Self { bytes: fs::metadata(&path).map_or(0, |file| file.len() as usize), path }
    }

    /// It makes no system call if the file is large enough, and keeps what it got if it fails.
    pub(super) fn grow_to(&mut self, bytes: usize) -> io::Result<()> {
        while self.bytes < bytes {
            // A file system that compresses would set no space aside for zeros.
            let mut block = vec![0; BLOCK_BYTES];
            fastrand::Rng::new().fill(&mut block);
            self.open()?.write_all_at(&block, self.bytes as u64)?;
            self.bytes += BLOCK_BYTES;
        }
        Ok(())
    }

    pub(super) fn shrink_to(&mut self, bytes: usize) -> io::Result<()> {
        self.bytes = self.bytes.min(bytes);
        self.open()?.set_len(self.bytes as u64)
    }

    fn open(&self) -> io::Result<File> {
        File::options().write(true).create(true).truncate(false).open(&self.path)
    }
}
