//! Gemini's generateContent. Its REST API writes keys in camel case, and its Python SDK in snake case.

use reach_schemas::event::Tokens;
use reach_schemas::{Outcome, Status};
use serde_json::{Value, json};

use super::turn::{StopReasons, ToolCall, Turn, count, for_model, items, words};

const READ: [&str; 2] = ["promptTokenCount", "prompt_token_count"];
const WRITTEN: [&str; 4] =
    ["candidatesTokenCount", "candidates_token_count", "thoughtsTokenCount", "thoughts_token_count"];
const STOP_REASONS: StopReasons = StopReasons { complete: &["STOP"], cut_off: &["MAX_TOKENS"] };

pub(super) fn read(reply: &Value) -> Option<Turn> {
    let candidate = reply.pointer("/candidates/0").unwrap_or(reply);
    let content = candidate.get("content").unwrap_or(candidate);
    let parts = content.get("parts").filter(|parts| parts.is_array())?;
    let calls = items(parts).filter_map(|part| either(part, ["functionCall", "function_call"]));
    let usage = either(reply, ["usageMetadata", "usage_metadata"]);
    let turn = Turn {
        text: words(parts),
        calls: calls.map(|call| ToolCall::new(&call["id"], &call["name"], &call["args"])).collect(),
        tokens: usage.map(|usage| Tokens::new(count(usage, &READ), count(usage, &WRITTEN))),
        id: either(reply, ["responseId", "response_id"]).and_then(Value::as_str).map(String::from),
        message: content.clone(),
        ..Turn::default()
    };
    let reason = candidate.get("finishReason").or(candidate.get("finish_reason"));
    Some(turn.stopped_for(reason, &STOP_REASONS))
}

fn either<'a>(object: &'a Value, spellings: [&str; 2]) -> Option<&'a Value> {
    spellings.iter().filter_map(|key| object.get(key)).find(|value| !value.is_null())
}

pub(super) fn results<'a>(results: impl Iterator<Item = (&'a ToolCall, &'a Outcome)>) -> Value {
    let part = |(call, outcome): (&ToolCall, &Outcome)| {
        let key = if outcome.status == Status::Error { "error" } else { "output" };
        let mut response = json!({"name": call.name, "response": {key: for_model(outcome).to_value()}});
        if let Some(id) = &call.id {
            response["id"] = id.as_str().into();
        }
        json!({"functionResponse": response})
    };
    json!({"role": "user", "parts": results.map(part).collect::<Value>()})
}
