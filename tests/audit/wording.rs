//! Approvals and claims read the same in text, on the page, in a spreadsheet and in the report.

use serde_json::{Value, json};

use super::{refund, with};
use crate::support::{ADMIN_KEY, Server};

/// A refund that needed approval, as a router records it.
fn large_refund(action: &str, fields: Value) -> Value {
    let decided =
        json!({"action_id": action, "allowed": true, "status": "success", "decision": {"effect": "approve"}});
    with(with(refund(action, "ann", 3000), decided), fields)
}

/// What `audit query`, the page, the spreadsheet, the report and `replay` say of one trace.
fn accounts(server: &Server, trace: &str) -> [String; 5] {
    let audit = |command| server.reach(&["audit", command, "--trace", trace]).exits(0).stdout;
    [
        audit("query"),
        server.get(&format!("/api/audit?trace={trace}"))["records"][0]["in_words"].to_string(),
        audit("export"),
        audit("report"),
        server.reach(&["replay", trace]).exits(0).stdout,
    ]
}

fn send(server: &Server, key: &str, events: &[Value]) {
    assert_eq!(server.post("/v1/events", key, &events.into()).expect(200)["accepted"], events.len());
    server.settle();
}

#[test]
fn an_approver_is_credited_only_with_the_call_that_they_saw() {
    let server = Server::start();
    let reason = format!("{}and that is all", "the lamp arrived broken, ".repeat(20));
    let approval = json!({"state": "approved", "approver": "sam", "reason": reason});
    let extended = with(approval.clone(), json!({"extended_from": "seen"}));
    let events = [
        large_refund("seen", json!({"approval": approval})),
        large_refund("covered", json!({"approval": extended})),
        large_refund("again", json!({"replay_of": "seen"})),
    ];
    send(&server, &server.add_key(&["router", "--can", "route"]), &events);

    let [text, page, sheet, report, _] = accounts(&server, "tr_seen");
    for account in [text, page, report] {
        assert!(account.contains(&format!("approved by sam: {reason}")), "{account}");
    }
    assert!(sheet.contains(&format!(r#""approved","sam","{reason}""#)), "{sheet}");
    for account in accounts(&server, "tr_covered") {
        assert!(account.contains("covered by sam's approval of seen"), "{account}");
        assert!(!account.contains("approved") && !account.contains("lamp"), "{account}");
    }
    for account in accounts(&server, "tr_again") {
        assert!(
            account.contains("replay") && !account.to_lowercase().contains("needs approval"),
            "{account}"
        );
    }
}

#[test]
fn a_denial_shows_its_nearest_miss() {
    let server = Server::start();
    let check = json!({"condition": "amount_lte", "wanted": 500, "seen": 3000, "passed": false});
    let decision =
        json!({"effect": "deny", "considered": [{"policy": "small", "effect": "allow", "checks": [check]}]});
    let denial = with(refund("no", "ann", 3000), json!({"reach_policy": null, "decision": decision}));
    send(&server, &server.add_key(&["router", "--can", "route"]), &[denial]);

    let [text, page, _, report, replay] = accounts(&server, "tr_no");
    for account in [text, replay] {
        assert!(account.contains("Nearest miss: small (allow)"), "{account}");
        assert!(account.contains("✗ amount_lte: wanted 500, saw 3000"), "{account}");
    }
    let step = server.get("/api/audit/chain/0?trace=tr_no")["extra"]["in_words"].to_string();
    for account in [page, report, step] {
        assert!(account.contains("Nearest miss") && account.contains("amount_lte"), "{account}");
    }
}

#[test]
fn a_senders_claim_is_set_apart_and_names_its_key() {
    let server = Server::start();
    let (router, app) =
        (server.add_key(&["router", "--can", "route"]), server.add_key(&["app", "--can", "ingest"]));
    let approved_by = |name| json!({"approval": {"state": "approved", "approver": name}});
    let rival = json!({"event_id": "rival", "status": "error", "error": "it never ran"});
    send(&server, &app, &[large_refund("forged", approved_by("sam")), large_refund("real", rival)]);
    send(&server, &router, &[large_refund("real", approved_by("lee"))]);

    let [text, page, sheet, report, replay] = accounts(&server, "tr_forged");
    for account in [&text, &page, &sheet, &report] {
        assert!(account.contains("Only a claim of the key app"), "{account}");
    }
    for account in [&text, &page, &sheet, &report, &replay] {
        assert!(account.contains("No router recorded the approval that the key app claims"), "{account}");
        assert_eq!(
            account.matches("approved").count(),
            account.matches("claims: approved by sam").count(),
            "{account}"
        );
    }
    for account in accounts(&server, "tr_real") {
        assert!(account.contains("lee") && account.contains("Another claim, by the key app"), "{account}");
        assert!(account.contains("it never ran") && !account.contains("Only a claim"), "{account}");
    }
    let report = server.get("/api/audit/report.json");
    assert_eq!([&report["total"]["actions"], &report["only_claimed"]], [2, 1]);
    assert_eq!([&report["by_policy"]["total"], &report["by_policy"]["rows"][0]["actions"]], [1, 1]);
}

#[test]
fn an_event_from_the_future_is_marked() {
    let server = Server::start();
    server.ingest(&[with(refund("soon", "ann", 900), json!({"time": "2200-01-01T00:00:00Z"}))]);
    let [text, page, sheet, report, _] = accounts(&server, "tr_soon");
    for account in [text, page, sheet, report] {
        assert!(account.contains("2200-01-01") && account.contains("dated ahead; received 20"), "{account}");
    }
}

#[test]
fn an_approval_still_reads_rightly_after_the_customer_is_erased() {
    let server = Server::start();
    let approval = json!({"state": "approved", "approver": "sam", "reason": "her lamp broke"});
    let extended = with(approval.clone(), json!({"extended_from": "seen"}));
    let events = [
        large_refund("seen", json!({"approval": approval})),
        large_refund("covered", json!({"approval": extended})),
    ];
    send(&server, &server.add_key(&["router", "--can", "route"]), &events);
    server
        .post("/api/audit/erasures", ADMIN_KEY, &json!({"subject": {"user": "ann"}, "reason": "ticket 1"}))
        .expect(200);

    for (trace, words) in
        [("tr_seen", "approved by sam"), ("tr_covered", "covered by sam's approval of seen")]
    {
        let [text, page, _, report, replay] = accounts(&server, trace);
        for account in [text, page, report, replay] {
            assert!(account.contains(words) && !account.contains("lamp"), "{account}");
        }
    }
}
