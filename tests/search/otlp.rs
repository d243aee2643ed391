//! OTLP over HTTP, with what real exporters send.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};

use super::spans::{bomb, gzip_in_two_members, request, span, tool_span, trace_id};
use super::{each, listed, search};
use crate::support::{ADMIN_KEY, Server};

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json; charset=utf-8";

fn post(server: &Server, key: &str, media_type: &str, encoding: &str, body: Vec<u8>) -> Response {
    let request = server.request(Method::POST, "/v1/traces", key).header("content-type", media_type);
    request.header("content-encoding", encoding).body(body).send().unwrap()
}

#[track_caller]
fn export(server: &Server, spans: Vec<Span>) {
    assert_eq!(post(server, ADMIN_KEY, PROTOBUF, "identity", request(spans)).status(), 200);
    server.settle();
}

fn chain(server: &Server, trace: u8) -> Value {
    server.get(&format!("/api/traces/{}", trace_id(trace)))
}

#[test]
fn the_door_speaks_the_protocol() {
    let server = Server::start();
    json_in_any_dialect_gives_the_spans_that_protobuf_does(&server);
    compressed_bodies_are_inflated_up_to_the_limit(&server);
    replies_are_in_the_encoding_of_the_request(&server);
}

fn json_in_any_dialect_gives_the_spans_that_protobuf_does(server: &Server) {
    export(server, vec![span(0xab, 1, 0, &[]), span(0xab, 2, 1, &[])]);
    let from_protobuf = chain(server, 0xab);
    let body = r#"{"resourceSpans": [{"scopeSpans": [{"spans": [
        {"traceId": "ABABABABABABABABABABABABABABABAB", "spanId": "0101010101010101", "parentSpanId": null,
         "name": "span-1", "kind": "SPAN_KIND_UNSPECIFIED", "status": {"code": "STATUS_CODE_UNSET"},
         "startTimeUnixNano": "1790000001000000001", "endTimeUnixNano": "1790000001001000001"},
        {"traceId": "q6urq6urq6urq6urq6urqw==", "spanId": "AgICAgICAgI=", "parentSpanId": "AQEBAQEBAQE=",
         "name": "span-2", "startTimeUnixNano": 1790000002000000001, "endTimeUnixNano": 1790000002001000001},
        {"traceId": "cdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcd", "spanId": "0101010101010101", "name": "odd", "attributes": [
            {"key": "none", "value": {"arrayValue": {}}}, {"key": "ratio", "value": {"doubleValue": "NaN"}},
            {"key": "a", "value": {"intValue": 9007199254740993}}, {"key": "b", "value": {"intValue": "9007199254740995"}}]}
    ]}]}]}"#;
    let before = server.settle();
    let reply = post(server, ADMIN_KEY, JSON, "identity", body.into());
    assert_eq!((reply.status().as_u16(), reply.text().unwrap().as_str()), (200, "{}"));
    assert_eq!(server.settle(), before + 1, "the first two are resends of the same spans");
    assert_eq!(chain(server, 0xab), from_protobuf);
    let odd = &chain(server, 0xcd)["steps"][0]["extra"];
    assert_eq!(
        json!([odd["attribute.a"], odd["attribute.b"], odd["attribute.none"]]),
        json!([9007199254740993_u64, 9007199254740995_u64, []])
    );
}

fn compressed_bodies_are_inflated_up_to_the_limit(server: &Server) {
    let status = |encoding, body| post(server, ADMIN_KEY, PROTOBUF, encoding, body).status();
    assert_eq!(status("gzip", gzip_in_two_members(&request(vec![span(1, 1, 0, &[])]))), 200);
    assert_eq!(status("zstd", zstd::encode_all(&request(vec![span(1, 2, 1, &[])])[..], 1).unwrap()), 200);
    assert_eq!(status("gzip", bomb()), 413);
    let nested = |field: u8, content: &[u8]| {
        let mut message = vec![field << 3 | 2];
        prost::encode_length_delimiter(content.len(), &mut message).unwrap();
        [&message, content].concat()
    };
    let empty_spans = nested(2, b"").repeat(2_000_000);
    assert_eq!(status("identity", nested(1, &nested(2, &empty_spans))), 413);
    let empty_batches = format!("{{\"resourceSpans\": [{}{{}}]}}", "{},".repeat(5_000_000));
    assert_eq!(post(server, ADMIN_KEY, JSON, "identity", empty_batches.into()).status(), 413);
    assert_eq!(status("br", request(Vec::new())), 415);
    server.settle();
    assert_eq!(each(&chain(server, 1)["steps"], "tool"), ["span-1", "span-2"]);
}

fn replies_are_in_the_encoding_of_the_request(server: &Server) {
    #[derive(Message)]
    struct RpcStatus {
        #[prost(string, tag = 2)]
        message: String,
    }
    let in_protobuf = |key, body| {
        let reply = post(server, key, PROTOBUF, "identity", body);
        assert_eq!(reply.headers()["content-type"], PROTOBUF);
        (reply.status().as_u16(), reply.bytes().unwrap())
    };
    let bad_ids = [Vec::new(), vec![1; 3]].map(|trace_id| Span { trace_id, ..span(2, 2, 0, &[]) });
    let (status, reply) = in_protobuf(ADMIN_KEY, request([&bad_ids[..], &[span(2, 1, 0, &[])]].concat()));
    let partial = ExportTraceServiceResponse::decode(reply).unwrap().partial_success.unwrap();
    assert_eq!((status, partial.rejected_spans), (200, 2));
    assert!(partial.error_message.contains("trace"), "{partial:?}");
    assert_eq!(in_protobuf(ADMIN_KEY, Vec::new()), (200, Default::default()));
    for (key, expected, word) in [(ADMIN_KEY, 400, "protobuf"), ("wrong", 401, "key")] {
        let (status, reply) = in_protobuf(key, vec![0xff; 3]);
        let message = RpcStatus::decode(reply).unwrap().message;
        assert!(status == expected && message.contains(word), "{status} {message}");
    }

    let in_json = |body: &str| post(server, ADMIN_KEY, JSON, "identity", body.into());
    let reply = in_json(r#"{"resourceSpans": [{"scopeSpans": [{"spans": [{"name": "no ids"}]}]}]}"#);
    assert_eq!(reply.json::<Value>().unwrap()["partialSuccess"]["rejectedSpans"], "1");
    assert_eq!(in_json("{}").status(), 200);
    let refusal = in_json("{\"resourceSpans\": [");
    assert_eq!(refusal.status(), 400);
    assert_eq!(refusal.json::<serde_json::Value>().unwrap()["code"], 3, "INVALID_ARGUMENT");
    assert_eq!(in_json(&format!("{{\"resourceSpans\": {}", "[".repeat(100_000))).status(), 400);
    assert_eq!(post(server, ADMIN_KEY, "text/plain", "identity", "{}".into()).status(), 415);
}

#[test]
fn spans_become_the_trace_that_really_happened() {
    let server = Server::start();
    a_gap_is_marked_until_its_span_arrives(&server);
    resent_spans_and_unrecorded_arguments_are_no_loop(&server);
    a_user_named_last_on_the_root_owns_every_step(&server);
    an_error_in_words_is_an_error(&server);
    a_routed_call_and_its_span_are_one_step(&server);
    a_huge_value_is_cut_and_its_neighbours_kept(&server);
}

fn a_gap_is_marked_until_its_span_arrives(server: &Server) {
    export(server, vec![span(1, 3, 2, &[])]);
    export(server, vec![span(1, 1, 0, &[])]);
    assert_eq!(each(&chain(server, 1)["steps"], "kind"), ["other", "missing", "other"]);
    export(server, vec![span(1, 2, 1, &[])]);
    let steps = &chain(server, 1)["steps"];
    assert_eq!(each(steps, "tool"), ["span-1", "span-2", "span-3"]);
    assert_eq!(json!([steps[0]["parent"], steps[1]["parent"], steps[2]["parent"]]), json!([null, 0, 1]));
    assert_eq!(listed(server, &[]), [trace_id(1)]);
}

fn resent_spans_and_unrecorded_arguments_are_no_loop(server: &Server) {
    (0..10).for_each(|_| export(server, vec![tool_span(2, 1, 0, Some("{}"), "none left")]));
    assert_eq!(each(&chain(server, 2)["steps"], "tool"), ["stock.check"]);
    for (trace, arguments) in [(3, None), (4, Some("__REDACTED__")), (5, Some(r#"{"sku": 1}"#))] {
        export(server, (1..=12).map(|id| tool_span(trace, id, 0, arguments, "none left")).collect());
    }
    assert_eq!(listed(server, &[("looping", "true")]), [trace_id(5)]);
}

fn a_user_named_last_on_the_root_owns_every_step(server: &Server) {
    export(server, vec![tool_span(6, 2, 1, Some("{}"), "marmalade")]);
    export(server, vec![span(6, 1, 0, &[("user.id", "u_late")])]);
    assert_eq!(each(&chain(server, 6)["steps"], "user_id"), ["u_late", "u_late"]);
    assert_eq!(each(&server.get("/api/traces?user=u_late")["traces"], "user_id"), ["u_late"]);
    assert_eq!(search(server, "user:u_late marmalade")["total"], 1);
    assert_eq!(search(server, "marmalade NOT user:u_late")["total"], 0);
}

fn an_error_in_words_is_an_error(server: &Server) {
    export(server, vec![tool_span(7, 1, 0, Some("{}"), "Error: no such warehouse")]);
    assert_eq!(chain(server, 7)["steps"][0]["status"], "error");
    assert!(listed(server, &[("status", "error")]).contains(&trace_id(7)));
    assert_eq!(search(server, "warehouse status:error")["total"], 1);
}

fn a_routed_call_and_its_span_are_one_step(server: &Server) {
    let attributes = [
        ("gen_ai.operation.name", "execute_tool"),
        ("gen_ai.tool.name", "pay"),
        ("reach.action_id", "act-1"),
    ];
    export(server, vec![span(8, 1, 0, &attributes)]);
    server.ingest(&[json!({"trace_id": trace_id(8), "tool": "pay", "action_id": "act-1", "allowed": true})]);
    let steps = &chain(server, 8)["steps"];
    assert_eq!((each(steps, "tool"), &steps[0]["decision"]["effect"]), (vec!["pay"], &json!("allow")));
}

fn a_huge_value_is_cut_and_its_neighbours_kept(server: &Server) {
    let huge = tool_span(9, 2, 0, None, &"-".repeat(20_000_000));
    export(server, vec![tool_span(9, 1, 0, None, "before"), huge, tool_span(9, 3, 0, None, "after")]);
    let chain = chain(server, 9);
    let results = each(&chain["steps"], "result");
    assert_eq!((results[0], results[2]), ("before", "after"));
    assert!(results[1].len() <= 16 << 20 && results[1].contains("[cut: 20000000 bytes, sha256 "));
}
