//! Erasures on a user's own ClickHouse, stopped at chosen queries.

use std::process::{Child, Stdio};

use super::clickhouse::{ClickHouse, PausingProxy, login_at};
use super::{calls, get_open};
use crate::support::{ADMIN_KEY, Sandbox, Server, eventually};

/// Part of the preview's first count.
const IN_PREVIEW: &str = "uniqExact(trace_id)";
/// Part of a query between an erasure's acceptance and its record.
const BEFORE_RECORD: &str = "DISTINCT trace_id, approver";

fn start_erasing(server: &Server, user: &str) -> Child {
    let mut erase = server.command(ADMIN_KEY);
    erase.args(["audit", "erase", "--user", user, "--reason", "t-1", "--yes"]);
    erase.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

fn events_of(clickhouse: &ClickHouse, user: &str) -> String {
    clickhouse.sql(&format!("SELECT count() FROM reach.events WHERE user_id = '{user}'"))
}

#[test]
fn an_erasure_that_has_begun_outlives_its_caller_and_its_collector() {
    let clickhouse = ClickHouse::start();
    let proxy = PausingProxy::before(&clickhouse);
    let mut server = Server::start_in(Sandbox::new(), &["--clickhouse", &login_at(proxy.port)], &[]);
    server.ingest(&calls(0..30));
    for (user, is_crash) in [("u_1", false), ("u_2", true)] {
        proxy.pause_at(BEFORE_RECORD);
        let mut erasing = start_erasing(&server, user);
        proxy.wait_until_paused();
        assert_eq!(server.get("/api/audit/removals")["progress"]["stage"], "finding");
        let metrics = get_open(&server, "/metrics").body;
        assert!(metrics.as_str().unwrap().contains("reach_removals_unfinished 1\n"), "{metrics}");
        erasing.kill().unwrap();
        erasing.wait().unwrap();
        if is_crash {
            server.restart();
        }
        proxy.resume();
        eventually("the erasure to finish", || {
            let is_done = server.get("/api/audit/removals")["unfinished"] == 0;
            (is_done && events_of(&clickhouse, user) == "0").then_some(())
        });
        assert_eq!(
            clickhouse.sql(&format!("SELECT count() FROM reach.events WHERE payload LIKE '%{user}%'")),
            "0"
        );
        assert!(!server.data_dir().join("audit/erasures.json").exists() && !server.log().contains(user));
    }
    assert_eq!(events_of(&clickhouse, "u_0"), "10");
    server.reach(&["audit", "verify"]).exits(0);
}

#[test]
fn a_hold_that_another_collector_takes_during_the_preview_blocks_the_erasure() {
    let clickhouse = ClickHouse::start();
    let proxy = PausingProxy::before(&clickhouse);
    let [first, second] = [login_at(proxy.port), clickhouse.url()]
        .map(|url| Server::start_in(Sandbox::new(), &["--clickhouse", &url], &[]));
    first.ingest(&calls(0..20));
    proxy.pause_at(IN_PREVIEW);
    let erasing = start_erasing(&first, "u_1");
    proxy.wait_until_paused();
    second.reach(&["audit", "hold", "add", "--trace", "tr_1", "--reason", "case 17"]).exits(0);
    proxy.resume();
    let refused = erasing.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("nothing was erased"), "{refused:?}");
    assert_eq!(events_of(&clickhouse, "u_1"), "10");
}

#[test]
fn the_subject_reaches_neither_the_query_log_nor_a_mutation() {
    let clickhouse = ClickHouse::with_query_log();
    let server = Server::start_in(Sandbox::new(), &["--clickhouse", &clickhouse.url()], &[]);
    let subject = "zqxjuserkvw";
    server.ingest(&[serde_json::json!({"trace_id": "t", "tool": "get", "user_id": subject})]);
    let hold =
        server.reach(&["audit", "hold", "add", "--user", subject, "--reason", "case 17"]).exits(0).stdout;
    server.reach(&["audit", "hold", "release", hold.trim()]).exits(0);
    server.settle();
    server.reach(&["traces", "--user", subject]).exits(0);
    server.reach(&["search", &format!("user:{subject}")]).exits(0);
    for flag in ["--user", "--match"] {
        server.reach(&["audit", "erase", flag, subject, "--reason", "t-1", "--yes"]).exits(0);
    }
    clickhouse.sql("SELECT 'a query of the test'");
    clickhouse.sql("SYSTEM FLUSH LOGS");
    let (queries, mutations) =
        (clickhouse.sql("SELECT * FROM system.query_log"), clickhouse.sql("SELECT * FROM system.mutations"));
    assert!(queries.contains("a query of the test") && mutations.contains("payload"));
    assert!(!queries.contains(subject) && !mutations.contains(subject));
}
