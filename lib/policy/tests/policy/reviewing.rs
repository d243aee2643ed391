use reach_policy::{FindingKind, Usage};
use serde_json::json;

use crate::rules;

#[test]
fn lint_finds_each_kind_of_mistake_and_leaves_sound_rules_alone() {
    let small = "name: small, effect: allow, tool: order.refund, conditions: {role: a, amount_lte: 100}";
    let found = |other: &str| -> Vec<(FindingKind, String)> {
        let findings = rules(&format!("{small}\nname: other, {other}")).policies.lint();
        findings.into_iter().map(|finding| (finding.kind, finding.policy)).collect()
    };
    for (other, kind, policy) in [
        ("effect: deny, namespace: order, conditions: {role: '*'}", FindingKind::Shadowed, "small"),
        ("effect: allow, tag: money, conditions: {role: a, amount_lt: 900}", FindingKind::Shadowed, "small"),
        (
            "effect: deny, tool: order.refund, conditions: {role: A, amount_lte: 100}",
            FindingKind::Contradictory,
            "small",
        ),
        ("effect: allow, tool: '*', conditions: {role: b}", FindingKind::TooWide, "other"),
        ("effect: allow, namespace: mail, conditions: {role: '*'}", FindingKind::TooWide, "other"),
        ("effect: allow, tool: files.move, conditions: {role: b}", FindingKind::TooWide, "other"),
        (
            "effect: allow, tool: mail.send, conditions: {role: b, to_matches: '@shop'}",
            FindingKind::TooWide,
            "other",
        ),
        ("effect: allow, namespace: host, conditions: {role: b}", FindingKind::Ineffective, "other"),
    ] {
        assert_eq!(found(other), [(kind, policy.into())], "{other}");
    }
    assert_eq!(found("effect: approve, tool: order.refund, conditions: {role: a, amount_gt: 100}"), []);
    assert_eq!(found("effect: allow, tool: '*', max_risk: read, conditions: {role: '*'}"), []);
}

#[test]
fn review_finds_unused_and_unjustified_grants() {
    let policies = rules(
        "name: orders, effect: allow, namespace: order, conditions: {role: a}, reason: The desk runs orders.
         name: mail, effect: approve, tool: mail.send, conditions: {role: [a, b]}
         name: reads, effect: allow, tool: '*', max_risk: read, conditions: {role: c}
         name: stop, effect: deny, tool: files.move, conditions: {role: '*'}",
    )
    .policies;
    let mut usage = Usage::default();
    usage.add("orders", "order.refund", 3);
    usage.add("reads", "order.get", 1);
    let review = policies.review(Some(&usage));
    let expected = json!({
        "unused": [{"policy": "mail", "effect": "approve", "target": "tool mail.send", "roles": ["a", "b"]}],
        "wider_than_used": [{"policy": "orders", "tools": ["order.admin.purge"]}],
        "unjustified": [{"policy": "mail", "tools": ["mail.send"]}],
    });
    assert_eq!(json!(review), expected);
    assert_eq!(reach_policy::review(&policies.record(), &usage).unused, review.unused);
}
