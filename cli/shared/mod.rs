//! What every command uses: the server, the output, the exit code.

#[macro_use]
pub(crate) mod output;

mod exit;
pub(crate) mod input;
pub(crate) mod local;
pub(crate) mod logging;
pub(crate) mod progress;
mod signals;

pub(crate) use exit::{Exit, exit_code};
pub(crate) use local::client;
pub(crate) use signals::StopSignals;
