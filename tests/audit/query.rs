//! `reach audit query`, and the record that the log keeps of it.

use reach_schemas::decision::PolicySetRecord;
use reqwest::Method;
use serde_json::{Value, json};

use super::{HOSTILE, ids, refund, with};
use crate::support::{ADMIN_KEY, Reply, Server};

#[test]
fn filters_find_exactly_their_records() {
    let server = Server::start();
    server.ingest(&[
        refund("a", "ann", 120),
        with(refund("b", "ann", 900), json!({"status": "success", "time": "2026-03-31T20:00:00Z"})),
        with(refund("c", HOSTILE, 500), json!({"approval": {"state": "approved", "approver": "lee"}})),
        json!({"trace_id": "tr_x", "event_id": "child", "tool": "search", "input_snapshot": {"words": "请帮我申请退款"}}),
        json!({"trace_id": "tr_x", "event_id": "root", "tool": "agent", "kind": "span", "user_id": "bob"}),
    ]);
    // ClickHouse's own JSON functions give up on either of these values.
    let odd = r#"{"trace_id":"tr_d","event_id":"d","tool":"pay","output_snapshot":"cut \ud83d",
        "input_snapshot":{"card":123456789012345678901234,"amount":7e2,"note":"n: 123456789012345678901234,"}}"#;
    let request = server.request(Method::POST, "/v1/events", ADMIN_KEY).body(odd.replace('\n', ""));
    assert_eq!(Reply::of(request).expect(200)["accepted"], 1);
    server.settle();

    let cases: [(&[&str], &[&str]); 17] = [
        (&[], &["a", "b", "c", "child", "d"]),
        (&["--user", "ann"], &["a", "b"]),
        (&["--user", HOSTILE], &["c"]),
        (&["--user", "bob"], &["child"]),
        (&["--effect", "unchecked"], &["child", "d"]),
        (&["--status", "error"], &["b"]),
        (&["--scene", "OrderRefund", "--effect", "allow"], &["a", "c"]),
        (&["--approver", "lee"], &[]),
        (&["--where", "args.amount>500"], &["b", "d"]),
        (&["--where", "args.amount>=500", "--where", "args.order_id!=SO-b"], &["c"]),
        (&["--where", "args.card=123456789012345678901234"], &["d"]),
        (&["--where", "args.card=123456789012345678901235"], &[]),
        (&["--q", "退款"], &["child"]),
        (&["--kind", "span"], &["root"]),
        (&["--since", "2026-03-16", "--until", "2026-03-31", "--user", "ann"], &["b"]),
        (&["--since", "2026-03-16", "--until", "2026-03-31", "--user", "ann", "--tz", "Asia/Shanghai"], &[]),
        (&["--since", "2026-04-01", "--tool", "order.refund", "--tz", "+08:00"], &["b"]),
    ];
    for (filters, expected) in cases {
        assert_eq!(ids(&server, filters), expected, "{filters:?}");
    }

    let counts = server.reach(&["audit", "query", "--group-by", "user,effect", "--json"]).exits(0).json();
    assert_eq!((&counts["total"], &counts["total_groups"]), (&json!(5), &json!(5)));
    assert!(
        counts["groups"]
            .as_array()
            .unwrap()
            .iter()
            .any(|group| group["values"] == json!(["bob", "unchecked"]))
    );
    let by_day = server.get("/api/audit/counts?group_by=day,args.amount&user=ann&tz=%2B08:00");
    assert_eq!(by_day["groups"][1]["values"], json!(["2026-04-01", "900"]));

    for mistake in [["--where", "amount>5"], ["--tz", "Mars"], ["--group-by", "1); --"], ["--kind", "x"]] {
        server.reach(&[&["audit", "query"], &mistake[..]].concat()).exits(2);
    }
}

#[test]
fn an_action_is_one_record_in_its_latest_state() {
    let server = Server::start();
    let (router, other) =
        (server.add_key(&["router", "--can", "route"]), server.add_key(&["app", "--can", "ingest"]));
    let step = |action: &str, id: &str, fields: Value| {
        let decision = json!({"effect": "approve", "policy": "big", "policy_set": "h1"});
        with(
            json!({"trace_id": "t", "tool": "pay", "action_id": action, "event_id": id, "source_id": "r", "decision": decision}),
            fields,
        )
    };
    let set = PolicySetRecord { hash: "h1".into(), policies: [("big".into(), "- name: big".into())].into() };
    let events = json!([
        set.to_event(),
        step("paid", "waits", json!({"status": "pending", "code": "approval_required"})),
        step("paid", "approved", json!({"kind": "approval"})),
        step("paid", "began", json!({"kind": "started"})),
        step("paid", "ended", json!({"status": "success", "approval": {"state": "approved", "approver": "lee"}})),
        step("lost", "began-too", json!({"kind": "started"})),
        step("again", "replayed", json!({"status": "success", "replay_of": "paid"})),
        {"trace_id": "t", "tool": "mcp", "event_id": "mcp", "output_snapshot": {"isError": true}},
    ]);
    assert_eq!(server.post("/v1/events", &router, &events).expect(200)["accepted"], 8);
    let conflict = step("paid", "ended", json!({"status": "error"}));
    server.post("/v1/events", &router, &json!([conflict])).expect(200);
    server
        .post("/v1/events", &other, &json!([step("paid", "forged", json!({"status": "error"}))]))
        .expect(200);

    assert_eq!(ids(&server, &[]), ["began-too", "ended", "mcp", "replayed"]);
    assert_eq!(ids(&server, &["--status", "success"]), ["ended", "replayed"]);
    assert_eq!(ids(&server, &["--status", "pending"]), [""; 0]);
    assert_eq!(ids(&server, &["--kind", "call", "--status", "error"]), ["ended", "forged", "mcp"]);

    let text = server.reach(&["audit", "query", "--tz", "Asia/Shanghai"]).exits(0).stdout;
    for expected in
        ["+08:00", "error: outcome_unknown", "approved by lee", "- name: big", "did not run again"]
    {
        assert!(text.contains(expected), "{expected} is not in\n{text}");
    }
    let counts = server.get("/api/audit/counts?group_by=tool");
    assert_eq!(counts["groups"][0], json!({"values": ["pay"], "count": 3, "replays": 1}));

    let rows =
        server.sql("SELECT event_id, status, approver FROM audit_actions ORDER BY event_id FORMAT Values");
    assert_eq!(
        rows,
        "('began-too','error',''),('ended','success','lee'),('mcp','error',''),('replayed','success','')"
    );
}

#[test]
fn paging_neither_skips_nor_repeats_while_events_arrive() {
    let server = Server::start();
    let action = |number: u32, status: &str| {
        with(
            refund(&format!("{number}{status}"), "ann", 1),
            json!({"trace_id": "t", "action_id": number, "status": status}),
        )
    };
    server.ingest(&(0..25).map(|number| action(number, "pending")).collect::<Vec<_>>());
    let (mut seen, mut cursor) = (Vec::new(), String::new());
    for round in 0.. {
        let page = server.get(&format!("/api/audit?limit=2{cursor}"));
        assert_eq!(page["total"], 25);
        let actions =
            page["records"].as_array().unwrap().iter().map(|record| record["action_id"].as_str().unwrap());
        seen.extend(actions.map(|action| action.parse::<u32>().unwrap()));
        server.ingest(&[action(round, "success"), action(100 + round, "success")]);
        let Some(next) = page["next"].as_str() else { break };
        cursor = format!("&cursor={next}");
    }
    assert_eq!(seen, (0..25).rev().collect::<Vec<_>>());
}

#[test]
fn the_log_covers_itself_and_no_key_can_forge_it() {
    let server = Server::start();
    let (auditor, app) =
        (server.add_key(&["eve", "--can", "audit"]), server.add_key(&["app", "--can", "ingest"]));
    let router = server.add_key(&["router", "--can", "route"]);
    let receipt = json!({"sender": "admin", "received_at": "2020-01-01T00:00:00Z", "log": "x", "leaf": 0});
    let passing = with(refund("a", "ann", 1), json!({"receipt": receipt, "policy_text": "forged"}));
    let erasure = json!({"trace_id": "reach:removals", "tool": "reach.erasure", "kind": "admin"});
    assert_eq!(server.post("/v1/events", &app, &json!([passing, erasure])).expect(200)["accepted"], 1);
    assert_eq!(server.post("/v1/events", &router, &json!([erasure])).expect(200)["accepted"], 0);

    let get = |key, path| Reply::of(server.request(Method::GET, path, key));
    let record = &get(&auditor, "/api/audit?user=ann").expect(200)["records"][0];
    assert_eq!((&record["receipt"]["sender"], &record["policy_text"]), (&json!("app"), &Value::Null));
    get(&auditor, "/api/audit/export/csv").expect(200);
    get(&app, "/api/audit").expect(403);
    get("wrong", "/api/audit/evidence").expect(401);
    server
        .post("/api/audit/erasures", &auditor, &json!({"subject": {"user": "ann"}, "reason": "x"}))
        .expect(403);

    let reads = server.get("/api/audit?kind=admin&agent=eve")["records"].clone();
    assert_eq!([&reads[0]["tool"], &reads[1]["tool"]], ["reach.audit.export", "reach.audit.query"]);
    assert_eq!(reads[1]["input_snapshot"], json!({"user": "ann"}));
    assert_eq!(server.get("/api/audit?kind=admin&tool=reach.key_added")["total"], 3);
}

#[test]
fn a_users_pages_agree_with_their_total_however_many_traces_they_have() {
    let server = Server::start();
    for (user, traces) in [("ann", 30), ("bob", 2100)] {
        let trace = |number| json!({"trace_id": format!("{user}\\\"'\t{number}")});
        let calls =
            (0..traces).map(|number| with(refund(&format!("{user}{number}"), user, 5), trace(number)));
        // An action is in the period of its latest state, and an event with no user is its trace's.
        let action = |id, kind, time| {
            let fields =
                json!({"event_id": id, "action_id": "late", "kind": kind, "tool": "pay", "time": time});
            with(trace(0), fields)
        };
        let others = [
            action("began", "started", "2026-03-31T23:59:59Z"),
            action("ended", "call", "2026-04-01T00:00:01Z"),
            with(trace(1), json!({"event_id": "child", "tool": "look", "time": "2026-03-20T00:00:00Z"})),
        ];
        server.ingest(&Vec::from_iter(calls.chain(others)));

        let march = format!("/api/audit?user={user}&until=2026-03-31&tz=UTC&limit={}", traces / 3);
        let (mut page, mut seen) = (server.get(&march), Vec::new());
        loop {
            assert_eq!(page["total"], traces + 1);
            seen.extend(
                page["records"].as_array().unwrap().iter().map(|record| record["event_id"].to_string()),
            );
            let Some(next) = page["next"].as_str() else { break };
            page = server.get(&format!("{march}&cursor={next}"));
        }
        assert_eq!(seen[0], r#""child""#);
        seen.sort();
        seen.dedup();
        assert_eq!(seen.len(), traces + 1);
    }
}
