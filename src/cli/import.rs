//! `exceed import`.

use super::Failure;

#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) async fn run(_: Args) -> Result<(), Failure> {
    Err(Failure::usage("import is not available yet"))
}
