use opentelemetry_proto::tonic::common::v1::any_value::Value as Wire;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, KeyValueList};
use opentelemetry_proto::tonic::logs::v1 as wire;
use proptest::prelude::*;
use prost::Message;
use reach_analysis::read::{self, Logs};
use reach_analysis::{chain, chains};
use reach_schemas::event::Tokens;
use reach_schemas::{Effect, Event, Json, Status, StepKind};
use serde_json::{Value, json};

use crate::frameworks::value;
use crate::spans::{START, TRACE, events, span, tool};
use crate::{event, seeded, with};

const SECOND: u64 = 1_000_000_000;

/// A record of the span `span_id`, written at `second`.
fn record(second: u64, span_id: u64, name: &str, attributes: Value) -> Value {
    with(span(span_id, attributes), json!({"eventName": name, "timeUnixNano": START + second * SECOND}))
}

fn saying(second: u64, name: &str, body: Value) -> Value {
    with(record(second, 1, name, json!({})), json!({"body": {"stringValue": body.to_string()}}))
}

/// A record that has a session and no trace.
fn in_session(second: u64, name: &str, attributes: Value) -> Value {
    let attributes = with(json!({"session.id": "chat-1", "user.email": "ann@shop.test"}), attributes);
    with(record(second, 0, name, attributes), json!({"traceId": ""}))
}

fn read_logs(records: impl IntoIterator<Item = Value>) -> Logs {
    let request = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": Vec::from_iter(records)}]}]});
    read::otlp_logs_json(request.to_string().as_bytes()).unwrap()
}

fn logged(records: impl IntoIterator<Item = Value>) -> Vec<Event> {
    read_logs(records).kept.into_events()
}

fn conversation() -> Vec<Event> {
    logged([
        saying(1, "gen_ai.system.message", json!({"content": "Be kind"})),
        saying(2, "gen_ai.user.message", json!({"content": {"role": "user", "parts": [{"text": "Pay"}]}})),
        saying(3, "gen_ai.tool.message", json!({"id": "c", "content": r#"{"content": "paid"}"#})),
        saying(4, "gen_ai.choice", json!({"index": 0, "message": {"content": "Paid"}})),
    ])
}

#[test]
fn protobuf_and_json_give_the_same_event() {
    let any = |value| Some(AnyValue { value: Some(value) });
    let content =
        KeyValue { key: "content".into(), value: any(Wire::StringValue("Pay".into())), ..Default::default() };
    let log_records = vec![wire::LogRecord {
        trace_id: vec![0xab; 16],
        span_id: 1_u64.to_be_bytes().into(),
        event_name: "gen_ai.user.message".into(),
        observed_time_unix_nano: START,
        body: any(Wire::KvlistValue(KeyValueList { values: vec![content] })),
        ..Default::default()
    }];
    let scope_logs = vec![wire::ScopeLogs { log_records, ..Default::default() }];
    let request =
        wire::LogsData { resource_logs: vec![wire::ResourceLogs { scope_logs, ..Default::default() }] };
    let [from_protobuf] =
        read::otlp_logs_protobuf(&request.encode_to_vec()).unwrap().kept.into_events().try_into().unwrap();
    assert_eq!(logged([saying(0, "gen_ai.user.message", json!({"content": "Pay"}))]), [from_protobuf]);
    assert!(read::otlp_logs_json(b"[]").is_err() && read::otlp_logs_protobuf(b"\n\xff").is_err());
}

#[test]
fn records_that_tell_nothing_are_counted() {
    let logs = read_logs([
        with(record(1, 1, "", json!({})), json!({"body": {"stringValue": "cache miss"}})),
        saying(2, "gen_ai.user.message", json!({"content": "<elided>"})),
        with(saying(3, "gen_ai.user.message", json!({"content": "whose?"})), json!({"traceId": null})),
        in_session(4, "codex.sse_event", json!({"event.kind": "response.created"})),
        with(record(5, 1, "", json!({})), json!({"spanId": "no!"})),
    ]);
    assert_eq!((logs.kept.sent.len(), logs.dropped, logs.kept.rejected), (0, 4, 1));
}

#[test]
fn messages_stand_in_for_their_span_until_it_arrives() {
    let turn = events([span(1, json!({"gen_ai.request.model": "m"}))]);
    let messages = json!([{"role": "system", "content": "Be kind"}, {"role": "user", "content": "Pay"},
        {"role": "tool", "content": r#"{"content": "paid"}"#, "call_id": "c"}]);
    for (name, events) in [("model", conversation()), ("m", [conversation(), turn].concat())] {
        let [step] = chain(events).steps.try_into().unwrap();
        assert_eq!(
            (step.kind, step.tool.as_str(), value(&step.args)),
            (StepKind::Model, name, messages.clone())
        );
        assert_eq!((step.model_output.as_deref(), step.warnings.len()), (Some("Paid"), 0));
    }
}

#[test]
fn a_turn_that_is_logged_in_another_kind_of_span_is_a_step_beneath_it() {
    let details = json!({"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 5, "gen_ai.output.messages": "Hello"});
    let turn = logged([record(5, 1, "gen_ai.client.inference.operation.details", details)]);
    let chain = chain([events([span(1, json!({}))]), conversation(), turn].concat());
    let steps: Vec<_> =
        chain.steps.iter().map(|step| (step.kind, step.parent, step.model_output.as_deref())).collect();
    assert_eq!(
        steps[1..],
        [(StepKind::Model, Some(0), Some("Paid")), (StepKind::Model, Some(0), Some("Hello"))]
    );
    assert_eq!(chain.tokens, 5);
}

#[test]
fn agentcores_record_gives_a_tool_its_payloads() {
    let body = json!({"input": {"messages": [{"role": "tool", "content": {"id": "c", "content": r#"{"n": 1}"#}}]},
        "output": {"messages": [{"role": "assistant", "content": {"message": r#"[{"text": "Error: no"}]"#}}]}});
    let events =
        [events([tool(1, json!({}))]), logged([saying(1, "strands.telemetry.tracer", body)])].concat();
    let [call] = chain(events).steps.try_into().unwrap();
    assert_eq!(
        json!([value(&call.args), value(&call.result), call.status]),
        json!([{"n": 1}, "Error: no", "error"])
    );
}

fn verdict(second: u64, label: &str) -> Value {
    let attributes = json!({"gen_ai.evaluation.name": "judge", "gen_ai.evaluation.score.label": label,
        "gen_ai.evaluation.score.value": 2, "gen_ai.evaluation.explanation": "wrong card"});
    record(second, 1, "gen_ai.evaluation.result", attributes)
}

#[test]
fn the_latest_evaluation_is_its_spans_verdict() {
    let chain =
        chain([logged([verdict(2, "FAIL"), verdict(1, "so-so")]), events([span(1, json!({}))])].concat());
    let verdicts: Vec<_> = chain.steps.iter().map(|step| step.extra["verdict"].to_value()).collect();
    let wanted = |passed: Value| json!({"passed": passed, "score": 2.0, "note": "wrong card", "by": "judge"});
    assert_eq!(verdicts, [wanted(false.into()), wanted(Value::Null)]);
}

#[test]
fn of_an_ordinary_line_only_the_user_is_kept() {
    let line = |second, text: &str| {
        with(record(second, 1, "", json!({"user.id": "u"})), json!({"body": {"stringValue": text}}))
    };
    let lines = logged([line(1, "signed in"), line(2, "signed out")]);
    assert!(lines[0] == lines[1] && !Json::of(&lines).get().contains("signed"));
    let chain = chain([lines, events([span(1, json!({}))])].concat());
    assert_eq!((chain.steps.len(), chain.user_id.as_deref()), (1, Some("u")));
}

/// A prompt, a turn, and a command that failed, as each agent logs them.
fn sessions() -> [Vec<Event>; 3] {
    let ls = r#"{"command": "ls"}"#;
    let session =
        |agent: &str, records: Vec<(&str, Value)>| {
            let prompt = ("user_prompt", json!({"prompt": "List it"}));
            let numbered = (1..).zip([prompt].into_iter().chain(records));
            logged(numbered.map(|(second, (name, attributes))| {
                in_session(second, &format!("{agent}.{name}"), attributes)
            }))
        };
    [
        session(
            "claude_code",
            vec![
                (
                    "api_request",
                    json!({"model": "m", "input_tokens": 60, "cache_read_tokens": 40, "output_tokens": 10}),
                ),
                ("tool_decision", json!({"tool_name": "sh", "tool_use_id": "c", "decision": "accept"})),
                (
                    "tool_result",
                    json!({"tool_name": "sh", "tool_use_id": "c", "success": "false", "tool_input": ls, "duration_ms": 5}),
                ),
            ],
        ),
        session(
            "codex",
            vec![
                (
                    "sse_event",
                    json!({"model": "m", "input_token_count": 100, "cached_token_count": 40, "output_token_count": 10}),
                ),
                ("tool_decision", json!({"tool_name": "sh", "call_id": "c", "decision": "accept"})),
                (
                    "tool_result",
                    json!({"tool_name": "sh", "call_id": "c", "success": "true", "arguments": ls, "duration_ms": 1500,
                "output": "Chunk ID: 1f\nProcess exited with code 2\nOutput:\n"}),
                ),
            ],
        ),
        session(
            "gemini_cli",
            vec![
                (
                    "api_response",
                    json!({"model": "m", "input_token_count": 100, "cached_content_token_count": 40, "output_token_count": 10}),
                ),
                (
                    "tool_call",
                    json!({"function_name": "sh", "function_args": ls, "decision": "accept", "success": "false"}),
                ),
            ],
        ),
    ]
}

#[test]
fn a_coding_agents_session_is_one_trace() {
    for events in sessions() {
        let names_nobody = |event: &Event| {
            let rest = Json::of(&Event { user_id: None, session_id: None, ..event.clone() });
            !rest.get().contains("chat-1") && !rest.get().contains("ann@")
        };
        assert!(events.iter().all(|event| names_nobody(event) && event.effect() == Effect::Unchecked));
        let [chain] = chains(events).try_into().unwrap();
        assert_eq!([chain.session_id.unwrap(), chain.user_id.unwrap()], ["chat-1", "ann@shop.test"]);
        let [turn, call] = chain.steps.try_into().unwrap();
        assert_eq!(
            (turn.tool.as_str(), turn.tokens),
            ("m", Some(Tokens { cached: 40, ..Tokens::new(100, 10) }))
        );
        assert_eq!(value(&turn.args), json!([{"role": "user", "content": "List it"}]));
        assert_eq!(
            json!([call.tool, value(&call.args), call.status]),
            json!(["sh", {"command": "ls"}, "error"])
        );
        assert_eq!(
            (call.extra["claimed_decision"].to_value(), call.warnings.len()),
            (json!({"decision": "accept"}), 0)
        );
    }
}

#[test]
fn a_refusal_is_the_agents_own_word() {
    let call = json!({"tool_name": "sh", "call_id": "c"});
    let refusal = in_session(
        1,
        "codex.tool_decision",
        with(call.clone(), json!({"decision": "denied", "source": "user"})),
    );
    let result =
        in_session(2, "codex.tool_result", with(call, json!({"success": "false", "output": "rejected"})));
    for records in [vec![refusal.clone()], vec![refusal, result]] {
        let [step] = chain(logged(records)).steps.try_into().unwrap();
        assert_eq!(
            (step.status, step.decision.effect, step.warnings.len()),
            (Status::Error, Effect::Unchecked, 0)
        );
    }
}

#[test]
fn a_repeat_is_a_loop_unless_the_user_asked_again() {
    let call = |second: u64| {
        let output = format!("Chunk ID: {second}f\nProcess exited with code 0\nOutput:\nnothing");
        in_session(
            second,
            "codex.tool_result",
            json!({"tool_name": "sh", "arguments": "{}", "output": output}),
        )
    };
    let calls = || (1..=7).map(|number| call(2 * number));
    assert_eq!(chain(logged(calls())).loops.len(), 1);
    let prompts = (1..=7)
        .map(|number| in_session(2 * number - 1, "codex.user_prompt", json!({"prompt": "[REDACTED]"})));
    assert_eq!(chain(logged(calls().chain(prompts))).loops, []);
}

/// Claude Code with tracing on, when it tells of each turn and call in spans and in records.
fn traced_session() -> Vec<Event> {
    let own = |id: u64, parent: u64, name: &str, attributes| {
        let place = json!({"name": format!("claude_code.{name}"), "parentSpanId": format!("{parent:016x}")});
        with(span(id, with(json!({"span.type": name}), attributes)), place)
    };
    let turn = json!({"model": "m", "input_tokens": 5, "output_tokens": 1});
    let call = |more| with(json!({"tool_name": "Bash", "tool_use_id": "c"}), more);
    let spans = events([
        own(1, 0, "interaction", json!({})),
        own(2, 1, "llm_request", turn.clone()),
        own(3, 1, "tool", call(json!({"full_command": "make"}))),
        own(4, 3, "tool.blocked_on_user", call(json!({"decision": "accept"}))),
        own(5, 3, "tool.execution", call(json!({"success": "false"}))),
    ]);
    let records = logged([
        record(1, 1, "claude_code.api_request", with(turn, json!({"cost_usd": "0.5"}))),
        record(2, 4, "claude_code.tool_decision", call(json!({"decision": "accept"}))),
        record(3, 1, "claude_code.tool_result", call(json!({"success": "false", "error": "no folder"}))),
    ]);
    [spans, records].concat()
}

#[test]
fn what_spans_and_records_both_tell_is_counted_once() {
    let chain = chain(traced_session());
    let steps: Vec<_> =
        chain.steps.iter().map(|step| (step.kind, step.parent, step.warnings.len())).collect();
    assert_eq!(
        steps,
        [(StepKind::Agent, None, 0), (StepKind::Model, Some(0), 0), (StepKind::Tool, Some(0), 0)]
    );
    assert_eq!((chain.tokens, chain.cost_usd), (6, Some(0.5)));
    assert_eq!(chain.cause.unwrap().summary, "Bash failed: no folder.");
}

#[test]
fn no_record_changes_what_a_router_recorded() {
    let recorded = event(json!({"trace_id": TRACE, "tool": "get", "action_id": "a", "allowed": true}));
    let its_span = events([tool(1, json!({"reach.action_id": "a", "log.role": "turn"}))]);
    let chain = chain(
        [vec![recorded], its_span, conversation(), logged([record(1, 1, "", json!({"user.id": "u"}))])]
            .concat(),
    );
    let call = chain.steps.iter().find(|step| step.decision.effect == Effect::Allow).unwrap();
    assert_eq!((call.kind, &call.args, &call.user_id), (StepKind::Tool, &None, &None));
}

fn any_run() -> impl Strategy<Value = (Vec<Event>, Vec<Event>)> {
    let judged = [
        conversation(),
        logged([verdict(5, "pass"), verdict(6, "fail")]),
        events([span(1, json!({"gen_ai.request.model": "m"}))]),
    ];
    let runs: Vec<_> =
        sessions().into_iter().chain([traced_session(), judged.concat(), conversation()]).collect();
    prop::sample::select(runs)
        .prop_flat_map(|run| (Just(run.clone()), Just([run.clone(), run].concat()).prop_shuffle()))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn neither_the_order_of_arrival_nor_a_resend_matters((run, shuffled) in any_run()) {
        prop_assert_eq!(chain(shuffled), chain(run));
    }
}

#[test]
fn a_decision_with_no_id_joins_the_next_call_of_its_tool() {
    let decision = |second, tool: &str, decision: &str| {
        in_session(second, "claude_code.tool_decision", json!({"tool_name": tool, "decision": decision}))
    };
    let result = in_session(3, "claude_code.tool_result", json!({"tool_name": "Bash", "success": "true"}));
    let records =
        [decision(1, "Bash", "reject"), decision(2, "Bash", "accept"), result, decision(4, "Bash", "accept")];
    assert_eq!(crate::histories::outline(&reach_analysis::chain(logged(records))), "Bash! Bash Bash?");
}
