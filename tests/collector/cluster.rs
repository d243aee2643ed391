//! Two collectors over two real shards.

use reqwest::Method;
use serde_json::json;

use super::clickhouse::{ClickHouse, free_port};
use super::{assert_counted_once, calls, send};
use crate::support::runs::{refund, verdict};
use crate::support::{ADMIN_KEY, Reply, Sandbox, Server, eventually};

fn cluster_settings(shards: &[ClickHouse]) -> String {
    let nodes: Vec<_> = shards.iter().map(|shard| format!("http://127.0.0.1:{}", shard.port)).collect();
    format!("cluster: {}\n", json!({"name": "main", "nodes": nodes}))
}

/// One collector has the runs that failed, and the other the one that passed.
fn assert_compared_across_shards(first: &Server, second: &Server) {
    let labels = json!({"user_id": "ann", "agent_id": "bot", "version": "v1"});
    for (server, minutes, card, passed) in [(first, 1..9, "visa_22", false), (second, 9..10, "visa_11", true)]
    {
        for (id, minute) in minutes.map(|minute| (format!("run-{minute}"), minute)) {
            let events =
                [refund(&id, minute, "Refund SO-7.", card, &labels), vec![verdict(&id, passed)]].concat();
            server.post("/v1/events", ADMIN_KEY, &events.into()).expect(200);
        }
    }
    let pinned = first.add_key(&["ann", "--can", "read", "--user", "ann"]);
    for key in [ADMIN_KEY, &pinned] {
        let get = |path: &str| Reply::of(first.request(Method::GET, path, key)).expect(200);
        let group = eventually("the failed runs to be compared", || {
            let group = get("/api/failures?by=agent&version=v*")["groups"][0].take();
            (group["count"] == 8 && group["summary"].as_str()?.contains("differs")).then_some(group)
        });
        assert_eq!(group["examples"], json!(["run-8", "run-7", "run-6"]));
        for (sort, second_id) in
            [("time", "run-8"), ("tokens", "run-8"), ("cause", "run-7"), ("agent", "run-8")]
        {
            let list = format!("/api/traces?text=refund+run-&user=an*&sort={sort}&limit=1");
            let next = get(&format!("{list}&cursor={}", get(&list)["next"].as_str().unwrap()));
            assert_eq!(next["traces"][0]["trace_id"], second_id, "{sort}");
        }
        assert_eq!(get("/api/chains?verdict=failed")["chains"][7]["nearest_passing"], "run-9");
        let by_agent = get("/api/overview?since=2026-05-01&until=2026-05-01")["by_agent"].take();
        assert_eq!(by_agent[0][1]["turns"], 9, "{by_agent}");
    }
}

#[test]
fn any_collector_answers_for_all() {
    let mut shards: [ClickHouse; 2] = ClickHouse::shards();
    let (addresses, shared) = ([(); 2].map(|()| format!("127.0.0.1:{}", free_port())), Sandbox::new());
    let peers = addresses.each_ref().map(|address| format!("http://{address}"));
    let [first, mut second] = [0, 1].map(|index| {
        let sandbox = Sandbox::new();
        let keys_file = shared.path().join("keys.json");
        let settings = format!(
            "{}peers: {}\nkeys_file: {}\n",
            cluster_settings(&shards),
            json!(peers),
            json!(keys_file)
        );
        sandbox.write("reach.yaml", settings);
        Server::start_in(sandbox, &["--listen", &addresses[index], "--clickhouse", &shards[index].url()], &[])
    });

    // One trace is split between them, and ten events reach both.
    send(&first, 0..105);
    send(&second, 95..200);
    assert_eq!(first.settle(), 210);
    let on_each =
        shards.each_ref().map(|shard| shard.sql("SELECT uniqExact(trace_id) FROM reach.events_local"));
    let on_each = on_each.map(|traces| traces.parse::<u32>().unwrap());
    assert!(
        on_each[0] > 0 && on_each[1] > 0 && on_each[0] + on_each[1] == 20,
        "no trace is split: {on_each:?}"
    );
    for server in [&first, &second] {
        eventually("resends to be folded", || {
            (server.get("/api/search?q=parcel")["total"] == 200).then_some(())
        });
        assert_counted_once(server, 200);
        assert_eq!(server.get("/api/traces/tr_10")["steps"].as_array().unwrap().len(), 10);
        eventually("the list to count each step once", || {
            let list = server.get("/api/traces");
            let whole = list["traces"]
                .as_array()?
                .iter()
                .filter(|trace| trace["steps"] == 10 && trace["tokens"] == 70);
            (whole.count() == 20).then_some(())
        });
    }

    // With one shard away, an insert is stored in part.
    shards[1].kill();
    send(&first, 200..300);
    eventually("the insert to fail", || first.log().contains("Events wait in the journal").then_some(()));
    shards[1].restart();
    assert_counted_once(&first, 300);
    assert_eq!(shards[0].sql("SELECT count() = uniqExact(log, leaf) FROM reach.events"), "1");

    first.reach(&["audit", "erase", "--user", "u_10", "--reason", "asked", "--yes"]).exits(0);
    assert_eq!(shards[0].sql("SELECT count() FROM reach.events WHERE user_id = 'u_10'"), "0");
    second.reach(&["audit", "verify"]).exits(0);

    let key = first.add_key(&["app", "--can", "ingest"]);
    eventually("the key to work at the other", || {
        (second.post("/v1/events", &key, &json!(calls(0..0))).status == 200).then_some(())
    });

    assert_compared_across_shards(&first, &second);

    second.kill();
    for path in ["/api/stats", "/api/search?q=parcel"] {
        assert_eq!(first.get(path)["unanswered"], json!([second.url]), "{path}");
    }

    let forgetful = Sandbox::new();
    forgetful.write("reach.yaml", cluster_settings(&shards[..1]));
    let args = ["serve", "--listen", "127.0.0.1:0", "--grpc-listen", "off", "--clickhouse", &shards[0].url()];
    assert!(forgetful.reach(&args).exits(2).stderr.contains("has 2 nodes, and `cluster.nodes` lists 1"));
}
