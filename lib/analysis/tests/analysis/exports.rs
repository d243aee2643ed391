//! Spans as other products export them.

use reach_analysis::chain;
use reach_schemas::Json;
use serde_json::{Value, json};

use crate::histories::outline;
use crate::{read_clean, second, with};

fn value(json: &Option<Json>) -> Value {
    json.as_ref().unwrap().to_value()
}

#[test]
fn flat_spans_read_alike_in_each_exporters_spelling() {
    let attributes =
        json!({"openinference.span.kind": "TOOL", "tool.name": "get", "input.value": "{\"id\":7}"});
    let console = json!({"name": "run", "context": {"trace_id": "0xab", "span_id": "0x01"}, "parent_id": null,
        "start_time": second(0), "end_time": second(2), "status": {"status_code": "ERROR"}, "attributes": attributes});
    let phoenix = with(
        console.clone(),
        json!({"span_kind": "TOOL", "status": null, "status_code": "ERROR",
        "attributes": {"tool": {"name": "get"}, "input": {"value": {"id": 7}}}}),
    );
    let data_frame = json!({"name": "run", "context.trace_id": "ab", "context.span_id": "01", "span_kind": "TOOL",
        "start_time": second(0).as_millisecond(), "end_time": second(2).as_millisecond(), "status_code": "ERROR",
        "attributes.tool.name": "get", "attributes.input.value": "{\"id\":7}", "attributes.llm.model_name": null});
    let agent_core = json!({"name": "run", "traceId": "ab", "spanId": "01", "status": {"code": "ERROR"}, "attributes": attributes,
        "startTimeUnixNano": second(0).as_nanosecond() as u64, "endTimeUnixNano": second(2).as_nanosecond() as u64});
    for text in [
        format!("{{\"metric\": 1}}\n{console:#}\n{console:#}\n{{\"metric\": 2}}"),
        json!({"data": [phoenix]}).to_string(),
        json!([data_frame]).to_string(),
        json!([{"@message": agent_core.to_string()}]).to_string(),
    ] {
        let chain = chain(read_clean(&text));
        assert_eq!((&*chain.trace_id, &*outline(&chain)), ("ab", "get!"), "{text}");
        let step = &chain.steps[0];
        assert_eq!(
            (value(&step.args), step.time, step.duration_ms),
            (json!({"id": 7}), Some(second(0)), Some(2000.0))
        );
    }
}

#[test]
fn a_langfuse_download_has_each_observation_once() {
    let usage = json!({"input": 9, "output": 1});
    let observations = json!([
        {"id": "a", "type": "AGENT", "name": "shop", "startTime": second(0), "latency": 3, "usageDetails": usage},
        {"id": "g", "parentObservationId": "a", "type": "GENERATION", "model": "m", "startTime": second(1), "usageDetails": usage},
        {"id": "t", "parentObservationId": "a", "type": "TOOL", "name": "running tool: get", "startTime": second(2),
            "input": "{\"id\":7}", "level": "ERROR", "statusMessage": "no such order"},
    ]);
    let trace = json!({"id": "t1", "timestamp": second(0), "userId": "u", "observations": observations});
    for download in [json!({"trace": trace, "observations": observations}), trace] {
        let chain = chain(read_clean(download.to_string()));
        assert_eq!(
            (&*outline(&chain), chain.tokens, chain.user_id.as_deref()),
            ("shop .m .get!", 10, Some("u"))
        );
        assert_eq!(
            (chain.steps[0].duration_ms, value(&chain.steps[2].args)),
            (Some(3000.0), json!({"id": 7}))
        );
    }
}

#[test]
fn a_langsmith_run_is_whole_from_two_lines_and_holds_its_children() {
    let reply =
        json!({"type": "ai", "content": "Hello", "usage_metadata": {"input_tokens": 9, "output_tokens": 1}});
    let post = json!({"id": "r", "run_type": "chain", "name": "graph", "start_time": "2027-01-15T08:00:00",
    "session_id": "project", "extra": {"metadata": {"thread_id": "talk"}}, "child_runs": [
        {"id": "1", "run_type": "llm", "extra": {"metadata": {"ls_model_name": "m"}}, "outputs": {"generations": [[{"message": reply}]]}},
        {"id": "2", "run_type": "tool", "name": "get", "inputs": {"id": 7}, "error": "KeyError('a')Traceback (most recent call last):"},
        {"id": "3", "run_type": "tool", "name": "wait"},
    ]});
    let patch = json!({"operation": "patch", "id": "r", "end_time": "2027-01-15T08:00:02"});
    let chain = chain(read_clean(format!("{post}\n{patch}\n")));
    assert_eq!((&*outline(&chain), chain.tokens), ("graph .m .get! .wait?", 10));
    assert_eq!(
        (chain.started_at, chain.duration_ms, chain.session_id.as_deref()),
        (Some(second(0)), Some(2000.0), Some("talk"))
    );
    assert_eq!(
        (chain.steps[1].model_output.as_deref(), value(&chain.steps[2].args)),
        (Some("Hello"), json!({"id": 7}))
    );
}

#[test]
fn agent_cores_log_records_join_their_span() {
    let span = json!({"traceId": "ab", "spanId": "01", "name": "chat", "startTimeUnixNano": second(0).as_nanosecond() as u64,
        "attributes": {"gen_ai.operation.name": "chat"}});
    let record = json!({"traceId": "ab", "spanId": "01", "severityNumber": 9, "attributes": {"event.name": "gen_ai.choice"},
        "body": {"message": {"role": "assistant", "content": [{"text": "Hello"}]}}});
    let [turn] = chain(read_clean(format!("{record}\n{{\"resourceMetrics\": []}}\n{span}\n")))
        .steps
        .try_into()
        .unwrap();
    assert_eq!(turn.model_output.as_deref(), Some("Hello"));
}

#[test]
fn a_langsmith_run_that_has_ended_replaces_its_pending_self() {
    for kind in ["tool", "llm", "chain"] {
        let post =
            json!({"id": "r", "name": "pay", "run_type": kind, "start_time": second(0), "inputs": {"n": 1}});
        let patch = json!({"id": "r", "operation": "patch", "end_time": second(1), "error": "declined"});
        let (early, late) = (read_clean(post.to_string()), read_clean(format!("{post}\n{patch}\n")));
        assert_eq!(outline(&chain(early.clone())), "pay?");
        for imports in [[early.clone(), late.clone()], [late.clone(), early]] {
            assert_eq!(chain(imports.concat()).steps, chain(late.clone()).steps, "{kind}");
        }
    }
}

#[test]
fn a_langfuse_download_has_its_version_and_environment() {
    let trace = json!({"id": "t", "timestamp": second(0), "release": "2.1", "environment": "staging",
        "observations": [{"id": "a", "type": "SPAN", "name": "shop", "startTime": second(0)}]});
    let chain = chain(read_clean(trace.to_string()));
    assert_eq!((chain.version.as_deref(), chain.environment.as_deref()), (Some("2.1"), Some("staging")));
}

#[test]
fn a_trajectory_that_has_grown_is_the_same_trace_and_another_of_its_session_is_not() {
    let read = |replies: &[&str]| {
        let step = |(words, id)| json!({"step_id": id, "source": "agent", "message": words, "metrics": {"prompt_tokens": 5}});
        let steps: Vec<_> = replies.iter().zip(1..).map(step).collect();
        read_clean(json!({"schema_version": "ATIF-v1.5", "session_id": "s", "steps": steps}).to_string())
    };
    let chains = reach_analysis::chains([read(&["a"]), read(&["a", "b"]), read(&["c"])].concat());
    assert_eq!(chains.iter().map(|chain| chain.tokens).collect::<Vec<_>>(), [10, 5]);
}
