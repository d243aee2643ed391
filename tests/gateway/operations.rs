use reqwest::Method;
use serde_json::{Value, json};

use super::shop::{Shop, refund};
use crate::support::{Reply, Run, eventually};

#[test]
fn only_the_named_approver_decides_and_only_once() {
    let shop = Shop::open();
    let server = &shop.server;
    let id = shop.call(refund("big", 900)).expect(202)["action_id"].as_str().unwrap().to_owned();
    let alert = shop.alert("approval");
    assert!(alert["trace_id"] == "big" && alert["text"].as_str().unwrap().contains(&id));

    let supervisor = server.add_key(&["sam", "--can", "approve", "--role", "supervisor"]);
    let (path, yes) = (format!("/v1/approvals/{id}"), json!({"decision": "approve"}));
    for outsider in [
        shop.key.clone(),
        server.add_key(&["intern", "--can", "approve", "--role", "intern"]),
        server.add_key(&["disguise", "--can", "approve", "--role", "supervisor", "--agent", "bot"]),
        server.add_key(&["elsewhere", "--can", "approve", "--role", "supervisor", "--user", "bob"]),
    ] {
        server.post(&path, &outsider, &yes).expect(403);
    }
    let approvals = |args: &[&str]| Run::of(server.command(&supervisor).arg("approvals").args(args));
    assert!(approvals(&["list"]).exits(0).stdout.contains(r#""amount":900"#));
    approvals(&["approve", id.get(..8).unwrap(), "--reason", "customer called"]).exits(0);
    server.post(&path, &supervisor, &json!({"decision": "reject"})).expect(409);
    approvals(&["reject", &id]).exits(1);
    approvals(&["reject", "no-such-call"]).exits(1);
    assert_eq!(shop.requests("/refunds/big").len(), 1);
    assert_eq!(shop.chain("big", "ok")["steps"][0]["approval"]["approver"], "sam");

    let mut own = refund("own", 5);
    own["actor"] = json!({"delegated_by": "ann"});
    let path = format!("/v1/approvals/{}", shop.call(own).expect(202)["action_id"].as_str().unwrap());
    let as_user = |user| {
        Reply::of(server.request(Method::POST, &path, &shop.key).header("Reach-User", user).json(&yes))
    };
    server.post(&path, &supervisor, &yes).expect(403);
    as_user("bob").expect(403);
    assert_eq!(as_user("ann").expect(200)["status"], "success");
}

#[test]
fn a_late_callback_raises_an_alert_and_a_forged_one_is_refused() {
    let shop = Shop::open();
    let ship = json!({"type": "order.ship", "idempotency_key": "s", "trace_id": "shipping"});
    let id = shop.call(ship.clone()).expect(202)["action_id"].take();
    assert_eq!(shop.alert("pending_stuck")["trace_id"], "shipping");

    let headers = shop.requests("/later").remove(0).headers;
    assert_eq!(headers["reach-callback-url"], format!("{}/v1/callbacks", shop.server.url));
    let report = json!({"action_id": id, "data": {"parcel": "P-1"}});
    shop.server.post("/v1/callbacks", &shop.key, &report).expect(401);
    shop.call(ship.clone()).expect(202);
    shop.server.post("/v1/callbacks", headers["reach-callback-token"].to_str().unwrap(), &report).expect(200);
    assert_eq!(shop.call(ship).expect(200)["data"], report["data"]);
}

#[test]
fn operators_hear_of_trouble_and_can_stop_a_tool_or_edit_the_rules() {
    let shop = Shop::open();
    let server = &shop.server;
    let look = json!({"type": "order.get", "payload": {"id": "1"}});
    let circling = json!({"type": "order.get", "payload": {"id": "2"}, "trace_id": "<!channel>"});
    eventually("the loop guard", || (shop.call(circling.clone()).status == 429).then_some(()));
    assert!(!shop.alert("loop")["text"].as_str().unwrap().contains("<!channel>"));
    let mut keys = 0..;
    let mut fail =
        || shop.call(json!({"type": "order.broken", "idempotency_key": format!("{:?}", keys.next())}));
    eventually("the breaker", || (fail().status == 503).then_some(()));
    assert_eq!(shop.alert("breaker_open")["tool"], "order.broken");

    let listed = || {
        Run::of(server.command(&shop.key).args(["tools", "list", "--json"])).exits(0).json()["tools"].take()
    };
    let has_get = |tools: Value| tools.as_array().unwrap().iter().any(|tool| tool["name"] == "order.get");
    Run::of(server.command(&shop.key).args(["tools", "disable", "order.get"])).exits(2);
    server.reach(&["tools", "disable", "order.gte"]).exits(1);
    server.reach(&["tools", "disable", "order.get"]).exits(0);
    shop.call(look.clone()).expect(403);
    assert!(!has_get(listed()) && server.reach(&["tools", "list"]).stdout.contains("order.get (disabled)"));
    assert_eq!(shop.alert("denials")["agent_id"], "bot");
    server.reach(&["tools", "enable", "order.get"]).exits(0);
    assert!(has_get(listed()));

    server.sandbox.write("policies.yaml", "policies:\n  - {name: typo, efect: allow}");
    eventually("the refusal", || server.reach(&["tools", "list"]).stderr.find("policies.yaml:2"));
    shop.call(look.clone()).expect(200);
    server.sandbox.write("policies.yaml", "policies: []");
    eventually("the reload", || (shop.call(look.clone()).status == 403).then_some(()));
}

#[test]
fn a_call_does_not_run_once_its_key_is_revoked_even_if_another_takes_its_name() {
    let shop = Shop::open();
    let pending = shop.call(refund("big", 900)).expect(202);
    shop.server.reach(&["keys", "revoke", "bot"]).exits(0);
    shop.server.add_key(&["bot", "--can", "call", "--role", "support"]);
    let supervisor = shop.server.add_key(&["sam", "--can", "approve", "--role", "supervisor"]);
    let path = format!("/v1/approvals/{}", pending["action_id"].as_str().unwrap());
    let outcome = shop.server.post(&path, &supervisor, &json!({"decision": "approve"})).expect(200);
    assert_eq!((&outcome["code"], shop.requests("/refunds/big").len()), (&json!("policy_denied"), 0));
}
