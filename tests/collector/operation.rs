//! What an operator sees and does.

use std::fs::File;

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use super::clickhouse::ClickHouse;
use super::{engine_pid, get_open, send};
use crate::support::{ADMIN_KEY, Sandbox, Server, eventually};

#[test]
fn probes_and_metrics_need_no_key_and_data_does() {
    let server = Server::start();
    send(&server, 0..5);
    send(&server, 0..2);
    server.settle();
    for (path, status) in
        [("/healthz", 200), ("/readyz", 200), ("/api/stats", 401), ("/nothing", 404), ("/v1/events", 405)]
    {
        let body = get_open(&server, path).expect(status);
        assert_eq!(body["code"].is_string(), status != 200, "{path}: {body}");
    }
    let metrics = get_open(&server, "/metrics").expect(200);
    for line in [
        "reach_ingest_events_total{result=\"accepted\"} 5\n",
        "reach_ingest_events_total{result=\"duplicate\"} 2\n",
        "reach_refusals_total{reason=\"unauthorized\"} 1\n",
        "reach_follower_lag_events{follower=\"clickhouse\"} 0\n",
        "reach_follower_lag_events{follower=\"index\"} 0\n",
        "\nreach_journal_bytes ",
        "\n# EOF\n",
    ] {
        assert!(metrics.as_str().unwrap().contains(line), "{line} is not in {metrics}");
    }
    let paths = &get_open(&server, "/openapi.json").expect(200)["paths"];
    assert!(["/v1/events", "/v1/actions", "/api/keys"].iter().all(|path| paths[path].is_object()), "{paths}");
}

#[test]
fn sigterm_stores_what_was_accepted_and_logs_can_be_json() {
    let clickhouse = ClickHouse::start();
    let mut server =
        Server::start_in(Sandbox::new(), &["--clickhouse", &clickhouse.url(), "--log-format", "json"], &[]);
    for batch in 0..5 {
        send(&server, batch * 100..(batch + 1) * 100);
    }
    assert!(server.signal(Signal::TERM).unwrap().success());
    assert_eq!(clickhouse.sql("SELECT count() FROM reach.events"), "500");
    let lines: Vec<Value> = server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().all(|line| line["level"] == "INFO"), "{lines:?}");
    assert_eq!(lines.last().unwrap()["message"], "stopped");
}

#[test]
fn the_engine_is_closed_to_others_comes_back_and_ends_with_its_parent() {
    let mut server = Server::start();
    let login = std::fs::read_to_string(server.data_dir().join("clickhouse/url")).unwrap();
    let address = format!("http://{}/?query=SELECT+1", login.split_once('@').unwrap().1);
    let http = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    for user in ["default", "reach"] {
        let status = http.get(&address).header("X-ClickHouse-User", user).send().unwrap().status();
        assert!(status.is_client_error(), "{user} got {status} with no password");
    }

    kill_process(engine_pid(&server).unwrap(), Signal::KILL).unwrap();
    send(&server, 0..10);
    assert_eq!(server.settle(), 10);

    server.kill();
    let held_by_engine = File::open(server.data_dir().join("clickhouse/lock")).unwrap();
    eventually("the engine to end", || held_by_engine.try_lock().ok());
}

#[test]
fn a_gateway_alone_sends_its_events_to_a_collector_alone() {
    let collector = Server::start_in(Sandbox::new(), &["--only", "collector"], &[]);
    let route_key = collector.add_key(&["edge", "--can", "route"]);
    let args = ["--only", "gateway", "--collector", &collector.url];
    let gateway = Server::start_in(Sandbox::new(), &args, &[("REACH_KEY", &route_key)]);
    let action = json!({"type": "order.get", "trace_id": "tr_edge"});
    collector.post("/v1/actions", ADMIN_KEY, &action).expect(404);
    gateway.post("/v1/events", ADMIN_KEY, &json!([])).expect(404);
    assert!(!gateway.data_dir().join("clickhouse").exists());

    let agent_key = gateway.add_key(&["bot", "--can", "call", "--role", "support"]);
    assert_eq!(gateway.post("/v1/actions", &agent_key, &action).expect(404)["code"], "tool_not_found");
    let sent =
        "SELECT count() FROM reach.events WHERE sender = 'edge' AND tool IN ('order.get', 'reach.key_added')";
    eventually("the gateway's events", || (collector.sql(sent) == "2\n").then_some(()));
}

#[test]
fn a_router_with_an_ingest_key_keeps_its_events_until_it_has_a_better_one() {
    let collector = Server::start_in(Sandbox::new(), &["--only", "collector"], &[]);
    let args = ["--only", "gateway", "--collector", &collector.url];
    let ingest_key = collector.add_key(&["app", "--can", "ingest"]);
    let mut gateway = Server::start_in(Sandbox::new(), &args, &[("REACH_KEY", &ingest_key)]);
    gateway.add_key(&["bot", "--can", "call"]);
    eventually("the refusal", || {
        gateway.log().contains("a router needs a key made with `--can route`").then_some(())
    });

    gateway.kill();
    let sandbox = std::mem::replace(&mut gateway.sandbox, Sandbox::new());
    let route_key = collector.add_key(&["edge", "--can", "route"]);
    let _gateway = Server::start_in(sandbox, &args, &[("REACH_KEY", &route_key)]);
    let sent = "SELECT DISTINCT sender, tool FROM reach.events WHERE sender IN ('app', 'edge')";
    eventually("the gateway's event", || (collector.sql(sent) == "edge\treach.key_added\n").then_some(()));
}
