//! The last stages: shape the outcome, store it under its key, and record the event.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use reach_schemas::text::one_line;
use reach_schemas::{Code, EventKind, Json, Outcome, Status};

use super::ending::{Failure, milliseconds, unknown_outcome};
use super::{Call, Ending};
use crate::fail_point::fail_point;
use crate::settings::AlertKind;
use crate::state::{self, KeptEvent, Mark, Move, NEVER, Phase, StateError};

/// An upstream's error is shown to the caller up to this length. The event has all of it.
const MAX_ERROR_CHARS: usize = 300;

impl Call {
    /// Ends a call that came through the stages.
    pub(crate) async fn end(&mut self, ending: Ending) -> Outcome {
        let mut outcome = self.shape(&ending);
        self.core.count(outcome.code);
        // Sending a call again after a limit is what the refusal asks for, and no loop.
        let is_news = !matches!(
            ending,
            Ending::Replay(_) | Ending::Awaiting { .. } | Ending::Refused { retryable: true, .. }
        );
        let hint = (is_news && outcome.code != Code::LoopDetected).then(|| self.observe_loops()).flatten();
        self.event.warnings.extend(hint.clone());

        let is_turned_back =
            matches!(ending, Ending::Refused { .. }) && !self.has_started && self.approver.is_none();
        if is_turned_back && !self.stored.agent.is_empty() && !self.stored.keyless {
            self.core.traces.allow_reuse(self.action_id(), self.agent_id());
        }
        let mut is_recorded = self.is_unrecorded;
        if self.claim.take().is_some() && !(is_turned_back && Box::pin(self.release()).await) {
            // A read is kept only until its result reaches the caller, who is waiting unless an approver is.
            let is_handed_over = self.stored.keyless && self.stored.is_read && self.approver.is_none();
            let phase =
                if is_handed_over && ending.phase() == Phase::Done { Phase::Freed } else { ending.phase() };
            // A lease that ran out does not void the result: the row is `unknown` until this arrives.
            match Box::pin(self.store(&ending, &outcome, &[Phase::Running, Phase::Unknown], phase)).await {
                Ok(true) => is_recorded = true,
                // A callback came first, and has recorded how the call really ended.
                Ok(false) if matches!(ending.phase(), Phase::Pending | Phase::Unknown) => {
                    return Box::pin(self.core.outcome(self.action_id()))
                        .await
                        .ok()
                        .flatten()
                        .unwrap_or(outcome);
                }
                Ok(false) => {}
                Err(error) if ending.phase() == Phase::Awaiting => outcome = self.shape(&error.into()),
                Err(error) => tracing::error!("the outcome of {} was not stored: {error}", self.action_id()),
            }
        }
        if !self.stored.spends.is_empty() || self.stored.conversation.is_some() {
            Box::pin(self.settle_accounts(&ending)).await;
        }
        if !is_recorded {
            self.record();
        }
        outcome.warnings.extend(hint);
        outcome
    }

    /// Drops this call's row, and says whether it could.
    async fn release(&self) -> bool {
        let Some(state) = &self.core.state else { return false };
        state.release(self.action_id()).await.is_ok()
    }

    /// Ends a call that was taken up from its row, unless it has left the phases `from` in the meantime.
    pub(crate) async fn conclude(
        mut self,
        ending: Ending,
        from: &'static [Phase],
    ) -> Result<Option<Outcome>, StateError> {
        let mut outcome = self.shape(&ending);
        let began = self.event.time.unwrap_or_default();
        outcome.elapsed_ms = reach_schemas::Timestamp::now().duration_since(began).as_millis_f64();
        self.event.duration_ms = Some(outcome.elapsed_ms);
        if !self.store(&ending, &outcome, from, ending.phase()).await? {
            return Ok(None);
        }
        self.settle_accounts(&ending).await;
        Ok(Some(outcome))
    }

    /// Writes the ending into the event, whole, and returns what the caller may see of it.
    fn shape(&mut self, ending: &Ending) -> Outcome {
        let code = ending.code();
        let mut outcome = Outcome {
            status: Status::Error,
            code,
            message: ending.message().into(),
            elapsed_ms: milliseconds(self.began.elapsed()),
            action_id: self.action_id().into(),
            trace_id: self.event.trace_id.clone(),
            ..Outcome::default()
        };
        let mut result = None;
        match ending {
            Ending::Done(data) => (outcome.status, result) = (Status::Success, Some(data)),
            Ending::Accepted(receipt) => {
                (outcome.status, result) = (Status::Pending, Some(receipt));
                outcome.message +=
                    &format!(" Ask {} with action_id {}.", super::PROGRESS_TOOL, self.action_id());
            }
            Ending::Awaiting { .. } => outcome.status = Status::Pending,
            Ending::Refused { data, retryable, .. } => {
                (outcome.data, outcome.retryable) = (data.clone(), *retryable)
            }
            Ending::Failed(failure) => {
                (outcome.retryable, result) = (failure.retryable, failure.result.as_ref());
                outcome.message = self.brief(failure);
            }
            Ending::Replay(first) => {
                outcome = Outcome { elapsed_ms: outcome.elapsed_ms, ..Outcome::clone(first) };
                // It was cut and summarised the first time, but today's policies may hide more.
                outcome.data = first.data.as_ref().map(|data| self.stored.shape.hide_in(data));
                self.event
                    .warnings
                    .push("This is the outcome of an earlier, identical call. Nothing ran again.".into());
                self.event.output_snapshot.clone_from(&first.data);
                // It was the first call that an approver let through.
                self.event.allowed = self.event.allowed.or((first.code == Code::Ok).then_some(true));
            }
        }
        if let Some(result) = result {
            let tool =
                self.entry.as_ref().map(|entry| &*entry.tool).filter(|_| outcome.status == Status::Success);
            let max_bytes = tool.and_then(|tool| tool.spec().max_bytes);
            let max_bytes = max_bytes.unwrap_or(self.core.settings.guards.max_result_bytes);
            let mut shaped = self.stored.shape.apply(result, tool, max_bytes);
            self.registry.redactor.credentials_in(&mut shaped.data);
            outcome.data = Some(shaped.data);
            self.handling.changes.extend(shaped.changes);
            self.event.warnings.extend(shaped.warning);
            self.event.output_snapshot = Some(result.clone());
        }
        if matches!(ending, Ending::Refused { .. }) {
            outcome.message = self.mask(&outcome.message);
        }
        let redactor = &self.registry.redactor;
        outcome
            .warnings
            .extend(self.event.warnings.iter().map(|warning| redactor.text(warning).into_owned()));

        self.event.status = Some(outcome.status);
        self.event.code = Some(code.as_str().into());
        self.event.error = (outcome.status == Status::Error).then(|| ending.message().into());
        self.event.duration_ms = Some(outcome.elapsed_ms);
        self.alerts.extend(alert_for(ending));
        outcome
    }

    /// One line and an id, with no secret and no hidden field.
    fn brief(&self, failure: &Failure) -> String {
        let whole = self.mask(&self.stored.shape.apply_to_error(&failure.message));
        let mut line = one_line(&whole, MAX_ERROR_CHARS);
        if line.chars().count() == MAX_ERROR_CHARS {
            line += &format!(" (The whole error is in the record of action {}.)", self.action_id());
        }
        if failure.code == Code::OutcomeUnknown { unknown_outcome(&line) } else { line }
    }

    /// Masks secrets in a message, and any sensitive argument that it repeats.
    fn mask(&self, message: &str) -> String {
        let input_snapshot = self.event.input_snapshot.clone();
        let mut event =
            reach_schemas::Event { error: Some(message.into()), input_snapshot, ..Default::default() };
        self.redact(&mut event);
        event.error.unwrap_or_default()
    }

    /// Moves the row and records the event, or does neither if the row has left the phases `from`.
    async fn store(
        &mut self,
        ending: &Ending,
        outcome: &Outcome,
        from: &'static [Phase],
        phase: Phase,
    ) -> Result<bool, StateError> {
        let core = self.core.clone();
        let (due_at, call) = match (ending, phase) {
            (_, Phase::Done | Phase::Freed) => (
                state::after(core.settings.guards.keep_keys.0),
                Json::of(&self.stored.finished()).get().into(),
            ),
            (Ending::Awaiting { expires_at }, _) => (*expires_at, self.stored_text()),
            (_, Phase::Pending) => (self.next_look(), self.stored_text()),
            _ => (NEVER, self.stored_text()),
        };
        let (state, event) = (core.state()?, self.snapshot(EventKind::Call));
        let kept = KeptEvent::new(&event);
        let stored_at = kept.stored_at;
        let change = Move {
            call: Some(call),
            outcome: Some(state.seal_outcome(outcome, self.action_id())?),
            event: Some(kept),
            ..Move::new(self.action_id(), from, phase, due_at)
        };
        let patience = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200));
        let has_moved = (|| state.advance(change.clone())).retry(patience).await?;
        if has_moved {
            fail_point("stored");
            core.emit_kept(&event, self.action_id().into(), stored_at);
            fail_point("recorded");
            self.raise_alerts(&event);
        }
        Ok(has_moved)
    }

    /// Gives back what a call that changed nothing had spent, and hands out what a successful one grants.
    async fn settle_accounts(&mut self, ending: &Ending) {
        if ending.changed_nothing() {
            self.refund().await;
        }
        let (Ending::Done(_), Some(scope), Some(entry), Some(state)) =
            (ending, &self.stored.conversation, &self.entry, &self.core.state)
        else {
            return;
        };
        for name in &entry.tool.spec().grants {
            let due_at = state::after(self.core.settings.guards.keep_grants.0);
            let (user_id, trace_id) = (self.event.user_id.as_deref(), Some(self.event.trace_id.as_str()));
            if let Err(error) = state.mark(Mark { scope, name, value: "", user_id, trace_id, due_at }).await {
                tracing::error!("the grant `{name}` was not stored: {error}");
            }
        }
        self.core.announce_change();
    }
}

fn alert_for(ending: &Ending) -> Option<AlertKind> {
    match ending.code() {
        _ if matches!(ending, Ending::Replay(_)) => None,
        Code::ApprovalRequired => Some(AlertKind::Approval),
        Code::OutcomeUnknown => Some(AlertKind::PendingStuck),
        Code::LoopDetected => Some(AlertKind::Loop),
        Code::NoPolicy | Code::PolicyDenied => Some(AlertKind::Denials),
        _ => None,
    }
}
