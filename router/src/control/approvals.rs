//! An approver's answer. Of two answers at the same moment one wins, so the tool runs at most once.

use std::sync::Arc;

use reach_schemas::approval::{Answer, Approval, ApprovalDecision, ApprovalRequest, ApprovalState};
use reach_schemas::json::exact;
use reach_schemas::{Action, Code, Encoded, EventKind, Outcome, Status, Timestamp};

use super::ControlError;
use crate::core::Core;
use crate::pipeline::{self, Call, Claim, Ending, Failure, LEASE, Stored};
use crate::state::{self, Move, Phase};
use crate::{Approver, Caller, Router};

pub(crate) const WITHDRAWN: &str = "The caller withdrew this call. It did not run.";

impl Router {
    /// The calls that wait for an approver, oldest first, with the exact arguments that their tools will get.
    pub async fn approvals(&self) -> Result<Vec<ApprovalRequest>, ControlError> {
        let mut requests = Vec::new();
        for row in self.core.state()?.calls_in([Phase::Awaiting; 2]).await? {
            let awaiting = Stored::of(&row)?.and_then(|stored| stored.awaiting);
            requests
                .extend(awaiting.filter(|_| row.due_at > state::now_ms()).map(|awaiting| awaiting.request));
        }
        Ok(requests)
    }

    /// One such call.
    pub async fn approval(&self, action_id: &str) -> Result<ApprovalRequest, ControlError> {
        let row = self.core.row(action_id).await?;
        let awaiting = Stored::of(&row)?.and_then(|stored| stored.awaiting);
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
    let awaiting = *call.stored.awaiting.take().ok_or_else(too_late)?;
    let request = awaiting.request;
    approver
        .check(&request.approvers, &request.agent_id, request.user_id.as_deref())
        .map_err(ControlError::Forbidden)?;

    let is_approved = decision.decision == Answer::Approve;
    let approval = Approval {
        state: if is_approved { ApprovalState::Approved } else { ApprovalState::Rejected },
        approver: Some(approver.name().into()),
        reason: decision.reason.filter(|reason| !reason.trim().is_empty()),
        decided_at: Some(Timestamp::now()),
        extended_from: None,
    };
    call.event.approval = Some(Encoded::new(&approval));
    call.event.allowed = Some(is_approved);
    let running = Move::new(&action_id, &[Phase::Awaiting], Phase::Running, state::after(LEASE));
    if !state.advance(Move { call: Some(call.stored_text()), ..running }).await? {
        return Err(too_late());
    }
    call.claim = Some(Claim::hold(&core, &action_id, row.args_hash));
    let mut answer = call.snapshot(EventKind::Approval);
    answer.time = approval.decided_at;
    answer.status = Some(if is_approved { Status::Pending } else { Status::Error });
    core.emit(&answer);

    call.approver = Some(approver);
    if !is_approved {
        let reason = approval.reason.map(|reason| format!(" Their reason: {reason}")).unwrap_or_default();
        let message = format!("The approver rejected this call, so do not send it again.{reason}");
        return Ok(call.end(Failure::not_approved(message)).await);
    }
    // Reading the stored action has rounded its long numbers. What the approver saw has every digit.
    let payload = exact::parse(request.args.get()).unwrap_or(awaiting.action.payload);
    let mut action = Action { payload, ..awaiting.action };
    // The stored event is redacted, and these two must be exact.
    (call.event.idempotency_key, call.event.session_id) =
        (action.idempotency_key.take(), action.session_id.take());
    if decision.extend
        && let Err(why) = call.extend(&request, approval).await
    {
        call.event.warnings.push(format!("The approval covers this call alone: {why}."));
    }
    Ok(pipeline::run(call, awaiting.caller, action).await)
}
