//! Exit codes: 0 yes, 1 a true "no", 2 could not run.

use std::io;
use std::process::ExitCode;

use reach_client::ClientError;
use reach_schemas::text::visible;

/// The answer of a command that ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Yes,
    /// Denied, tampered, not found.
    No,
}

impl From<bool> for Exit {
    fn from(yes: bool) -> Self {
        if yes { Self::Yes } else { Self::No }
    }
}

/// Prints an error, if there is one. The server's "not found" is an answer, not a failure to run.
pub(crate) fn exit_code(finished: anyhow::Result<Exit>) -> ExitCode {
    let error = match finished {
        Ok(Exit::Yes) => return ExitCode::SUCCESS,
        Ok(Exit::No) => return ExitCode::from(1),
        Err(error) => error,
    };
    // Only a stream of data, such as an export, stops for a closed pipe.
    let is_closed_pipe = |cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe;
    if error.downcast_ref().is_some_and(is_closed_pipe) {
        return ExitCode::SUCCESS;
    }
    let message = format!("{error:#}");
    let lines: Vec<_> = message.lines().map(visible).collect();
    note!("reach: {}", lines.join("\n"));
    let is_not_found =
        |error: &ClientError| matches!(error, ClientError::Refused { code, .. } if code == "not_found");
    ExitCode::from(if error.downcast_ref().is_some_and(is_not_found) { 1 } else { 2 })
}
