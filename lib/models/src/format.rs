//! The formats, and a list of tools in each.

use std::sync::Arc;

use reach_policy::Tool;
use reach_schemas::Risk;
use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Whose way of writing tools and their calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// OpenAI's Chat Completions, which most other servers speak too.
    OpenAi,
    /// Anthropic's Messages.
    Anthropic,
    /// Gemini's generateContent.
    Gemini,
    /// The Model Context Protocol. Only for lists: its calls go to `/mcp`.
    Mcp,
}

impl std::str::FromStr for Format {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.into_deserializer())
    }
}

/// The value of `tools` in a request to a model.
pub fn tool_list(format: Format, tools: &[Arc<Tool>]) -> Value {
    let entry = |tool: &Arc<Tool>| {
        let (name, description, schema) = (tool.vendor_name(), tool.description_for_models(), tool.schema());
        match format {
            Format::OpenAi => {
                json!({"type": "function", "function": {"name": name, "description": description, "parameters": schema}})
            }
            Format::Anthropic => json!({"name": name, "description": description, "input_schema": schema}),
            // Gemini's `parameters` takes only a subset of JSON Schema.
            Format::Gemini => {
                json!({"name": name, "description": description, "parametersJsonSchema": schema})
            }
            Format::Mcp => {
                let mut hints = json!({"readOnlyHint": tool.risk() == Risk::Read});
                if let Some(is_destructive) = tool.destructive_hint() {
                    hints["destructiveHint"] = is_destructive.into();
                }
                json!({"name": name, "description": description, "inputSchema": schema, "annotations": hints})
            }
        }
    };
    let entries: Value = tools.iter().map(entry).collect();
    if format == Format::Gemini && !tools.is_empty() {
        json!([{"functionDeclarations": entries}])
    } else {
        entries
    }
}
