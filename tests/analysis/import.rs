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

#[test]
fn a_folder_whose_history_has_grown_is_imported_again_with_nothing_doubled() {
    let line = |second: u32, role: &str, block| {
        let message =
            json!({"id": role, "role": role, "content": [block], "usage": {"output_tokens": second}});
        let time = format!("2026-01-01T00:00:0{second}Z");
        format!(
            "{}\n",
            json!({"type": role, "uuid": time, "sessionId": "s", "timestamp": time, "message": message})
        )
    };
    let lines = [
        line(1, "user", json!({"type": "text", "text": "Build it"})),
        line(2, "assistant", json!({"type": "text", "text": "On it"})),
        line(
            3,
            "assistant",
            json!({"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": "make"}}),
        ),
        line(4, "user", json!({"type": "tool_result", "tool_use_id": "c", "content": "built"})),
    ];
    let server = Server::start();
    std::fs::create_dir(server.sandbox.path().join("project")).unwrap();
    server.sandbox.write("project/notes.md", "# Notes");
    for count in 1..=lines.len() {
        server.sandbox.write("project/s.jsonl", lines[..count].concat() + r#"{"type": "us"#);
        let run = server.reach(&["import", "project"]).exits(0);
        assert!(run.stderr.contains("1 file that holds no run: notes.md"), "{}", run.stderr);
    }
    assert_eq!(
        server.reach(&["import", "project"]).exits(0).stdout,
        "Imported 0 events; 2 duplicates, 0 rejected.\n"
    );
    server.settle();
    let (stored, local) =
        (server.get("/api/traces/s"), server.reach(&["replay", "--file", "project", "--json"]).json());
    assert_eq!(stored["steps"], local["steps"]);
    assert_eq!(
        (&stored["steps"][1]["result"], &stored["status"], &stored["tokens"]),
        (&json!("built"), &json!("success"), &json!(3))
    );
    let records = server.get("/api/audit")["records"].take();
    assert_eq!(
        (records.as_array().unwrap().len(), &records[0]["status"]),
        (1, &json!("success")),
        "{records}"
    );
}
