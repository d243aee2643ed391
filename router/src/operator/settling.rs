//! Calls whose outcome only a person can find out.

use reach_connectors::ConnectorError;
use reach_schemas::Outcome;
use reach_schemas::audit::SETTLEMENT_FIELD;
use reach_schemas::gateway::{Finding, Settlement, UnsettledCall};
use serde_json::json;

use super::Operator;
use crate::caller::Approver;
use crate::error::ControlError;
use crate::outcomes::{UNFINISHED, resume_unfinished};
use crate::pipeline::{Ending, Failure, Stored};
use crate::state::{self, CallRow, Phase};

const UNSETTLED: &[Phase] = &[Phase::Pending, Phase::Unknown];

impl Operator<'_> {
    /// The calls whose outcome is unknown, or whose result has not come, oldest first.
    pub async fn unsettled(&self) -> Result<Vec<UnsettledCall>, ControlError> {
        let rows = self.core.state()?.calls_in([Phase::Pending, Phase::Unknown]).await?;
        rows.into_iter().filter_map(|row| unsettled_call(row).transpose()).collect()
    }

    /// One such call.
    pub async fn unsettled_call(&self, action_id: &str) -> Result<UnsettledCall, ControlError> {
        unsettled_call(self.core.row(action_id).await?)?.ok_or_else(already_settled)
    }

    /// Records what the person `by` found had become of such a call.
    pub async fn settle(
        &self,
        action_id: &str,
        by: &Approver,
        settlement: Settlement,
    ) -> Result<Outcome, ControlError> {
        let mut call = resume_unfinished(self.core, action_id).await?;
        let Settlement { finding, reason, data } = settlement;
        let not_theirs = |_| ControlError::Forbidden("An agent cannot settle its own call.".into());
        by.check(&[], call.agent(), None).map_err(not_theirs)?;
        let by = by.name();
        let settlement = json!({"by": by, "finding": finding, "reason": reason});
        call.annotate(
            SETTLEMENT_FIELD,
            settlement.into(),
            format!("{by} settled this call by hand: {reason}"),
        );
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
        settled.ok_or_else(already_settled)
    }
}

/// `None` if the call has ended.
fn unsettled_call(row: CallRow) -> Result<Option<UnsettledCall>, ControlError> {
    let event = Stored::of(&row)?.and_then(|mut stored| stored.take_event());
    Ok(event.map(|event| UnsettledCall {
        accepted: row.phase == Phase::Pending,
        action_id: row.action_id,
        trace_id: event.trace_id,
        tool: event.tool,
        args: event.input_snapshot,
        agent_id: event.agent_id.unwrap_or_default(),
        user_id: event.user_id,
        scene: event.scene,
        started_at: event.time.unwrap_or_default(),
    }))
}

fn already_settled() -> ControlError {
    ControlError::Conflict("Only a call that is pending or unknown can be settled.".into())
}
