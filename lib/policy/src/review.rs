//! Grants that nobody uses, and write grants that nobody has justified.

use std::collections::BTreeMap;

use reach_schemas::decision::PolicySetRecord;
use reach_schemas::{Effect, Risk};
use serde::Serialize;

use crate::config::{Names, Origin};
use crate::policies::condition::Kind;
use crate::policies::policy::Policy;
use crate::policies::spec::PolicySpec;
use crate::policies::target::Target;
use crate::{PolicySet, Source, Tool};

/// How many calls each policy won, by tool.
#[derive(Debug, Clone, Default)]
pub struct Usage(BTreeMap<String, BTreeMap<String, u64>>);

impl Usage {
    /// Counts calls to `tool` that `policy` decided.
    pub fn add(&mut self, policy: &str, tool: &str, calls: u64) {
        let count = self.0.entry(policy.into()).or_default().entry(tool.into()).or_default();
        *count = count.saturating_add(calls);
    }

    fn has_used(&self, policy: &str) -> bool {
        self.0.get(policy).is_some_and(|tools| tools.values().any(|calls| *calls > 0))
    }
}

/// An allow or approve policy that decided no call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct UnusedGrant {
    /// Its name.
    pub policy: String,
    /// What it does.
    pub effect: Effect,
    /// Its target, such as `namespace order`.
    pub target: String,
    /// The roles that it is for.
    pub roles: Vec<String>,
}

/// A policy, and some of the tools that it grants.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct GrantedTools {
    /// Its name.
    pub policy: String,
    /// The tools.
    pub tools: Vec<String>,
}

/// What an access review should look at.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Review {
    /// Grants that decided no call.
    pub unused: Vec<UnusedGrant>,
    /// Grants in use, with the tools beyond reads for which they never were.
    pub wider_than_used: Vec<GrantedTools>,
    /// Grants of more than reads that give no `reason`.
    pub unjustified: Vec<GrantedTools>,
}

/// The unused grants of a recorded set. The rest of a review needs the tools: see [`PolicySet::review`].
pub fn review(record: &PolicySetRecord, usage: &Usage) -> Review {
    let specs =
        record.policies.values().filter_map(|text| Source::new("", text).parse::<Vec<PolicySpec>>().ok());
    Review { unused: specs.flatten().filter_map(|spec| unused(&spec, usage)).collect(), ..Review::default() }
}

impl PolicySet {
    /// Reviews the set. Without `usage` only the unjustified grants can be found.
    pub fn review(&self, usage: Option<&Usage>) -> Review {
        let mut grants: Vec<&Policy> = self.policies.iter().filter(|policy| policy.grants()).collect();
        grants.sort_by_key(|policy| policy.name());
        let mut review = Review::default();
        for policy in grants {
            let name = policy.name();
            let granted =
                |tools: Vec<String>| (!tools.is_empty()).then(|| GrantedTools { policy: name.into(), tools });
            let writes = writes_of(policy);
            review.unused.extend(usage.and_then(|usage| unused(&policy.spec, usage)));
            if let Some(used) = usage.and_then(|usage| usage.0.get(name)) {
                let listed = writes.iter().filter(|_| !policy.coverage.tools.is_empty());
                review
                    .wider_than_used
                    .extend(granted(listed.filter(|t| !used.contains_key(*t)).cloned().collect()));
            }
            if policy.spec.reason.as_ref().is_none_or(|reason| reason.trim().is_empty()) {
                review.unjustified.extend(granted(writes));
            }
        }
        review
    }
}

/// The tools beyond reads that a policy grants. Where none can be listed, any may be one.
fn writes_of(policy: &Policy) -> Vec<String> {
    let limits = policy.conditions.iter().filter_map(|condition| match condition.kind {
        Kind::MaxRisk(limit) => Some(limit),
        _ => None,
    });
    let limit = limits.min().unwrap_or(Risk::System);
    if limit > Risk::Read && policy.coverage.tools.is_empty() {
        return vec![policy.coverage.target.text()];
    }
    let is_write = |tool: &Tool| tool.risk() > Risk::Read && tool.risk() <= limit;
    let mut names: Vec<String> =
        policy.coverage.tools.iter().filter(|tool| is_write(tool)).map(|tool| tool.name().into()).collect();
    names.dedup();
    names
}

fn unused(spec: &PolicySpec, usage: &Usage) -> Option<UnusedGrant> {
    let effect = Effect::from(spec.effect);
    if effect == Effect::Deny || usage.has_used(&spec.name) {
        return None;
    }
    let target = Target::read(spec, &Origin::default()).ok()?;
    let roles = Names::read(spec.conditions.get("role")?).ok()?;
    let target = format!("{} {}", target.key(), target.text());
    Some(UnusedGrant { policy: spec.name.clone(), effect, target, roles })
}
