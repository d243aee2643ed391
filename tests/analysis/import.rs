use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::json;

use crate::support::{Run, Sandbox, Server};

#[test]
fn every_format_is_stored_once_and_each_bad_line_is_named() {
    let server = Server::start();
    // More than one batch, with no times, so that only the order of sending keeps the steps in order.
    let call = |number: u32| {
        format!("{}\r\n", json!({"trace_id": "long", "tool": format!("t{number}"), "event_id": number}))
    };
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    (0..5200).for_each(|number| packed.write_all(call(number).as_bytes()).unwrap());
    server.sandbox.write("events.gz", packed.finish().unwrap());
    let span = json!({"traceId": "ab".repeat(16), "spanId": "cd".repeat(8), "name": "work"});
    server.sandbox.write(
        "spans.json",
        format!("{:#}", json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})),
    );
    let messages =
        json!([{"role": "user", "content": "请帮我申请退款"}, {"role": "assistant", "content": "好的"}]);
    server.sandbox.write("chat.json", json!({"trace_id": "chat", "messages": messages}).to_string());

    let import = ["import", "events.gz", "spans.json", "chat.json"];
    assert_eq!(server.reach(&import).exits(0).stdout, "Imported 5202 events; 0 duplicates, 0 rejected.\n");
    assert_eq!(server.reach(&import).exits(0).stdout, "Imported 0 events; 5202 duplicates, 0 rejected.\n");
    server.settle();
    assert_eq!(server.get("/api/traces/long")["steps"][5100]["tool"], "t5100");
    assert_eq!(server.get("/api/traces/chat")["steps"][0]["model_output"], "好的");

    // The server refuses the last line: only a router may say that a write has started.
    let lines = [
        r#"{"trace_id": "m", "tool": "a"}"#,
        "",
        "oops",
        r#"{"trace_id": "m", "tool": "b", "kind": "started"}"#,
    ];
    server.sandbox.write("mixed.jsonl", lines.join("\n"));
    let key = server.add_key(&["loader", "--can", "ingest"]);
    let run = Run::of(server.command(&key).args(["import", "mixed.jsonl", "--json"])).exits(1);
    assert!(
        run.stderr.contains("mixed.jsonl: line 3: not JSON") && run.stderr.contains("mixed.jsonl: line 4: ")
    );
    assert_eq!((&run.json()["accepted"], &run.json()["rejected_count"]), (&json!(1), &json!(2)));
}

#[test]
fn a_missing_file_stops_the_import_before_it_begins() {
    let run = Sandbox::new().reach(&["import", "nowhere.jsonl"]).exits(2);
    assert!(run.stderr.contains("cannot read nowhere.jsonl"), "{}", run.stderr);
}
