//! What is said when a query finds nothing.

use serde_json::{Value, json};

use super::{refund, with};
use crate::support::{Run, Server};

#[test]
fn an_empty_answer_names_its_cause_and_a_query_that_finds_records() {
    let server = Server::start();
    assert_eq!(server.get("/api/audit")["hints"][0]["message"], "There are no actions at all.");
    let turn = json!({"trace_id": "tr_m", "kind": "model", "tool": "gpt", "agent_id": "planner"});
    server.ingest(&[
        refund("7731", "u_204", 120),
        with(refund("8", "u_310", 900), json!({"tool": "order.get"})),
        turn,
    ]);

    let cases = [
        (
            "since=2026-03-31&until=2026-03-01",
            "ends before it begins",
            json!({"since": "2026-03-01", "until": "2026-03-31"}),
        ),
        ("tool=refund", r#"Did you mean "order.refund"?"#, json!({"tool": "order.refund"})),
        ("tool=order.refnud", "1 record matches", json!({"tool": "order.refund"})),
        ("user=U_204", r#"No record has the user "U_204""#, json!({"user": "u_204"})),
        ("user=U_204&tool=refund", "1 record matches", json!({"user": "u_204", "tool": "order.refund"})),
        ("q=SO-77", "whole words", json!({"q": "SO-77*"})),
        ("q=731", "whole words", json!({"q": null, "where": "args~\"731\""})),
        ("user=u_204&since=2026-04-01", "Outside this period, 1 record", json!({"since": null})),
        ("where=args.amount>5000", "Without the condition", json!({"where": null})),
        ("user=u_204&effect=deny", "Without the user", json!({"user": null})),
        ("agent=planner", "Among model turns", json!({"kind": "model"})),
        ("user=somebody-else", "It must match exactly", json!({})),
    ];
    for (query, words, change) in cases {
        let page = server.get(&format!("/api/audit?{query}"));
        let hints = page["hints"].as_array().unwrap();
        let hint = hints.iter().find(|hint| hint["message"].as_str().unwrap().contains(words));
        assert_eq!(
            (&page["total"], hint.map(|hint| &hint["change"])),
            (&json!(0), Some(&change)),
            "{query}: {page}"
        );
    }
    assert_eq!(server.get("/api/audit?user=u_204")["hints"], Value::Null);

    for command in [&["query"][..], &["query", "--group-by", "day"], &["export", "-o", "none.csv"]] {
        let run = server.reach(&[&["audit"], command, &["--tool", "refund"]].concat()).exits(0);
        assert!(run.stderr.contains("Try it with --tool order.refund"), "{run:?}");
    }
    assert!(server.reach(&["audit", "report", "--tool", "refund"]).exits(0).stdout.contains("Did you mean"));
}

#[test]
fn a_pinned_key_is_told_of_no_record_beyond_its_pins() {
    let server = Server::start();
    server.ingest(&[refund("a", "ann", 1), with(refund("b", "bernard", 1), json!({"tool": "payroll.read"}))]);
    let key = server.add_key(&["hers", "--can", "audit", "--user", "ann"]);
    for filter in [["--user", "BERNARD"], ["--user", "bern"], ["--tool", "payroll"]] {
        let run = Run::of(server.command(&key).args(["audit", "query"]).args(filter)).exits(0);
        assert!(run.stderr.contains("This key is pinned") && !run.stderr.contains("Did you mean"), "{run:?}");
    }
}
