//! The report's account of rules, of the chosen kind of event, and of its own check.

use reach_schemas::decision::PolicySetRecord;
use serde_json::{Value, json};

use super::{refund, with};
use crate::support::{ADMIN_KEY, Server};

fn policy_set(time: &str, policies: &[(&str, u64)]) -> Value {
    let text = |name, most| {
        format!(
            "- name: {name}\n  effect: allow\n  tool: order.refund\n  conditions: {{amount_lte: {most}}}\n"
        )
    };
    let policies = policies.iter().map(|&(name, most)| (name.into(), text(name, most))).collect();
    with(json!(PolicySetRecord { hash: time.into(), policies }.to_event()), json!({"time": time}))
}

#[test]
fn the_report_says_which_rule_changed_and_how() {
    let server = Server::start();
    let sets = json!([
        policy_set("2026-01-01T00:00:00Z", &[("small", 500), ("same", 1), ("old", 2)]),
        policy_set("2026-03-01T00:00:00Z", &[("small", 3000), ("same", 1), ("new", 3)]),
        policy_set("2026-03-02T00:00:00Z", &[("small", 3000), ("same", 1), ("new", 3)]),
    ]);
    server.post("/v1/events", &server.add_key(&["router", "--can", "route"]), &sets).expect(200);

    let page = server.reach(&["audit", "report", "--since", "2026-02-01"]).exits(0).stdout;
    for words in [
        "<b>small</b> changed",
        "<del>−   conditions: {amount_lte: 500}</del>",
        "<ins>+   conditions: {amount_lte: 3000}</ins>",
        "<b>old</b> removed",
        "<b>new</b> added",
    ] {
        assert!(page.contains(words), "{words}: {page}");
    }
    assert_eq!(server.get("/api/audit/report.json?since=2026-02-01")["rule_changes"]["total"], 3);

    let with_kind = server.get("/api/audit/report.json?kind=admin&tool=reach.policy_set");
    assert_eq!([&with_kind["events"]["total"], &with_kind["total"]["actions"]], [3, 0]);
}

#[test]
fn the_newest_check_is_known_to_everyone_whatever_made_it() {
    let server = Server::start();
    server.ingest(&[refund("a", "ann", 900), refund("b", "ann", 900)]);
    let latest = || server.get("/api/audit/verification")["finished"].clone();
    assert_eq!(latest(), Value::Null);
    server.post("/api/audit/verification", ADMIN_KEY, &json!({})).expect(200);
    assert_eq!(latest()["result"]["ok"], true);

    server
        .sql("ALTER TABLE events UPDATE agent_id = 'other' WHERE event_id = 'a' SETTINGS mutations_sync = 2");
    let report = server.reach(&["audit", "report"]).exits(0).stdout;
    assert!(report.contains("FAILED") && report.matches("damaged: changed").count() == 1, "{report}");
    // A check by the command line leaves no result on the server, and hides none.
    server.reach(&["audit", "verify"]).exits(1);
    let failed = latest();
    assert_eq!(
        (&failed["result"]["ok"], &failed["result"]["findings"][0]["kind"]),
        (&json!(false), &json!("changed"))
    );
}
