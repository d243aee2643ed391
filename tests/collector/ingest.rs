//! `POST /v1/events`.

use std::io::Write;

use reqwest::Method;
use serde_json::{Value, json};

use super::{assert_counted_once, calls, journal_segments, post_raw, send};
use crate::support::{ADMIN_KEY, Reply, Server};

#[test]
fn bad_lines_are_named_and_the_rest_is_kept() {
    let server = Server::start();
    let lines = "\u{feff}{\"trace_id\":\"a\",\"tool\":\"one\"}\r\n\r\nnot json\r\n{\"trace_id\":\"a\"}\r\n{\"trace_id\":\"a\",\"tool\":\"two\"}";
    let reply = post_raw(&server, [lines.as_bytes(), b"\n\xff\xfe\n"].concat()).expect(200);
    let rejected: Vec<_> = reply["rejected"].as_array().unwrap().iter().map(|line| &line["line"]).collect();
    assert_eq!((&reply["accepted"], json!(rejected)), (&json!(2), json!([3, 4, 6])), "{reply}");
    assert!(reply["rejected"][1]["error"].as_str().unwrap().contains("`tool` is missing"));

    let flood = post_raw(&server, "x\n".repeat(10_005)).expect(200);
    assert_eq!(
        (flood["rejected"].as_array().unwrap().len(), &flood["rejected_unlisted"]),
        (10_000, &json!(5))
    );

    let mut members = Vec::new();
    for call in calls(0..2) {
        let mut member = flate2::write::GzEncoder::new(&mut members, Default::default());
        writeln!(member, "{call}").unwrap();
    }
    let request = server.request(Method::POST, "/v1/events", ADMIN_KEY).header("content-encoding", "gzip");
    assert_eq!(Reply::of(request.body(members)).expect(200)["accepted"], 2);
    assert_eq!(server.settle(), 4);
}

#[test]
fn a_key_sends_only_what_it_may() {
    let server = Server::start();
    let event = |kind: &str, tool: &str| json!({"trace_id": "a", "kind": kind, "tool": tool});
    let events = json!([
        event("call", "pay"),
        event("started", "pay"),
        event("approval", "pay"),
        event("admin", "reach.policies"),
        event("admin", "reach.erasure")
    ]);
    assert_eq!(server.post("/v1/events", "wrong", &events).expect(401)["code"], "unauthorized");
    server.post("/v1/events", &server.add_key(&["reader", "--can", "read"]), &events).expect(403);
    for (can, accepted) in [("ingest", 1), ("admin", 1), ("route", 4)] {
        let key = server.add_key(&[&format!("can-{can}"), "--can", can]);
        assert_eq!(server.post("/v1/events", &key, &events).expect(200)["accepted"], accepted, "{can}");
    }
    server.settle();
    assert_eq!(server.sql("SELECT count() FROM reach.events WHERE tool = 'reach.key_added'"), "4\n");
}

#[test]
fn a_resend_changes_nothing_even_after_a_crash_and_a_conflict_is_kept() {
    let mut server = Server::start();
    assert_eq!(send(&server, 0..20)["accepted"], 20);
    assert_eq!(send(&server, 10..30), json!({"accepted": 10, "duplicates": 10, "rejected": []}));
    // These will have left the journal, so only ClickHouse can recall them.
    server.settle();
    server.signal(rustix::process::Signal::TERM);
    server.restart();
    send(&server, 30..40);
    server.restart();
    assert_eq!(send(&server, 0..40)["duplicates"], 40);
    assert_counted_once(&server, 40);

    let mut changed = calls(0..1);
    changed[0]["output_snapshot"] = "lost".into();
    assert_eq!(server.ingest(&changed)["accepted"], 1);
    assert_eq!(server.sql("SELECT count() FROM reach.events WHERE event_id = 'e0'"), "2\n");
}

#[test]
fn an_import_can_be_replayed_and_searched_after_a_kill() {
    let mut server = Server::start();
    let mut events = calls(0..30);
    events[12]["output_snapshot"] = "请帮我申请退款".into();
    server.sandbox.write("run.jsonl", events.iter().map(|event| format!("{event}\n")).collect::<String>());
    server.reach(&["import", "run.jsonl"]).exits(0);
    server.restart();
    assert_eq!(server.settle(), 30);
    let chain = server.reach(&["replay", "tr_1", "--json"]).json();
    assert_eq!(chain["steps"].as_array().unwrap().len(), 10);
    for (word, total) in [("退款", 1), ("shipped", 29)] {
        assert_eq!(server.reach(&["search", word, "--json"]).exits(0).json()["total"], total, "{word}");
    }
}

#[test]
fn a_secret_never_reaches_the_journal() {
    let server = Server::start();
    let arguments = json!({"password": "correct-horse", "note": format!("use {ADMIN_KEY}"), "order": "SO-7"});
    server
        .post(
            "/v1/events",
            ADMIN_KEY,
            &json!([{"trace_id": "a", "tool": "login", "input_snapshot": arguments}]),
        )
        .expect(200);
    let journal = std::fs::read(&journal_segments(&server)[0]).unwrap();
    let journal = String::from_utf8_lossy(&journal);
    assert!(journal.contains("SO-7") && !journal.contains("correct-horse") && !journal.contains(ADMIN_KEY));
}

#[test]
fn single_events_are_batched_and_no_time_wedges_the_store() {
    let server = Server::start();
    let began = std::time::Instant::now();
    for number in 0..300 {
        send(&server, number..number + 1);
    }
    let years = [1, 1969, 2262, 9998].into_iter().chain(1970..=2200);
    let dated: Vec<Value> = years
        .map(|year| json!({"trace_id": "t", "tool": "t", "time": format!("{year:04}-01-01T00:00:00Z")}))
        .collect();
    assert_eq!(server.ingest(&dated)["accepted"], 235);
    assert_eq!(server.sql("SELECT count(), uniqExact(leaf) FROM reach.events"), "535\t535\n");

    // Each insert takes one block number. However slow the machine, there are only a few a second.
    let inserts = server.sql("SELECT max(max_block_number) FROM system.parts WHERE table = 'events'");
    assert!(inserts.trim().parse::<f64>().unwrap() <= 5.0 * began.elapsed().as_secs_f64() + 2.0, "{inserts}");
    server.reach(&["audit", "verify"]).exits(0);
}
