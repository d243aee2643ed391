//! The Agent-Reach debugger: replays an agent's decision chain in the terminal, or tells it as [`text`].
//!
//! A key becomes an action through the key map, `update` changes the state and leaves requests, and the
//! view draws the state. Only the runtime does I/O.
//!
//! ```no_run
//! use reach_tui::{Debugger, Options, Source};
//!
//! # async fn example(client: reach_client::Client) -> std::io::Result<()> {
//! let options = Options { trace: Some("tr_41c".into()), ..Options::default() };
//! Debugger::new(Source::Server(client), options).run().await
//! # }
//! ```

mod app;
mod describe;
mod format;
mod keymap;
mod needle;
mod outline;
mod request;
mod runtime;
mod screens;
mod source;
#[cfg(test)]
mod tests;
pub mod text;
mod theme;
pub mod what_if;
mod widgets;

pub use runtime::{Debugger, LocalPolicies, Options};
pub use source::{ByTrace, FileError, LargeFile, Source, TraceFile, export};
