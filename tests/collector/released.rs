//! Data that an earlier release stored opens, whole, in this one.
//!
//! Each archive holds a data folder, with the checkpoint and the public key of that day. Never make one again:
//! add another for a new format.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Run, Sandbox, Server};

fn unpacked(archive: &str) -> Sandbox {
    let (sandbox, archive) =
        (Sandbox::new(), format!("{}/tests/collector/{archive}", env!("CARGO_MANIFEST_DIR")));
    Run::of(Command::new("tar").args(["-xzf", &archive, "-C"]).arg(sandbox.path())).exits(0);
    sandbox
}

const VERIFY: [&str; 6] = ["audit", "verify", "--checkpoint", "checkpoint", "--public-key", "public-key"];

/// Opens a run of `reach demo`, in which one user was then erased, and checks what holds in every format.
fn opened_demo(archive: &str, traces: usize) -> Server {
    let server = Server::start_in(unpacked(archive), &[], &[]);
    server.settle();

    server.reach(&VERIFY).exits(0);
    assert_eq!(server.get("/api/traces")["traces"].as_array().unwrap().len(), traces);
    assert_eq!(server.get("/api/search?q=申请退款")["total"], 1);
    assert_eq!(server.get("/api/audit?user=u_117")["total"], 0, "the erased user stays erased");
    server
}

#[test]
fn a_data_folder_of_format_1_opens_answers_and_verifies() {
    let server = opened_demo("format-1.tar.gz", 10);
    let failures = crate::support::eventually("the summaries to be made again", || {
        Some(server.get("/api/failures")).filter(|failures| failures["behind"] == 0)
    });
    let grouped: u64 =
        failures["groups"].as_array().unwrap().iter().filter_map(|it| it["count"].as_u64()).sum();
    assert!(grouped > 0 && failures["failed"] == grouped, "{failures}");
    assert_eq!(server.sql("SELECT count() FROM traces FINAL WHERE NOT hidden AND empty(owner_users)"), "0\n");
    assert!(server.reach(&["keys", "list"]).exits(0).stdout.contains("support-bot"));

    let denied = server.get("/api/audit?effect=deny")["records"][0]["trace_id"].clone();
    let story = server.reach(&["replay", denied.as_str().unwrap()]).stdout;
    assert!(story.contains("wanted 500, saw 900") && story.contains("reason: Support may refund"), "{story}");

    server.ingest(&super::calls(0..10));
    server.reach(&VERIFY).exits(0);
}

/// This demo has verdicts.
#[test]
fn a_data_folder_of_format_2_opens_answers_and_verifies() {
    let server = opened_demo("format-2.tar.gz", 12);
    let approved = server.get("/api/audit?approver=you")["records"][0].take();
    assert_eq!(
        json!([approved["tool"], approved["receipt"]["recorded_by"]]),
        json!(["order.cancel", "router"])
    );
    let failed = server.get("/api/traces/tr_27825cde");
    assert_eq!(failed["verdict"]["passed"], false);
    assert!(failed["cause"]["summary"].as_str().unwrap().contains("28 Old Mill Road"), "{}", failed["cause"]);

    server.ingest(&super::calls(0..10));
    server.reach(&VERIFY).exits(0);
}

/// Events of two routers and an `ingest` key, with a bundle and a backup. The only event that shows `late-router`
/// to be a router came after the backup, and was still in the journal alone when the server was killed.
#[test]
fn format_1_tells_routers_from_other_senders_by_what_they_sent() {
    let said = |server: &Server| {
        let records = server.get("/api/audit")["records"].clone();
        let word = |record: &Value| {
            let word =
                [&record["receipt"]["recorded_by"], &record["status"], &record["approval"]["approver"]];
            (record["event_id"].as_str().unwrap().to_owned(), json!(word))
        };
        Value::from_iter(records.as_array().unwrap().iter().map(word))
    };
    let mut expected = json!({
        "paid": ["router", "success", "sam"], "denied": ["router", "error", null], "claimed": ["sender", "success", null],
        "ahead": ["sender", "success", null], "read": ["router", "success", null], "unstored": ["router", "error", null],
    });
    let server = Server::start_in(unpacked("format-1-senders.tar.gz"), &[], &[]);
    assert_eq!(said(&server), expected);
    assert_eq!(server.get("/api/audit?approver=sam")["records"][0]["claims"][0]["event_id"], "forged");
    assert_eq!(server.get("/api/traces/paid")["steps"][0]["approval"]["approver"], "sam");
    server.settle();
    assert_eq!(server.get("/api/traces")["traces"].as_array().unwrap().len(), 6);
    assert_eq!(server.get("/api/traces?since=2199-01-01")["traces"], json!([]));
    assert_eq!(server.get("/api/search?q=parcel&until=2199-01-01")["total"], 1);
    server.reach(&VERIFY).exits(0);
    server.reach(&["audit", "verify", "--bundle", "bundle.json", "--public-key", "public-key"]).exits(0);

    // Records of both formats stand in one bundle, and go in one erasure.
    server.ingest(&[json!({"trace_id": "paid", "tool": "mail"})]);
    server.reach(&["audit", "prove", "paid", "--checkpoint", "checkpoint", "-o", "both.json"]).exits(0);
    server.reach(&[&VERIFY[..], &["--bundle", "both.json"]].concat()).exits(0);
    server.reach(&["audit", "erase", "--user", "ann", "--reason", "asked", "--yes"]).exits(0);
    assert_eq!(server.sql("SELECT count() FROM actions WHERE for_user != '' OR answered_by != ''"), "0\n");
    server.reach(&VERIFY).exits(0);

    let sandbox = unpacked("format-1-senders.tar.gz");
    std::fs::remove_dir_all(sandbox.path().join("data")).unwrap();
    sandbox.reach(&["restore", "backup.tar.zst", "--data-dir", "data"]).exits(0);
    let restored = Server::start_in(sandbox, &[], &[]);
    expected.as_object_mut().unwrap().remove("unstored");
    expected["read"][0] = "sender".into();
    assert_eq!(said(&restored), expected);
    restored.reach(&VERIFY).exits(0);
}
