//! Long traces and large replies, on a server with little memory.

use reqwest::Method;
use serde_json::{Value, json};

use super::limits::{MIB, peak_memory, smallest_server};
use crate::support::{ADMIN_KEY, Reply, Sandbox, Server, eventually};

fn line_once(server: &Server, steps: usize) -> Value {
    eventually("the summary", || {
        Some(server.get("/api/traces")["traces"][0].take()).filter(|line| line["steps"] == steps)
    })
}

#[test]
fn a_long_trace_is_summarised_as_it_grows_and_after_a_restart() {
    let mut server = smallest_server();
    let step = |n: usize| json!({"trace_id": "long", "event_id": format!("e{n}"), "tool": "get", "input_snapshot": {"id": n}, "tokens": 2});
    let mail = json!({"trace_id": "long", "tool": "mail", "input_snapshot": {"to": "ann"}, "user_id": "ann"});
    let mut failed = mail.clone();
    failed["error"] = "the mailbox is full".into();
    server.ingest(&Vec::from_iter([failed].into_iter().chain((0..40_000).map(step))));
    let line = line_once(&server, 40_001);
    assert_eq!(
        json!([line["tokens"], line["user_id"], line["cause"]]),
        json!([80_000, "ann", "mail failed: the mailbox is full."])
    );

    server.ingest(&Vec::from_iter((40_000..60_000).map(step)));
    assert_eq!(line_once(&server, 60_001)["status"], "error");
    server.restart();
    server.ingest(&[mail]);
    assert_eq!(line_once(&server, 60_002)["status"], "success", "the last step makes the first good");
    assert_eq!(server.get("/api/audit?user=ann&limit=1")["total"], 60_002);
    assert!(peak_memory(&server) < 500 * MIB, "{} MiB", peak_memory(&server) / MIB);

    server.reach(&["audit", "erase", "--user", "ann", "--reason", "asked", "--yes"]).exits(0);
    assert_eq!(line_once(&server, 60_002)["user_id"], Value::Null);
    server.reach(&["audit", "verify"]).exits(0);
}

#[test]
fn large_pages_end_at_their_limit_and_a_trace_too_large_to_open_is_folded_by_the_client() {
    let server = smallest_server();
    for n in 0..11 {
        let result = format!("{n}{}", " ".repeat(10 * MIB));
        server.ingest(&[json!({"trace_id": "big", "event_id": n, "tool": "get", "output_snapshot": result})]);
    }
    let ids = |page: &Value| {
        Vec::from_iter(page["records"].as_array().unwrap().iter().map(|it| it["event_id"].to_string()))
    };
    let first = server.get("/api/audit");
    let second = server.get(&format!("/api/audit?cursor={}", first["next"].as_str().unwrap()));
    assert_eq!((ids(&first).len(), &second["next"]), (7, &Value::Null));
    assert_eq!(
        [ids(&first), ids(&second)].concat(),
        Vec::from_iter((0..11).rev().map(|n| format!("\"{n}\"")))
    );

    let refused = Reply::of(server.request(Method::GET, "/api/traces/big", ADMIN_KEY)).expect(422);
    assert!(refused["message"].as_str().unwrap().contains("memory_limit_mib"), "{refused}");
    assert!(server.reach(&["replay", "big"]).exits(0).stdout.contains("11 "));
}

#[test]
fn a_limit_that_is_too_low_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("reach.yaml", "memory_limit_mib: 200");
    let run = sandbox
        .reach(&["serve", "--listen", "127.0.0.1:0", "--grpc-listen", "off", "--data-dir", "data"])
        .exits(2);
    assert!(run.stderr.contains("at least 1024 MiB"), "{}", run.stderr);
}
