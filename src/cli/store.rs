//! The flags that name a cluster's database.

use std::{env, fs, path::PathBuf};

use super::Failure;
use crate::store::StoreUrl;

/// The URL is taken as plain text, since clap would quote a value that it cannot parse.
#[derive(clap::Args)]
#[group(id = "postgres", multiple = false)]
pub(super) struct StoreFlags {
    /// The PostgreSQL database of a cluster: postgres://USER@HOST/DATABASE
    ///
    /// Other users can see a command line, so give a URL with a password by the variable or by
    /// --store-file. A URL without one takes it from PGPASSWORD.
    #[arg(
        long,
        value_name = "URL",
        env = "EXCEED_STORE",
        hide_env_values = true,
        help_heading = "Cluster"
    )]
    store: Option<String>,
    /// A file that holds that URL
    #[arg(long, value_name = "FILE", env = "EXCEED_STORE_FILE", help_heading = "Cluster")]
    store_file: Option<PathBuf>,
}

impl StoreFlags {
    pub(super) fn url(&self) -> Result<Option<StoreUrl>, Failure> {
        let url = match (&self.store, &self.store_file) {
            (Some(url), _) => url.clone(),
            (None, Some(path)) if path.to_string_lossy().contains("://") => {
                return Err(Failure::usage("--store-file takes a file; give a URL with --store"));
            }
            (None, Some(path)) => fs::read_to_string(path)
                .map_err(|error| Failure::usage(format!("{}: {error}", path.display())))?,
            (None, None) => return Ok(None),
        };
        let password = env::var("PGPASSWORD").ok();
        Ok(Some(StoreUrl::parse(url.trim_start_matches('\u{feff}').trim(), password.as_deref())?))
    }
}
