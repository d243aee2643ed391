//! `reach backup` and `reach restore`.

use std::fs;

use super::clickhouse::ClickHouse;
use super::{assert_counted_once, calls, send};
use crate::support::{Sandbox, Server};

fn back_up(server: &Server) -> String {
    server.reach(&["backup", "--json"]).exits(0).json()["path"].as_str().unwrap().into()
}

#[test]
fn a_restored_server_has_the_events_the_keys_and_the_proof() {
    let original = Server::start();
    let key = original.add_key(&["app", "--can", "ingest"]);
    original.ingest(&calls(0..50));
    original.reach(&["audit", "erase", "--user", "u_0", "--reason", "asked", "--yes"]).exits(0);
    let checkpoint = original.reach(&["audit", "checkpoint"]).exits(0).stdout;
    let public_key = original.reach(&["audit", "pubkey"]).exits(0).stdout;
    send(&original, 50..60);
    original.post("/api/backup", &key, &().into()).expect(403);
    let backup = back_up(&original);
    send(&original, 60..70);

    let sandbox = Sandbox::new();
    let said = sandbox.reach(&["restore", &backup, "--data-dir", "data"]).exits(0).stdout;
    assert!(said.contains("Erasures") && said.contains("Idempotency keys"), "{said}");
    assert!(sandbox.reach(&["restore", &backup, "--data-dir", "data"]).exits(2).stderr.contains("not empty"));
    sandbox.write("before.txt", checkpoint);
    let restored = Server::start_in(sandbox, &[], &[]);
    let verify = ["audit", "verify", "--checkpoint", "before.txt", "--public-key", public_key.trim()];
    restored.reach(&verify).exits(0);
    assert_eq!(restored.get("/api/audit?tool=order.get")["total"], 60, "all that was acknowledged before it");
    let cited = restored.get("/api/audit?kind=admin&tool=reach.restore");
    assert_eq!(cited["records"][0]["input_snapshot"]["checkpoints"].as_array().unwrap().len(), 1, "{cited}");

    let late =
        serde_json::json!([{"trace_id": "late", "tool": "t", "user_id": "u_0", "input_snapshot": "parcel"}]);
    restored.post("/v1/events", &key, &late).expect(200);
    restored.settle();
    assert_eq!(restored.get("/api/search?q=parcel")["total"], 50, "an erased user stays erased");
    assert_eq!(restored.get("/api/traces/tr_5")["steps"].as_array().unwrap().len(), 10);
}

#[test]
fn a_backup_moves_to_another_clickhouse_but_never_in_part_or_twice() {
    let original = Server::start();
    send(&original, 0..30);
    let backup = back_up(&original);
    let clickhouse = ClickHouse::start();
    let restore = |sandbox: &Sandbox, file: &str| {
        sandbox.reach(&["restore", file, "--data-dir", "data", "--clickhouse", &clickhouse.url()])
    };

    let (sandbox, bytes) = (Sandbox::new(), fs::read(&backup).unwrap());
    sandbox.write("cut", &bytes[..bytes.len() - 2]);
    sandbox.write("empty", "");
    for file in ["cut", "empty"] {
        assert!(restore(&sandbox, file).exits(2).stderr.contains("not a whole backup"), "{file}");
    }
    restore(&sandbox, &backup).exits(0);
    assert!(restore(&Sandbox::new(), &backup).exits(2).stderr.contains("already holds"));

    let restored = Server::start_in(sandbox, &["--clickhouse", &clickhouse.url()], &[]);
    send(&restored, 30..40);
    assert_counted_once(&restored, 40);

    // A backup of a restored server carries both logs.
    let again = Sandbox::new();
    again.reach(&["restore", &back_up(&restored), "--data-dir", "data"]).exits(0);
    assert_counted_once(&Server::start_in(again, &[], &[]), 40);
}
