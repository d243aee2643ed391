//! Expiry.

use reach_journal::Journal;
use reach_ledger::{Draft, Sender, Tree};
use reach_schemas::Event;
use serde_json::json;

use super::{SUMMARISED_WORDS, findings, ids, judged_run, places_holding, refund, with};
use crate::support::{Sandbox, Server, eventually};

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

/// A data folder whose journal has ten refunds from each of two months long ago. The first is for `held`.
fn received_long_ago() -> Sandbox {
    let (sandbox, log) = (Sandbox::new(), "00000000000000aa");
    let state = json!({
        "format": 2, "id": log, "tree": Tree::default(), "last_receipt": "1970-01-01T00:00:00Z", "stored": 0,
        "store_address": null, "inherited": [],
    });
    sandbox.write("data/log/state.json", state.to_string());
    let journal = Journal::open(sandbox.path().join("data/log/journal"), Default::default()).unwrap();
    for leaf in 0..20 {
        let sent = refund(&format!("e{leaf}"), if leaf == 0 { "held" } else { "ann" }, 1);
        let received_at = format!("2025-0{}-15T00:00:00Z", 1 + leaf / 10).parse().unwrap();
        let mut bytes = Vec::new();
        Draft::new(Event::parse(&sent.to_string()).unwrap(), Sender::ingesting("app"))
            .place(log, leaf, received_at)
            .encode(&mut bytes);
        journal.append(&bytes).unwrap();
    }
    sandbox
}

#[test]
fn a_month_that_has_ended_expires_with_no_mutation_and_keeps_what_is_held() {
    let mut server = Server::start_in(received_long_ago(), &[], &[]);
    server.ingest(&[refund("new", "ann", 1)]);
    server.reach(&["audit", "hold", "add", "--user", "held", "--reason", "case 17"]).exits(0);
    server.sandbox.write("before", server.reach(&["audit", "checkpoint"]).exits(0).stdout);
    server.sandbox.write("reach.yaml", "retention: {records: 30d}\n");
    server.restart();
    eventually("records to expire", || {
        (server.sql("SELECT count() FROM expired_leaves") == "19\n").then_some(())
    });
    eventually("the expiry to end", || (server.get("/api/audit/removals")["unfinished"] == 0).then_some(()));

    assert_eq!(ids(&server, &[]), ["e0", "new"]);
    assert_eq!(
        server.sql("SELECT count() FROM system.mutations WHERE table = 'events' AND command LIKE '%DELETE%'"),
        "0\n"
    );
    assert_eq!(server.sql("SELECT count() FROM system.tables WHERE name = 'events_kept'"), "0\n");
    assert_eq!(places_holding(&server, "SO-e7"), [""; 0]);
    assert_eq!(findings(&server, &["--checkpoint", "before"]), [""; 0]);
}
