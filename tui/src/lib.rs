//! The Agent-Reach debugger: replays an agent's decision chain in the terminal.

mod describe;
mod format;
mod outline;
pub mod text;
mod theme;
