//! The embedded ClickHouse: its makers' own library, run as a supervised child process.
//!
//! The child serves until its standard input closes, so it never outlives its parent. It listens on
//! loopback only, and answers only a user whose password is made anew at each start.

mod child;
mod config;
mod fetch;
mod frozen;
mod supervisor;

use std::path::PathBuf;

pub use child::run;
pub use fetch::{installed, library};
pub(crate) use supervisor::Engine;

/// Why the embedded ClickHouse is not running.
#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    /// It could not be downloaded.
    #[error(
        "cannot fetch the ClickHouse engine: {0}. Try again, or set REACH_ENGINE to a copy of libchdb.so \
         {version}, or use your own server with --clickhouse URL",
        version = fetch::VERSION
    )]
    Fetch(String),
    /// `REACH_ENGINE` is wrong.
    #[error("REACH_ENGINE names {}, which is not a file. Point it at libchdb.so, or unset it", .0.display())]
    Missing(PathBuf),
    /// It stopped, or never answered.
    #[error(
        "the embedded ClickHouse did not start: {cause}. Its log is {}; to use your own server instead, \
         pass --clickhouse URL",
        log.display()
    )]
    Start {
        /// The last thing that it said.
        cause: String,
        /// Where the rest is.
        log: PathBuf,
    },
    /// The library could not be loaded, or ClickHouse ended with an error.
    #[error("{0}")]
    Run(String),
}
