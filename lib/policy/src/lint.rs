//! Policies that load, but probably do not do what their author meant.

use reach_schemas::{Effect, Risk};
use serde::Serialize;

use crate::policies::comparison::{Comparison, Operator};
use crate::policies::condition::{Condition, Kind};
use crate::policies::policy::Policy;
use crate::policies::spec::DataRules;
use crate::policies::target::Target;
use crate::{ConfigError, PolicySet, ResourceLimits, Tool};

/// What kind of mistake a policy may be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    /// Another policy decides every call that it matches.
    Shadowed,
    /// Another policy matches the same calls with another effect.
    Contradictory,
    /// It grants more than it seems to.
    TooWide,
    /// It grants less than it seems to.
    Ineffective,
}

/// A likely mistake.
#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    /// What kind.
    pub kind: FindingKind,
    /// The policy.
    pub policy: String,
    /// What is wrong, where, and the way out.
    #[serde(flatten)]
    pub detail: ConfigError,
}

impl PolicySet {
    /// Shadowed, contradictory and too wide policies, in the order of their file.
    pub fn lint(&self) -> Vec<Finding> {
        let findings_of =
            |policy| [self.find_shadowing(policy), too_wide(policy), loose_pattern(policy), idle(policy)];
        let mut findings: Vec<Finding> = self.policies.iter().flat_map(findings_of).flatten().collect();
        findings.sort_by_key(|finding| finding.detail.place.as_ref().map(|place| place.line));
        findings
    }

    fn find_shadowing(&self, policy: &Policy) -> Option<Finding> {
        let (name, spec) = (policy.name(), &policy.spec);
        let does_more_than_match = spec.data != DataRules::default()
            || spec.resource_limits != ResourceLimits::default()
            || !spec.approvers.is_empty()
            || !spec.overrides.is_empty()
            || (policy.grants() && tool_of(policy, |tool| tool.risk() == Risk::System).is_some());
        let overshadows = |other: &Policy| {
            let is_twin_before = || !always_matches_with(other, policy) || other.name() < name;
            other.effect >= policy.effect
                && other.name() != name
                && other.overridden_by.is_empty()
                && always_matches_with(policy, other)
                && (other.effect > policy.effect || (!does_more_than_match && is_twin_before()))
        };
        let other = match policy.coverage.tools.first() {
            Some(tool) => self.find(tool, Some(policy.roles.0.first().map_or("", |role| role)), overshadows),
            None => self.policies.iter().find(|other| overshadows(other)),
        }?;
        let (other_name, effect) = (other.name(), other.effect);
        let (kind, problem, help) = if effect == policy.effect {
            let problem =
                format!("`{name}` is shadowed: `{other_name}` already does the same for all that it matches");
            (
                FindingKind::Shadowed,
                problem,
                format!("its conditions restrict nothing; narrow `{other_name}` or remove one"),
            )
        } else if always_matches_with(other, policy) {
            let problem =
                format!("`{name}` contradicts `{other_name}`: they match the same calls, and {effect} wins");
            (FindingKind::Contradictory, problem, "remove one, or narrow one".into())
        } else {
            let problem =
                format!("`{name}` is shadowed: `{other_name}` ({effect}) matches all that it does, and wins");
            (
                FindingKind::Shadowed,
                problem,
                format!("if it is an exception, give it `overrides: [{other_name}]`"),
            )
        };
        Some(finding(kind, policy, &["name"], problem, &help))
    }
}

fn finding(kind: FindingKind, policy: &Policy, path: &[&str], problem: String, help: &str) -> Finding {
    Finding {
        kind,
        policy: policy.name().into(),
        detail: policy.origin.error_at(path, problem).with_help(help),
    }
}

fn tool_of(policy: &Policy, test: impl Fn(&Tool) -> bool) -> Option<&str> {
    let within_risk = |tool: &Tool| {
        policy
            .conditions
            .iter()
            .all(|condition| !matches!(condition.kind, Kind::MaxRisk(limit) if tool.risk() > limit))
    };
    policy.coverage.tools.iter().find(|tool| within_risk(tool) && test(tool)).map(|tool| tool.name())
}

/// Whether `wide` matches every call that `narrow` does.
fn always_matches_with(narrow: &Policy, wide: &Policy) -> bool {
    let is_scopable = wide.conditions.iter().all(|condition| !matches!(condition.kind, Kind::Scopable(_)));
    narrow.is_aimed_within(wide)
        && is_scopable
        && narrow.lacks(wide).all(|theirs| narrow.other_conditions().any(|own| implies(own, theirs)))
}

fn implies(own: &Condition, other: &Condition) -> bool {
    match (&own.kind, &other.kind) {
        (Kind::MaxRisk(own), Kind::MaxRisk(other)) => own <= other,
        (Kind::Operation(own), Kind::Operation(other)) => own.is_within(other),
        (Kind::PathsUnder(own), Kind::PathsUnder(others)) => own
            .iter()
            .all(|folder| others.iter().any(|outer| std::path::Path::new(folder).starts_with(outer))),
        (Kind::Argument(path, own), Kind::Argument(same, other)) => path == same && narrows(own, other),
        _ => false,
    }
}

fn narrows(own: &Comparison, other: &Comparison) -> bool {
    let both = |test: fn(Operator) -> bool| test(own.operator) && test(other.operator);
    let lists_values = matches!(own.operator, Operator::Equal | Operator::In);
    (lists_values || both(Operator::is_upper_bound) || both(Operator::is_lower_bound))
        && own.operands().iter().all(|value| other.test(value) == Some(true))
}

fn too_wide(policy: &Policy) -> Option<Finding> {
    let name = policy.name();
    let wide =
        |path: &[&str], problem, help| Some(finding(FindingKind::TooWide, policy, path, problem, help));
    let has = |test: fn(&Kind) -> bool| policy.conditions.iter().any(|condition| test(&condition.kind));
    let is_unchecked = !has(|kind| matches!(kind, Kind::Argument(..) | Kind::When(_) | Kind::PathsUnder(_)))
        && policy.spec.data.scope.is_empty();
    if policy.effect != Effect::Allow || !is_unchecked {
        return None;
    }
    if policy.coverage.target == Target::Everything && !has(|kind| matches!(kind, Kind::MaxRisk(_))) {
        let problem =
            format!("`{name}` is too wide: it allows every tool, and every tool that is added later");
        return wide(&["name"], problem, "name a namespace, or add `max_risk: read`");
    }
    if let Some(tool) = tool_of(policy, |tool| tool.risk() > Risk::Read).filter(|_| policy.roles.is_any()) {
        let problem = format!("`{name}` is too wide: it lets every role call {tool}, which is not a read");
        return wide(
            &["conditions", "role"],
            problem,
            "name the roles, or add a condition or `max_risk: read`",
        );
    }
    let tool = tool_of(policy, |tool| !tool.spec().paths.is_empty())?;
    wide(
        &["name"],
        format!("`{name}` is too wide: it lets {tool} use any path"),
        "add `paths_under: [FOLDER]`",
    )
}

fn loose_pattern(policy: &Policy) -> Option<Finding> {
    let is_loose = |condition: &&Condition| {
        matches!(&condition.kind, Kind::Argument(_, comparison) if comparison.operator == Operator::Matches)
            && condition.wanted.as_str().is_some_and(|pattern| !pattern.contains(['^', '$']))
    };
    let key = &policy.conditions.iter().find(is_loose).filter(|_| policy.effect == Effect::Allow)?.key;
    let problem = format!("`{}` is too wide: this pattern may match anywhere in the value", policy.name());
    Some(finding(FindingKind::TooWide, policy, &["conditions", key], problem, "anchor it with ^ and $"))
}

fn idle(policy: &Policy) -> Option<Finding> {
    let name = policy.name();
    let idle =
        |path: &[&str], problem, help| Some(finding(FindingKind::Ineffective, policy, path, problem, help));
    for argument in policy.spec.data.scope.keys() {
        if let Some(tool) = tool_of(policy, |tool| !tool.takes(argument)) {
            let problem = format!("`{name}` grants nothing on {tool}, which has no `{argument}` to scope");
            return idle(
                &["data", "scope", argument],
                problem,
                "list the tools that have it, as in `tool: [a, b]`",
            );
        }
    }
    let is_all_system =
        !policy.coverage.is_partial && tool_of(policy, |tool| tool.risk() != Risk::System).is_none();
    if policy.grants() && !policy.names_its_tools() && is_all_system {
        let problem = format!("`{name}` grants nothing: a system tool needs a policy that names it exactly");
        return idle(&[policy.coverage.target.key()], problem, "write `tool: NAME`");
    }
    let only_allows =
        policy.effect == Effect::Allow && tool_of(policy, |tool| tool.risk() > Risk::Write).is_none();
    if only_allows && !policy.coverage.is_partial && !policy.spec.approvers.is_empty() {
        let problem = format!("`{name}` names approvers, but lets calls run without approval");
        return idle(&["approvers"], problem, "write `effect: approve`");
    }
    None
}
