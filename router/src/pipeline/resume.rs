//! A call that is taken up from its row, in this process or another: by an approver, a worker, an operator or a timer.

use std::sync::Arc;
use std::time::Duration;

use reach_connectors::Reply;
use reach_schemas::approval::{Answer, Approval, ApprovalDecision, ApprovalState};
use reach_schemas::json::exact;
use reach_schemas::{Action, Code, Encoded, Event, EventKind, Json, Outcome, Status, Timestamp};

use super::call::{Call, CallIdentity, Hold};
use super::claim::{LEASE, Lease};
use super::ending::{Ending, Failure};
use super::execute::judge;
use super::extension::{Bounds, extend};
use super::finish::{Transition, alert_for, finish, refund_or_grant, shape, store};
use super::notes::Notes;
use super::outcomes::collect;
use super::pending::{next_check_at, poll};
use super::stored::{Awaiting, Stored};
use crate::caller::{Approver, CallOptions};
use crate::core::Core;
use crate::error::ControlError;
use crate::settings::AlertKind;
use crate::state::{self, CallRow, KeptEvent, Move, Phase, StateError};

/// How long one check of pending work keeps other checks out. After a crash, the next begins when this runs out.
const POLL_LEASE: Duration = Duration::from_secs(30);

pub(crate) struct Resumed {
    call: Call,
    notes: Notes,
    stored: Stored,
}

impl Resumed {
    /// `None` if the call is finished or erased.
    pub(crate) fn of(core: &Arc<Core>, row: &CallRow) -> Result<Option<Self>, StateError> {
        let Some(mut stored) = Stored::of(row)? else { return Ok(None) };
        let Some((identity, mut notes)) = stored.take_event().map(Notes::from_event) else { return Ok(None) };
        // The stored event is redacted, and these must be exact.
        let (action_id, agent, user) = (row.action_id.clone(), stored.agent.clone(), stored.user.clone());
        let options = CallOptions { trace_inferred: stored.trace_inferred, ..CallOptions::default() };
        let call = Call::new(core.clone(), CallIdentity { action_id, agent, user, ..identity }, options);
        notes.tool = call.registry.find(&notes.tool_name, notes.handling.version.as_deref(), 0).ok().cloned();
        Ok(Some(Self { call, notes, stored }))
    }

    pub(crate) fn agent(&self) -> &str {
        &self.call.identity.agent
    }

    /// Adds a field and a warning to the event.
    pub(crate) fn annotate(&mut self, field: &str, value: Json, warning: String) {
        self.notes.extra.insert(field.into(), value);
        self.notes.warnings.push(warning);
    }

    /// A worker's result is held to `error_when` like any other.
    pub(crate) fn judge(&self, result: Json) -> Ending {
        match &self.notes.tool {
            Some(bound) => judge(bound, Reply::Done(result)),
            None => Ending::Done(result),
        }
    }

    /// Ends the call, unless it has left the phases `from` in the meantime.
    pub(crate) async fn conclude(
        self,
        ending: Ending,
        from: &'static [Phase],
    ) -> Result<Option<Outcome>, StateError> {
        self.conclude_with(alert_for(&ending), ending, from).await
    }

    async fn conclude_with(
        self,
        alert: Option<AlertKind>,
        ending: Ending,
        from: &'static [Phase],
    ) -> Result<Option<Outcome>, StateError> {
        let Self { call, mut notes, mut stored } = self;
        let (mut outcome, mut conclusion) = shape(&call, &mut notes, &stored.shape, &ending);
        outcome.elapsed_ms = Timestamp::now().duration_since(call.identity.began_at).as_millis_f64();
        conclusion.duration_ms = outcome.elapsed_ms;
        let transition =
            Transition { ending: &ending, outcome: &outcome, conclusion, from, to: ending.phase(), alert };
        if !store(&call, &notes, &mut stored, transition).await? {
            return Ok(None);
        }
        refund_or_grant(&call, &notes, &mut stored, &ending).await;
        Ok(Some(outcome))
    }

    /// Ends a request for approval that nobody has answered, as expired or with no approval at all.
    pub(crate) async fn end_request(
        mut self,
        state: Option<ApprovalState>,
        ending: Ending,
    ) -> Result<Option<Outcome>, StateError> {
        self.notes.approval = state.map(|state| Encoded::new(&Approval { state, ..Approval::default() }));
        self.notes.allowed = Some(false);
        self.conclude(ending, &[Phase::Awaiting]).await
    }

    /// Polls pending work that is due, and reports it once if it is stuck. Of several replicas, one does.
    pub(crate) async fn follow_up(mut self, row: CallRow) -> Result<(), StateError> {
        let core = self.call.core.clone();
        let (state, turn_ends) = (core.state()?, state::after(POLL_LEASE));
        let is_stuck = self.stored.stuck_at.take_if(|stuck_at| *stuck_at <= state::now_ms()).is_some();
        if !state.postpone(&row.action_id, row.due_at, turn_ends).await? {
            return Ok(());
        }
        match poll(&self.call, &self.notes, &self.stored).await {
            Some(ending) => self.conclude(ending, &[Phase::Pending]).await.map(drop),
            None if is_stuck => {
                self.notes.warnings.push("The result is overdue, and has been reported as stuck.".into());
                let ending = Ending::Accepted(collect(state, &row).await?.data.unwrap_or_default());
                self.conclude_with(Some(AlertKind::PendingStuck), ending, &[Phase::Pending]).await.map(drop)
            }
            None => state
                .postpone(&row.action_id, turn_ends, next_check_at(&self.notes, &self.stored))
                .await
                .map(drop),
        }
    }
}

/// Ends the requests for approval of these users and traces, so that the log does not show them waiting for ever.
pub(crate) async fn end_requests_of(
    core: &Arc<Core>,
    users: &[String],
    traces: &[String],
) -> Result<(), StateError> {
    for row in core.state()?.calls_in([Phase::Awaiting; 2]).await? {
        let Some(waiting) = Resumed::of(core, &row)? else { continue };
        let CallIdentity { user, trace_id, .. } = &waiting.call.identity;
        if user.as_ref().is_some_and(|user| users.contains(user)) || traces.contains(trace_id) {
            let ending =
                Failure::not_approved("This call's data was erased while it waited. It did not run.".into());
            waiting.end_request(Some(ApprovalState::Expired), ending).await?;
        }
    }
    Ok(())
}

/// An approver's answer. Of two answers at the same moment one wins, so the tool runs at most once.
pub(crate) async fn answer(
    core: Arc<Core>,
    action_id: String,
    approver: Approver,
    decision: ApprovalDecision,
) -> Result<Outcome, ControlError> {
    core.check_open()?;
    let (state, row) = (core.state()?, core.row(&action_id).await?);
    let is_open = row.phase == Phase::Awaiting && row.due_at > state::now_ms();
    let Resumed { call, mut notes, mut stored } =
        Resumed::of(&core, &row)?.filter(|_| is_open).ok_or_else(ControlError::too_late)?;
    let awaiting = stored.awaiting.take().and_then(|sealed| sealed.open(&action_id, &state.cipher));
    let awaiting = awaiting.ok_or_else(ControlError::too_late)?;
    let request = &awaiting.request;
    approver.check(&request.approvers, &request.agent_id, request.user_id.as_deref())?;

    // The stored action has its long numbers rounded. What the approver saw has every digit.
    let payload = exact::parse(request.args.get()).unwrap_or_else(|_| awaiting.action.payload.clone());
    let is_approved = decision.decision == Answer::Approve;
    let wants_extension = is_approved && (decision.extend || !decision.any.is_empty());
    let bounds = wants_extension.then(|| Bounds::of(&payload, &decision.any)).transpose()?;
    let is_revoked = is_approved && is_revoked(&core, &awaiting)?;
    let approval = Approval {
        state: if is_approved { ApprovalState::Approved } else { ApprovalState::Rejected },
        approver: Some(approver.name().into()),
        reason: decision.reason.filter(|reason| !reason.trim().is_empty()),
        decided_at: Some(Timestamp::now()),
        extended_from: None,
    };
    notes.approval = Some(Encoded::new(&approval));
    notes.allowed = Some(is_approved && !is_revoked);
    let call = call.answered_by(approver, &awaiting.action);

    let status = Some(if is_approved { Status::Pending } else { Status::Error });
    let event = Event { time: approval.decided_at, status, ..notes.to_event(&call, EventKind::Approval) };
    let kept = KeptEvent::new(&event);
    let stored_at = kept.stored_at;
    let running = Move::new(&action_id, &[Phase::Awaiting], Phase::Running, state::after(LEASE));
    if !state
        .advance(Move { call: Some(stored.text_with_event(&call, &notes)), event: Some(kept), ..running })
        .await?
    {
        return Err(ControlError::too_late());
    }
    let mut hold =
        Hold { stored, lease: Some(Lease::hold(&core, &action_id, row.args_hash)), has_started: false };
    core.emit_kept(event, action_id, stored_at);

    let mut granted = None;
    let ending = if !is_approved {
        let reason = approval.reason.map(|reason| format!(" Their reason: {reason}")).unwrap_or_default();
        Failure::not_approved(format!("The approver rejected this call, so do not send it again.{reason}"))
    } else if is_revoked {
        let message = "The key that made this call was revoked while the call waited. It did not run.";
        Ending::refused(Code::PolicyDenied, message)
    } else {
        if let Some(bounds) = bounds {
            let extended = extend(&call, &mut notes, &awaiting, approval, bounds).await;
            granted = extended
                .map_err(|why| notes.warnings.push(format!("The approval covers this call alone: {why}.")))
                .ok();
        }
        let mut action = Action { payload, ..awaiting.action };
        super::stages(&call, &mut notes, &mut hold, &awaiting.caller, &mut action)
            .await
            .unwrap_or_else(|ending| ending)
    };
    let mut outcome = finish(&call, &mut notes, &mut hold, ending).await;
    // Only the approver is told what else would pass.
    outcome.warnings.extend(granted);
    Ok(outcome)
}

fn is_revoked(core: &Core, awaiting: &Awaiting) -> Result<bool, ControlError> {
    let Some(key_id) = &awaiting.key_id else { return Ok(false) };
    let message = "This call came with an API key, which only a gateway can check. Approve it there.";
    let is_valid = core.key_check.get().ok_or_else(|| ControlError::Forbidden(message.into()))?;
    Ok(!is_valid(key_id))
}
