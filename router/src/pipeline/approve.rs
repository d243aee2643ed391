//! Lets a call through that a person has approved, or parks it until one does.

use reach_schemas::approval::{Approval, ApprovalRequest};
use reach_schemas::json::exact;
use reach_schemas::text::prefix;
use reach_schemas::{Action, Code, Encoded, Timestamp};

use super::decide::Permit;
use super::stored::Awaiting;
use super::{Call, Ending};
use crate::Caller;
use crate::state::{self, Sealed};

const MAX_SHOWN_BYTES: usize = 1 << 20;

impl Call {
    pub(super) async fn approve(
        &mut self,
        permit: &Permit,
        caller: &Caller,
        action: &Action,
    ) -> Result<(), Ending> {
        let Some(approvers) = &permit.approvers else { return Ok(()) };
        if let Some(approver) = &self.approver {
            let is_named = approver.check(approvers, self.agent_id(), self.event.user_id.as_deref());
            let changed = |why| format!("The policies changed while the call waited. {why} Send it again.");
            is_named.map_err(|why| Ending::refused(Code::PolicyDenied, changed(why)))?;
        } else if permit.may_extend
            && !self.options.trace_inferred
            && let Some(approval) = Box::pin(self.extended_approval(approvers, &permit.args)).await?
        {
            self.event.approval = Some(approval.into());
        } else {
            return Err(self.park(permit, approvers, caller, action)?);
        }
        self.event.allowed = Some(true);
        Ok(())
    }

    fn park(
        &mut self,
        permit: &Permit,
        approvers: &[String],
        caller: &Caller,
        action: &Action,
    ) -> Result<Ending, Ending> {
        let args = exact::to_json(&permit.args);
        if args.get().len() > MAX_SHOWN_BYTES {
            return Err(Ending::invalid(
                "This call needs approval, and its arguments are too long for a person to read.",
            ));
        }
        self.event.approval = Some(Encoded::new(&Approval::default()));
        let event = &self.event;
        let expires_at =
            state::after(self.core.settings.retention.limit(self.core.settings.guards.approval_expiry.0));
        let request = ApprovalRequest {
            action_id: self.action_id().into(),
            trace_id: event.trace_id.clone(),
            tool: event.tool.clone(),
            args,
            agent_id: self.agent_id().into(),
            user_id: event.user_id.clone(),
            scene: event.scene.clone(),
            policy: event.reach_policy.clone(),
            approvers: approvers.to_vec(),
            model_output: event
                .model_output
                .as_deref()
                .map(|words| prefix(&self.registry.redactor.text(words), MAX_SHOWN_BYTES).into()),
            requested_at: event.time.unwrap_or_default(),
            expires_at: Timestamp::from_millisecond(expires_at).unwrap_or(Timestamp::MAX),
        };
        let action = Action {
            operation: event.operation.clone(),
            role: event.role.clone(),
            version: self.handling.version.clone(),
            timeout_ms: action.timeout_ms,
            idempotency_key: event.idempotency_key.clone(),
            session_id: event.session_id.clone(),
            ..Action::new(&event.tool, permit.args.clone().into())
        };
        let (caller, key_id) = (caller.clone(), self.options.key_id.clone());
        let awaiting = Awaiting { request, caller, action, key_id, forbids_extension: !permit.may_extend };
        self.stored.awaiting = Some(Sealed::new(&awaiting, self.action_id(), &self.core.state()?.cipher)?);
        Ok(Ending::Awaiting { expires_at })
    }
}
