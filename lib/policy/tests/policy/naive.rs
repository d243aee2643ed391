//! The precedence rule written out as plainly as it can be, and compared with the indexed evaluator.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use reach_policy::{Principal, ProposedCall, Rules};
use reach_schemas::{Effect, Object, Timestamp};
use serde_json::{Value, json};

const TOOLS: &str = "tools:
  - {name: one, namespace: a, parameters: {n: {}, owner: {}}, permission_tags: [t]}
  - {name: two, namespace: a.b, parameters: {n: {}, owner: {}}}
  - {name: six, namespace: a.b, parameters: {n: {}, owner: {}}}
  - {name: ten, namespace: c, parameters: {n: {}, owner: {}}, permission_tags: [t]}";
const ALL: &[&str] = &["a.one", "a.b.two", "a.b.six", "c.ten"];
const TARGETS: &[(&str, &str, &[&str])] = &[
    ("tool", "a.one", &["a.one"]),
    ("tool", "a.b.two", &["a.b.two"]),
    ("namespace", "a.b", &["a.b.two", "a.b.six"]),
    ("namespace", "a", &["a.one", "a.b.two", "a.b.six"]),
    ("tag", "t", &["a.one", "c.ten"]),
    ("tool", "*", ALL),
];
const CONDITIONS: &[&str] = &["n_lte", "n_gt", "n_ne", "when"];

#[derive(Debug, Clone)]
struct Policy {
    name: String,
    effect: Effect,
    target: (&'static str, &'static str, &'static [&'static str]),
    role: &'static str,
    scene: Option<&'static str>,
    conditions: Vec<&'static str>,
    scope: Option<&'static str>,
    overrides: Vec<String>,
}

#[derive(Debug, Clone)]
struct Request {
    tool: &'static str,
    role: &'static str,
    scene: Option<&'static str>,
    user: Option<&'static str>,
    n: Value,
}

impl Policy {
    fn to_json(&self) -> Value {
        let mut policy = json!({
            "name": self.name, "effect": self.effect, self.target.0: self.target.1, "scene": self.scene.unwrap_or("*"),
            "conditions": {"role": self.role}, "overrides": self.overrides,
        });
        let wanted = json!({"n_lte": 7, "n_gt": 2, "n_ne": 5, "when": "user_id == 'ann'"});
        self.conditions.iter().for_each(|key| policy["conditions"][key] = wanted[key].clone());
        if self.effect != Effect::Deny {
            let scope: Object = self.scope.iter().map(|field| ("owner".into(), json!(field))).collect();
            policy["data"] = json!({"hide": [self.name], "scope": scope});
        }
        policy
    }

    /// Each condition's answer; `None` where its value is missing or wrongly typed.
    fn answers(&self, request: &Request) -> Vec<Option<bool>> {
        let mut answers = vec![
            Some(self.target.2.contains(&request.tool)),
            Some(self.role == "*" || self.role == request.role),
            self.scene.map_or(Some(true), |wanted| request.scene.map(|scene| scene == wanted)),
        ];
        answers.extend(self.conditions.iter().map(|key| match *key {
            "n_lte" => request.n.as_i64().map(|n| n <= 7),
            "n_gt" => request.n.as_i64().map(|n| n > 2),
            "n_ne" => request.n.as_i64().map(|n| n != 5),
            _ => request.user.map(|user| user == "ann"),
        }));
        answers
    }

    fn matches(&self, request: &Request) -> bool {
        self.answers(request).iter().all(|answer| answer.unwrap_or(self.effect != Effect::Allow))
    }

    fn is_as_specific_as(&self, other: &Self) -> bool {
        self.target.2.iter().all(|tool| other.target.2.contains(tool))
            && (other.role == "*" || other.role == self.role)
            && (other.scene.is_none() || other.scene == self.scene)
            && other.conditions.iter().all(|condition| self.conditions.contains(condition))
    }

    fn is_more_specific_than(&self, other: &Self) -> bool {
        self.is_as_specific_as(other) && !other.is_as_specific_as(self)
    }
}

fn remaining<'a>(policies: &'a [Policy], request: &Request) -> Vec<&'a Policy> {
    let matching: Vec<&Policy> = policies.iter().filter(|policy| policy.matches(request)).collect();
    let sets_aside = |exception: &Policy, policy: &Policy| {
        let is_sure = exception.answers(request).iter().all(Option::is_some);
        exception.overrides.contains(&policy.name) && (is_sure || exception.effect >= policy.effect)
    };
    matching
        .iter()
        .filter(|policy| !matching.iter().any(|other| sets_aside(other, policy)))
        .copied()
        .collect()
}

fn policies() -> impl Strategy<Value = Vec<Policy>> {
    let one = (
        select(&[Effect::Allow, Effect::Allow, Effect::Approve, Effect::Deny][..]),
        select(TARGETS),
        select(&["*", "r1", "r2"][..]),
        select(&[None, None, Some("s1"), Some("s2")][..]),
        subsequence(CONDITIONS, 0..=2),
        select(&[None, None, None, Some("user_id"), Some("agent_id")][..]),
        any::<u16>(),
    );
    prop::collection::vec(one, 0..12).prop_map(|drawn| {
        let plain: Vec<Policy> = (drawn.iter().cloned().enumerate())
            .map(|(i, (effect, target, role, scene, conditions, scope, _))| Policy {
                name: format!("p{i}"),
                effect,
                target,
                role,
                scene,
                conditions,
                scope,
                overrides: Vec::new(),
            })
            .collect();
        let with_exceptions = plain.iter().zip(drawn).map(|(policy, (.., picks))| {
            let picked = plain
                .iter()
                .enumerate()
                .filter(|(i, other)| picks >> i & 1 == 1 && policy.is_more_specific_than(other));
            Policy { overrides: picked.map(|(_, other)| other.name.clone()).collect(), ..policy.clone() }
        });
        with_exceptions.collect()
    })
}

fn request() -> impl Strategy<Value = Request> {
    let n = select(vec![json!(1), json!(3), json!(5), json!(7), json!(8), json!("3"), json!(null)]);
    let (scene, user) = (&[None, Some("s1"), Some("s2")][..], &[None, Some("ann"), Some("bob")][..]);
    (select(ALL), select(&["r1", "r2"][..]), select(scene), select(user), n)
        .prop_map(|(tool, role, scene, user, n)| Request { tool, role, scene, user, n })
}

fn load(policies: &[Policy]) -> Rules {
    let lines: String = policies.iter().map(|policy| format!("- {}\n", policy.to_json())).collect();
    Rules::from_yaml(TOOLS, &format!("policies:\n{lines}")).map_err(|error| error.to_string()).unwrap()
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_evaluator_agrees_with_the_plain_one_in_any_file_order(
        (policies, shuffled) in policies().prop_flat_map(|all| (Just(all.clone()), Just(all).prop_shuffle())),
        requests in prop::collection::vec(request(), 24),
    ) {
        let (rules, shuffled) = (load(&policies), load(&shuffled));
        for request in requests {
            let caller = Principal { agent_id: "bot", role: request.role, scene: request.scene, user_id: request.user };
            let (args, facts) = (crate::object(json!({"n": request.n, "owner": "sent"})), Object::new());
            let tool = rules.catalogue.get(request.tool).unwrap();
            let call = ProposedCall { tool, caller, operation: None, args: &args, facts: &facts, paths: &[], now: Timestamp::UNIX_EPOCH };
            let scoped = rules.policies.scope(&call);
            let call = ProposedCall { args: scoped.as_ref().map_or(&args, |scoped| &scoped.args), ..call };
            let ruling = rules.policies.decide(call);
            prop_assert_eq!(ruling.to_record(), shuffled.policies.decide(call).to_record());

            let remaining = remaining(&policies, &request);
            let strictest = remaining.iter().map(|policy| policy.effect).max().unwrap_or(Effect::Deny);
            let owner_by = |field| if field == "user_id" { request.user } else { Some("bot") };
            let owners: BTreeSet<_> = remaining.iter().filter_map(|policy| policy.scope).map(owner_by).collect();
            if strictest != Effect::Deny && (owners.len() > 1 || owners.contains(&None)) {
                prop_assert_eq!((ruling.effect(), ruling.policy()), (Effect::Deny, None));
                continue;
            }
            prop_assert_eq!(ruling.effect(), strictest);
            let rivals: Vec<_> = remaining.iter().filter(|policy| policy.effect == strictest).collect();
            match rivals.iter().find(|policy| Some(policy.name.as_str()) == ruling.policy()) {
                Some(winner) => prop_assert!(!rivals.iter().any(|rival| rival.is_more_specific_than(winner))),
                None => prop_assert!(rivals.is_empty() && ruling.policy().is_none()),
            }
            if strictest != Effect::Deny {
                let hidden: BTreeSet<&str> = remaining.iter().map(|policy| policy.name.as_str()).collect();
                prop_assert_eq!(ruling.hidden(), Vec::from_iter(hidden));
                prop_assert_eq!(ruling.args()["owner"].as_str(), owners.first().copied().unwrap_or(Some("sent")));
                prop_assert!(rules.policies.could_reach(tool, &caller));
            }
        }
    }
}
