//! Who calls, for whom, and under which id.

use std::sync::Arc;

use reach_connectors::TraceContext;
use reach_schemas::ids::new_id;
use reach_schemas::limits::{MAX_NAME_BYTES, MAX_TRACE_ID_BYTES};
use reach_schemas::recent::key_of;
use reach_schemas::{Action, Code, Decision, Effect, Encoded, Timestamp};

use super::call::{Call, CallIdentity};
use super::ending::Ending;
use super::notes::{Decided, Notes};
use super::stored::Stored;
use crate::caller::{CallOptions, Caller, NotPermitted};
use crate::core::Core;
use crate::state::{Phase, StateError};

/// Takes what the action says of its circumstances. A call that is refused here is still a call, with an event.
pub(super) async fn identify(
    core: Arc<Core>,
    caller: &Caller,
    action: &mut Action,
    mut options: CallOptions,
) -> (Call, Notes, Result<(), Ending>) {
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let trace_id =
        given(action.trace_id.take()).or_else(|| options.trace_context.as_ref().map(TraceContext::trace_id));
    let session_id = given(action.session_id.take());
    let mut identity = CallIdentity {
        agent: caller.agent.clone(),
        role: None,
        user: given(action.actor.as_mut().and_then(|actor| actor.delegated_by.take())),
        scene: given(action.scene.take()),
        trace_key: trace_id.as_ref().or(session_id.as_ref()).map(key_of),
        session_id,
        trace_id: trace_id.unwrap_or_else(new_id),
        action_id: new_id(),
        parent_id: given(action.parent_id.take()),
        idempotency_key: given(action.idempotency_key.take()),
        began_at: Timestamp::now(),
        depth: 0,
    };
    let mut notes = Notes {
        tool_name: given(action.tool.clone()).unwrap_or_else(|| "(intent)".into()),
        model_output: action.model_output.take(),
        tokens: action.tokens.as_ref().map(Encoded::new),
        warnings: std::mem::take(&mut options.warnings),
        ..Notes::default()
    };
    let assigned = assign_ids(&core, &mut identity, &mut notes, given(action.action_id.take())).await;
    if let (None, Some(context)) = (&identity.parent_id, &options.trace_context) {
        identity.parent_id = Some(context.span_id());
    }
    let identified = assigned
        .and_then(|()| apply_pins(&mut identity, caller, action).map_err(|why| deny(&mut notes, &why)));
    (Call::new(core, identity, options), notes, identified)
}

async fn assign_ids(
    core: &Core,
    identity: &mut CallIdentity,
    notes: &mut Notes,
    wanted: Option<String>,
) -> Result<(), Ending> {
    if identity.trace_id.len() > MAX_TRACE_ID_BYTES {
        identity.trace_id = new_id();
        return Err(Ending::invalid(format!("trace_id is longer than {MAX_TRACE_ID_BYTES} bytes.")));
    }
    let CallIdentity { user, scene, session_id, parent_id, idempotency_key, .. } = &*identity;
    let names = [user, scene, session_id, parent_id, idempotency_key, &wanted];
    if names.into_iter().flatten().any(|name| name.len() > MAX_NAME_BYTES) {
        return Err(Ending::invalid(format!(
            "An id, a key or a scene is longer than {MAX_NAME_BYTES} bytes."
        )));
    }
    if let Some(wanted) = wanted {
        if wanted.contains(char::is_control) {
            return Err(Ending::invalid("action_id holds a control character."));
        }
        // The audit log shows the last event of an id, so a second call must never take over the first one's.
        if Box::pin(is_unused(core, &wanted, &identity.agent)).await? {
            identity.action_id = wanted;
        } else {
            notes.warnings.push("An earlier call has that action_id, so this one got its own.".into());
        }
    }
    identity.depth = core.traces.descend(&identity.action_id, identity.parent_id.as_deref());
    Ok(())
}

async fn is_unused(core: &Core, action_id: &str, agent: &str) -> Result<bool, StateError> {
    if let Some(state) = &core.state
        && let Some(row) = state.call_by_id(action_id).await?
    {
        let is_own_retry = |stored: Stored| stored.agent == agent && !stored.keyless;
        let never_ran = row.phase == Phase::Freed && Stored::of(&row)?.is_some_and(is_own_retry);
        return Ok(never_ran && state.delete_freed(action_id).await?);
    }
    Ok(core.traces.take_id(action_id, agent))
}

/// Holds the role, the user and the scene to those that the caller may use.
fn apply_pins(identity: &mut CallIdentity, caller: &Caller, action: &Action) -> Result<(), NotPermitted> {
    let claimed = action.actor.as_ref().and_then(|actor| actor.id.as_ref());
    if claimed.is_some_and(|claimed| *claimed != caller.agent) {
        return Err(NotPermitted::Agent(caller.agent.clone()));
    }
    identity.role =
        Some(caller.role(action.role.as_deref())?).filter(|role| !role.is_empty()).map(Into::into);
    if !caller.users.is_empty() {
        identity.user = caller.user(identity.user.as_deref())?.map(Into::into);
    }
    if !caller.scenes.is_empty() {
        identity.scene = caller.scene(identity.scene.as_deref())?.map(Into::into);
    }
    Ok(())
}

fn deny(notes: &mut Notes, why: &NotPermitted) -> Ending {
    let effect = Effect::Deny;
    let explanation =
        Encoded::new(&Decision { effect, reason: Some(why.to_string()), ..Decision::default() });
    notes.decided = Some(Decided { effect, policy: None, matched_conditions: None, explanation });
    notes.allowed = Some(false);
    Ending::refused(Code::PolicyDenied, why)
}
