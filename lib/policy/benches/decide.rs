//! The time of a decision, alone and with its explanation written out as JSON.
#![expect(clippy::expect_used, reason = "a benchmark")]

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use reach_policy::{Call, Caller, Rules};
use reach_schemas::{Effect, Object, Timestamp};

/// How policy `i` gets its role, namespace and scene, and how it words its limit.
#[derive(Clone, Copy)]
struct Layout {
    name: &'static str,
    place: fn(usize) -> (usize, usize, usize),
    limit: fn(usize) -> String,
}

fn spread(i: usize) -> (usize, usize, usize) {
    (i % 100, i / 100 % 20, i / 2000)
}

fn limit_of(i: usize) -> usize {
    100 + i % 900
}

const PLAIN: Layout =
    Layout { name: "plain", place: spread, limit: |i| format!("amount_lte: {}", limit_of(i)) };
const CEL: Layout =
    Layout { name: "cel", place: spread, limit: |i| format!("when: args.amount <= {}", limit_of(i)) };
const CROWDED: Layout = Layout { name: "one role and tool", place: |_| (0, 0, 0), ..PLAIN };

fn rules(layout: Layout, count: usize) -> Rules {
    let tool = |n| format!("- {{name: act, namespace: ns{n}, parameters: {{amount: {{type: number}}}}}}\n");
    let policy = |i| {
        let ((role, namespace, scene), limit) = ((layout.place)(i), (layout.limit)(i));
        format!(
            "- {{name: p{i}, effect: allow, namespace: ns{namespace}, scene: scene{scene}, \
             conditions: {{role: role{role}, {limit}}}}}\n"
        )
    };
    let (tools, policies): (String, String) = ((0..20).map(tool).collect(), (0..count).map(policy).collect());
    Rules::from_yaml(&format!("tools:\n{tools}"), &format!("policies:\n{policies}")).expect("the rules load")
}

fn decide(criterion: &mut Criterion) {
    let sets = [(PLAIN, 10), (PLAIN, 1000), (PLAIN, 10_000), (CEL, 1000), (CEL, 10_000), (CROWDED, 1000)];
    for (layout, count) in sets {
        let (rules, facts) = (rules(layout, count), Object::new());
        // Each request is aimed at a policy of its own; one in four is over every limit.
        let request = |n: usize| {
            let (role, namespace, scene) = (layout.place)(n * 7919 % count);
            let amount = if n.is_multiple_of(4) { 5000 } else { 50 };
            let tool = rules.catalogue.get(&format!("ns{namespace}.act")).expect("the tool exists");
            (
                tool,
                format!("role{role}"),
                format!("scene{scene}"),
                Object::from_iter([("amount".into(), amount.into())]),
            )
        };
        let requests: Vec<_> = (0..1024).map(request).collect();
        let calls: Vec<Call<'_>> = (requests.iter())
            .map(|(tool, role, scene, args)| {
                let caller = Caller { agent_id: "agent", role, scene: Some(scene), user_id: None };
                Call {
                    tool,
                    caller,
                    operation: None,
                    args,
                    facts: &facts,
                    paths: &[],
                    now: Timestamp::UNIX_EPOCH,
                }
            })
            .collect();
        let allowed = calls.iter().filter(|call| rules.policies.decide(**call).effect() == Effect::Allow);
        assert_eq!(allowed.count(), 768);

        let mut calls = calls.iter().cycle();
        let mut next = || rules.policies.decide(*black_box(calls.next().expect("a cycle has no end")));
        let mut group = criterion.benchmark_group(layout.name);
        group.bench_function(BenchmarkId::new("decide", count), |timer| timer.iter(&mut next));
        group.bench_function(BenchmarkId::new("decide and write JSON", count), |timer| {
            timer.iter(|| next().to_json())
        });
    }
}

criterion_group!(benches, decide);
criterion_main!(benches);
