//! The model vendors' formats: tool lists out, tool calls in, results back. And a small agent that uses them.
//!
//! A model chooses a tool and its arguments, and nothing else: who calls, for whom and in which scene all
//! come from the host program.

mod agent;
mod anthropic;
mod arguments;
mod calls;
mod chat;
mod format;
mod gemini;
#[cfg(feature = "gateway")]
pub(crate) mod http;
mod memory;
mod openai;
mod turn;

pub use agent::{Agent, AgentRun, Answered, Attendant};
pub use calls::Setting;
pub(crate) use chat::Chat;
pub use chat::{Api, ChatError, ModelSettings};
pub use format::{Format, tool_list};
pub use memory::recall;
pub use turn::{ToolCall, Turn, UnreadableTurn};
