//! Long traces and large replies, on a server with little memory.

use std::io::{BufRead, BufReader};

use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};

use super::limits::{MIB, peak_memory, smallest_server};
use crate::support::{ADMIN_KEY, Reply, Sandbox, Server, eventually};

fn line_once(server: &Server, steps: usize) -> Value {
    eventually("the summary", || {
        Some(server.get("/api/traces")["traces"][0].take()).filter(|line| line["steps"] == steps)
    })
}

/// A merge of large rows may take the memory that a query needs, for a moment.
fn once_there_is_room<T>(server: &Server, path: &str, read: impl Fn(Response) -> Option<T>) -> T {
    eventually(path, || {
        let reply = server.request(Method::GET, path, ADMIN_KEY).send().unwrap();
        Some(reply).filter(|reply| reply.status() != 503).and_then(&read)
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
    line_once(&server, 11);
    let page = |path: &str| {
        once_there_is_room(&server, path, |reply| {
            serde_json::from_reader::<_, Value>(BufReader::new(reply)).ok()
        })
    };
    let first = page("/api/audit");
    let second = page(&format!("/api/audit?cursor={}", first["next"].as_str().unwrap()));
    assert_eq!((ids(&first).len(), &second["next"]), (7, &Value::Null));
    assert_eq!(
        [ids(&first), ids(&second)].concat(),
        Vec::from_iter((0..11).rev().map(|n| format!("\"{n}\"")))
    );

    let refused = Reply::of(server.request(Method::GET, "/api/traces/big", ADMIN_KEY)).expect(422);
    assert!(refused["message"].as_str().unwrap().contains("memory_limit_mib"), "{refused}");
    assert!(server.reach(&["replay", "big"]).exits(0).stdout.contains("11 steps"));
}

#[test]
fn a_trace_larger_than_the_memory_of_clickhouse_is_summarised_and_read_in_order() {
    let server = smallest_server();
    for n in 0..45 {
        let result = format!("{n}{}", " ".repeat(8 * MIB));
        server
            .ingest(&[json!({"trace_id": "huge", "event_id": n, "tool": "get", "output_snapshot": result})]);
    }
    line_once(&server, 45);
    let id = |line: String| serde_json::from_str::<Value>(&line).unwrap()["event_id"].take();
    let ids: Vec<Value> = once_there_is_room(&server, "/api/traces/huge/events", |reply| {
        BufReader::new(reply).lines().map(|line| line.ok().map(id)).collect()
    });
    assert_eq!(ids, Vec::from_iter((0..45).map(|n| n.to_string())));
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
