//! The series that a command is about: those of some files, or stored ones.

use std::{collections::BTreeMap, path::PathBuf};

use crate::{
    assess::SeriesResult,
    cli::{
        Failure,
        connect::ServerFlags,
        failure::warn,
        files::{self, FileFlags},
    },
    client::Client,
    import::ReadOptions,
    model::quoted,
};

#[derive(clap::Args)]
pub(super) struct SeriesFlags {
    /// CSV, workbook or Parquet files. They are read into a service inside this process, and never stored
    #[arg(value_name = "FILE", required_unless_present = "series")]
    paths: Vec<PathBuf>,
    /// Stored series instead of files: a name, in which * is any text and ? is one character
    #[arg(long, value_name = "PATTERN", conflicts_with = "paths")]
    series: Option<String>,
    #[command(flatten)]
    files: FileFlags,
    #[command(flatten)]
    server: ServerFlags,
}

impl SeriesFlags {
    pub(super) fn is_files(&self) -> bool {
        self.series.is_none()
    }

    pub(super) fn client(&self) -> Result<Client, Failure> {
        if self.is_files() {
            return Ok(Client::in_process());
        }
        match self.files.first_given() {
            Some(flag) => Err(Failure::usage(format!("{flag} is for files, and not for --series"))),
            None => self.server.remote(),
        }
    }

    /// Loads the files, if there are any, into the service of [`SeriesFlags::client`], and
    /// returns the pattern that selects the series there. Means need a step, and readings do not.
    pub(super) async fn select(&self, client: &Client, needs_step: bool) -> Result<&str, Failure> {
        if self.is_files() {
            let options = ReadOptions { needs_step, ..self.files.options()? };
            files::load(&self.paths, &options, client).await?;
        }
        Ok(self.series.as_deref().unwrap_or("*"))
    }

    /// For a title. Folders are left out, since a page gets passed on.
    pub(super) fn describe(&self) -> String {
        let names = self.paths.iter().filter_map(|path| path.file_name());
        let names: Vec<_> = names.map(|name| name.to_string_lossy()).collect();
        self.series.clone().unwrap_or_else(|| some_of(&names))
    }

    /// Warns of the series that gave no result, and fails if none gave one.
    pub(super) fn account_for(
        &self,
        skipped: &[SeriesResult<String>],
        any_result: bool,
    ) -> Result<(), Failure> {
        let mut by_reason: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for series in skipped {
            by_reason.entry(&series.result).or_default().push(quoted(&series.series));
        }
        for (reason, names) in by_reason {
            warn(format!("left out {}: {reason}", some_of(&names)));
        }
        match &self.series {
            _ if any_result => Ok(()),
            Some(pattern) if skipped.is_empty() => {
                Err(Failure::refused(format!("no series matches {}", quoted(pattern))))
            }
            _ => Err(Failure::refused("every series was left out")),
        }
    }
}

pub(super) fn some_of<T: std::borrow::Borrow<str>>(names: &[T]) -> String {
    const SHOWN: usize = 3;
    match names.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
