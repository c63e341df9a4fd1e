//! `exceed judge`.

use std::{
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use super::{Failure, connect::ServerFlags, quantity};
use crate::{
    judge::{CASE_NAMES, CaseVerdict, Problem, find_cases},
    report::{Cell, Format, Table},
};

/// Check judge files against their expected answers
///
/// X.in is paired with X.out, X.ans or ../out/X.out; in1.txt with out1.txt; input/input00.txt with
/// output/output00.txt; and 01 with 01.a. The verdicts are AC (accepted), WA (wrong answer), RE (the
/// input was refused, or has no answers to compare with) and TLE (too slow).
#[derive(clap::Args)]
pub(super) struct Args {
    /// Input files, or folders to search for cases
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The time that one case may take: seconds, or a time such as 500ms
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = quantity::duration)]
    time_limit: Duration,
    /// Which problem the files are, if that is not to be worked out
    #[arg(long)]
    problem: Option<Problem>,
    /// How to print the verdicts
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    server: ServerFlags,
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    let mut cases = Vec::new();
    for path in &args.paths {
        let refusal = |why: String| Failure::refused(format!("{}: {why}", path.display()));
        let found = find_cases(path).map_err(|error| refusal(error.to_string()))?;
        if found.is_empty() {
            return Err(refusal(format!("found no case; expected {CASE_NAMES}")));
        }
        cases.extend(found);
    }
    let client = args.server.remote_or_in_process()?;
    let (mut rows, mut accepted) = (Vec::new(), 0);
    for case in &cases {
        let (verdict, time) = case.run(&client, args.problem, args.time_limit).await?;
        let (code, detail) = match verdict {
            CaseVerdict::Accepted => ("AC", None),
            CaseVerdict::WrongAnswer(detail) => ("WA", Some(detail)),
            CaseVerdict::RuntimeError(detail) => ("RE", Some(detail)),
            CaseVerdict::TimeLimitExceeded => ("TLE", None),
        };
        accepted += usize::from(code == "AC");
        let time = format!("{}.{}", time.as_millis(), time.subsec_micros() / 100 % 10);
        rows.push([
            Cell::text(case.input.display()),
            code.into(),
            Cell::number(time),
            detail.into(),
        ]);
    }
    let print = || {
        let mut table =
            Table::new(io::stdout(), args.format, &["case", "verdict", "milliseconds", "detail"]);
        rows.into_iter().try_for_each(|row| table.row(row))?;
        table.finish()?;
        if args.format == Format::Table {
            writeln!(io::stdout(), "\n{accepted} of {} accepted", cases.len())?;
        }
        io::Result::Ok(())
    };
    let printed = print();
    if accepted < cases.len() { Err(Failure::SILENT) } else { Ok(printed?) }
}
