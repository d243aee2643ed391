use opentelemetry_proto::tonic::common::v1::any_value::Value as Wire;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1 as wire;
use prost::Message;
use reach_analysis::{chain, read};
use reach_schemas::text::CUT_MARKER;
use reach_schemas::{Effect, Event, EventKind, Status, StepKind};
use serde_json::{Value, json};

use crate::{event, read_clean, with};

pub(crate) const TRACE: &str = "abababababababababababababababab";
pub(crate) const START: u64 = 1_800_000_000_123_456_789;

pub(crate) fn span(id: u64, attributes: Value) -> Value {
    let pair = |(key, value): (&String, &Value)| json!({"key": key, "value": if value.is_string() { json!({"stringValue": value}) } else { json!({"intValue": value}) }});
    let attributes: Vec<_> = attributes.as_object().unwrap().iter().map(pair).collect();
    json!({"traceId": TRACE, "spanId": format!("{id:016x}"), "name": "span", "startTimeUnixNano": START + id, "attributes": attributes})
}

fn request(spans: impl IntoIterator<Item = Value>) -> Value {
    let resource = json!({"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]});
    json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": Vec::from_iter(spans)}]}]})
}

pub(crate) fn events(spans: impl IntoIterator<Item = Value>) -> Vec<Event> {
    read_clean(request(spans).to_string())
}

pub(crate) fn tool(id: u64, more: Value) -> Value {
    span(id, with(json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "get"}), more))
}

fn protobuf() -> Vec<u8> {
    let pair = |key: &str, value| KeyValue {
        key: key.into(),
        value: Some(AnyValue { value: Some(value) }),
        ..Default::default()
    };
    let span = wire::Span {
        trace_id: vec![0xab; 16],
        span_id: vec![0xcd; 8],
        name: "work".into(),
        start_time_unix_nano: START,
        end_time_unix_nano: START + 1_500_000,
        status: Some(wire::Status { code: 2, message: "broken".into() }),
        attributes: vec![
            pair("a.big", Wire::IntValue(i64::MAX)),
            pair("a.list", Wire::ArrayValue(ArrayValue::default())),
            pair("a.nan", Wire::DoubleValue(f64::NAN)),
        ],
        ..Default::default()
    };
    let scope_spans = vec![wire::ScopeSpans { spans: vec![span], ..Default::default() }];
    wire::TracesData { resource_spans: vec![wire::ResourceSpans { scope_spans, ..Default::default() }] }
        .encode_to_vec()
}

#[test]
fn every_spelling_of_json_gives_the_spans_of_protobuf() {
    let expected = read::otlp_protobuf(&protobuf()).unwrap().into_events();
    assert_eq!(expected[0].time.unwrap().as_nanosecond(), i128::from(START));
    assert_eq!(
        (expected[0].duration_ms, expected[0].extra["a.big"].get()),
        (Some(1.5), "9223372036854775807")
    );
    let attributes = |big: Value| {
        json!([
            {"key": "a.big", "value": {"intValue": big}},
            {"key": "a.list", "value": {"arrayValue": {}}},
            {"key": "a.nan", "value": {"doubleValue": "NaN"}},
        ])
    };
    let plain = json!({
        "traceId": TRACE, "spanId": "cdcdcdcdcdcdcdcd", "name": "work", "attributes": attributes(i64::MAX.into()),
        "startTimeUnixNano": START, "endTimeUnixNano": START + 1_500_000, "status": {"code": 2, "message": "broken"},
    });
    for spelling in [
        json!({"traceId": TRACE.to_uppercase(), "parentSpanId": null, "events": null}),
        json!({"traceId": "q6urq6urq6urq6urq6urqw==", "spanId": "zc3Nzc3Nzc0=", "parentSpanId": ""}),
        json!({"status": {"code": "STATUS_CODE_ERROR", "message": "broken"}, "kind": "SPAN_KIND_CLIENT"}),
        json!({"startTimeUnixNano": START.to_string(), "attributes": attributes(i64::MAX.to_string().into())}),
    ] {
        let body = json!({"resourceSpans": [{"scopeSpans": [{"spans": [with(plain.clone(), spelling)]}]}]});
        assert_eq!(read::otlp_json(body.to_string().as_bytes()).unwrap().into_events(), expected);
    }
}

#[test]
fn every_container_is_told_by_its_content() {
    let one = request([tool(1, json!({}))]);
    let tempo = one
        .to_string()
        .replace("resourceSpans", "batches")
        .replace("scopeSpans", "instrumentationLibrarySpans");
    for (text, count) in [
        (format!("{one:#}"), 1),
        (format!("[{one},{one}]"), 2),
        (format!("{one}\n{one}\n"), 2),
        (json!({"result": one}).to_string(), 1),
        (tempo, 1),
    ] {
        assert_eq!(read_clean(text).len(), count);
    }
    let framed = [&(protobuf().len() as u32).to_be_bytes()[..], &protobuf()].concat();
    assert_eq!((read_clean(protobuf().repeat(3)).len(), read_clean(framed.repeat(2)).len()), (3, 2));
    assert_eq!(crate::read_all(&protobuf()[..40]).1.len(), 1);
}

#[test]
fn a_bad_span_is_counted_and_the_rest_are_kept() {
    let bad = [json!({"spanId": "0000000000000000"}), json!({"traceId": "no!"}), json!({"attributes": 3})];
    let body =
        request(bad.map(|fault| with(tool(1, json!({})), fault)).into_iter().chain([tool(2, json!({}))]));
    let spans = read::otlp_json(body.to_string().as_bytes()).unwrap();
    assert_eq!(
        (spans.sent.len(), spans.rejected, spans.reason.as_deref()),
        (1, 3, Some("a span has no span id"))
    );
    assert!(read::otlp_json(b"{}").unwrap().into_events().is_empty());
    assert!(read::otlp_json(b"[]").is_err() && read::otlp_protobuf(b"\n\xff").is_err());
}

#[test]
fn the_four_conventions_give_the_same_call() {
    let (args, result) = (r#"{"id": 7}"#, "paid");
    for attributes in [
        json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "get", "gen_ai.tool.call.arguments": args,
            "gen_ai.tool.call.result": result, "gen_ai.conversation.id": "s", "enduser.id": "u", "gen_ai.agent.name": "bot"}),
        json!({"openinference.span.kind": "TOOL", "tool.name": "get", "input.value": args, "output.value": result,
            "session.id": "s", "user.id": "u", "agent.name": "bot"}),
        json!({"ai.operationId": "ai.toolCall", "ai.toolCall.name": "get", "ai.toolCall.args": args,
            "ai.toolCall.result": "\"paid\"", "ai.telemetry.metadata.sessionId": "s", "ai.telemetry.metadata.userId": "u",
            "ai.telemetry.functionId": "bot"}),
        json!({"traceloop.span.kind": "tool", "traceloop.entity.name": "get", "traceloop.entity.input": args,
            "traceloop.entity.output": result, "traceloop.association.properties.session_id": "s",
            "traceloop.association.properties.user_id": "u", "traceloop.workflow.name": "bot"}),
    ] {
        let [call] = events([span(1, attributes)]).try_into().unwrap();
        assert_eq!(
            (call.kind, call.tool.as_str(), call.effect()),
            (EventKind::Call, "get", Effect::Unchecked)
        );
        assert_eq!(
            (call.input_snapshot.unwrap().get(), call.output_snapshot.unwrap().get()),
            (args, "\"paid\"")
        );
        assert_eq!([call.session_id, call.user_id, call.agent_id].map(Option::unwrap), ["s", "u", "bot"]);
    }
}

#[test]
fn the_four_conventions_give_the_same_turn() {
    for attributes in [
        json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 5, "gen_ai.usage.output_tokens": 2}),
        json!({"openinference.span.kind": "LLM", "llm.model_name": "m", "llm.token_count.prompt": 5, "llm.token_count.completion": 2}),
        json!({"ai.operationId": "ai.streamText.doStream", "ai.model.id": "m", "ai.usage.promptTokens": 5, "ai.usage.completionTokens": 2}),
        json!({"llm.request.type": "chat", "gen_ai.request.model": "m", "gen_ai.usage.prompt_tokens": 5, "gen_ai.usage.completion_tokens": 2}),
    ] {
        let chain = chain(events([span(1, attributes)]));
        assert_eq!(
            (chain.steps[0].kind, chain.steps[0].tool.as_str(), chain.tokens),
            (StepKind::Model, "m", 7)
        );
        assert_eq!(chain.agent_id.as_deref(), Some("shop"));
    }
}

#[test]
fn a_span_sent_ten_times_is_one_step_and_no_loop() {
    let chain = chain(events(vec![tool(1, json!({"gen_ai.tool.call.arguments": "{}"})); 10]));
    assert_eq!((chain.steps.len(), chain.loops.len(), chain.steps[0].warnings.len()), (1, 0, 0));
}

#[test]
fn the_user_of_a_late_root_is_every_steps() {
    let child = with(tool(2, json!({})), json!({"parentSpanId": "0000000000000001"}));
    let chain = chain(events([child, span(1, json!({"user.id": "u"}))]));
    assert!(chain.steps.len() == 2 && chain.steps.iter().all(|step| step.user_id.as_deref() == Some("u")));
}

#[test]
fn a_result_that_says_error_is_one() {
    for status in [json!({}), json!({"status": {"code": 1}})] {
        let call = with(tool(1, json!({"gen_ai.tool.call.result": "Error: no such order"})), status);
        assert_eq!(events([call])[0].status, Some(Status::Error));
    }
}

#[test]
fn a_huge_value_is_kept_to_be_cut_with_a_marker() {
    let mut events =
        events([tool(1, json!({"gen_ai.tool.call.result": "x".repeat(20 << 20)})), tool(2, json!({}))]);
    events[0].cut_to_limits();
    assert!(events.len() == 2 && events[0].output_snapshot.as_ref().unwrap().get().contains(CUT_MARKER));
}

#[test]
fn an_attribute_cannot_pass_for_a_field_of_the_event() {
    let [sent] = events([span(1, json!({"allowed": "true", "tool": "other"}))]).try_into().unwrap();
    assert_eq!(Event::parse(&serde_json::to_string(&sent).unwrap()).unwrap(), sent);
}

#[test]
fn links_and_the_resource_are_kept_within_a_limit() {
    let link = json!({"traceId": TRACE, "spanId": "01", "attributes": [{"key": "why", "value": {"stringValue": "batch"}}]});
    let mut body = request([with(tool(2, json!({})), json!({"links": [link]}))]);
    let resource = span(0, json!({"host.name": "till-4", "cores": 8, "dump": "x".repeat(9000)}));
    body["resourceSpans"][0]["resource"] = resource;
    let [call] = read_clean(body.to_string()).try_into().unwrap();
    assert_eq!(call.extra["span.links"].to_value()[0]["attributes"]["why"], "batch");
    let kept = json!({"cores": 8, "host.name": "till-4", "…": format!("{CUT_MARKER}1 more attributes]")});
    assert_eq!(call.extra["span.resource"].to_value(), kept);
}

#[test]
fn the_routers_span_and_its_event_are_one_step() {
    let traced = events([tool(1, json!({"reach.action_id": "a", "reach.effect": "deny"}))]);
    assert_eq!(chain(traced.clone()).status, Status::Error);
    let decision = json!({"effect": "deny", "policy": "stop"});
    let recorded = event(json!({"trace_id": TRACE, "tool": "get", "action_id": "a", "decision": decision}));
    let [step] = chain([vec![recorded], traced].concat()).steps.try_into().unwrap();
    assert_eq!((step.decision.policy.as_deref(), step.warnings.len()), (Some("stop"), 0));
}

#[test]
fn the_span_of_an_approval_does_not_end_its_call() {
    let waiting = tool(1, json!({"reach.action_id": "a", "reach.status": "pending"}));
    let [step] = chain(events([waiting, span(2, json!({"reach.action_id": "a"}))])).steps.try_into().unwrap();
    assert_eq!((step.kind, step.status), (StepKind::Tool, Status::Pending));
}

#[test]
fn a_jaeger_download_is_read() {
    let tags = json!([{"key": "gen_ai.tool.name", "type": "string", "value": "get"}, {"key": "error", "type": "bool", "value": true}]);
    let log = json!({"timestamp": 1, "fields": [{"key": "event", "value": "exception"}, {"key": "exception.message", "value": "boom"}]});
    let span = |id: &str| json!({"traceID": "ab", "spanID": id, "operationName": "run", "startTime": START / 1000, "duration": 2500, "processID": "p1"});
    let child = json!({"references": [{"refType": "CHILD_OF", "traceID": "ab", "spanID": "1"}], "tags": tags, "logs": [log]});
    let trace = json!({"spans": [with(span("2"), child), span("1")], "processes": {"p1": {"serviceName": "shop", "tags": []}}});
    for document in [json!({"data": [trace], "errors": null}), trace] {
        let chain = chain(read_clean(format!("{document:#}")));
        assert_eq!(
            (chain.steps[1].parent, chain.duration_ms, chain.agent_id.as_deref()),
            (Some(0), Some(2.5), Some("shop"))
        );
        assert_eq!(chain.cause.unwrap().summary, "get failed: boom.");
    }
}
