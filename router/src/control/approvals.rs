//! An approver's answer. Of two answers at the same moment one wins, so the tool runs at most once.

use std::sync::Arc;

use reach_schemas::approval::{Answer, Approval, ApprovalDecision, ApprovalRequest, ApprovalState};
use reach_schemas::json::exact;
use reach_schemas::{Action, Code, Encoded, EventKind, Outcome, Status, Timestamp};

use super::ControlError;
use super::extension::Bounds;
use crate::core::Core;
use crate::pipeline::{self, Awaiting, Call, Claim, Ending, Failure, LEASE, Stored};
use crate::state::{self, KeptEvent, Move, Phase};
use crate::{Approver, Caller, Router};

/// The message of a call that its caller has withdrawn.
pub const WITHDRAWN: &str = "The caller withdrew this call. It did not run.";

impl Router {
    /// The calls that wait for an approver, oldest first, with the exact arguments that their tools will get.
    pub async fn approvals(&self) -> Result<Vec<ApprovalRequest>, ControlError> {
        let mut requests = Vec::new();
        let state = self.core.state()?;
        for row in state.calls_in([Phase::Awaiting; 2]).await? {
            let awaiting = Awaiting::of(&row, state)?;
            requests
                .extend(awaiting.filter(|_| row.due_at > state::now_ms()).map(|awaiting| awaiting.request));
        }
        Ok(requests)
    }

    /// One such call.
    pub async fn approval(&self, action_id: &str) -> Result<ApprovalRequest, ControlError> {
        let row = self.core.row(action_id).await?;
        let awaiting = Awaiting::of(&row, self.core.state()?)?;
        awaiting.map(|awaiting| awaiting.request).ok_or_else(too_late)
    }

    /// Takes back one of the caller's own calls that still waits for an approver, and frees its key.
    pub async fn withdraw(&self, caller: &Caller, action_id: &str) -> Result<(), ControlError> {
        let row = self.core.row(action_id).await?;
        if !Stored::of(&row)?.is_some_and(|stored| stored.is_owned_by(caller)) {
            return Err(ControlError::no_call(action_id));
        }
        let mut call = Call::revive(&self.core, &row)?.ok_or_else(too_late)?;
        (call.event.approval, call.event.allowed) = (None, Some(false));
        let ending = Ending::refused(Code::ApprovalRejected, WITHDRAWN);
        call.conclude(ending, &[Phase::Awaiting]).await?.map(drop).ok_or_else(too_late)
    }

    /// Answers a request. An approved call is decided again by the policies of today, and runs before this returns.
    pub async fn decide(
        &self,
        action_id: &str,
        approver: &Approver,
        decision: ApprovalDecision,
    ) -> Result<Outcome, ControlError> {
        // An approver who hangs up must not stop a call halfway.
        let deciding = decide(self.core.clone(), action_id.into(), approver.clone(), decision);
        self.core.tasks.spawn(deciding).await.map_err(|error| ControlError::Unavailable(error.to_string()))?
    }
}

fn too_late() -> ControlError {
    ControlError::Conflict("This request has been decided already, or has expired.".into())
}

async fn decide(
    core: Arc<Core>,
    action_id: String,
    approver: Approver,
    decision: ApprovalDecision,
) -> Result<Outcome, ControlError> {
    core.check_open().map_err(|ending| ControlError::Unavailable(ending.message().into()))?;
    let state = core.state()?;
    let row = core.row(&action_id).await?;
    let is_open = row.phase == Phase::Awaiting && row.due_at > state::now_ms();
    let mut call = Call::revive(&core, &row)?.filter(|_| is_open).ok_or_else(too_late)?;
    let awaiting = call.stored.awaiting.take().and_then(|sealed| sealed.open(&action_id, &state.cipher));
    let awaiting = awaiting.ok_or_else(too_late)?;
    let request = awaiting.request;
    approver
        .check(&request.approvers, &request.agent_id, request.user_id.as_deref())
        .map_err(ControlError::Forbidden)?;

    let is_approved = decision.decision == Answer::Approve;
    let args = exact::parse(request.args.get()).unwrap_or(awaiting.action.payload);
    let wants_extension = is_approved && (decision.extend || !decision.any.is_empty());
    let bounds = wants_extension.then(|| Bounds::of(&args, &decision.any)).transpose()?;
    let is_revoked = match (awaiting.key_id.as_deref().filter(|_| is_approved), core.key_check.get()) {
        (Some(key_id), Some(is_valid)) => !is_valid(key_id),
        (Some(_), None) => {
            let message = "This call came with an API key, which only a gateway can check. Approve it there.";
            return Err(ControlError::Forbidden(message.into()));
        }
        (None, _) => false,
    };
    let approval = Approval {
        state: if is_approved { ApprovalState::Approved } else { ApprovalState::Rejected },
        approver: Some(approver.name().into()),
        reason: decision.reason.filter(|reason| !reason.trim().is_empty()),
        decided_at: Some(Timestamp::now()),
        extended_from: None,
    };
    call.event.approval = Some(Encoded::new(&approval));
    call.event.allowed = Some(is_approved && !is_revoked);
    let mut answer = call.snapshot(EventKind::Approval);
    answer.time = approval.decided_at;
    answer.status = Some(if is_approved { Status::Pending } else { Status::Error });
    let kept = KeptEvent::new(&answer);
    let stored_at = kept.stored_at;
    let running = Move::new(&action_id, &[Phase::Awaiting], Phase::Running, state::after(LEASE));
    if !state.advance(Move { call: Some(call.stored_text()), event: Some(kept), ..running }).await? {
        return Err(too_late());
    }
    call.claim = Some(Claim::hold(&core, &action_id, row.args_hash));
    core.emit_kept(&answer, action_id, stored_at);

    call.approver = Some(approver);
    if !is_approved {
        let reason = approval.reason.map(|reason| format!(" Their reason: {reason}")).unwrap_or_default();
        let message = format!("The approver rejected this call, so do not send it again.{reason}");
        return Ok(call.end(Failure::not_approved(message)).await);
    }
    if is_revoked {
        let message = "The key that made this call was revoked while the call waited. It did not run.";
        return Ok(call.end(Ending::refused(Code::PolicyDenied, message)).await);
    }
    // The stored action has its long numbers rounded. What the approver saw has every digit.
    let mut action = Action { payload: args, ..awaiting.action };
    // The stored event is redacted, and these two must be exact.
    (call.event.idempotency_key, call.event.session_id) =
        (action.idempotency_key.take(), action.session_id.take());
    let extended = match bounds {
        Some(_) if awaiting.forbids_extension => Some(Err("a policy wants each call approved".into())),
        Some(bounds) => Some(call.extend(&request, approval, bounds).await),
        None => None,
    };
    if let Some(Err(why)) = &extended {
        call.event.warnings.push(format!("The approval covers this call alone: {why}."));
    }
    let mut outcome = pipeline::run(call, awaiting.caller, action).await;
    // Only the approver is told what else would pass.
    outcome.warnings.extend(extended.and_then(Result::ok));
    Ok(outcome)
}
