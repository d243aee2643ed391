//! Small agent runs, for the tests of lists, failures and verdicts.

use serde_json::{Value, json};

/// A run in which the agent looks an order up and refunds it to `card`. Each of its events has the fields of `labels`.
pub(crate) fn refund(id: &str, minute: u32, request: &str, card: &str, labels: &Value) -> Vec<Value> {
    let steps = [
        json!({"kind": "model", "tool": if minute.is_multiple_of(2) { "small" } else { "large" },
               "input_snapshot": [{"role": "user", "content": request}], "model_output": "I will look it up.",
               "tokens": {"input": 100 * minute, "output": 7}, "cost_usd": f64::from(minute % 5) / 8.0}),
        json!({"tool": "order.get", "input_snapshot": {"order_id": "SO-7"},
               "output_snapshot": {"cards": ["visa_11", "visa_22", "visa_33"]}}),
        json!({"tool": "order.refund", "input_snapshot": {"order_id": "SO-7", "card": card},
               "output_snapshot": "refunded", "duration_ms": minute * 7 % 10}),
    ];
    let event = |(second, mut step): (u32, Value)| {
        let time = format!("2026-05-01T10:{minute:02}:{second:02}Z");
        let place = json!({"trace_id": id, "event_id": format!("{id}-{second}"), "time": time});
        for fields in [&place, labels] {
            step.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        }
        step
    };
    (0..).zip(steps).map(event).collect()
}

pub(crate) fn verdict(id: &str, passed: bool) -> Value {
    json!({"trace_id": id, "tool": "verdict", "kind": "verdict", "verdict": {"passed": passed, "by": "eval"}})
}
