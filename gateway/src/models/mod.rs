//! A model's turn, made into calls through the router. And a small agent that does so in a loop.

mod agent;
mod calls;
pub(crate) mod http;
mod memory;

pub use agent::{Agent, AgentRun, Answered, Attendant};
pub use calls::{Setting, call_all};
pub use memory::recall;
pub use reach_models::{
    Api, Chat, ChatError, Format, ModelSettings, ToolCall, Turn, UnreadableTurn, tool_list,
};
