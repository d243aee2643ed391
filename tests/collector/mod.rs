//! The collector: what it takes, what it refuses, and what it never loses.

mod backup;
mod clickhouse;
mod cluster;
mod erasing;
mod faults;
mod ingest;
mod limits;
mod memory;
mod operation;
mod outages;
mod released;
mod starting;

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{ADMIN_KEY, Reply, Server};

/// Calls with these numbers as ids, ten to a trace, each with the word `parcel` and seven tokens.
fn calls(numbers: Range<u64>) -> Vec<Value> {
    let call = |number: u64| {
        json!({
            "trace_id": format!("tr_{}", number / 10), "event_id": format!("e{number}"), "tool": "order.get",
            "user_id": format!("u_{}", number / 10), "tokens": 7,
            "input_snapshot": {"order": number}, "output_snapshot": format!("parcel {number} has shipped"),
        })
    };
    numbers.map(call).collect()
}

/// Sends calls without waiting for the followers.
#[track_caller]
fn send(server: &Server, numbers: Range<u64>) -> Value {
    server.post("/v1/events", ADMIN_KEY, &calls(numbers).into()).expect(200)
}

fn post_raw(server: &Server, body: impl Into<Vec<u8>>) -> Reply {
    Reply::of(server.request(Method::POST, "/v1/events", ADMIN_KEY).body(body.into()))
}

/// A `GET` with a key that the server does not know.
fn get_open(server: &Server, path: &str) -> Reply {
    Reply::of(server.request(Method::GET, path, "no-key"))
}

/// Checks that search, audit and the ledger each hold `count` of [`calls`], and so each of them once.
#[track_caller]
fn assert_counted_once(server: &Server, count: u64) {
    server.settle();
    assert_eq!(server.get("/api/search?q=parcel")["total"], count, "search");
    assert_eq!(server.get("/api/audit?tool=order.get&limit=1")["total"], count, "audit");
    server.reach(&["audit", "verify"]).exits(0);
}

fn journal_segments(server: &Server) -> Vec<PathBuf> {
    let entries = fs::read_dir(server.data_dir().join("log/journal")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let mut segments: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|end| end == "journal")).collect();
    segments.sort();
    segments
}

/// The server's child process, unless it is between two.
fn engine_pid(server: &Server) -> Option<rustix::process::Pid> {
    let threads = fs::read_dir(format!("/proc/{}/task", server.pid())).ok()?.flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    rustix::process::Pid::from_raw(children.split_whitespace().next()?.parse().ok()?)
}
