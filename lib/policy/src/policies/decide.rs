//! Which policy wins.
//!
//! Of the policies that match and that no matching exception sets aside, the strictest effect wins, and the
//! most specific policy with that effect is named. No match is a denial. What is decided is what runs: when
//! a scope changes the arguments, they are validated and decided again.

use std::borrow::Cow;

use reach_schemas::{Effect, Risk};

use super::PolicySet;
use super::condition::{Fit, name_distance};
use super::policy::PolicyId;
use super::ruling::Ruling;
use super::scope::Scopes;
use crate::ProposedCall;
use crate::call::Input;

const NEAREST_MISSES: usize = 3;
/// A miss by one condition other than the role is nearer than this.
const ONE_CONDITION: f32 = 5.0;
/// Added for a deny: the way to be allowed is never to match one more of those.
const NOT_A_GRANT: f32 = 1000.0;

/// A policy that matched.
#[derive(Debug, Clone, Copy)]
pub(super) struct Match {
    pub(super) id: PolicyId,
    pub(super) fit: Fit,
    pub(super) set_aside_by: Option<PolicyId>,
}

/// The policies that came nearest to matching, nearest first.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Misses([Option<(f32, PolicyId)>; NEAREST_MISSES]);

impl Misses {
    fn offer(&mut self, distance: f32, id: PolicyId) {
        let mut carried = (distance, id);
        for slot in &mut self.0 {
            match slot {
                Some(kept) if *kept <= carried => {}
                Some(kept) => std::mem::swap(kept, &mut carried),
                None => return *slot = Some(carried),
            }
        }
    }

    fn has_one_within(&self, limit: f32) -> bool {
        self.0[0].is_some_and(|(distance, _)| distance <= limit)
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = PolicyId> {
        self.0.iter().flatten().map(|(_, id)| *id)
    }
}

impl PolicySet {
    /// Decides a call. Pass it through [`Self::scope`] before its facts are fetched.
    pub fn decide<'a>(&'a self, call: ProposedCall<'a>) -> Ruling<'a> {
        let mut ruling = Ruling::denial(self, call);
        let mut scopes = Scopes::default();
        // Each further round sets an argument that no round has set, so they soon end.
        loop {
            ruling.weigh();
            if !self.has_scopes || ruling.effect == Effect::Deny {
                return ruling;
            }
            let required = ruling.standing().try_for_each(|policy| scopes.require(policy, &call));
            if let Err(error) = required {
                return ruling.overruled(error.to_string());
            }
            let Some(scoped) = scopes.apply(&ruling.args) else { return ruling };
            if let Some(change) = scoped.changes.iter().find(|change| call.tool.looks_up_by(&change.field)) {
                let reason =
                    format!("a scope changes `{}` after facts or paths were read from it", change.field);
                return ruling.overruled(reason);
            }
            ruling.args = Cow::Owned(scoped.args);
            ruling.changes.extend(scoped.changes);
            if let Err(invalid) = call.tool.validate(&ruling.args) {
                return ruling.overruled(format!("the scope does not fit the tool. {invalid}"));
            }
        }
    }

    /// Denies a call that could not be decided, as when a fact could not be fetched.
    pub fn refuse<'a>(&'a self, call: ProposedCall<'a>, reason: String) -> Ruling<'a> {
        Ruling::denial(self, call).overruled(reason)
    }
}

impl Ruling<'_> {
    fn weigh(&mut self) {
        let set = self.set;
        let input = Input::new(ProposedCall { args: &self.args, ..self.call });
        let (mut matches, mut misses) = (Vec::new(), Misses::default());
        let is_granted = |matches: &[Match]| {
            matches.iter().any(|found| found.fit > Fit::Partly && found.set_aside_by.is_none())
        };
        set.index.visit_in_scene(self.call.tool, Some(&input.role), input.scene.as_deref(), |id| {
            let policy = set.get(id);
            let trial = policy.try_on(&input);
            match trial.fit {
                Fit::No => misses.offer(trial.distance + if policy.grants() { 0.0 } else { NOT_A_GRANT }, id),
                fit => matches.push(Match { id, fit, set_aside_by: None }),
            }
        });
        matches.sort_unstable_by_key(|found| found.id);
        set.set_aside(&mut matches);
        if !is_granted(&matches) {
            matches
                .drain(..)
                .for_each(|partial| misses.offer(set.get(partial.id).try_on(&input).distance, partial.id));
            set.find_distant_misses(&input, &mut misses);
        }
        drop(input);
        (self.matches, self.misses) = (matches, misses);

        let standing = self.matches.iter().filter(|found| found.set_aside_by.is_none());
        self.winner = standing.min_by_key(|found| std::cmp::Reverse(set.get(found.id).effect)).copied();
        self.effect = self.winner.map_or(Effect::Deny, |winner| set.get(winner.id).effect);
        self.reason = None;
        self.weigh_risk();
    }

    fn weigh_risk(&mut self) {
        let (tool, risk) = (self.call.tool.name(), self.call.tool.risk());
        if self.effect == Effect::Deny || risk < Risk::Dangerous {
            return;
        }
        if risk == Risk::System && !self.standing().any(|policy| policy.names_its_tools()) {
            (self.effect, self.winner) = (Effect::Deny, None);
            self.reason = Some(format!("{tool} is a system tool, so it needs a policy with `tool: {tool}`"));
        } else if self.effect == Effect::Allow {
            self.effect = Effect::Approve;
            self.reason = Some(format!("{tool} is a {risk} tool, so it always needs approval"));
        }
    }
}

impl PolicySet {
    /// `matches` is sorted by id.
    fn set_aside(&self, matches: &mut [Match]) {
        for place in 0..matches.len() {
            let policy = self.get(matches[place].id);
            matches[place].set_aside_by = policy.overridden_by.iter().copied().find(|&exception| {
                let found = matches.binary_search_by_key(&exception, |found| found.id);
                found.is_ok_and(|at| policy.yields_to(self.get(exception), matches[at].fit))
            });
        }
    }

    /// When none of the caller's own policies came close, tries other roles' and then other tools'.
    fn find_distant_misses(&self, input: &Input<'_>, misses: &mut Misses) {
        let tool = input.call.tool;
        if !misses.has_one_within(ONE_CONDITION) {
            self.index.visit(tool, None, |id| {
                let policy = self.get(id);
                if policy.grants() && !policy.roles.contains(&input.role) {
                    misses.offer(policy.try_on(input).distance, id);
                }
            });
        }
        if !misses.has_one_within(NOT_A_GRANT) {
            self.index.visit_role(&input.role, |id| {
                let target = &self.get(id).coverage.target;
                if self.get(id).grants() && !target.covers(tool) {
                    misses.offer(name_distance(target.text().as_bytes(), tool.name().as_bytes()), id);
                }
            });
        }
    }
}
