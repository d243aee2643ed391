//! The model vendors' formats: tool lists out, tool calls in, results back. And a client of their chat endpoints.
//!
//! A model chooses a tool and its arguments, and nothing else: who calls, for whom and in which scene all
//! come from the host program.

mod anthropic;
mod arguments;
mod chat;
mod format;
mod gemini;
mod openai;
mod turn;
mod vendors;

pub use arguments::UnusableArguments;
pub use chat::{Api, Chat, ChatError, ModelSettings};
pub use format::{Format, tool_list};
pub use turn::{ToolCall, Turn};
pub use vendors::UnreadableTurn;
