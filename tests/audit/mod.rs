//! Audit: queries, exports, proofs, erasure and expiry.

mod actions;
mod erasure;
mod export;
mod hints;
mod messages;
mod periods;
mod pins;
mod query;
mod report;
mod retention;
mod verify;
mod wording;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::Server;

/// Text that would do harm as markup, SQL or a formula.
const HOSTILE: &str = "=cmd|' /C calc'!A0 <script>alert(1)</script>'); DROP TABLE events; -- {p0:String} ?";

/// A refund for a user, as a sender other than the router would record it.
fn refund(id: &str, user: &str, amount: u64) -> Value {
    json!({
        "trace_id": format!("tr_{id}"), "event_id": id, "time": "2026-03-15T10:00:00.123456789Z",
        "agent_id": "support-bot", "scene": "order_refund", "user_id": user, "session_id": format!("s_{id}"),
        "tool": "order.refund", "reach_policy": "small_refunds", "allowed": amount <= 500, "duration_ms": 12.5,
        "input_snapshot": {"order_id": format!("SO-{id}"), "amount": amount},
    })
}

/// `base`, with these fields set.
fn with(mut base: Value, fields: Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    base
}

/// Runs `reach audit query`, and gives the event id of each record, sorted.
#[track_caller]
fn ids(server: &Server, filters: &[&str]) -> Vec<String> {
    let page = server.reach(&[&["audit", "query", "--json"], filters].concat()).exits(0).stdout;
    // A `Value` cannot hold half a surrogate pair.
    let page: Value = serde_json::from_str(&page.replace(r"\ud83d", "")).unwrap();
    let records = page["records"].as_array().unwrap();
    assert_eq!(page["total"], records.len());
    let mut ids: Vec<String> =
        records.iter().map(|record| record["event_id"].as_str().unwrap().into()).collect();
    ids.sort();
    ids
}

/// Runs `reach audit verify`, and gives the kind of each finding.
#[track_caller]
fn findings(server: &Server, arguments: &[&str]) -> Vec<String> {
    let run = server.reach(&[&["audit", "verify", "--json"], arguments].concat());
    let found = run.json()["findings"].as_array().unwrap().clone();
    run.exits(i32::from(!found.is_empty()));
    found.iter().map(|finding| finding["kind"].as_str().unwrap().into()).collect()
}

/// The files beneath `folder` that hold these bytes.
fn files_holding(folder: &Path, text: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    // ClickHouse removes files while this looks.
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(files_holding(&entry.path(), text));
        } else if std::fs::read(entry.path())
            .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
        {
            found.push(entry.path());
        }
    }
    found
}

/// Every row of every table, decompressed, and the files that hold the text as it is.
#[track_caller]
fn places_holding(server: &Server, text: &str) -> Vec<String> {
    let tables = server.sql("SELECT name FROM system.tables WHERE database = currentDatabase()");
    assert!(tables.contains("events"));
    let tables = tables.lines().filter(|table| server.sql(&format!("SELECT * FROM {table}")).contains(text));
    let files = files_holding(&server.data_dir(), text).into_iter().map(|path| path.display().to_string());
    let is_indexed = server.get(&format!("/api/search?q={text}"))["total"] != 0;
    tables.map(String::from).chain(files).chain(is_indexed.then(|| "the index".into())).collect()
}

/// In the request, the write, the task, the version, the tag and the note of [`judged_run`]. No compressor folds them.
const SUMMARISED_WORDS: [&str; 6] =
    ["qvzaskjxw", "zjxcardqkv", "wqjtaskvzx", "kzvbuildxq", "xjqtagzwv", "vqznotekjx"];

/// Sends a run that failed, and then its verdict that it passed after all, so that its summary has several versions.
fn judged_run(server: &Server, user: &str) {
    let [request, card, task, version, tag, note] = SUMMARISED_WORDS;
    server.ingest(&[
        json!({"trace_id": "tr_judged", "kind": "model", "tool": "gpt", "user_id": user, "version": version,
               "tags": [tag], "input_snapshot": [{"role": "user", "content": request}]}),
        json!({"trace_id": "tr_judged", "tool": "order.refund", "input_snapshot": {"card": card}}),
    ]);
    let mut summarised = String::new();
    for judgement in ["--failed", "--passed"] {
        server.reach(&["verdict", "tr_judged", judgement, "--note", note, "--task", task]).exits(0);
        server.get("/api/traces");
        summarised += &server.sql("SELECT * FROM traces");
    }
    assert!(SUMMARISED_WORDS.iter().all(|word| summarised.contains(word)), "{summarised}");
}
