//! A decision, and what the router must do to honour it.

use std::borrow::Cow;

use reach_schemas::event::Change;
use reach_schemas::{Code, Effect, Json, Object};

use super::condition::Fit;
use super::decide::{Match, Misses};
use super::policy::Policy;
use super::{PolicySet, ResourceLimits};
use crate::{ProposedCall, same_name};

/// What the policies say of a call. It borrows all that it can, and is put into words only when asked.
#[derive(Debug)]
pub struct Ruling<'a> {
    pub(super) set: &'a PolicySet,
    pub(super) call: ProposedCall<'a>,
    pub(super) args: Cow<'a, Object>,
    pub(super) changes: Vec<Change>,
    pub(super) effect: Effect,
    pub(super) winner: Option<Match>,
    /// The most specific first.
    pub(super) matches: Vec<Match>,
    pub(super) misses: Misses,
    pub(super) reason: Option<String>,
}

impl<'a> Ruling<'a> {
    pub(super) fn denial(set: &'a PolicySet, call: ProposedCall<'a>) -> Self {
        Self {
            set,
            call,
            args: Cow::Borrowed(call.args),
            changes: Vec::new(),
            effect: Effect::Deny,
            winner: None,
            matches: Vec::new(),
            misses: Misses::default(),
            reason: None,
        }
    }

    pub(super) fn overruled(self, reason: String) -> Self {
        Self { effect: Effect::Deny, winner: None, reason: Some(reason), ..self }
    }

    /// The policies that matched and were not set aside, the most specific first.
    pub(crate) fn standing(&self) -> impl Iterator<Item = &'a Policy> {
        let set = self.set;
        self.matches.iter().filter(|found| found.set_aside_by.is_none()).map(move |found| set.get(found.id))
    }

    pub(super) fn winning_policy(&self) -> Option<&'a Policy> {
        self.winner.map(|winner| self.set.get(winner.id))
    }

    pub(crate) fn call(&self) -> &ProposedCall<'a> {
        &self.call
    }

    /// The hash of the policies that decided.
    pub(crate) fn policy_set(&self) -> &'a str {
        self.set.hash()
    }

    /// What was decided.
    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// The outcome's code, should the call go no further.
    pub fn code(&self) -> Code {
        match self.effect {
            Effect::Allow => Code::Ok,
            Effect::Approve => Code::ApprovalRequired,
            _ if self.winner.is_none() && self.reason.is_none() => Code::NoPolicy,
            _ => Code::PolicyDenied,
        }
    }

    /// The name of the winning policy.
    pub fn policy(&self) -> Option<&'a str> {
        self.winning_policy().map(Policy::name)
    }

    /// The winner's conditions, as its file gives them.
    pub fn matched_conditions(&self) -> Option<&'a Json> {
        self.winning_policy().map(|policy| &policy.matched_conditions)
    }

    /// The arguments that were decided. These are the ones to run and to record.
    pub fn args(&self) -> &Object {
        &self.args
    }

    /// The arguments that a scope set while deciding.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// The fields to remove from the result.
    pub fn hidden(&self) -> Vec<&'a str> {
        let mut fields: Vec<_> =
            self.standing().flat_map(|policy| &policy.spec.data.hide).map(|f| &**f).collect();
        fields.sort_unstable();
        fields.dedup();
        fields
    }

    /// Who may approve. None means any key that can approve.
    ///
    /// They are those whom every approve policy accepts. If there are none, the most specific policy that names a
    /// role has its way; a user's own word never stands in for someone else's.
    pub fn approvers(&self) -> Vec<String> {
        let has_approve = self.standing().any(|policy| policy.effect == Effect::Approve);
        let mut standing: Vec<_> = self.matches.iter().filter(|found| found.set_aside_by.is_none()).collect();
        // Leaving a value out must not be a way to choose the approver.
        standing.sort_by_key(|found| found.fit == Fit::Doubtful);
        let asking = standing.into_iter().map(|found| self.set.get(found.id)).filter(|policy| {
            if has_approve { policy.effect == Effect::Approve } else { !policy.spec.approvers.is_empty() }
        });
        let lists: Vec<&[String]> = asking.map(|policy| policy.spec.approvers.as_slice()).collect();
        let is_role = |name: &&String| !same_name(name, "user");
        let suits_all = |name: &&String| {
            lists
                .iter()
                .all(|list| (list.is_empty() && is_role(name)) || list.iter().any(|own| same_name(own, name)))
        };
        let common = lists.iter().map(|list| list.iter().filter(suits_all).cloned().collect());
        let roles = lists.iter().map(|list| list.iter().filter(is_role).cloned().collect());
        common.chain(roles).find(|names: &Vec<String>| !names.is_empty()).unwrap_or_default()
    }

    /// Whether an approval may also cover like calls. Any policy that stands can forbid that.
    pub fn may_extend(&self) -> bool {
        self.standing().all(|policy| policy.spec.extend != Some(false))
    }

    /// The limits that apply together, each with its policy's name.
    pub fn limits(&self) -> impl Iterator<Item = (&'a str, &'a ResourceLimits)> {
        let all = self.standing().map(|policy| (policy.name(), &policy.spec.resource_limits));
        all.filter(|(_, limits)| **limits != ResourceLimits::default())
    }
}
