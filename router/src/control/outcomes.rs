//! Outcomes that come after their request: asked for, reported by a worker, or settled by a person.

use std::time::Duration;

use hmac::Mac;
use reach_connectors::ConnectorError;
use reach_schemas::gateway::{CallbackReport, Finding, Settlement, UnsettledCall};
use reach_schemas::{Json, Outcome, Status};
use serde_json::json;

use super::ControlError;
use crate::core::Core;
use crate::pipeline::{Call, Ending, Failure, Stored};
use crate::state::{self, CallRow, Phase, StateError};
use crate::{Approver, Caller, Router};

const UNSETTLED: &[Phase] = &[Phase::Pending, Phase::Unknown];
/// A quick worker reports before the router has stored that the work is pending.
const UNFINISHED: &[Phase] = &[Phase::Running, Phase::Pending, Phase::Unknown];

impl Core {
    pub(crate) async fn wait(
        &self,
        caller: &Caller,
        action_id: &str,
        patience: Duration,
    ) -> Result<Option<Outcome>, StateError> {
        let Some(state) = &self.state else { return Ok(None) };
        let Some(row) = state.call_by_id(action_id).await? else { return Ok(None) };
        if !Stored::of(&row)?.is_some_and(|stored| stored.is_owned_by(caller)) {
            return Ok(None);
        }
        let is_pending =
            |row: &CallRow| matches!(row.phase, Phase::Awaiting | Phase::Running | Phase::Pending);
        match self.watch(row, patience, is_pending).await? {
            Some(row) => self.collect(&row).await.map(Some),
            None => Ok(None),
        }
    }
}

impl Router {
    /// Where one of this caller's writes or pending calls stands. Plain reads are not kept.
    pub async fn outcome(&self, caller: &Caller, action_id: &str) -> Result<Option<Outcome>, ControlError> {
        self.wait(caller, action_id, Duration::ZERO).await
    }

    /// As [`outcome`](Self::outcome), but waits up to `patience` for a pending call to end.
    pub async fn wait(
        &self,
        caller: &Caller,
        action_id: &str,
        patience: Duration,
    ) -> Result<Option<Outcome>, ControlError> {
        Ok(self.core.wait(caller, action_id, patience).await?)
    }

    /// Says that an outcome has reached a [keyless](crate::CallOptions::keyless) caller. If the call is finished,
    /// an identical one is from now on a new call.
    pub async fn delivered(&self, outcome: &Outcome) -> Result<(), ControlError> {
        let Some(state) = self.core.state.as_ref().filter(|_| outcome.status != Status::Pending) else {
            return Ok(());
        };
        // The row may have been settled since this outcome said that it was unknown.
        if outcome.code != reach_schemas::Code::OutcomeUnknown
            && let Some(row) = state.call_by_id(&outcome.action_id).await?
            && Stored::of(&row)?.is_some_and(|stored| stored.keyless)
        {
            self.core.free(&row).await?;
        }
        Ok(())
    }

    /// Takes a worker's report. Its token proves that the worker was given this very action.
    pub async fn callback(&self, report: CallbackReport) -> Result<(), ControlError> {
        let token = report.token.and_then(|token| hex::decode(token.trim()).ok()).unwrap_or_default();
        if self.core.callback_signature(&report.action_id).await?.verify_slice(&token).is_err() {
            return Err(ControlError::Forbidden(
                "The token is not the one that came with this action.".into(),
            ));
        }
        let call = self.take_up(&report.action_id).await?;
        let ending = match (report.status, report.message, report.data) {
            (Status::Success, _, data) => call.judge_report(data.unwrap_or_default()),
            (Status::Error, None, Some(data)) => Failure::reported(data),
            (Status::Error, message, _) => {
                Failure::of(ConnectorError::reported(message.as_deref().unwrap_or("The work failed.")), false)
            }
            (Status::Pending, message, data) => {
                let progress = data.unwrap_or_else(|| Json::of(&message));
                let progress = Ending::Accepted(progress).without(&hex::encode(token));
                return Ok(call.conclude(progress, &[Phase::Pending]).await.map(drop)?);
            }
        };
        call.conclude(ending.without(&hex::encode(token)), UNFINISHED).await?.map(drop).ok_or_else(finished)
    }

    /// The calls whose outcome is unknown, or whose result has not come, oldest first.
    pub async fn unsettled(&self) -> Result<Vec<UnsettledCall>, ControlError> {
        let mut calls = Vec::new();
        for row in self.core.state()?.calls_in([Phase::Pending, Phase::Unknown]).await? {
            let Some(event) = Stored::of(&row)?.and_then(|mut stored| stored.take_event()) else { continue };
            calls.push(UnsettledCall {
                accepted: row.phase == Phase::Pending,
                action_id: row.action_id,
                trace_id: event.trace_id,
                tool: event.tool,
                args: event.input_snapshot,
                agent_id: event.agent_id.unwrap_or_default(),
                user_id: event.user_id,
                started_at: event.time.unwrap_or_default(),
            });
        }
        Ok(calls)
    }

    /// Records what the person `by` found had become of such a call.
    pub async fn settle(
        &self,
        action_id: &str,
        by: &Approver,
        settlement: Settlement,
    ) -> Result<Outcome, ControlError> {
        let mut call = self.take_up(action_id).await?;
        let Settlement { finding, reason, data } = settlement;
        let not_theirs = |_| ControlError::Forbidden("An agent cannot settle its own call.".into());
        by.check(&[], call.agent_id(), None).map_err(not_theirs)?;
        let by = by.name();
        call.event
            .extra
            .insert("settlement".into(), json!({"by": by, "finding": finding, "reason": reason}).into());
        call.event.warnings.push(format!("{by} settled this call by hand: {reason}"));
        let ending = match finding {
            Finding::Succeeded => Ending::Done(data.unwrap_or_default()),
            Finding::Failed => Failure::of(ConnectorError::reported("The call ran, and failed."), false),
            Finding::NotRun => {
                Failure::of(ConnectorError::not_sent("The call never ran. Send it again."), false)
            }
        };
        // The upkeep task may not yet have noticed that the call's router is gone.
        let row = self.core.row(action_id).await?;
        let has_lapsed = row.phase == Phase::Running && row.due_at <= state::now_ms();
        let settled = call.conclude(ending, if has_lapsed { UNFINISHED } else { UNSETTLED }).await?;
        settled.ok_or_else(|| {
            ControlError::Conflict("Only a call that is pending or unknown can be settled.".into())
        })
    }

    async fn take_up(&self, action_id: &str) -> Result<Call, ControlError> {
        self.core.spool.check_room()?;
        let row = self.core.row(action_id).await?;
        Call::revive(&self.core, &row)?.ok_or_else(finished)
    }
}

fn finished() -> ControlError {
    ControlError::Conflict("This call has its outcome already.".into())
}
