//! How a command fails: its message and its exit code.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use crate::{
    model::{Error, Reason},
    report::harmless,
};

#[derive(Debug)]
pub(super) struct Failure {
    code: u8,
    message: Option<String>,
}

impl Failure {
    /// Exit code 1, when the output has said it all.
    pub(super) const SILENT: Self = Self { code: 1, message: None };

    /// Exit code 1. The message may have several lines.
    pub(super) fn refused(message: impl Display) -> Self {
        Self { code: 1, message: Some(message.to_string()) }
    }

    /// Exit code 2.
    pub(super) fn usage(message: impl Display) -> Self {
        Self { code: 2, message: Some(message.to_string()) }
    }

    pub(super) fn report(self) -> ExitCode {
        if let Some(message) = self.message {
            say("error", message);
        }
        self.code.into()
    }
}

/// Tells of something that does not stop the command.
pub(super) fn warn(message: impl Display) {
    say("warning", message);
}

/// Unlike `eprintln!`, this does not panic when standard error is closed.
fn say(label: &str, message: impl Display) {
    let message = message.to_string();
    let lines: Vec<_> = message.lines().map(harmless).collect();
    writeln!(io::stderr(), "{label}: {}", lines.join("\n")).ok();
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.reason() {
            Reason::Unavailable => Self::usage(format!("no connection to the server: {error}")),
            Reason::Unauthenticated => {
                Self::usage(format!("{error}; give one with --token-file or EXCEED_TOKEN"))
            }
            Reason::InvalidSetup => Self::usage(error),
            _ => Self::refused(error),
        }
    }
}

/// For writing the output. A reader that has gone is no failure.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self { code: 0, message: None },
            _ => Self::refused(format!("cannot write the output: {error}")),
        }
    }
}
