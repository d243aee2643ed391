//! Two collectors over two real shards.

use serde_json::json;

use super::clickhouse::{ClickHouse, free_port};
use super::{assert_counted_once, calls, send};
use crate::support::{Sandbox, Server, eventually};

fn cluster_settings(shards: &[ClickHouse]) -> String {
    let nodes: Vec<_> = shards.iter().map(|shard| format!("http://127.0.0.1:{}", shard.port)).collect();
    format!("cluster: {}\n", json!({"name": "main", "nodes": nodes}))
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

    second.kill();
    for path in ["/api/stats", "/api/search?q=parcel"] {
        assert_eq!(first.get(path)["unanswered"], json!([second.url]), "{path}");
    }

    let forgetful = Sandbox::new();
    forgetful.write("reach.yaml", cluster_settings(&shards[..1]));
    let args = ["serve", "--listen", "127.0.0.1:0", "--grpc-listen", "off", "--clickhouse", &shards[0].url()];
    assert!(forgetful.reach(&args).exits(2).stderr.contains("has 2 nodes, and `cluster.nodes` lists 1"));
}
