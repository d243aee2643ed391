//! What can be said of a call when part of it is not known.

use reach_schemas::{Effect, Object, Risk, Timestamp};

use super::PolicySet;
use super::condition::{Condition, Fit, Kind};
use super::policy::Policy;
use crate::call::Input;
use crate::{Principal, ProposedCall, Tool};

type IsUnknown<'a> = &'a dyn Fn(&Condition) -> bool;

impl PolicySet {
    /// Whether some call to `tool` by this caller might be allowed or sent for approval.
    pub fn could_reach(&self, tool: &Tool, caller: &Principal<'_>) -> bool {
        let nothing = Object::new();
        let now = Timestamp::UNIX_EPOCH;
        let call = ProposedCall {
            tool,
            caller: *caller,
            operation: None,
            args: &nothing,
            facts: &nothing,
            paths: &[],
            now,
        };
        let varies = |condition: &Condition| match &condition.kind {
            Kind::Role(_) | Kind::Scene(_) | Kind::MaxRisk(_) | Kind::Scopable(_) | Kind::Operation(_) => {
                false
            }
            Kind::Argument(path, _) => path.first().is_some_and(|name| tool.takes(name)),
            Kind::PathsUnder(_) => !tool.spec().paths.is_empty(),
            Kind::When(expression) => {
                ["args", "facts", "now"].iter().any(|name| expression.uses(name))
                    || (caller.user_id.is_none() && expression.uses("user_id"))
            }
        };
        let others = tool.spec().operations.iter().skip(1).map(|operation| Some(operation.as_str()));
        [None].into_iter().chain(others).any(|operation| {
            let call = ProposedCall { operation, ..call };
            self.may_grant(&call, &varies) && self.certain_deny(&call, &varies).is_none()
        })
    }

    pub(super) fn may_grant(&self, call: &ProposedCall<'_>, is_unknown: IsUnknown<'_>) -> bool {
        let input = Input::new(*call);
        let may_name = |policy: &Policy| call.tool.risk() != Risk::System || policy.names_its_tools();
        let is_possible =
            |policy: &Policy| policy.fit_if_known(&input, is_unknown).is_none_or(|f| f > Fit::Partly);
        self.find(call.tool, Some(&input.role), |policy| {
            policy.grants() && may_name(policy) && is_possible(policy)
        })
        .is_some()
    }

    /// A deny that stands whatever the unknown values are.
    pub(crate) fn certain_deny(&self, call: &ProposedCall<'_>, is_unknown: IsUnknown<'_>) -> Option<&Policy> {
        let input = Input::new(*call);
        self.find(call.tool, Some(&input.role), |policy| {
            let may_yield_to = |exception: &Policy| {
                exception.grants()
                    && exception.coverage.target.covers(call.tool)
                    && exception
                        .fit_if_known(&input, is_unknown)
                        .is_none_or(|fit| policy.yields_to(exception, fit))
            };
            let has_deny_exception = policy.overridden_by.iter().any(|id| !self.get(*id).grants());
            policy.effect == Effect::Deny
                && !has_deny_exception
                && policy.fit_if_known(&input, is_unknown).is_some_and(|fit| fit != Fit::No)
                && !policy.overridden_by.iter().any(|id| may_yield_to(self.get(*id)))
        })
    }

    /// The most specific policy on `tool` that passes a test: among a folded role's, or among all.
    pub(crate) fn find(
        &self,
        tool: &Tool,
        role: Option<&str>,
        test: impl Fn(&Policy) -> bool,
    ) -> Option<&Policy> {
        let mut best = None;
        self.index.visit(tool, role, |id| {
            if best.is_none_or(|best| id < best) && test(self.get(id)) {
                best = Some(id);
            }
        });
        best.map(|id| self.get(id))
    }
}
