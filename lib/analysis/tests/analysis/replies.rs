//! What a model API's reply says beside its message.

use reach_analysis::{Price, chain};
use reach_schemas::Chain;
use serde_json::{Value, json};

use crate::histories::outline;
use crate::{chain_of, read_clean, with};

fn read(document: Value) -> Chain {
    chain(read_clean(document.to_string()))
}

#[test]
fn a_reply_that_failed_or_was_cut_short_says_why() {
    let response = |more| read(with(json!({"object": "response", "model": "m", "output": []}), more));
    let failed = response(json!({"status": "failed", "error": {"message": "overloaded"}}));
    assert_eq!(failed.cause.unwrap().summary, "m failed: overloaded.");
    for cut in [
        response(json!({"status": "incomplete", "incomplete_details": {"reason": "max_tokens"}})),
        read(json!({"role": "assistant", "content": "So", "stop_reason": "max_tokens"})),
        read(
            json!({"candidates": [{"content": {"role": "model", "parts": []}, "finishReason": "max_tokens"}]}),
        ),
    ] {
        assert_eq!(cut.steps[0].warnings, ["The reply is incomplete: max_tokens."]);
    }
}

#[test]
fn other_choices_and_a_transcripts_usage_are_kept() {
    let reply = |words| json!({"role": "assistant", "content": words});
    let turn =
        read(json!({"choices": [{"message": reply("Yes")}, {"message": reply("No")}]})).steps.remove(0);
    assert_eq!(turn.extra["other_choices"].to_value(), json!([{"message": reply("No")}]));
    assert_eq!(read(json!({"messages": [reply("Yes")], "usage": {"input_tokens": 7}})).tokens, 7);
}

#[test]
fn a_failure_with_no_call_and_an_unanswered_approval_are_seen() {
    let request = |id| json!({"type": "mcp_approval_request", "id": id});
    let items = json!([
        {"role": "assistant", "content": "So"},
        {"role": "tool", "tool_call_id": "lost", "content": "fine"},
        {"role": "tool", "tool_call_id": "lost too", "content": "Error: declined"},
        request("a"), request("b"), {"type": "mcp_approval_response", "approval_request_id": "a", "approve": true},
    ]);
    assert_eq!(
        outline(&read(json!({"messages": items}))),
        "assistant result with no call! mcp_approval_request mcp_approval_request? mcp_approval_response"
    );
}

#[test]
fn a_cost_is_at_the_rate_that_applies_or_is_unknown() {
    let cost =
        |model: &str, tokens| chain_of([json!({"tool": model, "kind": "model", "tokens": tokens})]).cost_usd;
    let cached = json!({"cache_creation_input_tokens": 2_000_000, "cache_creation": {"ephemeral_1h_input_tokens": 1_000_000}});
    assert_eq!(cost("claude-haiku-4-5", cached), Some(3.25));
    assert_eq!(cost("openai/gpt-4o-2024-05-13", json!({"input": 1_000_000})), Some(5.0));
    assert_eq!(cost("gpt-4o", json!({"output": 5})), None);
    for name in ["input", "output", "cached", "cache_written"] {
        let price = with(json!({"input": 1, "output": 1}), json!({name: -1}));
        assert_eq!(
            serde_json::from_value::<Price>(price).unwrap_err().to_string(),
            "a price must be 0 or more, not -1"
        );
    }
}
