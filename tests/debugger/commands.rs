//! `replay`, `traces`, `search` and `diff` in a pipe.

use serde_json::{Value, json};

use super::{folder, refunds};
use crate::support::{Run, Server};

const NEAREST_MISS: &str = "Nearest miss: small_refunds (allow)\n    ✗ amount_lte: wanted 500, saw 900";

/// What a file and a server must both answer.
fn answers_every_command(reach: impl Fn(&[&str]) -> Run) {
    let story = reach(&["replay", "tr_d"]).exits(0).stdout;
    assert!(story.contains("Cause (step 1)") && story.contains(NEAREST_MISS), "{story}");
    assert!(story.contains("␛[2J") && !story.contains('\x1b'), "{story}");
    let chain = reach(&["replay", "tr_denied", "--json"]).exits(0).json();
    assert_eq!((&chain["status"], &chain["cause"]["step"]), (&json!("error"), &json!(1)));

    assert!(reach(&["replay", "nope"]).exits(1).stderr.contains("reach traces"));
    let ambiguous = reach(&["replay", "tr_"]).exits(2).stderr;
    assert!(ambiguous.contains("tr_good") && ambiguous.contains("tr_denied"), "{ambiguous}");
    assert_eq!(
        trace_ids(&reach(&["replay", "--session", "s_9", "--json"]).exits(0)),
        ["tr_good", "tr_denied"]
    );
    reach(&["replay", "--session", "s_0"]).exits(1);

    let failed = reach(&["traces", "--status", "error"]).exits(0).stdout;
    assert!(failed.contains("tr_denied") && !failed.contains("tr_good"), "{failed}");
    let newest = reach(&["traces", "--limit", "1", "--json"]).exits(0).json();
    let older = reach(&["traces", "--json", "--cursor", newest["next"].as_str().unwrap()]).exits(0).json();
    assert_eq!([&newest["traces"][0]["trace_id"], &older["traces"][0]["trace_id"]], ["tr_denied", "tr_good"]);

    assert_eq!(reach(&["search", "退款", "--json"]).exits(0).json()["total"], 2);
    assert!(reach(&["search", "退款"]).exits(0).stdout.contains("请帮我申请退款"));
    reach(&["search", "absent"]).exits(1);

    let diff = reach(&["diff", "tr_denied"]).exits(0).stdout;
    assert!(diff.contains("+ tr_good") && diff.contains("- 900") && diff.contains("+ 120"), "{diff}");
    assert_eq!(reach(&["diff", "tr_denied", "tr_good", "--json"]).exits(0).json()["first"], 1);
}

fn trace_ids(run: &Run) -> Vec<Value> {
    run.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["trace_id"].take()).collect()
}

#[test]
fn a_file_answers_every_command() {
    let folder = folder();
    answers_every_command(|args| folder.reach(&[args, &["--file", "run.jsonl"]].concat()));
    assert_eq!(
        trace_ids(&folder.reach(&["replay", "--file", "run.jsonl", "--json"]).exits(0)),
        ["tr_good", "tr_denied"]
    );
}

#[test]
fn a_server_answers_every_command_and_exports_a_trace_whole() {
    let server = Server::start();
    server.reach(&["replay"]).exits(1);
    server.ingest(&refunds());
    answers_every_command(|args| server.reach(args));

    let page = |n| json!({"trace_id": "tr_large", "tool": "page.get", "input_snapshot": n, "output_snapshot": format!("{n} {}", "x".repeat(2_000_000))});
    server.ingest(&(0..6).map(page).collect::<Vec<_>>());
    server.reach(&["replay", "tr_large", "--export", "bug.json"]).exits(0);
    let exported = server.sandbox.reach(&["replay", "--file", "bug.json", "--json"]).exits(0).json();
    assert_eq!(exported["steps"][5]["result"].as_str().unwrap().len(), 2_000_002);
    assert!(exported == server.reach(&["replay", "tr_large", "--json"]).exits(0).json());
    assert!(
        server.reach(&["replay", "tr_good", "--export", "bug.json"]).exits(2).stderr.contains("another name")
    );
}

#[test]
fn what_if_names_the_steps_that_change() {
    let folder = folder();
    let args = ["replay", "tr_denied", "--file", "run.jsonl", "--config-dir", "."];
    let story = folder.reach(&args).exits(0).stdout;
    assert!(
        story.contains("change 1 step.\nStep 1: order.refund (was deny)\n  Allowed by small_refunds"),
        "{story}"
    );
    let chain = folder.reach(&[&args[..], &["--json"]].concat()).exits(0).json();
    assert_eq!(chain["what_if"]["1"]["decision"]["effect"], "allow");
}

#[test]
fn an_unreadable_file_says_what_to_do_and_a_damaged_one_what_was_left_out() {
    let folder = folder();
    folder.write("notes.txt", "not a trace\n");
    folder.write("empty.jsonl", "");
    for name in ["missing.jsonl", "notes.txt", "empty.jsonl"] {
        let refusal = folder.reach(&["replay", "--file", name]).exits(2).stderr;
        assert!(refusal.contains(name) && refusal.contains("--file takes"), "{refusal}");
    }
    folder.write("damaged.jsonl", format!("{}\n{{oops\n{}\n", refunds()[0], refunds()[1]));
    let replay = folder.reach(&["replay", "--file", "damaged.jsonl"]).exits(0);
    assert!(replay.stderr.contains("line 2") && replay.stdout.contains("2 steps"), "{replay:?}");
    assert!(folder.reach(&["tui", "--file", "run.jsonl"]).exits(2).stderr.contains("needs a terminal"));
}
