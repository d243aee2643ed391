//! Finds the policies on a tool for a role, in a time that does not grow with the rest of the set.

use compact_str::CompactString;
use foldhash::HashMap;

use super::policy::{Policy, PolicyId};
use super::target::Target;
use crate::Tool;
use crate::names::namespaces_of;

#[derive(Debug, Default)]
pub(super) struct Index {
    tools: HashMap<CompactString, Shelf>,
    namespaces: HashMap<CompactString, Shelf>,
    tags: HashMap<CompactString, Shelf>,
    everything: Option<Shelf>,
    /// Every policy, whatever its target.
    all: Shelf,
}

/// The policies on one target.
#[derive(Debug, Default)]
struct Shelf {
    by_role: HashMap<CompactString, Vec<PolicyId>>,
    for_any_role: Vec<PolicyId>,
    all: Vec<PolicyId>,
}

impl Shelf {
    fn add(&mut self, id: PolicyId, policy: &Policy) {
        self.all.push(id);
        self.for_any_role.extend(policy.roles.is_any().then_some(id));
        policy.roles.0.iter().for_each(|role| self.by_role.entry(role.clone()).or_default().push(id));
    }

    fn visit(&self, role: Option<&str>, visit: &mut impl FnMut(PolicyId)) {
        let (own, shared): (&[_], &[_]) = match role {
            Some(role) => (self.by_role.get(role).map_or(&[], Vec::as_slice), &self.for_any_role),
            None => (&self.all, &[]),
        };
        own.iter().chain(shared).copied().for_each(visit);
    }
}

impl Index {
    pub(super) fn new(policies: &[Policy]) -> Self {
        let mut index = Self::default();
        for (id, policy) in policies.iter().enumerate() {
            index.all.add(id, policy);
            match &policy.coverage.target {
                Target::Tools(names) => {
                    names.iter().for_each(|name| index.tools.entry(name.into()).or_default().add(id, policy));
                }
                Target::Namespace(name) => index.namespaces.entry(name.into()).or_default().add(id, policy),
                Target::Tag(name) => index.tags.entry(name.into()).or_default().add(id, policy),
                Target::Everything => index.everything.get_or_insert_default().add(id, policy),
            }
        }
        index
    }

    /// Visits each policy on `tool` once, in no set order: those of a folded role, or those of all roles.
    pub(super) fn visit(&self, tool: &Tool, role: Option<&str>, mut visit: impl FnMut(PolicyId)) {
        let tags = &tool.spec().permission_tags;
        let distinct_tags =
            tags.iter().enumerate().filter(|(at, tag)| !tags.iter().take(*at).any(|t| t == *tag));
        (self.tools.get(tool.name()).into_iter())
            .chain(namespaces_of(tool.name()).filter_map(|namespace| self.namespaces.get(namespace)))
            .chain(distinct_tags.filter_map(|(_, tag)| self.tags.get(tag.as_str())))
            .chain(&self.everything)
            .for_each(|shelf| shelf.visit(role, &mut visit));
    }

    /// Visits each policy of a folded role, whatever its target.
    pub(super) fn visit_role(&self, role: &str, mut visit: impl FnMut(PolicyId)) {
        self.all.visit(Some(role), &mut visit);
    }
}
