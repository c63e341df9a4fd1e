//! `exceed verify`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use super::Failure;
use crate::{
    report::harmless,
    series::{SerialRecovery, Stored},
    store::{Folder, NewFolder},
};

/// Check a data folder that no server is using, and salvage what is intact
///
/// The folder itself is never changed. The exit code is 1 if it is damaged, salvaged or not.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The data folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Write all that is intact into this new data folder
    #[arg(long, value_name = "NEW_DIR")]
    salvage: Option<PathBuf>,
}

pub(super) fn run(args: &Args) -> Result<(), Failure> {
    let folder = Folder::lock(&args.folder)?;
    let mut salvage = args.salvage.as_deref().map(NewFolder::create).transpose()?;
    let (mut series, mut readings, mut saved) = (0, 0, Ok(()));
    let mut recovery = SerialRecovery::new(|stored: Stored| {
        series += 1;
        readings += stored.series.len();
        if let Some(salvage) = salvage.as_mut().filter(|_| saved.is_ok()) {
            saved = stored.into_records().try_for_each(|record| salvage.add(record));
        }
    });
    let damage = folder.examine(&mut |record| recovery.apply(record))?;
    recovery.finish();
    saved?;

    let mut lines: Vec<_> =
        damage.iter().map(|damage| format!("damage: {}", harmless(damage))).collect();
    let verdict = if damage.is_empty() { "no damage;" } else { "damaged; readable are" };
    lines
        .push(format!("{}: {verdict} {series} series, {readings} readings", args.folder.display()));
    if let Some((salvage, path)) = salvage.zip(args.salvage.as_ref()) {
        salvage.finish()?;
        lines.push(format!("{}: holds them now", path.display()));
    }
    let printed = writeln!(io::stdout(), "{}", lines.join("\n"));
    if damage.is_empty() { Ok(printed?) } else { Err(Failure::SILENT) }
}
