//! Three runs of one task, none with an error: a replacement is sent to the new address, or to the old one.
//!
//! They are given as events and go through the real analysis.

use reach_schemas::verdict::Verdict;
use reach_schemas::{Chain, Event};
use serde_json::{Value, json};

use super::{Driver, shop};
use crate::Options;

pub(super) const PASSED: &str = "5d1c0b7a90e24f66a1b2c3d4e5f60718";
pub(super) const FAILED: &str = "9e47aa02c3d14b58b7c6d5e4f3a29180";
pub(super) const UNJUDGED: &str = "c80f31de77b64a0c9d8e7f6a5b4c3d2e";

pub(super) async fn open(trace: Option<&str>) -> Driver {
    Driver::open(chains(), Options { trace: trace.map(Into::into), ..Options::default() }).await
}

pub(super) fn chains() -> Vec<Chain> {
    let verdict = |trace_id, passed, note: Option<&str>| {
        let verdict = Verdict { passed: Some(passed), note: note.map(Into::into), ..Verdict::default() };
        verdict.to_event(trace_id, None)
    };
    let mut events = run(PASSED, 0, "v1", "7 New Quay");
    events.extend(run(FAILED, 60_000, "v1", "28 Old Mill Road"));
    events.extend(run(UNJUDGED, 120_000, "v2", "7 New Quay"));
    events.extend([verdict(PASSED, true, None), verdict(FAILED, false, Some("the parcel came back"))]);
    reach_analysis::chains(events)
}

/// A graph around four turns of a model, the first three of which each make a call.
fn run(trace_id: &str, start_ms: i64, version: &str, shipped_to: &str) -> Vec<Event> {
    let request = "I am ana@shop.test. My keyboard came broken. Send another to my new home, 7 New Quay.";
    let heard = json!([{"role": "system", "content": "You help the shop's customers."}, {"role": "user", "content": request}]);
    let calls = [
        (
            "get_customer",
            json!({"email": "ana@shop.test"}),
            json!({"customer_id": "C-41", "address": "28 Old Mill Road"}),
        ),
        (
            "update_address",
            json!({"customer_id": "C-41", "address": "7 New Quay"}),
            json!({"customer_id": "C-41", "address": "7 New Quay"}),
        ),
        (
            "ship_replacement",
            json!({"customer_id": "C-41", "address": shipped_to}),
            json!({"shipment": "SH-6"}),
        ),
    ];
    let turn = |reply: Value, input: u64| json!({"kind": "model", "tool": "gpt-4o", "output_snapshot": reply, "tokens": {"input": input, "output": 40}});
    let mut steps = vec![json!({"kind": "span", "tool": "graph", "version": version})];
    for ((tool, args, result), input) in calls.into_iter().zip([900, 9000, 9200]) {
        steps.push(turn(
            json!({"role": "assistant", "content": "", "calls": [{"tool": tool, "args": args}]}),
            input,
        ));
        steps.push(json!({"tool": tool, "input_snapshot": args, "output_snapshot": result}));
    }
    steps.push(turn(json!({"role": "assistant", "content": "A new keyboard is on its way."}), 9300));
    steps[1]["input_snapshot"] = heard;
    let event = |(place, mut step): (i64, Value)| {
        step["trace_id"] = json!(trace_id);
        step["event_id"] = json!(format!("e{place}"));
        step["agent_id"] = json!("support-bot");
        step["time"] = json!(shop::at(start_ms + place * 100));
        step["duration_ms"] = json!(if place == 0 { 800 } else { 90 });
        step["parent_id"] = json!((place > 0).then_some("e0"));
        serde_json::from_str(&step.to_string()).unwrap()
    };
    (0..).zip(steps).map(event).collect()
}
