//! Many policies of one role and tool, which are found by scene.

use reach_policy::{Question, Rules};
use reach_schemas::Effect::{Allow, Approve, Deny};
use serde_json::json;

use crate::{ask, call, rules};

fn crowd() -> Rules {
    let policy = |name: &str, effect: &str, scene: &str, limit: &str| {
        format!(
            "name: {name}, effect: {effect}, tool: order.refund, {scene} conditions: {{role: support, {limit}}}\n"
        )
    };
    let allows = (0..200).map(|n| {
        policy(&format!("p{n}"), "allow", &format!("scene: desk_{n},"), &format!("amount_lte: {}", 100 + n))
    });
    let others = [
        policy("ask", "approve", "scene: [desk_7, desk_70, desk_199],", "amount_gt: 50"),
        policy("never_13", "deny", "", "amount: 13"),
        policy("shut", "deny", "scene: desk_150,", "amount_gt: 0"),
    ];
    rules(&allows.chain(others).collect::<String>())
}

fn refund(scene: Option<&str>, amount: usize) -> Question {
    Question {
        scene: scene.map(Into::into),
        ..call("order.refund", json!({"order_id": "1", "amount": amount}))
    }
}

#[test]
fn each_scene_gets_its_own_policies_and_those_of_any_scene() {
    let rules = crowd();
    for n in 0..200 {
        let decide = |amount| ask(&rules, &refund(Some(&format!("Desk-{n}")), amount)).decision;
        let (effect, policy) = match n {
            7 | 70 | 199 => (Approve, "ask".into()),
            150 => (Deny, "shut".into()),
            _ => (Allow, format!("p{n}")),
        };
        let decision = decide(100 + n);
        assert!(decision.considered.iter().all(|other| other.policy != policy), "it is weighed once");
        assert_eq!((decision.effect, decision.policy), (effect, Some(policy)));
        assert_eq!(decide(13).effect, Deny);
    }
    assert_eq!(ask(&rules, &refund(None, 20)).decision.policy.as_deref(), Some("shut"), "doubt denies");
}

#[test]
fn a_miss_still_names_the_nearest_policy() {
    let rules = crowd();
    let nearest =
        |scene, amount| ask(&rules, &refund(Some(scene), amount)).decision.considered[0].policy.clone();
    assert_eq!(nearest("desk_42", 143), "p42");
    assert_eq!(nearest("desk_123x", 20), "p123");
}
