//! OTLP's log records and metrics, over HTTP.

use opentelemetry_proto::tonic::logs::v1::LogRecord;
use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};

use super::spans::{log_record, logs_request, request, span, trace_id};
use super::{each, listed};
use crate::support::{ADMIN_KEY, Server};

const PROTOBUF: &str = "application/x-protobuf";

fn post(server: &Server, path: &str, media_type: &str, body: impl Into<Vec<u8>>) -> Response {
    server
        .request(Method::POST, path, ADMIN_KEY)
        .header("content-type", media_type)
        .body(body.into())
        .send()
        .unwrap()
}

/// Sends the records, and returns how many events the server holds then.
#[track_caller]
fn export(server: &Server, records: &[LogRecord]) -> u64 {
    let reply = post(server, "/v1/logs", PROTOBUF, logs_request(records.to_vec()));
    assert_eq!((reply.status().as_u16(), reply.bytes().unwrap().len()), (200, 0));
    server.settle()
}

#[test]
fn log_records_join_their_runs_and_the_rest_is_counted() {
    let server = Server::start();
    records_join_a_span_that_comes_later(&server);
    a_coding_agents_session_is_a_trace_that_erasure_reaches(&server);
    what_is_dropped_is_acknowledged_and_counted(&server);
    logs_have_the_limits_of_spans(&server);
}

fn records_join_a_span_that_comes_later(server: &Server) {
    let messages = r#"[{"role": "user", "parts": [{"type": "text", "content": "Refund SO-7"}]}]"#;
    let details = [("gen_ai.input.messages", messages), ("user.id", "u_204")];
    let records = [log_record(1, 1, "gen_ai.client.inference.operation.details", &details)];
    assert_eq!(export(server, &records), export(server, &records), "a resend is not stored");
    let turn = span(1, 1, 0, &[("gen_ai.operation.name", "chat"), ("gen_ai.request.model", "m")]);
    assert_eq!(post(server, "/v1/traces", PROTOBUF, request(vec![turn])).status(), 200);
    server.settle();
    let steps = &server.get(&format!("/api/traces/{}", trace_id(1)))["steps"];
    assert_eq!(each(steps, "tool"), ["m"]);
    assert_eq!(steps[0]["args"], json!([{"role": "user", "content": "Refund SO-7"}]));
    assert_eq!(listed(server, &[("user", "u_204")]), [trace_id(1)]);
}

fn a_coding_agents_session_is_a_trace_that_erasure_reaches(server: &Server) {
    let call = [
        ("conversation.id", "chat-77"),
        ("user.email", "ann@shop.test"),
        ("call_id", "c"),
        ("tool_name", "shell"),
    ];
    let record = |second, name, own: [_; 2]| log_record(0, second, name, &[&call[..], &own].concat());
    export(
        server,
        &[
            record(1, "codex.tool_decision", [("decision", "approved"), ("source", "user")]),
            record(2, "codex.tool_result", [("success", "false"), ("output", "no marmalade")]),
        ],
    );
    let [trace] = listed(server, &[("user", "ann@shop.test")]).try_into().unwrap();
    let chain = || server.get(&format!("/api/traces/{trace}"));
    assert_eq!(each(&chain()["steps"], "status"), ["error"]);
    let audit = server.get(&format!("/api/audit?trace={trace}"));
    let [audited] = &audit["records"].as_array().unwrap()[..] else { panic!("{audit}") };
    assert_eq!(
        json!([audited["tool"], audited["status"], audited["effect"]]),
        json!(["shell", "error", "unchecked"])
    );

    server.reach(&["audit", "erase", "--user", "ann@shop.test", "--reason", "asked", "--yes"]).exits(0);
    server.settle();
    let left = chain().to_string();
    assert!(["chat-77", "ann@", "marmalade"].iter().all(|erased| !left.contains(erased)), "{left}");
}

fn what_is_dropped_is_acknowledged_and_counted(server: &Server) {
    let stored = server.settle();
    assert_eq!(export(server, &[log_record(2, 1, "", &[]), log_record(0, 1, "cache.miss", &[])]), stored);
    assert_eq!(post(server, "/v1/metrics", PROTOBUF, "").status(), 200);
    assert_eq!(post(server, "/v1/metrics", "application/json", "{}").text().unwrap(), "{}");
    let metrics = server.request(Method::GET, "/metrics", ADMIN_KEY).send().unwrap().text().unwrap();
    for kind in ["log_records", "metrics_requests"] {
        assert!(metrics.contains(&format!("reach_otlp_dropped_total{{kind=\"{kind}\"}} 2\n")), "{metrics}");
    }
    for path in ["/v1/logs", "/v1/metrics"] {
        let stranger = server.request(Method::POST, path, "wrong").header("content-type", PROTOBUF);
        assert_eq!(stranger.send().unwrap().status(), 401);
        assert!(server.get("/openapi.json")["paths"][path]["post"].is_object());
    }
}

fn logs_have_the_limits_of_spans(server: &Server) {
    let empty_records = logs_request(vec![LogRecord::default(); 300_000]);
    assert_eq!(post(server, "/v1/logs", PROTOBUF, empty_records).status(), 413);
    assert_eq!(post(server, "/v1/logs", PROTOBUF, [0xff; 3]).status(), 400);
    let bad_id = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [{"traceId": "no!"}, {}]}]}]});
    let reply: Value = post(server, "/v1/logs", "application/json", bad_id.to_string()).json().unwrap();
    assert_eq!(reply["partialSuccess"]["rejectedLogRecords"], "1");
}
