//! Expiry.

use serde_json::json;

use super::{SUMMARISED_WORDS, findings, ids, judged_run, places_holding, refund, with};
use crate::support::{Server, eventually};

#[test]
fn payloads_and_records_expire_apart_and_the_log_still_verifies() {
    let mut server = Server::start();
    let numbered =
        |seq: u64, user| with(refund(&format!("e{seq}"), user, 1), json!({"source_id": "r", "seq": seq}));
    server.ingest(&[numbered(0, "ann"), numbered(1, "held"), numbered(2, "ann"), numbered(3, "ann")]);
    server.reach(&["audit", "hold", "add", "--user", "held", "--reason", "case 17"]).exits(0);
    server.sandbox.write("before", server.reach(&["audit", "checkpoint"]).exits(0).stdout);
    let key = server.reach(&["audit", "pubkey"]).exits(0).stdout;

    server.sandbox.write("reach.yaml", "retention: {payloads: 1s, records: 7y}\n");
    server.restart();
    eventually("payloads to expire", || (server.get("/api/search?q=SO-e3")["total"] == 0).then_some(()));
    assert_eq!(ids(&server, &["--where", "args.amount=1"]), ["e1"]);
    assert_eq!(ids(&server, &["--user", "ann", "--effect", "allow"]), ["e0", "e2", "e3"]);
    assert_eq!(findings(&server, &["--checkpoint", "before"]), [""; 0]);

    server.sandbox.write("reach.yaml", "retention: {records: 1s}\n");
    server.restart();
    eventually("records to expire", || {
        (server.get("/api/traces")["traces"].as_array()?.len() == 1).then_some(())
    });
    eventually("the expiry to end", || (server.get("/api/audit/removals")["unfinished"] == 0).then_some(()));
    assert_eq!(ids(&server, &[]), ["e1"]);
    assert_eq!(findings(&server, &["--checkpoint", "before"]), [""; 0]);
    server.reach(&["audit", "prove", "tr_e1", "-o", "held.json"]).exits(0);
    assert_eq!(findings(&server, &["--bundle", "held.json", "--public-key", &key]), [""; 0]);

    // An expiry excuses the leaves that it names, and no others.
    server.sql("INSERT INTO expired_leaves SELECT log, leaf, hash FROM events WHERE event_id = 'e1'");
    server.sql("ALTER TABLE events DELETE WHERE event_id = 'e1' SETTINGS mutations_sync = 2");
    assert_eq!(findings(&server, &[]), ["deleted"]);
}

#[test]
fn expiry_takes_the_words_of_payloads_from_summaries() {
    for retention in ["payloads", "records"] {
        let mut server = Server::start();
        judged_run(&server, "ann");
        server.sandbox.write("reach.yaml", format!("retention: {{{retention}: 1s}}\n"));
        server.restart();
        for word in SUMMARISED_WORDS {
            eventually(word, || places_holding(&server, word).is_empty().then_some(()));
        }
    }
}

#[test]
fn a_hold_on_an_approver_keeps_the_records_that_name_them() {
    let mut server = Server::start();
    let approval = json!({"approval": {"state": "approved", "approver": "sam"}});
    let router = server.add_key(&["router", "--can", "route"]);
    server
        .post("/v1/events", &router, &json!([with(refund("a", "ann", 1), approval), refund("b", "ann", 1)]))
        .expect(200);
    server.reach(&["audit", "hold", "add", "--user", "sam", "--reason", "case 17"]).exits(0);
    server.sandbox.write("reach.yaml", "retention: {records: 1s, payloads: 1s}\n");
    server.restart();
    let left = "SELECT event_id, approver, payload FROM events WHERE tool = 'order.refund'";
    eventually("the rest to expire", || (server.sql(left) == "a\tsam\t\n").then_some(()));
}
