//! Lets a call through that a person has approved, or parks it until one does.

use reach_schemas::approval::{Approval, ApprovalRequest};
use reach_schemas::json::exact;
use reach_schemas::text::prefix;
use reach_schemas::{Action, Code, Encoded, Timestamp};

use super::call::{Call, Hold};
use super::decide::Permit;
use super::ending::Ending;
use super::extension::extended_approval;
use super::guard::Admission;
use super::notes::Notes;
use super::stored::Awaiting;
use crate::caller::Caller;
use crate::state::{self, Sealed};

const MAX_SHOWN_BYTES: usize = 1 << 20;

/// An admission that needs no approval, or has it. Only this can be executed.
pub(super) struct Clearance<'call>(pub(super) Admission<'call>);

pub(super) async fn approve<'call>(
    call: &Call,
    notes: &mut Notes,
    hold: &mut Hold,
    caller: &Caller,
    action: &Action,
    admission: Admission<'call>,
) -> Result<Clearance<'call>, Ending> {
    let permit = &admission.claim.permit;
    let Some(approvers) = &permit.approvers else { return Ok(Clearance(admission)) };
    if let Some(approver) = &call.approver {
        let is_named = approver.check(approvers, &call.identity.agent, call.identity.user.as_deref());
        let changed = |why| format!("The policies changed while the call waited. {why} Send it again.");
        is_named.map_err(|why| Ending::refused(Code::PolicyDenied, changed(why)))?;
    } else if permit.may_extend
        && !call.options.trace_inferred
        && let Some(approval) = Box::pin(extended_approval(call, notes, approvers, &permit.args)).await?
    {
        notes.approval = Some(approval.into());
    } else {
        let awaiting = request_approval(call, notes, permit, approvers, caller, action)?;
        notes.approval = Some(Encoded::new(&Approval::default()));
        hold.stored.awaiting = Some(Sealed::new(&awaiting, call.action_id(), &call.core.state()?.cipher)?);
        return Err(Ending::Awaiting { expires_at: awaiting.request.expires_at.as_millisecond() });
    }
    notes.allowed = Some(true);
    Ok(Clearance(admission))
}

fn request_approval(
    call: &Call,
    notes: &Notes,
    permit: &Permit<'_>,
    approvers: &[String],
    caller: &Caller,
    action: &Action,
) -> Result<Awaiting, Ending> {
    let args = exact::to_json(&permit.args);
    if args.get().len() > MAX_SHOWN_BYTES {
        return Err(Ending::invalid(
            "This call needs approval, and its arguments are too long for a person to read.",
        ));
    }
    let (identity, settings) = (&call.identity, &call.core.settings);
    let expires_at = state::after(settings.retention.limit(settings.guards.approval_expiry.0));
    let shown = |words| prefix(&call.registry.redactor.text(words), MAX_SHOWN_BYTES).into();
    let request = ApprovalRequest {
        action_id: identity.action_id.clone(),
        trace_id: identity.trace_id.clone(),
        tool: notes.tool_name.clone(),
        args,
        agent_id: identity.agent.clone(),
        user_id: identity.user.clone(),
        scene: identity.scene.clone(),
        policy: notes.policy().map(Into::into),
        approvers: approvers.to_vec(),
        model_output: notes.model_output.as_deref().map(shown),
        requested_at: identity.began_at,
        expires_at: Timestamp::from_millisecond(expires_at).unwrap_or(Timestamp::MAX),
    };
    let action = Action {
        operation: notes.operation.clone(),
        role: identity.role.clone(),
        version: notes.handling.version.clone(),
        timeout_ms: action.timeout_ms,
        idempotency_key: identity.idempotency_key.clone(),
        session_id: identity.session_id.clone(),
        ..Action::new(&notes.tool_name, permit.args.clone().into())
    };
    let (caller, key_id) = (caller.clone(), call.options.key_id.clone());
    Ok(Awaiting { request, caller, action, key_id, forbids_extension: !permit.may_extend })
}
