//! `/api/traces`, `/api/overview` and `/api/tail`.

use std::io::{BufRead, BufReader};

use reqwest::Method;
use serde_json::{Value, json};

use super::{ask, each, listed};
use crate::support::{ADMIN_KEY, Reply, Server};

fn call(trace: &str, time: &str, more: Value) -> Value {
    let mut event = json!({"trace_id": trace, "tool": "order.get", "time": format!("2026-05-{time}:00Z")});
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    event
}

fn same_call_again(minute: u32) -> Value {
    let fields = json!({"tool": "stock.check", "input_snapshot": {"sku": 1}, "output_snapshot": "none left"});
    let mut event = call("spin", "03T10:00", fields);
    event["time"] = format!("2026-05-03T10:00:00.{minute:03}Z").into();
    event
}

#[test]
fn the_list_stays_right_as_events_come_late_and_across_a_restart() {
    let mut server = Server::start();
    assert_eq!(server.get("/api/overview")["total"]["calls"], 0);
    let denied = json!({"tool": "order.refund", "allowed": false, "reach_policy": "cap", "duration_ms": 30});
    let who = json!({"agent_id": "bot", "user_id": "o'hara?", "session_id": "s1", "scene": "QuoteCreation"});
    let timeout = json!({"error": "timeout", "input_snapshot": 1});
    server.ingest(&[call("clean", "01T10:00", who), call("mended", "02T10:00", timeout), same_call_again(0)]);
    server.ingest(&[call("denied", "04T10:00", denied)]);
    server.add_key(&["its-event-is-no-trace", "--can", "read"]);
    assert_eq!(listed(&server, &[]), ["denied", "spin", "mended", "clean"]);
    assert_eq!(listed(&server, &[("status", "error")]), ["denied", "mended"]);
    assert_eq!(listed(&server, &[("looping", "true")]), [""; 0]);

    let retry = call("mended", "02T10:01", json!({"input_snapshot": 1, "output_snapshot": "ok"}));
    server.post("/v1/events", ADMIN_KEY, &json!([retry])).expect(200);
    server.restart();
    for batch in [7..12, 1..7] {
        server.ingest(&batch.map(same_call_again).collect::<Vec<_>>());
    }
    for (filter, expected) in [
        (("status", "success"), &["mended", "clean"][..]),
        (("looping", "true"), &["spin"]),
        (("agent", "bot"), &["clean"]),
        (("user", "o'hara?"), &["clean"]),
        (("session", "s1"), &["clean"]),
        (("scene", "quote_creation"), &["clean"]),
        (("tool", "order.get"), &["mended", "clean"]),
        (("policy", "cap"), &["denied"]),
        (("since", "2026-05-03"), &["denied", "spin"]),
        (("until", "2026-05-02"), &["mended", "clean"]),
    ] {
        assert_eq!(listed(&server, &[filter]), expected, "{filter:?}");
    }
    for line in server.get("/api/traces")["traces"].as_array().unwrap() {
        let chain = server.get(&format!("/api/traces/{}", line["trace_id"].as_str().unwrap()));
        let expected = reach_analysis::summary(&serde_json::from_str(&chain.to_string()).unwrap());
        assert_eq!(line, &json!(expected));
    }

    let overview = server.get("/api/overview?since=2026-05-01&until=2026-05-05&buckets=5");
    let tally = |tally: &Value| json!([tally["calls"], tally["errors"], tally["denials"], tally["loops"]]);
    assert_eq!(tally(&overview["total"]), json!([16, 1, 1, 1]));
    let by_day: Vec<_> =
        overview["over_time"].as_array().unwrap().iter().map(|day| &day[1]["calls"]).collect();
    assert_eq!(by_day, [1, 2, 12, 1, 0]);
    assert_eq!(
        (&overview["by_tool"][0][0], tally(&overview["by_tool"][0][1])),
        (&json!("stock.check"), json!([12, 0, 0, 1]))
    );
    assert_eq!(
        (&overview["by_policy"][0][0], &overview["by_policy"][0][1]["p50_ms"]),
        (&json!("cap"), &json!(30.0))
    );
    assert_eq!(server.get("/api/overview")["total"], overview["total"]);

    // New traces, and earlier events of listed ones, arrive between the pages.
    let first = ask(&server, "/api/traces", &[("limit", "2")]).expect(200);
    assert_eq!(each(&first["traces"], "trace_id"), ["denied", "spin"]);
    let arrivals = [("new", "09T10:00"), ("denied", "01T09:00"), ("clean", "08T10:00")];
    server.ingest(&arrivals.map(|(trace, time)| call(trace, time, json!({}))));
    let second = ask(&server, "/api/traces", &[("limit", "2"), ("cursor", first["next"].as_str().unwrap())])
        .expect(200);
    assert_eq!(
        (each(&second["traces"], "trace_id"), &second["next"]),
        (vec!["mended", "clean"], &Value::Null)
    );
}

#[test]
fn a_trace_opens_by_prefix_with_the_policies_that_decided_it() {
    let server = Server::start();
    let router = server.add_key(&["router", "--can", "route"]);
    let policies = [("cap", "name: cap"), ("unrelated", "name: unrelated")];
    let policies = policies.map(|(name, text)| (name.into(), text.into())).into();
    let set = reach_schemas::decision::PolicySetRecord { hash: "abc".into(), policies }.to_event();
    let decision = json!({"decision": {"effect": "deny", "policy": "cap", "policy_set": "abc"}});
    server.post("/v1/events", &router, &json!([set, call("run/1 %_'", "01T10:00", decision)])).expect(200);
    server.ingest(&["run", "run-2"].map(|trace| call(trace, "01T10:00", json!({}))));

    assert_eq!(server.get("/api/traces/run")["trace_id"], "run", "a whole id beats the longer ones");
    assert_eq!(server.get("/api/traces/run-")["trace_id"], "run-2");
    let ambiguous = ask(&server, "/api/traces/ru", &[]).expect(409);
    assert!(ambiguous["message"].as_str().unwrap().contains("run-2"), "{ambiguous}");
    for unknown in ["run_", "%25", "policy-set:abc", "run/steps/1"] {
        assert_eq!(ask(&server, &format!("/api/traces/{unknown}"), &[]).expect(404)["code"], "not_found");
    }

    let chain = server.get("/api/traces/run%2F1");
    assert_eq!(chain["policy_sets"]["abc"]["cap"], "name: cap");
    let saved = Reply::of(server.request(Method::GET, "/api/traces/run%2F1/events", ADMIN_KEY)).expect(200);
    let events = saved.as_str().unwrap().lines().map(|line| reach_schemas::Event::parse(line).unwrap());
    assert_eq!(json!(reach_analysis::chains(events)), json!([chain]));
}

#[test]
fn a_trace_of_45000_steps_opens_with_its_payloads_deferred() {
    let server = Server::start();
    let mut tail =
        BufReader::new(server.request(Method::GET, "/api/tail", ADMIN_KEY).send().unwrap()).lines();
    let step = |number: u32| {
        let error = (number == 44_999).then_some("disk full");
        json!({"trace_id": "long", "tool": "file.move", "input_snapshot": number, "error": error})
    };
    for batch in [0..44_000, 44_000..44_999, 44_999..45_000] {
        server.ingest(&batch.map(step).collect::<Vec<_>>());
    }
    let first =
        tail.find_map(|line| serde_json::from_str::<Value>(line.unwrap().strip_prefix("data:")?).ok());
    assert_eq!(first.unwrap()["trace_id"], "long");

    let chain = server.get("/api/traces/long");
    let (middle, cause) = (&chain["steps"][30_000], &chain["steps"][44_999]);
    assert_eq!((&middle["deferred"], &middle["args"]), (&json!(true), &Value::Null));
    assert_eq!((&chain["cause"]["step"], &cause["args"]), (&json!(44_999), &json!(44_999)));
    assert_eq!(server.get("/api/traces/long/steps/30000")["args"], 30_000);
    crate::support::eventually("the list to show the last event", || {
        (server.get("/api/traces?status=error")["traces"][0]["steps"] == 45_000).then_some(())
    });
}

#[test]
fn any_id_and_any_time_pass_through_every_query() {
    let server = Server::start();
    let ids = [
        "..",
        "nul\0\r\n\ttab",
        r"back\slash\' OR 1 --",
        "?fields {x:String} `退款` 🦀",
        "Code: 60. DB::Exception: no table. (UNKNOWN_TABLE) (version 26.7 (official build))\n",
    ];
    let times = ["1970-01-01T00:00:00Z", "2200-01-01T00:00:00Z"].into_iter().cycle();
    let event = |(id, time)| json!({"trace_id": id, "tool": id, "user_id": id, "time": time, "duration_ms": 1e300, "error": "sloe"});
    server.ingest(&ids.into_iter().zip(times).map(event).collect::<Vec<_>>());

    let (mut paged, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(from) = cursor {
        let page = ask(&server, "/api/traces", &[("limit", "1"), ("cursor", &from)]).expect(200);
        paged.extend(each(&page["traces"], "trace_id").into_iter().map(String::from));
        cursor = page["next"].as_str().map(String::from);
    }
    assert_eq!(paged, [1, 3, 2, 4, 0].map(|number| ids[number]));
    assert_eq!(each(&super::search(&server, "sloe")["hits"], "snippet"), ["sloe"; 5]);
    assert_eq!(server.get("/api/overview")["total"]["errors"], 5);

    let client = reach_client::Client::new(&server.url, Some(ADMIN_KEY)).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for id in ids {
        assert_eq!(listed(&server, &[("user", id), ("tool", id)]), [id]);
        assert_eq!(runtime.block_on(client.trace(id)).unwrap().trace_id, id);
        assert_eq!(runtime.block_on(client.trace_events(id)).unwrap()[0].tool, id);
    }
}

#[test]
fn a_trace_opens_with_all_that_was_acknowledged_while_others_keep_arriving() {
    let server = Server::start();
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            for steps in 1..=10 {
                server.ingest(&[json!({"trace_id": "mine", "tool": format!("step{steps}")})]);
                assert_eq!(server.get("/api/traces/mine")["steps"].as_array().unwrap().len(), steps);
            }
        });
        while !reader.is_finished() {
            server.ingest(&[json!({"trace_id": "other", "tool": "ping"})]);
        }
    });
}
