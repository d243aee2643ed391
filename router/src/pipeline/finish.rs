//! The last stages: shape the outcome, store it under its key, and record the event.

use std::time::Duration;

use backon::Retryable;
use reach_connectors::backoff;
use reach_schemas::ids::new_id;
use reach_schemas::text::one_line;
use reach_schemas::{Action, Code, DecisionSummary, Event, Json, Outcome, Status};

use super::call::{Call, Hold};
use super::ending::{Ending, Failure, milliseconds, unknown_outcome};
use super::guard::{observe_loops, refund};
use super::notes::{Conclusion, Notes};
use super::outcomes::outcome_by_id;
use super::pending::next_check_at;
use super::sensitive::redact;
use super::stored::Stored;
use crate::core::Core;
use crate::fail_point::fail_point;
use crate::registry::PROGRESS_TOOL;
use crate::settings::AlertKind;
use crate::shape::Shape;
use crate::state::{self, KeptEvent, Mark, Move, NEVER, Phase, StateError};

/// An upstream's error is shown to the caller up to this length. The event has all of it.
const MAX_ERROR_CHARS: usize = 300;

/// An ending on its way into a row.
pub(super) struct Transition<'a> {
    pub(super) ending: &'a Ending,
    pub(super) outcome: &'a Outcome,
    pub(super) conclusion: Conclusion,
    pub(super) from: &'static [Phase],
    pub(super) to: Phase,
    pub(super) alert: Option<AlertKind>,
}

/// Ends a call that came through the stages.
pub(super) async fn finish(call: &Call, notes: &mut Notes, hold: &mut Hold, mut ending: Ending) -> Outcome {
    let (mut outcome, mut conclusion) = shape(call, notes, &hold.stored.shape, &ending);
    call.core.metrics.count(outcome.code);
    // Sending a call again after a limit is what the refusal asks for, and no loop.
    let is_news = outcome.code != Code::LoopDetected
        && !matches!(
            ending,
            Ending::Replay(_) | Ending::Awaiting { .. } | Ending::Refused { retryable: true, .. }
        );
    let hint = is_news.then(|| observe_loops(call, notes, &conclusion)).flatten();
    notes.warnings.extend(hint.clone());

    let is_turned_back =
        matches!(ending, Ending::Refused { .. }) && !hold.has_started && call.approver.is_none();
    if is_turned_back && !hold.stored.agent.is_empty() && !hold.stored.keyless {
        call.core.traces.allow_reuse(call.action_id(), &call.identity.agent);
    }
    let mut is_recorded = false;
    if hold.lease.take().is_some() && !(is_turned_back && Box::pin(release(call)).await) {
        // A read is kept only until its result reaches the caller, who is waiting unless an approver is.
        let is_handed_over = hold.stored.keyless && hold.stored.is_read && call.approver.is_none();
        let transition = Transition {
            ending: &ending,
            outcome: &outcome,
            conclusion: conclusion.clone(),
            // A lease that ran out does not void the result: the row is `unknown` until this arrives.
            from: &[Phase::Running, Phase::Unknown],
            to: if is_handed_over && ending.phase() == Phase::Done { Phase::Freed } else { ending.phase() },
            alert: alert_for(&ending),
        };
        match Box::pin(store(call, notes, &mut hold.stored, transition)).await {
            // A callback came first, and has recorded how the call really ended.
            Ok(false) if matches!(ending.phase(), Phase::Pending | Phase::Unknown) => {
                return Box::pin(outcome_by_id(&call.core, call.action_id()))
                    .await
                    .ok()
                    .flatten()
                    .unwrap_or(outcome);
            }
            Ok(has_moved) => is_recorded = has_moved,
            Err(error) if ending.phase() == Phase::Awaiting => {
                ending = error.into();
                (outcome, conclusion) = shape(call, notes, &hold.stored.shape, &ending);
            }
            Err(error) => tracing::error!("the outcome of {} was not stored: {error}", call.action_id()),
        }
    }
    if !hold.stored.spends.is_empty() || hold.stored.conversation.is_some() {
        Box::pin(refund_or_grant(call, notes, &mut hold.stored, &ending)).await;
    }
    if !is_recorded {
        let event = std::mem::take(notes).into_event(call, Some(conclusion));
        alert_for(&ending).into_iter().for_each(|kind| call.core.alerts.raise(kind, &event));
        call.core.emit(event);
    }
    outcome.warnings.extend(hint);
    outcome
}

/// The outcome of a call that the spool has no room for.
pub(super) fn unrecorded(core: &Core, action: Action, ending: &Ending) -> Outcome {
    core.metrics.count(ending.code());
    Outcome {
        code: ending.code(),
        message: ending.message().into(),
        retryable: true,
        action_id: new_id(),
        trace_id: action.trace_id.unwrap_or_else(new_id),
        ..Outcome::default()
    }
}

/// Drops a call's row, and says whether it could.
async fn release(call: &Call) -> bool {
    let Some(state) = &call.core.state else { return false };
    state.release(call.action_id()).await.is_ok()
}

/// An ending as the caller may see it, and whole.
pub(super) fn shape(call: &Call, notes: &mut Notes, shape: &Shape, ending: &Ending) -> (Outcome, Conclusion) {
    let mut outcome = Outcome {
        status: Status::Error,
        code: ending.code(),
        message: ending.message().into(),
        elapsed_ms: milliseconds(call.began.elapsed()),
        action_id: notes.own_action_id.as_deref().unwrap_or(call.action_id()).into(),
        trace_id: call.identity.trace_id.clone(),
        ..Outcome::default()
    };
    let (mut result, mut replayed) = (None, None);
    match ending {
        Ending::Done(data) => (outcome.status, result) = (Status::Success, Some(data)),
        Ending::Accepted(receipt) => {
            (outcome.status, result) = (Status::Pending, Some(receipt));
            outcome.message += &format!(" Ask {PROGRESS_TOOL} with action_id {}.", call.action_id());
        }
        Ending::Awaiting { .. } => outcome.status = Status::Pending,
        Ending::Refused { message, data, retryable, .. } => {
            (outcome.data, outcome.retryable) = (data.clone(), *retryable);
            outcome.message = mask(call, notes, message);
        }
        Ending::Failed(failure) => {
            (outcome.retryable, result) = (failure.retryable, failure.result.as_ref());
            outcome.message = brief(call, notes, shape, failure);
        }
        Ending::Replay(first) => {
            outcome = Outcome { elapsed_ms: outcome.elapsed_ms, ..Outcome::clone(first) };
            // It was cut and summarised the first time, but today's policies may hide more.
            outcome.data = first.data.as_ref().map(|data| shape.hide_in(data));
            replayed = first.data.as_ref();
            notes
                .warnings
                .push("This is the outcome of an earlier, identical call. Nothing ran again.".into());
            // It was the first call that an approver let through.
            notes.allowed = notes.allowed.or((first.code == Code::Ok).then_some(true));
        }
    }
    let redactor = &call.registry.redactor;
    if let Some(result) = result {
        let tool =
            notes.tool.as_ref().map(|bound| &*bound.tool).filter(|_| outcome.status == Status::Success);
        let max_bytes = tool.and_then(|tool| tool.spec().max_bytes);
        let mut shaped =
            shape.apply(result, tool, max_bytes.unwrap_or(call.core.settings.guards.max_result_bytes));
        redactor.credentials_in(&mut shaped.data);
        outcome.data = Some(shaped.data);
        notes.handling.changes.extend(shaped.changes);
        notes.warnings.extend(shaped.warning);
    }
    outcome.warnings.extend(notes.warnings.iter().map(|warning| redactor.text(warning).into_owned()));
    outcome.decision = notes
        .decided
        .as_ref()
        .map(|decided| DecisionSummary { effect: decided.effect, policy: decided.policy.clone() });
    let conclusion = Conclusion {
        status: outcome.status,
        code: ending.code(),
        error: (outcome.status == Status::Error).then(|| ending.message().into()),
        result: result.or(replayed).cloned(),
        duration_ms: outcome.elapsed_ms,
    };
    (outcome, conclusion)
}

/// One line and an id, with no secret and no hidden field.
fn brief(call: &Call, notes: &Notes, shape: &Shape, failure: &Failure) -> String {
    let mut line = one_line(&mask(call, notes, &shape.apply_to_error(&failure.message)), MAX_ERROR_CHARS);
    if line.chars().count() == MAX_ERROR_CHARS {
        line += &format!(" (The whole error is in the record of action {}.)", call.action_id());
    }
    if failure.code == Code::OutcomeUnknown { unknown_outcome(&line) } else { line }
}

/// Masks secrets in a message, and any sensitive argument that it repeats.
fn mask(call: &Call, notes: &Notes, message: &str) -> String {
    let mut event =
        Event { error: Some(message.into()), input_snapshot: notes.args.clone(), ..Event::default() };
    redact(&call.registry, notes.tool.as_deref(), &mut event);
    event.error.unwrap_or_default()
}

/// Moves the row and records the event, or does neither if the row has left the phases `from`.
pub(super) async fn store(
    call: &Call,
    notes: &Notes,
    stored: &mut Stored,
    Transition { ending, outcome, conclusion, from, to, alert }: Transition<'_>,
) -> Result<bool, StateError> {
    let (core, action_id) = (&call.core, call.action_id());
    let (due_at, text) = match (ending, to) {
        (_, Phase::Done | Phase::Freed) => {
            (state::after(core.settings.guards.keep_keys.0), Json::of(&stored.finished()).get().into())
        }
        (Ending::Awaiting { expires_at }, _) => (*expires_at, stored.text_with_event(call, notes)),
        (_, Phase::Pending) => (next_check_at(notes, stored), stored.text_with_event(call, notes)),
        _ => (NEVER, stored.text_with_event(call, notes)),
    };
    let (state, event) = (core.state()?, notes.clone().into_event(call, Some(conclusion)));
    let kept = KeptEvent::new(&event);
    let stored_at = kept.stored_at;
    let change = Move {
        call: Some(text),
        outcome: Some(state.seal_outcome(outcome, action_id)?),
        event: Some(kept),
        ..Move::new(action_id, from, to, due_at)
    };
    let has_moved = (|| state.advance(change.clone())).retry(backoff(Duration::from_millis(200), 3)).await?;
    if has_moved {
        fail_point("stored");
        alert.into_iter().for_each(|kind| core.alerts.raise(kind, &event));
        core.emit_kept(event, action_id.into(), stored_at);
        fail_point("recorded");
    }
    Ok(has_moved)
}

/// Gives back what a call that changed nothing had spent, and hands out what a successful one grants.
pub(super) async fn refund_or_grant(call: &Call, notes: &Notes, stored: &mut Stored, ending: &Ending) {
    if ending.changed_nothing() {
        refund(call, stored).await;
    }
    let (Ending::Done(_), Some(scope), Some(bound), Some(state)) =
        (ending, &stored.conversation, &notes.tool, &call.core.state)
    else {
        return;
    };
    for name in &bound.tool.spec().grants {
        let due_at = state::after(call.core.settings.guards.keep_grants.0);
        let (user_id, trace_id) = (call.identity.user.as_deref(), Some(call.identity.trace_id.as_str()));
        if let Err(error) = state.mark(Mark { scope, name, value: "", user_id, trace_id, due_at }).await {
            tracing::error!("the grant `{name}` was not stored: {error}");
        }
    }
    call.core.announce_change();
}

pub(super) fn alert_for(ending: &Ending) -> Option<AlertKind> {
    match ending.code() {
        _ if matches!(ending, Ending::Replay(_)) => None,
        Code::ApprovalRequired => Some(AlertKind::Approval),
        Code::OutcomeUnknown => Some(AlertKind::PendingStuck),
        Code::LoopDetected => Some(AlertKind::Loop),
        Code::NoPolicy | Code::PolicyDenied => Some(AlertKind::Denials),
        _ => None,
    }
}
