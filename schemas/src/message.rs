//! What was said to a model and by it, in one shape for every vendor and framework.
//!
//! A model's step has a list of messages as its arguments, and its own message as its result.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Json;

/// Whether a field of a model's event lists the tools on offer, which every turn repeats as it does the messages.
pub fn is_tool_definition(name: &str) -> bool {
    ["gen_ai.tool.definitions", "ai.prompt.tools", "tools"].contains(&name)
        || ["llm.tools.", "llm.request.functions."].iter().any(|start| name.starts_with(start))
}

/// Stands first in a list of messages, in place of those that earlier turns brought. A collector analyses a long run
/// with such lists, since the whole ones grow with the square of its turns, and sends none to a reader.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EarlierMessages {
    /// The log and the leaf of the record whose list this begins.
    pub before_record: (String, u64),
}

impl EarlierMessages {
    /// The one that a list begins with.
    pub fn at_start_of(list: &Json) -> Option<Self> {
        let items = list.get().strip_prefix('[').filter(|items| items.starts_with(r#"{"before_record":"#))?;
        serde_json::Deserializer::from_str(items).into_iter().next()?.ok()
    }
}

named_enum! {
    /// Who speaks.
    #[derive(Default)]
    pub enum Speaker {
        /// The program that runs the agent.
        System = "system",
        /// The person that it works for.
        #[default]
        User = "user",
        /// The model.
        Assistant = "assistant",
        /// A tool, with its result.
        Tool = "tool",
    }
}

/// One message of a conversation.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Message {
    /// Who speaks.
    pub role: Speaker,
    /// The words. An image or a file is named in brackets.
    pub content: String,
    /// What the model thought first, as far as that was recorded.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// The calls that the model asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<RequestedCall>,
    /// The call that a tool's message answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// Whether a program wrote it in the user's place: a sub-agent's prompt, a summary or a reminder.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub relayed: bool,
}

/// A call that a model asked for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RequestedCall {
    /// The id that the model gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The tool.
    pub tool: String,
    /// The arguments.
    pub args: Option<Json>,
}
