//! Four runs of a shop's agents: a clean refund, a denied one, a loop, and a failure beneath a sub-agent.

use jiff::SignedDuration;
use reach_policy::Rules;
use reach_schemas::{Chain, Timestamp};
use serde_json::{Value, json};

pub(super) const TOOLS: &str = "tools:
  - {namespace: order, name: get, risk: read, parameters: {order_id: {type: string}}}
  - {namespace: order, name: refund, risk: write, parameters: {order_id: {type: string}, amount: {type: number}}}
";

const SMALL_REFUNDS: &str =
    "name: small_refunds\neffect: allow\ntool: order.refund\nconditions:\n  role: support\n  amount_lte: 500";

/// Support may read orders, and refund up to `limit`.
pub(super) fn rules(limit: u32) -> Rules {
    let policies = format!(
        "policies:
  - {{name: read_orders, effect: allow, tool: order.get, conditions: {{role: support}}}}
  - {{name: small_refunds, effect: allow, tool: order.refund, conditions: {{role: support, amount_lte: {limit}}}}}"
    );
    Rules::from_yaml(TOOLS, &policies).unwrap()
}

pub(super) fn at(ms: i64) -> Timestamp {
    "2027-03-04T10:00:00Z".parse::<Timestamp>().unwrap().checked_add(SignedDuration::from_millis(ms)).unwrap()
}

pub(super) fn chains() -> Vec<Chain> {
    vec![refund("tr_clean", 0, 120), refund("tr_denied", 60_000, 900), restock(120_000), shipping(180_000)]
}

/// A chain whose steps are numbered, and laid one after another unless they have a time.
pub(super) fn chain(mut head: Value, start_ms: i64, mut steps: Vec<Value>) -> Chain {
    let mut clock = start_ms;
    for (index, step) in steps.iter_mut().enumerate() {
        step["index"] = json!(index);
        (step["agent_id"], step["scene"]) = (head["agent_id"].clone(), head["scene"].clone());
        if step["time"].is_null() {
            step["time"] = json!(at(clock));
            clock += step["duration_ms"].as_i64().unwrap_or(0);
        }
    }
    (head["steps"], head["started_at"], head["duration_ms"]) =
        (json!(steps), json!(at(start_ms)), json!(clock - start_ms));
    serde_json::from_str(&head.to_string()).unwrap()
}

fn refund(trace_id: &str, start_ms: i64, amount: u32) -> Chain {
    let checks = json!([
        {"condition": "role", "wanted": "support", "seen": "support", "passed": true},
        {"condition": "amount_lte", "wanted": 500, "seen": amount, "passed": amount <= 500},
    ]);
    let mut head = json!({"trace_id": trace_id, "agent_id": "support-bot", "scene": "order_refund", "user_id": "u_204",
        "session_id": "s_9", "tokens": 412, "policy_sets": {"f00d": {"small_refunds": SMALL_REFUNDS}}});
    let mut refund = json!({"tool": "order.refund", "role": "support", "turn": 2, "duration_ms": 180, "id": "act_refund",
        "args": {"order_id": "SO-7", "amount": amount}, "result": {"refund_id": "R-9"},
        "decision": {"effect": "allow", "policy": "small_refunds", "checks": checks, "policy_set": "f00d"},
        "handling": {"limits": [{"limit": "max_sum.amount", "policy": "small_refunds", "used": 320, "max": 1000}]}});
    if amount > 500 {
        head["status"] = json!("error");
        head["cause"] = json!({"step": 3, "summary": "order.refund was denied: small_refunds wants an amount of at most 500."});
        refund = json!({"tool": "order.refund", "role": "support", "turn": 2, "duration_ms": 1, "args": refund["args"],
            "status": "error", "code": "no_policy", "error": "No policy allows this call.",
            "decision": {"effect": "deny", "policy_set": "f00d", "considered": [{"policy": "small_refunds", "effect": "allow", "checks": checks}]}});
    }
    let steps = vec![
        json!({"kind": "model", "tool": "assistant", "model_output": "请帮我申请退款: I will look the order up.", "duration_ms": 400, "tokens": 200}),
        json!({"tool": "order.get", "role": "support", "turn": 0, "args": {"order_id": "SO-7"}, "duration_ms": 90,
            "result": r#"{"total": 900.50, "items": [{"sku": "KB-1", "qty": 2}], "note": "客户要求退款"}"#,
            "decision": {"effect": "allow", "policy": "read_orders", "matched_conditions": {"role": "support"}},
            "warnings": ["orderId was read as order_id"],
            "handling": {"intent": "look up order SO-7", "candidates": [{"tool": "order.get", "score": 0.91}, {"tool": "order.list", "score": 0.4}],
                "limits": [{"limit": "rate_per_minute", "policy": "read_orders", "used": 12, "max": 120}],
                "changes": [{"kind": "renamed", "field": "order_id", "was": "orderId"}, {"kind": "hidden", "field": "phone"}]}}),
        json!({"kind": "model", "tool": "assistant", "model_output": "The keyboards came broken, so I will refund them.", "duration_ms": 350, "tokens": 212}),
        refund,
    ];
    chain(head, start_ms, steps)
}

fn restock(start_ms: i64) -> Chain {
    let mut steps = vec![json!({"tool": "stock.list", "args": {}, "result": ["KB-1"], "duration_ms": 30})];
    for round in 0..14 {
        steps.push(
            json!({"tool": "stock.check", "args": {"sku": "KB-1"}, "result": {"left": 0}, "duration_ms": 20}),
        );
        steps.push(json!({"tool": "purchase.create", "args": {"sku": "KB-1", "qty": 50}, "duration_ms": 60,
            "result": {"state": "draft", "request_id": format!("rq-{round}")}}));
    }
    let summary = "stock.check ▶ purchase.create, 14 times";
    let head = json!({"trace_id": "tr_loop", "agent_id": "stock-bot", "scene": "restock", "status": "error",
        "cause": {"step": 3, "summary": format!("The agent went round in circles: {summary}.")},
        "loops": [{"kind": "cycle", "steps": (1..29).collect::<Vec<_>>(), "period": 2, "stop_at": 7, "summary": summary,
            "wasted_ms": 1040, "wasted_tokens": 5200}]});
    chain(head, start_ms, steps)
}

fn shipping(start_ms: i64) -> Chain {
    let failed = json!({"code": "upstream_error", "duration_ms": 100, "error": "503 from the carrier"});
    let steps = vec![
        json!({"kind": "agent", "tool": "dispatcher", "duration_ms": 900}),
        json!({"tool": "rate.quote", "parent": 0, "parallel": true, "args": {"carrier": "post"}, "result": 7.5, "time": at(start_ms), "duration_ms": 200}),
        json!({"tool": "rate.quote", "parent": 0, "parallel": true, "args": {"carrier": "air"}, "result": 19, "time": at(start_ms), "duration_ms": 300}),
        json!({"kind": "missing", "tool": "span 7f3a", "parent": 0, "time": at(start_ms + 400)}),
        json!({"tool": "label.print", "parent": 3, "args": {"carrier": "post"}, "time": at(start_ms + 400), "duration_ms": 500,
            "status": "error", "code": "upstream_error", "error": "503 from the carrier", "attempts": [failed, failed],
            "decision": {"effect": "approve", "policy": "labels", "considered": [{"policy": "shipping", "effect": "allow", "verdict": "beaten", "why": "labels is stricter"}]},
            "approval": {"state": "approved", "approver": "ana", "reason": "address checked"}, "extra": {"http.status": 503}}),
    ];
    let head = json!({"trace_id": "tr_upstream", "agent_id": "ship-bot", "user_id": "u_77", "status": "error",
        "cause": {"step": 4, "summary": "label.print failed: 503 from the carrier."}});
    chain(head, start_ms, steps)
}
