//! The calls that wait for an approver, and the answer to one.

use reach_schemas::Outcome;
use reach_schemas::approval::{ApprovalDecision, ApprovalRequest};

use super::Operator;
use crate::caller::Approver;
use crate::error::ControlError;
use crate::pipeline::{self, Awaiting};
use crate::state::{self, Phase};

impl Operator<'_> {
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
        awaiting.map(|awaiting| awaiting.request).ok_or_else(ControlError::too_late)
    }

    /// Answers a request. An approved call is decided again by the policies of today, and runs before this returns.
    pub async fn decide(
        &self,
        action_id: &str,
        approver: &Approver,
        decision: ApprovalDecision,
    ) -> Result<Outcome, ControlError> {
        // An approver who hangs up must not stop a call halfway.
        let deciding = pipeline::answer(self.core.clone(), action_id.into(), approver.clone(), decision);
        self.core.tasks.spawn(deciding).await.map_err(|error| ControlError::Unavailable(error.to_string()))?
    }
}
