//! Data that an earlier release stored opens, whole, in this one.
//!
//! Each archive holds the data folder of a run of `reach demo` in which one user was then erased, with the
//! checkpoint and the public key of that day. Never make one again: add another for a new format.

use std::process::Command;

use crate::support::{Run, Sandbox, Server};

#[test]
fn a_data_folder_of_format_1_opens_answers_and_verifies() {
    let sandbox = Sandbox::new();
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/collector/format-1.tar.gz");
    Run::of(Command::new("tar").args(["-xzf", archive, "-C"]).arg(sandbox.path())).exits(0);
    let server = Server::start_in(sandbox, &[], &[]);
    server.settle();

    server.reach(&["audit", "verify", "--checkpoint", "checkpoint", "--public-key", "public-key"]).exits(0);
    assert_eq!(server.get("/api/traces")["traces"].as_array().unwrap().len(), 10);
    assert_eq!(server.get("/api/search?q=申请退款")["total"], 1);
    assert_eq!(server.get("/api/audit?user=u_117")["total"], 0, "the erased user stays erased");
    assert!(server.reach(&["keys", "list"]).exits(0).stdout.contains("support-bot"));

    let denied = server.get("/api/audit?effect=deny")["records"][0]["trace_id"].clone();
    let story = server.reach(&["replay", denied.as_str().unwrap()]).stdout;
    assert!(story.contains("wanted 500, saw 900") && story.contains("reason: Support may refund"), "{story}");

    server.ingest(&super::calls(0..10));
    server.reach(&["audit", "verify", "--checkpoint", "checkpoint", "--public-key", "public-key"]).exits(0);
}
