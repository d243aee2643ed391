//! OpenAI's Chat Completions.

use reach_schemas::Outcome;
use reach_schemas::event::Tokens;
use serde_json::{Value, json};

use super::turn::{StopReasons, ToolCall, Turn, count, for_model, items, words};

/// Servers of open models say `eos` or `eos_token` for `stop`.
const STOP_REASONS: StopReasons = StopReasons {
    complete: &["tool_calls", "function_call", "stop", "eos", "eos_token"],
    cut_off: &["length"],
};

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
    let turn = Turn {
        text: words(if message["content"].is_null() { &message["refusal"] } else { &message["content"] }),
        calls: items(&message["tool_calls"]).map(call).collect(),
        tokens: usage
            .map(|usage| Tokens::new(count(usage, &["prompt_tokens"]), count(usage, &["completion_tokens"]))),
        id: reply["id"].as_str().map(String::from),
        message: message.clone(),
        ..Turn::default()
    };
    let has_refused = message["refusal"].as_str().is_some_and(|words| !words.is_empty());
    let refusal = json!("refusal");
    let reason = if has_refused { Some(&refusal) } else { choice.get("finish_reason") };
    Some(turn.stopped_for(reason, &STOP_REASONS))
}

pub(super) fn result(call: &ToolCall, outcome: &Outcome) -> Value {
    json!({"role": "tool", "tool_call_id": call.id.as_deref().unwrap_or_default(), "content": for_model(outcome).get()})
}
