use reach_analysis::recording::Recording;
use reach_analysis::{Analyser, spend, summary};
use reach_schemas::{Chain, Json};
use serde_json::{Value, json};

use crate::{chain_of, event, ok, read_clean, said, with};

fn told(chain: &Chain) -> String {
    Vec::from_iter(
        chain.conversation.iter().map(|said| format!("{} {}: {}", said.step, said.role, said.text)),
    )
    .join(" | ")
}

fn messages(texts: &[&str]) -> Value {
    let role = |text: &str| {
        if text.ends_with('?') {
            "assistant"
        } else if text == "Rules" {
            "system"
        } else {
            "user"
        }
    };
    texts.iter().map(|text| json!({"role": role(text), "content": text})).collect()
}

fn span(input: &[&str], reply: &str) -> Value {
    json!({"tool": "m", "kind": "model", "span.name": "chat", "input_snapshot": messages(input), "model_output": reply})
}

#[test]
fn each_message_is_there_once_however_the_history_was_sent() {
    let wanted = "0 system: Rules | 0 user: Book | 0 assistant: Sure? | 1 user: Yes | 1 assistant: Sure? | 2 user: Yes | 2 assistant: Done?";
    let whole = ["Rules", "Book", "Sure?", "Yes", "Sure?", "Yes", "Done?"];
    let transcript = reach_analysis::chain(read_clean(json!({"messages": messages(&whole)}).to_string()));
    let spans =
        chain_of([span(&whole[..2], "Sure?"), span(&whole[..4], "Sure?"), span(&whole[..6], "Done?")]);
    for chain in [transcript, spans] {
        assert_eq!((&*told(&chain), chain.request.as_deref()), (wanted, Some("Book")));
    }
    let retried_and_trimmed = chain_of([
        span(&["Book"], ""),
        span(&["Book"], "When?"),
        span(&["When?", "Now"], ""),
        span(&["Now"], ""),
    ]);
    assert_eq!(told(&retried_and_trimmed), "0 user: Book | 1 assistant: When? | 2 user: Now");
}

#[test]
fn the_last_words_of_the_user_are_kept() {
    let chain = reach_analysis::chain(read_clean(
        json!({"messages": messages(&["Book", "Done?", "No!"])}).to_string(),
    ));
    assert!(told(&chain).ends_with("user: No!") && chain.conversation[2].unanswered);
}

#[test]
fn the_request_is_what_this_run_was_asked() {
    let agent = json!({"tool": "a", "kind": "span", "operation": "invoke_agent", "input_snapshot": {"request": "Book"}});
    for (steps, request) in [
        (vec![span(&["Hello", "Yes?", "Book"], "")], "Book"),
        (vec![agent.clone(), ok("get", json!({}), 1)], "Book"),
        (vec![agent, span(&["Be helpful", "Book"], "")], "Book"),
        (
            vec![
                json!({"tool": "crew", "kind": "span", "output_snapshot": {"description": "Book", "expected_output": ""}}),
            ],
            "Book",
        ),
        (vec![said("<system-reminder>x"), said("Book")], "Book"),
        (vec![said("<command-name>/fix</command-name>\n<command-args>it</command-args>")], "/fix it"),
    ] {
        let brief = Analyser::default().brief(steps.iter().cloned().map(event).collect());
        assert_eq!(brief.request.as_deref(), Some(request));
        assert_eq!(summary(&brief), summary(&chain_of(steps)));
    }
}

#[test]
fn spend_counts_each_token_once() {
    let turn = |model: &str, tokens: u32| json!({"tool": model, "kind": "model", "parent_id": "a", "tokens": {"input": tokens}, "cost_usd": 0.5});
    let agent =
        json!({"tool": "a", "kind": "span", "action_id": "a", "agent_id": "bot", "tokens": {"input": 35}});
    let chain = chain_of([agent, turn("large", 20), turn("small", 5), turn("small", 10)]);
    let row = |model, turns, tokens, cost| json!([model, "bot", {"turns": turns, "tokens": tokens, "cost_usd": cost}]);
    assert_eq!(json!(spend(&chain)), json!([row("large", 1, 20, 0.5), row("small", 2, 15, 1.0)]));
}

#[test]
fn a_recording_answers_the_same_call_in_order_and_no_other() {
    let scoped = json!({"handling": {"changes": [{"kind": "injected", "field": "user"}]}});
    let chain = chain_of([
        ok("poll", json!({"id": 1, "wait": 2}), "busy"),
        ok("poll", json!({"id": 1, "wait": 2}), "done"),
        with(ok("login", json!({"user": "ann", "password": "[REDACTED]", "site": 1}), "in"), scoped),
    ]);
    let mut recording = Recording::new([&chain]);
    let mut answer = |tool, args: Value| recording.answer(tool, &Json::from(args)).map(|step| step.index);
    assert_eq!([(); 3].map(|()| answer("poll", json!({"wait": 2.0, "id": 1}))), [0, 1, 1].map(Some));
    assert_eq!(answer("login", json!({"password": "hunter2", "site": 1})), Some(2));
    assert_eq!(
        [answer("poll", json!({"id": 1})), answer("login", json!({"password": "x", "site": 2}))],
        [None; 2]
    );
}
