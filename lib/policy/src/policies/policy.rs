//! A compiled policy, and which of two is the more specific.

use std::cmp::{Ordering, Reverse};
use std::sync::Arc;

use reach_schemas::{Effect, Json};

use super::condition::{Condition, Fit, Kind, NameSet};
use super::spec::PolicySpec;
use super::target::{Coverage, Target};
use crate::call::Input;
use crate::config::Origin;

/// A policy's place in its set, which is sorted from the most specific to the least.
pub(crate) type PolicyId = usize;

#[derive(Debug)]
pub(crate) struct Policy {
    pub(crate) effect: Effect,
    pub(crate) roles: NameSet,
    pub(crate) scenes: NameSet,
    /// Every condition, the role and the scene among them.
    pub(crate) conditions: Vec<Condition>,
    pub(crate) overridden_by: Vec<PolicyId>,
    pub(crate) coverage: Arc<Coverage>,
    pub(crate) matched_conditions: Json,
    pub(crate) text: String,
    pub(crate) origin: Origin,
    pub(crate) spec: PolicySpec,
}

/// How a policy fares against a call.
pub(super) struct Trial {
    pub(super) fit: Fit,
    /// How far it was from matching: more for each condition that failed.
    pub(super) distance: f32,
}

impl Policy {
    pub(crate) fn name(&self) -> &str {
        &self.spec.name
    }

    /// Whether it lets calls run, with or without approval.
    pub(crate) fn grants(&self) -> bool {
        self.effect != Effect::Deny
    }

    pub(crate) fn names_its_tools(&self) -> bool {
        matches!(self.coverage.target, Target::Tools(_))
    }

    pub(super) fn try_on(&self, input: &Input<'_>) -> Trial {
        const PER_FAILURE: f32 = 4.0;
        let mut trial = Trial { fit: Fit::Sure, distance: 0.0 };
        for condition in &self.conditions {
            if trial.fit == Fit::No && matches!(condition.kind, Kind::When(_)) {
                break;
            }
            let fit = condition.fit(&condition.test(input), self.effect);
            if fit <= Fit::Partly {
                trial.distance += PER_FAILURE + condition.distance(input, self.effect);
            }
            trial.fit = trial.fit.min(fit);
        }
        trial
    }

    /// How it fits, or `None` if that turns on a condition whose input is not known.
    pub(crate) fn fit_if_known(
        &self,
        input: &Input<'_>,
        is_unknown: &dyn Fn(&Condition) -> bool,
    ) -> Option<Fit> {
        let known = self.conditions.iter().filter(|condition| !is_unknown(condition));
        let fit = known.map(|condition| condition.fit(&condition.test(input), self.effect)).min();
        fit.filter(|fit| *fit == Fit::No || !self.conditions.iter().any(is_unknown))
    }

    /// Whether an exception that fits so well sets this policy aside. A missing value never opens a way
    /// past a stricter policy.
    pub(super) fn yields_to(&self, exception: &Self, fit: Fit) -> bool {
        fit == Fit::Sure || (fit == Fit::Doubtful && exception.effect >= self.effect)
    }

    /// The conditions written beside its target, scene and role.
    pub(crate) fn other_conditions(&self) -> impl Iterator<Item = &Condition> {
        let is_other = |c: &&Condition| !matches!(c.kind, Kind::Role(_) | Kind::Scene(_) | Kind::Scopable(_));
        self.conditions.iter().filter(is_other)
    }

    pub(crate) fn is_aimed_within(&self, other: &Self) -> bool {
        self.roles.is_within(&other.roles)
            && self.scenes.is_within(&other.scenes)
            && self.coverage.is_within(&other.coverage)
    }

    /// The conditions of `other` that this one does not repeat.
    pub(crate) fn lacks<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Condition> {
        let is_same = |own: &Condition, theirs: &Condition| match (&own.kind, &theirs.kind) {
            (Kind::Operation(own), Kind::Operation(theirs)) => own == theirs,
            _ => own.key == theirs.key && own.wanted == theirs.wanted,
        };
        other
            .other_conditions()
            .filter(move |theirs| !self.other_conditions().any(|own| is_same(own, theirs)))
    }

    pub(crate) fn is_more_specific_than(&self, other: &Self) -> bool {
        self.is_aimed_within(other) && self.lacks(other).next().is_none() && self.breadth() < other.breadth()
    }

    /// Less for the more specific of any two.
    fn breadth(&self) -> impl Ord + use<> {
        let conditions = Reverse(self.other_conditions().count());
        (self.coverage.breadth(), self.scenes.breadth(), self.roles.breadth(), conditions)
    }

    /// The order of a set. Between equally specific policies the tighter bound goes first, so that
    /// `amount_gt: 5000` wins over `amount_gt: 500`; then the name, so that file order never matters.
    pub(super) fn precedence(&self, other: &Self) -> Ordering {
        let slack = |policy: &Self| -> f64 {
            let of = |condition: &Condition| match &condition.kind {
                Kind::Argument(_, bound) if bound.operator.is_upper_bound() => bound.wanted.as_f64(),
                Kind::Argument(_, bound) if bound.operator.is_lower_bound() => {
                    bound.wanted.as_f64().map(|n| -n)
                }
                _ => None,
            };
            policy.conditions.iter().filter_map(of).sum()
        };
        (self.breadth().cmp(&other.breadth()))
            .then_with(|| slack(self).total_cmp(&slack(other)))
            .then_with(|| self.name().cmp(other.name()))
    }
}
