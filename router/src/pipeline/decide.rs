//! Gathers all that the evaluator needs (scopes, paths, facts, what the conversation has done) and asks it.

use std::time::Duration;

use reach_policy::{ResourceLimits, Ruling};
use reach_schemas::json::exact;
use reach_schemas::{Action, Code, Effect, Json, Object, Risk, Timestamp};
use serde_json::Value;

use super::call::{Call, CallIdentity, Hold};
use super::ending::Ending;
use super::execute::{own_timeout, read_for_router};
use super::notes::{Decided, Notes};
use super::resolve::Resolved;
use crate::caller::Caller;
use crate::paths::resolve_path;
use crate::registry::BoundTool;
use crate::shape::Shape;

/// What an allowed call may do.
pub(super) struct Permit<'call> {
    pub(super) bound: &'call BoundTool,
    /// The final arguments, with long numbers wrapped.
    pub(super) args: Object,
    /// `Some` if the call needs approval.
    pub(super) approvers: Option<Vec<String>>,
    /// Whether an approval may cover other calls too.
    pub(super) may_extend: bool,
    /// The limits of each policy that has any, with its name.
    pub(super) limits: Vec<(String, ResourceLimits)>,
    /// The least of what the tool, the policies and the caller allow.
    pub(super) timeout: Duration,
}

impl Permit<'_> {
    pub(super) fn is_read(&self) -> bool {
        self.bound.tool.risk() == Risk::Read
    }
}

/// Why no policy can let a call through.
#[derive(Debug, thiserror::Error)]
enum Obstacle {
    #[error("an operator has disabled {0}")]
    Disabled(String),
    #[error("{0} has changed upstream, and waits for an operator's `reach tools accept`")]
    Withheld(String),
    #[error("{0} changes things, and only reads are allowed here")]
    ReadOnly(String),
    #[error("it requires `{grant}`: call {givers} first, in the same session or trace")]
    Ungranted { grant: String, givers: String },
    #[error("the fact `{fact}` could not be fetched: {why}")]
    Unfetched { fact: String, why: String },
    #[error(transparent)]
    State(#[from] crate::state::StateError),
}

pub(super) async fn decide<'call>(
    call: &Call,
    notes: &mut Notes,
    hold: &mut Hold,
    caller: &Caller,
    action: &Action,
    Resolved { bound, mut args }: Resolved<'call>,
) -> Result<Permit<'call>, Ending> {
    let (tool, policies, mut facts) = (&*bound.tool, &call.registry.policies, Object::new());
    let operation = notes.operation.clone();
    let question = Question { identity: &call.identity, bound, operation: operation.as_deref() };
    // Schemas and policies see floats, and the tool gets the digits back.
    let sent = exact::approximate(&args).map(|approximated| std::mem::replace(&mut args, approximated));
    if let Some(scoped) = policies.scope(&question.about(&args, &facts, &[])) {
        args = scoped.args;
        notes.handling.changes.extend(scoped.changes);
    }
    // The validator takes a `Value`, so the arguments are moved into one and back.
    let mut value = Value::Object(args);
    let validity = tool.validate_value(&value).map_err(Ending::invalid);
    let args = value.as_object_mut().map(std::mem::take).unwrap_or_default();
    validity.inspect_err(|_| notes.args = Some(exact::to_json(sent.as_ref().unwrap_or(&args))))?;

    let paths = resolve_paths(tool.paths_in(&args)).await?;
    let mut way = check_switches(call, bound, caller);
    if way.is_ok() && !(tool.facts().is_empty() && tool.spec().requires.is_empty()) {
        way = Box::pin(gather(call, notes, question, &args, sent.as_ref(), &mut facts)).await;
    }
    let ruling = match way {
        Ok(()) => policies.decide(question.about(&args, &facts, &paths)),
        Err(obstacle) => policies.refuse(question.about(&args, &facts, &paths), obstacle.to_string()),
    };

    let mut changed_args =
        (sent.is_some() || !std::ptr::eq(ruling.args(), &args)).then(|| ruling.args().clone());
    if let Some((changed_args, sent)) = changed_args.as_mut().zip(sent.as_ref()) {
        exact::restore(changed_args, sent);
    }
    notes.args = Some(exact::to_json(changed_args.as_ref().unwrap_or(&args)));
    note_ruling(notes, &ruling);
    if !matches!(ruling.code(), Code::Ok | Code::ApprovalRequired) {
        return Err(Ending::refused(ruling.code(), ruling.message()));
    }

    let limits: Vec<_> =
        ruling.limits().map(|(policy, limits)| (policy.to_owned(), limits.clone())).collect();
    let max_records =
        limits.iter().filter_map(|(_, limits)| limits.max_records).chain(tool.spec().max_records).min();
    hold.stored.shape = Shape { hide: ruling.hidden().into_iter().map(Into::into).collect(), max_records };
    hold.stored.is_read = tool.risk() == Risk::Read;
    if !tool.spec().grants.is_empty() {
        hold.stored.conversation = call.conversation();
    }
    let approvers = (ruling.effect() == Effect::Approve).then(|| ruling.approvers());
    let may_extend = approvers.is_some() && ruling.may_extend();
    drop(ruling);
    // A budget never cuts a write short.
    let budget = action.budget_ms.filter(|_| hold.stored.is_read);
    let timeouts =
        limits.iter().filter_map(|(_, limits)| limits.timeout_ms).chain(action.timeout_ms).chain(budget);
    let timeout = timeouts.map(Duration::from_millis).fold(own_timeout(call, bound), Duration::min);
    Ok(Permit { bound, args: changed_args.unwrap_or(args), approvers, may_extend, limits, timeout })
}

fn note_ruling(notes: &mut Notes, ruling: &Ruling<'_>) {
    let effect = ruling.effect();
    notes.decided = Some(Decided {
        effect,
        policy: ruling.policy().map(Into::into),
        matched_conditions: ruling.matched_conditions().cloned(),
        explanation: ruling.to_record().into(),
    });
    notes.allowed = (effect != Effect::Approve).then_some(effect == Effect::Allow);
    notes.handling.changes.extend_from_slice(ruling.changes());
}

fn check_switches(call: &Call, bound: &BoundTool, caller: &Caller) -> Result<(), Obstacle> {
    let name = bound.tool.name();
    if call.core.is_disabled(name) {
        Err(Obstacle::Disabled(name.into()))
    } else if call.registry.is_withheld(name) {
        Err(Obstacle::Withheld(name.into()))
    } else if (caller.read_only || call.core.settings.read_only) && bound.tool.risk() != Risk::Read {
        Err(Obstacle::ReadOnly(name.into()))
    } else {
        Ok(())
    }
}

/// Checks `requires` and fetches the facts. `sent` is `args` with their long numbers, if they have any.
async fn gather(
    call: &Call,
    notes: &mut Notes,
    question: Question<'_>,
    args: &Object,
    sent: Option<&Object>,
    facts: &mut Object,
) -> Result<(), Obstacle> {
    let tool = &question.bound.tool;
    if !tool.spec().requires.is_empty() {
        let granted = call.core.grants(call.conversation()).await?;
        if let Some(grant) = tool.spec().requires.iter().find(|required| !granted.contains_key(*required)) {
            let givers = call.registry.catalogue.tools().filter(|tool| tool.spec().grants.contains(grant));
            let givers = givers.map(|tool| tool.name()).collect::<Vec<_>>().join(" or ");
            return Err(Obstacle::Ungranted { grant: grant.clone(), givers });
        }
    }
    for fact in tool.facts() {
        let unfetched = |why| Obstacle::Unfetched { fact: fact.name.clone(), why };
        let mut fact_args =
            fact.arguments(&question.about(args, facts, &[])).map_err(|why| unfetched(why.to_string()))?;
        if let Some(sent) = sent {
            exact::restore_copies(&mut fact_args, sent).map_err(|why| unfetched(why.to_string()))?;
        }
        let value = read_for_router(call, &fact.tool, fact_args).await.map_err(|ending| {
            // The caller may have no right to what that tool says, so only the event gets it.
            notes.extra.insert("fact_error".into(), Json::of(ending.message()));
            unfetched(format!("{} ended with {}", fact.tool, ending.code()))
        })?;
        facts.insert(fact.name.clone(), value.to_value());
    }
    Ok(())
}

/// The part of the evaluator's input that stays the same while the rest is gathered.
#[derive(Clone, Copy)]
struct Question<'a> {
    identity: &'a CallIdentity,
    bound: &'a BoundTool,
    operation: Option<&'a str>,
}

impl<'a> Question<'a> {
    fn about(
        self,
        args: &'a Object,
        facts: &'a Object,
        paths: &'a [String],
    ) -> reach_policy::ProposedCall<'a> {
        let CallIdentity { agent, role, scene, user, .. } = self.identity;
        let caller = reach_policy::Principal {
            agent_id: agent,
            role: role.as_deref().unwrap_or_default(),
            scene: scene.as_deref(),
            user_id: user.as_deref(),
        };
        let (tool, operation) = (&*self.bound.tool, self.operation);
        reach_policy::ProposedCall { tool, caller, operation, args, facts, paths, now: Timestamp::now() }
    }
}

async fn resolve_paths(paths: Vec<&str>) -> Result<Vec<String>, Ending> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let paths: Vec<String> = paths.into_iter().map(Into::into).collect();
    let resolving =
        tokio::task::spawn_blocking(move || paths.iter().map(|path| resolve_path(path)).collect());
    resolving.await.map_err(Ending::unavailable)
}
