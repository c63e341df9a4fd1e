//! The flags that say which service to use.

use std::{fs, path::PathBuf};

use super::Failure;
use crate::client::Client;

/// Where `exceed serve` listens unless it is told otherwise.
pub(super) const DEFAULT_ADDRESS: &str = "127.0.0.1:50051";

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub(super) struct ServerFlags {
    /// A running service: http://HOST:PORT, or https://HOST:PORT for TLS
    ///
    /// Several nodes of one cluster may be given, with commas between them.
    ///
    /// Without it, a command on files starts a service inside the process, and a command on stored
    /// series uses 127.0.0.1:50051.
    #[arg(long, global = true, value_name = "URL", env = "EXCEED_SERVER")]
    #[allow(rustdoc::bare_urls, reason = "this is help text")]
    server: Option<String>,
    /// A file that holds the bearer token; without it the token is taken from EXCEED_TOKEN
    #[arg(long, global = true, value_name = "FILE", env = "EXCEED_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// A PEM file with the authorities to trust instead of the system's, or the server's self-signed certificate
    #[arg(long, global = true, value_name = "FILE", env = "EXCEED_TLS_CA")]
    tls_ca: Option<PathBuf>,
}

impl ServerFlags {
    /// For a command on stored series.
    pub(super) fn remote(&self) -> Result<Client, Failure> {
        let unreadable =
            |path: &PathBuf, error| Failure::usage(format!("{}: {error}", path.display()));
        let mut builder = Client::builder(self.server.as_deref().unwrap_or(DEFAULT_ADDRESS));
        // There is no flag for the token itself, since other users can see a command line.
        let token = match &self.token_file {
            Some(path) => Some(fs::read_to_string(path).map_err(|error| unreadable(path, error))?),
            None => std::env::var("EXCEED_TOKEN").ok(),
        };
        if let Some(token) = token {
            builder = builder.token(token.trim_start_matches('\u{feff}'));
        }
        if let Some(path) = &self.tls_ca {
            builder =
                builder.ca_certificate(fs::read(path).map_err(|error| unreadable(path, error))?);
        }
        Ok(builder.build()?)
    }

    /// For a command that stores nothing.
    pub(super) fn remote_or_in_process(&self) -> Result<Client, Failure> {
        if self.server.is_some() { self.remote() } else { Ok(Client::in_process()) }
    }
}
