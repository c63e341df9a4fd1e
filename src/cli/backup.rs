//! `exceed backup`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use super::{Failure, connect::ServerFlags};
use crate::{
    model::Event,
    store::{self, FORMAT_VERSION, NewFolder},
};

/// Copy all the series of a running server, as of one moment, into a new data folder
///
/// To restore them, start `exceed serve --data` on that folder, or give it to `exceed restore`.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder to make, on this machine
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    server: ServerFlags,
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    let mut backup = args.server.remote()?.backup(FORMAT_VERSION).await?;
    let mut folder = NewFolder::create(&args.folder)?;
    let (mut series, mut readings) = (0, 0);
    while let Some((version, records)) = backup.next().await? {
        if version > FORMAT_VERSION {
            return Err(Failure::refused(format!(
                "the server's data is in format {version}, and this exceed writes format {FORMAT_VERSION}; use a newer exceed"
            )));
        }
        for record in store::decode(&records) {
            let record = record?;
            match &record.event {
                Event::Created(_) => series += 1,
                Event::Changed(change) => readings += change.readings().len(),
                Event::Deleted => {}
            }
            folder.add(record)?;
        }
    }
    folder.finish()?;
    Ok(writeln!(io::stdout(), "{}: {series} series, {readings} readings", args.folder.display())?)
}
