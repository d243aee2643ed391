//! A key sees only what it is pinned to, and only while it stands.

use std::io::{BufRead, BufReader};

use reqwest::Method;
use serde_json::{Value, json};

use super::{refund, with};
use crate::support::{ADMIN_KEY, Reply, Server};

/// In every name and value of the records that the pinned keys must not see.
const HIDDEN: &str = "zqhidden";

fn hers(id: &str) -> Value {
    with(
        refund(id, "ann", 1),
        json!({"trace_id": "tr_shared", "action_id": id, "output_snapshot": "parcel for-ann"}),
    )
}

fn his(id: &str, trace: &str) -> Value {
    let name = format!("{HIDDEN}-{id}");
    json!({"trace_id": trace, "event_id": name, "action_id": "a", "tool": name, "user_id": name, "session_id": name,
           "agent_id": name, "scene": name, "reach_policy": name, "allowed": false, "output_snapshot": format!("parcel {name}")})
}

fn pinned_keys(server: &Server) -> [String; 3] {
    [["--user", "ann"], ["--agent", "support-bot"], ["--scene", "OrderRefund"]]
        .map(|[pin, name]| server.add_key(&[&format!("pinned{pin}"), "--can", "read,audit,admin", pin, name]))
}

/// The routes that narrow their answers: how to ask each, and something that the answer must hold.
const NARROWED: [(&str, &str, &str); 19] = [
    ("/api/traces", "", r#""user_id":"ann""#),
    ("/api/traces/{id}", "", "for-ann"),
    ("/api/traces/{id}/steps/{index}", "", "for-ann"),
    ("/api/traces/{id}/events", "", "for-ann"),
    ("/api/chains", "", "for-ann"),
    ("/api/failures", "by=agent", r#""runs":1,"#),
    ("/api/search", "q=parcel", r#""total":1,"#),
    ("/api/overview", "", r#""total":{"calls":1,"#),
    ("/api/audit", "", r#""total":1,"#),
    ("/api/audit", "kind=all&q=parcel", r#""total":1,"#),
    // The hint for a near miss must not give a name away.
    ("/api/audit", "user=zqhidde", r#""total":0,"#),
    ("/api/audit/counts", "group_by=user,tool,result", r#""total":1,"#),
    ("/api/audit/chain", "trace=tr_shared", "for-ann"),
    ("/api/audit/chain/{index}", "trace=tr_shared", "for-ann"),
    ("/api/audit/export/{format}", "", "for-ann"),
    ("/api/audit/report", "", "support-bot"),
    ("/api/audit/report.json", "", r#""actions":1,"#),
    ("/api/audit/bundle", "kind=all&trace=tr_shared", "for-ann"),
    ("/api/audit/checkpoints", "", "agent-reach/"),
];

#[test]
fn every_route_narrows_its_answer_to_a_keys_pins_or_refuses_the_key() {
    let server = Server::start();
    let app = server.add_key(&["app", "--can", "ingest"]);
    server.ingest(&[hers("a"), his("own", &format!("tr_sh{HIDDEN}"))]);
    // This one is in her trace, and is a claim about her action.
    server.post("/v1/events", &app, &json!([his("claim", "tr_shared")])).expect(200);
    server.settle();
    server.reach(&["audit", "hold", "add", "--user", HIDDEN, "--reason", "x"]).exits(0);
    assert!(server.get("/api/audit?user=ann").to_string().contains(HIDDEN));

    let document = server.get("/openapi.json");
    let mut narrowed = 0;
    for key in pinned_keys(&server) {
        for (route, operations) in document["paths"].as_object().unwrap() {
            let needing_key =
                operations.as_object().unwrap().iter().filter(|(_, it)| it["security"].is_array());
            for (method, operation) in needing_key {
                // The prefix is ambiguous only to a key that sees the other trace.
                let path =
                    route.replace("{id}", "tr_sh").replace("{index}", "0").replace("{format}", "jsonl");
                let ask = |query: &str| {
                    let method: Method = method.to_uppercase().parse().unwrap();
                    let reply =
                        server.request(method, &format!("{path}?{query}"), &key).body("[]").send().unwrap();
                    (reply.status().as_u16(), reply.text().unwrap())
                };
                let asked: Vec<_> = NARROWED.iter().filter(|(known, ..)| known == route).collect();
                for (_, query, expected) in &asked {
                    let (status, text) = ask(query);
                    assert!(status == 200 && text.contains(expected), "{route}?{query}: {status} {text}");
                    assert!(!text.contains(HIDDEN), "{route}?{query} leaks: {text}");
                    narrowed += 1;
                }
                // The tail never ends, and has a test of its own. An admin key may also send events.
                let takes_events = operation["description"].as_str().unwrap().contains("ingest");
                if asked.is_empty() && route != "/api/tail" && !takes_events {
                    assert_eq!(
                        ask("").0,
                        403,
                        "{method} {route} must narrow its answer, or refuse a pinned key"
                    );
                }
            }
        }
        let get = |path: &str| Reply::of(server.request(Method::GET, path, &key));
        get(&format!("/api/traces/tr_sh{HIDDEN}")).expect(404);
        for filter in ["user", "session", "agent", "scene", "tool", "policy"] {
            assert_eq!(get(&format!("/api/traces?{filter}={HIDDEN}-claim")).expect(200)["traces"], json!([]));
        }
    }
    assert_eq!(narrowed, 3 * NARROWED.len());
    let reader = server.add_key(&["reader", "--can", "read", "--user", "ann"]);
    Reply::of(server.request(Method::GET, "/api/stats", &reader)).expect(403);
}

#[test]
fn the_tail_is_narrowed_too_and_ends_when_its_key_is_revoked() {
    let server = Server::start();
    let key = server.add_key(&["ann", "--can", "read", "--user", "ann"]);
    let mut lines = BufReader::new(server.request(Method::GET, "/api/tail", &key).send().unwrap()).lines();
    assert!(lines.next().unwrap().unwrap().contains("following"));
    let unnamed = json!({"trace_id": "tr_shared", "event_id": "unnamed", "tool": "look"});
    server.ingest(&[his("own", "tr_his"), hers("a"), his("shared", "tr_shared"), unnamed]);
    let heard = lines.by_ref().map(Result::unwrap).filter(|line| line.starts_with("data:"));
    let heard: Vec<_> = heard.take(2).collect();
    assert!(heard[0].contains(r#""event_id":"a""#) && heard[1].contains("unnamed"), "{heard:?}");

    server.reach(&["keys", "revoke", "ann"]).exits(0);
    server.ingest(&[hers("b")]);
    let rest: Vec<_> = lines.map_while(Result::ok).collect();
    assert_eq!(rest.concat(), "");
}

#[test]
fn opening_a_trace_is_recorded_once_an_hour_for_a_key() {
    let mut server = Server::start();
    server.ingest(&[refund("a", "ann", 1), refund("b", "bob", 1)]);
    let key = server.add_key(&["eng", "--can", "read"]);
    let open = |server: &Server, path: &str, key: &str| {
        Reply::of(server.request(Method::GET, &format!("/api/traces/{path}"), key)).status
    };
    let opened = ["tr_a", "tr_a/steps/0", "tr_a/events", "tr_b/events", "tr_none"]
        .map(|path| open(&server, path, &key));
    assert_eq!(opened, [200, 200, 200, 200, 404]);
    server.restart();
    assert_eq!([open(&server, "tr_a", &key), open(&server, "tr_a", ADMIN_KEY)], [200; 2]);

    let records = server.get("/api/audit?kind=admin&tool=reach.audit.trace")["records"].clone();
    let openings =
        records.as_array().unwrap().iter().map(|it| json!([it["agent_id"], it["input_snapshot"]["trace"]]));
    assert_eq!(json!(Vec::from_iter(openings)), json!([["admin", "tr_a"], ["eng", "tr_b"], ["eng", "tr_a"]]));
}
