//! The debugger and its commands: in a pipe, and in a real pseudo-terminal.

mod commands;
mod on_a_terminal;
mod rerun;

use serde_json::{Value, json};

use crate::support::Sandbox;

const TOOLS: &str = "tools:
  - {namespace: order, name: get, endpoint: 'http://127.0.0.1:9/orders', method: GET, parameters: {order_id: {type: string}}}
  - namespace: order
    name: refund
    endpoint: http://127.0.0.1:9/refunds
    method: POST
    parameters: {order_id: {type: string}, amount: {type: number}}
";

fn policies(limit: u32) -> String {
    format!(
        "policies:
  - {{name: read_orders, effect: allow, tool: order.get, conditions: {{role: support}}}}
  - {{name: small_refunds, effect: allow, tool: order.refund, conditions: {{role: support, amount_lte: {limit}}}}}
"
    )
}

/// One conversation: a refund that worked, then one that was over the limit.
fn refunds() -> Vec<Value> {
    let call = |trace_id: &str, second: u32, tool: &str, rest: Value| {
        let mut event = json!({"trace_id": trace_id, "tool": tool, "agent_id": "support-bot", "role": "support",
            "scene": "order_refund", "session_id": "s_9", "time": format!("2027-01-01T10:00:{second:02}Z"), "duration_ms": 20});
        event.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
        event
    };
    let lookup = json!({"allowed": true, "reach_policy": "read_orders", "input_snapshot": {"order_id": "SO-7"},
        "output_snapshot": {"note": "请帮我申请退款 \u{1b}[2J"}});
    let refunded = json!({"allowed": true, "reach_policy": "small_refunds", "input_snapshot": {"order_id": "SO-7", "amount": 120}});
    let too_much = json!({"condition": "amount_lte", "wanted": 500, "seen": 900, "passed": false});
    let denied = json!({"code": "no_policy", "input_snapshot": {"order_id": "SO-7", "amount": 900},
        "decision": {"effect": "deny", "considered": [{"policy": "small_refunds", "effect": "allow", "checks": [too_much]}]}});
    vec![
        call("tr_good", 1, "order.get", lookup.clone()),
        call("tr_good", 2, "order.refund", refunded),
        call("tr_denied", 3, "order.get", lookup),
        call("tr_denied", 4, "order.refund", denied),
    ]
}

/// A folder with those events in `run.jsonl`, and with policies that allow refunds up to 1000.
fn folder() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("run.jsonl", refunds().iter().map(|event| format!("{event}\n")).collect::<String>());
    sandbox.write("tools.yaml", TOOLS);
    sandbox.write("policies.yaml", policies(1000));
    sandbox
}
