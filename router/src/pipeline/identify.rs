//! Who calls, for whom, and under which id.

use reach_schemas::ids::new_id;
use reach_schemas::json::exact;
use reach_schemas::limits::{MAX_NAME_BYTES, MAX_TRACE_ID_BYTES};
use reach_schemas::{Action, Code, Decision, Effect, Encoded};

use super::{Call, Ending, Stored};
use crate::Caller;
use crate::state::{Phase, StateError};

impl Call {
    pub(super) async fn identify(&mut self, caller: &Caller, action: &Action) -> Result<(), Ending> {
        let checked = match self.approver {
            Some(_) => Ok(()),
            None => self.assign_ids().await,
        };
        checked.and_then(|()| self.check_caller(caller, action)).inspect_err(|_| self.note_payload(action))
    }

    /// Keeps the arguments as they were sent, for a call that ends before they are normalised.
    pub(super) fn note_payload(&mut self, action: &Action) {
        self.event.input_snapshot = Some(exact::to_json(&action.payload));
        if let Some(tool) = action.tool.as_deref().filter(|_| self.entry.is_none()) {
            // So that its sensitive fields are masked all the same.
            self.entry = self.registry.find_within(action.reach.as_deref(), tool, None, 0).ok().cloned();
        }
    }

    async fn assign_ids(&mut self) -> Result<(), Ending> {
        let wanted = self.event.action_id.replace(new_id());
        if self.event.trace_id.len() > MAX_TRACE_ID_BYTES {
            self.event.trace_id = new_id();
            return Err(Ending::invalid(format!("trace_id is longer than {MAX_TRACE_ID_BYTES} bytes.")));
        }
        let event = &self.event;
        let names =
            [&event.user_id, &event.scene, &event.session_id, &event.parent_id, &event.idempotency_key];
        if names.into_iter().chain([&wanted]).flatten().any(|name| name.len() > MAX_NAME_BYTES) {
            return Err(Ending::invalid(format!(
                "An id, a key or a scene is longer than {MAX_NAME_BYTES} bytes."
            )));
        }
        if let Some(wanted) = wanted {
            if wanted.contains(char::is_control) {
                return Err(Ending::invalid("action_id holds a control character."));
            }
            // The audit log shows the last event of an id, so a second call must never take over the first one's.
            if Box::pin(self.is_unused(&wanted)).await? {
                self.event.action_id = Some(wanted);
            } else {
                self.event
                    .warnings
                    .push("An earlier call has that action_id, so this one got its own.".into());
            }
        }
        self.depth = self.core.traces.descend(self.action_id(), self.event.parent_id.as_deref());
        if let (None, Some(context)) = (&self.event.parent_id, &self.options.trace_context) {
            self.event.parent_id = Some(context.span_id());
        }
        Ok(())
    }

    async fn is_unused(&self, action_id: &str) -> Result<bool, StateError> {
        if let Some(state) = &self.core.state
            && let Some(row) = state.call_by_id(action_id).await?
        {
            let is_own_retry = |stored: Stored| stored.agent == self.agent_id() && !stored.keyless;
            let never_ran = row.phase == Phase::Freed && Stored::of(&row)?.is_some_and(is_own_retry);
            return Ok(never_ran && state.forget_freed(action_id).await?);
        }
        Ok(self.core.traces.is_free(action_id, self.agent_id()))
    }

    fn check_caller(&mut self, caller: &Caller, action: &Action) -> Result<(), Ending> {
        if let Err(reason) = self.adopt(caller, action) {
            let decision =
                Decision { effect: Effect::Deny, reason: Some(reason.clone()), ..Decision::default() };
            self.event.decision = Some(Encoded::new(&decision));
            self.event.allowed = Some(false);
            return Err(Ending::refused(Code::PolicyDenied, reason));
        }
        Ok(())
    }

    fn adopt(&mut self, caller: &Caller, action: &Action) -> Result<(), String> {
        let claimed = action.actor.as_ref().and_then(|actor| actor.id.as_ref());
        if claimed.is_some_and(|claimed| *claimed != caller.agent) {
            return Err(format!("actor.id must be {}, the agent that this key calls as.", caller.agent));
        }
        let event = &mut self.event;
        event.role =
            Some(caller.role(action.role.as_deref())?).filter(|role| !role.is_empty()).map(Into::into);
        if !caller.users.is_empty() {
            event.user_id = caller.user(event.user_id.as_deref())?.map(Into::into);
        }
        if !caller.scenes.is_empty() {
            event.scene = caller.scene(event.scene.as_deref())?.map(Into::into);
        }
        Ok(())
    }
}
