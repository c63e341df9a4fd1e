//! `exceed verify`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use super::Failure;
use crate::{
    report::harmless,
    series::{Recovery, Stored},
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
    let salvage = args.salvage.as_deref().map(NewFolder::create).transpose()?;
    let mut recovery = Recovery::default();
    let damage = folder.examine(&mut |record| recovery.apply(record))?;
    let intact = recovery.finish();

    let mut lines: Vec<_> =
        damage.iter().map(|damage| format!("damage: {}", harmless(damage))).collect();
    let readings: usize = intact.values().map(|stored| stored.series.len()).sum();
    let verdict = if damage.is_empty() { "no damage;" } else { "damaged; readable are" };
    lines.push(format!(
        "{}: {verdict} {} series, {readings} readings",
        args.folder.display(),
        intact.len()
    ));
    if let Some((mut salvage, path)) = salvage.zip(args.salvage.as_ref()) {
        intact
            .into_values()
            .flat_map(Stored::into_records)
            .try_for_each(|record| salvage.add(record))?;
        salvage.finish()?;
        lines.push(format!("{}: holds them now", path.display()));
    }
    let printed = writeln!(io::stdout(), "{}", lines.join("\n"));
    if damage.is_empty() { Ok(printed?) } else { Err(Failure::SILENT) }
}
