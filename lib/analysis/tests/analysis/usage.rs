use serde_json::{Value, json};

use crate::{chain_of, second, with};

fn turn(model: &str, at: i64) -> Value {
    let usage = json!({"input_tokens": 100_000, "cache_read_input_tokens": 100_000, "output_tokens": 10_000});
    json!({"tool": model, "kind": "model", "time": second(at), "duration_ms": 500, "tokens": usage})
}

fn agent() -> Value {
    json!({"tool": "a", "kind": "span", "operation": "invoke_agent", "event_id": "a", "time": second(0),
        "duration_ms": 5000, "tokens": 420_000})
}

#[test]
fn an_agent_above_or_beside_its_turns_does_not_double_them() {
    for parent in [json!({"parent_id": "a"}), json!({})] {
        let chain =
            chain_of([agent(), with(turn("gpt-4o", 0), parent.clone()), with(turn("gpt-4o", 1), parent)]);
        assert_eq!((chain.tokens, chain.usage.cached, chain.cost_usd), (420_000, 200_000, Some(0.95)));
    }
    assert_eq!(
        chain_of([agent(), turn("gpt-4o", 9)]).tokens,
        630_000,
        "a turn after the agent is not its own"
    );
}

#[test]
fn the_senders_cost_comes_first_and_one_unknown_price_makes_the_total_unknown() {
    let billed = || with(turn("ours", 0), json!({"cost_usd": 0.025}));
    assert_eq!(chain_of([billed(), turn("gpt-4o", 1)]).cost_usd, Some(0.5));
    let chain = chain_of([billed(), turn("ours", 1)]);
    assert_eq!((chain.cost_usd, chain.steps[0].cost_usd, chain.steps[1].cost_usd), (None, Some(0.025), None));
    assert_eq!(chain_of([json!({"tool": "get"})]).cost_usd, None);
}
