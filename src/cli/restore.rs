//! `exceed restore`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use super::{Failure, store::StoreFlags};
use crate::{
    series::{SerialRecovery, Stored},
    store::{Folder, Restore},
};

/// Copy a data folder or a backup into the empty PostgreSQL database of a cluster
///
/// It stores all of the series or none, and does not change the folder. No server may be using the
/// folder. Nodes may be running on the database; they answer no calls meanwhile.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The data folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    store: StoreFlags,
}

pub(super) fn run(args: &Args) -> Result<(), Failure> {
    let url = args.store.url()?.ok_or_else(|| {
        Failure::usage(
            "name the database with --store or --store-file; a single server needs only `exceed serve --data DIR`",
        )
    })?;
    let (folder, database) = (Folder::lock(&args.folder)?, url.to_string());
    let mut restore = Restore::begin(url)?;
    let (mut series, mut readings, mut stored_all) = (0, 0, Ok(()));
    let mut recovery = SerialRecovery::new(|stored: Stored| {
        series += 1;
        readings += stored.series.len();
        if stored_all.is_ok() {
            stored_all = restore.add(stored.summary(), stored.into_records());
        }
    });
    if let Some(damage) = folder.examine(&mut |record| recovery.apply(record))?.first() {
        return Err(Failure::refused(format!(
            "{}: the data is damaged: {damage}. Nothing was restored; `exceed verify` lists the damage and can salvage what is intact",
            args.folder.display()
        )));
    }
    recovery.finish();
    stored_all?;
    restore.finish()?;
    Ok(writeln!(io::stdout(), "{database}: {series} series, {readings} readings")?)
}
