//! Gathers all that the evaluator needs (scopes, paths, facts, what the conversation has done) and asks it.

use reach_policy::ResourceLimits;
use reach_schemas::json::exact;
use reach_schemas::{Code, Effect, Json, Object, Risk};
use serde_json::Value;

use super::{Call, Ending};
use crate::registry::Entry;
use crate::{Caller, resolve_path};

/// What an allowed call may do.
pub(super) struct Permit {
    /// The final arguments, with long numbers wrapped.
    pub(super) args: Object,
    /// `Some` if the call needs approval.
    pub(super) approvers: Option<Vec<String>>,
    /// Whether an approval may cover other calls too.
    pub(super) may_extend: bool,
    /// The limits of each policy that has any, with its name.
    pub(super) limits: Vec<(String, ResourceLimits)>,
}

impl Call {
    pub(super) async fn decide(
        &mut self,
        entry: &Entry,
        caller: &Caller,
        mut args: Object,
    ) -> Result<Permit, Ending> {
        let (tool, mut facts) = (&*entry.tool, Object::new());
        // Schemas and policies see floats, and the tool gets the digits back.
        let sent = exact::approximate(&args).map(|approximated| std::mem::replace(&mut args, approximated));
        if let Some(scoped) = self.registry.policies.scope(&self.as_policy_call(entry, &args, &facts, &[])) {
            args = scoped.args;
            self.handling.changes.extend(scoped.changes);
        }
        // The validator takes a `Value`, so the arguments are moved into one and back.
        let mut value = Value::Object(args);
        let validity = tool.validate_value(&value);
        let args = value.as_object_mut().map(std::mem::take).unwrap_or_default();
        validity.map_err(|invalid| self.reject_arguments(sent.as_ref().unwrap_or(&args), invalid))?;

        let paths = resolve_paths(tool.paths_in(&args)).await?;
        let mut obstacle = self.closed_door(entry, caller);
        if obstacle.is_none() && !(tool.facts().is_empty() && tool.spec().requires.is_empty()) {
            obstacle = Box::pin(self.gather(entry, &args, sent.as_ref(), &mut facts)).await.err();
        }

        let Self { registry, event, handling, stored, .. } = self;
        let (agent_id, role, scene, user_id, operation) =
            (&event.agent_id, &event.role, &event.scene, &event.user_id, &event.operation);
        let input = policy_call(entry, [agent_id, role, scene, user_id, operation], &args, &facts, &paths);
        let ruling = match obstacle {
            None => registry.policies.decide(input),
            Some(reason) => registry.policies.refuse(input, reason),
        };
        let mut changed_args =
            (sent.is_some() || !std::ptr::eq(ruling.args(), &args)).then(|| ruling.args().clone());
        if let Some((changed_args, sent)) = changed_args.as_mut().zip(sent.as_ref()) {
            exact::restore(changed_args, sent);
        }
        event.input_snapshot = Some(exact::to_json(changed_args.as_ref().unwrap_or(&args)));
        event.decision = Some(ruling.to_json().into());
        event.reach_policy = ruling.policy().map(Into::into);
        event.matched_conditions = ruling.matched_conditions().cloned();
        event.allowed = (ruling.effect() != Effect::Approve).then(|| ruling.effect() == Effect::Allow);
        handling.changes.extend_from_slice(ruling.changes());
        if !matches!(ruling.code(), Code::Ok | Code::ApprovalRequired) {
            return Err(Ending::refused(ruling.code(), ruling.message()));
        }

        let limits: Vec<_> =
            ruling.limits().map(|(policy, limits)| (policy.to_owned(), limits.clone())).collect();
        let max_records = limits.iter().filter_map(|(_, limits)| limits.max_records);
        stored.shape.max_records = max_records.chain(tool.spec().max_records).min();
        stored.shape.hide = ruling.hidden().into_iter().map(Into::into).collect();
        let approvers = (ruling.effect() == Effect::Approve).then(|| ruling.approvers());
        let may_extend = approvers.is_some() && ruling.may_extend();
        drop(ruling);
        if !tool.spec().grants.is_empty() {
            self.stored.conversation = self.conversation();
        }
        Ok(Permit { args: changed_args.unwrap_or(args), approvers, may_extend, limits })
    }

    fn as_policy_call<'a>(
        &'a self,
        entry: &'a Entry,
        args: &'a Object,
        facts: &'a Object,
        paths: &'a [String],
    ) -> reach_policy::Call<'a> {
        let event = &self.event;
        let names = [&event.agent_id, &event.role, &event.scene, &event.user_id, &event.operation];
        policy_call(entry, names, args, facts, paths)
    }

    /// Why no policy can let this call through.
    fn closed_door(&self, entry: &Entry, caller: &Caller) -> Option<String> {
        let name = entry.tool.name();
        if self.core.is_disabled(name) {
            return Some(format!("an operator has disabled {name}"));
        }
        if self.registry.is_withheld(name) {
            return Some(format!(
                "{name} has changed upstream, and waits for an operator's `reach tools accept`"
            ));
        }
        let is_read_only = caller.read_only || self.core.settings.read_only;
        (is_read_only && entry.tool.risk() != Risk::Read)
            .then(|| format!("{name} changes things, and only reads are allowed here"))
    }

    /// Checks `requires` and fetches the facts. An error is the reason to deny the call.
    async fn gather(
        &mut self,
        entry: &Entry,
        args: &Object,
        sent: Option<&Object>,
        facts: &mut Object,
    ) -> Result<(), String> {
        let requires = &entry.tool.spec().requires;
        if !requires.is_empty() {
            let granted = self.core.grants(self.conversation()).await.map_err(|error| error.to_string())?;
            if let Some(missing) = requires.iter().find(|required| !granted.contains_key(*required)) {
                let givers =
                    self.registry.catalogue.tools().filter(|tool| tool.spec().grants.contains(missing));
                let givers = givers.map(|tool| tool.name()).collect::<Vec<_>>().join(" or ");
                return Err(format!(
                    "it requires `{missing}`: call {givers} first, in the same session or trace"
                ));
            }
        }
        for fact in entry.tool.facts() {
            let unfetched = |why: &str| format!("the fact `{}` could not be fetched: {why}", fact.name);
            let fact_args = fact.arguments(&self.as_policy_call(entry, args, facts, &[]));
            let mut fact_args = fact_args.map_err(|why| unfetched(&why))?;
            if let Some(sent) = sent {
                exact::restore_copies(&mut fact_args, sent).map_err(|why| unfetched(&why.to_string()))?;
            }
            match self.read_for_router(&fact.tool, fact_args).await {
                Ok(value) => drop(facts.insert(fact.name.clone(), value.to_value())),
                Err(ending) => {
                    // The caller may have no right to what that tool says, so only the event gets it.
                    self.event.extra.insert("fact_error".into(), Json::of(ending.message()));
                    return Err(unfetched(&format!("{} ended with {}", fact.tool, ending.code())));
                }
            }
        }
        Ok(())
    }
}

fn policy_call<'a>(
    entry: &'a Entry,
    names: [&'a Option<String>; 5],
    args: &'a Object,
    facts: &'a Object,
    paths: &'a [String],
) -> reach_policy::Call<'a> {
    let [agent_id, role, scene, user_id, operation] = names.map(Option::as_deref);
    let (agent_id, role) = (agent_id.unwrap_or_default(), role.unwrap_or_default());
    let caller = reach_policy::Caller { agent_id, role, scene, user_id };
    reach_policy::Call {
        tool: &entry.tool,
        caller,
        operation,
        args,
        facts,
        paths,
        now: reach_schemas::Timestamp::now(),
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
