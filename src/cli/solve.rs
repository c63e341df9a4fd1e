//! `exceed solve`.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    path::PathBuf,
};

use super::{Failure, connect::ServerFlags};
use crate::judge::{self, Input, Lines, Problem, SolveError};

/// Print the answers to a judge file (BAJTIOS1, 3 or 4)
#[derive(clap::Args)]
pub(super) struct Args {
    /// The file; standard input if it is - or left out
    file: Option<PathBuf>,
    /// Which problem the file is, if that is not to be worked out
    ///
    /// With 4, on a pipe or a terminal, each query is answered as it arrives.
    #[arg(long)]
    problem: Option<Problem>,
    #[command(flatten)]
    server: ServerFlags,
}

pub(super) const STANDARD_INPUT: &str = "standard input";

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    let (name, file) = match args.file.filter(|path| path.as_os_str() != "-") {
        Some(path) => (path.display().to_string(), File::open(path)),
        None => (STANDARD_INPUT.to_owned(), standard_input()),
    };
    let lines =
        file.map(Lines::new).map_err(|error| Failure::refused(format!("{name}: {error}")))?;
    let live = args.problem == Some(Problem::Online) && !lines.is_regular();
    let client = args.server.remote_or_in_process()?;
    // This thread runs no other task, so it may block.
    let input =
        Input::read(&client, lines, args.problem).map_err(|bad| failure(&name, bad.into()))?;
    judge::solve(&client, input, live, print).await.map_err(|error| failure(&name, error))
}

/// Without the buffer and the lock of [`io::stdin`].
pub(super) fn standard_input() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

/// One answer a line, in one write.
pub(super) fn print(answers: &[i64]) -> io::Result<()> {
    io::stdout().write_all(&judge::answer_lines(answers))
}

pub(super) fn failure(input: &impl Display, error: SolveError) -> Failure {
    match error {
        SolveError::Input(bad) => Failure::refused(format!("{input}: {bad}")),
        SolveError::Service(error) => error.into(),
        SolveError::Output(error) => error.into(),
    }
}
