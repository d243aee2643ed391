use serde_json::{Value, json};

use super::{Service, edit, initialised};
use crate::support::Server;

fn changes(impact: &Value) -> Vec<String> {
    let line = |group: &Value| {
        format!("{} {} to {}", group["calls"], group["before"], group["after"]).replace('"', "")
    };
    impact["changes"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn first_policies_can_be_tried_on_a_transcript() {
    let sandbox = initialised();
    let call = |(id, amount): (usize, u32)| {
        let function =
            json!({"name": "refund", "arguments": json!({"order_id": "SO-7", "amount": amount}).to_string()});
        json!({"role": "assistant", "tool_calls": [{"id": format!("c{id}"), "type": "function", "function": function}]})
    };
    let messages: Vec<Value> = [20, 900, 30].into_iter().enumerate().map(call).collect();
    sandbox.write("chat.jsonl", json!({"messages": messages}).to_string());
    let diff = ["policy", "diff", "--json", "--file", "chat.jsonl", "--scene", "order_refund"];
    let as_support = sandbox.reach(&[&diff[..], &["--role", "support"]].concat()).exits(0).json();
    assert_eq!(changes(&as_support), ["1 unchecked to approve", "2 unchecked to allow"]);
    assert_eq!(
        changes(&sandbox.reach(&diff).exits(0).json()),
        ["2 unchecked to null", "1 unchecked to null"]
    );
}

#[test]
fn the_gateways_own_calls_are_decided_again_and_reviewed() {
    let (sandbox, shop) = (initialised(), Service::start(|_, _| Some(json!({"done": true}))));
    edit(&sandbox, "tools.yaml", "http://127.0.0.1:9000", &shop.url);
    let server = Server::start_in(sandbox, &[], &[]);
    let key = server.add_key(&["bot", "--can", "call", "--role", "support"]);
    for (amount, status) in [(50, 200), (300, 200), (400, 200), (900, 202)] {
        let action = json!({
            "type": "order.refund", "payload": {"order_id": "SO-7", "amount": amount}, "scene": "order_refund",
            "idempotency_key": amount.to_string(), "actor": {"delegated_by": "ann"},
        });
        server.post("/v1/actions", &key, &action).expect(status);
    }
    let diff = || server.reach(&["policy", "diff", "--json"]).exits(0).json();
    let same = crate::support::eventually("the calls to be stored", || {
        Some(diff()).filter(|impact| impact["calls"] == 4)
    });
    assert_eq!((&same["changed"], &same["cannot_tell"]), (&json!(0), &json!(0)));

    edit(&server.sandbox, "policies.yaml", "{amount: 2000}", "{amount: 700}");
    assert_eq!(changes(&diff()), ["1 allow to deny"]);
    let records = server.get("/api/audit?tool=order.refund&where=args.amount=400")["records"].clone();
    let since = records[0]["time"].as_str().unwrap();
    let latest = server.reach(&["policy", "diff", "--json", "--since", since]).exits(0).json();
    assert_eq!((&latest["calls"], &latest["changed"]), (&json!(2), &json!(1)), "earlier calls count");
    edit(&server.sandbox, "policies.yaml", "{amount: 700}", "{amount: 2000}");

    edit(&server.sandbox, "policies.yaml", "amount_lte: 500", "amount_lte: 100");
    assert_eq!(changes(&diff()), ["2 allow to deny"]);

    edit(&server.sandbox, "policies.yaml", "reason: A second", "# A second");
    let review = server.reach(&["policy", "review", "--json"]).exits(1).json();
    let named = |list: &str| -> Value {
        review[list].as_array().unwrap().iter().map(|grant| grant["policy"].clone()).collect()
    };
    assert_eq!(named("unused"), json!(["list_own_orders", "read_orders"]));
    assert_eq!(named("unjustified"), json!(["large_refunds"]));
}
