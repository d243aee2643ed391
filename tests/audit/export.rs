//! Exports and the report.

use std::fs;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{HOSTILE, findings, refund, with};
use crate::support::Server;

#[test]
fn each_format_holds_the_records_that_its_manifest_counts() {
    let server = Server::start();
    let mut events: Vec<_> = (0..9000).map(|number| refund(&format!("e{number}"), "张三", 1)).collect();
    events.push(with(
        refund("odd", "12345678901234567890", 1),
        json!({"model_output": HOSTILE, "error": "长".repeat(40_000)}),
    ));
    server.ingest(&events);

    for format in ["csv", "jsonl", "xlsx", "parquet"] {
        let name = format!("out.{format}");
        let manifest = server
            .reach(&["audit", "export", "--agent", "support-bot", "-o", &name, "--json"])
            .exits(0)
            .json();
        let read = |name: &str| fs::read(server.sandbox.path().join(name)).unwrap();
        assert_eq!(
            serde_json::from_slice::<Value>(&read(&format!("{name}.manifest.json"))).unwrap(),
            manifest
        );
        assert_eq!(
            (&manifest["count"], &manifest["query"]),
            (&json!(9001), &json!({"agent": "support-bot"}))
        );
        assert_eq!(manifest["sha256"], hex::encode(Sha256::digest(read(&name))));
        server.sandbox.write("saved.checkpoint", manifest["checkpoint"].as_str().unwrap());
    }
    assert_eq!(findings(&server, &["--checkpoint", "saved.checkpoint"]), [""; 0]);

    let csv = fs::read_to_string(server.sandbox.path().join("out.csv")).unwrap();
    assert!(csv.starts_with("\u{feff}\"time\",") && csv.lines().count() == 9002);
    assert!(
        csv.contains("\"张三\"")
            && csv.contains("\"'12345678901234567890\"")
            && csv.contains(&format!("\"'{HOSTILE}\""))
    );

    let lines = server.reach(&["audit", "export", "--format", "jsonl"]).exits(0).stdout;
    let last: Value = serde_json::from_str(lines.lines().last().unwrap()).unwrap();
    assert_eq!((lines.lines().count(), &last["model_output"]), (9001, &json!(HOSTILE)));

    let parquet = hex::encode(fs::read(server.sandbox.path().join("out.parquet")).unwrap());
    assert!(parquet.starts_with(&hex::encode("PAR1")) && parquet.ends_with(&hex::encode("PAR1")));

    // The last row is unreadable, so this export fails after most of it was written.
    server.sql(
        "ALTER TABLE events UPDATE payload_seal = 'x' WHERE event_id = 'odd' SETTINGS mutations_sync = 2",
    );
    assert!(server.reach(&["audit", "export", "-o", "all.pdf"]).exits(2).stderr.contains("give --format"));
    server.reach(&["audit", "export", "-o", "broken.csv"]).exits(2);
    assert!(!server.sandbox.path().join("broken.csv").exists());
    assert_eq!(server.reach(&["audit", "export"]).exits(2).stdout, "");
}

#[test]
fn the_report_tells_the_period_and_keeps_text_as_text() {
    let server = Server::start();
    let router = server.add_key(&["router", "--can", "route"]);
    let policy = |name: &str| {
        (
            name.to_owned(),
            format!(
                "- name: {name}\n  effect: allow\n  tool: order.refund\n  conditions: {{role: support}}\n"
            ),
        )
    };
    let set = reach_schemas::decision::PolicySetRecord {
        hash: "h1".into(),
        policies: [policy("small_refunds"), policy("never_needed")].into(),
    };
    server.post("/v1/events", &router, &json!([set.to_event()])).expect(200);
    let approved =
        json!({"decision": {"effect": "approve"}, "approval": {"state": "approved", "approver": "lee"}});
    let mut events = vec![
        refund("a", "ann", 1),
        with(refund("b", HOSTILE, 900), json!({"agent_id": HOSTILE})),
        with(refund("c", "ann", 2), approved),
        with(refund("outside", "cy", 900), json!({"time": "2020-01-01T00:00:00Z"})),
    ];
    events.extend((0..8).map(|round| {
        with(
            refund("x", "ann", 3),
            json!({"trace_id": "circles", "event_id": round, "output_snapshot": "same"}),
        )
    }));
    server.post("/v1/events", &router, &events.into()).expect(200);
    server.settle();

    let page = server.reach(&["audit", "report", "--since", "2021-01-01"]).exits(0).stdout;
    let section = |title: &str| {
        page.split("<section").find(|section| section.contains(&format!("<h2>{title}"))).unwrap()
    };
    assert!(section("From").contains("<b>11</b>actions"), "{page}");
    assert!(section("Verification").contains("Verified"));
    assert!(section("Denials").contains("&lt;script&gt;") && !section("Denials").contains("SO-outside"));
    assert!(section("Dangerous").contains("approved by lee"));
    assert!(section("Changes").contains("key added") && section("Changes").contains("2 policies"));
    assert!(section("Unused").contains("never_needed") && !section("Unused").contains("small_refunds"));
    assert!(section("Runs with loops").contains("circles"));
    assert!(!page.contains("<script") && !page.contains("http://") && !page.contains("https://"));

    let report = server.reach(&["audit", "report", "--since", "2021-01-01", "--json"]).exits(0).json();
    assert_eq!(
        [&report["total"]["actions"], &report["total"]["denied"], &report["denials"]["total"]],
        [11, 1, 1]
    );
    assert_eq!(report["denials"]["rows"][0]["user_id"], HOSTILE);
    assert_eq!(
        [&report["loops"]["rows"][0]["name"], &report["unused_grants"][0]["policy"]],
        ["circles", "never_needed"]
    );
    assert_eq!(report["verification"]["ok"], true);
}
