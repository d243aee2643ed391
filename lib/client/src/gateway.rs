//! The gateway: calls, approvals, tools, and calls that a person must settle.

use reach_schemas::approval::{ApprovalDecision, ApprovalList};
use reach_schemas::gateway::{Settlement, Situation, ToolInfo, ToolList, UnsettledList};
use reach_schemas::{Action, Outcome};
use reqwest::{Method, RequestBuilder};

use crate::{Client, ClientError};

impl Client {
    /// Makes one call. A denial or a tool's failure is an outcome, not an error.
    pub async fn call(&self, action: &Action) -> Result<Outcome, ClientError> {
        self.outcome_of(self.request(Method::POST, &["v1", "actions"]).json(action)).await
    }

    /// Where a write, or a call that was pending, stands now. While it is pending, waits up to `wait_ms`.
    pub async fn outcome(&self, action_id: &str, wait_ms: u64) -> Result<Outcome, ClientError> {
        self.outcome_of(
            self.request(Method::GET, &["v1", "actions", action_id]).query(&[("wait_ms", wait_ms)]),
        )
        .await
    }

    /// The calls that wait for an approver.
    pub async fn approvals(&self) -> Result<ApprovalList, ClientError> {
        self.get(&["v1", "approvals"], &()).await
    }

    /// Answers a request as this key's holder, and returns what the call then came to.
    pub async fn decide_approval(
        &self,
        action_id: &str,
        decision: &ApprovalDecision,
    ) -> Result<Outcome, ClientError> {
        self.post(&["v1", "approvals", action_id], decision).await
    }

    /// Passes on the answer of the user that the call is made for.
    pub async fn decide_approval_as_user(
        &self,
        action_id: &str,
        user_id: &str,
        decision: &ApprovalDecision,
    ) -> Result<Outcome, ClientError> {
        let request = self.request(Method::POST, &["v1", "approvals", action_id]);
        self.json(request.header("Reach-User", user_id.as_bytes()).json(decision)).await
    }

    /// The tools that this key can reach in a situation. An `admin` key that cannot call is shown all.
    pub async fn tools(&self, situation: &Situation) -> Result<ToolList, ClientError> {
        self.get(&["v1", "tools"], situation).await
    }

    /// The same tools as a model vendor takes them: `openai`, `anthropic`, `gemini` or `mcp`.
    pub async fn tools_as(
        &self,
        format: &str,
        situation: &Situation,
    ) -> Result<reach_schemas::Json, ClientError> {
        let request = self.request(reqwest::Method::GET, &["v1", "tools"]);
        self.json(request.query(situation).query(&[("format", format)])).await
    }

    /// Stops a tool, or lets it run again.
    pub async fn set_tool_disabled(&self, name: &str, disabled: bool) -> Result<ToolInfo, ClientError> {
        self.post(&["v1", "tools", name, if disabled { "disable" } else { "enable" }], &()).await
    }

    /// Accepts the change to a withheld tool that has this digest.
    pub async fn accept_tool(&self, name: &str, digest: &str) -> Result<ToolInfo, ClientError> {
        let acceptance = reach_schemas::gateway::Acceptance { digest: digest.into() };
        self.post(&["v1", "tools", name, "accept"], &acceptance).await
    }

    /// The calls whose outcome is unknown, or whose result has not come.
    pub async fn unsettled(&self) -> Result<UnsettledList, ClientError> {
        self.get(&["v1", "actions"], &()).await
    }

    /// Records what became of such a call.
    pub async fn settle(&self, action_id: &str, settlement: &Settlement) -> Result<Outcome, ClientError> {
        self.post(&["v1", "actions", action_id, "settle"], settlement).await
    }

    async fn outcome_of(&self, request: RequestBuilder) -> Result<Outcome, ClientError> {
        let response = request.send().await.map_err(|error| self.unreachable(&error))?;
        let status = response.status();
        let body = response.bytes().await.map_err(|error| self.unreachable(&error))?;
        self.decode(&body)
            .map_err(|error| if status.is_success() { error } else { self.refusal(status, &body) })
    }
}
