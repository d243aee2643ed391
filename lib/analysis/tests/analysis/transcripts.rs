use reach_analysis::{chain, chains};
use reach_schemas::{Status, StepKind};
use serde_json::{Value, json};

use crate::histories::outline;
use crate::{read_all, read_clean};

fn openai() -> Value {
    let call = |order: u32| json!({"id": "same", "function": {"name": "get", "arguments": format!("{{\"id\":{order}}}")}});
    json!([
        {"role": "user", "content": "Where are 7 and 8?"},
        {"role": "assistant", "content": "Looking.", "tool_calls": [call(7), call(8)]},
        {"role": "tool", "tool_call_id": "same", "content": "shipped"},
        {"role": "tool", "tool_call_id": "same", "content": "Error: no such order"},
        {"role": "assistant", "content": "One is on its way.", "tool_calls": null},
    ])
}

fn anthropic() -> Value {
    let call = |order: u32| json!({"type": "tool_use", "id": order.to_string(), "name": "get", "input": {"id": order}});
    json!([
        {"role": "user", "content": [{"type": "text", "text": "Where are 7 and 8?"}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Looking."}, call(7), call(8)]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "8", "content": "no such order", "is_error": true},
            {"type": "tool_result", "tool_use_id": "7", "content": [{"type": "text", "text": "shipped"}]},
        ]},
        {"role": "assistant", "content": "One is on its way."},
    ])
}

#[test]
fn both_vendors_in_any_wrapping_give_the_same_steps() {
    for messages in [openai(), anthropic()] {
        let lines: String =
            messages.as_array().unwrap().iter().map(|message| format!("{message}\n")).collect();
        for text in [format!("{messages:#}"), json!({"messages": messages}).to_string(), lines] {
            let [turn, found, lost, answer] = chain(read_clean(text)).steps.try_into().unwrap();
            assert!(turn.kind == StepKind::Model && turn.args.unwrap().get().contains("Where are"));
            assert_eq!(
                (found.args.unwrap().get(), found.result.unwrap().get()),
                ("{\"id\":7}", "\"shipped\"")
            );
            assert_eq!(
                (found.model_output.as_deref(), lost.status, lost.turn),
                (Some("Looking."), Status::Error, Some(0))
            );
            assert!(found.parallel && lost.parallel);
            assert_eq!(answer.model_output.as_deref(), Some("One is on its way."));
        }
    }
}

#[test]
fn each_transcript_is_a_trace_with_an_id_that_its_content_fixes() {
    let ids =
        |text: String| chains(read_clean(text)).into_iter().map(|chain| chain.trace_id).collect::<Vec<_>>();
    let (first, second) = (openai(), anthropic());
    let by_line = ids(format!("{first}\n{second}\n"));
    assert_eq!(by_line.len(), 2);
    assert_eq!(ids(format!("{:#}", json!([{"messages": first}, {"messages": second}]))), by_line);
}

#[test]
fn responses_items_are_read_and_an_unanswered_call_is_pending() {
    let call = |id: &str| json!({"type": "function_call", "call_id": id, "name": "get", "arguments": "{}"});
    let output = json!({"type": "function_call_output", "call_id": "1", "output": "shipped"});
    let chain = chain(read_clean(
        json!([{"role": "user", "content": "Go."}, call("1"), output, call("2")]).to_string(),
    ));
    let statuses: Vec<_> = chain.steps.iter().map(|step| step.status).collect();
    assert_eq!(statuses, [Status::Success, Status::Success, Status::Pending]);
}

#[test]
fn a_message_that_cannot_be_read_is_named() {
    let (_, errors) = read_all(r#"{"messages": [{"role": "user"}, {"role": "assistant", "tool_calls": 3}]}"#);
    assert!(errors[0].to_string().starts_with("line 1: message 2: "), "{errors:?}");
}

#[test]
fn the_same_words_of_two_users_are_two_traces_however_their_ids_are_written() {
    let trace_of = |user: Value| {
        read_clean(json!({"user_id": user, "messages": openai()}).to_string()).remove(0).trace_id
    };
    assert_ne!(trace_of(json!("204")), trace_of(json!("205")));
    assert_eq!(trace_of(json!("204")), trace_of(json!(204.0)));
}

#[test]
fn a_result_belongs_to_the_latest_open_call_with_its_id() {
    let call =
        |tool: &str| json!({"role": "assistant", "tool_calls": [{"id": "0", "function": {"name": tool}}]});
    let messages = json!([call("delete"), {"role": "user", "content": "No."}, call("list"),
        {"role": "tool", "tool_call_id": "0", "content": "a.txt"}]);
    assert_eq!(outline(&chain(read_clean(messages.to_string()))), "assistant delete? assistant list");
}

#[test]
fn whole_replies_and_requests_open() {
    let function = json!({"type": "function_call", "call_id": "1", "name": "get", "arguments": "{}"});
    let (usage, called) =
        (json!({"input_tokens": 9}), json!({"role": "model", "parts": [{"functionCall": {"name": "get"}}]}));
    let answered = json!({"role": "user", "parts": [{"functionResponse": {"name": "get", "response": {"error": "no"}}}]});
    for (document, steps) in [
        (
            json!({"object": "response", "model": "m", "output": [{"type": "hologram"}, function], "usage": usage}),
            "m hologram get?",
        ),
        (json!({"model": "m", "input": "Go.", "output": [function], "usage": usage}), "m get?"),
        (json!({"model": "m", "choices": [{"message": openai()[1]}], "usage": usage}), "m get? get?"),
        (json!({"modelVersion": "m", "candidates": [{"content": called}], "usageMetadata": usage}), "m get?"),
        (
            json!({"model": "m", "contents": [called, answered], "response": {"candidates": [{"content": called}], "usageMetadata": usage}}),
            "m get! m get?",
        ),
    ] {
        let chain = chain(read_clean(document.to_string()));
        assert_eq!((&*outline(&chain), chain.tokens), (steps, 9), "{document}");
    }
}

#[test]
fn lines_that_share_an_id_are_one_reply_and_half_a_character_costs_nothing_else() {
    let events = read_clean(
        r#"{"task": "t7", "verdict": "pass", "messages": [
            {"id": "a", "role": "assistant", "content": "On it \ud83d", "usage": {"input_tokens": 5}},
            {"id": "a", "role": "assistant", "usage": {"input_tokens": 6}, "content":
                [{"type": "tool_use", "id": "1", "name": "get", "input": {"q": "\ud83d!"}}]}]}"#,
    );
    let chain = chain(events);
    assert_eq!((chain.task.as_deref(), chain.passed()), (Some("t7"), Some(true)));
    assert_eq!((&*outline(&chain), chain.tokens), ("assistant get?", 6));
    assert_eq!(chain.steps[0].model_output.as_deref(), Some("On it \u{fffd}"));
    assert_eq!(chain.steps[1].args.as_ref().unwrap().get(), r#"{"q": "\ufffd!"}"#);
}
