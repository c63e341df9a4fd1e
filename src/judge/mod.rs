//! The files of the three judge problems: reading them, and getting their answers from a service.

mod answers;
mod batch;
mod cases;
mod days;
mod detect;
mod lines;
mod online;
mod pairing;
mod steps;
mod tokens;

use std::io;

pub(crate) use answers::answer_lines;
pub(crate) use cases::CaseVerdict;
pub(crate) use lines::Lines;
pub(crate) use online::{OnlineInput, feed};
pub(crate) use pairing::{CASE_NAMES, find_cases};

use crate::{client::Client, model::Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Problem {
    /// BAJTIOS1: days whose mean is above a fixed limit
    #[value(name = "1")]
    Means,
    /// BAJTIOS3: readings above a limit that each query gives
    #[value(name = "3")]
    Thresholds,
    /// BAJTIOS4: online, readings above their own mean
    #[value(name = "4")]
    Online,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SolveError {
    #[error(transparent)]
    Input(#[from] BadInput),
    #[error(transparent)]
    Service(#[from] Error),
    #[error(transparent)]
    Output(#[from] io::Error),
}

/// What is wrong with a file, and on which line if it is on one.
#[derive(Debug, thiserror::Error)]
#[error("{}{message}", .line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub(crate) struct BadInput {
    line: Option<u64>,
    message: String,
}

impl From<io::Error> for BadInput {
    fn from(error: io::Error) -> Self {
        Self { line: None, message: error.to_string() }
    }
}

/// A file, as far as it can be read before the service is asked.
pub(crate) struct Input(Read);

enum Read {
    Means(batch::MeansFile),
    Thresholds(batch::ThresholdsFile),
    Online(Lines),
}

impl Input {
    /// It blocks. Meanwhile `client` connects: if that fails, so will the call that matters.
    pub(crate) fn read(
        client: &Client,
        mut lines: Lines,
        problem: Option<Problem>,
    ) -> Result<Self, BadInput> {
        tokio::spawn(client.clone().connect_early());
        Ok(Self(match problem.map_or_else(|| detect::problem(&mut lines), Ok)? {
            Problem::Means => Read::Means(batch::means(&mut lines)?),
            Problem::Thresholds => Read::Thresholds(batch::thresholds(&mut lines)?),
            Problem::Online => Read::Online(lines),
        }))
    }
}

/// Gives the answers of a file to `take`, in order and as soon as they are known.
///
/// `live` input ends at its `-1`, without waiting to see that nothing follows.
pub(crate) async fn solve(
    client: &Client,
    Input(input): Input,
    live: bool,
    mut take: impl FnMut(&[i64]) -> io::Result<()>,
) -> Result<(), SolveError> {
    let counts: Vec<i64> = match input {
        Read::Means(file) => {
            let counts = client.count_means_above(&file.days, file.threshold, &file.ranges).await?;
            counts.into_iter().map(|count| count as i64).collect()
        }
        Read::Thresholds(file) => {
            let counts = client.count_values_above(file.values, &file.queries).await?;
            counts.into_iter().map(|count| count.above as i64).collect()
        }
        Read::Online(lines) => {
            let online = OnlineInput { lines, live, on_invalid: None, on_only_queries: None };
            return feed(online, client.observe().await?, take).await;
        }
    };
    Ok(take(&counts)?)
}

async fn joined<T>(task: tokio::task::JoinHandle<T>) -> T {
    task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
