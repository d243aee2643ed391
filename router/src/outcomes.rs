//! Outcomes that come after their request: asked for, reported by a worker, or withdrawn.

use std::sync::Arc;
use std::time::Duration;

use hmac::Mac;
use reach_connectors::ConnectorError;
use reach_schemas::gateway::CallbackReport;
use reach_schemas::{Code, Json, Outcome, Status};

use crate::caller::Caller;
use crate::core::Core;
use crate::error::ControlError;
use crate::pipeline::{self, Ending, Failure, Resumed, Stored};
use crate::router::Router;
use crate::state::Phase;

/// The message of a call that its caller has withdrawn.
pub const WITHDRAWN: &str = "The caller withdrew this call. It did not run.";
/// A quick worker reports before the router has stored that the work is pending.
pub(crate) const UNFINISHED: &[Phase] = &[Phase::Running, Phase::Pending, Phase::Unknown];

impl Router {
    /// Where one of this caller's writes or pending calls stands. Plain reads are not kept.
    pub async fn outcome(&self, caller: &Caller, action_id: &str) -> Result<Option<Outcome>, ControlError> {
        self.wait(caller, action_id, Duration::ZERO).await
    }

    /// As [`outcome`](Self::outcome), but waits up to `timeout` for a pending call to end.
    pub async fn wait(
        &self,
        caller: &Caller,
        action_id: &str,
        timeout: Duration,
    ) -> Result<Option<Outcome>, ControlError> {
        Ok(pipeline::wait(&self.core, caller, action_id, timeout).await?)
    }

    /// Says that an outcome has reached a [keyless](crate::CallOptions::keyless) caller. If the call is finished,
    /// an identical one is from now on a new call.
    pub async fn delivered(&self, outcome: &Outcome) -> Result<(), ControlError> {
        let Some(state) = self.core.state.as_ref().filter(|_| outcome.status != Status::Pending) else {
            return Ok(());
        };
        // The row may have been settled since this outcome said that it was unknown.
        if outcome.code != Code::OutcomeUnknown
            && let Some(row) = state.call_by_id(&outcome.action_id).await?
            && Stored::of(&row)?.is_some_and(|stored| stored.keyless)
        {
            pipeline::free(state, &row).await?;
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
        let call = resume_unfinished(&self.core, &report.action_id).await?;
        let ending = match (report.status, report.message, report.data) {
            (Status::Success, _, data) => call.judge(data.unwrap_or_default()),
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

    /// Takes back one of the caller's own calls that still waits for an approver, and frees its key.
    pub async fn withdraw(&self, caller: &Caller, action_id: &str) -> Result<(), ControlError> {
        let row = self.core.row(action_id).await?;
        if !Stored::of(&row)?.is_some_and(|stored| stored.is_owned_by(caller)) {
            return Err(ControlError::no_call(action_id));
        }
        let call = Resumed::of(&self.core, &row)?.ok_or_else(ControlError::too_late)?;
        let ending = Ending::refused(Code::ApprovalRejected, WITHDRAWN);
        call.end_request(None, ending).await?.map(drop).ok_or_else(ControlError::too_late)
    }
}

/// A call that is not finished, to be ended now.
pub(crate) async fn resume_unfinished(core: &Arc<Core>, action_id: &str) -> Result<Resumed, ControlError> {
    core.check_room()?;
    Resumed::of(core, &core.row(action_id).await?)?.ok_or_else(finished)
}

fn finished() -> ControlError {
    ControlError::Conflict("This call has its outcome already.".into())
}
