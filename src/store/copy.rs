//! Writes a new data folder, for a backup or a salvage.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::{
    Folder, Store,
    coalesce::{cost, reading_count},
    folder::{io_error, refusal, sync_parent},
    sqlite::reserve,
};
use crate::model::{Record, Result};

/// Records are committed once they cost this much.
const BATCH_COST: usize = 1 << 20;

/// A folder that gets its name only when it is whole. Dropped before that, it leaves nothing.
pub(crate) struct NewFolder {
    store: Box<dyn Store>,
    batch: Vec<Record>,
    batch_cost: usize,
    unfinished: TempDir,
    path: PathBuf,
}

impl NewFolder {
    /// `path` must be absent or an empty folder.
    pub(crate) fn create(path: &Path) -> Result<Self> {
        if path.exists() && !fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(refusal(path, "this exists already; name a new folder"));
        }
        let path = std::path::absolute(path).map_err(io_error(path))?;
        let parent = path.parent().unwrap_or(&path);
        let unfinished = fs::create_dir_all(parent)
            .and_then(|()| {
                tempfile::Builder::new().prefix(".exceed-unfinished-").tempdir_in(parent)
            })
            .map_err(io_error(parent))?;
        let store = Folder::lock(unfinished.path())?.open(&mut |_| Ok(()))?;
        Ok(Self { store, batch: Vec::new(), batch_cost: 0, unfinished, path })
    }

    pub(crate) fn add(&mut self, record: Record) -> Result<()> {
        self.batch_cost += size_of::<Record>() + cost(reading_count(&record.event));
        self.batch.push(record);
        if self.batch_cost >= BATCH_COST { self.commit() } else { Ok(()) }
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.commit()?;
        self.store.close()?;
        let reserve = self.unfinished.path().join(reserve::FILE_NAME);
        fs::remove_file(&reserve).map_err(io_error(&reserve))?;
        fs::rename(self.unfinished.path(), &self.path).map_err(io_error(&self.path))?;
        self.unfinished.disable_cleanup(true);
        sync_parent(&self.path).map_err(io_error(&self.path))
    }

    fn commit(&mut self) -> Result<()> {
        self.store.commit(&std::mem::take(&mut self.batch))?;
        self.batch_cost = 0;
        while self.store.compact_step()? {}
        Ok(())
    }
}
