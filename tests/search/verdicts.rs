//! Verdicts, and the comparison of failed runs with those that passed.

use std::io::{BufRead, BufReader};

use reqwest::Method;
use serde_json::{Value, json};

use super::{each, listed};
use crate::support::runs::{refund, verdict};
use crate::support::{ADMIN_KEY, Reply, Run, Server, eventually};

const REQUEST: &str = "Please refund SO-7.";
const WRONG_CARD: &str = "order.refund differs from every passing run in card.";

fn judged(id: &str, minute: u32, card: &str, passed: bool, labels: &Value) -> Vec<Value> {
    [refund(id, minute, REQUEST, card, labels), vec![verdict(id, passed)]].concat()
}

fn failure_of(server: &Server, id: &str) -> Value {
    server.get(&format!("/api/traces?text={id}"))["traces"][0]["failure"].take()
}

#[test]
fn a_verdict_is_an_event_of_its_trace_and_the_latest_counts() {
    let server = Server::start();
    let (app, reader) =
        (server.add_key(&["eval", "--can", "ingest"]), server.add_key(&["eng", "--can", "read"]));
    let mut tail =
        BufReader::new(server.request(Method::GET, "/api/tail", ADMIN_KEY).send().unwrap()).lines();
    let early = json!({"trace_id": "tr_early", "passed": false, "note": "zebra", "task": "t7"});
    server.post("/v1/verdicts", &reader, &early).expect(403);
    assert_eq!(server.post("/v1/verdicts", &app, &early).expect(200)["accepted"], 1);
    assert!(tail.any(|line| line.unwrap().contains(r#""tool":"verdict""#)));
    for (refused, status, says) in [
        (json!({"trace_id": "t", "note": "?"}), 400, "`passed`"),
        (json!({"trace_id": "", "passed": true}), 400, "empty"),
        (json!({"trace_id": "t".repeat(129), "passed": true}), 400, "129 bytes"),
        (json!({"trace_id": "t", "passed": true, "note": "n".repeat(20_000)}), 400, "`note`"),
        (json!({"trace_id": "t", "pass": true}), 422, "unknown field `pass`"),
    ] {
        let reply = server.post("/v1/verdicts", &app, &refused).expect(status);
        assert!(reply["message"].as_str().unwrap().contains(says), "{reply}");
    }
    assert_eq!(listed(&server, &[]), [""; 0]);
    server.reach(&["replay", "tr_early"]).exits(1);

    // The run stands at its own time, and not at its verdict's.
    let run = |id, minute| refund(id, minute, REQUEST, "visa_11", &json!({}));
    server.ingest(&[run("tr_early", 1), run("tr_later", 2)].concat());
    assert_eq!(listed(&server, &[]), ["tr_later", "tr_early"]);
    assert_eq!(listed(&server, &[("status", "failed"), ("task", "t7")]), ["tr_early"]);
    let chain = server.get("/api/traces/tr_early");
    assert_eq!(chain["verdict"], json!({"passed": false, "score": null, "note": "zebra", "by": "eval"}));
    assert_eq!(chain["steps"].as_array().unwrap().len(), 3);

    assert!(
        server.reach(&["verdict", "tr_e", "--passed", "--note", "fine"]).exits(0).stderr.contains("tr_early")
    );
    Run::of(server.command(&app).args(["verdict", "tr_later", "--failed"])).exits(0);
    assert_eq!(listed(&server, &[("verdict", "passed")]), ["tr_early"]);
    assert_eq!(listed(&server, &[("verdict", "failed")]), ["tr_later"]);
    server.reach(&["verdict", "tr_none", "--failed"]).exits(1);
    for wrong in
        [&["tr_", "--failed"][..], &["tr_e"], &["tr_e", "--passed", "--failed"], &["tr_e", "--score", "NaN"]]
    {
        server.reach(&[&["verdict"], wrong].concat()).exits(2);
    }

    server.settle();
    assert_eq!(server.get("/api/audit")["total"], 4, "a verdict is no action");
    assert_eq!(server.get("/api/audit?kind=verdict")["total"], 3);
    assert_eq!(server.get("/api/search?q=zebra+kind:verdict")["total"], 1);
    assert!(server.get("/api/audit/export/csv?kind=verdict").to_string().contains("tr_early"));
    assert!(server.get("/api/audit/export/jsonl?kind=all").to_string().contains("zebra"));
    server.reach(&["audit", "prove", "tr_early", "-o", "proof.json"]).exits(0);
    server.reach(&["audit", "verify"]).exits(0);
}

#[test]
fn a_failed_run_is_compared_again_whenever_the_passing_runs_change() {
    let mut server = Server::start();
    let none = json!({});
    server.ingest(&judged("bad", 1, "visa_22", false, &none));
    let unexplained = failure_of(&server, "bad");
    assert!(unexplained.is_string() && unexplained != WRONG_CARD);

    server.ingest(&judged("good", 2, "visa_11", true, &none));
    assert_eq!(failure_of(&server, "bad"), WRONG_CARD);
    assert!(server.get("/api/traces/bad")["cause"]["summary"].as_str().unwrap().contains("visa_11"));

    server.reach(&["verdict", "good", "--failed"]).exits(0);
    assert_eq!(
        [failure_of(&server, "bad"), failure_of(&server, "good")],
        [unexplained.clone(), unexplained.clone()]
    );
    server.reach(&["verdict", "good", "--passed"]).exits(0);
    assert_eq!(failure_of(&server, "bad"), WRONG_CARD);
    server.reach(&["verdict", "good", "--passed", "--task", "another"]).exits(0);
    assert_eq!(failure_of(&server, "bad"), unexplained);

    server.ingest(&judged("fine", 3, "visa_33", true, &none));
    assert_eq!(failure_of(&server, "bad"), WRONG_CARD);
    server.reach(&["audit", "erase", "--trace", "fine", "--reason", "asked", "--yes"]).exits(0);
    assert_eq!(failure_of(&server, "bad"), unexplained);
    assert!(server.get("/api/traces/bad")["nearest_passing"].is_null());

    // More than one batch is left to the background, and a restart loses none of it.
    let many = (0..1200).flat_map(|n| judged(&format!("many-{n}"), n % 60, "visa_22", false, &none));
    server.ingest(&Vec::from_iter(many));
    assert_eq!(server.get("/api/failures")["groups"][0]["summary"], unexplained);
    server.ingest(&judged("late", 4, "visa_11", true, &none));
    server.get("/api/failures");
    server.restart();
    eventually("every failed run to be compared", || {
        let largest = server.get("/api/failures")["groups"][0].take();
        (largest["summary"] == WRONG_CARD && largest["count"] == 1201).then_some(())
    });
}

#[test]
fn a_large_run_keeps_its_cause_origins_and_conversation() {
    let server = Server::start();
    let request = format!("{REQUEST} {}", "Thanks. ".repeat(100));
    let mut events = refund("large", 1, &request, "visa_22", &json!({"task": "t"}));
    events.extend((0..2100).map(|n| json!({"trace_id": "large", "tool": "page.get", "input_snapshot": n})));
    events.extend([verdict("large", false)].into_iter().chain(judged(
        "good",
        2,
        "visa_11",
        true,
        &json!({"task": "t"}),
    )));
    server.ingest(&events);

    let outline = server.get("/api/traces/large");
    assert_eq!(
        (&outline["steps"][0]["deferred"], &outline["cause"]["pattern"]),
        (&json!(true), &json!(WRONG_CARD))
    );
    assert!(outline["conversation"][0]["text"].as_str().unwrap().ends_with('…'));
    let whole = server.reach(&["replay", "large", "--json"]).exits(0).json();
    assert_eq!(whole["conversation"][0]["text"].as_str().unwrap().trim(), request.trim());
    assert_eq!(each(&whole["steps"][2]["origins"], "from"), ["user", "field"]);
    for kept in ["cause", "findings", "nearest_passing"] {
        assert!(whole[kept] == outline[kept] && !whole[kept].is_null(), "{kept}");
    }
}

#[test]
fn a_pinned_key_learns_no_text_from_outside_its_pins() {
    let server = Server::start();
    let ann = json!({"user_id": "ann", "agent_id": "bot"});
    let secret = json!({"user_id": "bob", "agent_id": "zqagent", "version": "zq1", "environment": "zq2", "tags": ["zq3"], "task": "zq4"});
    let mut shared = refund("shared", 1, "zqrequest", "visa_11", &secret);
    (shared[0]["tool"], shared[2]["error"]) = ("zqmodel".into(), "zqerror".into());
    shared.push(json!({"trace_id": "shared", "tool": "look", "user_id": "ann", "agent_id": "bot"}));
    let his = judged("his", 3, "zqcard", true, &json!({"user_id": "bob"}));
    server.ingest(&[shared, judged("hers", 2, "visa_22", false, &ann), his].concat());
    assert_eq!(failure_of(&server, "hers"), WRONG_CARD);

    let key = server.add_key(&["ann", "--can", "read,ingest", "--user", "ann"]);
    let get = |path: &str| {
        let reply = Reply::of(server.request(Method::GET, path, &key)).expect(200);
        let text = reply.to_string();
        assert!(!text.contains("zq") && !text.contains(&hex::encode("zq")), "{path} leaks: {text}");
        reply
    };
    for sort in reach_schemas::traces::SortBy::NAMES {
        for reverse in [true, false] {
            assert!(get(&format!("/api/traces?sort={sort}&reverse={reverse}&limit=1"))["next"].is_string());
        }
    }
    for filter in
        ["text=zq", "text=differs", "version=zq*", "environment=zq2", "tag=*", "task=zq4", "agent=zq*"]
    {
        assert_eq!(get(&format!("/api/traces?{filter}"))["traces"], json!([]), "{filter}");
    }
    let lines = get("/api/traces")["traces"].take();
    assert_eq!(
        json!([lines[0]["request"], lines[1]["request"], lines[1]["agent_id"]]),
        json!([REQUEST, null, "bot"])
    );
    for by in reach_schemas::failures::SplitBy::NAMES {
        let failures = get(&format!("/api/failures?by={by}"));
        assert!(failures["failed"] == 2 && !failures.to_string().contains("differs"), "{failures}");
    }
    assert_eq!(get("/api/overview")["by_model"].as_array().unwrap().len(), 1);
    assert!(get("/api/chains")["chains"][0]["nearest_passing"].is_null());
    assert!(get("/api/traces/hers")["nearest_passing"].is_null());

    server.post("/v1/verdicts", &key, &json!({"trace_id": "his", "passed": false})).expect(404);

    // It is compared with the runs that it may read.
    server.ingest(&refund("own", 4, REQUEST, "visa_11", &ann));
    server.post("/v1/verdicts", &key, &json!({"trace_id": "own", "passed": true})).expect(200);
    assert_eq!(get("/api/traces/hers")["nearest_passing"], "own");
    server.reach(&["verdict", "his", "--failed"]).exits(0);
    assert_eq!(get("/api/traces?text=hers")["traces"][0]["failure"], WRONG_CARD);
}

#[test]
fn a_key_that_sees_a_whole_run_sees_its_verdict() {
    let server = Server::start();
    let of_bot = json!({"agent_id": "bot"});
    let shared = json!({"trace_id": "shared", "tool": "look", "agent_id": "other"});
    let runs = [judged("bad", 1, "visa_22", false, &of_bot), judged("good", 2, "visa_11", true, &of_bot)];
    server.ingest(&[runs.concat(), judged("shared", 3, "visa_22", false, &of_bot), vec![shared]].concat());
    let key = server.add_key(&["team", "--can", "read", "--agent", "bot"]);
    let get = |path: &str| Reply::of(server.request(Method::GET, path, &key)).expect(200);
    assert_eq!(get("/api/traces?text=bad")["traces"][0]["failure"], WRONG_CARD);
    let opened = get("/api/traces/bad");
    assert_eq!(json!([opened["verdict"]["passed"], opened["nearest_passing"]]), json!([false, "good"]));
    assert_eq!(get("/api/traces/shared")["verdict"], Value::Null);
}
