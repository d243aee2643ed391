//! Arguments that the router sets from the caller, whatever the model sent.

use reach_schemas::Object;
use reach_schemas::event::{Change, ChangeKind};
use serde_json::Value;

use super::PolicySet;
use super::condition::{Condition, Fit, Kind};
use super::policy::Policy;
use crate::call::Input;
use crate::{Principal, ProposedCall};

/// A call's arguments with its scopes set.
#[derive(Debug, Clone, PartialEq)]
pub struct Scoped {
    /// The new arguments.
    pub args: Object,
    /// Each argument that was set, with what the model had sent.
    pub changes: Vec<Change>,
}

/// Why a policy's scope cannot be set.
#[derive(Debug, thiserror::Error)]
pub(super) enum ScopeError<'a> {
    #[error("`{policy}` scopes `{argument}`, which {tool} does not take")]
    NotTaken { policy: &'a str, argument: &'a str, tool: String },
    #[error("`{policy}` sets `{argument}` from the caller's {field}, and this call has none")]
    NoValue { policy: &'a str, argument: &'a str, field: &'a str },
    #[error("the scopes of `{earlier}` and `{policy}` conflict on `{argument}`")]
    Conflict { earlier: &'a str, policy: &'a str, argument: &'a str },
}

/// The value that each scoped argument must have, and the policy that says so.
#[derive(Default)]
pub(super) struct Scopes<'a>(Vec<(&'a str, Value, &'a str)>);

impl<'a> Scopes<'a> {
    pub(super) fn require(
        &mut self,
        policy: &'a Policy,
        call: &ProposedCall<'_>,
    ) -> Result<(), ScopeError<'a>> {
        policy.spec.data.scope.keys().try_for_each(|argument| self.require_one(policy, argument, call))
    }

    fn require_one(
        &mut self,
        policy: &'a Policy,
        argument: &'a str,
        call: &ProposedCall<'_>,
    ) -> Result<(), ScopeError<'a>> {
        let name = policy.name();
        if !call.tool.takes(argument) {
            return Err(ScopeError::NotTaken { policy: name, argument, tool: call.tool.name().into() });
        }
        let value = match policy.spec.data.scope.get(argument) {
            Some(Value::String(field)) if Principal::FIELDS.contains(&field.as_str()) => {
                let text =
                    call.caller.field(field).ok_or(ScopeError::NoValue { policy: name, argument, field })?;
                typed(text, argument, call)
            }
            fixed => fixed.cloned().unwrap_or_default(),
        };
        match self.0.iter().find(|(known, ..)| *known == argument) {
            None => self.0.push((argument, value, name)),
            Some((_, known, _)) if *known == value => {}
            Some((.., other)) => {
                return Err(ScopeError::Conflict { earlier: other, policy: name, argument });
            }
        }
        Ok(())
    }

    /// `None` if the arguments already have these values.
    pub(super) fn apply(&self, args: &Object) -> Option<Scoped> {
        let mut scoped: Option<Scoped> = None;
        for (argument, value, _) in
            self.0.iter().filter(|(argument, value, _)| args.get(*argument) != Some(value))
        {
            let scoped = scoped.get_or_insert_with(|| Scoped { args: args.clone(), changes: Vec::new() });
            let was = scoped.args.insert((*argument).into(), value.clone());
            scoped.changes.push(Change { kind: ChangeKind::Injected, field: (*argument).into(), was });
        }
        scoped
    }
}

/// A user id is text, but a tool may take it as a number. `007` is not user 7.
fn typed(text: &str, argument: &str, call: &ProposedCall<'_>) -> Value {
    let wants_number = || {
        let types = call.tool.shape().field(argument).map(|shape| shape.types()).unwrap_or_default();
        !types.contains(&"string") && (types.contains(&"integer") || types.contains(&"number"))
    };
    let number = text.parse::<i64>().ok().filter(|number| number.to_string() == text && wants_number());
    number.map_or_else(|| text.into(), Value::from)
}

impl PolicySet {
    /// Sets the scopes that a call is bound for, so that it is validated, and its facts and paths are read,
    /// with the caller's own values. `call.facts` and `call.paths` are not looked at. `None` if nothing changes.
    pub fn scope(&self, call: &ProposedCall<'_>) -> Option<Scoped> {
        if !self.has_scopes {
            return None;
        }
        let mut scoping = Vec::new();
        self.index.visit(call.tool, Some(&crate::fold_name(call.caller.role)), |id| {
            scoping.extend((!self.get(id).spec.data.scope.is_empty()).then_some(id));
        });
        scoping.sort_unstable();
        let needs_lookup = |condition: &Condition| match &condition.kind {
            Kind::When(expression) => expression.uses("facts"),
            kind => matches!(kind, Kind::PathsUnder(_)),
        };
        // A scope that cannot be set, or that conflicts with another, is left for `decide` to refuse.
        let mut scopes = Scopes::default();
        for policy in scoping.into_iter().map(|id| self.get(id)) {
            let mut own = Scopes::default();
            let own = own.require(policy, call).ok().and_then(|()| own.apply(call.args));
            let input =
                Input::new(ProposedCall { args: own.as_ref().map_or(call.args, |own| &own.args), ..*call });
            let fit = policy.fit_if_known(&input, &needs_lookup);
            let mut is_certain = fit.is_some();
            let is_set_aside = policy.overridden_by.iter().map(|id| self.get(*id)).any(|exception| {
                exception.coverage.target.covers(call.tool) && {
                    let fit = exception.fit_if_known(&Input::new(*call), &needs_lookup);
                    is_certain &= fit.is_some();
                    fit.is_some_and(|fit| policy.yields_to(exception, fit))
                }
            });
            if is_set_aside {
                continue;
            }
            for argument in policy.spec.data.scope.keys() {
                // Even a policy that fails fills in what it would have set: its denial says more than "missing".
                let is_wanting = !call.args.contains_key(argument)
                    && call.tool.shape().requires(argument)
                    && (fit != Some(Fit::No) || !self.may_grant(call, &needs_lookup));
                let applies = fit != Some(Fit::No) && (is_certain || call.tool.looks_up_by(argument));
                if applies || is_wanting {
                    _ = scopes.require_one(policy, argument, call);
                }
            }
        }
        scopes.apply(call.args)
    }
}
