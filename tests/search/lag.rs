//! An answer is complete, or says that it is not.

use reqwest::Method;
use serde_json::json;

use super::listed;
use crate::support::{ADMIN_KEY, Reply, Server, eventually};

#[test]
fn replies_say_how_far_behind_they_are_and_audit_refuses() {
    let server = Server::start();
    server.ingest(&[json!({"trace_id": "first", "tool": "get"})]);
    assert_eq!(server.get("/api/traces")["behind"], 0);

    // The follower cannot go on without this table, and readers do not use it.
    server.sql("RENAME TABLE trace_parts TO elsewhere");
    let events = Vec::from_iter((0..10).map(|number| json!({"trace_id": number, "tool": "get"})));
    server.post("/v1/events", ADMIN_KEY, &json!(events)).expect(200);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let list = server.get("/api/traces");
            assert_eq!((list["traces"].as_array().unwrap().len(), &list["behind"]), (1, &json!(10)));
        });
        scope.spawn(|| assert_eq!(server.get("/api/overview")["behind"], 10));
        scope.spawn(|| assert!(server.reach(&["traces"]).exits(0).stderr.contains("up to 10 events behind")));
        Reply::of(server.request(Method::GET, "/api/audit", ADMIN_KEY)).expect(503);
    });
    let stats = server.get("/api/stats");
    assert_eq!(["accepted", "stored", "auditable", "summarised"].map(|name| &stats[name]), [11, 11, 1, 1]);

    server.sql("RENAME TABLE elsewhere TO trace_parts");
    assert_eq!(server.get("/api/audit")["total"], 11);
    eventually("the list", || (server.get("/api/traces")["behind"] == 0).then_some(()));
    assert_eq!(listed(&server, &[]).len(), 11);
}

#[test]
fn a_trace_dated_ahead_is_listed_at_its_receipt_and_marked() {
    let server = Server::start();
    server.ingest(&[json!({"trace_id": "ahead", "tool": "parcel", "time": "2200-01-01T00:00:00Z"})]);
    server.ingest(&[json!({"trace_id": "next", "tool": "parcel"})]);
    assert_eq!(listed(&server, &[]), ["next", "ahead"]);
    assert_eq!(listed(&server, &[("since", "2199-01-01")]), [""; 0]);
    assert_eq!(listed(&server, &[("until", "2199-01-01")]), ["next", "ahead"]);
    assert_eq!(server.get("/api/search?q=parcel&since=2199-01-01")["total"], 0);
    assert_eq!(server.get("/api/overview?until=2199-01-01")["total"]["calls"], 2);
    assert_eq!(server.reach(&["replay", "--json"]).json()["trace_id"], "next");
    for command in [&["traces"][..], &["search", "parcel"]] {
        let printed = server.reach(command).exits(0).stdout;
        let marked: Vec<_> = printed.lines().map(|line| line.contains("dated ahead")).collect();
        assert_eq!(marked, [false, false, true], "{printed}");
    }
}
