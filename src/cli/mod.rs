//! The command line.

mod analysis;
mod backup;
mod connect;
mod export;
mod failure;
mod files;
mod import;
mod invalidate;
mod judge;
mod quantity;
mod restore;
mod send;
mod series;
mod serve;
mod solve;
mod store;
mod stream;
mod verify;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};
use failure::Failure;

use crate::allocator;

/// How often was the limit exceeded? Exact answers, from a gRPC service.
#[derive(Parser)]
#[command(name = "exceed", version, max_term_width = 100)]
#[command(after_help = "Exit codes: 0 success; 1 a case failed or the input was refused; \
                        2 wrong usage or no connection.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Analysis(analysis::AnalysisCommand),
    Import(import::Args),
    Solve(solve::Args),
    Judge(judge::Args),
    Serve(serve::Args),
    Send(send::Args),
    Stream(stream::Args),
    Series(series::Args),
    Invalidate(invalidate::Args),
    Export(export::Args),
    Backup(backup::Args),
    Restore(restore::Args),
    Verify(verify::Args),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

// Spares `solve` the making of every other command's flags, which is a tenth of a short run.
#[derive(Parser)]
enum SolveOnly {
    Solve(solve::Args),
}

/// Runs the `exceed` command with the arguments of this process.
pub fn main() -> ExitCode {
    let command = match SolveOnly::try_parse() {
        Ok(SolveOnly::Solve(args)) => Command::Solve(args),
        Err(_) => {
            allocator::close_arena();
            Cli::parse().command
        }
    };
    let result = tokio::runtime::Runtime::new().map_err(Failure::from).and_then(|runtime| {
        let result = runtime.block_on(run(command));
        // The process ends now, and a thread may still be waiting for input that nobody needs.
        std::mem::forget(runtime);
        result
    });
    result.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

async fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Analysis(command) => analysis::run(command).await,
        Command::Import(args) => import::run(args).await,
        Command::Solve(args) => solve::run(args).await,
        Command::Judge(args) => judge::run(args).await,
        Command::Serve(args) => serve::run(args).await,
        Command::Send(args) => send::run(args).await,
        Command::Stream(args) => stream::run(args).await,
        Command::Series(args) => series::run(args).await,
        Command::Invalidate(args) => invalidate::run(args).await,
        Command::Export(args) => export::run(args).await,
        Command::Backup(args) => backup::run(args).await,
        Command::Restore(args) => tokio::task::block_in_place(|| restore::run(&args)),
        Command::Verify(args) => verify::run(&args),
        Command::Completions { shell } => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "exceed", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_are_consistent() {
        Cli::command().debug_assert();
    }
}
