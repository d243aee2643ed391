//! One write, with the router killed at each border between the pipeline's stages.

use serde_json::{Value, json};

use super::client::{CURRENT, Client, event, file, runs, shop, text};
use crate::support::eventually;

/// Each fail point, the runs of the tool before and after the call is sent again, and the code that it ends with.
const BORDERS: [(&str, [usize; 2], &str); 8] = [
    ("decided", [0, 1], "ok"),
    ("claimed", [0, 0], "outcome_unknown"),
    ("guarded", [0, 0], "outcome_unknown"),
    ("approved", [0, 0], "outcome_unknown"),
    ("announced", [0, 0], "outcome_unknown"),
    ("executed", [1, 1], "outcome_unknown"),
    ("stored", [1, 1], "ok"),
    ("recorded", [1, 1], "ok"),
];

fn crash_at(point: &str, [runs_before, runs_after]: [usize; 2], code: &str) {
    let sandbox = shop();
    let refund =
        json!({"name": "order__refund", "arguments": {"amount": 1}, "_meta": {"idempotency_key": "k"}});
    let mut doomed =
        Client::open(Client::command(&sandbox).env("REACH_FAIL_POINT", point), CURRENT, json!({}));
    doomed.send("tools/call", refund.clone());
    assert!(!eventually("the crash", || doomed.process.try_wait().unwrap()).success(), "{point}");
    assert_eq!(runs(&sandbox), runs_before, "{point}");

    let mut client = Client::start(&sandbox, CURRENT);
    let reply = client.ask("tools/call", refund);
    let told = if reply["isError"] == true { text(&reply).split(':').next().unwrap() } else { "ok" };
    assert_eq!((told, runs(&sandbox)), (code, runs_after), "{point}");
    let ending = event(&sandbox, |event| {
        event["action_id"] == reply["_meta"]["reach/action_id"] && event["kind"] == "call"
    });
    assert_eq!(ending["code"], code, "{point}: the record agrees with the reply");
    client.close();

    let events = file(&sandbox, "events.jsonl");
    let started =
        events.lines().flat_map(serde_json::from_str::<Value>).find(|event| event["kind"] == "started");
    assert!(started.is_none_or(|started| started["time"] == ending["time"]), "{point}");
}

#[test]
fn a_crash_at_any_border_neither_repeats_a_write_nor_loses_its_ending() {
    std::thread::scope(|scope| {
        for (point, runs, code) in BORDERS {
            scope.spawn(move || crash_at(point, runs, code));
        }
    });
}
