use proptest::prelude::*;
use reach_analysis::{chain, chains, session, summary};
use reach_schemas::approval::ApprovalState;
use reach_schemas::decision::PolicySetRecord;
use reach_schemas::{Chain, Effect, Status, StepKind};
use serde_json::{Value, json};

use crate::{chain_of, event, ok, second, seeded, with};

fn shape(chain: &Chain) -> Vec<(&str, Option<usize>)> {
    chain.steps.iter().map(|step| (step.tool.as_str(), step.parent)).collect()
}

fn approved_write() -> [Value; 4] {
    let base =
        json!({"tool": "refund", "action_id": "a", "time": second(0), "input_snapshot": {"amount": 900}});
    let decision = json!({"effect": "approve", "policy": "big"});
    [
        json!({"event_id": "1", "status": "pending", "code": "approval_required", "decision": decision}),
        json!({"event_id": "2", "kind": "approval", "approval": {"state": "approved", "approver": "mei"}}),
        json!({"event_id": "3", "kind": "started"}),
        json!({"event_id": "4", "status": "success", "output_snapshot": "R-9", "attempts": [{"code": "ok"}]}),
    ]
    .map(|more| with(base.clone(), more))
}

#[test]
fn the_events_of_an_action_are_one_step_in_its_furthest_state() {
    let after = |count| chain_of(approved_write().into_iter().take(count).rev());
    assert_eq!(
        [1, 2, 3, 4].map(|count| after(count).status),
        [Status::Pending, Status::Pending, Status::Error, Status::Success]
    );
    assert_eq!(after(3).steps[0].code.as_deref(), Some("outcome_unknown"));
    let [step] = after(4).steps.try_into().unwrap();
    assert_eq!((step.decision.effect, step.code, step.attempts.len()), (Effect::Approve, None, 1));
    assert_eq!(step.approval.unwrap().state, ApprovalState::Approved);
    assert_eq!(step.result.unwrap().get(), "\"R-9\"");
}

#[test]
fn a_refused_try_does_not_hide_the_next_one() {
    let refused = json!({"tool": "pay", "action_id": "a", "time": second(0), "status": "error", "code": "rate_limited"});
    let started = json!({"tool": "pay", "action_id": "a", "time": second(9), "kind": "started"});
    let [step] = chain_of([refused, started]).steps.try_into().unwrap();
    assert_eq!(step.code.as_deref(), Some("outcome_unknown"));
    assert!(step.warnings[0].contains("rate_limited"));
}

#[test]
fn other_content_under_one_id_never_replaces_the_first() {
    let first = with(ok("get", json!({}), "true"), json!({"event_id": "e"}));
    let forged = with(first.clone(), json!({"output_snapshot": "forged"}));
    let [step] = chain_of([first.clone(), forged.clone(), first, forged]).steps.try_into().unwrap();
    assert_eq!(step.result.unwrap().get(), "\"true\"");
    assert!(step.warnings[0].starts_with("Conflict: 1 more"), "{:?}", step.warnings);
    assert!(step.extra["conflicts"].get().contains("forged"));
}

#[test]
fn two_senders_may_use_one_id() {
    let from = |sender: &str, tool: &str, leaf: u64| {
        let receipt = json!({"sender": sender, "received_at": second(0), "log": "l", "leaf": leaf});
        json!({"tool": tool, "event_id": "1", "receipt": receipt})
    };
    assert_eq!(
        shape(&chain_of([from("a", "x", 0), from("b", "y", 1), from("a", "x", 2)])),
        [("x", None), ("y", None)]
    );
}

#[test]
fn a_missing_parent_is_a_gap_that_closes() {
    let span = |id: &str, parent: Option<&str>, at| json!({"tool": id, "event_id": id, "parent_id": parent, "time": second(at)});
    let (a, b, c) = (span("a", None, 0), span("b", Some("a"), 1), span("c", Some("b"), 2));
    let gapped = chain_of([c.clone(), a.clone()]);
    assert_eq!((gapped.steps[1].kind, gapped.steps[2].parent), (StepKind::Missing, Some(1)));
    assert_eq!((summary(&gapped).steps, gapped.status), (2, Status::Success));
    assert_eq!(shape(&chain_of([c, a, b])), [("a", None), ("b", Some(0)), ("c", Some(1))]);
}

#[test]
fn clocks_that_disagree_do_not_reorder_cause_and_effect() {
    let child = json!({"tool": "child", "parent_id": "p", "time": second(-60)});
    let parent = json!({"tool": "parent", "event_id": "p", "time": second(0)});
    assert_eq!(shape(&chain_of([child, parent])), [("parent", None), ("child", Some(0))]);

    let numbered =
        |tool: &str, seq: u64, at| json!({"tool": tool, "source_id": "r", "seq": seq, "time": second(at)});
    let set_back = chain_of([numbered("c", 2, -29), numbered("a", 0, 0), numbered("b", 1, -30)]);
    assert_eq!(shape(&set_back), [("a", None), ("b", None), ("c", None)]);
}

#[test]
fn events_with_no_time_stand_in_order_of_arrival() {
    let chain = chain_of(["z", "m", "a"].map(|id| json!({"tool": id, "event_id": id})));
    assert_eq!(shape(&chain), [("z", None), ("m", None), ("a", None)]);
}

#[test]
fn overlapping_siblings_are_parallel() {
    let call = |at| json!({"tool": "get", "time": second(at), "duration_ms": 2000});
    let chain = chain_of([0, 1, 3, 5].map(call));
    assert_eq!(chain.steps.iter().map(|step| step.parallel).collect::<Vec<_>>(), [true, true, false, false]);
    assert_eq!(chain.duration_ms, Some(7000.0));
}

#[test]
fn calls_lead_back_to_their_own_agents_turn_and_tokens_count_once() {
    let agent = |id: &str, parent: Option<&str>| json!({"tool": id, "event_id": id, "agent_id": id, "parent_id": parent, "kind": "span", "operation": "invoke_agent"});
    let turn = |parent: &str| json!({"tool": "model", "kind": "model", "parent_id": parent, "tokens": 100});
    let chain = chain_of([
        with(agent("lead", None), json!({"tokens": 200})),
        turn("lead"),
        agent("helper", Some("lead")),
        turn("helper"),
        json!({"tool": "inner", "parent_id": "helper"}),
        json!({"tool": "outer", "parent_id": "lead"}),
    ]);
    assert_eq!((chain.steps[4].turn, chain.steps[5].turn, chain.tokens), (Some(3), Some(1), 200));
    assert_eq!(chain.steps[4].agent_id.as_deref(), Some("helper"));
}

#[test]
fn any_depth_and_any_ring_of_parents_is_safe() {
    let count = 30_000;
    let link = |id: usize| reach_schemas::Event {
        event_id: Some(id.to_string()),
        parent_id: Some(((id + 1) % count).to_string()),
        ..reach_schemas::Event::new("t", "step")
    };
    let chain = chain((0..count).map(link).collect());
    assert_eq!((chain.steps.len(), chain.steps[count - 1].parent), (count, Some(count - 2)));
}

#[test]
fn a_mixed_list_gives_each_trace_its_policies_and_each_session_its_order() {
    let policies =
        [("used", "name: used"), ("unused", "name: unused")].map(|(name, text)| (name.into(), text.into()));
    let set = PolicySetRecord { hash: "h".into(), policies: policies.into() };
    let call = |trace: &str, at| {
        let decision = json!({"effect": "allow", "policy": "used", "policy_set": "h"});
        event(
            json!({"trace_id": trace, "tool": "get", "session_id": "s", "time": second(at), "decision": decision}),
        )
    };
    let all =
        chains(vec![call("late", 9), set.to_event(), call("early", 1), event(json!({"tool": "other"}))]);
    assert_eq!(all.len(), 3);
    assert_eq!(all[0].policy_sets["h"].keys().collect::<Vec<_>>(), ["used"]);
    assert_eq!(session(all, "s").iter().map(|chain| &chain.trace_id).collect::<Vec<_>>(), ["early", "late"]);
}

/// The events of one action, any of which may be lost, with any parent and a clock that may be wrong.
fn action(id: usize) -> impl Strategy<Value = Vec<Value>> {
    let parts = (0..16_usize, 0..6_i64, 0..3_u8, any::<[bool; 5]>(), prop::option::of(0..2_u8));
    parts.prop_map(move |(parent, at, tool, [a, b, c, d, fails], source)| {
        let kept = approved_write().into_iter().zip([a, b, c, d]).enumerate().filter(|(_, (_, kept))| *kept);
        let own = |(stage, (event, _)): (usize, (Value, bool))| {
            let fields = json!({
                "tool": format!("tool{tool}"), "action_id": format!("a{id}"), "event_id": format!("e{id}.{stage}"),
                "parent_id": (parent < 12).then(|| format!("a{parent}")), "time": second(at), "duration_ms": 1500,
                "source_id": source, "seq": source.map(|_| id * 4 + stage), "agent_id": format!("agent{}", parent % 2),
            });
            let event = with(event, fields);
            if fails && stage == 3 { with(event, json!({"status": "error", "error": "broken"})) } else { event }
        };
        kept.map(own).collect()
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_order_of_arrival_and_any_resends_give_the_same_chain(
        (sent, arrived) in (0..10).map(action).collect::<Vec<_>>().prop_flat_map(|actions| {
            let sent = actions.concat();
            let with_resends: Vec<_> = sent.iter().chain(sent.iter().step_by(3)).cloned().collect();
            (Just(sent), Just(with_resends).prop_shuffle())
        })
    ) {
        let chain = chain_of(sent);
        prop_assert_eq!(&chain_of(arrived), &chain);
        prop_assert_eq!(chain.status == Status::Error, chain.cause.is_some());
        for (index, step) in chain.steps.iter().enumerate() {
            prop_assert!(step.index == index && step.parent < Some(index));
        }
    }
}
