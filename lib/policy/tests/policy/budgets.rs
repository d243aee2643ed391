//! Counts and sums, replayed over recorded calls.

use proptest::prelude::*;
use reach_policy::{ImpactTally, Redecision, Rules};
use reach_schemas::{Step, Timestamp};
use serde_json::{Value, json};

fn limited(limits: &str) -> Rules {
    crate::rules(&format!(
        "name: p, effect: allow, tool: order.refund, conditions: {{role: support}}, resource_limits: {{{limits}}}"
    ))
}

/// A refund that was allowed in this minute, which is also its index.
fn refund(minute: u32, amount: u32, changes: Value) -> Step {
    let mut step = json!({
        "index": minute, "tool": "order.refund", "role": "support", "user_id": "ann", "args": {"amount": amount},
        "time": Timestamp::from_second(i64::from(minute) * 60).unwrap(), "decision": {"effect": "allow", "policy": "p"},
    });
    step.as_object_mut().unwrap().extend(crate::object(changes));
    serde_json::from_str(&step.to_string()).unwrap()
}

/// What the router recorded of a sum of at most 500.
fn at_total(used: u32) -> Value {
    let limits =
        json!([{"limit": "max_sum.amount", "policy": "p", "used": used, "max": 500, "exceeded": used > 500}]);
    json!({"code": if used > 500 { "budget_exceeded" } else { "ok" }, "handling": {"limits": limits}})
}

/// Each change, with the minutes of its first calls.
fn changes(rules: &Rules, steps: &[Step]) -> Vec<String> {
    let mut tally = ImpactTally::new(rules, true);
    steps.iter().rev().for_each(|step| tally.add(&step.index.to_string(), step));
    let impact = tally.finish();
    let groups = impact.groups().into_iter().map(|group| {
        let after = group.shift.after.map_or("unknown", |effect| effect.as_str());
        format!("{} to {after}: {}", group.shift.before, group.traces.join(" "))
    });
    groups.collect()
}

#[test]
fn a_changed_sum_refuses_and_frees_calls_in_the_order_of_their_times() {
    let steps = [refund(0, 400, at_total(400)), refund(1, 200, at_total(600)), refund(2, 4, at_total(404))];
    let under = |max: u32| changes(&limited(&format!("max_sum: {{amount: {max}}}, window: 1d")), &steps);
    assert_eq!(under(500), [""; 0]);
    assert_eq!(under(5), ["allow to deny: 0"]);
    assert_eq!(under(300), ["allow to deny: 0", "deny to allow: 1"]);
    assert_eq!(under(600), ["allow to deny: 2", "deny to allow: 1"]);
    assert_eq!(changes(&limited("timeout_ms: 5"), &steps), ["deny to allow: 1"]);
}

#[test]
fn only_what_ran_for_the_same_holder_within_the_window_counts() {
    let rules = limited("max_calls: 1, window: 1h, per: user");
    let second_call =
        |first: Value, minute| changes(&rules, &[refund(0, 1, first), refund(minute, 1, json!({}))]);
    assert_eq!(second_call(json!({}), 59), ["allow to deny: 59"]);
    assert_eq!(second_call(json!({}), 61), [""; 0]);
    let rejected = json!({"code": "approval_rejected", "approval": {"decided_at": "1970-01-01T00:10:00Z"}});
    assert_eq!(second_call(rejected.clone(), 9), ["allow to deny: 9"]);
    for first in
        [json!({"user_id": "bob"}), json!({"replay_of": "a"}), json!({"code": "rate_limited"}), rejected]
    {
        assert_eq!(second_call(first.clone(), 11), [""; 0], "{first}");
    }
    assert_eq!(second_call(json!({"user_id": null, "args": null}), 1), ["allow to unknown: 0"]);
}

#[test]
fn calls_with_no_time_are_judged_only_where_their_times_could_not_matter() {
    let steps =
        [(0, 60), (1, 200), (2, 60)].map(|(index, amount)| refund(index, amount, json!({"time": null})));
    let rules = limited("max_sum: {amount: 100}, window: 1d");
    assert_eq!(changes(&rules, &steps), ["allow to deny: 1", "allow to unknown: 0"]);
}

#[test]
fn a_trace_alone_cannot_tell_where_other_traces_spent() {
    let steps = [refund(0, 100, at_total(400)), refund(1, 50, at_total(450))];
    let under = |max: u32| limited(&format!("max_sum: {{amount: {max}}}, window: 1d")).redecide_trace(&steps);
    assert!(under(500).is_empty());
    assert!(matches!(Vec::from_iter(under(420)).as_slice(), [(1, Redecision::CannotTell(_))]));
    assert!(
        matches!(&under(5)[&0], Redecision::Decided(now) if now.reason.as_ref().unwrap().contains("max_sum.amount 5"))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 64, ..Default::default() })]

    #[test]
    fn the_replay_refuses_what_a_plain_sliding_sum_would(calls in prop::collection::vec((1..20_u32, 0..80_u32), 0..40)) {
        let rules = limited("max_sum: {amount: 100}, window: 30m");
        let (mut minute, mut ran, mut steps) = (0, Vec::<(u32, u32)>::new(), Vec::new());
        for (gap, amount) in calls {
            minute += gap;
            steps.push(refund(minute, amount, json!({})));
            if ran.iter().filter(|(at, _)| minute - at <= 30).map(|(_, spent)| spent).sum::<u32>() + amount <= 100 {
                ran.push((minute, amount));
            }
        }
        steps.reverse();
        let refused = rules.redecide_trace(&steps);
        for step in &steps {
            prop_assert_eq!(refused.contains_key(&step.index), ran.iter().all(|&(at, _)| at as usize != step.index));
        }
    }
}
