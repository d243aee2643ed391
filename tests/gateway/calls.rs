use std::path::Path;

use reqwest::Method;
use serde_json::json;

use super::shop::{Shop, TOKEN, refund};
use crate::support::{ADMIN_KEY, Reply, Run, eventually};

#[test]
fn each_outcome_has_its_status_and_the_key_alone_says_who_calls() {
    let shop = Shop::open();
    let server = &shop.server;
    let request = |key: &str| server.request(Method::POST, "/v1/actions", key);
    Reply::of(request("wrong").json(&refund("a", 1))).expect(401);
    Reply::of(request(ADMIN_KEY).json(&refund("a", 1))).expect(403);
    assert_eq!(Reply::of(request(&shop.key).body("{not json")).expect(400)["code"], "bad_request");

    let done = Reply::of(request(&shop.key).header("Reach-User", "张三".as_bytes()).json(&refund("a", 1)))
        .expect(200);
    assert_eq!(done["data"], json!({"path": "/refunds/a"}));
    assert_eq!(shop.requests("/refunds/a")[0].headers["authorization"], format!("Bearer {TOKEN}"));
    let step = shop.chain("a", "ok")["steps"][0].take();
    assert_eq!(
        (&step["agent_id"], &step["user_id"], &step["decision"]["policy"]),
        (&json!("bot"), &json!("张三"), &json!("orders"))
    );

    shop.call(refund("b", 1)).expect(200);
    assert_eq!(shop.call(refund("b", 2)).expect(409)["code"], "idempotency_conflict");
    shop.call(json!({"type": "order.nothing"})).expect(404);
    shop.call(json!({"type": "order.refund", "payload": {"id": 1}})).expect(422);
    shop.call(json!({"type": "order.get", "payload": {"id": "1"}, "actor": {"id": "boss"}})).expect(403);

    let guest = server.add_key(&["guest", "--can", "call", "--role", "guest"]);
    assert_eq!(server.post("/v1/actions", &guest, &refund("c", 1)).expect(403)["code"], "no_policy");
    let look = json!({"type": "order.get", "payload": {"id": "1"}});
    server.post("/v1/actions", &guest, &look).expect(200);
    let limited = request(&guest).json(&look).send().unwrap();
    assert!(limited.status() == 429 && limited.headers().contains_key("retry-after"));
    let path = format!("/v1/actions/{}", done["action_id"].as_str().unwrap());
    Reply::of(server.request(Method::GET, &path, &guest)).expect(404);
    assert_eq!(Reply::of(server.request(Method::GET, &path, &shop.key)).expect(200)["data"], done["data"]);

    let numbered =
        json!({"type": "order.get", "payload": {"id": "1"}, "trace_id": 77, "actor": {"delegated_by": 204}});
    let looked = shop.call(numbered).expect(200);
    let again = |key| {
        server.request(Method::GET, &format!("/v1/actions/{}", looked["action_id"].as_str().unwrap()), key)
    };
    assert_eq!(Reply::of(again(&shop.key).header("Reach-User", "204")).expect(200), looked);
    Reply::of(again(&shop.key).header("Reach-User", "205")).expect(404);
    Reply::of(again(&guest)).expect(404);
    let misspelt = shop.call(json!({"type": "order.get", "trace_id": 77, "sceen": "chat"})).expect(422);
    assert!(misspelt["message"].as_str().unwrap().contains("sceen"));
    assert_eq!(shop.chain("77", "invalid_arguments")["steps"][0]["user_id"], "204");

    let trace = "5c1d0e77a9b34f0c8e21d4a6b7f90311";
    let traced =
        request(&shop.key).header("traceparent", format!("00-{trace}-9a0b44c2e1d87f65-01")).json(&look);
    assert_eq!(Reply::of(traced).expect(200)["trace_id"], trace);
    assert!(
        shop.requests("/orders/1").pop().unwrap().headers["traceparent"].to_str().unwrap().contains(trace)
    );

    let call = |args: &[&str]| Run::of(server.command(&shop.key).arg("call").args(args));
    assert_eq!(call(&["order.get", r#"{"id": "7"}"#]).exits(0).json(), json!({"path": "/orders/7"}));
    assert_eq!(call(&["order.nothing", "--json"]).exits(1).json()["code"], "tool_not_found");
    assert!(call(&["order.get", "{id}"]).exits(2).stderr.contains("not JSON"));

    let document = server.get("/openapi.json");
    assert!(document["paths"]["/v1/actions"]["post"]["responses"]["409"].is_object());
    assert!(document["components"]["schemas"]["Action"]["properties"]["idempotency_key"].is_object());
}

#[test]
fn a_refund_that_was_running_at_kill_9_never_runs_again() {
    let mut shop = Shop::open();
    shop.call(refund("done", 1)).expect(200);
    let hanging = shop.server.request(Method::POST, "/v1/actions", &shop.key).json(&refund("hangs", 1));
    let caller = std::thread::spawn(|| hanging.send().is_err());
    eventually("the refund to reach the shop", || shop.requests("/refunds/hangs").pop());
    shop.server.restart();
    assert!(caller.join().unwrap());

    shop.call(refund("done", 1)).expect(200);
    let unknown = shop.call(refund("hangs", 1)).expect(504);
    assert_eq!(unknown["code"], "outcome_unknown");
    assert_eq!(shop.alert("pending_stuck")["action_id"], unknown["action_id"]);
    let id = unknown["action_id"].as_str().unwrap();
    assert!(shop.server.reach(&["actions", "list"]).exits(0).stdout.contains(id));
    let pinned = shop.server.add_key(&["hers", "--can", "approve", "--user", "another"]);
    let as_pinned = |args: &[&str]| Run::of(shop.server.command(&pinned).arg("actions").args(args));
    assert!(!as_pinned(&["list"]).exits(0).stdout.contains(id));
    assert!(as_pinned(&["settle", id, "succeeded", "--reason", "a guess"]).stderr.contains("other users"));
    shop.server
        .reach(&["actions", "settle", id, "succeeded", "--reason", "in the ledger", "--result", "7"])
        .exits(0);
    assert_eq!(shop.call(refund("hangs", 1)).expect(200)["data"], 7);
    assert_eq!((shop.requests("/refunds/done").len(), shop.requests("/refunds/hangs").len()), (1, 1));
    assert_eq!(shop.chain("hangs", "ok")["steps"][0]["status"], "success");
    for command in ["replay hangs", "audit query --trace hangs", "audit export --format csv", "audit report"]
    {
        let shown = shop.server.reach(&Vec::from_iter(command.split(' '))).stdout;
        assert!(shown.contains("settled by hand, by admin: in the ledger"), "{command}: {shown}");
    }
}

#[test]
fn an_erasure_ends_a_waiting_call_and_spares_what_is_decided_after_it() {
    let shop = Shop::open();
    let for_ann = |id: &str, amount| {
        let mut action = refund(id, amount);
        (action["trace_id"], action["actor"]) = ("hers".into(), json!({"delegated_by": "ann"}));
        action
    };
    shop.call(for_ann("waits", 900)).expect(202);
    let erased = shop.server.reach(&["audit", "erase", "--user", "ann", "--reason", "t-1", "--yes"]).exits(0);
    assert!(erased.stdout.contains("That ends 1 open request for approval."), "{}", erased.stdout);
    shop.call(for_ann("later", 5)).expect(200);

    let records = eventually("both records", || {
        Some(shop.server.get("/api/audit?trace=hers")["records"].clone())
            .filter(|records| records[0]["code"] == "ok")
    });
    assert_eq!((&records[0]["user_id"], &records[0]["input_snapshot"]["amount"]), (&json!("ann"), &json!(5)));
    assert_eq!((&records[1]["code"], &records[1]["user_id"]), (&json!("approval_rejected"), &json!(null)));
}

#[test]
fn a_token_in_a_command_line_or_an_upstream_error_is_masked_everywhere_at_debug_level() {
    let shop = Shop::open();
    let given = "user-given-s3cr3t";
    let write = |tool: &str, payload| json!({"type": tool, "payload": payload, "idempotency_key": tool, "trace_id": "t"});
    let replies = [
        shop.call(write("order.sign", json!({"token": given}))),
        shop.call(write("order.broken", json!({}))),
    ];
    let replies = replies.map(|reply| reply.expect(502));
    let chain = eventually("both steps", || {
        Some(shop.chain("t", "upstream_error")).filter(|chain| chain["steps"][1].is_object())
    });
    for secret in [TOKEN, given] {
        assert!(!format!("{replies:?}{chain}{}", shop.server.log()).contains(secret), "{secret}");
        assert!(!holds(&shop.server.data_dir().join("router"), secret), "{secret}");
    }
}

fn holds(path: &Path, text: &str) -> bool {
    match path.read_dir() {
        Ok(entries) => entries.flatten().any(|entry| holds(&entry.path(), text)),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).contains(text),
    }
}
