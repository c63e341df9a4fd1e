//! The commands that count and assess.

mod count;
pub(super) mod norms;
mod report;
mod source;
mod status;

pub(super) use count::bound as parse_bound;

use super::Failure;
use crate::assess::Listing;

#[derive(clap::Subcommand)]
pub(super) enum AnalysisCommand {
    Report(report::ReportArgs),
    Count(count::CountArgs),
    Status(status::StatusArgs),
    Watch(status::WatchArgs),
    Norms(norms::NormsArgs),
}

pub(super) async fn run(command: AnalysisCommand) -> Result<(), Failure> {
    match command {
        AnalysisCommand::Report(args) => report::run(args).await,
        AnalysisCommand::Count(args) => count::run(args).await,
        AnalysisCommand::Status(args) => status::status(args).await,
        AnalysisCommand::Watch(args) => status::watch(args).await,
        AnalysisCommand::Norms(args) => norms::run(args).await,
    }
}

#[derive(clap::Args)]
struct ListFlag {
    /// Print the periods that were above, each with its mean, instead of the totals
    #[arg(long, value_enum, value_name = "WHICH", num_args = 0..=1)]
    #[arg(require_equals = true, default_missing_value = "above")]
    list: Option<ListedKind>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ListedKind {
    /// The periods that were counted
    Above,
    /// Every period with any data, also one that has too little to be valid
    All,
}

impl ListFlag {
    fn listing(&self) -> Listing {
        match self.list {
            None => Listing::None,
            Some(ListedKind::Above) => Listing::Above,
            Some(ListedKind::All) => Listing::All,
        }
    }
}
