//! The analyst's commands.

use super::Failure;

#[derive(clap::Subcommand)]
pub(super) enum Command {}

pub(super) async fn run(command: Command) -> Result<(), Failure> {
    match command {}
}
