//! Anthropic's Messages.

use reach_schemas::event::Tokens;
use reach_schemas::{Outcome, Status};
use serde_json::{Value, json};

use super::turn::{StopReasons, ToolCall, Turn, count, for_model, items, words};

const READ: [&str; 3] = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
const STOP_REASONS: StopReasons = StopReasons {
    complete: &["tool_use", "end_turn", "stop_sequence"],
    cut_off: &["max_tokens", "model_context_window_exceeded"],
};

pub(super) fn read(reply: &Value) -> Option<Turn> {
    let content = reply.get("content").filter(|content| content.is_array() || content.is_string());
    let content = content.filter(|_| reply.get("tool_calls").is_none())?;
    let uses = items(content).filter(|block| block["type"] == "tool_use");
    let usage = reply.get("usage").filter(|usage| usage.is_object());
    let turn = Turn {
        text: words(content),
        calls: uses.map(|block| ToolCall::new(&block["id"], &block["name"], &block["input"])).collect(),
        tokens: usage.map(|usage| Tokens::new(count(usage, &READ), count(usage, &["output_tokens"]))),
        id: reply["id"].as_str().map(String::from),
        message: json!({"role": "assistant", "content": content}),
        ..Turn::default()
    };
    Some(turn.stopped_for(reply.get("stop_reason"), &STOP_REASONS))
}

pub(super) fn results<'a>(results: impl Iterator<Item = (&'a ToolCall, &'a Outcome)>) -> Value {
    let block = |(call, outcome): (&ToolCall, &Outcome)| {
        json!({
            "type": "tool_result",
            "tool_use_id": call.id.as_deref().unwrap_or_default(),
            "content": for_model(outcome).get(),
            "is_error": outcome.status == Status::Error,
        })
    };
    json!({"role": "user", "content": results.map(block).collect::<Value>()})
}
