//! OpenAI's Chat Completions.

use reach_schemas::Outcome;
use reach_schemas::event::Tokens;
use serde_json::{Value, json};

use super::turn::{ToolCall, Turn, count, for_model, items, words};

pub(super) fn read(reply: &Value) -> Option<Turn> {
    let choice = reply.pointer("/choices/0").unwrap_or(reply);
    let message = choice.get("message").unwrap_or(choice);
    let is_anthropics = items(&message["content"]).any(|part| part["type"] == "tool_use");
    if is_anthropics || (message.get("tool_calls").is_none() && message["role"] != "assistant") {
        return None;
    }
    let call =
        |call: &Value| ToolCall::new(&call["id"], &call["function"]["name"], &call["function"]["arguments"]);
    let usage = reply.get("usage").filter(|usage| usage.is_object());
    Some(Turn {
        text: words(if message["content"].is_null() { &message["refusal"] } else { &message["content"] }),
        calls: items(&message["tool_calls"]).map(call).collect(),
        tokens: usage
            .map(|usage| Tokens::new(count(usage, &["prompt_tokens"]), count(usage, &["completion_tokens"]))),
        id: reply["id"].as_str().map(String::from),
        is_cut_off: choice["finish_reason"] == "length",
        message: message.clone(),
    })
}

pub(super) fn result(call: &ToolCall, outcome: &Outcome) -> Value {
    json!({"role": "tool", "tool_call_id": call.id.as_deref().unwrap_or_default(), "content": for_model(outcome).get()})
}
