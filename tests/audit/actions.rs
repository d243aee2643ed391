//! The `actions` table: what the default audit view shows, and that it is what the log holds.

use serde_json::{Value, json};

use super::{findings, ids, refund, with};
use crate::support::{ADMIN_KEY, Server};

fn step(action: &str, id: &str, second: u32, fields: Value) -> Value {
    let time = format!("2026-03-15T10:00:{second:02}Z");
    with(
        json!({"trace_id": "t", "tool": "pay", "action_id": action, "event_id": id, "source_id": "r", "time": time}),
        fields,
    )
}

/// The action's record, its step in the chain and its row in the BI view must all say this.
#[track_caller]
fn assert_state(server: &Server, action: &str, expected: [&str; 3]) -> Value {
    let said = |of: &Value| {
        [&of["status"], &of["code"], &of["approval"]["approver"]]
            .map(|text| text.as_str().unwrap_or_default().to_owned())
    };
    let find = |list: &Value, key: &str| {
        let found: Vec<_> = list.as_array().unwrap().iter().filter(|item| item[key] == action).collect();
        assert_eq!(found.len(), 1, "{list:#}");
        found[0].clone()
    };
    let record = find(&server.get("/api/audit")["records"], "action_id");
    assert_eq!(said(&record), expected);
    assert_eq!(said(&find(&server.get("/api/traces/t")["steps"], "id")), expected);
    let row =
        server.sql(&format!("SELECT status, code, approver FROM audit_actions WHERE action_id = '{action}'"));
    assert_eq!(row, expected.join("\t") + "\n");
    record
}

#[test]
fn a_routers_word_counts_and_other_claims_stand_beside_it() {
    let server = Server::start();
    let (router, app) =
        (server.add_key(&["router", "--can", "route"]), server.add_key(&["app", "--can", "ingest"]));
    let send = |key: &str, event: Value| server.post("/v1/events", key, &json!([event])).expect(200);
    let error = |code: &str| json!({"status": "error", "code": code});
    let by_sam = json!({"state": "approved", "approver": "sam"});

    send(&router, step("again", "1", 0, error("rate_limited")));
    assert_state(&server, "again", ["error", "rate_limited", ""]);
    send(&router, step("again", "2", 5, json!({"kind": "started"})));
    send(&router, step("again", "3", 5, error("outcome_unknown")));
    assert_state(&server, "again", ["error", "outcome_unknown", ""]);

    send(&router, step("big", "4", 0, json!({"status": "pending", "code": "approval_required"})));
    send(&app, step("big", "5", 0, json!({"status": "error", "error": "it broke"})));
    assert_state(&server, "big", ["pending", "approval_required", ""]);
    send(&router, step("big", "6", 9, json!({"kind": "approval", "approval": by_sam})));
    send(&router, step("big", "7", 0, json!({"kind": "started"})));
    send(&router, step("big", "8", 0, json!({"status": "success", "code": "ok"})));
    let record = assert_state(&server, "big", ["success", "ok", "sam"]);
    assert_eq!(record["claims"][0]["error"], "it broke");
    assert_eq!(record["claims"][0]["receipt"]["recorded_by"], "sender");

    send(&app, step("own", "9", 0, json!({"status": "success", "approval": by_sam, "claims": ["forged"]})));
    let record = assert_state(&server, "own", ["success", "", ""]);
    assert_eq!((&record["claimed_approval"], &record["claims"]), (&by_sam, &Value::Null));
    assert_eq!(ids(&server, &["--approver", "sam"]), ["8"]);
    assert_eq!(ids(&server, &["--recorded-by", "sender"]), ["9"]);

    let exported = server.reach(&["audit", "export", "--format", "jsonl"]).exits(0).stdout;
    let mut exported: Vec<Value> = exported.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    exported.reverse();
    let mut listed = server.get("/api/audit")["records"].as_array().unwrap().clone();
    listed.iter_mut().for_each(|record| drop(record.as_object_mut().unwrap().remove("in_words")));
    assert_eq!(exported, listed);
    assert_eq!(server.get("/api/overview")["total"]["errors"], 1);
    assert_eq!(findings(&server, &[]), [""; 0]);
}

#[test]
fn a_user_who_is_named_late_gets_the_earlier_rows_but_not_on_pages_begun_before() {
    let server = Server::start();
    let call = |trace: &str, id: u32| json!({"trace_id": trace, "event_id": id, "tool": "look", "time": format!("2026-03-15T10:00:0{id}Z")});
    server.ingest(&[call("late", 1), with(call("hers", 2), json!({"user_id": "ann"})), call("hers", 3)]);
    let first = server.get("/api/audit?user=ann&limit=1");

    // It lies outside the period that is asked for, and is not waited for before asking.
    let root = json!([{"trace_id": "late", "tool": "agent", "kind": "span", "user_id": "ann"}]);
    server.post("/v1/events", ADMIN_KEY, &root).expect(200);
    assert_eq!(ids(&server, &["--user", "ann", "--until", "2026-03-31"]), ["1", "2", "3"]);
    server.post("/v1/events", ADMIN_KEY, &json!([call("hers", 4)])).expect(200);
    assert_eq!(ids(&server, &["--user", "ann", "--until", "2026-03-31"]), ["1", "2", "3", "4"]);

    let second = server.get(&format!("/api/audit?user=ann&cursor={}", first["next"].as_str().unwrap()));
    assert_eq!((&second["total"], second["records"].as_array().unwrap().len()), (&json!(2), 1));
}

#[test]
fn verify_finds_a_table_that_differs_from_the_log_and_rebuild_mends_it() {
    let server = Server::start();
    server.ingest(&[refund("a", "ann", 1), refund("b", "bob", 900)]);
    for change in [
        "ALTER TABLE actions DELETE WHERE trace_id = 'tr_b'",
        "ALTER TABLE actions UPDATE action_status = 'success' WHERE trace_id = 'tr_b'",
        "INSERT INTO actions SELECT * REPLACE ('ann' AS for_user, 999 AS version) FROM actions WHERE trace_id = 'tr_b'",
        "INSERT INTO actions SELECT * REPLACE (77 AS leaf, 'tr_c' AS trace_id) FROM actions WHERE for_user = 'bob'",
    ] {
        let before = server.get("/api/audit?tool=order.refund");
        server.sql(&if change.starts_with("ALTER") {
            format!("{change} SETTINGS mutations_sync = 2")
        } else {
            change.into()
        });
        assert_ne!(server.get("/api/audit?tool=order.refund"), before, "{change}");
        assert_eq!(findings(&server, &[]), ["misshown"], "{change}");
        assert_eq!(server.reach(&["audit", "rebuild", "--json"]).exits(0).json()["traces"], 1);
        assert_eq!(server.get("/api/audit?tool=order.refund"), before, "{change}");
    }
    assert_eq!(findings(&server, &[]), [""; 0]);
}

#[test]
fn a_trace_too_long_to_read_at_once_is_worked_out_in_slices() {
    let server = Server::start();
    let call = |number: u32, status: &str| json!({"trace_id": "long", "tool": "get", "action_id": number, "status": status});
    server.ingest(&Vec::from_iter((0..66_000).map(|number| call(number, "pending"))));
    server.ingest(&[call(7, "success")]);
    assert_eq!(server.get("/api/audit?status=pending&limit=0")["total"], 65_999);
    server.ingest(&[with(call(8, "error"), json!({"user_id": "ann"}))]);
    assert_eq!(server.get("/api/audit?user=ann&limit=0")["total"], 66_000);
    assert_eq!(findings(&server, &[]), [""; 0]);
}

#[test]
fn the_rows_of_a_log_that_was_left_behind_are_still_shown() {
    let mut server = Server::start();
    server.ingest(&[refund("a", "ann", 1)]);
    assert_eq!(ids(&server, &[]), ["a"]);
    server.signal(rustix::process::Signal::TERM);
    std::fs::rename(server.data_dir().join("log"), server.sandbox.path().join("old-log")).unwrap();
    server.restart();
    assert_eq!(ids(&server, &[]), ["a"]);
    // As if its collector had been lost before it had followed that leaf.
    for table in ["actions", "followed"] {
        server.sql(&format!("TRUNCATE TABLE {table}"));
    }
    server.restart();
    assert_eq!(ids(&server, &[]), ["a"]);
}

#[test]
fn an_event_dated_ahead_is_listed_at_its_receipt() {
    let server = Server::start();
    server.ingest(&[with(refund("ahead", "ann", 1), json!({"time": "2200-01-01T00:00:00Z"}))]);
    server.ingest(&[json!({"trace_id": "t", "tool": "get", "event_id": "next"})]);
    let records = server.get("/api/audit")["records"].clone();
    assert_eq!(
        (&records[0]["event_id"], &records[1]["receipt"]["dated_ahead"]),
        (&json!("next"), &json!(true))
    );
    assert_eq!(ids(&server, &["--since", "2199-01-01"]), [""; 0]);
    assert_eq!(ids(&server, &["--until", "2199-01-01", "--where", "args.amount=1"]), ["ahead"]);
}

#[test]
fn kept_counts_give_the_same_overview_as_counting_and_follow_every_change() {
    let server = Server::start();
    let call = |number: u32| {
        let time = format!("2026-03-{:02}T{:02}:30:00Z", 1 + number % 28, number % 24);
        json!({"trace_id": format!("t{number}"), "action_id": "a", "tool": format!("tool{}", number % 3), "time": time,
               "status": "pending", "duration_ms": 100, "reach_policy": "p"})
    };
    server.ingest(&Vec::from_iter((0..200).map(call)));
    let ranges = ["", "since=2026-03-03T05:17:00Z&until=2026-03-20T11:11:11Z", "since=2026-03-10&buckets=3"];
    let counts = || {
        ranges.map(|range| {
            let overview = server.get(&format!("/api/overview?{range}"));
            let counts =
                |tally: &Value| ["calls", "errors", "loops"].map(|name| tally[name].as_u64().unwrap());
            let each = |list: &str| {
                Vec::from_iter(overview[list].as_array().unwrap().iter().map(|row| counts(&row[1])))
            };
            assert_eq!(
                each("over_time").iter().map(|period| period[0]).sum::<u64>(),
                overview["total"]["calls"]
            );
            assert!((99.0..=101.0).contains(&overview["total"]["p50_ms"].as_f64().unwrap()));
            (counts(&overview["total"]), each("by_tool"), each("by_policy"))
        })
    };
    let counted = counts();
    // A store that has seen this many changes is large enough for its counts to be kept.
    server.sql("INSERT INTO action_hours SELECT DISTINCT hour, 10000 FROM action_hours");
    assert_eq!([counts(), counts()], [counted.clone(), counted]);
    assert_ne!(server.sql("SELECT count() FROM action_totals"), "0\n");

    // The action of 15 March fails, and its trace then goes round in circles on another day.
    let again = json!({"trace_id": "t14", "tool": "spin", "time": "2026-03-28T00:00:00Z", "input_snapshot": 1, "output_snapshot": 2});
    server.ingest(&[with(call(14), json!({"status": "error"}))]);
    assert_eq!(counts().map(|(total, ..)| total[1..].to_vec()), [[1, 0]; 3]);
    server.ingest(&vec![again; 8]);
    assert_eq!(counts().map(|(total, ..)| total[1..].to_vec()), [[1, 1]; 3]);
}

#[test]
fn the_unfiltered_total_follows_every_change_to_a_day_that_was_counted() {
    let server = Server::start();
    let call = |id: &str, day: u8, more: Value| {
        let time = format!("2026-03-{day:02}T12:00:00Z");
        let mut call = json!({"trace_id": id, "action_id": id, "tool": "pay", "time": time});
        call.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        call
    };
    let page = |query: &str| {
        let page = server.get(&format!("/api/audit?limit=2{query}"));
        let ids =
            page["records"].as_array().unwrap().iter().map(|record| record["action_id"].as_str().unwrap());
        format!("{}: {}", page["total"], ids.collect::<Vec<_>>().join(" "))
    };
    server.ingest(&[
        call("a", 1, json!({"status": "pending"})),
        call("b", 2, json!({})),
        call("c", 9, json!({})),
    ]);
    assert_eq!([page(""), page("")], ["3: c b", "3: c b"]);
    assert_eq!(page("&since=2026-03-01T13:00:00Z&until=2026-03-08"), "1: b");

    // One more on a day that is counted, and an ending that moves an action to another day.
    server.ingest(&[call("d", 2, json!({})), call("a", 9, json!({"status": "success"}))]);
    assert_eq!([page(""), page("&until=2026-03-08")], ["4: a c", "2: d b"]);
}
