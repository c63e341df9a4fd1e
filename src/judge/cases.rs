//! Test cases: an input file, and the answers that it must give.

use std::{
    fs::File,
    io,
    path::PathBuf,
    time::{Duration, Instant},
};

use super::{
    BadInput, Input, Lines, Problem, SolveError, detect, joined, solve,
    tokens::{integer, words},
};
use crate::{
    client::Client,
    model::{Error, Reason, quoted},
};

pub(crate) struct Case {
    pub(crate) input: PathBuf,
    /// `None` if no file of answers lies where one is looked for.
    pub(super) answers: Option<PathBuf>,
}

pub(crate) enum CaseVerdict {
    Accepted,
    WrongAnswer(String),
    RuntimeError(String),
    TimeLimitExceeded,
}

impl Case {
    /// The verdict, and the time that solving took. An error means that the service could not be
    /// used, which says nothing of the case.
    pub(crate) async fn run(
        &self,
        client: &Client,
        problem: Option<Problem>,
        time_limit: Duration,
    ) -> Result<(CaseVerdict, Duration), Error> {
        let (started, mut got) = (Instant::now(), Vec::new());
        let solving = async {
            let take = |answers: &[i64]| {
                got.extend_from_slice(answers);
                Ok(())
            };
            let (reader, lines) = (client.clone(), Lines::new(File::open(&self.input)?));
            let input = tokio::task::spawn_blocking(move || Input::read(&reader, lines, problem));
            solve(client, joined(input).await?, false, take).await
        };
        let solved = tokio::time::timeout(time_limit, solving).await;
        let time = started.elapsed();
        let unusable = [Reason::Unavailable, Reason::Unauthenticated];
        let verdict = match solved {
            Ok(Err(SolveError::Service(error))) if unusable.contains(&error.reason()) => {
                return Err(error);
            }
            Ok(Err(error)) => CaseVerdict::RuntimeError(error.to_string()),
            Ok(Ok(())) if time <= time_limit => {
                self.compare(&got, problem).unwrap_or_else(|error| {
                    CaseVerdict::RuntimeError(format!("the expected answers: {error}"))
                })
            }
            _ => CaseVerdict::TimeLimitExceeded,
        };
        Ok((verdict, time))
    }

    fn compare(&self, got: &[i64], problem: Option<Problem>) -> Result<CaseVerdict, BadInput> {
        let absent = || io::Error::other("found no file of answers for this input");
        let mut lines = Lines::new(File::open(self.answers.as_ref().ok_or_else(absent)?)?);
        let (mut index, mut digits) = (0, itoa::Buffer::new());
        let expected = 'differs: loop {
            let Some(line) = lines.next()? else {
                if index == got.len() {
                    return Ok(CaseVerdict::Accepted);
                }
                break "nothing".to_owned();
            };
            for word in words(line) {
                if got.get(index).is_none_or(|&got| digits.format(got).as_bytes() != word) {
                    let word = String::from_utf8_lossy(word);
                    let is_number = word.parse::<i64>().is_ok();
                    break 'differs if is_number { word.into() } else { quoted(&word) };
                }
                index += 1;
            }
        };
        let got = got.get(index).map_or("nothing".to_owned(), i64::to_string);
        let place =
            self.line_of_query(index, problem)?.map(|line| format!(" (query on line {line})"));
        let (number, place) = (index + 1, place.unwrap_or_default());
        Ok(CaseVerdict::WrongAnswer(format!(
            "answer {number}{place}: expected {expected}, got {got}"
        )))
    }

    /// The input is known to be well formed.
    fn line_of_query(
        &self,
        index: usize,
        problem: Option<Problem>,
    ) -> Result<Option<u64>, BadInput> {
        let mut lines = Lines::new(File::open(&self.input)?);
        let problem = problem.map_or_else(|| detect::problem(&mut lines), Ok)?;
        let mut seen = 0;
        while let Some(line) = lines.next()? {
            seen += usize::from(match problem {
                Problem::Means => words(line).count() == 2,
                Problem::Thresholds => words(line).count() == 3,
                Problem::Online => integer(line, "").is_ok(),
            });
            if seen > index {
                return Ok(Some(lines.number()));
            }
        }
        Ok(None)
    }
}
