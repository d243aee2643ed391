use reach_policy::{ImpactTally, Redecision, Rules, Source, add_test_case};
use reach_schemas::Effect::{Allow, Deny};
use reach_schemas::{Effect, Step, Timestamp};
use serde_json::{Value, json};

use crate::rules;

const OWN_AND_SMALL: &str = "name: small, effect: allow, tool: order.refund, \
    conditions: {role: support, amount_lte: 100, when: facts.order.customer == user_id}";

fn step(changes: Value) -> Step {
    let mut step = json!({
        "tool": "order.refund", "role": "support", "user_id": "ann", "args": {"order_id": "SO-7", "amount": 80},
        "decision": {"effect": "allow", "policy": "small", "input": {"facts": {"order": {"customer": "ann"}}}},
    });
    step.as_object_mut().unwrap().extend(crate::object(changes));
    serde_json::from_str(&step.to_string()).unwrap()
}

fn again(rules: &Rules, changes: Value) -> Result<Effect, String> {
    match rules.redecide(&step(changes)) {
        Redecision::Decided(decision) => Ok(decision.effect),
        Redecision::CannotTell(why) => Err(why),
        Redecision::NotACall => Err("not a call".into()),
    }
}

#[test]
fn a_step_is_decided_again_unless_the_answer_turns_on_what_was_lost() {
    let rules = rules(OWN_AND_SMALL);
    assert_eq!(again(&rules, json!({})), Ok(Allow));
    assert_eq!(
        again(&rules, json!({"tool": "refund", "args": r#"{"orderId": "SO-7", "amount": 800}"#})),
        Ok(Deny)
    );
    assert_eq!(
        again(&rules, json!({"args": {"order_id": "SO-7", "amount": 5, "pin": "[REDACTED]"}})),
        Ok(Allow)
    );
    assert_eq!(
        again(&rules, json!({"args": {"amount": 800}, "decision": {}})),
        Ok(Deny),
        "whatever the fact was"
    );
    for (changes, lacks) in [
        (json!({"args": {"amount": "[REDACTED]"}}), "args.amount"),
        (json!({"args": null}), "the arguments"),
        (json!({"args": "{\"amount\": 8…[cut: 99 bytes, sha256 ab]"}), "the arguments"),
        (json!({"decision": {}}), "the fact `order`"),
        (json!({"decision": {"input": {"facts": {"order": "[REDACTED]"}}}}), "facts.order.customer"),
        (json!({"role": null}), "the role"),
        (json!({"kind": "model"}), "not a call"),
        (json!({"decision": {"effect": "deny", "reason": "disabled"}}), "not a call"),
    ] {
        let answer = again(&rules, changes);
        assert!(answer.as_ref().is_err_and(|why| why.contains(lacks)), "{lacks}: {answer:?}");
    }
    let stopped = crate::rules(&format!(
        "{OWN_AND_SMALL}\nname: stop, effect: deny, tool: '*', conditions: {{role: '*'}}"
    ));
    assert_eq!(again(&stopped, json!({"args": null})), Ok(Deny));
}

#[test]
fn an_old_scope_is_undone_first() {
    let rules =
        rules("name: p, effect: allow, tool: order.refund, conditions: {role: support, customer_id: ann}");
    let injected = json!({"changes": [{"kind": "injected", "field": "customer_id", "was": "bob"}]});
    assert_eq!(again(&rules, json!({"args": {"customer_id": "ann"}, "handling": injected})), Ok(Deny));
}

#[test]
fn changes_are_grouped() {
    let rules = rules(OWN_AND_SMALL);
    let mut tally = ImpactTally::new(&rules, true);
    for (trace, amount) in [("a", json!(5)), ("b", json!(200)), ("c", json!(300)), ("d", json!("[REDACTED]"))]
    {
        tally.add(trace, &step(json!({"args": {"amount": amount}})));
    }
    let impact = tally.finish();
    assert_eq!((impact.calls, impact.changed, impact.cannot_tell), (4, 2, 1));
    let denied = json!({
        "tool": "order.refund", "before": "allow", "after": "deny", "policy": null, "calls": 2, "traces": ["b", "c"],
        "why": "no policy; the nearest, `small`, fails on amount_lte",
    });
    assert_eq!(json!(impact)["changes"][0], denied);
}

#[test]
fn a_step_becomes_a_test_case_that_passes_until_the_rules_change() {
    let awkward =
        step(json!({"args": {"order_id": "no: #1\n- x", "amount": 80, "pin": "0123", "customer_id": "NO"}}));
    let once = add_test_case("# Ours.\r\ntests: []\r\n", &awkward).unwrap();
    let twice = Source::new("tests.yaml", add_test_case(&once, &step(json!({}))).unwrap());
    let failures = |policy: &str| -> Vec<Option<String>> {
        let results = rules(policy).test(&twice, Timestamp::UNIX_EPOCH, &str::to_owned).unwrap();
        results.into_iter().map(|result| result.failure.map(|failure| failure.message)).collect()
    };
    assert_eq!(failures(OWN_AND_SMALL), [None, None]);
    assert_eq!(failures(&OWN_AND_SMALL.replace("100", "10"))[1].as_deref(), Some("expected allow, got deny"));
}
